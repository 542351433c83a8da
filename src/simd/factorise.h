/* The LDL' factorisation of a large, well-conditioned matrix in float64, a vector of rows at once.
 */

/* Returns the sum of n vectors, each times its own factor. */
INLINE vec combination(const double *vectors, const double *factors, ptrdiff_t n)
{
    vec sums[8];
    ptrdiff_t i = 0;
    UNROLLED
    for (int k = 0; k < 8; k++)
        sums[k] = v_set(0.0);
    for (; i + 8 <= n; i += 8) {
        UNROLLED
        for (int k = 0; k < 8; k++)
            sums[k] = v_fma(v_load(vectors + (i + k) * LANES), v_set(factors[i + k]), sums[k]);
    }
    for (; i < n; i++)
        sums[0] = v_fma(v_load(vectors + i * LANES), v_set(factors[i]), sums[0]);
    UNROLLED
    for (int k = 0; k < 4; k++)
        sums[k] = v_add(sums[k], sums[k + 4]);
    return v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3]));
}

/* Factorises the lower triangle of a matrix in place. It then holds L below the diagonal, D on it,
   and the transpose of L's inverse above it. `spare` has room for 2 * size vectors. */
static void factorise_float64(double *matrix, ptrdiff_t pitch, ptrdiff_t size, double *spare)
{
    /* Lane l of vector k is entry k of row first + l: of L D, and of L without its diagonal. */
    double *scaled = spare, *lower = spare + size * LANES, lanes[LANES] = {0};
    for (ptrdiff_t first = 0; first < size; first += LANES) {
        const ptrdiff_t stop = first + LANES < size ? first + LANES : size;
        for (ptrdiff_t k = 0; k < stop; k++) {
            for (ptrdiff_t row = first; row < first + LANES; row++)
                lanes[row - first] = k <= row && row < stop ? matrix[row * pitch + k] : 0;
            const vec left = v_sub(v_load(lanes), combination(scaled, matrix + k * pitch, k));
            v_store(scaled + k * LANES, left);
            if (k >= first)
                matrix[k * pitch + k] = scaled[k * LANES + k - first];
            v_store(lower + k * LANES, v_div(left, v_set(matrix[k * pitch + k])));
            for (ptrdiff_t row = first; row < first + LANES; row++) {
                if (k < row && row < stop)
                    matrix[row * pitch + k] = lower[k * LANES + row - first];
                else
                    lower[k * LANES + row - first] = 0;
            }
        }
        for (ptrdiff_t k = 0; k < stop - 1; k++) {
            double *inverse = matrix + k * pitch;
            vec total = v_load(lower + k * LANES);
            if (k + 1 < first)
                total = v_add(total,
                              combination(lower + (k + 1) * LANES, inverse + k + 1, first - k - 1));
            for (ptrdiff_t row = k < first ? first : k + 1; row < stop; row++) {
                v_store(lanes, total);
                inverse[row] = -lanes[row - first];
                total = v_fma(v_load(lower + row * LANES), v_set(inverse[row]), total);
            }
        }
    }
}
