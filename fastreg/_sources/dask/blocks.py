"""N-D Dask arrays, which hold many series.

Usually each task brings the rows of a block of series together and fits them. Fits by group can
instead be summed over chunks of rows, with no rechunking.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..._base.machine import check_memory
from ..._base.options import as_integer
from ..._core import Solution
from ..._data.adapters import is_dask, rank_of
from ..._data.adapters.dask import check_order, with_known_chunks
from ..._data.column import Column
from ..._data.convert import as_column, unwrap
from ..._data.dask_tiles import (
    TileSplitter,
    block_limit,
    copy_if_in_memory,
    map_tiles,
    object_tiles,
    sample_of,
)
from ..._data.keys import key_labels
from ..._engine.pipeline import Fitted, run_pipeline
from ..._engine.prepare import prepare, read_observations, read_times
from ..._engine.problem import Problem
from ..._engine.solutions.fit_array import join_blocks
from ..._engine.solutions.line_array import BYTES_PER_LINE
from ..._engine.source import MemorySource
from ..._model.broadcasting import Dimensions, check_labels, check_one_x, orient, widest_of
from ..._model.factors import find_factors, usable_row_filter, with_references
from ..._model.inputs import Inputs
from ..._model.layout import Layout, axis_layout
from ..._model.methods import MOST_KEPT_ROWS
from ..._model.observations import Observations
from ..._model.spec import FitSpec, Model
from ..._results.base import LazyPlan
from ..._results.lazy import lazy_result
from ..._results.wrapping import as_result
from ..chunks import naming
from .rows import DaskSource, compute, for_workers

Index = tuple[int, ...]  # of a block
Item = TypeVar("Item")


class GroupedArraySource(DaskSource):
    """N-D arrays with `by`, as chunks of rows that each span all the series."""

    def __init__(self, spec: FitSpec) -> None:
        self._observed, self._axis = observed, axis = _read_lazily(spec)
        length = observed.y.values.shape[axis]

        def rows_first(array: Any) -> Any:
            array = np.moveaxis(array, axis, 0)
            is_shared = array.shape[0] == 1
            return np.broadcast_to(array, (length, *array.shape[1:])) if is_shared else array

        xs, y, weights = observed.map(lambda column: column.unlabelled().viewed(rows_first))
        inputs = spec.inputs._replace(x=dict(enumerate(xs)), y=y, weights=weights, sigma=None)
        super().__init__(spec._replace(inputs=inputs, axis=axis), _prepare_rows_first)

    def relabel(self, fitted: Fitted) -> Fitted:
        """Return the fits with the labels of the series, which the chunks did not carry."""
        fits, errors, axis = fitted.solved, fitted.errors, self._axis
        assert not isinstance(fits, Solution)
        length = self._observed.y.values.shape[axis]
        shape = *fits.shape[1 : axis + 1], length, *fits.shape[axis + 1 :]
        layout = axis_layout(self._observed, shape, axis, self.spec.dims, per_row=False)
        layout = layout.with_groups_of(fits.layout)
        errors = errors and errors.with_attributes(layout=layout)
        return fitted._replace(solved=fits.with_attributes(layout=layout), errors=errors)


def _prepare_rows_first(spec: FitSpec) -> Problem:
    """Prepare a chunk of a `GroupedArraySource`, with its rows back on their own axis."""
    xs, y, weights = spec.inputs.variables
    observed = _convert(Observations(list(xs.values()), y, weights))
    return prepare(spec, observed.map(lambda c: c.viewed(lambda a: np.moveaxis(a, 0, spec.axis))))


def is_lazy_cube(spec: FitSpec) -> bool:
    """Return whether an aligned request gets a lazy result: every dimension must have a name."""
    if spec.progress or spec.dims is None:
        return False
    return max(map(rank_of, spec.inputs.variables[1:])) == len(spec.dims.names)


def fit_blocks(spec: FitSpec) -> Any:
    """Return the result for each series, or for its groups or windows.

    The result for DataArrays is lazy, unless its progress is to be shown.
    """
    inputs = spec.inputs.with_keys_in_memory()
    spec = spec._replace(inputs=inputs)
    observed, axis = _read_lazily(spec)
    window, options = spec.window, spec.options
    # Every block must have the same levels, so those are all the levels that occur.
    factors = with_references(
        find_factors(observed.xs, usable_row_filter([], None, False)), options.intercept
    )
    if window:
        observed = observed.map(_with_known_chunks)
        shape = np.broadcast_shapes(*(column.values.shape for column in observed.columns))
        labels = axis_layout(observed, shape, axis, spec.dims, per_row=True).labels(axis)
        window = read_times(spec, observed, axis, labels)
    others = Inputs(on=window.on if window else inputs.on, counts=inputs.counts, **inputs.keys)
    arrays = [column.values for column in observed.columns if is_dask(column.values)]
    check_order(arrays, len(arrays) < len(observed.columns) or bool(others.given()))
    columns, chunks = _chunk_alike([column.unlabelled() for column in observed.columns], axis)
    sizes = [sum(own) for own in chunks]
    is_lazy = is_lazy_cube(spec) and all(size > 0 for size in sizes)
    if is_lazy:  # The caller may change an array before the tasks run.
        columns, (others, window) = [*map(copy_if_in_memory, columns)], deepcopy((others, window))

    block_spec = spec._replace(
        inputs=others,
        options=for_workers(options),
        axis=axis,
        window=window,
        dims=spec.dims and Dimensions(spec.dims.names, {}) if spec.has_no_x else None,
        factors=factors,
        may_keep_rows=bool(np.prod(sizes, dtype=float) <= MOST_KEPT_ROWS),
    )
    fit = partial(_fit_block, block_spec, len(observed.xs))
    splitter = TileSplitter(columns, chunks, axis)

    def per_fit_axis(items: Sequence[Item], of_rows: Item) -> list[Item]:
        """Turn an item for each axis of the input into an item for each axis of the fits."""
        before, after = items[:axis], items[axis + 1 :]
        if window:
            return [*before, of_rows, *after]
        return [*before, *after] if inputs.by is None else [of_rows, *before, *after]

    fit_axes = per_fit_axis(range(len(chunks)), axis)

    def per_input_axis(items: Sequence[int], default: int) -> Index:
        """Turn an item for each axis of the fits into an item for each axis of the input."""
        given = dict(zip(fit_axes, items, strict=True))
        return tuple(given.get(k, default) for k in range(len(chunks)))

    def task(index: Index) -> Any:
        index = per_input_axis(index, 0)
        return splitter.task(partial(_fit_named_block, index, fit), index)

    blocks = object_tiles("fit", task, per_fit_axis(chunks, [1]), splitter.sources)

    def layout_for(block_layout: Layout, shape: Sequence[int]) -> Layout:
        layout = axis_layout(observed, shape, axis, spec.dims, per_row=bool(window))
        return layout if block_layout.keys is None else layout.with_groups_of(block_layout)

    def gather(progress: bool) -> Any:
        """Compute every block, and join their fits into one result."""
        count = np.prod(per_fit_axis(sizes, sizes[axis] if window else 1), dtype=float)
        check_memory(int(np.nan_to_num(count)), _least_bytes(spec.model, len(observed.xs)))
        parts = compute(list(blocks.to_delayed().flat), list, progress)
        solved, terms, errors, _ = zip(*parts, strict=True)
        fits = join_blocks(np.fromiter(solved, object).reshape(blocks.shape))
        layout = layout_for(fits.layout, per_input_axis(fits.shape, fits.layout.rows or 0))
        fits = fits.with_attributes(layout=layout, workers=options.workers)
        robust = errors[0] and join_blocks(np.fromiter(errors, object).reshape(blocks.shape))
        return as_result(Fitted(fits, terms[0], robust and robust.with_attributes(layout=layout)))

    if not is_lazy:
        return gather(spec.progress)
    sample = as_result(fit([sample_of(column, axis, sizes[axis]) for column in columns]))
    fit_chunks = per_fit_axis(chunks, (sizes[axis] if window else len(sample),))
    results = map_tiles("result", as_result, blocks, blocks.chunks, object)
    layout = layout_for(sample._layout, sizes)
    return lazy_result(LazyPlan(results, fit_chunks, sizes[axis], layout, sample, gather))


def _fit_block(spec: FitSpec, predictors: int, columns: Sequence[Column]) -> Fitted:
    """Fit one computed block, whose columns are the predictors, then y and any weights."""
    observed = _convert(Observations(columns[:predictors], *columns[predictors:]))
    return run_pipeline(MemorySource(prepare(spec, observed)))


def _fit_named_block(
    index: Index, fit: Callable[[Sequence[Column]], Fitted], columns: Sequence[Column]
) -> Fitted:
    """Fit one block, and add its index to any error."""
    with naming(f"block {index}"):
        return fit(columns)


def _least_bytes(model: Model, predictors: int) -> int:
    """Return the least memory that one solved fit can take."""
    return BYTES_PER_LINE if model.kind == "line" else 24 * (model.degree or predictors) + 88


def _convert(observed: Observations) -> Observations:
    return observed.map(lambda column: as_column(column, column.name))


def _with_known_chunks(column: Column) -> Column:
    return column.viewed(with_known_chunks) if is_dask(column.values) else column


def _read_lazily(spec: FitSpec) -> tuple[Observations, int]:
    """Return the variables with one number of dimensions, and the axis counted from 0.

    Dask arrays are not computed. Lengths are checked block by block, since some are not yet known.
    """
    observed = read_observations(spec, unwrap)
    observed = observed.map(lambda c: c if is_dask(c.values) else as_column(c, c.name))
    widest, axis = widest_of(observed), as_integer("axis", spec.axis)
    ndim = widest.values.ndim
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis is {axis}, but the input has {ndim} dimensions")
    axis %= ndim
    if not spec.model.is_multiple:
        check_one_x(observed.xs[0], observed.y, axis)
    keys = [own for role, key in spec.inputs.keys.items() for own in key_labels(key, role)]
    check_labels([*observed.columns, *keys], axis)

    def with_all_axes(column: Column) -> Column:
        if column.values.ndim == 1:
            return orient(column, widest, axis)
        return column.viewed(lambda a: a[(None,) * (ndim - a.ndim)])

    return observed.map(with_all_axes), axis


def _chunk_alike(columns: list[Column], axis: int) -> tuple[list[Column], list[Sequence[int]]]:
    """Return the columns, and the chunks along each axis that they are all to be cut into.

    Chunks of unknown size stay unknown, unless other columns must be cut to match them.
    """
    for k in range(columns[0].values.ndim):
        spanning: list[Any] = [c.values for c in columns if c.values.shape[k] != 1]
        counts = {a.numblocks[k] if np.isnan(a.shape[k]) else None for a in spanning}
        if k != axis and len(counts) > 1:
            columns = [*map(_with_known_chunks, columns)]
    sizes = list(zip(*(column.values.shape for column in columns), strict=True))
    known = [{n for n in own if n != 1 and not np.isnan(n)} for own in sizes]
    if any(len(own) > 1 for own in known):
        shapes = ", ".join(f"{column.name} {column.values.shape}" for column in columns)
        raise ValueError(f"these shapes do not broadcast together: {shapes}")
    arrays: list[Any] = [column.values for column in columns if is_dask(column.values)]
    largest = max(reversed(arrays), key=lambda a: np.prod(np.nan_to_num(a.shape, nan=2**40)))
    if largest.numblocks[axis] > 1 and not np.isnan(largest.shape).any():
        wanted = {k: -1 if k == axis else "auto" for k in range(largest.ndim)}
        largest = largest.rechunk(wanted, block_size_limit=block_limit(largest))
    chunks = [
        next((a.chunks[k] for a in (largest, *arrays) if a.shape[k] != 1), (max(own, default=1),))
        for k, own in enumerate(known)
    ]
    return columns, chunks
