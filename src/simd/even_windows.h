/* Windows of evenly spaced rows, in which a fit's derivatives are fixed linear functions of y.

   Each window is summed about one of its own rows, so an offset costs no digits and nothing outside
   it can affect its result. A window that holds a NaN or an infinity gives NaN. */

/* Stores the values, with NaN in place of an infinity. */
INLINE void store_finite(double *out, vec values)
{
    v_store(out, v_add(values, v_sub(values, values)));
}

/* The running sums of e and of k e, where e is y less the shift, and k is the row's distance from
   the shift's. In each pair, `lo` is a short subtotal. */
typedef struct {
    pair level, tilt;
} trend_scan;

/* Adds a row, and returns the sum of (k - centre) e over all the rows so far. */
INLINE vec add_to_trend(trend_scan *s, vec e, vec k, vec centre)
{
    s->level.lo = v_add(s->level.lo, e);
    s->tilt.lo = v_fma(k, e, s->tilt.lo);
    return v_fnma(centre, v_add(s->level.hi, s->level.lo), v_add(s->tilt.hi, s->tilt.lo));
}

INLINE void flush_trend(trend_scan *s)
{
    s->level = renormalised(s->level.hi, s->level.lo);
    s->tilt = renormalised(s->tilt.hi, s->tilt.lo);
}

/* Writes the slopes of chunks * window windows in each lane, by van Herk's method as in roll.h.
   `y` and `out` are interleaved, and y has window - 1 more rows, which come first. As many values
   as it writes are prefetched from `upcoming`. */
static void even_slopes(const double *y, ptrdiff_t window, ptrdiff_t chunks, double *out,
                        const double *upcoming)
{
    const double n = (double)window;
    const vec one = v_set(1.0), inverse = v_set(12 / (n * (n * n - 1))), half = v_set((n - 1) / 2);
    const trend_scan empty = {pair_of(v_set(0.0)), pair_of(v_set(0.0))};
    for (; chunks > 0; chunks--, y += window * LANES, out += window * LANES) {
        const double *newer = y + (window - 1) * LANES;
        const vec shift = v_load(newer);
        trend_scan scan = empty;
        vec k = v_set(0.0);
        v_store(out + (window - 1) * LANES, k);
        for (ptrdiff_t row = window - 2; row >= 0; flush_trend(&scan)) {
            const ptrdiff_t stop = row < SUBTOTAL_ROWS ? -1 : row - SUBTOTAL_ROWS;
            for (; row > stop; row--) {
                k = v_sub(k, one);
                const vec e = v_sub(v_load(y + row * LANES), shift);
                v_store(out + row * LANES, add_to_trend(&scan, e, k, v_add(k, half)));
            }
        }
        scan = empty;
        k = v_set(0.0);
        for (ptrdiff_t row = 0; row < window; flush_trend(&scan)) {
            const ptrdiff_t stop = row + SUBTOTAL_ROWS < window ? row + SUBTOTAL_ROWS : window;
            for (; row < stop; row++, k = v_add(k, one), upcoming += LANES) {
                fr_prefetch(upcoming);
                const vec e = v_sub(v_load(newer + row * LANES), shift);
                const vec prefix = add_to_trend(&scan, e, k, v_sub(k, half));
                store_finite(out + row * LANES,
                             v_mul(v_add(prefix, v_load(out + row * LANES)), inverse));
            }
        }
    }
}

/* Writes out[i], the sum over j of taps[j] * y[i + j], for taps that add up to 0. `count` is a
   multiple of FR_FILTER_VECTORS vectors. */
static void even_filter(const double *y, const double *taps, ptrdiff_t window, ptrdiff_t count,
                        double *out)
{
    for (ptrdiff_t i = 0; i < count; i += FR_FILTER_VECTORS * LANES) {
        vec shifts[FR_FILTER_VECTORS], sums[FR_FILTER_VECTORS];
        UNROLLED
        for (int k = 0; k < FR_FILTER_VECTORS; k++) {
            shifts[k] = v_load(y + i + k * LANES + window / 2);
            sums[k] = v_set(0.0);
        }
        for (ptrdiff_t j = 0; j < window; j++) {
            const vec tap = v_set(taps[j]);
            UNROLLED
            for (int k = 0; k < FR_FILTER_VECTORS; k++)
                sums[k] = v_fma(tap, v_sub(v_load(y + i + k * LANES + j), shifts[k]), sums[k]);
        }
        UNROLLED
        for (int k = 0; k < FR_FILTER_VECTORS; k++)
            store_finite(out + i + k * LANES, sums[k]);
    }
}
