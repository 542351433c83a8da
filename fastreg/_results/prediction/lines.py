"""Evaluates lines at new points: fitted values, residuals, bands and calibration.

All the arithmetic is in dx and dy, the distances from the line's pivot, so that an offset in x or y
costs no digits. The pivot is the point of the means, or the origin if there is no intercept. Both
distances are in ticks: the fitted column's own unit, such as nanoseconds for times.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ..._base.double_double import join_parts, two_sum
from ..._core import Field
from ..._data.column import Column, missing_rows
from ..._data.convert import as_column
from ..._engine.solutions.error_array import error_factor, variance_ratios
from ..._engine.solutions.fit_array import PerFit, unchanged
from ..._engine.solutions.line_array import LineArray
from ..._model.variables import scalar_or_array
from ..base import Result
from ..distributions import t_multiplier
from ..inference import assumed_scatter, inference_df, line_errors, scaled_slope_error
from ..tuples import Calibration, Interval
from .alignment import Aligned
from .kernel import Predictor, times_power_of_two
from .points import RowStatistics, Weighting, derivative_of_line

# For x and for y: its exponent as a field and as a table, and its mean as a column and as a table.
_MEANS = (
    (int(Field.X_EXPONENT), "exponents", "x_mean", "pivot"),
    (int(Field.Y_EXPONENT), "y_exponent", "y_mean", "y_mean"),
)


class LinePoints:
    """Evaluates lines at new values, with the methods of `Points`.

    A curve passes its transformed values to the methods whose names end in `_at`.
    """

    __slots__ = ("_flat", "_indexes", "_line", "_new", "_terms")

    def __init__(self, line: Result, new: Aligned) -> None:
        if isinstance(line._solution, LineArray):
            line = line._map(lambda fits: fits.viewed(new.view))  # to broadcast against the values
        self._line, self._terms, self._new = line, line._terms, new
        # The core takes the lines in one dimension, with the index of each point's line.
        self._flat, self._indexes = line, None
        if isinstance(line._solution, LineArray):
            lines, self._indexes = line._solution.flattened()
            self._flat = Result(lines, line._terms, line._errors)

    def predictors(self) -> Sequence[Column]:
        return [self._new.columns["x"]]

    def predict(self) -> Any:
        return self.predict_at(self._new.columns["x"])

    def residuals(self) -> Any:
        return self.residuals_at(self._new.columns["x"], self._new.columns["y"])

    def derivative(self, order: int) -> Any:
        return derivative_of_line(self.slope(), order, self._terms.x, self._new.columns["x"])

    def slope(self) -> PerFit:
        """Return the slopes, in a shape that broadcasts against the new values."""
        return self._line._get(Field.SLOPE)

    def band(self, level: float, weighting: Weighting | None) -> Interval:
        x, scatter = self._new.columns["x"], None
        if weighting:
            scatter = self.scatter(weighting, weighting.column(self._new, [x]))
        return self.band_at(x, level, scatter)

    def diagnose(self, weighting: Weighting) -> RowStatistics:
        x, y = self._new.columns["x"], self._new.columns["y"]
        return self.diagnose_at(x, y, weighting.column(self._new, [x]))

    def predict_at(self, x: Column) -> Any:
        return self._predictor().predict([self._terms.x.for_core(x)], self._terms.y)

    def residuals_at(self, x: Column, y: Column) -> Any:
        terms = self._terms
        xs, y = [terms.x.for_core(x)], terms.y.for_core(y)
        return scalar_or_array(self._predictor().residuals(xs, y, terms.y_ticks)[0])

    @np.errstate(all="ignore")
    def diagnose_at(self, x: Column, y: Column, weights: Column | None) -> RowStatistics:
        terms, get = self._terms, self._flat._get
        direction = np.divide(1 / terms.x_ticks, get(Field.X_NORM))
        predictor = self._predictor().with_tables(
            mean_loading=self._flat._solution.has_intercept / np.sqrt(get(Field.WEIGHT)),
            slope_directions=times_power_of_two(direction, get(Field.X_EXPONENT)),
            scatter=1.0,
        )
        outputs = predictor.residuals(
            [terms.x.for_core(x)], terms.y.for_core(y), terms.y_ticks, True
        )
        return RowStatistics(lambda: self.predict_at(x), outputs[0], outputs[1], weights)

    def _predictor(self) -> Predictor:
        """Describe the lines to the core. Their means are stored without their scaling."""
        lines: Any = self._flat._solution
        columns = lines.columns
        tables = {"slopes": columns["slope"], "sse": columns["sse"], "sxx": columns["sxx"]}
        if "slope_lo" in columns:
            tables["slopes_lo"] = columns["slope_lo"]
        for field, exponents, column, table in _MEANS:
            exponent = lines.get(field)
            if _is_nonzero(exponent):
                tables[exponents] = exponent
            for half in ("", "_lo"):
                if lines.has_intercept and column + half in columns:
                    tables[table + half] = times_power_of_two(columns[column + half], -exponent)
        return Predictor(tables, self._indexes, lines.workers)

    def _predictor_with_errors(self) -> Predictor:
        """Describe the lines with their standard errors, in the scaled units of y."""
        flat = self._flat
        at_pivot = line_errors(flat)[0] * self._terms.y_ticks
        predictor = self._predictor().with_tables(
            mean_loading=times_power_of_two(at_pivot, -flat._get(Field.Y_EXPONENT)),
            slope_directions=scaled_slope_error(flat),
            scatter=1.0,
        )
        return predictor.with_errors(self._line._errors, unchanged)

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

    def _dy_for(self, dx: PerFit) -> PerFit:
        """Return dx × the slope."""
        get = self._line._get
        rate = get(Field.SCALED_SLOPE)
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
        """Return the band at x. `scatter` is that of a new observation's noise, or None."""
        terms, t = self._terms, t_multiplier(level, inference_df(self._line))
        noise = None if scatter is None else scatter * terms.y_ticks
        return self._predictor_with_errors().band([terms.x.for_core(x)], terms.y, t, noise)

    @np.errstate(all="ignore")
    def value_with_error(self, x: Column) -> tuple[PerFit, PerFit]:
        """Return the fitted value at x and its standard error, with any times counted in `per`."""
        terms = self._terms
        hi, lo, error = self._predictor_with_errors().margins([terms.x.for_core(x)], 1.0, None)
        return (hi + lo) / terms.y_ticks, error / terms.y_ticks

    # Calibration

    @np.errstate(all="ignore")
    def calibrate(self, level: float, weighting: Weighting) -> Calibration:
        """Return the x at which the line reaches each y, and the x whose bands hold that y."""
        line, columns = self._line, self._new.columns
        y, t = columns["y"], t_multiplier(level, inference_df(line))
        slope = line._get(Field.SCALED_SLOPE)
        rate = np.where(slope == 0, np.nan, np.divide(1, slope))
        # This is Fieller's g. From 1 up the slope is not significant, and the interval has no ends.
        *_, slope_t = line._estimate(1)
        g = np.where(slope == 0, np.inf + t, np.square(t / slope_t))
        ys = [self._terms.y.for_core(y)]
        x = self._inverse(0.0, slopes=rate).predict(ys, self._terms.x)
        if weighting.function:
            dx = np.where(g < 1, self._dx_for(self.dy(y)), np.nan)
            low, high = map(self._x_value, self._search_interval(dx, t, weighting))
        else:
            scatter = self.scatter(weighting, columns.get("weights"))
            low, high = self._fieller_interval(ys, rate, t, g, scatter)
        if np.any(g >= 1):
            is_unbounded = (g >= 1) & ~missing_rows(y)
            low = scalar_or_array(np.where(is_unbounded, self._x_value(-np.inf), low))
            high = scalar_or_array(np.where(is_unbounded, self._x_value(np.inf), high))
        return Calibration(x, low, high, scalar_or_array(_is_finite(low) & _is_finite(high)))

    def _inverse(self, centre: PerFit, **tables: PerFit) -> Predictor:
        """Describe lines that give x from y, and that meet these lines where dx is `centre`.

        The other `tables` are in the scaled units, and broadcast against the fits.
        """
        get, (x, x_lo), (y, y_lo) = self._line._get, self.x_pivot(), self.y_pivot()
        of_x, of_y = get(Field.X_EXPONENT), get(Field.Y_EXPONENT)
        pivots = {"y_mean": (x, of_x), "y_mean_lo": (x_lo + centre, of_x), "pivot": (y, of_y)}
        pivots["pivot_lo"] = y_lo + self._dy_for(centre) if np.any(centre) else y_lo, of_y
        tables |= {name: times_power_of_two(own, -power) for name, (own, power) in pivots.items()}
        if _is_nonzero(of_x) or _is_nonzero(of_y):
            tables |= {"exponents": of_y, "y_exponent": of_x}
        tables["sse"], indexes = np.inf, None  # The rounded slope gains nothing by double-double.
        if shape := self._line._shape:
            indexes = np.arange(prod(shape)).reshape(shape)
            tables = {
                name: np.broadcast_to(own, shape).astype(float).ravel() if np.ndim(own) else own
                for name, own in tables.items()
            }
        return Predictor(tables, indexes, self._line._solution.workers)

    def _fieller_interval(
        self, ys: Sequence[Column], rate: PerFit, t: PerFit, g: PerFit, scatter: PerFit
    ) -> Interval:
        """Return the interval for noise that does not depend on x. `rate` is 1 / the scaled slope.

        Measured from the band's narrowest point, the ends u solve (dx − u)² = margin² + g·u². So
        they are (dx ± √(g·dx² + (1 − g)·margin²)) / (1 − g), which is a band about a line in y.
        """
        centre, error = self._narrowest_point()
        stretch = t * self._terms.y_ticks / np.sqrt(1 - g)
        scaled_error = times_power_of_two(error, -self._line._get(Field.Y_EXPONENT))
        line = self._inverse(
            centre,
            slopes=rate / (1 - g),
            slope_directions=rate * np.sqrt(g) / (1 - g),
            mean_loading=abs(rate) * stretch * scaled_error,
            scatter=1.0,
        )
        return line.band(ys, self._terms.x, 1.0, abs(self._dx_for(stretch * scatter)))

    def _narrowest_point(self) -> tuple[PerFit, PerFit]:
        """Return the dx at which the fitted value has its least standard error, and that error."""
        (error, slope_error), meat = line_errors(self._line), self._line._meat
        if meat is None:
            return 0.0, error
        meat_slope = np.nan_to_num(meat[..., 0, 1] / meat[..., 1, 1], posinf=0, neginf=0)
        loadings = np.stack([np.ones_like(meat_slope), -meat_slope], -1)[..., None, :]
        least = variance_ratios(loadings, meat)[..., 0] * (1 + meat_slope**2)
        dx = np.where(meat_slope == 0, 0, -meat_slope * error / slope_error * self._terms.x_ticks)
        return dx, error * error_factor(least, "the line")

    def _search_interval(
        self, dx: PerFit, t: PerFit, weighting: Weighting
    ) -> tuple[PerFit, PerFit]:
        """Return the interval's ends as dx, for noise that is a function of x."""
        from .calibration import first_root_from

        predictor, (pivot, pivot_lo) = self._predictor_with_errors(), self.x_pivot()

        def slack(step: PerFit) -> PerFit:
            """Return how far inside the band at dx + step the reading is."""
            assert weighting.function is not None
            weights = weighting.function.at([as_column(self._x_value(dx + step), "x")])
            # The search may pass x = 0, where a weight such as 1 / x turns negative.
            noise = self.scatter(weighting, weights.viewed(abs)) * self._terms.y_ticks
            x = Column("x", join_parts(*two_sum(pivot, dx + step + pivot_lo)))
            return predictor.margins([x], t, noise)[2] - abs(self._dy_for(step))

        guess = abs(self._dx_for(slack(0 * dx)))
        return dx + first_root_from(slack, -guess), dx + first_root_from(slack, guess)


def _is_finite(values: Any) -> Any:
    """Return True for each number that is finite, or each time that is not missing."""
    array = np.asarray(values)
    return np.not_equal(array, np.array(None)) if array.dtype == object else np.isfinite(array)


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
