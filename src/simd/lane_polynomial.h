/* Reporting the polynomial in each vector lane in powers of x, as model/powers.pyx does for one.

   A lane's polynomial is solved in powers of x - node, where the node lies among its rows. That is
   Newton's basis with equal nodes, and with scales of 1. */

/* The directions are stored in float64, so up to this total of variance inflation factors they give
   standard errors and bands of 11 digits. */
#define MOST_POLYNOMIAL_VIF 1e9

/* Returns the lanes whose values are between 1 / limit and limit. */
INLINE mask is_moderate(vec values, double limit)
{
    return m_and(v_less(v_set(1 / limit), values), v_less(values, v_set(limit)));
}

/* Turns the coefficients of powers of x - node into those of powers of x, by Horner's rule. */
INLINE void expand_powers(pair *coefficients, ptrdiff_t degree, pair node, const int use_dd)
{
    for (ptrdiff_t done = 0; done < degree; done++)
        for (ptrdiff_t k = degree - 1; k >= done; k--)
            set_as(coefficients + k, fnma_as(node, coefficients[k + 1], coefficients[k], use_dd),
                   use_dd);
}

/* Writes the nodes to an x state, and expands its directions. `spare` has room for degree + 1
   pairs. */
INLINE void expand_lane_directions(const fr_models *to, pair node, vec *x_state, pair *spare)
{
    for (ptrdiff_t j = 0; j < to->degree; j++) {
        x_state[to->nodes + 3 * j] = node.hi;
        x_state[to->nodes + 3 * j + 1] = node.lo;
        x_state[to->nodes + 3 * j + 2] = v_set(1.0);
    }
    for (ptrdiff_t j = 0; j <= to->degree; j++) {
        double unit = 1;
        for (ptrdiff_t k = 0; k <= j; k++)
            spare[k].hi = x_state[to->directions + TRIANGLE(j) + k];
        expand_powers(spare, j, node, 0);
        for (ptrdiff_t k = 0; k <= j; k++, unit *= to->ticks[0])
            x_state[to->power_directions + TRIANGLE(j) + k] = v_mul(spare[k].hi, v_set(unit));
    }
}

/* Expands `coefficients`, which start with the constant, into the y state's reported ones. */
INLINE void expand_lane_estimates(const fr_models *to, pair node, pair *coefficients, vec *y_state)
{
    double unit = 1;
    expand_powers(coefficients, to->degree, node, 1);
    for (ptrdiff_t k = 0; k <= to->degree; k++, unit *= to->ticks[0]) {
        const vec value = v_mul(v_add(coefficients[k].hi, coefficients[k].lo), v_set(unit));
        y_state[FR_SCALED + k] = value;
        y_state[to->estimates + k] = v_div(value, v_set(to->ticks[2]));
    }
}

/* Returns the variance of the coefficient of x^k, per unit of residual variance. */
INLINE vec variance_of_power(const fr_models *to, const vec *x_state, ptrdiff_t k)
{
    vec variance = v_set(0.0);
    for (ptrdiff_t j = k; j <= to->degree; j++) {
        const vec entry = x_state[to->power_directions + TRIANGLE(j) + k];
        variance = v_fma(entry, entry, variance);
    }
    return variance;
}
