cimport cython
from libc.math cimport NAN, sqrt

from ..arith.double_double cimport DD, dd
from .solve cimport SolvedLine


cpdef enum Field:
    SLOPE, INTERCEPT, R, R_SQUARED, ADJ_R_SQUARED, SLOPE_STDERR, INTERCEPT_STDERR, RESIDUAL_STD
    T_STATISTIC, X_MEAN, Y_MEAN, SXX, SXY, SYY, SSE, SSR, WEIGHT, PIVOT_STDERR, UNEXPLAINED
    X_MEAN_HI, X_MEAN_LO, Y_MEAN_HI, Y_MEAN_LO, X_EXPONENT, Y_EXPONENT, SCALED_SLOPE, SCALED_STDERR
    X_NORM, Y_NORM, N, STATUS, SCALED_SLOPE_LO, WEIGHT_EXPONENT, N_EFFECTIVE, DF_RESIDUAL


cdef struct Units:
    # Stored ticks per reported unit: 1, except for times.
    DD x, y


@cython.final
cdef class Solution:
    cdef SolvedLine line
    cdef public object workers  # as its fit was given, for work at many new points
    cdef readonly double mean_log_sigma  # set only by `fit_arrays`, if it is given sigma


cdef double field_of(const SolvedLine* line, Field field, const Units* units) noexcept nogil


cdef inline Units units_of(ticks):
    if ticks is None:
        return Units(dd(1, 0), dd(1, 0))
    (x_hi, x_lo), (y_hi, y_lo) = ticks
    return Units(dd(x_hi, x_lo), dd(y_hi, y_lo))


cdef inline double effective_rows(const SolvedLine* line) noexcept nogil:
    return line.effective if line.effective != 0 else <double>line.n


cdef inline double df_of(const SolvedLine* line) noexcept nogil:
    return effective_rows(line) - 1 - line.has_intercept


cdef inline double residual_variance(const SolvedLine* line) noexcept nogil:
    cdef double df = df_of(line)
    return line.sse / df if df > 0 else NAN


cdef inline double scaled_stderr(const SolvedLine* line) noexcept nogil:
    return sqrt(residual_variance(line)) / sqrt(line.sxx.hi)


cdef inline double t_statistic(const SolvedLine* line) noexcept nogil:
    return line.slope.hi / scaled_stderr(line)
