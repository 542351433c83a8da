"""Text and categorical keys as integer codes, by the library that holds them."""

import sys
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.extras import require
from .containers import label_of, library_of, narwhals
from .series import as_series

_WORTH_ARROW = 1 << 18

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
        # Arrow reads Polars' strings in place, and encodes them in half the time.
        native = require("pyarrow", "text keys").chunked_array(native)
        series = as_series(native)
    if library_of(native) == "polars":
        codes, values = _in_polars(native)
    elif (
        series.dtype == nw.String
        and getattr(getattr(native, "dtype", None), "name", "") != "object"
    ):
        codes, values = _in_pieces(series, pool.thread_count(len(series), workers))
    else:
        codes, values = _in_one_piece(native)
    return codes, as_series(values).to_list(), label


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


def _in_one_piece(native: Any) -> Encoded:
    if library_of(native) == "pandas":
        codes, values = native.factorize()
        return codes, values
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


def _in_pieces(series: Any, threads: int) -> Encoded:
    """Arrow, which also holds pandas' strings, encodes on one thread but releases the GIL."""
    bounds = np.linspace(0, len(series), threads + 1).astype(int).tolist()
    pieces = [series[start:stop].to_native() for start, stop in pairwise(bounds)]
    encoded = pool.map_in_threads(_in_one_piece, pieces)
    own = [as_series(values).alias("key").to_frame() for _, values in encoded]
    shared_codes, values = _in_one_piece(narwhals().concat(own)["key"].to_native())
    # Numbering them in order now saves the caller a pass over the rows.
    numbered = as_series(values).alias("key").to_frame().with_row_index("was").sort("key")
    shared_codes = np.argsort(numbered["was"].to_numpy())[shared_codes]
    codes, ends = np.empty(len(series), np.int32), np.cumsum([0, *map(len, own)])

    def recode(k: int) -> None:
        lookup = np.r_[shared_codes[ends[k] : ends[k + 1]], -1].astype(np.int32)
        lookup.take(encoded[k][0], out=codes[bounds[k] : bounds[k + 1]], mode="wrap")

    pool.map_in_threads(recode, range(threads))
    return codes, numbered["key"].to_native()
