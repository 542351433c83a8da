"""Reads the keys and the counts, which have one value for each row, and masks unused rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.options import Options
from .._core import MAX_FIXED_EFFECTS, ROW_MISSING
from .._data.column import Booleans, Column, missing_rows
from .._data.convert import as_column, as_floats, as_vectors, with_missing_as_nan
from .._data.keys import KeyColumn, check_present, key_columns
from .._model.broadcasting import check_along
from .._model.observations import (
    Observations,
    read_weights,
)
from .._model.variables import Floats
from .checks import check_rows, check_sigmas
from .problem import broadcast_along

Keys = Mapping[str, Sequence[KeyColumn]]

_MOST_COUNTED = 1e14  # An array of lines holds each one's number of rows in 49 bits.


def read_keys(
    given: Mapping[str, Any], observed: Observations, axis: int, options: Options
) -> Keys:
    """Encode each kind of key as integers, and check that it has a value for each row."""
    keys = {}
    for role, values in given.items():
        keys[role] = key_columns(values, options.workers, role)
        vectors = _along_rows([column for column, _ in keys[role]], observed, axis)
        if not options.omits:
            check_present(vectors)
    if len(keys.get("cluster", ())) > 2:
        raise ValueError(f"cluster takes one key or two, not {len(keys['cluster'])}")
    if len(keys.get("absorb", ())) > MAX_FIXED_EFFECTS:
        raise ValueError(f"absorb takes up to {MAX_FIXED_EFFECTS} keys, not {len(keys['absorb'])}")
    if len(absorbed := keys.get("absorb", ())) > 1:
        labels = [column.label or f"key{k}" for k, (column, _) in enumerate(absorbed)]
        if len(set(labels)) < len(labels):
            labels = [f"key{k}" for k in range(len(labels))]
        pairs = zip(absorbed, labels, strict=True)
        keys["absorb"] = [key._replace(column=key.column._replace(label=own)) for key, own in pairs]
    return keys


def _along_rows(columns: Sequence[Column], observed: Observations, axis: int) -> list[Column]:
    """Check that each column has a value for each row, and number its rows as those of y are."""
    first_row = observed.y.first_row
    vectors = [c if c.first_row == first_row else c._replace(first_row=first_row) for c in columns]
    if observed.y.values.ndim == 1:
        as_vectors(*observed.columns, *vectors)
    else:
        check_along(as_vectors(*vectors), observed, axis)
    return vectors


def times_as_keys(on: Any) -> list[Column]:
    """Return the times of HAC errors as a key. Text is refused, as it may not sort by time."""
    column = as_column(on, "on")
    if column.values.ndim != 1:
        raise ValueError(f"on must be 1-D, with a time for each row, not {column.values.shape}")
    return [column]


@np.errstate(invalid="ignore")
def read_counts(counts: Any, observed: Observations, axis: int, options: Options) -> Floats:
    """Return how often each row is repeated, with NaN where that is missing."""
    column = read_weights(counts, "counts")
    assert column is not None
    if column.unit:
        raise ValueError(f"counts must be plain numbers, and not in {column.unit!r}")
    (column,) = _along_rows([column], observed, axis)
    values = np.ascontiguousarray(as_floats(column, column.name))
    if column.omitted is not None:
        values = np.where(column.omitted, 0, values)
    is_valid = (values == np.floor(values)) & (values >= 0) & (values <= _MOST_COUNTED)
    if not is_valid.all() and (is_wrong := ~(is_valid | np.isnan(values))).any():
        row = int(is_wrong.argmax())
        raise ValueError(
            f"{column.name} must be whole numbers from 0 to {_MOST_COUNTED:.0e}, but is "
            f"{values[row]:g} at row {column.first_row + row}. For weights that are not "
            "frequencies, pass weights="
        )
    if not is_valid.all():
        check_rows(ROW_MISSING, [column], options)
    if values.sum(where=is_valid) > _MOST_COUNTED:
        raise ValueError(f"{column.name} may add up to at most {_MOST_COUNTED:.0e}")
    return values


@np.errstate(all="ignore")
def with_counted_weights(
    observed: Observations, counts: Floats, axis: int, options: Options
) -> Observations:
    """Return the observations with each row's weight multiplied by its count."""
    repeats, weights = broadcast_along(Column("counts", counts), observed, axis), observed.weights
    if weights is None:
        return observed._replace(weights=repeats)
    values = as_floats(weights.without_repeats(), weights.name)
    if weights.is_sigma:
        check_sigmas(observed.columns, options)
        values = np.where(np.isinf(values), values, 1 / np.square(values))
    values = np.broadcast_to(values * repeats.without_repeats().values, repeats.values.shape)
    return observed._replace(weights=weights._replace(values=values, is_sigma=False))


def without_keyless_rows(
    observed: Observations, keys: Sequence[KeyColumn], axis: int
) -> Observations:
    """Return the observations with y masked in each row that lacks one of these keys."""
    missing = [missing_rows(c) for c, _ in keys if c.mask is not None or c.clock]
    if not missing:
        return observed
    return with_rows_masked(observed, np.any(missing, axis=0), axis)


def with_rows_masked(observed: Observations, rows: Booleans, axis: int) -> Observations:
    """Return the observations with y masked in these rows along the axis."""
    if not rows.any():
        return observed
    mask = broadcast_along(Column("mask", rows), observed, axis).values
    y = observed.y if observed.y.mask_omits else with_missing_as_nan(observed.y)
    mask = mask if y.mask is None else mask | y.mask
    return observed._replace(y=y._replace(mask=mask, mask_omits=True))
