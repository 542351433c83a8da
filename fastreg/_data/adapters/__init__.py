"""One adapter for each kind of container, chosen by the value's type.

A library's module here is imported when a value of that library is first seen, so no library is
imported that the user has not imported already.

base        `Adapter`, the interface.
numpy       NumPy arrays and dictionaries, and any type that has no adapter of its own.
series      What the columns of pandas, Polars and PyArrow share, written once with Narwhals.
pandas, polars, pyarrow, xarray, dask
            The containers of each of those libraries.
quantities  The quantities of pint, and the tables of astropy.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..column import Column
from .base import Adapter
from .numpy import NumpyAdapter

_DATAFRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
_LIBRARIES = (*_DATAFRAME_LIBRARIES, "xarray", "pint", "astropy", "narwhals")


def adapter_of(value: object) -> Adapter:
    """Return the adapter for a value's type."""
    return _adapter_for(type(value))  # type: ignore[arg-type]


@lru_cache(256)
def _adapter_for(kind: type) -> Adapter:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    library = next((package for package in packages if package in _LIBRARIES), None)
    if hasattr(kind, "to_delayed"):
        from .dask import adapter_for
    elif library == "pandas":
        from .pandas import adapter_for
    elif library == "polars":
        from .polars import adapter_for
    elif library == "pyarrow":
        from .pyarrow import adapter_for
    elif library == "xarray":
        from .xarray import adapter_for
    elif library == "narwhals":
        from .series import adapter_for
    elif library in ("pint", "astropy"):
        from .quantities import adapter_for
    else:
        return NumpyAdapter()
    adapter = adapter_for(kind) or NumpyAdapter()
    if library in _DATAFRAME_LIBRARIES:
        adapter.library = library
    return adapter


def library_of(data: object) -> str | None:
    """Return the dataframe library that `data`'s type, or a base of it, comes from."""
    return adapter_of(data).library


def is_xarray(data: object) -> bool:
    """Return whether `data` is a DataArray."""
    return type(data) is not np.ndarray and adapter_of(data).is_xarray


def is_dask(data: object) -> bool:
    """Return whether `data` is itself a Dask collection, and not just a wrapper of one."""
    return type(data) is not np.ndarray and adapter_of(data).is_dask


def is_dask_frame(data: object) -> bool:
    """Return whether `data` is a Dask DataFrame or Series."""
    return adapter_of(data).is_dask_frame


def is_dict_or_dataset(data: object) -> bool:
    """Return whether `data` maps names to arrays that may differ in shape."""
    return isinstance(data, dict) or adapter_of(data).is_dataset


def has_named_columns(data: object) -> bool:
    """Return whether `data` is a frame, a dictionary of columns, a structured array or the like."""
    if type(data) is np.ndarray and data.dtype.names is None:
        return False
    return adapter_of(data).is_table(data)


def numeric_array(series: object) -> NDArray[Any] | None:
    """Return the array of a Series of numbers that needs no mask or conversion; otherwise None.

    The array may be the Series' own memory, and must not be written to.
    """
    return adapter_of(series).numeric_array(series)


def index_of(data: object) -> Any:
    """Return the index of a pandas Series, or None for any other value."""
    return adapter_of(data).index(data)


def native(data: Any) -> Any:
    """Return what a Narwhals series or frame wraps, and any other value as it is."""
    return data.to_native() if adapter_of(data).is_narwhals else data


def rank_of(value: Any) -> int:
    """Return the number of dimensions, as `np.ndim` does, without converting or computing."""
    if type(value) is np.ndarray:
        return value.ndim
    if type(value) is Column:
        return value.values.ndim
    if isinstance(value, list | tuple):
        return 1 + rank_of(value[0]) if value else 1
    if not hasattr(value, "__len__") or isinstance(value, str | bytes | np.void):
        return 0
    if hasattr(value, "ndim"):
        return int(value.ndim)
    return 2 if has_named_columns(value) else 1
