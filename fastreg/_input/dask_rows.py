"""Pairs the rows of Dask collections: in one graph, and only where their order is known."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._base.extras import require
from .column import Column
from .containers import is_dask, is_dask_frame, is_dict_or_dataset, is_xarray, library_of
from .door import holding, unwrap
from .keys import key_parts
from .lazy import dask_within, holds_dask
from .names import KEY_ROLES, ROLES, keys_in

dask = require("dask", "fitting a Dask collection", "dask")

# The first tasks of a dataframe's shuffle, which leaves rows in another order on every run.
_SHUFFLING_TASK = re.compile(r"shuffle-(transfer|partition)|hash-join-transfer|group-\w*shuffle")
_UNKNOWN_ORDER = (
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
        raise ValueError(_UNKNOWN_ORDER.format("they do not all come from one shuffle or merge"))


def _packed(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _packed_by_index(*pieces: Any) -> tuple[Any, ...]:
    index = getattr(pieces[0], "index", pieces[0])
    if not (index.is_unique and all(index.equals(getattr(p, "index", p)) for p in pieces)):
        raise ValueError(_UNKNOWN_ORDER.format("their indexes differ, or repeat a label"))
    return pieces


def _frame_parts(frames: Sequence[Any]) -> list[Any]:
    """For each partition, a tuple of the frames' pieces. Dask plans them as one query."""
    are_co_aligned = require("dask.dataframe.dask_expr._expr", "a Dask frame").are_co_aligned
    first, is_one_frame = frames[0], are_co_aligned(*(frame.expr for frame in frames))
    is_divided_alike = first.known_divisions and all(f.divisions == first.divisions for f in frames)
    if len({f.npartitions for f in frames}) > 1 or not (is_one_frame or is_divided_alike):
        raise ValueError(_UNKNOWN_ORDER.format("they are not columns of one frame"))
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
    parts, blocks = dask.compute(_frame_parts(frames) if frames else [], arrays)
    whole = {False: iter(blocks), True: map(_concatenated, zip(*parts, strict=True))}
    return _mapped(  # type: ignore[no-any-return]
        lambda leaf: _refilled(leaf, next(whole[is_dask_frame(dask_within(leaf))])), tuple(inputs)
    )


def _has_rows(value: Any) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _concatenated(pieces: Sequence[Any]) -> Any:
    return sys.modules["dask.dataframe.methods"].concat(list(pieces))


def blocks_of(arrays: Sequence[Any]) -> list[Any]:
    """Optimised one by one, each array would get its own copy of the tasks that they share."""
    return [array.to_delayed(optimize_graph=len(arrays) == 1) for array in arrays]


def with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def row_parts(inputs: Sequence[Any]) -> tuple[Callable[..., Sequence[Any]], list[Sequence[Any]]]:
    """A function that makes some rows of the inputs, and its arguments for each part."""
    keys = {r: key_parts(own, r) for r, own in keys_in(inputs).items() if not is_dask_frame(own)}
    inputs = [keys.get(role, value) for role, value in zip(ROLES, inputs, strict=False)]
    nests = [_nest(role, value) for role, value in zip(ROLES, inputs, strict=False)]
    leaves = [leaf for _, own in nests for leaf in own]
    rebuild = partial(_rebuilt, [keys for keys, _ in nests])
    if not any(map(is_dask_frame, leaves)):
        return _array_parts(rebuild, leaves)
    if not all(map(is_dask_frame, leaves)):
        raise ValueError(_UNKNOWN_ORDER.format("only some are Dask Series or frames"))
    return rebuild, [[part] for part in _frame_parts(leaves)]


def _nest(role: str, value: Any) -> tuple[Any, list[Any]]:
    """How an input is made of columns (their names, their number or ...), and those columns."""
    if value is None:
        return None, []
    if is_dict_or_dataset(value):
        return list(value), [_opened(part, f"{role}[{key!r}]") for key, part in value.items()]
    if role in KEY_ROLES and type(value) is list:
        return len(value), [_opened(part, role) for part in value]
    return ..., [_opened(value, role)]


def _opened(value: Any, name: str) -> Any:
    return unwrap(value, name) if holds_dask(value) and not is_dask_frame(value) else value


def _rebuilt(nests: Sequence[Any], pieces: Sequence[Any]) -> list[Any]:
    given = iter(pieces)

    def one(nest: Any) -> Any:
        if isinstance(nest, list):
            return {key: next(given) for key in nest}
        if isinstance(nest, int):
            return [next(given) for _ in range(nest)]
        return nest and next(given)

    return list(map(one, nests))


def _array_parts(rebuild: Any, leaves: list[Any]) -> tuple[Any, list[Sequence[Any]]]:
    lazy = [k for k, leaf in enumerate(leaves) if holds_dask(leaf)]
    arrays = [leaves[k].values for k in lazy]
    check_order(arrays, len(lazy) < len(leaves))
    for k in lazy:
        if not leaves[k].values.ndim:
            raise TypeError(f"{leaves[k].name} must be an array or a sequence, not a single value")
    is_uncounted = all(np.isnan(array.shape[0]) for array in arrays) and len(lazy) == len(leaves)
    if is_uncounted and len({array.numblocks[0] for array in arrays}) == 1:
        across, spans = {}, [slice(None)] * arrays[0].numblocks[0]
    else:
        arrays = list(map(with_known_chunks, arrays))
        in_memory = (leaf for k, leaf in enumerate(leaves) if k not in lazy)
        for other in (*arrays, *in_memory):
            if (rows := len(other.values if type(other) is Column else other)) != len(arrays[0]):
                raise ValueError(f"the arrays' rows do not match: {len(arrays[0])} and {rows}")
        across = {0: arrays[0].chunks[0]}
        spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *across[0]]).tolist())]
    chunks = [dict.fromkeys(range(1, array.ndim), -1) | across for array in arrays]
    arrays = [a.rechunk(own) if own else a for a, own in zip(arrays, chunks, strict=True)]
    blocks = [own.ravel() for own in blocks_of(arrays)]
    for k in lazy:
        leaves[k] = leaves[k]._replace(values=np.empty(0))
    parts: list[Sequence[Any]] = [
        [Opaque([_some_rows(leaf, span) for leaf in leaves]), *(own[j] for own in blocks)]
        for j, span in enumerate(spans)
    ]
    return partial(_with_blocks, rebuild, lazy), parts


class Opaque:
    """An argument of a task that Dask does not look inside."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _some_rows(value: Any, span: slice) -> Any:
    if type(value) is Column:
        labels = None if value.row_labels is None else value.row_labels[span]
        return value.viewed(lambda a: a[span])._replace(row_labels=labels)
    return (
        value.iloc[span]
        if library_of(value) == "pandas" and hasattr(value, "iloc")
        else value[span]
    )


def _with_blocks(rebuild: Any, lazy: list[int], leaves: Opaque, *blocks: Any) -> Any:
    filled = {k: holding(leaves.value[k], block) for k, block in zip(lazy, blocks, strict=True)}
    return rebuild([filled.get(k, leaf) for k, leaf in enumerate(leaves.value)])
