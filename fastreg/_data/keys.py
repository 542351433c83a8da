"""Group keys of any kind, as integers that the core can read and the values they stand for."""

from collections.abc import Callable, Sequence
from itertools import compress
from operator import itemgetter, lt, ne
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import objects
from .column import Column
from .containers import columns_in, has_named_columns, is_dask, library_of, narwhals, rank_of
from .convert import USER_DEFINED, as_column, computed, unwrap
from .encoding import encode, own_order
from .key_types import key_type_of
from .series import as_series, index_of

Integers = NDArray[np.int64]
_STEP = 1 << 16


class KeyColumn(NamedTuple):
    column: Column  # integers or times that order as the keys do
    decode: Callable[[Integers], NDArray[Any]]

    def decoded(self) -> NDArray[Any]:
        """The keys themselves, if none is a gap."""
        return self.decode(self.column.values.astype(np.int64))


def key_columns(by: Any, workers: int | None = 1, role: str = "by") -> list[KeyColumn]:
    given = key_parts(by, role)
    parts = list(given.values() if isinstance(given, dict) else given)
    if not parts:
        raise ValueError(f"{role} must have at least one column")
    names = [role] if len(parts) == 1 else [f"{role}[{k}]" for k in range(len(parts))]
    encoded = [_encoded(part, name, workers) for part, name in zip(parts, names, strict=True)]
    if role == "by":
        encoded = [*map(_with_type, encoded, parts)]
    if not isinstance(given, dict):
        return encoded
    labelled = zip(encoded, given, strict=True)
    return [
        KeyColumn(column._replace(label=str(name)), decode) for (column, decode), name in labelled
    ]


def _with_type(key: KeyColumn, data: Any) -> KeyColumn:
    key_type = key_type_of(data)
    return key._replace(column=key.column._replace(key_type=key_type)) if key_type else key


def key_parts(by: Any, role: str = "by") -> list[Any] | dict[Any, Any]:
    """The columns of the key; in a dictionary if they have names."""
    if type(by) is KeyColumn:
        return [by]
    if has_named_columns(by):
        parts = dict(named := columns_in(by))
        if len(parts) < len(named):
            raise ValueError(f"{role} has two columns of one name")
        return parts
    if library_of(by) == "pandas" and hasattr(by, "levels"):  # a MultiIndex
        return [by.get_level_values(k) for k in range(by.nlevels)]
    if isinstance(by, str):
        raise TypeError(f"{role} is the name {by!r}, so data= must be the table that has it")
    if type(by) not in (list, tuple) and rank_of(by) == 2:
        matrix = unwrap(by, role)._replace(label=None, column_labels=None)
        return [matrix.viewed(itemgetter((slice(None), k))) for k in range(matrix.values.shape[1])]
    if type(by) in (list, tuple) and by and type(by[0]) in (Column, KeyColumn):
        return list(by)
    if type(by) in (list, tuple) and by and rank_of(by[0]) == 1:
        is_rows = isinstance(by, list) and isinstance(by[0], tuple)
        return [list(column) for column in zip(*by, strict=True)] if is_rows else list(by)
    return [by]


def key_labels(by: Any, role: str = "by") -> list[Column]:
    """The pandas index of each part that has one, as a column of no values, without reading it."""
    parts = [] if is_dask(by) else key_parts(by, role)
    indexes = map(index_of, parts.values() if isinstance(parts, dict) else parts)
    return [Column(role, np.empty(0), row_labels=index) for index in indexes if index is not None]


def _encoded(data: Any, name: str, workers: int | None = 1) -> KeyColumn:
    if type(data) is KeyColumn:
        return data._replace(column=data.column._replace(name=name))
    if found := encode(data, workers):
        codes, distinct, label = found
        column = Column(name, codes, None, False, label, index_of(data), None, library_of(data))
        order = own_order(data, is_strict=True)
        column = column._replace(key_order=objects.narrowest(order) if order else None)
        return _ranked(column, distinct)
    column = computed(unwrap(data, name))._replace(name=name)
    if column.values.dtype == object and objects.holds_times(column.values):
        column = as_column(column, name)  # Python takes both readings of a repeated hour as equal
    if column.values.dtype.isbuiltin == USER_DEFINED:
        column = as_column(column, name)
    series = as_series(data) if column.values.dtype.kind in "fm" else None
    is_time = series is not None and series.dtype == narwhals().Time
    # Decimals and 128-bit integers might fall together as floats. Times of day stay so, unless
    # they have nanoseconds, which Python's cannot hold.
    if series is not None and (
        series.dtype.is_decimal()
        or series.dtype.is_integer()
        or (is_time and np.array_equal(column.values, column.values.astype("m8[us]"), True))
    ):
        column = column._replace(values=np.fromiter(series.to_list(), object), mask=None)
    if column.values.ndim != 1:
        raise ValueError(f"{name} must be 1-D, with a key for each row, not {column.values.shape}")
    dtype = column.values.dtype.newbyteorder("=") if column.values.dtype.kind != "T" else None
    if dtype is None or dtype.kind not in "biuMm":
        return _from_values(column)
    return KeyColumn(column, lambda codes: codes.astype(dtype))


def _from_values(column: Column) -> KeyColumn:
    values = column.values
    if values.dtype.kind == "f":
        distinct = np.unique(values)
        gaps = np.isnan(values)
        return KeyColumn(_with_gaps(column, np.searchsorted(distinct, values), gaps), distinct.take)
    if values.dtype.kind not in "OUST":
        raise TypeError(f"{column.name} cannot group by {values.dtype}")
    numbers: dict[Any, int] = {}
    codes = np.empty(len(values), np.int64)
    try:
        for start in range(0, len(values), _STEP):
            part = values[start : start + _STEP].tolist()
            for key in dict.fromkeys(part):
                numbers.setdefault(key, len(numbers))
            codes[start : start + _STEP] = np.fromiter(map(numbers.__getitem__, part), np.int64)
    except TypeError as error:
        raise TypeError(f"{column.name} holds a value that cannot be a key: {error}") from None
    return _ranked(column._replace(values=codes), list(numbers))


def _ranked(column: Column, distinct: list[Any]) -> KeyColumn:
    """From codes into `distinct`, in which -1 is a gap, to ranks."""
    if set(map(type, distinct)) == {str} and all(map(lt, distinct, distinct[1:])):
        gaps = column.values < 0
        return KeyColumn(_with_gaps(column, column.values, gaps), objects.narrowest(distinct).take)
    present = [k for k, key in enumerate(distinct) if type(key) is str or not objects.is_null(key)]
    try:
        present.sort(key=distinct.__getitem__)
    except TypeError as error:
        raise TypeError(f"{column.name} holds keys that cannot be ordered: {error}") from None
    ranks = np.full(len(distinct) + 1, -1, np.min_scalar_type(-1 - len(distinct)))
    ordered = [distinct[k] for k in present]
    is_new = [True, *map(ne, ordered, ordered[1:])][: len(ordered)]  # Arrow may list a value twice
    ranks[present] = np.cumsum(is_new) - 1
    codes: NDArray[Any] = ranks[column.values]  # `take` would first widen them all
    keys = objects.narrowest(list(compress(ordered, is_new)))
    return KeyColumn(_with_gaps(column, codes, codes < 0), keys.take)


def _with_gaps(column: Column, codes: NDArray[Any], gaps: NDArray[np.bool_]) -> Column:
    if column.mask is not None:
        if not (gaps & ~column.mask).any():
            return column._replace(values=codes)
        gaps = gaps | column.mask
    return column._replace(values=codes, mask=gaps if gaps.any() else None, mask_omits=False)


def missing_rows(column: Column) -> Any:
    """Of a KeyColumn: missing or masked."""
    gaps = np.isnan(column.values)
    return gaps if column.mask is None else gaps | column.mask


def check_present(columns: Sequence[Column]) -> None:
    for column in columns:
        if column.mask is None and column.values.dtype.kind not in "Mm":
            continue
        for start in range(0, len(column.values), _STEP):
            part = column.sliced(start, start + _STEP)
            gaps = np.isnan(part.values)
            if part.mask is not None:
                gaps = gaps & ~part.mask if part.mask_omits else gaps | part.mask
            if gaps.any():
                row = column.first_row + start + gaps.argmax()
                raise ValueError(
                    f"{column.name} has a missing key at row {row}; "
                    'pass nan_policy="omit" to leave such rows out'
                )
