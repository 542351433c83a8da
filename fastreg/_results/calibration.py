"""Calibration of a curve or a polynomial, which must be searched for each reading."""

from typing import Any

import numpy as np

from .._base.errors import FitError, warn
from .._input.broadcasting import broadcast_together
from .._input.column import Column
from .._input.door import as_column
from .._input.placement import Placed, as_they_lie
from .._input.variables import Floats, Span, plain
from .._present.report import number
from .inference import Calibration
from .roots import root_between
from .weighting import Weighting

_PLACES = 513
_ZOOMS, _MOST_TURNS = 5, 64
_READINGS_AT_ONCE = 4096


class _Search:
    """A place is a distance from the start of the range, in ticks of x."""

    def __init__(self, fit: Any, span: Span, level: float, weighting: Weighting) -> None:
        self._fit, self._level, self._weighting = fit, level, weighting
        self._start, (high, high_lo) = span
        self.width = (high - self._start[0]) + (high_lo - self._start[1])
        self._end = span[1]
        self.places = self._around_turns(self._first_places())
        self.heights = self._heights(self.places)
        middles = self._heights(self.places[:-1] / 2 + self.places[1:] / 2)
        low, high = np.sort([self.heights[:-1], self.heights[1:]], axis=0)
        is_pole = abs(middles - (low / 2 + high / 2)) > (high - low) / 2 + 1e-9 * abs(middles)
        self._is_whole = np.isfinite(low + high) & ~is_pole  # each step from a place to the next

    def x_at(self, places: Any) -> Any:
        """The range's last place is its very end."""
        is_end = places == self.width
        hi, lo = (np.where(is_end, *pair) for pair in zip(self._end, self._start, strict=True))
        return self._fit._context.x.value(hi, lo + np.where(is_end, 0, places))

    def _at(self, places: Any, **others: Column) -> Placed:
        x = self._fit._in_domain(self.x_at(places))
        return as_they_lie(x=as_column(x, "x"), **others)

    def ticks(self, y: Any) -> Any:
        return np.add(*self._fit._context.y.exact(as_column(y, "y")))

    def _heights(self, places: Any) -> Any:
        return self.ticks(self._fit._heights(self._at(places)))

    def _first_places(self) -> Floats:
        """Even, and also even in the logarithm, as a dilution series is."""
        places, low = np.linspace(0, self.width, _PLACES), self._start[0]
        if 0 < 10 * low < self.width:
            places = np.union1d(places, np.geomspace(low, self._end[0], _PLACES)[1:-1] - low)
        return places

    def _around_turns(self, places: Floats) -> Floats:
        """So that a reading just below a peak is seen on both its sides."""
        for _ in range(_ZOOMS):
            rises = np.sign(np.diff(self._heights(places)))
            turns = np.flatnonzero(rises[:-1] * rises[1:] < 0)[:_MOST_TURNS]
            places = np.union1d(places, np.linspace(places[turns], places[turns + 2], 17))
        return places

    def crossings(self, y: Floats) -> Any:
        """For each reading, whether each step holds it. Only the last step has its own end."""
        first, second, y = self.heights[:-1], self.heights[1:], y[:, None]
        found = ((first < y) != (second < y)) & (second != y) | (first == y)
        found[:, -1:] |= second[-1] == y
        return found & self._is_whole

    def solved(self, y: Floats, steps: Any) -> Any:
        sign = np.sign(self.heights[steps] - y)
        ends = self.places[steps], self.places[steps + 1]
        return root_between(lambda at: sign * (self._heights(at) - y), *ends)

    def _slack(self, places: Any, y: Floats, weights: dict[str, Column]) -> Any:
        """How far each reading is within the prediction band."""
        band = self._fit._band(self._at(places, **weights), self._level, self._weighting)
        return np.minimum(y - self.ticks(band.low), self.ticks(band.high) - y)

    def ends(self, y: Floats, found: Floats, weights: dict[str, Column]) -> tuple[Any, Any]:
        """The first and last places whose band holds each reading; infinite at the range's ends."""
        beside = {role: column.viewed(lambda a: a[:, None]) for role, column in weights.items()}
        places, holds = self.places, self._slack(self.places, y[:, None], beside) >= 0
        is_known = ~np.isnan(found + self._slack(found, y, weights))
        low = np.fmin(np.where(holds, places, np.inf).min(axis=1), found)
        high = np.fmax(np.where(holds, places, -np.inf).max(axis=1), found)

        def end(inner: Any, beyond: Any, side: int) -> Any:
            is_open = (beyond < 0) | (beyond >= len(places))
            inner = np.where(is_known, inner, np.nan)
            outer = np.where(is_open, inner, places.take(beyond, mode="clip"))
            root = root_between(lambda at: self._slack(at, y, weights), inner, outer)
            return np.where(is_open & is_known, side * np.inf, root)

        before, after = np.searchsorted(places, low) - 1, np.searchsorted(places, high, "right")
        return end(low, before, -1), end(high, after, 1)


def _span(fit: Any, within: Any) -> Span:
    if within is None:
        if (span := fit._x_range())[1][0] == np.inf:
            raise ValueError("one of many fits keeps no range of x; pass within=(low, high)")
        return span  # type: ignore[no-any-return]
    hi, lo = np.broadcast_arrays(*fit._context.x.exact(as_column(within, "within")))
    if hi.shape != (2,) or not 0 < np.diff(hi) + np.diff(lo) < np.inf:
        raise ValueError(f"within must be two values of x, (low, high), not {within!r}")
    return list(zip(hi, lo, strict=True))


@np.errstate(all="ignore")
def searched(fit: Any, new: Placed, level: float, weighting: Weighting, within: Any) -> Calibration:
    fit._require_one("calibrate, of curves and polynomials,")
    if fit._fit_status:
        raise FitError(f"there is no fit to calibrate with: its status is {fit.status.name}")
    search = _Search(fit, _span(fit, within), level, weighting)
    given = dict(zip(new.columns, broadcast_together(new.columns.values()), strict=True))
    shape = given["y"].values.shape
    given = {role: column.viewed(np.ravel) for role, column in given.items()}
    readings = search.ticks(given.pop("y"))
    places, counts = np.empty((3, readings.size)), np.empty(readings.size, int)
    for start in range(0, readings.size or 1, _READINGS_AT_ONCE):
        part = slice(start, start + _READINGS_AT_ONCE)
        y, steps = readings[part], search.crossings(readings[part])
        counts[part] = steps.sum(axis=1)
        found = np.where(counts[part] == 1, search.solved(y, steps.argmax(axis=1)), np.nan)
        weights = {role: c.sliced(part.start, part.stop) for role, c in given.items()}
        places[:, part] = found, *search.ends(y, found, weights)
    _report(search, readings, np.where(np.isnan(readings), 1, counts), shape)
    places = places.reshape(3, *shape)
    bounded = plain(np.isfinite(places[1:]).all(axis=0))
    return Calibration._make([*map(search.x_at, places), bounded])


def _report(search: _Search, readings: Floats, counts: Any, shape: tuple[int, ...]) -> None:
    def shown(places: Any, joint: str) -> str:
        return joint.join(number(plain(x)) for x in search.x_at(np.asarray(places)))

    span = f"for x from {shown([0, search.width], ' to ')}"
    narrow, widen = "choose a branch with within=(low, high)", "to extrapolate, pass within="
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
