"""Rows by key: the groups that there are, and each one's rows as a segment."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._core import MAX_GROUP_PARTS, KeyIndexer, Keys, OrderJob, Ranks, Segments, Source
from .distinct_keys import find_groups
from .keys import KeyColumn, key_columns

Places = NDArray[np.intp]

_COST_PER_ROW = 2
_ROWS_A_PART, _ROWS_A_SUM = 1 << 15, 24  # with fewer, joining the parts outweighs them
_PARTS_BYTES = 1 << 26
_MOST_COUNTS = 1 << 22  # of each task's rows in each group, while they are put in order


class Groups:
    def __init__(self, parts: Sequence[KeyColumn], workers: int | None) -> None:
        vectors, self.parts = [part.column for part in parts], parts
        self.threads = pool.thread_count(_COST_PER_ROW * len(vectors[0].values), workers)
        self.reader, self.distinct, self.keys, self.bounds = find_groups(parts, self.threads)
        names = self.keys.dtype.names or [vectors[0].label or "key"]
        self.key_columns = [
            (name, None if vector.has_zone is None else vector.zone, vector.unit)
            for name, vector in zip(names, vectors, strict=True)
        ]
        orders = [vector.key_order for vector in vectors]
        self.key_orders = orders if any(order is not None for order in orders) else []
        self.key_types = [vector.key_type for vector in vectors]
        self.library = vectors[0].library

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks(self.distinct)

    def numbering(self) -> KeyIndexer:
        return KeyIndexer(self.reader, self.ranks)

    def parts_for(self, bytes_each: int) -> int:
        """Of the rows, each with sums of its own for every group. The threads have no say in it."""
        rows, count = self.reader.n, max(len(self.keys), 1)
        # A second part, which saves two threads from dealing, pays with a quarter of the rows.
        most = max(rows // (_ROWS_A_SUM * count), min(4 * rows // (_ROWS_A_SUM * count), 2))
        most = min(
            most, rows // _ROWS_A_PART, _PARTS_BYTES // (bytes_each * count), MAX_GROUP_PARTS
        )
        return 1 if self.bounds is not None else 1 << max(most.bit_length() - 1, 0)

    def walk(
        self, sources: list[Source | None], parts: int = 1
    ) -> tuple[list[Source | None], Keys, Ranks, Any, int, int]:
        """The first arguments of a WalkJob."""
        return sources, self.reader, self.ranks, self.bounds, parts, self.threads

    def segments(self) -> Segments:
        if self.bounds is None:
            return self.segments_of(self.distinct)
        return Segments(self.reader.n, self.bounds)

    def segments_of(self, distinct: NDArray[np.int64], parts: int = 1) -> Segments:
        """Of some of the groups, in an order of just their rows; for each part of those in turn."""
        rows, count = self.reader.n, len(distinct)
        tasks = min(self.threads, 2 + _MOST_COUNTS // (count + 1)) if parts == 1 else 1
        bounds = np.zeros(parts * count + 1, np.int64)
        counts = np.zeros((parts, tasks, count), np.int64)
        sort = OrderJob(self.reader, Ranks(distinct), counts.reshape(parts * tasks, count))
        pool.run(sort, self.threads)
        np.cumsum(counts.sum(axis=1), out=bounds[1:])
        counts[:] = bounds[:-1].reshape(parts, 1, count) + counts.cumsum(axis=1) - counts
        order: Any = np.empty(bounds[-1], np.uint32 if rows < 2**32 else np.int64)
        sort.select_output(order)
        pool.run(sort, self.threads)
        return Segments(rows, bounds, order)


def factorize(parts: Sequence[KeyColumn], workers: int | None) -> Groups:
    return Groups(parts, workers)


def regrouped(by: dict[str, Any], threads: int = 1) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct keys of these rows, and each row's place among them."""
    found = find_groups(key_columns(by), threads)
    return found.keys, found.places(np.arange(len(found.keys)), threads)


def united(
    ours: NDArray[Any], theirs: NDArray[Any], workers: int | None = 1
) -> tuple[NDArray[Any], Any, Any]:
    """The distinct keys of two lists of them, and the places of each list's among those."""
    if not (len(ours) and len(theirs)):
        return ours if len(ours) else theirs, np.arange(len(ours)), np.arange(len(theirs))
    pairs = zip(fields_of(ours), fields_of(theirs), strict=True)
    both = [np.concatenate(comparable(*pair)) for pair in pairs]
    by = dict(zip(ours.dtype.names or ["key"], both, strict=True))
    keys, places = regrouped(by, pool.thread_count(_COST_PER_ROW * len(both[0]), workers))
    return keys, places[: len(ours)], places[len(ours) :]


def fields_of(keys: NDArray[Any]) -> list[NDArray[Any]]:
    return [keys[name] for name in keys.dtype.names] if keys.dtype.names else [keys]


def comparable(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Left alone, NumPy would compare keys of two kinds as floats or as text."""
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


def places_of(given: Sequence[NDArray[Any]], keys: NDArray[Any]) -> Places:
    """Where each row's key, given part by part, is among `keys`; -1 if it is not."""
    known, wanted = fields_of(keys), list(given)
    if not (len(keys) and len(wanted[0])):
        return np.full(len(wanted[0]), -1, np.intp)
    for k, own in enumerate(known):
        if own.dtype.kind == "M" and wanted[k].dtype.kind == "U":
            wanted[k] = wanted[k].astype("M8")
        elif own.dtype.kind == wanted[k].dtype.kind == "f":
            wanted[k] = wanted[k].astype(own.dtype)
        known[k], wanted[k] = comparable(own, wanted[k])
    if len(known) == 1:
        with suppress(TypeError):  # the quick way, for keys that still ascend
            near = np.minimum(np.searchsorted(known[0], wanted[0]), len(keys) - 1)
            if (known[0][near] == wanted[0]).all():
                return near
    codes = np.zeros(len(keys) + len(wanted[0]), np.int64)
    for pair in zip(known, wanted, strict=True):
        column = key_columns(np.concatenate(pair))[0].column
        distinct, ranks = np.unique(column.values, return_inverse=True)
        codes = np.unique(codes * len(distinct) + ranks, return_inverse=True)[1]
    lookup = np.full(len(codes), -1, np.intp)
    lookup[codes[: len(keys)]] = np.arange(len(keys))
    places: Places = lookup[codes[len(keys) :]]
    return places
