"""Text and categorical predictors, as codes and the levels that they stand for."""

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .adapters import index_of, is_dask, is_xarray, library_of
from .adapters.base import label_of
from .adapters.series import as_nonprimitive_series, category_order, narwhals, series_adapter
from .column import Column, Level, Levels, Read, array_column, missing_rows
from .convert import as_column, compute_column, unwrap
from .factorize import factorize
from .keys import KeyColumn, key_columns
from .objects import is_null, parse_objects

_NUMBER = r"[-+−$€£¥\s]*[\d.,\s]*\d([eE][-+]?\d+)?\D{0,7}"  # perhaps with a unit
_MEASURED = r"\d[.,]\d|\d[eE][-+]\d|[$€£¥%]"  # found in measurements, but not in codes or counts
_DATE = r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"
# A rating scale may mix numbers and words, as in 1, 2, 3 and "none". Among more distinct numbers
# than this, a word is taken to stand for a missing value.
_MAX_SCALE_POINTS = 12


def as_level(value: object) -> Level:
    """Return a category in the form in which it is named, compared and saved."""
    if isinstance(value, dt.date | np.datetime64):
        time = parse_objects(np.array([value], object), "a level").values[0]
        return str(np.datetime_as_string(time, "auto"))
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas holds whole numbers as floats if any value is missing
    if type(value) is str or type(value) is int or type(value) is float or type(value) is bool:
        return value
    return str(value)


def as_predictor(data: Any, name: str, read: Read = as_column) -> Column:
    """Return codes and levels if `data` holds text or categories, and otherwise `read` it."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return read(array_column(name, data), name)
    if type(data) is Column and (data.levels or not _holds_labels(data)):
        return read(data, name)
    column = _encode_series(data, name)
    if column is None:
        column = unwrap(data, name)
        if not _holds_labels(column):
            return read(column, name)
        column = _encode_array(column)
    if column.levels and not column.is_categorical and spells_measurements(column.levels.values):
        text = min(column.levels.values, key=_is_measurement)
        raise TypeError(
            f"{column.name} holds text such as {text!r}, and most of it spells numbers or dates. "
            "Convert it to those or, if these are labels, to a categorical type"
        )
    return column


def as_labels(data: Any, name: str) -> Column:
    """Return new values of a categorical predictor as codes. Here numbers are labels too."""
    if type(data) is Column and data.levels:
        return data
    return _encode_series(data, name) or _encode_array(compute_column(unwrap(data, name)))


def _holds_labels(column: Column) -> bool:
    """Return whether a column is categorical, or holds nothing but text and missing values."""
    values = column.values
    if is_dask(values):
        return column.is_categorical
    if values.dtype.kind != "O":
        return column.is_categorical or values.dtype.kind in "UST"
    present = (value for value in values.flat if not is_null(value))
    return isinstance(next(present, None), str) and all(isinstance(v, str) for v in present)


def _encode_array(column: Column) -> Column:
    """Return a column of any shape and type as codes of the same shape."""
    shape = column.values.shape
    flat = column.viewed(np.ravel)
    if flat.values.dtype.kind not in "OUST":
        flat = flat.with_values(np.fromiter(flat.values, object))
    return _encode_sorted(flat, column.name).viewed(lambda a: a.reshape(shape))


def _encode_sorted(data: Any, name: str, order: list[Level] | None = None) -> Column:
    """Return 1-D values as codes of ascending levels. `order` is the container's own order."""
    ((column, decode),) = key_columns(data, None, name)
    if column.clock:  # times are their own keys, and so are not yet numbered from 0
        groups = factorize([KeyColumn(column._replace(mask=None), decode)], None)
        distinct = groups.keys
        column = column._replace(values=groups.codes(), mask=missing_rows(column), zone=None)
    else:
        distinct = decode(np.arange(int(column.values.max(initial=-1)) + 1))
    return column._replace(levels=Levels(_as_levels(distinct), order))


def _encode_series(data: Any, name: str) -> Column | None:
    """Return the codes of a dataframe library's text or categories, or None for other values."""
    if is_xarray(data) and library_of(data.dtype) == "pandas":  # it may hold a Categorical
        array = getattr(data.data, "array", data.data)  # older releases of xarray wrap it
        inner = _encode_series(array, name)
        return inner and unwrap(data.copy(data=inner.values), name)._replace(
            mask=inner.mask, levels=inner.levels, is_categorical=inner.is_categorical
        )
    series = as_nonprimitive_series(data)
    if series is None or series.dtype not in ((nw := narwhals()).String, nw.Categorical, nw.Enum):
        return None
    own = series.to_native()
    adapter = series_adapter(own)
    if stored := adapter.stored_codes(own):
        codes, levels = stored[0], _as_levels(stored[1])
        mask = codes < 0 if codes.min(initial=0) < 0 else None
        column = Column(
            name, codes, mask, False, label_of(own), index_of(own), None, adapter.library
        )
        return column._replace(levels=Levels(levels, levels), is_categorical=True)
    order = category_order(series, must_be_ordered=False)
    column = _encode_sorted(own, name, None if order is None else _as_levels(order))
    return column._replace(is_categorical=series.dtype != nw.String)


def _as_levels(values: Iterable[object]) -> list[Level]:
    return [*map(as_level, values)]


def spells_measurements(texts: Sequence[object]) -> bool:
    """Return whether distinct texts look like numbers or dates that were never converted.

    Taken as labels, such text would silently get a coefficient for each value.
    """
    numbers = [text for text in map(str, texts) if _is_measurement(text)]
    has_stray_word = _MAX_SCALE_POINTS < len(numbers) < len(texts)
    return 2 * len(numbers) > len(texts) and (
        has_stray_word
        or any(re.search(_MEASURED, text) or re.match(_DATE, text) for text in numbers)
    )


def _is_measurement(text: object) -> bool:
    """Return whether one text spells a number, perhaps with a unit, or starts with a date."""
    return bool(re.fullmatch(_NUMBER, str(text)) or re.match(_DATE, str(text)))
