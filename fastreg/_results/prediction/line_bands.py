"""A line's bands, and the calibration that inverts them."""

from typing import Any

import numpy as np

from ..._core import Field
from ..._data.column import Column
from ..._data.convert import as_column
from ..._engine.solutions.error_array import root_of, variance_ratios
from ..._model.variables import scalar_or_array
from ..at_x import Banded
from ..distributions import t_multiplier
from ..inference import Calibration, Interval
from ..kinds import N
from ..line_fields import LineFields
from .placement import Placed, as_they_lie
from .weighting import Weighting


class LineBands(LineFields[N], Banded[N]):
    __slots__ = ()

    def _band(self, new: Placed, level: float, weighting: Weighting | None) -> Interval:
        line, x = self._beside(new), new.columns["x"]
        scatter = line._scatter(weighting, weighting.column(new, [x])) if weighting else 0.0
        return line._ends(x, level, scatter)

    def _scatter(self, weighting: Weighting, weights: Column | None) -> Any:
        return weighting.scatter(self._assumed_scatter, weights, self._context)

    @np.errstate(all="ignore")
    def _ends(self, x: Column, level: float, scatter: Any) -> Interval:
        run = self._run(x)
        rise, t = self._rise(run), t_multiplier(level, self.df_inference)
        reach = t * self._error_at(run, scatter)
        return Interval(self._height(rise - reach), self._height(rise + reach))

    def _error_at(self, run: Any, scatter: Any) -> Any:
        """Of a height and that scatter together, in ticks of y."""
        y_ticks = self._context.y_ticks
        parts = self._classical()[0] * y_ticks, self._rise(run, self._scaled_slope_error())
        error = np.hypot(*parts)
        if self._ratios is not None:
            loadings = np.nan_to_num(np.stack([part / error for part in parts], -1))[..., None, :]
            ratio = variance_ratios(loadings, self._ratios)[..., 0]
            error = error * root_of(ratio, "the line", not np.any(scatter))
        return np.hypot(error, scatter * y_ticks)

    @np.errstate(all="ignore")
    def _calibration(self, new: Placed, level: float, weighting: Weighting, within: Any) -> Any:
        if within is not None:
            raise ValueError("within is for curves and polynomials; a line reaches each y once")
        line = self._beside(new)
        lift, t = line._lift(new.columns["y"]), t_multiplier(level, line.df_inference)
        flat = line._get(Field.SCALED_SLOPE) == 0
        run = np.where(flat, np.nan, line._run_for(lift))
        g = np.where(flat, np.inf + t, np.square(t / line.t_statistic))
        if weighting.function:
            low, high = line._ends_by_search(np.where(g < 1, run, np.nan), t, weighting)
        else:
            low, high = line._fieller(
                run, t, g, line._scatter(weighting, new.columns.get("weights"))
            )
        unbounded = (g >= 1) & ~np.isnan(lift)
        low, high = np.where(unbounded, -np.inf, low), np.where(unbounded, np.inf, high)
        bounded = scalar_or_array(np.isfinite(low) & np.isfinite(high))
        return Calibration(*map(line._position, (run, low, high)), bounded)  # type: ignore[call-arg]

    def _fieller(self, run: Any, t: Any, g: Any, scatter: Any) -> tuple[Any, Any]:
        """From the waist, the ends u solve (run − u)² = reach² + g·u²."""
        waist, error = self._waist()
        reach, run = (
            self._run_for(t * np.hypot(error, scatter) * self._context.y_ticks),
            run - waist,
        )
        half = np.hypot(np.sqrt(g) * run, np.sqrt(1 - g) * reach)
        return (run - half) / (1 - g) + waist, (run + half) / (1 - g) + waist

    def _ends_by_search(self, run: Any, t: Any, weighting: Weighting) -> tuple[Any, Any]:
        """For a scatter that depends on x."""
        from .roots import first_root_from

        def slack(step: Any) -> Any:
            x = as_column(self._position(run + step), "x")
            weights: Any = weighting.column(as_they_lie(), [x])
            scatter = self._scatter(weighting, weights.viewed(abs))  # as 1 / x is, below a blank
            return t * self._error_at(run + step, scatter) - abs(self._rise(step))

        guess = abs(self._run_for(slack(0 * run)))
        return run + first_root_from(slack, -guess), run + first_root_from(slack, guess)

    def _waist(self) -> tuple[Any, Any]:
        """The run at which the line's height is best known, and its error there."""
        (error, of_slope), ratios = self._classical(), self._ratios
        if ratios is None:
            return 0.0, error
        lean = np.nan_to_num(ratios[..., 0, 1] / ratios[..., 1, 1], posinf=0, neginf=0)
        loadings = np.stack([np.ones_like(lean), -lean], -1)[..., None, :]
        least = variance_ratios(loadings, ratios)[..., 0] * (1 + lean**2)
        run = np.where(lean == 0, 0, -lean * error / of_slope * self._context.x_ticks)
        return run, error * root_of(least, "the line", is_alone=False)
