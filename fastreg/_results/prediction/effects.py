"""Finds the fixed effects of new points, and adds them to what the predictors give."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.double_double import two_sum
from ..._data.adapters import has_named_columns, is_xarray, rank_of
from ..._data.column import Column
from ..._data.keys import key_parts
from ..._data.labels import columns_named, known_columns
from ..._engine.fixed_effects.table import FixedEffects
from ..._engine.solutions.fit_array import Array, PerFit
from ..._engine.solutions.model_array import ModelArray
from ..._model.key_lookup import find_keys
from ..._model.variables import Floats
from .kernel import Predictor, exponent_of, predictor_of, times_power_of_two

# The entries of a random null vector are about 1, and those of a fitted row add up to about 1e-12.
_LEAST_UNIDENTIFIED = 1e-7


def level_role(k: int) -> str:
    """Return the name of the column that has each point's level of the k-th fixed effect."""
    return f"absorb[{k}]" if k else "absorb"


def find_levels(
    effects: Sequence[FixedEffects], x: Any, keys: Any, allows_unseen: bool
) -> dict[str, Any]:
    """Return the index of each point's key among those of each fixed effect, by `level_role`.

    The points' keys are `keys`, or else columns of the table of predictors `x`.
    """
    names = [own.name for own in effects]
    if keys is None and set(names) <= set(known_columns(x) or ()):
        keys = columns_named(x, names, "X")
        keys = keys if len(names) > 1 else keys[names[0]]
    if keys is None:
        columns = f"column {names[0]!r}" if len(names) == 1 else f"columns {names}"
        raise ValueError(
            f"each key has its own intercept, so pass the points' keys: as absorb=, or as the "
            f"{columns} of a table"
        )
    found = {}
    for k, part in enumerate(_split(keys, names) if len(names) > 1 else [keys]):
        try:
            matches = find_keys(part, effects[k].layout, 1, allows_unseen)
        except KeyError as error:
            message = error.args[0].replace("no group has", "no intercept was fitted for")
            raise KeyError(message if len(names) == 1 else f"in {names[k]}, {message}") from None
        indexes = Column(level_role(k), np.asarray(matches.indexes), row_labels=matches.labels)
        found[level_role(k)] = part.copy(data=indexes.values) if is_xarray(part) else indexes
    return found


def _split(keys: Any, names: Sequence[str]) -> list[Any]:
    """Return the keys of each of several fixed effects, matched by name or else by position."""
    is_named = list(names) != [f"key{k}" for k in range(len(names))]
    if is_named and has_named_columns(keys):
        return [*columns_named(keys, names, "absorb").values()]
    is_one_point = isinstance(keys, list | tuple) and not all(rank_of(key) for key in keys[:9])
    parts = keys if is_one_point else key_parts(keys, "absorb")
    parts = [*parts.values()] if isinstance(parts, Mapping) else [*parts]
    if len(parts) != len(names):
        raise ValueError(f"absorb needs the keys of {len(names)} fixed effects, not {len(parts)}")
    labels = [str(getattr(part, "name", None)) for part in parts]
    return [parts[labels.index(name)] for name in names] if {*labels} == {*names} else parts


def rows_of_levels(effects: FixedEffects, fits: Array, levels: Array) -> Array:
    """Return the table's row for these levels of these fits, or -1 where there is none."""
    if effects.cells is None:
        return levels
    cells = np.asarray(fits).astype(np.int64) * len(np.asarray(effects.layout.keys)) + levels
    rows = np.searchsorted(effects.cells, cells)
    is_found = (np.append(effects.cells, -1)[rows] == cells) & (levels >= 0) & (cells >= 0)
    return np.where(is_found, rows, -1)


def for_each_level(models: ModelArray, effects: FixedEffects, values: PerFit) -> PerFit:
    """Return a number of the models for each row of the table, unless they all share it."""
    if np.ndim(values) == 0 or len(values) == 1 or not len(effects.table):
        return values
    indexes = models.by_row("effects").astype(np.intp)
    rows = np.zeros(max(effects.fits[-1], indexes.max(initial=0)) + 2, np.intp)
    rows[indexes] = np.arange(len(indexes))
    return values[rows[effects.fits]]


def predictor_with_effects(models: ModelArray, effects: FixedEffects, rows: Array) -> Predictor:
    """Describe models that have an intercept for each level, and so pivot on that level's means.

    `rows` holds each point's row of the table, with -1 for a missing key.
    """
    predictor = predictor_of(models, rows)
    tables = {k: for_each_level(models, effects, own) for k, own in predictor.tables.items()}
    of_x, of_y = (
        -for_each_level(models, effects, exponent_of(models, name))
        for name in ("exponents", "y_exponent")
    )
    for half, suffix in ("nearest", ""), ("rest", "_lo"):
        means = effects.means[half]
        tables[f"pivot{suffix}"] = times_power_of_two(means[:, :-1], of_x)
        tables[f"y_mean{suffix}"] = times_power_of_two(means[:, -1], of_y)
    return predictor._replace(tables=tables)


def values_at_origin(models: ModelArray, effects: FixedEffects) -> list[Floats]:
    """Return the two halves of each level's fixed effect, in ticks of y."""
    if not (len(effects.table) and models.size):
        return [np.full(len(effects.table), np.nan)] * 2
    origin = [Column("origin", np.zeros(()))] * models.form.predictors
    return predictor_with_effects(models, effects, np.arange(len(effects.table))).halves(origin)


@np.errstate(all="ignore")
def with_other_effects(
    halves: Sequence[Floats],
    models: ModelArray,
    effects: Sequence[FixedEffects],
    rows: Sequence[Array],
) -> tuple[Floats, Floats]:
    """Add the other fixed effects to fitted values that have only the one with the grand means.

    The high half is NaN for a combination of levels that the fitted rows do not identify.
    """
    (hi, lo), imbalance = halves, 0.0
    for own, indexes in zip(effects, rows, strict=True):
        assert own.null_vector is not None
        imbalance = imbalance + np.append(own.null_vector, np.nan)[indexes]
        if not own.has_grand_means:
            high, low = (np.append(half, np.nan)[indexes] for half in values_at_origin(models, own))
            hi, error = two_sum(hi, high)
            lo = lo + (error + low)
    return np.where(np.abs(imbalance) < _LEAST_UNIDENTIFIED, hi, np.nan), lo
