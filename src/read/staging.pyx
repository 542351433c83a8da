# Laying stretches of a segment's rows side by side, for the windows that will hold them.
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ..runtime.scratch cimport Arena, carve, carve_doubles
from ..simd.kernels cimport (
    FR_INT64, FR_MASKED, FR_SAW_INFINITY, FR_SAW_MISSING, Staged, fr_fault_of, fr_is_tame,
    fr_row_faults, simd,
)
from .blocks cimport BlockReader, Segment, read_views

cdef enum:
    UNTAME = 16  # beside the FR_SAW_ flags


cdef void carve_stage(Stage* stage, Arena* arena, Py_ssize_t variables,
                      Py_ssize_t capacity) noexcept nogil:
    """The arena must hold zeros."""
    cdef Staged* buffers = &stage.buffers
    buffers.variables, buffers.pitch, stage.row_flags = variables, capacity | 8, 0
    # A block's first column is of ones, and is not read.
    buffers.hi = carve_doubles(arena, (variables + 1) * buffers.pitch)
    buffers.lo = carve_doubles(arena, (variables + 1) * buffers.pitch)
    if arena.base != NULL:
        buffers.hi, buffers.lo = buffers.hi + buffers.pitch, buffers.lo + buffers.pitch
    buffers.w, buffers.faults = carve_doubles(arena, capacity), carve_doubles(arena, capacity)
    buffers.factors, stage.weights = carve_doubles(arena, capacity), carve_doubles(arena, capacity)
    buffers.held = <int32_t*>carve(arena, capacity * sizeof(int32_t))
    stage.flags = <uint8_t*>carve(arena, capacity)


cdef void stage_rows(Stage* stage, const BlockReader* reader, const Segment* rows,
                     Py_ssize_t at) noexcept nogil:
    """From `at` on."""
    cdef const Staged* buffers = &stage.buffers
    cdef BlockReader into = reader[0]
    cdef Py_ssize_t start = 0, pitch = buffers.pitch, j, n
    cdef bint is_wide = False
    for j in range(1, reader.stored):
        is_wide |= reader.views[j].kind >= FR_INT64
    into.block.columns, into.block.pitch = reader.stored, pitch
    stage.is_weighted = reader.views[0].data != NULL
    while start < rows.count:
        n = into.rows = min(rows.count - start, reader.capacity)
        into.block.hi, into.block.lo = buffers.hi - pitch + at, buffers.lo - pitch + at
        into.weights = stage.weights + at
        read_views(&into, rows, start)
        for j in range(buffers.variables):
            if into.block.has_lo[j + 1]:
                stage.has_lo = True
            elif is_wide:
                memset(buffers.lo + j * pitch + at, 0, n * sizeof(double))
            stage.is_tame = stage.is_tame and simd.is_tame(buffers.hi + j * pitch + at, n)
        start, at = start + n, at + n


cdef void flag_rows(Stage* stage, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef uint8_t* flags = stage.flags
    cdef const double* values = stage.weights
    cdef Py_ssize_t i, j
    memset(flags + start, 0, stop - start)
    if stage.is_weighted:
        for i in range(start, stop):
            if not (values[i] >= 0 and fr_is_tame(values[i])):
                flags[i] = fr_row_faults(0, 0, values[i]) or UNTAME
    if not stage.is_tame:
        for j in range(stage.buffers.variables):
            values = stage.buffers.hi + j * stage.buffers.pitch
            if not simd.is_tame(values + start, stop - start):
                for i in range(start, stop):
                    if not fr_is_tame(values[i]):
                        flags[i] |= fr_row_faults(values[i], 0, 1) or UNTAME


cdef void weigh_rows(Stage* stage, Py_ssize_t start, Py_ssize_t stop,
                     bint omits_missing) noexcept nogil:
    """Once all are staged. A row that does not count becomes zeros, of weight 0."""
    cdef Staged* rows = &stage.rows
    cdef Py_ssize_t i, j
    cdef double weight
    cdef int flags
    if not stage.has_lo:
        rows.lo = NULL
    if stage.is_tame and not stage.is_weighted:
        rows.w, rows.faults = rows.factors, NULL
        return
    flag_rows(stage, start, stop)
    for i in range(start, stop):
        flags, weight = stage.flags[i], stage.weights[i] if stage.is_weighted else 1
        rows.w[i] = weight * rows.factors[i] if rows.factors != NULL else weight
        rows.faults[i] = 0
        if flags == UNTAME and weight != 0:
            rows.w[i] = NAN
        elif flags:
            flags = 0 if flags & FR_MASKED else flags & ~UNTAME
            flags &= ~FR_SAW_INFINITY if flags & FR_SAW_MISSING else ~0
            stage.row_flags |= flags
            rows.w[i], rows.faults[i] = 0, fr_fault_of(flags, omits_missing)
            for j in range(rows.variables):
                rows.hi[j * rows.pitch + i] = stage.buffers.lo[j * rows.pitch + i] = 0
