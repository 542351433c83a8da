"""Reads `window=` and `halflife=`, which say how far back each row's fit reaches."""

import datetime as dt
import math
import re
from fractions import Fraction
from functools import lru_cache
from numbers import Rational, Real
from typing import Any, NamedTuple

import numpy as np

from .._base.options import as_integer
from .._base.time_units import PER, clock_of

_LONGEST = 2**60  # no array is this long, so every longer window behaves alike
_SPELLINGS = {
    "nanosecond": "ns",
    "microsecond": "us µs",
    "millisecond": "ms",
    "second": "s S sec secs",
    "minute": "min mins T",
    "hour": "h H hr hrs",
    "day": "D d",
    "week": "W w",
}
_UNITS = {
    spelling: PER[unit]
    for unit, short in _SPELLINGS.items()
    for spelling in (*short.split(), unit, f"{unit}s")
}
_CALENDAR = re.compile(r"[BS]?[MQYA][ES]?|mo|q|y|(month|quarter|year)s?")


class Span(NamedTuple):
    """The exact length of a window or a half-life, in rows, in the units of `on`, or in time."""

    argument: str  # "window" or "halflife"
    size: Fraction
    is_time: bool  # the size is then in attoseconds

    def __repr__(self) -> str:
        if not self.is_time:
            return f"{float(self.size):.15g}"
        whole = (unit for unit in reversed(_SPELLINGS) if self.size % PER[unit] == 0)
        unit = next(whole, "nanosecond")
        return repr(f"{float(self.size / PER[unit]):.15g}{_SPELLINGS[unit].split()[0]}")


class Window(NamedTuple):
    """The rows that each row's fit uses: a rolling, an expanding or a decaying window."""

    span: Span | None  # None for an expanding window
    fewest_rows: int = 0  # min_periods
    on: Any = None  # as it was given, until `with_times` has read it

    @property
    def decays(self) -> bool:
        """Whether every row so far is used, with a weight that halves over each span."""
        return self.span is not None and self.span.argument == "halflife"

    @property
    def is_timed(self) -> bool:
        """Whether it is measured along times or other numbers, and not by counting rows."""
        return self.on is not None or (self.span is not None and self.span.is_time)

    @property
    def rows(self) -> int:
        """The number of rows in a full window, or 0 if that varies."""
        span = self.span
        if span is None or span.is_time or self.on is not None or self.decays:
            return 0
        return min(span.size.numerator // span.size.denominator, _LONGEST)


def as_window(window: Any, halflife: Any, on: Any, min_periods: Any) -> Window:
    """Check these arguments, of which at least one was given, and return their window."""
    if type(window) is int and halflife is None and on is None and min_periods is None:
        return _window_of_rows(window)
    if window is None and halflife is None:
        raise ValueError(f"{'min_periods' if on is None else 'on'} needs window= or halflife=")
    if window is not None and halflife is not None:
        raise ValueError(
            "pass window or halflife, not both: with halflife, every row so far has a weight"
        )
    if halflife is not None:
        span = as_span("halflife", halflife)
    elif isinstance(window, str) and window == "expanding":
        span = None
    elif on is None and isinstance(window, Real) and not isinstance(window, np.timedelta64):
        span = _span_of_rows(window)
    else:
        span = as_span("window", window)
    rows = Window(span, 0, on).rows
    fewest = rows if min_periods is None else as_integer("min_periods", min_periods)
    if fewest < 0 or 0 < rows < fewest:
        most = f"window ({rows})" if rows else "the number of rows"
        raise ValueError(f"min_periods must be between 0 and {most}, not {fewest}")
    return Window(span, min(fewest, _LONGEST), on)


@lru_cache(64)
def _window_of_rows(rows: int) -> Window:
    return Window(_span_of_rows(rows), min(rows, _LONGEST))


def _span_of_rows(window: object) -> Span:
    if not isinstance(window, int | np.integer):
        raise TypeError(
            f"window must be an integer, not {window!r}; for a span of numbers, pass on= too"
        )
    if (rows := as_integer("window", window)) < 2:
        raise ValueError(f'window must be at least 2 rows, or "expanding", not {rows}')
    return Span("window", Fraction(rows), False)


def as_span(argument: str, value: Any) -> Span:
    """Return a positive number, a duration or text such as "30D" as an exact span."""
    is_time = not isinstance(value, Real) or isinstance(value, np.timedelta64 | bool)
    size: Fraction | float
    if is_time:
        size = _attoseconds(argument, value)
    elif isinstance(value, Rational):
        size = Fraction(int(value.numerator), int(value.denominator))
    else:
        size = float(value)
    if not 0 < size < math.inf:
        raise ValueError(f"{argument} must be positive and finite, not {value!r}")
    return Span(argument, Fraction(size), is_time)


def _attoseconds(argument: str, value: Any) -> Fraction:
    """Return the length of a timedelta, a pandas offset, or text such as "30D"."""
    text = value if isinstance(value, str) else getattr(value, "freqstr", "")  # a pandas offset's
    if isinstance(value, dt.timedelta) and not hasattr(value, "asm8"):
        return Fraction(value // dt.timedelta(microseconds=1) * PER["microsecond"])
    if isinstance(ticks := getattr(value, "asm8", value), np.timedelta64):
        if (unit := np.datetime_data(ticks.dtype)[0]) not in ("M", "Y", "generic"):
            return Fraction(int(ticks.astype(np.int64)) * clock_of(ticks.dtype).tick)
        text = unit
    found = re.fullmatch(r"\s*(-?\d+\.?\d*|\.\d+)?\s*([^\W\d]+)(-[A-Z]{3})?\s*", text)
    number, unit, suffix = found.groups() if found else ("", "", "")
    if unit in _UNITS and not suffix:  # a suffix, as in "W-MON", ties it to the calendar
        return Fraction(number or 1) * _UNITS[unit]
    if _CALENDAR.fullmatch(unit) or re.search("months|years", text):
        raise ValueError(
            f"{argument} is {value!r}, but months and years have no fixed length; give days, as "
            'in "30D" or "365D"'
        )
    if unit == "m":
        raise ValueError(f'{argument} is {value!r}, which may be minutes or months; write "min"')
    raise (ValueError if isinstance(value, str) else TypeError)(
        f"{argument} must be a number, a timedelta, or a number and one of the units "
        f'ns, us, ms, s, min, h, D and W, as in "30D"; not {value!r}'
    )
