"""Group keys of any kind, as integers that the core can read and the values they stand for."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _objects, _threads
from ._columns import Column, unwrap
from ._core import HashKeysJob, Keys, MarkKeysJob, Source
from ._series import column_names, has_named_columns

Integers = NDArray[np.int64]
_MOST_MARKS = 1 << 23  # bits in each thread's bitmap
_STEP = 1 << 16


class KeyColumn(NamedTuple):
    column: Column  # integers or times that order as the keys do
    decode: Callable[[Integers], NDArray[Any]]


def key_columns(by: Any) -> list[KeyColumn]:
    parts = _split(by)
    if not parts:
        raise ValueError("by must have at least one column")
    names = ["by"] if len(parts) == 1 else [f"by[{k}]" for k in range(len(parts))]
    encoded = [_encoded(part, name) for part, name in zip(parts, names, strict=True)]
    if not has_named_columns(by):
        return encoded
    labelled = zip(encoded, column_names(by), strict=True)
    return [KeyColumn(column._replace(label=str(name)), decode) for (column, decode), name in labelled]


def _split(by: Any) -> list[Any]:
    if has_named_columns(by):
        return [by[name] for name in column_names(by)]
    if hasattr(by, "levels"):  # a pandas MultiIndex
        return [by.get_level_values(k) for k in range(by.nlevels)]
    if isinstance(by, str):
        raise TypeError(f"by is the name {by!r}, so data= must be the table that has it")
    if isinstance(by, np.ndarray) and by.ndim == 2:
        return list(by.T)
    if isinstance(by, list | tuple) and by and np.ndim(by[0]) == 1:
        is_rows = isinstance(by, list) and isinstance(by[0], tuple)
        return [list(column) for column in zip(*by, strict=True)] if is_rows else list(by)
    return [by]


def _encoded(data: Any, name: str) -> KeyColumn:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series | pandas.Index) and data.dtype.kind in "OU":
        return _from_pandas(data, name, pandas)
    column = unwrap(data, name)._replace(name=name)
    if column.values.ndim != 1:
        raise ValueError(f"{name} must be 1-D, with a key for each row, not {column.values.shape}")
    dtype = column.values.dtype.newbyteorder("=") if column.values.dtype.kind != "T" else None
    if dtype is None or dtype.kind not in "biuMm":
        return _from_values(column)
    return KeyColumn(column, lambda codes: codes.astype(dtype))


def _from_pandas(data: Any, name: str, pandas: Any) -> KeyColumn:
    codes, distinct = data.factorize()
    index = data.index if isinstance(data, pandas.Series) else None
    label = None if data.name is None else str(data.name)
    return _ranked(Column(name, codes, None, False, label, index), list(distinct))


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
    present = [k for k, key in enumerate(distinct) if not _objects.is_null(key)]
    try:
        present.sort(key=distinct.__getitem__)
    except TypeError as error:
        raise TypeError(f"{column.name} holds keys that cannot be ordered: {error}") from None
    ranks = np.full(len(distinct) + 1, -1, np.int32 if len(distinct) < 2**31 else np.int64)
    ranks[present] = np.arange(len(present))
    codes = ranks[column.values]
    keys = _objects.narrowest([distinct[k] for k in present])
    return KeyColumn(_with_gaps(column, codes, codes < 0), keys.take)


def _with_gaps(column: Column, codes: NDArray[Any], gaps: NDArray[np.bool_]) -> Column:
    if column.mask is not None:
        if not (gaps & ~column.mask).any():
            return column._replace(values=codes)
        gaps = gaps | column.mask
    return column._replace(values=codes, mask=gaps if gaps.any() else None, mask_omits=False)


def check_present(columns: Sequence[Column]) -> None:
    for column in columns:
        if column.mask is None and column.values.dtype.kind not in "Mm":
            continue
        for start in range(0, len(column.values), _STEP):
            part = column.viewed(lambda a, at=start: a[at : at + _STEP])
            gaps = np.isnan(part.values)
            if part.mask is not None:
                gaps = gaps & ~part.mask if part.mask_omits else gaps | part.mask
            if gaps.any():
                raise ValueError(
                    f"{column.name} has a missing key at row {start + gaps.argmax()}; "
                    'pass nan_policy="omit" to leave such rows out'
                )


def _reader(columns: Sequence[Column], lowest: Sequence[int], factors: Sequence[int]) -> Keys:
    numbers = (np.array([v % 2**64 for v in values], np.uint64) for values in (lowest, factors))
    return Keys([Source(column.values, column.mask) for column in columns], *numbers)


def _distinct(keys: Keys, threads: int) -> Integers:
    bits = min(_MOST_MARKS, 1 << (16 * keys.n + 8).bit_length())
    marks, limits = np.zeros((threads, bits // 8), np.uint8), np.iinfo(np.int64)
    ranges = np.array([[limits.max, limits.min, 0]] * threads, np.int64)
    _threads.run_in_slices(MarkKeysJob(keys, marks, ranges), keys.n, threads)
    low, high = int(ranges[:, 0].min()), int(ranges[:, 1].max())
    if high < low:
        return np.empty(0, np.int64)
    if high - low < bits:
        merged = np.bitwise_or.reduce(marks)
        used = np.flatnonzero(merged)
        found = np.flatnonzero(np.unpackbits(merged[used], bitorder="little").view(bool))
        marked = 8 * used[found >> 3] + (found & 7)
        wrapped = np.roll(marked, -np.searchsorted(marked, low % bits))
        return np.asarray(((wrapped - low % bits) & (bits - 1)) + np.int64(low), np.int64)
    job = HashKeysJob(keys, threads)
    _threads.run_in_slices(job, keys.n, threads)
    found = np.sort(np.frombuffer(job.found(), np.int64))
    return found[np.r_[True, found[1:] != found[:-1]]]


def _offset(column: Column) -> int:
    """Added to a key, so that uint64 orders as int64 does."""
    return 2**63 if column.values.dtype.kind == "u" and column.values.itemsize == 8 else 0


def find_groups(parts: Sequence[KeyColumn], threads: int) -> tuple[Keys, Integers, NDArray[Any]]:
    """A reader of one integer key, its distinct values, and the keys that they stand for."""
    if len(parts) == 1:
        ((column, decode),) = parts
        keys = _reader([column], [_offset(column)], [1])
        distinct = _distinct(keys, threads)
        return keys, distinct, decode(distinct ^ np.int64(-_offset(column)))

    found = [find_groups([part], threads) for part in parts]
    lows = [int(distinct[0]) if len(distinct) else 0 for _, distinct, _ in found]
    spans = [
        int(d[-1]) - low + 1 if len(d) else 1 for (_, d, _), low in zip(found, lows, strict=True)
    ]
    if prod(spans) < 2**63:
        factors = [prod(spans[k + 1 :]) for k in range(len(parts))]
        origins = [low + _offset(part.column) for low, part in zip(lows, parts, strict=True)]
        keys = _reader([part.column for part in parts], origins, factors)
        distinct = _distinct(keys, threads)
        places = [
            np.searchsorted(own, distinct // factor % span + np.int64(low))
            for (_, own, _), factor, span, low in zip(found, factors, spans, lows, strict=True)
        ]
    else:
        keys, distinct, places = _by_sorting(parts, [distinct for _, distinct, _ in found])
    values = [own[place] for (_, _, own), place in zip(found, places, strict=True)]
    return keys, distinct, _records(values, [part.column.label for part in parts])


def _by_sorting(
    parts: Sequence[KeyColumn], distinct: Sequence[Integers]
) -> tuple[Keys, Integers, list[Any]]:
    """For columns whose ranges are too wide to share one int64. Its memory grows with the rows."""
    absent = np.zeros(len(parts[0].column.values), bool)
    codes, places = np.zeros(len(absent), np.int64), []
    for (column, _), own in zip(parts, distinct, strict=True):
        absent |= np.isnan(column.values) | (False if column.mask is None else column.mask)
        ranks = np.searchsorted(own, column.values.astype(np.int64) ^ np.int64(-_offset(column)))
        codes = np.unique(codes * (len(own) + 1) + ranks, return_inverse=True)[1]
        places.append(ranks)
    used, first = np.unique(codes[~absent], return_index=True)
    keys = _reader([Column("by", codes, absent)], [0], [1])
    return keys, used, [ranks[~absent][first] for ranks in places]


def _records(columns: Sequence[NDArray[Any]], labels: Sequence[str | None]) -> NDArray[Any]:
    names = [label or f"key{k}" for k, label in enumerate(labels)]
    if len(set(names)) < len(names):
        names = [f"key{k}" for k in range(len(names))]
    records = np.empty(len(columns[0]), [(n, c.dtype) for n, c in zip(names, columns, strict=True)])
    for name, column in zip(names, columns, strict=True):
        records[name] = column
    return records


def places_of(by: Any, keys: NDArray[Any]) -> NDArray[np.intp]:
    """Where each row's key is among `keys`."""
    parts = key_columns(by)
    check_present([part.column._replace(mask_omits=False) for part in parts])
    known = [keys[name] for name in keys.dtype.names] if keys.dtype.names else [keys]
    if len(parts) != len(known):
        raise ValueError(f"a key has {len(known)} parts here, not {len(parts)}")
    wanted = [decode(column.values.astype(np.int64)) for column, decode in parts]
    for k, own in enumerate(known):
        if own.dtype.kind == "M" and wanted[k].dtype.kind == "U":
            wanted[k] = wanted[k].astype("M8")
        elif own.dtype.kind == wanted[k].dtype.kind == "f":
            wanted[k] = wanted[k].astype(own.dtype)
        elif own.dtype.kind != wanted[k].dtype.kind:  # NumPy would compare them as floats or text
            known[k], wanted[k] = own.astype(object), wanted[k].astype(object)
    if len(known) == 1 and len(keys):
        with suppress(TypeError):  # the quick way, for keys that still ascend
            near = np.minimum(np.searchsorted(known[0], wanted[0]), len(keys) - 1)
            if (known[0][near] == wanted[0]).all():
                return near
    codes = np.zeros(len(keys) + len(wanted[0]), np.int64)
    for pair in zip(known, wanted, strict=True):
        column = _encoded(np.concatenate(pair), "key").column
        distinct, ranks = np.unique(column.values, return_inverse=True)
        codes = np.unique(codes * len(distinct) + ranks, return_inverse=True)[1]
    lookup = np.full(len(codes), -1, np.intp)
    lookup[codes[: len(keys)]] = np.arange(len(keys))
    places: NDArray[np.intp] = lookup[codes[len(keys) :]]
    if (places < 0).any():
        key = ", ".join(str(column[places.argmin()]) for column in wanted)
        raise KeyError(f"no group has the key {key}")
    return places
