"""Defines units of time: the ticks in which times are stored, and those that slopes are per."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .extras import require

# Every length is a whole number of attoseconds, NumPy's smallest unit.
_SECOND = 10**18
_DAY = 86_400 * _SECOND
_YEAR = _DAY * 36_525 // 100

INFINITE_TICKS = 2**63 - 1  # Databases store an infinite time as this, with either sign.

# The days in a year of each calendar that climate models use.
CALENDAR_DAYS = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
CF_TICKS = "microseconds since 1970-01-01"

_FIXED = {
    "nanosecond": 10**9,
    "microsecond": 10**12,
    "millisecond": 10**15,
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": 3_600 * _SECOND,
    "day": _DAY,
    "week": 7 * _DAY,
}
_MONTHS = {"month": 1, "year": 12, "decade": 120, "century": 1200}
PER = _FIXED | {name: _YEAR * months // 12 for name, months in _MONTHS.items()}
_TICKS = {
    "as": 1,
    "fs": 10**3,
    "ps": 10**6,
    **dict(zip(["ns", "us", "ms", "s", "m", "h", "D", "W"], _FIXED.values(), strict=True)),
    "M": PER["month"],
    "Y": _YEAR,
}


def plural(per: str | None) -> str:
    """Return the plural of a unit of time."""
    return "centuries" if per == "century" else f"{per}s"


class Clock(NamedTuple):
    """The way in which a column of times counts: dates or durations, in ticks of some length."""

    is_date: bool
    tick: int  # attoseconds
    calendar: str | None = None  # one of CALENDAR_DAYS; dates then count from its own 1970

    @property
    def noun(self) -> str:
        """The words for these times in an error message."""
        if self.calendar:
            return f"dates of the {self.calendar} calendar"
        return "dates" if self.is_date else "durations"

    def length(self, per: str) -> int:
        """Return the length of one `per` in attoseconds, in this clock's calendar."""
        if self.calendar and per in _MONTHS:
            return int(4 * CALENDAR_DAYS[self.calendar]) * _DAY * _MONTHS[per] // 48
        return PER[per]

    def ticks_per(self, per: str) -> tuple[float, float]:
        """Return the ticks in one `per`, as the high and low parts of a double-double."""
        length = self.length(per)
        hi = length / self.tick
        top, bottom = hi.as_integer_ratio()
        return hi, (length * bottom - top * self.tick) / (self.tick * bottom)

    def times(
        self, hi: float | NDArray[np.float64], lo: float | NDArray[np.float64]
    ) -> NDArray[Any]:
        """Return hi + lo ticks as times, to the microsecond or finer, or NaT on overflow."""
        unit = next(u for u in ("us", "ns", "ps", "fs", "as") if self.tick >= _TICKS[u])
        factor = self.tick / _TICKS[unit]
        with np.errstate(invalid="ignore", over="ignore"):
            whole, rest = np.rint(hi * factor), lo * factor
            rest = np.rint(rest + (hi * factor - whole))
            fits = (abs(whole + rest) < 9.2e18) & (abs(whole) < 9.2e18)
            # The parts may each wrap around; their sum is then still right.
            upper = np.trunc(rest / 2).astype(np.int64)
            ticks = whole.astype(np.int64) + upper + (rest - upper).astype(np.int64)
        dtype = f"{'M' if self.is_date else 'm'}8[{unit}]"
        return self.as_given(np.where(fits, ticks, np.iinfo(np.int64).min).view(dtype))

    def as_given(self, times: NDArray[Any]) -> NDArray[Any]:
        """Return times in the caller's type: for another calendar, cftime's dates or None."""
        if not self.calendar:
            return times
        dates, is_known = np.full(times.shape, None), ~np.isnat(times)
        if is_known.any():
            cftime = require("cftime", self.noun)
            dates[is_known] = cftime.num2date(times[is_known].astype("i8"), CF_TICKS, self.calendar)
        return dates


def is_infinite(times: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which times are a database's infinity, of either sign."""
    flags: NDArray[np.bool_] = abs(times.astype(np.int64)) == INFINITE_TICKS
    return flags


def to_common_unit(arrays: Sequence[NDArray[Any]], name: str) -> list[NDArray[Any]]:
    """Return arrays of times in the finest of their units, or raise if some would overflow."""
    common = np.result_type(*{array.dtype for array in arrays})

    def convert(array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype == common:
            return array
        with suppress(OverflowError):
            finer = array.astype(common)
            if np.array_equal(finer.astype(array.dtype), array, equal_nan=True):
                return finer
        raise ValueError(f"{name} mixes units, and some times are beyond what {common} can hold")

    return list(map(convert, arrays))


def months_per_tick(dtype: np.dtype[Any]) -> int:
    """Return the months in a tick of dates stored as months or years, and 0 for other dtypes."""
    if dtype.kind != "M":
        return 0
    unit, count = np.datetime_data(dtype)
    return {"M": count, "Y": 12 * count}.get(unit, 0)


def clock_of(dtype: np.dtype[Any], calendar: str | None = None) -> Clock:
    """Return the clock of a datetime64 or timedelta64 dtype. Months and years count in days."""
    unit, count = np.datetime_data(dtype)
    tick = _DAY if months_per_tick(dtype) else _TICKS[unit] * count
    return Clock(dtype.kind == "M", tick, calendar)
