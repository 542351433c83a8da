/* Fitted values and residuals of one line at many points. For a line with no scaling, these have
   the same bits as the scalar code in line/predict_lines.pyx. */

/* Returns a rounding error where it is finite, and 0 elsewhere. */
INLINE vec finite_or_zero(vec error)
{
    return v_select(v_less(v_abs(error), v_set(HUGE_VAL)), error, v_set(0.0));
}

/* Returns one vector of values, from index i on, less the pivot's (hi, lo) pair. lo may be NULL. */
INLINE pair from_pivot(const double *hi, const double *lo, ptrdiff_t i, const double *pivot,
                       const int use_dd)
{
    const vec value = v_load(hi + i), value_lo = lo ? v_load(lo + i) : v_set(0.0);
    if (!use_dd)
        return pair_of(v_add(v_sub(value, v_set(pivot[0])), v_sub(value_lo, v_set(pivot[1]))));
    const pair high = two_sum(value, v_set(-pivot[0])), low = two_sum(value_lo, v_set(-pivot[1]));
    pair total = two_sum(high.hi, low.hi);
    total.lo = finite_or_zero(v_add(v_add(high.lo, total.lo), low.lo));
    return total;
}

/* Does as `predict_points` does, in one precision. */
INLINE void predict_points_as(const fr_pivot_line line, const fr_rows rows, double *out,
                              const int use_dd)
{
    const vec slope = v_set(line.slope[0]), y = v_set(line.y[0]), y_lo = v_set(line.y[1]);
    for (ptrdiff_t i = 0; i < rows.n; i += LANES) {
        const pair dx = from_pivot(rows.x, rows.x_lo, i, line.x, use_dd);
        pair dy = pair_of(v_mul(dx.hi, slope));
        if (use_dd) {
            dy.lo = product_error(dx.hi, slope, dy.hi);
            dy.lo = v_add(dy.lo, v_mul(dx.hi, v_set(line.slope[1])));
            dy.lo = finite_or_zero(v_add(dy.lo, v_mul(dx.lo, slope)));
        }
        if (rows.y) {
            const pair y_offset = from_pivot(rows.y, rows.y_lo, i, line.y, use_dd);
            const vec left = v_sub(y_offset.hi, dy.hi);
            v_store(out + i, use_dd ? v_add(left, v_sub(y_offset.lo, dy.lo)) : left);
        } else if (use_dd) {
            const pair top = two_sum(y, dy.hi);
            v_store(out + i, v_add(top.hi, v_add(v_add(finite_or_zero(top.lo), dy.lo), y_lo)));
        } else {
            v_store(out + i, v_add(y, v_add(dy.hi, y_lo)));
        }
    }
}

/* Writes the points' residuals or, if rows->y is NULL, their fitted values. rows->n is a whole
   number of vectors. */
static void predict_points(const fr_pivot_line *line, const fr_rows *rows, double *out)
{
    if (line->is_close_fit)
        predict_points_as(*line, *rows, out, 1);
    else
        predict_points_as(*line, *rows, out, 0);
}
