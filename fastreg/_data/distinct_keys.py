"""Finds the distinct keys of rows, and the places of keys among them."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._core import (
    BitmapKeysJob,
    HashKeysJob,
    KeyIndexer,
    KeyLookupJob,
    Keys,
    Ranks,
    SortedKeysJob,
    Source,
)
from .column import Column
from .encoding import ROWS_FOR_A_TABLE
from .keys import Integers, KeyColumn, missing_rows

_MOST_MARKS = 1 << 23  # bits


def _reader(columns: Sequence[Column], lowest: Sequence[int], factors: Sequence[int]) -> Keys:
    numbers = (np.array([v % 2**64 for v in values], np.uint64) for values in (lowest, factors))
    return Keys([Source(column.values, column.mask) for column in columns], *numbers)


class DistinctKeys(NamedTuple):
    reader: Keys  # of one integer key
    integers: Integers  # its distinct values
    keys: NDArray[Any]  # that they stand for
    bounds: Integers | None  # of each one's rows, if those are in order

    def places(self, listed: NDArray[Any], threads: int) -> Integers:
        """For each row, what is listed for its key; -1 if it has none."""
        numbering = KeyIndexer(self.reader, Ranks(self.integers))
        places = np.empty(self.reader.n, np.int64)
        pool.run(KeyLookupJob(numbering, listed.astype(np.int64, copy=False), places), threads)
        return places


def _distinct(keys: Keys, threads: int) -> tuple[Integers, Integers | None]:
    job = SortedKeysJob(keys)
    pool.run(job, threads)
    return job.result() or (_distinct_in_any_order(keys, threads), None)


def _distinct_in_any_order(keys: Keys, threads: int) -> Integers:
    bits = min(_MOST_MARKS, 1 << (16 * keys.n + 32).bit_length())
    pool.run(marking := BitmapKeysJob(keys, np.zeros(bits // 8, np.uint8)), threads)
    if (marked := marking.result()) is not None:
        return marked
    job = HashKeysJob(keys, min(threads, max(keys.n // ROWS_FOR_A_TABLE, 2)))
    pool.run_in_slices(job, keys.n, threads)
    found = np.sort(np.frombuffer(job.result(), np.int64))
    return found[np.r_[True, found[1:] != found[:-1]]]


def _offset(column: Column) -> int:
    """Added to a key, so that uint64 orders as int64 does."""
    return 2**63 if column.values.dtype.kind == "u" and column.values.itemsize == 8 else 0


def find_groups(parts: Sequence[KeyColumn], threads: int) -> DistinctKeys:
    if len(parts) == 1:
        ((column, decode),) = parts
        keys = _reader([column], [_offset(column)], [1])
        distinct, bounds = _distinct(keys, threads)
        decoded = decode(distinct ^ np.int64(-_offset(column)))
        return DistinctKeys(keys, distinct, decoded, bounds)

    found, bounds = [find_groups([part], threads)[:3] for part in parts], None
    lows = [int(distinct[0]) if len(distinct) else 0 for _, distinct, _ in found]
    spans = [
        int(d[-1]) - low + 1 if len(d) else 1 for (_, d, _), low in zip(found, lows, strict=True)
    ]
    if prod(spans) < 2**63:
        factors = [prod(spans[k + 1 :]) for k in range(len(parts))]
        origins = [low + _offset(part.column) for low, part in zip(lows, parts, strict=True)]
        keys = _reader([part.column for part in parts], origins, factors)
        distinct, bounds = _distinct(keys, threads)
        places = [
            np.searchsorted(own, distinct // factor % span + np.int64(low))
            for (_, own, _), factor, span, low in zip(found, factors, spans, lows, strict=True)
        ]
    else:
        keys, distinct, places = _by_sorting(parts, [distinct for _, distinct, _ in found])
    values = [own[place] for (_, _, own), place in zip(found, places, strict=True)]
    return DistinctKeys(keys, distinct, _records(values, [c.label for c, _ in parts]), bounds)


def _by_sorting(
    parts: Sequence[KeyColumn], distinct: Sequence[Integers]
) -> tuple[Keys, Integers, list[Any]]:
    """For columns whose ranges are too wide to share one int64. Its memory grows with the rows."""
    absent = np.zeros(len(parts[0].column.values), bool)
    codes, places = np.zeros(len(absent), np.int64), []
    for (column, _), own in zip(parts, distinct, strict=True):
        absent |= missing_rows(column)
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
