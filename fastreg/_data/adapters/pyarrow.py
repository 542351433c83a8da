"""PyArrow's arrays and tables. Text that pandas or Polars stores in Arrow is encoded here too."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._base.extras import require
from ..._core import TextKeysJob
from ..text import FEWEST_PADDED, MAX_TEXT_WIDTH, rank_ascii, rank_texts
from .base import Adapter, TableAdapter
from .series import (
    FEWEST_ROWS_IN_A_CHUNK,
    FEWEST_ROWS_IN_PLACE,
    Encoded,
    Series,
    SeriesAdapter,
    Values,
    as_series,
    narwhals,
    read_values,
)

pa: Any = sys.modules["pyarrow"]

_DOUBLE = pa.float64().id
_INTEGERS = {pa.type_for_alias(f"{u}int{bits}").id for u in ("", "u") for bits in (8, 16, 32, 64)}
_NUMBERS = {_DOUBLE, pa.float32().id, *_INTEGERS}
_DEFAULT_KEY_TYPES = {"int32", "int64", "string"}  # a table of fits has these without a cast
_INDEX_BYTES = {"string": 4, "large_string": 8, "string_view": 16}
_ROWS_PER_BUFFER = 200  # opening one buffer takes as long as encoding this many rows


def adapter_for(kind: type) -> Adapter | None:
    """Return the adapter for one of PyArrow's types, if it is a column or a table."""
    if hasattr(kind, "columns"):
        return ArrowTableAdapter()
    return ArrowArrayAdapter() if issubclass(kind, (pa.Array, pa.ChunkedArray)) else None


class ArrowTableAdapter(TableAdapter):
    """Reads a Table or a RecordBatch."""

    def column_names(self, table: Any) -> list[Any]:
        return list(table.column_names)

    def columns(self, table: Any) -> list[tuple[Hashable, Any]]:
        return list(zip(table.column_names, table.columns, strict=True))


class ArrowArrayAdapter(SeriesAdapter):
    """Reads an Array or a ChunkedArray. The methods that follow `normalize` take the latter."""

    def label(self, value: Any) -> None:
        return None

    def is_primitive(self, value: Any) -> bool:
        kind = value.type.id
        # Null floats become NaN.
        return kind == _DOUBLE or (kind in _INTEGERS and not value.null_count)

    def numeric_array(self, value: Any) -> NDArray[Any] | None:
        return np.asarray(value) if self.is_primitive(value) else None

    def scattered_chunks(self, value: Any) -> list[Any] | None:
        if len(value) < FEWEST_ROWS_IN_PLACE or value.type.id not in _NUMBERS:
            return None
        count = getattr(value, "num_chunks", 1)
        if not (value.null_count or count > 1) or len(value) < count * FEWEST_ROWS_IN_A_CHUNK:
            return None
        return [chunk for chunk in getattr(value, "chunks", [value]) if len(chunk)]

    def key_type(self, value: Any) -> bytes | None:
        if str(value.type) in _DEFAULT_KEY_TYPES:
            return None
        schema: bytes = pa.schema([("key", value.type)]).serialize().to_pybytes()
        return schema

    def cast_keys(self, value: Any, key_type: str | bytes) -> Any:
        dtype = pa.ipc.read_schema(pa.py_buffer(key_type)).field(0).type
        # Times of day that have nanoseconds are held as durations, which cast only as integers.
        if pa.types.is_time(dtype) and pa.types.is_duration(value.type):
            value = value.cast("int64")
        if pa.types.is_dictionary(dtype):
            value = value.cast(dtype.value_type).dictionary_encode()
        return value.cast(dtype)

    def normalize(self, value: Any) -> Any:
        if "period" in getattr(value.type, "extension_name", ""):
            return value.to_pandas()
        return _storage(pa.chunked_array([value]) if isinstance(value, pa.Array) else value)

    def other_values(self, series: Series) -> Values:
        nw, own = narwhals(), series.to_native()
        if series.dtype == nw.Categorical:
            return read_values(as_series(own.cast(own.type.value_type)))
        if series.dtype == nw.Time:  # read as the time since midnight
            ticks = own.cast(f"int{own.type.bit_width}").cast("int64")
            return np.asarray(ticks.cast(pa.duration(own.type.unit))), None
        if str(own.type) == "month_day_nano_interval":  # DuckDB's durations
            return _durations(series.to_list()), None
        return super().other_values(series)

    def decimal_scale(self, value: Any) -> int:
        return getattr(value.type, "scale", 0)

    def category_zone(self, value: Any) -> str:
        return getattr(getattr(value.type, "value_type", None), "tz", None) or ""

    def category_order(self, value: Any, must_be_ordered: bool) -> list[Any] | None:
        if not hasattr(value.type, "index_type") or (must_be_ordered and not value.type.ordered):
            return None
        dictionaries = [chunk.dictionary for chunk in value.chunks if len(chunk)]
        if not dictionaries or not all(map(dictionaries[0].equals, dictionaries)):
            return None
        return list(dict.fromkeys(dictionaries[0].to_pylist()))

    def encode(self, value: Any, is_text: bool, workers: int | None) -> Encoded:
        if is_text and not _has_many_buffers(value):
            return _encode_text(value, workers)
        if pa.types.is_null(value.type):
            value = value.cast(pa.string())
        array = value.dictionary_encode().combine_chunks()
        if len(array.dictionary) > len(array):  # a few rows that keep a large table's dictionary
            array = array.dictionary_decode().dictionary_encode()
        distinct = array.dictionary
        if pa.types.is_string_view(distinct.type):  # which Arrow cannot sort
            distinct = distinct.cast(pa.large_string())
        return array.indices.cast(pa.int32()).fill_null(-1).to_numpy(), distinct


def _storage(column: Any) -> Any:
    """Return a chunked array with any run-end encoding or extension type taken off its values."""
    if isinstance(column.type, pa.BaseExtensionType):
        chunks = [chunk.storage for chunk in column.chunks]
        return _storage(pa.chunked_array(chunks, column.type.storage_type))
    if pa.types.is_run_end_encoded(column.type):
        decode = require("pyarrow.compute", "a run-end encoded column").run_end_decode
        return _storage(decode(column))
    return column


def _durations(intervals: list[Any]) -> NDArray[Any]:
    """Return intervals of months, days and nanoseconds as NumPy durations."""
    if any(value.months for value in intervals if value):
        raise TypeError("an interval that counts months has no fixed length; use epoch() on it")
    unit, tick = ("ns", 1) if any(v.nanoseconds % 1000 for v in intervals if v) else ("us", 1000)
    ticks = [
        "NaT" if v is None else (v.days * 86_400 * 10**9 + v.nanoseconds) // tick for v in intervals
    ]
    return np.array(ticks, f"m8[{unit}]")


def _has_many_buffers(text: Any) -> bool:
    """Return whether opening the buffers would take longer than encoding the rows.

    That happens to short slices of an array of views, since each keeps all that array's buffers.
    """
    buffers: int = text.num_chunks * len(text.chunk(0).buffers()[3:])
    return buffers * _ROWS_PER_BUFFER > len(text)


def _encode_text(text: Any, workers: int | None) -> Encoded:
    """Return the codes of a chunked array of text, and its distinct values in ascending order."""
    codes = np.empty(len(text), np.int32)
    job = TextKeysJob(codes, text.num_chunks)
    for chunk in text.chunks:
        job.add_arrow(chunk.buffers(), _INDEX_BYTES[str(text.type)], chunk.offset, len(chunk))
    pool.run(job, workers)
    offsets, data = job.distinct()
    width = int(np.diff(offsets).max(initial=0))
    is_plain = data.isascii() and b"\0" not in data and width <= MAX_TEXT_WIDTH
    if is_plain and len(offsets) > FEWEST_PADDED:
        return codes, rank_ascii(job, width, workers)
    buffers = map(pa.py_buffer, (offsets, data))
    distinct = pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)
    order = require("pyarrow.compute", "text keys").sort_indices(distinct)
    rank_texts(job, order.to_numpy(), workers)
    return codes, distinct.take(order)
