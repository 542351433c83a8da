# The rows of each group, as a segment. See segments.pyx.
cimport cython
from libc.stdint cimport int64_t, uint32_t

from ..read.blocks cimport Segment


@cython.final
cdef class Segments:
    cdef const int64_t[::1] bounds
    cdef const uint32_t[::1] order
    cdef const int64_t[::1] long_order
    cdef Segment whole
    cdef readonly Py_ssize_t count, longest
    cdef readonly tuple arrays  # the bounds, and the order or None

    cdef Segment at(self, Py_ssize_t k) noexcept nogil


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
