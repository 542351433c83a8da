"""Text and categorical keys as integer codes, by the library that holds them."""

import sys
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _threads
from ._series import as_series, library_of, narwhals

_WORTH_ARROW = 1 << 18

Encoded = tuple[NDArray[Any], Any]  # codes, with -1 for null, and the values that they stand for


def encode(data: Any, workers: int | None) -> tuple[NDArray[Any], list[Any], str | None] | None:
    """Codes, their values and the column's name; None if `data` is not such a column."""
    series = as_series(data)
    if series is None or series.dtype.is_numeric() or series.dtype.is_temporal():
        return None
    nw, native = narwhals(), series.to_native()
    if series.dtype == nw.Boolean or not len(series):
        return None
    label = None if series.name in (None, "") else str(series.name)
    is_long_text = series.dtype == nw.String and len(series) >= _WORTH_ARROW
    if library_of(native) == "polars" and is_long_text and find_spec("pyarrow"):
        # Arrow reads Polars' strings in place, and encodes them in half the time.
        native = import_module("pyarrow").chunked_array(native)
        series = as_series(native)
    if library_of(native) == "polars":
        codes, values = _in_polars(native)
    elif (
        series.dtype == nw.String
        and getattr(getattr(native, "dtype", None), "name", "") != "object"
    ):
        codes, values = _in_pieces(series, _threads.thread_count(len(series), workers))
    else:
        codes, values = _in_one_piece(native)
    return codes, as_series(values).to_list(), label


def _in_polars(series: Any) -> Encoded:
    polars = sys.modules["polars"]
    if series.dtype not in (polars.Categorical, polars.Enum):
        private = polars.Categorical(polars.Categories.random())
        lazy = (
            series.to_frame("key")
            .lazy()
            .select(polars.col("key").cast(polars.String).cast(private))
        )
        series = lazy.collect(engine="streaming").to_series()
    values = series.dtype.categories
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return codes, values if isinstance(values, polars.Series) else values.to_series()


def _in_one_piece(native: Any) -> Encoded:
    if library_of(native) == "pandas":
        codes, values = native.factorize()
        return codes, values
    pyarrow = sys.modules["pyarrow"]
    if pyarrow.types.is_null(native.type):
        native = native.cast(pyarrow.string())
    array = native.dictionary_encode().combine_chunks()
    values = array.dictionary
    if pyarrow.types.is_string_view(values.type):  # which Arrow cannot sort
        values = values.cast(pyarrow.large_string())
    return array.indices.cast(pyarrow.int32()).fill_null(-1).to_numpy(), values


def _in_pieces(series: Any, threads: int) -> Encoded:
    """Arrow, which also holds pandas' strings, encodes on one thread but releases the GIL."""
    bounds = np.linspace(0, len(series), threads + 1).astype(int).tolist()
    pieces = [series[start:stop].to_native() for start, stop in pairwise(bounds)]
    encoded = _threads.map_in_threads(_in_one_piece, pieces)
    own = [as_series(values).alias("key").to_frame() for _, values in encoded]
    shared_codes, values = _in_one_piece(narwhals().concat(own)["key"].to_native())
    # Numbering them in order now saves the caller a pass over the rows.
    numbered = as_series(values).alias("key").to_frame().with_row_index("was").sort("key")
    shared_codes = np.argsort(numbered["was"].to_numpy())[shared_codes]
    codes, ends = np.empty(len(series), np.int32), np.cumsum([0, *map(len, own)])

    def recode(k: int) -> None:
        lookup = np.r_[shared_codes[ends[k] : ends[k + 1]], -1].astype(np.int32)
        lookup.take(encoded[k][0], out=codes[bounds[k] : bounds[k + 1]], mode="wrap")

    _threads.map_in_threads(recode, range(threads))
    return codes, numbered["key"].to_native()
