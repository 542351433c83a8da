"""Runs an elementwise function of the core over columns that broadcast together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import pool
from .._core import ElementwiseJob
from .._data.column import Column
from .._model.variables import Floats

_SHORTEST_RUN = 32  # elements that are adjacent in memory; a shorter run is not worth starting


def at_each_element(
    job: type[ElementwiseJob],
    columns: Sequence[Column],
    outputs: int,
    workers: int | None,
    *settings: object,
) -> list[Floats]:
    """Return the job's float64 outputs, in the columns' broadcast shape and memory order.

    `settings` are the job's own arguments, which follow its operands and its outputs.
    """
    shape = columns[0].values.shape
    if len(shape) < 2 and all(column.values.shape == shape for column in columns):
        flat = [np.empty(shape or 1) for _ in range(outputs)]
        columns = columns if shape else [column.viewed(np.ravel) for column in columns]
        pool.run(job([column.source() for column in columns], flat, *settings), workers)
        return flat if shape else [values[0] for values in flat]
    arrays = [a for column in columns for a in (column.values, column.mask) if a is not None]
    modes: Any = [["readonly"]] * len(arrays) + [["writeonly", "allocate"]] * outputs
    dtypes: Any = [None] * len(arrays) + [float] * outputs
    iterator = np.nditer([*arrays, *[None] * outputs], ["zerosize_ok"], modes, dtypes)
    if iterator.itersize:
        views = iterator.itviews
        shape = views[0].shape
        inner = len(shape) - 1 if shape[-1] >= _SHORTEST_RUN else shape.index(max(shape))
        order = inner, *(k for k in range(len(shape)) if k != inner)
        operands = (view.transpose(order) for view in views)
        sources = [column.viewed(lambda _: next(operands)).source() for column in columns]
        pool.run(job(sources, list(operands), *settings), workers)
    return list(iterator.operands[len(arrays) :])
