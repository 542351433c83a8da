"""Cuts inputs that hold Dask collections into chunks whose rows match across the inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from types import EllipsisType
from typing import Any

import numpy as np

from ..._data.adapters import is_dask_frame, is_dict_or_dataset, library_of
from ..._data.adapters.dask import UNKNOWN_ORDER, check_order, frame_parts, with_known_chunks
from ..._data.column import Column
from ..._data.convert import unwrap, with_block
from ..._data.keys import key_parts
from ..._data.lazy import holds_dask
from ..._model.inputs import KEY_ROLES, Inputs

# How an input is made of columns: a list of their names, their number, `...` for a single column,
# or None if it was not given.
Structure = list[Any] | int | EllipsisType | None
Chunks = list[Sequence[Any]]  # the arguments of each chunk's task


def row_chunks(inputs: Inputs) -> tuple[Callable[..., Inputs], Chunks]:
    """Return a function that builds the inputs of one chunk, and its arguments for each chunk."""
    keys = {
        role: key_parts(own, role) for role, own in inputs.keys.items() if not is_dask_frame(own)
    }
    flattened = [*map(_flatten, Inputs._fields, inputs._replace(**keys))]
    leaves = [leaf for _, own in flattened for leaf in own]
    rebuild = partial(_unflatten, [structure for structure, _ in flattened])
    if not any(map(is_dask_frame, leaves)):
        return _array_chunks(rebuild, leaves)
    if not all(map(is_dask_frame, leaves)):
        raise ValueError(UNKNOWN_ORDER.format("only some are Dask Series or frames"))
    return rebuild, [[part] for part in frame_parts(leaves)]


def _flatten(role: str, value: Any) -> tuple[Structure, list[Any]]:
    """Return how an input is made of columns, and those columns."""
    if value is None:
        return None, []
    if is_dict_or_dataset(value):
        return list(value), [_as_leaf(part, f"{role}[{key!r}]") for key, part in value.items()]
    if role in KEY_ROLES and type(value) is list:
        return len(value), [_as_leaf(part, role) for part in value]
    return ..., [_as_leaf(value, role)]


def _as_leaf(value: Any, name: str) -> Any:
    return unwrap(value, name) if holds_dask(value) and not is_dask_frame(value) else value


def _unflatten(structures: Sequence[Structure], leaves: Sequence[Any]) -> Inputs:
    given = iter(leaves)

    def build(structure: Structure) -> Any:
        if isinstance(structure, list):
            return {key: next(given) for key in structure}
        if isinstance(structure, int):
            return [next(given) for _ in range(structure)]
        return None if structure is None else next(given)

    return Inputs._make(map(build, structures))


def _array_chunks(
    rebuild: Callable[[Sequence[Any]], Inputs], leaves: list[Any]
) -> tuple[Callable[..., Inputs], Chunks]:
    """Cut Dask arrays, and any columns in memory, at the first array's chunks of rows."""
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
    # Optimised one by one, each array would get its own copy of the tasks that they share.
    blocks = [array.to_delayed(optimize_graph=len(arrays) == 1).ravel() for array in arrays]
    for k in lazy:
        leaves[k] = leaves[k]._replace(values=np.empty(0))
    parts: Chunks = [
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
    is_pandas = library_of(value) == "pandas" and hasattr(value, "iloc")
    return value.iloc[span] if is_pandas else value[span]


def _with_blocks(
    rebuild: Callable[[Sequence[Any]], Inputs], lazy: list[int], leaves: Opaque, *blocks: Any
) -> Inputs:
    """Return one chunk's inputs, with its computed blocks in the leaves at the indexes `lazy`."""
    filled = {k: with_block(leaves.value[k], block) for k, block in zip(lazy, blocks, strict=True)}
    return rebuild([filled.get(k, leaf) for k, leaf in enumerate(leaves.value)])
