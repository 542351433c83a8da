"""Windows as the core leaves them: those of interleaved keys are solved, and wait, key by key.

Putting every column back would cost half as much as the fit. So that is done for a field when it is
read, and for them all only when the fits are indexed, saved or given new values.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._base import pool
from ..._core import ReorderJob, Segments
from ..._model.layout import frozen
from ..._model.variables import Ticks
from .line_array import LineArray


class Reordering(NamedTuple):
    segments: Segments
    shape: tuple[int, ...]  # of the input
    axes: list[int]  # in the core's order, which has the rows last
    workers: int | None

    def by_key(self, array: Any) -> Any:
        """A copy of an array whose first dimension is the rows. Any that have no key are unset."""
        _, order = self.segments.arrays
        if order is None:
            return array
        own = array[:, *(slice(None if step else 1) for step in array.strides[1:])]
        out = np.empty(own.shape, array.dtype)
        if own.size == len(own) and own.itemsize == 8 and own.flags.aligned:
            self._move(own.view(np.int64).reshape(1, -1), out.view(np.int64).reshape(1, -1), False)
        else:
            out[: len(order)] = own[order]
        return np.broadcast_to(out, array.shape)

    def by_row(self, flat: Any) -> Any:
        """Results of 8 bytes, in the input's shape. A series ends with those of keyless rows."""
        _, order = self.segments.arrays
        if order is None or not flat.size:
            return self._shaped(flat)
        values = flat.view(np.int64).reshape(-1, self.segments.rows)
        out = np.empty_like(values)
        if len(order) < self.segments.rows:
            out[...] = values[:, -1:]
        self._move(values, out, True)
        return self._shaped(out.view(flat.dtype))

    def _shaped(self, flat: Any) -> Any:
        return flat.reshape([self.shape[k] for k in self.axes]).transpose(np.argsort(self.axes))

    def _move(self, values: Any, out: Any, goes_back: bool) -> None:
        pool.run(ReorderJob(self.segments, values, out, goes_back), self.workers)


class WaitingLines(LineArray):
    """In the core's order, or with tags that depend on their places."""

    def __init__(self, by_key: LineArray, reordering: Reordering) -> None:
        vars(self).update(vars(by_key), _cache={})
        del self.columns
        self.usual = (
            by_key.usual._replace(tag=0, tag_step=0) if by_key.usual.tag_step else by_key.usual
        )
        self._shape, self._decays = reordering.shape, by_key.decays
        self._waiting: tuple[LineArray, Reordering] | None = by_key, reordering

    @cached_property
    def columns(self) -> dict[str, Any]:  # type: ignore[override]
        if (waiting := self._waiting) is None:  # another thread has just done this
            return self.columns
        by_key, reordering = waiting
        columns, (tag, step, *_) = dict(by_key.columns), by_key.usual
        if step:
            usual = np.arange(len(columns["tag"]), dtype=np.uint64) * step + tag
            columns["tag"] = (usual ^ columns["tag"].view(np.uint64)).view(np.float64)
        self.columns = {name: frozen(reordering.by_row(c)) for name, c in columns.items()}
        self._waiting = None
        return self.columns

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def decays(self) -> bool:
        return self._decays

    def _stored(self, field: int, ticks: Ticks | None) -> Any:
        return None if self._waiting else super()._stored(field, ticks)

    def _derive(self, field: int, ticks: Ticks | None) -> Any:
        if (waiting := self._waiting) is None:
            return super()._derive(field, ticks)
        by_key, reordering = waiting
        stored = by_key._stored(field, ticks)
        return reordering.by_row(stored if np.ndim(stored) else by_key._derive(field, ticks))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._as_ordinary()
