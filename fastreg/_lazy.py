"""Data that is read a part at a time: streams, and Dask collections."""

from collections.abc import Callable, Sequence
from typing import Any

from ._data import ROLES, check_names, names_in
from ._options import Options, as_flag

Summarise = Callable[[Sequence[Any], Options, int], Any]


def is_dask(data: object) -> bool:
    return hasattr(type(data), "to_delayed")


def stream_kind(data: object) -> str | None:
    home, kind = type(data).__module__.lstrip("_").partition(".")[0], type(data)
    if home == "duckdb" and hasattr(kind, "project"):
        return "duckdb"
    if home == "polars" and hasattr(kind, "collect"):
        return "polars"
    if home == "pyarrow" and hasattr(kind, "scanner"):
        return "dataset"
    return "reader" if home == "pyarrow" and hasattr(kind, "read_next_batch") else None


def is_lazy(data: object) -> bool:
    return data is not None and (is_dask(data) or stream_kind(data) is not None)


def needed_columns(inputs: Sequence[Any], known: Sequence[Any]) -> list[Any]:
    needed = []
    for role, value in zip(ROLES, inputs, strict=False):
        names = [] if value is None else names_in(value)
        if names is None:
            raise TypeError(f"{role} must be a column name, since data is read a part at a time")
        check_names(names, known, role)
        needed += names
    return list(dict.fromkeys(needed))


def reduced(
    data: Any,
    inputs: Sequence[Any],
    summarise: Summarise,
    options: Options,
    progress: bool,
    fewest_rows: int = 1 << 16,
) -> Any:
    """The summary of all the rows. Batches are joined until they have `fewest_rows`."""
    progress = as_flag("progress", progress)
    if kind := stream_kind(data):
        from ._streams import reduce_stream

        return reduce_stream(kind, data, inputs, summarise, options, progress, fewest_rows)
    from ._dask import reduce_collection

    return reduce_collection(data, inputs, summarise, options, progress)
