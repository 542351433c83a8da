"""From the cross-products of several predictors to their result."""

from collections.abc import Sequence

import numpy as np

from .._base.errors import FitError
from .._base.options import Options
from .._core import CrossMoments
from .._input.terms import Terms
from .._results.model_fit import ModelFit
from .model_array import Dependent, coefficients, factored, names_in_words


def solve_multiple(
    moments: CrossMoments, terms: Terms, epsilons: Sequence[float], options: Options
) -> ModelFit:
    names = terms.names
    try:
        model = factored(moments, options, names, epsilons)
    except Dependent as found:
        raise FitError(_dependence(found, names, options.intercept)) from None
    ticks = np.array([1.0, *(x.ticks_per(terms.per)[0] for x in terms.xs)])
    units = ticks, -np.r_[0, model.solved.exponents[:-1]], terms.y_ticks
    reported = coefficients(model, model.estimates[0], model.directions[0], *units)
    spans = [[(low, 0.0), (high, 0.0)] for low, high in model.ranges.tolist()]
    return ModelFit(model.solved, reported, terms, spans)


def _dependence(found: Dependent, names: Sequence[str], has_intercept: bool) -> str:
    name = repr(names[found.column])
    if not found.sources:
        cause = "constant, like the intercept" if has_intercept else "all zeros"
        return f"column {name} is {cause}, over the rows used; leave it out"
    others = names_in_words([names[k] for k in found.sources])
    return (
        f"column {name} is a linear combination of {others}"
        f"{' (and perhaps a constant)' * has_intercept}, to within rounding; leave one of them out"
    )
