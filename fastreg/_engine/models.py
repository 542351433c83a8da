"""The general path, for any terms over any segments; and the choice of a quicker one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._base import pool
from .._base.errors import Status
from .._base.limits import check_room
from .._base.options import Options
from .._core import (
    ROW_NEGATIVE_WEIGHT,
    SCATTERED_PREDICTORS,
    ModelForm,
    ModelJob,
    ScatteredJob,
    Segments,
    SegmentsJob,
    SharedAxisJob,
    SolveJob,
    fit_model_arrays,
    moments_size,
)
from .._data.column import Column
from .._data.factorize import Groups
from .._model.layout import ONE_FIT, Layout
from .._model.observations import Observations
from .._model.terms import Terms
from .._model.variables import Floats, Variable
from .faults import check_model_status, dependence
from .grid import Grid
from .problem import Problem
from .records import Records, as_records, joined_parts
from .solutions.model_array import ModelArray, form_of, unfilled

_FEWEST_SHARING = 8  # series side by side; fewer are quicker fitted one by one
_FEWEST_SCATTERED = 12  # rows a group; with fewer, its sums outweigh its rows
_MOST_PLAIN_PREDICTORS = 64
_LONG_GROUP = 1 << 15  # rows; from here plain sums seldom have 12 digits of a standard error
_SHORTEST_PART, _LONGEST_PART = 1 << 16, 1 << 21  # rows
_FEWEST_IN_A_PART = 512  # rows a group


def form_for(
    terms: Terms, options: Options, is_single: bool = False, decays: bool = False
) -> ModelForm:
    return form_of(terms, options.intercept, options.omits, is_single, decays)


def fit_plain_arrays(x: Any, y: Any, degree: int) -> tuple[ModelArray, Terms] | None:
    """With default options, for clean float64 that is too small for threads; else None."""
    if type(x) is not np.ndarray or x.ndim != 2 - bool(degree):
        return None
    count = 1 if degree else x.shape[1]
    if not 1 <= count <= _MOST_PLAIN_PREDICTORS:
        return None
    form, terms = _plain_model(count, degree)
    rows = fit_model_arrays(form, x, y)
    return rows and (ModelArray(form, *rows), terms)


@lru_cache
def _plain_model(count: int, degree: int) -> tuple[ModelForm, Terms]:
    xs = [Variable("x")] if degree else [Variable(f"x{j}") for j in range(count)]
    terms = Terms("polynomial" if degree else "multiple", xs, Variable("y"), "day", False)
    terms = terms._replace(degree=degree, epsilons=() if degree else [2.0**-52] * count)
    return form_of(terms, True, False, True), terms


def gathered(
    job: ModelJob, options: Options, check: Callable[[int], None] = lambda saw: None
) -> Records:
    while job.advance():
        pool.run(job, options.workers)
        check(job.row_flags)
    return as_records(job.moments())


def _parts_of_rows(problem: Problem, form: ModelForm) -> int:
    """Long groups in no order are fetched from one part at a time, which stays in cache.

    A polynomial gains nothing, since its parts must be summed in double-double.
    """
    groups = problem.groups
    if not groups or groups.bounds is not None or form.degree:
        return 1
    rows, count = groups.reader.n, len(groups.keys)
    length = max(count * max(_FEWEST_IN_A_PART, moments_size(form)), _SHORTEST_PART)
    is_worthwhile = 0 < count * _LONG_GROUP <= rows and length <= _LONGEST_PART
    return max(rows // length, 1) if is_worthwhile else 1


def gather_records(problem: Problem, is_part: bool) -> Records:
    """One for each fit, in the core's order."""
    form, options = form_for(problem.terms, problem.options), problem.options
    if problem.grid is None:
        return gathered(
            ModelJob(form, problem.observed.sources(), is_part), options, problem.check_rows
        )
    groups, parts = problem.groups, _parts_of_rows(problem, form)
    check_room(problem.fits, parts * moments_size(form))
    records = np.empty((parts * problem.fits, moments_size(form)), np.uint8)
    rows = (
        groups.segments_of(groups.distinct, parts) if groups and parts > 1 else problem.segments()
    )
    job = SegmentsJob(form, problem.grid.observed.sources(), rows, None, None, records)
    pool.run(job, options.workers)
    problem.check_rows(job.row_flags)
    return joined_parts(form, records, problem.fits, options.workers)


def solve_records(
    records: Records,
    terms: Terms,
    options: Options,
    places: Any = None,
    layout: Layout = ONE_FIT,
    decay: tuple[float, float] | None = None,
) -> ModelArray:
    """Without `places` it is a single fit, which raises if it is degenerate.

    `decay` is what `normalise_record` gave for it.
    """
    form = form_for(terms, options, places is None, decay is not None)
    rows = unfilled(form, len(records))
    job = SolveJob(form, records, *rows)
    pool.run(job, options.workers)
    for name, value in zip(("effective", "unit"), decay or (), strict=False):
        rows[0][0, form.offsets()[0][name]] = value
    models = ModelArray(form, *rows, places, layout, options.workers)
    if places is None and (status := int(models.get("status"))):
        if status == Status.DEPENDENT_COLUMNS:
            raise dependence(terms, job.dependent_column, job.dependency_sizes(), options.intercept)
        check_model_status(status, int(models.get("n")), terms, options.intercept)
    return models


def solve_many(problem: Problem, grid: Grid) -> ModelArray:
    form, options = form_for(problem.terms, problem.options), problem.options
    if _parts_of_rows(problem, form) > 1:
        records = gather_records(problem, True)
        return solve_records(records, problem.terms, options, problem.places(), problem.layout)
    if problem.groups:
        rows = _solve_scattered(problem, grid, problem.groups, form)
    else:
        rows = _solve_shared(problem, grid, form)
    if rows is None:
        rows = unfilled(form, problem.fits)
        _solve_segments(problem, grid, form, problem.segments(), rows)
    return ModelArray(form, *rows, problem.places(), problem.layout, options.workers)


def _solve_segments(
    problem: Problem, grid: Grid, form: ModelForm, segments: Segments, rows: tuple[Floats, Floats]
) -> None:
    job = SegmentsJob(form, grid.observed.sources(), segments, *rows, None)
    pool.run(job, problem.options.workers)
    problem.check_rows(job.row_flags)


def _solve_scattered(
    problem: Problem, grid: Grid, groups: Groups, form: ModelForm
) -> tuple[Floats, Floats] | None:
    """None unless these are small models of one series, whose keys are in no order."""
    is_small = not form.degree and form.predictors <= SCATTERED_PREDICTORS and grid.series == 1
    if not (
        is_small and groups.bounds is None and 0 < problem.fits * _FEWEST_SCATTERED <= grid.rows
    ):
        return None
    rows = unfilled(form, problem.fits)
    job = ScatteredJob(*groups.walk(grid.observed.sources()), form, *rows)
    pool.run(job, groups.threads)
    problem.check_rows(job.row_flags)
    if job.select_second_pass():
        pool.run(job, groups.threads)
    if len(left := job.unsolved_groups()):
        own = unfilled(form, len(left))
        _solve_segments(problem, grid, form, groups.segments_of(groups.distinct[left]), own)
        rows[0][left], rows[1][left] = own
    return rows


def _solve_shared(problem: Problem, grid: Grid, form: ModelForm) -> tuple[Floats, Floats] | None:
    """None unless the series share their predictors and weights, and those suit it."""
    observed, options = grid.observed, problem.options
    shared = [*observed.xs, *filter(None, [observed.weights])]
    arrays = [a for column in shared for a in (column.values, column.mask) if a is not None]
    is_wide = grid.series and observed.y.values.shape[-1] >= _FEWEST_SHARING
    if not (is_wide and grid.rows) or any(any(array.strides[1:]) for array in arrays):
        return None
    rows = unfilled(form, grid.series, shares_design=True)
    first = np.s_[:, *[0] * (observed.y.values.ndim - 1)]
    alone = Observations(observed.xs, observed.xs[0], observed.weights).mapped(
        lambda column: column.viewed(lambda a: a[first])
    )
    alone = alone._replace(y=Column("y", np.broadcast_to(0.0, grid.rows)))
    gathering = ModelJob(form, alone.sources(), False, True)
    record = gathered(gathering, options)
    threads = pool.thread_count(2 * grid.series * grid.rows, options.workers)
    job = SharedAxisJob(form, observed.sources(), record[0], threads)
    if not job.is_usable or gathering.row_flags & ROW_NEGATIVE_WEIGHT:
        return None
    while True:
        job.select_output(*rows)
        pool.run(job, options.workers)
        problem.check_rows(job.row_flags)
        if not job.needs_x_states:
            return rows
        rows = unfilled(form, grid.series)
