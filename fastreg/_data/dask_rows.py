"""Pairs the rows of Dask collections: in one graph, and only where their order is known."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.extras import require
from .column import Column
from .containers import is_dask, is_dask_frame, is_dict_or_dataset, is_xarray
from .convert import holding
from .lazy import dask_within, holds_dask

dask = require("dask", "fitting a Dask collection", "dask")

# The first tasks of a dataframe's shuffle, which leaves rows in another order on every run.
_SHUFFLING_TASK = re.compile(r"shuffle-(transfer|partition)|hash-join-transfer|group-\w*shuffle")
UNKNOWN_ORDER = (
    "the rows of these arguments are not known to be in the same order: {}. Put them in one Dask "
    "DataFrame, and pass its columns as they are or as data=; or compute that frame first"
)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nesting, with `function` applied to whatever wraps or is a Dask collection."""
    if not holds_dask(value):
        return value
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, item) for item in value)
    if is_dict_or_dataset(value):
        return {name: _mapped(function, item) for name, item in value.items()}
    return function(value)


def _leaves(value: Any) -> Iterator[Any]:
    if is_dict_or_dataset(value):
        value = list(value.values())
    elif not (type(value) in (list, tuple) and holds_dask(value)):
        yield value
        return
    for item in value:
        yield from _leaves(item)


def _refilled(wrapper: Any, values: Any) -> Any:
    if is_dask(wrapper):
        return values
    if type(wrapper) is Column:
        return holding(wrapper, values)
    if is_xarray(wrapper):
        return wrapper.copy(deep=False, data=_refilled(wrapper.data, values))
    return type(wrapper)(values, wrapper.units)


def _shuffles(collection: Any) -> frozenset[str]:
    if is_dask_frame(collection):
        return _shuffles_in(collection.optimize(fuse=False).expr)
    layers = getattr(collection.dask, "layers", {}).values()
    keys = (key for layer in layers if layer.is_materialized() for key in layer)
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return frozenset(filter(_SHUFFLING_TASK.search, names))


def _shuffles_in(expression: Any) -> frozenset[str]:
    steps = expression.walk()
    return frozenset(s._name for s in steps if re.search("Shuffle|HashJoin", type(s).__name__))


def check_order(collections: Sequence[Any], faces_rows: bool) -> None:
    """For collections that were planned apart, and perhaps rows in memory."""
    if len(collections) + faces_rows < 2:
        return
    shuffles = {*map(_shuffles, collections), *[frozenset()] * faces_rows}
    if len(shuffles) > 1:
        raise ValueError(UNKNOWN_ORDER.format("they do not all come from one shuffle or merge"))


def _packed(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _packed_by_index(*pieces: Any) -> tuple[Any, ...]:
    index = getattr(pieces[0], "index", pieces[0])
    if not (index.is_unique and all(index.equals(getattr(p, "index", p)) for p in pieces)):
        raise ValueError(UNKNOWN_ORDER.format("their indexes differ, or repeat a label"))
    return pieces


def frame_parts(frames: Sequence[Any]) -> list[Any]:
    """For each partition, a tuple of the frames' pieces. Dask plans them as one query."""
    are_co_aligned = require("dask.dataframe.dask_expr._expr", "a Dask frame").are_co_aligned
    first, is_one_frame = frames[0], are_co_aligned(*(frame.expr for frame in frames))
    is_divided_alike = first.known_divisions and all(f.divisions == first.divisions for f in frames)
    if len({f.npartitions for f in frames}) > 1 or not (is_one_frame or is_divided_alike):
        raise ValueError(UNKNOWN_ORDER.format("they are not columns of one frame"))
    packed = sys.modules["dask.dataframe"].map_partitions(
        _packed if is_one_frame else _packed_by_index,
        *frames,
        meta=(None, object),
        enforce_metadata=False,
        transform_divisions=False,
    )
    # The optimiser reads only the columns that are needed, but may give each argument a read or a
    # shuffle of its own. Without it they share everything.
    parts = packed.optimize(fuse=False).expr.dependencies()
    is_shared = (
        len({(part.npartitions, _shuffles_in(part), _reads_in(part)) for part in parts}) == 1
    )
    is_whole = {part.npartitions for part in parts} == {first.npartitions}
    return list(packed.to_delayed(optimize_graph=is_shared if is_one_frame else is_whole))


def _reads_in(expression: Any) -> frozenset[str]:
    return frozenset(step._name for step in expression.walk() if not step.dependencies())


def computed_together(inputs: Sequence[Any], faces_rows: bool) -> Sequence[Any]:
    leaves = [leaf for value in inputs for leaf in _leaves(value)]
    collections = [found for found in map(dask_within, leaves) if found is not None]
    faces_rows |= any(dask_within(leaf) is None and _has_rows(leaf) for leaf in leaves)
    frames, arrays = (
        [c for c in collections if is_dask_frame(c) == kind] for kind in (True, False)
    )
    check_order([*frames[:1], *(array for array in arrays if array.ndim)], faces_rows)
    parts, blocks = dask.compute(frame_parts(frames) if frames else [], arrays)
    whole = {False: iter(blocks), True: map(_concatenated, zip(*parts, strict=True))}
    return _mapped(  # type: ignore[no-any-return]
        lambda leaf: _refilled(leaf, next(whole[is_dask_frame(dask_within(leaf))])), tuple(inputs)
    )


def _has_rows(value: Any) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _concatenated(pieces: Sequence[Any]) -> Any:
    return sys.modules["dask.dataframe.methods"].concat(list(pieces))


def with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
