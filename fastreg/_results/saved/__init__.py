"""Saved state, which every later release must be able to open.

format       The current version, and how state and pickles of older versions are opened.
migrations   The conversion from each older format to the next.
accumulator  The state of an `Accumulator`, and its validation.
"""
