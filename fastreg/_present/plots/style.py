"""The caller's choices for the look of a plot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import cbook, colors
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle

from ..._data.convert import as_column
from ..._model.variables import Floats
from .axes import Scale
from .equation import as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Colour = Any  # Matplotlib takes a name, a tuple or an array. None is the next in the axes' cycle.

GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.8}  # The style of a reference line.


class Look(NamedTuple):
    """How one fit is drawn. The keywords are Matplotlib's, under their full names."""

    colour: Colour = None
    scatter_keywords: Mapping[str, Any] = {}
    line_keywords: Mapping[str, Any] = {}

    def on(self, ax: "Axes") -> "Look":
        """Return this look with a definite colour, which by default is the axes' next one."""
        if self.colour is not None:
            return self
        (probe,) = ax.plot([], [])  # Lines and markers have separate cycles; this takes the lines'.
        probe.remove()
        return self._replace(colour=probe.get_color())


class Style(NamedTuple):
    """The keywords of a plot that choose how it looks."""

    band: str | None = None
    level: float = 0.95
    color: Any = None
    label: str | None = None
    digits: int = 3
    xlim: Any = None
    residuals: bool = False
    marker: Any = None
    linestyle: Any = None
    scatter_kws: Mapping[str, Any] | None = None
    line_kws: Mapping[str, Any] | None = None

    def looks(self, count: int) -> list[Look]:
        """Return the look of each of so many fits, or raise if Matplotlib would refuse one."""
        is_one_colour = self.color is None or colors.is_color_like(self.color)
        if not is_one_colour and (isinstance(self.color, str) or len(self.color) < count):
            raise ValueError(f"color must be a colour, or a list of {count}; not {self.color!r}")
        colours = [self.color] * count if is_one_colour else list(self.color)[:count]
        markers = _keywords("marker", self.marker, self.scatter_kws, PathCollection, count)
        lines = _keywords("linestyle", self.linestyle, self.line_kws, Line2D, count)
        for marker, line in zip(markers, lines, strict=True):
            MarkerStyle(marker.get("marker", "o"))
            Line2D([], [], **line)
        return list(map(Look, colours, markers, lines))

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


def _keywords(
    name: str, value: object, others: Mapping[str, Any] | None, artist: type, count: int
) -> list[dict[str, Any]]:
    """Return each fit's keywords for an artist: `others`, and its own value of `name`.

    Only a list holds a value for each fit, since a tuple is one marker or one pattern of dashes.
    """
    if not isinstance(others, Mapping | None):
        raise TypeError(f"scatter_kws and line_kws must be dictionaries, not {others!r}")
    shared = cbook.normalize_kwargs(dict(others or {}), artist)
    if value is None:
        return [shared] * count
    if name in shared:
        raise ValueError(f"{name} is given twice, as a keyword and in a dictionary")
    values = value if isinstance(value, list) else [value] * count
    if len(values) < count:
        raise ValueError(f"{name} must be one style, or a list of {count}; not {value!r}")
    return [shared | {name: own} for own in values[:count]]


def paler(colour: Colour, white: float) -> Colour:
    """Return a colour's RGB, mixed with this fraction of white."""
    return tuple((1 - white) * part + white for part in colors.to_rgb(colour))
