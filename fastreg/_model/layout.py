"""How many fits lie beside their input, and what labels them."""

from collections.abc import Sequence
from copy import deepcopy
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.extras import require
from .._data.factorize import Groups
from .._data.labels import same_labels
from .dimensions import Coords, Dimensions
from .observations import Observations


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.setflags(write=False)
    return array


class Layout(NamedTuple):
    axis: int | None = None  # the input's axis of rows; None for groups, until each row has its own
    rows: int | None = None  # its length, if the fits have lost that axis
    keys: NDArray[Any] | None = None
    key_columns: Sequence[tuple[str, str | None, str | None]] = ()  # name, time zone and unit
    dims: Sequence[Any] = ()  # a name for each dimension of the fits, if they have labels
    coords: Coords | None = None  # values may be a pandas index
    by_name: bool = False  # the dimensions are xarray's
    keyed_axis: int = 0  # the input's axis of rows, where the keys are for the first of several
    key_orders: Sequence[Any] = ()  # each key column's ordered categories, or None; if any has them
    key_types: Sequence[Any] = ()  # each key column's KeyType, or None

    def labels(self, place: int) -> Any:
        """Along one dimension of the fits; None if it has none."""
        coord = (self.coords or {}).get(self.dims[place]) if self.dims else None
        return coord and coord[1]

    @property
    def column_names(self) -> Any:
        """Of fits along a frame's columns, whose last dimension those are; else None."""
        return self.labels(-1) if "column" in self.dims and not self.by_name else None

    @property
    def has_a_fit_for_each_row(self) -> bool:
        return self.rows is None and self.axis is not None

    def name_at(self, index: Sequence[int]) -> str:
        """Of one fit: its key, and its label or its place along each other dimension."""
        keyed = 0 if self.keys is None else self.keys.ndim
        parts: list[Any] = [] if self.keys is None else [self.keys[tuple(index[:keyed])]]
        parts = list(parts[0]) if self.keys is not None and self.keys.dtype.names else parts
        for k, place in list(enumerate(index))[keyed:]:
            parts.append(place if (labels := self.labels(k)) is None else labels[place])
        return ", ".join(
            np.datetime_as_string(part, "auto") if isinstance(part, np.datetime64) else str(part)
            for part in parts
        )

    def after(self, index: Any, ndim: int) -> "Layout":
        """The axis and labels survive indexing that takes each dimension on its own."""
        parts = _for_each_dimension(index, ndim)
        if self.keys is not None and self.keys.ndim == ndim:
            keys, rows = frozen(self.keys[index]), self._replace(keys=None).after(index, ndim)
            is_picked = not isinstance(index, tuple) and np.asarray(index).dtype.kind in "iu"
            axis = 0 if keys.ndim == 1 and (is_picked or self.axis == 0) else None
            return rows._replace(axis=axis, keys=keys, key_columns=self.key_columns)
        if parts is None:
            return Layout()
        kept = [not isinstance(part, int | np.integer) for part in parts]
        is_lost = self.axis is None or (self.rows is None and not kept[self.axis])
        dims = [name for name, keep in zip(self.dims, kept, strict=False) if keep]
        chosen = dict(zip(self.dims, parts, strict=False))
        coords = {
            name: (
                tuple(dim for dim in own if dim in dims),
                _indexed(values, [chosen[dim] for dim in own]),
                attributes,
            )
            for name, (own, values, attributes) in (self.coords or {}).items()
        }
        axis = None if is_lost else sum(kept[: self.axis])
        layout = self._replace(axis=axis, dims=dims, coords=coords)
        if self.keys is None:
            return layout
        axis = sum(kept[1 : 1 + self.keyed_axis])
        if kept[0]:
            return layout._replace(keys=frozen(self.keys[parts[0]]), keyed_axis=axis)
        return Layout(axis, UNKNOWN_ROWS, None, (), dims, coords, self.by_name)

    def has_series_of(self, other: "Layout") -> bool:
        """Whether their dimensions are labelled alike, the groups' apart."""
        first = self.keys is not None
        pairs = ((self.labels(k), other.labels(k)) for k in range(first, len(self.dims)))
        return list(self.dims[first:]) == list(other.dims[first:]) and all(
            ours is theirs
            or (ours is not None and theirs is not None and same_labels(ours, theirs))
            for ours, theirs in pairs
        )

    def grouped(self, groups: "Layout") -> "Layout":
        """Return this layout of fits along an axis, with a first dimension for those groups."""
        name = groups.key_columns[0][0] if len(groups.key_columns) == 1 else "group"
        while name in self.dims or name in (self.coords or ()):
            name += "_key"
        dims = [name, *self.dims] if self.dims else ()
        grouped = groups._replace(axis=None, rows=None, dims=dims, coords=self.coords)
        grouped = grouped._replace(by_name=self.by_name, keyed_axis=self.axis or 0)
        return grouped.with_keys(np.asarray(groups.keys))

    def with_groups(self, groups: Groups) -> "Layout":
        """Return this layout of fits along an axis, with a first dimension for these groups."""
        own = Layout(keys=groups.keys, key_columns=groups.key_columns, key_orders=groups.key_orders)
        return self.grouped(own._replace(key_types=groups.key_types))

    def merged(self, later: "Layout", keys: NDArray[Any]) -> "Layout":
        """With the keys of both. Parts that order their categories differently have no order."""
        orders = [
            ours if np.array_equal(ours, theirs) else None
            for ours, theirs in zip(self.key_orders, later.key_orders, strict=False)
        ]
        types = self.key_types if self.key_types == later.key_types else ()
        return self._replace(key_orders=orders, key_types=types).with_keys(keys)

    def with_keys(self, keys: NDArray[Any]) -> "Layout":
        coords = self.coords
        if self.by_name and not keys.dtype.names:
            coords = (coords or {}) | {self.dims[0]: ((self.dims[0],), keys, {})}
        return self._replace(keys=frozen(keys), coords=coords)

    def coordinates(self) -> Any:
        """The fits' labels, as xarray holds them."""
        xarray, known = require("xarray", "to_xarray"), self.coords or {}
        coords = {
            name: (
                own,
                values if getattr(values, "tz", None) and own else np.asarray(values),
                attributes,
            )
            for name, (own, values, attributes) in known.items()
            if not isinstance(values, tuple)  # one entry of a MultiIndex; its levels remain
        }
        stacked = {name: list(c[1].names) for name, c in known.items() if hasattr(c[1], "levels")}
        stacked = {name: levels for name, levels in stacked.items() if set(levels) <= set(coords)}
        coords = {name: coord for name, coord in coords.items() if name not in stacked}
        return xarray.Dataset(coords=coords).set_index(stacked).coords

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_SAVED, *_SAVED_SINCE)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Layout":
        optional = {name: state.get(name, ()) for name in _SAVED_SINCE}
        layout = cls(**{name: state[name] for name in _SAVED}, **optional)
        return layout if layout.keys is None else layout._replace(keys=frozen(layout.keys))


_SAVED = "axis", "rows", "keys", "key_columns", "dims", "coords", "by_name", "keyed_axis"
_SAVED_SINCE = "key_orders", "key_types"  # which older state may lack
ONE_FIT = Layout()
UNKNOWN_ROWS = -1


def _for_each_dimension(index: Any, ndim: int) -> list[Any] | None:
    """None if the index adds a dimension, or takes several together."""
    parts = list(index) if isinstance(index, tuple) else [index]
    ranks = [0 if isinstance(part, slice) else np.ndim(part) for part in parts]
    if sum(ranks) > 1 or any(part is None or isinstance(part, bool | np.bool_) for part in parts):
        return None
    # Where an array and an integer lie apart, NumPy puts the array's dimension first.
    picks = [k for k, part in enumerate(parts) if not isinstance(part, slice | EllipsisType)]
    if 1 in ranks and picks[-1] - picks[0] >= len(picks) and {*range(ranks.index(1))} - {*picks}:
        return None
    parts = [part if k not in picks or ranks[k] else int(part) for k, part in enumerate(parts)]
    at = next((k for k, part in enumerate(parts) if part is Ellipsis), len(parts))
    parts[at : at + 1] = []
    parts[at:at] = [slice(None)] * (ndim - len(parts))
    return parts


def _indexed(values: Any, parts: Sequence[Any]) -> Any:
    for k, part in reversed(list(enumerate(parts))):
        values = values[(*[slice(None)] * k, part) if k else part]
    return values


def labelled(
    observed: Observations,
    shape: Sequence[int],
    axis: int,
    dimensions: Dimensions | None,
    per_row: bool,
) -> Layout:
    """The layout of fits along an axis or, `per_row`, of rolling fits. `shape` is the input's."""
    rows, by_name = None if per_row else shape[axis], dimensions is not None
    if dimensions is None or len(dimensions.names) != len(shape):
        dimensions, by_name = _of_frames(observed, shape, axis, per_row), False
    if dimensions is None:
        return Layout(axis, rows)
    dims = [name for k, name in enumerate(dimensions.names) if per_row or k != axis]
    coords = {
        name: coord for name, coord in dimensions.coords.items() if set(coord[0]) <= set(dims)
    }
    return Layout(axis, rows, None, (), dims, coords, by_name)


def _of_frames(
    observed: Observations, shape: Sequence[int], axis: int, per_row: bool
) -> Dimensions | None:
    found: dict[int, Any] = {}
    for column in filter(None, (observed.weights, *observed.xs, observed.y)):  # y's labels prevail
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
