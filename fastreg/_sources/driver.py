"""Chooses how the rows are read: from memory, from files, from a stream or on Dask."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._base.options import Options, as_flag
from .._input.column import Column
from .._input.containers import is_dask, is_dict_or_dataset, is_xarray, without_unit
from .._input.names import resolve
from .csv.file import CsvFile

Summarise = Callable[[Sequence[Any], Options, int], Any]

_MOST_LISTED = 4096  # a longer list holds values, not columns


def is_file(data: object) -> bool:
    return data is not None and isinstance(data, (str, CsvFile, os.PathLike))


def stream_kind(data: object) -> str | None:
    home, kind = type(data).__module__.lstrip("_").partition(".")[0], type(data)
    if home == "duckdb" and hasattr(kind, "project"):
        return "duckdb"
    if home == "polars" and hasattr(kind, "collect"):
        return "polars"
    if home == "pyarrow" and hasattr(kind, "scanner"):
        return "dataset"
    if home == "pyarrow" and hasattr(kind, "read_next_batch"):
        return "reader"
    return "frames" if isinstance(data, Iterator) else None


def is_lazy(data: object) -> bool:
    return data is not None and (is_dask(data) or is_file(data) or stream_kind(data) is not None)


def dask_within(value: Any) -> Any:
    """The Dask collection that a value is or wraps; None if there is none."""
    if type(value) is Column:
        return dask_within(value.values)
    if is_dask(value):
        return value
    if not hasattr(type(value), "__dask_graph__"):
        return None
    inner = value.data if is_xarray(value) else without_unit(value)[0]
    return None if inner is value else dask_within(inner)


def holds_dask(value: Any) -> bool:
    """Also through dictionaries and lists of columns."""
    if "dask" not in sys.modules:
        return False
    if is_dict_or_dataset(value):
        return any(map(holds_dask, value.values()))
    if type(value) in (list, tuple):
        is_nested = len(value) <= _MOST_LISTED and not set(map(type, value)) <= {int, float, str}
        return is_nested and any(map(holds_dask, value))
    return dask_within(value) is not None


def together(inputs: Sequence[Any], faces_rows: bool = False) -> Sequence[Any]:
    """The inputs in memory, with all that is in Dask computed in one graph.

    `faces_rows` says that they will be paired with rows that are in memory already.
    """
    if not holds_dask(tuple(inputs)):
        return inputs
    from .._input.dask_rows import computed_together

    return computed_together(inputs, faces_rows)


def looked_up(data: Any, *inputs: Any) -> Sequence[Any]:
    """With each name replaced by its column, which is loaded if it is in a file."""
    if is_file(data):
        from .files import load

        data = load(data, inputs)
    elif is_lazy(data):
        how = "data.compute()" if is_dask(data) else "a table, or the path of a file"
        how = "data.collect()" if stream_kind(data) == "polars" else how
        raise TypeError(f"this fit needs all its rows in memory, not in a stream; pass {how}")
    return resolve(data, *inputs)


def loaded(data: Any, *inputs: Any) -> Sequence[Any]:
    """For a fit that needs all its rows in memory."""
    return together(looked_up(data, *inputs))


def reduced(
    data: Any,
    inputs: Sequence[Any],
    summarise: Summarise,
    options: Options,
    progress: bool,
    fewest_rows: int = 1 << 16,
) -> Any:
    """The summary of a lazy source or, without one, of inputs that hold Dask collections.

    Batches are joined until they have `fewest_rows`.
    """
    progress = as_flag("progress", progress)
    if data is None or is_dask(data):
        from .dask import reduce_collection

        return reduce_collection(data, inputs, summarise, options, progress)
    from .streams import Reduction, reduce_stream

    reduction = Reduction(inputs, summarise, options, fewest_rows)
    if is_file(data):
        from .files import reduce_files

        return reduce_files(data, reduction, progress)
    return reduce_stream(str(stream_kind(data)), data, reduction, progress)


def in_parts(data: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any], bool]:
    """`data` and the inputs, and whether they are for `reduced`. If not, they are in memory."""
    if is_lazy(data):
        return data, inputs, True
    inputs = looked_up(data, *inputs)
    if any(type(value) in (list, tuple) and holds_dask(value) for value in inputs[:3]):
        return None, together(inputs), False
    return None, inputs, holds_dask(tuple(inputs))


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Rows in a message are counted from the start of their own part."""
    try:
        yield
    except ValueError as error:
        kind = type(error) if type(error).__module__ == "fastreg" else ValueError
        raise kind(f"in {place}: {error}") from None
