"""N-D input: its columns in one shape, with their labels seen to agree."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._base.options import as_integer
from .._data.column import Column
from .._data.labels import check_same_labels
from .observations import Observations


def along(column: Column, axis: int, ndim: int) -> Column:
    """A 1-D column, laid along one axis of an N-D array."""
    index = tuple(slice(None) if k == axis else None for k in range(ndim))
    return column.viewed(lambda a: a[index])


def broadcast_together(columns: Iterable[Column]) -> list[Any]:
    """As NumPy would broadcast them."""
    given = list(columns)
    shape = np.broadcast_shapes(*(column.values.shape for column in given))
    return [column.viewed(lambda a: np.broadcast_to(a, shape)) for column in given]


def broadcast(
    observed: Observations, axis: object, has_one_x: bool = True
) -> tuple[Observations, int]:
    """The columns in one shape, and `axis` counted from 0."""
    if has_one_x and observed.xs[0].values.shape == (*observed.y.values.shape, 1):
        observed = observed._replace(xs=[observed.xs[0].squeezed()])
    columns = observed.columns
    widest = max((observed.y, *columns), key=lambda column: column.values.ndim)
    shape, place = widest.values.shape, as_integer("axis", axis)
    for column in (*observed.xs, observed.y):
        if column.values.ndim == 0:
            raise TypeError(f"{column.name} must be an array or a sequence, not a single value")
    if not -len(shape) <= place < len(shape):
        raise ValueError(f"axis is {place}, but {widest.name} has shape {shape}")
    place %= len(shape)
    if has_one_x:
        check_one_x(observed.xs[0], observed.y, place)
    check_labels(columns, place)
    laid = [laid_along(column, widest, place) for column in columns]
    try:
        return observed.holding(broadcast_together(laid)), place
    except ValueError:
        shapes = ", ".join(f"{column.name} {column.values.shape}" for column in columns)
        raise ValueError(f"these shapes do not broadcast together: {shapes}") from None


def laid_along(column: Column, widest: Column, axis: int) -> Column:
    """Along the axis, if it is 1-D."""
    shape = widest.values.shape
    if column.values.ndim != 1:
        return column
    if abs(column.values.shape[0] - shape[axis]) > 0:  # Dask's may be unknown, and NaN
        raise ValueError(
            f"{column.name} has {len(column.values)} rows, but {widest.name} has "
            f"{shape[axis]} along axis {axis} of its shape {shape}"
        )
    return along(column, axis, len(shape))


def check_one_x(x: Column, y: Column, axis: int) -> None:
    """A line for each column of x is easily mistaken for one regression on them all."""
    shapes = [c.values.shape for c in (x, y)]
    if len(shapes[0]) != 2 or len(shapes[1]) > 2 or not shapes[0][1 - axis] > 1:
        return
    if len(shapes[1]) == 1 or shapes[1][1 - axis] == 1:
        has_names = axis == 0 and x.column_labels is not None and y.label
        call = f"{list(x.column_labels)}, {y.label!r}, data=data" if has_names else "X, y"
        raise ValueError(
            f"x holds {shapes[0][1 - axis]} series, but y only one. To fit y on them all "
            f"together, call fit_multiple({call}) with the same axis or window. For a "
            "separate fit on each, broadcast y to x's shape"
        )


def check_labels(columns: Sequence[Column], axis: int) -> None:
    """A Series lies along the axis, so its index faces a frame's index or its columns."""
    facing: list[list[tuple[str, Any]]] = [[], []]
    for column in columns:
        if column.values.ndim == 1 and axis < 2:
            facing[axis].append((column.name, column.row_labels))
        elif column.values.ndim == 2:
            for k, labels in enumerate([column.row_labels, column.column_labels]):
                if column.values.shape[k] != 1:  # one that is broadcast faces them all
                    facing[k].append((column.name, labels))
    for labelled in facing:
        check_same_labels(labelled)


def check_along(vectors: Sequence[Column], observed: Observations, axis: int) -> None:
    """That keys or times have a value for each row, under the same labels."""
    laid_along(vectors[0], observed.y, axis)
    for column in observed.columns:  # broadcast, so only a frame has column labels
        is_frame = column.column_labels is not None
        vector = column if is_frame else column._replace(values=vectors[0].values)
        check_labels([vector, *vectors], axis)
