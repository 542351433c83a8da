"""Dask arrays that have a task for each tile, and the pieces of columns that those are given."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from .._base.extras import require
from .column import Column
from .containers import is_dask
from .convert import as_column, holding

_SMALLEST_BLOCK = 1 << 23  # bytes; with less, Dask's own work outweighs the fits

Chunks = Sequence[Sequence[int]]
Place = tuple[int, ...]  # of a tile


def tiled(
    name: str, task: Callable[[Place], Any], chunks: Chunks, sources: Sequence[Any], dtype: Any
) -> Any:
    """`task` gives a function, and the keys of the blocks of `sources` that it takes."""
    graphs, arrays = (require(f"dask.{part}", "a cube") for part in ("highlevelgraph", "array"))
    name = f"fastreg-{name}-{uuid4().hex}"
    layer = {(name, *place): task(place) for place in np.ndindex(*map(len, chunks))}
    graph = graphs.HighLevelGraph.from_collections(name, layer, sources)
    return arrays.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def of_objects(name: str, task: Callable[[Place], Any], chunks: Chunks, sources: Any) -> Any:
    """Each tile is one object, which stands for that chunk."""
    return tiled(name, task, [(1,) * len(own) for own in chunks], sources, object)


def taken(name: str, take: Callable[[Any], Any], objects: Any, chunks: Chunks, dtype: Any) -> Any:
    """An array from each object. It may have more dimensions, each in one chunk."""
    return tiled(
        name, lambda place: (take, (objects.name, *place[: objects.ndim])), chunks, [objects], dtype
    )


def rechunked(column: Column, chunks: Chunks) -> Column:
    """Along each dimension that it spans, and whose chunks are known."""
    array: Any = column.values
    cuts = {k: own for k, own in enumerate(chunks) if array.shape[k] == sum(own)}
    if not (cuts and is_dask(array)):
        return column
    return column._replace(values=array.rechunk(cuts, block_size_limit=block_limit(array)))


def block_limit(array: Any) -> int:
    """In bytes: that of its own blocks, which its owner has sized for the workers' memory."""
    size = np.prod(np.nan_to_num(array.chunksize)) * array.dtype.itemsize
    return max(int(size), _SMALLEST_BLOCK)


class Cutter:
    """Of columns that broadcast together. Along `axis` they stay whole, in any number of blocks."""

    def __init__(self, columns: Sequence[Column], chunks: Chunks, axis: int | None = None) -> None:
        self.columns, self._axis = [rechunked(column, chunks) for column in columns], axis
        self.sources = [column.values for column in self.columns if is_dask(column.values)]
        self._ends = [np.cumsum([0, *own]) for own in chunks]
        self._pieces: dict[Any, Column] = {}  # tasks that share one object have it sent once

    def slices(self, place: Place) -> list[slice]:
        return [slice(*own[j : j + 2]) for j, own in zip(place, self._ends, strict=True)]

    def task(self, function: Callable[..., Any], place: Place, *keys: Any) -> Any:
        """The function is given the tile's columns, and then what the keys stand for."""
        columns, blocks = zip(*(self._piece(column, place) for column in self.columns), strict=True)
        return partial(_with_blocks, function, columns, self._axis), list(blocks), *keys

    def _piece(self, column: Column, place: Place) -> tuple[Column, list[Any]]:
        array: Any = column.values
        is_whole = [k == self._axis or n == 1 for k, n in enumerate(array.shape)]
        first = tuple(0 if whole else j for j, whole in zip(place, is_whole, strict=True))
        if not is_dask(array):
            cuts = zip(self.slices(place), is_whole, strict=True)
            index = (*(slice(None) if whole else cut for cut, whole in cuts), ...)
            piece = column.viewed(lambda a: a[index])
            return self._pieces.setdefault((id(column), first), piece), []
        count = 1 if self._axis is None else array.numblocks[self._axis]
        keys = [
            (array.name, *(step if k == self._axis else j for k, j in enumerate(first)))
            for step in range(count)
        ]
        return column._replace(values=np.empty(0)), keys


def _with_blocks(function: Any, columns: Any, axis: Any, blocks: Any, *others: Any) -> Any:
    def whole(column: Column, parts: list[Any]) -> Column:
        join = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
        return holding(column, join(parts, axis) if parts[1:] else parts[0]) if parts else column

    return function([*map(whole, columns, blocks)], *others)


def sample_of(column: Column, axis: int | None = None, rows: int = 1) -> Column:
    """Its first value, or its first series of so many rows. Those in Dask are masked ones."""
    if not is_dask(column.values):
        index = [slice(None if k == axis else 1) for k in range(column.values.ndim)]
        return column.viewed(lambda a: a[(*index, ...)])
    shape = [rows if k == axis else 1 for k in range(column.values.ndim)]
    ones = np.ones(shape, np.int8).astype(column.values.dtype)
    return as_column(column._replace(values=ones, mask=np.ones(shape, bool), mask_omits=True), "")


def detached(column: Column) -> Column:
    """For a task that runs later, when the caller may have changed the array."""
    return column if is_dask(column.values) else column.viewed(np.array)
