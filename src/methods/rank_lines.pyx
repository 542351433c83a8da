# The lines of Theil and Sen, and of Passing and Bablok, whose slopes are order statistics of the
# slopes between pairs of rows.
#
# Each takes the normal quantile z of its interval, and returns a status. Its numbers are Kendall's
# tau-b, the z statistic of Mann and Kendall's test, the ends of the slope's interval and, for
# Passing and Bablok, the ends of the intercept's.
from libc.math cimport INFINITY, NAN, copysign, fabs, isinf, rint, sqrt
from libc.stdint cimport int64_t

from ..arith.double_double cimport DD, dd_sub, dd_times, fast_ldexp, two_sum
from ..simd.kernels cimport FR_OK, TrialLine
from .sample cimport (
    NEGATIVE_VARIANCE, NO_FINITE_SLOPE, Estimate, Sample, X, Y, input_zero, middle_residuals,
    reported_height, reported_slope, stored_unit_slope,
)
from .select cimport select_middle
from .slope_order cimport SlopeOrder, Ties, move_to, start_order, ties_in
from .slope_ranks cimport MOST_RANKS, slopes_at_ranks, steepest_threshold

# Passing and Bablok leave out slopes of -1. Between decimal measurements, which doubles only
# approximate, such a slope is within this of -1.
cdef double NEAR_MINUS_ONE = 1e-9


cdef inline Ties all_tied(Py_ssize_t n) noexcept nogil:
    return Ties(<int64_t>n * (n - 1), <double>n * (n - 1) * (n - 2))


cdef Ties mann_kendall(SlopeOrder* order, Sample* sample, Estimate* out) noexcept nogil:
    """Start a sample's order, write tau and the test's statistic, and return the ties in y."""
    start_order(order, sample)
    cdef int64_t not_rising = move_to(order, 0)
    cdef Ties x = order.x_ties, y = ties_in(sample.columns[Y], sample.n), every = all_tied(sample.n)
    # Kendall's S is the number of rising slopes less the number of falling ones.
    cdef double score = order.slopes - 2 * not_rising + (y.twice_pairs // 2 - order.duplicates)
    cdef double untied = <double>(every.twice_pairs - x.twice_pairs) * (
        every.twice_pairs - y.twice_pairs)
    # This is Kendall's variance with ties in both variables, factorised so that it cannot cancel.
    cdef double variance = untied / (2.0 * every.twice_pairs)
    if sample.n > 2:
        variance += (every.triples - x.triples) * (every.triples - y.triples) / (9 * every.triples)
    out.numbers[0] = 2 * score / sqrt(untied) if untied else NAN
    out.numbers[1] = (score - copysign(1, score)) / sqrt(variance) if score else 0
    return y


cdef TrialLine median_line(Sample* sample, double slope) noexcept nogil:
    """Return the line of this slope whose residuals have a median of 0.

    The second pass finds the digits of the intercept that the first rounded away.
    """
    cdef TrialLine line = TrialLine(slope, 0, 0, 0, 0)
    cdef double[2] middle
    middle_residuals(sample, &line, False, middle)
    line.intercept = middle[0] / 2 + middle[1] / 2
    middle_residuals(sample, &line, False, middle)
    cdef DD intercept = two_sum(line.intercept, (middle[0] + middle[1]) / 2)
    line.intercept, line.intercept_lo = intercept.hi, intercept.lo
    return line


cdef int finish(Sample* sample, const double* slopes, Estimate* out) noexcept nogil:
    """Write the line and its interval, given the lower end, the middle slopes and the upper end."""
    cdef double slope = (slopes[1] + slopes[2]) / 2 + 0.0  # which turns -0 into 0
    if not fabs(slope) <= steepest_threshold(<SlopeOrder*>sample.own):
        return NO_FINITE_SLOPE
    out.line = median_line(sample, slope)
    out.numbers[2] = reported_slope(sample, slopes[0] + 0.0)
    out.numbers[3] = reported_slope(sample, slopes[3] + 0.0)
    return FR_OK


cdef int theil_sen(Sample* sample, double z, Estimate* out) noexcept nogil:
    """Fit the median slope, with the interval of Sen (1968) at the ranks that SciPy takes."""
    cdef SlopeOrder* order = <SlopeOrder*>sample.own
    cdef Ties y = mann_kendall(order, sample, out), x = order.x_ties, every = all_tied(sample.n)
    cdef double variance = (2 * (every.triples - x.triples - y.triples)
                            + 9.0 * (every.twice_pairs - x.twice_pairs - y.twice_pairs)) / 18
    cdef double width = z * sqrt(max(variance, 0.0))
    cdef int64_t count = order.slopes
    cdef int64_t[MOST_RANKS] ranks = [max(<int64_t>rint((count - width) / 2) - 1, 0),
                                      (count - 1) // 2, count // 2,
                                      min(<int64_t>rint((count + width) / 2), count - 1)]
    cdef double[MOST_RANKS] slopes
    ranks[0], ranks[3] = min(ranks[0], ranks[1]), max(ranks[3], ranks[2])
    slopes_at_ranks(order, ranks, MOST_RANKS, slopes)
    if variance < 0:
        slopes[0] = slopes[3] = NAN
    return finish(sample, slopes, out) or (NEGATIVE_VARIANCE if variance < 0 else FR_OK)


cdef double intercept_end(Sample* sample, double for_positive, double for_negative) noexcept nogil:
    """Return the reported median of y - slope * x, with one slope for each sign of x.

    Passing and Bablok take x to be positive, and so use one end of the slope's interval. Where x is
    negative, it is the other end that moves the intercept the same way.
    """
    cdef double zero = input_zero(sample), slope
    cdef double y_origin = fast_ldexp(sample.origin[Y], -sample.exponent[Y])
    cdef double[2] middle
    cdef DD x, y
    cdef Py_ssize_t i
    for i in range(sample.n):
        x, y = two_sum(sample.columns[X][i], -zero), two_sum(sample.columns[Y][i], y_origin)
        slope = for_positive if x.hi > 0 else for_negative if x.hi < 0 else 0
        sample.work[0][i] = -slope * x.hi if isinf(slope) else dd_sub(y, dd_times(x, slope)).hi
    select_middle(sample.work[0], sample.n, sample.work[1], middle)
    return reported_height(sample, middle[0] / 2 + middle[1] / 2)


cdef int passing_bablok(Sample* sample, double z, Estimate* out) noexcept nogil:
    """Fit the line of Passing and Bablok (1983).

    Their shift of the median by the number of slopes below -1 is the same as counting ranks from
    -1 upwards, through the vertical pairs, and on to the slopes below -1.
    """
    cdef SlopeOrder* order = <SlopeOrder*>sample.own
    mann_kendall(order, sample, out)
    cdef double limit = steepest_threshold(order), n = sample.n
    cdef double minus_one = -min(stored_unit_slope(sample), limit)
    cdef int64_t start = move_to(order, minus_one * (1 - NEAR_MINUS_ONE))
    cdef int64_t excluded = start - move_to(order, minus_one * (1 + NEAR_MINUS_ONE))
    cdef int64_t count = order.slopes - excluded + order.x_ties.twice_pairs // 2 - order.duplicates
    cdef int64_t lower = <int64_t>rint((count - z * sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2)
    cdef int64_t[MOST_RANKS] ranks = [start + max(lower, 1) - 1, start + (count - 1) // 2,
                                      start + count // 2, start + count - max(lower, 1)]
    cdef double[MOST_RANKS] slopes
    if count == 0 or ranks[2] >= order.slopes:
        return NO_FINITE_SLOPE
    slopes[3] = INFINITY
    slopes_at_ranks(order, ranks, MOST_RANKS - (ranks[3] >= order.slopes), slopes)
    if lower < 1:  # There are too few rows for any interval to reach this level.
        slopes[0], slopes[3] = -INFINITY, INFINITY
    out.numbers[4] = intercept_end(sample, slopes[3], slopes[0])
    out.numbers[5] = intercept_end(sample, slopes[0], slopes[3])
    return finish(sample, slopes, out)
