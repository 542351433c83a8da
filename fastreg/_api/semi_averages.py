"""`fit_semi_averages`: a line from the mean points of the left and the right part of the data."""

from typing import Any

import numpy as np

from .._base.options import NanPolicy, as_options
from .._core import Solution
from .._data.column import Column
from .._data.convert import as_column, as_vectors
from .._model.inputs import Inputs
from .._model.spec import CLASSICAL, remember
from .._model.variables import Floats, ValueRange
from .._results.line import Line
from .._results.prediction.alignment import Aligned
from .._results.prediction.lines import LinePoints
from .._sources.select import fit_vectors, load_inputs


def fit_semi_averages(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    nan_policy: NanPolicy = "raise",
    per: str | None = None,
    workers: int | None = None,
) -> Line:
    """Return the line through the mean point, parallel to the join of each side's mean point.

    The sides are the points left and right of the mean of x. Points at the mean, to within
    the rounding of x, are on neither side. The keywords are those of `fit`.

    >>> import fastreg
    >>> fastreg.fit_semi_averages([2, 4, 5, 8], [8, 8, 14, 18])
    Line(intercept=1.14286, slope=2.28571)
    """
    options = as_options(True, nan_policy, per, workers)
    inputs = load_inputs(data, Inputs(x, y))
    xs, ys = as_vectors(as_column(inputs.x, "x"), as_column(inputs.y, "y"))
    least_squares = fit_vectors(xs, ys, options)  # for its means, which keep every digit
    line = LinePoints(least_squares, Aligned({}))
    slope = np.nan
    if not least_squares.status:
        with np.errstate(all="ignore"):
            dx, dy = line.dx(xs), line.dy(ys)
        side = _side_of_mean(dx, dy, xs, least_squares._x_ranges()[0])
        # The slope on a variable that is 0 or 1 is the difference of the two sides' means.
        in_ticks = options._replace(has_per=False)
        x_difference, y_difference = (
            fit_vectors(side, Column("", values), in_ticks).slope for values in (dx, dy)
        )
        slope = y_difference / x_difference
    solution = Solution.through(line.x_pivot(), line.y_pivot(), slope)
    solution.workers = least_squares._solution.workers
    remembered = remember(Inputs(x, y), CLASSICAL, None, data)
    return Line._of(solution, least_squares._terms._replace(remembered=remembered))


def _side_of_mean(dx: Floats, dy: Floats, x: Column, x_range: ValueRange) -> Column:
    """Return True right of the mean and False left of it. Rows on neither side are masked."""
    (low, _), (high, _) = x_range
    dtype = x.values.dtype
    epsilon = float(np.finfo(dtype).eps) if dtype.kind == "f" else 0
    is_used = ~(np.isnan(dx) | np.isnan(dy))
    # The zone that counts as the mean is never so wide that a side is left empty.
    shorter_side = min(-dx[is_used].min(), dx[is_used].max())
    tolerance = min(epsilon * max(-low, high), shorter_side / 1000)
    return Column("side", dx > 0, ~(is_used & (abs(dx) > tolerance)), mask_omits=True)
