"""From the sums of scores to a table of robust errors, or to why there are none."""

from collections.abc import Callable

import numpy as np

from .._base.errors import FitError, Status
from .error_array import ROUNDING, ErrorTable, variance_ratios, warn_of_negative
from .estimators import Estimate
from .faults import names_in_words
from .problem import Problem
from .scoring import CHANGED, Scorer, Scores

_MOST_CANCELLED = 1e4  # in a coefficient's variance, which then keeps 11 digits

Read = Callable[[Callable[[Problem], Scores]], Scores]  # goes through all the rows once


def robust_errors(scorer: Scorer, read: Read) -> tuple[ErrorTable, Scores]:
    """A single fit raises if it has none."""
    loadings, scores = scorer.models.by_row("scaled_loadings"), read(scorer.scores)
    ratios, counts, status = _estimate(scorer, scores)
    with np.errstate(invalid="ignore"):
        units = np.nan_to_num(loadings / np.linalg.norm(loadings, axis=2, keepdims=True))
    squares, sizes = variance_ratios(units, ratios), abs(ratios.diagonal(axis1=1, axis2=2))
    uncancelled = np.einsum("...qi,...i->...q", np.square(units), sizes)
    if (is_lost := abs(squares) * _MOST_CANCELLED < uncancelled).any():
        own = read(scorer._replace(loadings=np.ascontiguousarray(units)).scores)
        squares[is_lost] = _estimate(scorer, own).covariance.diagonal(axis1=1, axis2=2)[is_lost]
    squares[(squares < 0) & (squares > -ROUNDING * sizes.max(axis=1, keepdims=True))] = 0
    status[(squares < 0).any(axis=1)] = Status.NEGATIVE_VARIANCE
    table = ErrorTable(ratios, np.sqrt(np.where(squares < 0, np.nan, squares)), counts, status)
    if not scorer.models.shape:
        _check(scorer, table.taken(0), int(scores.counts[0]))
    return table, scores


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
    status = (status * is_solved).astype(np.int8)  # the others have one of their own
    ratios[status != 0] = np.nan
    return Estimate(ratios, np.broadcast_to(counts, len(n)), status)


def _check(scorer: Scorer, errors: ErrorTable, n: int) -> None:
    if errors.status == Status.TOO_FEW_CLUSTERS:
        raise FitError(
            "clustered errors need at least 2 clusters, but the rows used are all in one"
        )
    if errors.status == Status.TOO_MANY_LAGS:
        raise FitError(f"lags is {errors.counts}, but must be less than the {n} rows used")
    if errors.status == Status.FULL_LEVERAGE:
        raise FitError(
            f"a row has a leverage of 1, so {scorer.sure.keyword} would divide by 0: it alone sets "
            "a coefficient, as the one row of a level does. Leave it out, or pass cov='HC1'"
        )
    if errors.status == Status.NEGATIVE_VARIANCE:
        names = np.array(["intercept", *scorer.terms.names])[np.isnan(errors.inflation)]
        warn_of_negative(names_in_words(names.tolist()))
