"""What a fit returns: its fields, its inference, and how it is saved."""
