# One of many models, in plain float64. The solve bounds its own error from how much the sums
# cancel, and a model that would miss the contract is left to the general path.
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..arith.double_double cimport DD, dd, dd_less, two_sum
from ..arith.moments cimport triangle
from ..arith.scaling cimport SAFE_HIGH, SAFE_LOW, UNDERFLOWED
from ..read.blocks cimport BlockReader, Segment, load_block
from ..runtime.jobs cimport was_stopped
from ..runtime.scratch cimport Arena, carve_doubles
from ..simd.kernels cimport FR_OK, Block, simd
from .factor cimport is_flat
from .finish cimport report_estimates, solve_record
from .gather cimport Gatherer, clear_sums, gather, note_ranges
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, SCALED, TOTAL, TOTAL_WEIGHT, WEIGHT_SCALE, Y_CENTRE,
    Y_CENTRE_LO, Y_SCALE, Form, coefficient_count, fail_model, fill, set_centre, set_slope,
    status_of_model,
)

# Below this no column can depend on others to within rounding; see CLEARLY_INDEPENDENT.
cdef double PLAIN_SOLVE_INFLATION = 1000


cdef void carve_plain_solve(PlainSolve* s, Arena* arena, Py_ssize_t predictors) noexcept nogil:
    s.directions = carve_doubles(arena, triangle(predictors + 1))
    s.shares = carve_doubles(arena, predictors + 1)
    s.estimates = carve_doubles(arena, predictors + 1)
    s.variances = carve_doubles(arena, predictors + 1)


cdef void solve_plainly(PlainSolve* s, const Form* form, const double* sums,
                        Py_ssize_t pitch) noexcept nogil:
    """Gram and Schmidt's method, on the products. A dependent column leaves NaN or infinity."""
    cdef Py_ssize_t size = form.predictors + 1, first = not form.has_intercept, i, j, k
    cdef const double* row
    cdef const double* earlier
    cdef double* own
    cdef double share, left = 0
    fill(s.variances, size, 0)
    s.directions[0] = s.shares[0] = 0
    for j in range(first, size + 1):
        row, own = sums + j * pitch, s.directions + triangle(j) if j < size else s.estimates
        left, own[0] = row[j], 0
        for k in range(first, j):
            earlier, share = s.directions + triangle(k), 0
            for i in range(k + 1):
                share += earlier[i] * row[i]
            s.shares[k], own[k] = share, 0
            left -= share * share
            for i in range(k + 1):
                own[i] += share * earlier[i]
        if j < size:
            own[j], share = -1, -1 / sqrt(left)
            for i in range(j + 1):
                own[i] *= share
                s.variances[i] += own[i] * own[i]
    s.sse = left


cdef bint meets_contract(const Form* form, const double* outcome, const double* design,
                         double error, double inflation, double squares) noexcept nogil:
    """Whether the estimates have 12 digits, of their standard errors if those are larger, and the
    sse 10. Each product was off by `error`; `squares` is what the sse was left from."""
    cdef double doubt = (error * 1e12) ** 2 * inflation * squares, variance
    cdef const double* directions = design + (
        form.power_directions if form.degree else form.directions)
    cdef Py_ssize_t j, k
    if not error * squares <= 1e-10 * outcome[RESIDUAL]:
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


cdef bint sum_plainly(Gatherer* g, const Segment* rows) noexcept nogil:
    """About the mean of a few of the first rows. False if a value is out of the safe range."""
    cdef BlockReader* reader = &g.reader
    cdef Block* block = &reader.block
    cdef Py_ssize_t start = 0, kept, j, step
    cdef const double* values
    cdef double size
    clear_sums(&g.sums, reader)
    reader.saw, block.exact = 0, False
    while start < rows.count and not (start % 16384 == 8192 and was_stopped(g.job)):
        kept = load_block(reader, rows, start, rows.count)
        start += reader.rows
        if kept == 0:
            continue
        step = reader.rows // 4
        for j in range(1, 0 if g.sums.counts[0] else block.columns):
            values = block.hi + j * block.pitch + step // 2
            g.plan.pilot[j] = g.form.has_intercept * 0.25 * (
                (values[0] + values[step]) + (values[2 * step] + values[3 * step]))
        g.sums.counts[0] += kept
        note_ranges(&g.sums, reader)
        simd.shift(block, g.plan.pilot)
        simd.cross(block, reader.spare, g.sums.hi, g.sums.lo, reader.padded)
    for j in range(reader.stored):
        size = max(-g.sums.ranges[2 * j].hi, g.sums.ranges[2 * j + 1].hi)
        if size and not SAFE_LOW <= size <= SAFE_HIGH:
            return False
    return True


cdef void write_plain_model(const Gatherer* g, const PlainSolve* s, double* outcome,
                            double* design) noexcept nogil:
    cdef const Form* form = g.form
    cdef const double* sums = g.sums.hi
    cdef const double* anchors = g.plan.pilot
    cdef Py_ssize_t pitch = g.reader.padded, y = form.predictors + 1, j, k
    cdef double inverse = 1 / sums[0], explained = 0
    cdef DD mean = two_sum(anchors[y], sums[y * pitch] * inverse)
    cdef double* direction
    design[TOTAL_WEIGHT] = sums[0]
    fill(design + WEIGHT_SCALE, y, 0)
    memcpy(design + form.directions, s.directions, triangle(y) * sizeof(double))
    for j in range(1, y):
        set_centre(form, design, j - 1,
                   two_sum(anchors[j], form.has_intercept * sums[j * pitch] * inverse))
        set_slope(form, outcome, j - 1, dd(s.estimates[j], 0))
        explained += s.shares[j] * s.shares[j]
        direction = design + form.directions + triangle(j)
        for k in range(1, j + 1):
            direction[0] -= anchors[k] * direction[k]
    outcome[ROWS_USED], outcome[FIT_STATUS], outcome[Y_SCALE] = <double>g.sums.counts[0], FR_OK, 0
    outcome[Y_CENTRE], outcome[Y_CENTRE_LO] = mean.hi, mean.lo
    outcome[EXPLAINED], outcome[RESIDUAL], outcome[TOTAL] = explained, s.sse, explained + s.sse
    report_estimates(form, design, outcome)


cdef bint fit_plainly(Gatherer* g, PlainSolve* s, const Segment* rows, double* outcome,
                      double* design) noexcept nogil:
    """False if the general path must answer."""
    cdef const Form* form = g.form
    cdef bint is_safe = sum_plainly(g, rows)
    cdef int64_t n = g.sums.counts[0]
    cdef int status = status_of_model(form, n, g.reader.saw)
    if status != FR_OK:
        fail_model(form, n, status, outcome, design)
        return True
    if not is_safe or n == coefficient_count(form):
        return False
    cdef Py_ssize_t diagonal = g.reader.padded + 1, y = form.predictors + 1, j
    cdef double inflation = 0, squares = g.sums.hi[y * diagonal], own
    if not squares > UNDERFLOWED and dd_less(g.sums.ranges[2 * y], g.sums.ranges[2 * y + 1]):
        return False
    solve_plainly(s, form, g.sums.hi, g.reader.padded)
    for j in range(not form.has_intercept, y):
        own = g.sums.hi[j * diagonal]
        if not (own > UNDERFLOWED and own * s.variances[j] <= PLAIN_SOLVE_INFLATION) or (
                j and is_flat(form, j - 1, g.sums.ranges[2 * j].hi, g.sums.ranges[2 * j + 1].hi)):
            return False
        inflation += own * s.variances[j]
        squares += own * s.estimates[j] * s.estimates[j]
    write_plain_model(g, s, outcome, design)
    return meets_contract(form, outcome, design, SUM_ERROR, inflation, squares)


cdef int fit_segment(Gatherer* g, PlainSolve* s, const Segment* rows, double* outcome,
                     double* design) noexcept nogil:
    """One of many models, by the quickest way that is accurate. Returns its FR_SAW_ flags."""
    if not g.form.degree and fit_plainly(g, s, rows, outcome, design):
        return g.reader.saw
    gather(g, rows)
    solve_record(g.form, &g.factor, g.record, g.plan.basis, outcome, design, g.job)
    return g.record.saw
