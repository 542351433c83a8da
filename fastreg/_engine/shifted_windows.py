"""Windows that are centred on their row, or that end before it.

The kernels fit only trailing windows, each of which ends at a row. So an empty row is inserted
wherever one of these windows ends, the trailing windows are fitted, and the right ones are picked.
"""

import sys
from fractions import Fraction
from functools import partial
from math import ceil, floor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import Segments, merge_ends
from .._data.column import Booleans, Column, Integers
from .._data.convert import with_missing_as_nan
from .._model.broadcasting import along, broadcast_column
from .._model.observations import Observations
from .._model.window import Span, Times, Window, ordered_times
from .kernels.windows import nearest_float, reordering_of
from .problem import Problem, grid_of

_INT64 = np.iinfo(np.int64)


class Selection(NamedTuple):
    """Picks each row's window from the trailing ones. It serves as a `Reordering` does."""

    shape: tuple[int, ...]  # of the input
    axis: int
    ends: slice | Integers

    def by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        if isinstance(self.ends, slice):
            return values[(slice(None),) * self.axis + (self.ends,)]
        return values.take(self.ends, self.axis)


class _Padded(NamedTuple):
    """The rows in the order of their keys, with empty ones among them."""

    bounds: Integers  # of the groups
    is_empty: Booleans
    sources: Integers | tuple[int, int]  # the row to copy to each; or how many to add at each end
    ends: slice | Integers  # for each real row, where its window ends
    window: Window


class _PaddedProblem(Problem):
    """Rows that are in the order of their keys, whose messages name those of the original."""

    def __init__(
        self, original: Problem, observed: Observations, axis: int, padded: _Padded
    ) -> None:
        spec, terms, keys, layout = original.spec, original.terms, original.keys, original.layout
        grid = grid_of(observed, axis)
        super().__init__(spec, observed, terms, keys, layout, grid, original.groups, padded.window)
        self._original, self._segments = original, Segments(self.rows, padded.bounds)

    def _check_rows(self, row_flags: int) -> None:
        self._original._check_rows(row_flags)


def as_trailing(problem: Problem) -> tuple[Problem, Selection]:
    """Return a problem of trailing windows, and how to pick this problem's windows from them."""
    window, grid, (bounds, order) = problem.window, problem.grid, problem.segments().arrays
    assert window is not None and grid is not None
    if window.on is None:
        padded = _pad_rows(window, bounds, order is None)
    else:
        by_key, is_keyed = reordering_of(problem).by_key, problem.groups is not None
        padded = _pad_times(
            window, ordered_times(window.on, bounds, order, is_keyed, by_key), bounds
        )

    _, is_empty, sources, ends, _ = padded
    if order is not None:  # The rows that have no key share one more empty row, in no group.
        sources = order.take(sources)
        if len(order) < problem.rows:
            is_empty, sources = np.append(is_empty, True), np.append(sources, np.intp(0))
        ends = np.full(problem.rows, len(sources) - 1)
        np.put(ends, order, np.asarray(padded.ends))
    observed = _with_empty_rows(problem.observed, grid.axis, is_empty, sources)
    trailing = _PaddedProblem(problem, observed, grid.axis, padded)
    return trailing, Selection(grid.shape, grid.axis, ends)


def _pad_rows(window: Window, bounds: Integers, are_in_order: bool) -> _Padded:
    """Put an empty row before each group or, for centred windows, half a window after it."""
    sizes, trailing = np.diff(bounds), Window(window.span, window.fewest_rows)
    extra = np.minimum(sizes, abs(window.lead))
    padded_bounds = np.r_[0, (sizes + extra).cumsum()]
    before, after = (0 * extra, extra) if window.is_centred else (extra, 0 * extra)
    runs = np.c_[before, sizes, after].ravel()
    is_empty = np.repeat(np.tile([True, False, True], len(sizes)), runs)
    if len(sizes) == 1 and are_in_order:
        shifted = slice(after[0], after[0] + sizes[0])
        return _Padded(padded_bounds, is_empty, (before[0], after[0]), shifted, trailing)
    sources, ends = np.zeros(len(is_empty), np.int64), np.arange(bounds[-1])
    sources[~is_empty] = ends
    ends += np.repeat(padded_bounds[:-1] - bounds[:-1] + after, sizes)
    return _Padded(padded_bounds, is_empty, sources, ends, trailing)


def _pad_times(window: Window, times: Times, bounds: Integers) -> _Padded:
    """Put an empty row at the time at which each row's window ends."""
    values, span = times.values, window.span
    is_float, last = values.dtype.kind == "f", values
    if span:
        size = span.size / times.tick
        if window.is_centred:
            last = _later_by(values, size / 2)
            size = size if is_float else Fraction(floor(size / 2) + ceil(size / 2))
        elif not window.decays:  # The window includes its left edge.
            wider = np.nextafter(nearest_float(size), sys.float_info.max)
            size = Fraction(wider if is_float else floor(size) + 1)
        span = Span(span.argument, size, False)
    on, sources, is_end, ends = merge_ends(
        values.view(np.int64), last.view(np.int64), bounds, is_float, window.is_centred
    )
    trailing = Window(span, window.fewest_rows, Column("on", on.view(values.dtype)))
    return _Padded(2 * bounds, is_end.view(bool), sources, ends, trailing)


def _later_by(times: NDArray[Any], step: Fraction) -> NDArray[Any]:
    """Return the times plus a step, which for whole numbers is rounded down."""
    is_float = times.dtype.kind == "f"
    rounded = nearest_float(step) if is_float else floor(step)
    if times.max(initial=0).item() + rounded > (sys.float_info.max if is_float else _INT64.max):
        raise ValueError("the centred window reaches past the latest time that on's dtype can hold")
    return np.asarray(times + rounded)


def _with_empty_rows(
    observed: Observations, axis: int, is_empty: Booleans, sources: Integers | tuple[int, int]
) -> Observations:
    """Return copies of the columns with empty rows among them, which are masked in y."""
    shape = observed.y.values.shape
    if isinstance(sources, tuple):
        widths = [sources if own == axis else (0, 0) for own in range(len(shape))]
        pad = partial(np.pad, pad_width=widths, mode="edge")
    else:
        pad = partial(np.take, indices=sources, axis=axis, mode="clip")
    shape = (*shape[:axis], len(is_empty), *shape[axis + 1 :])

    def padded(column: Column) -> Column:
        column = column.without_repeats().unlabelled()
        is_constant = column.values.shape[axis] < observed.y.values.shape[axis]
        return broadcast_column(column if is_constant else column.viewed(pad), shape)

    y = observed.y if observed.y.mask_omits else with_missing_as_nan(observed.y)
    xs, y, weights = observed._replace(y=y).map(padded)
    mask = broadcast_column(along(Column("", is_empty), axis, len(shape)), shape).values
    y = y._replace(mask=mask if y.mask is None else mask | y.mask, mask_omits=True)
    return Observations(xs, y, weights)
