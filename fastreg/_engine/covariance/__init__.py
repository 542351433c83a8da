"""Standard errors other than the classical ones.

A sandwich estimator reads the rows a second time. `scores.py` runs that pass, `estimators.py` turns
its sums into the meat of each estimator, and `sandwich.py` turns the meat into standard errors.
`autocorrelation.py` makes AR1 errors from the same pass, and `lines.py` is a quicker way for many
lines. `date_order.py` checks the order of rows that HAC and AR1 assume, and `known_errors.py`
serves `sigma`.
"""
