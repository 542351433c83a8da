"""What a result has because it may hold many lines: a shape, indexing and broadcasting."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._columns import Column, as_column
from ._dimensions import by_dimension, by_name
from ._grid import along, check_labels
from ._line import LineBase
from ._series import is_xarray
from ._table import Table


class LineArray(LineBase):
    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """Of each field: () for one fit."""
        return self._solution.shape if isinstance(self._solution, Table) else ()

    @property
    def keys(self) -> NDArray[Any] | None:
        """The groups, ascending, as records if there are several key columns; else None."""
        return self._solution.layout.keys if isinstance(self._solution, Table) else None

    def _table(self) -> Table:
        if not isinstance(self._solution, Table):
            raise TypeError("this is a single fit, which has no length and cannot be indexed")
        return self._solution

    def _require_one(self, method: str) -> None:
        if self.shape:
            raise ValueError(f"{method} needs a single fit; pick one by indexing, as in fits[0]")

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._table().shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """Fits by position, as NumPy indexes an array. For groups by key, see `for_key`."""
        if isinstance(index, str):
            raise TypeError(f"fits are indexed by position; for a group, use for_key({index!r})")
        return type(self)(self._table().select(index), self._context)

    def for_key(self, key: Any) -> Self:
        """The fit of one group or, given keys as `fit_groups` takes them, the fit of each row."""
        from ._grouping import places_of

        keys = self.keys
        if keys is None:
            raise TypeError("only the result of fit_groups has keys")
        is_one = all(np.ndim(part) == 0 for part in key) if isinstance(key, tuple) else None
        if is_one or (is_one is None and not isinstance(key, list) and np.ndim(key) == 0):
            return self[int(places_of([key.item() if isinstance(key, np.void) else key], keys)[0])]
        return self[places_of(key, keys)]

    def _facing(self, data: Any, name: str) -> tuple[Self, Column]:
        """New values, and these fits, shaped so that the two broadcast."""
        if not self.shape:
            return super()._facing(data, name)
        layout = self._table().layout
        column = as_column(by_name(data, layout.input_dims(), layout.coords, name), name)
        axis, rows, shape = layout.axis, layout.rows, column.values.shape
        ndim = len(self.shape) + (rows is not None)
        if axis is not None and len(shape) == 1 and ndim > 1:
            is_rows = shape[0] == (self.shape[axis] if rows is None else rows)
            if rows is not None and is_rows and shape == self.shape:
                raise ValueError(
                    f"{name} could be one value for each fit or the same values for all. Give it "
                    "two dimensions, with the values for one fit along the fitted axis"
                )
            if is_rows or (rows is not None and shape != self.shape):
                column = along(column, axis, ndim)
        fits = self._with_row_axis() if rows is not None and column.values.ndim == ndim else self
        _check_broadcast(name, column.values.shape, fits.shape)
        return fits, column

    def _facing_points(self, x: Any, y: Any) -> tuple[Self, Column, Column]:
        if not self.shape:
            return super()._facing_points(x, y)
        fits, ys = self._facing(y, "y")
        layout, axis = self._table().layout, self._table().layout.axis
        xs = as_column(by_name(x, layout.input_dims(), layout.coords, "x"), "x")
        if is_xarray(y):
            by_dimension((x, y, None), 0)  # which checks their coordinates
        else:
            check_labels([xs, as_column(y, "y")], axis or 0)
        if axis is not None and xs.values.ndim == 1:
            xs = along(xs, axis, ys.values.ndim) if ys.values.ndim > 1 else xs
        _check_broadcast("x", xs.values.shape, np.broadcast_shapes(ys.values.shape, fits.shape))
        return fits, xs, ys

    def _with_row_axis(self) -> Self:
        table = self._table()
        axis = table.layout.axis or 0
        return type(self)(table.viewed(lambda a: np.expand_dims(a, axis)), self._context)


def _check_broadcast(name: str, shape: tuple[int, ...], fits: tuple[int, ...]) -> None:
    try:
        np.broadcast_shapes(shape, fits)
    except ValueError:
        raise ValueError(
            f"{name} has shape {shape}, which does not broadcast against the fits' {fits}. "
            f"To take every fit at each value, pass {name}[:, None]"
        ) from None
