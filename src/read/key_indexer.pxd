# The lookup of each row's group. See key_indexer.pyx.
cimport cython
from libc.stdint cimport int64_t

from ..simd.kernels cimport FR_BLOCK_VECTORS, FR_MAX_LANES
from .blocks cimport Segment
from .keys cimport Keys, Ranks

cdef enum:
    MAX_BLOCK_ROWS = FR_BLOCK_VECTORS * FR_MAX_LANES


@cython.final
cdef class KeyIndexer:
    cdef Keys keys
    cdef Ranks ranks

    cdef void index_rows(self, const Segment* rows, Py_ssize_t start, Py_ssize_t n,
                         int64_t* out) noexcept nogil
    cdef void index_range(self, Py_ssize_t first, Py_ssize_t n, int64_t* out) noexcept nogil
