"""Evaluates fits lazily, a block at a time, when they or the new values are in Dask."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..._data.adapters import is_dask
from ..._data.adapters.dask import check_order
from ..._data.column import Column
from ..._data.convert import as_column
from ..._data.dask_tiles import (
    Chunks,
    TileIndex,
    TileSplitter,
    copy_if_in_memory,
    map_tiles,
    object_tiles,
    sample_of,
)
from ..._engine.solutions.fit_array import Array, View
from ..base import LazyPlan, Result
from .alignment import Aligned


def compute_in_blocks(compute: Callable[[Result, Aligned], Any], fit: Result, new: Aligned) -> Any:
    """Return what `compute` would, as a Dask array or a named tuple of them."""
    plan, fit_axes = fit._current_plan(), list(new.axes or ())
    columns = [copy_if_in_memory(column) for column in new.columns.values()]
    in_dask = [column.values for column in columns if is_dask(column.values)]
    has_array_in_memory = any(c.values.size > 1 for c in columns if not is_dask(c.values))
    check_order(in_dask, bool(fit_axes) or has_array_in_memory)

    fit_shape = new.view(np.broadcast_to(0, fit._shape)).shape if fit_axes else ()
    shape = np.broadcast_shapes(fit_shape, *(column.values.shape for column in columns))
    columns = [c.viewed(lambda a: a[(None,) * (len(shape) - a.ndim) + (...,)]) for c in columns]
    chunks = _output_chunks(shape, columns, fit_axes, plan)
    splitter = TileSplitter(columns, chunks)
    run = partial(_compute_block, compute, list(new.columns), new.view)

    def task(block: TileIndex) -> tuple[object, ...]:
        block_shape = tuple(sizes[j] for sizes, j in zip(chunks, block, strict=True))
        if plan:
            tile = plan.tiles.name, *(block[k] if fit_shape[k] > 1 else 0 for k in fit_axes)
            return splitter.task(partial(run, block_shape), block, tile)
        slices = splitter.slices(block)
        index = tuple(slice(None) if fit_shape[k] == 1 else slices[k] for k in fit_axes)
        selected = fit._select(index) if fit_axes else fit
        return splitter.task(partial(run, block_shape, fit=selected), block)

    # A trial on one point gives the outputs' types, and raises now what would be raised later.
    first = (slice(1),) * len(fit_axes)
    first_fit = (plan.sample if plan else fit)._select(first) if fit_axes else fit
    samples = [_sample(role, column) for role, column in zip(new.columns, columns, strict=True)]
    trial = run((1,) * len(shape), samples, first_fit)

    sources = [*splitter.sources, plan.tiles] if plan else [*splitter.sources]
    tiles = object_tiles("answer", task, chunks, sources)
    outputs = [
        map_tiles("part", itemgetter(k), tiles, chunks, a.dtype) for k, a in enumerate(trial)
    ]
    return outputs[0] if type(trial) is tuple else trial._make(outputs)


def _output_chunks(
    shape: Sequence[int], columns: Sequence[Column], fit_axes: Sequence[int], plan: LazyPlan | None
) -> Chunks:
    """Return the output's chunks. Lazy fits keep theirs, and so share tasks with their own cube."""
    arrays: list[Any] = [column.values for column in columns if is_dask(column.values)]
    arrays.sort(key=lambda array: -array.size)
    of_fits = dict(zip(fit_axes, plan.chunks, strict=True)) if plan else {}

    def along(axis: int, size: int) -> Sequence[int]:
        if sum(of_fits.get(axis, ())) == size:
            return of_fits[axis]
        if plan and axis not in fit_axes:
            whole, rest = divmod(size, plan.rows)
            return (plan.rows,) * whole + ((rest,) if rest else ())
        return next((array.chunks[axis] for array in arrays if array.shape[axis] == size), (size,))

    return [along(axis, size) for axis, size in enumerate(shape)]


def _sample(role: str, column: Column) -> Column:
    """Return one made-up value with the column's type, which no check of values will refuse."""
    sample = sample_of(column)
    if role == "weights" and is_dask(column.values):
        return sample._replace(mask=None)
    if role == "y":
        return sample._replace(mask=np.ones(sample.values.shape, bool))
    return sample


def _compute_block(
    compute: Callable[[Result, Aligned], Any],
    roles: Sequence[str],
    view: View,
    shape: tuple[int, ...],
    columns: Sequence[Column],
    fit: Result,
) -> Any:
    """Return a tuple of one block's outputs, each with the block's whole shape."""
    given = {role: as_column(column, role) for role, column in zip(roles, columns, strict=True)}
    output = compute(fit, Aligned(given, view))

    def fill(values: Array) -> Array:
        if np.shape(values) == shape:
            return np.asarray(values)
        return np.broadcast_to(values, shape).copy()

    return type(output)(*map(fill, output)) if isinstance(output, tuple) else (fill(output),)
