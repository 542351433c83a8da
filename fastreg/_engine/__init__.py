"""Runs the core's jobs for a fit. There is no loop over rows here.

Start at `pipeline.py`, which prepares, accumulates, solves and scores. `planner.py` is the one
table of the kernels in `kernels/`. `moments.py` and `aggregate.py` hold the sums that chunks of
rows merge through, `fixed_effects.py` demeans, `covariance/` has the sandwich estimators, and
`solutions/` stores solved fits.
"""
