"""`fit_multiple`: least squares on several predictors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._core import CrossMoments
from ._cross import Design, as_design, epsilon_of, gather
from ._errors import FitError
from ._model import Dependent, coefficients, factored, names_in_words
from ._model_fit import ModelFit
from ._options import NanPolicy, Options, as_options
from ._series import has_named_columns
from ._terms import Terms
from ._variables import Variable


def fit_multiple(
    X: Any,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str = "day",
    workers: int | None = None,
) -> ModelFit:
    """Fit y = intercept + X @ coef by least squares.

    Parameters
    ----------
    X : array-like of shape (n, p), a frame, or a dictionary of columns
        Up to 4,096 predictors, of any dtype and memory order. It is not copied.

    The other arguments are those of `fit`; a gap in any column is a gap in the whole row.

    Raises
    ------
    FitError
        If a column is constant or depends on others, or there are too few rows.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_multiple([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8]).coef
    array([2., 5.])
    """
    options = as_options(intercept, nan_policy, per, workers)
    design = as_design(X, y, weights)
    terms = terms_of(design, per, has_named_columns(X))
    return solve_multiple(gather(design, options), terms, [*map(epsilon_of, design.xs)], options)


def terms_of(design: Design, per: str, named: bool) -> Terms:
    xs = [*map(Variable.of, design.xs)]
    return Terms(xs, Variable.of(design.y), per, design.weights is not None, None, named)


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
