cimport cython
from libc.stdint cimport uint64_t

from ..arith.moments cimport Moments
from ..simd.kernels cimport FR_COLUMNS, FR_MAX_COLUMNS, Rules
from .solve cimport SolvedLine


cdef struct LineColumns:
    # NULL are FR_WEIGHT without weights, a low half if it is all 0, and the last two without decay.
    double* column[FR_MAX_COLUMNS]
    uint64_t default_tag, tag_step  # of the first line, and from each to the next
    double default_effective, default_unit  # what a 0 stands for


@cython.final
cdef class LineStore:
    cdef LineColumns lines
    cdef Rules rules
    cdef list views
    cdef readonly Py_ssize_t size
    cdef readonly bint scaled  # some line has an exponent
    cdef readonly bint has_low_halves  # some were written

    cdef int check_size(self, Py_ssize_t count) except -1
    cdef void unpack(self, Py_ssize_t i, SolvedLine* line) noexcept nogil
    cdef bint needs_values(self, int c, const double* values, Py_ssize_t n) noexcept nogil
    cdef void put_moments(self, const Moments* moments, const LineColumns* lines,
                          Py_ssize_t i) noexcept nogil
    cdef void put_panel(self, const double* solved, Py_ssize_t first,
                        Py_ssize_t count) noexcept nogil


cdef inline uint64_t default_tag_at(const LineColumns* lines, Py_ssize_t i) noexcept nogil:
    return lines.default_tag + lines.tag_step * i


cdef inline LineColumns columns_at(double* first, Py_ssize_t pitch) noexcept nogil:
    cdef LineColumns lines
    cdef int c
    lines.default_tag, lines.tag_step, lines.default_effective, lines.default_unit = 0, 0, 0, 0
    for c in range(FR_MAX_COLUMNS):
        lines.column[c] = first + c * pitch if c < FR_COLUMNS else NULL
    return lines
