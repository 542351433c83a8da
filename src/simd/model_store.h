/* Storing many solved models, one to a lane, in as few numbers as keep their accuracy.

   A state has low halves, and the intercept's row of the covariance's square root. On ordinary data
   the first change no prediction, and the second follows from the pivot. They are then stored as 0,
   in memory that starts as untouched pages of zeros. */

#define TRIANGLE(size) ((size) * ((size) + 1) / 2)

/* The squares of the largest errors that are allowed: of a fitted value, relative to the residual
   standard deviation; and of a point's coordinates in the orthonormal basis, relative to their
   spread. */
#define FITTED_VALUE_TOLERANCE 1e-20
#define COORDINATE_TOLERANCE 1e-24
/* The intercept's row is derived only if its terms' squares cancel by less than this. */
#define MOST_INTERCEPT_CANCELLATION 1e4

/* Sets the lanes in which the pivot's low halves must be kept, and those in which the intercept's
   row must. */
INLINE void judge_x_state(const fr_models *to, const vec *x_state, mask *keeps)
{
    const vec *pivot = x_state + to->centres, *pivot_lo = x_state + to->centres_lo;
    vec shifts = v_set(0.0), terms = shifts;
    vec variance = v_mul(x_state[to->directions], x_state[to->directions]);
    for (ptrdiff_t j = 1; j <= to->predictors; j++) {
        const vec *direction = x_state + to->directions + TRIANGLE(j);
        vec shift = v_set(0.0), size = shift;
        for (ptrdiff_t k = 0; k < j; k++) {
            shift = v_add(shift, v_mul(direction[k + 1], pivot_lo[k]));
            size = v_add(size, v_abs(v_mul(direction[k + 1], pivot[k])));
        }
        shifts = v_add(shifts, v_mul(shift, shift));
        terms = v_add(terms, v_mul(size, size));
        variance = v_add(variance, v_mul(direction[0], direction[0]));
    }
    keeps[FR_LOW_HALF_OF_X] =
        v_less(v_set(COORDINATE_TOLERANCE), v_mul(shifts, x_state[FR_TOTAL_WEIGHT]));
    keeps[FR_INTERCEPT_ROW] = v_less(v_mul(variance, v_set(MOST_INTERCEPT_CANCELLATION)), terms);
}

/* Returns the weighted sum of squares by which the slopes' low halves move the fitted values. It
   is |u|^2, where the transpose of the directions times u is those low halves. */
INLINE vec squares_of_low_slopes(const fr_models *to, const vec *y_state, const vec *x_state,
                                 vec *u)
{
    const vec *directions = x_state + to->directions;
    vec squares = v_set(0.0);
    for (ptrdiff_t k = to->predictors; k > 0; k--) {
        vec left = y_state[to->slopes_lo + k - 1];
        for (ptrdiff_t j = k + 1; j <= to->predictors; j++)
            left = v_sub(left, v_mul(directions[TRIANGLE(j) + k], u[j - 1]));
        u[k - 1] = v_div(left, directions[TRIANGLE(k) + k]);
        squares = v_add(squares, v_mul(u[k - 1], u[k - 1]));
    }
    return squares;
}

/* Sets the lanes in which y's low halves must be kept. Where the pivot loses its own, the low half
   of y's mean moves along the plane to make up for them. So the choice for the x state does not
   depend on y, and series can share one. */
INLINE void judge_y_state(const fr_models *to, vec *y_state, const vec *x_state, mask *keeps,
                          vec *spare)
{
    vec step = v_set(0.0), low_slopes = step;
    for (ptrdiff_t k = 0; k < to->predictors; k++) {
        step = v_add(step, v_mul(y_state[to->slopes + k], x_state[to->centres_lo + k]));
        low_slopes = v_add(low_slopes, v_abs(y_state[to->slopes_lo + k]));
    }
    const vec mean_lo = y_state[FR_Y_CENTRE_LO] =
        v_sub(y_state[FR_Y_CENTRE_LO], v_unless(keeps[FR_LOW_HALF_OF_X], step));
    const vec weight = v_max(x_state[FR_TOTAL_WEIGHT], y_state[FR_ROWS_USED]);
    vec squares = v_mul(v_mul(mean_lo, mean_lo), x_state[FR_TOTAL_WEIGHT]);
    if (m_bits(v_less(v_set(0.0), low_slopes)))
        squares = v_add(squares, squares_of_low_slopes(to, y_state, x_state, spare));
    const vec allowed = v_mul(y_state[FR_RESIDUAL], v_set(FITTED_VALUE_TOLERANCE));
    keeps[FR_LOW_HALF_OF_Y] =
        v_less(v_mul(allowed, x_state[FR_TOTAL_WEIGHT]), v_mul(squares, weight));
}

/* Does as `store_models` does. Given `pending`, an entry that is always stored goes instead to
   vector LANES * e there, where e is its column's index, until `store_pending` is called. */
INLINE void store_or_hold(const fr_models *to, vec *y_state, const vec *x_state,
                          const ptrdiff_t *indices, int wanted, vec *spare, vec *pending)
{
    mask keeps[FR_KINDS_OF_ENTRY];
    keeps[FR_UNLESS_ZERO] = every_lane();
    if (to->may_drop) {
        judge_x_state(to, x_state, keeps);
        judge_y_state(to, y_state, x_state, keeps, spare);
    }
    for (fr_stored_entry *own = to->entries; own < to->entries + to->entry_count; own++) {
        const ptrdiff_t x_entry = own->entry - to->y_state_size;
        const vec *value = x_entry < 0 ? y_state + own->entry : x_state + x_entry;
        double *column = own->column;
        int lanes = wanted;
        if (pending && own->kind == FR_ALWAYS) {
            pending[LANES * (own - to->entries)] = *value;
            continue;
        }
        if (own->kind != FR_ALWAYS) {
            lanes &= m_bits(keeps[own->kind]) & (ALL_LANES ^ m_bits(v_equal(*value, v_set(0.0))));
            if (!lanes)
                continue;
            if (!own->is_written)
                own->is_written = 1;
        }
        UNROLLED
        for (int k = 0; k < LANES; k++)
            if (lanes >> k & 1)
                column[indices[k]] = ((const double *)value)[k];
        /* There are more columns than the processor's own prefetcher can follow. */
        prefetch_at(column, indices[0] + 2 * FR_MAX_LANES);
    }
}

/* Writes the model in lane k to index indices[k] of each of the store's columns, if bit k of
   `wanted` is set. The arrays hold vectors, and `spare` has room for one for each predictor. */
static void store_models(const fr_models *to, double *y_state, const double *x_state,
                         const ptrdiff_t *indices, int wanted, double *spare)
{
    store_or_hold(to, (vec *)y_state, (const vec *)x_state, indices, wanted, (vec *)spare, NULL);
}

/* Writes the entries that `store_or_hold` held for up to LANES windows of each lane, from window
   `first` on. A lane's windows are neighbours in each column, so they make one vector. */
static void store_pending(const fr_lane_batches *t, const vec *pending, ptrdiff_t first)
{
    const fr_models *to = t->models;
    ptrdiff_t fewest = LANES;
    for (int k = 0; k < LANES; k++)
        fewest = t->count[k] - first < fewest ? t->count[k] - first : fewest;
    for (ptrdiff_t e = 0; e < to->entry_count; e++) {
        if (to->entries[e].kind != FR_ALWAYS)
            continue;
        const double *held = (const double *)(pending + LANES * e);
        double *column = to->entries[e].column + first;
        if (fewest < LANES) {
            for (int k = 0; k < LANES; k++)
                for (ptrdiff_t i = 0; i < LANES && first + i < t->count[k]; i++)
                    column[t->index[k] + i] = held[i * LANES + k];
            continue;
        }
        vec square[LANES];
        v_load_transposed(held, LANES, square);
        UNROLLED
        for (int k = 0; k < LANES; k++) {
            v_store(column + t->index[k], square[k]);
            prefetch_at(column, t->index[k] + 2 * LANES);
        }
    }
}
