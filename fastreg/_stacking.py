"""Columns that were read apart, side by side in one array, with nothing lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._column import Column, in_unit
from ._labels import check_same_index, check_same_labels
from ._time import in_one_unit
from ._wide import split, unsplit


def stacked(parts: Sequence[Column], name: str, axis: int) -> Column:
    for part in parts:
        if part.values.shape != parts[0].values.shape:
            raise ValueError(
                f"{name} is not a rectangular array: {parts[0].name} has shape "
                f"{parts[0].values.shape}, but {part.name} {part.values.shape}"
            )
    check_same_index(*parts)
    check_same_labels([(part.name, part.column_labels) for part in parts])
    labels = next((part.row_labels for part in parts if part.row_labels is not None), None)
    if len(parts) == 1:
        return parts[0].viewed(lambda a: np.expand_dims(a, axis))._replace(name=name, dims=None)

    # A column of nothing but gaps says nothing of its type.
    typed = [part for part in parts if part.mask is None or not part.mask.all()] or parts[:1]
    _check_alike(typed, name)
    blank = np.zeros_like(typed[0].values)
    parts = [p if p.mask is None or not p.mask.all() else p._replace(values=blank) for p in parts]
    omits = any(part.mask_omits and part.mask is not None for part in parts)
    if omits:  # one mask cannot mean both "leave out" and "missing"
        parts = [part if part.mask_omits else with_gaps_as_values(part) for part in parts]
    mask = None
    if any(part.mask is not None for part in parts):
        masks = [np.zeros(blank.shape, bool) if p.mask is None else p.mask for p in parts]
        mask = np.moveaxis(np.array(masks), 0, axis)
    values = np.moveaxis(_exactly([part.values for part in parts], name), 0, axis)
    zone = next((part.zone for part in typed if part.zone is not None), None)
    return Column(name, values, mask, omits, None, labels, zone, parts[0].library)._replace(
        unit=typed[0].unit
    )


def _check_alike(parts: Sequence[Column], name: str) -> None:
    first = parts[0]
    for part in parts[1:]:
        ours, theirs = (c.clock.noun if c.clock else "numbers" for c in (first, part))
        if ours != theirs:
            raise TypeError(
                f"{name} mixes {ours}, in {first.name}, with {theirs}, in {part.name}; "
                "fit them apart"
            )
        if first.unit != part.unit:
            raise ValueError(
                f"{first.name} is {in_unit(first.unit)}, but {part.name} is {in_unit(part.unit)}; "
                "convert them to one unit, or fit them apart"
            )
    if {True, False} <= {part.has_zone for part in parts}:
        raise TypeError(f"{name} mixes times with and without a time zone")


def _exactly(arrays: Sequence[NDArray[Any]], name: str) -> NDArray[Any]:
    dtypes = {array.dtype for array in arrays}
    if arrays[0].dtype.kind in "Mm":
        return np.stack(in_one_unit(arrays, name))
    if len(dtypes) == 1 or (
        not any(dtype.names for dtype in dtypes) and np.result_type(*dtypes).kind != "f"
    ):
        return np.stack(arrays)
    highs, lows = zip(*map(split, arrays), strict=True)
    if not any(map(np.any, lows)):
        return np.stack(highs)
    return unsplit(np.stack(highs), np.stack([np.broadcast_to(lo, highs[0].shape) for lo in lows]))


def with_gaps_as_values(column: Column) -> Column:
    """NaN or NaT in place of the mask."""
    values, mask = column.values, column.mask
    if mask is None:
        return column
    if column.clock:
        return column._replace(values=np.where(mask, values.dtype.type("NaT"), values), mask=None)
    hi, lo = split(values)
    values = unsplit(np.where(mask, np.nan, hi), np.where(mask, 0.0, lo))
    return column._replace(values=values, mask=None)
