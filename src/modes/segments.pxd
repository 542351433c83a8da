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
