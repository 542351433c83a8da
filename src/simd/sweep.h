/* The sweep: one pass over a block of a line's rows, which finds their sums about a provisional
   line, and their extremes.

   About a horizontal line, these are the usual shifted sums. About a sloped one, each row's
   residual e is formed without cancellation, so float64 sums of e*e keep their digits however close
   the fit is. */

/* A float64 subtotal has this many vectors, which bounds its rounding error. The subtotals are
   added with compensation. */
#define SUBTOTAL_VECTORS 16

typedef struct {
    vec w, d, e, dd, de, ee;
} sweep_subtotal;

typedef struct {
    vec x_min, x_max, y_min, y_max, w_min;
} extremes;

/* The extremes of float32 values. Compilers keep these in half as many vectors as doubles would
   take. */
typedef struct {
    float low[8], high[8];
} float_extremes;

/* Widens the extremes to include eight more values. */
INLINE void see_eight_floats(float_extremes *seen, const float *values)
{
    NOT_UNROLLED
    for (int k = 0; k < 8; k++) {
        seen->low[k] = seen->low[k] < values[k] ? seen->low[k] : values[k];
        seen->high[k] = seen->high[k] > values[k] ? seen->high[k] : values[k];
    }
}

/* Widens a range to include the extremes of the floats. */
INLINE void put_extremes(const float_extremes *seen, double *low, double *high)
{
    for (int k = 0; k < 8; k++) {
        *low = seen->low[k] < *low ? seen->low[k] : *low;
        *high = seen->high[k] > *high ? seen->high[k] : *high;
    }
}

typedef struct {
    vec x, y, y_lo, slope;
} provisional_lanes;

/* Adds the rows from i up to i + LANES to a subtotal. `live` is NULL, or holds 0 for the lanes that
   are padding. If it `skips` the rows that have a NaN, it counts the others in w. */
INLINE void sweep_step(const fr_rows *rows, ptrdiff_t i, const double *live,
                       const provisional_lanes *provisional, sweep_subtotal *s, extremes *seen,
                       const int weighted, const int sloped, const int storage, const int skips)
{
    vec point[2], d, e;
    if (storage == FR_AS_PAIRS) {
        v_load_pairs(rows->x + 2 * i, point);
    } else if (storage == FR_AS_FLOATS) {
        point[0] = v_load_floats((const float *)rows->x + i);
        point[1] = v_load_floats((const float *)rows->y + i);
    } else {
        point[0] = v_load(rows->x + i);
        point[1] = v_load(rows->y + i);
    }
    const mask is_missing = v_either_nan(point[0], point[1]);
    const vec x = skips ? v_or_nan(is_missing, point[0]) : point[0];
    const vec y = skips ? v_or_nan(is_missing, point[1]) : point[1];
    if (storage != FR_AS_FLOATS) {
        seen->x_min = v_min_number(x, seen->x_min);
        seen->x_max = v_max_number(x, seen->x_max);
        seen->y_min = v_min_number(y, seen->y_min);
        seen->y_max = v_max_number(y, seen->y_max);
    }
    if (sloped) {
        pair dx = two_sum(x, v_sub(v_set(-0.0), provisional->x));
        pair dy = two_sum(y, v_sub(v_set(-0.0), provisional->y));
        vec dy_hi = v_sub(dy.hi, provisional->y_lo);
        dy.lo = v_add(dy.lo, v_sub(v_sub(dy.hi, dy_hi), provisional->y_lo));
        if (rows->x_lo)
            dx.lo = v_add(dx.lo, v_load(rows->x_lo + i));
        if (rows->y_lo)
            dy.lo = v_add(dy.lo, v_load(rows->y_lo + i));
        d = dx.hi;
        e = v_add(exact_fnma(provisional->slope, d, dy_hi),
                  v_fnma(provisional->slope, dx.lo, dy.lo));
    } else {
        d = v_sub(x, provisional->x);
        e = v_sub(y, provisional->y);
    }
    if (skips) {
        d = v_unless(is_missing, d);
        e = v_unless(is_missing, e);
        s->w = v_add(s->w, v_unless(is_missing, live ? v_load(live) : v_set(1.0)));
    }
    vec wd = d, we = e;
    if (weighted || live) {
        vec w = weighted ? v_load(rows->w + i) : v_set(1.0);
        seen->w_min = v_min(seen->w_min, w);
        if (live)
            w = v_mul(w, v_load(live));
        if (!skips)
            s->w = v_add(s->w, w);
        wd = v_mul(w, d);
        we = v_mul(w, e);
    }
    s->d = v_add(s->d, wd);
    s->e = v_add(s->e, we);
    s->dd = v_fma(wd, d, s->dd);
    s->de = v_fma(wd, e, s->de);
    s->ee = v_fma(we, e, s->ee);
}

/* Copies the last rows of a column to `lanes` as a whole vector, padded with copies of the final
   one, and returns it. A NULL column stays NULL. */
INLINE double *padded(const double *column, ptrdiff_t start, ptrdiff_t n, double *lanes)
{
    if (!column)
        return NULL;
    for (int k = 0; k < LANES; k++)
        lanes[k] = column[start + k < n ? start + k : n - 1];
    return lanes;
}

/* Returns the sum of all the lanes of a total. */
INLINE double lane_total(pair total)
{
    double lanes[LANES];
    v_store(lanes, v_add(total.hi, total.lo));
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int k = 0; k < half; k++)
            lanes[k] += lanes[k + half];
    return lanes[0];
}

/* Returns the largest or the smallest lane. */
INLINE double lane_extreme(vec values, const int largest)
{
    double lanes[LANES];
    v_store(lanes, values);
    double best = lanes[0];
    for (int k = 1; k < LANES; k++)
        best = (largest ? lanes[k] > best : lanes[k] < best) ? lanes[k] : best;
    return best;
}

/* Prefetches one column's next address, and advances it by eight rows. */
INLINE void prefetch_eight_rows(fr_prefetch_plan *ahead, const int column)
{
    fr_prefetch((const void *)ahead->start[column]);
    ahead->start[column] += 8 * ahead->step[column];
}

/* Does as `sweep` does, for one combination of the flags. */
INLINE void sweep_as(const fr_rows *block, const fr_provisional_line *line, fr_prefetch_plan ahead,
                     fr_sums *out, const int weighted, const int sloped, const int storage,
                     const int skips)
{
    const fr_rows rows = *block;
    const vec zero = v_set(0.0), top = v_set(HUGE_VAL), bottom = v_set(-HUGE_VAL);
    const provisional_lanes provisional = {v_set(line->x), v_set(line->y), v_set(line->y_lo),
                                           v_set(line->slope)};
    const ptrdiff_t whole = rows.n - rows.n % LANES,
                    subtotal_stop = rows.n - rows.n % (SUBTOTAL_VECTORS * LANES);
    extremes seen = {top, bottom, top, bottom, top};
    sweep_subtotal s = {zero, zero, zero, zero, zero, zero};
    float_extremes xs, ys;
    for (int k = 0; k < 8; k++) {
        xs.low[k] = ys.low[k] = HUGE_VALF;
        xs.high[k] = ys.high[k] = -HUGE_VALF;
    }

    /* The rows that do not fill a whole subtotal are summed first. */
    if (whole < rows.n) {
        double x[LANES], y[LANES], w[LANES], x_lo[LANES], y_lo[LANES], live[LANES];
        const fr_rows tail = {padded(rows.x, whole, rows.n, x),
                              padded(rows.y, whole, rows.n, y),
                              padded(rows.w, whole, rows.n, w),
                              padded(rows.x_lo, whole, rows.n, x_lo),
                              padded(rows.y_lo, whole, rows.n, y_lo),
                              NULL,
                              LANES};
        for (int k = 0; k < LANES; k++)
            live[k] = whole + k < rows.n;
        sweep_step(&tail, 0, live, &provisional, &s, &seen, weighted, sloped, FR_AS_DOUBLES, skips);
    }
    for (ptrdiff_t i = subtotal_stop; i < whole; i += LANES)
        sweep_step(&rows, i, NULL, &provisional, &s, &seen, weighted, sloped, storage, skips);
    pair w = {s.w, zero}, d = {s.d, zero}, e = {s.e, zero};
    pair dd = {s.dd, zero}, de = {s.de, zero}, ee = {s.ee, zero};

    for (ptrdiff_t i = 0; i < subtotal_stop;) {
        s.d = s.e = s.dd = s.de = s.ee = zero;
        if (weighted)
            s.w = zero;
        /* Unrolled further, GCC puts off the additions and spills their terms. */
        NOT_UNROLLED
        for (const ptrdiff_t stop = i + SUBTOTAL_VECTORS * LANES; i < stop; i += 8) {
            prefetch_eight_rows(&ahead, 0);
            prefetch_eight_rows(&ahead, 1);
            if (weighted)
                prefetch_eight_rows(&ahead, 2);
            if (storage == FR_AS_FLOATS) {
                see_eight_floats(&xs, (const float *)rows.x + i);
                see_eight_floats(&ys, (const float *)rows.y + i);
            }
            UNROLLED
            for (int k = 0; k < 8; k += LANES)
                sweep_step(&rows, i + k, NULL, &provisional, &s, &seen, weighted, sloped, storage,
                           skips);
        }
        if (weighted)
            add_term(&w, s.w);
        add_term(&d, s.d);
        add_term(&e, s.e);
        add_term(&dd, s.dd);
        add_term(&de, s.de);
        add_term(&ee, s.ee);
    }
    out->w = weighted ? lane_total(w) : skips ? lane_total(pair_of(s.w)) : (double)rows.n;
    out->d = lane_total(d);
    out->e = lane_total(e);
    out->dd = lane_total(dd);
    out->de = lane_total(de);
    out->ee = lane_total(ee);
    out->x_min = lane_extreme(seen.x_min, 0);
    out->x_max = lane_extreme(seen.x_max, 1);
    out->y_min = lane_extreme(seen.y_min, 0);
    out->y_max = lane_extreme(seen.y_max, 1);
    out->w_min = weighted ? lane_extreme(seen.w_min, 0) : 1.0;
    if (storage == FR_AS_FLOATS) {
        put_extremes(&xs, &out->x_min, &out->x_max);
        put_extremes(&ys, &out->y_min, &out->y_max);
    }
}

/* Writes the sums of a block about a provisional line, and its extremes. */
static void sweep(const fr_rows *rows, const fr_provisional_line *provisional,
                  const fr_prefetch_plan *ahead, fr_sums *sums)
{
    if (provisional->slope == 0 && !rows->w)
        sweep_as(rows, provisional, *ahead, sums, 0, 0, FR_AS_DOUBLES, 0);
    else if (provisional->slope == 0)
        sweep_as(rows, provisional, *ahead, sums, 1, 0, FR_AS_DOUBLES, 0);
    else if (!rows->w)
        sweep_as(rows, provisional, *ahead, sums, 0, 1, FR_AS_DOUBLES, 0);
    else
        sweep_as(rows, provisional, *ahead, sums, 1, 1, FR_AS_DOUBLES, 0);
}

/* Does as `sweep` does, without weights, for the rows that have no NaN. sums->w is their count. */
static void sweep_present(const fr_rows *rows, const fr_provisional_line *provisional,
                          const fr_prefetch_plan *ahead, fr_sums *sums)
{
    if (provisional->slope == 0)
        sweep_as(rows, provisional, *ahead, sums, 0, 0, FR_AS_DOUBLES, 1);
    else
        sweep_as(rows, provisional, *ahead, sums, 0, 1, FR_AS_DOUBLES, 1);
}

/* Gives the same bits as `sweep` about a horizontal line, for rows that are stored as floats or as
   pairs. x and y are aligned to 8 bytes, and n is a whole number of subtotals. */
static void sweep_stored(int storage, const void *x, const void *y, ptrdiff_t n,
                         const fr_provisional_line *provisional, const fr_prefetch_plan *ahead,
                         fr_sums *sums)
{
    const fr_rows rows = {
        (double *)x, (double *)y, NULL, NULL, NULL, NULL, n - n % (SUBTOTAL_VECTORS * LANES)};
    if (storage == FR_AS_FLOATS)
        sweep_as(&rows, provisional, *ahead, sums, 0, 0, FR_AS_FLOATS, 0);
    else
        sweep_as(&rows, provisional, *ahead, sums, 0, 0, FR_AS_PAIRS, 0);
}
