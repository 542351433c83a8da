# Solving many series on one design matrix, which is factorised only once.
#
# Each series is solved from its projections on the design's orthonormal basis. If it has missing
# values, the products of those rows are subtracted from the basis's, which is a downdate.
from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memcpy

from ..arith.double_double cimport DD, NOISE, dd, dd_add, dd_mul
from ..arith.moments cimport triangle
from ..arith.scaling cimport UNSCALED_HIGH, UNSCALED_LOW
from ..runtime.scratch cimport Arena, alloc_doubles
from ..simd.kernels cimport FR_OK, FR_PITCH
from .finalise cimport report_estimates
from .float64_solver cimport (
    NEEDS_ANOTHER_PASS, NEEDS_GENERAL_PATH, SOLVED, Float64Solver, alloc_float64_solver,
    meets_accuracy_target, solve_float64,
)
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, TOTAL, TOTAL_WEIGHT, Y_CENTRE, Y_CENTRE_LO, Y_SCALE,
    Form, centre_of, fill, set_centre, set_slope,
)
from .ldl cimport Ldl, dd_dot

# The error of a projection, relative to the series' norm. It is less than that of the float64 sums
# of products, because the subtotals are shorter.
cdef double PROJECTION_ERROR = 8e-16
# Beyond this variance of a coefficient, the basis is too far from orthonormal on the rows that a
# series has.
cdef double MAX_DOWNDATED_VARIANCE = 100


cdef void alloc_series_space(SeriesSpace* space, Arena* arena, const Form* form,
                             bint downdates) noexcept nogil:
    """Allocate the scratch memory for solving series from an arena, which must hold zeros."""
    cdef Py_ssize_t size = form.predictors + 2
    alloc_float64_solver(&space.solver, arena, form.predictors)
    space.products = alloc_doubles(arena, size * size if downdates else 0)
    space.vector = alloc_doubles(arena, 2 * size)


cdef inline DD pair_at(const double* pairs, Py_ssize_t j) noexcept nogil:
    """Return double-double j of a series' sums or provisional fit."""
    return dd(pairs[2 * j * FR_PITCH], pairs[(2 * j + 1) * FR_PITCH])


cdef inline double sum_of(const Series* series, Py_ssize_t j) noexcept nogil:
    """Return a series' sum j, rounded to float64."""
    return pair_at(series.sums, j).hi + pair_at(series.sums, j).lo


cdef inline void add_to_provisional(Series* series, Py_ssize_t j, DD step) noexcept nogil:
    """Add a step to coefficient j of a series' provisional fit."""
    cdef DD value = dd_add(pair_at(series.provisional, j), step)
    series.provisional[2 * j * FR_PITCH] = value.hi
    series.provisional[(2 * j + 1) * FR_PITCH] = value.lo


cdef double solve_on_basis(const Form* form, const Series* series,
                           SeriesSpace* space) noexcept nogil:
    """Solve a series for its coefficients on the orthonormal basis, allowing for missing rows.

    Return the largest of their variances, or NaN if one is too large.
    """
    cdef Py_ssize_t size = form.predictors + 1, first = not form.has_intercept, i, j
    cdef Float64Solver* s = &space.solver
    cdef double largest = 0
    if series.missing_count == 0:
        s.sse, s.estimates[0] = sum_of(series, size), 0
        for j in range(first, size):
            s.projections[j] = s.estimates[j] = sum_of(series, j)
            s.sse -= s.projections[j] * s.projections[j]
        return 1
    for i in range(size + 1):
        space.products[size * (size + 1) + i] = sum_of(series, i)
        if i < size:
            for j in range(i + 1):
                space.products[i * (size + 1) + j] = ((i == j)
                                                      - series.missing_products[triangle(i) + j])
    solve_float64(s, form, space.products, size + 1)
    for j in range(first, size):
        if not 0 < s.variances[j] <= MAX_DOWNDATED_VARIANCE:
            return NAN
        largest = max(largest, s.variances[j])
    return largest if 1 - series.missing_products[0] > 1 / MAX_DOWNDATED_VARIANCE else NAN


cdef void update_provisional(const SharedDesign* shared, Series* series,
                             SeriesSpace* space) noexcept nogil:
    """Add the coefficients that were found on the basis to the series' provisional fit."""
    cdef const Ldl* f = &shared.ldl
    cdef Py_ssize_t p = shared.form.predictors, k, at
    cdef double* steps = space.vector
    for k in range(p + 1):
        steps[k] = space.solver.estimates[k] * shared.lengths[k]
    add_to_provisional(series, 0, dd(steps[0], 0))
    for k in range(p):
        at = k * f.size + k + 1
        add_to_provisional(series, k + 1,
                           dd_add(dd(steps[k + 1], 0), dd_dot(f.hi + at, f.lo + at, steps + k + 2,
                                                              steps + p + 2, p - k - 1)))


cdef void transform_directions(const double* shared, const double* transform, Py_ssize_t size,
                               double* out) noexcept nogil:
    """Write the product of two lower triangles of `size` rows: `transform` times `shared`."""
    cdef Py_ssize_t i, j, k
    for j in range(size):
        fill(out + triangle(j), j + 1, 0)
        for i in range(j + 1):
            for k in range(i + 1):
                out[triangle(j) + k] += transform[triangle(j) + i] * shared[triangle(i) + k]


cdef DD downdate_x_state(const SharedDesign* shared, const Series* series, SeriesSpace* space,
                         double* x_state) noexcept nogil:
    """Remove a series' missing rows from its copy of the shared x state.

    Return how much the provisional fit changes from the shared pivot to the series' own.
    """
    cdef const Form* form = shared.form
    cdef const Ldl* f = &shared.ldl
    cdef Py_ssize_t p = form.predictors, j
    cdef double kept = 1 - series.missing_products[0]
    cdef double* means = space.vector  # the orthogonal columns' means over the series' rows
    cdef DD step, dy = dd(0, 0)
    x_state[TOTAL_WEIGHT] *= kept
    transform_directions(shared.x_state + form.directions, space.solver.directions, p + 1,
                         x_state + form.directions)
    if form.degree:
        transform_directions(shared.x_state + form.power_directions, space.solver.directions, p + 1,
                             x_state + form.power_directions)
    if not form.has_intercept:
        return dy
    for j in range(p):
        means[j] = (-series.missing_products[triangle(j + 1)]
                    * shared.lengths[0] / (kept * shared.lengths[j + 1]))
        step = dd_add(dd(means[j], 0),
                      dd_dot(f.hi + j * f.size, f.lo + j * f.size, means, means + p + 2, j))
        set_centre(form, x_state, j, dd_add(centre_of(form, x_state, j), step))
        dy = dd_add(dy, dd_mul(step, pair_at(series.provisional, j + 1)))
    return dy


cdef bint is_exact_fit(const SharedDesign* shared, const Series* series, double sse,
                       double squares) noexcept nogil:
    """Return whether the sse is only double-double's rounding, by the same test as in ldl.pyx."""
    cdef double term_norms = sqrt(series.total)
    cdef Py_ssize_t j
    if not squares <= 1e-24 * series.total:
        return False
    for j in range(shared.form.predictors):
        term_norms += fabs(pair_at(series.provisional, j + 1).hi) * shared.ldl.norms[j]
    return sse <= NOISE * term_norms * term_norms


cdef int solve_series(const SharedDesign* shared, Series* series, bint is_first_pass,
                      SeriesSpace* space, double* y_state, double* x_state) noexcept nogil:
    """Solve a series from one pass's projections, write its states, and return what it needs next.

    `x_state` may be the shared one only if the series has no missing value.
    """
    cdef const Form* form = shared.form
    cdef const Float64Solver* s = &space.solver
    cdef Py_ssize_t p = form.predictors, j
    cdef double squares = sum_of(series, p + 1), share, error = PROJECTION_ERROR
    cdef double variance = solve_on_basis(form, series, space)
    if is_first_pass:
        series.explained = 0
        for j in range(1, p + 1):
            series.explained += s.projections[j] * s.projections[j]
        series.total = series.explained + s.sse
        series.mean = sum_of(series, 0) * shared.lengths[0] / (1 - series.missing_products[0]
                                                               if series.missing_count else 1)
        if not UNSCALED_LOW ** 2 < squares < min(UNSCALED_HIGH ** 2, 1000 * series.total):
            return NEEDS_GENERAL_PATH
    for j in range(p + 1):
        squares += s.estimates[j] * s.estimates[j]
        # These products were summed row by row, so their error grows with their count.
        if series.missing_count:
            share = series.missing_products[triangle(j) + j]
            error = max(error, PROJECTION_ERROR + 6e-17 * series.missing_count * share)
    if not error * variance <= 1e-11:
        return NEEDS_GENERAL_PATH

    update_provisional(shared, series, space)
    cdef bint is_exact = is_exact_fit(shared, series, s.sse, squares)
    cdef DD mean = pair_at(series.provisional, 0) if form.has_intercept else dd(series.mean, 0)
    cdef DD slope
    if x_state != shared.x_state:
        memcpy(x_state, shared.x_state, form.x_state_size * sizeof(double))
    if series.missing_count:
        mean = dd_add(mean, downdate_x_state(shared, series, space, x_state))
    for j in range(p):
        slope = pair_at(series.provisional, j + 1)
        if is_exact and fabs(slope.hi) * shared.ldl.norms[j] <= 1e-27 * sqrt(series.total):
            slope = dd(0, 0)
        set_slope(form, y_state, j, slope)
    y_state[ROWS_USED] = <double>(shared.moments.n - series.missing_count)
    y_state[FIT_STATUS] = FR_OK
    y_state[Y_SCALE], y_state[Y_CENTRE], y_state[Y_CENTRE_LO] = 0, mean.hi, mean.lo
    y_state[EXPLAINED], y_state[TOTAL] = series.explained, series.total
    y_state[RESIDUAL] = 0 if is_exact else s.sse
    report_estimates(form, x_state, y_state)
    if is_exact or meets_accuracy_target(form, y_state, x_state, error * sqrt(variance * squares),
                                         2 * error * squares):
        return SOLVED
    return NEEDS_ANOTHER_PASS
