"""Dask's collections, whose rows are paired only in one graph, and only if their order is known."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.extras import require
from ..column import Column, Read
from . import is_dask_frame
from .base import Adapter

dask = require("dask", "fitting a Dask collection", "dask")

# The first tasks of a dataframe's shuffle, which leaves rows in another order on every run.
_SHUFFLING_TASK = re.compile(r"shuffle-(transfer|partition)|hash-join-transfer|group-\w*shuffle")
UNKNOWN_ORDER = (
    "the rows of these arguments are not known to be in the same order: {}. Put them in one Dask "
    "DataFrame, and pass its columns as they are or as data=; or compute that frame first"
)


def adapter_for(kind: type) -> Adapter | None:
    """Return the adapter for a type of Dask collection."""
    return DaskArrayAdapter() if hasattr(kind, "chunks") else DaskFrameAdapter()


class DaskArrayAdapter(Adapter):
    """Reads a Dask array without computing it."""

    is_dask = True

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column:
        return Column(name, value)


class DaskFrameAdapter(Adapter):
    """Reads a Dask DataFrame or Series, by computing it."""

    is_dask = is_dask_frame = True

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column:
        return unwrap(value.compute(), name)


def compute_together(collections: Sequence[Any], pairs_with_memory: bool) -> list[Any]:
    """Compute collections in one graph, and return each one's NumPy or pandas result.

    `pairs_with_memory` says that their rows will be paired with rows that are in memory already.
    """
    frames = [collection for collection in collections if is_dask_frame(collection)]
    arrays = [collection for collection in collections if not is_dask_frame(collection)]
    check_order([*frames[:1], *(array for array in arrays if array.ndim)], pairs_with_memory)
    partitions, blocks = dask.compute(frame_parts(frames) if frames else [], arrays)
    whole_frames, whole_arrays = map(_concatenate, zip(*partitions, strict=True)), iter(blocks)
    return [next(whole_frames if is_dask_frame(c) else whole_arrays) for c in collections]


def _concatenate(partitions: Sequence[Any]) -> Any:
    return sys.modules["dask.dataframe.methods"].concat(list(partitions))


def check_order(collections: Sequence[Any], pairs_with_memory: bool) -> None:
    """Raise unless collections that were planned apart have all passed through the same shuffles.

    `pairs_with_memory` says that they will be paired with rows in memory, which were not shuffled.
    """
    if len(collections) < (1 if pairs_with_memory else 2):
        return
    shuffles = set(map(_shuffles, collections))
    if pairs_with_memory:
        shuffles.add(frozenset())
    if len(shuffles) > 1:
        raise ValueError(UNKNOWN_ORDER.format("they do not all come from one shuffle or merge"))


def _shuffles(collection: Any) -> frozenset[str]:
    """Return the names of the steps in a collection's graph that reorder rows unpredictably."""
    if is_dask_frame(collection):
        return _shuffles_in(collection.optimize(fuse=False).expr)
    layers = getattr(collection.dask, "layers", {}).values()
    keys = (key for layer in layers if layer.is_materialized() for key in layer)
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return frozenset(filter(_SHUFFLING_TASK.search, names))


def _shuffles_in(expression: Any) -> frozenset[str]:
    steps = expression.walk()
    return frozenset(s._name for s in steps if re.search("Shuffle|HashJoin", type(s).__name__))


def _reads_in(expression: Any) -> frozenset[str]:
    return frozenset(step._name for step in expression.walk() if not step.dependencies())


def frame_parts(frames: Sequence[Any]) -> list[Any]:
    """Return, for each partition, a delayed tuple of every frame's rows in it.

    Dask plans the frames as one query.
    """
    are_co_aligned = require("dask.dataframe.dask_expr._expr", "a Dask frame").are_co_aligned
    first, is_one_frame = frames[0], are_co_aligned(*(frame.expr for frame in frames))
    is_divided_alike = first.known_divisions and all(f.divisions == first.divisions for f in frames)
    if len({f.npartitions for f in frames}) > 1 or not (is_one_frame or is_divided_alike):
        raise ValueError(UNKNOWN_ORDER.format("they are not columns of one frame"))
    packed = sys.modules["dask.dataframe"].map_partitions(
        _pack if is_one_frame else _pack_by_index,
        *frames,
        meta=(None, object),
        enforce_metadata=False,
        transform_divisions=False,
    )
    # The optimiser reads only the columns that are needed, but may give each argument a read or a
    # shuffle of its own. Without it they share everything.
    parts = packed.optimize(fuse=False).expr.dependencies()
    if is_one_frame:
        plans = {(part.npartitions, _shuffles_in(part), _reads_in(part)) for part in parts}
        may_optimize = len(plans) == 1
    else:
        may_optimize = {part.npartitions for part in parts} == {first.npartitions}
    return list(packed.to_delayed(optimize_graph=may_optimize))


def _pack(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _pack_by_index(*partitions: Any) -> tuple[Any, ...]:
    index = getattr(partitions[0], "index", partitions[0])
    if not (index.is_unique and all(index.equals(getattr(p, "index", p)) for p in partitions)):
        raise ValueError(UNKNOWN_ORDER.format("their indexes differ, or repeat a label"))
    return partitions


def with_known_chunks(array: Any) -> Any:
    """Return a Dask array whose chunks have known sizes, which are computed if need be."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
