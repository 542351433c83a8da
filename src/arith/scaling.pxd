# Scaling by powers of two, which keeps products within float64's range and rounds nothing.
from libc.math cimport frexp, ldexp


cdef extern from *:
    """
    #define UNSCALED_LOW 7.006492321624085e-46 /* 2^-150 */
    #define UNSCALED_HIGH 1.42724769270596e+45 /* 2^150 */
    #define UNDERFLOWED 1.1830521861667747e-271 /* 2^-900 */
    """
    # Values between these need no scaling: products of three of them neither overflow nor lose
    # their low halves.
    const double UNSCALED_LOW, UNSCALED_HIGH
    # If a variable varies but its sum of squares is this small, weights that are hundreds of
    # decades apart have underflowed.
    const double UNDERFLOWED


cdef enum:
    EXPONENT_STEP = 64  # every scaling exponent is a multiple of this


cdef inline int scaling_exponent(double size) noexcept nogil:
    """Return e such that values up to `size`, divided by 2^e, can be multiplied safely."""
    cdef int exponent = 0
    if size == 0 or UNSCALED_LOW <= size <= UNSCALED_HIGH:
        return 0
    frexp(size, &exponent)
    return exponent // EXPONENT_STEP * EXPONENT_STEP


cdef inline double* scaled_down(double* values, Py_ssize_t n, int exponent,
                                double* out) noexcept nogil:
    """Return n values times 2^-exponent: in `out`, unless the exponent is 0."""
    if exponent == 0:
        return values
    cdef double half = ldexp(1, -exponent // 2)  # 2^-exponent itself may not be a double
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = values[i] * half * half
    return out
