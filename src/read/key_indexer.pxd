# The lookup of each row's group. See key_indexer.pyx.
cimport cython
from libc.stdint cimport int64_t

from ..simd.kernels cimport FR_BLOCK_VECTORS, FR_MAX_LANES
from .blocks cimport BlockReader, Segment
from .keys cimport Keys, Ranks

cdef enum:
    MAX_BLOCK_ROWS = FR_BLOCK_VECTORS * FR_MAX_LANES


@cython.final
cdef class KeyIndexer:
    cdef Keys keys
    cdef Ranks ranks
    cdef const int64_t[::1] bounds

    cdef void index_rows(self, const Segment* rows, Py_ssize_t start, Py_ssize_t n,
                         int64_t* out) noexcept nogil
    cdef void list_upcoming(self, BlockReader* reader, const Segment* rows,
                            Py_ssize_t start) noexcept nogil
    cdef void index_range(self, Py_ssize_t first, Py_ssize_t n, int64_t* out) noexcept nogil


cdef inline Py_ssize_t segment_holding(const int64_t* bounds, Py_ssize_t count,
                                       Py_ssize_t row) noexcept nogil:
    """Return which of `count` segments holds a position, by binary search."""
    cdef Py_ssize_t first = 0, half
    while count > 1:
        half = count // 2
        if bounds[first + half] <= row:
            first, count = first + half, count - half
        else:
            count = half
    return first


cdef inline void index_by_bounds(const int64_t* bounds, Py_ssize_t count, Py_ssize_t first,
                                 Py_ssize_t n, int64_t* out) noexcept nogil:
    """Write which of `count` segments holds each of n positions, from `first` on."""
    cdef Py_ssize_t segment = segment_holding(bounds, count, first), done = 0, stop, i
    while done < n:
        stop = min(max(bounds[segment + 1] - first, done), n) if segment + 1 < count else n
        for i in range(done, stop):
            out[i] = segment
        done, segment = stop, segment + 1
