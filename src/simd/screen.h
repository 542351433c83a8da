/* Packs a block's usable rows together: those that are finite and have a positive weight. */

INLINE int screen_row(const fr_rows *rows, ptrdiff_t i, fr_rows *kept)
{
    const double x = rows->x[i], y = rows->y[i], w = rows->w ? rows->w[i] : 1.0;
    const int saw = fr_row_faults(x, y, w);
    kept->x[kept->n] = x;
    kept->y[kept->n] = y;
    if (rows->w)
        kept->w[kept->n] = w;
    if (rows->x_lo)
        kept->x_lo[kept->n] = rows->x_lo[i];
    if (rows->y_lo)
        kept->y_lo[kept->n] = rows->y_lo[i];
    kept->n += !saw && w > 0;
    return saw & ~FR_MASKED;
}

/* `out` may be the same buffers as `block`. Returns the FR_SAW_ flags of the rows left out. */
static int screen(const fr_rows *block, fr_rows *out)
{
    const fr_rows rows = *block;
    fr_rows kept = *out;
    ptrdiff_t i = 0;
    int saw = 0;
    kept.n = 0;
    for (; i + LANES <= rows.n; i += LANES) {
        vec x = v_load(rows.x + i), y = v_load(rows.y + i);
        vec w = rows.w ? v_load(rows.w + i) : v_set(1.0);
        vec zero_if_finite = v_mul(v_add(v_add(x, y), w), v_set(0.0));
        if (m_bits(v_less(zero_if_finite, w)) != ALL_LANES) {
            for (int k = 0; k < LANES; k++)
                saw |= screen_row(&rows, i + k, &kept);
            continue;
        }
        v_store(kept.x + kept.n, x);
        v_store(kept.y + kept.n, y);
        if (rows.w)
            v_store(kept.w + kept.n, w);
        if (rows.x_lo)
            v_store(kept.x_lo + kept.n, v_load(rows.x_lo + i));
        if (rows.y_lo)
            v_store(kept.y_lo + kept.n, v_load(rows.y_lo + i));
        kept.n += LANES;
    }
    for (; i < rows.n; i++)
        saw |= screen_row(&rows, i, &kept);
    out->n = kept.n;
    return saw;
}
