"""Runs the core's jobs for a fit. There is no loop over rows here.

Start at `pipeline.py`, which prepares, accumulates, solves and scores. `planner.py` is the one
table of the kernels in `kernels/`. `moments.py` merges and solves the sums of some rows, and
`aggregate.py` adds what else a chunk of rows must carry. `fixed_effects.py` demeans, `covariance/`
has the sandwich estimators, and `solutions/` stores solved fits.
"""
