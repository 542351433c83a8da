# The record that every fit is solved from, and the merge of two of them.
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ..simd.kernels cimport (
    FR_INFINITE_VALUES, FR_MISSING_VALUES, FR_OK, FR_SAW_INFINITY, FR_SAW_MISSING, FR_TOO_FEW_ROWS,
)
from .double_double cimport (
    DD, dd, dd_add, dd_div, dd_less, dd_mul, dd_shifted, dd_sub, shifted, two_sum,
)


cdef struct Margin:
    # One variable. Its mean is (base + rest) * 2^exponent: three doubles, because the difference
    # of two means needs 32 digits of its own however large the offset they share.
    double base
    DD rest
    int exponent
    DD low, high  # the smallest and largest value, unscaled; of a group, perhaps only unequal


cdef struct Moments:
    # As declared, a line's. With `size` variables (the predictors, then y) it runs on, in memory
    # that the caller owns: a Margin for each, then the lower triangle of their products.
    int64_t n
    int row_flags  # FR_SAW_ flags of the rows left out
    int weight_exponent
    DD weight
    Margin x, y
    DD sxx, sxy, syy  # centred, in the scaled units of the weights, x and y


cdef inline Py_ssize_t triangle(Py_ssize_t size) noexcept nogil:
    """How many entries it has; so also where row `size` of a larger one starts."""
    return size * (size + 1) // 2


cdef inline size_t moments_bytes(Py_ssize_t size) noexcept nogil:
    return sizeof(Moments) + (size - 2) * sizeof(Margin) + (triangle(size) - 3) * sizeof(DD)


cdef inline Py_ssize_t moments_doubles() noexcept nogil:
    return sizeof(Moments) // sizeof(double)


cdef inline Margin* margins_of(const Moments* m) noexcept nogil:
    return <Margin*>(<char*>m + sizeof(Moments) - 2 * sizeof(Margin) - 3 * sizeof(DD))


cdef inline DD* products_of(const Moments* m, Py_ssize_t size) noexcept nogil:
    return <DD*>(margins_of(m) + size)


cdef inline int status_of_rows(int64_t n, int row_flags, bint omits_missing,
                               int64_t fewest) noexcept nogil:
    if row_flags & FR_SAW_MISSING and not omits_missing:
        return FR_MISSING_VALUES
    if row_flags & FR_SAW_INFINITY:
        return FR_INFINITE_VALUES
    return FR_TOO_FEW_ROWS if n < fewest else FR_OK


cdef inline void clear_moments(Moments* m) noexcept nogil:
    memset(m, 0, sizeof(Moments))


cdef inline DD mean_of(const Margin* margin) noexcept nogil:
    return dd_add(dd(margin.base, 0), margin.rest)


cdef inline void set_mean(Margin* margin, double base, DD rest) noexcept nogil:
    cdef DD top = two_sum(base, rest.hi)
    margin.base = top.hi
    margin.rest = two_sum(top.lo, rest.lo)


cdef inline DD mean_gap(const Margin* start, const Margin* end) noexcept nogil:
    return dd_add(two_sum(end.base, -start.base), dd_sub(end.rest, start.rest))


cdef inline bint is_constant(const Margin* margin) noexcept nogil:
    return not dd_less(margin.low, margin.high)


cdef inline bint is_zero(const Margin* margin) noexcept nogil:
    return margin.low.hi == 0 and margin.high.hi == 0


cdef inline int shared_exponent(const Margin* a, const Margin* b) noexcept nogil:
    if is_zero(a):
        return b.exponent
    return a.exponent if is_zero(b) else max(a.exponent, b.exponent)


cdef inline Margin rescaled(const Margin* margin, int exponent) noexcept nogil:
    cdef Margin same = margin[0]
    same.base = shifted(margin.base, margin.exponent - exponent)
    same.rest, same.exponent = dd_shifted(margin.rest, margin.exponent - exponent), exponent
    return same


cdef inline void place_mean(Margin* margin, DD origin, double pilot, DD offset) noexcept nogil:
    cdef DD start = two_sum(origin.hi, pilot)
    set_mean(margin, start.hi, dd_add(two_sum(start.lo, origin.lo), offset))


cdef inline void widen_range(DD* low, DD* high, DD other_low, DD other_high) noexcept nogil:
    if dd_less(other_low, low[0]):
        low[0] = other_low
    if dd_less(high[0], other_high):
        high[0] = other_high


cdef inline void merge_moments(Moments* total, const Moments* part, Py_ssize_t size,
                               Margin* merged, DD* gaps) noexcept nogil:
    """Chan, Golub and LeVeque: Sxy = Sxy_a + Sxy_b + dx * dy * Wa * Wb / (Wa + Wb).

    `merged` and `gaps` are scratch, for each variable.
    """
    cdef int row_flags = total.row_flags | part.row_flags
    if total.n == 0 or part.n == 0:
        if part.n:
            memcpy(total, part, moments_bytes(size))
        total.row_flags = row_flags
        return

    # Stepping from the heavier mean keeps the step, and so its error, within the spread.
    cdef const Moments* heavy = total
    cdef const Moments* light = part
    if total.weight.hi < shifted(part.weight.hi, part.weight_exponent - total.weight_exponent):
        heavy, light = light, heavy
    cdef int exponent = max(total.weight_exponent, part.weight_exponent), heavy_shift, light_shift
    cdef DD base = dd_shifted(heavy.weight, heavy.weight_exponent - exponent), step, pull
    cdef DD added = dd_shifted(light.weight, light.weight_exponent - exponent)
    cdef DD weight = dd_add(base, added), share = dd_div(added, weight)
    cdef const Margin* heavies = margins_of(heavy)
    cdef const Margin* lights = margins_of(light)
    cdef Margin incoming
    cdef Py_ssize_t i, j, at = 0
    for i in range(size):
        merged[i] = rescaled(&heavies[i], shared_exponent(&heavies[i], &lights[i]))
        incoming = rescaled(&lights[i], merged[i].exponent)
        gaps[i] = mean_gap(&merged[i], &incoming)
        step = dd_mul(gaps[i], share)
        set_mean(&merged[i], merged[i].base, dd_add(merged[i].rest, step))
        widen_range(&merged[i].low, &merged[i].high, incoming.low, incoming.high)
        pull = dd_mul(step, base)
        for j in range(i + 1):
            heavy_shift = light_shift = -exponent - merged[i].exponent - merged[j].exponent
            heavy_shift += heavy.weight_exponent + heavies[i].exponent + heavies[j].exponent
            light_shift += light.weight_exponent + lights[i].exponent + lights[j].exponent
            products_of(total, size)[at] = dd_add(
                dd_shifted(products_of(heavy, size)[at], heavy_shift),
                dd_add(dd_shifted(products_of(light, size)[at], light_shift),
                       dd_mul(pull, gaps[j])))
            at += 1
    memcpy(margins_of(total), merged, size * sizeof(Margin))
    total.n, total.row_flags = total.n + part.n, row_flags
    total.weight, total.weight_exponent = weight, exponent


cdef inline void merge(Moments* total, const Moments* part) noexcept nogil:
    """Of a line."""
    cdef Margin[2] merged
    cdef DD[2] gaps
    merge_moments(total, part, 2, merged, gaps)
