/* Formulas that are applied to each row or each fit. Each takes arrays of its operands and of its
   outputs, and works on the whole vectors from `start` up to `stop`. */

#define operand(k) v_load(in[k] + i)

/* From each row's weighted residual, its leverage, the noise's standard deviation, the residual
   degrees of freedom and the number of coefficients, writes its standardised residual, its
   studentised residual and its Cook's distance. */
static void influence(const double *const *in, double *const *out, ptrdiff_t start, ptrdiff_t stop)
{
    const vec zero = v_set(0.0), one = v_set(1.0);
    for (ptrdiff_t i = start; i < stop; i += LANES) {
        const vec leverage = operand(1), df = operand(3);
        vec complement = v_sub(one, leverage);
        complement = v_select(v_less(v_set(FR_FULL_LEVERAGE), complement), complement, v_set(NAN));
        const vec standardised = v_div(operand(0), v_mul(operand(2), v_sqrt(complement)));
        const vec square = v_mul(standardised, standardised), left = v_sub(df, square);
        /* This is the residual variance without the row, divided by that with it. */
        vec ratio = v_div(v_select(v_less(left, zero), zero, left), v_sub(df, one));
        ratio = v_select(v_less(one, df), ratio, v_set(NAN));
        v_store(out[0] + i, standardised);
        v_store(out[1] + i, v_div(standardised, v_sqrt(ratio)));
        v_store(out[2] + i, v_div(v_mul(square, leverage), v_mul(complement, operand(4))));
    }
}

/* From an estimate, its standard error and a multiple of that, writes the interval's two ends. */
static void interval(const double *const *in, double *const *out, ptrdiff_t start, ptrdiff_t stop)
{
    for (ptrdiff_t i = start; i < stop; i += LANES) {
        const vec estimate = operand(0), margin = v_mul(operand(2), operand(1));
        v_store(out[0] + i, v_sub(estimate, margin));
        v_store(out[1] + i, v_add(estimate, margin));
    }
}

/* Returns tanh(atanh(r) - m) for r >= 0, where u is 1 - r^2 and g is exp(2 m) - 1. In this form it
   keeps its digits both where r rounds to 1 and where r and m are tiny. */
INLINE vec shifted_correlation(vec r, vec u, vec g)
{
    const vec twice = v_mul(v_set(2.0), v_add(v_set(1.0), r)), step = v_mul(u, g);
    const vec end = v_div(v_sub(v_mul(twice, r), step), v_add(twice, step));
    return v_select(v_less(v_set(1.0), end), v_set(1.0), end);
}

/* From r, 1 - r^2 and exp(2 m) - 1, writes the ends of Fisher's interval, tanh(atanh(r) -+ m). */
static void correlation_interval(const double *const *in, double *const *out, ptrdiff_t start,
                                 ptrdiff_t stop)
{
    const vec zero = v_set(0.0), one = v_set(1.0);
    for (ptrdiff_t i = start; i < stop; i += LANES) {
        const vec r = operand(0), u = operand(1), g = operand(2);
        vec inner = shifted_correlation(v_abs(r), u, g);
        vec outer = shifted_correlation(v_abs(r), u, v_div(v_sub(zero, g), v_add(one, g)));
        const mask is_unbounded = m_and(v_equal(g, v_set(HUGE_VAL)), v_equal(r, r));
        inner = v_select(is_unbounded, v_set(-1.0), inner);
        outer = v_select(is_unbounded, one, outer);
        const mask is_negative = v_less(r, zero);
        v_store(out[0] + i, v_select(is_negative, v_sub(zero, outer), inner));
        v_store(out[1] + i, v_select(is_negative, v_sub(zero, inner), outer));
    }
}

#undef operand
