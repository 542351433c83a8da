"""Reads back what a plot drew."""

import numpy as np


def drawn(line):
    """Return the x and the y of a line's finite points."""
    points = line.get_xydata()
    return points[np.isfinite(points).all(axis=1)].T


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def of_kind(ax, name):
    return [own for own in ax.collections if type(own).__name__ == name]


def markers(ax):
    """Return the coordinates of each set of markers."""
    return [np.asarray(own.get_offsets()) for own in of_kind(ax, "PathCollection")]


def segments(ax):
    """Return each set of error bars or residuals, as an array of (segment, end, x or y)."""
    return [
        np.array([ends for ends in own.get_segments() if len(ends)])
        for own in of_kind(ax, "LineCollection")
    ]
