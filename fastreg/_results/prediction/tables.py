"""`data=` after a fit: columns are found by the names that were fitted, and answered in kind."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._data.column import Column
from ..._data.containers import (
    column_names,
    has_named_columns,
    is_xarray,
    library_of,
    narwhals,
    native,
)
from ..._data.convert import as_column
from ..._data.distinct_keys import find_groups
from ..._data.keys import key_columns, missing_rows
from ..._data.labels import places_among, same_labels
from ..._data.tables import columns_named, known_labels
from ..._model.fingerprint import mark_of, marked_rows, marks_of
from ..._model.layout import Layout
from ..._model.variables import Context
from ..._present.export import frame_of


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


def check_named(context: Context, role: str, advice: str) -> None:
    if role not in context.remembered.named:
        raise TypeError(f"this fit was not given {role} as a name in data=, so {advice}")


def keys_in_table(table: Any, context: Context, layout: Layout) -> dict[str, Any]:
    check_named(context, "by", "it cannot find the rows' keys; pass them with for_key")
    return columns_named(table, [name for name, *_ in layout.key_columns], "data")


def windows_of_rows(table: Any, context: Context, layout: Layout, shape: Sequence[int]) -> Any:
    """The place of each row's window, by its label or position, once its values agree."""
    count, labels = shape[layout.axis or 0], layout.labels(layout.axis or 0)
    if layout.by_name:
        return np.arange(count)
    places = np.arange(_length(table))
    if (
        library_of(table) == "pandas"
        and labels is not None
        and not same_labels(labels, table.index)
    ):
        places = places_among(labels, table.index)
    elif len(places) != count:
        raise ValueError(f"data has {len(places):,} rows, but there are {count:,} windows")
    marked, kept = marked_rows(count), context.remembered
    rows = np.flatnonzero(np.isin(places, marked))

    def agrees(name: str) -> bool:
        column = column_of(table, name)
        column = key_columns(column)[0] if name in (kept.by or ()) else as_column(column, name)
        fitted = [kept.marks[name][k] for k in np.searchsorted(marked, places[rows])]
        return marks_of(column, rows) == fitted

    names = [name for name in kept.marks if name in known_labels(table)]
    keys = [name for name in names if name in (kept.on, *(kept.by or ()))]
    differing = [name for name in keys if not agrees(name)]
    # Without times or an index, rows are known by their values. One column may have been changed.
    has_index = library_of(table) == "pandas" and type(table.index).__name__ != "RangeIndex"
    if kept.on not in keys and not (has_index and labels is not None):
        variables = [name for name in names if name not in keys and len(set(kept.marks[name])) > 1]
        differing += [] if any(map(agrees, variables)) else variables
    if differing:
        raise ValueError(
            f"each row has its own window, but {differing[0]!r} shows that data does not hold the "
            "fitted rows in their order or under their index. For new rows, pick a window by "
            "position, as in fits[-1]; for other values in the same rows, pass them as arrays"
        )
    return places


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
        check_named(context, role, "it cannot find that column; pass its name or its values")
        if role == "y" and names is not None:
            return {name: column_of(table, str(name)) for name in names}
        if not (variable := context.x if role == "x" else context.y).named:
            raise TypeError(f"this fit's {role} was several columns; pass its values")
        return column_of(table, variable.label)

    values = {role: found(role, value) for role, value in given.items()}
    if names is not None and layout.rows is not None:
        # Beside this, a column lies along the rows even if the fits are as many as those.
        values["rows"] = Column("data", np.broadcast_to(0.0, (_length(table), 1)))
    return values


def rows_left_out(table: Any, context: Context) -> Any:
    """Those that lack a cluster, or whose key is not that of the one group that was picked."""
    kept, known, is_out = context.remembered, known_labels(table), np.zeros((), bool)
    for name in filter(known.__contains__, kept.cluster):
        is_out = is_out | missing_rows(
            key_columns(column_of(table, name), role="cluster")[0].column
        )
    for name in filter(known.__contains__, kept.key):
        found = find_groups(key_columns(column_of(table, name)), 1)
        is_own = np.array([mark_of(key) == kept.key[name] for key in found.keys])
        is_out = is_out | (found.places(is_own, 1) < 1)
    return is_out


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
    frame = frame_of({own: np.ascontiguousarray(part) for own, part in parts.items()}, library)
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
