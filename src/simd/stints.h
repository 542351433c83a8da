/* Windows of any kind, for lines and multiple regressions: a stint of them in each lane.

   As in roll.h, a window is a suffix of older rows plus a prefix of newer ones, both summed about a
   point that only its own rows have a say in. Here each window may start anywhere in the suffix. */

enum { LINE_SUMS = 6 };

/* A running sum in two levels, for each product. */
typedef struct {
    pair *base, *run;
    vec n, faults;
} product_scan;

INLINE pair middle_pair(const fr_stints *t, ptrdiff_t k)
{
    const double *field = t->middles + (FR_MIDDLE_ANCHORS + 2 * k) * FR_MOST_LANES;
    const pair p = {v_load(field), v_load(field + FR_MOST_LANES)};
    return p;
}

INLINE vec middle_field(const fr_stints *t, int field)
{
    return t->middles ? v_load(t->middles + field * FR_MOST_LANES) : v_set(0.0);
}

INLINE pair staged_value(const fr_staged *rows, ptrdiff_t i, const ptrdiff_t *at)
{
    pair value = pair_of(v_gather(rows->hi + i, at));
    if (rows->lo)
        value.lo = v_gather(rows->lo + i, at);
    return value;
}

/* The middle's mean; else the first usable newer row or, `from_older`, the last older one. Returns
   how many windows come before the first that holds the middle or that newer row. */
INLINE vec choose_anchors(const fr_stints *t, int from_older, pair *anchors, const ptrdiff_t y)
{
    const double *w = t->rows->w;
    const vec zero = v_set(0.0);
    const mask has_no_middle = v_equal(middle_field(t, FR_MIDDLE_N), zero);
    ptrdiff_t at[LANES];
    double unusable[LANES];
    for (int k = 0; k < LANES; k++) {
        ptrdiff_t skipped = 0, older = 1;
        while (w && skipped < t->count[k] && w[t->first[k] + skipped] == 0)
            skipped++;
        while (w && from_older && older < t->most_held && w[t->older_stop[k] - older] == 0)
            older++;
        at[k] = from_older ? t->older_stop[k] - older : t->first[k] + skipped;
        unusable[k] = (double)skipped;
    }
    for (ptrdiff_t j = 1; j <= y; j++) {
        const pair row = staged_value(t->rows, (j - 1) * t->rows->pitch, at);
        const pair mean = t->middles ? middle_pair(t, j - 1) : row;
        anchors[j].hi = t->rules.has_intercept ? v_select(has_no_middle, row.hi, mean.hi) : zero;
        anchors[j].lo = t->rules.has_intercept ? v_select(has_no_middle, row.lo, mean.lo) : zero;
    }
    return t->rules.has_intercept ? v_select(has_no_middle, v_load(unusable), zero) : zero;
}

/* Adds row at[k] + i in lane k, and returns 1 where it counts. */
INLINE vec add_products(product_scan *scan, const fr_staged *rows, const ptrdiff_t *at, ptrdiff_t i,
                        const lane_model *m, const ptrdiff_t y, const int exact)
{
    const vec zero = v_set(0.0), one = v_set(1.0);
    const pair w = pair_of(rows->w ? v_gather(rows->w + i, at) : one);
    const vec counts = rows->faults ? v_select(v_equal(w.hi, zero), zero, one) : one;
    if (rows->faults)
        scan->faults = v_add(scan->faults, v_gather(rows->faults + i, at));
    scan->n = v_add(scan->n, counts);
    set_as(scan->run, sum_as(scan->run[0], w, exact), exact);
    for (ptrdiff_t j = 1; j <= y; j++) {
        const pair value = staged_value(rows, (j - 1) * rows->pitch + i, at);
        const pair d = offset(value, m->anchors[j], 1, exact), wd = product_as(w, d, exact);
        pair *sums = scan->run + TRIANGLE(j);
        set_as(m->row + j, d, exact);
        set_as(sums, sum_as(sums[0], wd, exact), exact);
        for (ptrdiff_t k = 1; k <= j; k++)
            set_as(sums + k, fma_as(wd, m->row[k], sums[k], exact), exact);
    }
    return counts;
}

INLINE void end_product_run(product_scan *scan, const ptrdiff_t sums, const int exact)
{
    for (ptrdiff_t k = 0; k < sums; k++) {
        const pair total = sum_as(scan->base[k], scan->run[k], exact);
        set_as(scan->base + k, exact ? two_sum(total.hi, total.lo) : total, exact);
        set_as(scan->run + k, pair_of(v_set(0.0)), exact);
    }
}

/* Entry h of the table is the middle and the last h older rows: n, the faults, and each sum. */
INLINE void scan_older(const fr_stints *t, const fr_staged *rows, product_scan scan,
                       const lane_model *m, const ptrdiff_t y, const int exact)
{
    const ptrdiff_t sums = TRIANGLE(y + 1), most_held = t->most_held;
    vec *entry = (vec *)t->suffixes;
    ptrdiff_t at[LANES];
    for (int k = 0; k < LANES; k++)
        at[k] = t->older_stop[k];
    scan.n = middle_field(t, FR_MIDDLE_N);
    scan.faults = middle_field(t, FR_MIDDLE_FAULTS);
    for (ptrdiff_t k = 0; k < sums; k++) {
        scan.run[k] = pair_of(v_set(0.0));
        scan.base[k] = t->middles ? middle_pair(t, y + k) : scan.run[k];
    }
    for (ptrdiff_t held = 0;; held++) {
        *entry++ = scan.n;
        *entry++ = scan.faults;
        for (ptrdiff_t k = 0; k < sums; k++) {
            const pair total = sum_as(scan.base[k], scan.run[k], exact);
            *entry++ = total.hi;
            if (exact)
                *entry++ = total.lo;
        }
        if (held == most_held)
            return;
        if (held % LANE_RUN == LANE_RUN - 1)
            end_product_run(&scan, sums, exact);
        add_products(&scan, rows, at, -1 - held, m, y, exact);
    }
}

/* The sums of the window that ends at newer row i, into the model's. */
INLINE void join_window(const fr_stints *t, const ptrdiff_t *first, ptrdiff_t i,
                        const product_scan *scan, lane_model *m, const ptrdiff_t y, const int exact)
{
    const ptrdiff_t sums = TRIANGLE(y + 1), entry_size = (2 + (1 + exact) * sums) * LANES;
    const double *suffixes = t->suffixes;
    ptrdiff_t at[LANES];
    for (int k = 0; k < LANES; k++)
        at[k] = t->rows->held[first[k] + i] * entry_size + k;
    m->n = v_add(scan->n, v_gather(suffixes, at));
    m->faults = v_add(scan->faults, v_gather(suffixes + LANES, at));
    for (ptrdiff_t k = 0; k < sums; k++) {
        const double *entry = suffixes + (2 + (1 + exact) * k) * LANES;
        pair sum = pair_of(v_gather(entry, at));
        if (exact)
            sum.lo = v_gather(entry + LANES, at);
        sum = sum_as(sum, sum_as(scan->base[k], scan->run[k], exact), exact);
        set_as(m->sums + k, exact ? two_sum(sum.hi, sum.lo) : sum, exact);
    }
}

INLINE int solve_line_lanes(const lane_model *m, mask anchored, const fr_rules *rules,
                            double *results, ptrdiff_t pitch, const int exact)
{
    const pair *s = m->sums;
    const lane_sums sums = {s[0], s[1], s[3], s[2], s[4], s[5], m->n, m->faults};
    const lane_point anchor = {m->anchors[1], m->anchors[2]};
    return solve_lanes(&sums, v_div(v_set(1.0), s[0].hi), anchor, anchored, rules, results, pitch,
                       exact);
}

/* The first `count` windows of each lane. An exact scan replaces only those marked FR_RETRY. */
INLINE int scan_windows(const fr_stints *t, ptrdiff_t count, int from_older, product_scan scan,
                        lane_model *m, const ptrdiff_t y, const int is_line, const int exact)
{
    const fr_staged rows = *t->rows;
    const fr_rules rules = t->rules;
    const ptrdiff_t sums = TRIANGLE(y + 1), pitch = t->pitch;
    const vec zero = v_set(0.0), unusable = choose_anchors(t, from_older, m->anchors, y);
    vec factors = middle_field(t, FR_MIDDLE_FACTORS), squares = middle_field(t, FR_MIDDLE_SQUARES);
    ptrdiff_t first[LANES], places[LANES];
    double counts[LANES];
    int met = 0;
    if (from_older && !m_bits(v_less(zero, unusable)))
        return FR_LEFT_TO_RETRY;
    for (int k = 0; k < LANES; k++) {
        first[k] = t->first[k];
        counts[k] = (double)t->count[k];
    }
    scan_older(t, &rows, scan, m, y, exact);
    scan.n = scan.faults = zero;
    for (ptrdiff_t k = 0; k < sums; k++)
        scan.base[k] = scan.run[k] = pair_of(zero);

    for (ptrdiff_t i = 0; i < count; i++) {
        double *results = t->results + i * LANES;
        if (i % LANE_RUN == LANE_RUN - 1)
            end_product_run(&scan, sums, exact);
        const vec counted = add_products(&scan, &rows, first, i, m, y, exact);
        const vec factor = rows.factors ? v_gather(rows.factors + i, first) : zero;
        factors = v_fma(factor, counted, factors);
        squares = v_fma(v_mul(factor, factor), counted, squares);
        if (exact && !any_to_retry(results, pitch))
            continue;
        const vec row = v_set((double)i);
        const mask is_there = v_less(row, v_load(counts));
        const mask anchored = from_older ? v_less(row, unusable) : v_at_most(unusable, row);
        join_window(t, first, i, &scan, m, y, exact);
        m->effective = m->n = v_select(is_there, m->n, zero);
        if (rows.factors) {
            const pair scale = pair_of(v_div(factors, squares));
            for (ptrdiff_t k = 0; k < sums; k++)
                set_as(m->sums + k, product_as(m->sums[k], scale, exact), exact);
            m->effective = v_mul(factors, scale.hi);
            m->unit = v_div(squares, v_mul(factors, factor));
        }
        if (is_line && rows.factors && !exact) {
            v_store(results + FR_EFFECTIVE * pitch, m->effective);
            v_store(results + FR_UNIT * pitch, m->unit);
        }
        if (is_line) {
            met |= solve_line_lanes(m, anchored, &rules, results, pitch, exact);
            continue;
        }
        double *tags = results + FR_TAG * pitch;
        for (int k = 0; k < LANES; k++)
            places[k] = rows.places ? (ptrdiff_t)rows.places[first[k] + i] : t->place[k] + i;
        met |= solve_model_lanes(m, anchored, exact ? v_equal(v_load(tags), RETRY_TAG) : is_there,
                                 t, places, tags, y, exact);
    }
    return met;
}

/* A line's sums are few enough to be held in registers. */
INLINE int scan_lines(const fr_stints *t, ptrdiff_t count, int from_older, const int exact)
{
    pair base[LINE_SUMS], run[LINE_SUMS], sums[LINE_SUMS], anchors[3], row[3];
    const product_scan scan = {base, run, v_set(0.0), v_set(0.0)};
    lane_model m = {.anchors = anchors, .sums = sums, .row = row};
    return scan_windows(t, count, from_older, scan, &m, 2, 1, exact);
}

INLINE int scan_models(const fr_stints *t, ptrdiff_t count, int from_older, const ptrdiff_t y,
                       const int exact)
{
    const ptrdiff_t sums = TRIANGLE(y + 1);
    pair *pairs = (pair *)t->space, *columns = pairs + 4 * sums;
    vec *vectors = (vec *)(columns + 2 * (y + 1));
    const product_scan scan = {pairs, pairs + sums, v_set(0.0), v_set(0.0)};
    lane_model m = {.anchors = columns,
                    .sums = pairs + 2 * sums,
                    .inverse = pairs + 3 * sums,
                    .row = columns + y + 1,
                    .squares = vectors,
                    .reciprocals = vectors + y + 1,
                    .variances = vectors + 2 * (y + 1),
                    .fit = vectors + 3 * (y + 1)};
    return scan_windows(t, count, from_older, scan, &m, y, 0, exact);
}

static int scan_exactly(const fr_stints *t, int from_older)
{
    ptrdiff_t count = t->longest;
    while (!any_to_retry(t->results + (count - 1) * LANES, t->pitch))
        count--;
    return t->models ? scan_models(t, count, from_older, t->rows->variables, 1)
                     : scan_lines(t, count, from_older, 1);
}

/* Returns what `solve_lanes` does. */
static int scan_stints(const fr_stints *t)
{
    int met = t->models ? scan_models(t, t->longest, 0, t->rows->variables, 0)
                        : scan_lines(t, t->longest, 0, 0);
    for (int from_older = 0; met & FR_LEFT_TO_RETRY && from_older < 2; from_older++)
        met = scan_exactly(t, from_older);
    return met;
}

/* Copies a column of results out of the lanes, each to its place. */
static void deal(const fr_stints *t, const double *values, double *out)
{
    const int64_t *places = t->rows->places;
    ptrdiff_t whole = places ? 0 : t->longest;
    double *outs[LANES];
    for (int k = 0; k < LANES; k++) {
        whole = t->count[k] < whole ? t->count[k] : whole;
        outs[k] = out + t->place[k];
    }
    whole -= whole % LANES;
    for (ptrdiff_t i = 0; i < whole; i += LANES) {
        vec square[LANES];
        v_load_transposed(values + i * LANES, LANES, square);
        UNROLLED
        for (int k = 0; k < LANES; k++)
            v_store(outs[k] + i, square[k]);
    }
    for (int k = 0; k < LANES; k++) {
        const ptrdiff_t count = t->count[k], first = t->first[k];
        for (ptrdiff_t i = whole; i < count; i++)
            *(places ? out + places[first + i] : outs[k] + i) = values[i * LANES + k];
    }
}
