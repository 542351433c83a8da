"""Puts values on an axis, and points on a plot: as a density when there are many."""

from typing import Any, NamedTuple

import numpy as np

from .._base.extras import require
from .._base.time_units import PER, plural
from .._data.column import Column
from .._data.convert import as_column
from .._model.variables import Floats, Variable

colors, dates = (require(f"matplotlib.{name}", "plotting", "plot") for name in ("colors", "dates"))

MOST_MARKERS = 20_000
COLUMNS, ROWS = 320, 240
SPARSE = 4  # occupied cells, of the 25 around a point, below which it gets a marker
_FEW = 300
_STEP = 1 << 16


class Scale(NamedTuple):
    """Dates are Matplotlib's day numbers, or another calendar's years; durations are in `per`."""

    variable: Variable
    per: str | None

    def _ticks_and_zero(self) -> tuple[float, float]:
        clock = self.variable.clock
        if clock and clock.calendar:
            return clock.ticks_per("year")[0], 1970.0
        if clock and clock.is_date:
            return PER["day"] / clock.tick, dates.date2num(np.datetime64(0, "s"))
        return PER[self.per] / clock.tick if clock and self.per else 1.0, 0.0

    def place(self, values: Any) -> Floats:
        column: Column = as_column(values, self.variable.label)
        ticks, zero = self._ticks_and_zero()
        hi = self.variable.exact(column)[0]
        return hi / ticks + zero if self.variable.clock else hi

    def values_at(self, places: Floats) -> Any:
        ticks, zero = self._ticks_and_zero()
        return self.variable.value((places - zero) * ticks, 0.0)

    def label(self, axis: Any) -> None:
        clock, text = self.variable.clock, self.variable.label
        if clock and clock.calendar:
            text += f" (year of the {clock.calendar} calendar)"
        elif clock and clock.is_date:
            if not axis.have_units():
                axis.axis_date()
            if isinstance(axis.get_major_locator(), dates.AutoDateLocator):
                axis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=6))
            axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
            text += " (UTC)" * bool(self.variable.has_zone)
        elif clock:
            text += f" ({plural(self.per)})"
        # An earlier plot's label is added to, and the user's own is left. The gid tells them apart.
        if (earlier := axis.get_label_text()) in ("", axis.label.get_gid()):
            text = (
                earlier
                if f", {text}, " in f", {earlier}, "
                else f"{earlier}, " * bool(earlier) + text
            )
            axis.set_label_text(text, parse_math=False, usetex=False, gid=text)


def finite_points(x: Floats, y: Floats, needs_one: bool = True) -> tuple[Floats, Floats]:
    x, y = x.ravel(), y.ravel()
    finite = np.isfinite(x) & np.isfinite(y)
    if needs_one and not finite.any():
        raise ValueError("there is no point to plot: the fit, or every row, is NaN or infinite")
    return (x, y) if finite.all() else (x[finite], y[finite])


def draw_points(
    ax: Any, x: Floats, y: Floats, colour: Any = None, label: str = "", fits: int = 0
) -> None:
    """Where they crowd under so many `fits`, they are paler than the line of their colour."""
    if colour is None:  # lines and markers have cycles of their own, and this takes the lines'
        (probe,) = ax.plot([], [])
        colour = probe.get_color()
        probe.remove()
    few = len(x) * max(fits, 1) <= _FEW
    if fits and not few:
        colour = _paler(colour, 0.4)
    markers = {"color": colour, "linewidths": 0, "label": label}
    if len(x) <= MOST_MARKERS:
        ax.scatter(x, y, s=16 if few else 6, alpha=0.75 if few else 0.5, **markers)
        return
    shades = [_paler(colour, 0.6), colour]
    if ax.get_xscale() == "log":
        x, y = x[x > 0], y[x > 0]
    if ax.get_yscale() == "log":
        x, y = x[y > 0], y[y > 0]
    across, up = Bins.of(ax.xaxis, x, COLUMNS), Bins.of(ax.yaxis, y, ROWS)
    counts, examples = np.zeros(ROWS * COLUMNS, np.intp), np.zeros(ROWS * COLUMNS, np.intp)
    for start in range(0, len(x), _STEP):
        part = slice(start, start + _STEP)
        cells = up.of_values(y[part]) * COLUMNS + across.of_values(x[part])
        counts += np.bincount(cells, minlength=counts.size)
        examples[cells] = np.arange(start, start + len(cells))
    mesh = ax.pcolormesh(
        across.edges(),
        up.edges(),
        np.ma.masked_equal(counts.reshape(ROWS, COLUMNS), 0),
        cmap=colors.LinearSegmentedColormap.from_list("density", shades),
        norm=colors.LogNorm(1, max(2, counts.max())),
        rasterized=True,
    )
    mesh.sticky_edges.x[:] = mesh.sticky_edges.y[:] = []  # leave a margin round the outliers
    lone = examples[_isolated(counts.reshape(ROWS, COLUMNS)).ravel()]
    ax.scatter(x[lone], y[lone], s=5, **markers)


def _paler(colour: Any, share: float) -> Any:
    return (1 - share) * np.array(colors.to_rgb(colour)) + share


def _isolated(counts: Any) -> Any:
    """Occupied cells with few occupied neighbours. As single pixels they would be missed."""
    occupied = np.pad(counts > 0, 2)
    neighbours = np.lib.stride_tricks.sliding_window_view(occupied, (5, 5)).sum(axis=(2, 3))
    return (counts > 0) & (neighbours <= SPARSE)


class Bins(NamedTuple):
    """Of equal width as the axis shows them."""

    transform: Any
    low: float
    high: float
    size: int

    @classmethod
    def of(cls, axis: Any, values: Floats, size: int) -> "Bins":
        transform = axis.get_transform()
        low, high = transform.transform(np.array([values.min(), values.max()]))
        pad = 0 if low < high else abs(low) / 100 or 0.5
        return cls(transform, low - pad, high + pad, size)

    def of_values(self, values: Floats) -> Any:
        places = (self.transform.transform(values) - self.low) * (
            self.size / (self.high - self.low)
        )
        return np.minimum(places.astype(np.intp), self.size - 1)

    def edges(self) -> Any:
        return self.transform.inverted().transform(np.linspace(self.low, self.high, self.size + 1))
