/* The scores from which the meat of a sandwich covariance is summed. A row's scores are its
   weighted residual times its coordinates in the model's orthonormal basis. */

/* Replaces a centred column by its orthonormal one, and adds the squares of that to `leverages`. It
   takes two vectors of rows at a time, so that one sum need not wait for the other. */
INLINE void orthonormalise(const fr_block *block, const double *directions, ptrdiff_t column,
                           double *leverages)
{
    const double *factors = directions + column * (column + 1) / 2;
    for (ptrdiff_t i = 0; i < block->n; i += 2 * LANES) {
        vec a = v_set(0.0), b = a;
        for (ptrdiff_t k = 1; k <= column; k++) {
            const vec factor = v_set(factors[k]);
            a = v_fma(factor, v_load(block->hi + k * block->pitch + i), a);
            b = v_fma(factor, v_load(block->hi + k * block->pitch + i + LANES), b);
        }
        v_store(block->hi + column * block->pitch + i, a);
        v_store(block->hi + column * block->pitch + i + LANES, b);
        v_store(leverages + i, v_fma(a, a, v_load(leverages + i)));
        v_store(leverages + i + LANES, v_fma(b, b, v_load(leverages + i + LANES)));
    }
}

/* Turns a block into scores. The block must have weights, and have been centred by `centre_dd` with
   the model's own pivot and slopes. The constant's score replaces y. Each residual is divided by (1
   - leverage)^(power / 2). If `power` is FR_ONLY_RESIDUALS, y is instead replaced by the residual
   times the root of its weight, and the other columns are not scores.

   `leverages` starts as the leverage that the intercept gives, per unit of weight. Returns the
   least 1 - leverage, and adds the weighted squared residuals to `sse`. */
static double score(const fr_block *given, const double *slopes_lo, const double *directions,
                    int power, double *leverages, double *sse)
{
    const fr_block block = *given;
    const ptrdiff_t last = block.columns - 1;
    double *y = block.hi + last * block.pitch;
    vec least = v_set(1.0), total = v_set(0.0);
    double lanes[LANES];
    for (ptrdiff_t column = last - 1; column > 0; column--) {
        const vec slope = v_set(slopes_lo[column - 1]);
        const double *dx = block.hi + column * block.pitch;
        for (ptrdiff_t i = 0; i < block.n; i += LANES)
            v_store(y + i, v_fnma(slope, v_load(dx + i), v_load(y + i)));
        if (power != FR_ONLY_RESIDUALS)
            orthonormalise(&block, directions, column, leverages);
    }
    for (ptrdiff_t i = 0; i < block.n; i += LANES) {
        const vec w = v_load(block.w + i),
                  one_minus_h = v_fnma(w, v_load(leverages + i), v_set(1.0));
        vec weighted_residual = v_mul(w, v_load(y + i));
        least = v_min(least, one_minus_h);
        total = v_fma(weighted_residual, v_load(y + i), total);
        if (power == FR_ONLY_RESIDUALS) {
            v_store(y + i, v_mul(v_sqrt(w), v_load(y + i)));
            continue;
        }
        if (power)
            weighted_residual =
                v_div(weighted_residual, power == 1 ? v_sqrt(one_minus_h) : one_minus_h);
        for (ptrdiff_t column = 1; column < last; column++) {
            double *entry = block.hi + column * block.pitch + i;
            v_store(entry, v_mul(weighted_residual, v_load(entry)));
        }
        v_store(y + i, v_mul(weighted_residual, v_set(directions[0])));
    }
    v_store(lanes, total);
    for (int k = 0; k < LANES; k++)
        *sse += lanes[k];
    return lane_extreme(least, 0);
}

/* Pushes a score onto the last `span` of each line whose row is not missing, and returns their sum
   or, for a missing row, 0. They are 2 * FR_PITCH apart, with the latest first. */
INLINE vec push_score(double *past, vec score, mask is_missing, vec spans, ptrdiff_t span)
{
    vec sum = v_set(0.0), age = sum;
    for (ptrdiff_t k = 0; k < span; k++, past += 2 * FR_PITCH, age = v_add(age, v_set(1.0))) {
        const vec older = v_load(past);
        sum = v_add(sum, v_unless(v_at_most(spans, age), score));
        v_store(past, v_select(is_missing, older, score));
        score = older;
    }
    return v_unless(is_missing, sum);
}

/* Does as `score_lines` does, for one combination of the flags. */
INLINE void score_lines_as(const fr_strip *strip, const fr_line_scores *lines, const int has_rows,
                           const int shared)
{
    for (ptrdiff_t fit = 0; fit < strip->fits; fit += LANES) {
        double *fields = lines->panel + fit;
        vec f[FR_SCORE_FIELDS];
        UNROLLED
        for (int k = 0; k < FR_SCORE_FIELDS; k++)
            f[k] = k < FR_MEAT_MEAN ? v_load(fields + k * FR_PITCH) : v_set(0.0);
        ptrdiff_t slot = lines->first_row % lines->span;
        for (ptrdiff_t row = 0; row < strip->rows.n; row++) {
            double *past = fields + FR_SCORE_FIELDS * FR_PITCH;
            vec mean_score = v_set(0.0), slope_score = mean_score;
            mask is_missing = v_less(mean_score, mean_score);
            if (has_rows) {
                const lane_point point = strip_point(strip, row, fit, 0, shared);
                const vec dx = v_sub(point.x.hi, f[FR_PIVOT_X]);
                mean_score = v_fnma(f[FR_LINE_SLOPE], dx, v_sub(point.y.hi, f[FR_PIVOT_Y]));
                is_missing = v_either_nan(point.x.hi, point.y.hi);
                slope_score = v_unless(is_missing, v_mul(mean_score, dx));
                mean_score = v_unless(is_missing, mean_score);
                fr_prefetch((const void *)(strip->upcoming + (uintptr_t)row * strip->upcoming_row +
                                           (uintptr_t)fit * strip->upcoming_fit));
            }
            if (lines->skips_missing) {
                f[FR_MEAN_SCORE] =
                    push_score(past, mean_score, is_missing, f[FR_LINE_SPAN], lines->span);
                f[FR_SLOPE_SCORE] = push_score(past + FR_PITCH, slope_score, is_missing,
                                               f[FR_LINE_SPAN], lines->span);
            } else { /* The scores lie in a ring, whose oldest is replaced. */
                past += 2 * slot * FR_PITCH;
                f[FR_MEAN_SCORE] = v_add(f[FR_MEAN_SCORE], v_sub(mean_score, v_load(past)));
                f[FR_SLOPE_SCORE] =
                    v_add(f[FR_SLOPE_SCORE], v_sub(slope_score, v_load(past + FR_PITCH)));
                v_store(past, mean_score);
                v_store(past + FR_PITCH, slope_score);
            }
            f[FR_MEAT_MEAN] = v_fma(f[FR_MEAN_SCORE], f[FR_MEAN_SCORE], f[FR_MEAT_MEAN]);
            f[FR_MEAT_CROSS] = v_fma(f[FR_MEAN_SCORE], f[FR_SLOPE_SCORE], f[FR_MEAT_CROSS]);
            f[FR_MEAT_SLOPE] = v_fma(f[FR_SLOPE_SCORE], f[FR_SLOPE_SCORE], f[FR_MEAT_SLOPE]);
            slot = slot + 1 == lines->span ? 0 : slot + 1;
        }
        UNROLLED
        for (int k = FR_MEAN_SCORE; k < FR_SCORE_FIELDS; k++) {
            double *field = fields + k * FR_PITCH;
            v_store(field, k < FR_MEAT_MEAN ? f[k] : v_add(v_load(field), f[k]));
        }
    }
}

/* Scores a strip of lines that lie side by side, and adds the products of their scores' moving sums
   to the panel. A missing row has scores of 0, and so have the rows past the end, for which a strip
   with no y stands. */
static void score_lines(const fr_strip *given, const fr_line_scores *given_lines)
{
    const fr_strip strip = *given;
    const fr_line_scores lines = *given_lines;
    if (!strip.rows.y)
        score_lines_as(&strip, &lines, 0, 0);
    else if (strip.x_is_shared)
        score_lines_as(&strip, &lines, 1, 1);
    else
        score_lines_as(&strip, &lines, 1, 0);
}
