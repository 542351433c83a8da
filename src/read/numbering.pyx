# The place of each of a block's rows among the distinct values of some key.
cimport cython
from libc.stdint cimport int32_t, int64_t

from .blocks cimport Segment, row_of
from .keys cimport KeyBlock, Keys, Ranks


@cython.final
cdef class Numbering:
    def __cinit__(self, Keys keys not None, Ranks ranks not None):
        self.keys, self.ranks = keys, ranks

    @property
    def count(self):
        return self.ranks.count

    cdef void number(self, const Segment* rows, Py_ssize_t start, Py_ssize_t n,
                     int64_t* out) noexcept nogil:
        """A row that has no key gets -1."""
        cdef Py_ssize_t i
        if rows.step == 1 and rows.order == NULL and rows.long_order == NULL:
            self.number_run(rows.start + start, n, out)
            return
        for i in range(n):
            self.number_run(row_of(rows, start + i), 1, out + i)

    cdef void number_run(self, Py_ssize_t first, Py_ssize_t n, int64_t* out) noexcept nogil:
        cdef double[4 * MOST_BLOCK_ROWS] scratch
        cdef int32_t[MOST_BLOCK_ROWS] rows
        cdef KeyBlock block = self.keys.read(first, n, scratch)
        cdef Py_ssize_t found = 0
        if self.ranks.count:
            found = self.ranks.select(&block, n, 0, self.ranks.count, rows, out)
        while found < n:  # from the end, since each moves to a later place
            n -= 1
            if found and rows[found - 1] == n:
                found -= 1
                out[n] = out[found]
            else:
                out[n] = -1
