/* Solving one model in float64, by Gram and Schmidt's method on its cross-products. */

/* With up to this many columns, the loops are unrolled and the model is held in registers. */
enum { FEW = 7 };

/* Regresses column j on the orthogonal directions before it, and returns its residual sum of
   squares. Writes its coefficients on the earlier columns to `own`, and its product with each
   direction to `projections`. */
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

/* Does as `orthogonalise` does. It is inlined, so that a constant size unrolls its loops. */
INLINE double orthogonalise_as(const double *sums, ptrdiff_t pitch, ptrdiff_t first, ptrdiff_t size,
                               double *directions, double *projections, double *estimates,
                               double *variances)
{
    /* Each entry is 1 / a direction's sum of squares, until that direction is normalised. */
    double *inverses = variances;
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
        variances[j] = length * length; /* NaN if rounding has made the squares negative */
        projections[j] *= length;
        for (ptrdiff_t i = 0; i < j; i++) {
            own[i] *= -length;
            variances[i] += own[i] * own[i];
        }
    }
    return sse;
}

/* Does the same for up to FEW columns with an intercept, in local arrays that fit in registers. */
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

/* Solves a model, and returns its sse. `sums` is the lower triangle of the products of `size`
   columns and then y, with rows `pitch` apart; columns before `first` are ignored. Writes the
   triangle of orthonormal directions, y's projection on each, the coefficients, and the diagonal of
   the inverse of X'WX. */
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
