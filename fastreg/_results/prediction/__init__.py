"""Evaluates fits at new values: predictions, residuals, bands and calibration.

Every such method takes the same three steps, in `evaluate`:

1. Prepare. `tables` finds the columns of `data=`, `arguments` matches the values to the fit's
   variables, and `alignment` reshapes them so that they broadcast against many fits.
2. Compute, with the `Points` class (`points`) of the kind of fit: `lines`, `models` or `curves`.
   They all describe their fits to the core through `kernel`. If anything is in Dask, `blocks` does
   that for each block.
3. Label the output as the input was labelled.

`points` also resolves the weights of new observations. `calibration` inverts curves and polynomials
by a numerical search. `positions` supplies x after a fit with `x=None`, and `effects` finds each
new row's fixed effects.
"""
