"""The public functions: a signature, a docstring, and a call of the driver."""
