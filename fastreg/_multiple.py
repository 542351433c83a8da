"""`fit_multiple`: least squares on several predictors."""

from typing import Any

from ._data import as_list, resolve
from ._lazy import is_dask, is_lazy, reduced
from ._model_fit import ModelFit
from ._options import NanPolicy, as_options
from ._summary import summarise_model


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
    inputs = as_list(X) if data is not None else X, y, weights
    if is_lazy(data) or any(map(is_dask, inputs)):
        summary = reduced(data, inputs, summarise_model, options, progress)
    else:
        summary = summarise_model(resolve(data, *inputs), options)
    model: ModelFit = summary.result(options)
    return model
