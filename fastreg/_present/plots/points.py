"""Draws points as markers or, if there are very many, as a density."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import colors
from matplotlib.markers import MarkerStyle
from numpy.typing import NDArray

from ..._model.variables import Floats
from .style import Colour, Look, paler

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.transforms import Transform

MOST_MARKERS = 20_000  # More points are drawn as a density.

_FEW_POINTS = 300  # Up to so many are drawn larger and darker.
_COLUMNS, _ROWS = 320, 240  # The density has so many cells.
_CHUNK = 1 << 16  # So many points are binned at once.
_WHITE_AT_EDGE = 0.55  # A cell that holds one point has this much white in its colour.
_OUTLINE_KEYWORDS = {"edgecolor", "facecolor"}  # A caller who sets these wants to see an outline.


def require_points(x: Floats) -> None:
    """Raise if there is no point."""
    if not len(x):
        raise ValueError("there is no point to plot: the fit, or every row, is NaN or infinite")


def finite_points(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the finite points as two 1-D arrays, or raise if there are none."""
    x, y = x.ravel(), y.ravel()
    if not (finite := np.isfinite(x) & np.isfinite(y)).all():
        x, y = x[finite], y[finite]
    require_points(x)
    return x, y


def draw_points(
    ax: "Axes", x: Floats, y: Floats, look: Look, label: str = "", fits: int = 0
) -> None:
    """Draw points in a look that has a definite colour.

    `fits` is the number of fitted lines in the plot. Crowded points are paler than their line.
    """
    own, keywords = dict(look.scatter_keywords), dict[str, Any]()
    colour = own.get("color", look.colour)
    if len(x) > MOST_MARKERS:
        x, y = _draw_density(ax, x, y, colour)
        # The markers have the colour of the density's palest cells, and lie beneath its others.
        # So the shade only deepens from the outliers inward.
        own.pop("color", None)
        keywords |= {"s": 6, "color": paler(colour, _WHITE_AT_EDGE), "zorder": 0.6}
        keywords["rasterized"] = True
    elif len(x) * max(fits, 1) <= _FEW_POINTS:
        keywords |= {"s": 16, "alpha": 0.75, "color": colour}
    else:
        keywords |= {"s": 6, "alpha": 0.5, "color": paler(colour, 0.4) if fits else colour}
    is_filled = MarkerStyle(own.get("marker", "o")).is_filled()
    keywords["linewidth"] = 0 if is_filled and not own.keys() & _OUTLINE_KEYWORDS else 1
    if "c" in own:
        del keywords["color"]
    ax.scatter(x, y, **{"label": label, **keywords, **own})


def _draw_density(ax: "Axes", x: Floats, y: Floats, colour: Colour) -> tuple[Floats, Floats]:
    """Draw a 2-D histogram of the points, and return one point from each cell in its sparse parts.

    Those need markers, since a cell alone is too small to see.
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
    shades = [paler(colour, _WHITE_AT_EDGE), paler(colour, 0)]
    mesh = ax.pcolormesh(
        x_bins.edges(),
        y_bins.edges(),
        np.ma.masked_equal(grid, 0),
        cmap=colors.LinearSegmentedColormap.from_list("density", shades),
        norm=colors.LogNorm(1, max(2, counts.max())),
        rasterized=True,
        zorder=0.7,
    )
    mesh.sticky_edges.x[:] = mesh.sticky_edges.y[:] = []  # This leaves a margin round the outliers.
    marked = examples[_is_sparse(grid).ravel()]
    return x[marked], y[marked]


def _is_sparse(counts: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which cells of a 2-D histogram are occupied, but have an empty one beside them."""
    occupied = np.pad(counts > 0, 1)
    is_surrounded = np.lib.stride_tricks.sliding_window_view(occupied, (3, 3)).all(axis=(2, 3))
    is_sparse: NDArray[np.bool_] = (counts > 0) & ~is_surrounded
    return is_sparse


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
