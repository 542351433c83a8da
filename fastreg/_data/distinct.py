"""Finds the distinct values among integers, on threads, and looks each row up among them."""

from typing import Any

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
from .column import Integers

COST_PER_ROW = 2  # in the units of `thread_count`
ZERO, ONE = np.zeros(1, np.uint64), np.ones(1, np.uint64)

_MAX_BITMAP_BITS = 1 << 23
_FEWEST_HASHED = 1 << 10  # fewer floats are quicker to sort


def find_distinct(reader: Keys, threads: int) -> tuple[Integers, Integers | None]:
    """Return the distinct integers in ascending order, and their rows' bounds if those are sorted.

    A scan for sorted runs is tried first, then a bitmap for a narrow range, then a hash table.
    """
    runs = SortedKeysJob(reader)
    pool.run(runs, threads)
    if found := runs.result():
        return found
    bits = min(_MAX_BITMAP_BITS, 1 << (16 * reader.n + 32).bit_length())
    bitmap = BitmapKeysJob(reader, np.zeros(bits // 8, np.uint8))
    pool.run(bitmap, threads)
    if (distinct := bitmap.result()) is not None:
        return distinct, None
    table = HashKeysJob(reader)
    pool.run(table, threads)
    return np.sort(table.result()), None


def look_up(reader: Keys, ranks: Ranks, table: NDArray[Any], threads: int) -> Integers:
    """Return each row's entry in a table of the distinct keys, or -1 where its key is missing."""
    entries = np.empty(reader.n, np.int64)
    job = KeyLookupJob(KeyIndexer(reader, ranks), table.astype(np.int64, copy=False), entries)
    pool.run(job, threads)
    return entries


def encode_floats(values: NDArray[Any], workers: int | None) -> tuple[NDArray[Any], Integers]:
    """Return the distinct floats in ascending order, with any NaN last, and each row's index."""
    if len(values) < _FEWEST_HASHED or values.itemsize > 8:
        floats = np.unique(values)
        return floats, np.searchsorted(floats, values)
    # Rows are grouped by their bits. Those of 0 and -0, and of all NaNs, then share an index.
    as_integers = np.dtype(f"i{values.itemsize}")
    reader = Keys([Source(values.view(as_integers))], ZERO, ONE)
    threads = pool.thread_count(COST_PER_ROW * len(values), workers)
    distinct, _ = find_distinct(reader, threads)
    patterns = distinct.astype(as_integers).view(values.dtype)
    floats, indexes = np.unique(patterns, return_inverse=True)
    return floats, look_up(reader, Ranks(distinct), indexes, threads)
