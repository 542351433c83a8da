"""Text, HTML, plots, frames and xarray. They are handed numbers, never a result class."""
