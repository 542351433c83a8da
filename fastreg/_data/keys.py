"""Encodes keys of any type as integers that the core can read, and that order as the keys do."""

from collections.abc import Callable, Sequence
from itertools import compress
from operator import itemgetter, lt, ne
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import encode_objects
from .adapters import adapter_of, has_named_columns, index_of, is_dask, library_of, rank_of
from .adapters.base import label_of
from .adapters.series import (
    as_nonprimitive_series,
    category_order,
    encode_labels,
    key_type_of,
    needs_object_keys,
)
from .column import Column, Integers, array_column, missing_rows
from .convert import USER_DEFINED, as_column, compute_column, unwrap
from .distinct import encode_floats
from .labels import columns_in
from .objects import holds_times, is_null, narrowest_array
from .text import FEWEST_PADDED, encode_padded

_BATCH_ROWS = 1 << 16
_INTEGER_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQ"))


class KeyColumn(NamedTuple):
    """One column of a key, as integers, with the function that turns those back into keys."""

    column: Column  # integers or times, of shape (rows,)
    decode: Callable[[Integers], NDArray[Any]]

    def decoded(self) -> NDArray[Any]:
        """Return each row's key, for a column that has no missing keys."""
        return self.decode(self.column.values.astype(np.int64))

    def has_codes_of(self, other: "KeyColumn") -> bool:
        """Return whether another column of as many rows has the same integers and the same mask."""
        ours, theirs = self.column, other.column
        pairs = (ours.values, theirs.values), (ours.mask, theirs.mask)
        return all(_are_equal(*pair) for pair in pairs)


def _are_equal(ours: NDArray[Any] | None, theirs: NDArray[Any] | None) -> bool:
    """Compare two arrays, without reading much of them if they share their memory or differ."""
    if ours is None or theirs is None:
        return ours is theirs
    if ours.dtype != theirs.dtype:
        return False
    if ours.ctypes.data == theirs.ctypes.data and ours.strides == theirs.strides:
        return True
    batches = (np.s_[start : start + _BATCH_ROWS] for start in range(0, len(ours), _BATCH_ROWS))
    return all(np.array_equal(ours[rows], theirs[rows]) for rows in batches)


def key_columns(keys: Any, workers: int | None = 1, role: str = "by") -> list[KeyColumn]:
    """Encode each column of a key. `role` is the argument's name: "by", "cluster" or "absorb"."""
    if type(keys) is np.ndarray and keys.ndim == 1 and keys.dtype in _INTEGER_DTYPES:
        return [_integer_key(array_column(role, keys))]
    given = key_parts(keys, role)
    if not given:
        raise ValueError(f"{role} must have at least one column")
    labels = [*map(str, given)] if isinstance(given, dict) else None
    encoded = []
    for k, part in enumerate(given.values() if isinstance(given, dict) else given):
        name = role if len(given) == 1 else f"{role}[{k}]"
        column, decode = _encode(part, name, workers)
        column = column.with_name(name, labels[k] if labels else column.label)
        if role == "by" and (key_type := key_type_of(part)):
            column = column._replace(key_type=key_type)
        encoded.append(KeyColumn(column, decode))
    return encoded


def key_parts(keys: Any, role: str = "by") -> list[Any] | dict[Any, Any]:
    """Split a key into its columns, without reading them. Named columns come in a dictionary."""
    if type(keys) is KeyColumn:
        return [keys]
    if has_named_columns(keys):
        parts = dict(named := columns_in(keys))
        if len(parts) < len(named):
            raise ValueError(f"{role} has two columns of one name")
        return parts
    if isinstance(keys, str):
        raise TypeError(f"{role} is the name {keys!r}, so data= must be the table that has it")
    if type(keys) in (list, tuple):
        if keys and type(keys[0]) in (Column, KeyColumn):
            return list(keys)
        if not keys or rank_of(keys[0]) != 1:
            return [keys]
        is_rows = isinstance(keys, list) and isinstance(keys[0], tuple)
        return [list(column) for column in zip(*keys, strict=True)] if is_rows else list(keys)
    if (levels := adapter_of(keys).levels(keys)) is not None:
        return levels
    if rank_of(keys) == 2:
        matrix = unwrap(keys, role)._replace(label=None, column_labels=None)
        return [matrix.viewed(itemgetter((slice(None), k))) for k in range(matrix.values.shape[1])]
    return [keys]


def key_labels(keys: Any, role: str = "by") -> list[Column]:
    """Return the pandas index of each part of a key that has one, in a column of no values."""
    parts = [] if is_dask(keys) else key_parts(keys, role)
    indexes = map(index_of, parts.values() if isinstance(parts, dict) else parts)
    return [Column(role, np.empty(0), row_labels=index) for index in indexes if index is not None]


def _encode(data: Any, name: str, workers: int | None) -> KeyColumn:
    """Encode one column of a key."""
    if type(data) is KeyColumn:
        return data
    series = as_nonprimitive_series(data)
    if series is not None and (encoded := encode_labels(series, workers)):
        codes, distinct = encoded
        order = category_order(series, must_be_ordered=True)
        column = Column(
            name,
            codes,
            label=label_of(series),
            row_labels=index_of(data),
            library=library_of(data),
            key_order=narrowest_array(order) if order else None,
        )
        return _rank_codes(column, distinct)

    column = compute_column(unwrap(data, name))
    if column.name != name:
        column = column.with_name(name, column.label)
    if column.values.dtype.kind == "O" and column.values.ndim == 1:
        codes, distinct = _encode_objects(column)
        # As Python objects, the two times in the hour that repeats in autumn would compare equal.
        if not holds_times(distinct):
            return _rank_codes(column.with_values(codes), distinct)
        column = as_column(column, name)
    if column.values.dtype.isbuiltin == USER_DEFINED:
        column = as_column(column, name)
    values = column.values
    if series is not None and values.dtype.kind in "fm" and needs_object_keys(series, values):
        values = np.fromiter(series.to_list(), object)
        column = column._replace(values=values, mask=None)

    if values.ndim != 1:
        raise ValueError(f"{name} must be 1-D, with a key for each row, not {values.shape}")
    if values.dtype.kind in "biuMm":
        return _integer_key(column)
    if values.dtype.kind == "f":
        floats, codes = encode_floats(values, workers)
        if len(floats) and np.isnan(floats[-1]):
            return KeyColumn(_with_codes(column, codes, codes == len(floats) - 1), floats.take)
        return KeyColumn(column.with_values(codes), floats.take)
    if values.dtype.kind in "US" and len(values) >= FEWEST_PADDED and values.itemsize:
        texts, codes = encode_padded(values, workers)
        return KeyColumn(column.with_values(codes), texts.take)
    if values.dtype.kind in "OUST":
        codes, distinct = _encode_objects(column)
        return _rank_codes(column.with_values(codes), distinct)
    raise TypeError(f"{name} cannot group by {values.dtype}")


def _integer_key(column: Column) -> KeyColumn:
    """Return integers, booleans or times as their own codes."""
    dtype = column.values.dtype
    if not dtype.isnative:
        dtype = dtype.newbyteorder("=")
    return KeyColumn(column, lambda codes: codes.astype(dtype))


def _encode_objects(column: Column) -> tuple[NDArray[Any], list[Any]]:
    """Return each row's index among the distinct values, and those as Python objects."""
    values = column.values
    code_of: dict[Any, int] = {}
    codes = np.empty(len(values), np.int64)
    try:
        for start in range(0, len(values), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            encode_objects(values[rows].tolist(), code_of, codes[rows])
    except TypeError as error:
        raise TypeError(f"{column.name} holds a value that cannot be a key: {error}") from None
    return codes, list(code_of)


def _rank_codes(column: Column, distinct: list[Any] | NDArray[Any]) -> KeyColumn:
    """Replace indices into `distinct`, where -1 is a missing key, with the keys' ranks.

    An array of distinct keys is in ascending order already.
    """
    if type(distinct) is list and set(map(type, distinct)) == {str}:
        distinct = narrowest_array(distinct) if all(map(lt, distinct, distinct[1:])) else distinct
    if not isinstance(distinct, list):
        if column.values.min(initial=0) < 0:
            column = _with_codes(column, column.values, column.values < 0)
        return KeyColumn(column, distinct.take)
    present = [k for k, key in enumerate(distinct) if type(key) is str or not is_null(key)]
    try:
        present.sort(key=distinct.__getitem__)
    except TypeError as error:
        raise TypeError(f"{column.name} holds keys that cannot be ordered: {error}") from None
    ranks = np.full(len(distinct) + 1, -1, np.min_scalar_type(-1 - len(distinct)))
    ordered = [distinct[k] for k in present]
    # Arrow may list a value twice.
    is_new = [True, *map(ne, ordered, ordered[1:])] if ordered else []
    ranks[present] = np.cumsum(is_new) - 1
    codes: NDArray[Any] = ranks[column.values]  # `take` would first widen them all
    keys = narrowest_array(list(compress(ordered, is_new)))
    return KeyColumn(_with_codes(column, codes, codes < 0), keys.take)


def _with_codes(column: Column, codes: NDArray[Any], is_missing: NDArray[np.bool_]) -> Column:
    """Return the column with codes for values, and with the missing keys added to its mask."""
    if column.mask is not None:
        if not (is_missing & ~column.mask).any():
            return column.with_values(codes)
        is_missing = is_missing | column.mask
    mask = is_missing if is_missing.any() else None
    return column._replace(values=codes, mask=mask, mask_omits=False)


def check_present(columns: Sequence[Column]) -> None:
    """Raise if a row of these encoded keys is missing, unless its mask leaves it out."""
    for column in columns:
        if column.mask is None and column.values.dtype.kind not in "Mm":
            continue
        for start in range(0, len(column.values), _BATCH_ROWS):
            batch = column.sliced(start, start + _BATCH_ROWS)
            is_missing = missing_rows(batch)
            if batch.omitted is not None:
                is_missing &= ~batch.omitted
            if is_missing.any():
                row = column.first_row + start + is_missing.argmax()
                raise ValueError(
                    f"{column.name} has a missing key at row {row}; "
                    'pass nan_policy="omit" to leave such rows out'
                )
