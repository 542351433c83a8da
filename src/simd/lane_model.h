/* Solving one multiple or polynomial regression in each vector lane, for windows.

   As with lines, the solve bounds its own error. A fit that might miss the promised accuracy, or
   that may have a dependent column, is marked FR_RETRY for a more careful method. */

/* The sums of one model in each lane, and the memory for solving it. Column 0 is of ones, and the
   last is y's. The functions here take the index of that last column as `y`. */
typedef struct {
    pair *shifts; /* what each column is summed about, from column 1 on */
    /* The lower triangle of products about the shifts. The factorisation replaces them with L
           below the diagonal and D on it. */
    pair *sums;
    pair *inverse; /* row j has the coefficients of column j on those before it */
    pair *row;
    /* The sums' diagonal, 1 / D, and the diagonal of the sums' inverse. */
    vec *squares, *reciprocals, *variances;
    vec *fit; /* a y state, an x state, and then the entries that wait to be stored */
    vec n, faults, effective, unit;
    /* The error of a float64 sum of products, relative to the square root of the product of the two
       sums of squares. */
    vec error;
    /* A polynomial's predictors are the powers of x - node, and their shifts are 0. */
    ptrdiff_t degree;
    pair node;
} lane_model;

/* Factorises the sums as L D L', and returns the sum of squares of y that the predictors explain.
   It eliminates each column in turn from all the later ones, in steps that do not wait for each
   other. */
INLINE vec factorise_lanes(const lane_model *m, ptrdiff_t first, const ptrdiff_t y,
                           const int use_dd)
{
    vec explained = v_set(0.0);
    for (ptrdiff_t j = 0; j <= y; j++)
        m->squares[j] = m->sums[TRIANGLE(j) + j].hi;
    for (ptrdiff_t k = first; k < y; k++) {
        const pair diagonal = m->sums[TRIANGLE(k) + k], *earlier = m->inverse + TRIANGLE(k);
        const vec reciprocal = m->reciprocals[k] = v_div(v_set(1.0), diagonal.hi);
        for (ptrdiff_t j = k + 1; j <= y; j++) {
            pair *own = m->sums + TRIANGLE(j), *inverse = m->inverse + TRIANGLE(j);
            const pair part = use_dd ? pair_div(own[k], diagonal, reciprocal)
                                     : pair_of(v_mul(own[k].hi, reciprocal));
            set_as(m->row + j, own[k], use_dd);
            set_as(inverse + k, part, use_dd);
            set_as(own + k, part, use_dd);
            for (ptrdiff_t i = k + 1; i <= j; i++)
                set_as(own + i, fnma_as(part, m->row[i], own[i], use_dd), use_dd);
            for (ptrdiff_t i = first; i < k; i++)
                set_as(inverse + i, fnma_as(part, earlier[i], inverse[i], use_dd), use_dd);
        }
        if (k)
            explained = v_fma(m->row[y].hi, m->sums[TRIANGLE(y) + k].hi, explained);
    }
    return explained;
}

/* Returns the intercept of the regression of column j on the columns before it. */
INLINE vec fitted_at_origin(const lane_model *m, ptrdiff_t j, const int use_dd)
{
    const pair *inverse = m->inverse + TRIANGLE(j);
    pair fitted = sum_as(m->shifts[j], inverse[0], use_dd);
    for (ptrdiff_t k = 1; k < j; k++)
        fitted = fnma_as(inverse[k], m->shifts[k], fitted, use_dd);
    return use_dd ? v_add(fitted.hi, fitted.lo) : fitted.hi;
}

/* Returns the mean of column j. The sums must have been factorised, with an intercept. */
INLINE pair lane_mean(const lane_model *m, ptrdiff_t j, const int use_dd)
{
    const pair step = m->sums[TRIANGLE(j)];
    const pair mean = pair_add(m->shifts[j], use_dd ? step : pair_of(step.hi));
    return two_sum(mean.hi, mean.lo);
}

/* Writes the x state, and returns the intercept's variance per unit of residual variance. It also
   sets m->variances, whose first entry is for the fitted value at the shifts. */
INLINE vec lane_x_state(const lane_model *m, const fr_models *to, int has_intercept,
                        const ptrdiff_t y, const int use_dd)
{
    const vec zero = v_set(0.0);
    vec *x_state = m->fit + to->y_state_size;
    vec about_shifts = has_intercept ? m->reciprocals[0] : zero, at_origin = about_shifts;
    x_state[FR_TOTAL_WEIGHT] = m->squares[0];
    x_state[to->directions] = v_sqrt(at_origin);
    for (ptrdiff_t j = 1; j < y; j++) {
        const pair *inverse = m->inverse + TRIANGLE(j);
        const pair centre = has_intercept ? lane_mean(m, j, use_dd) : pair_of(zero);
        const vec length = v_sqrt(m->reciprocals[j]), back = v_sub(zero, length);
        vec *direction = x_state + to->directions + TRIANGLE(j);
        x_state[to->centres + j - 1] = centre.hi;
        x_state[to->centres_lo + j - 1] = centre.lo;
        direction[0] = zero;
        if (has_intercept) {
            direction[0] = v_mul(fitted_at_origin(m, j, use_dd), back);
            at_origin = v_fma(direction[0], direction[0], at_origin);
            const vec step = v_mul(inverse[0].hi, length);
            about_shifts = v_fma(step, step, about_shifts);
        }
        for (ptrdiff_t k = 1; k < j; k++) {
            direction[k] = v_mul(inverse[k].hi, back);
            m->variances[k] = v_fma(direction[k], direction[k], m->variances[k]);
        }
        direction[j] = length;
        m->variances[j] = v_mul(length, length); /* NaN if rounding has made D negative */
    }
    m->variances[0] = about_shifts;
    return at_origin;
}

/* Returns the lanes in which a coefficient has 12 digits. `noise` times its variance is the square
   of its rounding error. */
INLINE mask has_12_digits(vec value, vec variance, vec noise)
{
    return v_at_most(v_mul(v_mul(noise, variance), v_set(1e24)), v_mul(value, value));
}

/* Writes a multiple regression's coefficients, and returns the lanes in which all have 12 digits.
   Where a fit `is_perfect`, those that are only rounding are set to 0. */
INLINE mask lane_estimates(const lane_model *m, const fr_models *to, int has_intercept, vec noise,
                           vec intercept_variance, mask is_perfect, const ptrdiff_t y,
                           const int use_dd)
{
    const vec zero = v_set(0.0), y_ticks = v_set(to->ticks[2 * (y - 1)]);
    vec *y_state = m->fit;
    mask are_large = every_lane();
    for (ptrdiff_t j = 0; j < y; j++) {
        pair value = j ? m->inverse[TRIANGLE(y) + j]
                       : pair_of(has_intercept ? fitted_at_origin(m, y, use_dd) : zero);
        const vec variance = j ? m->variances[j] : intercept_variance;
        are_large = m_and(are_large, has_12_digits(value.hi, variance, noise));
        if (use_dd) {
            const mask is_noise =
                m_and(is_perfect, v_at_most(v_mul(value.hi, value.hi), v_mul(noise, variance)));
            value.hi = v_select(is_noise, zero, value.hi);
            value.lo = v_select(is_noise, zero, value.lo);
        }
        y_state[j ? to->slopes + j - 1 : FR_SCALED] = value.hi;
        if (j)
            y_state[to->slopes_lo + j - 1] = use_dd ? value.lo : zero;
        y_state[to->estimates + j] =
            v_div(j ? v_mul(value.hi, v_set(to->ticks[2 * (j - 1)])) : value.hi, y_ticks);
    }
    return are_large;
}

/* Does the same for a polynomial, but sets none to 0, and completes its x state. It clears
   `accurate` in the lanes where the powers may have overflowed or underflowed. */
INLINE mask lane_powers(const lane_model *m, const fr_models *to, int has_intercept, vec noise,
                        mask *accurate, const ptrdiff_t y, const int use_dd)
{
    const pair *estimates = m->inverse + TRIANGLE(y);
    vec *y_state = m->fit, *x_state = m->fit + to->y_state_size;
    mask are_large = every_lane();
    expand_lane_directions(to, m->node, x_state, m->row);
    for (ptrdiff_t j = 0; j < y; j++) {
        m->row[j] = pair_set(0, 0);
        if (j || has_intercept)
            set_as(m->row + j, estimates[j], use_dd);
        if (j) {
            y_state[to->slopes + j - 1] = m->row[j].hi;
            y_state[to->slopes_lo + j - 1] = m->row[j].lo;
        }
    }
    m->row[0] = pair_add(m->shifts[y], m->row[0]);
    expand_lane_estimates(to, m->node, m->row, y_state);
    for (ptrdiff_t j = !has_intercept; j < y; j++) {
        const vec variance = variance_of_power(to, x_state, j);
        are_large = m_and(are_large, has_12_digits(y_state[FR_SCALED + j], variance, noise));
        *accurate =
            m_and(*accurate, m_and(is_moderate(m->squares[j], 1e240), is_moderate(variance, 1e90)));
    }
    return are_large;
}

/* Solves the model into m->fit, and returns the lanes in which it is accurate enough. The error
   bounds are those of model/float64_solver.pyx. */
INLINE mask lane_y_state(const lane_model *m, const fr_models *to, int has_intercept,
                         const ptrdiff_t y, const int use_dd)
{
    const vec zero = v_set(0.0), error = use_dd ? v_set(2e-30) : m->error;
    const pair *estimates = m->inverse + TRIANGLE(y);
    vec *y_state = m->fit;
    const vec explained = factorise_lanes(m, !has_intercept, y, use_dd);
    const vec intercept_variance = lane_x_state(m, to, has_intercept, y, use_dd);

    /* `rounding` is below 1 if no column can be constant or dependent to within its own
       rounding. */
    vec vif_sum = zero, squares = m->squares[y], rounding = zero;
    for (ptrdiff_t j = !has_intercept; j < y; j++) {
        vif_sum = v_fma(m->squares[j], m->variances[j], vif_sum);
        squares = v_fma(v_mul(m->squares[j], estimates[j].hi), estimates[j].hi, squares);
        if (j && !m->degree) {
            const vec size =
                v_fma(v_mul(m->shifts[j].hi, m->shifts[j].hi), m->squares[0], m->squares[j]);
            const double share = 512 * (double)y * to->epsilons[j - 1] * to->epsilons[j - 1];
            rounding = v_fma(v_mul(size, v_set(share)), m->variances[j], rounding);
        }
    }
    const vec coefficients = v_set((double)(y - !has_intercept)),
              sse_error = v_mul(v_set(use_dd ? 2e-30 : 1.5e-15), squares);
    vec sse = m->sums[TRIANGLE(y) + y].hi;
    mask accurate = v_at_most(sse_error, v_mul(sse, v_set(1e-10)));
    if (use_dd) {
        const mask no_df = v_at_most(m->n, coefficients);
        sse = v_select(m_or(no_df, v_at_most(sse, sse_error)), zero, sse);
        accurate = m_or(m_or(accurate, no_df),
                        v_at_most(squares, v_mul(v_add(explained, sse), v_set(128.0))));
    }
    accurate = m_and(m_and(accurate, v_less(rounding, v_set(1.0))),
                     v_at_most(v_mul(vif_sum, error), v_set(1e-11)));

    const vec noise = v_mul(v_mul(v_mul(vif_sum, squares), error), error);
    mask has_digits;
    if (m->degree) {
        accurate = m_and(accurate, v_at_most(vif_sum, v_set(MOST_POLYNOMIAL_VIF)));
        has_digits = lane_powers(m, to, has_intercept, noise, &accurate, y, use_dd);
    } else {
        /* A perfect fit's coefficients are as right as any method makes them, once those that are
           only rounding are set to 0. That is left to `drop_noise` where decay or weights may have
           made a real term tiny. */
        const mask is_perfect =
            m_and(m_and(v_equal(sse, zero), v_at_most(vif_sum, v_set(1000.0))),
                  v_equal(m->squares[0], use_dd && !to->effective ? m->n : v_set(-1.0)));
        has_digits = m_or(is_perfect, lane_estimates(m, to, has_intercept, noise,
                                                     intercept_variance, is_perfect, y, use_dd));
    }
    const pair mean = has_intercept ? lane_mean(m, y, use_dd)
                                    : pair_of(v_div(m->sums[TRIANGLE(y)].hi, m->squares[0]));
    y_state[FR_Y_CENTRE] = mean.hi;
    y_state[FR_Y_CENTRE_LO] = mean.lo;
    y_state[FR_EXPLAINED] = explained;
    y_state[FR_RESIDUAL] = sse;
    y_state[FR_TOTAL] = v_add(explained, sse);
    if (to->effective) {
        y_state[to->effective] = m->effective;
        y_state[to->effective + 1] = m->unit;
    }
    const vec df = v_max(v_sub(m->effective, coefficients), v_set(1.0));
    /* Without degrees of freedom, there is no standard error to measure the rounding against. */
    const mask is_noisy = m_and(v_less(coefficients, m->effective),
                                v_at_most(v_mul(v_mul(noise, v_set(1e24)), df), sse));
    return m_and(accurate, m_or(has_digits, is_noisy));
}

/* Does as `solve_lanes` does for models: solves and stores window i of the lanes that are `wanted`.
   It sets `tags` to RETRY_TAG in the lanes that need another try, and to 0 in the others. */
INLINE int solve_model_lanes(const lane_model *m, mask shift_is_valid, mask wanted,
                             const fr_lane_batches *t, ptrdiff_t i, double *tags, const ptrdiff_t y,
                             const int use_dd)
{
    const fr_models *to = t->models;
    const vec zero = v_set(0.0);
    vec *y_state = m->fit, *x_state = m->fit + to->y_state_size;
    const mask fine = m_and(shift_is_valid, lane_y_state(m, to, t->rules.has_intercept, y, use_dd));
    mask is_constant = v_equal(m->squares[1], zero);
    for (ptrdiff_t j = 2; j < y && !m->degree; j++)
        is_constant = m_or(is_constant, v_equal(m->squares[j], zero));
    const int if_constant = m->degree                ? FR_CONSTANT_X
                            : t->rules.drops_columns ? FR_RETRY
                                                     : FR_DEPENDENT_COLUMNS;
    const vec status = lane_status(fine, m_and(shift_is_valid, is_constant), if_constant, m->n,
                                   m->faults, &t->rules);
    const mask is_solved = v_equal(status, zero);
    const mask left = m_and(wanted, v_equal(status, v_set(FR_RETRY)));
    if (m_bits(is_solved) != ALL_LANES)
        for (ptrdiff_t k = 0; k < to->y_state_size + to->x_state_size; k++)
            m->fit[k] = v_select(is_solved, m->fit[k], v_set(NAN));
    y_state[FR_ROWS_USED] = m->n;
    y_state[FR_FIT_STATUS] = status;
    y_state[FR_Y_SCALE] = zero;
    for (ptrdiff_t j = 0; j < y; j++)
        x_state[FR_WEIGHT_SCALE + j] = zero;
    for (ptrdiff_t j = 0; j < y && m->degree; j++)
        x_state[to->x_scale] = x_state[to->power_scales + j] = zero;
    ptrdiff_t indices[LANES];
    for (int k = 0; k < LANES; k++)
        indices[k] = t->index[k] + i;
    /* The float64 pass takes every window in turn, so it can write them a vector at a time. */
    vec *pending = x_state + to->x_state_size;
    store_or_hold(to, y_state, x_state, indices, m_bits(wanted) & ~m_bits(left), m->variances,
                  use_dd ? NULL : pending + i % LANES);
    if (!use_dd && (i % LANES == LANES - 1 || i == t->longest - 1))
        store_pending(t, pending, i - i % LANES);
    v_store(tags, v_select(left, RETRY_TAG, zero));
    return m_bits(left) ? FR_LEFT_TO_RETRY : 0;
}
