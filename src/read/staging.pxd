# The staging area that holds rows for windows. See staging.pyx.
from libc.stdint cimport int32_t, uint8_t

from ..runtime.scratch cimport Arena
from ..simd.kernels cimport Staged
from .blocks cimport BlockReader, Segment


# Rows that have been copied as doubles for the window kernel, with their weights and flags.
cdef struct Stage:
    Staged rows  # the kernel's view of `buffers`, in which arrays that are not needed are NULL
    Staged buffers
    double* weights  # as they were given, before decay
    uint8_t* flags
    int32_t* listed  # some rows' indexes
    bint is_weighted, has_lo, in_safe_range
    int row_flags


cdef void alloc_stage(Stage* stage, Arena* arena, Py_ssize_t variables,
                      Py_ssize_t capacity) noexcept nogil
cdef void stage_rows(Stage* stage, const BlockReader* reader, const Segment* rows,
                     Py_ssize_t at) noexcept nogil
cdef void weigh_rows(Stage* stage, Py_ssize_t start, Py_ssize_t stop,
                     bint omits_missing) noexcept nogil


cdef inline void clear_stage(Stage* stage, bint decays) noexcept nogil:
    """Empty the stage for the next rows."""
    stage.rows, stage.has_lo, stage.in_safe_range = stage.buffers, False, True
    if not decays:
        stage.rows.factors = NULL
