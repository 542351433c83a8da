/* The loops of order statistics: ranking a few values, and partitioning many about a pivot.

   Arrays must have room for a whole vector past their last value, and must not hold NaN. */

/* Returns i, i + 1, ... in the lanes. */
INLINE vec lane_numbers(ptrdiff_t i)
{
    static const double steps[FR_MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    return v_add(v_set((double)i), v_load(steps));
}

/* Returns the bits of the lanes that hold rows, where `left` rows remain. */
INLINE int live_bits(ptrdiff_t left)
{
    return left >= LANES ? ALL_LANES : (1 << left) - 1;
}

INLINE vec plus_one_where(mask m, vec count)
{
#if LANES == 8 /* This is one instruction, a masked addition. */
    return v_select(m, v_add(count, v_set(1.0)), count);
#else
    return v_add(count, v_select(m, v_set(1.0), v_set(0.0)));
#endif
}

/* Writes the place that a stable sort would give to each of n values, and returns the number of
   inversions: the pairs that the sort would exchange. It compares every pair, so n must be small.
 */
static ptrdiff_t sort_ranks(const double *values, ptrdiff_t n, double *ranks)
{
    vec inversions = v_set(0.0);
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec own = v_load(values + i), index = lane_numbers(i);
        vec earlier = v_set(0.0), later = earlier, place = v_set((double)i);
        const ptrdiff_t stop = i + LANES < n ? i + LANES : n;
        ptrdiff_t j = 0;
        NOT_UNROLLED
        for (; j < i; j++)
            earlier = plus_one_where(v_at_most(v_set(values[j]), own), earlier);
        NOT_UNROLLED
        for (; j < stop; j++, place = v_add(place, v_set(1.0))) {
            const vec other = v_set(values[j]);
            earlier = plus_one_where(m_and(v_less(place, index), v_at_most(other, own)), earlier);
            later = plus_one_where(m_and(v_less(index, place), v_less(other, own)), later);
        }
        NOT_UNROLLED
        for (; j < n; j++)
            later = plus_one_where(v_less(v_set(values[j]), own), later);
        v_store(ranks + i, v_add(earlier, later));
        inversions = v_add(inversions, later);
    }
    return (ptrdiff_t)lane_total(pair_of(inversions));
}

/* Writes the values that have `count` given ranks among n, where the least has `first_rank`. The
   value of rank k is the largest that has no more than k others below it. n is at most
   FR_MOST_RANKED, and the array needs room for three whole vectors past its last value. */
static void select_few(double *values, ptrdiff_t n, const int64_t *ranks, int count,
                       int64_t first_rank, double *out)
{
    double below[FR_MOST_RANKED + 3 * LANES];
    for (int k = 0; k < 3; k++)
        v_store(values + n + k * LANES, v_set(values[0]));
    for (ptrdiff_t i = 0; i < n; i += 3 * LANES) {
        vec own[3], counts[3];
        for (int k = 0; k < 3; k++) {
            own[k] = v_load(values + i + k * LANES);
            counts[k] = v_set(0.0);
        }
        NOT_UNROLLED
        for (ptrdiff_t j = 0; j < n; j++)
            for (int k = 0; k < 3; k++)
                counts[k] = plus_one_where(v_less(v_set(values[j]), own[k]), counts[k]);
        for (int k = 0; k < 3; k++)
            v_store(below + i + k * LANES, counts[k]);
    }
    for (int k = 0; k < count; k++) {
        const vec rank = v_set((double)(ranks[k] - first_rank));
        vec best = v_set(-HUGE_VAL);
        NOT_UNROLLED
        for (ptrdiff_t i = 0; i < n; i += LANES)
            best =
                v_select(v_at_most(v_load(below + i), rank), v_max(best, v_load(values + i)), best);
        out[k] = lane_extreme(best, 1);
    }
}

/* Moves the values that are below the pivot to the front, and copies those above it to `above`.
   Writes the number of each to `counts`. */
static void partition(double *values, ptrdiff_t n, double pivot, double *above, ptrdiff_t *counts)
{
    const vec limit = v_set(pivot);
    ptrdiff_t low = 0, high = 0;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec own = v_load(values + i);
        const int live = live_bits(n - i);
        low += v_append(values + low, m_bits(v_less(own, limit)) & live, own);
        high += v_append(above + high, m_bits(v_less(limit, own)) & live, own);
    }
    counts[0] = low;
    counts[1] = high;
}
