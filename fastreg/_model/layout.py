"""The layout of many fits: how their dimensions relate to the input's, and what labels them."""

from collections.abc import Sequence
from copy import deepcopy
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.extras import require
from .._data.column import KeyType
from .._data.factorize import Groups
from .._data.labels import same_labels
from .broadcasting import Coords, Dimensions
from .observations import Observations

KeyDescription = tuple[str, str | None, str | None]  # a key column's name, time zone and unit

_UNKNOWN_ROWS = -1  # the `rows` of one group's fits, since groups differ in size

_SAVED = "axis", "rows", "keys", "key_columns", "dims", "coords", "by_name", "keyed_axis"
_SAVED_LATER = "key_orders", "key_types"  # which older state may lack


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Forbid writing to an array, and return it."""
    # The argument is `write`, which takes twice as long to pass by name, as NumPy's stubs require.
    array.setflags(False)  # type: ignore[call-arg]
    return array


class Layout(NamedTuple):
    """The axis, keys and labels of an array of fits. The default is that of a single fit."""

    axis: int | None = None  # the input's axis of rows; None if each fit is a group's
    rows: int | None = None  # the length of that axis, if the fits do not have it
    keys: NDArray[Any] | None = None  # of the groups
    key_columns: Sequence[KeyDescription] = ()
    dims: Sequence[Any] = ()  # a name for each dimension of the fits, if they have labels
    coords: Coords | None = None  # whose values may be a pandas index
    by_name: bool = False  # the dimensions are xarray's
    keyed_axis: int = 0  # the input's axis of rows, if groups are the first of several dimensions
    key_orders: Sequence[NDArray[Any] | None] = ()  # each column's ordered categories, if any has
    key_types: Sequence[KeyType | None] = ()  # each key column's type in its library

    def labels(self, dimension: int) -> Any:
        """Return the labels along one dimension of the fits, or None if it has none."""
        if not (self.dims and self.coords):
            return None
        coord = self.coords.get(self.dims[dimension])
        return coord and coord[1]

    @property
    def column_names(self) -> Any:
        """The names of a frame's columns, if those are the fits' last dimension; otherwise None."""
        return self.labels(-1) if "column" in self.dims and not self.by_name else None

    @property
    def has_a_fit_for_each_row(self) -> bool:
        """Whether the fits still have the input's axis of rows, as rolling fits do."""
        return self.rows is None and self.axis is not None

    def name_at(self, index: Sequence[int]) -> str:
        """Name one fit by its key, and by its label or position along each other dimension."""
        parts: list[object] = []
        key_ndim = 0
        if self.keys is not None:
            key_ndim = self.keys.ndim
            key = self.keys[tuple(index[:key_ndim])]
            parts = list(key) if self.keys.dtype.names else [key]
        for k in range(key_ndim, len(index)):
            labels = self.labels(k)
            parts.append(index[k] if labels is None else labels[index[k]])
        return ", ".join(
            np.datetime_as_string(part, "auto") if isinstance(part, np.datetime64) else str(part)
            for part in parts
        )

    def indexed_by(self, index: Any, ndim: int) -> "Layout":
        """Return the layout of `fits[index]`, for fits of `ndim` dimensions.

        The axis and the labels survive only an index that takes each dimension on its own.
        """
        parts = _split_index(index, ndim)
        if self.keys is not None and self.keys.ndim == ndim:
            keys = read_only(self.keys[index])
            unkeyed = self._replace(keys=None).indexed_by(index, ndim)
            is_picked = not isinstance(index, tuple) and np.asarray(index).dtype.kind in "iu"
            axis = 0 if keys.ndim == 1 and (is_picked or self.axis == 0) else None
            return unkeyed._replace(axis=axis, keys=keys, key_columns=self.key_columns)
        if parts is None:
            return Layout()
        is_kept = [not isinstance(part, int | np.integer) for part in parts]
        loses_axis = self.axis is None or (self.rows is None and not is_kept[self.axis])
        dims = [name for name, keep in zip(self.dims, is_kept, strict=False) if keep]
        part_of = dict(zip(self.dims, parts, strict=False))
        coords = {
            name: (
                tuple(dim for dim in own if dim in dims),
                _index_each_dimension(values, [part_of[dim] for dim in own]),
                attributes,
            )
            for name, (own, values, attributes) in (self.coords or {}).items()
        }
        axis = None if loses_axis else sum(is_kept[: self.axis])
        layout = self._replace(axis=axis, dims=dims, coords=coords)
        if self.keys is None:
            return layout
        keyed_axis = sum(is_kept[1 : 1 + self.keyed_axis])
        if is_kept[0]:
            return layout._replace(keys=read_only(self.keys[parts[0]]), keyed_axis=keyed_axis)
        return Layout(keyed_axis, _UNKNOWN_ROWS, None, (), dims, coords, self.by_name)

    def has_series_of(self, other: "Layout") -> bool:
        """Return whether both have the same dimensions and labels, apart from those of groups."""
        first = 0 if self.keys is None else 1
        pairs = ((self.labels(k), other.labels(k)) for k in range(first, len(self.dims)))
        return list(self.dims[first:]) == list(other.dims[first:]) and all(
            ours is theirs
            or (ours is not None and theirs is not None and same_labels(ours, theirs))
            for ours, theirs in pairs
        )

    def with_groups(self, groups: Groups) -> "Layout":
        """Return this layout of fits along an axis, with a first dimension for these groups."""
        names = groups.keys.dtype.names
        described, types, has_order = [], [], False
        for k, (column, _) in enumerate(groups.parts):
            name = names[k] if names else column.label or "key"
            zone = column.zone if column.values.dtype.kind == "M" else None
            described.append((name, zone, column.unit))
            types.append(column.key_type)
            has_order = has_order or column.key_order is not None
        orders = [column.key_order for column, _ in groups.parts] if has_order else []
        return self._with_key_dimension(groups.keys, described, orders, types)

    def with_groups_of(self, other: "Layout") -> "Layout":
        """Return this layout of fits along an axis, with a first dimension for another's groups."""
        keys = np.asarray(other.keys)
        return self._with_key_dimension(keys, other.key_columns, other.key_orders, other.key_types)

    def _with_key_dimension(
        self,
        keys: NDArray[Any],
        columns: Sequence[KeyDescription],
        orders: Sequence[NDArray[Any] | None],
        types: Sequence[KeyType | None],
    ) -> "Layout":
        """Return the layout with a first dimension for these keys, named apart from the others."""
        dims: Sequence[Any] = ()
        coords, by_name, axis = self.coords, self.by_name, self.axis or 0
        if self.dims:
            name = columns[0][0] if len(columns) == 1 else "group"
            while name in self.dims or name in (coords or ()):
                name += "_key"
            dims = [name, *self.dims]
        keys = read_only(keys)
        layout = Layout(None, None, keys, columns, dims, coords, by_name, axis, orders, types)
        return layout.with_keys(keys) if by_name else layout

    def with_keys(self, keys: NDArray[Any]) -> "Layout":
        """Return the layout with other keys, which are also a coordinate if it is xarray's."""
        coords = self.coords
        if self.by_name and not keys.dtype.names:
            coords = (coords or {}) | {self.dims[0]: ((self.dims[0],), keys, {})}
        return self._replace(keys=read_only(keys), coords=coords)

    def merged(self, later: "Layout", keys: NDArray[Any]) -> "Layout":
        """Return the layout for the union of two layouts' keys.

        A key's type, or the order of its categories, is kept only if both layouts agree on it.
        """
        orders = [
            ours
            if ours is not None and theirs is not None and np.array_equal(ours, theirs)
            else None
            for ours, theirs in zip(self.key_orders, later.key_orders, strict=False)
        ]
        types = self.key_types if self.key_types == later.key_types else ()
        return self._replace(key_orders=orders, key_types=types).with_keys(keys)

    def coordinates(self) -> Any:
        """Return the fits' labels as xarray's coordinates."""
        xarray, known = require("xarray", "to_xarray"), self.coords or {}
        coords = {}
        for name, (dims, values, attributes) in known.items():
            if isinstance(values, tuple):  # one entry of a MultiIndex, whose levels are coordinates
                continue
            keeps_zone = getattr(values, "tz", None) and dims
            coords[name] = dims, values if keeps_zone else np.asarray(values), attributes
        stacked = {
            name: list(values.names)
            for name, (_, values, _) in known.items()
            if hasattr(values, "levels") and set(values.names) <= set(coords)
        }
        coords = {name: coord for name, coord in coords.items() if name not in stacked}
        return xarray.Dataset(coords=coords).set_index(stacked).coords

    def state(self) -> dict[str, Any]:
        """Return the fields as they are saved."""
        return {name: getattr(self, name) for name in (*_SAVED, *_SAVED_LATER)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Layout":
        """Return the layout that `state` saved, in this release or an earlier one."""
        optional = {name: state.get(name, ()) for name in _SAVED_LATER}
        layout = cls(**{name: state[name] for name in _SAVED}, **optional)
        if layout.keys is not None:
            read_only(layout.keys)
        return layout


ONE_FIT = Layout()


def _split_index(index: Any, ndim: int) -> list[Any] | None:
    """Return an index for each dimension; None if `index` adds, joins or reorders dimensions."""
    parts = list(index) if isinstance(index, tuple) else [index]
    ranks = [0 if isinstance(part, slice) else np.ndim(part) for part in parts]
    if sum(ranks) > 1 or any(part is None or isinstance(part, bool | np.bool_) for part in parts):
        return None
    advanced = [k for k, part in enumerate(parts) if not isinstance(part, slice | EllipsisType)]
    if 1 in ranks:
        # Where a slice separates an array from an integer, NumPy puts the array's dimension first.
        is_separated = advanced[-1] - advanced[0] >= len(advanced)
        if is_separated and any(k not in advanced for k in range(ranks.index(1))):
            return None
    for k in advanced:
        if not ranks[k]:
            parts[k] = int(parts[k])
    ellipsis = next((k for k, part in enumerate(parts) if part is Ellipsis), len(parts))
    before, after = parts[:ellipsis], parts[ellipsis + 1 :]
    return [*before, *[slice(None)] * (ndim - len(before) - len(after)), *after]


def _index_each_dimension(values: Any, parts: Sequence[Any]) -> Any:
    """Apply one index to each dimension of an array or a pandas index."""
    for k in reversed(range(len(parts))):
        values = values[(*[slice(None)] * k, parts[k]) if k else parts[k]]
    return values


def axis_layout(
    observed: Observations,
    shape: Sequence[int],
    axis: int,
    dimensions: Dimensions | None,
    per_row: bool,
) -> Layout:
    """Return the layout of fits along an axis of input of this shape.

    With `per_row` there is a fit for each row, as for rolling fits, and so they keep that axis.
    """
    rows, by_name = None if per_row else shape[axis], True
    if dimensions is None or len(dimensions.names) != len(shape):
        dimensions, by_name = _frame_dimensions(observed, shape, axis, per_row), False
    if dimensions is None:
        return Layout(axis, rows)
    dims = [name for k, name in enumerate(dimensions.names) if per_row or k != axis]
    coords = {
        name: coord for name, coord in dimensions.coords.items() if set(coord[0]) <= set(dims)
    }
    return Layout(axis, rows, None, (), dims, coords, by_name)


def _frame_dimensions(
    observed: Observations, shape: Sequence[int], axis: int, per_row: bool
) -> Dimensions | None:
    """Return the dimensions that the inputs' indexes and column names label, if there are any."""
    found: dict[int, Any] = {}
    for column in (observed.weights, *observed.xs, observed.y):  # y's labels prevail
        if column is None or (column.row_labels is None and column.column_labels is None):
            continue
        if column.column_labels is None:
            own = {axis: column.row_labels}
        else:
            own = {0: column.row_labels, 1: column.column_labels}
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
