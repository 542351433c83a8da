/* Fitted values and their standard errors, for lines and models at new points.

   Points are measured from the fit's pivot, which is the means of its terms, or the origin if there
   is no intercept. With dx = terms - pivot and dy = slopes . dx, the fitted value is pivot_y + dy.
   So a large offset costs no digits.

   No product is fused with a sum, so every path gives the same bits. The scalar path can then take
   the points that do not fill a vector. */

/* Float64 is enough where dy's squares are under this multiple of the residuals' squares. Its
   rounding then moves a fitted value by under 1e-11 of the residual standard deviation. */
#define FLOAT64_REACH 1e10

/* A number for each point, or one that they all share. It is read without a branch. */
typedef struct {
    const double *values;
    ptrdiff_t index_mask;
} stream;

#define stream_at(s, i) v_load((s).values + ((i) & (s).index_mask))

/* Returns a stream of `values` or, if they are NULL, of `otherwise`, which is put in `room`.
   Where the caller knows that it `is_shared`, the compiler keeps that in a register. */
INLINE stream stream_or(const double *values, double otherwise, vec *room, const int is_shared)
{
    const int varies = values && !is_shared;
    const stream s = {varies ? values : (const double *)room, varies ? -1 : 0};
    *room = v_set(otherwise);
    return s;
}

/* Returns entry j of some numbers of the points' fits, which is 0 if they were not given. */
INLINE stream stream_of(const fr_numbers *numbers, ptrdiff_t j, vec *room, const int is_shared)
{
    const double *at = numbers->data ? numbers->data + j * numbers->pitch : NULL;
    return stream_or(numbers->varies ? at : NULL, at ? *at : 0, room, is_shared);
}

/* Returns the same entry for one vector of points. */
INLINE vec number_at(const fr_numbers *numbers, ptrdiff_t j, ptrdiff_t i)
{
    if (!numbers->data)
        return v_set(0.0);
    const double *at = numbers->data + j * numbers->pitch;
    return numbers->varies ? v_load(at + i) : v_set(*at);
}

INLINE pair pair_at(const fr_numbers *halves, ptrdiff_t j, ptrdiff_t i)
{
    const pair p = {number_at(halves, j, i), number_at(halves + 1, j, i)};
    return p;
}

/* Returns a rounding error where it is finite, and 0 elsewhere. */
INLINE vec finite_or_zero(vec error)
{
    return v_select(v_less(v_abs(error), v_set(HUGE_VAL)), error, v_set(0.0));
}

/* Returns a - b, with an error relative to the result even if they share a large offset. */
INLINE pair pair_distance(pair a, pair b)
{
    const vec zero = v_set(-0.0);
    const pair d = pair_add(two_sum(a.hi, v_sub(zero, b.hi)), two_sum(a.lo, v_sub(zero, b.lo)));
    return two_sum(d.hi, d.lo);
}

INLINE pair unfused_product(pair a, pair b)
{
    pair p = pair_of(v_mul(a.hi, b.hi));
    p.lo = v_add(product_error(a.hi, b.hi, p.hi), v_add(v_mul(a.hi, b.lo), v_mul(a.lo, b.hi)));
    return p;
}

/* Returns dy for one vector of points, in double-double. */
static pair dy_dd(const fr_fits *fits, const fr_points *points, ptrdiff_t i)
{
    const fr_numbers *numbers = fits->numbers, *nodes = numbers + FR_NODES;
    pair dy = pair_set(0, 0), term = pair_set(1, 0);
    for (ptrdiff_t j = 0; j < fits->predictors; j++) {
        const ptrdiff_t column = nodes->data ? 0 : j;
        const double *lo = points->x_lo[column];
        const pair x = {v_load(points->x[column] + i), lo ? v_load(lo + i) : v_set(0.0)};
        if (nodes->data) {
            const pair node = {number_at(nodes, 3 * j, i), number_at(nodes, 3 * j + 1, i)};
            const pair d = pair_distance(x, node);
            const vec scale = number_at(nodes, 3 * j + 2, i);
            const pair factor = {v_mul(d.hi, scale), v_mul(d.lo, scale)};
            term = unfused_product(term, factor);
        } else {
            term = x;
        }
        const pair dx = pair_distance(term, pair_at(numbers + FR_PIVOT, j, i));
        dy = pair_add(dy, unfused_product(dx, pair_at(numbers + FR_SLOPES, j, i)));
    }
    return dy;
}

/* What one term of the fits needs at each point. */
typedef struct {
    const double *x;
    double *dx; /* NULL, or where to write the term's distance from the pivot */
    stream x_lo, pivot, pivot_lo, slope, node, node_lo, scale;
} term_streams;

INLINE term_streams streams_of_term(const fr_fits *fits, const fr_points *p, ptrdiff_t j, vec *room,
                                    const int is_polynomial, const int is_shared)
{
    const fr_numbers *numbers = fits->numbers;
    term_streams t = {.x = p->x[is_polynomial ? 0 : j], .dx = p->dx ? p->dx + j * p->pitch : NULL};
    t.x_lo = stream_or(p->x_lo[is_polynomial ? 0 : j], 0, room, is_shared);
    t.pivot = stream_of(numbers + FR_PIVOT, j, room + 1, is_shared);
    t.pivot_lo = stream_of(numbers + FR_PIVOT_LO, j, room + 2, is_shared);
    t.slope = stream_of(numbers + FR_SLOPES, j, room + 3, is_shared);
    if (is_polynomial) {
        t.node = stream_of(numbers + FR_NODES, 3 * j, room + 4, is_shared);
        t.node_lo = stream_of(numbers + FR_NODES, 3 * j + 1, room + 5, is_shared);
        t.scale = stream_of(numbers + FR_NODES, 3 * j + 2, room + 6, is_shared);
    }
    return t;
}

/* Returns dy with one more term, for one vector of points, and writes the size of all its terms,
   which bounds its rounding error. The earlier terms' dy and size are in the points' hi and lo. */
INLINE vec add_one_term(const term_streams *t, const fr_points *p, ptrdiff_t i, vec *size,
                        const int is_first, const int is_polynomial)
{
    vec term = v_load(t->x + i), term_lo = stream_at(t->x_lo, i);
    if (is_polynomial) {
        term = v_add(v_sub(term, stream_at(t->node, i)), v_sub(term_lo, stream_at(t->node_lo, i)));
        term = v_mul(term, stream_at(t->scale, i));
        term = is_first ? term : v_mul(term, v_load(p->powers + i));
        term_lo = v_set(0.0);
        v_store(p->powers + i, term);
    }
    const vec slope = stream_at(t->slope, i);
    const vec dx =
        v_add(v_sub(term, stream_at(t->pivot, i)), v_sub(term_lo, stream_at(t->pivot_lo, i)));
    const vec dy = v_mul(dx, slope);
    if (t->dx)
        v_store(t->dx + i, dx);
    *size = is_polynomial ? v_add(v_abs(dy), v_abs(v_mul(term, slope))) : v_abs(dy);
    if (is_first)
        return dy;
    *size = v_add(v_load(p->lo + i), *size);
    return v_add(v_load(p->hi + i), dy);
}

/* Adds term j, which is not the last, to all the points. */
INLINE void add_term_to_points(const fr_fits *fits, const fr_points *p, ptrdiff_t j,
                               const int is_first, const int is_polynomial, const int is_shared)
{
    vec room[7], size;
    const term_streams t = streams_of_term(fits, p, j, room, is_polynomial, is_shared);
    for (ptrdiff_t i = p->start; i < p->stop; i += LANES) {
        v_store(p->hi + i, add_one_term(&t, p, i, &size, is_first, is_polynomial));
        v_store(p->lo + i, size);
    }
}

/* Adds the last term and the pivot's y, and writes the results. */
INLINE void finish_points(const fr_fits *fits, const fr_points *given, const int is_first,
                          const int is_polynomial, const int is_shared)
{
    const fr_numbers *numbers = fits->numbers;
    const fr_points p = *given;
    /* A line is judged by its slope and sxx, and a model by the size of the terms at the point. */
    const int is_line = is_first && numbers[FR_FIT_SXX].data;
    vec room[13], size;
    const term_streams t =
        streams_of_term(fits, &p, fits->predictors - 1, room, is_polynomial, is_shared);
    const stream mean = stream_of(numbers + FR_MEAN, 0, room + 7, is_shared);
    const stream mean_lo = stream_of(numbers + FR_MEAN_LO, 0, room + 8, is_shared);
    const stream sse = stream_of(numbers + FR_FIT_SSE, 0, room + 9, is_shared);
    const stream weight =
        stream_of(numbers + (is_line ? FR_FIT_SXX : FR_FIT_WEIGHT), 0, room + 10, is_shared);
    const stream rows = stream_of(numbers + FR_FIT_ROWS, 0, room + 11, is_shared);
    const stream y_lo = stream_or(p.y_lo, 0, room + 12, is_shared);
    for (ptrdiff_t i = p.start; i < p.stop; i += LANES) {
        pair dy = pair_of(add_one_term(&t, &p, i, &size, is_first, is_polynomial));
        size = is_line ? stream_at(t.slope, i) : size;
        const vec squares =
            v_mul(v_mul(size, size), v_max(stream_at(weight, i), stream_at(rows, i)));
        mask is_close = v_at_most(v_mul(stream_at(sse, i), v_set(FLOAT64_REACH)), squares);
        if (m_bits(is_close)) {
            const pair exact = dy_dd(fits, given, i);
            is_close = m_and(is_close, v_less(v_abs(exact.lo), v_set(HUGE_VAL)));
            dy.hi = v_select(is_close, exact.hi, dy.hi);
            dy.lo = v_select(is_close, exact.lo, dy.lo);
        }
        pair fitted = two_sum(stream_at(mean, i), dy.hi);
        fitted.lo = v_add(v_add(finite_or_zero(fitted.lo), dy.lo), stream_at(mean_lo, i));
        if (!p.out) {
            v_store(p.hi + i, fitted.hi);
            v_store(p.lo + i, fitted.lo);
        } else if (p.y) {
            const vec lo = v_sub(stream_at(y_lo, i), fitted.lo);
            v_store(p.out + i, v_add(v_sub(v_load(p.y + i), fitted.hi), lo));
        } else {
            v_store(p.out + i, v_add(fitted.hi, fitted.lo));
        }
    }
}

INLINE void fitted_values_as(const fr_fits *fits, const fr_points *given, const int is_polynomial,
                             const int is_shared)
{
    const fr_points p = *given;
    if (fits->predictors == 1) {
        finish_points(fits, given, 1, is_polynomial, is_shared);
        return;
    }
    add_term_to_points(fits, &p, 0, 1, is_polynomial, is_shared);
    for (ptrdiff_t j = 1; j < fits->predictors - 1; j++)
        add_term_to_points(fits, &p, j, 0, is_polynomial, is_shared);
    finish_points(fits, given, 0, is_polynomial, is_shared);
}

/* Writes the points' residuals or fitted values to `out`. If that is NULL, the fitted values are
   left in hi + lo, which are not normalised, and so may only be added or rounded to a time. */
static void fitted_values(const fr_fits *fits, const fr_points *points)
{
    int is_shared = !points->y_lo;
    for (int table = 0; table <= FR_FIT_ROWS; table++)
        is_shared &= !fits->numbers[table].varies;
    if (fits->numbers[FR_NODES].data) {
        fitted_values_as(fits, points, 1, 0);
        return;
    }
    for (ptrdiff_t j = 0; j < fits->predictors; j++)
        is_shared &= !points->x_lo[j];
    if (is_shared)
        fitted_values_as(fits, points, 0, 1);
    else
        fitted_values_as(fits, points, 0, 0);
}

/* Returns a power of two that brings numbers up to this size to where their squares are safe, and
   writes its inverse. */
INLINE vec scale_for_squares(vec largest, vec *inverse)
{
    const vec one = v_set(1.0), up = v_set(fr_from_bits((uint64_t)(FR_EXPONENT_BIAS + 600) << 52));
    const vec down = v_set(fr_from_bits((uint64_t)(FR_EXPONENT_BIAS - 600) << 52));
    const mask is_vast = v_less(v_set(1e120), largest), is_tiny = v_less(largest, v_set(1e-120));
    *inverse = v_select(is_vast, up, v_select(is_tiny, down, one));
    return v_select(is_vast, down, v_select(is_tiny, up, one));
}

/* Returns the robust variance of a fitted value over its classical one. `z` has the point's
   coordinates, and `squares` the sum of their squares. */
INLINE vec variance_ratio(const fr_numbers *meat, const double *z, vec squares, ptrdiff_t i,
                          const ptrdiff_t size)
{
    vec total = v_set(0.0);
    for (ptrdiff_t j = 0; j < size; j++) {
        vec row = v_set(0.0);
        for (ptrdiff_t k = 0; k < size; k++)
            row = v_add(row, v_mul(number_at(meat, j * size + k, i), v_load(z + k * LANES)));
        total = v_add(total, v_mul(row, v_load(z + j * LANES)));
    }
    return v_select(v_equal(squares, v_set(0.0)), v_set(1.0), v_div(total, squares));
}

/* Does as `fitted_errors` does. `z` has room for a vector for each predictor, and one more. */
INLINE int fitted_errors_as(const fr_fits *fits, const fr_points *points, int allows_zero,
                            double *out, double *z, const ptrdiff_t predictors)
{
    const fr_numbers *numbers = fits->numbers;
    const fr_numbers directions = numbers[FR_DIRECTIONS];
    const fr_points p = *points;
    const fr_numbers mean_loading = numbers[FR_MEAN_LOADING], scatter = numbers[FR_SCATTER];
    const fr_numbers meat = numbers[FR_MEAT], noise = numbers[FR_MEAT_NOISE];
    int has_negative = 0;
    for (ptrdiff_t i = p.start; i < p.stop; i += LANES) {
        const vec first = number_at(&mean_loading, 0, i);
        vec largest = first, squares = v_set(0.0), inverse;
        v_store(z, first);
        for (ptrdiff_t j = 0; j < predictors; j++) {
            vec share = v_set(0.0);
            for (ptrdiff_t k = 0; k <= j; k++)
                share = v_add(share, v_mul(number_at(&directions, TRIANGLE(j) + k, i),
                                           v_load(p.dx + k * p.pitch + i)));
            v_store(z + (j + 1) * LANES, share);
            largest = v_max(largest, v_abs(share));
        }
        const vec scale = scale_for_squares(largest, &inverse);
        for (ptrdiff_t j = 0; j <= predictors; j++) {
            const vec scaled = v_mul(v_load(z + j * LANES), scale);
            v_store(z + j * LANES, scaled);
            squares = v_add(squares, v_mul(scaled, scaled));
        }
        if (meat.data) {
            vec ratio = variance_ratio(&meat, z, squares, i, predictors + 1);
            const mask is_noise = v_at_most(v_abs(ratio), number_at(&noise, 0, i));
            ratio = v_select(is_noise, v_set(allows_zero ? 0.0 : NAN), ratio);
            has_negative |= m_bits(v_less(ratio, v_set(0.0)));
            squares = v_mul(squares, ratio);
        }
        const vec norm = v_mul(v_sqrt(squares), inverse);
        v_store(out + i, v_mul(norm, number_at(&scatter, 0, i)));
    }
    return has_negative;
}

/* Writes the standard error of each fitted value, from the dx that `fitted_values` left. That is
   the norm of the point's coordinates in the fit's orthonormal basis, times the fit's scatter.

   A robust variance that is lost in rounding gives 0 if `allows_zero`, and otherwise NaN. One that
   is negative gives NaN, and makes the function return true. */
static int fitted_errors(const fr_fits *fits, const fr_points *points, int allows_zero, double *out)
{
    double of_line[2 * LANES];
    if (fits->predictors == 1)
        return fitted_errors_as(fits, points, allows_zero, out, of_line, 1);
    return fitted_errors_as(fits, points, allows_zero, out, points->coordinates, fits->predictors);
}

/* Turns the standard errors in `margins` into a band's half-widths. `noises` is NULL, or has the
   standard deviation of each point's own noise. Unless `ends` is NULL, the band's low and high ends
   are written there instead. */
static void band(const fr_points *points, const double *multipliers, const double *noises,
                 double *margins, double *const *ends)
{
    const fr_points p = *points;
    double *low = ends ? ends[0] : NULL, *high = ends ? ends[1] : NULL;
    for (ptrdiff_t i = p.start; i < p.stop; i += LANES) {
        vec error = v_load(margins + i), inverse;
        if (noises) {
            const vec scale = scale_for_squares(v_max(error, v_load(noises + i)), &inverse);
            const vec a = v_mul(error, scale), b = v_mul(v_load(noises + i), scale);
            error = v_mul(v_sqrt(v_add(v_mul(a, a), v_mul(b, b))), inverse);
        }
        const vec margin = v_mul(error, v_load(multipliers + i));
        if (!low) {
            v_store(margins + i, margin);
            continue;
        }
        const vec hi = v_load(p.hi + i), lo = v_load(p.lo + i);
        v_store(low + i, v_add(hi, v_sub(lo, margin)));
        v_store(high + i, v_add(hi, v_add(lo, margin)));
    }
}
