"""Calibration of a curve or a polynomial, which must be searched for the x of each reading of y.

The search works in offsets: distances from the start of the range of x, in ticks of x.
"""

from collections.abc import Callable
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._base.errors import FitError, warn
from ..._data.column import Column
from ..._data.convert import as_column
from ..._data.factorize import key_fields, match_keys
from ..._engine.solutions.fit_array import Array
from ..._model.broadcasting import broadcast_together
from ..._model.variables import Floats, ValueRange, Variable, scalar_or_array
from ..._present.report import format_number
from ..base import Result
from ..inference import status_of
from ..tuples import Calibration
from .alignment import Aligned
from .points import Points, Weighting, mask_outside_domain, points_at

_GRID_SIZE = 513
_REFINEMENTS, _MOST_TURNS = 5, 64
_READINGS_AT_ONCE = 1024
_MOST_ROOT_STEPS, _MOST_DOUBLINGS = 200, 64
_DISTANCES_BEYOND = np.geomspace(1e-6, 1e12, 200)  # from an end of the range, in its widths


@np.errstate(all="ignore")
def calibrate_by_search(
    fit: Result, new: Aligned, level: float, weighting: Weighting, within: object
) -> Calibration:
    """Return the x at which a fit of one x reaches each y, and the x whose bands hold that y."""
    if not fit._shape and fit._solution.status:
        raise FitError(f"there is no fit to calibrate with: its status is {status_of(fit).name}")
    span = _search_range(fit, within)
    *columns, fit_indexes = broadcast_together([*new.columns.values(), _fit_indexes(fit, new)])
    flat = {role: c.viewed(np.ravel) for role, c in zip(new.columns, columns, strict=True)}
    shape, fit_of_reading = fit_indexes.values.shape, fit_indexes.values.ravel()
    readings = fit._terms.y.in_ticks(flat.pop("y"))
    offsets = np.full((3, readings.size), np.nan)  # of the estimate and of the interval's ends
    root_counts = np.ones(readings.size, int)
    order = np.argsort(fit_of_reading, kind="stable")
    for rows in (
        np.split(order, np.flatnonzero(np.diff(fit_of_reading[order])) + 1) if order.size else ()
    ):
        one = (
            fit._select(np.unravel_index(fit_of_reading[rows[0]], fit._shape))
            if fit._shape
            else fit
        )
        if one._solution.status:
            continue
        search = _Search(one, span, level, weighting, within is None)
        for batch in np.array_split(rows, len(rows) // _READINGS_AT_ONCE + 1):
            y = readings[batch]
            crossings = search.crossings(y)
            counts = crossings.sum(axis=1)
            root_counts[batch] = np.where(np.isnan(y), 1, counts)
            roots = np.where(counts == 1, search.solve(y, crossings.argmax(axis=1)), np.nan)
            weights = {role: column.viewed(itemgetter(batch)) for role, column in flat.items()}
            offsets[:, batch] = roots, *search.interval(y, roots, weights)
    if (root_counts != 1).any():
        _report_failures(search, readings, root_counts, shape)
    offsets = offsets.reshape(3, *shape)
    x, low, high = (_x_at(fit._terms.x, span, part) for part in offsets)
    return Calibration(x, low, high, scalar_or_array(np.isfinite(offsets[1:]).all(axis=0)))


def _search_range(fit: Result, within: object) -> ValueRange:
    """Return the range of x to search: `within`, or else that of the fitted rows."""
    if within is None:
        span = fit._x_ranges()[0]
        if span[1][0] == np.inf:
            raise ValueError("many fits keep no range of x; pass within=(low, high)")
        return span
    hi, lo = np.broadcast_arrays(*fit._terms.x.exact(as_column(within, "within")))
    if hi.shape != (2,) or not 0 < np.diff(hi) + np.diff(lo) < np.inf:
        raise ValueError(f"within must be two values of x, (low, high), not {within!r}")
    return list(zip(hi, lo, strict=True))


def _fit_indexes(fit: Result, new: Aligned) -> Column:
    """Return the flat index of each reading's fit. Rows that have the same key share an index."""
    shape, keys = fit._shape, fit._layout.keys
    indexes = np.arange(prod(shape))
    if keys is not None and keys.shape == shape and keys.size:
        indexes = match_keys(key_fields(keys.ravel()), keys.ravel())
    return Column("fits", new.per_fit(indexes.reshape(shape)))


def _width(span: ValueRange) -> float:
    start, end = span
    return (end[0] - start[0]) + (end[1] - start[1])


def _x_at(x: Variable, span: ValueRange, offsets: Floats) -> Any:
    """Return the values of x at these offsets. That of the range's end gives exactly that end."""
    start, end = span
    is_end = offsets == _width(span)
    hi, lo = (np.where(is_end, *halves) for halves in zip(end, start, strict=True))
    return x.value(hi, lo + np.where(is_end, 0, offsets))


class _Search:
    """A single fit, sampled on a grid of offsets that is fine enough to bracket every root."""

    def __init__(
        self,
        fit: Result,
        span: ValueRange,
        level: float,
        weighting: Weighting,
        extends: bool = False,
    ) -> None:
        """Build the grid. If it `extends`, it passes each end while the fit is monotonic."""
        self._fit, self._level, self._weighting = fit, level, weighting
        self._span, self._width = span, _width(span)
        self.grid = self._inside = self._refine_turns(self._initial_grid())
        if extends:
            before, after = self._extension(self._inside[1::-1]), self._extension(self._inside[-2:])
            self.grid = np.r_[before[::-1], self._inside, after]
        self._fitted = self._predict(self.grid)
        # The rest describe each step, from one point of the grid to the next.
        self._is_inside = (self.grid[:-1] >= 0) & (self.grid[1:] <= self._width)
        middles = self._predict(self.grid[:-1] / 2 + self.grid[1:] / 2)
        low, high = np.sort([self._fitted[:-1], self._fitted[1:]], axis=0)
        has_pole = abs(middles - (low / 2 + high / 2)) > (high - low) / 2 + 1e-9 * abs(middles)
        self._is_continuous = np.isfinite(low + high) & ~has_pole

    def x_at(self, offsets: Floats) -> Any:
        return _x_at(self._fit._terms.x, self._span, offsets)

    def _points(self, offsets: Floats, **others: Column) -> Points:
        x = mask_outside_domain(self._fit._terms, self.x_at(offsets))
        return points_at(self._fit, Aligned({"x": as_column(x, "x"), **others}))

    def _in_ticks(self, y: object) -> Floats:
        ticks: Floats = self._fit._terms.y.in_ticks(as_column(y, "y"))
        return ticks

    def _predict(self, offsets: Floats) -> Floats:
        return self._in_ticks(self._points(offsets).predict())

    def _initial_grid(self) -> Floats:
        """Return offsets that are even over the search's range, over the fit's, and in log x.

        The last are for series of dilutions.
        """
        (start, _), (end, _) = self._span
        (fitted_start, _), (fitted_end, _) = self._fit._x_ranges()[0]
        sizes = np.geomspace(1e-12, 1, _GRID_SIZE) * max(abs(start), abs(end))
        others = np.r_[sizes, -sizes, np.linspace(fitted_start, fitted_end, _GRID_SIZE)] - start
        inside = others[(others > 0) & (others < self._width)]
        grid = np.union1d(np.linspace(0, self._width, _GRID_SIZE), inside)
        # Fitted values at offsets that differ only by rounding need not be in order.
        is_apart = np.diff(grid) > 1e-6 * np.minimum(abs(grid[1:] + start), self._width)
        distinct: Floats = np.r_[0, grid[1:][is_apart][:-1], self._width]
        return distinct

    def _refine_turns(self, grid: Floats) -> Floats:
        """Add points around peaks and the domain's edges, so that no reading there is missed."""
        for _ in range(_REFINEMENTS):
            signs = np.sign(np.diff(self._predict(grid)))
            is_edge = np.isnan(signs[:-1]) != np.isnan(signs[1:])
            turns = np.flatnonzero((signs[:-1] * signs[1:] < 0) | is_edge)[:_MOST_TURNS]
            closer = np.linspace(grid[turns], grid[turns + 2], 19)[1:-1]
            grid = np.union1d(grid, np.delete(closer, 8, axis=0))  # the middle may be there already
        return grid

    def _extension(self, last_step: Floats) -> Floats:
        """Return offsets that continue a step out of the range, until the fit turns or ends."""
        inner, end = last_step
        side, sign = np.sign(end - inner), np.sign(np.diff(self._predict(last_step)))
        outer = np.r_[end, end + side * self._width * _DISTANCES_BEYOND]
        outer = self._refine_turns(np.sort(outer))[:: int(side)]
        continues = np.sign(np.diff(self._predict(outer))) == sign
        found: Floats = outer[1:][np.logical_and.accumulate(continues & (sign != 0))]
        return found

    def crossings(self, readings: Floats) -> Array:
        """Return which of the grid's steps cross each reading: shape (readings, steps).

        Steps beyond the range count only for a reading that no step within it crosses.
        """
        first, second, y = self._fitted[:-1], self._fitted[1:], readings[:, None]
        found = ((first < y) != (second < y)) & (second != y) | (first == y)
        found |= (second == y) & (self.grid[1:] == self._width)  # no step within starts there
        found &= self._is_continuous
        inside = found & self._is_inside
        crossed: Array = np.where(inside.any(axis=1, keepdims=True), inside, found)
        return crossed

    def solve(self, y: Floats, steps: Array) -> Floats:
        """Return the offset at which the fit reaches each reading, within that reading's step."""
        sign = np.sign(self._fitted[steps] - y)
        ends = self.grid[steps], self.grid[steps + 1]
        return _root_between(lambda offsets: sign * (self._predict(offsets) - y), *ends)

    def _slack(self, offsets: Floats, y: Floats, weights: dict[str, Column]) -> Floats:
        """Return how far inside the prediction band each reading is; negative if it is outside."""
        band = self._points(offsets, **weights).band(self._level, self._weighting)
        return np.minimum(y - self._in_ticks(band.low), self._in_ticks(band.high) - y)

    def interval(
        self, y: Floats, roots: Floats, weights: dict[str, Column]
    ) -> tuple[Floats, Floats]:
        """Return the first and last offsets whose band holds each reading, even past the range."""
        grid = self._inside
        by_reading = {role: column.viewed(lambda a: a[:, None]) for role, column in weights.items()}
        holds = self._slack(grid, y[:, None], by_reading) >= 0
        is_valid = ~np.isnan(roots + self._slack(roots, y, weights))
        low = np.fmin(np.where(holds, grid, np.inf).min(axis=1), roots)
        high = np.fmax(np.where(holds, grid, -np.inf).max(axis=1), roots)

        def find_end(inner: Floats, next_index: Array, side: int) -> Floats:
            """Search from the outermost offset that holds, towards the grid's next point."""
            is_open = (next_index < 0) | (next_index >= len(grid))
            inner = np.where(is_valid, inner, np.nan)
            outer = np.where(is_open, inner, grid.take(next_index, mode="clip"))
            end = _root_between(lambda offsets: self._slack(offsets, y, weights), inner, outer)
            is_open = is_open & is_valid
            if not is_open.any():
                return end
            step = np.where(is_open, side * 1e-9 * self._width, np.nan)
            further = first_root_from(lambda extra: self._slack(inner + extra, y, weights), step)
            return np.where(is_open, inner + further, end)

        before, after = np.searchsorted(grid, low) - 1, np.searchsorted(grid, high, "right")
        return find_end(low, before, -1), find_end(high, after, 1)


def _report_failures(
    search: _Search, readings: Floats, root_counts: Array, shape: tuple[int, ...]
) -> None:
    """Warn of readings in an array that have no root or several. A single such reading raises."""

    def as_text(offsets: ArrayLike, separator: str) -> str:
        return separator.join(
            format_number(scalar_or_array(x)) for x in search.x_at(np.asarray(offsets))
        )

    span = f"for x from {as_text(search.grid[[0, -1]], ' to ')}"
    narrow, widen = "choose a branch with within=(low, high)", "to look further, pass within="
    if shape:
        for count, what in (
            ((root_counts > 1).sum(), f"is not unique {span}, and so NaN; {narrow}"),
            (
                (root_counts == 0).sum(),
                f"is NaN, since the fit does not reach them {span}; {widen}",
            ),
        ):
            if count:
                warn(f"the x of {count:,} of {root_counts.size:,} readings {what}")
    elif root_counts[0] == 0:
        raise FitError(f"the fit does not reach this y {span}; {widen}")
    elif root_counts[0] > 1:
        steps = np.flatnonzero(search.crossings(readings))[:6]
        roots = as_text(search.solve(readings.repeat(len(steps)), steps), " and ")
        raise FitError(f"x is not unique: the fit has this y at {roots}; {narrow}")


# Vectorised root finders. Each finds where every element of a function stops being positive.


@np.errstate(all="ignore")
def _root_between(function: Callable[[Floats], Floats], inner: Floats, outer: Floats) -> Floats:
    """Return roots by the Illinois method.

    The function must be positive at `inner`, and negative or NaN at `outer`.
    """
    at_inner, at_outer, was_inside = function(inner), function(outer), None
    finest = 1e-17 * abs(outer - inner)
    for _ in range(_MOST_ROOT_STEPS):
        share = at_inner / (at_inner - at_outer)
        share = np.where(at_inner > 0, np.where((share > 0) & (share <= 1), share, 0.5), 0)
        guess = inner + share * (outer - inner)
        is_open = (guess != inner) & (guess != outer) & (abs(outer - inner) > finest)
        if not is_open.any():
            break
        at_guess = function(guess)
        is_inside = at_guess >= 0
        # The value at an end that is kept twice in a row is halved, or it would be kept for ever.
        factor = np.where(is_open & (is_inside == was_inside), 0.5, 1)
        moves_inner, moves_outer = is_open & is_inside, is_open & ~is_inside
        inner, at_inner = np.where(moves_inner, (guess, at_guess), (inner, factor * at_inner))
        outer, at_outer = np.where(moves_outer, (guess, at_guess), (outer, factor * at_outer))
        was_inside = is_inside
    return guess


@np.errstate(all="ignore")
def first_root_from(function: Callable[[Floats], Floats], step: Floats) -> Floats:
    """Return the first root that doubling steps from 0 pass, or an infinity if they pass none."""
    inner, outer = 0 * step, np.asarray(step)
    for _ in range(_MOST_DOUBLINGS):
        is_inside = (function(outer) > 0) & (outer != 0)
        if not is_inside.any():
            break
        inner, outer = np.where(is_inside, (outer, 2 * outer), (inner, outer))
    root = _root_between(function, inner, np.where(is_inside, inner, outer))
    return np.where(is_inside, outer * np.inf, root)
