"""`fit`: the least-squares line."""

from numpy.typing import ArrayLike

from . import _threads
from ._columns import Column, as_column, as_vectors, as_weights
from ._core import LineJob, fit_plain
from ._faults import check_rows, check_status
from ._line_fit import LineFit
from ._options import NanPolicy, Options, as_options
from ._variables import PLAIN, Context, Variable

_RAISE: NanPolicy = "raise"
_DAY = "day"


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    nan_policy: NanPolicy = _RAISE,
    per: str = _DAY,
    workers: int | None = None,
) -> LineFit:
    """Fit y = intercept + slope × x by least squares.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        Real numbers or times, of any dtype or stride. Arrays are neither copied nor changed.
    weights : array-like of shape (n,), optional
        Precision weights, 1/σ². Rows of weight 0 are not counted.
    intercept : bool
        False fits a line through the origin.
    nan_policy : {"raise", "omit", "propagate"}
        Whether a missing value is an error, drops its row, or makes the fit NaN.
    per : {"nanosecond", ..., "second", "minute", "hour", "day", "week", "year"}
        The unit that times are counted in. A year is 365.25 days.
    workers : int, optional
        The most threads to use; by default, all CPUs. It never changes the result.

    Raises
    ------
    FitError
        If x is constant or fewer than 2 rows are usable.

    Examples
    --------
    >>> import fastreg
    >>> line = fastreg.fit([1, 2, 3, 4, 5], [1, 1, 2, 2, 4])
    >>> line
    LineFit(slope=0.7, intercept=-0.1, r_squared=0.816667, n=5)
    >>> round(line.predict(6), 6)
    4.1
    """
    if (
        weights is None
        and intercept is True
        and nan_policy is _RAISE
        and per is _DAY
        and workers is None
        and (solution := fit_plain(x, y)) is not None
    ):
        return LineFit(solution, PLAIN)
    options = as_options(intercept, nan_policy, per, workers)
    return fit_columns(as_column(x, "x"), as_column(y, "y"), as_weights(weights), options)


def fit_columns(x: Column, y: Column, weights: Column | None, options: Options) -> LineFit:
    columns = x, y, *_ = as_vectors(x, y, weights)
    job = LineJob(x.source(), y.source(), weights.source() if weights else None)
    _threads.run(job, options.workers)
    check_rows(job.saw, columns, options)
    solution = job.solve(options.intercept, options.omits)
    if solution.status:
        check_status(solution.status, solution.n, options.intercept)
    return LineFit(
        solution, Context.of(Variable.of(x), Variable.of(y), options.per, weights is not None)
    )
