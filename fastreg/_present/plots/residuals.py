"""Plots residuals, alone or as the four usual diagnostic plots."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ..._base.time_units import plural
from ..._data.column import Column
from ..._model.terms import Terms
from ..._model.variables import Floats
from .axes import Scale, labelled_axes, new_axes, plain_scale
from .legend import show_legend
from .points import draw_points, finite_points
from .style import GUIDE, Look, Style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COOKS_DISTANCES = {0.5: "--", 1.0: ":"}  # The contours that are drawn, and their line styles.
_STANDARDISED = "standardised residual"


class Diagnostics(NamedTuple):
    """What the diagnostic plots show. Each array has an entry for each row."""

    terms: Terms
    coefficient_count: int
    fitted: Any  # These may be times.
    residuals: Floats
    standardised: Floats
    leverages: Floats
    cooks_distances: Floats
    has_full_leverage: NDArray[np.bool_]  # Such a row is fitted exactly, whatever its y.
    names_of: Callable[[NDArray[np.intp]], Sequence[str]]  # gives the labels of some rows


def _residual_unit(terms: Terms) -> str | None:
    return plural(terms.per) if terms.y.clock else terms.y.shown_unit(None)


def plot_residuals(
    terms: Terms,
    x: Column,
    residuals: Floats,
    are_standardised: bool,
    ax: "Axes | None",
    style: Style,
) -> "Axes":
    """Draw residuals against x."""
    x_scale, y_scale = Scale(terms.x, terms.per), plain_scale(_STANDARDISED)
    if not are_standardised:
        y_scale = plain_scale(f"residual of {terms.y.label}", _residual_unit(terms))
    points, (look,) = finite_points(x_scale.coordinates(x), np.asarray(residuals)), style.looks(1)
    ax = labelled_axes(ax, x_scale, y_scale)
    draw_points(ax, *points, look.on(ax), style.legend_name())
    ax.axhline(0, **GUIDE)
    if style.label:
        show_legend(ax)
    return ax


def plot_diagnostics(rows: Diagnostics, axes: Any, style: Style, max_labels: int) -> Any:
    """Draw the four usual plots of residuals, and return their axes as a 2 × 2 array."""
    terms, scaled = rows.terms, rows.standardised
    if not np.isfinite(scaled).any():
        raise ValueError(
            "there is no residual to scale: the fit is exact, or every row has a missing value"
        )
    fitted_scale = Scale(terms.y._replace(label=f"fitted {terms.y.label}"), terms.per)
    fitted = fitted_scale.coordinates(rows.fitted).ravel()
    order = np.argsort(scaled)[: np.isfinite(scaled).sum()]  # NaN sorts last.
    quantiles = np.full(len(scaled), np.nan)
    quantiles[order] = ndtri((np.arange(len(order)) + 0.5) / len(order))
    (look,) = style.looks(1)
    if axes is None:
        axes = new_axes(2, 2, figsize=(8, 6.4))
    if np.size(axes) != 4:
        raise ValueError(f"axes must be four Matplotlib Axes, not {np.size(axes)}")
    axes = np.reshape(axes, (2, 2))

    residual = plain_scale("residual", _residual_unit(terms))
    if terms.weighted:
        residual = plain_scale("weighted residual")
    standardised, roots = plain_scale(_STANDARDISED), np.sqrt(abs(scaled))
    panels = {
        "Residuals": (fitted_scale, residual, fitted, rows.residuals),
        "Normal quantiles": (plain_scale("normal quantile"), standardised, quantiles, scaled),
        "Scale": (fitted_scale, plain_scale(f"√|{_STANDARDISED}|"), fitted, roots),
        "Leverage": (plain_scale("leverage"), standardised, rows.leverages, scaled),
    }
    for ax, (title, (x_scale, y_scale, x, y)) in zip(axes.flat, panels.items(), strict=True):
        draw_points(labelled_axes(ax, x_scale, y_scale), *finite_points(x, y), look.on(ax))
        ax.set_title(title)
    axes[0, 0].axhline(0, **GUIDE)
    axes[0, 1].axline((0, 0), slope=1, **GUIDE)
    axes[1, 0].axhline(np.nanmean(roots), **GUIDE)
    _complete_leverage_panel(axes[1, 1], rows)

    labelled = _most_influential(rows, max_labels)
    names = rows.names_of(labelled)
    for ax, (title, (_, _, x, y)) in zip(axes.flat, panels.items(), strict=True):
        if title == "Leverage":
            y = np.where(rows.has_full_leverage, 0, y)
        _label_points(ax, x[labelled], y[labelled], names)
    return axes


def _complete_leverage_panel(ax: "Axes", rows: Diagnostics) -> None:
    """Add the rows of leverage 1, and the contours of Cook's distance that cross the view."""
    ax.axhline(0, **GUIDE)
    if rows.has_full_leverage.any():
        # Their standardised residuals are 0 / 0, so they are shown on the axis, in another shape.
        diamond = Look("C3", {"marker": "D", "s": 24, "alpha": 1, "zorder": 3})
        draw_points(ax, np.ones(1), np.zeros(1), diamond, "leverage 1: fitted exactly")
    (_, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    leverages = np.linspace(0, min(right, 1), 400)[1:]
    for distance, linestyle in _COOKS_DISTANCES.items():
        residuals = np.sqrt(distance * rows.coefficient_count * (1 - leverages) / leverages)
        both = np.c_[residuals, -residuals]
        if (is_in_view := (bottom < both) & (both < top)).any():
            both = np.where(is_in_view, both, np.nan)
            lines = ax.plot(leverages, both, color="0.5", linestyle=linestyle, linewidth=1)
            lines[0].set_label(f"Cook's distance {distance:g}")
    ax.set_xlim(0, right)
    show_legend(ax)


def _most_influential(rows: Diagnostics, most: int) -> NDArray[np.intp]:
    """Return up to `most` rows: those of leverage 1, then those whose Cook's distance is greatest.

    Only a distance over 4 / n counts, which is the usual rule of thumb.
    """
    distances = np.where(rows.has_full_leverage, np.inf, rows.cooks_distances)
    candidates = np.flatnonzero(distances > 4 / np.isfinite(rows.leverages).sum())
    return candidates[np.argsort(-distances[candidates], kind="stable")[:most]]


def _label_points(ax: "Axes", x: Floats, y: Floats, names: Sequence[str]) -> None:
    """Circle some points, and write each name on the side of the middle, clear of the others."""
    ax.scatter(x, y, s=40, facecolors="none", edgecolors="0.2", linewidths=0.7, zorder=3)
    ax.autoscale_view()
    boxes: list[Any] = []
    for point, name in zip(np.c_[x, y], names, strict=True):
        if not np.isfinite(point).all():
            continue
        across, up = np.where((ax.transData - ax.transAxes).transform(point) > 0.5, -1, 1)
        keywords: dict[str, Any] = {"ha": "left" if across > 0 else "right", "va": "center"}
        keywords |= {"fontsize": "small", "parse_math": False, "usetex": False, "in_layout": False}
        text = ax.annotate(
            name, point, (5 * across, 5 * up), textcoords="offset points", **keywords
        )
        while text.get_window_extent().count_overlaps(boxes):
            text.xyann = text.xyann[0], text.xyann[1] + 3 * up
        boxes.append(text.get_window_extent().padded(1))
