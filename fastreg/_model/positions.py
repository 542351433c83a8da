"""The x of a fit that was given `x=None`, which is each row's position."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Self

import numpy as np

from .._core import number_within_groups
from .._data.column import Integers


def _positions_by_index(indexes: Integers, shape: tuple[int, ...]) -> Integers:
    """Return, in this shape, each row's position among the rows that have its index."""
    positions = indexes.astype(np.int64, order="C")
    number_within_groups(positions.ravel(), positions.max(initial=0) + 1)
    return positions.reshape(shape)


class RowPositions:
    """What a result keeps so that its methods can default x to each row's position.

    If there is a fit for each row, it has the position of each fit's own row. Otherwise it has the
    number of rows that were fitted.
    """

    def __init__(
        self,
        of_fits: range | Integers | Callable[[], Integers] | None = None,
        rows: int | None = None,
        dimension: Hashable = None,
        are_within_keys: bool = False,
    ) -> None:
        self._of_fits = of_fits  # It broadcasts against the fits. A range is for 1-D fits.
        self.rows = rows
        self.dimension = dimension  # xarray's name for the rows
        self.are_within_keys = are_within_keys

    @property
    def of_fits(self) -> Integers | None:
        """The position of each fit's row, or None if the fits are not those of single rows."""
        own = self._of_fits
        if isinstance(own, range):
            return np.arange(own.start, own.stop, own.step, dtype=np.int64)
        return own() if callable(own) else own

    def indexed_by(self, index: Any, shape: tuple[int, ...]) -> Self:
        """Return the positions for `fits[index]`, where the fits have this shape."""
        own = self._of_fits
        if own is None:
            return self
        if isinstance(own, range) and isinstance(index, slice):
            return type(self)(own[index])
        if isinstance(own, range) and type(index) is int:
            return type(self)(np.array(own[index]))
        selected = np.asarray(np.broadcast_to(np.asarray(self.of_fits), shape)[index])
        distinct = selected[(*(slice(None if step else 1) for step in selected.strides), ...)]
        return type(self)(distinct.copy())

    def for_keys(self, indexes: Integers, axis: int, ndim: int) -> Self:
        """Return the positions for each row's fit, given the index of each row's group."""
        if indexes.size != self.rows:  # These are other rows, whose positions are unknown.
            return self
        shape = [1] * ndim
        shape[axis] = -1
        own_shape = indexes.shape if ndim == 1 else tuple(shape)
        return type(self)(partial(_positions_by_index, indexes, own_shape))

    def state(self) -> dict[str, Any]:
        own = self._of_fits if isinstance(self._of_fits, range) else self.of_fits
        others = {"dimension": self.dimension, "are_within_keys": self.are_within_keys}
        return {"of_fits": own, "rows": self.rows, **others}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["of_fits"], state["rows"], state["dimension"], state["are_within_keys"])
