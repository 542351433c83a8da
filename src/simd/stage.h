/* Preparing rows for the vector lanes: checking that they are in the safe range, giving unusable
   rows the weight 0, and transposing. */

/* Returns the lanes whose values are in the safe range. */
INLINE mask safe_lanes(vec values)
{
    const vec size = v_abs(values);
    return m_and(v_less(size, v_set(FR_SAFE_HIGH)),
                 m_or(v_less(v_set(FR_SAFE_LOW), size), v_equal(size, v_set(0.0))));
}

/* Returns whether all n values are in the safe range. It may also reject values that are nearly too
   large. */
static int in_safe_range(const double *values, ptrdiff_t n)
{
    /* Most data pass on their sum of squares and their least size, with no comparison for each
       value. */
    vec squares[4], least[4];
    double tail[LANES];
    ptrdiff_t i = 0;
    for (int k = 0; k < 4; k++) {
        squares[k] = v_set(0.0);
        least[k] = v_set(1.0);
    }
    for (; i + 4 * LANES <= n; i += 4 * LANES) {
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vec size = v_abs(v_load(values + i + k * LANES));
            squares[k] = v_fma(size, size, squares[k]);
            least[k] = v_min(least[k], size);
        }
    }
    const vec total = v_add(v_add(squares[0], squares[1]), v_add(squares[2], squares[3]));
    const vec smallest = v_min(v_min(least[0], least[1]), v_min(least[2], least[3]));
    mask is_safe = v_less(total, v_set(0.5 * FR_SAFE_HIGH * FR_SAFE_HIGH));
    if (m_bits(is_safe) != ALL_LANES)
        return 0;
    if (m_bits(v_less(v_set(FR_SAFE_LOW), smallest)) != ALL_LANES)
        i = 0;
    for (; i + LANES <= n; i += LANES)
        is_safe = m_and(is_safe, safe_lanes(v_load(values + i)));
    if (i < n)
        is_safe = m_and(is_safe, safe_lanes(v_load(padded(values, i, n, tail))));
    return m_bits(is_safe) == ALL_LANES;
}

/* Returns FR_ALL_SAFE if all n values are in the safe range, FR_SAFE_OR_MISSING if all are but for
   NaNs, and otherwise 0. n is a whole number of vectors. */
static int range_class(const double *values, ptrdiff_t n)
{
    vec total[2], least[2], most[2];
    ptrdiff_t i = 0;
    for (int k = 0; k < 2; k++) {
        total[k] = most[k] = v_set(0.0);
        least[k] = v_set(1.0);
    }
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        UNROLLED
        for (int k = 0; k < 2; k++) {
            const vec given = v_load(values + i + k * LANES), size = v_abs(v_quiet(given));
            total[k] = v_add(total[k], size);
            least[k] = v_min_number(size, least[k]);
            most[k] = v_max_number(size, most[k]);
        }
    }
    mask has_missing = v_either_nan(total[0], total[1]);
    mask is_safe = v_less(v_max(most[0], most[1]), v_set(FR_SAFE_HIGH));
    if (m_bits(v_less(v_set(FR_SAFE_LOW), v_min(least[0], least[1]))) != ALL_LANES)
        i = 0;
    for (; i < n; i += LANES) {
        const vec some = v_load(values + i);
        const mask is_missing = v_either_nan(some, some);
        is_safe = m_and(is_safe, m_or(is_missing, safe_lanes(some)));
        has_missing = m_or(has_missing, is_missing);
    }
    return m_bits(is_safe) != ALL_LANES ? 0
           : m_bits(has_missing)        ? FR_SAFE_OR_MISSING
                                        : FR_ALL_SAFE;
}

/* Widens each lane's least and largest size to include a value, unless that is 0 or not finite. */
INLINE void take_sizes(vec values, vec *least, vec *most)
{
    const vec size = v_abs(values), zero = v_set(0.0), infinity = v_set(HUGE_VAL);
    *least = v_min(*least, v_select(v_less(zero, size), size, infinity));
    *most = v_max(*most, v_select(v_less(size, infinity), size, zero));
}

/* Widens a range of sizes, least first, to take in those of the finite values that are not 0. */
static void magnitudes(const double *values, ptrdiff_t n, double *range)
{
    vec least = v_set(range[0]), most = v_set(range[1]), least2 = least, most2 = most;
    double last[2 * LANES] = {0};
    ptrdiff_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        take_sizes(v_load(values + i), &least, &most);
        take_sizes(v_load(values + i + LANES), &least2, &most2);
    }
    for (ptrdiff_t k = i; k < n; k++)
        last[k - i] = values[k];
    take_sizes(v_load(last), &least, &most);
    take_sizes(v_load(last + LANES), &least2, &most2);
    range[0] = lane_extreme(v_min(least, least2), 0);
    range[1] = lane_extreme(v_max(most, most2), 1);
}

/* Does as `stage` does, for row i. */
INLINE int stage_row(const fr_rows *rows, ptrdiff_t i, int omits_missing, const fr_rows *out)
{
    const double x = rows->x[i], y = rows->y[i], w = rows->w ? rows->w[i] : 1.0;
    const int row_flags = fr_row_flags(x, y, w), counts = !row_flags & (w > 0);
    const int is_safe = counts & fr_in_safe_range(x) & fr_in_safe_range(y) & fr_in_safe_range(w);
    out->x[i] = is_safe ? x : 0;
    out->y[i] = is_safe ? y : 0;
    out->w[i] = is_safe ? w : counts ? NAN : 0;
    out->faults[i] = fr_fault_of(row_flags, omits_missing);
    return row_flags & ~FR_ROW_MASKED;
}

/* Fills the x, y, w and faults of `out`, which may be the rows' own arrays, and returns the FR_ROW_
   flags. An unusable row gets the weight 0. A usable one that is outside the safe range gets the
   weight NaN, which marks its fits for a retry. */
static int stage(const fr_rows *given, int omits_missing, const fr_rows *given_out)
{
    const fr_rows rows = *given, out = *given_out;
    const vec zero = v_set(0.0);
    int row_flags = 0;
    ptrdiff_t i = 0;
    for (; i + LANES <= rows.n; i += LANES) {
        const vec x = v_load(rows.x + i), y = v_load(rows.y + i);
        const vec w = rows.w ? v_load(rows.w + i) : v_set(1.0);
        mask is_safe = m_and(safe_lanes(x), safe_lanes(y));
        if (rows.w)
            is_safe = m_and(is_safe, m_and(safe_lanes(w), v_at_most(zero, w)));
        if (m_bits(is_safe) == ALL_LANES) {
            v_store(out.x + i, x);
            v_store(out.y + i, y);
            v_store(out.w + i, w);
            v_store(out.faults + i, zero);
        } else {
            for (int k = 0; k < LANES; k++)
                row_flags |= stage_row(&rows, i + k, omits_missing, &out);
        }
    }
    for (; i < rows.n; i++)
        row_flags |= stage_row(&rows, i, omits_missing, &out);
    return row_flags;
}

/* Transposes LANES rows of LANES values. */
INLINE void transpose_square(const double *source, ptrdiff_t source_step, double *out,
                             ptrdiff_t out_step)
{
    vec square[LANES];
    (void)source_step;
    v_load_transposed(source, source_step, square);
    UNROLLED
    for (int k = 0; k < LANES; k++)
        v_store(out + k * out_step, square[k]);
}

/* Transposes a matrix: out[column * out_step + row] = source[row * source_step + column]. */
static void transpose(const double *source, ptrdiff_t source_step, ptrdiff_t rows,
                      ptrdiff_t columns, double *out, ptrdiff_t out_step)
{
    const ptrdiff_t whole_rows = rows - rows % LANES, whole_columns = columns - columns % LANES;
    if (whole_columns == LANES) {
        for (ptrdiff_t row = 0; row < whole_rows; row += LANES)
            transpose_square(source + row * source_step, source_step, out + row, out_step);
    } else {
        for (ptrdiff_t row = 0; row < whole_rows; row += LANES)
            for (ptrdiff_t column = 0; column < whole_columns; column += LANES)
                transpose_square(source + row * source_step + column, source_step,
                                 out + column * out_step + row, out_step);
    }
    /* A few last columns are loaded as a whole square. That reads on into the next rows, so it
       stops short of the end. */
    const ptrdiff_t rest = columns - whole_columns;
    ptrdiff_t done = 0;
    for (; rest > 2 && source_step >= rest && done + LANES + 2 <= rows; done += LANES) {
        vec square[LANES];
        v_load_transposed(source + done * source_step + whole_columns, source_step, square);
        UNROLLED
        for (int k = 0; k < LANES - 1; k++)
            if (k < rest)
                v_store(out + (whole_columns + k) * out_step + done, square[k]);
    }
    for (ptrdiff_t column = whole_columns; column < columns; column++)
        for (ptrdiff_t row = done; row < whole_rows; row++)
            out[column * out_step + row] = source[row * source_step + column];
    for (ptrdiff_t row = whole_rows; row < rows; row++)
        for (ptrdiff_t column = 0; column < columns; column++)
            out[column * out_step + row] = source[row * source_step + column];
}
