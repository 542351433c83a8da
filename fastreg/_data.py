"""`data=`: arguments that name columns of a table."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ._columns import as_column
from ._series import column_names, has_named_columns, library_of, narwhals

ROLES = ("x", "y", "weights", "by")


class Names(list[Any]):
    """Column names that stand for a table of those columns, even if there is only one."""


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


def check_names(wanted: Iterable[Any], known: Collection[Any], role: str) -> None:
    for name in wanted:
        if (count := list(known).count(name)) > 1:
            raise ValueError(f"{role} is {name!r}, but data has {count} columns of that name")
        if not count:
            shown = [repr(known_name) for known_name in list(known)[:60]] + ["…"] * (
                len(known) > 60
            )
            raise ValueError(f"{role} is {name!r}, but the columns of data are {', '.join(shown)}")


def _columns_of(data: Any) -> tuple[list[Any], Any]:
    """A table's column names, and a function that gets a column."""
    if library_of(data) == "pandas" and hasattr(data, "columns"):
        levels = [name for name in data.index.names if name is not None and name not in data]

        def get(name: Any) -> Any:
            if name not in levels:
                return data[name]
            return data.index.get_level_values(name).to_series(index=data.index)

        return [*data.columns, *levels], get
    if has_named_columns(data):
        return column_names(data), data.__getitem__
    if hasattr(data, "data_vars"):  # an xarray Dataset
        return list(data.variables), data.__getitem__
    raise TypeError(
        "data must be a pandas, Polars or PyArrow table, a dictionary of columns or, for fit, "
        f"fit_groups and fit_multiple, a stream; not {type(data).__name__}"
    )


def resolve(data: Any, *arguments: Any) -> tuple[Any, ...]:
    """x, y, the weights and perhaps `by`, with each name replaced by its column."""
    if data is None:
        for role, value in zip(ROLES, arguments, strict=False):
            if isinstance(value, str):
                raise TypeError(
                    f"{role} is the name {value!r}, so data= must be the table that has it"
                )
        return arguments
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        raise TypeError("this fit needs all its rows in memory; pass data.collect()")
    if hasattr(type(data), "to_delayed"):
        raise TypeError("this fit needs all its rows in memory, not in Dask; pass data.compute()")
    known, get = _columns_of(data)

    def column(role: str, name: Any) -> Any:
        check_names([name], known, role)
        values = get(name)
        if role == "by" or hasattr(values, "dims"):
            return values
        return as_column(values, f"{role} (column {name!r})")._replace(label=str(name))

    def resolved(role: str, value: Any) -> Any:
        if isinstance(value, tuple) and all(map(is_name, value)) and value in known:
            return column(role, value)  # one of a pandas frame's MultiIndex columns
        names = names_in(value)
        if names is None:
            is_mixed = (
                role == "by" and isinstance(value, list | tuple) and any(map(np.ndim, value[:9]))
            )
            return [column(role, v) if is_name(v) else v for v in value] if is_mixed else value
        check_names(names, known, role)
        if len(set(names)) < len(names):
            raise ValueError(f"{role} names the column {max(names, key=names.count)!r} twice")
        if role == "by" or isinstance(value, Names):
            return {name: column("X" if role == "x" else role, name) for name in names}
        if is_name(value):
            return column(role, value)
        if library_of(data) is None:
            return np.column_stack([get(name) for name in names])
        return narwhals().from_native(data).select(names).to_native()

    return tuple(map(resolved, ROLES, arguments))
