"""`fit_groups` and `fit_rolling`, which are short for `fit` with `by` and with `window`."""

from collections.abc import Sequence
from typing import Any

from .._base.options import Closed, Cov, NanPolicy, as_options
from .._model.inputs import Inputs
from .._model.spec import LINE, RowChoice, fit_spec
from .._model.variables import Floats
from .._results.line_fit import LineFit
from .._sources.select import run


def fit_groups(
    x: Any,
    y: Any,
    by: Any,
    *,
    on: Any = None,
    min_periods: int | None = None,
    data: Any = None,
    weights: Any = None,
    counts: Any = None,
    cov: Cov = "classical",
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    only: str | Sequence[str] | None = None,
) -> LineFit[Floats]:
    """Fit a line to each group of rows; short for `fit(x, y, by=by)`.

    Parameters
    ----------
    by : array-like of shape (n,), or a list of them
        Each row's key, in any order: integers, booleans, strings or dates. A missing key is an
        error unless `nan_policy="omit"`.

    Notes
    -----
    The other arguments are those of `fit`. The result's fields have an entry for each of its
    `keys`, which ascend.

    Examples
    --------
    >>> import fastreg
    >>> lines = fastreg.fit_groups([1, 1, 2, 2], [0, 5, 3, 4], by=["b", "a", "b", "a"])
    >>> lines.keys.tolist(), lines.slope.tolist()
    (['a', 'b'], [-1.0, 3.0])
    """
    options = as_options(intercept, nan_policy, per, workers)
    if by is None:
        raise TypeError("by must have a key for each row; for one line, call fit")
    inputs = Inputs(x, y, weights, sigma, by, on, cluster, counts=counts)
    rows = RowChoice(min_periods=min_periods)
    spec = fit_spec(LINE, inputs, rows, data, cov, lags, options, progress, only)
    lines: LineFit = run(spec)
    return lines


def fit_rolling(
    x: Any,
    y: Any,
    window: Any = ...,
    *,
    halflife: Any = None,
    on: Any = None,
    min_periods: int | None = None,
    center: bool = False,
    closed: Closed | None = None,
    axis: int | str | None = None,
    by: Any = None,
    data: Any = None,
    weights: Any = None,
    cov: Cov = "classical",
    lags: int | None = None,
    cluster: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
    only: str | Sequence[str] | None = None,
) -> LineFit[Floats]:
    """Fit a line to the window that ends at each row; short for `fit(x, y, window=window)`.

    Parameters
    ----------
    x, y : array-like
        y may have any rank. x is 1-D along `axis`, or broadcasts to y.
    window : int, str, timedelta or None
        As in `fit`, except that None means "expanding". Leave it out to pass `halflife`.
    axis : int or str, optional
        The axis that the windows move along: by default the dimension of x, if that is a 1-D
        DataArray, and otherwise the first.

    Notes
    -----
    The other arguments are those of `fit`. The result's fields have y's shape.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_rolling([1, 2, 3, 4], [1, 3, 5, 4], window=3).slope
    array([nan, nan, 2. , 0.5])
    """
    if window is ... and halflife is None:
        raise TypeError("fit_rolling needs a window or a halflife")
    if window is None or window is ...:
        window = "expanding" if halflife is None else None
    inputs = Inputs(x, y, weights, sigma, by, on, cluster)
    options = as_options(intercept, nan_policy, per, workers)
    rows = RowChoice(axis, window, halflife, min_periods, center, closed)
    spec = fit_spec(LINE, inputs, rows, data, cov, lags, options, False, only)
    lines: LineFit = run(spec)
    return lines
