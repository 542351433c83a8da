"""The public functions. Each has a signature and a docstring, builds a `FitSpec`, and runs it."""
