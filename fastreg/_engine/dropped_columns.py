"""Says why the core left columns out of some models, and fails those that it should not have.

A column may be left out if the caller asked for that, or if it stands for a level of a categorical
predictor that one of many fits lacks.
"""

import numpy as np

from .._base.errors import Status
from .._model.terms import Terms
from .solutions.model_array import ModelArray, Omission

_ROUNDING = 1e-12  # of the sum of the means of some levels' columns


def with_omissions(models: ModelArray, terms: Terms) -> ModelArray:
    """Return the models with the number "omitted", if any of them lacks a column."""
    if not terms.drops_columns or "omitted" in models.numbers:
        return models
    predictors = len(terms.xs)
    diagonal = np.arange(1, predictors + 1).cumsum() - 1
    is_left_out = models.by_row("slope_directions")[:, diagonal] == 0
    if not len(rows := np.flatnonzero(is_left_out.any(axis=1))):
        return models
    is_left_out, means = is_left_out[rows], models.by_row("pivot")[rows]
    codes = np.zeros((len(rows), 1 + predictors), np.int64)
    codes[:, 1:][is_left_out] = Omission.LEFT_OUT | Omission.NO_ESTIMATE
    unexplained, is_absent = is_left_out.copy(), is_left_out & (means == 0)
    for margin, own in terms.level_columns:
        columns = np.array(own)
        codes[:, 1 + columns] |= is_absent[:, columns] * Omission.ABSENT_LEVEL
        unexplained[:, columns] &= ~is_absent[:, columns]
        if margin is None or not models.has_intercept:  # Without one, most means are not kept.
            continue
        # Without the reference level, the others add up to that column, and the last is left out.
        rest = means[:, columns].sum(axis=1) - (1 if margin < 0 else means[:, margin])
        lacking = np.flatnonzero(abs(rest) < _ROUNDING * abs(means[:, columns]).sum(axis=1))
        last = columns[-1 - is_absent[lacking][:, columns[::-1]].argmin(axis=1)]
        is_cause = is_left_out[lacking, last]
        lacking, last = lacking[is_cause], last[is_cause]
        unexplained[lacking, last] = False
        codes[np.ix_(lacking, 1 + columns)] |= Omission.NO_ESTIMATE | Omission.ABSENT_REFERENCE
        codes[lacking, 1 + margin] |= Omission.NO_ESTIMATE

    omitted = np.zeros((models.size, 1 + predictors))
    omitted[rows] = codes
    models = models.with_numbers(omitted=omitted)
    if terms.drops_collinear or not (has_failed := unexplained.any(axis=1)).any():
        return models
    needed = models.has_intercept + predictors - (is_left_out & ~unexplained).sum(axis=1)
    is_short = models.by_row("n")[rows] < needed
    models = models.with_failures(rows[has_failed & is_short], Status.TOO_FEW_ROWS)
    return models.with_failures(rows[has_failed & ~is_short], Status.DEPENDENT_COLUMNS)
