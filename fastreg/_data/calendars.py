"""Times that NumPy has no type for: cftime's dates, pandas' periods and times of day."""

import datetime as dt
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import require
from .._base.time_units import CALENDAR_DAYS, CF_TICKS


def family(kind: type) -> str | None:
    if issubclass(kind, dt.time):
        return "times of day"
    if issubclass(kind, getattr(sys.modules.get("cftime"), "datetime", ())):
        return "cftime dates"
    return "periods" if issubclass(kind, getattr(sys.modules.get("pandas"), "Period", ())) else None


def as_numpy_times(values: list[Any], name: str) -> tuple[NDArray[Any], str | None]:
    """Of one family. The calendar is None if they are real times."""
    if family(type(values[0])) == "cftime dates":
        return _of_cftime(values, name)
    if family(type(values[0])) == "times of day":
        return _since_midnight(values, name), None
    if len({period.freqstr for period in values}) > 1:
        raise TypeError(f"{name} mixes periods of different lengths")
    return starts_of(sys.modules["pandas"].array(values)), None


def starts_of(periods: Any) -> NDArray[Any]:
    """Of a PeriodArray. Days reach further back than pandas' timestamps may."""
    if periods.freq.rule_code in ("h", "min", "s", "ms", "us", "ns"):
        return np.asarray(periods.to_timestamp())
    return np.asarray(periods.asfreq("D", "start").asi8).view("M8[D]")


def _of_cftime(dates: list[Any], name: str) -> tuple[NDArray[Any], str | None]:
    calendar, *others = sorted({date.calendar for date in dates})
    if others:
        raise TypeError(f"{name} mixes the calendars {calendar!r} and {others[0]!r}")
    ticks = require("cftime", "its dates").date2num(dates, CF_TICKS, calendar)
    times = np.asarray(ticks, np.int64).view("M8[us]")
    return times, calendar if calendar in CALENDAR_DAYS else None


def _since_midnight(times: list[dt.time], name: str) -> NDArray[Any]:
    if any(time.tzinfo for time in times):
        raise TypeError(f"{name} holds times of day with a time zone; give them dates, or drop it")
    ticks = [((t.hour * 60 + t.minute) * 60 + t.second) * 10**6 + t.microsecond for t in times]
    return np.array(ticks, "m8[us]")
