"""Plans and runs the core's jobs, and holds the numbers that they leave."""
