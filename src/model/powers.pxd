# The expansion of a polynomial into powers of x. See powers.pyx.
from ..arith.double_double cimport DD
from .layout cimport Form

cdef enum:
    MAX_DIRECTIONS = 31 * 32 // 2  # the entries of a triangle with FR_HIGHEST_DEGREE + 1 rows


cdef void expand_directions(const Form* form, const DD* directions, double* x_state) noexcept nogil
cdef void expand_estimates(const Form* form, DD constant, const double* x_state,
                           double* y_state) noexcept nogil
