"""`data=`: arguments that name columns of a table."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from .categories import as_predictor
from .containers import (
    column_names,
    has_named_columns,
    is_dask,
    is_dask_frame,
    is_xarray,
    library_of,
    native,
    rank_of,
)
from .door import as_column, unwrap

ROLES = ("x", "y", "weights", "by", "on", "cluster", "absorb")  # of the inputs; the last may be cut
KEY_ROLES = ("by", "cluster", "absorb")


class Names(list[Any]):
    """Column names that stand for a table of those columns, even if there is only one."""


def keys_in(inputs: Sequence[Any]) -> dict[str, Any]:
    """Those that were given, by role."""
    if len(inputs) <= 3:
        return {}
    given = zip(ROLES[3:], inputs[3:], strict=False)
    return {role: keys for role, keys in given if role in KEY_ROLES and keys is not None}


def is_name(value: object) -> bool:
    return isinstance(value, str | int | np.integer)


def as_list(value: Any) -> Any:
    """For an argument that is always a table."""
    if is_name(value):
        return Names([value])
    is_sequence = isinstance(value, list | tuple | range) or (
        library_of(value) == "pandas" and not hasattr(value, "iloc") and np.ndim(value) == 1
    )
    return Names(value) if is_sequence and all(map(is_name, value)) else value


def names_in(value: Any) -> list[Any] | None:
    """The columns that an argument names; None if it holds values of its own."""
    if is_name(value):
        return [value]
    if isinstance(value, Names):
        return list(value)
    is_list = isinstance(value, list | tuple) and value and all(isinstance(v, str) for v in value)
    return list(value) if is_list else None


def key_names(by: Any) -> list[Any]:
    """The columns that `by` names. In a list, names may stand beside arrays."""
    is_mixed = isinstance(by, list | tuple) and any(map(rank_of, by[:9]))
    return names_in(by) or ([*filter(is_name, by)] if is_mixed else [])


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


def needed_columns(inputs: Sequence[Any], known: Sequence[Any] | None = None) -> list[Any]:
    """For data that is read a part at a time."""
    needed = []
    for role, value in zip(ROLES, inputs, strict=False):
        names = [] if value is None else names_in(value)
        if names is None:
            raise TypeError(f"{role} must be a column name, since data is read a part at a time")
        if known is not None:
            check_names(names, known, role)
        needed += names
    return list(dict.fromkeys(needed))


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


def resolve(data: Any, *arguments: Any, first_row: int = 0) -> tuple[Any, ...]:
    """The inputs, with each name replaced by its column."""
    if data is None:
        for role, value in zip(ROLES, arguments, strict=False):
            if isinstance(value, str):
                raise TypeError(
                    f"{role} is the name {value!r}, so data= must be the table that has it"
                )
        return arguments
    known, get = columns_of(data)

    def column(role: str, name: Any) -> Any:
        values = get(name)
        if is_xarray(values):
            return values if values.name == name else values.rename(name)
        if role in KEY_ROLES or is_dask_frame(values):
            return values
        shown = f"{role} (column {name!r})"
        read = as_predictor(values, shown, unwrap) if role == "X" else unwrap(values, shown)
        read = read._replace(name=shown, label=str(name), first_row=first_row)
        return read if is_dask(read.values) else as_column(read, shown)

    def resolved(role: str, value: Any) -> Any:
        if isinstance(value, tuple) and all(map(is_name, value)) and value in known:
            return column(role, value)  # one of a pandas frame's MultiIndex columns
        names = names_in(value)
        if names is None:
            if role not in KEY_ROLES or not key_names(value):
                return value
            check_names(key_names(value), known, role)
            return [column(role, v) if is_name(v) else v for v in value]
        check_names(names, known, role)
        if len(set(names)) < len(names):
            raise ValueError(
                f"{role} names the column {Counter(names).most_common(1)[0][0]!r} twice"
            )
        if is_name(value) and role not in KEY_ROLES:
            return column(role, value)
        return {name: column("X" if isinstance(value, Names) else role, name) for name in names}

    return tuple(map(resolved, ROLES, arguments))
