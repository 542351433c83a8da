"""Solved fits, with the errors that were chosen and any absorbed keys."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.options import Options
from .._model.layout import ONE_FIT
from .._model.sureness import CovarianceType
from .._model.terms import Terms
from .absorbing import FixedEffects
from .aggregate import Aggregate
from .dispatch import solved, tallied
from .line_scoring import table_of_lines
from .log_sigmas import mean_log_sigmas
from .lost_digits import checked_against_rows
from .models import gather_records, solve_records
from .problem import Problem
from .robust import Read, robust_errors
from .scoring import Scorer
from .solutions.error_array import ErrorArray, ErrorTable, KnownErrors
from .solutions.model_array import ModelArray

# A robust error that is less than this share of the classical one needs more digits of the
# coefficients than the quicker solves of many models give.
_LEAST_INFLATION = 1e-2


class Fitted(NamedTuple):
    solved: Any  # a Solution, a LineArray or a ModelArray
    terms: Terms
    errors: ErrorArray | None = None
    fixed_effects: FixedEffects | None = None


def fitted(problem: Problem, sure: CovarianceType) -> Fitted:
    """Of rows that are all in memory."""
    if not problem.grid and (sure.is_robust or "absorb" in problem.keys):
        aggregate = tallied(problem).settled(problem.options)
        if sure.is_robust:
            aggregate = scored(
                aggregate, sure, problem.options, lambda score: score(problem), False
            )
        found = fitted_from(aggregate, sure, problem.options)
        return found._replace(solved=checked_against_rows(problem, found.solved))
    fits, terms = checked_against_rows(problem, solved(problem)), problem.terms
    if sure.kind == "sigma":
        return _with_known_errors(Fitted(fits, terms), sure, lambda: mean_log_sigmas(problem, fits))
    if not sure.is_robust:
        return Fitted(fits, terms)
    label, table = "", table_of_lines(problem, fits, sure) if terms.kind == "line" else None
    if table is None:
        table, label = _table_of_models(problem, fits, sure)
    places = problem.places()
    return Fitted(fits, terms, ErrorArray(sure.kind, label, table, places, fits.layout))


def _table_of_models(problem: Problem, fits: Any, sure: CovarianceType) -> tuple[ErrorTable, str]:
    """Return the robust errors of many fits in the core's order, and the clusters' label."""
    general = problem._replace(terms=_as_model(problem.terms))

    def errors_of(models: ModelArray) -> tuple[ErrorTable, str]:
        scorer = Scorer(models, problem.terms, sure)
        table, scores = robust_errors(scorer, lambda score: score(problem))
        return table, scores.label

    table, label = errors_of(fits if isinstance(fits, ModelArray) else solved(general))
    if (is_small := (table.inflation < _LEAST_INFLATION).any(axis=1)).any():
        records, places = gather_records(general, True), problem.places()
        exact = solve_records(records, general.terms, problem.options, places, problem.layout)
        rows = np.arange(problem.fits) + problem.fits * is_small
        table = ErrorTable.joined(table, errors_of(exact)[0]).taken(rows)
    return table, label


def _as_model(terms: Terms) -> Terms:
    """Scores need a model's directions, and every digit of a line's means."""
    return terms._replace(kind="multiple") if terms.kind == "line" else terms


def scored(
    aggregate: Aggregate,
    sure: CovarianceType,
    options: Options,
    read: Read,
    is_in_parts: bool = True,
) -> Aggregate:
    """A settled tally, with robust errors from the second reading of its rows."""
    if aggregate.terms.kind == "line" and not aggregate.shape:
        aggregate.solved(options)  # whose refusals are in a line's words
    models = aggregate._replace(terms=_as_model(aggregate.terms)).solved(options)
    scorer = Scorer(models, aggregate.terms, sure, aggregate.fixed_effects, is_in_parts)
    errors, scores = robust_errors(scorer, read)
    return aggregate._replace(errors=errors, scores=scores)


def fitted_from(aggregate: Aggregate, sure: CovarianceType, options: Options) -> Fitted:
    """Of a settled tally."""
    found = Fitted(aggregate.solved(options), aggregate.terms, None, aggregate.fixed_effects)
    if sure.kind == "sigma":
        return _with_known_errors(found, sure, aggregate.mean_log_sigmas)
    if aggregate.errors is None or aggregate.scores is None:
        return found
    places = np.arange(len(aggregate.records)).reshape(aggregate.shape)
    errors = ErrorArray(
        sure.kind, aggregate.scores.label, aggregate.errors, places, aggregate.layout
    )
    return found._replace(errors=errors)


def _with_known_errors(found: Fitted, sure: CovarianceType, mean_logs: Callable[[], Any]) -> Fitted:
    """Add the errors that `sigma` gives. `mean_logs` returns each fit's mean of ln σ."""
    fits = found.solved
    if isinstance(fits, ModelArray):
        fits.is_known = True
    shape, layout = getattr(fits, "shape", ()), getattr(fits, "layout", ONE_FIT)
    means = np.broadcast_to(np.log(sure.sigma), shape) if sure.sigma else mean_logs()
    return found._replace(errors=KnownErrors(means, layout))
