# The description of a model that Python gives to the core, and the layout of its solved states.
cimport cython

from ..arith.double_double cimport DD
from ..simd.kernels cimport FR_HIGHEST_DEGREE
from .layout cimport (
    EXPLAINED, FIT_STATUS, RESIDUAL, ROWS_USED, SCALED, TOTAL, TOTAL_WEIGHT, WEIGHT_SCALE, X_SCALES,
    Y_CENTRE, Y_CENTRE_LO, Y_SCALE, Form, fail_model, lay_out,
)

from numpy import array, empty


@cython.final
cdef class ModelForm:
    """The size and options of a model, and where each number lies in its x state and y state."""

    def __cinit__(self, epsilons, ticks, int degree, bint has_intercept, bint omits_missing,
                  bint keeps_ranges, bint decays, bint will_be_scored, bint drops_columns):
        """Describe a multiple regression or, if `degree` is not 0, a polynomial in one column.

        `epsilons` has shape (stored,), and holds the relative rounding of each stored predictor.
        `ticks` has shape (stored + 1, 2), and holds the ticks per reported unit of each, and then
        of y, as (hi, lo) pairs.
        """
        cdef Form* form = &self.form
        self.epsilons, self.tick_pairs = array(epsilons, float), array(ticks, float)
        form.stored, form.degree = self.epsilons.shape[0], degree
        if (form.stored < 1 or self.tick_pairs.shape[0] != form.stored + 1
                or self.tick_pairs.shape[1] != 2
                or not 0 <= degree <= (FR_HIGHEST_DEGREE if form.stored == 1 else 0)):
            raise ValueError("these are not the parts of a model")
        form.predictors, form.keeps_ranges = degree or form.stored, keeps_ranges
        form.has_intercept, form.omits_missing = has_intercept, omits_missing
        form.epsilons, form.ticks = &self.epsilons[0], <const DD*>&self.tick_pairs[0, 0]
        form.decays, form.will_be_scored = decays, will_be_scored
        form.drops_columns = drops_columns
        lay_out(form)

    def __reduce__(self):
        return ModelForm, (array(self.epsilons), array(self.tick_pairs), self.form.degree,
                           self.form.has_intercept, self.form.omits_missing, self.form.keeps_ranges,
                           self.form.decays, self.form.will_be_scored, self.form.drops_columns)

    @property
    def predictors(self):
        return self.form.predictors

    @property
    def degree(self):
        return self.form.degree

    @property
    def has_intercept(self):
        return self.form.has_intercept

    @property
    def ticks(self):
        """The ticks per reported unit of each stored predictor, and then of y."""
        return array(self.tick_pairs)[:, 0]

    @property
    def keeps_ranges(self):
        return self.form.keeps_ranges

    @property
    def decays(self):
        return self.form.decays

    @property
    def sizes(self):
        """The number of doubles in a y state, and in an x state."""
        return self.form.y_state_size, self.form.x_state_size

    @property
    def estimates(self):
        """The slice of a y state that holds the reported coefficients, intercept first."""
        return slice(self.form.estimates, self.form.y_state_size)

    def offsets(self):
        """Return two dictionaries of each field's index or slice, in a y state and an x state.

        Their keys are part of the saved format, and must not change.
        """
        cdef const Form* f = &self.form
        y_state = {
            "n": ROWS_USED, "status": FIT_STATUS, "y_exponent": Y_SCALE, "y_mean": Y_CENTRE,
            "y_mean_lo": Y_CENTRE_LO, "explained": EXPLAINED, "sse": RESIDUAL, "syy": TOTAL,
            "scaled_estimates": slice(SCALED, SCALED + f.predictors + 1),
            "slopes": slice(f.slopes, f.slopes_lo), "estimates": self.estimates,
            "slopes_lo": slice(f.slopes_lo, f.slopes_lo + f.predictors),
        }
        if f.decays:
            y_state |= {"effective": f.effective, "unit": f.effective + 1}
        x_state = {
            "weight": TOTAL_WEIGHT, "weight_exponent": WEIGHT_SCALE,
            "exponents": slice(X_SCALES, f.centres), "pivot": slice(f.centres, f.centres_lo),
            "pivot_lo": slice(f.centres_lo, f.directions),
            "directions": slice(f.directions, f.x_scale),
        }
        if f.degree:
            x_state |= {
                "x_exponent": f.x_scale, "nodes": slice(f.nodes, f.power_directions),
                "power_directions": slice(f.power_directions, f.power_scales),
                "power_exponents": slice(f.power_scales, f.ranges),
            }
        if f.keeps_ranges:
            x_state["ranges"] = slice(f.ranges, f.x_state_size)
        return y_state, x_state

    def failed(self, int status):
        """Return both states of a fit with no rows and this status, as arrays of one row."""
        cdef double[:, ::1] y_state = empty((1, self.form.y_state_size))
        cdef double[:, ::1] x_state = empty((1, self.form.x_state_size))
        fail_model(&self.form, 0, status, &y_state[0, 0], &x_state[0, 0])
        return y_state.base, x_state.base

    cdef int check(self, const double[:, ::1] y_states, const double[:, ::1] x_states,
                   Py_ssize_t fits, bint may_share) except -1:
        """Raise ValueError unless each fit has its rows; with `may_share`, one x state will do."""
        if (y_states.shape[0] != fits or y_states.shape[1] != self.form.y_state_size
                or x_states.shape[1] != self.form.x_state_size
                or not (x_states.shape[0] == fits or (may_share and x_states.shape[0] == 1))):
            raise ValueError("the arrays must have a row for each model")
        return 0
