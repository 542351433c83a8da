"""Plots of any fitted line or curve."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.errors import FitError, Status
from .._base.extras import require
from .._base.options import check_choice
from .._input.broadcasting import broadcast_together
from .._input.door import as_column
from .._input.new_values import for_lines
from .._input.variables import Context, Floats, Span, Variable
from .plot_points import Scale, draw_points, finite_points
from .report import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIT_COLOUR, OTHER_COLOUR = "C3", "C2"


class Subject(NamedTuple):
    context: Context
    equation: str
    quality: str
    status: Status
    span: Span  # of x; infinite if it is not known
    heights: Callable[[Any], Any]
    bands: dict[str, Callable[..., Any]]  # by name; each takes x, the level and perhaps weights
    in_domain: Callable[[Any], Any] = lambda x: x


def labelled_axes(ax: "Axes | None", x: Scale, y: Scale) -> "Axes":
    if ax is None:
        ax = require("matplotlib.pyplot", "plotting", "plot").subplots(layout="constrained")[1]
    x.label(ax.xaxis)
    y.label(ax.yaxis)
    return ax


def _draw_curve(ax: "Axes", x: Floats, y: Floats, inside: Any, colour: str) -> Any:
    """Solid where `inside`, and dashed elsewhere."""
    (solid,) = ax.plot(x, np.where(inside, y, np.nan), color=colour)
    if not inside.all():
        beyond = np.convolve(~inside, [1, 1, 1], "same") > 0  # so that the two styles meet
        ax.plot(x, np.where(beyond, y, np.nan), color=colour, linestyle="--")
    return solid


def _grid(fitted: Span, scale: Scale, span: Floats) -> tuple[Floats, Any]:
    """Places to draw at, which include the ends of the fitted range, and which lie inside it."""
    places = np.linspace(span.min(), span.max(), 257)
    if fitted[1][0] == np.inf:
        return places, np.ones(len(places), bool)
    low, high = (float(scale.place(scale.variable.value(*end))) for end in fitted)
    places = np.union1d(places, np.clip([low, high], places[0], places[-1]))
    slack = 1e-9 * (high - low)
    return places, (low - slack <= places) & (places <= high + slack)


def plot_fit(
    subject: Subject,
    x: Any,
    y: Any,
    ax: "Axes | None",
    band: str | None,
    level: float,
    weights: Any,
    xlim: Any,
    other: Subject | None = None,
) -> "Axes":
    context = subject.context
    if band is not None:
        check_choice("band", band, ("confidence", "prediction"))
    if np.ndim(weights):
        raise ValueError("weights must be one number here: the weight of a new point")
    if subject.status:
        raise FitError(f"there is no fit to plot: its status is {subject.status.name}")
    across, up = Scale(context.x, context.per), Scale(context.y, context.per)
    xs, ys = _points(context, x, y)
    points = finite_points(across.place(xs), up.place(ys))
    span = points[0] if xlim is None else across.place(as_column(xlim, "xlim"))
    if xlim is not None and (span.shape != (2,) or not np.isfinite(span).all()):
        raise ValueError(f"xlim must be two values of x, (left, right), not {xlim!r}")
    places, inside = _grid(subject.span, across, span)
    at = subject.in_domain(across.values_at(places))
    heights, ends = up.place(subject.heights(at)), None
    if band == "confidence":
        ends = subject.bands[band](at, level)
    elif band == "prediction":
        ends = subject.bands[band](at, level, weights=weights)

    ax = labelled_axes(ax, across, up)
    shown = np.s_[:] if xlim is None else (span.min() <= points[0]) & (points[0] <= span.max())
    draw_points(ax, points[0][shown], points[1][shown])
    label = "\n".join([subject.equation, *context.unit_notes(), subject.quality])
    keys = {label: _draw_curve(ax, places, heights, inside, FIT_COLOUR)}
    if ends is not None:
        low, high = (up.place(end) for end in ends)
        shade = ax.fill_between(places, low, high, color=FIT_COLOUR, alpha=0.18, linewidth=0)
        keys[f"{percent(level)} {band} band"] = shade
    if other is not None:
        levels, within = _grid(other.span, up, points[1])
        positions = across.place(other.heights(up.values_at(levels)))
        keys[other.equation] = _draw_curve(ax, positions, levels, within, OTHER_COLOUR)
    if xlim is not None:
        ax.set_xlim(*span)
    legend(ax, keys, "upper left" if heights[-1] >= heights[0] else "upper right")
    return ax


def legend(ax: "Axes", keys: dict[str, Any], place: Any) -> None:
    # Set afterwards, since Matplotlib gives "$" and a leading "_" in labels a meaning.
    box = ax.legend(
        list(keys.values()), ["-"] * len(keys), loc=place, fontsize="small", frameon=False
    )
    for text, label in zip(box.get_texts(), keys, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def _points(context: Context, x: Any, y: Any) -> list[Any]:
    return broadcast_together(for_lines(context, x=x, y=y).columns.values())


def plot_residuals(
    residuals: Callable[[Any, Any], Any], context: Context, x: Any, y: Any, ax: "Axes | None"
) -> "Axes":
    xs, ys = _points(context, x, y)
    return draw_residuals(context, xs, residuals(xs, ys), ax)


def draw_residuals(context: Context, x: Any, residuals: Any, ax: "Axes | None") -> "Axes":
    across = Scale(context.x, context.per)
    unit = f" ({context.per}s)" if context.y.clock else ""
    points = finite_points(across.place(x), np.asarray(residuals))
    ax = labelled_axes(ax, across, Scale(Variable(f"residual of {context.y.label}{unit}"), None))
    draw_points(ax, *points)
    ax.axhline(0, color=FIT_COLOUR)
    return ax
