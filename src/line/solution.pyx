# The numbers that users read from a line, each derived from the solved line when it is asked for.
cimport cython
from libc.math cimport NAN, hypot, sqrt
from libc.stdint cimport uint8_t

from ..arith.double_double cimport DD, dd, dd_div, dd_mul, fast_ldexp
from ..arith.moments cimport Moments
from ..simd.kernels cimport FR_OK
from .solve cimport SolvedLine, fail_line, line_rules, solve, swap_variables

# The saved fields that are double-doubles.
PAIRS = "slope sxx sxy syy x_mean y_mean x_low x_high y_low y_high".split()


cdef inline double pivot_stderr(const SolvedLine* line) noexcept nogil:
    """Return the standard error of the fitted value at the pivot, in scaled units.

    The pivot is where the line is best known: the mean of x, or the origin without an intercept.
    """
    return sqrt(residual_variance(line) / line.weight) * line.has_intercept


cdef inline double norm_of(double a, double b) noexcept nogil:
    """Return what `hypot` does, without its slow scaling where the squares need none."""
    cdef double squares = a * a + b * b
    return sqrt(squares) if 1e-200 < squares < 1e200 else hypot(a, b)


cdef inline double in_units(DD value, DD ticks) noexcept nogil:
    """Convert a value from stored ticks to reported units."""
    return value.hi if ticks.hi == 1 else dd_div(value, ticks).hi


cdef double field_of(const SolvedLine* line, Field field, const Units* units) noexcept nogil:
    """Return one field of a solved line, undoing its scaling and converting to reported units."""
    cdef int ex = line.x_exponent, ey = line.y_exponent, ew = line.weight_exponent
    cdef double ux = units.x.hi, uy = units.y.hi
    if field == SLOPE:
        return fast_ldexp(line.slope.hi
                          if ux == uy else dd_div(dd_mul(line.slope, units.x), units.y).hi, ey - ex)
    elif field == INTERCEPT:
        return line.intercept / uy
    elif field == R:
        return line.r
    elif field == R_SQUARED:
        return line.r_squared
    elif field == UNEXPLAINED:  # 1 - r^2, with all its digits
        return line.sse / line.syy.hi
    elif field == ADJ_R_SQUARED:
        return 1 - residual_variance(line) / line.syy.hi * (
            effective_rows(line) - line.has_intercept)
    elif field == SLOPE_STDERR:  # s / sqrt(Sxx)
        return fast_ldexp(scaled_stderr(line) * (ux / uy), ey - ex)
    elif field == INTERCEPT_STDERR:  # s sqrt(1/W + mean(x)^2 / Sxx)
        return fast_ldexp(norm_of(pivot_stderr(line), line.has_intercept * scaled_stderr(line)
                                  * fast_ldexp(line.x_mean.hi, -ex)) / uy, ey)
    elif field == PIVOT_STDERR:
        return fast_ldexp(pivot_stderr(line) / uy, ey)
    elif field == RESIDUAL_STD:
        return fast_ldexp(sqrt(residual_variance(line)) / uy, ey + ew // 2)
    elif field == T_STATISTIC:
        return t_statistic(line)
    elif field == X_MEAN:
        return in_units(line.x_mean, units.x)
    elif field == Y_MEAN:
        return in_units(line.y_mean, units.y)
    elif field == SXX:
        return fast_ldexp(line.sxx.hi / ux / ux * line.unit, ew + 2 * ex)
    elif field == SXY:
        return fast_ldexp(line.sxy.hi / ux / uy * line.unit, ew + ex + ey)
    elif field == SYY:
        return fast_ldexp(line.syy.hi / uy / uy * line.unit, ew + 2 * ey)
    elif field == SSE:
        return fast_ldexp(line.sse / uy / uy * line.unit, ew + 2 * ey)
    elif field == SSR:
        return fast_ldexp(line.slope.hi * line.sxy.hi / uy / uy * line.unit, ew + 2 * ey)
    elif field == WEIGHT:
        return fast_ldexp(line.weight * line.unit, ew)
    elif field == X_MEAN_HI:
        return line.x_mean.hi
    elif field == X_MEAN_LO:
        return line.x_mean.lo
    elif field == Y_MEAN_HI:
        return line.y_mean.hi
    elif field == Y_MEAN_LO:
        return line.y_mean.lo
    elif field == X_EXPONENT:
        return ex
    elif field == Y_EXPONENT:
        return ey
    elif field == WEIGHT_EXPONENT:
        return ew
    elif field == SCALED_SLOPE:
        return line.slope.hi
    elif field == SCALED_SLOPE_LO:
        return line.slope.lo
    elif field == SCALED_STDERR:
        return scaled_stderr(line)
    elif field == X_NORM:  # sqrt(Sxx), which is in range where Sxx may not be
        return fast_ldexp(sqrt(line.sxx.hi) / ux, ex + ew // 2)
    elif field == Y_NORM:
        return fast_ldexp(sqrt(line.syy.hi) / uy, ey + ew // 2)
    elif field == N_EFFECTIVE:
        return effective_rows(line)
    elif field == DF_RESIDUAL:
        return df_of(line)
    elif field == N:
        return <double>line.n
    return line.status


@cython.final
@cython.no_gc
cdef class Solution:
    """One solved line, from which `get` derives each field."""

    @staticmethod
    def from_state(state):
        """Return the line that `state` saved."""
        cdef Solution solution = Solution.__new__(Solution)
        cdef SolvedLine* line = &solution.line
        line.n, line.status = state["n"], state["status"]
        line.has_intercept = state["has_intercept"]
        line.x_exponent, line.y_exponent = state["x_exponent"], state["y_exponent"]
        line.weight_exponent, line.weight = state["weight_exponent"], state["weight"]
        line.sse, line.intercept = state["sse"], state["intercept"]
        line.r, line.r_squared = state["r"], state["r_squared"]
        line.effective, line.unit = state.get("decay", (0, 1))
        (line.slope, line.sxx, line.sxy, line.syy, line.x_mean, line.y_mean, line.x_low,
         line.x_high, line.y_low, line.y_high) = [
            {"hi": state[name][0], "lo": state[name][1]} for name in PAIRS]
        return solution

    @staticmethod
    def from_moments(const uint8_t[::1] moments, bint has_intercept, bint omits_missing):
        """Solve a line from the bytes of its `Moments`."""
        cdef Solution solution = Solution.__new__(Solution)
        if moments.shape[0] != sizeof(Moments):
            raise ValueError("these are not the moments of a line")
        solve(<const Moments*>&moments[0], line_rules(has_intercept, omits_missing), &solution.line)
        return solution

    @staticmethod
    def through(x, y, double slope):
        """Return a line that was not fitted, through the point (x, y), each a (hi, lo) pair."""
        cdef Solution solution = Solution.__new__(Solution)
        cdef SolvedLine* line = &solution.line
        fail_line(line, 0, FR_OK, True)
        line.x_mean, line.y_mean, line.slope = dd(x[0], x[1]), dd(y[0], y[1]), dd(slope, 0)
        line.intercept = (line.y_mean.hi - slope * line.x_mean.hi) + (
            line.y_mean.lo - slope * line.x_mean.lo)
        return solution

    def state(self):
        """Return the line as a dictionary.

        Its keys are part of the saved format, and must not change.
        """
        cdef const SolvedLine* line = &self.line
        pairs = (line.slope, line.sxx, line.sxy, line.syy, line.x_mean, line.y_mean, line.x_low,
                 line.x_high, line.y_low, line.y_high)
        return {
            "n": line.n, "status": line.status, "has_intercept": line.has_intercept,
            "x_exponent": line.x_exponent, "y_exponent": line.y_exponent,
            "weight_exponent": line.weight_exponent, "weight": line.weight, "sse": line.sse,
            "intercept": line.intercept, "r": line.r, "r_squared": line.r_squared,
            **{name: (pair["hi"], pair["lo"]) for name, pair in zip(PAIRS, pairs)},
            **({"decay": (line.effective, line.unit)} if self.decays else {}),
        }

    def decayed(self, double effective, double unit):
        """Return a copy with the effective rows and the unit that `normalise_moments` gave."""
        cdef Solution other = Solution.__new__(Solution)
        other.line, other.workers = self.line, self.workers
        other.line.effective, other.line.unit = NAN if self.line.status else effective, unit
        return other

    def swapped(self):
        """Return the regression of x on y."""
        cdef Solution other = Solution.__new__(Solution)
        other.line, other.workers = self.line, self.workers
        swap_variables(&other.line)
        return other

    @property
    def n(self):
        return self.line.n

    @property
    def status(self):
        return self.line.status

    @property
    def has_intercept(self):
        return self.line.has_intercept

    @property
    def decays(self):
        return self.line.effective != 0

    @property
    def columns(self):
        """The numbers that predictions need, under the names of a `LineArray`'s columns."""
        cdef const SolvedLine* line = &self.line
        return {"slope": line.slope.hi, "slope_lo": line.slope.lo, "x_mean": line.x_mean.hi,
                "x_mean_lo": line.x_mean.lo, "y_mean": line.y_mean.hi, "y_mean_lo": line.y_mean.lo,
                "sxx": line.sxx.hi, "sse": line.sse}

    def get(self, int field, ticks=None):
        """Return a `Field`. `ticks` has the ticks per unit of x and of y, as two (hi, lo) pairs."""
        cdef Units units = units_of(ticks)
        return field_of(&self.line, <Field>field, &units)
