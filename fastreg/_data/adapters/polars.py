"""Polars' Series and frames."""

import io
import sys
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.extras import check_version, require
from .base import Adapter, TableAdapter
from .series import (
    FEWEST_ROWS_IN_A_CHUNK,
    FEWEST_ROWS_IN_PLACE,
    Encoded,
    Series,
    SeriesAdapter,
    Values,
    narwhals,
    series_adapter,
)

pl: Any = sys.modules["polars"]

_FLOATS = {pl.Float32, pl.Float64}
_INTEGERS = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_DEFAULT_KEY_TYPES = {pl.Int32, pl.Int64, pl.String}  # a table of fits has these without a cast
_MIN_ROWS_FOR_ARROW = 1 << 18  # with fewer, Polars' own encoding of text is faster


def adapter_for(kind: type) -> Adapter | None:
    """Return the adapter for one of Polars' types, if it is a column or a table."""
    if hasattr(kind, "columns"):
        return TableAdapter()
    return PolarsSeriesAdapter() if issubclass(kind, pl.Series) else None


def _is_scattered(value: Any) -> bool:
    """Return whether NumPy would have to copy a long column of numbers that Arrow can view."""
    if len(value) < FEWEST_ROWS_IN_PLACE or type(value.dtype) not in _FLOATS | _INTEGERS:
        return False
    is_split = 1 < value.n_chunks() <= len(value) // FEWEST_ROWS_IN_A_CHUNK
    return bool(
        (is_split or (value.n_chunks() == 1 and value.null_count())) and find_spec("pyarrow")
    )


class PolarsSeriesAdapter(SeriesAdapter):
    """Reads a Series."""

    def is_primitive(self, value: Any) -> bool:
        kind = type(value.dtype)
        # Null floats become NaN.
        return kind in _FLOATS or (kind in _INTEGERS and not value.null_count())

    def numeric_array(self, value: Any) -> NDArray[Any] | None:
        check_version("polars")
        return value.to_numpy() if self.is_primitive(value) and not _is_scattered(value) else None

    def scattered_chunks(self, value: Any) -> list[Any] | None:
        if not _is_scattered(value):
            return None
        arrow = require("pyarrow", "reading a column in place").chunked_array(value)
        return series_adapter(arrow).scattered_chunks(arrow)

    def values(self, series: Series) -> Values:
        # Polars would read a name such as "^a.*$" as a pattern.
        return super().values(series.alias("values"))

    def other_values(self, series: Series) -> Values:
        if series.dtype == narwhals().Time:  # read as the time since midnight
            return np.asarray(series.to_native().cast(pl.Duration("ns"))), None
        return super().other_values(series)

    def category_order(self, value: Any, must_be_ordered: bool) -> list[Any] | None:
        return value.dtype.categories.to_list() if value.dtype == pl.Enum else None

    def encode(self, value: Any, is_text: bool, workers: int | None) -> Encoded:
        if is_text and len(value) >= _MIN_ROWS_FOR_ARROW and find_spec("pyarrow"):
            arrow = require("pyarrow", "text keys").chunked_array(value)  # which shares its strings
            return series_adapter(arrow).encode(arrow, is_text, workers)
        keys = value.alias("key")
        if keys.dtype not in (pl.Categorical, pl.Enum):
            keys = keys.cast(pl.String)
            keys = keys.cast(pl.Enum(keys.unique().drop_nulls()))
        # Only the values that occur are looked at, since other columns may share the categories.
        distinct = keys.unique().drop_nulls()
        used = distinct.to_physical().to_numpy()
        lookup = np.full(int(used.max(initial=0)) + 2, -1, np.int32)
        lookup[used] = np.arange(len(used))
        codes = keys.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return lookup.take(codes), distinct.cast(pl.String)

    def key_type(self, value: Any) -> bytes | None:
        dtype = value.dtype
        if type(dtype) in _DEFAULT_KEY_TYPES or dtype.is_object():
            return None
        schema: bytes = pl.DataFrame(schema={"key": dtype}).write_ipc_stream(None).getvalue()
        return schema

    def cast_keys(self, value: Any, key_type: str | bytes) -> Any:
        assert isinstance(key_type, bytes)
        dtype = pl.read_ipc_stream(io.BytesIO(key_type)).schema["key"]
        # Times of day that have nanoseconds are held as durations, which cast only as integers.
        return (value.to_physical() if dtype == pl.Time else value).cast(dtype)
