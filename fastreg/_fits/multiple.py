"""`fit_multiple`: least squares on several predictors."""

from typing import Any

from .._base.options import NanPolicy, as_options
from .._engine.models import check_width
from .._engine.tally import summarise_model
from .._input.dimensions import with_rows_first
from .._input.names import Names, as_list
from .._results.model_fit import ModelFit
from .._sources.driver import in_parts, reduced


def fit_multiple(
    X: Any,
    y: Any,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str = "day",
    workers: int | None = None,
    progress: bool = False,
) -> ModelFit:
    """Fit y = intercept + X @ coef by least squares.

    Parameters
    ----------
    X : array-like of shape (n, p), a frame, or a dictionary of columns
        Up to 4,096 predictors, of any dtype and memory order. It is not copied. With `data`, a
        list of column names.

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
    predictors = X if data is None else as_list(X)
    if isinstance(predictors, Names):
        check_width(len(predictors))
    data, inputs, is_in_parts = in_parts(data, (predictors, y, weights))
    inputs = with_rows_first(*inputs[:2]), *inputs[1:]
    if is_in_parts:
        summary = reduced(data, inputs, summarise_model, options, progress)
    else:
        summary = summarise_model(inputs, options, is_whole=True)
    model: ModelFit = summary.result(options)
    return model
