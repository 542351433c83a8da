"""Text and categorical keys as integer codes, by the core or by the library that holds them."""

import sys
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.extras import require
from .._core import TextTable
from .containers import label_of, library_of, narwhals
from .series import as_series

_WORTH_ARROW = 1 << 18
_STEP = 1 << 16
_ROWS_A_BUFFER = 200  # take as long to number as it does to open
ROWS_FOR_A_TABLE = 1 << 21  # of many keys; a thread with fewer would spend its time filling it
_INDEX_BYTES = {"string": 4, "large_string": 8, "string_view": 16}

Encoded = tuple[NDArray[Any], Any]  # codes, with -1 for null, and the values that they stand for


def encode(data: Any, workers: int | None) -> tuple[NDArray[Any], list[Any], str | None] | None:
    """Codes, their values and the column's name; None if `data` is not such a column."""
    series = as_series(data)
    if series is None or series.dtype.is_numeric() or series.dtype.is_temporal():
        return None
    nw, native = narwhals(), series.to_native()
    if series.dtype in (nw.Boolean, nw.Object) or not len(series):
        return None
    label = label_of(series)
    is_long_text = series.dtype == nw.String and len(series) >= _WORTH_ARROW
    if library_of(native) == "polars" and is_long_text and find_spec("pyarrow"):
        native = require("pyarrow", "text keys").chunked_array(native)  # which shares its strings
    elif library_of(native) == "pandas" and series.dtype == nw.String and _is_arrow_backed(native):
        native = native.array.__arrow_array__()
    if library_of(native) == "polars":
        codes, values = _in_polars(native)
    elif library_of(native) == "pandas":
        codes, values = _in_pandas(native)
    elif series.dtype == nw.String and not _has_many_buffers(native):
        codes, values = _of_text(native, workers)
    else:
        codes, values = _in_arrow(native)
    return codes, as_series(values).to_list(), label


def own_order(data: Any, is_strict: bool = False) -> list[Any] | None:
    """The categories of pandas, of a Polars Enum, or of a dictionary that Arrow's chunks share.

    If it `is_strict`, they must be marked as ordered.
    """
    series = as_series(data)
    own = series.to_native()
    if library_of(own) == "polars":
        return own.dtype.categories.to_list() if series.dtype == narwhals().Enum else None
    if hasattr(getattr(own, "dtype", None), "ordered"):
        return own.dtype.categories.tolist() if own.dtype.ordered or not is_strict else None
    if hasattr(getattr(getattr(own, "dtype", None), "pyarrow_dtype", None), "index_type"):
        own = own.array.__arrow_array__()
    if not hasattr(getattr(own, "type", None), "index_type") or (is_strict > own.type.ordered):
        return None
    each = [chunk.dictionary for chunk in own.chunks if len(chunk)]
    is_shared = each and all(map(each[0].equals, each))
    return list(dict.fromkeys(each[0].to_pylist())) if is_shared else None


def _in_polars(series: Any) -> Encoded:
    """Only the values that occur are looked at: categories may be shared with other columns."""
    polars, series = sys.modules["polars"], series.alias("key")
    if series.dtype not in (polars.Categorical, polars.Enum):
        series = series.cast(polars.String)
        series = series.cast(polars.Enum(series.unique().drop_nulls()))
    values = series.unique().drop_nulls()
    used = values.to_physical().to_numpy()
    lookup = np.full(int(used.max(initial=0)) + 2, -1, np.int32)
    lookup[used] = np.arange(len(used))
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return lookup.take(codes), values.cast(polars.String)


def _in_pandas(series: Any) -> Encoded:
    """A category has codes already, but one that no row has must have no say in the keys' type."""
    if series.dtype == "category":
        occurs = np.zeros(len(series.array.categories) + 1, bool)  # the last is for gaps
        occurs[series.array.codes] = True
        if occurs[:-1].all():
            return series.array.codes, series.array.categories
    codes, values = series.factorize()
    return codes, values


def _is_arrow_backed(series: Any) -> bool:
    return isinstance(series.array, sys.modules["pandas"].arrays.ArrowExtensionArray)


def _in_arrow(native: Any) -> Encoded:
    pyarrow = sys.modules["pyarrow"]
    if pyarrow.types.is_null(native.type):
        native = native.cast(pyarrow.string())
    array = native.dictionary_encode().combine_chunks()
    if len(array.dictionary) > len(array):  # a few rows that keep a large table's dictionary
        array = array.dictionary_decode().dictionary_encode()
    values = array.dictionary
    if pyarrow.types.is_string_view(values.type):  # which Arrow cannot sort
        values = values.cast(pyarrow.large_string())
    return array.indices.cast(pyarrow.int32()).fill_null(-1).to_numpy(), values


def _has_many_buffers(text: Any) -> bool:
    """As short slices of an array of views do, since each keeps all of that array's."""
    buffers: int = text.num_chunks * len(text.chunk(0).buffers()[3:])
    return buffers * _ROWS_A_BUFFER > len(text)


def _numbered(table: TextTable, text: Any, codes: NDArray[np.int32]) -> Any:
    """Fills in the codes of a chunked array, and returns all the table's texts so far."""
    pyarrow, start = sys.modules["pyarrow"], 0
    for chunk in text.chunks:
        own, start = codes[start : start + len(chunk)], start + len(chunk)
        table.encode(chunk.buffers(), _INDEX_BYTES[str(text.type)], chunk.offset, own)
    offsets, data = table.distinct()
    return pyarrow.LargeStringArray.from_buffers(
        len(offsets) - 1, *map(pyarrow.py_buffer, (offsets, data))
    )


def _of_text(text: Any, workers: int | None) -> Encoded:
    """Each thread numbers a piece in a table of its own. Then all are numbered in their order."""
    codes, threads = np.empty(len(text), np.int32), pool.thread_count(len(text), workers)
    if threads > 2 and len(_numbered(TextTable(), text[:_STEP], codes)) > _STEP // 4:
        threads = max(min(threads, len(text) // ROWS_FOR_A_TABLE), 2)
    bounds = np.linspace(0, len(text), threads + 1).astype(int).tolist()
    pieces = [slice(*pair) for pair in pairwise(bounds)]
    own = pool.map_in_threads(lambda at: _numbered(TextTable(), text[at], codes[at]), pieces)
    ends = np.cumsum([0, *map(len, own)])
    shared = np.empty(ends[-1], np.int32)
    values = _numbered(TextTable(), sys.modules["pyarrow"].chunked_array(own), shared)
    order = require("pyarrow.compute", "text keys").sort_indices(values)
    ranks = np.empty(len(order), np.int32)
    ranks[order.to_numpy()] = np.arange(len(order))

    def recode(k: int) -> None:
        lookup, piece = np.r_[ranks[shared[ends[k] : ends[k + 1]]], np.int32(-1)], codes[pieces[k]]
        for start in range(0, len(piece), _STEP):
            piece[start : start + _STEP] = lookup.take(piece[start : start + _STEP], mode="wrap")

    pool.map_in_threads(recode, range(threads))
    return codes, values.take(order)
