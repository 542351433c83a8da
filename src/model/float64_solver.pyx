# Fitting one of many models in float64, which is much quicker than double-double.
#
# The solve bounds its own error from how much the sums cancel. A model that would miss the accuracy
# that docs/accuracy.md promises is left to the general path in aggregate.pyx.
from libc.math cimport NAN, fabs, isfinite, isnan, sqrt
from libc.string cimport memcpy

from ..arith.double_double cimport DD, dd, two_sum
from ..arith.moments cimport triangle
from ..arith.scaling cimport UNSCALED_HIGH, UNSCALED_LOW
from ..read.blocks cimport BlockReader, Segment, every, load_block, must_stop
from ..runtime.scratch cimport Arena, alloc_doubles
from ..simd.kernels cimport FR_OK, Block, Node, fr_prefetch, simd
from .aggregate cimport Aggregator, aggregate, clear_sums
from .basis cimport Basis, choose_basis
from .finalise cimport report_estimates, solve_moments
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, SCALED, TOTAL, TOTAL_WEIGHT, WEIGHT_SCALE, Y_CENTRE,
    Y_CENTRE_LO, Y_SCALE, Form, coefficient_count, fail_model, fill, set_centre, set_slope,
    status_of_model,
)
from .powers cimport expand_directions

# The error of a sum of products, relative to the square root of the product of the two sums of
# squares.
cdef double SUM_ERROR = 1.5e-15
# Below this variance inflation factor, no column can depend on others to within rounding. See
# CLEARLY_INDEPENDENT in ldl.pyx.
cdef double MAX_FLOAT64_SOLVE_VIF = 1000
# Where 1 - R^2 is below this, float64 residuals from a provisional fit have too few digits to be
# worth another pass.
cdef double TOO_CLOSE_FIT = 1e-10


cdef enum:
    MAX_FLOAT64_DEGREE = 4  # beyond this, nodes from a few rows seldom give a good enough basis
    NODE_SAMPLE = 4  # the rows to choose them from, for each degree
    MAX_FLOAT64_PREDICTORS = 512  # this solve does not check for Ctrl-C, so it must be brief


cdef void alloc_float64_solver(Float64Solver* s, Arena* arena,
                               Py_ssize_t predictors) noexcept nogil:
    """Allocate a solver's arrays from an arena."""
    s.expects_missing = False
    s.directions = alloc_doubles(arena, triangle(predictors + 1))
    s.projections = alloc_doubles(arena, predictors + 1)
    s.estimates = alloc_doubles(arena, predictors + 1)
    s.variances = alloc_doubles(arena, predictors + 1)
    s.shifts = alloc_doubles(arena, predictors + 2)
    s.provisional = alloc_doubles(arena, predictors + 1)


cdef bint meets_accuracy_target(const Form* form, const double* y_state, const double* x_state,
                                double projection_error, double sse_error) noexcept nogil:
    """Return whether the sse has 10 correct digits and the estimates 12.

    An estimate that is smaller than its standard error needs only 12 digits of that error. A model
    that will be scored must have those for every estimate, since its residuals rest on them.
    `projection_error` bounds the error of y's projection on any one orthonormal direction.
    """
    cdef double squared_error = (projection_error * 1e12) ** 2, variance
    cdef const double* directions = x_state + (form.power_directions
                                               if form.degree else form.directions)
    cdef Py_ssize_t j, k
    if not sse_error <= 1e-10 * y_state[RESIDUAL]:
        return False
    if squared_error * (y_state[ROWS_USED] - coefficient_count(form)) <= y_state[RESIDUAL]:
        return True
    if form.will_be_scored:
        return False
    for k in range(not form.has_intercept, form.predictors + 1):
        variance = 0
        for j in range(k, form.predictors + 1):
            variance += directions[triangle(j) + k] ** 2
        if not squared_error * variance <= y_state[SCALED + k] ** 2:
            return False
    return True


cdef bint sum_blocks(Aggregator* agg, Float64Solver* s, const Segment* rows, Py_ssize_t stop,
                     bint is_sloped) noexcept nogil:
    """Sum a segment's first `stop` rows in float64.

    Return False if the reader assumed that they were clean, and the sums show that they are not.
    """
    cdef BlockReader* reader = &agg.reader
    cdef Block* block = &reader.block
    cdef Py_ssize_t start = 0, kept, j, step
    cdef const double* values
    cdef double total
    clear_sums(&agg.sums, reader)
    reader.row_flags, block.use_dd = 0, False
    while start < stop and not must_stop(reader, start, agg.job):
        kept = load_block(reader, rows, start, stop)
        start += reader.rows
        if kept == 0:
            continue
        step, total = reader.rows // 4, 0
        if agg.form.degree:
            simd.powers(block, agg.plan.basis.nodes, agg.form.degree)
        if not (agg.sums.counts[0] or is_sloped):
            for j in range(1, block.columns):
                values = block.hi + j * block.pitch + step // 2
                s.shifts[j] = agg.form.has_intercept * 0.25 * (
                    (values[0] + values[step]) + (values[2 * step] + values[3 * step]))
        agg.sums.counts[0] += kept
        simd.centre_float64(block, s.shifts, s.provisional if is_sloped else NULL)
        simd.cross(block, reader.spare, agg.sums.hi, agg.sums.lo, reader.padded)
        # On few rows, `cross` has no time to prefetch all of the next segment, which can
        # instead arrive while this one is solved.
        if start >= stop:
            for j in range(block.upcoming_count):
                fr_prefetch(<const void*>block.upcoming[j])
        for j in range(block.columns):
            total += agg.sums.hi[j * reader.padded]
        if reader.assumes_clean and not isfinite(total):
            return False
    return True


cdef void sum_float64(Aggregator* agg, Float64Solver* s, const Segment* rows, Py_ssize_t stop,
                      bint is_sloped) noexcept nogil:
    """Sum a segment's first `stop` rows about the mean of a few of them.

    If `is_sloped`, the shifts are kept, and the provisional fit is also subtracted from y. Until a
    task has met a missing value, the sums are the only check for one.
    """
    agg.reader.assumes_clean = not s.expects_missing
    if not sum_blocks(agg, s, rows, stop, is_sloped):
        s.expects_missing, agg.reader.assumes_clean = True, False
        sum_blocks(agg, s, rows, stop, is_sloped)
    agg.reader.assumes_clean, agg.sums.counts[1] = False, agg.reader.row_flags


cdef double solve_sums(const Aggregator* agg, Float64Solver* s) noexcept nogil:
    """Solve the sums, and return the total of the variance inflation factors.

    The result is NaN if the sums are out of range, or a column may be dependent. The general path
    must then judge.
    """
    cdef const Form* form = agg.form
    cdef const double* sums = agg.sums.hi
    cdef Py_ssize_t diagonal = agg.reader.padded + 1, y = form.predictors + 1, j
    cdef double vif_sum = 0, own, rounding
    for j in range(y + 1):
        if not (UNSCALED_LOW ** 2 < sums[j * diagonal] < UNSCALED_HIGH ** 2
                and fabs(s.shifts[j]) < UNSCALED_HIGH):
            return NAN
    solve_float64(s, form, sums, agg.reader.padded)
    for j in range(not form.has_intercept, y):
        own, rounding = sums[j * diagonal], 0
        if j and not form.degree:
            rounding = 16 * form.epsilons[j - 1] * s.shifts[j]
        # A column that varies by no more than its own rounding may really be constant.
        if not 0 < own * s.variances[j] <= MAX_FLOAT64_SOLVE_VIF or own < sums[0] * rounding ** 2:
            return NAN
        vif_sum += own * s.variances[j]
    return vif_sum


cdef double term_squares(const Aggregator* agg, const double* coefficients) noexcept nogil:
    """Return y's raw sum of squares, plus that of each column times its coefficient."""
    cdef Py_ssize_t diagonal = agg.reader.padded + 1, y = agg.form.predictors + 1, j
    cdef double squares = agg.sums.hi[y * diagonal]
    for j in range(y):
        squares += agg.sums.hi[j * diagonal] * coefficients[j] * coefficients[j]
    return squares


cdef double explained_by(const Aggregator* agg, const double* slopes) noexcept nogil:
    """Return the sum of squares that these slopes explain, from the predictors' sums."""
    cdef const double* sums = agg.sums.hi
    cdef Py_ssize_t pitch = agg.reader.padded, i, j
    cdef double squares = 0, total = 0, row
    for i in range(agg.form.predictors):
        row = 0.5 * sums[(i + 1) * pitch + i + 1] * slopes[i]
        for j in range(i):
            row += sums[(i + 1) * pitch + j + 1] * slopes[j]
        squares += 2 * row * slopes[i]
        total += sums[(i + 1) * pitch] * slopes[i]
    return max(squares - agg.form.has_intercept * total * total / sums[0], 0.0)


cdef void expand_basis(const Form* form, const Basis* basis, double* x_state) noexcept nogil:
    """Complete a polynomial's x state, whose directions have been written."""
    cdef DD[(MAX_FLOAT64_DEGREE + 1) * (MAX_FLOAT64_DEGREE + 2)] directions
    cdef Py_ssize_t k
    x_state[form.x_scale] = 0
    memcpy(x_state + form.nodes, basis.nodes, form.degree * sizeof(Node))
    for k in range(triangle(form.degree + 1)):
        directions[k] = dd(x_state[form.directions + k], 0)
    expand_directions(form, directions, x_state)


cdef void write_float64_model(const Aggregator* agg, const Float64Solver* s, bint is_sloped,
                              double* y_state, double* x_state) noexcept nogil:
    """Write the solved model's two states, adding back the shifts and the provisional fit."""
    cdef const Form* form = agg.form
    cdef const double* sums = agg.sums.hi
    cdef Py_ssize_t pitch = agg.reader.padded, y = form.predictors + 1, j, k
    cdef double inverse = 1 / sums[0], explained = 0, y_offset = sums[y * pitch] * inverse
    cdef double* direction
    x_state[TOTAL_WEIGHT] = sums[0]
    fill(x_state + WEIGHT_SCALE, y, 0)
    memcpy(x_state + form.directions, s.directions, triangle(y) * sizeof(double))
    for j in range(1, y):
        set_centre(form, x_state, j - 1,
                   two_sum(s.shifts[j], form.has_intercept * sums[j * pitch] * inverse))
        set_slope(form, y_state, j - 1,
                  two_sum(s.estimates[j], s.provisional[j] if is_sloped else 0))
        explained += s.projections[j] * s.projections[j]
        y_offset += s.provisional[j] * sums[j * pitch] * inverse if is_sloped else 0
        direction = x_state + form.directions + triangle(j)
        for k in range(1, j + 1):
            direction[0] -= s.shifts[k] * direction[k]
    if form.degree:
        expand_basis(form, agg.plan.basis, x_state)
    if is_sloped:
        explained = explained_by(agg, y_state + form.slopes)
    cdef DD mean = two_sum(s.shifts[y], y_offset + s.provisional[0] if is_sloped else y_offset)
    y_state[ROWS_USED], y_state[FIT_STATUS], y_state[Y_SCALE] = <double>agg.sums.counts[0], FR_OK, 0
    y_state[Y_CENTRE], y_state[Y_CENTRE_LO] = mean.hi, mean.lo
    y_state[EXPLAINED], y_state[RESIDUAL], y_state[TOTAL] = explained, s.sse, explained + s.sse
    report_estimates(form, x_state, y_state)


cdef int finish_float64(const Aggregator* agg, Float64Solver* s, bint is_sloped, double* y_state,
                        double* x_state) noexcept nogil:
    """Solve the sums, write the model, and return what it needs next.

    If that is NEEDS_ANOTHER_PASS, the provisional fit is set for it.
    """
    cdef const Form* form = agg.form
    cdef Py_ssize_t size = form.predictors + 1, j
    cdef int status = status_of_model(form, agg.sums.counts[0], <int>agg.sums.counts[1])
    if status != FR_OK:
        fail_model(form, agg.sums.counts[0], status, y_state, x_state)
        return SOLVED
    cdef double vif_sum = solve_sums(agg, s), provisional_error = 0
    if isnan(vif_sum) or agg.sums.counts[0] <= coefficient_count(form):
        return NEEDS_GENERAL_PATH
    write_float64_model(agg, s, is_sloped, y_state, x_state)
    cdef double squares = term_squares(agg, s.estimates)
    if is_sloped:  # the rounding of the provisional residuals, if it all had one sign
        provisional_error = 2e-16 * sqrt((1 + size / 4.0) * term_squares(agg, s.provisional))
    if meets_accuracy_target(form, y_state, x_state,
                             SUM_ERROR * sqrt(vif_sum * squares) + provisional_error,
                             SUM_ERROR * squares + 2 * provisional_error * sqrt(s.sse)):
        return SOLVED
    for j in range(size):
        s.provisional[j] = s.estimates[j] + (s.provisional[j] if is_sloped else 0)
    return NEEDS_ANOTHER_PASS if s.sse > TOO_CLOSE_FIT * y_state[TOTAL] else NEEDS_GENERAL_PATH


cdef bint fit_float64(Aggregator* agg, Float64Solver* s, const Segment* rows, double* y_state,
                      double* x_state) noexcept nogil:
    """Fit a segment about its means and then, if need be, about the plane that this finds.

    Return False if neither pass is accurate.
    """
    cdef Py_ssize_t size = agg.form.predictors + 1, trial = max(agg.reader.capacity, 4 * size)
    cdef bint is_sloped = False
    cdef int degree = agg.form.degree
    cdef Segment sample
    if degree:
        sample = every(rows, max(rows.count // (NODE_SAMPLE * degree), 1))
        choose_basis(&agg.reader, &sample, agg.form, agg.plan.basis, agg.job)
        if agg.plan.basis.exponent or agg.plan.basis.rank < degree:
            return False
    # The first rows of a long segment give the provisional fit, which saves a second pass.
    if rows.count >= 4 * trial:
        sum_float64(agg, s, rows, trial, False)
        is_sloped = agg.sums.counts[0] > 2 * size and solve_sums(agg, s) > 0
        memcpy(s.provisional, s.estimates, size * sizeof(double))
    sum_float64(agg, s, rows, rows.count, is_sloped)
    cdef int need = finish_float64(agg, s, is_sloped, y_state, x_state)
    if need == NEEDS_ANOTHER_PASS:
        sum_float64(agg, s, rows, rows.count, True)
        need = finish_float64(agg, s, True, y_state, x_state)
    return need == SOLVED


cdef int fit_segment(Aggregator* agg, Float64Solver* s, const Segment* rows, double* y_state,
                     double* x_state) noexcept nogil:
    """Fit one of many models by the quickest method that is accurate, and return its row flags."""
    if (agg.form.degree <= MAX_FLOAT64_DEGREE and agg.form.predictors <= MAX_FLOAT64_PREDICTORS
            and fit_float64(agg, s, rows, y_state, x_state)):
        return agg.reader.row_flags
    aggregate(agg, rows)
    solve_moments(agg.form, &agg.ldl, agg.moments, agg.plan.basis, y_state, x_state, agg.job)
    return agg.moments.row_flags
