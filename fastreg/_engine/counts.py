"""Frequency weights, which give the fit of each row repeated so many times.

The counts multiply the weights, and each fit's number of rows is their total. The scores allow for
them in the core.
"""

import numpy as np

from .._data.column import Column
from .._data.convert import as_floats
from .._model.factors import usable_row_filter
from .._model.observations import Observations
from .._model.terms import PLAIN
from .._model.variables import Floats
from . import planner
from .moments import Moments, fields_of_moments
from .problem import Problem, broadcast_along


@np.errstate(all="ignore")
def count_repeats(problem: Problem, moments: Moments) -> tuple[Moments, Floats | None]:
    """Return the moments with the repeated rows' number, and with `sigma` their `log_sigmas`."""
    assert problem.counts is not None
    observed, weights, counted = problem.observed, problem.counts.weights, moments
    variables = of_counted = (
        len(problem.terms.names) + 1 if problem.terms.degree else len(problem.terms.variables)
    )
    if weights:  # The counts alone are the weights of a line, whose y is any ln σ.
        counts = Column("counts", problem.counts.values)
        counts = broadcast_along(counts, observed, problem.grid.axis if problem.grid else 0)
        is_used = usable_row_filter(observed.columns, observed.weights, True)(0, None)
        y = np.log(as_floats(weights, "sigma")) if weights.is_sigma else counts.values
        rows = Observations([counts], Column("y", y, ~np.asarray(is_used), True), counts)
        line = problem.with_attributes(
            observed=rows, terms=PLAIN, options=problem.options._replace(nan_policy="omit")
        )
        counted, of_counted = planner.accumulate_moments(line), 2
    totals = fields_of_moments(counted, of_counted)
    n = np.rint(np.ldexp(totals["weight"]["hi"], totals["weight_exponent"]))
    moments = moments.copy()
    fields_of_moments(moments, variables)["n"] = n
    if not (weights and weights.is_sigma):
        return moments, None
    y = totals["margins"][:, -1]
    return moments, np.c_[n * np.ldexp(y["base"] + y["rest"]["hi"], y["exponent"]), n]
