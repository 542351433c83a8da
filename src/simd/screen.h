/* Packing a block's usable rows together. A row is usable if it is finite and has a positive
   weight. */

/* Appends row i to `kept` if it is usable, and returns its row flags. */
INLINE int screen_row(const fr_rows *rows, ptrdiff_t i, fr_rows *kept)
{
    const double w = rows->w ? rows->w[i] : 1.0;
    const int row_flags = fr_row_flags(rows->x[i], rows->y[i], w);
    kept->x[kept->n] = rows->x[i];
    kept->y[kept->n] = rows->y[i];
    if (rows->w)
        kept->w[kept->n] = rows->w[i];
    if (rows->x_lo)
        kept->x_lo[kept->n] = rows->x_lo[i];
    if (rows->y_lo)
        kept->y_lo[kept->n] = rows->y_lo[i];
    kept->n += !row_flags && w > 0;
    return row_flags & ~FR_ROW_MASKED;
}

/* Does as `screen` does. It is inlined, so that the checks for absent arrays can be dropped. */
INLINE int screen_as(const fr_rows rows, fr_rows *out)
{
    fr_rows kept = *out;
    ptrdiff_t i = 0;
    int row_flags = 0;
    kept.n = 0;
    for (; i + LANES <= rows.n; i += LANES) {
        /* Prefetch half of the next block. The sweep of this one fetches the rest. */
        if (i % 16 == 0) {
            prefetch_at(rows.x + i, rows.n);
            prefetch_at(rows.y + i, rows.n);
        }
        vec x = v_load(rows.x + i), y = v_load(rows.y + i);
        vec w = rows.w ? v_load(rows.w + i) : v_set(1.0);
        vec zero_if_finite = v_mul(rows.w ? v_add(v_add(x, y), w) : v_add(x, y), v_set(0.0));
        int usable = m_bits(v_less(zero_if_finite, w));
        if (usable == ALL_LANES) {
            v_store(kept.x + kept.n, x);
            v_store(kept.y + kept.n, y);
            if (rows.w)
                v_store(kept.w + kept.n, w);
            if (rows.x_lo)
                v_store(kept.x_lo + kept.n, v_load(rows.x_lo + i));
            if (rows.y_lo)
                v_store(kept.y_lo + kept.n, v_load(rows.y_lo + i));
            kept.n += LANES;
            continue;
        }
        for (int left = ALL_LANES - usable; left; left &= left - 1) {
            const int bit = left & -left;
            const ptrdiff_t row = i + !!(bit & 0xAA) + 2 * !!(bit & 0xCC) + 4 * !!(bit & 0xF0);
            const double weight = rows.w ? rows.w[row] : 1.0;
            const int cause = fr_row_flags(rows.x[row], rows.y[row], weight);
            row_flags |= cause & ~FR_ROW_MASKED;
            usable |= !cause && weight > 0 ? bit : 0; /* The sum of its values had overflowed. */
        }
        v_append(kept.y + kept.n, usable, y);
        if (rows.w)
            v_append(kept.w + kept.n, usable, w);
        if (rows.x_lo)
            v_append(kept.x_lo + kept.n, usable, v_load(rows.x_lo + i));
        if (rows.y_lo)
            v_append(kept.y_lo + kept.n, usable, v_load(rows.y_lo + i));
        kept.n += v_append(kept.x + kept.n, usable, x);
    }
    for (; i < rows.n; i++)
        row_flags |= screen_row(&rows, i, &kept);
    out->n = kept.n;
    return row_flags;
}

/* Copies a block's usable rows to `out`, which may have the same buffers. Returns the FR_ROW_ flags
   of the rows that were left out. */
static int screen(const fr_rows *block, fr_rows *out)
{
    const fr_rows pairs = {block->x, block->y, NULL, NULL, NULL, NULL, block->n};
    if (block->w || block->x_lo || block->y_lo)
        return screen_as(*block, out);
    return screen_as(pairs, out);
}
