# The record that every line is solved from, and the merge of two of them.
from libc.stdint cimport int64_t
from libc.string cimport memset

from .double_double cimport (
    DD, dd, dd_add, dd_div, dd_less, dd_mul, dd_shifted, dd_sub, shifted, two_sum,
)


cdef struct Margin:
    # One variable. Its mean is (base + rest) * 2^exponent: three doubles, because the difference
    # of two means needs 32 digits of its own however large the offset they share.
    double base
    DD rest
    int exponent
    DD low, high  # the smallest and largest value, unscaled


cdef struct Moments:
    int64_t n
    int saw  # FR_SAW_ flags of the rows left out
    int weight_exponent
    DD weight
    Margin x, y
    DD sxx, sxy, syy  # centred, in the scaled units of the weights, x and y


cdef inline Py_ssize_t moments_doubles() noexcept nogil:
    return sizeof(Moments) // sizeof(double)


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


cdef inline int rescale_margin(Margin* margin, int exponent) noexcept nogil:
    cdef int shift = margin.exponent - exponent
    margin.base = shifted(margin.base, shift)
    margin.rest = dd_shifted(margin.rest, shift)
    margin.exponent = exponent
    return shift


cdef inline void rescale_moments(Moments* m, int x_exponent, int y_exponent,
                                 int weight_exponent) noexcept nogil:
    cdef int x_shift = rescale_margin(&m.x, x_exponent)
    cdef int y_shift = rescale_margin(&m.y, y_exponent)
    cdef int weight_shift = m.weight_exponent - weight_exponent
    m.weight_exponent = weight_exponent
    m.weight = dd_shifted(m.weight, weight_shift)
    m.sxx = dd_shifted(m.sxx, weight_shift + 2 * x_shift)
    m.sxy = dd_shifted(m.sxy, weight_shift + x_shift + y_shift)
    m.syy = dd_shifted(m.syy, weight_shift + 2 * y_shift)


cdef inline void merge_margin(Margin* heavy, const Margin* light, DD step) noexcept nogil:
    set_mean(heavy, heavy.base, dd_add(heavy.rest, step))
    if dd_less(light.low, heavy.low):
        heavy.low = light.low
    if dd_less(heavy.high, light.high):
        heavy.high = light.high


cdef inline void merge(Moments* total, const Moments* part) noexcept nogil:
    """Chan, Golub and LeVeque: Sxy = Sxy_a + Sxy_b + dx * dy * Wa * Wb / (Wa + Wb)."""
    cdef int saw = total.saw | part.saw
    if total.n == 0 or part.n == 0:
        if part.n:
            total[0] = part[0]
        total.saw = saw
        return

    cdef Moments light = part[0]
    cdef int x_exponent, y_exponent, weight_exponent
    if (total.x.exponent != light.x.exponent or total.y.exponent != light.y.exponent
            or total.weight_exponent != light.weight_exponent):
        x_exponent = shared_exponent(&total.x, &light.x)
        y_exponent = shared_exponent(&total.y, &light.y)
        weight_exponent = max(total.weight_exponent, light.weight_exponent)
        rescale_moments(total, x_exponent, y_exponent, weight_exponent)
        rescale_moments(&light, x_exponent, y_exponent, weight_exponent)
    # Stepping from the heavier mean keeps the step, and so its error, within the spread.
    if total.weight.hi < light.weight.hi:
        total[0], light = light, total[0]

    cdef DD weight = dd_add(total.weight, light.weight)
    cdef DD share = dd_div(light.weight, weight)
    cdef DD dx = mean_gap(&total.x, &light.x), dy = mean_gap(&total.y, &light.y)
    cdef DD x_step = dd_mul(dx, share), y_step = dd_mul(dy, share)
    cdef DD x_pull = dd_mul(x_step, total.weight), y_pull = dd_mul(y_step, total.weight)
    total.sxx = dd_add(total.sxx, dd_add(light.sxx, dd_mul(x_pull, dx)))
    total.sxy = dd_add(total.sxy, dd_add(light.sxy, dd_mul(x_pull, dy)))
    total.syy = dd_add(total.syy, dd_add(light.syy, dd_mul(y_pull, dy)))
    merge_margin(&total.x, &light.x, x_step)
    merge_margin(&total.y, &light.y, y_step)
    total.weight = weight
    total.n += light.n
    total.saw = saw


cdef inline void place_mean(Margin* margin, DD origin, double pilot, DD offset) noexcept nogil:
    cdef DD start = two_sum(origin.hi, pilot)
    set_mean(margin, start.hi, dd_add(two_sum(start.lo, origin.lo), offset))
