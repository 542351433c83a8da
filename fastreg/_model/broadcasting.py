"""Broadcasts the columns of many fits to one shape, and checks that their labels agree."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._base.options import as_integer
from .._data.column import Column
from .._data.labels import check_same_labels
from .observations import Observations

_common_shape = lru_cache(64)(np.broadcast_shapes)


def along(column: Column, axis: int, ndim: int) -> Column:
    """Return a 1-D column as an array of `ndim` dimensions whose values lie along `axis`."""
    index = (None,) * axis + (slice(None),) + (None,) * (ndim - axis - 1)
    return column.viewed(lambda a: a[index])


def broadcast_together(columns: Iterable[Column]) -> list[Column]:
    """Return the columns in the one shape that NumPy would broadcast them to."""
    given = list(columns)
    shapes = {column.values.shape for column in given}
    if len(shapes) == 1:
        return given
    shape = _common_shape(*shapes)
    return [broadcast_column(column, shape) for column in given]


def broadcast_column(column: Column, shape: tuple[int, ...]) -> Column:
    if column.values.shape == shape:
        return column
    return column.viewed(lambda a: np.broadcast_to(a, shape))


def broadcast(
    observed: Observations, axis: object, has_one_x: bool = True
) -> tuple[Observations, int]:
    """Return the columns in one shape, and `axis` counted from 0.

    A 1-D column lies along `axis`. `has_one_x` is False for a multiple regression.
    """
    if has_one_x and observed.xs[0].values.shape == (*observed.y.values.shape, 1):
        observed = observed._replace(xs=[observed.xs[0].squeezed()])
    columns, index = observed.columns, as_integer("axis", axis)
    for column in columns:
        if column.values.ndim == 0 and column is not observed.weights:
            raise TypeError(f"{column.name} must be an array or a sequence, not a single value")
    widest = widest_of(observed)
    shape = widest.values.shape
    if not -len(shape) <= index < len(shape):
        raise ValueError(f"axis is {index}, but {widest.name} has shape {shape}")
    index %= len(shape)
    if has_one_x:
        check_one_x(observed.xs[0], observed.y, index)
    check_labels(columns, index)
    if len({column.values.shape for column in columns}) == 1:
        return observed, index
    oriented = [c if c.values.shape == shape else orient(c, widest, index) for c in columns]
    try:
        return observed.with_columns(broadcast_together(oriented)), index
    except ValueError:
        shapes = ", ".join(f"{column.name} {column.values.shape}" for column in columns)
        raise ValueError(f"these shapes do not broadcast together: {shapes}") from None


def widest_of(observed: Observations) -> Column:
    """Return the first column that has the most dimensions, preferring y."""
    widest = observed.y
    for column in observed.columns:
        if column.values.ndim > widest.values.ndim:
            widest = column
    return widest


def orient(column: Column, widest: Column, axis: int) -> Column:
    """Return a 1-D column along that axis of the widest one. Other columns are left as they are."""
    shape = widest.values.shape
    if column.values.ndim != 1:
        return column
    # The length of a Dask array may be unknown. It is then NaN, which passes this test.
    if abs(column.values.shape[0] - shape[axis]) > 0:
        raise ValueError(
            f"{column.name} has {len(column.values)} rows, but {widest.name} has "
            f"{shape[axis]} along axis {axis} of its shape {shape}"
        )
    return along(column, axis, len(shape))


def check_one_x(x: Column, y: Column, axis: int) -> None:
    """Raise if x has several series and y has one, which is easily meant as one regression."""
    x_shape, y_shape = x.values.shape, y.values.shape
    if len(x_shape) != 2 or len(y_shape) > 2 or not x_shape[1 - axis] > 1:
        return
    if len(y_shape) == 1 or y_shape[1 - axis] == 1:
        has_names = axis == 0 and x.column_labels is not None and y.label
        call = f"{list(x.column_labels)}, {y.label!r}, data=data" if has_names else "X, y"
        raise ValueError(
            f"x holds {x_shape[1 - axis]} series, but y only one. To fit y on them all "
            f"together, call fit_multiple({call}) with the same axis or window. For a "
            "separate fit on each, broadcast y to x's shape"
        )


def check_labels(columns: Sequence[Column], axis: int) -> None:
    """Raise if the pandas labels of these columns differ along either of the first two axes.

    A Series lies along `axis`, so its index is compared with a frame's index or with its columns.
    """
    by_axis: tuple[list[tuple[str, Any]], ...] = [], []
    for column in columns:
        if column.row_labels is column.column_labels is None:
            continue
        if column.values.ndim == 1 and axis < 2:
            by_axis[axis].append((column.name, column.row_labels))
        elif column.values.ndim == 2:
            for k, labels in enumerate([column.row_labels, column.column_labels]):
                if column.values.shape[k] != 1:  # An axis of length 1 is broadcast to any labels.
                    by_axis[k].append((column.name, labels))
    for labelled in by_axis:
        if labelled:
            check_same_labels(labelled)


def check_along(vectors: Sequence[Column], observed: Observations, axis: int) -> None:
    """Raise unless these keys or times have a value for each row, under the same labels."""
    orient(vectors[0], observed.y, axis)
    # The columns have been broadcast, so only their column labels show which were frames.
    for column in observed.columns:
        is_frame = column.column_labels is not None
        vector = column if is_frame else column._replace(values=vectors[0].values)
        check_labels([vector, *vectors], axis)
