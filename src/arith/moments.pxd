# The moments that every fit is solved from, and the merge of two sets of them.
#
# The moments of some rows are their count, total weight, means, ranges and centred sums of
# products. The moments of blocks, tasks and a stream's parts merge into those of all the rows.
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ..simd.kernels cimport (
    FR_INFINITE_VALUES, FR_MISSING_VALUES, FR_OK, FR_ROW_INFINITY, FR_ROW_MISSING, FR_TOO_FEW_ROWS,
)
from .double_double cimport (
    DD, dd, dd_add, dd_div, dd_ldexp, dd_less, dd_mul, dd_sub, fast_ldexp, two_sum,
)


# The mean and the range of one variable. The mean is (base + rest) * 2^exponent. It takes three
# doubles, because the difference of two means needs 32 digits of its own, however large the offset
# that they share.
cdef struct Marginal:
    double base
    DD rest
    int exponent
    # The smallest and largest values, unscaled. For a group's line they may only be stand-ins,
    # which are unequal if the values are.
    DD low, high


# As declared, these are the moments of a line. With `size` variables (the predictors, then y) the
# struct runs on into memory that the caller owns. After `weight` come a Marginal for each variable,
# and then the lower triangle of their centred products.
cdef struct Moments:
    int64_t n
    int row_flags  # the FR_ROW_ flags of the rows that were left out
    int weight_exponent
    DD weight  # the total weight, in units of 2^weight_exponent
    Marginal x, y
    DD sxx, sxy, syy  # centred, in the scaled units of the weights, x and y


cdef inline Py_ssize_t triangle(Py_ssize_t size) noexcept nogil:
    """Return the number of entries in a triangle with `size` rows.

    That is also the index at which row `size` of a larger lower triangle starts.
    """
    return size * (size + 1) // 2


cdef inline size_t moments_bytes(Py_ssize_t size) noexcept nogil:
    """Return the size in bytes of the moments of `size` variables."""
    return sizeof(Moments) + (size - 2) * sizeof(Marginal) + (triangle(size) - 3) * sizeof(DD)


cdef inline Py_ssize_t moments_doubles() noexcept nogil:
    """Return the size in doubles of a line's moments."""
    return sizeof(Moments) // sizeof(double)


cdef inline Marginal* marginals_of(const Moments* m) noexcept nogil:
    """Return the array of marginals, which has one for each predictor and then y's."""
    return <Marginal*>(<char*>m + sizeof(Moments) - 2 * sizeof(Marginal) - 3 * sizeof(DD))


cdef inline DD* products_of(const Moments* m, Py_ssize_t size) noexcept nogil:
    """Return the lower triangle of centred products, in which (i, j) is at triangle(i) + j."""
    return <DD*>(marginals_of(m) + size)


cdef inline int status_of_rows(int64_t n, int row_flags, bint omits_missing,
                               int64_t min_rows) noexcept nogil:
    """Return the status that a fit's row count and row flags call for, or FR_OK."""
    if row_flags & FR_ROW_MISSING and not omits_missing:
        return FR_MISSING_VALUES
    if row_flags & FR_ROW_INFINITY:
        return FR_INFINITE_VALUES
    return FR_TOO_FEW_ROWS if n < min_rows else FR_OK


cdef inline void clear_moments(Moments* m) noexcept nogil:
    memset(m, 0, sizeof(Moments))


cdef inline DD mean_of(const Marginal* marginal) noexcept nogil:
    """Return the mean as a double-double, in units of 2^exponent."""
    return dd_add(dd(marginal.base, 0), marginal.rest)


cdef inline void set_mean(Marginal* marginal, double base, DD rest) noexcept nogil:
    """Store base + rest as the mean, with as much of it as possible in `base`."""
    cdef DD top = two_sum(base, rest.hi)
    marginal.base = top.hi
    marginal.rest = two_sum(top.lo, rest.lo)


cdef inline DD mean_difference(const Marginal* start, const Marginal* end) noexcept nogil:
    """Return end's mean less start's. They must have the same exponent."""
    return dd_add(two_sum(end.base, -start.base), dd_sub(end.rest, start.rest))


cdef inline bint is_constant(const Marginal* marginal) noexcept nogil:
    """Return whether all of the variable's values are equal."""
    return not dd_less(marginal.low, marginal.high)


cdef inline bint is_zero(const Marginal* marginal) noexcept nogil:
    """Return whether all of the variable's values are 0."""
    return marginal.low.hi == 0 and marginal.high.hi == 0


cdef inline int shared_exponent(const Marginal* a, const Marginal* b) noexcept nogil:
    """Return the larger exponent of the two, ignoring that of a variable that is all zeros."""
    if is_zero(a):
        return b.exponent
    return a.exponent if is_zero(b) else max(a.exponent, b.exponent)


cdef inline Marginal rescaled(const Marginal* marginal, int exponent) noexcept nogil:
    """Return the same marginal, with its mean in units of 2^exponent."""
    cdef Marginal same = marginal[0]
    same.base = fast_ldexp(marginal.base, marginal.exponent - exponent)
    same.rest, same.exponent = dd_ldexp(marginal.rest, marginal.exponent - exponent), exponent
    return same


cdef inline void set_mean_from_offset(Marginal* marginal, DD origin, double provisional,
                                      DD offset) noexcept nogil:
    """Store origin + provisional + offset as the mean, without losing the offset's digits."""
    cdef DD start = two_sum(origin.hi, provisional)
    set_mean(marginal, start.hi, dd_add(two_sum(start.lo, origin.lo), offset))


cdef inline void widen_range(DD* low, DD* high, DD other_low, DD other_high) noexcept nogil:
    """Extend the range from `low` to `high` so that it includes another."""
    if dd_less(other_low, low[0]):
        low[0] = other_low
    if dd_less(high[0], other_high):
        high[0] = other_high


cdef inline void merge_moments(Moments* total, const Moments* part, Py_ssize_t size,
                               Marginal* merged, DD* deltas) noexcept nogil:
    """Merge `part` into `total`. Both are moments of `size` variables.

    This is Chan, Golub and LeVeque's formula, Sxy = Sxy_a + Sxy_b + dx * dy * Wa * Wb / (Wa + Wb),
    where dx and dy are the differences of the means. `merged` and `deltas` are scratch memory, with
    an entry for each variable.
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
    if total.weight.hi < fast_ldexp(part.weight.hi, part.weight_exponent - total.weight_exponent):
        heavy, light = light, heavy
    cdef int exponent = max(total.weight_exponent, part.weight_exponent), heavy_exponent
    cdef int light_exponent
    cdef DD base = dd_ldexp(heavy.weight, heavy.weight_exponent - exponent), step, weighted_step
    cdef DD added = dd_ldexp(light.weight, light.weight_exponent - exponent)
    cdef DD weight = dd_add(base, added), share = dd_div(added, weight)
    cdef const Marginal* heavies = marginals_of(heavy)
    cdef const Marginal* lights = marginals_of(light)
    cdef Marginal incoming
    cdef Py_ssize_t i, j, at = 0
    for i in range(size):
        merged[i] = rescaled(&heavies[i], shared_exponent(&heavies[i], &lights[i]))
        incoming = rescaled(&lights[i], merged[i].exponent)
        deltas[i] = mean_difference(&merged[i], &incoming)
        step = dd_mul(deltas[i], share)
        set_mean(&merged[i], merged[i].base, dd_add(merged[i].rest, step))
        widen_range(&merged[i].low, &merged[i].high, incoming.low, incoming.high)
        weighted_step = dd_mul(step, base)
        for j in range(i + 1):
            heavy_exponent = light_exponent = -exponent - merged[i].exponent - merged[j].exponent
            heavy_exponent += heavy.weight_exponent + heavies[i].exponent + heavies[j].exponent
            light_exponent += light.weight_exponent + lights[i].exponent + lights[j].exponent
            products_of(total, size)[at] = dd_add(
                dd_ldexp(products_of(heavy, size)[at], heavy_exponent),
                dd_add(dd_ldexp(products_of(light, size)[at], light_exponent),
                       dd_mul(weighted_step, deltas[j])))
            at += 1
    memcpy(marginals_of(total), merged, size * sizeof(Marginal))
    total.n, total.row_flags = total.n + part.n, row_flags
    total.weight, total.weight_exponent = weight, exponent


cdef inline void merge(Moments* total, const Moments* part) noexcept nogil:
    """Merge the moments of a line into `total`."""
    cdef Marginal[2] merged
    cdef DD[2] deltas
    merge_moments(total, part, 2, merged, deltas)
