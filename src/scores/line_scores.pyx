# Robust errors of many lines, from their stored float64 numbers.
#
# This is quicker than the general pass in meat.pyx, which needs every digit of each line. It serves
# White's estimators, Newey and West's, and one-way clusters within groups. A line whose errors
# might miss the promised accuracy is marked, and left to the general pass. line_meat.pyx and
# line_clusters.pyx have the jobs that read the rows.
cimport cython
from libc.math cimport NAN, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..line.solve cimport SolvedLine
from ..line.store cimport LineStore

from numpy import empty, zeros

# Up to this factor of cancellation, float64 arithmetic about rounded means keeps 11 digits.
cdef double MAX_CANCELLATION = 3e4

cdef enum:
    MAX_ROWS = 1 << 22  # that may be added one by one in float64


@cython.final
cdef class LineErrors:
    """The robust errors of a store's lines, which a job fills in."""

    def __cinit__(self, LineStore store not None, int power, bint is_corrected,
                  const int64_t[::1] lags):
        """Take the lines, and for HAC the lags of each.

        Each squared residual is divided by (1 - leverage)^power. If the estimator `is_corrected`,
        its meat is multiplied by n / (n - K).
        """
        cdef Py_ssize_t k
        self.store, self.power, self.is_corrected, self.lags = store, power, is_corrected, None
        if lags is not None:
            self.lags = lags.base.copy()
            if self.lags.shape[0] != store.size or power:
                raise ValueError("each line needs its lags")
            for k in range(store.size):
                if not 0 <= self.lags[k] <= MAX_ROWS:
                    raise ValueError("these lags are out of range")
                self.moving_doubles = max(
                    self.moving_doubles, <Py_ssize_t>sizeof(MovingSums) // 8 + 2 * self.lags[k] + 2)
        self.meat, self.stderr_ratios = empty((store.size, 2, 2)), empty((store.size, 2))
        self.has_failed = zeros(store.size, "u1")

    def result(self):
        """Return the meat, the errors' ratios, and the indices of the lines that failed.

        The meat has shape (lines, 2, 2). It is in each line's orthonormal basis, and is divided by
        its classical residual variance. The ratios are the intercept's and the slope's.
        """
        return self.meat.base, self.stderr_ratios.base, self.has_failed.base.nonzero()[0]

    cdef Py_ssize_t span_of(self, Py_ssize_t fit) noexcept nogil:
        """Return how many rows each of a line's moving sums has, which is 1 unless it is HAC."""
        return 1 if self.lags is None else self.lags[fit] + 1

    cdef int64_t start_line(self, Py_ssize_t fit, LineMeat* sums,
                            MovingSums* moving) noexcept nogil:
        """Prepare a line's sums, and return its number of rows, or -1 if it was not solved."""
        cdef SolvedLine line
        self.store.unpack(fit, &line)
        sums[0] = LineMeat(line.x_mean.hi * line.has_intercept, line.y_mean.hi * line.has_intercept,
                           line.slope.hi, line.has_intercept / line.weight, 1 / line.sxx.hi,
                           0, 0, 0)
        if moving != NULL:
            memset(moving, 0, 8 * self.moving_doubles)
            moving.span = self.span_of(fit)
        return -1 if line.status else line.n

    cdef void finish_line(self, Py_ssize_t fit, LineMeat* sums, MovingSums* moving,
                          double cluster_weight=0) noexcept nogil:
        """Scale a line's sums into its results, and mark it if they may be wrong.

        `cluster_weight` is that of its heaviest cluster. The rounding of the means shifts all the
        residuals alike, so in a cluster's sum it grows with that weight.
        """
        cdef Py_ssize_t span = self.span_of(fit)
        cdef SolvedLine line
        if moving != NULL:
            for _ in range(span - 1):  # These are the moving sums that run past the last row.
                add_scores(sums, moving, 0, 0)
        self.store.unpack(fit, &line)
        cdef double df = <double>(line.n - 1 - line.has_intercept), variance = line.sse / df
        cdef double spread = sqrt(line.sxx.hi / line.weight), origin_z = -sums.x / spread
        cdef double scale = (line.n / df / span if self.is_corrected else 1) / (
            variance * line.weight)
        cdef double meat_mean = scale * sums.mean * line.has_intercept
        cdef double meat_cross = scale * sums.cross * line.has_intercept / spread
        cdef double meat_slope = scale * sums.of_slope / (spread * spread)
        cdef double size = fabs(sums.y) + fabs(sums.slope) * (fabs(sums.x) + spread)
        # A row of high leverage can take nearly all of the effect of the slope's rounding.
        cdef double rounded_squares = max(size * size * max(line.weight / line.n, cluster_weight),
                                          sums.slope * sums.slope * line.sxx.hi)
        cdef double intercept_ratio = 1
        if line.has_intercept:
            intercept_ratio = (meat_mean + origin_z * (2 * meat_cross + origin_z * meat_slope)) / (
                1 + origin_z * origin_z)
        # The rounding of the residuals is judged against the smallest error that rests on them.
        cdef double least = min(1.0, meat_slope, intercept_ratio)
        if line.status:
            meat_mean = meat_cross = meat_slope = intercept_ratio = NAN
        elif variance == 0 and sums.mean >= 0 and span <= line.n:
            meat_mean, meat_cross, meat_slope, intercept_ratio = 1, 0, 1, 1
        elif line.x_exponent or line.y_exponent or line.weight_exponent or not (
                intercept_ratio * MAX_CANCELLATION >= (meat_mean + meat_slope) * line.has_intercept
                and fabs(origin_z) <= MAX_CANCELLATION and meat_slope >= 0 and df > 0
                and span <= line.n <= MAX_ROWS and least * MAX_CANCELLATION >= 1
                and rounded_squares <= MAX_CANCELLATION ** 2 * variance * least):
            self.has_failed[fit] = True
        self.meat[fit, 0, 0], self.meat[fit, 1, 1] = meat_mean, meat_slope
        self.meat[fit, 0, 1] = self.meat[fit, 1, 0] = meat_cross
        self.stderr_ratios[fit, 0] = sqrt(intercept_ratio)
        self.stderr_ratios[fit, 1] = sqrt(meat_slope)
