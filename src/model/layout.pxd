# The description of a model, and the two rows of doubles that hold it once it is solved.
#
# The x state depends on the predictors and the weights alone, so fits may share one. The y state
# has all that depends on y. In both, each variable is scaled by 2^-exponent.
from libc.math cimport NAN
from libc.stdint cimport int64_t

from ..arith.double_double cimport DD, dd
from ..arith.moments cimport status_of_rows, triangle


cdef extern from "kernels.h":
    enum:
        # The first entries of a y state: n, the status, y's exponent and mean, and the explained,
        # residual and total sums of squares.
        ROWS_USED "FR_ROWS_USED", FIT_STATUS "FR_FIT_STATUS", Y_SCALE "FR_Y_SCALE"
        Y_CENTRE "FR_Y_CENTRE", Y_CENTRE_LO "FR_Y_CENTRE_LO", EXPLAINED "FR_EXPLAINED"
        RESIDUAL "FR_RESIDUAL", TOTAL "FR_TOTAL", SCALED "FR_SCALED"
        # The first entries of an x state: the total weight, its exponent and the predictors'
        # exponents.
        TOTAL_WEIGHT "FR_TOTAL_WEIGHT", WEIGHT_SCALE "FR_WEIGHT_SCALE", X_SCALES "FR_X_SCALES"


# What a model is made of, and the offsets of the other entries of its states.
cdef struct Form:
    Py_ssize_t predictors
    Py_ssize_t stored  # the columns that are read for them: as many, or one for a polynomial
    int degree  # 0 unless it is a polynomial
    bint has_intercept, omits_missing, keeps_ranges, decays
    bint will_be_scored  # robust errors will be found from its residuals
    bint drops_columns  # a predictor that depends on earlier ones is left out, and is no failure
    const double* epsilons  # the relative rounding of each stored column, as it was given
    const DD* ticks  # the ticks per reported unit, of each stored column and of y

    # Offsets in a y state. SCALED has the reported coefficients, intercept first, but in scaled
    # units; `estimates` has them in the user's units. `slopes` are the coefficients of the terms
    # that were summed. `effective` is the number of rows that errors count. With decay that has an
    # entry of its own, followed by the unit.
    Py_ssize_t slopes, slopes_lo, effective, estimates, y_state_size
    # Offsets in an x state. `centres` is the pivot, about which the fit turns. Row j of the lower
    # triangle `directions` holds what each coefficient, intercept first, gains per unit of y's
    # projection on the j-th orthonormal direction, so its transpose times itself is the inverse of
    # X'WX. A polynomial also has that triangle for the powers of x, each with its own scale.
    # A predictor that was left out has a slope of 0, a direction of zeros, and its mean as centre.
    Py_ssize_t centres, centres_lo, directions, x_scale, nodes, power_directions, power_scales
    Py_ssize_t ranges, x_state_size


cdef inline void lay_out(Form* form) noexcept nogil:
    """Compute a form's offsets from its size and options."""
    cdef Py_ssize_t p = form.predictors, powers = p + 1 if form.degree else 0
    form.slopes = SCALED + max(powers, 1)
    form.slopes_lo = form.slopes + p
    form.effective = form.slopes_lo + p if form.decays else ROWS_USED
    form.estimates = form.slopes_lo + p + (2 if form.decays else 0)
    form.y_state_size = form.estimates + p + 1
    form.centres = X_SCALES + p
    form.centres_lo = form.centres + p
    form.directions = form.centres_lo + p
    form.x_scale = form.directions + triangle(p + 1)
    form.nodes = form.x_scale + (1 if form.degree else 0)
    form.power_directions = form.nodes + 3 * form.degree
    form.power_scales = form.power_directions + triangle(powers)
    form.ranges = form.power_scales + powers
    form.x_state_size = form.ranges + (4 * form.stored if form.keeps_ranges else 0)


cdef inline int64_t coefficient_count(const Form* form) noexcept nogil:
    """Return the number of coefficients, with the intercept if there is one."""
    return form.predictors + form.has_intercept


cdef inline int64_t fewest_rows(const Form* form) noexcept nogil:
    """Return the number of rows without which a model cannot be fitted."""
    return 2 if form.drops_columns else max(coefficient_count(form), 2)


cdef inline int status_of_model(const Form* form, int64_t n, int row_flags) noexcept nogil:
    """Return the status that a model's row count and row flags call for, or FR_OK."""
    return status_of_rows(n, row_flags, form.omits_missing, fewest_rows(form))


cdef inline void fill(double* values, Py_ssize_t n, double value) noexcept nogil:
    """Set n doubles to one value."""
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = value


cdef inline int fail_model(const Form* form, int64_t n, int status, double* y_state,
                           double* x_state) noexcept nogil:
    """Write the states of a model that could not be fitted, and return `status`.

    Its exponents are 0 and its other numbers NaN. `x_state` may be NULL.
    """
    fill(y_state, form.y_state_size, NAN)
    y_state[ROWS_USED], y_state[FIT_STATUS], y_state[Y_SCALE] = <double>n, status, 0
    if x_state != NULL:
        fill(x_state, form.x_state_size, NAN)
        fill(x_state + WEIGHT_SCALE, 1 + form.predictors, 0)
        fill(x_state + form.x_scale, form.nodes - form.x_scale, 0)
        fill(x_state + form.power_scales, form.ranges - form.power_scales, 0)
    return status


cdef inline DD slope_of(const Form* form, const double* y_state, Py_ssize_t j) noexcept nogil:
    """Return the coefficient of term j, in scaled units."""
    return dd(y_state[form.slopes + j], y_state[form.slopes_lo + j])


cdef inline void set_slope(const Form* form, double* y_state, Py_ssize_t j,
                           DD slope) noexcept nogil:
    """Store the coefficient of term j, in scaled units."""
    y_state[form.slopes + j], y_state[form.slopes_lo + j] = slope.hi, slope.lo


cdef inline DD centre_of(const Form* form, const double* x_state, Py_ssize_t j) noexcept nogil:
    """Return coordinate j of the pivot: the term's mean, or 0 without an intercept."""
    return dd(x_state[form.centres + j], x_state[form.centres_lo + j])


cdef inline void set_centre(const Form* form, double* x_state, Py_ssize_t j,
                            DD centre) noexcept nogil:
    """Store coordinate j of the pivot."""
    x_state[form.centres + j], x_state[form.centres_lo + j] = centre.hi, centre.lo
