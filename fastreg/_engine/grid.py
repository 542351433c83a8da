"""N-D input as the core wants it: rows first, then the series in memory order, uncopied."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._model.observations import Observations


class Grid(NamedTuple):
    observed: Observations
    shape: tuple[int, ...]  # of the input
    axis: int
    others: list[int]  # its other axes, in the order that the core takes them

    @property
    def rows(self) -> int:
        return self.shape[self.axis]

    @property
    def series(self) -> int:
        return prod(self.shape[k] for k in self.others)

    def per_series(self, flat: Any, *groups: int) -> Any:
        """The core's output for each series, or for each group and series."""
        order = [*[-1] * len(groups), *self.others]
        shape = [*groups, *(self.shape[k] for k in self.others)]
        return flat.reshape(shape).transpose(np.argsort(order))


def as_grid(observed: Observations, axis: int) -> Grid:
    shape = observed.y.values.shape
    arrays = [
        a for column in observed.columns for a in (column.values, column.mask) if a is not None
    ]
    x_strides, y_strides = observed.xs[0].values.strides, observed.y.values.strides
    others = sorted(
        (k for k in range(len(shape)) if k != axis),
        key=lambda k: -abs(y_strides[k] or x_strides[k]),
    )
    # Runs of dimensions that every array steps through evenly become one.
    runs: list[list[int]] = []
    for k in (k for k in others if shape[k] != 1):
        if runs and all(a.strides[runs[-1][-1]] == a.strides[k] * shape[k] for a in arrays):
            runs[-1].append(k)
        else:
            runs.append([k])

    def merged(array: Any) -> Any:
        sizes = [prod(shape[k] for k in run) for run in runs] or [1]
        strides = [array.strides[run[-1]] for run in runs] or [0]
        return as_strided(
            array, (shape[axis], *sizes), (array.strides[axis], *strides), False, False
        )

    return Grid(observed.mapped(lambda column: column.viewed(merged)), shape, axis, others)
