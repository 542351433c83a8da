"""Dask collections as a source: each chunk of rows is summed where it lies.

The inputs may be several collections, so they are first cut into chunks whose rows match.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from types import EllipsisType
from typing import Any

import numpy as np

from ..._base.extras import require
from ..._base.options import Options
from ..._data.adapters import is_dask_frame, is_dict_or_dataset, library_of
from ..._data.adapters.dask import UNKNOWN_ORDER, check_order, dask, frame_parts, with_known_chunks
from ..._data.column import Column
from ..._data.convert import unwrap, with_block
from ..._data.dask_inputs import holds_dask
from ..._data.keys import key_parts
from ..._engine.problem import Problem
from ..._engine.source import Partial
from ..._model.inputs import KEY_ROLES, Inputs, needed_columns, resolve_names
from ..chunks import ChunkedSource, naming

_MERGED_AT_ONCE = 8

# How an input is made of columns: a list of their names, their number, `...` for a single column,
# or None if it was not given.
Structure = list[Any] | int | EllipsisType | None
Chunks = list[Sequence[Any]]  # the arguments of each chunk's task


class DaskSource(ChunkedSource):
    """The rows of a Dask frame given as `data`, or of inputs that are Dask collections."""

    def reduce(self, function: Callable[[Problem], Partial]) -> Partial:
        data, inputs = self.spec.data, self.spec.inputs
        if data is None:
            inputs_of, chunks = _row_chunks(inputs)
        elif hasattr(data, "columns"):
            inputs_of = partial(resolve_names, inputs=inputs)
            chunks = [[partition] for partition in needed_part(data, inputs).to_delayed()]
        else:
            raise TypeError(f"data must be a Dask DataFrame here, not {type(data).__name__}")
        apply = self.on_chunks(function, for_workers(self.spec.options))
        task = dask.delayed(partial(_apply_to_partition, apply, inputs_of))
        tasks = [task(number, *pieces) for number, pieces in enumerate(chunks)]
        total: Partial = compute(tasks, _merge_in_a_tree, self.spec.progress)
        return total


def needed_part(frame: Any, inputs: Inputs) -> Any:
    """Return a Dask frame with only the columns that the inputs name. They may name its index."""
    name = frame.index.name
    index = [] if name is None or name in frame.columns else [name]
    return frame[[n for n in needed_columns(inputs, [*frame.columns, *index]) if n not in index]]


def _apply_to_partition(
    apply: Callable[[Inputs, int], Partial],
    inputs_of: Callable[..., Inputs],
    number: int,
    *pieces: Any,
) -> Partial:
    """Build the inputs of one chunk from its computed pieces, and return what `apply` gives."""
    with naming(f"partition {number}"):
        return apply(inputs_of(*pieces), 0)


def _merge(*parts: Partial) -> Partial:
    return reduce(lambda total, later: total.merged(later), parts)


def for_workers(options: Options) -> Options:
    """Return the options with one thread for each task by default, since Dask fills the cores."""
    return options._replace(workers=options.workers or 1)


def compute(parts: list[Any], combine: Callable[[list[Any]], Any], progress: bool) -> Any:
    """Compute the combination of some delayed parts, with a progress bar if one is wanted."""
    if not progress:
        return dask.compute(combine(parts))[0]
    tqdm = require("tqdm.auto", "progress=True", "progress").tqdm
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if client is None:
        with require("tqdm.dask", "progress=True", "progress").TqdmCallback(unit="task"):
            return dask.compute(combine(parts))[0]
    futures = client.compute(parts)
    completed = sys.modules["distributed"].as_completed(futures, loop=client.loop)
    for _ in tqdm(completed, total=len(parts), unit="part"):
        pass
    with client.as_current():
        return dask.compute(combine([dask.delayed(future) for future in futures]))[0]


def _merge_in_a_tree(parts: list[Any]) -> Any:
    """Return a delayed merge of delayed partial aggregates, which keeps their order."""
    while len(parts) > 1:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [dask.delayed(_merge)(*parts[k : k + _MERGED_AT_ONCE]) for k in starts]
    return parts[0]


def _row_chunks(inputs: Inputs) -> tuple[Callable[..., Inputs], Chunks]:
    """Return a function that builds the inputs of one chunk, and its arguments for each chunk."""
    keys = {
        role: key_parts(own, role) for role, own in inputs.keys.items() if not is_dask_frame(own)
    }
    flattened = [*map(_flatten, Inputs._fields, inputs._replace(**keys))]
    columns = [column for _, own in flattened for column in own]
    rebuild = partial(_unflatten, [structure for structure, _ in flattened])
    if not any(map(is_dask_frame, columns)):
        return _array_chunks(rebuild, columns)
    if not all(map(is_dask_frame, columns)):
        raise ValueError(UNKNOWN_ORDER.format("only some are Dask Series or frames"))
    return rebuild, [[part] for part in frame_parts(columns)]


def _flatten(role: str, value: Any) -> tuple[Structure, list[Any]]:
    """Return how an input is made of columns, and those columns."""
    if value is None:
        return None, []
    if is_dict_or_dataset(value):
        return list(value), [_as_column(part, f"{role}[{key!r}]") for key, part in value.items()]
    if role in KEY_ROLES and type(value) is list:
        return len(value), [_as_column(part, role) for part in value]
    return ..., [_as_column(value, role)]


def _as_column(value: Any, name: str) -> Any:
    """Return a Dask array as a `Column` that is not yet computed, and anything else unchanged."""
    return unwrap(value, name) if holds_dask(value) and not is_dask_frame(value) else value


def _unflatten(structures: Sequence[Structure], columns: Sequence[Any]) -> Inputs:
    """Return the inputs that have these structures, filled with these columns in turn."""
    given = iter(columns)

    def build(structure: Structure) -> Any:
        if isinstance(structure, list):
            return {key: next(given) for key in structure}
        if isinstance(structure, int):
            return [next(given) for _ in range(structure)]
        return None if structure is None else next(given)

    return Inputs._make(map(build, structures))


def _array_chunks(
    rebuild: Callable[[Sequence[Any]], Inputs], columns: list[Any]
) -> tuple[Callable[..., Inputs], Chunks]:
    """Cut Dask arrays, and any columns in memory, at the first array's chunks of rows."""
    lazy = [k for k, column in enumerate(columns) if holds_dask(column)]
    arrays = [columns[k].values for k in lazy]
    check_order(arrays, len(lazy) < len(columns))
    for k in lazy:
        if not columns[k].values.ndim:
            raise TypeError(f"{columns[k].name} must be an array or a sequence, not a single value")
    is_uncounted = all(np.isnan(array.shape[0]) for array in arrays) and len(lazy) == len(columns)
    if is_uncounted and len({array.numblocks[0] for array in arrays}) == 1:
        across, spans = {}, [slice(None)] * arrays[0].numblocks[0]
    else:
        arrays = list(map(with_known_chunks, arrays))
        in_memory = (column for k, column in enumerate(columns) if k not in lazy)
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
        columns[k] = columns[k]._replace(values=np.empty(0))
    parts: Chunks = [
        [_Opaque([_some_rows(column, span) for column in columns]), *(own[j] for own in blocks)]
        for j, span in enumerate(spans)
    ]
    return partial(_with_blocks, rebuild, lazy), parts


class _Opaque:
    """An argument of a task that Dask does not look inside."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _some_rows(value: Any, span: slice) -> Any:
    """Return a range of a column's rows, counted by position."""
    if type(value) is Column:
        labels = None if value.row_labels is None else value.row_labels[span]
        return value.viewed(lambda a: a[span])._replace(row_labels=labels)
    is_pandas = library_of(value) == "pandas" and hasattr(value, "iloc")
    return value.iloc[span] if is_pandas else value[span]


def _with_blocks(
    rebuild: Callable[[Sequence[Any]], Inputs], lazy: list[int], columns: _Opaque, *blocks: Any
) -> Inputs:
    """Return one chunk's inputs, with its computed blocks in the columns at the indexes `lazy`."""
    filled = {k: with_block(columns.value[k], block) for k, block in zip(lazy, blocks, strict=True)}
    return rebuild([filled.get(k, column) for k, column in enumerate(columns.value)])
