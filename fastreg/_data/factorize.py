"""Groups rows by key: finds the distinct keys, each row's group, and each group's rows."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._core import MAX_GROUP_PARTS, KeyIndexer, Keys, OrderJob, Ranks, Segments, Source
from .column import Column, Integers
from .distinct import COST_PER_ROW, ONE, ZERO, find_distinct, look_up
from .keys import KeyColumn, key_columns

Indices = NDArray[np.intp]

# With fewer rows to a chunk, or to a group in a chunk, merging the chunks costs more than it saves.
_MIN_ROWS_PER_CHUNK, _MIN_ROWS_PER_SUM = 1 << 15, 24
_MAX_CHUNK_BYTES = 1 << 26  # for the sums of all chunks together
_MAX_COUNTS = 1 << 22  # for the counting sort, which has a count for each task and each group

_SIGN_BIT = 2**63


class Groups:
    """The distinct keys of some rows, in ascending order, and which rows belong to each."""

    __slots__ = ("_ranks", "bounds", "distinct", "keys", "parts", "reader", "threads")

    def __init__(
        self,
        parts: Sequence[KeyColumn],
        threads: int,
        reader: Keys,
        distinct: Integers,
        bounds: Integers | None,
        keys: NDArray[Any],
    ) -> None:
        self.parts = parts  # the columns of the key
        self.threads = threads
        self.reader = reader  # reads those columns as one integer for each row
        self.distinct = distinct  # that integer for each group, of shape (groups,)
        self.bounds = bounds  # of each group's rows, of shape (groups + 1,), if rows are sorted
        self.keys = keys  # of shape (groups,); structured if the key has several columns
        self._ranks: Ranks | None = None

    @property
    def library(self) -> str | None:
        """The dataframe library that the first column of the key came from."""
        return self.parts[0].column.library

    @property
    def ranks(self) -> Ranks:
        """The core's table from a row's integer to its group, which is built once."""
        if self._ranks is None:
            self._ranks = Ranks(self.distinct)
        return self._ranks

    def subset(self, indexes: Indices) -> "Groups":
        """Return the groups at these ascending indexes. The other rows are then in no group."""
        distinct, keys = self.distinct[indexes], self.keys[indexes]
        return Groups(self.parts, self.threads, self.reader, distinct, None, keys)

    def indexer(self) -> KeyIndexer:
        """Return the core's reader of each row's group."""
        return KeyIndexer(self.reader, self.ranks, self.bounds)

    def codes(self) -> Integers:
        """Return each row's index among `keys`, or -1 where its key is missing."""
        return self.lookup(np.arange(len(self.keys)))

    def lookup(self, table: NDArray[Any]) -> Integers:
        """Return each row's entry in a table of shape (groups,), or -1 where its key is missing."""
        return look_up(self.reader, self.ranks, table, self.threads)

    def chunk_count(self, bytes_per_group: int) -> int:
        """Return how many chunks of rows to sum separately, given the size of one group's sums.

        The count depends only on the data's shape, so `workers` cannot change the result.
        """
        rows = self.reader.n
        if self.bounds is not None or rows < 2 * _MIN_ROWS_PER_CHUNK:
            return 1
        count = max(len(self.keys), 1)
        # A second chunk saves two threads from partitioning the rows, so it pays with a quarter
        # as many of them.
        useful = max(
            rows // (_MIN_ROWS_PER_SUM * count), min(4 * rows // (_MIN_ROWS_PER_SUM * count), 2)
        )
        affordable = _MAX_CHUNK_BYTES // (bytes_per_group * count)
        most = min(useful, affordable, rows // _MIN_ROWS_PER_CHUNK, MAX_GROUP_PARTS)
        return 1 << max(most.bit_length() - 1, 0)

    def job_arguments(
        self, sources: list[Source | None], chunks: int = 1
    ) -> tuple[list[Source | None], Keys, Ranks, Integers | None, int, int]:
        """Return the leading arguments of a job that gives each group its rows of `sources`."""
        return sources, self.reader, self.ranks, self.bounds, chunks, self.threads

    def segments(self) -> Segments:
        """Return the rows of every group."""
        if self.bounds is None:
            return self.segments_of(self.distinct)
        return Segments(self.reader.n, self.bounds)

    def segments_of(self, distinct: Integers, chunks: int = 1) -> Segments:
        """Return the rows of the groups that have these integers, by a counting sort.

        With several `chunks`, the rows are first cut into that many ranges, and there is a segment
        for each group in the first chunk, then for each in the second, and so on.
        """
        rows, count = self.reader.n, len(distinct)
        tasks = min(
            2 * self.threads if self.threads > 2 else self.threads, 2 + _MAX_COUNTS // (count + 1)
        )
        tasks = tasks if chunks == 1 else 1
        bounds = np.zeros(chunks * count + 1, np.int64)
        counts = np.zeros((chunks, tasks, count), np.int64)
        sort = OrderJob(self.reader, Ranks(distinct), counts.reshape(chunks * tasks, count))
        pool.run(sort, self.threads)
        np.cumsum(counts.sum(axis=1), out=bounds[1:])
        # Each count becomes the index at which that task writes that group's first row.
        counts[:] = bounds[:-1].reshape(chunks, 1, count) + counts.cumsum(axis=1) - counts
        order = np.empty(bounds[-1], np.uint32 if rows < 2**32 else np.int64)
        sort.select_output(order)
        pool.run(sort, self.threads)
        return Segments(rows, bounds, order)


def factorize(parts: Sequence[KeyColumn], workers: int | None) -> Groups:
    """Group rows by the columns of their key. A row with any part missing is in no group."""
    column, decode = parts[0]
    threads = pool.thread_count(COST_PER_ROW * len(column.values), workers)
    if len(parts) > 1:
        return _factorize_columns(parts, threads)
    offset = _offset(column)
    lowest = np.array([offset], np.uint64) if offset else ZERO
    reader = Keys([Source(column.values, column.mask)], lowest, ONE)
    distinct, bounds = find_distinct(reader, threads)
    keys = decode(distinct ^ np.int64(-offset) if offset else distinct)
    return Groups(parts, threads, reader, distinct, bounds, keys)


def _offset(column: Column) -> int:
    """Return what to subtract from a column's keys so that they fit an int64 in the same order."""
    dtype = column.values.dtype
    return _SIGN_BIT if dtype.kind == "u" and dtype.itemsize == 8 else 0


def _factorize_columns(parts: Sequence[KeyColumn], threads: int) -> Groups:
    """Group rows by several columns, read as the digits of one mixed-radix integer.

    If their ranges are too wide for that, the digits are each row's group by the last column, and
    its group by all the others.
    """
    each = [factorize([part], threads) for part in parts]
    ranges = [(int(g.distinct[0]), int(g.distinct[-1])) if len(g.keys) else (0, 0) for g in each]
    columns = [column for column, _ in parts]
    are_codes = prod(high - low + 1 for low, high in ranges) >= 2**63
    if are_codes:
        each = [factorize(parts[:-1], threads), each[-1]]
        ranges = [(0, max(len(own.keys) - 1, 0)) for own in each]
        columns = [Column("codes", codes, codes < 0) for codes in map(Groups.codes, each)]
    radices = [high - low + 1 for low, high in ranges]
    factors = [prod(radices[k + 1 :]) for k in range(len(each))]
    lowest = [(low + _offset(own)) % 2**64 for (low, _), own in zip(ranges, columns, strict=True)]
    sources = [Source(column.values, column.mask) for column in columns]
    reader = Keys(sources, np.array(lowest, np.uint64), np.array(factors, np.uint64))
    distinct, bounds = find_distinct(reader, threads)
    fields = []
    for own, factor, radix, (low, _) in zip(each, factors, radices, ranges, strict=True):
        indexes = distinct // factor % radix
        if radix != len(own.keys) and not are_codes:
            indexes = own.distinct.searchsorted(indexes + np.int64(low))
        fields += key_fields(own.keys[indexes])
    keys = _structured(fields, [column.label for column, _ in parts])
    return Groups(parts, threads, reader, distinct, bounds, keys)


def _structured(fields: Sequence[NDArray[Any]], labels: Sequence[str | None]) -> NDArray[Any]:
    """Return the columns of a key as a structured array, named by position if labels repeat."""
    names = [label or f"key{k}" for k, label in enumerate(labels)]
    if len(set(names)) < len(names):
        names = [f"key{k}" for k in range(len(names))]
    keys = np.empty(len(fields[0]), [(n, f.dtype) for n, f in zip(names, fields, strict=True)])
    for name, field in zip(names, fields, strict=True):
        keys[name] = field
    return keys


def key_fields(keys: NDArray[Any]) -> list[NDArray[Any]]:
    """Return each column of an array of keys, which is structured if there are several."""
    return [keys[name] for name in keys.dtype.names] if keys.dtype.names else [keys]


def union_keys(
    ours: NDArray[Any], theirs: NDArray[Any], workers: int | None = 1
) -> tuple[NDArray[Any], Integers, Integers]:
    """Return the union of two arrays of distinct keys, and each array's indices in that union."""
    if not (len(ours) and len(theirs)):
        return ours if len(ours) else theirs, np.arange(len(ours)), np.arange(len(theirs))
    pairs = zip(key_fields(ours), key_fields(theirs), strict=True)
    both = [np.concatenate(_in_common_type(*pair)) for pair in pairs]
    named = dict(zip(ours.dtype.names or ["key"], both, strict=True))
    groups = factorize(key_columns(named), workers)
    codes = groups.codes()
    return groups.keys, codes[: len(ours)], codes[len(ours) :]


def match_keys(given: Sequence[NDArray[Any]], keys: NDArray[Any]) -> Indices:
    """Return the index among `keys` of each given key, or -1 if it is absent.

    `given` has one array of shape (rows,) for each column of the key.
    """
    known, wanted = key_fields(keys), list(given)
    if not (len(keys) and len(wanted[0])):
        return np.full(len(wanted[0]), -1, np.intp)
    for k, own in enumerate(known):
        if own.dtype.kind == "M" and wanted[k].dtype.kind == "U":
            wanted[k] = wanted[k].astype("M8")
        elif own.dtype.kind == wanted[k].dtype.kind == "f":
            wanted[k] = wanted[k].astype(own.dtype)
        known[k], wanted[k] = _in_common_type(own, wanted[k])
    if len(known) == 1:
        with suppress(TypeError):  # Try a binary search, which works if the keys ascend.
            nearest = np.minimum(np.searchsorted(known[0], wanted[0]), len(keys) - 1)
            if (known[0][nearest] == wanted[0]).all():
                return nearest
    parts = []
    for pair in zip(known, wanted, strict=True):
        ((column, _),) = key_columns(np.concatenate(pair))
        # As bare integers, missing keys are values too, and match each other.
        parts += key_columns(column.values.astype(np.int64, copy=False))
    groups = factorize(parts, 1)
    codes = groups.codes()
    lookup = np.full(len(groups.keys), -1, np.intp)
    lookup[codes[: len(keys)]] = np.arange(len(keys))
    return lookup[codes[len(keys) :]]


def _in_common_type(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return keys in types that compare exactly, where NumPy would use floats or text."""
    if ours.dtype.kind == theirs.dtype.kind:
        return ours, theirs
    if {ours.dtype.kind, theirs.dtype.kind} == {"m", "O"}:
        return _as_durations(ours), _as_durations(theirs)
    return _as_objects(ours), _as_objects(theirs)


def _as_durations(keys: NDArray[Any]) -> NDArray[Any]:
    """Return times of day as durations, which is how those that have nanoseconds are held."""
    if keys.dtype.kind == "m" or not all(isinstance(key, dt.time) for key in keys):
        return keys
    return np.array(
        [dt.datetime.combine(dt.date.min, key) - dt.datetime.min for key in keys], "m8[ns]"
    )


def _as_objects(keys: NDArray[Any]) -> NDArray[Any]:
    return np.fromiter(keys, object, len(keys)) if keys.dtype.kind in "Mm" else keys.astype(object)
