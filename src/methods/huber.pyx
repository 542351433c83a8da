# Huber's M-estimate of a line, with the scale s = median |r| / 0.6745 estimated along with it.
#
# The line solves sum(psi) = sum(psi u) = 0, where psi is the residual r clipped at threshold * s.
# Iteratively reweighted least squares (IRLS) defines which solution is meant, but converges only
# linearly. The equations are piecewise linear in the line, so Newton's method solves them exactly
# once it knows which rows are clipped and which set the median. Its step is taken only towards a
# solution that would attract IRLS too, and is undone if it does not help.
#
# The equations may have several solutions if there are few rows, or if the scale is nearly 0, and
# a long step could pass the one at which IRLS would stop. In those cases IRLS runs first, and
# Newton's step is kept only if it lands on a solution at once.
#
# The numbers are the standard errors of the slope and the intercept, and the scale.
from libc.math cimport NAN, fabs, hypot, sqrt

from ..runtime.jobs cimport was_stopped
from ..simd.kernels cimport FR_MOST_SUMS, FR_OK, HuberSums, TrialLine, WeightedSums, simd
from .sample cimport (
    NOT_CONVERGED, TASK_ROWS, ZERO_VARIANCE, Estimate, Sample, X, Y, input_zero, least_squares,
    middle_residuals, move_line, reported_height, reported_slope, sum_rows, value_at,
)

cdef enum:
    MOST_STEPS = 2000
    FEW_ROWS = 200

cdef double NORMAL_QUARTILE = 0.6744897501960817
cdef double TOLERANCE = 1e-14  # of the equations, relative to the scale
# The most of the equations' error that a step of Newton's method may leave, if it is to be kept.
cdef double HELPFUL = 0.8
cdef double EXACT = 1e-6


# The equations at one trial line.
cdef struct Trial:
    TrialLine line
    HuberSums sums
    double median  # of |r|
    double level, tilt  # the sums of psi and of psi u
    double error  # their size, in the units of y


cdef struct Change:
    double rise, turn


cdef bint solve(const Trial* trial, double a, double b, double c, double d,
                Change* change) noexcept nogil:
    """Write the change that solves the equations whose matrix is [[a, b], [c, d]].

    Return False unless the determinant is clearly positive.
    """
    cdef double inverse = 1 / (a * d - b * c)
    change.rise = d * inverse * trial.level - b * inverse * trial.tilt
    change.turn = a * inverse * trial.tilt - c * inverse * trial.level
    return a * d - b * c > 1e-13 * fabs(a * d)


cdef Change irls_step(const Trial* trial) noexcept nogil:
    """Return the step of IRLS. If all the weight is at one x, that leaves the slope as it is."""
    cdef const HuberSums* s = &trial.sums
    cdef double weight = s.kept.w + s.w, u = s.kept.u + s.wu
    cdef Change change
    if solve(trial, weight, u, u, s.kept.uu + s.wuu, &change):
        return change
    return Change(trial.level / weight, 0)


cdef bint newton_step(const Trial* trial, double ratio, Change* change) noexcept nogil:
    """Write Newton's step, and return whether IRLS would be drawn to where it leads.

    `ratio` is the cutoff over the median. IRLS multiplies its distance from a solution by
    I - H^-1 J, where H is its weighted Gram matrix and J is Newton's matrix. So the eigenvalues of
    H^-1 J must have positive real parts.
    """
    cdef const HuberSums* s = &trial.sums
    cdef double by_rise = ratio * s.middle_sign / s.middle
    cdef double by_turn = ratio * s.middle_sign_u / s.middle
    cdef double a = s.kept.w + s.sign * by_rise, b = s.kept.u + s.sign * by_turn
    cdef double c = s.kept.u + s.sign_u * by_rise, d = s.kept.uu + s.sign_u * by_turn
    return (solve(trial, a, b, c, d, change)
            and (s.kept.uu + s.wuu) * a + (s.kept.w + s.w) * d > (s.kept.u + s.wu) * (b + c))


cdef void evaluate(Sample* sample, Trial* trial, double ratio, double x_spread) noexcept nogil:
    """Find the scale and the equations at a trial's line."""
    cdef double[FR_MOST_SUMS] totals
    cdef double* parameters = sample.rows.parameters
    middle_residuals(sample, &trial.line, True, parameters + 1)
    trial.median = (parameters[1] + parameters[2]) / 2
    parameters[0] = ratio * trial.median
    sum_rows(sample, simd.huber_sums, &trial.line, totals)
    trial.sums = (<const HuberSums*>totals)[0]
    trial.level = trial.sums.kept.r + parameters[0] * trial.sums.sign
    trial.tilt = trial.sums.kept.ur + parameters[0] * trial.sums.sign_u
    trial.error = (fabs(trial.level) + fabs(trial.tilt) / x_spread) / sample.n


cdef inline double x_size(const Sample* sample) noexcept nogil:
    return max(-sample.low[X], sample.high[X])


cdef inline double rounding_of(const Sample* sample, const TrialLine* line) noexcept nogil:
    """Return the size below which a residual is only the rounding of the line."""
    return 2.0 ** -96 * (fabs(line.intercept) + fabs(line.slope) * x_size(sample)) + 2.0 ** -900


cdef inline double rounding_of_data(const Sample* sample, const TrialLine* line,
                                    double x_spread) noexcept nogil:
    """Return the size of a residual that comes from storing decimal readings as floats."""
    cdef double rise = fabs(line.slope) * x_spread
    return (sample.epsilons[X] * (fabs(line.slope * line.centre) + rise)
            + sample.epsilons[Y] * (fabs(value_at(line, line.centre).hi) + rise))


cdef bint are_all_within(Sample* sample, const TrialLine* line, double size) noexcept nogil:
    cdef double[FR_MOST_SUMS] totals
    sample.rows.parameters[0] = size
    sum_rows(sample, simd.huber_sums, line, totals)
    return (<const HuberSums*>totals).kept.w == sample.n


cdef int with_zero_scale(Sample* sample, const TrialLine* line, Estimate* out) noexcept nogil:
    """Write a line on which more than half of the rows lie, and return its status."""
    cdef double noise = 1024 * rounding_of(sample, line)
    out.line = line[0]
    if fabs(line.slope) * x_size(sample) <= noise:
        out.line.slope = out.line.slope_lo = 0
    if fabs(line.intercept) <= noise:
        out.line.intercept = out.line.intercept_lo = 0
    cdef bint is_exact = are_all_within(sample, line, noise)
    out.numbers[0] = out.numbers[1] = 0 if is_exact and sample.n > 2 else NAN
    out.numbers[2] = 0
    return FR_OK if is_exact else ZERO_VARIANCE


cdef void write_errors(const Sample* sample, const Trial* trial, double ratio,
                       const WeightedSums* design, Estimate* out) noexcept nogil:
    """Write the scale, and the errors that Huber (1981) calls H1."""
    cdef double n = sample.n, kept = trial.sums.kept.w, cutoff = ratio * trial.median
    cdef double squares = trial.sums.kept.rr + ((n - kept) * cutoff * cutoff if kept < n else 0)
    cdef double correction = 1 + 2 * (n - kept) / (n * kept)
    cdef double scatter = correction * sqrt(squares / (n - 2)) * n / kept
    cdef double of_slope = scatter / sqrt(design.uu)
    cdef double x_mean = trial.line.centre - input_zero(sample) + design.u / n
    out.numbers[0] = reported_slope(sample, of_slope)
    out.numbers[1] = reported_height(sample, hypot(scatter / sqrt(n), x_mean * of_slope))
    out.numbers[2] = reported_height(sample, trial.median / NORMAL_QUARTILE)


cdef int iterate(Sample* sample, double ratio, const TrialLine* start, const WeightedSums* design,
                 double decrease, Estimate* out) noexcept nogil:
    """Iterate from the least-squares line, and return the status."""
    cdef Trial now, before
    cdef Change change
    cdef double x_spread = sqrt(design.uu / sample.n), rounding
    cdef bint is_newton = False
    cdef int penalty = 1  # After each failure of Newton's method, IRLS runs for longer.
    cdef Py_ssize_t wait = FEW_ROWS // sample.n
    now.line = start[0]
    # IRLS can creep for thousands of steps when there are very few rows, but then steps are cheap.
    for _ in range(MOST_STEPS + 100 * MOST_STEPS // sample.n):
        evaluate(sample, &now, ratio, x_spread)
        rounding = rounding_of(sample, &now.line)
        if now.median <= rounding:
            return with_zero_scale(sample, &now.line, out)
        if is_newton and not now.error < decrease * before.error:
            now, wait, penalty = before, penalty, penalty + 1
        if now.error <= TOLERANCE * min(ratio, 1.0) * now.median + rounding / 16:
            # The rows that are off the line amplify the rounding of the others a few times.
            rounding = 16 * rounding_of_data(sample, &now.line, x_spread)
            if now.median <= rounding and not are_all_within(sample, &now.line, 64 * rounding):
                return with_zero_scale(sample, &now.line, out)
            out.line = now.line
            write_errors(sample, &now, ratio, design, out)
            return FR_OK
        is_newton, wait = wait <= 0 and newton_step(&now, ratio, &change), wait - 1
        if not is_newton:
            change = irls_step(&now)
        if not fabs(change.rise) + fabs(change.turn) * x_size(sample) < 2.0 ** 980 or (
                sample.n >= TASK_ROWS and was_stopped(sample.job)):
            break
        before = now
        move_line(&now.line, change.rise, change.turn)
    return NOT_CONVERGED


cdef int huber(Sample* sample, double threshold, Estimate* out) noexcept nogil:
    """Fit Huber's line, and return its status."""
    cdef TrialLine start
    cdef WeightedSums design = least_squares(sample, &start)
    cdef double ratio = threshold / NORMAL_QUARTILE
    if sample.n > FEW_ROWS and iterate(sample, ratio, &start, &design, HELPFUL, out) == FR_OK:
        return FR_OK
    return iterate(sample, ratio, &start, &design, EXACT, out)
