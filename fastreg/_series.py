"""Columns of pandas, Polars and PyArrow as arrays, with no copy where they already are one."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LIBRARIES = ("pandas", "polars", "pyarrow")


class Unwrapped(NamedTuple):
    values: NDArray[Any]
    nulls: NDArray[np.bool_] | None = None
    label: str | None = None
    index: Any = None
    zone: str | None = None


def library_of(data: object) -> str | None:
    """The dataframe library that `data`'s type, or a base of it, comes from."""
    if (home := type(data).__module__.partition(".")[0]) in _LIBRARIES:
        return home
    homes = (kind.__module__.partition(".")[0] for kind in type(data).__mro__[1:-1])
    return next((home for home in homes if home in _LIBRARIES), None)


def is_xarray(data: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, xarray.DataArray)


def label_of(data: Any) -> str | None:
    """The name of a pandas Series or a DataArray, as text."""
    return None if data.name is None else str(data.name)


def narwhals() -> Any:
    import narwhals.stable.v1

    return narwhals.stable.v1


def as_series(data: Any) -> Any:
    """A Narwhals series, or None if `data` is not one column of a dataframe library."""
    library = sys.modules.get(library_of(data) or "")
    if library is None:
        return None
    if library.__name__ == "pandas":
        if isinstance(data, library.Index | library.api.extensions.ExtensionArray):
            data = library.Series(data, copy=False)
    elif library.__name__ == "pyarrow" and isinstance(data, library.Array):
        data = library.chunked_array([data])
    series = narwhals().from_native(data, allow_series=True, pass_through=True)
    return series if isinstance(series, narwhals().Series) else None


def unwrap_series(data: Any) -> Unwrapped | None:
    pandas = sys.modules.get("pandas")
    index = data.index if pandas and isinstance(data, pandas.Series) else None
    if index is not None and isinstance(data.dtype, np.dtype):
        return Unwrapped(data.to_numpy(), None, label_of(data), index, "")
    if library_of(data) == "pyarrow" and str(getattr(data, "type", "")) == "double":
        return Unwrapped(np.asarray(data), zone="")  # the usual batch of a stream, unwrapped sooner
    series = as_series(data)
    if series is None:
        return None
    label = None if series.name in (None, "") else str(series.name)
    zone = getattr(series.dtype, "time_zone", None) or ""
    return Unwrapped(*_values(series), label, index, zone)


def _values(series: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    nw, dtype, native = narwhals(), series.dtype, series.to_native()
    is_pandas = library_of(native) == "pandas"
    if is_pandas and hasattr(native.dtype, "pyarrow_dtype"):
        return _values(as_series(sys.modules["pyarrow"].array(native)))
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        # By way of text, which rounds correctly where a direct cast may not.
        scale = getattr(native.type if hasattr(native, "type") else native.dtype, "scale", 0)
        is_whole = scale == 0 and (series.abs().max() or 0) < 2**63
        return _values(series.cast(nw.String).cast(nw.Int64 if is_whole else nw.Float64))
    if dtype.is_integer() or dtype == nw.Boolean:
        # Left to themselves, nulls would turn the column into floats or objects.
        nulls = series.is_null().to_numpy() if series.null_count() else None
        filled = series if nulls is None else series.fill_null(False if dtype == nw.Boolean else 0)
        return np.asarray(filled.to_numpy()), nulls
    if is_pandas and dtype == nw.Categorical and len(native.cat.categories):
        values, codes = _values(as_series(native.cat.categories))[0], native.cat.codes.to_numpy()
        if values.dtype != object:
            return values[codes], codes < 0 if native.hasnans else None
    if is_pandas and dtype == nw.Datetime:
        return native.to_numpy(dtype=f"M8[{dtype.time_unit}]"), None
    if is_pandas and dtype.is_float():
        return series.to_numpy(), None
    if not is_pandas and (dtype.is_float() or dtype in (nw.Datetime, nw.Duration, nw.Date)):
        return np.asarray(native), None
    values = native.astype(object) if is_pandas else series.to_list()
    if str(getattr(native, "type", "")) == "month_day_nano_interval":  # DuckDB's durations
        if any(value.months for value in values if value):
            raise TypeError("an interval that counts months has no fixed length; use epoch() on it")
        micros = (
            "NaT" if v is None else v.days * 86_400 * 10**6 + v.nanoseconds // 1000 for v in values
        )
        return np.array(list(micros), "m8[us]"), None
    return np.fromiter(values, object, len(values)), None


def has_named_columns(data: Any) -> bool:
    """True of a dictionary of columns, a structured array and a frame."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, dict) or (library_of(data) is not None and hasattr(data, "columns"))


def column_names(table: Any) -> list[Any]:
    if isinstance(table, dict | np.ndarray):
        return list(table if isinstance(table, dict) else table.dtype.names or ())
    return list(table.column_names if library_of(table) == "pyarrow" else table.columns)
