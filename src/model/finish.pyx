# From a factorised record to the rows of a solved model.
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from ..arith.double_double cimport DD, NOISE, dd, dd_mul, dd_sub, dd_times, shifted
from ..arith.moments cimport Margin, Moments, margins_of, mean_of, triangle
from ..simd.kernels cimport FR_OK, Node
from .basis cimport Basis
from .factor cimport Factor, factor_entry, factor_to_status, remainder_of
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, SCALED, TOTAL, TOTAL_WEIGHT, WEIGHT_SCALE, X_SCALES,
    Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form, centre_of, coefficient_count, fail_model, set_centre,
    set_slope, slope_of,
)
from .powers cimport MOST_DIRECTIONS, expand_directions, expand_estimates


cdef void report_estimates(const Form* form, const double* design, double* outcome) noexcept nogil:
    """Derives the intercept, and every coefficient as it is reported, from the slopes."""
    cdef DD height = dd(outcome[Y_CENTRE], outcome[Y_CENTRE_LO]) if form.has_intercept else dd(0, 0)
    cdef DD intercept = height
    cdef double y_ticks = form.ticks[form.stored].hi
    cdef int y_exponent = <int>outcome[Y_SCALE]
    cdef Py_ssize_t j
    for j in range(form.predictors):
        intercept = dd_sub(
            intercept, dd_mul(slope_of(form, outcome, j), centre_of(form, design, j)))
    if fabs(intercept.hi) <= NOISE * fabs(height.hi):
        intercept = dd(0, 0)
    if form.degree:
        expand_estimates(form, intercept, design, outcome)
        return
    outcome[SCALED] = intercept.hi
    outcome[form.estimates] = shifted(intercept.hi / y_ticks, y_exponent)
    for j in range(form.predictors):
        outcome[form.estimates + 1 + j] = shifted(
            outcome[form.slopes + j] * form.ticks[j].hi / y_ticks,
            y_exponent - <int>design[X_SCALES + j])


cdef void set_directions(const Form* form, const Factor* f, double* design) noexcept nogil:
    cdef DD[MOST_DIRECTIONS] exact  # for a polynomial
    cdef double* out = design + form.directions
    cdef double length
    cdef Py_ssize_t j, k, at
    cdef DD height, entry
    out[0] = form.has_intercept / sqrt(design[TOTAL_WEIGHT])
    exact[0] = dd(out[0], 0)
    for j in range(form.predictors):
        at, length, height = triangle(j + 1), 1 / sqrt(remainder_of(f, j)), dd(0, 0)
        for k in range(j + 1):
            entry = factor_entry(f, k, j) if k < j else dd(1, 0)
            height = dd_sub(height, dd_mul(entry, centre_of(form, design, k)))
            out[at + 1 + k] = entry.hi * length
            if form.degree:
                exact[at + 1 + k] = dd_times(entry, length)
        out[at] = height.hi * length
        if form.degree:
            exact[at] = dd_times(height, length)
    if form.degree:
        expand_directions(form, exact, design)


cdef void set_design(const Form* form, const Factor* f, const Moments* m, const Basis* basis,
                     double* design) noexcept nogil:
    cdef const Margin* margins = margins_of(m)
    cdef DD* ranges = <DD*>(design + form.ranges)
    cdef Py_ssize_t j
    design[TOTAL_WEIGHT], design[WEIGHT_SCALE] = m.weight.hi, m.weight_exponent
    for j in range(form.predictors):
        design[X_SCALES + j] = margins[j].exponent
        set_centre(form, design, j, mean_of(&margins[j]) if form.has_intercept else dd(0, 0))
    if form.degree:
        design[form.x_scale] = basis.exponent
        memcpy(design + form.nodes, basis.nodes, form.degree * sizeof(Node))
    if form.keeps_ranges:
        for j in range(form.stored):
            ranges[2 * j] = basis.low if form.degree else margins[j].low
            ranges[2 * j + 1] = basis.high if form.degree else margins[j].high
    set_directions(form, f, design)


cdef int solve_record(const Form* form, Factor* f, const Moments* m, const Basis* basis,
                      double* outcome, double* design, void* job) noexcept nogil:
    """Returns the status."""
    cdef int status = factor_to_status(f, form, m, basis, job)
    cdef Py_ssize_t j, y = form.predictors
    cdef DD mean = mean_of(&margins_of(m)[y])
    if status != FR_OK:
        return fail_model(form, m.n, status, outcome, design)
    set_design(form, f, m, basis, design)
    outcome[ROWS_USED], outcome[FIT_STATUS] = <double>m.n, FR_OK
    outcome[Y_SCALE] = margins_of(m)[y].exponent
    outcome[Y_CENTRE], outcome[Y_CENTRE_LO] = mean.hi, mean.lo
    outcome[EXPLAINED], outcome[TOTAL] = f.explained.hi, f.total.hi
    outcome[RESIDUAL] = remainder_of(f, y) if m.n > coefficient_count(form) else 0
    for j in range(y):
        set_slope(form, outcome, j, dd_sub(dd(0, 0), factor_entry(f, j, y)))
    report_estimates(form, design, outcome)
    return FR_OK
