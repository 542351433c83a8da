/* The loops for fixed effects: summing rows by level, demeaning them, and multiplying by the matrix
   of the reduced system.

   A table has a row for each level, of two (hi, lo) pairs that describe the level and then a pair
   for each variable. One vector holds the pairs of several variables. If the variables do not fill
   the last vector, it starts earlier in the row, so that it never runs past the row's end. */

#define PAIRS ((LANES + 1) / 2)
#define LEVEL_HEADER 4
#define LEVELS_AHEAD 16

/* Returns the variable at which the vector for those from `first` on starts. It may be negative. */
INLINE ptrdiff_t first_in_vector(ptrdiff_t first, ptrdiff_t variables)
{
    return first + PAIRS <= variables ? first : variables - PAIRS;
}

/* Returns the place of a level's row in a table, or that of the first row if there is no level. */
INLINE ptrdiff_t place_of(int64_t level, ptrdiff_t width)
{
    return level > 0 ? (ptrdiff_t)level * width : 0;
}

INLINE void prefetch_level(const double *table, int64_t level, ptrdiff_t width)
{
    prefetch_at(table, level * width);
    prefetch_at(table, level * width + LANES - 1);
}

/* Subtracts from each row of a block the means of its level, exactly. `levels` has an entry for
   each of the block's n rows. */
static void demean(const fr_block *given, const double *table, const int64_t *levels)
{
    const fr_block block = *given;
    const ptrdiff_t variables = block.columns - 1, width = LEVEL_HEADER + 2 * variables;
    for (ptrdiff_t first = 0; first < variables; first += PAIRS) {
        const ptrdiff_t start = first_in_vector(first, variables);
        const double *means = table + LEVEL_HEADER + 2 * start;
        for (ptrdiff_t i = 0; i < LEVELS_AHEAD && i < block.n; i++)
            prefetch_level(means, levels[i], width);
        for (ptrdiff_t i = 0; i < block.n; i += LANES) {
            const ptrdiff_t ahead = i + LEVELS_AHEAD < block.n ? i + LEVELS_AHEAD : i;
            double square[LANES * LANES];
            vec halves[2 * PAIRS];
            UNROLLED
            for (int k = 0; k < LANES; k++) {
                prefetch_level(means, levels[ahead + k], width);
                v_store(square + k * LANES, v_load(means + place_of(levels[i + k], width)));
            }
            v_load_transposed(square, LANES, halves);
#if LANES == 1
            halves[1] = means[place_of(levels[i], width) + 1];
#endif
            UNROLLED
            for (int k = 0; k < PAIRS; k++) {
                if (start + k < first)
                    continue;
                const pair value = load_column(&block, start + k + 1, i);
                pair left = two_sum(value.hi, v_sub(v_set(-0.0), halves[2 * k]));
                left.lo = v_add(left.lo, v_sub(value.lo, halves[2 * k + 1]));
                store_column(&block, start + k + 1, i, left);
            }
        }
    }
    memset(block.has_lo + 1, 1, (size_t)variables);
}

#ifdef v_carry
#define ROWS_TRANSPOSED 64

/* Adds the rows from `start` up to `stop`, a vector each, to their levels' sums. A run of rows of
   one level is summed in registers. */
INLINE void add_rows_to_levels(const double *rows, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t count,
                               const fr_levels *key, ptrdiff_t place, ptrdiff_t width, int counts)
{
    const int64_t *levels = key->levels;
    double *table = key->table;
    for (ptrdiff_t i = start; i < stop;) {
        const ptrdiff_t first = i;
        const int64_t level = levels[i];
        if (level < 0) {
            i++;
            continue;
        }
        const int64_t later = levels[i + LEVELS_AHEAD < count ? i + LEVELS_AHEAD : i];
        prefetch_at(table, later * width);
        prefetch_at(table, later * width + place + LANES - 1);
        double *sums = table + level * width;
        pair total = two_sum(v_load(sums + place), v_load(rows + (i - start) * LANES));
        while (++i < stop && levels[i] == level) {
            const pair next = two_sum(total.hi, v_load(rows + (i - start) * LANES));
            total.hi = next.hi;
            total.lo = v_add(total.lo, next.lo);
        }
        v_store(sums + place, v_add(total.hi, v_carry(total.lo)));
        if (counts)
            sums[0] += (double)(i - first);
    }
}

/* Adds a block's first `count` rows to their levels' sums and counts, for each of several keys,
   without weights. A row whose level is negative is left out. Each sum's rounding errors collect in
   its low half, which is not renormalised. */
static void add_to_levels(const fr_block *given, ptrdiff_t count, const fr_levels *keys,
                          ptrdiff_t key_count)
{
    const fr_block block = *given;
    const ptrdiff_t variables = block.columns - 1, width = LEVEL_HEADER + 2 * variables;
    double rows[ROWS_TRANSPOSED * LANES];
    ptrdiff_t prefetched = 0;
    for (ptrdiff_t start = 0; start < count; start += ROWS_TRANSPOSED) {
        const ptrdiff_t stop = start + ROWS_TRANSPOSED < count ? start + ROWS_TRANSPOSED : count;
        for (; prefetched * count < block.upcoming_count * stop; prefetched++)
            fr_prefetch((const void *)block.upcoming[prefetched]);
        for (ptrdiff_t first = 0; first < variables; first += PAIRS) {
            const ptrdiff_t lowest = first_in_vector(first, variables);
            for (ptrdiff_t i = start; i < stop; i += LANES) {
                double square[LANES * LANES];
                UNROLLED
                for (int k = 0; k < PAIRS; k++) {
                    const pair value = lowest + k < first ? pair_of(v_set(0.0))
                                                          : load_column(&block, lowest + k + 1, i);
                    v_store(square + 2 * k * LANES, value.hi);
                    v_store(square + (2 * k + 1) * LANES, value.lo);
                }
                transpose_square(square, LANES, rows + (i - start) * LANES, LANES);
            }
            for (ptrdiff_t k = 0; k < key_count; k++)
                add_rows_to_levels(rows, start, stop, count, keys + k, LEVEL_HEADER + 2 * lowest,
                                   width, !first);
        }
    }
}
#else
#define add_to_levels NULL /* A vector cannot hold a pair. */
#endif

/* Returns the total of one row's effects. */
INLINE vec effects_of_row(const double *effects, const int32_t *codes, ptrdiff_t width,
                          const ptrdiff_t keys)
{
    vec total = v_load(effects + codes[0] * width);
    for (ptrdiff_t k = 1; k < keys; k++)
        total = v_add(total, v_load(effects + codes[k] * width));
    return total;
}

/* Does as `reduced_product` does, for one group and one vector of columns from `column` on. */
INLINE void product_of_group(const fr_reduced_product *p, ptrdiff_t group, ptrdiff_t column,
                             const ptrdiff_t keys, const int is_weighted)
{
    const ptrdiff_t start = p->bounds[group], stop = p->bounds[group + 1], width = p->width;
    const double *effects = p->effects + column;
    double weight = is_weighted ? 0 : (double)(stop - start), *out = p->out + column;
    vec mean = v_set(0.0);
    for (ptrdiff_t i = start; i < stop; i++) {
        const vec value = effects_of_row(effects, p->codes + i * keys, width, keys);
        mean = v_add(mean, is_weighted ? v_mul(v_set(p->weights[i]), value) : value);
        if (is_weighted)
            weight += p->weights[i];
    }
    mean = v_mul(mean, v_set(1 / weight));
    if (p->means) {
        double lanes[LANES];
        v_store(lanes, mean);
        for (ptrdiff_t k = 0; k < LANES && column + k < p->columns; k++) {
            p->means[(column + k) * p->groups + group] = lanes[k];
            lanes[k] -= p->offsets[(column + k) * p->groups + group];
        }
        mean = v_load(lanes);
    }
    for (ptrdiff_t i = start; i < stop; i++) {
        const int32_t *codes = p->codes + i * keys;
        vec value = v_sub(effects_of_row(effects, codes, width, keys), mean);
        if (is_weighted)
            value = v_mul(v_set(p->weights[i]), value);
        for (ptrdiff_t k = 0; k < keys; k++)
            v_store(out + codes[k] * width, v_add(v_load(out + codes[k] * width), value));
    }
}

/* Adds to `out` what the groups from `first` up to `stop` give to the product. */
static void reduced_product(const fr_reduced_product *given, ptrdiff_t first, ptrdiff_t stop)
{
    const fr_reduced_product p = *given;
    for (ptrdiff_t group = first; group < stop; group++) {
        if (p.bounds[group] == p.bounds[group + 1])
            continue;
        for (ptrdiff_t column = 0; column < p.columns; column += LANES) {
            if (p.weights)
                product_of_group(&p, group, column, p.keys, 1);
            else if (p.keys == 1)
                product_of_group(&p, group, column, 1, 0);
            else if (p.keys == 2)
                product_of_group(&p, group, column, 2, 0);
            else
                product_of_group(&p, group, column, p.keys, 0);
        }
    }
}
