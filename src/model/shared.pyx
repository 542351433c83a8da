# One design, factorised once, and a series solved from its projections on that design's
# orthonormal basis. A series with gaps has its missing rows taken off the basis's products.
from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memcpy

from ..arith.double_double cimport DD, NOISE, dd, dd_add, dd_mul
from ..arith.moments cimport triangle
from ..arith.scaling cimport SAFE_HIGH, SAFE_LOW
from ..runtime.scratch cimport Arena, carve_doubles
from ..simd.kernels cimport FR_OK, FR_PITCH
from .factor cimport Factor, dd_dot
from .finish cimport report_estimates
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, TOTAL, TOTAL_WEIGHT, Y_CENTRE, Y_CENTRE_LO, Y_SCALE,
    Form, centre_of, fill, set_centre, set_slope,
)
from .plain cimport (
    NEEDS_GENERAL_PATH, NEEDS_ROUND, SOLVED, PlainSolve, carve_plain_solve, meets_contract,
    solve_plainly,
)

# As a share of a series' length; less than in the plain sums of products, as the runs are shorter.
cdef double PROJECTION_ERROR = 8e-16
# Beyond this, what a series' gaps leave of the basis is too far from orthonormal.
cdef double MOST_DOWNDATED_VARIANCE = 100


cdef void carve_series_space(SeriesSpace* space, Arena* arena, const Form* form,
                             bint downdates) noexcept nogil:
    """The arena must hold zeros."""
    cdef Py_ssize_t size = form.predictors + 2
    carve_plain_solve(&space.plain, arena, form.predictors)
    space.products = carve_doubles(arena, size * size if downdates else 0)
    space.vector = carve_doubles(arena, 2 * size)


cdef inline DD pair_at(const double* pairs, Py_ssize_t j) noexcept nogil:
    return dd(pairs[2 * j * FR_PITCH], pairs[(2 * j + 1) * FR_PITCH])


cdef inline double sum_of(const Series* series, Py_ssize_t j) noexcept nogil:
    return pair_at(series.sums, j).hi + pair_at(series.sums, j).lo


cdef inline void add_to_pilot(Series* series, Py_ssize_t j, DD step) noexcept nogil:
    cdef DD value = dd_add(pair_at(series.pilot, j), step)
    series.pilot[2 * j * FR_PITCH], series.pilot[(2 * j + 1) * FR_PITCH] = value.hi, value.lo


cdef double solve_on_basis(const Form* form, const Series* series,
                           SeriesSpace* space) noexcept nogil:
    """Returns the largest of the estimates' variances there; NaN if one is too large."""
    cdef Py_ssize_t size = form.predictors + 1, first = not form.has_intercept, i, j
    cdef PlainSolve* s = &space.plain
    cdef double largest = 0
    if series.gaps == 0:
        s.sse, s.estimates[0] = sum_of(series, size), 0
        for j in range(first, size):
            s.shares[j] = s.estimates[j] = sum_of(series, j)
            s.sse -= s.shares[j] * s.shares[j]
        return 1
    for i in range(size + 1):
        space.products[size * (size + 1) + i] = sum_of(series, i)
        if i < size:
            for j in range(i + 1):
                space.products[i * (size + 1) + j] = (i == j) - series.lost[triangle(i) + j]
    solve_plainly(s, form, space.products, size + 1)
    for j in range(first, size):
        if not 0 < s.variances[j] <= MOST_DOWNDATED_VARIANCE:
            return NAN
        largest = max(largest, s.variances[j])
    return largest if 1 - series.lost[0] > 1 / MOST_DOWNDATED_VARIANCE else NAN


cdef void move_pilot(const SharedDesign* shared, Series* series, SeriesSpace* space) noexcept nogil:
    """By the estimates on the basis."""
    cdef const Factor* f = &shared.factor
    cdef Py_ssize_t p = shared.form.predictors, k, at
    cdef double* steps = space.vector
    for k in range(p + 1):
        steps[k] = space.plain.estimates[k] * shared.lengths[k]
    add_to_pilot(series, 0, dd(steps[0], 0))
    for k in range(p):
        at = k * f.size + k + 1
        add_to_pilot(series, k + 1, dd_add(dd(steps[k + 1], 0), dd_dot(
            f.hi + at, f.lo + at, steps + k + 2, steps + p + 2, p - k - 1)))


cdef void turn_directions(const double* shared, const double* turn, Py_ssize_t size,
                          double* out) noexcept nogil:
    cdef Py_ssize_t i, j, k
    for j in range(size):
        fill(out + triangle(j), j + 1, 0)
        for i in range(j + 1):
            for k in range(i + 1):
                out[triangle(j) + k] += turn[triangle(j) + i] * shared[triangle(i) + k]


cdef DD downdate_design(const SharedDesign* shared, const Series* series, SeriesSpace* space,
                        double* design) noexcept nogil:
    """Returns the pilot's rise from the shared pivot to the series' own."""
    cdef const Form* form = shared.form
    cdef const Factor* f = &shared.factor
    cdef Py_ssize_t p = form.predictors, j
    cdef double kept = 1 - series.lost[0]
    cdef double* means = space.vector  # of the orthogonal columns
    cdef DD step, rise = dd(0, 0)
    design[TOTAL_WEIGHT] *= kept
    turn_directions(shared.design + form.directions, space.plain.directions, p + 1,
                    design + form.directions)
    if form.degree:
        turn_directions(shared.design + form.power_directions, space.plain.directions, p + 1,
                        design + form.power_directions)
    if not form.has_intercept:
        return rise
    for j in range(p):
        means[j] = -series.lost[triangle(j + 1)] * shared.lengths[0] / (
            kept * shared.lengths[j + 1])
        step = dd_add(dd(means[j], 0),
                      dd_dot(f.hi + j * f.size, f.lo + j * f.size, means, means + p + 2, j))
        set_centre(form, design, j, dd_add(centre_of(form, design, j), step))
        rise = dd_add(rise, dd_mul(step, pair_at(series.pilot, j + 1)))
    return rise


cdef bint is_exact_fit(const SharedDesign* shared, const Series* series, double sse,
                       double squares) noexcept nogil:
    """As the factorisation judges it: the sse is only double-double's rounding."""
    cdef double sources = sqrt(series.total)
    cdef Py_ssize_t j
    if not squares <= 1e-24 * series.total:
        return False
    for j in range(shared.form.predictors):
        sources += fabs(pair_at(series.pilot, j + 1).hi) * shared.factor.spreads[j]
    return sse <= NOISE * sources * sources


cdef int solve_series(const SharedDesign* shared, Series* series, bint is_first_round,
                      SeriesSpace* space, double* outcome, double* design) noexcept nogil:
    """`design` is the shared one only if the series has no gap. Returns what it needs next."""
    cdef const Form* form = shared.form
    cdef const PlainSolve* s = &space.plain
    cdef Py_ssize_t p = form.predictors, j
    cdef double squares = sum_of(series, p + 1), share, error = PROJECTION_ERROR
    cdef double variance = solve_on_basis(form, series, space)
    if is_first_round:
        series.explained = 0
        for j in range(1, p + 1):
            series.explained += s.shares[j] * s.shares[j]
        series.total = series.explained + s.sse
        series.mean = sum_of(series, 0) * shared.lengths[0] / (
            1 - series.lost[0] if series.gaps else 1)
        if not SAFE_LOW ** 2 < squares < min(SAFE_HIGH ** 2, 1000 * series.total):
            return NEEDS_GENERAL_PATH
    for j in range(p + 1):
        squares += s.estimates[j] * s.estimates[j]
        if series.gaps:  # the lost products are summed one row after another
            share = series.lost[triangle(j) + j]
            error = max(error, PROJECTION_ERROR + 6e-17 * series.gaps * share)
    if not error * variance <= 1e-11:
        return NEEDS_GENERAL_PATH

    move_pilot(shared, series, space)
    cdef bint is_exact = is_exact_fit(shared, series, s.sse, squares)
    cdef DD mean = pair_at(series.pilot, 0) if form.has_intercept else dd(series.mean, 0), slope
    if design != shared.design:
        memcpy(design, shared.design, form.design_size * sizeof(double))
    if series.gaps:
        mean = dd_add(mean, downdate_design(shared, series, space, design))
    for j in range(p):
        slope = pair_at(series.pilot, j + 1)
        if is_exact and fabs(slope.hi) * shared.factor.spreads[j] <= 1e-27 * sqrt(series.total):
            slope = dd(0, 0)
        set_slope(form, outcome, j, slope)
    outcome[ROWS_USED], outcome[FIT_STATUS] = <double>(shared.record.n - series.gaps), FR_OK
    outcome[Y_SCALE], outcome[Y_CENTRE], outcome[Y_CENTRE_LO] = 0, mean.hi, mean.lo
    outcome[EXPLAINED], outcome[TOTAL] = series.explained, series.total
    outcome[RESIDUAL] = 0 if is_exact else s.sse
    report_estimates(form, design, outcome)
    if is_exact or meets_contract(form, outcome, design, error * sqrt(variance * squares),
                                  2 * error * squares):
        return SOLVED
    return NEEDS_ROUND
