"""The one way from rows to solved fits: prepare, accumulate, solve and score."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import FitError
from .._core import Solution, count_rows
from .._model.layout import ONE_FIT, Layout
from .._model.spec import FitSpec
from .._model.terms import Terms
from . import planner
from .aggregate import Aggregate
from .checks import OF_BAD_ROWS, check_min_periods
from .counts import count_repeats
from .covariance.known_errors import known_errors, sum_log_sigmas
from .covariance.sandwich import error_table
from .covariance.scores import Scorer, joined_label
from .fixed_effects.joint import absorb, needs_joint_solve
from .fixed_effects.series import joined_effects, stacked_batches
from .fixed_effects.table import Absorbed, FixedEffects
from .fixed_effects.within import accumulate_within
from .lost_digits import check_against_rows, least_size
from .methods import solve_by_method
from .moments import Fits, Moments
from .problem import Problem
from .shifted_windows import as_trailing
from .solutions.error_array import ErrorArray, ErrorTable
from .solutions.fit_array import join_blocks
from .solutions.line_array import LineArray
from .solutions.model_array import ModelArray
from .solutions.needs import numbers_needed
from .solutions.reordered import ReorderedLines
from .source import MemorySource, RowSource

# A robust error that is less than this share of the classical one needs more digits of the
# coefficients than the kernels for many models give.
_LEAST_INFLATION = 1e-2


class Fitted(NamedTuple):
    """Everything that a result is made of."""

    solved: Fits
    terms: Terms
    errors: ErrorArray | None = None  # None for classical standard errors
    fixed_effects: tuple[FixedEffects, ...] = ()

    @property
    def _has_one_effect(self) -> bool:
        return len(self.fixed_effects) == 1 and self.fixed_effects[0].cells is None

    @property
    def key_layout(self) -> Layout:
        """The layout that has the keys of the groups, or of a single fit's one fixed effect."""
        if self._has_one_effect:
            return self.fixed_effects[0].layout
        return ONE_FIT if isinstance(self.solved, Solution) else self.solved.alignment

    def reordered(self, layout: Layout, order: NDArray[np.intp]) -> "Fitted":
        """Return the fits with their keys taken in this order, and `layout` as the `key_layout`."""
        if self._has_one_effect:
            effects = self.fixed_effects[0].take(order)._replace(layout=layout)
            return self._replace(fixed_effects=(effects,))
        solved, errors = self.solved, self.errors
        assert not isinstance(solved, Solution)
        errors = errors and errors.select(order).with_attributes(layout=layout)
        solved = solved.select(order).with_attributes(layout=layout)
        return self._replace(solved=solved, errors=errors)


def run_pipeline(source: RowSource) -> Fitted:
    """Fit the rows of a source, as its `spec` asks."""
    problem = source.problem
    if problem and problem.window and planner.EVEN_WINDOWS.is_usable_for(problem):
        return Fitted(planner.EVEN_WINDOWS.run(problem, _solve_generally), problem.terms)
    return _run_steps(source)


def _solve_generally(problem: Problem) -> LineArray | ModelArray:
    """Return windows by the steps that serve any model."""
    fits = _run_steps(MemorySource(problem)).solved
    assert not isinstance(fits, Solution)
    return fits


def _run_steps(source: RowSource) -> Fitted:
    """Prepare, accumulate, solve and score."""
    options, covariance = source.spec.options, source.spec.covariance

    # Prepare. Rows in memory are prepared once. Other sources prepare each chunk as they read it.
    problem = source.problem
    if problem and problem.window and problem.window.is_shifted:
        return _fit_shifted_windows(problem)

    # A method other than least squares has no moments, and one kernel does all the rest.
    if method := source.spec.model.method:
        assert problem is not None
        lines, numbers = solve_by_method(problem, method)
        return Fitted(lines, problem.terms, numbers)

    # Accumulate and solve. For many fits in memory a kernel does both, so that the moments of all
    # the fits need never be stored.
    aggregate, absorbed = None, None
    if problem and needs_joint_solve(problem):
        if problem.observed.y.values.ndim > 1:
            return _as_requested(_fit_stacked_series(problem), source.spec)
        problem, moments, absorbed = absorb(problem)
        source, aggregate = MemorySource(problem), _as_aggregate(problem, moments)
    elif not (problem and problem.grid) or problem.counts:
        aggregate = source.reduce(accumulate).finalize(options)
        absorbed = aggregate.fixed_effects and Absorbed.of_one_key(aggregate.fixed_effects)
    if aggregate:
        terms = aggregate.terms
        fits = aggregate.solve(options, covariance.is_robust, absorbed=absorbed)
    else:
        assert problem is not None
        terms, fits = problem.terms, check_against_rows(problem, planner.solve_many(problem))

    # Score. A sandwich estimator reads the rows a second time.
    errors: ErrorArray | None = None
    if covariance.is_robust and aggregate:
        errors = _robust_errors(source, aggregate, fits, absorbed)
    elif covariance.is_robust and problem:
        errors = _robust_errors_of_many(problem, fits)
    elif covariance.kind == "sigma":
        errors = known_errors(covariance, fits, aggregate or problem)

    if problem and aggregate:
        fits = check_against_rows(problem, fits)
    effects = absorbed.effects if absorbed else ()
    return _as_requested(Fitted(fits, terms, errors, effects), source.spec)


def _as_requested(fitted: Fitted, spec: FitSpec) -> Fitted:
    """Return the fits with `min_periods` and `only` applied."""
    fits = fitted.solved
    if spec.fewest_rows:
        fits = _require_rows(fits, spec.fewest_rows)
    if spec.only and not isinstance(fits, Solution) and fits.shape:
        needed = numbers_needed(spec, fitted.terms)
        fits = fits if needed is None else fits.keeping(needed)
    return fitted if fits is fitted.solved else fitted._replace(solved=fits)


def _fit_stacked_series(problem: Problem) -> Fitted:
    """Fit several y that have fixed effects, and return the fits in the shape of their input."""
    if not (problem.fits and problem.rows):
        raise FitError("absorb= needs at least one series, and a row that has its keys")
    batches = [_run_steps(MemorySource(own)) for own in stacked_batches(problem)]
    solved, terms, errors, effects = zip(*batches, strict=True)
    firsts = np.cumsum([0, *(own.size for own in solved)]).tolist()
    solved = tuple(
        own.with_numbers(effects=first + np.arange(own.size, dtype=float))
        for own, first in zip(solved, firsts, strict=False)
    )
    # The batches have each series' groups together, but the core's order has each group's series.
    order = problem.in_fit_shape(np.arange(problem.fits).reshape(problem.series, -1).T.ravel())

    def join(arrays: Sequence[Any]) -> Any:
        joined = join_blocks(np.fromiter(arrays, object)).viewed(lambda column: column[order])
        return joined.with_attributes(layout=problem.layout)

    each_key = tuple(joined_effects(own, firsts) for own in zip(*effects, strict=True))
    return Fitted(join(solved), terms[0], errors[0] and join(errors), each_key)


def _fit_shifted_windows(problem: Problem) -> Fitted:
    """Fit windows that are centred, or that end before their row."""
    trailing, selection = as_trailing(problem)
    fits, terms, errors, _ = _run_steps(MemorySource(trailing))
    assert not isinstance(fits, Solution)
    if isinstance(fits, LineArray):
        fits = ReorderedLines(fits, selection)
    else:
        fits = fits.viewed(selection.by_row)
    return Fitted(fits, terms, errors and errors.viewed(selection.by_row))


def _require_rows(fits: Fits, fewest_rows: int) -> Fits:
    """Return the fits, of which any that has fewer rows has failed. A single fit raises."""
    if isinstance(fits, Solution) or not fits.shape:
        check_min_periods(fits.status, fits.n, fewest_rows)
        return fits
    is_short = (fits.n < fewest_rows) & ~np.isin(fits.status, OF_BAD_ROWS)
    return fits.with_too_few_rows(is_short) if is_short.any() else fits


def accumulate(problem: Problem) -> Aggregate:
    """Sum the rows of one chunk into a partial aggregate, which those of other chunks can join."""
    if "absorb" in problem.keys:
        return _as_aggregate(problem, *accumulate_within(problem))
    return _as_aggregate(problem, planner.accumulate_moments(problem))


def _as_aggregate(
    problem: Problem, moments: Moments, fixed_effects: FixedEffects | None = None
) -> Aggregate:
    """Return the aggregate of a problem's rows, given their moments in the core's order."""
    observed, terms, spec, log_sigmas = problem.observed, problem.terms, problem.spec, None
    if problem.counts:
        moments, log_sigmas = count_repeats(problem, moments)
    elif spec.covariance.kind == "sigma" and not spec.covariance.sigma:
        log_sigmas = sum_log_sigmas(problem, count_rows(moments)[0])
    least_y = least_size(observed.y) if spec.is_chunk else None
    aggregate = Aggregate(
        moments, terms, spec.options.intercept, fixed_effects, log_sigmas, least_y
    )
    if not problem.grid:
        return aggregate

    # The core writes the fits in the order of the input's memory, but chunks merge in C order.
    indexes = problem.fit_indexes()
    if not indexes.flags.c_contiguous:
        moments = moments[indexes.ravel()]
        log_sigmas = None if log_sigmas is None else log_sigmas[indexes.ravel()]
    return aggregate._replace(
        moments=moments,
        log_sigmas=log_sigmas,
        shape=indexes.shape,
        layout=problem.layout,
        workers=spec.options.workers,
    )


def _robust_errors(
    source: RowSource, aggregate: Aggregate, fits: Fits, absorbed: Absorbed | None
) -> ErrorArray:
    """Return the robust errors of the fits that were solved from an aggregate."""
    covariance = source.spec.covariance
    # Scores need a model's directions and every digit of its means, which a line does not store.
    models = fits
    if not isinstance(models, ModelArray):
        models = aggregate.solve(source.spec.options, will_be_scored=True, as_model=True)
    assert isinstance(models, ModelArray)
    scorer = Scorer(models, aggregate.terms, covariance, absorbed)
    table, label = error_table(scorer, source)
    return ErrorArray(covariance.kind, label, table, models.row_index, aggregate.layout)


def _robust_errors_of_many(problem: Problem, fits: Fits) -> ErrorArray:
    """Return the robust errors of many fits in memory, whose moments were not kept."""
    if isinstance(fits, LineArray) and planner.LINE_ERRORS.is_usable_for(problem):
        table, failed = planner.LINE_ERRORS.run(problem, fits)
        if len(failed) == problem.fits:
            table = _score_as_models(problem, fits)
        elif len(failed):
            table.replace_rows(failed, _score_as_models(problem.with_fits(failed), fits))
    else:
        table = _score_as_models(problem, fits)
    covariance = problem.spec.covariance
    label = joined_label(problem.cluster_labels, covariance)
    return ErrorArray(covariance.kind, label, table, problem.fit_indexes(), problem.layout)


def _score_as_models(problem: Problem, fits: Fits) -> ErrorTable:
    """Return the errors of many fits by the general pass.

    Lines are first fitted again as models, to get every digit of their means.
    """

    def errors_of(models: Fits) -> ErrorTable:
        assert isinstance(models, ModelArray)
        scorer = Scorer(models, problem.terms, problem.spec.covariance)
        return error_table(scorer, MemorySource(problem))[0]

    if problem.groups:
        problem.segments()  # The rows are sorted once, for the solve and for the scores.
    general = problem.as_model()
    table = errors_of(fits if general is problem else planner.solve_many(general))
    if len(small := np.flatnonzero((table.inflation < _LEAST_INFLATION).any(axis=1))):
        table.replace_rows(small, errors_of(planner.solve_from_moments(general)).take(small))
    return table
