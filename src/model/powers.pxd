from ..arith.double_double cimport DD
from .layout cimport Form

cdef enum:
    MOST_DIRECTIONS = 31 * 32 // 2  # the triangle of FR_HIGHEST_DEGREE + 1


cdef void expand_directions(const Form* form, const DD* directions, double* design) noexcept nogil
cdef void expand_estimates(const Form* form, DD constant, const double* design,
                           double* outcome) noexcept nogil
