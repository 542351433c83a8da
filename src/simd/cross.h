/* The loops for models with several predictors: centring a block of columns, and summing its
   cross-products X'WX. */

/* Writes the lowest and highest of n values to `range`. Returns false if one is not finite. */
static int extent(const double *values, ptrdiff_t n, double *range)
{
    vec least = v_load(values), most = least, least2 = least, most2 = most;
    mask finite = every_lane();
    for (ptrdiff_t i = 0; i < n; i += 2 * LANES) {
        const vec a = v_load(values + i), b = v_load(values + i + LANES);
        least = v_min(least, a);
        most = v_max(most, a);
        least2 = v_min(least2, b);
        most2 = v_max(most2, b);
        finite = m_and(finite, v_equal(v_sub(a, a), v_sub(b, b)));
    }
    range[0] = lane_extreme(v_min(least, least2), 0);
    range[1] = lane_extreme(v_max(most, most2), 1);
    return m_bits(finite) == ALL_LANES;
}

/* Returns one vector of a block's column, from row i on, with its low halves or zeros. */
INLINE pair load_column(const fr_block *block, ptrdiff_t column, ptrdiff_t i)
{
    const ptrdiff_t at = column * block->pitch + i;
    pair p = {v_load(block->hi + at), block->has_lo[column] ? v_load(block->lo + at) : v_set(0.0)};
    return p;
}

INLINE void store_column(const fr_block *block, ptrdiff_t column, ptrdiff_t i, pair value)
{
    v_store(block->hi + column * block->pitch + i, value.hi);
    v_store(block->lo + column * block->pitch + i, value.lo);
}

INLINE pair pair_set(double hi, double lo)
{
    pair p = {v_set(hi), v_set(lo)};
    return p;
}

/* Replaces x, in column 1, with the polynomials of Newton's basis, in columns 1 to `degree`. */
static void powers(const fr_block *given, const fr_node *nodes, int degree)
{
    const fr_block block = *given;
    /* Each factor goes into its own column, the one that holds x last. Then the columns are
       multiplied cumulatively. */
    for (int k = degree - 1; k >= 0; k--) {
        const pair node = pair_set(nodes[k].hi, nodes[k].lo);
        const vec scale = v_set(nodes[k].scale);
        const int wide = block.has_lo[1] || nodes[k].lo != 0;
        for (ptrdiff_t i = 0; i < block.n; i += LANES) {
            const pair x = load_column(&block, 1, i);
            const pair d = wide ? offset(x, node, 1, 1) : offset(x, node, 0, 1);
            const pair factor = {v_mul(d.hi, scale), v_mul(d.lo, scale)};
            store_column(&block, k + 1, i, factor);
        }
    }
    memset(block.has_lo + 1, 1, (unsigned)degree);
    for (int column = 2; column <= degree; column++) {
        for (ptrdiff_t i = 0; i < block.n; i += LANES) {
            const pair p =
                pair_mul(load_column(&block, column - 1, i), load_column(&block, column, i));
            store_column(&block, column, i, renormalised(p.hi, p.lo));
        }
    }
}

/* Subtracts each column's shift, a (hi, lo) pair, from it exactly. Then subtracts provisional[j]
   times each predictor j from the last column, which leaves there y's residuals from the
   provisional fit. */
static void centre_dd(const fr_block *given, const double *shifts, const double *provisional)
{
    const fr_block block = *given;
    const ptrdiff_t last = block.columns - 1;
    for (ptrdiff_t column = last; column > 0; column--) {
        const pair shift = pair_set(shifts[2 * column], shifts[2 * column + 1]);
        const int wide = block.has_lo[column] || shifts[2 * column + 1] != 0;
        const pair factor = pair_set(column < last ? -provisional[column] : 0, 0);
        double *hi = block.hi + last * block.pitch, *lo = block.lo + last * block.pitch;
        const int subtracts_term = column < last && provisional[column] != 0;
        for (ptrdiff_t i = 0; i < block.n; i += LANES) {
            const pair value = load_column(&block, column, i);
            const pair d = wide ? offset(value, shift, 1, 1) : offset(value, shift, 0, 1);
            v_store(block.hi + column * block.pitch + i, d.hi);
            if (block.use_dd || column == last)
                v_store(block.lo + column * block.pitch + i, d.lo);
            if (subtracts_term) {
                const pair so_far = {v_load(hi + i), v_load(lo + i)};
                pair term = {v_mul(factor.hi, d.hi), d.lo};
                term.lo = v_fma(factor.hi, d.lo, product_error(factor.hi, d.hi, term.hi));
                store_column(&block, last, i, pair_add(so_far, term));
            }
        }
    }
    for (ptrdiff_t i = 0; i < block.n; i += LANES) {
        const ptrdiff_t at = last * block.pitch + i;
        store_column(&block, last, i, two_sum(v_load(block.hi + at), v_load(block.lo + at)));
    }
}

/* Does as `centre_dd` does, but in float64, and with provisional[0] as the fit's constant.
   `provisional` may be NULL. It also zeroes the padding, where the column of ones is 0. */
static void centre_float64(const fr_block *given, const double *shifts, const double *provisional)
{
    const fr_block block = *given;
    const ptrdiff_t last = block.columns - 1;
    double *y = block.hi + last * block.pitch;
    for (ptrdiff_t column = last; column >= 0; column--) {
        double *hi = block.hi + column * block.pitch;
        const double *lo = block.has_lo[column] ? block.lo + column * block.pitch : NULL;
        const vec shift = v_set(column ? shifts[column] : 0);
        const int subtracts_term = provisional && column < last;
        const vec factor = v_set(subtracts_term ? provisional[column] : 0);
        for (ptrdiff_t i = 0; i < block.n && (column || subtracts_term); i += LANES) {
            vec d = v_sub(v_load(hi + i), shift);
            d = v_mul(lo ? v_add(d, v_load(lo + i)) : d, v_load(block.hi + i));
            v_store(hi + i, d);
            if (subtracts_term)
                v_store(y + i, v_fnma(factor, d, v_load(y + i)));
        }
    }
}

/* Transposes LANES vectors in place, so that vector k holds lane k of them all. */
INLINE void across_lanes(vec *vectors)
{
    double square[LANES * LANES];
    UNROLLED
    for (int k = 0; k < LANES; k++)
        v_store(square + k * LANES, vectors[k]);
    v_load_transposed(square, LANES, vectors);
}

/* Returns a vector whose lane k is the sum of the lanes of vectors[k], which it overwrites. */
INLINE vec sum_of_each(vec *vectors)
{
    across_lanes(vectors);
    vec sum = vectors[0];
    UNROLLED
    for (int k = 1; k < LANES; k++)
        sum = v_add(sum, vectors[k]);
    return sum;
}

/* Adds a term to one vector of double-double totals. */
INLINE void add_to_totals(double *hi, double *lo, pair term)
{
    const pair so_far = {v_load(hi), v_load(lo)}, sum = pair_add(so_far, term);
    const pair total = renormalised(sum.hi, sum.lo);
    v_store(hi, total.hi);
    v_store(lo, total.lo);
}

/* A position in a block's list of addresses to prefetch, and its step. Both are in 65536ths. */
typedef struct {
    const uintptr_t *addresses;
    uint64_t position, step;
} prefetcher;

/* Adds to the totals the products of three weighted columns with LANES columns, over n rows. */
INLINE void cross_tile_float64(const double *left, const double *right, ptrdiff_t pitch,
                               ptrdiff_t n, double *hi, double *lo, ptrdiff_t total_pitch,
                               prefetcher *ahead)
{
    vec sums[3][LANES];
    UNROLLED
    for (int k = 0; k < LANES; k++)
        sums[0][k] = sums[1][k] = sums[2][k] = v_set(0.0);
    const uintptr_t *addresses = ahead->addresses;
    const uint64_t step = ahead->step;
    uint64_t position = ahead->position;
    for (const double *stop = left + n; left < stop; left += LANES, right += LANES) {
        const vec a = v_load(left), b = v_load(left + pitch), c = v_load(left + 2 * pitch);
        fr_prefetch((const void *)addresses[position >> 16]);
        position += step;
        UNROLLED
        for (int k = 0; k < LANES; k++) {
            vec value = v_load(right + k * pitch);
            IN_REGISTER(value);
            sums[0][k] = v_fma(a, value, sums[0][k]);
            sums[1][k] = v_fma(b, value, sums[1][k]);
            sums[2][k] = v_fma(c, value, sums[2][k]);
        }
    }
    ahead->position = position;
    UNROLLED
    for (int row = 0; row < 3; row++)
        add_to_totals(hi + row * total_pitch, lo + row * total_pitch,
                      pair_of(sum_of_each(sums[row])));
}

/* Returns a double-double dot product of n values, as one partial sum in each lane. */
INLINE pair dot_dd(const double *a_hi, const double *a_lo, const double *b_hi, const double *b_lo,
                   ptrdiff_t n)
{
    pair sum = pair_set(0, 0);
    for (ptrdiff_t i = 0; i < n;) {
        const ptrdiff_t stop = i + SUBTOTAL_ROWS * LANES < n ? i + SUBTOTAL_ROWS * LANES : n;
        for (; i < stop; i += LANES) {
            const pair a = {v_load(a_hi + i), v_load(a_lo + i)};
            const pair b = {v_load(b_hi + i), v_load(b_lo + i)};
            sum = pair_add(sum, pair_mul(a, b));
        }
        sum = renormalised(sum.hi, sum.lo);
    }
    return sum;
}

/* Does as `cross` does, in float64. The first column's product with itself is only the total
   weight, so the tiles start at the second column. */
INLINE void cross_float64(const fr_block *block, double *left, double *hi, double *lo,
                          ptrdiff_t total_pitch)
{
    const ptrdiff_t pitch = block->pitch, columns = block->columns;
    const ptrdiff_t first_row = block->only_y ? columns - 1 : 1;
    ptrdiff_t tiles = 0;
    for (ptrdiff_t row = first_row; row < columns; row += 3)
        tiles += ((row + 3 < columns ? row + 3 : columns) + LANES - 1) / LANES;
    prefetcher ahead = {block->upcoming, 0, 0};
    ahead.step =
        (uint64_t)(65536.0 * LANES * (double)block->upcoming_count / (double)(tiles * block->n));

    vec weights[LANES], weight = v_set(0.0);
    for (ptrdiff_t i = 0; i < block->n; i += LANES)
        weight = block->w ? v_fma(v_load(block->w + i), v_load(block->hi + i), weight)
                          : v_add(weight, v_load(block->hi + i));
    for (int k = 0; k < LANES; k++)
        weights[k] = k ? v_set(0.0) : weight;
    if (!block->only_y)
        add_to_totals(hi, lo, pair_of(sum_of_each(weights)));

    /* Every row of the triangle meets one panel of columns before the next, so that the panel stays
       in cache. A wider one means that the rows are weighted less often. */
    const ptrdiff_t width = block->w || columns < 64 || block->only_y ? 96 : FR_MAX_LANES;
    for (ptrdiff_t panel = 0; panel < columns; panel += width) {
        const ptrdiff_t stop = panel + width < columns ? panel + width : columns;
        for (ptrdiff_t row = first_row; row < columns; row += 3) {
            const double *three = block->hi + row * pitch;
            for (ptrdiff_t i = 0; block->w && panel < row + 3 && i < block->n; i += LANES)
                for (int k = 0; k < 3; k++)
                    v_store(left + k * pitch + i,
                            v_mul(v_load(block->w + i), v_load(three + k * pitch + i)));
            for (ptrdiff_t column = panel; column < row + 3 && column < stop; column += LANES)
                cross_tile_float64(block->w ? left : three, block->hi + column * pitch, pitch,
                                   block->n, hi + row * total_pitch + column,
                                   lo + row * total_pitch + column, total_pitch, &ahead);
        }
    }
}

/* Does as `cross` does, in double-double. */
INLINE void cross_dd(const fr_block *block, double *left, double *hi, double *lo,
                     ptrdiff_t total_pitch)
{
    const ptrdiff_t pitch = block->pitch;
    for (ptrdiff_t row = 0; row < block->columns; row++) {
        const double *a_hi = block->hi + row * pitch, *a_lo = block->lo + row * pitch;
        if (block->w) {
            for (ptrdiff_t i = 0; i < block->n; i += LANES) {
                const pair value = {v_load(a_hi + i), v_load(a_lo + i)};
                const pair product = pair_mul(pair_of(v_load(block->w + i)), value);
                v_store(left + i, product.hi);
                v_store(left + pitch + i, product.lo);
            }
            a_hi = left;
            a_lo = left + pitch;
        }
        for (ptrdiff_t column = 0; column <= row; column += LANES) {
            vec his[LANES], los[LANES];
            pair sum = pair_set(0, 0);
            for (int k = 0; k < LANES; k++) {
                const ptrdiff_t at = (column + k <= row ? column + k : 0) * pitch;
                const pair dot = dot_dd(a_hi, a_lo, block->hi + at, block->lo + at,
                                        column + k <= row ? block->n : 0);
                his[k] = dot.hi;
                los[k] = dot.lo;
            }
            across_lanes(his);
            across_lanes(los);
            for (int k = 0; k < LANES; k++) {
                const pair lane = {his[k], los[k]};
                sum = pair_add(sum, lane);
            }
            add_to_totals(hi + row * total_pitch + column, lo + row * total_pitch + column, sum);
        }
    }
}

/* Adds the block's weighted cross-products to the lower triangle of hi + lo, whose rows are
   `total_pitch` apart and are padded like the block. `left` is scratch memory for three columns. */
static void cross(const fr_block *given, double *left, double *hi, double *lo,
                  ptrdiff_t total_pitch)
{
    const fr_block block = *given;
    if (block.use_dd)
        cross_dd(&block, left, hi, lo, total_pitch);
    else
        cross_float64(&block, left, hi, lo, total_pitch);
}

/* Computes a double-double dot product over the whole vectors among n values. Writes a partial sum
   for each lane: LANES high halves, and then LANES low halves. */
static void dot_lanes(const double *a_hi, const double *a_lo, const double *b_hi,
                      const double *b_lo, ptrdiff_t n, double *out)
{
    const pair sum = dot_dd(a_hi, a_lo, b_hi, b_lo, n - n % LANES);
    v_store(out, sum.hi);
    v_store(out + LANES, sum.lo);
}
