# Expanding a polynomial from its Newton basis into powers of x, as it is reported.
#
# That cancels many digits and may leave float64's range on the way, so it is done in double-double
# with a separate exponent.
from libc.math cimport fabs, frexp, isfinite

from ..arith.double_double cimport DD, dd, dd_add, dd_ldexp, dd_mul, dd_neg, fast_ldexp
from ..arith.moments cimport triangle
from ..simd.kernels cimport FR_HIGHEST_DEGREE, Node
from .layout cimport RESIDUAL, SCALED, Y_SCALE, Form, slope_of


# The number value * 2^exponent, where value is 0 or within a factor of 2^300 of 1.
cdef struct ScaledDD:
    DD value
    int exponent


cdef inline ScaledDD scaled_dd(DD value, int exponent) noexcept nogil:
    """Return value * 2^exponent as a ScaledDD, moving any excess of the value into the exponent."""
    cdef int excess = 0
    if not 2.0 ** -300 < fabs(value.hi) < 2.0 ** 300 and isfinite(value.hi):
        frexp(value.hi, &excess)
    return ScaledDD(dd_ldexp(value, -excess), exponent + excess)


cdef inline ScaledDD scaled_mul(ScaledDD a, ScaledDD b) noexcept nogil:
    return scaled_dd(dd_mul(a.value, b.value), a.exponent + b.exponent)


cdef inline ScaledDD scaled_add(ScaledDD a, ScaledDD b) noexcept nogil:
    if a.value.hi == 0 or b.value.hi == 0:
        return b if a.value.hi == 0 else a
    cdef int exponent = max(a.exponent, b.exponent)
    return scaled_dd(dd_add(dd_ldexp(a.value, a.exponent - exponent),
                            dd_ldexp(b.value, b.exponent - exponent)), exponent)


cdef inline DD dd_abs(DD a) noexcept nogil:
    return dd_neg(a) if a.hi < 0 else a


cdef void expand(const Form* form, const double* x_state, const DD* terms, int degree,
                 bint as_sizes, ScaledDD* out) noexcept nogil:
    """Write the coefficients of the sum of terms[k] P(k), in powers of the reported x.

    With `as_sizes`, write what they would be if nothing cancelled.
    """
    cdef const Node* nodes = <const Node*>(x_state + form.nodes)
    cdef ScaledDD unit = scaled_dd(form.ticks[0], -<int>x_state[form.x_scale]), scale, root, rate
    cdef DD node
    cdef int j, k
    out[0] = scaled_dd(dd_abs(terms[degree]) if as_sizes else terms[degree], 0)
    for k in range(degree - 1, -1, -1):
        node, scale = dd(nodes[k].hi, nodes[k].lo), scaled_dd(dd(nodes[k].scale, 0), 0)
        root = scaled_mul(scaled_dd(dd_abs(node) if as_sizes else dd_neg(node), 0), scale)
        rate = scaled_mul(unit, scale)
        out[degree - k] = scaled_mul(out[degree - k - 1], rate)
        for j in range(degree - k - 1, 0, -1):
            out[j] = scaled_add(scaled_mul(out[j], root), scaled_mul(out[j - 1], rate))
        out[0] = scaled_add(scaled_mul(out[0], root),
                            scaled_dd(dd_abs(terms[k]) if as_sizes else terms[k], 0))


cdef void expand_directions(const Form* form, const DD* directions, double* x_state) noexcept nogil:
    """Expand a triangle of double-double directions into the x state's `power_directions`."""
    cdef ScaledDD[MAX_DIRECTIONS] expanded
    cdef const ScaledDD* entry
    cdef int j, k, exponent
    for j in range(form.degree + 1):
        expand(form, x_state, directions + triangle(j), j, False, expanded + triangle(j))
    for k in range(form.degree + 1):
        exponent = expanded[triangle(k) + k].exponent
        for j in range(k, form.degree + 1):
            entry = &expanded[triangle(j) + k]
            exponent = max(exponent, entry.exponent) if entry.value.hi else exponent
        x_state[form.power_scales + k] = exponent
        for j in range(k, form.degree + 1):
            entry = &expanded[triangle(j) + k]
            x_state[form.power_directions + triangle(j)
                    + k] = (fast_ldexp(entry.value.hi, entry.exponent - exponent))


cdef void expand_estimates(const Form* form, DD constant, const double* x_state,
                           double* y_state) noexcept nogil:
    """Expand the constant and the slopes on the basis into the y state's reported coefficients."""
    cdef DD[FR_HIGHEST_DEGREE + 1] terms
    cdef ScaledDD[FR_HIGHEST_DEGREE + 1] powers, sizes
    # true for a single fit, or an exact one.
    cdef bint seeks_zeros = form.keeps_ranges or y_state[RESIDUAL] == 0
    cdef double value
    cdef int k
    terms[0] = constant
    for k in range(form.degree):
        terms[k + 1] = slope_of(form, y_state, k)
    expand(form, x_state, terms, form.degree, False, powers)
    if seeks_zeros:
        expand(form, x_state, terms, form.degree, True, sizes)
    for k in range(form.degree + 1):
        value = powers[k].value.hi
        if (seeks_zeros and fabs(fast_ldexp(value, powers[k].exponent - sizes[k].exponent))
                < (1e-30 * sizes[k].value.hi)):
            value = 0  # all that is left is rounding
        y_state[SCALED + k] = fast_ldexp(value,
                                         powers[k].exponent - <int>x_state[form.power_scales + k])
        y_state[form.estimates + k] = fast_ldexp(value / form.ticks[1].hi,
                                                 powers[k].exponent + <int>y_state[Y_SCALE])
