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

/* A fit's anchor is its first row of non-zero weight. */
INLINE void add_run(const fr_strip *strip, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t fit,
                    int has_intercept, double *panel, const int staged, const int shared,
                    const int exact)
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
    if (unanchored) {
        store_pair(panel, FR_X, anchor.x);
        store_pair(panel, FR_Y, anchor.y);
    }
    if (staged) {
        double *faults = panel + FR_FAULTS * FR_PITCH;
        v_store(faults, v_add(v_load(faults), run.faults));
    } else {
        run.n = run.w.hi = v_set((double)(stop - start));
    }
    v_store(panel + FR_N * FR_PITCH, v_add(before, run.n));
#define ADD(sum, field) add_to_panel(panel, field, run.sum, exact)
    ADD(w, FR_W);
    EACH_CENTRED_SUM(ADD);
#undef ADD
}

INLINE void add_strip_as(const fr_strip *given, const fr_rules *rules, double *panel,
                         const double *results, const int staged, const int shared, const int exact)
{
    const fr_strip strip = *given;
    for (ptrdiff_t fit = 0; fit < strip.fits; fit += LANES) {
        if (exact && !any_to_retry(results + fit, FR_PITCH))
            continue;
        for (ptrdiff_t start = 0; start < strip.rows.n; start += LANE_RUN) {
            const ptrdiff_t stop =
                start + LANE_RUN < strip.rows.n ? start + LANE_RUN : strip.rows.n;
            add_run(&strip, start, stop, fit, rules->has_intercept, panel + fit, staged, shared,
                    exact);
        }
    }
}

/* Given `results`, it sums exactly, and only the fits that are marked FR_RETRY there. */
static void add_strip(const fr_strip *strip, const fr_rules *rules, double *panel,
                      const double *results)
{
    if (results && strip->rows.w)
        add_strip_as(strip, rules, panel, results, 1, 0, 1);
    else if (results)
        add_strip_as(strip, rules, panel, results, 0, strip->x_is_shared, 1);
    else if (strip->rows.w)
        add_strip_as(strip, rules, panel, NULL, 1, 0, 0);
    else if (strip->x_is_shared)
        add_strip_as(strip, rules, panel, NULL, 0, 1, 0);
    else
        add_strip_as(strip, rules, panel, NULL, 0, 0, 0);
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
