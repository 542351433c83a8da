"""Compares and looks up labels: the index of the rows, and the names of a table's columns.

Values pair by position, so the labels of arguments that are fitted together must agree.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .adapters import adapter_of, has_named_columns, is_dask_frame, native
from .adapters.base import ColumnLookup
from .column import Column

_MAX_NAMES_SHOWN = 60
_MAX_SCANS = 4  # for more wanted names than this, one count of all the names is faster


def same_labels(ours: Any, theirs: Any) -> bool:
    """Return whether two indexes or sequences have the same labels in the same order."""
    if hasattr(ours, "equals") and hasattr(theirs, "equals"):
        return bool(ours.equals(theirs))
    return len(ours) == len(theirs) and list(ours) == list(theirs)


def match_labels(known: Any, wanted: Any) -> NDArray[np.intp]:
    """Return the index in `known` of each wanted label: -1 if it is absent, or `known` repeats."""
    if hasattr(known, "get_indexer"):
        is_comparable = known.is_unique and known.nlevels == getattr(wanted, "nlevels", 1)
        return np.asarray(known.get_indexer(wanted) if is_comparable else [-1] * len(wanted))
    indices = {label: k for k, label in enumerate(known)}
    if len(indices) < len(known):
        indices = {}
    return np.array([indices.get(label, -1) for label in wanted], np.intp)


def is_default_index(labels: Any) -> bool:
    """Return whether these are the row numbers that pandas gives a Series without labels."""
    is_range = type(labels).__name__ == "RangeIndex"
    return is_range and (labels.name, labels.start, labels.step) == (None, 0, 1)


def check_same_labels(arguments: Sequence[tuple[str, Any]]) -> None:
    """Raise if labels differ, given each argument's name and its labels along one axis, or None."""
    first_name, first = "", None
    for name, labels in arguments:
        if first is None:
            first_name, first = name, labels
        elif labels is not None and not same_labels(first, labels):
            raise ValueError(
                f"{first_name} and {name} have different pandas indexes, columns or "
                "coordinates. Align them first, or pass .to_numpy() to pair their rows by position"
            )


def check_same_index(*columns: Column) -> None:
    """Raise if the columns' first dimensions have different labels or different names."""
    for column in columns:
        if column.row_labels is not None or column.dims is not None:
            break
    else:
        return
    check_same_labels([(column.name, column.row_labels) for column in columns])
    named = [(column.name, column.dims[0]) for column in columns if column.dims]
    for name, dim in named[1:]:
        if dim != named[0][1]:
            raise ValueError(
                f"{named[0][0]} lies along the dimension {named[0][1]!r}, but {name} along "
                f"{dim!r}. Rename one, or pass .to_numpy() to pair their rows by position"
            )


def column_names(table: Any) -> list[Any]:
    """Return the names of a table's columns, which may repeat."""
    return adapter_of(table).column_names(table)


def columns_in(table: Any) -> list[tuple[Any, Any]]:
    """Return each of a table's columns with its name."""
    return adapter_of(table).columns(table)


def column_lookup(data: Any) -> ColumnLookup:
    """Return the names that `data=` has, and a function that gets the column of a name.

    The names include those of index levels and of coordinates.
    """
    adapter = adapter_of(data)
    if adapter.is_narwhals:
        return column_lookup(data.to_native())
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


def is_table_in_memory(data: Any) -> bool:
    """Return whether `data` has named columns, and is not a query that has yet to be collected."""
    table = native(data)
    return not hasattr(type(table), "collect") and has_named_columns(table)


def known_columns(data: Any) -> list[str] | None:
    """Return those of a table's names that are text, or None if it is not a table in memory."""
    if not is_table_in_memory(data):
        return None
    return [name for name in column_lookup(data)[0] if isinstance(name, str)]


def known_labels(table: Any) -> list[str]:
    """Return a table's names as text, which is how a fit remembers them."""
    return [*map(str, table.columns if is_dask_frame(table) else column_lookup(table)[0])]


def columns_named(table: Any, labels: Sequence[str], role: str) -> dict[str, Any]:
    """Return the columns of a table whose names, as text, are a fit's labels."""
    known, get = column_lookup(table)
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
