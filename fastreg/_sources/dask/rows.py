"""Dask collections: each part is tallied where it lies, and only tallies travel."""

import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from ..._base.extras import require
from ..._base.options import Options
from ..._data.dask_rows import dask
from ..._model.inputs import needed_columns, resolve
from ..parts import TallyPart, naming
from .partitions import row_parts

_MERGED_AT_ONCE = 8


def _tally_partition(
    tally_part: TallyPart, options: Options, inputs_of: Any, number: int, *pieces: Any
) -> Any:
    with naming(f"partition {number}"):
        return tally_part(inputs_of(*pieces), options, 0)


def _of_table(inputs: Sequence[Any], table: Any) -> Any:
    return resolve(table, *inputs)


def _merge(*tallies: Any) -> Any:
    return reduce(lambda total, part: total.merged(part), tallies)


def on_workers(options: Options) -> Options:
    """Dask already keeps the cores busy."""
    return options._replace(workers=options.workers or 1)


def compute(parts: list[Any], combine: Callable[[list[Any]], Any], progress: bool) -> Any:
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


def reduce_collection(
    data: Any, inputs: Sequence[Any], tally_part: TallyPart, options: Options, progress: bool
) -> Any:
    if data is None:
        inputs_of, pieces = row_parts(inputs)
    elif hasattr(data, "columns"):
        index = [
            name for name in [data.index.name] if name is not None and name not in data.columns
        ]
        names = [n for n in needed_columns(inputs, [*data.columns, *index]) if n not in index]
        inputs_of, pieces = partial(_of_table, inputs), [[p] for p in data[names].to_delayed()]
    else:
        raise TypeError(f"data must be a Dask DataFrame here, not {type(data).__name__}")
    task = dask.delayed(partial(_tally_partition, tally_part, on_workers(options), inputs_of))
    return compute([task(k, *part) for k, part in enumerate(pieces)], _tree, progress)
