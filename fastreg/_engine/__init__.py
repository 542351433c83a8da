"""Runs the core's jobs for a fit. There is no loop over rows here. Start at `pipeline`.

pipeline         The steps of every fit: prepare, accumulate, solve and score.
source           `RowSource`, through which the pipeline reads rows.
prepare          Turns a request's inputs into a `Problem`.
keys_and_counts  Reads those inputs that have one value for each row.
problem          `Problem`: rows that are ready for a kernel, and the fits that are wanted of them.
planner          The one table of kernels, and the choice among them.
kernels/         The calls of the core's kernels, for lines, other models and windows.
shortcuts        The table's entries that skip the pipeline, for the commonest small calls.
moments          The sums of some rows, and their solve.
aggregate        Moments with what else must merge from one chunk of rows to the next.
fixed_effects/   Absorbs the keys of `absorb`.
dropped_columns  Says why the core left columns out of a fit.
counts           Gives the moments of rows with frequency weights their number of rows.
many_levels      The kernel for one model with a categorical predictor of many levels.
minimum_norm     Fits a model whose predictors may be exactly collinear.
decay            The moments of an `Accumulator` whose rows decay.
recent_rows      The rows of an `Accumulator` that has a window.
live_lines       The short cut of an `Accumulator` that is given one row at a time.
shifted_windows  Turns windows that are centred, or end before their row, into trailing ones.
derivatives      The derivatives of solved polynomials.
methods          Fits the lines that are not least squares.
covariance/      Sandwich estimators, AR1 errors, and errors from a known sigma.
solutions/       The storage of solved fits.
checks           Turns the core's flags and statuses into error messages.
lost_digits      Tells an exact fit from one whose rows vanished beside a vast value.
elementwise      Runs a job of the core on each element of arrays that broadcast together.
"""
