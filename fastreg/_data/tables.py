"""`data=`: arguments that name columns of a table."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from .containers import (
    column_names,
    has_named_columns,
    is_dask_frame,
    library_of,
    native,
)


def check_names(wanted: Iterable[Any], known: Collection[Any], role: str) -> None:
    counts = Counter(known)
    for name in wanted:
        if (count := counts[name]) > 1:
            raise ValueError(f"{role} is {name!r}, but data has {count} columns of that name")
        if not count:
            raise ValueError(
                f"{role} is {name!r}, but the columns of data are {listed(known, name)}"
            )


def listed(names: Collection[Any], missing: Any = None) -> str:
    """And then the one that is nearest to a missing name, if any is near."""
    text = ", ".join([*map(repr, list(names)[:60]), *["…"] * (len(names) > 60)])
    if missing is None:
        return text
    from difflib import get_close_matches

    spellings = {str(name).casefold(): name for name in names}
    nearest = get_close_matches(str(missing).casefold(), spellings, 1)
    return f"{text}. Did you mean {spellings[nearest[0]]!r}?" if nearest else text


def columns_of(data: Any) -> tuple[list[Any], Any]:
    """A table's column names, and a function that gets a column."""
    data = native(data)
    if library_of(data) == "pandas" and hasattr(data, "columns"):
        levels = [name for name in data.index.names if name is not None and name not in data]

        def get(name: Any) -> Any:
            if name not in levels:
                return data[name]
            return data.index.get_level_values(name).to_series(index=data.index)

        return [*data.columns, *levels], get
    if hasattr(data, "data_vars"):  # an xarray Dataset, whose coordinates count too
        return list(data.variables), data.__getitem__
    if has_named_columns(data):
        return column_names(data), data.__getitem__
    raise TypeError(
        "data must be a pandas, Polars or PyArrow table, a dictionary of columns, a file's path "
        f"or a stream; not {type(data).__name__}"
    )


def known_columns(data: Any) -> list[str] | None:
    """None unless it is a table in memory."""
    is_table = not hasattr(type(native(data)), "collect") and has_named_columns(data)
    return [name for name in columns_of(data)[0] if isinstance(name, str)] if is_table else None


def known_labels(table: Any) -> list[str]:
    """Its columns' names, as a fit remembers them."""
    return [*map(str, table.columns if is_dask_frame(table) else columns_of(table)[0])]


def columns_named(table: Any, labels: Sequence[str], role: str) -> dict[str, Any]:
    """The columns that a fit's variables were named after."""
    known, get = columns_of(table)
    given, counts = {str(name): name for name in known}, Counter(map(str, known))
    for label in labels:
        if counts[label] != 1:
            names = listed(list(given), None if counts[label] else label)
            advice = "." * (names[-1:] != "?") + " To go by position, pass .to_numpy()"
            raise ValueError(
                f"{role} has {counts[label] or 'no'} column{'s' * (counts[label] > 1)} {label!r}"
                f"; it has {names}{advice * (role != 'data')}"
            )
    return {label: get(given[label]) for label in labels}
