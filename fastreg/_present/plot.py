"""Plots fitted lines and curves, their residuals and diagnostics, and rolling coefficients."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.extras import require
from .._base.time_units import plural
from .._data.column import Column
from .._data.convert import as_column
from .._model.terms import Terms
from .._model.variables import Floats, ValueRange, Variable
from .plot_axes import Colour, Scale, colors, draw_points, finite_points, labelled_axes, show_legend
from .plot_labels import Equation, PlottedFit, as_text, equation_lines, in_maths
from .report import format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.8}  # The style of a reference line.
_COOKS_DISTANCES = {0.5: "--", 1.0: ":"}  # The contours that are drawn, and their line styles.
_MOST_BAND_POINTS = 4000
_LONGEST_INLINE_NAME = 16  # After a longer name, the equation starts a new line.


class Style(NamedTuple):
    """The caller's choices for the look of a plot."""

    band: str | None
    level: float
    color: Any
    label: str | None
    digits: int
    xlim: Any

    def colours(self, count: int) -> Sequence[Colour]:
        """Return a colour for each of so many fits."""
        if self.color is None or colors.is_color_like(self.color):
            return [self.color] * count
        if isinstance(self.color, str) or len(self.color) < count:
            raise ValueError(f"color must be a colour, or a list of {count}; not {self.color!r}")
        return list(self.color)[:count]

    def legend_name(self, *names: str) -> str:
        """Return the caller's label and these names, less any that are empty, as escaped text."""
        return ", ".join(map(as_text, filter(None, [str(self.label or ""), *names])))

    def x_limits(self, scale: Scale) -> Floats | None:
        """Return the two coordinates of `xlim`, or None if it was not given."""
        if self.xlim is None:
            return None
        limits = scale.coordinates(as_column(self.xlim, "xlim"))
        if limits.shape != (2,) or not np.isfinite(limits).all():
            raise ValueError(f"xlim must be two values of x, (left, right), not {self.xlim!r}")
        return limits


class CoefficientSeries(NamedTuple):
    """One coefficient of a series of windows, to be drawn against time."""

    terms: Terms
    term: str
    name: str  # of its key or its series, if there are several
    times: Column
    coefficient: Callable[[float], Any]  # gives the estimates and intervals at a confidence level


def plot_fits(fits: Sequence[PlottedFit], ax: "Axes | None", style: Style) -> "Axes":
    """Draw the points, the curve, the band and the equation of each fit."""
    terms = fits[0].terms
    has_one_y = len({fit.terms.y.label for fit in fits}) == 1
    x_scale = Scale(terms.x, terms.per)
    y_scale = Scale(terms.y if has_one_y else terms.y._replace(label="y"), terms.per)
    limits = style.x_limits(x_scale)
    # Whatever can raise an error comes first, so that a failed call draws nothing.
    drawings = [_prepare_fit(fit, x_scale, y_scale, limits, style, len(fits)) for fit in fits]
    colours = style.colours(len(fits))
    ax = labelled_axes(ax, x_scale, y_scale)
    for draw, colour in zip(drawings, colours, strict=True):
        draw(ax, colour)
    if limits is not None:
        ax.set_xlim(*limits)
    show_legend(ax)
    return ax


def _prepare_fit(
    fit: PlottedFit,
    x_scale: Scale,
    y_scale: Scale,
    limits: Floats | None,
    style: Style,
    count: int,
) -> Callable[["Axes", Colour], None]:
    """Evaluate one of `count` fits, and return the function that draws it in a given colour."""
    x, y = x_scale.coordinates(fit.x), y_scale.coordinates(fit.y)
    x, y = finite_points(x, y, needs_one=count == 1)
    shown = slice(None) if limits is None else (limits.min() <= x) & (x <= limits.max())
    name = style.legend_name(fit.name)
    if fit.equation is None or not len(x):
        label = f"{name}: no {'rows' if fit.equation else 'fit'}"
        return lambda ax, colour: draw_points(ax, x[shown], y[shown], colour, label)
    grid, is_inside = _grid(fit.span, x_scale, x if limits is None else limits)
    at = fit.in_domain(x_scale.values_at(grid))
    fitted = y_scale.coordinates(fit.predict(at))
    band = []
    if style.band:
        band = [y_scale.coordinates(end) for end in fit.bands[style.band](at, style.level)]
    label = _fit_label(fit, fit.equation, name, style.digits, count)

    def draw(ax: "Axes", colour: Colour) -> None:
        colour = _draw_curve(ax, grid, fitted, is_inside, colour, label)
        draw_points(ax, x[shown], y[shown], colour, fits=count)
        if band:
            _draw_band(ax, grid, band[0], band[1], colour, style)
        if (other := fit.other) and other.equation:
            y_grid, is_y_inside = _grid(other.span, y_scale, y)
            fitted_x = x_scale.coordinates(other.predict(y_scale.values_at(y_grid)))
            text = "\n".join(equation_lines(other, other.equation, style.digits, not name, "yx"))
            _draw_curve(ax, fitted_x, y_grid, is_y_inside, None, text)

    return draw


def _fit_label(fit: PlottedFit, equation: Equation, name: str, digits: int, count: int) -> str:
    """Return the legend's text for one of `count` fits. A lone fit also shows its R²."""
    lines = equation_lines(fit, equation, digits, not name)
    if count == 1 and fit.r_squared >= 0:
        r_squared = f"$R^2 = {in_maths(fit.r_squared, digits, near_one=True)}$"
        lines.append(f"{r_squared} (straightened)" if fit.is_straightened else r_squared)
    separator = "\n" if count <= 2 or len(lines) > 2 else ", "
    text = separator.join(lines)
    if not name:
        return text
    return f"{name}: {text}" if len(name) <= _LONGEST_INLINE_NAME else f"{name}:\n{text}"


def _grid(fitted: ValueRange, scale: Scale, covered: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Return coordinates to draw a curve at, and which of them lie within the fitted range.

    They run from the least of `covered` to the greatest, and include the ends of the fitted range.
    """
    first, last = covered.min(), covered.max()
    grid = np.linspace(first, last, 257)
    if 0 < 10 * first < last:  # A power's bend, or a logarithmic axis, needs more at the low end.
        grid = np.union1d(grid, np.geomspace(first, last, 129))
    if fitted[1][0] == np.inf:
        return grid, np.ones(len(grid), bool)
    low, high = (float(scale.coordinates(scale.variable.value(*end))) for end in fitted)
    grid = np.union1d(grid, np.clip([low, high], first, last))
    slack = 1e-9 * (high - low)
    return grid, (low - slack <= grid) & (grid <= high + slack)


def _draw_curve(
    ax: "Axes", x: Floats, y: Floats, is_inside: NDArray[np.bool_], colour: Colour, label: str
) -> Colour:
    """Draw a curve that is solid where `is_inside` and dashed elsewhere, and return its colour."""
    (solid,) = ax.plot(x, np.where(is_inside, y, np.nan), color=colour, label=label)
    if not is_inside.all():
        # The dashes take one more point at each end, so that the two styles meet.
        is_dashed = np.convolve(~is_inside, [1, 1, 1], "same") > 0
        ax.plot(x, np.where(is_dashed, y, np.nan), color=solid.get_color(), linestyle="--")
    return solid.get_color()


def _draw_band(
    ax: "Axes", x: Floats, low: Floats, high: Floats, colour: Colour, style: Style
) -> None:
    """Shade a band. Only the first of each kind is named in the legend."""
    label = f"{format_percent(style.level)} {style.band} band"
    if label in [drawn.get_label() for drawn in ax.collections]:
        label = ""
    ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0, label=label)


def plot_coefficients(
    curves: Sequence[CoefficientSeries], ax: "Axes | None", style: Style
) -> "Axes":
    """Draw the coefficients of windows against time, with their confidence bands."""
    terms, term, _, times, _ = curves[0]
    x_scale = Scale(Variable.of(times), terms.per or "day")
    has_one_term = len({curve.term for curve in curves}) == 1
    if not has_one_term:
        title = "coefficient"
    elif term == "slope" and terms.x.clock:
        title = f"slope (per {terms.per})"
    elif term in ("slope", "intercept"):
        title = term
    else:
        title = f"coefficient of {term}"
    limits, colours = style.x_limits(x_scale), style.colours(len(curves))
    coefficients = [curve.coefficient(style.level) for curve in curves]
    ax = labelled_axes(ax, x_scale, _plain_scale(title))
    for curve, coefficient, colour in zip(curves, coefficients, colours, strict=True):
        x = x_scale.coordinates(curve.times)
        label = style.legend_name(curve.name, "" if has_one_term else curve.term)
        (line,) = ax.plot(x, coefficient.estimate, color=colour, label=label, linewidth=1.2)
        if style.band:
            # A long band is thinned to the envelope of each few windows.
            starts = np.arange(0, len(x), len(x) // _MOST_BAND_POINTS + 1)
            low = np.fmin.reduceat(coefficient.low, starts)
            high = np.fmax.reduceat(coefficient.high, starts)
            _draw_band(ax, x[starts], low, high, line.get_color(), style)
    if limits is not None:
        ax.set_xlim(*limits)
    show_legend(ax)
    return ax


def _plain_scale(label: str) -> Scale:
    """Return the scale of plain numbers that have this name."""
    return Scale(Variable(label), None)


def plot_residuals(
    terms: Terms,
    x: Column,
    residuals: Floats,
    name: str | None,
    ax: "Axes | None",
    colour: Colour,
    label: str | None,
) -> "Axes":
    """Draw residuals against x. `name` labels their axis, unless they are plain residuals of y."""
    x_scale = Scale(terms.x, terms.per)
    unit = f" ({plural(terms.per)})" if terms.y.clock else ""
    points = finite_points(x_scale.coordinates(x), np.asarray(residuals))
    ax = labelled_axes(ax, x_scale, _plain_scale(name or f"residual of {terms.y.label}{unit}"))
    draw_points(ax, *points, colour, as_text(str(label or "")))
    ax.axhline(0, **_GUIDE)
    if label:
        show_legend(ax)
    return ax


def plot_diagnostics(
    terms: Terms,
    fitted: Any,
    residuals: Floats,
    scaled: Floats,
    leverages: Floats,
    coefficients: int,
    axes: Any,
) -> Any:
    """Draw the four usual plots of residuals, and return their axes as a 2 × 2 array.

    `fitted` are the fitted values, which may be times, and `scaled` are the standardised residuals.
    Each array has an entry for each row. `coefficients` is the number that were fitted.
    """
    from scipy.special import ndtri

    fitted_scale = Scale(terms.y._replace(label=f"fitted {terms.y.label}"), terms.per)
    x = np.broadcast_to(fitted_scale.coordinates(fitted), np.shape(residuals))
    if not np.isfinite(scaled).any():
        raise ValueError(
            "there is no residual to scale: the fit is exact, or every row has a missing value"
        )
    ordered = np.sort(scaled[np.isfinite(scaled)])
    quantiles = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    if axes is None:
        pyplot = require("matplotlib.pyplot", "plotting", "plot")
        axes = pyplot.subplots(2, 2, figsize=(8, 6.4), layout="constrained")[1]
    if np.size(axes) != 4:
        raise ValueError(f"axes must be four Matplotlib Axes, not {np.size(axes)}")
    axes = np.reshape(axes, (2, 2))

    residual = "weighted residual" if terms.weighted else "residual"
    standardised = "standardised residual"
    panels = {
        "Residuals": (fitted_scale, residual, x, residuals),
        "Normal quantiles": (_plain_scale("normal quantile"), standardised, quantiles, ordered),
        "Scale": (fitted_scale, f"√|{standardised}|", x, np.sqrt(abs(scaled))),
        "Leverage": (_plain_scale("leverage"), standardised, leverages, scaled),
    }
    for ax, (title, (x_scale, y_name, xs, ys)) in zip(axes.flat, panels.items(), strict=True):
        draw_points(labelled_axes(ax, x_scale, _plain_scale(y_name)), *finite_points(xs, ys))
        ax.set_title(title)
    axes[0, 0].axhline(0, **_GUIDE)
    axes[0, 1].axline((0, 0), slope=1, **_GUIDE)
    axes[1, 0].axhline(np.sqrt(abs(ordered)).mean(), **_GUIDE)
    axes[1, 1].axhline(0, **_GUIDE)
    _draw_cooks_distances(axes[1, 1], coefficients)
    return axes


def _draw_cooks_distances(ax: "Axes", coefficients: int) -> None:
    """Draw the contours of Cook's distance that pass through the view, without enlarging it."""
    (_, right), y_limits = ax.get_xlim(), ax.get_ylim()
    leverages = np.linspace(0, min(right, 1), 200)[1:]
    for distance, style in _COOKS_DISTANCES.items():
        residuals = np.sqrt(distance * coefficients * (1 - leverages) / leverages)
        if residuals.min() < np.abs(y_limits).max():
            lines = ax.plot(leverages, np.c_[residuals, -residuals], color="0.5", linestyle=style)
            lines[0].set_label(f"Cook's distance {distance:g}")
    ax.set(xlim=(0, right), ylim=y_limits)
    show_legend(ax)
