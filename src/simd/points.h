/* One line at many points. These are line/points.pyx's sums, to the bit, for a line with no
   exponent. */

INLINE vec finite_part(vec error)
{
    return v_select(v_less(v_abs(error), v_set(HUGE_VAL)), error, v_set(0.0));
}

INLINE pair from_pivot(const double *hi, const double *lo, ptrdiff_t i, const double *pivot,
                       const int exact)
{
    const vec value = v_load(hi + i), value_lo = lo ? v_load(lo + i) : v_set(0.0);
    if (!exact)
        return pair_of(v_add(v_sub(value, v_set(pivot[0])), v_sub(value_lo, v_set(pivot[1]))));
    const pair high = two_sum(value, v_set(-pivot[0])), low = two_sum(value_lo, v_set(-pivot[1]));
    pair total = two_sum(high.hi, low.hi);
    total.lo = finite_part(v_add(v_add(high.lo, total.lo), low.lo));
    return total;
}

INLINE void put_points_as(const fr_pivoted line, const fr_rows rows, double *out, const int exact)
{
    const vec slope = v_set(line.slope[0]), y = v_set(line.y[0]), y_lo = v_set(line.y[1]);
    for (ptrdiff_t i = 0; i < rows.n; i += LANES) {
        const pair run = from_pivot(rows.x, rows.x_lo, i, line.x, exact);
        pair rise = pair_of(v_mul(run.hi, slope));
        if (exact) {
            rise.lo = product_error(run.hi, slope, rise.hi);
            rise.lo = v_add(rise.lo, v_mul(run.hi, v_set(line.slope[1])));
            rise.lo = finite_part(v_add(rise.lo, v_mul(run.lo, slope)));
        }
        if (rows.y) {
            const pair lift = from_pivot(rows.y, rows.y_lo, i, line.y, exact);
            const vec left = v_sub(lift.hi, rise.hi);
            v_store(out + i, exact ? v_add(left, v_sub(lift.lo, rise.lo)) : left);
        } else if (exact) {
            const pair top = two_sum(y, rise.hi);
            v_store(out + i, v_add(top.hi, v_add(v_add(finite_part(top.lo), rise.lo), y_lo)));
        } else {
            v_store(out + i, v_add(y, v_add(rise.hi, y_lo)));
        }
    }
}

/* Their residuals or, if rows->y is NULL, the line's heights. n is a whole number of vectors. */
static void put_points(const fr_pivoted *line, const fr_rows *rows, double *out)
{
    if (line->is_straight)
        put_points_as(*line, *rows, out, 1);
    else
        put_points_as(*line, *rows, out, 0);
}
