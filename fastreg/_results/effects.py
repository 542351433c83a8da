"""What a result says of its fixed effects: their keys, their values, and a summary's note."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.machine import check_memory
from .._engine.fixed_effects.table import FixedEffects
from .._engine.solutions.fit_array import Array
from .._engine.solutions.model_array import ModelArray
from .._model.key_lookup import category_sort_order
from .._model.layout import read_only
from .._model.variables import Floats
from .._present.report import fixed_effects_note
from .base import Result
from .prediction.effects import rows_of_levels, values_at_origin


def for_each_key(fit: Result, function: Callable[[Result, FixedEffects], Array]) -> Any:
    """Return None without fixed effects, an array for one key, and a dictionary for several."""
    found = {own.name: read_only(function(fit, own)) for own in fit._fixed_effects}
    return found if len(found) > 1 else next(iter(found.values()), None)


def keys_of(fit: Result, effects: FixedEffects) -> Array:
    """Return the keys that have an effect in a single fit, or that occur in any of many."""
    return np.asarray(effects.layout.keys)[_shown_levels(fit, effects)]


@np.errstate(all="ignore")
def intercepts_of(fit: Result, effects: FixedEffects) -> Floats:
    """Return the intercept of each of `keys_of`, with any other fixed effects at their means."""
    models, levels = _models_of(fit), _shown_levels(fit, effects)
    check_memory(models.row_index.size, 32 * len(levels))
    rows = rows_of_levels(effects, _fit_indexes(models)[..., None], levels)
    hi, lo = (np.append(half, np.nan)[rows] for half in values_at_origin(models, effects))
    values, intercept = (hi + lo) / fit._terms.y_ticks, models.estimates[..., :1]
    if len(fit._fixed_effects) == 1:
        return np.asarray(values + 0 * intercept)
    weights = np.where(np.isnan(values), 0, np.append(effects.weights, 0)[rows])
    shares = weights / weights.sum(axis=-1, keepdims=True)
    deviations = ((hi - np.nansum(hi * shares, axis=-1, keepdims=True)) + lo) / fit._terms.y_ticks
    deviations -= np.nansum(deviations * shares, axis=-1, keepdims=True)
    return np.asarray(intercept + deviations)


def _models_of(fit: Result) -> ModelArray:
    assert isinstance(fit._solution, ModelArray)
    return fit._solution


def _fit_indexes(models: ModelArray) -> Array:
    """Return each model's index among the fits that its effects were made for."""
    return np.asarray(models.get("effects"))


def _shown_levels(fit: Result, effects: FixedEffects) -> Array:
    """Return the indexes of `keys_of`. Ordered categories take their own order."""
    layout = effects.layout
    count = len(np.asarray(layout.keys))
    levels = category_sort_order(layout) if layout.key_orders else np.arange(count)
    if fit._shape:
        return levels
    rows = rows_of_levels(effects, _fit_indexes(_models_of(fit)), levels)
    return np.asarray(levels[np.append(effects.is_kept, False)[rows]])


def own_effects(fit: Result) -> list[FixedEffects]:
    """Return the fixed effects without the rows of any fits that were not selected."""
    indexes = _fit_indexes(_models_of(fit))
    return [
        own if own.cells is None else own.take(np.isin(own.fits, indexes))
        for own in fit._fixed_effects
    ]


def effects_note(fit: Result, rename: Callable[[str], str]) -> str:
    """Return a summary's sentence about the fixed effects."""
    if fit._is_lazy:
        fit = fit._compute()
    effects = own_effects(fit)
    levels = {rename(own.name): None if fit._shape else int(own.is_kept.sum()) for own in effects}
    return fixed_effects_note(levels, int(effects[0].singletons.sum()), len(effects))
