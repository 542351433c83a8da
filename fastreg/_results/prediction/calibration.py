"""Calibration of a curve or a polynomial, which must be searched for each reading."""

import math
from operator import itemgetter
from typing import Any

import numpy as np

from ..._base.errors import FitError, warn
from ..._data.column import Column
from ..._data.convert import as_column
from ..._data.factorize import fields_of, places_of
from ..._model.broadcasting import broadcast_together
from ..._model.variables import Floats, Span, scalar_or_array
from ..._present.report import number
from ..inference import Calibration
from .placement import Placed, as_they_lie
from .roots import first_root_from, root_between
from .weighting import Weighting

_PLACES = 513
_ZOOMS, _MOST_TURNS = 5, 64
_READINGS_AT_ONCE = 1024
_DISTANCES_BEYOND = np.geomspace(1e-6, 1e12, 200)  # from an end of the range, in its widths


def _width(span: Span) -> Any:
    start, end = span
    return (end[0] - start[0]) + (end[1] - start[1])


def _x_at(fit: Any, span: Span, places: Any) -> Any:
    """The range's last place is its very end."""
    start, end = span
    is_end = places == _width(span)
    hi, lo = (np.where(is_end, *pair) for pair in zip(end, start, strict=True))
    return fit._context.x.value(hi, lo + np.where(is_end, 0, places))


class _Search:
    """A place is a distance from the start of the range, in ticks of x."""

    def __init__(
        self, fit: Any, span: Span, level: float, weighting: Weighting, goes_on: bool = False
    ) -> None:
        """If it `goes_on`, the curve is followed past each end for as long as it is monotonic."""
        self._fit, self._level, self._weighting = fit, level, weighting
        self._span, self.width = span, _width(span)
        self._inside = self.places = self._around_turns(self._first_places())
        if goes_on:
            before, after = self._beyond(self._inside[1::-1]), self._beyond(self._inside[-2:])
            self.places = np.r_[before[::-1], self._inside, after]
        self._is_inside = (self.places[:-1] >= 0) & (self.places[1:] <= self.width)
        self.heights = self._heights(self.places)
        middles = self._heights(self.places[:-1] / 2 + self.places[1:] / 2)
        low, high = np.sort([self.heights[:-1], self.heights[1:]], axis=0)
        is_pole = abs(middles - (low / 2 + high / 2)) > (high - low) / 2 + 1e-9 * abs(middles)
        self._is_whole = np.isfinite(low + high) & ~is_pole  # each step from a place to the next

    def x_at(self, places: Any) -> Any:
        return _x_at(self._fit, self._span, places)

    def _at(self, places: Any, **others: Column) -> Placed:
        x = self._fit._in_domain(self.x_at(places))
        return as_they_lie(x=as_column(x, "x"), **others)

    def ticks(self, y: Any) -> Any:
        return self._fit._context.y.in_ticks(as_column(y, "y"))

    def _heights(self, places: Any) -> Any:
        return self.ticks(self._fit._heights(self._at(places)))

    def _first_places(self) -> Any:
        """Even over the range and over the fit's own; and in the logarithm, as dilutions are."""
        ((start, _), (end, _)), fitted = self._span, [hi for hi, _ in self._fit._x_range()]
        sizes = np.geomspace(1e-12, 1, _PLACES) * max(abs(start), abs(end))
        others = np.r_[sizes, -sizes, np.linspace(*fitted, _PLACES)] - start  # type: ignore[call-overload]
        inside = others[(others > 0) & (others < self.width)]
        places = np.union1d(np.linspace(0, self.width, _PLACES), inside)
        # Heights at places that differ only by rounding need not be in order.
        is_apart = np.diff(places) > 1e-6 * np.minimum(abs(places[1:] + start), self.width)
        return np.r_[0, places[1:][is_apart][:-1], self.width]

    def _around_turns(self, places: Floats) -> Floats:
        """So that a reading near a peak, or near the edge of the domain, is not passed over."""
        for _ in range(_ZOOMS):
            rises = np.sign(np.diff(self._heights(places)))
            is_edge = np.isnan(rises[:-1]) != np.isnan(rises[1:])
            turns = np.flatnonzero((rises[:-1] * rises[1:] < 0) | is_edge)[:_MOST_TURNS]
            closer = np.linspace(places[turns], places[turns + 2], 19)[1:-1]
            places = np.union1d(places, np.delete(closer, 8, axis=0))  # the middle may be there
        return places

    def _beyond(self, last_step: Floats) -> Floats:
        """Return places that continue a step out of the range, until the curve turns or ends."""
        inner, end = last_step
        side, rise = np.sign(end - inner), np.sign(np.diff(self._heights(last_step)))
        outer = np.r_[end, end + side * self.width * _DISTANCES_BEYOND]
        outer = self._around_turns(np.sort(outer))[:: int(side)]
        continues = np.sign(np.diff(self._heights(outer))) == rise
        found: Floats = outer[1:][np.logical_and.accumulate(continues & (rise != 0))]
        return found

    def crossings(self, y: Floats) -> Any:
        """Return, for each reading, which steps hold it. Any within the range come first."""
        first, second, y = self.heights[:-1], self.heights[1:], y[:, None]
        found = ((first < y) != (second < y)) & (second != y) | (first == y)
        found |= (second == y) & (self.places[1:] == self.width)  # no step within starts there
        found &= self._is_whole
        inside = found & self._is_inside
        return np.where(inside.any(axis=1, keepdims=True), inside, found)

    def solved(self, y: Floats, steps: Any) -> Any:
        sign = np.sign(self.heights[steps] - y)
        ends = self.places[steps], self.places[steps + 1]
        return root_between(lambda at: sign * (self._heights(at) - y), *ends)

    def _slack(self, places: Any, y: Floats, weights: dict[str, Column]) -> Any:
        """How far each reading is within the prediction band."""
        band = self._fit._band(self._at(places, **weights), self._level, self._weighting)
        return np.minimum(y - self.ticks(band.low), self.ticks(band.high) - y)

    def ends(self, y: Floats, found: Floats, weights: dict[str, Column]) -> tuple[Any, Any]:
        """The first and last places whose band holds each reading, past the range if need be."""
        beside = {role: column.viewed(lambda a: a[:, None]) for role, column in weights.items()}
        places, holds = self._inside, self._slack(self._inside, y[:, None], beside) >= 0
        is_known = ~np.isnan(found + self._slack(found, y, weights))
        low = np.fmin(np.where(holds, places, np.inf).min(axis=1), found)
        high = np.fmax(np.where(holds, places, -np.inf).max(axis=1), found)

        def end(inner: Any, beyond: Any, side: int) -> Any:
            is_open = (beyond < 0) | (beyond >= len(places))
            inner = np.where(is_known, inner, np.nan)
            outer = np.where(is_open, inner, places.take(beyond, mode="clip"))
            root = root_between(lambda at: self._slack(at, y, weights), inner, outer)
            if not (is_open := is_open & is_known).any():
                return root
            step = np.where(is_open, side * 1e-9 * self.width, np.nan)
            further = first_root_from(lambda at: self._slack(inner + at, y, weights), step)
            return np.where(is_open, inner + further, root)

        before, after = np.searchsorted(places, low) - 1, np.searchsorted(places, high, "right")
        return end(low, before, -1), end(high, after, 1)


def _span(fit: Any, within: Any) -> Span:
    if within is None:
        if (span := fit._x_range())[1][0] == np.inf:
            raise ValueError("many fits keep no range of x; pass within=(low, high)")
        return span  # type: ignore[no-any-return]
    hi, lo = np.broadcast_arrays(*fit._context.x.exact(as_column(within, "within")))
    if hi.shape != (2,) or not 0 < np.diff(hi) + np.diff(lo) < np.inf:
        raise ValueError(f"within must be two values of x, (low, high), not {within!r}")
    return list(zip(hi, lo, strict=True))


@np.errstate(all="ignore")
def searched(fit: Any, new: Placed, level: float, weighting: Weighting, within: Any) -> Calibration:
    if not fit.shape and fit._fit_status:
        raise FitError(f"there is no fit to calibrate with: its status is {fit.status.name}")
    span = _span(fit, within)
    *columns, owners = broadcast_together([*new.columns.values(), _owners(fit, new)])
    given = {role: c.viewed(np.ravel) for role, c in zip(new.columns, columns, strict=True)}
    shape, owners = owners.values.shape, owners.values.ravel()
    readings = fit._context.y.in_ticks(given.pop("y"))
    places, counts = np.full((3, readings.size), np.nan), np.ones(readings.size, int)
    order = np.argsort(owners, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if order.size else ():
        one = fit._entries(np.unravel_index(owners[rows[0]], fit.shape)) if fit.shape else fit
        if one._fit_status:
            continue
        search = _Search(one, span, level, weighting, within is None)
        for part in np.array_split(rows, len(rows) // _READINGS_AT_ONCE + 1):
            y, steps = readings[part], search.crossings(readings[part])
            counts[part] = np.where(np.isnan(y), 1, reached := steps.sum(axis=1))
            found = np.where(reached == 1, search.solved(y, steps.argmax(axis=1)), np.nan)
            weights = {role: c.viewed(itemgetter(part)) for role, c in given.items()}
            places[:, part] = found, *search.ends(y, found, weights)
    if (counts != 1).any():
        _report(search, readings, counts, shape)
    places = places.reshape(3, *shape)
    bounded = scalar_or_array(np.isfinite(places[1:]).all(axis=0))
    return Calibration._make([*(_x_at(fit, span, own) for own in places), bounded])


def _owners(fit: Any, new: Placed) -> Column:
    """The place of each reading's fit. Rows that have one key share one."""
    places, keys = np.arange(math.prod(fit.shape)), fit._layout().keys
    if keys is not None and keys.shape == fit.shape:
        places = places_of(fields_of(keys.ravel()), keys.ravel()) if keys.size else places
    places = places.reshape(fit.shape)
    return Column("fits", new.view(places) if fit.shape else places)


def _report(search: _Search, readings: Floats, counts: Any, shape: tuple[int, ...]) -> None:
    def shown(places: Any, joint: str) -> str:
        return joint.join(number(scalar_or_array(x)) for x in search.x_at(np.asarray(places)))

    span = f"for x from {shown(search.places[[0, -1]], ' to ')}"
    narrow, widen = "choose a branch with within=(low, high)", "to look further, pass within="
    if shape:
        for count, what in (
            ((counts > 1).sum(), f"is not unique {span}, and so NaN; {narrow}"),
            ((counts == 0).sum(), f"is NaN, since the fit does not reach them {span}; {widen}"),
        ):
            if count:
                warn(f"the x of {count:,} of {counts.size:,} readings {what}")
    elif counts[0] == 0:
        raise FitError(f"the fit does not reach this y {span}; {widen}")
    elif counts[0] > 1:
        steps = np.flatnonzero(search.crossings(readings))[:6]
        found = shown(search.solved(readings.repeat(len(steps)), steps), " and ")
        raise FitError(f"x is not unique: the fit has this y at {found}; {narrow}")
