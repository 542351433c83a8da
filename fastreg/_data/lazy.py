"""Finds Dask collections among arguments, without importing Dask."""

import sys
from typing import Any

from .column import Column
from .containers import is_dask, is_dict_or_dataset, is_xarray, without_unit

_MOST_LISTED = 4096  # a longer list holds values, not columns


def dask_within(value: Any) -> Any:
    """The Dask collection that a value is or wraps; None if there is none."""
    if type(value) is Column:
        return dask_within(value.values)
    if is_dask(value):
        return value
    if not hasattr(type(value), "__dask_graph__"):
        return None
    inner = value.data if is_xarray(value) else without_unit(value)[0]
    return None if inner is value else dask_within(inner)


def is_cube(value: Any) -> bool:
    """True if all that it holds in Dask is in DataArrays of numbers or times, of known shapes."""
    if is_dict_or_dataset(value):
        return all(map(is_cube, value.values()))
    return not holds_dask(value) or (is_xarray(value) and value.size > 0 and value.dtype != object)


def holds_dask(value: Any) -> bool:
    """Also through dictionaries and lists of columns."""
    if "dask" not in sys.modules:
        return False
    if is_dict_or_dataset(value):
        return any(map(holds_dask, value.values()))
    if type(value) in (list, tuple):
        is_nested = len(value) <= _MOST_LISTED and not set(map(type, value)) <= {int, float, str}
        return is_nested and any(map(holds_dask, value))
    return dask_within(value) is not None
