"""The plots of every kind of result, and what those are told."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._base.errors import FitError
from .._base.options import as_digits, check_choice
from .._data.convert import as_column
from .._model.broadcasting import broadcast_together
from .diagnostics import Diagnosable, influence_of
from .distributions import checked_level
from .kinds import N
from .prediction.weighting import weighting_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Band = Literal["confidence", "prediction"] | None


class Plotted(Diagnosable[N]):
    __slots__ = ()

    def _has_one_x(self) -> bool:
        return True

    def _in_domain(self, x: Any) -> Any:
        """x, with NaN where the fit is not defined."""
        return x

    def _for_a_plot(self) -> Any:
        return self

    def _straightened(self) -> Any:
        """A curve's lines; any other fits as they are."""
        return self

    def plot(
        self,
        x: Any = None,
        y: Any = None,
        *,
        data: Any = None,
        ax: Axes | None = None,
        band: Band = "confidence",
        level: float = 0.95,
        color: Any = None,
        label: str | None = None,
        digits: int = 3,
        weights: Any = None,
        sigma: Any = None,
        x_on_y: bool = False,
        xlim: Any = None,
        by: Any = None,
        on: Any = None,
        terms: str | list[str] | None = None,
    ) -> Axes:
        """Draw the points, the fit, its band and its equation; for windows, the coefficients.

        Up to ten groups, or series, are drawn together. It needs Matplotlib.

        Parameters
        ----------
        x, y, data
            The rows, as `residuals` takes them. Windows need none.
        band : {"confidence", "prediction", None}
            The band to shade, at this `level`.
        color : colour or list of them, optional
            By default, the next in the cycle of `ax`.
        label : str, optional
            Text to put before the equation in the legend.
        digits : int
            Significant ones, in the equation.
        weights, sigma : float or function of x, optional
            Of a new point, for the prediction band of a weighted fit.
        x_on_y : bool
            Add the other regression line.
        xlim : (left, right), optional
            The span to draw over. The fit is dashed where it extrapolates.
        by, on : array-like, optional
            Each row's key, and for windows its time, where `data` does not give them.
        terms : str or list of them, optional
            The coefficients to draw for windows; by default, all but the intercept.
        """
        from .._present import plot
        from . import plot_subjects

        if band is not None:
            check_choice("band", band, ("confidence", "prediction"))
        elif level != 0.95:
            raise ValueError("level is that of the band, so it cannot go with band=None")
        if band != "prediction" and (weights is not None or sigma is not None):
            raise ValueError('weights and sigma are those of a new point, for band="prediction"')
        style = plot.Style(band, checked_level(level), color, label, as_digits(digits), xlim)
        layout = self._layout()
        if self.shape and layout.has_a_fit_for_each_row and layout.keys is None:
            if band == "prediction":
                raise ValueError(
                    "a plot of windows shows coefficients, which have no prediction band"
                )
            if y is not None or x_on_y or digits != 3:
                raise ValueError(
                    "a plot of windows shows coefficients, and so takes no y, x_on_y or digits"
                )
            return plot.plot_drift(plot_subjects.drifts(self, x, data, by, on, terms), ax, style)
        if on is not None or terms is not None:
            raise ValueError("on and terms are for a plot of windows")
        if not (fits := self._for_a_plot())._has_one_x():
            raise ValueError("plot needs a model of one x; for others, use plot_residuals")
        if np.ndim(weights) or np.ndim(sigma) or isinstance(weights or sigma, str):
            raise ValueError("weights must be one number here, or a function: that of a new point")
        if not self.shape and (fit := self._straightened())._fit_status:
            raise FitError(f"there is no fit to plot: its status is {fit.status.name}")
        new_point = {"weights": weights, "sigma": sigma}
        subjects = plot_subjects.of_fits(fits, x, y, data, by, new_point, x_on_y)
        return plot.plot_fits(subjects, ax, style)

    def plot_residuals(
        self,
        x: Any = None,
        y: Any = None,
        *,
        ax: Axes | None = None,
        weights: Any = None,
        sigma: Any = None,
        data: Any = None,
        color: Any = None,
        label: str | None = None,
    ) -> Axes:
        """Draw the residuals against x.

        Those of a weighted fit are standardised, as in `influence`, with the weights from `data`,
        from the fit's own function, or given as `weights` or `sigma`. Bare x and y, with none of
        those, get plain residuals.
        """
        return self._plot_residuals(data, weights, sigma, {"x": x, "y": y}, ax, color, label)

    def _plot_residuals(
        self, data: Any, weights: Any, sigma: Any, given: Any, ax: Any, *style: Any
    ) -> Axes:
        from .._present import plot

        if data is None or self._layout().column_names is not None or len(self.shape) > 1:
            self._require_one("plot_residuals")
        context = self._context
        weighting, values = weighting_of(context, weights, sigma, data)
        if weighting.function or values is not None or (context.weighted and data is not None):
            rows, asked = self._weighed(data, weights, sigma, **given)
            residuals, name = influence_of(rows)[1], "standardised residual"
        else:
            asked, name = self._asked(data, **given), None
            residuals = asked.fit._residuals(asked.new)
            residuals = np.where(asked.left_out(residuals), np.nan, residuals)
        (fit, new, _), across = asked, context.x
        if self._has_one_x():
            x = next(iter(new.columns.values()))
        else:
            across = context.y._replace(label=f"fitted {context.y.label}")
            x = as_column(fit._heights(new), "x")
        x, left = broadcast_together([x, as_column(residuals, "y")])
        return plot.plot_residuals(context._replace(x=across), x, left.values, name, ax, *style)
