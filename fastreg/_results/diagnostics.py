"""Checks of a fit against its rows, which must be given again, since a result keeps none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import FitError
from .._data.column import Column
from .._engine.solutions.error_array import FULL_LEVERAGE
from .._model.variables import Context, scalar_or_array
from .inference import Influence
from .kinds import N
from .prediction.answers import Asked
from .prediction.placement import Placed
from .prediction.weighting import Weighting, weighting_of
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
    weights: Column | None
    factors: Any = None  # those as numbers, once the rows have been weighed


class Diagnosable(Shaped[N]):
    __slots__ = ()

    def _rows(self, new: Placed, weighting: Weighting) -> Rows:
        raise NotImplementedError

    def _passing_unseen(self) -> Any:
        return self

    @np.errstate(all="ignore")
    def _weighed(self, data: Any, weights: Any, sigma: Any, **given: Any) -> tuple[Rows, Asked]:
        """With residuals at weight 1, and each row's own leverage."""
        if self._decays:
            raise ValueError("diagnostics are not supported with halflife=")
        if data is None and self._layout().keys is not None and self._layout().axis is None:
            raise ValueError(
                "each row needs its own group's fit, so pass data=, or call this on for_key(keys)"
            )
        weighting, given["weights"] = weighting_of(self._context, weights, sigma, data)
        asked = self._passing_unseen()._asked(data, **given)
        rows = asked.fit._rows(asked.new, weighting)
        column = rows.weights
        if rows.context.weighted != bool(column):
            raise ValueError(
                "this fit is weighted, so pass its rows' weights= or sigma= too"
                if rows.context.weighted
                else "this fit has no weights, so its rows take none"
            )
        w = weighting.values(column, rows.context) if column else np.ones(())
        if (w < 0).any():
            raise ValueError("weights must be 0 or more")
        w = np.where(w > 0, w, np.nan)
        w = np.where(asked.left_out(rows.residuals), np.nan, w)
        residuals = rows.residuals * np.sqrt(w)
        leverages = np.where(np.isnan(residuals), np.nan, rows.leverages * w)
        if not (self.shape or rows.fit._fit_status):
            _check_fitted(leverages, rows.fit)
        return rows._replace(residuals=residuals, leverages=leverages, factors=w), asked

    def influence(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
    ) -> Influence:
        """Each fitted row's leverage, scaled residuals and Cook's distance.

        Pass the `data` that was fitted, or else any `weights`, `sigma` or keys to `absorb` that the
        fit had. These rest on the scatter, or on `sigma`, whatever `cov` was. A row whose leverage
        is 1 has NaN for the others.
        """
        rows, asked = self._weighed(data, weights, sigma, x=x, y=y, absorb=absorb)
        found: Influence = asked.labelled(Influence._make(map(scalar_or_array, influence_of(rows))))
        return found

    @np.errstate(all="ignore")
    def durbin_watson(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
    ) -> N:
        """About 2 (1 − ρ), where ρ is the correlation of each residual with the one before.

        It takes the fitted rows in their order, and passes over those that were left out.
        """
        layout = self._layout()
        if self.shape and layout.rows is None:
            self._require_one("durbin_watson of groups or windows")
        rows, _ = self._weighed(data, weights, sigma, x=x, y=y, absorb=absorb)
        residuals = np.asarray(rows.residuals)
        if residuals.ndim != len(self.shape) + 1:
            raise ValueError("durbin_watson needs the rows in the shape in which they were fitted")
        residuals = np.moveaxis(residuals, (layout.axis or 0) if self.shape else 0, -1)
        residuals = residuals / np.fmax.reduce(abs(residuals), axis=-1, keepdims=True)
        used = np.where(np.isnan(residuals), 0, np.arange(residuals.shape[-1]))
        latest = np.take_along_axis(residuals, np.maximum.accumulate(used, axis=-1), axis=-1)
        steps = np.nansum(np.square(np.diff(latest)), axis=-1)
        ratio: N = as_field(steps / np.nansum(np.square(residuals), axis=-1))
        return ratio

    def plot_diagnostics(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
        axes: Any = None,
    ) -> Any:
        """Draw the residuals, their normal quantiles, their scale and their leverage.

        It takes four Matplotlib `axes` or makes them, and returns them as a 2 × 2 array.
        """
        from .._present.plot_diagnostics import plot_diagnostics

        self._require_one("plot_diagnostics")
        rows, _ = self._weighed(data, weights, sigma, x=x, y=y, absorb=absorb)
        if rows.fit._fit_status:
            raise FitError(f"there is no fit to plot: its status is {rows.fit.status.name}")
        leverages, scaled, *_ = influence_of(rows)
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
def influence_of(rows: Rows) -> tuple[Any, ...]:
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
