"""Errors, options, time units, threads and optional packages."""
