"""Runs an elementwise function of the core over columns that broadcast together."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .._base import pool
from .._core import FORMULAS, ElementwiseJob, FormulaJob
from .._data.column import Column, array_column, merged_sizes
from .._model.variables import Floats, scalar_or_array

_SHORTEST_RUN = 32  # elements that are adjacent in memory; a shorter run is not worth starting

JobType = TypeVar("JobType", bound=ElementwiseJob)


def at_each_element(
    job_type: type[JobType],
    columns: Sequence[Column | None],
    outputs: int,
    workers: int | None,
    *settings: object,
) -> tuple[list[Floats], JobType | None]:
    """Return float64 outputs in the columns' broadcast shape and memory order, and the job.

    `settings` are the job's own arguments, which follow its operands and its outputs. There is no
    job if there are no elements.
    """
    given = [column for column in columns if column is not None]
    shapes = {column.values.shape for column in given}
    shape = next(iter(shapes)) if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    results = _allocate(shape, given, outputs)
    if not results[0].size:
        return results, None
    targets = results
    if len(shapes) > 1 or len(shape) != 1:
        columns = [c and c.viewed(lambda array: _broadcast(array, shape)) for c in columns]
        columns, targets = _along_memory(columns, results)
    job = job_type([column and column.source() for column in columns], targets, *settings)
    pool.run(job, workers)
    return results, job


def apply_formula(name: str, operands: Sequence[object], workers: int | None) -> list[Any]:
    """Return the outputs of one of the core's `FORMULAS`, as arrays or as Python numbers."""
    columns = [array_column(name, np.asarray(operand)) for operand in operands]
    outputs, _ = at_each_element(FormulaJob, columns, FORMULAS[name][2], workers, name)
    return [*map(scalar_or_array, outputs)]


def _broadcast(array: Any, shape: tuple[int, ...]) -> Any:
    """Do as `np.broadcast_to` does, which takes microseconds, and do it quickly for one value."""
    if array.shape == shape:
        return array
    if array.size == 1:
        return np.ndarray(shape, array.dtype, array.reshape(1).copy(), 0, (0,) * len(shape))
    return np.broadcast_to(array, shape)


def _allocate(shape: tuple[int, ...], columns: Sequence[Column], count: int) -> list[Floats]:
    """Return empty outputs in the memory order of the first column that has the whole shape."""
    if len(shape) > 1:
        for values in (column.values for column in columns):
            if values.shape == shape and all(values.strides):
                return [np.empty_like(values, np.float64, subok=False) for _ in range(count)]
    if count > 1 and len(shape) == 1:
        # malloc keeps one freed block for the next call, but gives several back to the system.
        return list(np.empty((count, *shape)))
    return [np.empty(shape) for _ in range(count)]


def _along_memory(
    columns: Sequence[Column | None], outputs: list[Floats]
) -> tuple[list[Column | None], list[Floats]]:
    """Return views that have as few dimensions as possible, with the one to traverse first."""
    shape, strides = outputs[0].shape, outputs[0].strides
    if len(shape) == 1:
        return list(columns), outputs
    axes = sorted(range(len(shape)), key=lambda k: -strides[k])
    sizes = merged_sizes([column for column in columns if column], axes) or [1]
    inner = len(sizes) - 1 if sizes[-1] >= _SHORTEST_RUN else sizes.index(max(sizes))
    order = inner, *(k for k in range(len(sizes)) if k != inner)

    def arrange(array: Any) -> Any:
        return array.transpose(axes).reshape(sizes).transpose(order)

    return [column and column.viewed(arrange) for column in columns], [*map(arrange, outputs)]
