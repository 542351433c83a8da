"""Checks the arguments of a result's plots, and collects what `_present.plots` draws for them.

fits       `plot`, for lines and curves with their points.
windows    `plot`, for the coefficients of windows.
residuals  `plot_residuals` and `plot_diagnostics`.
common     The checks and the naming of variables that those share.
"""
