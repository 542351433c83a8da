# Deming's line, with the jackknife's standard errors of the slope and the intercept as its numbers.
#
# Let b be the least-squares slope, r its residuals, u the centred x, and L the ratio of y's error
# variance to x's. The slope b + d minimises sum((r - d u)^2) / (L + (b + d)^2), and so
#
#     P d^2 + Q d - R = 0,  with  P = b Suu + Sur,  Q = V Suu - Srr,  R = V Sur + b Srr,
#
# where V = L + b^2. In these terms a close fit costs no digits. Leaving out a row subtracts its own
# products, times n / (n - 1), from each sum. The change of d then solves a quadratic whose constant
# comes from that row alone, so it does not cancel however many rows there are.
from libc.math cimport INFINITY, NAN, fabs, hypot, sqrt

from ..arith.double_double cimport dd_sub
from ..simd.kernels cimport FR_MOST_SUMS, FR_OK, TrialLine, WeightedSums, simd
from .sample cimport (
    FULL_LEVERAGE_ROW, NO_FINITE_SLOPE, Estimate, Sample, input_zero, least_squares, move_line,
    reported_height, reported_slope, slope_of, stored_unit_slope, sum_rows, value_at,
)

# Without a row that has more than this share of a sum of squares, the sums would lose digits.
cdef double DOMINANT_SHARE = 0.99
# A correlation that is smaller than this cannot be told from 0.
cdef double LEAST_CORRELATION = 1e-14


cdef struct Solved:
    TrialLine start, line  # of least squares, and Deming's
    WeightedSums sums  # about `start`
    double syy, shift, root  # `shift` is d, and `root` is the square root of the discriminant


cdef bint solve(Sample* sample, double ratio, Solved* out) noexcept nogil:
    """Find the line of the sample's rows. Return False if it is vertical, or is not unique."""
    cdef WeightedSums s = least_squares(sample, &out.start)
    cdef double b = out.start.slope, p = b * s.uu, q = (ratio + b * b) * s.uu - s.rr
    out.sums, out.syy = s, s.rr + b * p
    out.root = hypot(ratio * s.uu - out.syy, 2 * sqrt(ratio) * p)
    out.shift = 2 * b * (s.rr / (q + out.root)) if q > 0 else (out.root - q) / (2 * p)
    out.line = out.start
    move_line(&out.line, -out.shift * s.u / s.w, out.shift)
    return s.uu > 0 and (q > LEAST_CORRELATION * s.rr
                         or fabs(p) > LEAST_CORRELATION * sqrt(s.uu) * sqrt(out.syy))


cdef void exchange_rows(Sample* sample, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef int c
    for c in range(2):
        sample.columns[c][i], sample.columns[c][j] = sample.columns[c][j], sample.columns[c][i]


cdef Py_ssize_t put_dominant_last(Sample* sample, const Solved* whole) noexcept nogil:
    """Move any row that dominates Sxx or Syy to the end, and return how many others there are."""
    cdef double share = DOMINANT_SHARE * (sample.n - 1) / sample.n
    cdef double[2] means = [whole.start.centre, value_at(&whole.start, whole.start.centre).hi]
    cdef double[2] reach = [sqrt(share * whole.sums.uu), sqrt(share * whole.syy)]
    cdef Py_ssize_t others = sample.n, i
    cdef int c
    for c in range(2):
        if max(sample.high[c] - means[c], means[c] - sample.low[c]) > reach[c] > 0:
            for i in range(others):
                if fabs(sample.columns[c][i] - means[c]) > reach[c]:
                    others -= 1
                    exchange_rows(sample, i, others)
                    break
    return others


cdef bint jackknife(Sample* sample, double ratio, const Solved* whole,
                    double* totals) noexcept nogil:
    """Write the sums of `jackknife_sums`. Return False if some row cannot be left out."""
    cdef Py_ssize_t n = sample.n, others = put_dominant_last(sample, whole), row
    cdef double b = whole.start.slope, zero = input_zero(sample), u_mean = whole.sums.u / n
    cdef double slope, intercept
    cdef double* parameters = sample.rows.parameters
    cdef Solved part
    # The quadratic is divided by `root`, which is its linear coefficient for all the rows.
    parameters[0], parameters[1] = ratio + b * b, whole.shift
    parameters[2], parameters[3] = b * whole.sums.uu / whole.root, n / (n - 1.0) / whole.root
    parameters[4], parameters[5] = 1 / (n - 1.0), u_mean
    parameters[6] = whole.start.centre - zero + u_mean
    sample.n = others
    sum_rows(sample, simd.jackknife_sums, &whole.start, totals)
    sample.n = n - 1
    for row in range(n - 1, others - 1, -1):
        exchange_rows(sample, row, n - 1)
        if not solve(sample, ratio, &part):
            totals[1] = INFINITY
        slope = dd_sub(slope_of(&part.line), slope_of(&whole.line)).hi
        intercept = dd_sub(value_at(&part.line, zero), value_at(&whole.line, zero)).hi
        totals[0], totals[1] = totals[0] + slope, totals[1] + slope * slope
        totals[2], totals[3] = totals[2] + intercept, totals[3] + intercept * intercept
    sample.n = n
    # A row without which the line is vertical changes the slope by about 1 / the rounding error.
    return sqrt(totals[1]) * LEAST_CORRELATION <= sqrt(whole.syy / whole.sums.uu) + fabs(
        whole.line.slope)


cdef inline double jackknife_error(double total, double squares, double n) noexcept nogil:
    return sqrt(max(squares - total * total / n, 0.0) * (n - 1) / n)


cdef int deming(Sample* sample, double variance_ratio, Estimate* out) noexcept nogil:
    """Fit Deming's line, and return its status."""
    cdef double unit = stored_unit_slope(sample)
    cdef double ratio = min(max(variance_ratio * unit * unit, 2.0 ** -500), 2.0 ** 500)
    cdef double[FR_MOST_SUMS] totals
    cdef Solved whole
    if not solve(sample, ratio, &whole):
        return NO_FINITE_SLOPE
    out.line, out.numbers[0], out.numbers[1] = whole.line, NAN, NAN
    if sample.n == 2:
        return FR_OK
    if not jackknife(sample, ratio, &whole, totals):
        return FULL_LEVERAGE_ROW
    out.numbers[0] = reported_slope(sample, jackknife_error(totals[0], totals[1], sample.n))
    out.numbers[1] = reported_height(sample, jackknife_error(totals[2], totals[3], sample.n))
    return FR_OK
