"""Rows by key: the groups that there are, and each one's rows as a segment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.options import Options
from .._core import OrderJob, Ranks, Segments
from .._input.broadcasting import along, check_along
from .._input.door import as_vectors
from .._input.key_lookup import places_of
from .._input.keys import check_present, key_columns
from .._input.observations import Observations
from .distinct_keys import find_groups

_COST_PER_ROW = 2
_MOST_COUNTS = 1 << 22  # of each task's rows in each group, while they are put in order


class Groups:
    def __init__(self, by: Any, observed: Observations, axis: int, options: Options) -> None:
        parts, shape = key_columns(by, options.workers), observed.y.values.shape
        vectors = [part.column._replace(first_row=observed.y.first_row) for part in parts]
        if len(shape) == 1:
            as_vectors(*observed.columns, *vectors)
        else:
            check_along(as_vectors(*vectors), observed, axis)
        if not options.omits:
            check_present(vectors)
        self.threads = pool.thread_count(_COST_PER_ROW * shape[axis], options.workers)
        self.reader, self.distinct, self.keys, self.bounds = find_groups(parts, self.threads)
        names = self.keys.dtype.names or [vectors[0].label or "key"]
        self.key_columns = [
            (name, None if vector.has_zone is None else vector.zone, vector.unit)
            for name, vector in zip(names, vectors, strict=True)
        ]
        self.library = vectors[0].library
        # A row whose key is masked has no fault to name.
        self.masks = [
            along(vector, axis, len(shape)).viewed(lambda a: np.broadcast_to(a, shape))
            for vector in vectors
            if vector.mask_omits
        ]

    def segments(self) -> Segments:
        if self.bounds is None:
            return self.segments_of(self.distinct)
        return Segments(self.reader.n, self.bounds)

    def segments_of(self, distinct: NDArray[np.int64]) -> Segments:
        """Of some of the groups, in an order of just their rows."""
        rows, count = self.reader.n, len(distinct)
        bounds = np.zeros(count + 1, np.int64)
        counts = np.zeros((min(self.threads, 2 + _MOST_COUNTS // (count + 1)), count), np.int64)
        sort = OrderJob(self.reader, Ranks(distinct), counts)
        pool.run(sort, self.threads)
        np.cumsum(counts.sum(axis=0), out=bounds[1:])
        counts[:] = bounds[:-1] + counts.cumsum(axis=0) - counts
        order: Any = np.empty(bounds[-1], np.uint32 if rows < 2**32 else np.int64)
        sort.select_placing(order)
        pool.run(sort, self.threads)
        return Segments(rows, bounds, order)


def regrouped(by: dict[str, Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct keys of these rows, and each row's place among them."""
    parts = key_columns(by)
    keys = find_groups(parts, 1).keys
    return keys, places_of([part.decoded() for part in parts], keys)
