"""To be written."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.categories import as_predictor
from .._data.containers import is_dask, is_dask_frame, is_xarray, library_of, rank_of
from .._data.convert import as_column, unwrap
from .._data.tables import check_names, columns_of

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
