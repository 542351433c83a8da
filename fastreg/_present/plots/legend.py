"""Draws a legend where it covers nothing."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.lines import Line2D

from ..._model.variables import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

EXCLUDED = "excluded from the fit"

_LegendEntry = tuple[Any, str]  # This is a handle and its label.

_CORNERS = "upper left", "upper right", "lower right", "lower left"
_SMALLEST_FONT = 6
# These are fractions of the axes, which may still shrink as the rest of the figure is drawn.
_CLEARANCE = 0.04
_COMFORTABLE_HEIGHT = 0.5  # A taller legend gets a smaller font.
_GREATEST_HEIGHT = 0.8  # No more than this is cleared for a legend.


def unless_listed(ax: "Axes", label: str) -> str:
    """Return a label, or no label if a collection on these axes already has it."""
    return "" if label in [drawn.get_label() for drawn in ax.collections] else label


def show_legend(ax: "Axes") -> None:
    """Draw a legend that keeps the earlier entries, covers nothing and is outside the layout."""
    entries = list(zip(*ax.get_legend_handles_labels(), strict=True))
    entries.sort(key=lambda entry: entry[1].endswith((" band", EXCLUDED)))
    if any(r"\pm" in label for _, label in entries):
        entries.append((Line2D([], [], linestyle="none"), "The ± is one standard error"))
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
        "handlelength": 1.8,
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
