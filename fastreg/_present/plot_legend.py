"""A legend that keeps what the axes have, covers nothing, and takes no part in the layout."""

from typing import Any

import numpy as np

_CORNERS = "upper left", "upper right", "lower right", "lower left"
_SMALLEST_FONT = 6
_CLEARANCE = 0.04  # of the axes, which may still shrink as the rest of the figure is drawn
_ROOMY, _MOST_SHARE = 0.5, 0.8  # of their height: past which the type shrinks; that it may have


def show_legend(ax: Any) -> None:
    own = sorted(zip(*ax.get_legend_handles_labels(), strict=True), key=_is_band)
    kept = _made_by_hand(ax.get_legend(), {label for _, label in own})
    if not kept + own:
        return
    handles, labels = zip(*kept, *own, strict=True)
    if _place(ax, handles, labels):
        _place(ax, handles, labels)  # the new ticks may have narrowed the axes
    ax.get_legend().made_by_hand = kept


def _place(ax: Any, handles: Any, labels: Any) -> bool:
    """True if the y axis had to grow."""
    _lay_out(ax.figure)
    size = None
    while True:
        legend = _legend(ax, handles, labels, _CORNERS[0], size)
        width, height = _size(legend, ax)
        size = legend.get_texts()[0].get_fontsize()
        if (width < 1 and height < _ROOMY) or size <= _SMALLEST_FONT:
            break
        size = max(size - 1, _SMALLEST_FONT)
    x, y = _occupied(ax).T
    can_grow = ax.get_autoscaley_on()

    def shortfall(corner: str) -> tuple[float, int]:
        """By what factor the y axis must grow, and what is covered if it does not."""
        under = (x if "left" in corner else 1 - x) < width
        reach = y[under] if "upper" in corner else 1 - y[under]
        growth = max(reach.max(initial=0) / (1 - min(height, _MOST_SHARE)), 1)
        return growth if can_grow else 1, int((reach > 1 - height).sum())

    # Room below would often show values, such as negative counts, that cannot be.
    corner = min(_CORNERS, key=shortfall)
    if shortfall(corner)[0] > 1:
        corner = min(_CORNERS[:2], key=shortfall)
    _legend(ax, handles, labels, corner, size)
    if (growth := shortfall(corner)[0]) > 1:
        # As data, so that the room stays when the axes next scale themselves.
        ax.update_datalim([(ax.transAxes - ax.transData).transform((0.5, growth))], updatex=False)
        ax.autoscale_view()
    return growth > 1


def _is_band(entry: tuple[Any, str]) -> bool:
    return entry[1].endswith(" band")


def _made_by_hand(legend: Any, labels: set[str]) -> list[Any]:
    """The entries of an earlier legend that no artist's label would bring back."""
    if legend is None or hasattr(legend, "made_by_hand"):
        return getattr(legend, "made_by_hand", [])
    entries = zip(legend.legend_handles, (t.get_text() for t in legend.get_texts()), strict=True)
    return [entry for entry in entries if entry[1] not in labels]


def _lay_out(figure: Any) -> None:
    figure = figure.figure  # of a subfigure, the whole
    if engine := figure.get_layout_engine():
        engine.execute(figure)


def _legend(ax: Any, handles: Any, labels: Any, corner: str, size: Any) -> Any:
    title = ax.get_legend() and ax.get_legend().get_title().get_text()
    compact = {"handlelength": 1.4, "handletextpad": 0.5, "labelspacing": 0.4, "borderpad": 0.2}
    legend = ax.legend(
        handles, labels, loc=corner, fontsize=size or "small", frameon=False, title=title, **compact
    )
    legend.set_in_layout(False)
    for text in legend.get_texts():
        text.set(usetex=False, parse_math=True)
    return legend


def _size(legend: Any, ax: Any) -> tuple[float, float]:
    """As shares of the axes, from their upper left corner."""
    box = legend.get_window_extent().transformed(ax.transAxes.inverted())
    return box.x1 + _CLEARANCE, 1 - box.y0 + _CLEARANCE


@np.errstate(all="ignore")
def _occupied(ax: Any) -> Any:
    """Places on all that is drawn and in view, as shares of the axes."""
    ax.autoscale_view()
    found = [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    for drawn in ax.collections:
        if hasattr(drawn, "get_coordinates"):  # a density
            corners = drawn.get_coordinates()[1:, 1:]
            found.append(corners[~np.ma.getmaskarray(drawn.get_array()).reshape(corners.shape[:2])])
        elif drawn.get_offset_transform() is ax.transData:
            found.append(drawn.get_offsets())
        elif drawn.get_transform() is ax.transData:
            found += [path.vertices for path in drawn.get_paths()]
    places = np.concatenate([np.empty((0, 2)), *map(np.asarray, found)])
    places = (ax.transData - ax.transAxes).transform(places)
    return places[(abs(places - 0.5) <= 0.501).all(axis=1)]
