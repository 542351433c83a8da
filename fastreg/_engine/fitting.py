"""Solved fits, with the errors that were chosen and any absorbed keys."""

from typing import Any, NamedTuple

import numpy as np

from .._base.options import Options
from .._input.sureness import HowSure
from .._input.terms import Terms
from .absorbing import KeyTable
from .dispatch import solved, tallied
from .error_array import ErrorArray
from .line_scoring import table_of_lines
from .model_array import ModelArray
from .problem import Problem
from .robust import Read, robust_errors
from .scoring import Scorer
from .tally import Tally


class Fitted(NamedTuple):
    solved: Any  # a Solution, a LineArray or a ModelArray
    terms: Terms
    errors: ErrorArray | None = None
    absorbed: KeyTable | None = None


def fitted(problem: Problem, sure: HowSure) -> Fitted:
    """Of rows that are all in memory."""
    if not problem.grid and (sure.is_robust or "absorb" in problem.keys):
        tally = tallied(problem).settled(problem.options)
        if sure.is_robust:
            tally = scored(tally, sure, problem.options, lambda score: score(problem), False)
        return fitted_from(tally, sure, problem.options)
    fits, terms = solved(problem), problem.terms
    if not sure.is_robust:
        return _with_errors(Fitted(fits, terms), sure)
    label, table = "", table_of_lines(problem, fits, sure) if terms.kind == "line" else None
    if table is None:
        models = solved(problem._replace(terms=_as_model(terms))) if terms.kind == "line" else fits
        table, scores = robust_errors(Scorer(models, terms, sure), lambda score: score(problem))
        label = scores.label
    places = problem.places()
    return Fitted(fits, terms, ErrorArray(sure.kind, label, table, places, fits.layout))


def _as_model(terms: Terms) -> Terms:
    """Scores need a model's directions, and every digit of a line's means."""
    return terms._replace(kind="multiple") if terms.kind == "line" else terms


def scored(
    tally: Tally, sure: HowSure, options: Options, read: Read, is_in_parts: bool = True
) -> Tally:
    """A settled tally, with robust errors from the second reading of its rows."""
    if tally.terms.kind == "line" and not tally.shape:
        tally.solved(options)  # whose refusals are in a line's words
    models = tally._replace(terms=_as_model(tally.terms)).solved(options)
    scorer = Scorer(models, tally.terms, sure, tally.absorbed, is_in_parts)
    errors, scores = robust_errors(scorer, read)
    return tally._replace(errors=errors, scores=scores)


def fitted_from(tally: Tally, sure: HowSure, options: Options) -> Fitted:
    """Of a settled tally."""
    found = Fitted(tally.solved(options), tally.terms, None, tally.absorbed)
    if tally.errors is None or tally.scores is None:
        return _with_errors(found, sure)
    places = np.arange(len(tally.records)).reshape(tally.shape)
    errors = ErrorArray(sure.kind, tally.scores.label, tally.errors, places, tally.layout)
    return found._replace(errors=errors)


def _with_errors(found: Fitted, sure: HowSure) -> Fitted:
    """That need no second pass."""
    fits = found.solved
    if sure.kind != "sigma":
        return found
    if isinstance(fits, ModelArray):
        fits.is_known = True
    return found._replace(errors=ErrorArray.known(fits))
