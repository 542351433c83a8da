"""Fits lines by a method other than least squares, whose kernel needs each fit's rows together."""

from statistics import NormalDist

import numpy as np

from .._base import pool
from .._base.errors import FitError, Status, warn
from .._base.options import Options
from .._core import MethodJob, Segments, Solution
from .._data.column import Column
from .._model.methods import MOST_KEPT_ROWS, Method
from .._model.terms import Terms
from .._model.variables import Floats
from .checks import check_min_periods, check_status
from .problem import Problem
from .solutions.line_array import LineArray, LineOutput
from .solutions.method_array import MethodArray

_NO_SLOPE = {
    "theil_sen": "the median slope is too steep for float64",
    "passing_bablok": (
        "Passing and Bablok's shifted median is not a finite slope. The method assumes that x and "
        "y rise together, but too many pairs of rows have the same x, or a slope of -1 or below"
    ),
    "deming": "x and y are uncorrelated, so Deming's line is vertical or has no one direction",
    "york": "York's line is vertical, or has no one direction, for these rows and errors",
}
_NO_ERRORS = {
    Status.NEGATIVE_VARIANCE: (
        "x and y have so many ties that Sen's variance is negative, so the slope's interval is NaN"
    ),
    Status.ZERO_VARIANCE: (
        "more than half of the rows lie on Huber's line, so its scale is 0 and its standard errors "
        "are NaN"
    ),
    Status.FULL_LEVERAGE: (
        "without one of the rows Deming's line has no slope, so the jackknife's errors are NaN"
    ),
}


def solve_by_method(problem: Problem, method: Method) -> tuple[Solution | LineArray, MethodArray]:
    """Return the problem's lines, and the method's other numbers.

    A single fit raises a FitError if it has no line, and warns if it has no errors.
    """
    options, observed = problem.options, problem.rows_first
    is_small = not problem.grid or problem.rows * problem.series <= MOST_KEPT_ROWS
    keeps_rows = method.uses_ranks and is_small and problem.spec.may_keep_rows
    output = LineOutput(problem.fits, False, options, problem.spec.fewest_rows)
    job = _job(method, observed.columns, problem.segments(), output, problem.terms, keeps_rows)
    problem.run(job, options.workers)

    status, numbers = job.outputs()
    columns = {"status": status, **dict(zip(method.description.numbers, numbers, strict=True))}
    lines: Solution | LineArray = output.array(problem.layout, problem.in_fit_shape)
    if not problem.grid:
        lines, job.solution.workers = job.solution, options.workers
        if options.raises:
            check_min_periods(status[0], job.solution.n, problem.spec.fewest_rows)
            _check_single_fit(Status(status[0]), job.solution.n, method)
    rows = None
    if keeps_rows:
        rows, columns["first_row"], columns["row_count"], origins = job.kept_rows()
        columns["x_origin"], columns["y_origin"] = origins
    shaped = {name: problem.in_fit_shape(column) for name, column in columns.items()}
    return lines, MethodArray(method, shaped, problem.layout, rows)


def intervals_at(
    level: float, fits: MethodArray, terms: Terms, workers: int | None
) -> dict[str, Floats]:
    """Return the ends of order-statistic intervals at another level, from the kept rows."""
    method = fits.method._replace(level=level)
    if fits.rows is None:
        raise ValueError(
            f"these fits have intervals only at level={fits.method.level:g}. Another level needs "
            f"the rows again, and many fits keep no more than {MOST_KEPT_ROWS:,}; pass "
            f"level={level:g} to fit_{method.name}"
        )
    distinct, indexes = fits.distinct()
    rows, bounds = distinct.own_rows()
    output, columns = LineOutput(len(bounds) - 1, False, Options()), [Column("", c) for c in rows]
    job = _job(method, columns, Segments(rows.shape[1], bounds), output, terms, False)
    job.add_origins(np.array([distinct.get("x_origin"), distinct.get("y_origin")]))
    pool.run(job, workers)
    found = dict(zip(method.description.numbers, job.outputs()[1][:, indexes], strict=True))
    has_failed = np.isnan(fits.get("z"))  # as for a missing value, whose row was not kept
    return {name: np.where(has_failed, np.nan, ends) for name, ends in found.items()}


def _job(
    method: Method,
    columns: list[Column],
    segments: Segments,
    output: LineOutput,
    terms: Terms,
    keeps_rows: bool,
) -> MethodJob:
    parameter = method.parameter
    if method.uses_ranks:
        parameter = -NormalDist().inv_cdf((1 - method.level) / 2)
    sources, count = [column.source() for column in columns], len(method.description.numbers)
    return MethodJob(
        method.name, parameter, sources, segments, output.store, terms.ticks, count, keeps_rows
    )


def _check_single_fit(status: Status, n: int, method: Method) -> None:
    check_status(status, n, True)
    if status == Status.NO_FINITE_SLOPE:
        raise FitError(_NO_SLOPE[method.name])
    if status == Status.NOT_CONVERGED:
        raise FitError(f"the iteration for the {method.description.title} did not converge")
    if status in _NO_ERRORS:
        warn(_NO_ERRORS[status])
