/* Fitting one line in each vector lane: adding a row to its sums, and solving it.

   Two constant flags specialise each function. `staged` rows have weights, fault codes and low
   halves. Other rows are in the safe range, and their caller counts them. With `use_dd` the sums
   are double-double. Float64 is tried first, and a fit whose float64 sums cancel is marked
   FR_RETRY. Staging never changes a bit of a fit whose rows are all in the safe range. */

/* A float64 subtotal has this many rows before it joins a total. */
#define SUBTOTAL_ROWS 16
#define RETRY_TAG v_set(FR_TAG_BASE + FR_RETRY)

/* One line's sums in each lane, as in fr_sums, with its number of rows and the total of their fault
   codes. */
typedef struct {
    pair w, d, e, dd, de, ee;
    vec n, faults;
    vec factors,
        /* With decay: the total of the decay factors, and what the sums are multiplied by when they
           are stored. */
        scale;
} lane_sums;

typedef struct {
    pair x, y;
} lane_point;

#define EACH_CENTRED_SUM(apply)                                                                    \
    apply(d, FR_D);                                                                                \
    apply(e, FR_E);                                                                                \
    apply(dd, FR_DD);                                                                              \
    apply(de, FR_DE);                                                                              \
    apply(ee, FR_EE)

/* Returns the sums of no rows. */
INLINE lane_sums no_sums(void)
{
    const pair zero = pair_of(v_set(0.0));
    const lane_sums s = {zero, zero, zero, zero, zero, zero, zero.hi, zero.hi, zero.hi, zero.hi};
    return s;
}

/* Returns one vector of a panel's field, with its low halves. */
INLINE pair load_pair(const double *panel, int field)
{
    pair p = {v_load(panel + field * FR_PITCH), v_load(panel + (field + 1) * FR_PITCH)};
    return p;
}

INLINE void store_pair(double *panel, int field, pair p)
{
    v_store(panel + field * FR_PITCH, p.hi);
    v_store(panel + (field + 1) * FR_PITCH, p.lo);
}

/* Returns the point that one vector of a panel's fits are summed about. */
INLINE lane_point load_shift(const double *panel)
{
    lane_point shift = {load_pair(panel, FR_X), load_pair(panel, FR_Y)};
    return shift;
}

/* Returns the sums of one vector of a panel's fits, normalised. */
INLINE lane_sums load_sums(const double *panel)
{
    lane_sums s = no_sums();
#define LOAD(sum, field) s.sum = load_pair(panel, field), s.sum = two_sum(s.sum.hi, s.sum.lo)
    LOAD(w, FR_W);
    EACH_CENTRED_SUM(LOAD);
#undef LOAD
    s.n = v_load(panel + FR_N * FR_PITCH);
    s.faults = v_load(panel + FR_FAULTS * FR_PITCH);
    return s;
}

/* Returns one vector of x and of y, with their low halves if the rows are staged. */
INLINE lane_point load_point(const fr_rows *rows, ptrdiff_t at, const int staged)
{
    lane_point p = {pair_of(v_load(rows->x + at)), pair_of(v_load(rows->y + at))};
    if (staged && rows->x_lo)
        p.x.lo = v_load(rows->x_lo + at);
    if (staged && rows->y_lo)
        p.y.lo = v_load(rows->y_lo + at);
    return p;
}

INLINE lane_point select_point(mask which, lane_point yes, lane_point no)
{
    lane_point p = {{v_select(which, yes.x.hi, no.x.hi), v_select(which, yes.x.lo, no.x.lo)},
                    {v_select(which, yes.y.hi, no.y.hi), v_select(which, yes.y.lo, no.y.lo)}};
    return p;
}

/* Returns value - shift. Their low halves count only if `staged`. */
INLINE pair offset(pair value, pair shift, const int staged, const int use_dd)
{
    pair d = use_dd ? two_sum(value.hi, v_sub(v_set(-0.0), shift.hi))
                    : pair_of(v_sub(value.hi, shift.hi));
    if (staged && use_dd)
        return two_sum(d.hi, v_add(d.lo, v_sub(value.lo, shift.lo)));
    if (staged)
        d.hi = v_add(d.hi, v_sub(value.lo, shift.lo));
    return d;
}

/* Adds one row in each lane to the sums. If it is staged, its weight and fault code are at index
   `at` of `rows`. */
INLINE void add_row(lane_sums *s, lane_point row, const fr_rows *rows, ptrdiff_t at,
                    lane_point shift, const int staged, const int use_dd)
{
    const pair d = offset(row.x, shift.x, staged, use_dd),
               e = offset(row.y, shift.y, staged, use_dd);
    pair wd = d, we = e;
    if (staged) {
        const pair w = pair_of(v_load(rows->w + at));
        s->n = v_add(s->n, v_select(v_equal(w.hi, w.lo), w.lo, v_set(1.0)));
        s->faults = v_add(s->faults, v_load(rows->faults + at));
        s->w = use_dd ? pair_add(s->w, w) : pair_of(v_add(s->w.hi, w.hi));
        wd = use_dd ? pair_mul(w, d) : pair_of(v_mul(w.hi, d.hi));
        we = use_dd ? pair_mul(w, e) : pair_of(v_mul(w.hi, e.hi));
    }
    if (use_dd) {
        s->d = pair_add(s->d, wd);
        s->e = pair_add(s->e, we);
        s->dd = pair_add(s->dd, pair_mul(wd, d));
        s->de = pair_add(s->de, pair_mul(wd, e));
        s->ee = pair_add(s->ee, pair_mul(we, e));
    } else {
        s->d.hi = v_add(s->d.hi, wd.hi);
        s->e.hi = v_add(s->e.hi, we.hi);
        s->dd.hi = v_fma(wd.hi, d.hi, s->dd.hi);
        s->de.hi = v_fma(wd.hi, e.hi, s->de.hi);
        s->ee.hi = v_fma(we.hi, e.hi, s->ee.hi);
    }
}

/* One solved line in each lane. It `rounds_well` if its low halves need not be stored. */
typedef struct {
    vec column[FR_COLUMNS];
    mask accurate, rounds_well;
} lane_fit;

/* Solves the lines, and finds whether each has 12 digits in its slope and 10 in its sse. `inverse`
   is 1 / the total weight. */
INLINE lane_fit lane_line(const lane_sums *s, vec inverse, lane_point shift, const fr_rules *rules,
                          const int use_dd)
{
    const vec zero = v_set(0.0), one = v_set(1.0);
    const vec dd = s->dd.hi, ee = s->ee.hi;
    pair mx = pair_of(v_mul(s->d.hi, inverse)), my = pair_of(v_mul(s->e.hi, inverse));
    pair sxx = s->dd, sxy = s->de, syy = s->ee, slope;
    vec sse;
    if (use_dd) {
        mx = pair_div(s->d, s->w, inverse);
        my = pair_div(s->e, s->w, inverse);
        if (rules->has_intercept) {
            sxx = pair_fnma(mx, s->d, sxx);
            sxy = pair_fnma(mx, s->e, sxy);
            syy = pair_fnma(my, s->e, syy);
        }
        slope = pair_div(sxy, sxx, v_div(one, sxx.hi));
        sse = pair_fnma(slope, sxy, syy).hi;
        /* all that is left is rounding. */
        sse = v_select(v_at_most(sse, v_mul(ee, v_set(8e-31))), zero, sse);
    } else {
        if (rules->has_intercept) {
            sxx.hi = v_fnma(mx.hi, s->d.hi, dd);
            sxy.hi = v_fnma(mx.hi, s->e.hi, sxy.hi);
            syy.hi = v_fnma(my.hi, s->e.hi, ee);
        }
        slope = pair_of(v_div(sxy.hi, sxx.hi));
        sse = v_fnma(slope.hi, sxy.hi, syy.hi);
    }

    /* The sums' errors are about 1e-15 (or 1e-30) of dd, sqrt(dd ee) and ee. */
    lane_fit fit;
    const vec centring = v_set(use_dd ? 1e12 : 64),
              sse_scale = v_fma(v_mul(slope.hi, dd), slope.hi, ee);
    const mask no_df = v_at_most(s->n, v_set(1.0 + rules->has_intercept));
    mask sse_kept = v_at_most(sse_scale, v_mul(sse, v_set(use_dd ? 1e19 : 3e4)));
    fit.accurate =
        m_and(v_less(dd, v_mul(centring, sxx.hi)), v_at_most(ee, v_mul(centring, syy.hi)));
    if (use_dd) {
        sse_kept = m_or(m_or(sse_kept, no_df), v_at_most(sse_scale, v_mul(syy.hi, v_set(128.0))));
    } else {
        const vec spread = v_mul(sxx.hi, syy.hi);
        /* This is Sxx Syy (1 + 100 r^2). */
        const vec room = v_fma(v_mul(sxy.hi, v_set(100.0)), sxy.hi, spread);
        /* Below |r| = 0.09 the slope has no relative accuracy to keep. */
        const vec factor =
            v_select(v_less(room, v_mul(v_set(1.81), spread)), v_set(256.0), v_set(100.0));
        fit.accurate = m_and(fit.accurate, v_at_most(v_mul(dd, ee), v_mul(room, factor)));
    }
    fit.accurate = m_and(fit.accurate, sse_kept);

    vec *out = fit.column;
    pair x_mean, y_mean;
    if (use_dd) {
        const pair x = pair_add(shift.x, mx), y = pair_add(shift.y, my);
        const vec intercept = pair_fnma(slope, x, y).hi;
        x_mean = two_sum(x.hi, x.lo);
        y_mean = two_sum(y.hi, y.lo);
        out[FR_INTERCEPT] = v_select(v_at_most(v_abs(intercept), v_mul(v_abs(y.hi), v_set(8e-31))),
                                     zero, intercept);
    } else {
        /* This is exact if the shift is the larger part, and otherwise the low half does not
           matter. */
        x_mean = renormalised(shift.x.hi, v_add(mx.hi, shift.x.lo));
        y_mean = renormalised(shift.y.hi, v_add(my.hi, shift.y.lo));
        out[FR_INTERCEPT] = v_fnma(slope.hi, x_mean.hi, y_mean.hi);
    }
    /* Rounding moves a line by under 1e-10 of its residual standard deviation if, at the slope
       sqrt(Syy / Sxx), its means lie within 1e6 such deviations of 0. Then the pages of the low
       halves need not be touched. */
    const vec mean_size = v_fma(v_mul(x_mean.hi, x_mean.hi), syy.hi,
                                v_mul(v_fma(y_mean.hi, y_mean.hi, v_mul(syy.hi, inverse)), sxx.hi));
    const vec count = rules->decays ? s->factors : s->n;
    fit.rounds_well =
        v_at_most(v_mul(mean_size, v_max(s->w.hi, count)), v_mul(v_mul(sse, sxx.hi), v_set(1e12)));
    out[FR_X_MEAN] = x_mean.hi;
    out[FR_Y_MEAN] = y_mean.hi;
    out[FR_X_MEAN_LO] = x_mean.lo;
    out[FR_Y_MEAN_LO] = y_mean.lo;
    out[FR_SLOPE_LO] = slope.lo;
    if (!rules->has_intercept)
        out[FR_INTERCEPT] = zero;
    out[FR_SLOPE] = slope.hi;
    out[FR_SXX] = sxx.hi;
    out[FR_SSE] = v_select(no_df, zero, sse);
    out[FR_TAG] = v_fma(s->n, v_set(8.0), v_set(FR_TAG_BASE));
    out[FR_WEIGHT] = s->w.hi;
    if (rules->decays) {
        out[FR_SXX] = v_mul(out[FR_SXX], s->scale);
        out[FR_SSE] = v_mul(out[FR_SSE], s->scale);
        out[FR_WEIGHT] = v_mul(out[FR_WEIGHT], s->scale);
    }
    return fit;
}

/* Returns each lane's status. Faults and too few rows come first. Then fits that are `is_constant`
   get the status `constant`, and others that are not `fine` get FR_RETRY. */
INLINE vec lane_status(mask fine, mask is_constant, int constant, vec n, vec faults,
                       const fr_rules *rules)
{
    const vec zero = v_set(0.0);
    vec status = v_select(is_constant, v_set(constant), v_select(fine, zero, v_set(FR_RETRY)));
    status = v_select(v_less(n, v_set((double)rules->min_rows)), v_set(FR_TOO_FEW_ROWS), status);
    status = v_select(v_less(zero, faults), v_set(FR_INFINITE_VALUES), status);
    return v_select(v_at_most(v_set(FR_MISSING_FAULT), faults), v_set(FR_MISSING_VALUES), status);
}

/* Solves the lines into results[column * pitch]. With `use_dd`, it replaces only the fits that are
   marked FR_RETRY. `inverse` is 1 / the total weight, and `shift_is_valid` is set where the shift
   comes from the fit's own rows. Returns the flags FR_LEFT_TO_RETRY and FR_WROTE_LOW_HALVES. */
INLINE int solve_lanes(const lane_sums *s, vec inverse, lane_point shift, mask shift_is_valid,
                       const fr_rules *rules, double *results, ptrdiff_t pitch, const int use_dd)
{
    lane_fit fit = lane_line(s, inverse, shift, rules, use_dd);
    const vec zero = v_set(0.0), min_rows = v_set((double)rules->min_rows);
    const mask fine = m_and(m_and(fit.accurate, shift_is_valid),
                            m_and(v_equal(s->faults, zero), v_at_most(min_rows, s->n)));
    if (m_bits(fine) != ALL_LANES) {
        const vec status = lane_status(fine, m_and(shift_is_valid, v_equal(s->dd.hi, zero)),
                                       FR_CONSTANT_X, s->n, s->faults, rules);
        const vec tag = v_select(v_equal(status, v_set(FR_RETRY)), RETRY_TAG,
                                 v_add(fit.column[FR_TAG], status));
        UNROLLED
        for (int c = 0; c < FR_X_MEAN_LO; c++)
            fit.column[c] = v_select(fine, fit.column[c], v_set(NAN));
        fit.column[FR_TAG] = tag;
    } else if (!use_dd && m_bits(fit.rounds_well) == ALL_LANES) {
        UNROLLED
        for (int c = 0; c < FR_X_MEAN_LO; c++)
            v_store(results + c * pitch, fit.column[c]);
        return 0;
    }
    UNROLLED
    for (int c = FR_X_MEAN_LO; c < FR_COLUMNS; c++)
        fit.column[c] = v_select(fit.rounds_well, zero, v_select(fine, fit.column[c], zero));
    const mask wanted = v_equal(use_dd ? v_load(results + FR_TAG * pitch) : RETRY_TAG, RETRY_TAG);
    UNROLLED
    for (int c = 0; c < FR_COLUMNS; c++) {
        double *at = results + c * pitch;
        v_store(at, use_dd ? v_select(wanted, fit.column[c], v_load(at)) : fit.column[c]);
    }
    const mask left = m_and(wanted, v_equal(fit.column[FR_TAG], RETRY_TAG));
    const int wrote = use_dd || m_bits(fine) & ~m_bits(fit.rounds_well);
    return (wrote ? FR_WROTE_LOW_HALVES : 0) | (m_bits(left) ? FR_LEFT_TO_RETRY : 0);
}

/* Returns whether any of one vector of results is marked FR_RETRY. */
INLINE int any_to_retry(const double *results, ptrdiff_t pitch)
{
    return m_bits(v_equal(v_load(results + FR_TAG * pitch), RETRY_TAG));
}

/* Returns a mask in which every lane is set. */
INLINE mask every_lane(void)
{
    return v_equal(v_set(0.0), v_set(0.0));
}
