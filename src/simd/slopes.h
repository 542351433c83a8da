/* The slopes between pairs of rows. Each is the exact quotient of the differences, rounded once, so
   that its rank among the others does not depend on how it was found.

   Arrays must have room for a whole vector past their last value. */

/* Appends to `out` the slopes of the `live` lanes whose x differ, and returns how many they are. */
INLINE int append_slopes(double *out, int live, vec x1, vec y1, vec x2, vec y2)
{
    const vec zero = v_set(0.0);
    const pair dx = two_sum(x2, v_sub(zero, x1)), dy = two_sum(y2, v_sub(zero, y1));
    vec slope = pair_div(dy, dx, v_div(v_set(1.0), dx.hi)).hi;
    const mask has_overflowed = v_either_nan(slope, slope);
    live &= ALL_LANES ^ m_bits(v_equal(x1, x2));
    if (m_bits(has_overflowed) & live)
        slope = v_select(has_overflowed, v_div(dy.hi, dx.hi), slope);
    return v_append(out, live, slope);
}

/* Writes the slope of every pair of the n rows that differ in x, and returns how many there are. */
static ptrdiff_t all_slopes(const double *x, const double *y, ptrdiff_t n, double *out)
{
    ptrdiff_t count = 0;
    /* Each vector of rows is paired with all the later rows. */
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec x1 = v_load(x + i), y1 = v_load(y + i);
        for (ptrdiff_t j = i + 1; j < n; j++)
            count += append_slopes(out + count, live_bits(j - i), x1, y1, v_set(x[j]), v_set(y[j]));
    }
    return count;
}

/* Writes the slopes of those of n pairs that differ in x, and returns how many there are. */
static ptrdiff_t pair_slopes(const fr_row_pairs *pairs, ptrdiff_t n, double *out)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < n; i += LANES)
        count += append_slopes(out + count, live_bits(n - i), v_load(pairs->x1 + i),
                               v_load(pairs->y1 + i), v_load(pairs->x2 + i), v_load(pairs->y2 + i));
    return count;
}
