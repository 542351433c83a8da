# Finding the index of each row's key among the distinct keys, as is needed for groups, fixed
# effects and clusters.
cimport cython
from libc.stdint cimport int64_t

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport HUGE_PAGE, MIN_TASKS, Job
from .blocks cimport BlockReader, Segment, list_upcoming_column, row_of
from .columns cimport ColumnView
from .keys cimport KeyBlock, Keys, Ranks

cdef enum:
    MAX_LOOKUP_ROWS = HUGE_PAGE // 8


@cython.final
cdef class KeyIndexer:
    """Pairs the keys of the rows with the sorted distinct keys, of which there are `count`.

    If the rows are sorted, the `bounds` of each key's rows save reading their keys.
    """

    def __cinit__(self, Keys keys not None, Ranks ranks not None, const int64_t[::1] bounds=None):
        if bounds is not None and bounds.shape[0] != ranks.count + 1:
            raise ValueError("each key needs its bounds")
        self.keys, self.ranks, self.bounds = keys, ranks, bounds if ranks.count else None

    @property
    def count(self):
        return self.ranks.count

    cdef void index_rows(self, const Segment* rows, Py_ssize_t start, Py_ssize_t n,
                         int64_t* out) noexcept nogil:
        """Write the key index of n rows of a segment, from `start` on.

        A row with no key gets -1.
        """
        cdef double[5 * MAX_BLOCK_ROWS] scratch
        cdef int64_t[MAX_BLOCK_ROWS] indices
        cdef KeyBlock block
        cdef Py_ssize_t i
        if rows.step == 1 and rows.order == NULL and rows.long_order == NULL:
            self.index_range(rows.start + start, n, out)
            return
        for i in range(n):
            indices[i] = row_of(rows, start + i)
        block = self.keys.read_at(indices, 0, n, scratch)
        self.ranks.index_rows(&block, n, 0, self.ranks.count, out)

    cdef void index_range(self, Py_ssize_t first, Py_ssize_t n, int64_t* out) noexcept nogil:
        """Write the key index of n <= MAX_BLOCK_ROWS consecutive rows of the input."""
        cdef double[4 * MAX_BLOCK_ROWS] scratch
        cdef KeyBlock block
        if self.bounds is not None:
            index_by_bounds(&self.bounds[0], self.ranks.count, first, n, out)
        else:
            block = self.keys.read(first, n, scratch)
            self.ranks.index_rows(&block, n, 0, self.ranks.count, out)

    cdef void list_upcoming(self, BlockReader* reader, const Segment* rows,
                            Py_ssize_t start) noexcept nogil:
        """Add the keys of the next block to what the reader's loaded block has to prefetch."""
        cdef Py_ssize_t k
        if self.bounds is None:
            for k in range(self.keys.count):
                list_upcoming_column(reader, <ColumnView*>&self.keys.columns[k, 0], rows, start)


@cython.final
cdef class KeyLookupJob(Job):
    """Sets out[row] to values_by_key[the row's key index], or to -1 if the row has no key."""

    cdef KeyIndexer indexer
    cdef const int64_t[::1] values_by_key
    cdef int64_t[::1] out
    cdef Py_ssize_t per_task

    def __cinit__(self, KeyIndexer indexer not None, const int64_t[::1] values_by_key not None,
                  int64_t[::1] out not None):
        if values_by_key.shape[0] != indexer.ranks.count or out.shape[0] != indexer.keys.n:
            raise ValueError("each key needs a place, and each row room for one")
        self.indexer, self.values_by_key, self.out = indexer, values_by_key, out
        self.per_task = min(out.shape[0] // MIN_TASKS + MAX_BLOCK_ROWS, MAX_LOOKUP_ROWS)
        self.tasks, self.cost = ceil_div(out.shape[0], self.per_task), 2 * out.shape[0]

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t start = task * self.per_task, n, i
        cdef Py_ssize_t stop = min(start + self.per_task, self.out.shape[0])
        cdef int64_t[MAX_BLOCK_ROWS] groups
        while start < stop:
            n = min(stop - start, <Py_ssize_t>MAX_BLOCK_ROWS)
            self.indexer.index_range(start, n, groups)
            for i in range(n):
                self.out[start + i] = self.values_by_key[groups[i]] if groups[i] >= 0 else -1
            start += n
        return 0
