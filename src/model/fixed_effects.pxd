# The tables with which fixed effects are absorbed. See fixed_effects.pyx.
cimport cython
from libc.stdint cimport int64_t

from ..read.blocks cimport BlockReader, Segment
from ..read.key_indexer cimport KeyIndexer

cdef enum:
    # The columns of a table, which has a row for each level of a fixed effect: its number of rows,
    # its total weight, and the unit in which that is summed. From EFFECT_MEANS on, it has a
    # (hi, lo) pair for each predictor and for y.
    EFFECT_ROWS, EFFECT_WEIGHT, EFFECT_WEIGHT_LO, EFFECT_WEIGHT_UNIT, EFFECT_MEANS

cdef extern from "kernels.h":
    enum:
        MAX_KEYS "FR_MAX_KEYS"

cdef enum:
    # What `LevelSumsJob` notes of each row.
    ROW_SUMMED, ROW_DROPPED, ROW_UNUSABLE


# One fixed effect. Its table may hold a copy of its levels for each part of the rows.
cdef struct Key:
    void* indexer
    double* table
    Py_ssize_t levels, copies


@cython.final
cdef class FixedEffectMeans:
    cdef list kept  # keeps the indexers and the tables alive
    cdef Key[MAX_KEYS] keys
    cdef Py_ssize_t count, width, rows
    cdef bint has_singletons

    cdef int check_size(self, Py_ssize_t rows, Py_ssize_t variables) except -1
    cdef void list_upcoming(self, BlockReader* reader, const Segment* rows,
                            Py_ssize_t start) noexcept nogil
    cdef void demean(self, BlockReader* reader, const Segment* rows, Py_ssize_t start,
                     int64_t* levels) noexcept nogil


cdef int check_parts(FixedEffectMeans tables, const int64_t[::1] starts) except -1


cdef inline void index_levels(const Key* key, const Segment* rows, Py_ssize_t start, Py_ssize_t n,
                              int64_t* levels) noexcept nogil:
    """Write the level of n rows of a segment, from `start` on. A row with no level gets -1."""
    (<KeyIndexer>key.indexer).index_rows(rows, start, n, levels)
