"""How many fits lie beside their input, and what labels them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._columns import Column
from ._dimensions import Dimensions


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


class Layout(NamedTuple):
    axis: int | None = None  # the input's axis of rows; None for groups
    rows: int | None = None  # its length, if the fits have lost that axis
    keys: NDArray[Any] | None = None
    key_columns: Sequence[tuple[str, str | None]] = ()  # each one's name and time zone
    dims: Sequence[Any] = ()  # a name for each dimension of the fits, if they have labels
    coords: dict[Any, Any] | None = None  # as Dimensions has them; values may be a pandas index

    def input_dims(self) -> list[Any]:
        """The dimensions that the input had; `None` stands for the one that was fitted along."""
        dims = list(self.dims)
        if dims and self.rows is not None and self.axis is not None:
            dims.insert(self.axis, None)
        return dims

    def after(self, index: Any, ndim: int) -> "Layout":
        """The axis and labels survive indexing that takes each dimension on its own."""
        if self.keys is not None:
            return self._replace(keys=frozen(self.keys[index]))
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
        return Layout(
            None if is_lost else sum(kept[: self.axis]), self.rows, None, (), dims, coords
        )


def labelled(
    columns: Sequence[Column], axis: int, dimensions: Dimensions | None, per_row: bool
) -> Layout:
    """The layout of fits along an axis or, `per_row`, of rolling fits."""
    shape = columns[0].values.shape
    return layout_of(shape, axis, dimensions or _of_pandas(columns, axis), per_row)


def layout_of(
    shape: Sequence[int], axis: int, dimensions: Dimensions | None, per_row: bool
) -> Layout:
    rows = None if per_row else shape[axis]
    if dimensions is None or len(dimensions.names) != len(shape):
        return Layout(axis, rows)
    dims = [name for k, name in enumerate(dimensions.names) if per_row or k != axis]
    coords = {
        name: coord for name, coord in dimensions.coords.items() if set(coord[0]) <= set(dims)
    }
    return Layout(axis, rows, None, (), dims, coords)


def _of_pandas(columns: Sequence[Column], axis: int) -> Dimensions | None:
    shape = columns[0].values.shape
    found: dict[int, Any] = {}
    for column in columns:
        if column.column_labels is not None:
            found |= {0: column.row_labels, 1: column.column_labels}
        elif column.row_labels is not None:
            found.setdefault(axis, column.row_labels)
    found = {k: index for k, index in found.items() if k < len(shape) and len(index) == shape[k]}
    if not found or len(shape) > 2:
        return None
    names = ("row", "column")[: len(shape)]
    coords: dict[Any, Any] = {
        names[k]: ((names[k],), index.copy(deep=True), {}) for k, index in found.items()
    }
    return Dimensions(names, coords, (None, None))
