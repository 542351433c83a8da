"""N-D input as the core wants it: rows first, then the fits in memory order. Nothing is copied."""

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._base.options import as_integer
from .._core import Source
from .._input.column import Column
from .._input.door import sources_of
from .._input.labels import check_same_labels


def along(column: Column, axis: int, ndim: int) -> Column:
    """A 1-D column, laid along one axis of an N-D array."""
    index = tuple(slice(None) if k == axis else None for k in range(ndim))
    return column.viewed(lambda a: a[index])


def broadcast_together(columns: Iterable[Column]) -> list[Any]:
    """As NumPy would broadcast them."""
    given = list(columns)
    shape = np.broadcast_shapes(*(column.values.shape for column in given))
    return [column.viewed(lambda a: np.broadcast_to(a, shape)) for column in given]


def broadcast(columns: Sequence[Column], axis: object) -> tuple[list[Column], int]:
    """The columns in one shape, and `axis` counted from 0."""
    x, y, *weights = columns
    if x.values.shape == (*y.values.shape, 1):
        x = x.squeezed()
    columns = [x, y, *weights]
    widest = max((y, x, *weights), key=lambda column: column.values.ndim)
    shape, place = widest.values.shape, as_integer("axis", axis)
    for column in (x, y):
        if column.values.ndim == 0:
            raise TypeError(f"{column.name} must be an array or a sequence, not a single value")
    if not -len(shape) <= place < len(shape):
        raise ValueError(f"axis is {place}, but {widest.name} has shape {shape}")
    place %= len(shape)
    check_one_x(x, y, place)
    check_labels(columns, place)
    laid = []
    for column in columns:
        if column.values.ndim == 1 and len(column.values) != shape[place]:
            raise ValueError(
                f"{column.name} has {len(column.values)} rows, but {widest.name} has "
                f"{shape[place]} along axis {place} of its shape {shape}"
            )
        laid.append(along(column, place, len(shape)) if column.values.ndim == 1 else column)
    try:
        return broadcast_together(laid), place
    except ValueError:
        shapes = ", ".join(f"{column.name} {column.values.shape}" for column in columns)
        raise ValueError(f"these shapes do not broadcast together: {shapes}") from None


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
            f"together, call fit_multiple({call}), which has no axis or window. For a separate "
            "line on each, broadcast y to x's shape"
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


class Grid(NamedTuple):
    sources: tuple[Source, Source, Source | None]
    rows: int
    fits: int
    # Shapes the core's flat output. Each fit may have a trailing dimension, which takes `axis`.
    reshape: Callable[[Any, bool], Any]


def as_grid(columns: Sequence[Column], axis: int) -> Grid:
    shape = columns[0].values.shape
    arrays = [a for column in columns for a in (column.values, column.mask) if a is not None]
    x_strides, y_strides = (column.values.strides for column in columns[:2])
    others = sorted(
        (k for k in range(len(shape)) if k != axis),
        key=lambda k: -abs(y_strides[k] or x_strides[k]),
    )
    # Runs of dimensions that every array steps through evenly become one.
    runs: list[list[int]] = []
    for k in (k for k in others if shape[k] != 1):
        if runs and all(a.strides[runs[-1][-1]] == a.strides[k] * shape[k] for a in arrays):
            runs[-1].append(k)
        else:
            runs.append([k])

    def merged(array: Any) -> Any:
        sizes = [prod(shape[k] for k in run) for run in runs] or [1]
        strides = [array.strides[run[-1]] for run in runs] or [0]
        return as_strided(
            array, (shape[axis], *sizes), (array.strides[axis], *strides), False, False
        )

    def reshape(flat: Any, per_row: bool) -> Any:
        order = [*others, axis] if per_row else others
        return flat.reshape([shape[k] for k in order]).transpose(np.argsort(order))

    sources = sources_of([column.viewed(merged) for column in columns])
    fits = prod(shape[k] for k in others)
    return Grid(sources, shape[axis], fits, reshape)
