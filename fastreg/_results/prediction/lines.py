"""Evaluates lines at new points: fitted values, residuals, bands and calibration.

All the arithmetic is in dx and dy, the distances from the line's pivot, so that an offset in x or y
costs no digits. The pivot is the point of the means, or the origin if there is no intercept. Both
distances are in ticks: the fitted column's own unit, such as nanoseconds for times.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import Field, PredictLinesJob
from ..._data.column import Column
from ..._data.convert import as_column
from ..._engine.elementwise import at_each_element
from ..._engine.solutions.error_array import error_factor, variance_ratios
from ..._engine.solutions.fit_array import Array, PerFit
from ..._engine.solutions.line_array import LineArray
from ..._model.variables import scalar_or_array
from ..base import Result
from ..distributions import t_multiplier
from ..inference import assumed_scatter, inference_df, line_errors, scaled_slope_error
from ..tuples import Calibration, Interval
from .alignment import Aligned
from .points import RowStatistics, Weighting


class LinePoints:
    """Evaluates lines at new values, with the methods of `Points`.

    A curve passes its transformed values to the methods whose names end in `_at`.
    """

    __slots__ = ("_line", "_new", "_terms")

    def __init__(self, line: Result, new: Aligned) -> None:
        if isinstance(line._solution, LineArray):
            line = line._map(lambda fits: fits.viewed(new.view))  # to broadcast against the values
        self._line, self._terms, self._new = line, line._terms, new

    def predictors(self) -> Sequence[Column]:
        return [self._new.columns["x"]]

    def predict(self) -> Any:
        return self.predict_at(self._new.columns["x"])

    def residuals(self) -> Any:
        return self.residuals_at(self._new.columns["x"], self._new.columns["y"])

    def band(self, level: float, weighting: Weighting | None) -> Interval:
        x, scatter = self._new.columns["x"], 0.0
        if weighting:
            scatter = self.scatter(weighting, weighting.column(self._new, [x]))
        return self.band_at(x, level, scatter)

    def diagnose(self, weighting: Weighting) -> RowStatistics:
        x, y = self._new.columns["x"], self._new.columns["y"]
        return self.diagnose_at(x, y, weighting.column(self._new, [x]))

    def predict_at(self, x: Column) -> Any:
        columns, y = [self._terms.xs[0].for_core(x)], self._terms.y
        if y.clock:
            return y.value(*self._run_core(columns, 2))
        (fitted,) = self._run_core(columns, 1)
        return fitted if fitted.ndim else float(fitted)

    def residuals_at(self, x: Column, y: Column) -> Any:
        terms = self._terms
        (residuals,) = self._run_core([terms.x.for_core(x), terms.y.for_core(y)], 1)
        if terms.y.clock:
            residuals /= terms.y_ticks
        return scalar_or_array(residuals)

    def _run_core(self, columns: list[Column], outputs: int) -> list[Array]:
        """Return the fitted values at [x], whole or as two halves; or the residuals at [x, y]."""
        solution = self._line._solution
        if not isinstance(solution, LineArray):
            return at_each_element(PredictLinesJob, columns, outputs, solution.workers, solution)
        store, indexes = solution.indexed_store()
        columns = [*columns, Column("line", indexes)]
        return at_each_element(PredictLinesJob, columns, outputs, solution.workers, store)

    @np.errstate(all="ignore")
    def diagnose_at(self, x: Column, y: Column, weights: Column | None) -> RowStatistics:
        line = self._line
        standardized_x = self.dx(x) / self._terms.x_ticks / line._get(Field.X_NORM)
        residuals = self.residuals_at(x, y)
        leverages = line._solution.has_intercept / line._get(Field.WEIGHT) + standardized_x**2
        return RowStatistics(lambda: self.predict_at(x), residuals, leverages, weights)

    # Distances from the pivot

    def x_pivot(self) -> tuple[PerFit, PerFit]:
        """Return the pivot's x as (hi, lo)."""
        return self._pivot(Field.X_MEAN_HI, Field.X_MEAN_LO)

    def y_pivot(self) -> tuple[PerFit, PerFit]:
        """Return the pivot's y as (hi, lo)."""
        return self._pivot(Field.Y_MEAN_HI, Field.Y_MEAN_LO)

    def _pivot(self, hi: Field, lo: Field) -> tuple[PerFit, PerFit]:
        line = self._line
        return (line._get(hi), line._get(lo)) if line._solution.has_intercept else (0.0, 0.0)

    def dx(self, x: Column) -> PerFit:
        """Return the distance of each x from the pivot, in ticks."""
        (hi, lo), (pivot, pivot_lo) = self._terms.x.exact(x), self.x_pivot()
        return np.subtract(hi, pivot) + (lo - pivot_lo)

    def dy(self, y: Column) -> PerFit:
        """Return the distance of each y from the pivot, in ticks."""
        (hi, lo), (pivot, pivot_lo) = self._terms.y.exact(y), self.y_pivot()
        return np.subtract(hi, pivot) + (lo - pivot_lo)

    def _x_value(self, dx: PerFit) -> Any:
        pivot, pivot_lo = self.x_pivot()
        return self._terms.x.value(pivot, dx + pivot_lo)

    def _y_value(self, dy: PerFit) -> Any:
        pivot, pivot_lo = self.y_pivot()
        return self._terms.y.value(pivot, dy + pivot_lo)

    def _dy_for(self, dx: PerFit, rate: PerFit = None) -> PerFit:
        """Return dx × the slope, or × another rate in the units of the scaled slope."""
        get = self._line._get
        rate = get(Field.SCALED_SLOPE) if rate is None else rate
        return _scaled_product(dx, rate, get(Field.X_EXPONENT), get(Field.Y_EXPONENT))

    def _dx_for(self, dy: PerFit) -> PerFit:
        """Return dy / the slope."""
        get = self._line._get
        rate = np.divide(1, get(Field.SCALED_SLOPE))
        return _scaled_product(dy, rate, get(Field.Y_EXPONENT), get(Field.X_EXPONENT))

    # Bands

    def scatter(self, weighting: Weighting, weights: Column | None) -> PerFit:
        """Return the standard deviation of the noise in new observations with these weights."""
        return weighting.scatter(assumed_scatter(self._line), weights, self._terms)

    @np.errstate(all="ignore")
    def band_at(self, x: Column, level: float, scatter: PerFit) -> Interval:
        dx = self.dx(x)
        dy, t = self._dy_for(dx), t_multiplier(level, inference_df(self._line))
        margin = t * self._error_at(dx, scatter)
        return Interval(self._y_value(dy - margin), self._y_value(dy + margin))

    @np.errstate(all="ignore")
    def value_with_error(self, x: Column) -> tuple[PerFit, PerFit]:
        """Return the fitted value at x and its standard error, with any times counted in `per`."""
        dx, (pivot, pivot_lo), y_ticks = self.dx(x), self.y_pivot(), self._terms.y_ticks
        return (pivot + (self._dy_for(dx) + pivot_lo)) / y_ticks, self._error_at(dx, 0.0) / y_ticks

    def _error_at(self, dx: PerFit, scatter: PerFit) -> PerFit:
        """Return the standard error of the fitted value plus noise of this scatter, in ticks."""
        line, y_ticks = self._line, self._terms.y_ticks
        parts = line_errors(line)[0] * y_ticks, self._dy_for(dx, scaled_slope_error(line))
        error = np.hypot(*parts)
        if (meat := line._meat) is not None:
            loadings = np.nan_to_num(np.stack([part / error for part in parts], -1))[..., None, :]
            ratio = variance_ratios(loadings, meat)[..., 0]
            error = error * error_factor(ratio, "the line", bool(np.any(scatter)))
        return np.hypot(error, scatter * y_ticks)

    # Calibration

    @np.errstate(all="ignore")
    def calibrate(self, level: float, weighting: Weighting) -> Calibration:
        """Return the x at which the line reaches each y, and the x whose bands hold that y."""
        line, columns = self._line, self._new.columns
        dy, t = self.dy(columns["y"]), t_multiplier(level, inference_df(line))
        is_flat = line._get(Field.SCALED_SLOPE) == 0
        dx = np.where(is_flat, np.nan, self._dx_for(dy))
        # This is Fieller's g. From 1 up the slope is not significant, and the interval has no ends.
        *_, slope_t = line._estimate(1)
        g = np.where(is_flat, np.inf + t, np.square(t / slope_t))
        if weighting.function:
            low, high = self._search_interval(np.where(g < 1, dx, np.nan), t, weighting)
        else:
            scatter = self.scatter(weighting, columns.get("weights"))
            low, high = self._fieller_interval(dx, t, g, scatter)
        is_unbounded = (g >= 1) & ~np.isnan(dy)
        low, high = np.where(is_unbounded, -np.inf, low), np.where(is_unbounded, np.inf, high)
        bounded = scalar_or_array(np.isfinite(low) & np.isfinite(high))
        return Calibration(self._x_value(dx), self._x_value(low), self._x_value(high), bounded)

    def _fieller_interval(
        self, dx: PerFit, t: PerFit, g: PerFit, scatter: PerFit
    ) -> tuple[PerFit, PerFit]:
        """Return the interval's ends as dx, for noise that does not depend on x.

        Measured from the band's narrowest point, the ends u solve (dx − u)² = margin² + g·u².
        """
        centre, error = self._narrowest_point()
        margin = self._dx_for(t * np.hypot(error, scatter) * self._terms.y_ticks)
        dx = dx - centre
        half_width = np.hypot(np.sqrt(g) * dx, np.sqrt(1 - g) * margin)
        return (dx - half_width) / (1 - g) + centre, (dx + half_width) / (1 - g) + centre

    def _narrowest_point(self) -> tuple[PerFit, PerFit]:
        """Return the dx at which the fitted value has its least standard error, and that error."""
        (error, slope_error), meat = line_errors(self._line), self._line._meat
        if meat is None:
            return 0.0, error
        meat_slope = np.nan_to_num(meat[..., 0, 1] / meat[..., 1, 1], posinf=0, neginf=0)
        loadings = np.stack([np.ones_like(meat_slope), -meat_slope], -1)[..., None, :]
        least = variance_ratios(loadings, meat)[..., 0] * (1 + meat_slope**2)
        dx = np.where(meat_slope == 0, 0, -meat_slope * error / slope_error * self._terms.x_ticks)
        return dx, error * error_factor(least, "the line", allows_zero=True)

    def _search_interval(
        self, dx: PerFit, t: PerFit, weighting: Weighting
    ) -> tuple[PerFit, PerFit]:
        """Return the interval's ends as dx, for noise that is a function of x."""
        from .calibration import first_root_from

        def slack(step: PerFit) -> PerFit:
            """Return how far inside the band at dx + step the reading is."""
            assert weighting.function is not None
            weights = weighting.function.at([as_column(self._x_value(dx + step), "x")])
            # The search may pass x = 0, where a weight such as 1 / x turns negative.
            scatter = self.scatter(weighting, weights.viewed(abs))
            return t * self._error_at(dx + step, scatter) - abs(self._dy_for(step))

        guess = abs(self._dx_for(slack(0 * dx)))
        return dx + first_root_from(slack, -guess), dx + first_root_from(slack, guess)


def _scaled_product(
    values: PerFit, rate: PerFit, from_exponent: PerFit, to_exponent: PerFit
) -> PerFit:
    """Return values × rate × 2^(to_exponent − from_exponent), without leaving float64's range."""
    if not (_is_nonzero(from_exponent) or _is_nonzero(to_exponent)):
        return values * rate
    return np.ldexp(np.ldexp(values, -np.intc(from_exponent)) * rate, np.intc(to_exponent))


def _is_nonzero(values: PerFit) -> bool:
    """Return `np.any(values)`, which itself is slow for one number."""
    return bool(values.any() if isinstance(values, np.ndarray) else values)
