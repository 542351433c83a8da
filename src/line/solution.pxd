# The fields that can be derived from a solved line. See solution.pyx.
cimport cython
from libc.math cimport NAN, sqrt

from ..arith.double_double cimport DD, dd
from .solve cimport SolvedLine


# What `field_of` can compute. The SCALED_ fields are in the line's own scaled units.
cpdef enum Field:
    SLOPE, INTERCEPT, R, R_SQUARED, ADJ_R_SQUARED, SLOPE_STDERR, INTERCEPT_STDERR, RESIDUAL_STD
    T_STATISTIC, X_MEAN, Y_MEAN, SXX, SXY, SYY, SSE, SSR, WEIGHT, PIVOT_STDERR, UNEXPLAINED
    X_MEAN_HI, X_MEAN_LO, Y_MEAN_HI, Y_MEAN_LO, X_EXPONENT, Y_EXPONENT, SCALED_SLOPE, SCALED_STDERR
    X_NORM, Y_NORM, N, STATUS, SCALED_SLOPE_LO, WEIGHT_EXPONENT, N_EFFECTIVE, DF_RESIDUAL


# The stored ticks in each reported unit of x and y. They are 1, except for times.
cdef struct Units:
    DD x, y


@cython.final
cdef class Solution:
    cdef SolvedLine line
    cdef public object workers  # the fit's own option, for predictions at many points
    cdef readonly double mean_log_sigma  # set only by `fit_arrays`, if it is given sigma


cdef double field_of(const SolvedLine* line, Field field, const Units* units) noexcept nogil


cdef inline Units units_of(ticks):
    """Return the Units for two (hi, lo) pairs, or ones if `ticks` is None."""
    if ticks is None:
        return Units(dd(1, 0), dd(1, 0))
    (x_hi, x_lo), (y_hi, y_lo) = ticks
    return Units(dd(x_hi, x_lo), dd(y_hi, y_lo))


cdef inline double effective_rows(const SolvedLine* line) noexcept nogil:
    """Return the number of rows that errors count: n, or with decay the effective number."""
    return line.effective if line.effective != 0 else <double>line.n


cdef inline double df_of(const SolvedLine* line) noexcept nogil:
    """Return the residual degrees of freedom."""
    return effective_rows(line) - 1 - line.has_intercept


cdef inline double residual_variance(const SolvedLine* line) noexcept nogil:
    """Return sse / df in scaled units, or NaN if there are no degrees of freedom."""
    cdef double df = df_of(line)
    return line.sse / df if df > 0 else NAN


cdef inline double scaled_stderr(const SolvedLine* line) noexcept nogil:
    """Return the slope's standard error, in scaled units."""
    return sqrt(residual_variance(line)) / sqrt(line.sxx.hi)


cdef inline double t_statistic(const SolvedLine* line) noexcept nogil:
    """Return the slope over its classical standard error."""
    return line.slope.hi / scaled_stderr(line)
