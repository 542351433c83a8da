"""Plots points with their fitted line or curve, its band and its equation."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import patheffects
from numpy.typing import NDArray

from ..._data.convert import as_column
from ..._model.variables import Floats, ValueRange
from ..report import format_percent
from .axes import Scale, labelled_axes
from .equation import PlottedFit, fit_label
from .legend import EXCLUDED, show_legend, unless_listed
from .points import MOST_MARKERS, draw_points, require_points
from .style import Colour, Look, Style, paler

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ERROR_BARS = 2000  # More would merge into one block of colour.

_Drawing = Callable[["Axes", Look], None]


class _Points(NamedTuple):
    """The coordinates of one fit's complete rows."""

    x: Floats
    y: Floats
    is_excluded: NDArray[np.bool_] | None = None
    errors: Floats | None = None  # the half lengths of error bars
    fitted: Floats | None = None  # the other ends of the residuals' segments

    def take(self, rows: NDArray[np.bool_]) -> "_Points":
        if rows.all():
            return self
        return _Points._make(None if values is None else values[rows] for values in self)


def plot_fits(fits: Sequence[PlottedFit], ax: "Axes | None", style: Style) -> "Axes":
    """Draw the points, the curve, the band and the equation of each fit."""
    terms = fits[0].terms
    has_one_y = len({fit.terms.y.label for fit in fits}) == 1
    x_scale = Scale(terms.x, terms.per)
    y_scale = Scale(terms.y if has_one_y else terms.y._replace(label="y"), terms.per)
    limits = style.x_limits(x_scale)
    # Whatever can raise an error comes first, so that a failed call draws nothing.
    drawings = [_prepare_fit(fit, x_scale, y_scale, limits, style, len(fits), ax) for fit in fits]
    looks = style.looks(len(fits))
    ax = labelled_axes(ax, x_scale, y_scale)
    for draw, look in zip(drawings, looks, strict=True):
        draw(ax, look.on(ax))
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
    given_ax: "Axes | None",
) -> _Drawing:
    """Evaluate one of `count` fits, and return the function that draws it."""
    points, name = _points_of(fit, x_scale, y_scale, style.residuals), style.legend_name(fit.name)
    shown = points
    if limits is not None:
        shown = points.take((limits.min() <= points.x) & (points.x <= limits.max()))
    if style.residuals and len(shown.x) > MOST_MARKERS:
        raise ValueError(
            f"residuals=True draws up to {MOST_MARKERS:,} segments, but there are "
            f"{len(shown.x):,} points; use plot_residuals"
        )
    if fit.rows is None:
        covered = _span_without_points(fit, x_scale, given_ax) if limits is None else limits
    else:
        covered = points.x if limits is None else limits
        if count == 1:
            require_points(points.x)
        if fit.equation is None or not len(points.x):
            label = f"{name}: no {'rows' if fit.equation else 'fit'}"
            return lambda ax, look: _draw_rows(ax, shown, look, count, label)

    grid, is_inside = _grid(fit.span, x_scale, covered)
    at = fit.in_domain(x_scale.values_at(grid))
    fitted = y_scale.coordinates(fit.predict(at))
    band = []
    if style.band:
        band = [y_scale.coordinates(end) for end in fit.bands[style.band](at, style.level)]
    label = fit_label(_with_known_span(fit, x_scale, grid), name, style.digits, count)
    draw_other = None
    if fit.other:
        draw_other = _prepare_other(fit.other, x_scale, y_scale, points.y, style, not name)

    def draw(ax: "Axes", look: Look) -> None:
        keywords: dict[str, Any] = {"color": look.colour, "label": label}
        if len(shown.x) > MOST_MARKERS:  # An outline keeps the line apart from a density's core.
            keywords["path_effects"] = [patheffects.withStroke(linewidth=3, foreground="white")]
        elif "marker" in look.scatter_keywords and "marker" not in look.line_keywords:
            # The marker then shows in the legend, but not on the line.
            keywords |= {
                "marker": look.scatter_keywords["marker"],
                "markevery": [],
                "markersize": 4,
            }
        _draw_curve(ax, grid, fitted, is_inside, keywords | dict(look.line_keywords))
        if fit.rows is not None:
            _draw_rows(ax, shown, look, count)
        if band:
            draw_band(ax, grid, band[0], band[1], look.colour, style)
        if draw_other:
            draw_other(ax)

    return draw


def _prepare_other(
    other: PlottedFit, x_scale: Scale, y_scale: Scale, y: Floats, style: Style, shows_names: bool
) -> Callable[["Axes"], None]:
    """Evaluate the regression of x on y over these y, and return the function that draws it."""
    grid, is_inside = _grid(other.span, y_scale, y if len(y) else _ends(other.span, y_scale))
    fitted = x_scale.coordinates(other.predict(y_scale.values_at(grid)))
    other = _with_known_span(other, y_scale, grid)
    label = fit_label(other, "", style.digits, 1, is_x_on_y=True, shows_names=shows_names)
    return lambda ax: _draw_curve(ax, fitted, grid, is_inside, {"label": label})


@np.errstate(all="ignore")
def _points_of(fit: PlottedFit, x_scale: Scale, y_scale: Scale, has_segments: bool) -> _Points:
    """Return the coordinates of the rows whose x and y are both finite."""
    rows = fit.rows
    if rows is None:
        return _Points(np.empty(0), np.empty(0))
    points = _Points(x_scale.coordinates(rows.x).ravel(), y_scale.coordinates(rows.y).ravel())
    if rows.is_excluded is not None:
        points = points._replace(is_excluded=rows.is_excluded.ravel())
    if rows.sigma is not None:
        points = points._replace(errors=y_scale.lengths(rows.sigma).ravel())
    points = points.take(np.isfinite(points.x) & np.isfinite(points.y))
    if has_segments and fit.equation and len(points.x):
        fitted = fit.predict(fit.in_domain(x_scale.values_at(points.x)))
        points = points._replace(fitted=y_scale.coordinates(fitted))
    return points


def _draw_rows(ax: "Axes", points: _Points, look: Look, count: int, label: str = "") -> None:
    """Draw one of `count` fits' points, with any error bars, segments and excluded rows."""
    if points.is_excluded is not None and points.is_excluded.any():
        x, y, *_ = points.take(points.is_excluded)
        crosses = Look("0.45" if count == 1 else look.colour, {"marker": "x"})
        draw_points(ax, x, y, crosses, unless_listed(ax, EXCLUDED))
        points = points.take(~points.is_excluded)
    x, y, _, errors, fitted = points
    draw_points(ax, x, y, look, label, fits=0 if label else count)
    colour = look.scatter_keywords.get("color", look.colour)
    if errors is not None and len(x) <= _MOST_ERROR_BARS:
        ax.errorbar(x, y, errors, fmt="none", ecolor=colour, elinewidth=0.8, alpha=0.75, zorder=0.9)
    if fitted is not None:
        colour = "0.4" if count == 1 else paler(look.colour, 0.3)
        ax.vlines(x, y, fitted, colors=colour, linewidth=0.8, zorder=0.8)


def _is_known(span: ValueRange) -> bool:
    return bool(np.isfinite(span[1][0]))


def _ends(span: ValueRange, scale: Scale) -> Floats:
    """Return the coordinates of the two ends of a variable's fitted range."""
    if not _is_known(span):
        raise ValueError(
            f"this result does not know the range of {scale.variable.label}, so pass the points, "
            "or xlim=, or axes that already show something"
        )
    return np.array([scale.coordinates(scale.variable.value(*end)) for end in span])


def _span_without_points(fit: PlottedFit, scale: Scale, ax: "Axes | None") -> Floats:
    """Return the fitted range of x or, if that is not known, the range of what the axes show."""
    if _is_known(fit.span) or ax is None or not ax.has_data():
        return _ends(fit.span, scale)
    return np.array(ax.dataLim.intervalx if ax.get_autoscalex_on() else ax.get_xlim())


def _with_known_span(fit: PlottedFit, scale: Scale, grid: Floats) -> PlottedFit:
    """Return the fit with a range of x for its equation, which is the drawn one if it has none."""
    if _is_known(fit.span):
        return fit
    ticks = scale.variable.in_ticks(as_column(scale.values_at(grid[[0, -1]]), "x"))
    return fit._replace(span=[(float(end), 0.0) for end in ticks])


def _grid(fitted: ValueRange, scale: Scale, covered: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Return coordinates to draw a curve at, and which of them lie within the fitted range.

    They run from the least of `covered` to the greatest, and include the ends of the fitted range.
    """
    first, last = covered.min(), covered.max()
    grid = np.linspace(first, last, 257)
    if 0 < 10 * first < last:  # A power's bend, or a logarithmic axis, needs more at the low end.
        grid = np.union1d(grid, np.geomspace(first, last, 129))
    if not _is_known(fitted):
        return grid, np.ones(len(grid), bool)
    low, high = _ends(fitted, scale)
    grid = np.union1d(grid, np.clip([low, high], first, last))
    slack = 1e-9 * (high - low)
    return grid, (low - slack <= grid) & (grid <= high + slack)


def _draw_curve(
    ax: "Axes", x: Floats, y: Floats, is_inside: NDArray[np.bool_], keywords: dict[str, Any]
) -> None:
    """Draw a curve, which outside the fitted range is dashed or, if it already is, paler."""
    (inside,) = ax.plot(x, np.where(is_inside, y, np.nan), **keywords)
    if is_inside.all():
        return
    keywords = keywords | {"color": inside.get_color(), "label": "_extrapolated"}
    if inside.is_dashed():
        keywords["alpha"] = 0.4 * (inside.get_alpha() or 1)
    else:
        keywords["linestyle"] = "--"
    # The outer part takes one more point at each end, so that the two parts meet.
    is_outside = np.convolve(~is_inside, [1, 1, 1], "same") > 0
    ax.plot(x, np.where(is_outside, y, np.nan), **keywords)


def draw_band(
    ax: "Axes", x: Floats, low: Floats, high: Floats, colour: Colour, style: Style
) -> None:
    """Shade a band. Only the first of each kind is named in the legend."""
    label = unless_listed(ax, f"{format_percent(style.level)} {style.band} band")
    ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0, label=label, zorder=0.75)
