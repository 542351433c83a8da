# Access to panels, in which the vector loops sum and solve many lines, one to a lane.
# simd/kernels.h describes their layout.
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t

from ..arith.double_double cimport DD, dd, dd_add, two_sum
from ..arith.moments cimport Marginal, Moments, mean_of, set_mean
from ..simd.kernels cimport (
    FR_D, FR_DD, FR_DE, FR_E, FR_EE, FR_N, FR_PITCH, FR_RETRY, FR_TAG_BASE, FR_W, FR_X, FR_Y,
)


cdef inline bint needs_retry(double tag) noexcept nogil:
    """Return whether a result's tag says that the fit needs a more careful method."""
    return tag == FR_TAG_BASE + FR_RETRY


cdef inline void set_field(double* panel, int field, DD value) noexcept nogil:
    """Store a double-double in one field of a panel's first fit."""
    panel[field * FR_PITCH] = value.hi
    panel[(field + 1) * FR_PITCH] = value.lo


cdef inline void set_marginal(Marginal* marginal, const double* shift, double offset,
                              double variance) noexcept nogil:
    """Set a variable's mean to shift + offset, and give it a stand-in for its range.

    A panel keeps no range. One standard deviation each way shows as well whether the values differ.
    """
    cdef double half_width = sqrt(variance) + (variance > 0) * 1e-20 * fabs(shift[0])
    set_mean(marginal, shift[0], two_sum(shift[FR_PITCH], offset))
    marginal.low = dd_add(mean_of(marginal), dd(-half_width, 0))
    marginal.high = dd_add(mean_of(marginal), dd(half_width, 0))


cdef inline void set_moments(const double* panel, Moments* m) noexcept nogil:
    """Write the moments of a panel's first fit, whose float64 sums must not have cancelled."""
    cdef double w = panel[FR_W * FR_PITCH], d = panel[FR_D * FR_PITCH], e = panel[FR_E * FR_PITCH]
    m.n, m.weight = <int64_t>panel[FR_N * FR_PITCH], dd(w, 0)
    m.sxx = dd(panel[FR_DD * FR_PITCH] - d / w * d, 0)
    m.sxy = dd(panel[FR_DE * FR_PITCH] - d / w * e, 0)
    m.syy = dd(panel[FR_EE * FR_PITCH] - e / w * e, 0)
    set_marginal(&m.x, panel + FR_X * FR_PITCH, d / w, m.sxx.hi / w)
    set_marginal(&m.y, panel + FR_Y * FR_PITCH, e / w, m.syy.hi / w)
