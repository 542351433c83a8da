"""`fit_rolling`: a line through each trailing window."""

from typing import Any

from .._base.options import NanPolicy, as_integer, as_options
from .._input.choices import LINE, WhichRows, Window
from .._results.line_fit import LineFit
from .._sources.driver import run

_LONGEST = 2**60  # no array is this long, so every longer window behaves alike


def fit_rolling(
    x: Any,
    y: Any,
    window: int | None,
    *,
    min_periods: int | None = None,
    axis: int | str | None = None,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str = "day",
    workers: int | None = None,
) -> LineFit:
    """Fit a line to the window of rows that ends at each row.

    Parameters
    ----------
    x, y : array-like
        y may have any rank. x is 1-D along `axis`, or broadcasts to y.
    window : int or None
        The rows in a window, at least 2. None starts every window at the first row.
    min_periods : int, optional
        Windows with fewer usable rows are NaN. By default `window`, or 2 if that is None.
    axis : int or str, optional
        That the windows move along: by default the dimension of x, if that is a 1-D DataArray,
        and otherwise the first.

    The other arguments are those of `fit`. The result's fields have y's shape.

    Examples
    --------
    >>> import fastreg
    >>> fastreg.fit_rolling([1, 2, 3, 4], [1, 3, 5, 4], window=3).slope
    array([nan, nan, 2. , 0.5])
    """
    options = as_options(intercept, nan_policy, per, workers)
    rows = WhichRows(axis, _window(window, min_periods))
    lines: LineFit = run((x, y, weights), LINE, rows, options, data)
    return lines


def _window(window: object, min_periods: object) -> Window:
    length = 0 if window is None else as_integer("window", window)
    if window is not None and length < 2:
        raise ValueError(f"window must be at least 2 rows, or None to expand, not {length}")
    fewest = length if min_periods is None else as_integer("min_periods", min_periods)
    if fewest < 0 or 0 < length < fewest:
        raise ValueError(f"min_periods must be between 0 and window ({window}), not {fewest}")
    return Window(min(length, _LONGEST), min(fewest, _LONGEST))
