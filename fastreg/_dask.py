"""Dask collections: each part is summarised where it lies, and only summaries travel."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np

from ._columns import Column, as_columns
from ._data import resolve
from ._dimensions import Dimensions
from ._extras import require
from ._layout import layout_of
from ._lazy import Summarise, is_dask, needed_columns
from ._line_fit import LineFit
from ._options import Options, as_integer
from ._table import joined

dask = require("dask", "fitting a Dask collection")
_MERGED_AT_ONCE = 8


@contextmanager
def _naming(place: str) -> Iterator[None]:
    """Rows in a message are counted from the start of their own part."""
    try:
        yield
    except ValueError as error:
        raise type(error)(f"in {place}: {error}") from None


def _summarise_part(task: Callable[..., Any], number: int, *pieces: Any) -> Any:
    with _naming(f"partition {number}"):
        return task(*pieces)


def _of_table(summarise: Summarise, inputs: Sequence[Any], options: Options, table: Any) -> Any:
    return summarise(resolve(table, *inputs), options, 0)


def _of_pieces(summarise: Summarise, options: Options, *pieces: Any) -> Any:
    return summarise(pieces, options, 0)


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


def _as_array(value: Any) -> Any:
    """A Dask array. A Column is an xarray variable that is in memory."""
    array = require("dask.array", "fitting a Dask array", "dask[array]")
    value = value.values if isinstance(value, Column) else value
    return value if is_dask(value) else array.from_array(np.asanyarray(value), chunks=-1)


def _row_parts(inputs: Sequence[Any]) -> list[Sequence[Any]]:
    """For each input, its pieces; the same rows are in the same piece of each."""
    lead = min((value for value in inputs if is_dask(value)), key=lambda v: hasattr(v, "chunks"))
    if not hasattr(lead, "chunks"):
        given = [value for value in inputs if value is not None]
        if not all(hasattr(v, "divisions") and v.npartitions == lead.npartitions for v in given):
            raise ValueError(
                "beside a Dask Series, each argument must be one Series or frame of the same "
                "DataFrame; or pass that as data=, and name its columns"
            )
        return [[None] * lead.npartitions if v is None else v.to_delayed() for v in inputs]

    def pieces(value: Any) -> Any:
        if value is None:
            return [None] * lead.numblocks[0]
        array = _as_array(value)
        is_known = not np.isnan([array.shape[0], lead.shape[0]]).any()
        if array.shape[0] != lead.shape[0] if is_known else array.numblocks[0] != lead.numblocks[0]:
            raise ValueError(f"the arrays' rows do not match: {lead.shape[0]} and {array.shape[0]}")
        chunks = dict.fromkeys(range(1, array.ndim), -1) | ({0: lead.chunks[0]} if is_known else {})
        return list((array.rechunk(chunks) if chunks else array).to_delayed().ravel())

    return list(map(pieces, inputs))


def reduce_collection(
    data: Any, inputs: Sequence[Any], summarise: Summarise, options: Options, progress: bool
) -> Any:
    if data is None:
        task, pieces = partial(_of_pieces, summarise, _on_workers(options)), _row_parts(inputs)
    elif is_dask(data) and hasattr(data, "columns"):
        index = [
            name for name in [data.index.name] if name is not None and name not in data.columns
        ]
        names = [n for n in needed_columns(inputs, [*data.columns, *index]) if n not in index]
        task = partial(_of_table, summarise, inputs, _on_workers(options))
        pieces = [data[names].to_delayed()]
    else:
        raise TypeError(f"data must be a Dask DataFrame here, not {type(data).__name__}")
    summarise_part = dask.delayed(partial(_summarise_part, task))
    parts = [summarise_part(k, *part) for k, part in enumerate(zip(*pieces, strict=True))]
    return _compute(parts, _tree, progress)


def _fit_block(fit_along: Any, axis: int, options: Options, place: Any, *pieces: Any) -> Any:
    with _naming(f"block {place}"):
        return fit_along(as_columns(*pieces), axis, options)


def fit_blocks(
    fit_along: Any,
    inputs: Any,
    axis: Any,
    dims: Dimensions | None,
    options: Options,
    progress: bool,
) -> LineFit:
    """Lines along an axis. Workers first bring each fit's rows together in one block."""
    arrays = [_as_array(value) for value in inputs if value is not None]
    ndim, axis = max(array.ndim for array in arrays), as_integer("axis", axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis is {axis}, but the input has {ndim} dimensions")
    axis %= ndim
    along = tuple(slice(None) if k == axis else None for k in range(ndim))
    arrays = [a[along] if a.ndim == 1 else a[(None,) * (ndim - a.ndim)] for a in arrays]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    lead = max(reversed(arrays), key=lambda array: array.size)
    lead = sys.modules["dask.array"].broadcast_to(lead, shape)
    if lead.numblocks[axis] > 1:
        lead = lead.rechunk({k: -1 if k == axis else "auto" for k in range(ndim)})
    blocks = [
        a.rechunk(
            [c if n == m else -1 for c, n, m in zip(lead.chunks, a.shape, shape, strict=True)]
        ).to_delayed()
        for a in arrays
    ]
    grid = [np.broadcast_to(own, lead.numblocks) for own in blocks]
    fit_block = dask.delayed(partial(_fit_block, fit_along, axis, _on_workers(options)))
    parts = [
        fit_block(place, *(own[place] for own in grid), *[None] * (3 - len(grid)))
        for place in np.ndindex(lead.numblocks)
    ]
    fits = _compute(parts, list, progress)
    tables = (
        np.fromiter((fit._table() for fit in fits), object).reshape(lead.numblocks).squeeze(axis)
    )
    table = joined(tables)._replace(
        layout=layout_of(shape, axis, dims, False), workers=options.workers
    )
    context = fits[0]._context
    x, y = (
        v._replace(label=name or v.label)
        for v, name in zip(context[:2], dims.labels if dims else (None, None), strict=True)
    )
    return LineFit(table, context._replace(x=x, y=y))
