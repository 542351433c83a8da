cimport cython
from libc.stdint cimport int64_t

from ..simd.kernels cimport FR_BLOCK_VECTORS, FR_MOST_LANES
from .blocks cimport Segment
from .keys cimport Keys, Ranks

cdef enum:
    MOST_BLOCK_ROWS = FR_BLOCK_VECTORS * FR_MOST_LANES


@cython.final
cdef class KeyIndexer:
    cdef Keys keys
    cdef Ranks ranks

    cdef void number(self, const Segment* rows, Py_ssize_t start, Py_ssize_t n,
                     int64_t* out) noexcept nogil
    cdef void number_run(self, Py_ssize_t first, Py_ssize_t n, int64_t* out) noexcept nogil
