# Staging rows for windows: copying ranges of rows into one set of buffers, and giving each row the
# weight that the window kernel expects.
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ..runtime.scratch cimport Arena, alloc_doubles, arena_alloc
from ..simd.kernels cimport (
    FR_INT64, FR_ROW_INFINITY, FR_ROW_MASKED, FR_ROW_MISSING, Staged, fr_fault_of, fr_in_safe_range,
    fr_row_flags, simd,
)
from .blocks cimport BlockReader, Segment, read_views

cdef enum:
    OUTSIDE_SAFE_RANGE = 16  # a flag that is used together with the FR_ROW_ ones


cdef void alloc_stage(Stage* stage, Arena* arena, Py_ssize_t variables,
                      Py_ssize_t capacity) noexcept nogil:
    """Allocate a stage for `capacity` rows from an arena, which must hold zeros."""
    cdef Staged* buffers = &stage.buffers
    buffers.variables, buffers.pitch, stage.row_flags = variables, capacity | 8, 0
    # One extra column stands for a block's column of ones, which is never read here.
    buffers.hi = alloc_doubles(arena, (variables + 1) * buffers.pitch)
    buffers.lo = alloc_doubles(arena, (variables + 1) * buffers.pitch)
    if arena.base != NULL:
        buffers.hi, buffers.lo = buffers.hi + buffers.pitch, buffers.lo + buffers.pitch
    buffers.w, buffers.faults = alloc_doubles(arena, capacity), alloc_doubles(arena, capacity)
    buffers.factors, stage.weights = alloc_doubles(arena, capacity), alloc_doubles(arena, capacity)
    buffers.older_count = <int32_t*>arena_alloc(arena, capacity * sizeof(int32_t))
    stage.listed = <int32_t*>arena_alloc(arena, capacity * sizeof(int32_t))
    stage.flags = <uint8_t*>arena_alloc(arena, capacity)


cdef void stage_rows(Stage* stage, const BlockReader* reader, const Segment* rows,
                     Py_ssize_t at) noexcept nogil:
    """Copy a segment's rows to the stage, from position `at` on."""
    cdef const Staged* buffers = &stage.buffers
    cdef BlockReader into = reader[0]
    cdef Py_ssize_t start = 0, pitch = buffers.pitch, j, n
    cdef bint is_wide = False
    for j in range(1, reader.view_count):
        is_wide |= reader.views[j].kind >= FR_INT64
    into.block.columns, into.block.pitch = reader.view_count, pitch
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
            stage.in_safe_range = (stage.in_safe_range
                                   and simd.in_safe_range(buffers.hi + j * pitch + at, n))
        start, at = start + n, at + n


cdef void flag_rows(Stage* stage, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Set the flags of the staged rows from `start` up to `stop`."""
    cdef uint8_t* flags = stage.flags
    cdef const double* values = stage.weights
    cdef Py_ssize_t i, j, k, count
    memset(flags + start, 0, stop - start)
    if stage.is_weighted:
        for i in range(start, stop):
            if not (values[i] >= 0 and fr_in_safe_range(values[i])):
                flags[i] = fr_row_flags(0, 0, values[i]) or OUTSIDE_SAFE_RANGE
    if not stage.in_safe_range:
        for j in range(stage.buffers.variables):
            values = stage.buffers.hi + j * stage.buffers.pitch
            if not simd.in_safe_range(values + start, stop - start):
                count = 0
                for i in range(start, stop):  # Listing them needs no branch that gaps would upset.
                    stage.listed[count] = <int32_t>i
                    count += not fr_in_safe_range(values[i])
                for k in range(count):
                    i = stage.listed[k]
                    flags[i] |= fr_row_flags(values[i], 0, 1) or OUTSIDE_SAFE_RANGE


cdef void weigh_rows(Stage* stage, Py_ssize_t start, Py_ssize_t stop,
                     bint omits_missing) noexcept nogil:
    """Set the final weights and fault codes of some rows. Call it once all the rows are staged.

    An unusable row becomes zeros, with weight 0. A usable one that is outside the safe range gets
    the weight NaN, which sends its windows to the general path.
    """
    cdef Staged* rows = &stage.rows
    cdef Py_ssize_t i, j, k, count = 0
    cdef double weight
    cdef int flags
    if not stage.has_lo:
        rows.lo = NULL
    if stage.in_safe_range and not stage.is_weighted:
        rows.w, rows.faults = rows.factors, NULL
        return
    flag_rows(stage, start, stop)
    for i in range(start, stop):
        weight = stage.weights[i] if stage.is_weighted else 1
        rows.w[i] = weight * rows.factors[i] if rows.factors != NULL else weight
        rows.faults[i] = 0
    for i in range(start, stop):
        stage.listed[count] = <int32_t>i
        count += stage.flags[i] != 0
    for k in range(count):
        i = stage.listed[k]
        flags, weight = stage.flags[i], stage.weights[i] if stage.is_weighted else 1
        if flags == OUTSIDE_SAFE_RANGE and weight != 0:
            rows.w[i] = NAN
        else:
            flags = 0 if flags & FR_ROW_MASKED else flags & ~OUTSIDE_SAFE_RANGE
            flags &= ~FR_ROW_INFINITY if flags & FR_ROW_MISSING else ~0
            stage.row_flags |= flags
            rows.w[i], rows.faults[i] = 0, fr_fault_of(flags, omits_missing)
            for j in range(rows.variables):
                rows.hi[j * rows.pitch + i] = stage.buffers.lo[j * rows.pitch + i] = 0
