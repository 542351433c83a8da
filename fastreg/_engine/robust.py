"""From the sums of scores to a table of robust errors, or to why there are none."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.errors import FitError, Status, warn
from .date_order import date_variables, out_of_order
from .estimators import LEVERAGE_POWERS, Estimate
from .faults import names_in_words
from .problem import Problem
from .scoring import CHANGED, Scorer, Scores
from .solutions.error_array import (
    FULL_LEVERAGE,
    LEAST_RATIO,
    ErrorTable,
    variance_ratios,
    warn_of_negative,
)

_MOST_CANCELLED = 1e4  # in a coefficient's variance, which then keeps 11 digits

Read = Callable[[Callable[[Problem], Scores]], Scores]  # goes through all the rows once


def robust_errors(scorer: Scorer, read: Read) -> tuple[ErrorTable, Scores]:
    """A single fit raises if it has none."""
    loadings, scores = scorer.models.by_row("scaled_loadings"), read(scorer.scores)
    _check_dates(scorer, scores)
    ratios, counts, status = _estimate(scorer, scores)
    if not scorer.models.shape:
        _check_defined(scorer, status[0], counts[0], scores.counts[0])
    with np.errstate(invalid="ignore"):
        units = np.nan_to_num(loadings / np.linalg.norm(loadings, axis=2, keepdims=True))
    squares, sizes = variance_ratios(units, ratios), abs(ratios.diagonal(axis1=1, axis2=2))
    uncancelled = np.einsum("...qi,...i->...q", np.square(units), sizes)
    if (is_lost := abs(squares) * _MOST_CANCELLED < uncancelled).any():
        own = read(scorer._replace(loadings=np.ascontiguousarray(units)).scores)
        squares[is_lost] = _estimate(scorer, own).covariance.diagonal(axis1=1, axis2=2)[is_lost]
    is_zero = abs(squares) <= LEAST_RATIO * np.maximum(sizes.max(axis=1, keepdims=True), 1)
    is_negative, inflation = (squares < 0) & ~is_zero, np.sqrt(abs(squares))
    inflation[is_zero | is_negative] = np.nan
    if (
        scorer.fixed_effects
    ):  # whose mean intercept has no variance of its own when keys are clusters
        is_zero[:, 0] = False
    status = np.where(is_zero.any(axis=1), _cause_of_zero(scorer, scores), status).astype(np.int8)
    status[is_negative.any(axis=1)] = Status.NEGATIVE_VARIANCE
    if not scorer.models.shape:
        _warn(scorer, is_zero[0], is_negative[0])
    return ErrorTable(ratios, inflation, counts, status), scores


def _cause_of_zero(scorer: Scorer, scores: Scores) -> Any:
    """Return the status that each fit has if one of its coefficients has a variance of 0."""
    if scorer.sure.kind == "cluster":
        return Status.TOO_FEW_CLUSTERS
    return np.where(scores.least_rest <= FULL_LEVERAGE, Status.FULL_LEVERAGE, Status.ZERO_VARIANCE)


@np.errstate(all="ignore")
def _estimate(scorer: Scorer, scores: Scores) -> Estimate:
    """With the pivot's direction first, and over the classical variance."""
    models = scorer.models
    n, sse, is_solved = models.by_row("n"), models.by_row("sse"), models.by_row("status") == 0
    has_changed = abs(scores.sse - sse) > 1e-4 * sse + 1e-20 * models.by_row("syy")
    if ((scores.counts != n) | (has_changed & (sse > 0) & scorer.is_in_parts))[is_solved].any():
        raise ValueError(CHANGED)
    covariance, counts, status = scores.sums.estimate(n, models.coefficients, models.absorbed)
    variances = np.square(models.by_row("scatter"))
    ratios = np.roll(covariance, 1, (1, 2)) / variances[:, None, None]
    ratios[variances == 0] = np.eye(ratios.shape[1])  # so is every residual
    if LEVERAGE_POWERS.get(scorer.sure.kind):
        status = (scores.least_rest <= FULL_LEVERAGE) * Status.FULL_LEVERAGE
    status = (status * is_solved).astype(np.int8)  # the others have one of their own
    ratios[status != 0] = np.nan
    return Estimate(ratios, np.broadcast_to(counts, len(n)), status)


def _check_dates(scorer: Scorer, scores: Scores) -> None:
    """Raise if a predictor's dates show that the rows of some fit are not in order of time."""
    if scores.dates and (~scores.dates.is_ordered & (scorer.models.by_row("status") == 0)).any():
        raise out_of_order(date_variables(scorer.terms.xs), bool(scorer.fixed_effects))


def _check_defined(scorer: Scorer, status: int, lags: int, n: int) -> None:
    """Raise if a single fit has no errors at all."""
    if status == Status.TOO_FEW_CLUSTERS:
        raise FitError(
            "clustered errors need at least 2 clusters, but the rows used are all in one"
        )
    if status == Status.TOO_MANY_LAGS:
        raise FitError(f"lags is {lags}, but must be less than the {n} rows used")
    if status == Status.FULL_LEVERAGE:
        raise FitError(
            f"a row has a leverage of 1, so {scorer.sure.keyword} would divide by 0: it alone sets "
            "a coefficient, as the one row of a level does. Leave it out, or pass cov='HC1'"
        )


def _warn(scorer: Scorer, is_zero: Any, is_negative: Any) -> None:
    """Name the coefficients of a single fit that have no error, while its others may."""
    names = np.array(["intercept", *scorer.terms.names])
    if is_negative.any():
        warn_of_negative(names_in_words(names[is_negative].tolist()))
    if is_zero.any():
        cause = "rows that are fitted exactly, such as the one row of a level"
        if scorer.sure.kind == "cluster":
            cause = "whole clusters whose residuals must sum to 0, so it needs more clusters"
        warn(
            f"{scorer.sure.keyword} gives {names_in_words(names[is_zero].tolist())} a variance of "
            f"0, and so NaN for an error: such a coefficient rests on {cause}"
        )
