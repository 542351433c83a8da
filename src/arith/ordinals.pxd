# Doubles as integers that have the same order, and in which adjacent doubles differ by 1.
from libc.stdint cimport int64_t, uint64_t

from ..simd.kernels cimport fr_from_bits, fr_to_bits


cdef inline int64_t ordinal(double value) noexcept nogil:
    """Return an integer that counts the doubles from 0 to this one, with its sign."""
    cdef int64_t bits = <int64_t>fr_to_bits(value), sign = -(bits < 0)
    return ((bits & 0x7FFFFFFFFFFFFFFFLL) ^ sign) - sign


cdef inline double from_ordinal(int64_t count) noexcept nogil:
    return fr_from_bits(<uint64_t>count) if count >= 0 else -fr_from_bits(<uint64_t>-count)
