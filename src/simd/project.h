/* Projecting series that share a design matrix on its orthonormal basis, one series to a lane.
   fr_projection describes the arrays. */

#define WIDE (4 * LANES) /* series whose projections are held in registers together */

/* Writes one column of the orthonormal basis. To a centred column of the block, it adds hi[k *
   step] + lo[k * step] times each predictor k before it, in double-double, and multiplies the
   result by `length`. */
static void whiten(const fr_block *given, ptrdiff_t column, const double *hi, const double *lo,
                   ptrdiff_t step, double length, double *out)
{
    const fr_block block = *given;
    for (ptrdiff_t i = 0; i < block.n; i += LANES) {
        const ptrdiff_t own = column * block.pitch + i;
        pair left = {v_load(block.hi + own), v_load(block.lo + own)};
        for (ptrdiff_t k = 0; k < column - 1; k++) {
            const ptrdiff_t at = (k + 1) * block.pitch + i;
            const pair value = {v_load(block.hi + at), v_load(block.lo + at)};
            left = pair_add(left, pair_mul(value, pair_set(hi[k * step], lo[k * step])));
        }
        v_store(out + i, v_mul(v_add(left.hi, left.lo), v_set(length)));
    }
}

INLINE mask finite_lanes(vec values)
{
    return v_less(v_abs(values), v_set(HUGE_VAL));
}

/* Returns the constants of one vector of provisional fits. A series that has none yet gets the mean
   of these rows, if any of them is usable. */
INLINE pair provisional_levels(const fr_projection *p, ptrdiff_t start, ptrdiff_t stop,
                               ptrdiff_t fit)
{
    const vec zero = v_set(0.0);
    pair fitted = load_pair(p->provisionals + fit, 0);
    const mask known = v_equal(fitted.hi, fitted.hi);
    if (m_bits(known) == ALL_LANES)
        return fitted;
    vec total = zero, weight = zero;
    for (ptrdiff_t row = start; row < stop; row++) {
        const vec y = v_load(p->y + row * p->step + fit);
        const vec w = v_set(p->design->w ? p->design->w[p->first_row + row] : 1.0);
        total = v_fma(w, v_select(finite_lanes(y), y, zero), total);
        weight = v_add(weight, v_select(finite_lanes(y), w, zero));
    }
    fitted.hi = v_select(known, fitted.hi, v_div(total, weight));
    store_pair(p->provisionals + fit, 0, fitted);
    fitted.hi = v_select(v_equal(fitted.hi, fitted.hi), fitted.hi, zero);
    return fitted;
}

/* Returns one row's residuals from a vector of sloped provisional fits, computed in
   double-double. */
INLINE vec residual_dd(const fr_projection *p, pair y, pair fitted, ptrdiff_t row, ptrdiff_t fit)
{
    const fr_block *design = p->design;
    pair dy = pair_set(0, 0);
    for (int column = 1; column < design->columns - 1; column++) {
        const ptrdiff_t at = column * design->pitch + p->first_row + row;
        const pair dx = pair_set(design->hi[at], design->lo[at]);
        dy = pair_add(dy, pair_mul(dx, load_pair(p->provisionals + fit, 2 * column)));
    }
    const pair left = offset(offset(y, fitted, 1, 1), dy, 1, 1);
    return v_add(left.hi, left.lo);
}

/* Adds a term to sum `which` of one vector of series. */
INLINE void add_to_sums(double *sums, ptrdiff_t which, vec term)
{
    pair total = load_pair(sums, 2 * (int)which);
    add_term(&total, term);
    store_pair(sums, 2 * (int)which, total);
}

/* Writes the residuals of one vector of series, with rows WIDE apart, and adds their squares to the
   sums. Appends their missing values to the list, and returns its new end. Rows that are
   `is_simple` have no weights, low halves or slopes. */
INLINE uint32_t *find_residuals(const fr_projection *p, ptrdiff_t start, ptrdiff_t stop,
                                ptrdiff_t fit, double *out, uint32_t *missing_list,
                                const int is_simple)
{
    const pair fitted = provisional_levels(p, start, stop, fit);
    const double *w = p->design->w;
    vec squares = v_set(0.0);
    for (ptrdiff_t row = start; row < stop; row++) {
        const ptrdiff_t at = row * p->step + fit;
        const pair y = {v_load(p->y + at),
                        !is_simple && p->y_lo ? v_load(p->y_lo + at) : v_set(0.0)};
        const mask finite = finite_lanes(y.hi);
        vec e = v_sub(y.hi, fitted.hi);
        if (!is_simple)
            e = p->is_sloped ? residual_dd(p, y, fitted, row, fit) : v_add(e, y.lo);
        e = v_select(finite, e, v_set(0.0));
        fr_prefetch((const void *)(p->upcoming + (uintptr_t)row * p->upcoming_row +
                                   (uintptr_t)fit * p->upcoming_fit +
                                   (uintptr_t)(row & (LANES - 1)) * p->upcoming_lane));
        v_store(out + (row - start) * WIDE, e);
        squares = v_fma(!is_simple && w ? v_mul(e, v_set(w[p->first_row + row])) : e, e, squares);
        const unsigned lanes = (unsigned)m_bits(finite) ^ ALL_LANES;
        *missing_list = (uint32_t)(row << 16 | fit << 8) | lanes;
        missing_list += lanes != 0;
    }
    add_to_sums(p->sums + fit, p->design->columns - 1, squares);
    return missing_list;
}

/* Adds the products of three columns of the basis with WIDE series. Only the first `columns` of the
   former and `fits` of the latter are real. */
INLINE void project_tile(const double *basis, ptrdiff_t pitch, const double *residuals,
                         ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t fits, double *sums)
{
    vec totals[3][4];
    UNROLLED
    for (int k = 0; k < 4; k++)
        totals[0][k] = totals[1][k] = totals[2][k] = v_set(0.0);
    for (ptrdiff_t row = 0; row < rows; row++) {
        const vec a = v_set(basis[row]), b = v_set(basis[pitch + row]);
        const vec c = v_set(basis[2 * pitch + row]);
        UNROLLED
        for (int k = 0; k < 4; k++) {
            const vec e = v_load(residuals + row * WIDE + k * LANES);
            totals[0][k] = v_fma(a, e, totals[0][k]);
            totals[1][k] = v_fma(b, e, totals[1][k]);
            totals[2][k] = v_fma(c, e, totals[2][k]);
        }
    }
    UNROLLED
    for (int column = 0; column < 3; column++) {
        UNROLLED
        for (int k = 0; k < 4; k++)
            if (column < columns && k * LANES < fits)
                add_to_sums(sums + k * LANES, column, totals[column][k]);
    }
}

/* Returns whether any of the WIDE series from `first` on takes part in this pass. */
INLINE int any_wanted(const fr_projection *p, ptrdiff_t first)
{
    int wanted = 0;
    for (ptrdiff_t fit = first; fit < first + WIDE && fit < p->fits; fit++)
        wanted |= p->is_wanted[fit];
    return wanted;
}

/* Adds a tile's projections to its series' sums. Returns how many entries it made in
   `missing_list`. */
static ptrdiff_t project(const fr_projection *given)
{
    const fr_projection p = *given;
    const ptrdiff_t columns = p.design->columns - 1, pitch = p.design->pitch;
    const int is_simple = !(p.y_lo || p.design->w || p.is_sloped);
    double residuals[FR_PROJECTED_ROWS * WIDE];
    uint32_t *missing_list = p.missing_list;
    if (p.fits % WIDE)
        memset(residuals, 0, sizeof residuals);
    for (ptrdiff_t start = 0; start < p.rows; start += FR_PROJECTED_ROWS) {
        const ptrdiff_t stop =
            start + FR_PROJECTED_ROWS < p.rows ? start + FR_PROJECTED_ROWS : p.rows;
        for (ptrdiff_t first = 0; first < p.fits; first += WIDE) {
            if (p.is_sloped && !any_wanted(&p, first))
                continue;
            for (ptrdiff_t fit = first; fit < first + WIDE && fit < p.fits; fit += LANES) {
                double *out = residuals + (fit - first);
                missing_list = is_simple
                                   ? find_residuals(&p, start, stop, fit, out, missing_list, 1)
                                   : find_residuals(&p, start, stop, fit, out, missing_list, 0);
            }
            for (ptrdiff_t column = 0; column < columns; column += 3)
                project_tile(p.basis + column * pitch + p.first_row + start, pitch, residuals,
                             stop - start, columns - column, p.fits - first,
                             p.sums + 2 * column * FR_PITCH + first);
        }
    }
    return missing_list - p.missing_list;
}
