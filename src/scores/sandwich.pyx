# The last steps of a sandwich estimate: from the meat to a factor for each standard error.
#
# The scores lie along a fit's orthonormal directions, where the bread is the identity. So a
# coefficient's robust variance, over its classical one, is u' M u. Here M is the meat over the
# residual variance, and u is the unit vector of what the coefficient gains from each direction.
from libc.float cimport DBL_MAX
from libc.math cimport NAN, fabs, isnan, sqrt
from libc.stdint cimport int8_t, uint8_t

from ..model.form cimport ModelForm
from ..model.layout cimport FIT_STATUS, RESIDUAL, Form
from ..simd.kernels cimport FR_OK

cdef object empty, zeros

from numpy import empty, zeros

# An entry of M is known to this share of the largest one.
cdef double RELATIVE_ROUNDING = 1e-13
# A smaller relative variance cannot be told from 0, given the rounding of the residuals.
cdef double LEAST_VARIANCE = 1e-20
# If the terms of a variance cancel by more than this, fewer than 11 of its digits are left.
cdef double MOST_CANCELLED = 1e4

cdef enum:
    CANCELLED = 1, ZERO = 2, NEGATIVE = 4

MEAT_ROUNDING, LEAST_RELATIVE_VARIANCE = RELATIVE_ROUNDING, LEAST_VARIANCE
VARIANCE_CANCELLED, VARIANCE_ZERO, VARIANCE_NEGATIVE = CANCELLED, ZERO, NEGATIVE


def relative_meat(ModelForm model not None, const double[:, ::1] y_states not None,
                  const double[:, :, :] sums not None, const double[:] factors not None,
                  int8_t[::1] status not None, const double[:] freedom not None):
    """Return M for each fit: its `sums` times its factor, over its residual variance.

    `freedom` has each fit's residual degrees of freedom. `sums` and M have shape
    (fits, directions, directions). The constant's direction is last in `sums`, and first in M. M is
    NaN for a fit that has a `status`, which is set to 0 for a fit that was not solved, since that
    has a status of its own.
    """
    cdef Py_ssize_t fits = y_states.shape[0], size = model.form.predictors + 1, k, i, j
    cdef double scatter, variance, total
    if (y_states.shape[1] != model.form.y_state_size
            or not fits == sums.shape[0] == factors.shape[0] == status.shape[0] == len(freedom)
            or not size == sums.shape[1] == sums.shape[2]):
        raise ValueError("each model needs its sums, its factor and its status")
    array = empty((fits, size, size))
    cdef double[:, :, ::1] meat = array
    with nogil:
        for k in range(fits):
            scatter = sqrt(y_states[k, RESIDUAL] / freedom[k]) if freedom[k] > 0 else NAN
            variance = scatter * scatter
            if y_states[k, FIT_STATUS] != FR_OK:
                status[k] = 0
            for i in range(size):
                for j in range(size):
                    total = sums[k, (i or size) - 1, (j or size) - 1]
                    if status[k]:
                        meat[k, i, j] = NAN
                    elif variance == 0:  # Every residual is 0, and so is any kind of error.
                        meat[k, i, j] = i == j
                    else:
                        meat[k, i, j] = total * factors[k] / variance
    return array


def unit_loadings(ModelForm model not None, const double[:, ::1] x_states not None):
    """Return u for each coefficient, in shape (x states, directions, coefficients).

    It is all zeros for a coefficient that no direction moves, and for a model that was not solved.
    """
    cdef const Form* form = &model.form
    cdef Py_ssize_t size = form.predictors + 1, k, i, j
    cdef Py_ssize_t start = form.power_directions if form.degree else form.directions
    cdef const double* triangle
    cdef double norm, unit
    if x_states.shape[1] != form.x_state_size:
        raise ValueError("these are not the model's x states")
    array = zeros((x_states.shape[0], size, size))
    cdef double[:, :, ::1] units = array
    with nogil:
        for k in range(x_states.shape[0]):
            triangle = &x_states[k, start]
            for i in range(size):
                norm = 0
                for j in range(i, size):
                    norm += triangle[j * (j + 1) // 2 + i] * triangle[j * (j + 1) // 2 + i]
                norm = sqrt(norm)
                for j in range(i, size):
                    unit = triangle[j * (j + 1) // 2 + i] / norm
                    units[k, j, i] = 0 if isnan(unit) else max(min(unit, DBL_MAX), -DBL_MAX)
    return array


cdef inline double larger(double largest, double value) noexcept nogil:
    """Return the larger of two numbers, or NaN if either is."""
    return value if value > largest or isnan(value) else largest


def inflation_factors(const double[:, :, ::1] meat not None, const double[:, :, :] units not None,
                      const double[:, :] quadratic not None, const double[:, :] norms not None,
                      const double[:, :] direct):
    """Return each robust standard error over the classical one, its VARIANCE_ flags, and all flags.

    `units` has a row u for each coefficient, `quadratic` is u' M u, and `norms` is u' u. `units`
    and `norms` may be shared by all the fits. `direct` is None, or has the variances that were
    summed from the coefficients' own scores, which then replace those that cancelled.

    The factors and the flags have shape (fits, coefficients). A factor is NaN where the variance
    is zero or negative.
    """
    cdef Py_ssize_t fits = meat.shape[0], size = meat.shape[1], k, own, i, j
    cdef double largest, largest_diagonal, rounding, variance, uncancelled
    cdef bint has_direct = direct is not None
    cdef int all_flags = 0
    if not (units.shape[0] == norms.shape[0] and units.shape[0] in (1, fits)
            and quadratic.shape[0] == fits
            and size == meat.shape[2] == units.shape[1] == units.shape[2]
            and size == quadratic.shape[1] == norms.shape[1]
            and (not has_direct or (direct.shape[0] == fits and direct.shape[1] == size))):
        raise ValueError("the shapes do not match")
    arrays = empty((fits, size)), zeros((fits, size), "u1")
    cdef double[:, ::1] factors = arrays[0]
    cdef uint8_t[:, ::1] flags = arrays[1]
    with nogil:
        for k in range(fits):
            own, largest, largest_diagonal = min(k, units.shape[0] - 1), 0, 1
            for i in range(size):
                largest_diagonal = larger(largest_diagonal, fabs(meat[k, i, i]))
                for j in range(size):
                    largest = larger(largest, fabs(meat[k, i, j]))
            rounding = larger(LEAST_VARIANCE, RELATIVE_ROUNDING * largest)
            for i in range(size):
                variance, uncancelled = quadratic[k, i] / norms[own, i], 0
                if norms[own, i] == 0:  # Nothing moves the intercept of a fit through the origin.
                    variance = 1
                elif fabs(variance) <= rounding:
                    variance = 0
                for j in range(size):
                    uncancelled += units[own, i, j] * units[own, i, j] * fabs(meat[k, j, j])
                if fabs(variance) * MOST_CANCELLED < uncancelled:
                    flags[k, i] = CANCELLED
                    if has_direct:
                        variance = direct[k, i]
                factors[k, i] = sqrt(fabs(variance))
                if fabs(variance) <= LEAST_VARIANCE * largest_diagonal:
                    factors[k, i], flags[k, i] = NAN, flags[k, i] | ZERO
                elif variance < 0:
                    factors[k, i], flags[k, i] = NAN, flags[k, i] | NEGATIVE
                all_flags |= flags[k, i]
    return *arrays, all_flags
