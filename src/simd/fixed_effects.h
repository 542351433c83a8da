/* The loops for fixed effects: summing rows by level, demeaning them, and multiplying by the matrix
   of the reduced system.

   A table has a row for each level, of two (hi, lo) pairs that describe the level and then a pair
   for each variable. One vector holds the pairs of several variables. If the variables do not fill
   the last vector, it starts earlier in the row, so that it never runs past the row's end. */

#define PAIRS ((LANES + 1) / 2)
#define LEVEL_WEIGHT 1
#define LEVEL_UNIT 3
#define LEVEL_HEADER 4
#define LEVELS_AHEAD 32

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

/* Returns a prefetcher that spreads one of several shares of a block's upcoming addresses over so
   many calls of `prefetch_some`. */
INLINE prefetcher prefetcher_for(const fr_block *block, ptrdiff_t share, ptrdiff_t shares,
                                 ptrdiff_t calls)
{
    const uint64_t length = ((uint64_t)block->upcoming_count << 16) / (uint64_t)shares;
    const prefetcher ahead = {block->upcoming, length * (uint64_t)share, length / (uint64_t)calls};
    return ahead;
}

INLINE void prefetch_some(prefetcher *ahead)
{
    const uint64_t first = ahead->position >> 16;
    ahead->position += ahead->step;
    for (uint64_t k = first; k < ahead->position >> 16; k++)
        fr_prefetch((const void *)ahead->addresses[k]);
}

/* Loads the halves of a few variables' means for a vector of rows, which have these levels. */
INLINE void load_means(const double *means, const int64_t *levels, ptrdiff_t width, vec *halves)
{
    double square[LANES * LANES];
    int is_one_level = levels[0] == levels[LANES - 1];
    for (int k = 1; is_one_level && k < LANES - 1; k++)
        is_one_level = levels[k] == levels[0];
    if (is_one_level) {
        UNROLLED
        for (int k = 0; k < 2 * PAIRS; k++)
            halves[k] = v_set(means[place_of(levels[0], width) + k]);
        return;
    }
    UNROLLED
    for (int k = 0; k < LANES; k++)
        v_store(square + k * LANES, v_load(means + place_of(levels[k], width)));
    v_load_transposed(square, LANES, halves);
}

/* Subtracts from each row of a block the means of its level, exactly. There is a level for each of
   the block's n rows. This is for one of so many `keys`, which share the prefetching. */
static void demean(const fr_block *given, const fr_levels *own, ptrdiff_t key, ptrdiff_t keys)
{
    const fr_block block = *given;
    const int64_t *levels = own->levels;
    const int is_cached = own->is_cached;
    const ptrdiff_t variables = block.columns - 1, width = LEVEL_HEADER + 2 * variables;
    prefetcher upcoming =
        prefetcher_for(&block, key, keys, (variables + PAIRS - 1) / PAIRS * (block.n / LANES));
    for (ptrdiff_t first = 0; first < variables; first += PAIRS) {
        const ptrdiff_t start = first_in_vector(first, variables);
        const double *means = own->table + LEVEL_HEADER + 2 * start;
        for (ptrdiff_t i = 0; !is_cached && i < LEVELS_AHEAD && i < block.n; i++)
            prefetch_level(means, levels[i], width);
        for (ptrdiff_t i = 0; i < block.n; i += LANES) {
            const ptrdiff_t ahead = i + LEVELS_AHEAD < block.n ? i + LEVELS_AHEAD : i;
            vec halves[2 * PAIRS];
            prefetch_some(&upcoming);
            if (!is_cached) {
                UNROLLED
                for (int k = 0; k < LANES; k++)
                    prefetch_level(means, levels[ahead + k], width);
            }
            load_means(means, levels + i, width, halves);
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
#define ROWS_TRANSPOSED 32
#define ROWS_BETWEEN_CARRIES 64

/* Adds a value to a (hi, lo) pair in memory. The rounding error collects in its low half. */
INLINE void add_to_pair(double *sum, double value)
{
    const double hi = sum[0] + value, taken = hi - sum[0];
    sum[1] += (sum[0] - (hi - taken)) + (value - taken);
    sum[0] = hi;
}

/* Moves what it can of each low half in a level's row of the table to its high half. */
static void renormalise_level(double *sums, ptrdiff_t width)
{
    for (ptrdiff_t j = LEVEL_WEIGHT; j < width; j = j == LEVEL_WEIGHT ? LEVEL_HEADER : j + 2) {
        const double lo = sums[j + 1];
        sums[j + 1] = 0;
        add_to_pair(sums + j, lo);
    }
}

/* Adds the rows from `start` up to `stop`, a vector each, to their levels' sums. A run of rows of
   one level is summed in registers. Weighted rows have been multiplied by their `weights`, which
   with `counts` are summed too. */
INLINE void add_rows_to_levels(const double *rows, const double *weights, ptrdiff_t start,
                               ptrdiff_t stop, ptrdiff_t count, const fr_levels *key,
                               ptrdiff_t place, ptrdiff_t width, int counts, const int is_weighted)
{
    const int64_t *levels = key->levels;
    const int is_cached = key->is_cached;
    double *table = key->table;
    for (ptrdiff_t i = start; i < stop;) {
        const ptrdiff_t first = i;
        const int64_t level = levels[i];
        if (level < 0) {
            i++;
            continue;
        }
        if (!is_cached) {
            const int64_t later = levels[i + LEVELS_AHEAD < count ? i + LEVELS_AHEAD : i];
            prefetch_at(table, later * width);
            prefetch_at(table, later * width + place + LANES - 1);
        }
        double *sums = table + level * width;
        const double unit = is_weighted && sums[LEVEL_UNIT] != 0 ? sums[LEVEL_UNIT] : 1;
        const vec units = v_set(unit);
        pair total =
            two_sum(v_load(sums + place), v_mul(units, v_load(rows + (i - start) * LANES)));
        while (++i < stop && levels[i] == level) {
            const pair next = two_sum(total.hi, v_mul(units, v_load(rows + (i - start) * LANES)));
            total.hi = next.hi;
            total.lo = v_add(total.lo, next.lo);
        }
        v_store(sums + place, v_add(total.hi, v_carry(total.lo)));
        if (!counts)
            continue;
        sums[0] += (double)(i - first);
        if (!is_weighted)
            continue;
        sums[LEVEL_UNIT] = unit;
        for (ptrdiff_t row = first; row < i; row++)
            add_to_pair(sums + LEVEL_WEIGHT, weights[row] * unit);
        /* Products fill their low halves, whose own sums would come to be rounded. */
        if ((int64_t)sums[0] % ROWS_BETWEEN_CARRIES < i - first)
            renormalise_level(sums, width);
    }
}

/* Does as `add_to_levels` does, with weights or without. */
INLINE void add_block_to_levels(const fr_block *given, ptrdiff_t count, const fr_levels *keys,
                                ptrdiff_t key_count, const int is_weighted)
{
    const fr_block block = *given;
    const ptrdiff_t variables = block.columns - 1, width = LEVEL_HEADER + 2 * variables;
    double rows[ROWS_TRANSPOSED * LANES];
    prefetcher upcoming =
        prefetcher_for(&block, 0, 1, (variables + PAIRS - 1) / PAIRS * (block.n / LANES));
    for (ptrdiff_t start = 0; start < count; start += ROWS_TRANSPOSED) {
        const ptrdiff_t stop = start + ROWS_TRANSPOSED < count ? start + ROWS_TRANSPOSED : count;
        for (ptrdiff_t first = 0; first < variables; first += PAIRS) {
            const ptrdiff_t lowest = first_in_vector(first, variables);
            for (ptrdiff_t i = start; i < stop; i += LANES) {
                double square[LANES * LANES];
                prefetch_some(&upcoming);
                UNROLLED
                for (int k = 0; k < PAIRS; k++) {
                    pair value = lowest + k < first ? pair_of(v_set(0.0))
                                                    : load_column(&block, lowest + k + 1, i);
                    if (is_weighted)
                        value = pair_mul(value, pair_of(v_load(block.w + i)));
                    v_store(square + 2 * k * LANES, value.hi);
                    v_store(square + (2 * k + 1) * LANES, value.lo);
                }
                transpose_square(square, LANES, rows + (i - start) * LANES, LANES);
            }
            for (ptrdiff_t k = 0; k < key_count; k++)
                add_rows_to_levels(rows, block.w, start, stop, count, keys + k,
                                   LEVEL_HEADER + 2 * lowest, width, !first, is_weighted);
        }
    }
}

/* Adds a block's first `count` rows to their levels' sums and counts, for each of several keys. A
   row whose level is negative is left out. Each sum's rounding errors collect in its low half. A
   level that has no unit of weight yet gets 1, so any weights must be of moderate size. */
static void add_to_levels(const fr_block *block, ptrdiff_t count, const fr_levels *keys,
                          ptrdiff_t key_count, int is_weighted)
{
    if (is_weighted)
        add_block_to_levels(block, count, keys, key_count, 1);
    else
        add_block_to_levels(block, count, keys, key_count, 0);
}
#else
#define add_to_levels NULL /* A vector cannot hold a pair. */
#endif

#define LINE FR_MAX_LANES /* the doubles in a level's entry of `effects` or `out` */
#define ROWS_AT_ONCE 4

/* Returns the total of one row's effects. */
INLINE vec effects_of_row(const double *effects, const int32_t *codes, const ptrdiff_t keys)
{
    vec total = v_load(effects + (ptrdiff_t)codes[0] * LINE);
    for (ptrdiff_t k = 1; k < keys; k++)
        total = v_add(total, v_load(effects + (ptrdiff_t)codes[k] * LINE));
    return total;
}

/* Returns the weighted total of the effects of a few rows from `first` on. */
INLINE vec total_of_rows(const fr_reduced_product *p, ptrdiff_t first, const int rows,
                         const ptrdiff_t keys, const int is_weighted)
{
    vec total = v_set(-0.0);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        const vec value = effects_of_row(p->effects, p->codes + (first + i) * keys, keys);
        total = v_add(total, is_weighted ? v_mul(v_set(p->weights[first + i]), value) : value);
    }
    return total;
}

/* Adds the values of a few rows from `first` on, whose group has this mean, to their levels. All
   their codes are loaded before anything is stored, since a processor may hold a load back until it
   knows where every earlier store goes. */
INLINE void add_values(const fr_reduced_product *p, vec mean, ptrdiff_t first, const int rows,
                       const ptrdiff_t keys, const int is_weighted)
{
    ptrdiff_t places[ROWS_AT_ONCE][FR_MAX_KEYS];
    vec values[ROWS_AT_ONCE];
    prefetch_at(p->codes + first * keys, 128);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        const int32_t *codes = p->codes + (first + i) * keys;
        for (ptrdiff_t k = 0; k < keys; k++)
            places[i][k] = (ptrdiff_t)codes[k] * LINE;
        values[i] = v_sub(effects_of_row(p->effects, codes, keys), mean);
        if (is_weighted)
            values[i] = v_mul(v_set(p->weights[first + i]), values[i]);
    }
    UNROLLED
    for (int i = 0; i < rows; i++)
        for (ptrdiff_t k = 0; k < keys; k++)
            v_store(p->out + places[i][k], v_add(v_load(p->out + places[i][k]), values[i]));
}

/* Returns the mean of a group's effects, less any offsets, for the columns from `column` on. */
INLINE vec mean_of_group(const fr_reduced_product *p, ptrdiff_t group, ptrdiff_t column,
                         const ptrdiff_t keys, const int is_weighted)
{
    const ptrdiff_t start = p->bounds[group], stop = p->bounds[group + 1];
    double weight = is_weighted ? 0 : (double)(stop - start), lanes[LANES];
    vec mean = v_set(0.0);
    ptrdiff_t i = start;
    for (; keys <= 2 && i + ROWS_AT_ONCE <= stop; i += ROWS_AT_ONCE)
        mean = v_add(mean, total_of_rows(p, i, ROWS_AT_ONCE, keys, is_weighted));
    NOT_UNROLLED
    for (; i < stop; i++)
        mean = v_add(mean, total_of_rows(p, i, 1, keys, is_weighted));
    for (i = start; is_weighted && i < stop; i++)
        weight += p->weights[i];
    mean = v_mul(mean, v_set(1 / weight));
    if (!p->means || start == stop)
        return mean;
    v_store(lanes, mean);
    for (ptrdiff_t k = 0; k < LANES && column + k < p->columns; k++) {
        p->means[(column + k) * p->groups + group] = lanes[k];
        lanes[k] -= p->offsets[(column + k) * p->groups + group];
    }
    return v_load(lanes);
}

/* Does as `reduced_product` does, for one number of keys. Each group's mean is found one group
   early, so that nothing waits for it. */
INLINE void product_of_groups(const fr_reduced_product *given, ptrdiff_t first, ptrdiff_t stop,
                              const ptrdiff_t keys, const int is_weighted)
{
    fr_reduced_product p = *given;
    NOT_UNROLLED
    for (ptrdiff_t column = 0; column < p.columns; column += LANES) {
        const ptrdiff_t place = column / LINE * p.levels * LINE + column % LINE;
        vec mean = v_set(0.0), next = mean;
        p.effects = given->effects + place;
        p.out = given->out + place;
        for (ptrdiff_t group = first; group <= stop; group++, mean = next) {
            if (group < stop)
                next = mean_of_group(&p, group, column, keys, is_weighted);
            const ptrdiff_t end = p.bounds[group];
            ptrdiff_t i = group > first ? p.bounds[group - 1] : end;
            for (; keys <= 2 && i + ROWS_AT_ONCE <= end; i += ROWS_AT_ONCE)
                add_values(&p, mean, i, ROWS_AT_ONCE, keys, is_weighted);
            NOT_UNROLLED
            for (; i < end; i++)
                add_values(&p, mean, i, 1, keys, is_weighted);
        }
    }
}

/* Adds to `out` what the groups from `first` up to `stop` give to the product. */
static void reduced_product(const fr_reduced_product *p, ptrdiff_t first, ptrdiff_t stop)
{
    if (p->keys == 1)
        product_of_groups(p, first, stop, 1, p->weights != NULL);
    else if (p->keys == 2)
        product_of_groups(p, first, stop, 2, p->weights != NULL);
    else
        product_of_groups(p, first, stop, p->keys, p->weights != NULL);
}
