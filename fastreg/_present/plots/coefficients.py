"""Plots coefficients: those of windows over time, and those of several models side by side."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._data.column import Column
from ..._model.terms import Terms
from ..._model.variables import Floats, Variable
from ..report import format_percent
from .axes import Scale, labelled_axes, new_axes, plain_scale
from .equation import as_text
from .fits import draw_band
from .legend import show_legend
from .style import GUIDE, Style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BAND_POINTS = 4000
_MARKERS = "osD^vP<X>*"  # These tell models apart in print without colour.
_MOST_ROWS = 100


class CoefficientSeries(NamedTuple):
    """One coefficient of a series of windows, to be drawn against time."""

    terms: Terms
    term: str
    unit: str | None
    name: str  # of its key or its series, if there are several
    times: Column
    coefficient: Callable[[float], Any]  # gives the estimates and intervals at a confidence level


def plot_over_time(curves: Sequence[CoefficientSeries], ax: "Axes | None", style: Style) -> "Axes":
    """Draw the coefficients of windows against time, with their confidence bands."""
    terms, term, unit, _, times, _ = curves[0]
    x_scale = Scale(Variable.of(times), terms.per or "day")
    has_one_term = len({curve.term for curve in curves}) == 1
    if not has_one_term:
        title = "coefficient"
    elif term in ("slope", "intercept"):
        title = term
    else:
        title = f"coefficient of {term}"
    if len({curve.unit for curve in curves}) > 1:
        unit = None
    elif unit and unit.startswith("1/"):
        unit = f"per {unit[2:]}"
    limits, looks = style.x_limits(x_scale), style.looks(len(curves))
    coefficients = [curve.coefficient(style.level) for curve in curves]
    ax = labelled_axes(ax, x_scale, plain_scale(title, unit))
    for curve, coefficient, look in zip(curves, coefficients, looks, strict=True):
        x, colour = x_scale.coordinates(curve.times), look.on(ax).colour
        label = style.legend_name(curve.name, "" if has_one_term else curve.term)
        keywords = {"color": colour, "label": label, "linewidth": 1.2, **look.line_keywords}
        ax.plot(x, coefficient.estimate, **keywords)
        if style.band:
            # A long band is thinned to the envelope of each few windows.
            starts = np.arange(0, len(x), len(x) // _MOST_BAND_POINTS + 1)
            low = np.fmin.reduceat(coefficient.low, starts)
            high = np.fmax.reduceat(coefficient.high, starts)
            draw_band(ax, x[starts], low, high, colour, style)
    if limits is not None:
        ax.set_xlim(*limits)
    show_legend(ax)
    return ax


def plot_intervals(
    titles: Sequence[str],
    names: Sequence[str],
    estimates: Floats,
    margins: Floats,
    ax: "Axes | None",
    style: Style,
) -> "Axes":
    """Draw each estimate as a marker and its interval as a horizontal bar.

    `estimates` and `margins` have the shape (fits, coefficients), with NaN where a fit lacks one.
    `titles` name the fits, and `names` the coefficients.
    """
    interval = f"with its {format_percent(style.level)} confidence interval"
    if len(names) == 1:  # Each fit then has a row of its own, and there is no need for a legend.
        x_label, rows, titles = f"{names[0]}, {interval}", titles, [""]
        estimates, margins = estimates.T, margins.T
    else:
        x_label, rows = f"estimate, {interval}", names
    if len(titles) > len(_MARKERS) or len(rows) > _MOST_ROWS:
        raise ValueError(
            f"plot draws up to {len(_MARKERS)} fits and {_MOST_ROWS} coefficients, but these are "
            f"{len(titles):,} and {len(rows):,}. Choose some with keep=; for one coefficient, "
            "there may be more fits"
        )
    count, looks = len(titles), style.looks(len(titles))
    if ax is None:
        ax = new_axes(figsize=(6.4, 1.2 + len(rows) * max(0.3, 0.16 * (count + 1))))
    ax.axvline(0, **GUIDE, zorder=0)
    for k, (title, look) in enumerate(zip(titles, looks, strict=True)):
        y = np.arange(len(rows)) + (k - (count - 1) / 2) / (count + 1)
        label = as_text(title) if count > 1 else ""
        keywords = {"color": look.on(ax).colour, "markersize": 5, "elinewidth": 1.3, "label": label}
        ax.errorbar(estimates[k], y, xerr=margins[k], fmt=_MARKERS[k], **keywords)
    ax.set_yticks(range(len(rows)), rows, parse_math=False, usetex=False)
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(x_label, parse_math=False, usetex=False)
    if count > 1:
        legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        for text in legend.get_texts():
            text.set(usetex=False, parse_math=True)
    return ax
