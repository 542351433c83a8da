"""Four plots of a fit's residuals."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._base.extras import require
from .._model.variables import Context, Variable
from .plot import GUIDE, labelled_axes
from .plot_legend import show_legend
from .plot_points import Scale, draw_points, finite_points

_COOKS_DISTANCES = {0.5: "--", 1.0: ":"}


def plot_diagnostics(
    context: Context,
    heights: Any,
    residuals: Any,
    scaled: Any,
    leverages: Any,
    coefficients: int,
    axes: Any,
) -> Any:
    fitted = Scale(context.y._replace(label=f"fitted {context.y.label}"), context.per)
    places = np.broadcast_to(fitted.place(heights), np.shape(residuals))
    if not np.isfinite(scaled).any():
        raise ValueError("there is no residual to scale: the fit is exact, or every row has a gap")
    ordered = np.sort(scaled[np.isfinite(scaled)])
    quantiles = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    if axes is None:
        pyplot = require("matplotlib.pyplot", "plotting", "plot")
        axes = pyplot.subplots(2, 2, figsize=(8, 6.4), layout="constrained")[1]
    if np.size(axes) != 4:
        raise ValueError(f"axes must be four Matplotlib Axes, not {np.size(axes)}")
    axes = np.reshape(axes, (2, 2))

    def named(label: str) -> Scale:
        return Scale(Variable(label), None)

    residual, standard = "weighted " * context.weighted + "residual", "standardised residual"
    panels = {
        "Residuals": (fitted, named(residual), places, residuals),
        "Normal quantiles": (named("normal quantile"), named(standard), quantiles, ordered),
        "Scale": (fitted, named(f"√|{standard}|"), places, np.sqrt(abs(scaled))),
        "Leverage": (named("leverage"), named(standard), leverages, scaled),
    }
    for ax, (title, (across, up, *points)) in zip(axes.flat, panels.items(), strict=True):
        draw_points(labelled_axes(ax, across, up), *finite_points(*points))
        ax.set_title(title)
    axes[0, 0].axhline(0, **GUIDE)
    axes[0, 1].axline((0, 0), slope=1, **GUIDE)
    axes[1, 0].axhline(np.sqrt(abs(ordered)).mean(), **GUIDE)
    axes[1, 1].axhline(0, **GUIDE)
    _draw_cooks_distances(axes[1, 1], coefficients)
    return axes


def _draw_cooks_distances(ax: Any, coefficients: int) -> None:
    """Those that pass through the points' region, which they leave as it is."""
    (_, right), ends = ax.get_xlim(), ax.get_ylim()
    leverages = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in _COOKS_DISTANCES.items():
        reach = np.sqrt(distance * coefficients * (1 - leverages) / leverages)
        if reach.min() < np.abs(ends).max():
            lines = ax.plot(leverages, np.c_[reach, -reach], color="0.5", linestyle=style)
            lines[0].set_label(f"Cook's distance {distance:g}")
    ax.set(xlim=(0, right), ylim=ends)
    show_legend(ax)
