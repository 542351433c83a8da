"""What the columns of pandas, Polars and PyArrow have in common, written once with Narwhals.

Wrapping a column in Narwhals costs more than a small fit, so columns of plain numbers avoid it.
Here `series` is a Narwhals series, and `value` a library's own column.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.double_double import may_lose_digits
from ..._base.extras import check_version
from ..._base.time_units import INFINITE_TICKS
from ..._core import encode_objects
from ..column import Column, KeyType, Read
from ..pieces import Pieces
from ..text import FEWEST_PADDED
from . import adapter_of, native
from .base import Adapter, label_of

Series = Any  # a Narwhals series; that package is imported only when one is needed
Values = tuple[NDArray[Any], NDArray[np.bool_] | None]  # and a mask of the nulls
# Codes, with -1 for null, and a column of the distinct values or NumPy's array of them in order.
Encoded = tuple[NDArray[Any], Any]

# A column is read where it lies if it has so many rows, and so many for each chunk. Others are
# quicker to copy.
FEWEST_ROWS_IN_PLACE, FEWEST_ROWS_IN_A_CHUNK = 1 << 17, 1 << 12

_INFINITE_DAYS = 2**31 - 1  # how databases store an infinite date


def narwhals() -> Any:
    """Import and return Narwhals' stable interface."""
    import narwhals.stable.v1

    return narwhals.stable.v1


class SeriesAdapter(Adapter, ABC):
    """Reads one column of a dataframe library, with no copy where it already is an array."""

    library: str

    @abstractmethod
    def is_primitive(self, value: Any) -> bool:
        """Return True only if NumPy holds the values exactly, as numbers or times with no mask."""

    @abstractmethod
    def encode(self, value: Any, is_text: bool, workers: int | None) -> Encoded:
        """Return the codes and the distinct values of a column of text or categories."""

    @abstractmethod
    def category_order(self, value: Any, must_be_ordered: bool) -> list[Any] | None:
        """Return every category in the column's own order, or None if it has no such order.

        With `must_be_ordered`, the column's type must declare that the order has a meaning.
        """

    @abstractmethod
    def key_type(self, value: Any) -> str | bytes | None:
        """Return the column's type in a form that can be saved, unless NumPy's dtype implies it."""

    @abstractmethod
    def cast_keys(self, value: Any, key_type: str | bytes) -> Any:
        """Return a column of keys in the type that `key_type` saved."""

    def label(self, value: Any) -> str | None:
        """Return the column's own name, or None."""
        return label_of(value)

    def normalize(self, value: Any) -> Any:
        """Return the column in a form that Narwhals takes, which may be another library's."""
        return value

    def stored_codes(self, value: Any) -> tuple[NDArray[Any], list[Any]] | None:
        """Return the column's own codes and all its categories, if they can be read in place."""
        return None

    def category_zone(self, value: Any) -> str:
        """Return the time zone of a categorical column's dates, or "" if they have none."""
        return ""

    def decimal_scale(self, value: Any) -> int:
        """Return the number of digits after the point, for decimals and 128-bit integers."""
        return getattr(value.dtype, "scale", 0)

    def as_series(self, value: Any) -> Series:
        """Return the column as a Narwhals series, or None if Narwhals does not take it."""
        check_version(self.library)
        nw = narwhals()
        series = nw.from_native(self.normalize(value), allow_series=True, pass_through=True)
        return series if isinstance(series, nw.Series) else None

    def scattered_chunks(self, value: Any) -> list[Any] | None:
        """Return Arrow's arrays for a long column of numbers that has nulls or several chunks."""
        return None

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column | None:
        if chunks := self.scattered_chunks(value):
            values, nulls = view_chunks(chunks)
            return Column(name, values, nulls, False, self.label(value), None, "", self.library)
        array = self.numeric_array(value)
        if array is not None:
            return Column(name, array, None, False, self.label(value), None, "", self.library)
        series = self.as_series(value)
        if series is None:
            return None
        values, nulls = read_values(series)
        is_categorical = series.dtype in (narwhals().Categorical, narwhals().Enum)
        if is_categorical:
            own = series.to_native()
            zone = series_adapter(own).category_zone(own)
        else:
            zone = getattr(series.dtype, "time_zone", None) or ""
        column = Column(name, values, nulls, False, label_of(series), self.index(value), zone)
        return column._replace(library=self.library, is_categorical=is_categorical)

    def values(self, series: Series) -> Values:
        """Return the values with every digit, and the nulls unless those are NaN, NaT or None."""
        nw, dtype = narwhals(), series.dtype
        if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
            return self._decimals(series) or self.other_values(series)
        if not (dtype.is_integer() or dtype == nw.Boolean):
            return self.other_values(series)
        if not series.null_count():
            return np.asarray(series.to_numpy()), None
        # Left in, the nulls would turn the column into floats or objects.
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return np.asarray(filled.to_numpy()), series.is_null().to_numpy()

    def other_values(self, series: Series) -> Values:
        """Return `values` for any type but integers, booleans and decimals that NumPy can hold."""
        nw, dtype = narwhals(), series.dtype
        if dtype.is_float() or dtype in (nw.Datetime, nw.Duration, nw.Date):
            return _with_infinite_dates(np.asarray(series.to_native())), None
        return np.fromiter(series.to_list(), object, len(series)), None

    def _decimals(self, series: Series) -> Values | None:
        """Return decimals as int64 or float64, or None if that would lose digits.

        They go by way of text, which rounds correctly where a cast may not.
        """
        nw = narwhals()
        has_no_fraction = self.decimal_scale(series.to_native()) == 0
        is_whole = has_no_fraction and (series.abs().max() or 0) < 2**63
        numbers = series.cast(nw.String).cast(nw.Int64 if is_whole else nw.Float64)
        values, nulls = self.values(numbers)
        return (values, nulls) if is_whole or not may_lose_digits(values) else None


def view_chunks(chunks: Sequence[Any]) -> tuple[Any, NDArray[np.bool_] | None]:
    """Return the values of Arrow's arrays of numbers without a copy, and a mask of any nulls."""
    dtype, arrays, masks = chunks[0][:0].to_numpy().dtype, [], []
    has_nulls = any(chunk.null_count for chunk in chunks)
    for chunk in chunks:
        (validity, data), rows = chunk.buffers(), slice(chunk.offset, chunk.offset + len(chunk))
        arrays.append(np.frombuffer(data, dtype, rows.stop)[rows])
        if chunk.null_count:
            bits = ~np.frombuffer(validity, np.uint8)[rows.start // 8 : (rows.stop + 7) // 8]
            flags = np.unpackbits(bits, bitorder="little").view(bool)
            masks.append(flags[rows.start % 8 :][: len(chunk)])
        else:
            masks.append(np.zeros(len(chunk) if has_nulls else 0, bool))
    if len(chunks) == 1:
        return arrays[0], masks[0] if has_nulls else None
    return Pieces(arrays), np.concatenate(masks) if has_nulls else None


def _with_infinite_dates(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values with a database's infinite dates as the ticks that fastreg uses."""
    if values.dtype != "M8[D]":
        return values
    days = values.view(np.int64)
    is_infinite = abs(days) == _INFINITE_DAYS
    if not is_infinite.any():
        return values
    return np.where(is_infinite, np.sign(days) * INFINITE_TICKS, days).view(values.dtype)


def series_adapter(value: object) -> SeriesAdapter:
    """Return the adapter of a value that is known to be one column of a dataframe library."""
    adapter = adapter_of(value)
    assert isinstance(adapter, SeriesAdapter)
    return adapter


def as_series(data: object) -> Series:
    """Return a Narwhals series, or None if `data` is not one column of a dataframe library."""
    adapter = adapter_of(value := native(data))
    return adapter.as_series(value) if isinstance(adapter, SeriesAdapter) else None


def as_nonprimitive_series(data: object) -> Series:
    """Return what `as_series` does, but None for a column that holds plain numbers or times."""
    adapter = adapter_of(value := native(data))
    if isinstance(adapter, SeriesAdapter) and not adapter.is_primitive(value):
        return adapter.as_series(value)
    return None


def read_values(series: Series) -> Values:
    """Return the values and the nulls of a series of any library."""
    return series_adapter(series.to_native()).values(series)


def encode_labels(series: Series, workers: int | None) -> Encoded | None:
    """Return codes and the values that they stand for. A null is -1, or one of those values.

    The values are a list, or else an array of text that is already in ascending order.
    Return None if the series is empty, or holds numbers, times, booleans or Python objects.
    """
    nw, dtype = narwhals(), series.dtype
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (nw.Boolean, nw.Object):
        return None
    if not len(series):
        return None
    if dtype == nw.String and len(series) < FEWEST_PADDED:
        codes, code_of = np.empty(len(series), np.int64), dict[Any, int]()
        encode_objects(series.to_list(), code_of, codes)
        return codes, list(code_of)
    value = series.to_native()
    codes, distinct = series_adapter(value).encode(value, dtype == nw.String, workers)
    return codes, distinct if type(distinct) is np.ndarray else as_series(distinct).to_list()


def category_order(series: Series, must_be_ordered: bool) -> list[Any] | None:
    """Return every category of a series in its own order, or None if it has no such order."""
    value = series.to_native()
    return series_adapter(value).category_order(value, must_be_ordered)


def needs_object_keys(series: Series, values: NDArray[Any]) -> bool:
    """Return whether keys that were read as these floats or durations should be Python objects.

    Distinct decimals or 128-bit integers might round to one float. Times of day stay times of day,
    unless they have nanoseconds, which Python's cannot hold.
    """
    if series.dtype == narwhals().Time:
        return np.array_equal(values, values.astype("m8[us]"), equal_nan=True)
    return bool(series.dtype.is_decimal() or series.dtype.is_integer())


def key_type_of(data: object) -> KeyType | None:
    """Return the type of a column of keys, so that a table of fits can be joined to its rows."""
    adapter = adapter_of(value := native(data))
    if not isinstance(adapter, SeriesAdapter):
        return None
    saved = adapter.key_type(value)
    return None if saved is None else (adapter.library, saved)


def as_key_type(keys: Any, key_type: KeyType) -> Any:
    """Return a column of keys in that type, if it is of the same library and can hold them."""
    library, saved = key_type
    if adapter_of(keys).library != library:
        return keys
    try:
        return series_adapter(keys).cast_keys(keys, saved)
    except Exception:  # each library has errors of its own for a cast that it cannot make
        return keys


def adapter_for(kind: type) -> Adapter | None:
    """Return the adapter for one of Narwhals' own types, if it wraps a series or a frame."""
    return NarwhalsAdapter() if hasattr(kind, "to_native") else None


class NarwhalsAdapter(Adapter):
    """Reads a series or a frame that the user has wrapped in Narwhals."""

    is_narwhals = True

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column | None:
        own = value.to_native()
        return unwrap(own, name) if isinstance(adapter_of(own), SeriesAdapter) else None

    def is_table(self, value: Any) -> bool:
        return adapter_of(own := value.to_native()).is_table(own)

    def column_names(self, table: Any) -> list[Any]:
        return adapter_of(own := table.to_native()).column_names(own)

    def columns(self, table: Any) -> list[tuple[Hashable, Any]]:
        return adapter_of(own := table.to_native()).columns(own)
