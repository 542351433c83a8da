"""Tells containers apart, and finds their parts, without importing any library."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from .._base.double_double import DOUBLE_DOUBLE
from .._base.extras import check_version
from .column import Column

_LIBRARIES = ("pandas", "polars", "pyarrow")


def library_of(data: object) -> str | None:
    """The dataframe library that `data`'s type, or a base of it, comes from."""
    return _home(type(data))  # type: ignore[arg-type]


@lru_cache(256)
def _home(kind: type) -> str | None:
    homes = (base.__module__.partition(".")[0] for base in kind.__mro__[:-1])
    return next((home for home in homes if home in _LIBRARIES), None)


def _is(data: object, module: str, kind: str) -> bool:
    if module not in sys.modules or not isinstance(data, getattr(sys.modules[module], kind, ())):
        return False
    check_version(module.partition(".")[0])
    return True


def is_xarray(data: object) -> bool:
    return _is(data, "xarray", "DataArray")


def is_dask(data: object) -> bool:
    return type(data) is not np.ndarray and hasattr(type(data), "to_delayed")


def is_dask_frame(data: object) -> bool:
    """True of a Dask Series too, but not of a Dask array."""
    return is_dask(data) and not hasattr(data, "chunks")


def is_dict_or_dataset(data: object) -> bool:
    return isinstance(data, dict) or hasattr(type(data), "data_vars")


def rank_of(value: Any) -> int:
    """As `np.ndim`, but it converts and computes nothing."""
    if type(value) is Column:
        return value.values.ndim
    if isinstance(value, list | tuple):
        return 1 + (rank_of(value[0]) if value else 0)
    if not hasattr(value, "__len__") or isinstance(value, str | bytes | np.void):
        return 0
    return int(getattr(value, "ndim", 1 + has_named_columns(value)))


def label_of(data: Any) -> str | None:
    """The name of a Series or a DataArray, as text."""
    name = data.name
    return None if name is None or (isinstance(name, str) and not name) else str(name)


def narwhals() -> Any:
    import narwhals.stable.v1

    return narwhals.stable.v1


def native(data: Any) -> Any:
    """What a Narwhals series or frame wraps; anything else as it is."""
    return data.to_native() if type(data).__module__.startswith("narwhals.") else data


def without_unit(data: Any) -> tuple[Any, str | None]:
    """The magnitudes and the unit. astropy's are an array already, and come back as they are."""
    unit = None
    if isinstance(data, np.ndarray):
        if type(data).__module__.startswith("astropy."):
            check_version("astropy")
        unit = getattr(data, "unit", getattr(data, "units", None))
    elif _is(data, "pint.facets.plain", "PlainQuantity"):
        data, unit = data.magnitude, format(data.units, "D")
    return data, None if unit is None else str(unit).removeprefix("dimensionless")


def has_named_columns(data: Any) -> bool:
    """True of a frame, a dictionary of columns, a structured array and the like."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None and data.dtype != DOUBLE_DOUBLE
    data = native(data)
    if isinstance(data, dict) or _is(data, "xarray", "Dataset"):
        return True
    is_frame = library_of(data) is not None and hasattr(type(data), "columns")
    return is_frame or _is(data, "astropy.table", "Table")


def column_names(table: Any) -> list[Any]:
    table = native(table)
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    if library_of(table) == "pyarrow":
        return list(table.column_names)
    return list(
        table if isinstance(table, dict) or _is(table, "xarray", "Dataset") else table.columns
    )


def columns_in(table: Any) -> list[tuple[Any, Any]]:
    """Each column with its name, which may be repeated."""
    table = native(table)
    if library_of(table) == "pandas":
        return list(table.items())
    if library_of(table) == "pyarrow":
        return list(zip(table.column_names, table.columns, strict=True))
    return [(name, table[name]) for name in column_names(table)]
