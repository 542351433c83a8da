"""Text and categorical predictors, as codes and the levels that they stand for."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import objects
from .column import Column, Levels
from .containers import is_dask, is_xarray, label_of, library_of, narwhals
from .convert import as_column, computed, unwrap
from .encoding import own_order
from .keys import key_columns
from .series import as_series, index_of

Level = str | float | bool

_NUMBER = r"[-+−$€£¥\s]*[\d.,\s]*\d([eE][-+]?\d+)?\D{0,7}"  # perhaps with a unit
_MEASURED = r"\d[.,]\d|\d[eE][-+]\d|[$€£¥%]"  # as no code or count is
_DATE = r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"
_MOST_SCALE_POINTS = 12  # as in 1, 2, 3 and "none"; beside more numbers, a word marks a gap


def as_level(value: Any) -> Level:
    """As it is named, compared and saved."""
    if isinstance(value, dt.date | np.datetime64):
        time = objects.typed(np.array([value], object), "a level")[0][0]
        return str(np.datetime_as_string(time, "auto"))
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer():
        return int(value)  # as pandas holds whole numbers beside a gap
    return value if type(value) in (str, int, float, bool) else str(value)


def as_predictor(data: Any, name: str, read: Any = as_column) -> Column:
    """Codes if it holds text or categories; otherwise what `read` makes of it."""
    if type(data) is Column and (data.levels or not _is_labels(data)):
        return read(data, name)  # type: ignore[no-any-return]
    column = _of_series(data, name)
    if column is None:
        column = unwrap(data, name)
        if not _is_labels(column):
            return read(column, name)  # type: ignore[no-any-return]
        column = coded(column)
    if column.levels and not column.is_categorical and spells_measurements(column.levels.values):
        text = min(column.levels.values, key=_is_measurement)
        raise TypeError(
            f"{column.name} holds text such as {text!r}, and most of it spells numbers or dates. "
            "Convert it to those or, if these are labels, to a categorical type"
        )
    return column


def as_labels(data: Any, name: str) -> Column:
    """New values of a categorical predictor, in which numbers are labels too."""
    column = data if type(data) is Column and data.levels else _of_series(data, name)
    return column or coded(computed(unwrap(data, name)))


def _is_labels(column: Column) -> bool:
    values = column.values
    if values.dtype.kind != "O" or is_dask(values):
        return column.is_categorical or (values.dtype.kind in "UST" and not is_dask(values))
    present = (value for value in values.flat if not objects.is_null(value))
    return isinstance(next(present, None), str) and all(isinstance(v, str) for v in present)


def coded(column: Column) -> Column:
    shape = column.values.shape
    flat = column.viewed(np.ravel)
    if flat.values.dtype.kind not in "OUST":
        flat = flat._replace(values=np.fromiter(flat.values, object))
    return _with_levels(flat, column.name).viewed(lambda a: a.reshape(shape))


def _with_levels(data: Any, name: str) -> Column:
    """Sorted, as keys are."""
    ((column, decode),) = key_columns(data, None, name)
    if column.clock:
        distinct, codes = np.unique(column.values, return_inverse=True)
        column = column._replace(values=codes, mask=np.isnat(column.values), zone=None)
    else:
        distinct = decode(np.arange(int(column.values.max(initial=-1)) + 1))
    return column._replace(levels=Levels([*map(as_level, distinct)], None))


def _of_series(data: Any, name: str) -> Column | None:
    if is_xarray(data) and library_of(data.dtype) == "pandas":  # a Categorical within
        column = _of_series(getattr(data.data, "array", data.data), name)  # older xarray wraps it
        return column and unwrap(data.copy(data=column.values), name)._replace(
            mask=column.mask, levels=column.levels, is_categorical=column.is_categorical
        )
    dtype = getattr(data, "type" if library_of(data) == "pyarrow" else "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return None
    series = None if str(dtype) in ("Float64", "double") else as_series(data)
    if series is None or series.dtype not in ((nw := narwhals()).String, nw.Categorical, nw.Enum):
        return None
    own, is_categorical = series.to_native(), series.dtype != nw.String
    if hasattr(getattr(own, "array", None), "codes"):  # pandas' own are read where they lie
        codes, values = own.array.codes, [*map(as_level, own.array.categories)]
        gaps = codes < 0 if codes.min(initial=0) < 0 else None
        column = Column(name, codes, gaps, False, label_of(own), index_of(own), None, "pandas")
        return column._replace(levels=Levels(values, values), is_categorical=True)
    column = _with_levels(own, name)
    assert column.levels is not None
    order = own_order(own)
    levels = column.levels._replace(order=order and [*map(as_level, order)])
    return column._replace(levels=levels, is_categorical=is_categorical)


def spells_measurements(texts: Sequence[Any]) -> bool:
    """As labels, such text would silently get a coefficient for each value."""
    numbers = [text for text in map(str, texts) if _is_measurement(text)]
    has_stray = _MOST_SCALE_POINTS < len(numbers) < len(texts)
    return 2 * len(numbers) > len(texts) and (
        has_stray or any(re.search(_MEASURED, text) or re.match(_DATE, text) for text in numbers)
    )


def _is_measurement(text: object) -> bool:
    return bool(re.fullmatch(_NUMBER, str(text)) or re.match(_DATE, str(text)))
