"""The calls of the core's kernels, for lines, for other models and for windows.

They do not choose among themselves. `planner.py` does, and `shortcuts.py` has the entries of its
table that skip the pipeline.
"""
