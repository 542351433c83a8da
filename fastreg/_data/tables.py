"""Looks up columns by name, in `data=` and in other tables."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from .adapters import adapter_of, has_named_columns, is_dask_frame, native
from .adapters.base import ColumnLookup

_MAX_NAMES_SHOWN = 60
_MAX_SCANS = 4  # to look for more names than this, it pays to count the columns' names once


def column_names(table: Any) -> list[Any]:
    """Return the names of a table's columns, which may repeat."""
    return adapter_of(table).column_names(table)


def columns_in(table: Any) -> list[tuple[Any, Any]]:
    """Return each of a table's columns with its name."""
    return adapter_of(table).columns(table)


def columns_of(data: Any) -> ColumnLookup:
    """Return the names that `data=` has, and a function that gets the column of a name.

    The names include those of index levels and of coordinates.
    """
    adapter = adapter_of(data)
    if adapter.is_narwhals:
        return columns_of(data.to_native())
    if adapter.is_table(data) or adapter.is_dataset:
        return adapter.column_lookup(data)
    raise TypeError(
        "data must be a pandas, Polars or PyArrow table, a dictionary of columns, a file's path "
        f"or a stream; not {type(data).__name__}"
    )


def check_names(wanted: Collection[Any], known: Collection[Any], role: str) -> None:
    """Raise unless each wanted name occurs exactly once among the known ones."""
    count_of = getattr(known, "count", None)
    if count_of is None or len(wanted) > _MAX_SCANS:
        count_of = Counter(known).__getitem__
    for name in wanted:
        count = count_of(name)
        if count > 1:
            raise ValueError(f"{role} is {name!r}, but data has {count} columns of that name")
        if not count:
            raise ValueError(
                f"{role} is {name!r}, but the columns of data are {format_names(known, name)}"
            )


def format_names(names: Collection[object], missing: object = None) -> str:
    """List names for a message, and suggest the nearest to a missing name if any is near."""
    shown = [repr(name) for name in list(names)[:_MAX_NAMES_SHOWN]]
    if len(names) > _MAX_NAMES_SHOWN:
        shown.append("…")
    text = ", ".join(shown)
    if missing is None:
        return text
    from difflib import get_close_matches

    spellings = {str(name).casefold(): name for name in names}
    nearest = get_close_matches(str(missing).casefold(), spellings, 1)
    return f"{text}. Did you mean {spellings[nearest[0]]!r}?" if nearest else text


def known_columns(data: Any) -> list[str] | None:
    """Return those of a table's names that are text, or None if it is not a table in memory."""
    if hasattr(type(native(data)), "collect") or not has_named_columns(data):
        return None
    return [name for name in columns_of(data)[0] if isinstance(name, str)]


def known_labels(table: Any) -> list[str]:
    """Return a table's names as text, which is how a fit remembers them."""
    return [*map(str, table.columns if is_dask_frame(table) else columns_of(table)[0])]


def columns_named(table: Any, labels: Sequence[str], role: str) -> dict[str, Any]:
    """Return the columns of a table whose names, as text, are a fit's labels."""
    known, get = columns_of(table)
    names = [*known]
    by_label, counts = {str(name): name for name in names}, Counter(map(str, names))
    for label in labels:
        if counts[label] == 1:
            continue
        if counts[label]:
            found, shown = f"{counts[label]} columns", format_names(by_label)
        else:
            found, shown = "no column", format_names(by_label, label)
        message = f"{role} has {found} {label!r}; it has {shown}"
        if role != "data":
            if not shown.endswith("?"):
                message += "."
            message += " To go by position, pass .to_numpy()"
        raise ValueError(message)
    return {label: get(by_label[label]) for label in labels}
