"""Plots of fitted lines and curves, of their residuals, and of coefficients that drift."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.extras import require
from .._base.time_units import plural
from .._data.column import Column
from .._data.convert import as_column
from .._model.variables import Context, Floats, Span, Variable
from .plot_labels import Equation, as_text, described, in_maths
from .plot_legend import show_legend
from .plot_points import Scale, colors, draw_points, finite_points
from .report import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE = {"color": "0.35", "linewidth": 0.8}
_MOST_BAND_PLACES = 4000
_LONGEST_IN_LINE = 16  # characters of a label, before its equation


class Style(NamedTuple):
    band: str | None
    level: float
    color: Any
    label: str | None
    digits: int
    xlim: Any

    def colours(self, count: int) -> Sequence[Any]:
        """None stands for the next in the axes' cycle."""
        if self.color is None or colors.is_color_like(self.color):
            return [self.color] * count
        if isinstance(self.color, str) or len(self.color) < count:
            raise ValueError(f"color must be a colour, or a list of {count}; not {self.color!r}")
        return list(self.color)[:count]

    def named(self, *names: str) -> str:
        return ", ".join(map(as_text, filter(None, [str(self.label or ""), *names])))

    def span(self, scale: Scale) -> Any:
        if self.xlim is None:
            return None
        span = scale.place(as_column(self.xlim, "xlim"))
        if span.shape != (2,) or not np.isfinite(span).all():
            raise ValueError(f"xlim must be two values of x, (left, right), not {self.xlim!r}")
        return span


class Subject(NamedTuple):
    context: Context
    name: str  # among several
    x: Column
    y: Column
    span: Span  # of x; infinite if it is not known
    equation: Equation | None  # None if there is no fit
    r_squared: float
    is_straightened: bool
    heights: Callable[[Any], Any]
    bands: dict[str, Callable[..., Any]]  # by name; each takes x and the level
    in_domain: Callable[[Any], Any]
    other: "Subject | None"  # x on y


class Drift(NamedTuple):
    context: Context
    term: str
    name: str  # of its key or its series, if there are several
    times: Column
    coefficient: Callable[[float], Any]  # takes the level


def labelled_axes(ax: "Axes | None", x: Scale, y: Scale) -> "Axes":
    if ax is None:
        ax = require("matplotlib.pyplot", "plotting", "plot").subplots(layout="constrained")[1]
    counted = getattr(getattr(ax, "freq", None), "freqstr", getattr(ax, "freq", "D"))
    if x.variable.clock and counted != "D":
        raise ValueError(
            "pandas drew these axes in periods of its own; plot the fit on new axes, or pass "
            "x_compat=True to pandas' plot"
        )
    x.label(ax.xaxis)
    y.label(ax.yaxis)
    return ax


def _draw_curve(ax: "Axes", x: Floats, y: Floats, inside: Any, colour: Any, label: str) -> Any:
    """Solid where `inside`, and dashed elsewhere. It returns the colour."""
    (solid,) = ax.plot(x, np.where(inside, y, np.nan), color=colour, label=label)
    if not inside.all():
        beyond = np.convolve(~inside, [1, 1, 1], "same") > 0  # so that the two styles meet
        ax.plot(x, np.where(beyond, y, np.nan), color=solid.get_color(), linestyle="--")
    return solid.get_color()


def _draw_band(ax: "Axes", places: Floats, ends: Any, colour: Any, style: Style) -> None:
    """The legend names each kind once."""
    label = f"{percent(style.level)} {style.band} band"
    label = "" if label in [drawn.get_label() for drawn in ax.collections] else label
    ax.fill_between(places, *ends, color=colour, alpha=0.18, linewidth=0, label=label)


def _grid(fitted: Span, scale: Scale, span: Floats) -> tuple[Floats, Any]:
    """Places to draw at, which include the ends of the fitted range, and which lie inside it."""
    first, last = span.min(), span.max()
    places = np.linspace(first, last, 257)
    if 0 < 10 * first < last:  # for a power's bend, and for a logarithmic axis
        places = np.union1d(places, np.geomspace(first, last, 129))
    if fitted[1][0] == np.inf:
        return places, np.ones(len(places), bool)
    low, high = (float(scale.place(scale.variable.value(*end))) for end in fitted)
    places = np.union1d(places, np.clip([low, high], first, last))
    slack = 1e-9 * (high - low)
    return places, (low - slack <= places) & (places <= high + slack)


def plot_fits(subjects: Sequence[Subject], ax: "Axes | None", style: Style) -> "Axes":
    context = subjects[0].context
    is_shared = len({subject.context.y.label for subject in subjects}) == 1
    across = Scale(context.x, context.per)
    up = Scale(context.y if is_shared else context.y._replace(label="y"), context.per)
    span = style.span(across)
    # All that can be refused comes before anything is drawn.
    drawings = [_drawing(subject, across, up, span, style, len(subjects)) for subject in subjects]
    colours, ax = style.colours(len(subjects)), labelled_axes(ax, across, up)
    for draw, colour in zip(drawings, colours, strict=True):
        draw(ax, colour)
    if span is not None:
        ax.set_xlim(*span)
    show_legend(ax)
    return ax


def _drawing(
    subject: Subject, across: Scale, up: Scale, span: Any, style: Style, count: int
) -> Callable[["Axes", Any], None]:
    x, y = finite_points(across.place(subject.x), up.place(subject.y), count == 1)
    shown = np.s_[:] if span is None else (span.min() <= x) & (x <= span.max())
    name = style.named(subject.name)
    if subject.equation is None or not len(x):
        label = f"{name}: no {'rows' if subject.equation else 'fit'}"
        return lambda ax, colour: draw_points(ax, x[shown], y[shown], colour, label)
    places, inside = _grid(subject.span, across, x if span is None else span)
    at = subject.in_domain(across.values_at(places))
    heights = up.place(subject.heights(at))
    ends = style.band and [up.place(end) for end in subject.bands[style.band](at, style.level)]
    lines = described(subject, subject.equation, style.digits, not name)
    if count == 1:
        fit = f"$R^2 = {in_maths(subject.r_squared, style.digits, near_one=True)}$"
        lines += [fit + " (straightened)" * subject.is_straightened] * (subject.r_squared >= 0)
    start = f"{name}:" + (" " if len(name) <= _LONGEST_IN_LINE else "\n")
    label = start * bool(name) + ("\n" if count <= 2 or len(lines) > 2 else ", ").join(lines)

    def draw(ax: "Axes", colour: Any) -> None:
        colour = _draw_curve(ax, places, heights, inside, colour, label)
        draw_points(ax, x[shown], y[shown], colour, fits=count)
        if ends:
            _draw_band(ax, places, ends, colour, style)
        if (other := subject.other) and other.equation:
            levels, within = _grid(other.span, up, y)
            positions = across.place(other.heights(up.values_at(levels)))
            text = "\n".join(described(other, other.equation, style.digits, not name, "yx"))
            _draw_curve(ax, positions, levels, within, None, text)

    return draw


def plot_drift(drifts: Sequence[Drift], ax: "Axes | None", style: Style) -> "Axes":
    context, term, _, times, _ = drifts[0]
    across = Scale(Variable.of(times), context.per or "day")
    has_one_term = len({drift.term for drift in drifts}) == 1
    title = f"coefficient of {term}" if has_one_term else "coefficient"
    if has_one_term and term in ("slope", "intercept"):
        title = term + f" (per {context.per})" * bool(term == "slope" and context.x.clock)
    span, colours = style.span(across), style.colours(len(drifts))
    found = [drift.coefficient(style.level) for drift in drifts]
    ax = labelled_axes(ax, across, Scale(Variable(title), None))
    for drift, own, colour in zip(drifts, found, colours, strict=True):
        places = across.place(drift.times)
        label = style.named(drift.name, drift.term * (not has_one_term))
        (line,) = ax.plot(places, own.estimate, color=colour, label=label, linewidth=1.2)
        if style.band:
            starts = np.arange(0, len(places), len(places) // _MOST_BAND_PLACES + 1)
            ends = np.fmin.reduceat(own.low, starts), np.fmax.reduceat(own.high, starts)
            _draw_band(ax, places[starts], ends, line.get_color(), style)
    if span is not None:
        ax.set_xlim(*span)
    show_legend(ax)
    return ax


def plot_residuals(
    context: Context,
    x: Column,
    residuals: Any,
    name: str | None,
    ax: "Axes | None",
    colour: Any,
    label: str | None,
) -> "Axes":
    across = Scale(context.x, context.per)
    unit = f" ({plural(context.per)})" if context.y.clock else ""
    points = finite_points(across.place(x), np.asarray(residuals))
    up = Scale(Variable(name or f"residual of {context.y.label}{unit}"), None)
    ax = labelled_axes(ax, across, up)
    draw_points(ax, *points, colour, as_text(str(label or "")))
    ax.axhline(0, **GUIDE)  # type: ignore[arg-type]
    if label:
        show_legend(ax)
    return ax
