"""Checks of a fit against its rows, which must be given again, since a result keeps none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._engine.estimators import FULL_LEVERAGE
from .._input.door import as_floats
from .._input.placement import Placed
from .._input.variables import Context, Variable, plain
from .inference import Influence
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
        if weights is not None and sigma is not None:
            raise ValueError("sigma sets the weights, to 1 / sigma²; pass one or the other")
        rows = self._rows(x, y, weights if sigma is None else sigma, sigma is not None, absorb)
        column = rows.new.columns.get("weights")
        if rows.context.weighted != bool(column):
            raise ValueError(
                "this fit is weighted, so pass its rows' weights= or sigma= too"
                if rows.context.weighted
                else "this fit has no weights, so its rows take none"
            )
        w: Any = 1.0
        if column and sigma is None:
            Variable("weight", unit=rows.context.weight_unit).check(column)
        if column:
            w = as_floats(column, "weights")
            if (w < 0 if sigma is None else w <= 0).any():
                raise ValueError("weights must be 0 or more, and sigma more than 0")
            w = np.where(w > 0, w if sigma is None else w**-2, np.nan)
        residuals = rows.residuals * np.sqrt(w)
        leverages = np.where(np.isnan(residuals), np.nan, rows.leverages * w)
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
        leverages, scaled, *_ = _influence(rows)
        numbers = rows.heights(), rows.residuals, scaled, leverages
        return plot_diagnostics(rows.context, *numbers, rows.fit._coefficient_count, axes)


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
