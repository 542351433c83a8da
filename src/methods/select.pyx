# Order statistics of an array of doubles, by quickselect for several ranks at once.
#
# The pivots are pseudo-random, which affects the time but never the result. Values that equal a
# pivot are dropped, so ties make it quicker.
from libc.stdint cimport int64_t, uint64_t

from ..simd.kernels cimport simd


cdef inline double median_of_three(const double* values, Py_ssize_t n,
                                   uint64_t* state) noexcept nogil:
    cdef double a = values[random_below(state, n)], b = values[random_below(state, n)]
    return max(min(a, b), min(max(a, b), values[random_below(state, n)]))


cdef void select_ranks(double* values, Py_ssize_t n, double* spare, const int64_t* ranks,
                       int count, int64_t first_rank, double* out) noexcept nogil:
    """Write the values that have these ascending ranks, where the least value has `first_rank`.

    Both `values` and `spare` are overwritten, and need room for n + OVERRUN doubles.
    """
    cdef Py_ssize_t[2] sizes
    cdef uint64_t state = n
    cdef double pivot
    cdef int k
    while n > few_values():
        pivot = median_of_three(values, n, &state)
        simd.partition(values, n, pivot, spare, sizes)
        k = 0
        while k < count and ranks[k] < first_rank + sizes[0]:
            k += 1
        if k == count:
            n = sizes[0]
            continue
        if k:
            select_ranks(values, sizes[0], spare + sizes[1], ranks, k, first_rank, out)
        first_rank += n - sizes[1]
        while k < count and ranks[k] < first_rank:
            out[k] = pivot
            k += 1
        if k == count:
            return
        values, spare, n = spare, values, sizes[1]
        ranks, out, count = ranks + k, out + k, count - k
    simd.select_few(values, n, ranks, count, first_rank, out)
