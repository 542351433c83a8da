/* Summing and solving a panel of lines that lie side by side in memory, one to a lane. The panel
   takes its rows a strip at a time. */

/* Returns one row of a strip, for the vector of fits from `fit` on. */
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

/* Adds a subtotal to one field of a vector of a panel's fits. */
INLINE void add_to_panel(double *panel, int field, pair term, const int use_dd)
{
    pair total = load_pair(panel, field);
    if (use_dd) {
        total = pair_add(total, term);
        total = renormalised(total.hi, total.lo);
    } else {
        add_term(&total, term.hi);
    }
    store_pair(panel, field, total);
}

/* Returns the lanes in which y is missing in every row from `start` up to `stop`. */
INLINE mask empty_lanes(const fr_strip *strip, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t fit)
{
    vec least = v_set(HUGE_VAL);
    for (ptrdiff_t row = start; row < stop; row++)
        least = v_min_number(v_load(strip->rows.y + row * strip->y_step + fit), least);
    return v_equal(least, v_set(HUGE_VAL));
}

/* Returns the sums of unstaged rows that have missing values, with the same bits as staging would
   give. A missing row is replaced by the shift, so it adds nothing. Lanes that `needs_shift` take
   theirs from their first row that is present. */
INLINE lane_sums sum_skipping_missing(const fr_strip *strip, ptrdiff_t start, ptrdiff_t stop,
                                      ptrdiff_t fit, mask needs_shift, lane_point *shift,
                                      const int shared, const int use_dd)
{
    lane_sums subtotal = no_sums();
    for (ptrdiff_t row = start; row < stop && m_bits(needs_shift); row++) {
        const lane_point point = strip_point(strip, row, fit, 0, shared);
        *shift = select_point(needs_shift, point, *shift);
        needs_shift = m_and(needs_shift, v_either_nan(point.y.hi, point.y.hi));
    }
    shift->y.hi = v_unless(needs_shift, shift->y.hi);
    for (ptrdiff_t row = start; row < stop; row++) {
        const lane_point point = strip_point(strip, row, fit, 0, shared);
        const mask is_missing = v_either_nan(point.y.hi, point.y.hi);
        add_row(&subtotal, select_point(is_missing, *shift, point), &strip->rows, 0, *shift, 0,
                use_dd);
        subtotal.n = v_add(subtotal.n, v_unless(is_missing, v_set(1.0)));
    }
    return subtotal;
}

/* Adds the rows from `start` up to `stop` to one vector of a panel's fits. A fit's shift is its
   first row of nonzero weight. Rows with missing values are first summed as if they had none. That
   is enough where each fit has either all its rows or none, as under a land mask. */
INLINE void add_subtotal(const fr_strip *strip, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t fit,
                         int has_intercept, double *panel, const int staged, const int shared,
                         const int has_missing, const int use_dd)
{
    const vec zero = v_set(0.0), before = v_load(panel + FR_N * FR_PITCH);
    const int needs_shift = has_intercept && m_bits(v_equal(before, zero));
    lane_point shift = load_shift(panel);
    lane_sums subtotal = no_sums();
    if (needs_shift && !staged)
        shift =
            select_point(v_equal(before, zero), strip_point(strip, start, fit, 0, shared), shift);
    for (ptrdiff_t row = start; row < stop; row++) {
        const lane_point point = strip_point(strip, row, fit, staged, shared);
        if (staged && needs_shift)
            shift = select_point(v_equal(v_add(before, subtotal.n), zero), point, shift);
        fr_prefetch((const void *)(strip->upcoming + (uintptr_t)row * strip->upcoming_row +
                                   (uintptr_t)fit * strip->upcoming_fit));
        add_row(&subtotal, point, &strip->rows, row * strip->y_step + fit, shift, staged, use_dd);
    }
    if (!staged)
        subtotal.n = v_set((double)(stop - start));
    const mask is_nan = v_either_nan(subtotal.e.hi, subtotal.e.hi);
    if (has_missing && m_bits(is_nan)) {
        const vec rows = subtotal.n;
        if (!use_dd && m_bits(is_nan) == m_bits(empty_lanes(strip, start, stop, fit))) {
#define CLEAR(sum, field) subtotal.sum.hi = v_unless(is_nan, subtotal.sum.hi)
            EACH_CENTRED_SUM(CLEAR);
#undef CLEAR
            subtotal.n = v_unless(is_nan, rows);
            shift.y.hi = v_unless(v_either_nan(shift.y.hi, shift.y.hi), shift.y.hi);
        } else {
            const mask wanted = v_equal(before, v_set(has_intercept ? 0.0 : -1.0));
            subtotal =
                sum_skipping_missing(strip, start, stop, fit, wanted, &shift, shared, use_dd);
        }
        subtotal.faults = v_mul(v_sub(rows, subtotal.n), v_set(strip->fault));
    }
    if (needs_shift) {
        store_pair(panel, FR_X, shift.x);
        store_pair(panel, FR_Y, shift.y);
    }
    if (staged || has_missing) {
        double *faults = panel + FR_FAULTS * FR_PITCH;
        v_store(faults, v_add(v_load(faults), subtotal.faults));
    }
    if (!staged)
        subtotal.w.hi = subtotal.n;
    v_store(panel + FR_N * FR_PITCH, v_add(before, subtotal.n));
#define ADD(sum, field) add_to_panel(panel, field, subtotal.sum, use_dd)
    ADD(w, FR_W);
    EACH_CENTRED_SUM(ADD);
#undef ADD
}

/* Does as `add_strip` does, for one combination of the flags. */
INLINE void add_strip_as(const fr_strip *given, const fr_rules *rules, double *panel,
                         const double *results, const int staged, const int shared,
                         const int has_missing, const int use_dd)
{
    const fr_strip strip = *given;
    for (ptrdiff_t fit = 0; fit < strip.fits; fit += LANES) {
        if (use_dd && !any_to_retry(results + fit, FR_PITCH))
            continue;
        for (ptrdiff_t start = 0; start < strip.rows.n; start += SUBTOTAL_ROWS) {
            const ptrdiff_t stop =
                start + SUBTOTAL_ROWS < strip.rows.n ? start + SUBTOTAL_ROWS : strip.rows.n;
            add_subtotal(&strip, start, stop, fit, rules->has_intercept, panel + fit, staged,
                         shared, has_missing, use_dd);
        }
    }
}

/* Adds a strip's rows to a panel. Given `results`, it sums in double-double, and only the fits that
   are marked FR_RETRY there. */
static void add_strip(const fr_strip *strip, const fr_rules *rules, double *panel,
                      const double *results)
{
    if (results && strip->rows.w)
        add_strip_as(strip, rules, panel, results, 1, 0, 0, 1);
    else if (results)
        add_strip_as(strip, rules, panel, results, 0, strip->x_is_shared, strip->has_missing, 1);
    else if (strip->rows.w)
        add_strip_as(strip, rules, panel, NULL, 1, 0, 0, 0);
    else if (strip->has_missing)
        add_strip_as(strip, rules, panel, NULL, 0, strip->x_is_shared, 1, 0);
    else if (strip->x_is_shared)
        add_strip_as(strip, rules, panel, NULL, 0, 1, 0, 0);
    else
        add_strip_as(strip, rules, panel, NULL, 0, 0, 0, 0);
}

/* Solves a panel's fits into columns that are FR_PITCH apart. Returns true if any is marked
   FR_RETRY. */
static int solve_panel(const double *panel, ptrdiff_t fits, const fr_rules *rules, int use_dd,
                       double *results)
{
    int result_flags = 0;
    for (int c = FR_X_MEAN_LO; c < FR_COLUMNS && !use_dd; c++)
        memset(results + c * FR_PITCH, 0, fits * sizeof(double));
    for (ptrdiff_t fit = 0; fit < fits; fit += LANES) {
        const lane_sums sums = load_sums(panel + fit);
        const lane_point shift = load_shift(panel + fit);
        const vec inverse = v_div(v_set(1.0), sums.w.hi);
        double *out = results + fit;
        if (!use_dd)
            result_flags |=
                solve_lanes(&sums, inverse, shift, every_lane(), rules, out, FR_PITCH, 0);
        else if (any_to_retry(out, FR_PITCH))
            result_flags |=
                solve_lanes(&sums, inverse, shift, every_lane(), rules, out, FR_PITCH, 1);
    }
    return result_flags & FR_LEFT_TO_RETRY;
}
