"""Puts values on Matplotlib's axes, draws points, and finds room for the legend.

It is imported only to draw a plot, and needs Matplotlib.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.extras import require
from .._base.time_units import PER, plural
from .._data.convert import as_column
from .._model.variables import Floats, Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.legend import Legend
    from matplotlib.transforms import Transform

colors, dates = (require(f"matplotlib.{name}", "plotting", "plot") for name in ("colors", "dates"))

Colour = Any  # Matplotlib takes a name, a tuple or an array. None is the next in the axes' cycle.
_LegendEntry = tuple[Any, str]  # This is a handle and its label.

_FEW_POINTS = 300  # Up to so many are drawn larger and darker.
_MOST_MARKERS = 20_000  # More points are drawn as a density.
_COLUMNS, _ROWS = 320, 240  # The density has so many cells.
_MOST_NEIGHBOURS = 4  # A cell is isolated if at most so many of the 25 around it are occupied.
_CHUNK = 1 << 16  # So many points are binned at once.

_CORNERS = "upper left", "upper right", "lower right", "lower left"
_SMALLEST_FONT = 6
# These are fractions of the axes, which may still shrink as the rest of the figure is drawn.
_CLEARANCE = 0.04
_COMFORTABLE_HEIGHT = 0.5  # A taller legend gets a smaller font.
_GREATEST_HEIGHT = 0.8  # No more than this is cleared for a legend.


class Scale(NamedTuple):
    """Converts between a variable's values and coordinates on an axis.

    Dates become Matplotlib's day numbers, or another calendar's years. Durations count in `per`.
    """

    variable: Variable
    per: str | None

    def _ticks_and_zero(self) -> tuple[float, float]:
        """Return the ticks in one unit of the axis, and the coordinate of tick 0."""
        clock = self.variable.clock
        if clock and clock.calendar:
            return clock.ticks_per("year")[0], 1970.0
        if clock and clock.is_date:
            return PER["day"] / clock.tick, dates.date2num(np.datetime64(0, "s"))
        if clock and self.per:
            return PER[self.per] / clock.tick, 0.0
        return 1.0, 0.0

    def coordinates(self, values: object) -> Floats:
        """Return the coordinates of some of the variable's values."""
        column = as_column(values, self.variable.label)
        ticks, zero = self._ticks_and_zero()
        hi = self.variable.exact(column)[0]
        return hi / ticks + zero if self.variable.clock else hi

    def values_at(self, coordinates: Floats) -> Any:
        """Return the variable's values, which may be times, at these coordinates."""
        ticks, zero = self._ticks_and_zero()
        return self.variable.value((coordinates - zero) * ticks, 0.0)

    def label(self, axis: "Axis") -> None:
        """Name the variable on an axis, and format its ticks if they are dates."""
        clock, text = self.variable.clock, self.variable.label
        if clock and clock.calendar:
            text += f" (year of the {clock.calendar} calendar)"
        elif clock and clock.is_date:
            if not axis.have_units():
                axis.axis_date()
            if isinstance(axis.get_major_locator(), dates.AutoDateLocator):
                axis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=6))
            axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
            if self.variable.has_zone:
                text += " (UTC)"
        elif clock:
            text += f" ({plural(self.per)})"
        # An earlier plot's label is added to, and the user's own is left. The gid tells them apart.
        earlier = axis.get_label_text()
        if earlier not in ("", axis.label.get_gid()):
            return
        if f", {text}, " in f", {earlier}, ":
            text = earlier
        elif earlier:
            text = f"{earlier}, {text}"
        axis.set_label_text(text, parse_math=False, usetex=False, gid=text)


def labelled_axes(ax: "Axes | None", x: Scale, y: Scale) -> "Axes":
    """Return these axes, or new ones, with both variables named."""
    if ax is None:
        ax = require("matplotlib.pyplot", "plotting", "plot").subplots(layout="constrained")[1]
    period = getattr(ax, "freq", "D")  # pandas sets this, to a string or an offset.
    if x.variable.clock and getattr(period, "freqstr", period) != "D":
        raise ValueError(
            "pandas drew these axes in periods of its own; plot the fit on new axes, or pass "
            "x_compat=True to pandas' plot"
        )
    x.label(ax.xaxis)
    y.label(ax.yaxis)
    return ax


def finite_points(x: Floats, y: Floats, needs_one: bool = True) -> tuple[Floats, Floats]:
    """Return the finite points as two 1-D arrays. If `needs_one`, there must be some."""
    x, y = x.ravel(), y.ravel()
    finite = np.isfinite(x) & np.isfinite(y)
    if needs_one and not finite.any():
        raise ValueError("there is no point to plot: the fit, or every row, is NaN or infinite")
    return (x, y) if finite.all() else (x[finite], y[finite])


def draw_points(
    ax: "Axes", x: Floats, y: Floats, colour: Colour = None, label: str = "", fits: int = 0
) -> None:
    """Draw points as markers or, if there are very many, as a density.

    `fits` is the number of fitted lines in the plot. Crowded points are paler than their line.
    """
    if colour is None:  # Lines and markers have separate colour cycles, and this takes the lines'.
        (probe,) = ax.plot([], [])
        colour = probe.get_color()
        probe.remove()
    are_few = len(x) * max(fits, 1) <= _FEW_POINTS
    if fits and not are_few:
        colour = _paler(colour, 0.4)
    if len(x) > _MOST_MARKERS:
        x, y = _draw_density(ax, x, y, colour)
        ax.scatter(x, y, s=5, color=colour, linewidths=0, label=label)
    else:
        size, alpha = (16, 0.75) if are_few else (6, 0.5)
        ax.scatter(x, y, s=size, alpha=alpha, color=colour, linewidths=0, label=label)


def _draw_density(ax: "Axes", x: Floats, y: Floats, colour: Colour) -> tuple[Floats, Floats]:
    """Draw a 2-D histogram of the points, and return one point from each isolated cell.

    Those need markers, since a single pixel would be missed.
    """
    if ax.get_xscale() == "log":
        x, y = x[x > 0], y[x > 0]
    if ax.get_yscale() == "log":
        x, y = x[y > 0], y[y > 0]
    x_bins, y_bins = _Bins.of(ax.xaxis, x, _COLUMNS), _Bins.of(ax.yaxis, y, _ROWS)
    counts, examples = np.zeros(_ROWS * _COLUMNS, np.intp), np.zeros(_ROWS * _COLUMNS, np.intp)
    for start in range(0, len(x), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        cells = y_bins.indices(y[chunk]) * _COLUMNS + x_bins.indices(x[chunk])
        counts += np.bincount(cells, minlength=counts.size)
        examples[cells] = np.arange(start, start + len(cells))
    grid = counts.reshape(_ROWS, _COLUMNS)
    mesh = ax.pcolormesh(
        x_bins.edges(),
        y_bins.edges(),
        np.ma.masked_equal(grid, 0),
        cmap=colors.LinearSegmentedColormap.from_list("density", [_paler(colour, 0.6), colour]),
        norm=colors.LogNorm(1, max(2, counts.max())),
        rasterized=True,
    )
    mesh.sticky_edges.x[:] = mesh.sticky_edges.y[:] = []  # This leaves a margin round the outliers.
    isolated = examples[_is_isolated(grid).ravel()]
    return x[isolated], y[isolated]


def _paler(colour: Colour, white: float) -> Floats:
    """Return a colour's RGB, mixed with this fraction of white."""
    rgb: Floats = np.array(colors.to_rgb(colour))
    return (1 - white) * rgb + white


def _is_isolated(counts: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which cells of a 2-D histogram are occupied, but have few occupied neighbours."""
    occupied = np.pad(counts > 0, 2)
    neighbours = np.lib.stride_tricks.sliding_window_view(occupied, (5, 5)).sum(axis=(2, 3))
    is_isolated: NDArray[np.bool_] = (counts > 0) & (neighbours <= _MOST_NEIGHBOURS)
    return is_isolated


class _Bins(NamedTuple):
    """A histogram's bins, which have equal widths as the axis shows them."""

    transform: "Transform"
    low: float
    high: float
    size: int

    @classmethod
    def of(cls, axis: "Axis", values: Floats, size: int) -> "_Bins":
        """Return `size` bins that cover these values."""
        transform = axis.get_transform()
        low, high = transform.transform(np.array([values.min(), values.max()]))
        pad = 0 if low < high else abs(low) / 100 or 0.5
        return cls(transform, low - pad, high + pad, size)

    def indices(self, values: Floats) -> NDArray[np.intp]:
        """Return the index of each value's bin."""
        bins_per_unit = self.size / (self.high - self.low)
        positions: Floats = (self.transform.transform(values) - self.low) * bins_per_unit
        return np.minimum(positions.astype(np.intp), self.size - 1)

    def edges(self) -> Floats:
        """Return the size + 1 edges, in the units of the data."""
        return self.transform.inverted().transform(np.linspace(self.low, self.high, self.size + 1))


def show_legend(ax: "Axes") -> None:
    """Draw a legend that keeps the earlier entries, covers nothing and is outside the layout."""
    entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
    entries.sort(key=lambda entry: entry[1].endswith(" band"))
    manual = _manual_entries(ax.get_legend(), {label for _, label in entries})
    entries = manual + entries
    if not entries:
        return
    if _position_legend(ax, entries):
        _position_legend(ax, entries)  # The new ticks may have narrowed the axes.
    vars(ax.get_legend())["manual_entries"] = manual


def _position_legend(ax: "Axes", entries: list[_LegendEntry]) -> bool:
    """Put the legend in the emptiest corner, and return whether the y axis had to grow for it."""
    _run_layout(ax.figure)
    size = None
    while True:
        legend = _draw_legend(ax, entries, _CORNERS[0], size)
        width, height = _legend_size(legend, ax)
        size = float(legend.get_texts()[0].get_fontsize())
        if (width < 1 and height < _COMFORTABLE_HEIGHT) or size <= _SMALLEST_FONT:
            break
        size = max(size - 1, _SMALLEST_FONT)
    x, y = _occupied_points(ax).T
    can_grow = ax.get_autoscaley_on()

    def shortfall(corner: str) -> tuple[float, int]:
        """Return the factor by which the y axis must grow, and the points covered otherwise."""
        is_under = (x if "left" in corner else 1 - x) < width
        reach = y[is_under] if "upper" in corner else 1 - y[is_under]
        growth = max(reach.max(initial=0) / (1 - min(height, _GREATEST_HEIGHT)), 1)
        return growth if can_grow else 1, int((reach > 1 - height).sum())

    corner = min(_CORNERS, key=shortfall)
    if shortfall(corner)[0] > 1:
        # Room below the data would often show impossible values, such as negative counts.
        corner = min(_CORNERS[:2], key=shortfall)
    _draw_legend(ax, entries, corner, size)
    if (growth := shortfall(corner)[0]) > 1:
        # The room is added as data, so that it stays when the axes next scale themselves.
        ax.update_datalim([(ax.transAxes - ax.transData).transform((0.5, growth))], updatex=False)
        ax.autoscale_view()
    return growth > 1


def _manual_entries(legend: "Legend | None", labels: set[str]) -> list[_LegendEntry]:
    """Return the entries of an earlier legend that no artist's label would bring back."""
    if legend is None or hasattr(legend, "manual_entries"):
        return getattr(legend, "manual_entries", [])
    entries = zip(legend.legend_handles, (t.get_text() for t in legend.get_texts()), strict=True)
    return [entry for entry in entries if entry[1] not in labels]


def _run_layout(figure: Any) -> None:
    """Run the layout engine of a figure, or of the figure that holds a subfigure."""
    figure = figure.figure
    if engine := figure.get_layout_engine():
        engine.execute(figure)


def _draw_legend(
    ax: "Axes", entries: list[_LegendEntry], corner: str, size: float | None
) -> "Legend":
    """Replace the legend with a compact one in this corner and font size, keeping its title."""
    earlier = ax.get_legend()
    handles, labels = zip(*entries, strict=True)
    options: dict[str, Any] = {
        "loc": corner,
        "fontsize": size or "small",
        "frameon": False,
        "title": earlier and earlier.get_title().get_text(),
        "handlelength": 1.4,
        "handletextpad": 0.5,
        "labelspacing": 0.4,
        "borderpad": 0.2,
    }
    legend = ax.legend(handles, labels, **options)
    legend.set_in_layout(False)
    for text in legend.get_texts():
        text.set(usetex=False, parse_math=True)
    return legend


def _legend_size(legend: "Legend", ax: "Axes") -> tuple[float, float]:
    """Return the width and height that an upper left legend needs, as fractions of the axes."""
    box = legend.get_window_extent().transformed(ax.transAxes.inverted())
    return box.x1 + _CLEARANCE, 1 - box.y0 + _CLEARANCE


@np.errstate(all="ignore")
def _occupied_points(ax: Any) -> Floats:
    """Return points on all that is drawn and in view, as fractions of the axes, shape (n, 2)."""
    ax.autoscale_view()
    found = [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    for drawn in ax.collections:
        if hasattr(drawn, "get_coordinates"):  # It is a density.
            corners = drawn.get_coordinates()[1:, 1:]
            found.append(corners[~np.ma.getmaskarray(drawn.get_array()).reshape(corners.shape[:2])])
        elif drawn.get_offset_transform() is ax.transData:
            found.append(drawn.get_offsets())
        elif drawn.get_transform() is ax.transData:
            found += [path.vertices for path in drawn.get_paths()]
    points = np.concatenate([np.empty((0, 2)), *map(np.asarray, found)])
    points = (ax.transData - ax.transAxes).transform(points)
    in_view: Floats = points[(abs(points - 0.5) <= 0.501).all(axis=1)]
    return in_view
