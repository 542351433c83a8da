# Moments whose rows decay exponentially with age, as in an exponentially weighted regression.
#
# Age goes into exponents, so that no pause in the data makes the moments underflow.
#
# With decay factors d, the moments are solved with their weights times sum(d) / sum(d^2). The
# factors then total the effective number of rows, and every formula for errors holds with that in
# place of n. Sums are reported times a `unit`, which gives the latest row the factor 1.
from libc.math cimport expm1, fabs, frexp, ldexp, rint, sqrt
from libc.stdint cimport int64_t

from ..arith.double_double cimport (
    DD, NEGLIGIBLE, dd, dd_add, dd_div, dd_ldexp, dd_mul, fast_ldexp, two_sum,
)
from ..arith.moments cimport (
    Marginal, Moments, is_constant, is_zero, marginals_of, mean_difference, products_of, rescaled,
    set_mean, shared_exponent, triangle,
)
from ..arith.scaling cimport EXPONENT_STEP, UNDERFLOWED, UNSCALED_LOW
from .aggregate cimport basis_of
from .layout cimport Form
from .merging cimport Merger, copy_moments, merge_part

cdef double LN_2 = 0.6931471805599453


cdef enum:
    # These are ages in half-lives, and so also exponents of two.
    MAX_AGE = 1 << 20  # no row ages further, nor would it show if it did
    # rows so much older than others only decide what those leave undetermined
    NEGLIGIBLE_AGE = 256
    MAX_POLYNOMIAL_AGE = 768  # a polynomial's basis cannot hold rows so much older


cdef inline int magnitude(double value) noexcept nogil:
    """Return a value's binary exponent, or a very negative number for 0."""
    cdef int exponent = -4 * MAX_AGE
    if value:
        frexp(value, &exponent)
    return exponent


cdef inline int rounded_exponent(int size) noexcept nogil:
    """Return the scaling exponent for a number of about 2^size, which is 0 if it needs none."""
    return 0 if -100 <= size <= 100 else size // EXPONENT_STEP * EXPONENT_STEP


cdef void scale_weights(const Form* form, Moments* m, DD factor, int exponent) noexcept nogil:
    """Multiply the weight of every row in the moments by factor * 2^exponent."""
    cdef DD* products = products_of(m, form.predictors + 1)
    cdef Py_ssize_t k
    exponent += m.weight_exponent
    m.weight_exponent = rounded_exponent(exponent + magnitude(m.weight.hi * factor.hi))
    factor = dd_ldexp(factor, exponent - m.weight_exponent)
    m.weight = dd_mul(m.weight, factor)
    for k in range(triangle(form.predictors + 1)):
        products[k] = dd_mul(products[k], factor)


cdef void age_moments(const Form* form, Moments* m, DecayWeights* decay,
                      double halflives) noexcept nogil:
    """Make every row older by so many half-lives, in the moments and in their decay weights."""
    if m.n == 0:
        return
    if not halflives < MAX_AGE + decay.exponent:
        halflives = MAX_AGE + decay.exponent
    cdef int whole = <int>rint(halflives), exponent = decay.exponent - whole, k
    # The factor is formed as 1 plus a small part, so that the rounding of many small steps does not
    # add up.
    cdef DD factor = two_sum(1, expm1((whole - halflives) * LN_2))
    cdef double* sqrt_weights = basis_of(form, m).sqrt_weights
    scale_weights(form, m, factor, -whole)
    if form.degree:
        for k in range(form.degree + 1):
            sqrt_weights[k] = ldexp(sqrt_weights[k] * sqrt(ldexp(factor.hi, -(whole % 2))),
                                    -(whole // 2))
            if sqrt_weights[k] < ldexp(max(sqrt_weights[0], sqrt_weights[1]),
                                       -MAX_POLYNOMIAL_AGE // 2):
                sqrt_weights[k] = 0
    decay.exponent = rounded_exponent(exponent + magnitude(decay.total.hi))
    factor = dd_ldexp(factor, exponent - decay.exponent)
    decay.total = dd_mul(decay.total, factor)
    decay.squares = dd_mul(dd_mul(decay.squares, factor), factor)


cdef void scale_products(const Form* form, Moments* m, const DD* exponents) noexcept nogil:
    """Multiply each product (i, j) by 2^(exponents[i].hi + exponents[j].hi).

    The exponents are double-doubles only because they borrow a merger's `deltas`.
    """
    cdef DD* products = products_of(m, form.predictors + 1)
    cdef Py_ssize_t i, j
    for i in range(form.predictors + 1):
        for j in range(i + 1):
            products[triangle(i) + j] = dd_ldexp(products[triangle(i) + j],
                                                 <int>(exponents[i].hi + exponents[j].hi))


cdef void lower_exponents(const Merger* merger, Moments* m, const Moments* later,
                          int lift) noexcept nogil:
    """Lower the exponents of variables whose large values have decayed away, and undo a `lift`.

    The exponents follow the sizes of the `later` rows, and not a spread that is only decaying.
    """
    cdef const Form* form = merger.form
    cdef const DD* products = products_of(m, form.predictors + 1)
    cdef Marginal* marginal
    cdef Py_ssize_t j
    cdef double spread, most
    cdef int exponent
    for j in range(form.predictors + 1):
        marginal, merger.deltas[j].hi = &marginals_of(m)[j], -lift // 2
        spread = sqrt(fabs(products[triangle(j) + j].hi) / m.weight.hi)
        if (j < form.degree
                or max(fabs(marginal.base), fast_ldexp(spread, -lift // 2)) >= UNSCALED_LOW):
            continue
        exponent = marginal.exponent + max(magnitude(marginal.base), magnitude(spread) - lift // 2)
        exponent = max(rounded_exponent(exponent), min(marginals_of(later)[j].exponent, 0))
        exponent = min(exponent, marginal.exponent)
        merger.deltas[j].hi += marginal.exponent - exponent
        marginal[0], most = rescaled(marginal, exponent), ldexp(1, exponent + NEGLIGIBLE_AGE)
        marginal.low = dd(-most, 0) if marginal.low.hi < -most else marginal.low
        marginal.high = dd(most, 0) if marginal.high.hi > most else marginal.high
    scale_products(form, m, merger.deltas)


cdef void make_constant(const Form* form, Moments* m, Py_ssize_t j) noexcept nogil:
    """Treat variable j as constant, since its spread has decayed out of float64's range.

    The same is done to any variable that is still correlated with it. That one must have stopped
    varying at about the same time, and would be fitted wrongly without it.
    """
    cdef DD* products = products_of(m, form.predictors + 1)
    cdef Marginal* marginal = &marginals_of(m)[j]
    cdef double norm = sqrt(max(products[triangle(j) + j].hi, ldexp(1, -1000))), shared
    cdef Py_ssize_t i, at
    if j >= form.degree:  # a polynomial's terms keep no range
        if is_constant(marginal):
            return
        marginal.rest = dd(marginal.rest.hi
                           if fabs(marginal.rest.hi) > UNSCALED_LOW * UNSCALED_LOW else 0, 0)
        marginal.base = marginal.base if fabs(marginal.base) > UNSCALED_LOW * UNSCALED_LOW else 0
        marginal.low = marginal.high = dd_ldexp(dd(marginal.base, marginal.rest.hi),
                                                marginal.exponent)
    products[triangle(j) + j] = dd(0, 0)
    for i in range(form.predictors + 1):
        at = triangle(max(i, j)) + min(i, j)
        shared, products[at] = fabs(products[at].hi), dd(0, 0)
        if shared > NEGLIGIBLE * norm * sqrt(fabs(products[triangle(i) + i].hi)):
            make_constant(form, m, i)


cdef void shrink_mean(Marginal* own, const Marginal* to, int power, int exponent) noexcept nogil:
    """Move a mean 2^power times nearer to another, and express it in units of 2^exponent."""
    cdef int shared = shared_exponent(own, to)
    cdef Marginal start = rescaled(to, shared), end = rescaled(own, shared)
    cdef DD delta = dd_ldexp(mean_difference(&start, &end), shared - power - exponent)
    start, own.exponent = rescaled(to, exponent), exponent
    set_mean(own, start.base, dd_add(start.rest, delta))


cdef void shrink_old_moments(const Merger* merger, Moments* light, const Moments* heavy,
                             int power) noexcept nogil:
    """Move very light rows 2^power times nearer to heavy ones, if their values are far larger.

    Beside heavy rows, light ones count the same if they are k times nearer and k^2 times heavier.
    That keeps vast old values from setting a scale at which the later ones underflow.
    """
    cdef Marginal* own = marginals_of(light)
    cdef const Marginal* to = marginals_of(heavy)
    cdef Py_ssize_t size = merger.form.predictors + 1, j
    cdef bint is_vast = False
    cdef int exponent
    for j in range(size):
        is_vast |= own[j].exponent > to[j].exponent and not (is_zero(&own[j]) or is_zero(&to[j]))
    if not is_vast:
        return
    for j in range(size):
        exponent = max(own[j].exponent - power, to[j].exponent)
        merger.deltas[j].hi = own[j].exponent - power - exponent
        shrink_mean(&own[j], &to[j], power, exponent)
    scale_products(merger.form, light, merger.deltas)
    light.weight_exponent += 2 * power


cdef void replace_rows(const Merger* merger, Moments* total, const Moments* part) noexcept nogil:
    """Replace `total` by `part`, keeping only the count and the row flags of the earlier rows."""
    cdef int64_t n = total.n + part.n
    cdef int row_flags = total.row_flags | part.row_flags
    copy_moments(merger, part, total)
    total.n, total.row_flags = n, row_flags


cdef void merge_later_part(const Merger* merger, Moments* total, DecayWeights* decay,
                           const Moments* part, const DecayWeights* part_decay) noexcept nogil:
    """Merge the moments of later rows into `total`. Both must have been aged to the same time.

    One row after a long pause has no centred products of its own, so the earlier rows' tiny ones
    still decide the slopes. They are kept from underflowing by the `lift`.
    """
    cdef const Form* form = merger.form
    cdef Py_ssize_t j
    if total.n == 0 or part.n == 0:
        decay[0] = part_decay[0] if part.n else decay[0]
        merge_part(merger, total, part)
        return
    cdef int depth = (part_decay.exponent + magnitude(part_decay.total.hi) - decay.exponent
                      - magnitude(decay.total.hi))
    cdef int excess = max(depth - NEGLIGIBLE_AGE, 0) // (2 * EXPONENT_STEP) * 2 * EXPONENT_STEP
    if decay.lift:
        lower_exponents(merger, total, part, decay.lift)
    decay.lift = part_decay.lift
    if not decay.lift and part.n == 1 and form.has_intercept and not form.degree:
        decay.lift = excess
    total.weight_exponent += decay.lift
    if form.degree and depth > MAX_POLYNOMIAL_AGE:
        replace_rows(merger, total, part)
    else:
        if excess and not (decay.lift or form.degree):
            shrink_old_moments(merger, total, part, excess // 2)
        merge_part(merger, total, part)
    if decay.lift:
        for j in range(form.predictors + 1):
            shrink_mean(&marginals_of(total)[j], &marginals_of(part)[j], decay.lift,
                        marginals_of(total)[j].exponent)
    if not decay.lift:
        lower_exponents(merger, total, part, 0)
        for j in range(form.degree, form.predictors + 1):
            if products_of(total, form.predictors + 1)[triangle(j) + j].hi <= UNDERFLOWED:
                make_constant(form, total, j)
    cdef int exponent = max(decay.exponent, part_decay.exponent)
    cdef int ours = decay.exponent - exponent, theirs = part_decay.exponent - exponent
    decay.total = dd_add(dd_ldexp(decay.total, ours), dd_ldexp(part_decay.total, theirs))
    decay.squares = dd_add(dd_ldexp(decay.squares, 2 * ours),
                           dd_ldexp(part_decay.squares, 2 * theirs))
    decay.exponent = exponent


cdef void normalise(const Form* form, Moments* m, const DecayWeights* decay, double latest,
                    double* effective, double* unit) noexcept nogil:
    """Scale decayed moments for solving, and write their effective rows and their unit.

    `latest` is the decay factor of a row at the time of the fit.
    """
    cdef DD scale = dd_div(decay.total, decay.squares)
    effective[0] = dd_mul(decay.total, scale).hi
    unit[0] = fast_ldexp(1 / (scale.hi * latest), decay.exponent - decay.lift)
    if m.n:
        scale_weights(form, m, scale, -decay.exponent)
