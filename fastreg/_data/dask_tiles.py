"""Builds Dask arrays that have one task for each tile, and gives each task its part of a column.

A tile is the part of the input that one task reads. It may cover several of the input's blocks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike

from .._base.extras import require
from .adapters import is_dask
from .column import Column
from .convert import as_column, with_block

_SMALLEST_BLOCK = 1 << 23  # bytes; with less, Dask's own work outweighs the fits

Chunks = Sequence[Sequence[int]]  # the tiles' lengths along each dimension
TileIndex = tuple[int, ...]
Task = tuple[Any, ...]  # a function, then its arguments or the keys of the blocks that it takes
DaskArray = Any


def _tile_array(
    name: str,
    task: Callable[[TileIndex], Task],
    chunks: Chunks,
    sources: Sequence[DaskArray],
    dtype: DTypeLike,
) -> DaskArray:
    """Return the array with these chunks, each of which is the result of that tile's task."""
    graphs, arrays = (require(f"dask.{part}", "a cube") for part in ("highlevelgraph", "array"))
    name = f"fastreg-{name}-{uuid4().hex}"
    layer = {(name, *tile): task(tile) for tile in np.ndindex(*map(len, chunks))}
    graph = graphs.HighLevelGraph.from_collections(name, layer, sources)
    return arrays.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def object_tiles(
    name: str, task: Callable[[TileIndex], Task], chunks: Chunks, sources: Sequence[DaskArray]
) -> DaskArray:
    """Return an array with one object for each tile, made by that tile's task from `sources`."""
    return _tile_array(name, task, [(1,) * len(own) for own in chunks], sources, object)


def map_tiles(
    name: str, take: Callable[[Any], Any], objects: DaskArray, chunks: Chunks, dtype: DTypeLike
) -> DaskArray:
    """Return the array whose blocks `take` makes from the objects of `object_tiles`.

    It may have more dimensions than `objects`, each in one chunk.
    """

    def task(tile: TileIndex) -> Task:
        return take, (objects.name, *tile[: objects.ndim])

    return _tile_array(name, task, chunks, [objects], dtype)


def block_limit(array: DaskArray) -> int:
    """Return the most bytes for a new block. The array's own blocks are known to fit."""
    size = np.prod(np.nan_to_num(array.chunksize)) * array.dtype.itemsize
    return max(int(size), _SMALLEST_BLOCK)


def _rechunk(column: Column, chunks: Chunks) -> Column:
    """Rechunk a Dask column along each dimension that it spans, and whose chunks are known."""
    array: DaskArray = column.values
    cuts = {k: own for k, own in enumerate(chunks) if array.shape[k] == sum(own)}
    if not (cuts and is_dask(array)):
        return column
    return column.with_values(array.rechunk(cuts, block_size_limit=block_limit(array)))


class TileSplitter:
    """Splits columns that broadcast together into tiles, whether they are in Dask or in memory.

    Each tile has the whole of `axis`, which may be in any number of blocks.
    """

    def __init__(self, columns: Sequence[Column], chunks: Chunks, axis: int | None = None) -> None:
        self.columns = [_rechunk(column, chunks) for column in columns]
        self.sources = [column.values for column in self.columns if is_dask(column.values)]
        self._axis = axis
        self._ends = [np.cumsum([0, *own]) for own in chunks]
        # Tasks that share one object have it sent to a worker once.
        self._shared: dict[tuple[int, TileIndex], Column] = {}

    def slices(self, tile: TileIndex) -> list[slice]:
        """Return the range that a tile covers along each dimension."""
        return [slice(*own[j : j + 2]) for j, own in zip(tile, self._ends, strict=True)]

    def task(self, function: Callable[..., Any], tile: TileIndex, *keys: Any) -> Task:
        """Return a task that calls `function` with a tile's columns, then the results of `keys`."""
        columns, blocks = zip(*(self._part(column, tile) for column in self.columns), strict=True)
        return partial(_call_with_blocks, function, columns, self._axis), list(blocks), *keys

    def _part(self, column: Column, tile: TileIndex) -> tuple[Column, list[tuple[Any, ...]]]:
        """Return a tile of a column in memory, or else an empty column and its blocks' keys."""
        array: DaskArray = column.values
        is_whole = [k == self._axis or n == 1 for k, n in enumerate(array.shape)]
        first = tuple(0 if whole else j for j, whole in zip(tile, is_whole, strict=True))
        if not is_dask(array):
            cuts = zip(self.slices(tile), is_whole, strict=True)
            index = (*(slice(None) if whole else cut for cut, whole in cuts), ...)
            part = column.viewed(lambda a: a[index])
            return self._shared.setdefault((id(column), first), part), []
        count = 1 if self._axis is None else array.numblocks[self._axis]
        keys = [
            (array.name, *(step if k == self._axis else j for k, j in enumerate(first)))
            for step in range(count)
        ]
        return column.with_values(np.empty(0)), keys


def _call_with_blocks(
    function: Callable[..., Any],
    columns: Sequence[Column],
    axis: int | None,
    blocks: Sequence[list[Any]],
    *others: Any,
) -> Any:
    """Call `function` with the columns, each filled with its computed blocks if it has any."""

    def fill(column: Column, own: list[Any]) -> Column:
        if not own:
            return column
        if len(own) == 1:
            return with_block(column, own[0])
        join = np.ma.concatenate if any(map(np.ma.isMaskedArray, own)) else np.concatenate
        return with_block(column, join(own, axis))

    return function([*map(fill, columns, blocks)], *others)


def sample_of(column: Column, axis: int | None = None, rows: int = 1) -> Column:
    """Return a column's first value, or its first series along `axis`, without computing.

    For a column in Dask, return `rows` masked values of its type instead.
    """
    if not is_dask(column.values):
        index = [slice(None if k == axis else 1) for k in range(column.values.ndim)]
        return column.viewed(lambda a: a[(*index, ...)])
    shape = [rows if k == axis else 1 for k in range(column.values.ndim)]
    ones = np.ones(shape, np.int8).astype(column.values.dtype)
    return as_column(column._replace(values=ones, mask=np.ones(shape, bool), mask_omits=True), "")


def copy_if_in_memory(column: Column) -> Column:
    """Return a column that a later task can rely on, even if the user changes the array."""
    return column if is_dask(column.values) else column.viewed(np.array)
