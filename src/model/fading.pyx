# Records whose rows decay. Age goes into exponents, so that no gap in time makes one underflow.
#
# With factors d, a record is solved with its weights times sum(d) / sum(d^2). The factors then
# total the effective number of rows, and every formula for errors holds with that in place of n.
# Sums are reported times a `unit`, which gives the latest row the factor 1.
from libc.math cimport expm1, fabs, frexp, ldexp, rint, sqrt
from libc.stdint cimport int64_t

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, dd, dd_add, dd_div, dd_mul, dd_shifted, shifted, two_sum,
)
from ..arith.moments cimport (
    Margin, Moments, is_constant, is_zero, margins_of, mean_gap, products_of, rescaled, set_mean,
    shared_exponent, triangle,
)
from ..arith.scaling cimport EXPONENT_STEP, SAFE_LOW, UNDERFLOWED
from .gather cimport basis_of
from .layout cimport Form
from .merging cimport Merger, copy_record, merge_part

cdef double LN_2 = 0.6931471805599453


cdef enum:
    # Exponents of two.
    OLDEST = 1 << 20  # no row counts for less, nor would it show if it did
    FAINT = 256  # beside later rows, earlier ones this light only settle what those leave open
    FORGOTTEN = 768  # and a polynomial's basis could not hold them


cdef inline int magnitude(double value) noexcept nogil:
    cdef int exponent = -4 * OLDEST
    if value:
        frexp(value, &exponent)
    return exponent


cdef inline int usual_exponent(int size) noexcept nogil:
    """For a number of about 2^size."""
    return 0 if -100 <= size <= 100 else size // EXPONENT_STEP * EXPONENT_STEP


cdef void scale_weights(const Form* form, Moments* m, DD factor, int exponent) noexcept nogil:
    cdef DD* products = products_of(m, form.predictors + 1)
    cdef Py_ssize_t k
    exponent += m.weight_exponent
    m.weight_exponent = usual_exponent(exponent + magnitude(m.weight.hi * factor.hi))
    factor = dd_shifted(factor, exponent - m.weight_exponent)
    m.weight = dd_mul(m.weight, factor)
    for k in range(triangle(form.predictors + 1)):
        products[k] = dd_mul(products[k], factor)


cdef void age_record(const Form* form, Moments* m, DecayWeights* fade,
                     double halflives) noexcept nogil:
    if m.n == 0:
        return
    if not halflives < OLDEST + fade.exponent:
        halflives = OLDEST + fade.exponent
    cdef int whole = <int>rint(halflives), exponent = fade.exponent - whole, k
    # As 1 less a little, so that the rounding of many small steps does not add up.
    cdef DD factor = two_sum(1, expm1((whole - halflives) * LN_2))
    cdef double* roots = basis_of(form, m).roots
    scale_weights(form, m, factor, -whole)
    if form.degree:
        for k in range(form.degree + 1):
            roots[k] = ldexp(roots[k] * sqrt(ldexp(factor.hi, -(whole % 2))), -(whole // 2))
            if roots[k] < ldexp(max(roots[0], roots[1]), -FORGOTTEN // 2):
                roots[k] = 0
    fade.exponent = usual_exponent(exponent + magnitude(fade.total.hi))
    factor = dd_shifted(factor, exponent - fade.exponent)
    fade.total = dd_mul(fade.total, factor)
    fade.squares = dd_mul(dd_mul(fade.squares, factor), factor)


cdef void shift_products(const Form* form, Moments* m, const DD* shifts) noexcept nogil:
    """By a power of two for each variable, in the high halves of a merger's `gaps`."""
    cdef DD* products = products_of(m, form.predictors + 1)
    cdef Py_ssize_t i, j
    for i in range(form.predictors + 1):
        for j in range(i + 1):
            products[triangle(i) + j] = dd_shifted(
                products[triangle(i) + j], <int>(shifts[i].hi + shifts[j].hi))


cdef void follow_sizes(const Merger* merger, Moments* m, const Moments* later,
                       int lift) noexcept nogil:
    """Lowers the exponents of variables whose large values have faded, and undoes a lift.

    They follow the later rows' sizes, and not a spread that only fades.
    """
    cdef const Form* form = merger.form
    cdef const DD* products = products_of(m, form.predictors + 1)
    cdef Margin* margin
    cdef Py_ssize_t j
    cdef double spread, most
    cdef int exponent
    for j in range(form.predictors + 1):
        margin, merger.gaps[j].hi = &margins_of(m)[j], -lift // 2
        spread = sqrt(fabs(products[triangle(j) + j].hi) / m.weight.hi)
        if j < form.degree or max(fabs(margin.base), shifted(spread, -lift // 2)) >= SAFE_LOW:
            continue
        exponent = margin.exponent + max(magnitude(margin.base), magnitude(spread) - lift // 2)
        exponent = max(usual_exponent(exponent), min(margins_of(later)[j].exponent, 0))
        exponent = min(exponent, margin.exponent)
        merger.gaps[j].hi += margin.exponent - exponent
        margin[0], most = rescaled(margin, exponent), ldexp(1, exponent + FAINT)
        margin.low = dd(-most, 0) if margin.low.hi < -most else margin.low
        margin.high = dd(most, 0) if margin.high.hi > most else margin.high
    shift_products(form, m, merger.gaps)


cdef void make_constant(const Form* form, Moments* m, Py_ssize_t j) noexcept nogil:
    """A variable whose spread has faded out of float64's range; and any that still goes with it,
    which must have stopped at about the same time, and would be fitted wrongly without it."""
    cdef DD* products = products_of(m, form.predictors + 1)
    cdef Margin* margin = &margins_of(m)[j]
    cdef double norm = sqrt(max(products[triangle(j) + j].hi, ldexp(1, -1000))), shared
    cdef Py_ssize_t i, at
    if j >= form.degree:  # a polynomial's terms keep no range
        if is_constant(margin):
            return
        margin.rest = dd(margin.rest.hi if fabs(margin.rest.hi) > SAFE_LOW * SAFE_LOW else 0, 0)
        margin.base = margin.base if fabs(margin.base) > SAFE_LOW * SAFE_LOW else 0
        margin.low = margin.high = dd_shifted(dd(margin.base, margin.rest.hi), margin.exponent)
    products[triangle(j) + j] = dd(0, 0)
    for i in range(form.predictors + 1):
        at = triangle(max(i, j)) + min(i, j)
        shared, products[at] = fabs(products[at].hi), dd(0, 0)
        if shared > NEGLIGIBLE * norm * sqrt(fabs(products[triangle(i) + i].hi)):
            make_constant(form, m, i)


cdef void draw_mean(Margin* own, const Margin* to, int power, int exponent) noexcept nogil:
    """2^power times nearer to another, and in units of 2^exponent."""
    cdef int shared = shared_exponent(own, to)
    cdef Margin start = rescaled(to, shared), end = rescaled(own, shared)
    cdef DD gap = dd_shifted(mean_gap(&start, &end), shared - power - exponent)
    start, own.exponent = rescaled(to, exponent), exponent
    set_mean(own, start.base, dd_add(start.rest, gap))


cdef void draw_in(const Merger* merger, Moments* light, const Moments* heavy,
                  int power) noexcept nogil:
    """Beside heavy rows, light ones count the same if they are k times nearer and k^2 times
    heavier. That keeps vast values from setting a scale at which the later ones underflow."""
    cdef Margin* own = margins_of(light)
    cdef const Margin* to = margins_of(heavy)
    cdef Py_ssize_t size = merger.form.predictors + 1, j
    cdef bint is_vast = False
    cdef int exponent
    for j in range(size):
        is_vast |= own[j].exponent > to[j].exponent and not (is_zero(&own[j]) or is_zero(&to[j]))
    if not is_vast:
        return
    for j in range(size):
        exponent = max(own[j].exponent - power, to[j].exponent)
        merger.gaps[j].hi = own[j].exponent - power - exponent
        draw_mean(&own[j], &to[j], power, exponent)
    shift_products(merger.form, light, merger.gaps)
    light.weight_exponent += 2 * power


cdef void replace_rows(const Merger* merger, Moments* total, const Moments* part) noexcept nogil:
    """Of the earlier rows, only their count and their faults are kept."""
    cdef int64_t n = total.n + part.n
    cdef int row_flags = total.row_flags | part.row_flags
    copy_record(merger, part, total)
    total.n, total.row_flags = n, row_flags


cdef void append_part(const Merger* merger, Moments* total, DecayWeights* fade, const Moments* part,
                      const DecayWeights* part_fade) noexcept nogil:
    """Merges later rows, whose factors are on the same scale.

    One row after a long gap has no products of its own, so the faint ones are kept by a lift.
    """
    cdef const Form* form = merger.form
    cdef Py_ssize_t j
    if total.n == 0 or part.n == 0:
        fade[0] = part_fade[0] if part.n else fade[0]
        merge_part(merger, total, part)
        return
    cdef int depth = (part_fade.exponent + magnitude(part_fade.total.hi)
                      - fade.exponent - magnitude(fade.total.hi))
    cdef int excess = max(depth - FAINT, 0) // (2 * EXPONENT_STEP) * 2 * EXPONENT_STEP
    if fade.lift:
        follow_sizes(merger, total, part, fade.lift)
    fade.lift = part_fade.lift
    if not fade.lift and part.n == 1 and form.has_intercept and not form.degree:
        fade.lift = excess
    total.weight_exponent += fade.lift
    if form.degree and depth > FORGOTTEN:
        replace_rows(merger, total, part)
    else:
        if excess and not (fade.lift or form.degree):
            draw_in(merger, total, part, excess // 2)
        merge_part(merger, total, part)
    if fade.lift:
        for j in range(form.predictors + 1):
            draw_mean(&margins_of(total)[j], &margins_of(part)[j], fade.lift,
                      margins_of(total)[j].exponent)
    if not fade.lift:
        follow_sizes(merger, total, part, 0)
        for j in range(form.degree, form.predictors + 1):
            if products_of(total, form.predictors + 1)[triangle(j) + j].hi <= UNDERFLOWED:
                make_constant(form, total, j)
    cdef int exponent = max(fade.exponent, part_fade.exponent)
    cdef int ours = fade.exponent - exponent, theirs = part_fade.exponent - exponent
    fade.total = dd_add(dd_shifted(fade.total, ours), dd_shifted(part_fade.total, theirs))
    fade.squares = dd_add(dd_shifted(fade.squares, 2 * ours),
                          dd_shifted(part_fade.squares, 2 * theirs))
    fade.exponent = exponent


cdef void normalise(const Form* form, Moments* m, const DecayWeights* fade, double latest,
                    double* effective, double* unit) noexcept nogil:
    """Scales a record for solving. `latest` is the factor of a row at the time of the fit."""
    cdef DD scale = dd_div(fade.total, fade.squares)
    effective[0] = dd_mul(fade.total, scale).hi
    unit[0] = shifted(1 / (scale.hi * latest), fade.exponent - fade.lift)
    if m.n:
        scale_weights(form, m, scale, -fade.exponent)
