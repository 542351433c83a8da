/* The passes over the residuals from a trial line, for the lines that are not least squares.

   A residual r is formed in double-double and then rounded, so neither an offset nor a close fit
   costs it a digit. u is x less the line's `centre`. The rows must be padded to a whole vector with
   finite values. */

typedef struct {
    vec slope, slope_lo, intercept, intercept_lo, centre;
} trial_lanes;

INLINE trial_lanes trial_in_lanes(const fr_trial_line *line)
{
    const trial_lanes lanes = {v_set(line->slope), v_set(line->slope_lo), v_set(line->intercept),
                               v_set(line->intercept_lo), v_set(line->centre)};
    return lanes;
}

/* Returns the residuals as double-doubles, whose high halves are the rounded residuals. */
INLINE pair trial_residual(const trial_lanes *line, vec x, vec y)
{
    const vec product = v_mul(line->slope, x);
    const vec rest = v_fma(line->slope_lo, x, product_error(line->slope, x, product));
    const pair s = two_sum(y, v_sub(v_set(0.0), product));
    return two_sum(v_sub(s.hi, line->intercept), v_sub(v_sub(s.lo, rest), line->intercept_lo));
}

/* Writes n residuals, or their absolute values, to `hi`. `lo` is NULL, or gets the low halves. */
static void trial_residuals(const fr_trial_line *line, const double *x, const double *y,
                            ptrdiff_t n, int is_absolute, double *hi, double *lo)
{
    const trial_lanes lanes = trial_in_lanes(line);
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const pair r = trial_residual(&lanes, v_load(x + i), v_load(y + i));
        v_store(hi + i, is_absolute ? v_abs(r.hi) : r.hi);
        if (lo)
            v_store(lo + i, r.lo);
    }
}

INLINE void clear_vectors(vec *sums, int count)
{
    UNROLLED
    for (int k = 0; k < count; k += 2)
        sums[k] = sums[k + 1] = v_set(0.0);
}

/* Adds the lanes of each of `count` sums to its total. `count` is a multiple of FR_MAX_LANES. */
static void add_stored_lanes(const double *sums, int count, double *totals)
{
    NOT_UNROLLED
    for (int k = 0; k < count; k += LANES) {
        vec lanes[LANES];
        v_load_transposed(sums + k * LANES, LANES, lanes);
        for (int half = LANES / 2; half > 0; half /= 2)
            for (int j = 0; j < half; j++)
                lanes[j] = v_add(lanes[j], lanes[j + half]);
        v_store(totals + k, v_add(v_load(totals + k), lanes[0]));
    }
}

/* Does the same for sums in registers, where a loop could not keep them if their address were
 * taken. */
INLINE void add_lanes(const vec *sums, const int count, double *totals)
{
    double stored[FR_MOST_SUMS * LANES];
    UNROLLED
    for (int k = 0; k < count; k += 2) {
        v_store(stored + k * LANES, sums[k]);
        v_store(stored + (k + 1) * LANES, sums[k + 1]);
    }
    add_stored_lanes(stored, count, totals);
}

/* Adds a weight, and its products with u and u^2, to three sums. */
INLINE void add_powers(vec *sums, vec weight, vec u)
{
    const vec product = v_mul(weight, u);
    sums[0] = v_add(sums[0], weight);
    sums[1] = v_add(sums[1], product);
    sums[2] = v_fma(product, u, sums[2]);
}

/* Adds the products of a weighted residual with 1, u and the residual, to three sums. */
INLINE void add_residual(vec *sums, vec weighted, vec u, vec r)
{
    sums[0] = v_add(sums[0], weighted);
    sums[1] = v_fma(weighted, u, sums[1]);
    sums[2] = v_fma(weighted, r, sums[2]);
}

/* Adds to fr_huber_sums. The parameters are the size above which a residual is clipped, and the two
   middle values of |r|. If nothing is clipped, these are the sums of least squares. */
static void huber_sums(const fr_residual_pass *pass, ptrdiff_t start, ptrdiff_t stop,
                       double *totals)
{
    const trial_lanes line = trial_in_lanes(&pass->line);
    const vec zero = v_set(0.0), one = v_set(1.0), cutoff = v_set(pass->parameters[0]);
    const vec lower = v_set(pass->parameters[1]), upper = v_set(pass->parameters[2]);
    vec sums[16];
    clear_vectors(sums, 16);
    for (ptrdiff_t i = start; i < stop; i += LANES) {
        const vec x = v_load(pass->x + i), u = v_sub(x, line.centre);
        const vec r = trial_residual(&line, x, v_load(pass->y + i)).hi, size = v_abs(r);
        const vec sign = v_select(v_less(r, zero), v_set(-1.0), one);
        const mask live = v_less(lane_numbers(i), v_set((double)stop));
        const mask kept = m_and(live, v_at_most(size, cutoff));
        const mask clipped = m_and(live, v_less(cutoff, size));
        const mask middle = m_and(live, m_or(v_equal(size, lower), v_equal(size, upper)));
        const vec clipped_sign = v_select(clipped, sign, zero);
        const vec middle_sign = v_select(middle, sign, zero);
        add_powers(sums, v_select(kept, one, zero), u);
        add_residual(sums + 3, v_select(kept, r, zero), u, r);
        add_powers(sums + 6, v_select(clipped, v_div(cutoff, size), zero), u);
        sums[9] = v_add(sums[9], clipped_sign);
        sums[10] = v_fma(clipped_sign, u, sums[10]);
        sums[11] = v_add(sums[11], v_abs(middle_sign));
        sums[12] = v_add(sums[12], middle_sign);
        sums[13] = v_fma(middle_sign, u, sums[13]);
    }
    add_lanes(sums, 16, totals);
}

/* Adds the changes that leaving out each row makes to Deming's slope, their squares, and the same
   two sums for the intercept. methods/deming.pyx derives the formulas and lists the parameters. */
static void jackknife_sums(const fr_residual_pass *pass, ptrdiff_t start, ptrdiff_t stop,
                           double *totals)
{
    const trial_lanes line = trial_in_lanes(&pass->line);
    const double *given = pass->parameters;
    const vec zero = v_set(0.0), one = v_set(1.0), two = v_set(2.0);
    const vec variance = v_set(given[0]), shift = v_set(given[1]), leading = v_set(given[2]);
    const vec factor = v_set(given[3]), share = v_set(given[4]);
    const vec u_mean = v_set(given[5]), x_mean = v_set(given[6]);
    vec sums[8];
    clear_vectors(sums, 8);
    for (ptrdiff_t i = start; i < stop; i += LANES) {
        const vec x = v_load(pass->x + i), u = v_sub(v_sub(x, line.centre), u_mean);
        const vec r = trial_residual(&line, x, v_load(pass->y + i)).hi;
        const vec uu = v_mul(v_mul(factor, u), u), ur = v_mul(v_mul(factor, u), r);
        const vec rr = v_mul(v_mul(factor, r), r);
        /* These are the row's own parts of P, Q and R. */
        const vec p = v_fma(line.slope, uu, ur), q = v_sub(v_mul(variance, uu), rr);
        const vec own = v_fma(variance, ur, v_mul(line.slope, rr));
        const vec a = v_sub(leading, p), b = v_sub(one, v_fma(v_mul(two, shift), p, q));
        const vec c = v_sub(v_mul(shift, v_fma(shift, p, q)), own);
        const vec root = v_sqrt(v_max(v_fma(v_mul(v_set(4.0), a), c, v_mul(b, b)), zero));
        const mask is_rising = v_less(zero, b);
        const mask live = v_less(lane_numbers(i), v_set((double)stop));
        vec slope = v_div(v_select(is_rising, v_mul(two, c), v_sub(root, b)),
                          v_select(is_rising, v_add(root, b), v_mul(two, a)));
        vec intercept =
            v_fnma(slope, v_fnma(share, u, x_mean), v_mul(share, v_sub(v_mul(shift, u), r)));
        slope = v_select(live, slope, zero);
        intercept = v_select(live, intercept, zero);
        sums[0] = v_add(sums[0], slope);
        sums[1] = v_fma(slope, slope, sums[1]);
        sums[2] = v_add(sums[2], intercept);
        sums[3] = v_fma(intercept, intercept, sums[3]);
    }
    add_lanes(sums, 8, totals);
}

/* Adds to four fr_weighted_sums, whose weights are W, W g, W h and W g^2, the last without its sums
   of u. Here 1 / W is a residual's variance, which a change d of the slope multiplies by 1 + g d +
   h d^2. The parameters are the factors by which sigma_x and sigma_y are to be multiplied. */
static void york_sums(const fr_residual_pass *pass, ptrdiff_t start, ptrdiff_t stop, double *totals)
{
    const trial_lanes line = trial_in_lanes(&pass->line);
    const vec zero = v_set(0.0), one = v_set(1.0);
    const vec x_factor = v_set(pass->parameters[0]), y_factor = v_set(pass->parameters[1]);
    const ptrdiff_t varies = pass->has_one_correlation ? 0 : -1;
    vec sums[24];
    clear_vectors(sums, 24);
    for (ptrdiff_t i = start; i < stop; i += LANES) {
        const vec x = v_load(pass->x + i), u = v_sub(x, line.centre);
        const vec r = trial_residual(&line, x, v_load(pass->y + i)).hi;
        const vec sx = v_mul(v_load(pass->sigma_x + i), x_factor);
        const vec sy = v_mul(v_load(pass->sigma_y + i), y_factor);
        const vec rho = v_load(pass->correlation + (i & varies)), along = v_mul(line.slope, sx);
        /* As a sum of squares, the variance does not cancel when the correlation is near 1. */
        const vec gap = v_fnma(rho, sy, along);
        const vec apart = v_mul(v_mul(v_sub(one, rho), v_add(one, rho)), v_mul(sy, sy));
        const mask live = v_less(lane_numbers(i), v_set((double)stop));
        const vec w = v_select(live, v_div(one, v_fma(gap, gap, apart)), zero);
        const vec g = v_mul(v_mul(sx, w), v_add(gap, gap)), h = v_mul(v_mul(sx, w), sx);
        const vec weights[3] = {w, v_mul(w, g), v_mul(w, h)};
        const vec wgg = v_mul(weights[1], g), wggr = v_mul(wgg, r);
        sums[18] = v_add(sums[18], wgg);
        sums[21] = v_add(sums[21], wggr);
        sums[23] = v_fma(wggr, r, sums[23]);
        UNROLLED
        for (int k = 0; k < 3; k++) {
            add_powers(sums + 6 * k, weights[k], u);
            add_residual(sums + 6 * k + 3, v_mul(weights[k], r), u, r);
        }
    }
    add_lanes(sums, 24, totals);
}
