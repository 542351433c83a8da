"""The objects that fits return.

The classes form one chain of single inheritance, and each level adds the public members that all
the classes below it share:

    Result (base)                 the state, and the hooks that a subclass fills in
    ├── Line (line)
    └── Estimate (estimate)       indexing, predictions, summaries and export
        ├── LineEstimate (line_estimate)  the lines that are not least squares
        └── Fit (fit)             bands, diagnostics and plots
            ├── CurveFit (curve_fit)
            └── LinearFit (linear_fit)    coefficients and the statistics of least squares
                ├── LineFit (line_fit)
                └── ModelFit (model_fit)

Their members are thin. The work is done by functions that take a `Result`:

inference      Degrees of freedom, coefficients' tests and intervals, and Wald tests.
hypotheses     Reads linear hypotheses, and tests them.
effects        The keys and the intercepts of fixed effects.
distributions  Tail areas and quantiles.
diagnostics    Leverage, influence and the Durbin–Watson statistic.
prediction/    Everything that is evaluated at new values.
plotting/      Checks a plot's arguments, and collects what `_present` draws.

Of the rest, `wrapping` puts solved fits into their class, `lazy` has the results of Dask-backed
cubes, `restricted` those of a call with `only=`, `comparing` has `compare`, `tuples` the named
tuples that methods return, `hints` the aids to type checkers, and `saved/` the versions of the
saved state.
"""
