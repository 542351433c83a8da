"""Converts a variable's values to coordinates on Matplotlib's axes, and labels those axes."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import dates

from ..._base.time_units import PER, plural
from ..._data.convert import as_column
from ..._model.variables import UNRECORDED, Floats, Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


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

    def lengths(self, differences: Floats) -> Floats:
        """Return differences, which for times are in `per`, as lengths on the axis."""
        if not (self.variable.clock and self.per):
            return differences
        return differences * (self.variable.ticks_per(self.per)[0] / self._ticks_and_zero()[0])

    def values_at(self, coordinates: Floats) -> Any:
        """Return the variable's values, which may be times, at these coordinates."""
        ticks, zero = self._ticks_and_zero()
        return self.variable.value((coordinates - zero) * ticks, 0.0)

    def label(self, axis: "Axis") -> None:
        """Name the variable and its unit on an axis, and format its ticks if they are dates."""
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
        else:
            # This is not `shown_unit`, since "days since 1950" belongs on an axis in full.
            unit = self.variable.unit
            unit = self.variable.noted_unit if unit in (None, UNRECORDED) else unit
            if unit not in (None, "", "1") and not text.endswith((f"({unit})", f"[{unit}]")):
                text += f" ({unit})"
        # An earlier plot's label is added to, and the user's own is left. The gid tells them apart.
        earlier = axis.get_label_text()
        if earlier not in ("", axis.label.get_gid()):
            return
        if f", {text}, " in f", {earlier}, ":
            text = earlier
        elif earlier:
            text = f"{earlier}, {text}"
        axis.set_label_text(text, parse_math=False, usetex=False, gid=text)


def plain_scale(label: str, unit: str | None = None) -> Scale:
    """Return the scale of numbers that have this name and unit."""
    return Scale(Variable(label, noted_unit=unit), None)


def new_axes(*grid: int, **keywords: Any) -> Any:
    """Return the axes of a new figure. The arguments are those of `pyplot.subplots`."""
    from matplotlib import pyplot

    return pyplot.subplots(*grid, layout="constrained", **keywords)[1]


def labelled_axes(ax: "Axes | None", x: Scale, y: Scale) -> "Axes":
    """Return these axes, or new ones, with both variables named."""
    if ax is None:
        ax = new_axes()
    period = getattr(ax, "freq", "D")  # pandas sets this, to a string or an offset.
    if x.variable.clock and getattr(period, "freqstr", period) != "D":
        raise ValueError(
            "pandas drew these axes in periods of its own; plot the fit on new axes, or pass "
            "x_compat=True to pandas' plot"
        )
    x.label(ax.xaxis)
    y.label(ax.yaxis)
    return ax
