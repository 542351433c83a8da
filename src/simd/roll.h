/* Lines in rolling windows of a fixed number of rows, by van Herk's method.

   Each window is a suffix of older rows plus a prefix of newer ones. No row is ever subtracted, and
   both parts are summed about a point that comes from the window itself, so nothing outside a
   window can affect its result. Each lane rolls over its own range of rows. */

/* Returns a + b. The weights, counts and faults are added only if the rows are staged. */
INLINE lane_sums sum_of(lane_sums a, const lane_sums *b, const int staged, const int use_dd)
{
#define ADD(sum, field)                                                                            \
    a.sum = use_dd ? pair_add(a.sum, b->sum) : pair_of(v_add(a.sum.hi, b->sum.hi))
    EACH_CENTRED_SUM(ADD);
    if (staged) {
        ADD(w, FR_W);
        a.n = v_add(a.n, b->n);
        a.faults = v_add(a.faults, b->faults);
    }
#undef ADD
    return a;
}

/* A running sum, as a base and a short subtotal, which limits the rounding in float64. In
   double-double only the subtotal is used, and it is renormalised now and then. */
typedef struct {
    lane_sums base, subtotal;
} lane_scan;

/* Returns the sums of all the rows so far. */
INLINE lane_sums scan_total(const lane_scan *scan, const int staged, const int use_dd)
{
    return use_dd ? scan->subtotal : sum_of(scan->base, &scan->subtotal, staged, 0);
}

/* Returns a running sum that starts from these sums. */
INLINE lane_scan start_scan(lane_sums start, const int use_dd)
{
    lane_scan scan = {start, use_dd ? start : no_sums()};
    return scan;
}

/* Moves the subtotal into the base or, in double-double, renormalises it. */
INLINE void flush_scan(lane_scan *scan, const int staged, const int use_dd)
{
    lane_sums total = scan_total(scan, staged, use_dd);
#define TIDY(sum, field) total.sum = renormalised(total.sum.hi, total.sum.lo)
    if (use_dd) {
        TIDY(w, FR_W);
        EACH_CENTRED_SUM(TIDY);
    }
#undef TIDY
    *scan = start_scan(total, use_dd);
}

/* Stores or loads sums, in as few vectors as their kind needs, `pitch` apart. That is at most
   FR_X_MEAN_LO in float64, and FR_SUFFIX_VECTORS in double-double. */
INLINE void move_sums(double *stored, ptrdiff_t pitch, lane_sums *s, const int storing,
                      const int staged, const int use_dd)
{
#define MOVE(value)                                                                                \
    if (storing)                                                                                   \
        v_store(stored, value);                                                                    \
    else                                                                                           \
        value = v_load(stored);                                                                    \
    stored += pitch
#define MOVE_PAIR(sum, field)                                                                      \
    MOVE(s->sum.hi);                                                                               \
    if (use_dd) {                                                                                  \
        MOVE(s->sum.lo);                                                                           \
    }
    EACH_CENTRED_SUM(MOVE_PAIR);
    if (staged) {
        MOVE_PAIR(w, FR_W);
        MOVE(s->n);
        MOVE(s->faults);
    }
#undef MOVE_PAIR
#undef MOVE
}

/* Returns the shift, replaced in the `wanted` lanes by the first row of nonzero weight from `row`
   on, searching in steps of 1 or -1. */
INLINE lane_point find_shift(lane_point shift, mask wanted, const fr_rows *rows, ptrdiff_t first,
                             ptrdiff_t row, int step, const int staged)
{
    for (; m_bits(wanted) && 0 <= row && row < rows->n; row += step) {
        const ptrdiff_t at = first + row * LANES;
        shift = select_point(wanted, load_point(rows, at, staged), shift);
        if (!staged)
            break;
        wanted = m_and(wanted, v_equal(v_load(rows->w + at), v_set(0.0)));
    }
    return shift;
}

/* Solves the first `count` windows of one chunk, and returns the flags of `solve_lanes`. Windows
   that hold no usable row after their older ones need a call with `from_older`, which takes the
   shift from the older rows. */
INLINE int roll_chunk(const fr_windows *given, ptrdiff_t first, ptrdiff_t count, int from_older,
                      const fr_rules *given_model, double *scratch, double *results,
                      ptrdiff_t pitch, const int staged, const int use_dd)
{
    const fr_rows older = given->older, newer = given->newer;
    const fr_rules rules = *given_model;
    const vec zero = v_set(0.0), one = v_set(1.0);
    const lane_point origin = {pair_of(zero), pair_of(zero)};
    lane_sums interior = given->interior ? load_sums(given->interior) : no_sums();
    lane_point shift = given->interior ? load_shift(given->interior) : origin;
    if (rules.has_intercept) {
        const mask wanted = v_equal(interior.n, zero);
        shift = from_older ? find_shift(shift, wanted, &older, first, older.n - 1, -1, staged)
                           : find_shift(shift, wanted, &newer, first, 0, 1, staged);
    }

    /* Float64 sums are kept in the results' own memory, which spares the cache. */
    results += first;
    double *const sums = use_dd ? scratch : results;
    const ptrdiff_t step = use_dd ? FR_SUFFIX_VECTORS * LANES : LANES;
    const ptrdiff_t sum_pitch = use_dd ? LANES : pitch;

    lane_scan scan = start_scan(interior, use_dd);
    for (ptrdiff_t row = older.n - 1; row >= 0; flush_scan(&scan, staged, use_dd)) {
        for (const ptrdiff_t stop = row < SUBTOTAL_ROWS ? -1 : row - SUBTOTAL_ROWS; row > stop;
             row--) {
            const ptrdiff_t at = first + row * LANES;
            if (row < count) {
                lane_sums after = scan_total(&scan, staged, use_dd);
                move_sums(sums + row * step, sum_pitch, &after, 1, staged, use_dd);
            }
            add_row(&scan.subtotal, load_point(&older, at, staged), &older, at, shift, staged,
                    use_dd);
        }
    }
    for (ptrdiff_t row = 0; row < count && older.n == 0; row++)
        move_sums(sums + row * step, sum_pitch, &interior, 1, staged, use_dd);

    vec unusable = zero; /* how many of the newer rows come before the first usable one */
    scan = start_scan(no_sums(), use_dd);
    for (ptrdiff_t row = 0; row < count; flush_scan(&scan, staged, use_dd)) {
        const ptrdiff_t stop = row + SUBTOTAL_ROWS < count ? row + SUBTOTAL_ROWS : count;
        for (; row < stop; row++) {
            const ptrdiff_t at = first + row * LANES;
            add_row(&scan.subtotal, load_point(&newer, at, staged), &newer, at, shift, staged,
                    use_dd);
            const lane_sums prefix = scan_total(&scan, staged, use_dd);
            lane_sums window = interior;
            move_sums(sums + row * step, sum_pitch, &window, 0, staged, use_dd);
            window = sum_of(window, &prefix, staged, use_dd);
            move_sums(sums + row * step, sum_pitch, &window, 1, staged, use_dd);
            if (staged)
                unusable = v_add(unusable, v_select(v_equal(prefix.n, zero), one, zero));
        }
    }

    /* Solving has a loop of its own, so that the divisions of several windows overlap. */
    int result_flags = 0;
    lane_sums window = interior;
    vec inverse = zero;
    unusable = v_select(v_equal(interior.n, zero), unusable, zero);
    for (ptrdiff_t row = 0; row < count; row++) {
        mask shift_is_valid = every_lane();
        if (!use_dd && (first + row * LANES) % 8 == 0) {
            UNROLLED
            for (int k = 0; k < FR_UPCOMING; k++)
                prefetch_at(given->upcoming[k], first + row * LANES);
        }
        if (!staged && (row == 0 || older.n == 0)) {
            const vec rows = v_set((double)(older.n ? older.n : row + 1));
            window.n = v_add(interior.n, rows);
            window.w.hi = v_add(interior.w.hi, rows); /* whole numbers: no row has a weight */
            inverse = v_div(one, window.w.hi);
        }
        if (use_dd && !any_to_retry(results + row * LANES, pitch))
            continue;
        move_sums(sums + row * step, sum_pitch, &window, 0, staged, use_dd);
        if (staged)
            inverse = v_div(one, window.w.hi);
        if (staged && rules.has_intercept)
            shift_is_valid = from_older ? v_less(v_set((double)row), unusable)
                                        : v_at_most(unusable, v_set((double)row));
        result_flags |= solve_lanes(&window, inverse, shift, shift_is_valid, &rules,
                                    results + row * LANES, pitch, use_dd);
    }
    return result_flags;
}

/* Solves again, in double-double, a chunk's windows up to the last that is marked FR_RETRY. */
static int roll_dd(const fr_windows *windows, ptrdiff_t first, int from_older,
                   const fr_rules *rules, double *scratch, double *results, ptrdiff_t pitch)
{
    ptrdiff_t count = windows->newer.n;
    while (!any_to_retry(results + first + (count - 1) * LANES, pitch))
        count--;
    if (windows->newer.w)
        return roll_chunk(windows, first, count, from_older, rules, scratch, results, pitch, 1, 1);
    return roll_chunk(windows, first, count, 0, rules, scratch, results, pitch, 0, 1);
}

/* Solves every window of the chunks, and returns the flags of `solve_lanes`. The results are
   interleaved like the rows, with columns `pitch` apart. `scratch` holds FR_SUFFIX_VECTORS vectors
   for each window of a chunk. */
static int roll(const fr_windows *windows, const fr_rules *rules, double *scratch, double *results,
                ptrdiff_t pitch)
{
    const ptrdiff_t count = windows->newer.n;
    const int staged = windows->newer.w != NULL;
    int all_result_flags = 0;
    for (ptrdiff_t first = 0; first < windows->chunks * count * LANES; first += count * LANES) {
        int result_flags =
            staged ? roll_chunk(windows, first, count, 0, rules, scratch, results, pitch, 1, 0)
                   : roll_chunk(windows, first, count, 0, rules, scratch, results, pitch, 0, 0);
        for (int from_older = 0; result_flags & FR_LEFT_TO_RETRY && from_older <= staged;
             from_older++)
            result_flags = roll_dd(windows, first, from_older, rules, scratch, results, pitch);
        all_result_flags |= result_flags;
    }
    return all_result_flags;
}
