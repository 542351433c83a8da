# Turning factorised moments into a solved model: the x state and y state that layout.pxd describes.
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from ..arith.double_double cimport DD, NOISE, dd, dd_mul, dd_sub, dd_times, fast_ldexp
from ..arith.moments cimport Marginal, Moments, marginals_of, mean_of, triangle
from ..simd.kernels cimport FR_OK, Node
from .basis cimport Basis
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, SCALED, TOTAL, TOTAL_WEIGHT, WEIGHT_SCALE, X_SCALES,
    Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form, centre_of, coefficient_count, fail_model, fill,
    set_centre, set_slope, slope_of,
)
from .ldl cimport Ldl, factorise_and_check, ldl_diagonal, ldl_entry
from .powers cimport MAX_DIRECTIONS, expand_directions, expand_estimates


cdef void report_estimates(const Form* form, const double* x_state, double* y_state) noexcept nogil:
    """Derive the intercept from the slopes, and write every coefficient in its reported units."""
    cdef DD fitted = dd(y_state[Y_CENTRE], y_state[Y_CENTRE_LO]) if form.has_intercept else dd(0, 0)
    cdef DD intercept = fitted
    cdef double y_ticks = form.ticks[form.stored].hi
    cdef int y_exponent = <int>y_state[Y_SCALE]
    cdef Py_ssize_t j
    for j in range(form.predictors):
        intercept = dd_sub(intercept,
                           dd_mul(slope_of(form, y_state, j), centre_of(form, x_state, j)))
    if fabs(intercept.hi) <= NOISE * fabs(fitted.hi):
        intercept = dd(0, 0)
    if form.degree:
        expand_estimates(form, intercept, x_state, y_state)
        return
    y_state[SCALED] = intercept.hi
    y_state[form.estimates] = fast_ldexp(intercept.hi / y_ticks, y_exponent)
    for j in range(form.predictors):
        y_state[form.estimates + 1
                + j] = fast_ldexp(y_state[form.slopes + j] * form.ticks[j].hi / y_ticks,
                                  y_exponent - <int>x_state[X_SCALES + j])


cdef void set_directions(const Form* form, const Ldl* f, double* x_state) noexcept nogil:
    """Write the x state's triangle of orthonormal directions, which gives covariances."""
    cdef DD[MAX_DIRECTIONS] exact  # for a polynomial
    cdef double* out = x_state + form.directions
    cdef double length
    cdef Py_ssize_t j, k, at
    cdef DD fitted, entry
    out[0] = form.has_intercept / sqrt(x_state[TOTAL_WEIGHT])
    exact[0] = dd(out[0], 0)
    for j in range(form.predictors):
        at, length, fitted = triangle(j + 1), 1 / sqrt(ldl_diagonal(f, j)), dd(0, 0)
        if ldl_diagonal(f, j) == 0:
            fill(out + at, j + 2, 0)
            continue
        for k in range(j + 1):
            entry = ldl_entry(f, k, j) if k < j else dd(1, 0)
            fitted = dd_sub(fitted, dd_mul(entry, centre_of(form, x_state, k)))
            out[at + 1 + k] = entry.hi * length
            if form.degree:
                exact[at + 1 + k] = dd_times(entry, length)
        out[at] = fitted.hi * length
        if form.degree:
            exact[at] = dd_times(fitted, length)
    if form.degree:
        expand_directions(form, exact, x_state)


cdef void set_x_state(const Form* form, const Ldl* f, const Moments* m, const Basis* basis,
                      double* x_state) noexcept nogil:
    """Write all of a solved model that depends only on its predictors and weights."""
    cdef const Marginal* marginals = marginals_of(m)
    cdef DD* ranges = <DD*>(x_state + form.ranges)
    cdef Py_ssize_t j
    x_state[TOTAL_WEIGHT], x_state[WEIGHT_SCALE] = m.weight.hi, m.weight_exponent
    for j in range(form.predictors):
        x_state[X_SCALES + j] = marginals[j].exponent
        set_centre(form, x_state, j, mean_of(&marginals[j])
                   if form.has_intercept or ldl_diagonal(f, j) == 0 else dd(0, 0))
    if form.degree:
        x_state[form.x_scale] = basis.exponent
        memcpy(x_state + form.nodes, basis.nodes, form.degree * sizeof(Node))
    if form.keeps_ranges:
        for j in range(form.stored):
            ranges[2 * j] = basis.low if form.degree else marginals[j].low
            ranges[2 * j + 1] = basis.high if form.degree else marginals[j].high
    set_directions(form, f, x_state)


cdef int solve_moments(const Form* form, Ldl* f, const Moments* m, const Basis* basis,
                       double* y_state, double* x_state, void* job) noexcept nogil:
    """Factorise and solve a model's moments, write its two states, and return its status."""
    cdef int status = factorise_and_check(f, form, m, basis, job)
    cdef Py_ssize_t j, y = form.predictors
    cdef DD mean = mean_of(&marginals_of(m)[y])
    if status != FR_OK:
        return fail_model(form, m.n, status, y_state, x_state)
    set_x_state(form, f, m, basis, x_state)
    y_state[ROWS_USED], y_state[FIT_STATUS] = <double>m.n, FR_OK
    y_state[Y_SCALE] = marginals_of(m)[y].exponent
    y_state[Y_CENTRE], y_state[Y_CENTRE_LO] = mean.hi, mean.lo
    y_state[EXPLAINED], y_state[TOTAL] = f.explained.hi, f.total.hi
    y_state[RESIDUAL] = ldl_diagonal(f, y) if m.n > coefficient_count(form) - f.dropped else 0
    for j in range(y):
        set_slope(form, y_state, j, dd_sub(dd(0, 0), ldl_entry(f, j, y)))
    report_estimates(form, x_state, y_state)
    return FR_OK
