"""Dask collections as a source: each chunk of rows is summed where it lies."""

import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ..._base.extras import require
from ..._base.options import Options
from ..._data.adapters.dask import dask
from ..._engine.problem import Problem
from ..._engine.source import Partial
from ..._model.inputs import Inputs, needed_columns, resolve_names
from ..chunks import ChunkedSource, naming
from .partitions import row_chunks

_MERGED_AT_ONCE = 8


class DaskSource(ChunkedSource):
    """The rows of a Dask frame given as `data`, or of inputs that are Dask collections."""

    def reduce(self, function: Callable[[Problem], Partial]) -> Partial:
        data, inputs = self.spec.data, self.spec.inputs
        if data is None:
            inputs_of, chunks = row_chunks(inputs)
        elif hasattr(data, "columns"):
            name = data.index.name
            index = [] if name is None or name in data.columns else [name]
            names = [n for n in needed_columns(inputs, [*data.columns, *index]) if n not in index]
            inputs_of = partial(resolve_names, inputs=inputs)
            chunks = [[partition] for partition in data[names].to_delayed()]
        else:
            raise TypeError(f"data must be a Dask DataFrame here, not {type(data).__name__}")
        apply = self.on_chunks(function, for_workers(self.spec.options))
        task = dask.delayed(partial(_apply_to_partition, apply, inputs_of))
        tasks = [task(number, *pieces) for number, pieces in enumerate(chunks)]
        total: Partial = compute(tasks, _merge_in_a_tree, self.spec.progress)
        return total


def _apply_to_partition(
    apply: Callable[[Inputs, int], Partial],
    inputs_of: Callable[..., Inputs],
    number: int,
    *pieces: Any,
) -> Partial:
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


def _merge_in_a_tree(parts: list[Any]) -> Any:
    while len(parts) > 1:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [dask.delayed(_merge)(*parts[k : k + _MERGED_AT_ONCE]) for k in starts]
    return parts[0]
