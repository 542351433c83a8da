# The table of means with which a fixed effect is absorbed. See fixed_effects.pyx.
cimport cython
from libc.stdint cimport int64_t

from ..read.blocks cimport BlockReader, Segment
from ..read.key_indexer cimport KeyIndexer

cdef enum:
    # The columns of the table, which has a row for each level of the fixed effect: its number of
    # rows, its total weight, and the unit in which that is summed. From EFFECT_MEANS on, it has a
    # (hi, lo) pair for each predictor and for y.
    EFFECT_ROWS, EFFECT_WEIGHT, EFFECT_WEIGHT_LO, EFFECT_WEIGHT_UNIT, EFFECT_MEANS


@cython.final
cdef class FixedEffectMeans:
    cdef KeyIndexer indexer
    cdef double[:, ::1] table

    cdef int check_size(self, Py_ssize_t rows, Py_ssize_t variables) except -1
    cdef void demean(self, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                     int64_t* keys) noexcept nogil
