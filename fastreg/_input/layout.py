"""How many fits lie beside their input, and what labels them."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .column import Column
from .dimensions import Coords, Dimensions


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


class Layout(NamedTuple):
    axis: int | None = None  # the input's axis of rows; None for groups, until each row has its own
    rows: int | None = None  # its length, if the fits have lost that axis
    keys: NDArray[Any] | None = None
    key_columns: Sequence[tuple[str, str | None, str | None]] = ()  # name, time zone and unit
    dims: Sequence[Any] = ()  # a name for each dimension of the fits, if they have labels
    coords: Coords | None = None  # values may be a pandas index
    by_name: bool = False  # the dimensions are xarray's

    def labels(self, place: int) -> Any:
        """Along one dimension of the fits; None if it has none."""
        coord = (self.coords or {}).get(self.dims[place]) if self.dims else None
        return coord and coord[1]

    def after(self, index: Any, ndim: int) -> "Layout":
        """The axis and labels survive indexing that takes each dimension on its own."""
        if self.keys is not None:
            keys, rows = frozen(self.keys[index]), self._replace(keys=None).after(index, ndim)
            is_picked = not isinstance(index, tuple) and np.asarray(index).dtype.kind in "iu"
            axis = 0 if keys.ndim == 1 and (is_picked or self.axis == 0) else None
            return rows._replace(axis=axis, keys=keys, key_columns=self.key_columns)
        parts = list(index) if isinstance(index, tuple) else [index]
        ranks = [0 if isinstance(part, slice) else np.ndim(part) for part in parts]
        has_integer = any(isinstance(part, int | np.integer) for part in parts)
        if sum(ranks) > 1 - has_integer or any(part is None for part in parts):
            return Layout()
        at = next((k for k, part in enumerate(parts) if part is Ellipsis), len(parts))
        parts[at : at + 1] = []
        parts[at:at] = [slice(None)] * (ndim - len(parts))
        kept = [not isinstance(part, int | np.integer) for part in parts]
        is_lost = self.axis is None or (self.rows is None and not kept[self.axis])
        dims = [name for name, keep in zip(self.dims, kept, strict=False) if keep]
        chosen = dict(zip(self.dims, parts, strict=False))
        coords = {
            name: (
                tuple(dim for dim in own if dim in dims),
                values[chosen[own[0]] if len(own) == 1 else tuple(chosen[dim] for dim in own)],
                attributes,
            )
            for name, (own, values, attributes) in (self.coords or {}).items()
        }
        axis = None if is_lost else sum(kept[: self.axis])
        return self._replace(axis=axis, dims=dims, coords=coords)


def labelled(
    columns: Sequence[Column],
    shape: Sequence[int],
    axis: int,
    dimensions: Dimensions | None,
    per_row: bool,
) -> Layout:
    """The layout of fits along an axis or, `per_row`, of rolling fits. `shape` is the input's."""
    rows, by_name = None if per_row else shape[axis], dimensions is not None
    if dimensions is None or len(dimensions.names) != len(shape):
        dimensions, by_name = _of_frames(columns, shape, axis, per_row), False
    if dimensions is None:
        return Layout(axis, rows)
    dims = [name for k, name in enumerate(dimensions.names) if per_row or k != axis]
    coords = {
        name: coord for name, coord in dimensions.coords.items() if set(coord[0]) <= set(dims)
    }
    return Layout(axis, rows, None, (), dims, coords, by_name)


def _of_frames(
    columns: Sequence[Column], shape: Sequence[int], axis: int, per_row: bool
) -> Dimensions | None:
    found: dict[int, Any] = {}
    for column in (*columns[2:], *columns[:2]):  # y's labels prevail
        is_frame = column.column_labels is not None
        own = (
            {0: column.row_labels, 1: column.column_labels}
            if is_frame
            else {axis: column.row_labels}
        )
        found |= {k: v for k, v in own.items() if v is not None and len(v) == shape[k]}
    if not found or len(shape) > 2:
        return None
    names = ("row", "column")[: len(shape)]
    coords: Coords = {
        names[k]: ((names[k],), deepcopy(labels), {})
        for k, labels in found.items()
        if per_row or k != axis
    }
    return Dimensions(names, coords)
