"""`data=` after a fit: columns are found by the names that were fitted, and answered in kind."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._input.column import Column
from .._input.containers import (
    column_names,
    has_named_columns,
    is_xarray,
    library_of,
    narwhals,
    native,
)
from .._input.keys import gaps_in, key_columns
from .._input.layout import Layout
from .._input.names import columns_named, known_labels
from .._input.variables import Context


def checked_table(data: Any) -> Any:
    table = native(data)
    if hasattr(type(table), "collect") or not has_named_columns(table):
        raise TypeError(
            "a result's methods take data as a table in memory: a frame, a dictionary of columns "
            f"or an xarray Dataset; not {type(data).__name__}. Read or collect it first"
        )
    return table


def column_of(table: Any, name: str) -> Any:
    return columns_named(table, [name], "data")[name]


def keys_in_table(table: Any, layout: Layout) -> dict[str, Any]:
    names = [name for name, *_ in layout.key_columns]
    if names in (["key"], [f"key{k}" for k in range(len(names))]) and (
        names[0] not in known_labels(table)
    ):
        raise ValueError("this fit's keys had no names to find in data; call this on for_key(keys)")
    return columns_named(table, names, "data")


def values_in_table(
    table: Any, context: Context, layout: Layout, given: Mapping[str, Any]
) -> dict[str, Any]:
    """What is left out is found under the name that it was fitted with, and text is a name."""
    names = layout.column_names

    def found(role: str, value: Any) -> Any:
        if isinstance(value, str):
            return column_of(table, value)
        if value is not None or role not in ("x", "y"):
            return value
        if role == "y" and names is not None:
            return {name: column_of(table, str(name)) for name in names}
        if not (variable := context.x if role == "x" else context.y).named:
            raise TypeError(f"this fit's {role} had no name; pass that of its column in data")
        return column_of(table, variable.label)

    values = {role: found(role, value) for role, value in given.items()}
    if names is not None and layout.rows is not None:
        # Beside this, a column lies along the rows even if the fits are as many as those.
        values["rows"] = Column("data", np.broadcast_to(0.0, (_length(table), 1)))
    return values


def rows_without_clusters(table: Any, context: Context) -> Any:
    """They were left out of the fit."""
    names = [name for name in context.remembered.cluster if name in known_labels(table)]
    keys = key_columns(columns_named(table, names, "data"), role="cluster") if names else []
    return np.any([gaps_in(column) for column, _ in keys], axis=0)


def _length(table: Any) -> int:
    return len(table[column_names(table)[0]]) if isinstance(table, dict) else len(table)


def answer_in(table: Any, values: Any, name: str, columns: Any, has_zone: bool) -> Any:
    """A Series or, where the fits lie along these `columns`, a frame. Other tables get arrays."""
    library = library_of(table)
    if library is None or is_xarray(values) or np.ndim(values) > 1 + (columns is not None):
        return values
    is_frame = np.ndim(values) == 2
    values = np.broadcast_to(values, (len(table), *np.shape(values)[1:]))
    if library == "pandas":
        pandas = sys.modules["pandas"]
        answer = (
            pandas.DataFrame(values, table.index, columns, copy=True)
            if is_frame
            else pandas.Series(values, table.index, name=name, copy=True)
        )
        return answer.apply(_in_utc) if has_zone and is_frame else _in_utc(answer, has_zone)
    parts = dict(zip(map(str, columns), values.T, strict=True)) if is_frame else {name: values}
    frame = narwhals().from_dict(
        {own: np.ascontiguousarray(part) for own, part in parts.items()},
        backend=sys.modules[library],
    )
    if has_zone:
        frame = frame.with_columns(narwhals().all().dt.replace_time_zone("UTC"))
    return (frame if is_frame else frame[name]).to_native()


def _in_utc(series: Any, has_zone: bool = True) -> Any:
    return series.dt.tz_localize("UTC") if has_zone else series


def by_partition(frame: Any, answer: Callable[[Any], Any]) -> Any:
    """Of a Dask DataFrame, as Dask Series."""
    sample = answer(frame._meta)
    if not isinstance(sample, tuple):
        return frame.map_partitions(answer, meta=sample)
    table: Any = sample
    whole = frame.map_partitions(lambda part: answer(part).to_frame(), meta=table.to_frame())
    return table._make(whole[name] for name in table._fields)
