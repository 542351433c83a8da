cimport cython
from libc.stdint cimport int64_t

from ..read.blocks cimport BlockReader, Segment
from ..read.numbering cimport KeyIndexer

cdef enum:
    # A key's row of the table. From KEY_MEANS on, it has a pair for each predictor and for y.
    KEY_ROWS, KEY_WEIGHT, KEY_WEIGHT_LO, KEY_WEIGHT_UNIT, KEY_MEANS


@cython.final
cdef class FixedEffectMeans:
    cdef KeyIndexer indexer
    cdef double[:, ::1] table

    cdef int expect(self, Py_ssize_t rows, Py_ssize_t variables) except -1
    cdef void take_off(self, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                       int64_t* keys) noexcept nogil
