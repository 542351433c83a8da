"""`fit_semi_averages`: the left-and-right method."""

from typing import Any

import numpy as np

from .._base.options import NanPolicy, as_options
from .._core import Field, Solution
from .._data.column import Column
from .._data.convert import as_column, as_vectors
from .._model.inputs import Inputs
from .._results.line import Line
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
    """The line through the mean point, parallel to the one that joins each side's mean point.

    The sides are the points left and right of the mean of x. Points at the mean, to within
    the rounding of x, are on neither side. The keywords are those of `fit`.

    >>> import fastreg
    >>> fastreg.fit_semi_averages([2, 4, 5, 8], [8, 8, 14, 18])
    Line(intercept=1.14286, slope=2.28571)
    """
    options = as_options(True, nan_policy, per, workers)
    observed = load_inputs(data, Inputs(x, y))
    xs, ys = as_vectors(as_column(observed.x, "x"), as_column(observed.y, "y"))
    whole = fit_vectors(xs, ys, options)
    slope = np.nan
    if not whole.status:
        with np.errstate(all="ignore"):
            run, lift = whole._run(xs), whole._lift(ys)
        (low, _), (high, _) = whole._x_range()
        epsilon = float(np.finfo(xs.values.dtype).eps) if xs.values.dtype.kind == "f" else 0
        used = ~(np.isnan(run) | np.isnan(lift))
        # Never so wide that a side is left empty.
        shorter_side = min(-run[used].min(), run[used].max())
        slack = min(epsilon * max(-low, high), shorter_side / 1000)
        side = Column("side", run > 0, ~(used & (abs(run) > slack)), mask_omits=True)
        # The slope on a variable that is 0 or 1 is the difference of the two means.
        in_ticks = options._replace(has_per=False)
        across, up = (fit_vectors(side, Column("", v), in_ticks).slope for v in (run, lift))
        slope = up / across
    centre = (
        whole._pivot(Field.X_MEAN_HI, Field.X_MEAN_LO),
        whole._pivot(Field.Y_MEAN_HI, Field.Y_MEAN_LO),
    )
    solution = Solution.through(*centre, slope)
    solution.workers = whole._solution.workers
    return Line._of(solution, whole._context)
