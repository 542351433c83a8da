/* Windows of any kind, for lines and models, with a batch of windows in each lane.

   As in roll.h, a window is a suffix of older rows plus a prefix of newer ones, and both are summed
   about a shift that depends only on its own rows. Here each window may start anywhere in the
   suffix. fr_lane_batches describes the arrays. The parameter `y` is the index of y's column, which
   comes after the ones and the predictors. */

enum { LINE_SUMS = 6 };
enum { ANY_ROWS, CLEAN_WINDOWS, CLEAN_DECAY };

/* A running sum of each product, as a base and a short subtotal. */
typedef struct {
    pair *base, *subtotal;
    vec n, faults;
} product_scan;

/* Returns double-double k of the interiors' shifts and sums. */
INLINE pair interior_pair(const fr_lane_batches *t, ptrdiff_t k)
{
    const double *field = t->interiors + (FR_INTERIOR_SHIFTS + 2 * k) * FR_MAX_LANES;
    const pair p = {v_load(field), v_load(field + FR_MAX_LANES)};
    return p;
}

/* Returns one of the interiors' first fields, or 0 if no lane has an interior. */
INLINE vec interior_field(const fr_lane_batches *t, int field)
{
    return t->interiors ? v_load(t->interiors + field * FR_MAX_LANES) : v_set(0.0);
}

/* Returns the staged value at at[k] + i in each lane k. */
INLINE pair staged_value(const fr_staged *rows, ptrdiff_t i, const ptrdiff_t *at)
{
    pair value = pair_of(v_gather(rows->hi + i, at));
    if (rows->lo)
        value.lo = v_gather(rows->lo + i, at);
    return value;
}

/* Returns where the staged values start from which column j is made. */
INLINE ptrdiff_t staged_column(const fr_staged *rows, const lane_model *m, ptrdiff_t j,
                               const ptrdiff_t y)
{
    return (m->degree ? j == y : j - 1) * rows->pitch;
}

/* Sets each lane's shifts to its interior's mean. Without an interior, it takes the first usable
   newer row or, if `from_older`, the last usable older one. Returns how many windows come before
   the first that holds the interior or that newer row. */
INLINE vec choose_shifts(const fr_lane_batches *t, int from_older, lane_model *m, const ptrdiff_t y)
{
    pair *shifts = m->shifts;
    const double *w = t->rows->w;
    const vec zero = v_set(0.0);
    const mask has_no_interior = v_equal(interior_field(t, FR_INTERIOR_N), zero);
    ptrdiff_t at[LANES];
    double unusable[LANES];
    for (int k = 0; k < LANES; k++) {
        ptrdiff_t skipped = 0, older = 1;
        while (w && skipped < t->count[k] && w[t->first[k] + skipped] == 0)
            skipped++;
        while (w && from_older && older < t->max_older && w[t->older_stop[k] - older] == 0)
            older++;
        at[k] = from_older ? t->older_stop[k] - older : t->first[k] + skipped;
        unusable[k] = (double)skipped;
    }
    for (ptrdiff_t j = 1; j <= y; j++) {
        const pair row = staged_value(t->rows, staged_column(t->rows, m, j, y), at);
        const pair mean = t->interiors ? interior_pair(t, j - 1) : row;
        shifts[j].hi = t->rules.has_intercept ? v_select(has_no_interior, row.hi, mean.hi) : zero;
        shifts[j].lo = t->rules.has_intercept ? v_select(has_no_interior, row.lo, mean.lo) : zero;
    }
    m->node = shifts[1];
    for (ptrdiff_t j = 1; j <= m->degree; j++)
        shifts[j] = pair_of(zero);
    return t->rules.has_intercept ? v_select(has_no_interior, v_load(unusable), zero) : zero;
}

/* Adds the products of the staged row at[k] + i in each lane k, and returns its weight. */
INLINE vec add_products(product_scan *scan, const fr_staged *rows, const ptrdiff_t *at, ptrdiff_t i,
                        const lane_model *m, const ptrdiff_t y, const int use_dd)
{
    const vec zero = v_set(0.0), one = v_set(1.0);
    const pair w = pair_of(rows->w ? v_gather(rows->w + i, at) : one);
    scan->n = v_add(scan->n, rows->faults ? v_select(v_equal(w.hi, zero), zero, one) : one);
    if (rows->faults)
        scan->faults = v_add(scan->faults, v_gather(rows->faults + i, at));
    set_as(scan->subtotal, sum_as(scan->subtotal[0], w, use_dd), use_dd);
    pair distance = pair_of(zero), power = distance;
    for (ptrdiff_t j = 1; j <= y; j++) {
        const ptrdiff_t index = staged_column(rows, m, j, y) + i;
        /* Powers are formed in double-double, so that each is rounded no more than any column. */
        if (j == 1 && m->degree) {
            power = distance = offset(staged_value(rows, index, at), m->node, 1, 1);
        } else if (j <= m->degree) {
            power = pair_mul(power, distance);
            power = renormalised(power.hi, power.lo);
        }
        const pair d =
            j <= m->degree ? power : offset(staged_value(rows, index, at), m->shifts[j], 1, use_dd);
        const pair wd = product_as(w, d, use_dd);
        pair *sums = scan->subtotal + TRIANGLE(j);
        set_as(m->row + j, d, use_dd);
        set_as(sums, sum_as(sums[0], wd, use_dd), use_dd);
        for (ptrdiff_t k = 1; k <= j; k++)
            set_as(sums + k, fma_as(wd, m->row[k], sums[k], use_dd), use_dd);
    }
    return w.hi;
}

/* Moves each subtotal into its base. In float64, the next subtotal starts with the rounding error
   of that addition. */
INLINE void flush_product_scan(product_scan *scan, const ptrdiff_t sums, const int use_dd)
{
    for (ptrdiff_t k = 0; k < sums; k++) {
        pair total = use_dd ? pair_add(scan->base[k], scan->subtotal[k])
                            : renormalised(scan->base[k].hi, scan->subtotal[k].hi);
        total = use_dd ? two_sum(total.hi, total.lo) : total;
        set_as(scan->base + k, total, use_dd);
        set_as(scan->subtotal + k, pair_of(use_dd ? v_set(0.0) : total.lo), use_dd);
    }
}

/* Starts the running sums from the interiors' sums, or else from 0. */
INLINE void start_products(product_scan *scan, const fr_lane_batches *t, const ptrdiff_t y,
                           const int from_interior)
{
    const vec zero = v_set(0.0);
    scan->n = from_interior ? interior_field(t, FR_INTERIOR_N) : zero;
    scan->faults = from_interior ? interior_field(t, FR_INTERIOR_FAULTS) : zero;
    for (ptrdiff_t k = 0; k < TRIANGLE(y + 1); k++) {
        scan->subtotal[k] = pair_of(zero);
        scan->base[k] = from_interior && t->interiors ? interior_pair(t, y + k) : scan->subtotal[k];
    }
}

/* Writes the running sums so far to m. */
INLINE void total_products(const product_scan *scan, lane_model *m, const ptrdiff_t sums,
                           const int use_dd)
{
    m->n = scan->n;
    m->faults = scan->faults;
    for (ptrdiff_t k = 0; k < sums; k++)
        set_as(m->sums + k, sum_as(scan->base[k], scan->subtotal[k], use_dd), use_dd);
}

/* Fills the table of suffixes. Entry h is for the interior and the last h older rows, and holds n,
   the faults and each sum. */
INLINE void scan_older(const fr_lane_batches *t, const fr_staged *rows, product_scan scan,
                       const lane_model *m, const ptrdiff_t y, const int use_dd)
{
    const ptrdiff_t sums = TRIANGLE(y + 1), max_older = t->max_older;
    vec *entry = (vec *)t->suffixes;
    ptrdiff_t at[LANES];
    for (int k = 0; k < LANES; k++)
        at[k] = t->older_stop[k];
    for (ptrdiff_t older_count = 0;; older_count++) {
        *entry++ = scan.n;
        *entry++ = scan.faults;
        for (ptrdiff_t k = 0; k < sums; k++) {
            const pair total = sum_as(scan.base[k], scan.subtotal[k], use_dd);
            *entry++ = total.hi;
            if (use_dd)
                *entry++ = total.lo;
        }
        if (older_count == max_older)
            return;
        if (older_count % SUBTOTAL_ROWS == SUBTOTAL_ROWS - 1)
            flush_product_scan(&scan, sums, use_dd);
        add_products(&scan, rows, at, -1 - older_count, m, y, use_dd);
    }
}

/* Adds to m, in each lane k, the entry at suffixes + at[k]. If `at` is NULL, every lane takes the
   first entry. */
INLINE void add_suffix(const double *suffixes, const ptrdiff_t *at, const fr_staged *rows,
                       lane_model *m, const ptrdiff_t sums, const int use_dd)
{
#define SUFFIX(k) (at ? v_gather(suffixes + (k) * LANES, at) : v_load(suffixes + (k) * LANES))
    m->n = v_add(m->n, SUFFIX(0));
    m->faults = rows->faults ? v_add(m->faults, SUFFIX(1)) : v_load(suffixes + LANES);
    for (ptrdiff_t k = 0; k < sums; k++) {
        pair sum = pair_of(SUFFIX(2 + (1 + use_dd) * k));
        if (use_dd)
            sum.lo = SUFFIX(3 + 2 * k);
        set_as(m->sums + k, sum_as(sum, m->sums[k], use_dd), use_dd);
    }
#undef SUFFIX
}

/* Returns the relative error of a window's float64 sums, as SUM_ERROR in model/float64_solver.pyx.
   Sums that are nearly all the interior's have been rounded only a few times, so theirs is less. */
INLINE vec float64_sum_error(const fr_lane_batches *t, const lane_model *m, const ptrdiff_t y)
{
    mask is_interior = t->interiors ? every_lane() : v_less(m->n, m->n);
    for (ptrdiff_t j = 0; t->interiors && j <= y; j++)
        is_interior = m_and(is_interior, v_at_most(v_mul(m->sums[TRIANGLE(j) + j].hi, v_set(0.9)),
                                                   interior_pair(t, y + TRIANGLE(j) + j).hi));
    return v_select(is_interior, v_set(6e-16), v_set(1.5e-15));
}

/* Sets the effective rows and the unit, as in model/decay.pyx, and returns what to multiply the
   sums by. */
INLINE vec decay_scale(lane_model *m, vec factors, vec squares, vec latest)
{
    const vec scale = v_div(factors, squares);
    m->effective = v_mul(factors, scale);
    m->unit = v_div(squares, v_mul(factors, latest));
    return scale;
}

/* Returns the lanes whose values are within 5e-14 of the expected ones, relatively. */
INLINE mask is_about(vec values, vec expected)
{
    return v_at_most(v_abs(v_sub(values, expected)), v_mul(expected, v_set(5e-14)));
}

/* Stores the lines' effective rows and units, and returns FR_WROTE_LOW_HALVES. If every lane that
   `is_there` has the defaults, it stores nothing and returns 0. */
INLINE int store_decay(const fr_lane_batches *t, vec factors, vec squares, vec latest,
                       mask is_there, double *results)
{
    const vec zero = v_set(0.0), unit = v_mul(latest, v_set(t->default_unit));
    const vec total = v_mul(unit, v_set(t->default_effective));
    const mask is_usual = m_and(is_about(factors, total), is_about(squares, v_mul(total, unit)));
    if (!(m_bits(is_there) & ~m_bits(is_usual)))
        return 0;
    lane_model m;
    decay_scale(&m, factors, squares, latest);
    v_store(results + FR_EFFECTIVE * t->pitch, v_select(is_usual, zero, m.effective));
    v_store(results + FR_UNIT * t->pitch, v_select(is_usual, zero, m.unit));
    return FR_WROTE_LOW_HALVES;
}

/* A window's float64 sums. They wait until their subtotal is complete, so that the divisions of
   several windows overlap. */
typedef struct {
    vec sums[LINE_SUMS], n, faults, factors, scale, inverse;
} waiting_line;

/* Solves window i of each lane as a line, and returns the flags of `solve_lanes`. */
INLINE int solve_line_lanes(const lane_model *m, vec inverse, vec factors, vec scale,
                            mask shift_is_valid, const fr_lane_batches *t, ptrdiff_t i,
                            const int use_dd)
{
    const pair *s = m->sums;
    const lane_sums sums = {s[0], s[1], s[3], s[2], s[4], s[5], m->n, m->faults, factors, scale};
    const lane_point shift = {m->shifts[1], m->shifts[2]};
    return solve_lanes(&sums, inverse, shift, shift_is_valid, &t->rules, t->results + i * LANES,
                       t->pitch, use_dd);
}

/* Solves the windows from `start` up to `stop` in float64, and returns the flags of
   `solve_lanes`. */
INLINE int solve_waiting_lines(const fr_lane_batches *t, const waiting_line *line, ptrdiff_t start,
                               ptrdiff_t stop, lane_model *m, vec unusable)
{
    vec row = v_set((double)start);
    int result_flags = 0;
    for (ptrdiff_t i = start; i < stop; i++, line++, row = v_add(row, v_set(1.0))) {
        if (i * LANES % 8 == 0) {
            UNROLLED
            for (int k = 0; k < FR_UPCOMING + 1; k++)
                prefetch_at(t->upcoming[k], i * LANES);
        }
        for (int k = 0; k < LINE_SUMS; k++)
            m->sums[k].hi = line->sums[k];
        m->n = line->n;
        m->faults = line->faults;
        const vec factors = t->rules.decays ? line->factors : m->n;
        const vec scale = t->rules.decays ? line->scale : v_set(1.0);
        result_flags |=
            solve_line_lanes(m, line->inverse, factors, scale, v_at_most(unusable, row), t, i, 0);
    }
    return result_flags;
}

/* Solves the first `count` windows of each lane, and returns the flags of `solve_lanes`. With
   `use_dd`, it replaces only those that are marked FR_RETRY. */
INLINE int scan_windows(const fr_lane_batches t, const fr_staged rows, ptrdiff_t count,
                        int from_older, product_scan scan, lane_model *m, const ptrdiff_t y,
                        const int is_line, const int use_dd)
{
    const ptrdiff_t sums = TRIANGLE(y + 1), entry_size = (2 + (1 + use_dd) * sums) * LANES;
    const vec zero = v_set(0.0), one = v_set(1.0);
    const vec unusable = choose_shifts(&t, from_older, m, y);
    vec factors = interior_field(&t, FR_INTERIOR_FACTORS);
    vec squares = interior_field(&t, FR_INTERIOR_SQUARES);
    vec row = zero;
    waiting_line waiting[SUBTOTAL_ROWS];
    ptrdiff_t at[LANES];
    double counts[LANES];
    int result_flags = 0;
    if (from_older && !m_bits(v_less(zero, unusable)))
        return FR_LEFT_TO_RETRY;
    for (int k = 0; k < LANES; k++)
        counts[k] = (double)t.count[k];
    start_products(&scan, &t, y, 1);
    if (!t.rules.decays) { /* With decay, there are no older rows before the interior. */
        scan_older(&t, &rows, scan, m, y, use_dd);
        start_products(&scan, &t, y, 0);
    }

    for (ptrdiff_t start = 0; start < count; start += SUBTOTAL_ROWS) {
        const ptrdiff_t stop = start + SUBTOTAL_ROWS < count ? start + SUBTOTAL_ROWS : count;
        for (ptrdiff_t i = start; i < stop; i++, row = v_add(row, one)) {
            double *results = t.results + i * LANES, *tags = results + FR_TAG * t.pitch;
            const vec weight = add_products(&scan, &rows, t.first, i, m, y, use_dd);
            vec factor = weight, counted = weight;
            if (t.rules.decays && rows.faults) {
                factor = v_gather(rows.factors + i, t.first);
                counted = v_select(v_equal(weight, zero), zero, factor);
            }
            factors = v_add(factors, counted);
            squares = v_fma(counted, counted, squares);
            if (use_dd && !any_to_retry(results, t.pitch))
                continue;
            total_products(&scan, m, sums, use_dd);
            if (!t.rules.decays && t.is_regular) {
                const ptrdiff_t older_count = t.max_older > i ? t.max_older - i : 0;
                add_suffix(t.suffixes + older_count * entry_size, NULL, &rows, m, sums, use_dd);
            } else if (!t.rules.decays) {
                for (int k = 0; k < LANES; k++)
                    at[k] = rows.older_count[t.first[k] + i] * entry_size + k;
                add_suffix(t.suffixes, at, &rows, m, sums, use_dd);
            }
            const mask is_there = v_less(row, v_load(counts));
            const mask shift_is_valid =
                from_older ? v_less(row, unusable) : v_at_most(unusable, row);
            m->effective = m->n = v_select(is_there, m->n, zero);

            if (is_line && !use_dd) {
                waiting_line *line = waiting + (i - start);
                for (int k = 0; k < LINE_SUMS; k++)
                    line->sums[k] = m->sums[k].hi;
                line->n = m->n;
                line->faults = m->faults;
                line->inverse = v_div(one, m->sums[0].hi);
                if (t.rules.decays) {
                    line->factors = factors;
                    line->scale = v_div(factors, squares);
                    result_flags |= store_decay(&t, factors, squares, factor, is_there, results);
                }
                continue;
            }
            for (ptrdiff_t k = 0; use_dd && k < sums; k++)
                m->sums[k] = two_sum(m->sums[k].hi, m->sums[k].lo);
            const vec scale = t.rules.decays ? decay_scale(m, factors, squares, factor) : one;
            if (is_line) {
                result_flags |= solve_line_lanes(m, v_div(one, m->sums[0].hi), factors, scale,
                                                 shift_is_valid, &t, i, 1);
                continue;
            }
            if (!use_dd)
                m->error = float64_sum_error(&t, m, y);
            for (ptrdiff_t k = 0; t.rules.decays && k < sums; k++)
                set_as(m->sums + k, product_as(m->sums[k], pair_of(scale), use_dd), use_dd);
            const mask wanted = use_dd ? v_equal(v_load(tags), RETRY_TAG) : is_there;
            result_flags |= solve_model_lanes(m, shift_is_valid, wanted, &t, i, tags, y, use_dd);
        }
        flush_product_scan(&scan, sums, use_dd);
        if (is_line && !use_dd)
            result_flags |= solve_waiting_lines(&t, waiting, start, stop, m, unusable);
    }
    return result_flags;
}

/* Runs `scan_windows` for lines, whose sums are few enough to be held in registers. `clean` rows
   have no weights of their own, missing values or low halves, and for them it is known at compile
   time whether they decay. */
INLINE int scan_lines(const fr_lane_batches *given, ptrdiff_t count, int from_older,
                      const int clean, const int use_dd)
{
    pair base[LINE_SUMS], subtotal[LINE_SUMS], sums[LINE_SUMS], shifts[3], row[3];
    const product_scan scan = {base, subtotal, v_set(0.0), v_set(0.0)};
    lane_model m = {.shifts = shifts, .sums = sums, .row = row};
    fr_lane_batches t = *given;
    fr_staged rows = *t.rows;
    if (clean) {
        t.rules.decays = clean == CLEAN_DECAY;
        rows.w = t.rules.decays ? rows.factors : NULL;
        rows.lo = rows.faults = NULL;
    }
    return scan_windows(t, rows, count, from_older, scan, &m, 2, 1, use_dd);
}

/* Runs `scan_windows` for models, with their sums in scratch memory. */
INLINE int scan_models(const fr_lane_batches *t, ptrdiff_t count, int from_older, const int use_dd)
{
    const ptrdiff_t y = t->models->predictors + 1, sums = TRIANGLE(y + 1);
    pair *pairs = (pair *)t->space, *columns = pairs + 4 * sums;
    vec *vectors = (vec *)(columns + 2 * (y + 1));
    const product_scan scan = {pairs, pairs + sums, v_set(0.0), v_set(0.0)};
    lane_model m = {.shifts = columns,
                    .sums = pairs + 2 * sums,
                    .inverse = pairs + 3 * sums,
                    .row = columns + y + 1,
                    .squares = vectors,
                    .reciprocals = vectors + y + 1,
                    .variances = vectors + 2 * (y + 1),
                    .fit = vectors + 3 * (y + 1),
                    .degree = t->models->degree};
    return scan_windows(*t, *t->rows, count, from_older, scan, &m, y, 0, use_dd);
}

/* Solves every window in float64. */
static int scan_float64(const fr_lane_batches *t)
{
    if (!t->models && (t->rows->lo || t->rows->faults))
        return scan_lines(t, t->longest, 0, ANY_ROWS, 0);
    if (!t->models)
        return t->rules.decays ? scan_lines(t, t->longest, 0, CLEAN_DECAY, 0)
                               : scan_lines(t, t->longest, 0, CLEAN_WINDOWS, 0);
    return scan_models(t, t->longest, 0, 0);
}

/* Solves again, in double-double, the windows up to the last that is marked FR_RETRY. */
static int scan_dd(const fr_lane_batches *t, int from_older)
{
    ptrdiff_t count = t->longest;
    while (!any_to_retry(t->results + (count - 1) * LANES, t->pitch))
        count--;
    return t->models ? scan_models(t, count, from_older, 1)
                     : scan_lines(t, count, from_older, ANY_ROWS, 1);
}

/* Solves every window of each lane's batch, and returns the flags of `solve_lanes`. */
static int scan_batches(const fr_lane_batches *t)
{
    int result_flags = scan_float64(t);
    for (int from_older = 0; result_flags & FR_LEFT_TO_RETRY && from_older < 2; from_older++)
        result_flags = scan_dd(t, from_older);
    return result_flags;
}

/* Returns whether the line at each output index has the tag first + index * step. */
static int has_tags(const fr_lane_batches *t, double first, double step)
{
    double starts[LANES];
    for (int k = 0; k < LANES; k++)
        starts[k] = first + (double)t->index[k] * step;
    vec wanted = v_load(starts);
    mask same = every_lane();
    for (ptrdiff_t i = 0; i < t->longest; i++, wanted = v_add(wanted, v_set(step)))
        same = m_and(same, v_equal(v_load(t->results + FR_TAG * t->pitch + i * LANES), wanted));
    return m_bits(same) == ALL_LANES;
}

/* Copies one column of results out of the lanes, each batch to its own index in `out`. */
static void store_results(const fr_lane_batches *t, const double *values, double *out)
{
    ptrdiff_t whole = t->longest;
    double *outs[LANES];
    for (int k = 0; k < LANES; k++) {
        whole = t->count[k] < whole ? t->count[k] : whole;
        outs[k] = out + t->index[k];
    }
    whole -= whole % LANES;
    for (ptrdiff_t i = 0; i < whole; i += LANES) {
        vec square[LANES];
        v_load_transposed(values + i * LANES, LANES, square);
        UNROLLED
        for (int k = 0; k < LANES; k++)
            v_store(outs[k] + i, square[k]);
    }
    for (int k = 0; k < LANES; k++)
        for (ptrdiff_t i = whole; i < t->count[k]; i++)
            outs[k][i] = values[i * LANES + k];
}
