"""Moves windows between the input's order and the core's, which has each key's rows together.

Putting every column back would cost half as much as the fit. So one field is put back when it is
read, and all the columns only when the fits are indexed, saved or given new values.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._base import pool
from ..._core import ReorderJob, Segments
from ..._model.layout import read_only
from ..._model.variables import Ticks
from .fit_array import Array
from .line_array import LazyLines, LineArray


class Reordering(NamedTuple):
    """The permutation between the input's order and the core's."""

    segments: Segments
    shape: tuple[int, ...]  # of the input
    axes: list[int]  # in the core's order, which has the rows last
    workers: int | None

    def by_key(self, array: Array) -> Array:
        """Sort an array's first dimension by key. Rows with no key leave its end uninitialised."""
        _, order = self.segments.arrays
        if order is None:
            return array
        distinct = array[:, *(slice(None if step else 1) for step in array.strides[1:])]
        out = np.empty(distinct.shape, array.dtype)
        if distinct.size == len(distinct) and distinct.itemsize == 8 and distinct.flags.aligned:
            source, target = (a.view(np.int64).reshape(1, -1) for a in (distinct, out))
            pool.run(ReorderJob(self.segments, source, target, False), self.workers)
        else:
            out[: len(order)] = distinct[order]
        return np.broadcast_to(out, array.shape)

    def by_row(self, flat: Array) -> Array:
        """Return the core's flat 8-byte results in the input's order and shape.

        In `flat`, each series ends with the results of the rows that have no key.
        """
        _, order = self.segments.arrays
        if order is not None and flat.size:
            values = flat.view(np.int64).reshape(-1, self.segments.rows)
            out = np.empty_like(values)
            if len(order) < self.segments.rows:
                out[...] = values[:, -1:]
            pool.run(ReorderJob(self.segments, values, out, True), self.workers)
            flat = out.view(flat.dtype)
        axes = self.axes
        if len(axes) == 1:
            return flat.reshape(self.shape)
        inverse = list(map(axes.index, range(len(axes))))
        return flat.reshape([self.shape[axis] for axis in axes]).transpose(inverse)


class RowMap(Protocol):
    """Takes the windows as they were fitted to the input's order and shape."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def by_row(self, values: Array, /) -> Array: ...


class ReorderedLines(LazyLines):
    """Lines that are still in the core's order, or whose tags still depend on their index."""

    def __init__(self, by_key: LineArray, reordering: RowMap) -> None:
        super().__init__(by_key)
        self.layout = by_key.layout
        if self.defaults.tag_step:
            self.defaults = self.defaults._replace(tag=0, tag_step=0)
        self._shape, self._decays = reordering.shape, by_key.decays
        self._pending: tuple[LineArray, RowMap] | None = by_key, reordering

    @cached_property
    def columns(self) -> dict[str, Array]:  # type: ignore[override]
        if (pending := self._pending) is None:  # another thread has just done this
            return self.columns
        by_key, reordering = pending
        columns, defaults = dict(by_key.columns), by_key.defaults
        if defaults.tag_step:
            steps = np.arange(len(columns["tag"]), dtype=np.uint64)
            default_tags = steps * defaults.tag_step + defaults.tag
            columns["tag"] = (default_tags ^ columns["tag"].view(np.uint64)).view(np.float64)
        self.columns = {name: read_only(reordering.by_row(c)) for name, c in columns.items()}
        self._pending = None
        return self.columns

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def decays(self) -> bool:
        return self._decays

    def keeping(self, names: Collection[str]) -> Any:
        if (pending := self._pending) is None:
            return super().keeping(names)
        return ReorderedLines(pending[0].keeping(names), pending[1])

    def _stored(self, field: int, ticks: Ticks | None) -> Array | float | None:
        return None if self._pending else super()._stored(field, ticks)

    def _derive(self, field: int, ticks: Ticks | None) -> Array:
        if (pending := self._pending) is None:
            return super()._derive(field, ticks)
        by_key, reordering = pending
        stored = by_key._stored(field, ticks)
        flat = stored if isinstance(stored, np.ndarray) else by_key._derive(field, ticks)
        return reordering.by_row(flat)
