/* Summing many small models at once, by adding each row to its own group's sums. fr_scatter
   describes the arrays. */

enum { ROWS_AHEAD = 12 };

/* Moves a group's subtotal into its totals. The first is only copied, so that short groups never
   touch the pages of the low halves. */
INLINE void flush_subtotal(double *sums, double *hi, double *lo, ptrdiff_t size, int is_first)
{
    for (ptrdiff_t k = 0; k < size; k += LANES) {
        if (is_first)
            v_store(hi + k, v_load(sums + k));
        else
            add_to_totals(hi + k, lo + k, pair_of(v_load(sums + k)));
        v_store(sums + k, v_set(0.0));
    }
}

/* Adds the products of one row, with weight w, to its group's subtotal. */
INLINE void scatter_row(const fr_scatter *s, const double *row, double w, int64_t group,
                        const int columns)
{
    double *shifts = s->subtotals + group * s->subtotal_size, *sums = shifts + FR_SCATTERED_COLUMNS;
    double d[FR_SCATTERED_COLUMNS];
    const int64_t count = ++s->counts[group];
    if (count == 1 && s->sets_shifts)
        memcpy(shifts + 1, row + 1, (FR_SCATTERED_COLUMNS - 1) * sizeof(double));
    UNROLLED
    for (int k = 0; k < FR_SCATTERED_COLUMNS; k += LANES)
        v_store(d + k, v_sub(v_load(row + k), v_load(shifts + k)));
    for (int j = 0; s->provisionals && j < columns - 1; j++)
        d[columns - 1] -= s->provisionals[group * FR_SCATTERED_COLUMNS + j] * d[j];
    double *sum = sums;
    UNROLLED
    for (int k = 0; k < columns; k += LANES) {
        const vec weighted = v_mul(v_load(d + k), v_set(w));
        UNROLLED
        for (int i = k; i < columns; i++, sum += LANES)
            v_store(sum, v_fma(weighted, v_set(d[i]), v_load(sum)));
    }
    if (count % FR_SCATTERED_SUBTOTAL_ROWS == 0)
        flush_subtotal(sums, s->totals + group * s->size, s->totals_lo + group * s->size, s->size,
                       count == FR_SCATTERED_SUBTOTAL_ROWS);
}

/* Adds a block's transposed rows to their groups, for a constant number of columns. */
INLINE void scatter_as(const fr_block *block, const fr_scatter *s, const double *rows,
                       const int columns)
{
    for (ptrdiff_t i = 0; i < s->rows; i++) {
        const double w = block->w ? block->w[i] : 1.0;
        for (ptrdiff_t k = 0; k < s->subtotal_size; k += 8)
            fr_prefetch(s->subtotals + s->groups[i + ROWS_AHEAD] * s->subtotal_size + k);
        fr_prefetch(s->counts + s->groups[i + ROWS_AHEAD]);
        if (w != 0)
            scatter_row(s, rows + i * FR_SCATTERED_COLUMNS, w, s->groups[i], columns);
    }
}

/* Adds each row of a block that has a nonzero weight to its group's sums. */
static void scatter(const fr_block *block, const fr_scatter *given)
{
    const fr_scatter s = *given;
    double rows[FR_BLOCK_VECTORS * LANES * FR_SCATTERED_COLUMNS];
    transpose(block->hi, block->pitch, FR_SCATTERED_COLUMNS, block->n, rows, FR_SCATTERED_COLUMNS);
    switch (block->columns) {
    case 3: scatter_as(block, &s, rows, 3); break;
    case 4: scatter_as(block, &s, rows, 4); break;
    case 5: scatter_as(block, &s, rows, 5); break;
    case 6: scatter_as(block, &s, rows, 6); break;
    case 7: scatter_as(block, &s, rows, 7); break;
    default: scatter_as(block, &s, rows, FR_SCATTERED_COLUMNS);
    }
}
