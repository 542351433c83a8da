/* A model solved in plain float64, by Gram and Schmidt's method on its products. */

enum { FEW = 7 }; /* up to this many columns, the loops are unrolled and it is held in registers */

/* Takes the directions before column j off it. Sets its own direction, less its own column and
   negated, and its product with each of the others; returns the squares that are left. */
INLINE double eliminate(const double *row, ptrdiff_t first, ptrdiff_t j, const double *directions,
                        const double *inverses, double *own, double *projections)
{
    double left = row[j];
    own[0] = 0;
    FEW_UNROLLED
    for (ptrdiff_t k = first; k < j; k++) {
        const double *earlier = directions + k * (k + 1) / 2;
        double projection = row[k];
        for (ptrdiff_t i = 0; i < k; i++)
            projection -= earlier[i] * row[i];
        const double part = projection * inverses[k];
        for (ptrdiff_t i = 0; i < k; i++)
            own[i] -= part * earlier[i];
        own[k] = part;
        projections[k] = projection;
        left -= part * projection;
    }
    return left;
}

INLINE double orthogonalise_as(const double *sums, ptrdiff_t pitch, ptrdiff_t first, ptrdiff_t size,
                               double *directions, double *projections, double *estimates,
                               double *variances)
{
    double *inverses = variances; /* of the directions' squares, each until its own is scaled */
    directions[0] = projections[0] = variances[0] = 0;
    FEW_UNROLLED
    for (ptrdiff_t j = first; j < size; j++)
        inverses[j] = 1 / eliminate(sums + j * pitch, first, j, directions, inverses,
                                    directions + j * (j + 1) / 2, projections);
    const double sse =
        eliminate(sums + size * pitch, first, size, directions, inverses, estimates, projections);
    FEW_UNROLLED
    for (ptrdiff_t j = first; j < size; j++) {
        double *own = directions + j * (j + 1) / 2;
        const double length = own[j] = sqrt(inverses[j]);
        variances[j] = length * length; /* NaN if rounding has left less than nothing */
        projections[j] *= length;
        for (ptrdiff_t i = 0; i < j; i++) {
            own[i] *= -length;
            variances[i] += own[i] * own[i];
        }
    }
    return sse;
}

INLINE double orthogonalise_few(const double *sums, ptrdiff_t pitch, const ptrdiff_t size,
                                double *directions, double *projections, double *estimates,
                                double *variances)
{
    double d[FEW * (FEW + 1) / 2], s[FEW], e[FEW], v[FEW];
    const double sse = orthogonalise_as(sums, pitch, 0, size, d, s, e, v);
    UNROLLED
    for (ptrdiff_t j = 0; j < size; j++) {
        for (ptrdiff_t i = j * (j + 1) / 2; i < (j + 1) * (j + 2) / 2; i++)
            directions[i] = d[i];
        projections[j] = s[j];
        estimates[j] = e[j];
        variances[j] = v[j];
    }
    return sse;
}

/* The sums are a lower triangle: of `size` columns, from the `first` on, and then of y. Sets a
   triangle of orthonormal directions, y's share along each, its estimates, and the diagonal of the
   products' inverse. Returns the sse. */
static double orthogonalise(const double *sums, ptrdiff_t pitch, ptrdiff_t first, ptrdiff_t size,
                            double *directions, double *projections, double *estimates,
                            double *variances)
{
#define CASE(size)                                                                                 \
    case size:                                                                                     \
        return orthogonalise_few(sums, pitch, size, directions, projections, estimates, variances)
    switch (first ? 0 : size) {
        CASE(3);
        CASE(4);
        CASE(5);
        CASE(6);
        CASE(FEW);
    }
#undef CASE
    return orthogonalise_as(sums, pitch, first, size, directions, projections, estimates,
                            variances);
}
