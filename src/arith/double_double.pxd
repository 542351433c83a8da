# Double-double arithmetic, in which a number is the sum hi + lo and carries about 32 digits.
#
# The error of a sum is relative to its operands, not to the result. None of this survives
# fast-math, or the contraction of a product and a sum into one instruction.
from libc.math cimport ldexp, sqrt


cdef extern from *:
    """
    #define NOISE 7.888609052210118e-31 /* 2^-100 */
    #define NEGLIGIBLE 8.673617379884035e-19 /* 2^-60 */
    """
    # A difference that is this small beside its terms is only double-double's rounding, and is
    # reported as 0.
    const double NOISE
    # If a part of a sum is this small, its float64 rounding errors are below double-double's own.
    const double NEGLIGIBLE


cdef struct DD:
    double hi
    double lo


cdef inline DD dd(double hi, double lo) noexcept nogil:
    """Return the double-double that has these two halves."""
    cdef DD value
    value.hi = hi
    value.lo = lo
    return value


cdef inline DD two_sum(double a, double b) noexcept nogil:
    """Return a + b exactly, as the rounded sum and its error (Knuth's method)."""
    cdef double total = a + b
    cdef double b_part = total - a
    return dd(total, (a - (total - b_part)) + (b - b_part))


cdef inline DD renormalised(double large, double small) noexcept nogil:
    """Return large + small exactly, provided that |large| >= |small| (Dekker's method)."""
    cdef double total = large + small
    return dd(total, small - (total - large))


cdef inline DD halves(double a) noexcept nogil:
    """Split a into two parts of 26 bits, whose products are exact (Veltkamp's method)."""
    cdef double spread = a * 134217729.0  # 2^27 + 1
    cdef double hi = spread - (spread - a)
    return dd(hi, a - hi)


cdef inline DD two_product(double a, double b) noexcept nogil:
    """Return a * b exactly, as the rounded product and its error."""
    cdef DD p = halves(a), q = halves(b)
    cdef double product = a * b
    return dd(product, ((p.hi * q.hi - product) + p.hi * q.lo + p.lo * q.hi) + p.lo * q.lo)


cdef inline DD dd_add(DD a, DD b) noexcept nogil:
    cdef DD total = two_sum(a.hi, b.hi)
    return renormalised(total.hi, total.lo + (a.lo + b.lo))


cdef inline DD dd_neg(DD a) noexcept nogil:
    return dd(-a.hi, -a.lo)


cdef inline DD dd_sub(DD a, DD b) noexcept nogil:
    return dd_add(a, dd_neg(b))


cdef inline DD dd_mul(DD a, DD b) noexcept nogil:
    cdef DD product = two_product(a.hi, b.hi)
    return renormalised(product.hi, product.lo + (a.hi * b.lo + a.lo * b.hi))


cdef inline DD dd_times(DD a, double b) noexcept nogil:
    """Return the product of a double-double and a double."""
    cdef DD product = two_product(a.hi, b)
    return renormalised(product.hi, product.lo + a.lo * b)


cdef inline DD dd_div(DD a, DD b) noexcept nogil:
    """Return a / b, as the float64 quotient and one correction."""
    cdef double guess = a.hi / b.hi
    cdef DD product = two_product(guess, b.hi)
    return renormalised(guess, (((a.hi - product.hi) - product.lo) + a.lo - guess * b.lo) / b.hi)


cdef inline DD dd_sqrt(DD a) noexcept nogil:
    """Return the square root of a, as the float64 root and one Newton step."""
    cdef double guess = sqrt(a.hi)
    if guess == 0:
        return dd(0, 0)
    cdef DD square = two_product(guess, guess)
    return renormalised(guess, (((a.hi - square.hi) - square.lo) + a.lo) / (2 * guess))


cdef inline double fast_ldexp(double value, int exponent) noexcept nogil:
    """Return value * 2^exponent, without a library call when the exponent is 0."""
    return ldexp(value, exponent) if exponent else value


cdef inline DD dd_ldexp(DD a, int exponent) noexcept nogil:
    """Return a * 2^exponent."""
    return dd(fast_ldexp(a.hi, exponent), fast_ldexp(a.lo, exponent))


cdef inline bint dd_less(DD a, DD b) noexcept nogil:
    return a.hi < b.hi or (a.hi == b.hi and a.lo < b.lo)


cdef inline DD distance(DD a, DD b) noexcept nogil:
    """Return a - b, with an error relative to the result even if a and b share a large offset."""
    return dd_add(two_sum(a.hi, -b.hi), two_sum(a.lo, -b.lo))
