# The columnar store of many solved lines. See store.pyx.
cimport cython
from libc.stdint cimport uint64_t

from ..arith.moments cimport Moments
from ..simd.kernels cimport FR_COLUMNS, FR_MAX_COLUMNS, FR_TAG, Rules
from .solve cimport SolvedLine


# Pointers to a store's columns. Some may be NULL: FR_WEIGHT without weights, a low half that is all
# zeros, the last two without decay, and any before FR_TAG that the caller does not want.
cdef struct LineColumns:
    double* column[FR_MAX_COLUMNS]
    uint64_t default_tag, tag_step  # the first line's, and its increase from each line to the next
    double default_effective, default_unit  # what a stored 0 stands for


@cython.final
cdef class LineStore:
    cdef LineColumns lines
    cdef Rules rules
    cdef Py_buffer[FR_MAX_COLUMNS] buffers  # of the columns
    cdef readonly Py_ssize_t size
    cdef readonly bint scaled  # some line has an exponent
    cdef readonly bint has_low_halves  # some low half has been written

    cdef int check_size(self, Py_ssize_t count, bint may_lack=*) except -1
    cdef void unpack(self, Py_ssize_t i, SolvedLine* line) noexcept nogil
    cdef bint needs_values(self, int c, const double* values, Py_ssize_t n) noexcept nogil
    cdef void put_line(self, const SolvedLine* line, const LineColumns* lines,
                       Py_ssize_t i) noexcept nogil
    cdef void put_moments(self, const Moments* moments, const LineColumns* lines,
                          Py_ssize_t i) noexcept nogil
    cdef void put_panel(self, const double* solved, Py_ssize_t first,
                        Py_ssize_t count) noexcept nogil


cdef inline uint64_t default_tag_at(const LineColumns* lines, Py_ssize_t i) noexcept nogil:
    """Return the tag that line i is expected to have."""
    return lines.default_tag + lines.tag_step * i


cdef inline const double* column_to_prefetch(const LineColumns* lines, int c) noexcept nogil:
    """Return a column or, if it is not stored, one that is. Others would cost page faults."""
    cdef int other = 0
    while other < FR_TAG and lines.column[other] == NULL:
        other += 1
    if lines.column[c] == NULL or (c == FR_TAG and lines.default_tag):
        return lines.column[other]
    return lines.column[c]


cdef inline LineColumns columns_at(double* first, Py_ssize_t pitch) noexcept nogil:
    """Return columns that lie `pitch` apart in scratch memory, with no defaults or decay."""
    cdef LineColumns lines
    cdef int c
    lines.default_tag, lines.tag_step, lines.default_effective, lines.default_unit = 0, 0, 0, 0
    for c in range(FR_MAX_COLUMNS):
        lines.column[c] = first + c * pitch if c < FR_COLUMNS else NULL
    return lines
