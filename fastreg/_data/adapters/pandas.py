"""pandas' Series, Index, extension arrays and DataFrame."""

import sys
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..column import Column, Read
from .base import Adapter, ColumnLookup, TableAdapter, label_of
from .series import (
    Encoded,
    Series,
    SeriesAdapter,
    Values,
    as_series,
    narwhals,
    read_values,
    series_adapter,
)

pd: Any = sys.modules["pandas"]

_PRIMITIVE_DTYPES = "?bBhHiIlLqQfdMm"  # booleans, integers, float32, float64 and times
_NULLABLE_ARRAYS = {pd.arrays.BooleanArray, pd.arrays.FloatingArray, pd.arrays.IntegerArray}


def adapter_for(kind: type) -> Adapter | None:
    """Return the adapter for one of pandas' types, if it is a column or a table."""
    if hasattr(kind, "columns"):
        return FrameAdapter()
    if issubclass(kind, pd.Series):
        return PandasSeriesAdapter()
    if issubclass(kind, pd.Index | pd.api.extensions.ExtensionArray):
        return PandasArrayAdapter()
    return None


class PandasArrayAdapter(SeriesAdapter):
    """Reads an Index or an extension array. The methods that follow `normalize` take a Series."""

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column | None:
        if (parts := _nullable_parts(getattr(value, "array", value))) is None:
            return super().to_column(value, name, unwrap)
        label = label_of(value) if hasattr(value, "name") else None
        return Column(name, *parts, False, label, self.index(value), "", "pandas")

    def levels(self, value: Any) -> list[Any] | None:
        if not isinstance(value, pd.MultiIndex):
            return None
        return [value.get_level_values(k) for k in range(value.nlevels)]

    def is_primitive(self, value: Any) -> bool:
        dtype = value.dtype
        if isinstance(dtype, np.dtype):
            return dtype.char in _PRIMITIVE_DTYPES and dtype.isnative
        parts = _nullable_parts(getattr(value, "array", value))
        return parts is not None and parts[1] is None

    def key_type(self, value: Any) -> str | None:
        return None if isinstance(value.dtype, np.dtype) else str(value.dtype)

    def cast_keys(self, value: Any, key_type: str | bytes) -> Any:
        return value.astype(key_type)

    def normalize(self, value: Any) -> Any:
        return value if isinstance(value, pd.Series) else pd.Series(value, copy=False)

    def values(self, series: Series) -> Values:
        own = series.to_native()
        if hasattr(own.dtype, "pyarrow_dtype"):
            return read_values(as_series(sys.modules["pyarrow"].array(own)))
        return super().values(series)

    def other_values(self, series: Series) -> Values:
        nw, dtype, own = narwhals(), series.dtype, series.to_native()
        if len(getattr(own.dtype, "categories", ())):
            categories, _ = self.values(as_series(own.cat.categories))
            if categories.dtype != object:
                codes = own.cat.codes.to_numpy()
                return categories[codes], codes < 0 if own.hasnans else None
        if str(own.dtype).startswith("period"):
            return period_starts(own.array), None
        if dtype == nw.Datetime:
            return own.to_numpy(dtype=f"M8[{dtype.time_unit}]"), None
        if dtype.is_float() or dtype == nw.Duration:
            return series.to_numpy(), None
        return np.fromiter(own.astype(object), object, len(own)), None

    def category_zone(self, value: Any) -> str:
        if hasattr(value.dtype, "categories"):
            return getattr(as_series(value.dtype.categories).dtype, "time_zone", None) or ""
        arrow_type = getattr(value.dtype, "pyarrow_dtype", None)
        return getattr(getattr(arrow_type, "value_type", None), "tz", None) or ""

    def category_order(self, value: Any, must_be_ordered: bool) -> list[Any] | None:
        dtype = value.dtype
        if hasattr(dtype, "ordered"):
            return dtype.categories.tolist() if dtype.ordered or not must_be_ordered else None
        if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):
            arrow = value.array.__arrow_array__()
            return series_adapter(arrow).category_order(arrow, must_be_ordered)
        return None

    def stored_codes(self, value: Any) -> tuple[NDArray[Any], list[Any]] | None:
        array = value.array
        return (array.codes, list(array.categories)) if hasattr(array, "codes") else None

    def encode(self, value: Any, is_text: bool, workers: int | None) -> Encoded:
        array = value.array
        if is_text and isinstance(array, pd.arrays.ArrowExtensionArray):
            arrow = array.__arrow_array__()
            return series_adapter(arrow).encode(arrow, is_text, workers)
        if value.dtype == "category":
            # It has codes already, but a category that no row has must not affect the keys' type.
            occurs = np.zeros(len(array.categories) + 1, bool)  # the last is for missing values
            occurs[array.codes] = True
            if occurs[:-1].all():
                return array.codes, array.categories
        codes, distinct = value.factorize()
        return codes, distinct


class PandasSeriesAdapter(PandasArrayAdapter):
    """Reads a Series, which also has an index."""

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column | None:
        if isinstance(value.dtype, np.dtype):
            label = label_of(value)
            return Column(name, value.values, None, False, label, value.index, "", "pandas")
        return super().to_column(value, name, unwrap)

    def numeric_array(self, value: Any) -> NDArray[Any] | None:
        if type(value) is not pd.Series:  # A subclass may have its own `values`.
            return None
        # The public `values` takes ten times as long, to make a read-only view of this array.
        array = getattr(value, "_values", None)
        if (parts := _nullable_parts(array)) and parts[1] is None:
            return parts[0]
        return array if type(array) is np.ndarray and array.dtype.kind in "fiub" else None

    def index(self, value: Any) -> Any:
        return value.index

    def coordinate(self, value: Any, name: str) -> Any:
        return value.index.get_level_values(name) if name in value.index.names else None


def _nullable_parts(array: Any) -> Values | None:
    """Return the values and any nulls of nullable numbers or booleans, with no copy.

    pandas has no public way to do that. Return None for any other array.
    """
    if type(array) not in _NULLABLE_ARRAYS or not hasattr(array, "_mask"):
        return None
    return array._data, array._mask if array._mask.any() else None


def period_starts(periods: Any) -> NDArray[Any]:
    """Return the start of each period in a PeriodArray, as NumPy dates."""
    if periods.freq.rule_code in ("h", "min", "s", "ms", "us", "ns"):
        return np.asarray(periods.to_timestamp())
    # Days reach further back than pandas' timestamps may.
    return np.asarray(periods.asfreq("D", "start").asi8).view("M8[D]")


class FrameAdapter(TableAdapter):
    """Reads a DataFrame. As `data=`, the named levels of its index count as columns."""

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column | None:
        if value.shape[1] < 2:
            return None
        dtype, *others = set(value.dtypes)
        if others or not isinstance(dtype, np.dtype) or dtype.kind == "O":
            return None
        index, columns = value.axes
        return Column(name, value.to_numpy(), None, False, None, index, "", "pandas", columns)

    def columns(self, table: Any) -> list[tuple[Hashable, Any]]:
        return list(table.items())

    def column_index(self, table: Any) -> Any:
        return table.columns

    def column_lookup(self, table: Any) -> ColumnLookup:
        names = _FrameNames(table)
        return names, names.values_of


class _FrameNames:
    """The names of a frame's columns and index levels, listed only when that is needed."""

    __slots__ = ("_columns", "_frame")

    def __init__(self, frame: Any) -> None:
        self._frame, self._columns = frame, frame.columns

    def _level_names(self) -> list[Hashable]:
        names = self._frame.index.names
        return [name for name in names if name is not None and name not in self._columns]

    def __iter__(self) -> Iterator[Hashable]:
        return iter([*self._columns, *self._level_names()])

    def __len__(self) -> int:
        return len(self._columns) + len(self._level_names())

    def __contains__(self, name: object) -> bool:
        return self.count(name) > 0

    def count(self, name: object) -> int:
        """Return how many columns or levels have exactly this name."""
        columns = self._columns
        # Other kinds of index also match part of a tuple, or text that spells a date.
        is_exact = type(name) is str and type(columns) is pd.Index
        if is_exact and columns.is_unique and name in columns:
            return 1
        return list(self).count(name)

    def values_of(self, name: Hashable) -> Any:
        """Return the column or the level of the index that has this name, as a Series."""
        frame = self._frame
        if name in self._columns or name not in self._level_names():
            return frame[name]
        return frame.index.get_level_values(name).to_series(index=frame.index)
