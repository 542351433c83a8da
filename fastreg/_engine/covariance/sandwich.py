"""Sandwich estimates of the coefficients' covariance, from the summed scores.

The scores are taken along the fit's orthonormal directions, where the bread is the identity. So all
that a result keeps is the meat, relative to the classical variance, and the factor by which each
standard error exceeds its classical value.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.errors import FitError, Status, warn
from ..._base.machine import check_memory
from ..._core import (
    FULL_LEVERAGE,
    VARIANCE_CANCELLED,
    VARIANCE_NEGATIVE,
    VARIANCE_ZERO,
    inflation_factors,
    relative_meat,
    unit_loadings,
)
from ..._data.column import Integers
from ..._model.variables import Floats
from ..checks import names_in_words
from ..fixed_effects.table import Absorbed
from ..solutions.error_array import ErrorTable, warn_of_negative
from ..solutions.model_array import Omission
from ..source import RowSource
from .autocorrelation import Differences, effective_size_errors
from .date_order import date_variables, out_of_order
from .estimators import LEVERAGE_POWERS, SEVERAL_CLUSTERS, Clustered, statuses
from .scores import ROWS_CHANGED, Scorer, Scores, joined_label


def error_table(scorer: Scorer, source: RowSource) -> tuple[ErrorTable, str]:
    """Read the rows again, and return the errors of each model and the label of the clusters.

    A single fit raises a FitError if it has no errors, and warns if only some are missing.
    """
    models, is_single = scorer.models, not scorer.models.shape
    check_memory(len(models.states[1]), 16 * (models.form.predictors + 1) ** 2)
    scores, is_reread = source.reduce(scorer.score), source.problem is None
    if scores.dates and (~scores.dates.is_ordered & (models.by_row("status") == 0)).any():
        dates = date_variables(scorer.terms.xs)
        raise out_of_order(scorer.covariance.kind, dates, bool(scorer.absorbed))
    if isinstance(scores.sums, Differences):
        _check_same_rows(scorer, scores, is_reread)
        return effective_size_errors(models, scores.sums, scores.residuals.sse), ""
    units = unit_loadings(models.form, models.states[1]).swapaxes(1, 2)
    with np.errstate(all="ignore"):
        meat, counts, status = _relative_meat(scorer, scores, is_reread)
        quadratic_forms = meat, units, np.vecdot(units @ meat, units), np.vecdot(units, units)
    if is_single and status[0]:
        _check_defined(scorer, status[0], counts[0], scores.residuals.counts[0])
    inflation, flags, all_flags = inflation_factors(*quadratic_forms, None)
    if all_flags & VARIANCE_CANCELLED:  # A third pass sums the coefficients' own scores.
        own = source.reduce(scorer._replace(loadings=np.ascontiguousarray(units)).score)
        with np.errstate(all="ignore"):
            direct = _relative_meat(scorer, own, is_reread)[0].diagonal(axis1=1, axis2=2)
        inflation, flags, all_flags = inflation_factors(*quadratic_forms, direct)

    if all_flags & (VARIANCE_ZERO | VARIANCE_NEGATIVE):
        is_zero, is_negative = flags & VARIANCE_ZERO > 0, flags & VARIANCE_NEGATIVE > 0
        is_reported = ~models.has_omission(Omission.NO_ESTIMATE)
        is_zero, is_negative = is_zero & is_reported, is_negative & is_reported
        # If a fixed effect's keys are the clusters, its mean intercept rightly has no variance.
        if scorer.absorbed:
            is_zero[:, 0] = False
        cause = _cause_of_zero(scorer, scores)
        status = np.where(is_zero.any(axis=1), cause, status).astype(np.int8)
        status[is_negative.any(axis=1)] = Status.NEGATIVE_VARIANCE
        if is_single:
            _warn(scorer, bool(scores.ways), is_zero[0], is_negative[0])
    label = joined_label(scores.labels, scorer.covariance)
    return ErrorTable(meat, inflation, counts, status), label


def _cause_of_zero(scorer: Scorer, scores: Scores) -> Integers | Status:
    """Return the status that each fit has if one of its coefficients has a variance of 0."""
    if scores.ways:
        return Status.TOO_FEW_CLUSTERS
    has_full_leverage = scores.residuals.least_complement <= FULL_LEVERAGE
    return np.where(has_full_leverage, Status.FULL_LEVERAGE, Status.ZERO_VARIANCE)


def _check_same_rows(scorer: Scorer, scores: Scores, is_reread: bool) -> None:
    """Raise unless the second pass has found the rows and the residuals of the first."""
    models, residuals = scorer.models, scores.residuals
    has_changed = residuals.counts != models.by_row("n")
    if is_reread and not scores.has_counts:
        sse = models.by_row("sse")
        tolerance = 1e-4 * sse + 1e-20 * models.by_row("syy")
        has_changed |= (abs(residuals.sse - sse) > tolerance) & (sse > 0)
    if np.count_nonzero(has_changed) and has_changed[models.by_row("status") == 0].any():
        raise ValueError(ROWS_CHANGED)


def _relative_meat(
    scorer: Scorer, scores: Scores, is_reread: bool
) -> tuple[Floats, Integers, NDArray[np.int8]]:
    """Return each fit's meat over its classical variance, its lags or clusters, and its status.

    The constant's direction comes first in the meat.
    """
    models, residuals = scorer.models, scores.residuals
    _check_same_rows(scorer, scores, is_reread)
    assert not isinstance(scores.sums, Differences)
    n, coefficients = models.by_row("n"), models.by_row("coefficients")
    counted = coefficients
    if scorer.absorbed and isinstance(scores.sums, Clustered):
        counted = coefficients - _nested_effects(scorer.absorbed, scores.sums)
    sums, factors, counts, status = scores.sums.meat(n, counted)
    if LEVERAGE_POWERS.get(scorer.covariance.kind):
        status = statuses(residuals.least_complement <= FULL_LEVERAGE, Status.FULL_LEVERAGE)
    meat = relative_meat(models.form, models.states[0], sums, factors, status, n - coefficients)
    return meat, counts, status


def _nested_effects(absorbed: Absorbed, clustered: Clustered) -> Integers:
    """Return each fit's number of fixed effects that cost clustered errors no degree of freedom.

    They are those of any key each of whose levels lies within one cluster.
    """
    fits = absorbed.components.shape[2]
    is_split = [
        [own.totals(way.nesting[k] == SEVERAL_CLUSTERS, fits) > 0 for way in clustered.ways[:2]]
        for k, own in enumerate(absorbed.effects)
    ]
    return absorbed.rank() - absorbed.rank(np.all(is_split, axis=1))


def _check_defined(scorer: Scorer, status: int, lags: Any, n: int) -> None:
    """Raise a FitError if a single fit has no errors at all."""
    if np.ndim(lags) and status == Status.TOO_FEW_CLUSTERS:
        raise FitError("on must have at least 2 distinct times among the rows used")
    if np.ndim(lags):
        raise FitError(f"lags is {lags[0]}, but must be less than the {lags[1]} times in on")
    if status == Status.TOO_FEW_CLUSTERS:
        raise FitError(
            "clustered errors need at least 2 clusters, but the rows used are all in one"
        )
    if status == Status.TOO_MANY_LAGS:
        raise FitError(f"lags is {lags}, but must be less than the {n} rows used")
    if status == Status.FULL_LEVERAGE:
        raise FitError(
            f"a row has a leverage of 1, so {scorer.covariance.keyword} would divide by 0: it "
            "alone sets a coefficient, as the one row of a level does. Leave it out, or pass "
            "cov='HC1'"
        )


def _warn(
    scorer: Scorer, has_clusters: bool, is_zero: NDArray[np.bool_], is_negative: NDArray[np.bool_]
) -> None:
    """Warn of the coefficients of a single fit that have no error, while its others may."""
    names = np.array(["intercept", *(scorer.terms.names or [""])])
    if is_negative.any():
        warn_of_negative(names_in_words(names[is_negative].tolist()))
    if is_zero.any():
        cause = "rows that are fitted exactly, such as the one row of a level"
        if has_clusters:
            what = "clusters" if scorer.covariance.kind == "cluster" else "times"
            cause = f"whole {what} whose residuals must sum to 0, so it needs more {what}"
        warn(
            f"{scorer.covariance.keyword} gives {names_in_words(names[is_zero].tolist())} a "
            f"variance of 0, and so NaN for an error: such a coefficient rests on {cause}"
        )
