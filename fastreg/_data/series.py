"""Columns of pandas, Polars and PyArrow as arrays, with no copy where they already are one."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import may_lose_digits
from .._base.extras import check_version, require
from .._base.time_units import INFINITE_TICKS
from .calendars import starts_of
from .column import Column
from .containers import has_named_columns, label_of, library_of, narwhals, native

Values = tuple[NDArray[Any], NDArray[np.bool_] | None]  # and where they are null

_INFINITE_DAYS = 2**31 - 1  # how databases store an infinite date


def as_series(data: Any) -> Any:
    """A Narwhals series, or None if `data` is not one column of a dataframe library."""
    library = sys.modules.get(library_of(data := native(data)) or "")
    if library is None:
        return None
    check_version(library.__name__)
    if has_named_columns(data):
        return None
    if library.__name__ == "pandas":
        if isinstance(data, library.Index | library.api.extensions.ExtensionArray):
            data = library.Series(data, copy=False)
    elif "period" in getattr(getattr(data, "type", None), "extension_name", ""):
        data = data.to_pandas()
    elif library.__name__ == "pyarrow" and isinstance(data, library.Array | library.ChunkedArray):
        data = _decoded(
            library, library.chunked_array([data]) if isinstance(data, library.Array) else data
        )
    series = narwhals().from_native(data, allow_series=True, pass_through=True)
    return series if isinstance(series, narwhals().Series) else None


def _decoded(pyarrow: Any, column: Any) -> Any:
    """Return an Arrow column with any run-end encoding or extension type taken off its values."""
    if isinstance(column.type, pyarrow.BaseExtensionType):
        chunks, dtype = [chunk.storage for chunk in column.chunks], column.type.storage_type
        return _decoded(pyarrow, pyarrow.chunked_array(chunks, dtype))
    if pyarrow.types.is_run_end_encoded(column.type):
        decode = require("pyarrow.compute", "a run-end encoded column").run_end_decode
        return _decoded(pyarrow, decode(column))
    return column


def index_of(data: Any) -> Any:
    pandas = sys.modules.get("pandas")
    return data.index if pandas and isinstance(data, pandas.Series) else None


def unwrap_series(data: Any, name: str) -> Column | None:
    index = index_of(data := native(data))
    if index is not None and isinstance(data.dtype, np.dtype):
        return Column(name, data.values, None, False, label_of(data), index, "", "pandas")
    library = library_of(data)
    # The usual columns of a frame or a stream are unwrapped sooner. Their nulls become NaN.
    if library == "pyarrow" and str(getattr(data, "type", "")) == "double":
        return Column(name, np.asarray(data), zone="", library=library)
    if library == "polars" and str(getattr(data, "dtype", "")) == "Float64":
        check_version(library)
        return Column(name, data.to_numpy(), label=label_of(data), zone="", library=library)
    series = as_series(data)
    if series is None:
        return None
    dtype, label = series.dtype, label_of(series)
    if library == "polars":
        series = series.alias("values")  # it would read a name such as "^a.*$" as a pattern
    values, nulls = _values(series)
    is_categorical = dtype in (narwhals().Categorical, narwhals().Enum)
    zone = (
        _zone_of_categories(series) if is_categorical else getattr(dtype, "time_zone", None) or ""
    )
    return Column(
        name, values, nulls, False, label, index, zone, library, is_categorical=is_categorical
    )


def _zone_of_categories(series: Any) -> str:
    """Return the time zone of a categorical column's dates, or "" if they have none."""
    own = series.to_native()
    if hasattr(getattr(own, "dtype", None), "categories") and library_of(own) == "pandas":
        return getattr(as_series(own.dtype.categories).dtype, "time_zone", None) or ""
    dtype = own.type if library_of(own) == "pyarrow" else getattr(own.dtype, "pyarrow_dtype", None)
    return getattr(getattr(dtype, "value_type", None), "tz", None) or ""


def _values(series: Any) -> Values:
    nw, dtype, own = narwhals(), series.dtype, series.to_native()
    is_pandas = library_of(own) == "pandas"
    if is_pandas and hasattr(own.dtype, "pyarrow_dtype"):
        return _values(as_series(sys.modules["pyarrow"].array(own)))
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128) and (found := _decimals(series)):
        return found
    if (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype == nw.Boolean:
        # Left to themselves, nulls would turn the column into floats or objects.
        nulls = series.is_null().to_numpy() if series.null_count() else None
        filled = series if nulls is None else series.fill_null(False if dtype == nw.Boolean else 0)
        return np.asarray(filled.to_numpy()), nulls
    if is_pandas and len(getattr(own.dtype, "categories", ())):
        values, codes = _values(as_series(own.cat.categories))[0], own.cat.codes.to_numpy()
        if values.dtype != object:
            return values[codes], codes < 0 if own.hasnans else None
    if is_pandas and str(own.dtype).startswith("period"):
        return starts_of(own.array), None
    if is_pandas and dtype == nw.Datetime:
        return own.to_numpy(dtype=f"M8[{dtype.time_unit}]"), None
    if is_pandas and (dtype.is_float() or dtype == nw.Duration):
        return series.to_numpy(), None
    if not is_pandas and (dtype.is_float() or dtype in (nw.Datetime, nw.Duration, nw.Date)):
        return _with_infinite_dates(np.asarray(own)), None
    if dtype == nw.Categorical and library_of(own) == "pyarrow":
        return _values(as_series(own.cast(own.type.value_type)))
    if not is_pandas and dtype == nw.Time:
        return _since_midnight(own), None
    values = own.astype(object) if is_pandas else series.to_list()
    if str(getattr(own, "type", "")) == "month_day_nano_interval":  # DuckDB's durations
        return _durations(values), None
    return np.fromiter(values, object, len(values)), None


def _decimals(series: Any) -> Values | None:
    """By way of text, which rounds correctly where a cast may not. None if that loses digits."""
    nw, own = narwhals(), series.to_native()
    scale = getattr(own.type if hasattr(own, "type") else own.dtype, "scale", 0)
    is_whole = scale == 0 and (series.abs().max() or 0) < 2**63
    values, nulls = _values(series.cast(nw.String).cast(nw.Int64 if is_whole else nw.Float64))
    return (values, nulls) if is_whole or not may_lose_digits(values) else None


def _since_midnight(times: Any) -> NDArray[Any]:
    if library_of(times) == "polars":
        return np.asarray(times.cast(sys.modules["polars"].Duration("ns")))
    pyarrow = sys.modules["pyarrow"]
    ticks = times.cast(f"int{times.type.bit_width}").cast("int64")
    return np.asarray(ticks.cast(pyarrow.duration(times.type.unit)))


def _with_infinite_dates(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype != "M8[D]":
        return values
    days = values.view(np.int64)
    is_infinite = abs(days) == _INFINITE_DAYS
    if not is_infinite.any():
        return values
    return np.where(is_infinite, np.sign(days) * INFINITE_TICKS, days).view(values.dtype)


def _durations(intervals: list[Any]) -> NDArray[Any]:
    if any(value.months for value in intervals if value):
        raise TypeError("an interval that counts months has no fixed length; use epoch() on it")
    unit, tick = ("ns", 1) if any(v.nanoseconds % 1000 for v in intervals if v) else ("us", 1000)
    ticks = (
        "NaT" if v is None else (v.days * 86_400 * 10**9 + v.nanoseconds) // tick for v in intervals
    )
    return np.array(list(ticks), f"m8[{unit}]")
