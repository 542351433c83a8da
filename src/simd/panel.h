/* Fits that lie side by side in memory: a panel of them takes its rows a strip at a time. */

INLINE lane_point strip_point(const fr_strip *strip, ptrdiff_t row, ptrdiff_t fit, const int staged,
                              const int shared)
{
    if (staged)
        return load_point(&strip->rows, row * strip->y_step + fit, 1);
    const double *x = strip->rows.x + row * strip->x_step;
    lane_point p = {pair_of(shared ? v_set(*x) : v_load(x + fit)),
                    pair_of(v_load(strip->rows.y + row * strip->y_step + fit))};
    return p;
}

INLINE void add_to_panel(double *panel, int field, pair term, const int exact)
{
    pair total = load_pair(panel, field);
    if (exact) {
        total = pair_add(total, term);
        total = renormalised(total.hi, total.lo);
    } else {
        add_term(&total, term.hi);
    }
    store_pair(panel, field, total);
}

/* The lanes in which none of these rows has a y. */
INLINE mask empty_lanes(const fr_strip *strip, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t fit)
{
    vec least = v_set(HUGE_VAL);
    for (ptrdiff_t row = start; row < stop; row++)
        least = v_min_number(v_load(strip->rows.y + row * strip->y_step + fit), least);
    return v_equal(least, v_set(HUGE_VAL));
}

/* Of rows that are not staged, as staging would have it. A gap stands at the anchor. */
INLINE lane_sums sum_past_gaps(const fr_strip *strip, ptrdiff_t start, ptrdiff_t stop,
                               ptrdiff_t fit, mask unanchored, lane_point *anchor, const int shared,
                               const int exact)
{
    lane_sums run = no_sums();
    for (ptrdiff_t row = start; row < stop && m_bits(unanchored); row++) {
        const lane_point point = strip_point(strip, row, fit, 0, shared);
        *anchor = select_point(unanchored, point, *anchor);
        unanchored = m_and(unanchored, v_either_nan(point.y.hi, point.y.hi));
    }
    anchor->y.hi = v_unless(unanchored, anchor->y.hi);
    for (ptrdiff_t row = start; row < stop; row++) {
        const lane_point point = strip_point(strip, row, fit, 0, shared);
        const mask gap = v_either_nan(point.y.hi, point.y.hi);
        add_row(&run, select_point(gap, *anchor, point), &strip->rows, 0, *anchor, 0, exact);
        run.n = v_add(run.n, v_unless(gap, v_set(1.0)));
    }
    return run;
}

/* A fit's anchor is its first row of non-zero weight. Rows with gaps are first summed as if they
   had none, which serves where a fit has either all its rows or no row, as under a mask of land. */
INLINE void add_run(const fr_strip *strip, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t fit,
                    int has_intercept, double *panel, const int staged, const int shared,
                    const int gappy, const int exact)
{
    const vec zero = v_set(0.0), before = v_load(panel + FR_N * FR_PITCH);
    const int unanchored = has_intercept && m_bits(v_equal(before, zero));
    lane_point anchor = load_anchor(panel);
    lane_sums run = no_sums();
    if (unanchored && !staged)
        anchor =
            select_point(v_equal(before, zero), strip_point(strip, start, fit, 0, shared), anchor);
    for (ptrdiff_t row = start; row < stop; row++) {
        const lane_point point = strip_point(strip, row, fit, staged, shared);
        if (staged && unanchored)
            anchor = select_point(v_equal(v_add(before, run.n), zero), point, anchor);
        fr_prefetch((const void *)(strip->upcoming + (uintptr_t)row * strip->upcoming_row +
                                   (uintptr_t)fit * strip->upcoming_fit));
        add_row(&run, point, &strip->rows, row * strip->y_step + fit, anchor, staged, exact);
    }
    if (!staged)
        run.n = v_set((double)(stop - start));
    const mask spoiled = v_either_nan(run.e.hi, run.e.hi);
    if (gappy && m_bits(spoiled)) {
        const vec rows = run.n;
        if (!exact && m_bits(spoiled) == m_bits(empty_lanes(strip, start, stop, fit))) {
#define CLEAR(sum, field) run.sum.hi = v_unless(spoiled, run.sum.hi)
            EACH_CENTRED_SUM(CLEAR);
#undef CLEAR
            run.n = v_unless(spoiled, rows);
            anchor.y.hi = v_unless(v_either_nan(anchor.y.hi, anchor.y.hi), anchor.y.hi);
        } else {
            const mask wanted = v_equal(before, v_set(has_intercept ? 0.0 : -1.0));
            run = sum_past_gaps(strip, start, stop, fit, wanted, &anchor, shared, exact);
        }
        run.faults = v_mul(v_sub(rows, run.n), v_set(strip->fault));
    }
    if (unanchored) {
        store_pair(panel, FR_X, anchor.x);
        store_pair(panel, FR_Y, anchor.y);
    }
    if (staged || gappy) {
        double *faults = panel + FR_FAULTS * FR_PITCH;
        v_store(faults, v_add(v_load(faults), run.faults));
    }
    if (!staged)
        run.w.hi = run.n;
    v_store(panel + FR_N * FR_PITCH, v_add(before, run.n));
#define ADD(sum, field) add_to_panel(panel, field, run.sum, exact)
    ADD(w, FR_W);
    EACH_CENTRED_SUM(ADD);
#undef ADD
}

INLINE void add_strip_as(const fr_strip *given, const fr_rules *rules, double *panel,
                         const double *results, const int staged, const int shared, const int gappy,
                         const int exact)
{
    const fr_strip strip = *given;
    for (ptrdiff_t fit = 0; fit < strip.fits; fit += LANES) {
        if (exact && !any_to_retry(results + fit, FR_PITCH))
            continue;
        for (ptrdiff_t start = 0; start < strip.rows.n; start += LANE_RUN) {
            const ptrdiff_t stop =
                start + LANE_RUN < strip.rows.n ? start + LANE_RUN : strip.rows.n;
            add_run(&strip, start, stop, fit, rules->has_intercept, panel + fit, staged, shared,
                    gappy, exact);
        }
    }
}

/* Given `results`, it sums exactly, and only the fits that are marked FR_RETRY there. */
static void add_strip(const fr_strip *strip, const fr_rules *rules, double *panel,
                      const double *results)
{
    if (results && strip->rows.w)
        add_strip_as(strip, rules, panel, results, 1, 0, 0, 1);
    else if (results)
        add_strip_as(strip, rules, panel, results, 0, strip->x_is_shared, strip->has_gaps, 1);
    else if (strip->rows.w)
        add_strip_as(strip, rules, panel, NULL, 1, 0, 0, 0);
    else if (strip->has_gaps)
        add_strip_as(strip, rules, panel, NULL, 0, strip->x_is_shared, 1, 0);
    else if (strip->x_is_shared)
        add_strip_as(strip, rules, panel, NULL, 0, 1, 0, 0);
    else
        add_strip_as(strip, rules, panel, NULL, 0, 0, 0, 0);
}

/* Results have columns FR_PITCH apart. True if any fit is left to retry. */
static int solve_panel(const double *panel, ptrdiff_t fits, const fr_rules *rules, int exact,
                       double *results)
{
    int met = 0;
    for (int c = FR_X_MEAN_LO; c < FR_COLUMNS && !exact; c++)
        memset(results + c * FR_PITCH, 0, fits * sizeof(double));
    for (ptrdiff_t fit = 0; fit < fits; fit += LANES) {
        const lane_sums sums = load_sums(panel + fit);
        const lane_point anchor = load_anchor(panel + fit);
        const vec inverse = v_div(v_set(1.0), sums.w.hi);
        double *out = results + fit;
        if (!exact)
            met |= solve_lanes(&sums, inverse, anchor, every_lane(), rules, out, FR_PITCH, 0);
        else if (any_to_retry(out, FR_PITCH))
            met |= solve_lanes(&sums, inverse, anchor, every_lane(), rules, out, FR_PITCH, 1);
    }
    return met & FR_LEFT_TO_RETRY;
}
