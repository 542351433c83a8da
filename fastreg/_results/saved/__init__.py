"""Saved state, which every later release must be able to open.

format       The current version, and the chain of migrations to it.
format_1     The migration from format 1 to 2. `format_2` has that from 2 to 3.
accumulator  The state of an `Accumulator`, and its validation.
old_modules  The module names that pickles of format 1 refer to.
"""
