# York's line, for known errors in both x and y, with the errors of York et al. (2004).
#
# The slope minimises S = sum(W r^2), where 1 / W is the variance of a row's residual r, and where
# the intercept is the best for that slope. S may have several local minima. Newton's method finds
# one, and a lower bound on S then shows that no slope is better, or leads to one that is.
#
# If the slope changes by d, each variance is multiplied by 1 + g d + h d^2. With the present W and
# the centred residuals r - d u, the Cauchy-Schwarz inequality gives S >= A^2 / B, where
#
#     A = sum(W (r - d u)^2)  and  B = sum(W (1 + g d + h d^2) (r - d u)^2).
#
# So S is above a level wherever the quartic A^2 - level * B is positive. That usually covers every
# slope at once. If not, the slopes are swept in steps, each as long as its own quartic allows.
#
# A steep line is handled with x and y exchanged, so that a vertical one is no special case. The
# numbers are the standard errors of the slope and the intercept, and S.
from libc.math cimport copysign, fabs, frexp, hypot, ldexp, sqrt

from ..arith.double_double cimport DD, dd, dd_add, dd_div
from ..runtime.jobs cimport was_stopped
from ..simd.kernels cimport FR_MOST_SUMS, FR_OK, TrialLine, WeightedSums, simd
from .sample cimport (
    CORRELATION, NO_FINITE_SLOPE, NOT_CONVERGED, SIGMA_X, TASK_ROWS, Estimate, Sample, X, Y,
    centred, input_zero, line_through, move_line, reported_height, reported_slope, slope_of,
    sum_rows, value_at,
)

cdef enum:
    MOST_PASSES = 10_000
    MOST_HALVINGS = 100

cdef double TOLERANCE = 1e-13  # of the derivative of S, relative to the size of its terms
cdef double MARGIN = 1e-10  # A minimum is global if no S is less by this share of it.


# The sums at one slope, about the weighted means.
cdef struct Trial:
    TrialLine line  # which passes through the means
    int across  # the column that serves as x
    double u_mean  # the mean of that column, less the line's centre
    WeightedSums w, g, h, gg  # with the weights W, W g, W h and W g^2
    double rounding  # the size below which the root of S is only the rounding of the line


cdef struct Fit:
    Sample* sample
    double[2] factors  # turn sigma_x and sigma_y into stored units, over a common power of two
    double[2] diagonal  # for each column as x, the slope beyond which the two are exchanged
    int passes_left


cdef bint evaluate(Fit* fit, Trial* trial) noexcept nogil:
    """Find the sums at a trial's slope. Return False if there have been too many passes."""
    cdef Sample* sample = fit.sample
    cdef double[FR_MOST_SUMS] totals
    cdef const WeightedSums* sums = <const WeightedSums*>totals
    cdef int c = trial.across
    cdef double u, r
    sample.rows.x, sample.rows.y = sample.columns[c], sample.columns[1 - c]
    sample.rows.sigma_x = sample.columns[SIGMA_X + c]
    sample.rows.sigma_y = sample.columns[SIGMA_X + 1 - c]
    sample.rows.parameters[0], sample.rows.parameters[1] = fit.factors[c], fit.factors[1 - c]
    for _ in range(3):  # The sums cancel if the means are far from where they were expected.
        sum_rows(sample, simd.york_sums, &trial.line, totals)
        u, r = sums.u / sums.w, sums.r / sums.w
        trial.w = centred(sums, u, r)
        move_line(&trial.line, r, 0)
        trial.u_mean = u - ((trial.line.centre + u) - trial.line.centre)
        trial.line.centre += u
        if 16 * trial.w.rr >= sums.rr and 16 * trial.w.uu >= sums.uu:
            break
    trial.g, trial.h = centred(sums + 1, u, r), centred(sums + 2, u, r)
    trial.gg, trial.w.rr = centred(sums + 3, u, r), max(trial.w.rr, 0.0)
    trial.rounding = 2.0 ** -96 * sqrt(trial.w.w) * (
        fabs(trial.line.intercept) + fabs(trial.line.slope) * max(-sample.low[c], sample.high[c]))
    fit.passes_left -= 1
    if sample.n >= TASK_ROWS and was_stopped(sample.job):
        fit.passes_left = 0
    return fit.passes_left > 0 and trial.w.rr - trial.w.rr == 0


cdef inline double curvature(const Trial* t) noexcept nogil:
    """Return half the second derivative of S by the slope."""
    return t.w.uu + 2 * t.g.ur + t.gg.rr - t.h.rr - t.g.r * t.g.r / t.w.w


cdef inline void turn(Trial* trial, double change) noexcept nogil:
    """Change a trial's slope, about the point of its means."""
    move_line(&trial.line, -change * trial.u_mean, change)


cdef void exchange_variables(Trial* trial) noexcept nogil:
    """Describe a trial's line with x and y exchanged. Its sums are no longer valid."""
    cdef TrialLine* line = &trial.line
    line[0] = line_through(value_at(line, line.centre), dd(line.centre, 0),
                           dd_div(dd(1, 0), slope_of(line)))
    trial.across = 1 - trial.across


cdef bint descend(Fit* fit, Trial* trial) noexcept nogil:
    """Move an evaluated trial downhill to a stationary point, or return False."""
    cdef Trial next
    cdef double downhill, terms, longest, step, tolerance = TOLERANCE / 64
    while True:
        downhill = trial.w.ur + trial.g.rr / 2  # This is minus half the derivative of S.
        terms = sqrt(trial.w.uu) + sqrt(fabs(trial.gg.rr))
        if fabs(downhill) <= (tolerance * sqrt(trial.w.rr) + trial.rounding) * terms:
            return True
        if fabs(downhill) <= 1e-8 * sqrt(trial.w.rr) * terms:  # One more step reaches rounding.
            tolerance = TOLERANCE
        longest = fit.diagonal[trial.across]
        step = copysign(longest, downhill)
        if fabs(downhill) < longest * curvature(trial):
            step = downhill / curvature(trial)
        while True:
            next = trial[0]
            turn(&next, step)
            if fabs(next.line.slope) > 2 * longest:
                exchange_variables(&next)
            if not evaluate(fit, &next):
                return False
            if sqrt(next.w.rr) <= sqrt(trial.w.rr) * (1 + TOLERANCE) + trial.rounding:
                break
            step /= 4
        trial[0] = next


cdef void write_quartic(const Trial* t, double level, double unit, double* out) noexcept nogil:
    """Write the coefficients of (A^2 - level * B) / S^2, in rising powers of d / unit."""
    cdef double inverse = 1 / t.w.rr, share = level * inverse
    cdef double a1 = -2 * t.w.ur * inverse, a2 = t.w.uu * inverse, power = 1
    cdef int k
    out[0] = 1 - share
    out[1] = 2 * a1 - share * (a1 + t.g.rr * inverse)
    out[2] = a1 * a1 + 2 * a2 - share * (a2 + (t.h.rr - 2 * t.g.ur) * inverse)
    out[3] = 2 * a1 * a2 - share * (t.g.uu - 2 * t.h.ur) * inverse
    out[4] = a2 * a2 - share * t.h.uu * inverse
    for k in range(5):
        out[k], power = out[k] * power, power * unit


cdef double positive_share(const double* bernstein, int halvings) noexcept nogil:
    """Return how far from 0 towards 1 a quartic in Bernstein's basis is shown to be positive."""
    cdef double[5] left, right
    cdef bint is_positive = True
    cdef int i, k
    for k in range(5):
        right[k], is_positive = bernstein[k], is_positive and bernstein[k] >= 0
    if is_positive or halvings == 0 or not bernstein[0] > 0:
        return is_positive
    for i in range(5):  # De Casteljau's algorithm cuts the interval in half.
        left[i] = right[0]
        for k in range(4 - i):
            right[k] = (right[k] + right[k + 1]) / 2
    cdef double share = positive_share(left, halvings - 1)
    # Once some of the interval is known to be positive, its end need not be found closely.
    return share / 2 if share < 1 else (1 + positive_share(right, min(halvings - 1, 12))) / 2


cdef double safe_share(const Trial* trial, double level, double unit) noexcept nogil:
    """Return t such that S is above the level for all changes of slope up to unit * t / (1 - t)."""
    cdef double[5] bernstein
    write_quartic(trial, level, unit, bernstein)
    bernstein[1], bernstein[2], bernstein[3] = bernstein[1] / 4, bernstein[2] / 6, bernstein[3] / 4
    return positive_share(bernstein, MOST_HALVINGS)


cdef inline double level_of(const Trial* best) noexcept nogil:
    return best.w.rr * (1 - MARGIN)


cdef inline bint is_exact(const Trial* trial) noexcept nogil:
    return sqrt(trial.w.rr) <= 1024 * trial.rounding


cdef bint make_global(Fit* fit, Trial* best) noexcept nogil:
    """Replace a stationary point by the global minimum, or return False."""
    cdef double unit = sqrt(best.w.rr / best.w.uu), share, end
    cdef double[2] means
    cdef Trial trial
    cdef int c
    if is_exact(best) or (safe_share(best, level_of(best), unit) == 1
                          == safe_share(best, level_of(best), -unit)):
        return True
    means[best.across] = best.line.centre
    means[1 - best.across] = value_at(&best.line, best.line.centre).hi
    for c in range(2):
        end, trial.across = fit.diagonal[c], c
        trial.line = line_through(dd(means[c], 0), dd(means[1 - c], 0), dd(-end, 0))
        while trial.line.slope < end:
            if not evaluate(fit, &trial):
                return False
            # The sweep comes up to the level, so a new minimum must be sought a little before it.
            if trial.w.rr < best.w.rr * (1 - MARGIN / 2):
                best[0] = trial
                if not descend(fit, best):
                    return False
                if is_exact(best):
                    return True
            unit = sqrt(trial.w.rr / trial.w.uu)
            share = safe_share(&trial, level_of(best), unit)
            if unit * share >= 2 * end * (1 - share):
                break
            turn(&trial, unit * share / (1 - share))
    return True


cdef int set_factors(Fit* fit) noexcept nogil:
    """Set the factors of the errors, so that the largest is near 1, and return their exponent."""
    cdef const Sample* sample = fit.sample
    cdef double[2] ticks = [sample.units.x.hi, sample.units.y.hi]
    cdef int[2] exponents
    cdef int c, common
    for c in range(2):
        frexp(sample.high[SIGMA_X + c] * ticks[c], &exponents[c])
    common = max(exponents[X] - sample.exponent[X], exponents[Y] - sample.exponent[Y])
    for c in range(2):
        fit.factors[c] = ldexp(ticks[c], -sample.exponent[c] - common)
    return common


cdef int york(Sample* sample, Estimate* out) noexcept nogil:
    """Fit York's line, and return its status."""
    cdef Fit fit
    cdef Trial best
    fit.sample, fit.passes_left = sample, MOST_PASSES
    sample.rows.correlation = sample.columns[CORRELATION]
    cdef int exponent = set_factors(&fit)

    # The sums at a slope of 0 give the line of weighted least squares, which is the start.
    best.across = X
    best.line = TrialLine(0, 0, (sample.low[Y] + sample.high[Y]) / 2, 0,
                          (sample.low[X] + sample.high[X]) / 2)
    if not evaluate(&fit, &best):
        return NOT_CONVERGED
    fit.diagonal[X] = sqrt(best.w.rr / best.w.uu)
    fit.diagonal[Y] = 1 / fit.diagonal[X]
    turn(&best, best.w.ur / best.w.uu)
    if not (evaluate(&fit, &best) and descend(&fit, &best) and make_global(&fit, &best)):
        return NOT_CONVERGED
    if not curvature(&best) > TOLERANCE * best.w.uu:  # S is the same for other slopes.
        return NO_FINITE_SLOPE

    # The errors come from the adjusted points, whose x is u + g r / 2.
    cdef double shift = best.g.r / (2 * best.w.w)
    cdef double of_slope = 1 / sqrt(best.w.uu + best.g.ur + best.gg.rr / 4 - shift * best.g.r / 2)
    cdef double of_mean = 1 / sqrt(best.w.w), stretch
    cdef DD x_mean = dd_add(dd(best.line.centre, 0), dd(best.u_mean + shift, 0))
    turn(&best, (best.w.ur + best.g.rr / 2) / curvature(&best))
    if best.across == Y:
        if fabs(best.line.slope) <= TOLERANCE * fit.diagonal[Y]:
            return NO_FINITE_SLOPE
        x_mean = dd_add(value_at(&best.line, x_mean.hi), dd(best.line.slope * x_mean.lo, 0))
        exchange_variables(&best)
        stretch = fabs(best.line.slope)
        of_slope, of_mean = of_slope * stretch * stretch, of_mean * stretch
    out.line = best.line
    out.numbers[0] = ldexp(reported_slope(sample, of_slope), exponent)
    out.numbers[1] = ldexp(reported_height(sample, hypot(
        of_mean, (x_mean.hi - input_zero(sample)) * of_slope)), exponent)
    out.numbers[2] = 0 if is_exact(&best) else ldexp(best.w.rr, -2 * exponent)
    return FR_OK
