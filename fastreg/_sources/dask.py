"""Dask collections: each part is summarised where it lies, and only summaries travel."""

import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from .._base.extras import require
from .._base.options import Options, as_integer
from .._engine.grid import along, check_labels, check_one_x
from .._engine.line_array import joined
from .._input.column import Column
from .._input.containers import is_dask
from .._input.dask_rows import Opaque, blocks_of, check_order, dask, row_parts, with_known_chunks
from .._input.dimensions import Dimensions
from .._input.door import as_column, as_columns, holding, unwrap
from .._input.layout import labelled
from .._input.names import ROLES, needed_columns, resolve
from .._results.line_fit import LineFit
from .driver import Summarise, naming

_MERGED_AT_ONCE = 8


def _summarise_part(
    summarise: Summarise, options: Options, inputs_of: Any, number: int, *pieces: Any
) -> Any:
    with naming(f"partition {number}"):
        return summarise(inputs_of(*pieces), options, 0)


def _of_table(inputs: Sequence[Any], table: Any) -> Any:
    return resolve(table, *inputs)


def _merge(*summaries: Any) -> Any:
    return reduce(lambda total, part: total.merged(part), summaries)


def _on_workers(options: Options) -> Options:
    """Dask already keeps the cores busy."""
    return options._replace(workers=options.workers or 1)


def _compute(parts: list[Any], combine: Callable[[list[Any]], Any], progress: bool) -> Any:
    if not progress:
        return dask.compute(combine(parts))[0]
    tqdm = require("tqdm.auto", "progress=True").tqdm
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if client is None:
        with require("tqdm.dask", "progress=True").TqdmCallback(unit="task"):
            return dask.compute(combine(parts))[0]
    futures = client.compute(parts)
    for _ in tqdm(
        sys.modules["distributed"].as_completed(futures, loop=client.loop),
        total=len(parts),
        unit="part",
    ):
        pass
    with client.as_current():
        return dask.compute(combine([dask.delayed(future) for future in futures]))[0]


def _tree(parts: list[Any]) -> Any:
    while len(parts) > 1:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [dask.delayed(_merge)(*parts[k : k + _MERGED_AT_ONCE]) for k in starts]
    return parts[0]


def reduce_collection(
    data: Any, inputs: Sequence[Any], summarise: Summarise, options: Options, progress: bool
) -> Any:
    if data is None:
        inputs_of, pieces = row_parts(inputs)
    elif hasattr(data, "columns"):
        index = [
            name for name in [data.index.name] if name is not None and name not in data.columns
        ]
        names = [n for n in needed_columns(inputs, [*data.columns, *index]) if n not in index]
        inputs_of, pieces = partial(_of_table, inputs), [[p] for p in data[names].to_delayed()]
    else:
        raise TypeError(f"data must be a Dask DataFrame here, not {type(data).__name__}")
    task = dask.delayed(partial(_summarise_part, summarise, _on_workers(options), inputs_of))
    return _compute([task(k, *part) for k, part in enumerate(pieces)], _tree, progress)


def _fit_block(
    fit_along: Any, axis: int, options: Options, place: Any, columns: Opaque, *blocks: Any
) -> Any:
    """Each column in Dask has a list of blocks, which follow each other along the axis."""

    def whole(column: Column, parts: list[Any]) -> Column:
        is_masked = any(map(np.ma.isMaskedArray, parts))
        join = np.ma.concatenate if is_masked else np.concatenate
        return holding(column, join(parts, axis) if parts[1:] else parts[0]) if parts else column

    with naming(f"block {place}"):
        filled = [*map(whole, columns.value, blocks), None]
        return fit_along(as_columns(*filled[:3]), axis, options)


def _laid(inputs: Any, axis: Any) -> tuple[list[Column], int]:
    """With one number of dimensions. Lengths are checked block by block, as some are unknown."""
    columns = [unwrap(v, role) for v, role in zip(inputs, ROLES, strict=False) if v is not None]
    columns = [c if is_dask(c.values) else as_column(c, c.name) for c in columns]
    ndim, axis = max(column.values.ndim for column in columns), as_integer("axis", axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis is {axis}, but the input has {ndim} dimensions")
    axis %= ndim
    check_one_x(columns[0], columns[1], axis)
    check_labels(columns, axis)
    return [
        along(c, axis, ndim)
        if c.values.ndim == 1
        else c.viewed(lambda a: a[(None,) * (ndim - a.ndim)])
        for c in columns
    ], axis


def _chunked_alike(columns: list[Column], axis: int) -> tuple[list[Column], list[Any]]:
    """And the chunks. Those of unknown size stay so, unless other columns must be cut to match."""
    for k in range(columns[0].values.ndim):
        spanning = [c.values for c in columns if c.values.shape[k] != 1]
        counts = {a.numblocks[k] if np.isnan(a.shape[k]) else None for a in spanning}  # type: ignore[attr-defined]
        if k != axis and len(counts) > 1:
            columns = [c.viewed(with_known_chunks) if is_dask(c.values) else c for c in columns]
    sizes = list(zip(*(column.values.shape for column in columns), strict=True))
    known = [{n for n in own if n != 1 and not np.isnan(n)} for own in sizes]
    if any(len(own) > 1 for own in known):
        shapes = ", ".join(f"{column.name} {column.values.shape}" for column in columns)
        raise ValueError(f"these shapes do not broadcast together: {shapes}")
    arrays: list[Any] = [column.values for column in columns if is_dask(column.values)]
    lead = max(reversed(arrays), key=lambda a: np.prod(np.nan_to_num(a.shape, nan=2**40)))
    if lead.numblocks[axis] > 1 and not np.isnan(lead.shape).any():
        lead = lead.rechunk({k: -1 if k == axis else "auto" for k in range(lead.ndim)})
    chunks = [
        next((a.chunks[k] for a in (lead, *arrays) if a.shape[k] != 1), (max(own, default=1),))
        for k, own in enumerate(known)
    ]

    def rechunked(array: Any) -> Any:
        cuts = {k: own for k, own in enumerate(chunks) if array.shape[k] == sum(own)}
        return array.rechunk(cuts) if cuts else array

    return [c.viewed(rechunked) if is_dask(c.values) else c for c in columns], chunks


def fit_blocks(
    fit_along: Any,
    inputs: Any,
    axis: Any,
    dims: Dimensions | None,
    options: Options,
    progress: bool,
) -> LineFit:
    """Lines along an axis. Workers first bring each fit's rows together in one block."""
    given, axis = _laid(inputs, axis)
    lazy = [k for k, column in enumerate(given) if is_dask(column.values)]
    check_order([given[k].values for k in lazy], len(lazy) < len(given))
    columns, chunks = _chunked_alike([column.unlabelled() for column in given], axis)
    blocks = dict(zip(lazy, blocks_of([columns[k].values for k in lazy]), strict=True))
    ends = [np.cumsum([0, *own]) for own in chunks]

    def arguments(k: int, place: tuple[int, ...]) -> tuple[Column, list[Any]]:
        column = columns[k]
        at = [
            None if j == axis else 0 if n == 1 else place[j]
            for j, n in enumerate(column.values.shape)
        ]
        if k in blocks:
            index = tuple(slice(None) if j is None else j for j in at)
            return column._replace(values=np.empty(0)), list(blocks[k][index])
        cuts = zip(at, ends, column.values.shape, strict=True)
        index = tuple(
            slice(None) if j is None or n == 1 else slice(*own[j : j + 2]) for j, own, n in cuts
        )
        return column.viewed(lambda a: a[index]), []

    grid = [1 if k == axis else len(own) for k, own in enumerate(chunks)]
    fit_block, parts = dask.delayed(partial(_fit_block, fit_along, axis, _on_workers(options))), []
    for place in np.ndindex(*grid):
        templates, pieces = zip(*(arguments(k, place) for k in range(len(columns))), strict=True)
        parts.append(fit_block(place, Opaque(templates), *pieces))
    fits = _compute(parts, list, progress)
    table = joined(np.fromiter((fit._table() for fit in fits), object).reshape(grid).squeeze(axis))
    shape = *table.shape[:axis], table.layout.rows or 0, *table.shape[axis:]
    layout = labelled(given, shape, axis, dims, per_row=False)
    return LineFit(table._replace(layout=layout, workers=options.workers), fits[0]._context)
