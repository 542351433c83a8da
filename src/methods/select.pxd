# Order statistics of an array of doubles. See select.pyx.
from libc.stdint cimport int64_t, uint64_t

from ..simd.kernels cimport simd

cdef enum:
    OVERRUN = 24  # how many doubles past its end a vector loop may read or write in an array


cdef void select_ranks(double* values, Py_ssize_t n, double* spare, const int64_t* ranks,
                       int count, int64_t first_rank, double* out) noexcept nogil


cdef inline Py_ssize_t few_values() noexcept nogil:
    """Return how many values are sorted most quickly by comparing every pair.

    It is at most FR_MOST_RANKED.
    """
    return max(6 * simd.lanes, 8)


cdef inline Py_ssize_t random_below(uint64_t* state, Py_ssize_t n) noexcept nogil:
    """Return a pseudo-random index below n, from a linear congruential generator."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return <Py_ssize_t>(<double><int64_t>(state[0] >> 16) * 2.0 ** -48 * n)


cdef inline void select_middle(double* values, Py_ssize_t n, double* spare,
                               double* out) noexcept nogil:
    """Write the two values whose mean is the median. The arrays are as in `select_ranks`."""
    cdef int64_t[2] ranks = [(n - 1) // 2, n // 2]
    select_ranks(values, n, spare, ranks, 2, 0, out)
