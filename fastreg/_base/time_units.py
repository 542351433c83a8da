"""Time units: what a stored tick is worth, and what a slope is reported per."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Every length is a whole number of attoseconds, NumPy's smallest unit.
_SECOND = 10**18
_DAY = 86_400 * _SECOND
_YEAR = _DAY * 36_525 // 100

INFINITE_TICKS = 2**63 - 1  # with either sign, how databases store an infinite time

PER = {
    "nanosecond": 10**9,
    "microsecond": 10**12,
    "millisecond": 10**15,
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": 3_600 * _SECOND,
    "day": _DAY,
    "week": 7 * _DAY,
    "year": _YEAR,
}
_TICKS = {
    "as": 1,
    "fs": 10**3,
    "ps": 10**6,
    **dict(zip(["ns", "us", "ms", "s", "m", "h", "D", "W", "Y"], PER.values(), strict=True)),
    "M": _YEAR // 12,
}


class Clock(NamedTuple):
    """How a time column counts."""

    is_date: bool
    tick: int  # attoseconds

    @property
    def noun(self) -> str:
        return "dates" if self.is_date else "durations"

    def ticks_per(self, per: str) -> tuple[float, float]:
        """Ticks in one `per`, as a double-double."""
        hi = PER[per] / self.tick
        top, bottom = hi.as_integer_ratio()
        return hi, (PER[per] * bottom - top * self.tick) / (self.tick * bottom)

    def times(self, hi: Any, lo: Any) -> NDArray[Any]:
        """hi + lo ticks as NumPy times, to the microsecond or finer; NaT if they do not fit."""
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
        return np.where(fits, ticks, np.iinfo(np.int64).min).view(dtype)


def is_infinite(times: NDArray[Any]) -> Any:
    return abs(times.astype(np.int64)) == INFINITE_TICKS


def in_one_unit(arrays: Sequence[NDArray[Any]], name: str) -> list[NDArray[Any]]:
    """The finest of their units."""
    common = np.result_type(*{array.dtype for array in arrays})

    def converted(array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype == common:
            return array
        with suppress(OverflowError):
            finer = array.astype(common)
            if np.array_equal(finer.astype(array.dtype), array, equal_nan=True):
                return finer
        raise ValueError(f"{name} mixes units, and some times are beyond what {common} can hold")

    return list(map(converted, arrays))


def months_per_tick(dtype: np.dtype[Any]) -> int:
    """Not 0 for dates stored as months or years, whose ticks differ in length."""
    if dtype.kind != "M":
        return 0
    unit, count = np.datetime_data(dtype)
    return {"M": count, "Y": 12 * count}.get(unit, 0)


def clock_of(dtype: np.dtype[Any]) -> Clock:
    unit, count = np.datetime_data(dtype)
    return Clock(dtype.kind == "M", _DAY if months_per_tick(dtype) else _TICKS[unit] * count)
