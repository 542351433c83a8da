"""The one way from rows to solved fits: prepare, accumulate, solve and score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import Solution, count_rows
from .._model.layout import ONE_FIT, Layout
from .._model.terms import Terms
from . import planner
from .aggregate import Aggregate
from .checks import OF_BAD_ROWS, check_min_periods
from .covariance.known_errors import known_errors, sum_log_sigmas
from .covariance.sandwich import error_table
from .covariance.scores import Scorer, joined_label
from .fixed_effects import FixedEffects, accumulate_within
from .lost_digits import check_against_rows, least_size
from .methods import solve_by_method
from .moments import Fits
from .problem import Problem
from .shifted_windows import as_trailing
from .solutions.error_array import ErrorArray, ErrorTable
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
    fixed_effects: FixedEffects | None = None

    @property
    def key_layout(self) -> Layout:
        """The layout that has the keys of the fixed effect or of the groups, if there are any."""
        if self.fixed_effects:
            return self.fixed_effects.layout
        return ONE_FIT if isinstance(self.solved, Solution) else self.solved.alignment

    def reordered(self, layout: Layout, order: NDArray[np.intp]) -> "Fitted":
        """Return the fits with their keys taken in this order, and `layout` as the `key_layout`."""
        solved, terms, errors, fixed_effects = self
        if fixed_effects:
            return self._replace(fixed_effects=FixedEffects(layout, fixed_effects.table[order]))
        assert not isinstance(solved, Solution)
        errors = errors and errors.select(order).with_attributes(layout=layout)
        return Fitted(solved.select(order).with_attributes(layout=layout), terms, errors)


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
    if problem and problem.grid:
        aggregate, terms, fixed_effects = None, problem.terms, None
        fits = check_against_rows(problem, planner.solve_many(problem))
    else:
        aggregate = source.reduce(accumulate).finalize(options)
        terms, fixed_effects = aggregate.terms, aggregate.fixed_effects
        fits = aggregate.solve(options, covariance.is_robust)

    # Score. A sandwich estimator reads the rows a second time.
    errors: ErrorArray | None = None
    if covariance.is_robust and aggregate:
        errors = _robust_errors(source, aggregate, fits)
    elif covariance.is_robust and problem:
        errors = _robust_errors_of_many(problem, fits)
    elif covariance.kind == "sigma":
        errors = known_errors(covariance, fits, aggregate or problem)

    if problem and aggregate:
        fits = check_against_rows(problem, fits)
    if source.spec.fewest_rows:
        fits = _require_rows(fits, source.spec.fewest_rows)
    if source.spec.only and not isinstance(fits, Solution) and fits.shape:
        needed = numbers_needed(source.spec, terms)
        fits = fits if needed is None else fits.keeping(needed)
    return Fitted(fits, terms, errors, fixed_effects)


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
    observed, terms, spec = problem.observed, problem.terms, problem.spec
    fixed_effects, log_sigmas = None, None
    if "absorb" in problem.keys:
        moments, fixed_effects = accumulate_within(problem)
    else:
        moments = planner.accumulate_moments(problem)
    if spec.covariance.kind == "sigma" and not spec.covariance.sigma:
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


def _robust_errors(source: RowSource, aggregate: Aggregate, fits: Fits) -> ErrorArray:
    """Return the robust errors of the fits that were solved from an aggregate."""
    covariance = source.spec.covariance
    # Scores need a model's directions and every digit of its means, which a line does not store.
    models = fits
    if not isinstance(models, ModelArray):
        models = aggregate.solve(source.spec.options, will_be_scored=True, as_model=True)
    assert isinstance(models, ModelArray)
    scorer = Scorer(models, aggregate.terms, covariance, aggregate.fixed_effects)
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
    kind, label = problem.spec.covariance.kind, joined_label(problem.cluster_labels)
    return ErrorArray(kind, label, table, problem.fit_indexes(), problem.layout)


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
