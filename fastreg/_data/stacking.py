"""Joins columns that were read separately into one array, with no loss of digits or masks."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import join_parts, split
from .._base.time_units import to_common_unit
from .column import Column, in_unit
from .labels import check_same_index, check_same_labels


def stack_columns(parts: Sequence[Column], name: str, axis: int) -> Column:
    """Join columns of one shape and one set of labels along a new axis."""
    for part in parts:
        if part.values.shape != parts[0].values.shape:
            raise ValueError(
                f"{name} is not a rectangular array: {parts[0].name} has shape "
                f"{parts[0].values.shape}, but {part.name} {part.values.shape}"
            )
    check_same_index(*parts)
    check_same_labels([(part.name, part.column_labels) for part in parts])
    labels = next((part.row_labels for part in parts if part.row_labels is not None), None)
    whole = concatenate_columns([part.viewed(lambda a: a[None]) for part in parts], name)
    return whole.viewed(lambda a: np.moveaxis(a, 0, axis))._replace(row_labels=labels, dims=None)


def concatenate_columns(parts: Sequence[Column], name: str) -> Column:
    """Join columns of one kind and one unit along their first axis. Their labels are dropped."""
    if len(parts) == 1:
        return parts[0]._replace(name=name)
    # A column with no values, or only missing ones, says nothing of its type.
    is_typed = [part.values.size and (part.mask is None or not part.mask.all()) for part in parts]
    typed = list(compress(parts, is_typed)) or parts[:1]
    _check_alike(typed, name)
    parts = [
        part if own else part.with_values(np.zeros(part.values.shape, typed[0].values.dtype))
        for part, own in zip(parts, is_typed, strict=True)
    ]
    omits = any(part.omitted is not None for part in parts)
    if omits:  # one mask cannot mean both "leave out" and "missing"
        parts = [part if part.mask_omits else with_missing_as_nan(part) for part in parts]
    mask = None
    if any(part.mask is not None for part in parts):
        masks = [np.zeros(p.values.shape, bool) if p.mask is None else p.mask for p in parts]
        mask = np.concatenate(masks)
    values = _concatenate_exactly([part.values for part in parts], name)
    zone = next((part.zone for part in typed if part.zone is not None), None)
    whole = Column(name, values, mask, omits, zone=zone, library=parts[0].library)
    return whole._replace(unit=typed[0].unit, calendar=typed[0].calendar)


def _check_alike(parts: Sequence[Column], name: str) -> None:
    """Raise if the columns mix numbers and times, physical units, or zoned and naive dates."""
    first = parts[0]
    for part in parts[1:]:
        ours, theirs = (c.clock.noun if c.clock else "numbers" for c in (first, part))
        if ours != theirs:
            raise TypeError(
                f"{name} mixes {ours}, in {first.name}, with {theirs}, in {part.name}; "
                "fit them apart"
            )
        if (first.unit or None) != (part.unit or None):
            raise ValueError(
                f"{first.name} is {in_unit(first.unit)}, but {part.name} is {in_unit(part.unit)}; "
                "convert them to one unit, or fit them apart"
            )
    if {True, False} <= {part.has_zone for part in parts}:
        raise TypeError(f"{name} mixes times with and without a time zone")


def _concatenate_exactly(arrays: Sequence[NDArray[Any]], name: str) -> NDArray[Any]:
    """Concatenate arrays of any dtypes, as pairs of doubles if one double would round them."""
    dtypes = {array.dtype for array in arrays}
    if arrays[0].dtype.kind in "Mm":
        return np.concatenate(to_common_unit(arrays, name))
    if len(dtypes) == 1 or (
        not any(dtype.names for dtype in dtypes) and np.result_type(*dtypes).kind != "f"
    ):
        return np.concatenate(arrays)
    highs, lows = zip(*map(split, arrays), strict=True)
    if not any(map(np.any, lows)):
        return np.concatenate(highs)
    return join_parts(
        np.concatenate(highs),
        np.concatenate([np.broadcast_to(lo, hi.shape) for hi, lo in zip(highs, lows, strict=True)]),
    )


def with_missing_as_nan(column: Column) -> Column:
    """Return the column without its mask, and with NaN or NaT where it was masked."""
    values, mask = column.values, column.mask
    if mask is None:
        return column
    if column.clock:
        return column._replace(
            values=np.where(mask, np.array("NaT", values.dtype), values), mask=None
        )
    hi, lo = split(values)
    values = join_parts(np.where(mask, np.nan, hi), np.where(mask, 0.0, lo))
    return column._replace(values=values, mask=None)
