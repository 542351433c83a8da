"""Checks of a fit against its rows, which must be given again, since a result keeps none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import FitError
from .._engine.error_array import FULL_LEVERAGE
from .._input.placement import Placed
from .._input.variables import Context, plain
from .inference import Influence, weights_in, weights_or_sigma
from .shaped import Shaped
from .uncertainty import Uncertain, as_field


class Rows(NamedTuple):
    """As a fit sees them, whatever their weights."""

    fit: Uncertain  # of the straight line, for a curve
    context: Context
    new: Placed
    heights: Callable[[], Any]
    residuals: Any
    leverages: Any  # per unit of weight


class Diagnosable(Shaped):
    __slots__ = ()

    def _rows(self, x: Any, y: Any, weights: Any, is_sigma: bool, absorb: Any) -> Rows:
        raise NotImplementedError

    @np.errstate(all="ignore")
    def _weighed(self, x: Any, y: Any, weights: Any, sigma: Any, absorb: Any) -> Rows:
        """With residuals at weight 1, and each row's own leverage."""
        if self._decays:
            raise ValueError("diagnostics are not supported with halflife=")
        if self.keys is not None and self._layout().axis is None:
            raise ValueError("each row needs its own group's fit, so call this on for_key(keys)")
        rows = self._rows(x, y, weights_or_sigma(weights, sigma), sigma is not None, absorb)
        column = rows.new.columns.get("weights")
        if rows.context.weighted != bool(column):
            raise ValueError(
                "this fit is weighted, so pass its rows' weights= or sigma= too"
                if rows.context.weighted
                else "this fit has no weights, so its rows take none"
            )
        w = weights_in(column, rows.context, sigma is not None) if column else np.ones(())
        if (w < 0).any():
            raise ValueError("weights must be 0 or more")
        w = np.where(w > 0, w, np.nan)
        residuals = rows.residuals * np.sqrt(w)
        leverages = np.where(np.isnan(residuals), np.nan, rows.leverages * w)
        if not (self.shape or rows.fit._fit_status):
            _check_fitted(leverages, rows.fit)
        return rows._replace(residuals=residuals, leverages=leverages)

    def influence(
        self, x: Any, y: Any, *, weights: Any = None, sigma: Any = None, absorb: Any = None
    ) -> Influence:
        """Each fitted row's leverage, scaled residuals and Cook's distance.

        Pass the `weights`, `sigma` or keys to `absorb` that the fit had. These rest on the scatter,
        or on `sigma`, whatever `cov` was. A row whose leverage is 1 has NaN for the others.
        """
        rows = self._weighed(x, y, weights, sigma, absorb)
        return Influence._make(rows.new.label(plain(values)) for values in _influence(rows))

    @np.errstate(all="ignore")
    def durbin_watson(
        self, x: Any, y: Any, *, weights: Any = None, sigma: Any = None, absorb: Any = None
    ) -> Any:
        """About 2 (1 − ρ), where ρ is the correlation of each residual with the one before.

        It takes the fitted rows in their order, and passes over those that were left out.
        """
        layout = self._layout()
        if self.shape and layout.rows is None:
            self._require_one("durbin_watson of groups or windows")
        residuals = np.asarray(self._weighed(x, y, weights, sigma, absorb).residuals)
        if residuals.ndim != len(self.shape) + 1:
            raise ValueError("durbin_watson needs the rows in the shape in which they were fitted")
        residuals = np.moveaxis(residuals, (layout.axis or 0) if self.shape else 0, -1)
        residuals = residuals / np.fmax.reduce(abs(residuals), axis=-1, keepdims=True)
        rows = np.where(np.isnan(residuals), 0, np.arange(residuals.shape[-1]))
        latest = np.take_along_axis(residuals, np.maximum.accumulate(rows, axis=-1), axis=-1)
        steps = np.nansum(np.square(np.diff(latest)), axis=-1)
        return as_field(steps / np.nansum(np.square(residuals), axis=-1))

    def plot_diagnostics(
        self,
        x: Any,
        y: Any,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        axes: Any = None,
    ) -> Any:
        """Draw the residuals, their normal quantiles, their scale and their leverage.

        It takes four Matplotlib `axes` or makes them, and returns them as a 2 × 2 array.
        """
        from .._present.plot_diagnostics import plot_diagnostics

        self._require_one("plot_diagnostics")
        rows = self._weighed(x, y, weights, sigma, absorb)
        if rows.fit._fit_status:
            raise FitError(f"there is no fit to plot: its status is {rows.fit.status.name}")
        leverages, scaled, *_ = _influence(rows)
        numbers = rows.heights(), rows.residuals, scaled, leverages
        return plot_diagnostics(rows.context, *numbers, rows.fit._coefficient_count, axes)


def _check_fitted(leverages: Any, fit: Uncertain) -> None:
    """Those of all a fit's rows add up to its number of coefficients. Fewer rows may be given."""
    count, n = np.isfinite(leverages).sum(), fit.n_effective
    if count > n:
        raise ValueError(
            f"{count:,} of these rows are usable, but the fit used {n:,}. Pass the rows that were "
            "fitted, with NaN for y in any that a missing key left out"
        )
    if count == n and abs(np.nansum(leverages) / fit._coefficient_count - 1) > 0.01:
        raise ValueError("these are not the rows, or not the weights, that were fitted")


@np.errstate(all="ignore")
def _influence(rows: Rows) -> tuple[Any, ...]:
    def beside(values: Any) -> Any:
        return rows.new.view(values) if np.ndim(values) else values

    fit, rest = rows.fit, 1 - rows.leverages
    rest = np.where(rest > FULL_LEVERAGE, rest, np.nan)
    scaled = studentized = rows.residuals / (beside(fit._assumed_scatter) * np.sqrt(rest))
    if fit.cov != "sigma":
        freedom = beside(fit.df_residual)
        others = np.where(freedom > 1, np.maximum(freedom - scaled**2, 0) / (freedom - 1), np.nan)
        studentized = scaled / np.sqrt(others)
    cooks = scaled**2 * rows.leverages / (rest * fit._coefficient_count)
    return rows.leverages, scaled, studentized, cooks
