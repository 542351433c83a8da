from libc.stdint cimport uint8_t

from ..runtime.scratch cimport Arena
from ..simd.kernels cimport Staged
from .blocks cimport BlockReader, Segment


cdef struct Stage:
    Staged rows  # as the kernel sees them: what they do not need is NULL
    Staged buffers
    double* weights  # as they were given
    uint8_t* flags
    bint is_weighted, has_lo, in_safe_range
    int row_flags


cdef void alloc_stage(Stage* stage, Arena* arena, Py_ssize_t variables,
                      Py_ssize_t capacity) noexcept nogil
cdef void stage_rows(Stage* stage, const BlockReader* reader, const Segment* rows,
                     Py_ssize_t at) noexcept nogil
cdef void weigh_rows(Stage* stage, Py_ssize_t start, Py_ssize_t stop,
                     bint omits_missing) noexcept nogil


cdef inline void clear_stage(Stage* stage, bint decays) noexcept nogil:
    stage.rows, stage.has_lo, stage.in_safe_range = stage.buffers, False, True
    if not decays:
        stage.rows.factors = NULL
