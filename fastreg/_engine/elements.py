"""Runs a function of the core over columns that broadcast together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import pool
from .._core import ElementwiseJob
from .._data.column import Column

_SHORTEST_RUN = 32  # along memory; a shorter one costs more to start than strides would


def at_each_element(
    job: type[ElementwiseJob],
    columns: Sequence[Column],
    outputs: int,
    workers: int | None,
    *own: Any,
) -> list[Any]:
    """The outputs, which lie in memory as the columns do."""
    shape = columns[0].values.shape
    if len(shape) < 2 and all(column.values.shape == shape for column in columns):
        flat = [np.empty(shape or 1) for _ in range(outputs)]
        columns = columns if shape else [column.viewed(np.ravel) for column in columns]
        pool.run(job([column.source() for column in columns], flat, *own), workers)
        return flat if shape else [values[0] for values in flat]
    arrays = [a for column in columns for a in (column.values, column.mask) if a is not None]
    modes: Any = [["readonly"]] * len(arrays) + [["writeonly", "allocate"]] * outputs
    dtypes: Any = [None] * len(arrays) + [float] * outputs
    together = np.nditer([*arrays, *[None] * outputs], ["zerosize_ok"], modes, dtypes)
    if together.itersize:
        views = together.itviews
        shape = views[0].shape
        along = len(shape) - 1 if shape[-1] >= _SHORTEST_RUN else shape.index(max(shape))
        order = along, *(k for k in range(len(shape)) if k != along)
        laid = (view.transpose(order) for view in views)
        sources = [column.viewed(lambda _: next(laid)).source() for column in columns]
        pool.run(job(sources, list(laid), *own), workers)
    return list(together.operands[len(arrays) :])
