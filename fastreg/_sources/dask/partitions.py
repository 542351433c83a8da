"""To be written."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..._data.column import Column
from ..._data.containers import is_dask_frame, is_dict_or_dataset, library_of
from ..._data.convert import holding, unwrap
from ..._data.dask_rows import UNKNOWN_ORDER, check_order, frame_parts, with_known_chunks
from ..._data.keys import key_parts
from ..._data.lazy import holds_dask
from ..._model.inputs import KEY_ROLES, ROLES, keys_in


def blocks_of(arrays: Sequence[Any]) -> list[Any]:
    """Optimised one by one, each array would get its own copy of the tasks that they share."""
    return [array.to_delayed(optimize_graph=len(arrays) == 1) for array in arrays]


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
        raise ValueError(UNKNOWN_ORDER.format("only some are Dask Series or frames"))
    return rebuild, [[part] for part in frame_parts(leaves)]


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
