# Summing the scores of solved lines a row at a time, and turning the sums into robust errors.
# See line_scores.pyx.
cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t

from ..line.store cimport LineStore


# A line, and the sums of the products of its two scores, in one cache line. The scores are the
# weighted residual, and that times x's distance from the pivot.
cdef struct LineMeat:
    double x, y, slope
    double inverse_weight, inverse_sxx  # these give a row's leverage
    double mean, cross, of_slope


# For HAC: the sums of the last `span` rows' scores. The scores themselves follow, in a ring.
cdef struct MovingSums:
    double mean, of_slope
    Py_ssize_t span, slot


@cython.final
cdef class LineErrors:
    cdef LineStore store
    cdef const int64_t[::1] lags
    cdef double[:, :, ::1] meat
    cdef double[:, ::1] stderr_ratios
    cdef uint8_t[::1] has_failed
    cdef Py_ssize_t moving_doubles  # the size of a line's MovingSums and ring; 0 unless it is HAC
    cdef int power
    cdef bint is_corrected

    cdef Py_ssize_t span_of(self, Py_ssize_t fit) noexcept nogil
    cdef int64_t start_line(self, Py_ssize_t fit, LineMeat* sums, MovingSums* moving) noexcept nogil
    cdef void finish_line(self, Py_ssize_t fit, LineMeat* sums, MovingSums* moving,
                          double cluster_weight=*) noexcept nogil


cdef inline void add_scores(LineMeat* sums, MovingSums* moving, double mean,
                            double of_slope) noexcept nogil:
    """Add the products of one row's scores or, unless `moving` is NULL, of their moving sums."""
    cdef double* oldest
    if moving != NULL:
        oldest = <double*>(moving + 1) + 2 * moving.slot
        moving.mean += mean - oldest[0]
        moving.of_slope += of_slope - oldest[1]
        oldest[0], oldest[1] = mean, of_slope
        moving.slot = moving.slot + 1 if moving.slot + 1 < moving.span else 0
        mean, of_slope = moving.mean, moving.of_slope
    sums.mean += mean * mean
    sums.cross += mean * of_slope
    sums.of_slope += of_slope * of_slope


cdef inline void add_row(LineMeat* sums, MovingSums* moving, double x, double y, double weight,
                         int power) noexcept nogil:
    """Add a usable row, whose residual is divided by (1 - leverage)^(power / 2)."""
    cdef double dx = x - sums.x, score = weight * ((y - sums.y) - sums.slope * dx), complement
    if power == 0:
        add_scores(sums, moving, score, score * dx)
        return
    complement = 1 - weight * (sums.inverse_weight + dx * dx * sums.inverse_sxx)
    if complement < 0.01:  # Too few of its digits may be left, so the general pass must judge.
        complement = NAN
    score = score * score / (complement if power == 1 else complement * complement)
    sums.mean += score
    sums.cross += score * dx
    sums.of_slope += score * dx * dx
