# One of many models, in plain float64. The solve bounds its own error from how much the sums
# cancel, and a model that would miss the contract is left to the general path.
from libc.math cimport NAN, fabs, isfinite, isnan, sqrt
from libc.string cimport memcpy

from ..arith.double_double cimport DD, two_sum
from ..arith.moments cimport triangle
from ..arith.scaling cimport SAFE_HIGH, SAFE_LOW
from ..read.blocks cimport BlockReader, Segment, load_block, must_stop
from ..runtime.scratch cimport Arena, carve_doubles
from ..simd.kernels cimport FR_OK, Block, simd
from .finish cimport report_estimates, solve_record
from .gather cimport Gatherer, clear_sums, gather
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, SCALED, TOTAL, TOTAL_WEIGHT, WEIGHT_SCALE, Y_CENTRE,
    Y_CENTRE_LO, Y_SCALE, Form, coefficient_count, fail_model, fill, set_centre, set_slope,
    status_of_model,
)

# Of a sum of products, relative to the root of the product of the two sums of squares.
cdef double SUM_ERROR = 1.5e-15
# Below this no column can depend on others to within rounding; see CLEARLY_INDEPENDENT.
cdef double PLAIN_SOLVE_INFLATION = 1000
# Below this 1 - R^2, a plain distance from the pilot has too few digits to be worth a pass.
cdef double TOO_STRAIGHT = 1e-10


cdef enum:
    MOST_PLAIN_PREDICTORS = 512  # the plain solve does not listen for Ctrl-C


cdef void carve_plain_solve(PlainSolve* s, Arena* arena, Py_ssize_t predictors) noexcept nogil:
    s.expects_gaps = False
    s.directions = carve_doubles(arena, triangle(predictors + 1))
    s.shares = carve_doubles(arena, predictors + 1)
    s.estimates = carve_doubles(arena, predictors + 1)
    s.variances = carve_doubles(arena, predictors + 1)
    s.anchors, s.pilot = carve_doubles(arena, predictors + 2), carve_doubles(arena, predictors + 1)


cdef bint meets_contract(const Form* form, const double* outcome, const double* design,
                         double share_error, double sse_error) noexcept nogil:
    """Whether the estimates have 12 digits, of their standard errors if those are larger, and the
    sse 10. `share_error` is that of y's share along any one direction."""
    cdef double doubt = (share_error * 1e12) ** 2, variance
    cdef const double* directions = design + (
        form.power_directions if form.degree else form.directions)
    cdef Py_ssize_t j, k
    if not sse_error <= 1e-10 * outcome[RESIDUAL]:
        return False
    if doubt * (outcome[ROWS_USED] - coefficient_count(form)) <= outcome[RESIDUAL]:
        return True
    for k in range(not form.has_intercept, form.predictors + 1):
        variance = 0
        for j in range(k, form.predictors + 1):
            variance += directions[triangle(j) + k] ** 2
        if not doubt * variance <= outcome[SCALED + k] ** 2:
            return False
    return True


cdef bint sum_blocks(Gatherer* g, PlainSolve* s, const Segment* rows, Py_ssize_t stop,
                     bint is_sloped) noexcept nogil:
    """False if the reader was trusting, and should not have been."""
    cdef BlockReader* reader = &g.reader
    cdef Block* block = &reader.block
    cdef Py_ssize_t start = 0, kept, j, step
    cdef const double* values
    cdef double total
    clear_sums(&g.sums, reader)
    reader.row_flags, block.exact = 0, False
    while start < stop and not must_stop(reader, start, g.job):
        kept = load_block(reader, rows, start, stop)
        start += reader.rows
        if kept == 0:
            continue
        step, total = reader.rows // 4, 0
        if not (g.sums.counts[0] or is_sloped):
            for j in range(1, block.columns):
                values = block.hi + j * block.pitch + step // 2
                s.anchors[j] = g.form.has_intercept * 0.25 * (
                    (values[0] + values[step]) + (values[2 * step] + values[3 * step]))
        g.sums.counts[0] += kept
        simd.shift(block, s.anchors, s.pilot if is_sloped else NULL)
        simd.cross(block, reader.spare, g.sums.hi, g.sums.lo, reader.padded)
        for j in range(block.columns):
            total += g.sums.hi[j * reader.padded]
        if reader.trusts and not isfinite(total):
            return False
    return True


cdef void sum_plainly(Gatherer* g, PlainSolve* s, const Segment* rows, Py_ssize_t stop,
                      bint is_sloped) noexcept nogil:
    """The first `stop` rows, about the mean of a few; y also about the pilot, if it `is_sloped`.

    Until a task has met a gap, the sums are the only check for one.
    """
    g.reader.trusts = not s.expects_gaps
    if not sum_blocks(g, s, rows, stop, is_sloped):
        s.expects_gaps, g.reader.trusts = True, False
        sum_blocks(g, s, rows, stop, is_sloped)
    g.reader.trusts, g.sums.counts[1] = False, g.reader.row_flags


cdef double solve_sums(const Gatherer* g, PlainSolve* s) noexcept nogil:
    """Returns the sum of the variance inflation factors; NaN if the general path must judge."""
    cdef const Form* form = g.form
    cdef const double* sums = g.sums.hi
    cdef Py_ssize_t diagonal = g.reader.padded + 1, y = form.predictors + 1, j
    cdef double inflation = 0, own, rounding
    for j in range(y + 1):
        if not (SAFE_LOW ** 2 < sums[j * diagonal] < SAFE_HIGH ** 2
                and fabs(s.anchors[j]) < SAFE_HIGH):
            return NAN
    solve_plainly(s, form, sums, g.reader.padded)
    for j in range(not form.has_intercept, y):
        own, rounding = sums[j * diagonal], 16 * form.epsilons[j - 1] * s.anchors[j] if j else 0
        # A column that varies by no more than its rounding may be flat.
        if not 0 < own * s.variances[j] <= PLAIN_SOLVE_INFLATION or own < sums[0] * rounding ** 2:
            return NAN
        inflation += own * s.variances[j]
    return inflation


cdef double term_squares(const Gatherer* g, const double* coefficients) noexcept nogil:
    """The sums of squares of y's column, and of each term that these would take off it."""
    cdef Py_ssize_t diagonal = g.reader.padded + 1, y = g.form.predictors + 1, j
    cdef double squares = g.sums.hi[y * diagonal]
    for j in range(y):
        squares += g.sums.hi[j * diagonal] * coefficients[j] * coefficients[j]
    return squares


cdef double explained_by(const Gatherer* g, const double* slopes) noexcept nogil:
    cdef const double* sums = g.sums.hi
    cdef Py_ssize_t pitch = g.reader.padded, i, j
    cdef double squares = 0, total = 0, row
    for i in range(g.form.predictors):
        row = 0.5 * sums[(i + 1) * pitch + i + 1] * slopes[i]
        for j in range(i):
            row += sums[(i + 1) * pitch + j + 1] * slopes[j]
        squares += 2 * row * slopes[i]
        total += sums[(i + 1) * pitch] * slopes[i]
    return max(squares - g.form.has_intercept * total * total / sums[0], 0.0)


cdef void write_plain_model(const Gatherer* g, const PlainSolve* s, bint is_sloped, double* outcome,
                            double* design) noexcept nogil:
    cdef const Form* form = g.form
    cdef const double* sums = g.sums.hi
    cdef Py_ssize_t pitch = g.reader.padded, y = form.predictors + 1, j, k
    cdef double inverse = 1 / sums[0], explained = 0, lift = sums[y * pitch] * inverse
    cdef double* direction
    design[TOTAL_WEIGHT] = sums[0]
    fill(design + WEIGHT_SCALE, y, 0)
    memcpy(design + form.directions, s.directions, triangle(y) * sizeof(double))
    for j in range(1, y):
        set_centre(form, design, j - 1,
                   two_sum(s.anchors[j], form.has_intercept * sums[j * pitch] * inverse))
        set_slope(form, outcome, j - 1, two_sum(s.estimates[j], s.pilot[j] if is_sloped else 0))
        explained += s.shares[j] * s.shares[j]
        lift += s.pilot[j] * sums[j * pitch] * inverse if is_sloped else 0
        direction = design + form.directions + triangle(j)
        for k in range(1, j + 1):
            direction[0] -= s.anchors[k] * direction[k]
    if is_sloped:
        explained = explained_by(g, outcome + form.slopes)
    cdef DD mean = two_sum(s.anchors[y], lift + s.pilot[0] if is_sloped else lift)
    outcome[ROWS_USED], outcome[FIT_STATUS], outcome[Y_SCALE] = <double>g.sums.counts[0], FR_OK, 0
    outcome[Y_CENTRE], outcome[Y_CENTRE_LO] = mean.hi, mean.lo
    outcome[EXPLAINED], outcome[RESIDUAL], outcome[TOTAL] = explained, s.sse, explained + s.sse
    report_estimates(form, design, outcome)


cdef int finish_plainly(const Gatherer* g, PlainSolve* s, bint is_sloped, double* outcome,
                        double* design) noexcept nogil:
    """Solves the gatherer's sums, and says what the model needs. For a round, it sets the pilot."""
    cdef const Form* form = g.form
    cdef Py_ssize_t size = form.predictors + 1, j
    cdef int status = status_of_model(form, g.sums.counts[0], <int>g.sums.counts[1])
    if status != FR_OK:
        fail_model(form, g.sums.counts[0], status, outcome, design)
        return SOLVED
    cdef double inflation = solve_sums(g, s), shear_error = 0
    if isnan(inflation) or g.sums.counts[0] == coefficient_count(form):
        return NEEDS_GENERAL_PATH
    write_plain_model(g, s, is_sloped, outcome, design)
    cdef double squares = term_squares(g, s.estimates)
    if is_sloped:  # of each row's distance from the pilot, were they all to point one way
        shear_error = 2e-16 * sqrt((1 + size / 4.0) * term_squares(g, s.pilot))
    if meets_contract(form, outcome, design, SUM_ERROR * sqrt(inflation * squares) + shear_error,
                      SUM_ERROR * squares + 2 * shear_error * sqrt(s.sse)):
        return SOLVED
    for j in range(size):
        s.pilot[j] = s.estimates[j] + (s.pilot[j] if is_sloped else 0)
    return NEEDS_ROUND if s.sse > TOO_STRAIGHT * outcome[TOTAL] else NEEDS_GENERAL_PATH


cdef bint fit_plainly(Gatherer* g, PlainSolve* s, const Segment* rows, double* outcome,
                      double* design) noexcept nogil:
    """About a level plane, then about the one that that finds. False if neither is accurate."""
    cdef Py_ssize_t size = g.form.predictors + 1, trial = max(g.reader.capacity, 4 * size)
    cdef bint is_sloped = False
    if rows.count >= 4 * trial:  # its first rows give the pilot, which saves it a second pass
        sum_plainly(g, s, rows, trial, False)
        is_sloped = g.sums.counts[0] > 2 * size and solve_sums(g, s) > 0
        memcpy(s.pilot, s.estimates, size * sizeof(double))
    sum_plainly(g, s, rows, rows.count, is_sloped)
    cdef int need = finish_plainly(g, s, is_sloped, outcome, design)
    if need == NEEDS_ROUND:
        sum_plainly(g, s, rows, rows.count, True)
        need = finish_plainly(g, s, True, outcome, design)
    return need == SOLVED


cdef int fit_segment(Gatherer* g, PlainSolve* s, const Segment* rows, double* outcome,
                     double* design) noexcept nogil:
    """One of many models, by the quickest way that is accurate. Returns its FR_SAW_ flags."""
    if (not g.form.degree and g.form.predictors <= MOST_PLAIN_PREDICTORS
            and fit_plainly(g, s, rows, outcome, design)):
        return g.reader.row_flags
    gather(g, rows)
    solve_record(g.form, &g.factor, g.record, g.plan.basis, outcome, design, g.job)
    return g.record.row_flags
