"""What a result remembers of x and y, and how it reads new values of them."""

from collections.abc import Sequence
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._columns import Column
from ._time import Clock, months_per_tick

Floats = NDArray[np.float64]
Span = Sequence[Sequence[float]]  # the lowest and the highest value, each as (hi, lo)
Ticks = tuple[tuple[float, float], tuple[float, float]]


def has_zone(column: Column) -> bool | None:
    return None if column.zone is None or column.values.dtype.kind != "M" else bool(column.zone)


class Variable(NamedTuple):
    label: str
    clock: Clock | None = None
    has_zone: bool | None = None

    @classmethod
    def of(cls, column: Column) -> "Variable":
        return cls(column.label or column.name.partition(" ")[0], column.clock, has_zone(column))

    def state(self) -> list[Any]:
        return [
            self.label,
            self.clock and [self.clock.is_date, str(self.clock.tick)],
            self.has_zone,
        ]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Variable":
        label, clock, has_zone = state
        return cls(label, clock and Clock(bool(clock[0]), int(clock[1])), has_zone)

    def ticks_per(self, per: str) -> tuple[float, float]:
        return self.clock.ticks_per(per) if self.clock else (1.0, 0.0)

    def value(self, hi: Any, lo: Any) -> Any:
        """hi + lo ticks, as a number or as a time."""
        return plain(self.clock.times(hi, lo) if self.clock else hi + lo)

    @np.errstate(all="ignore")
    def outside(self, column: Column, span: Span, is_exact: bool = True) -> Any:
        """True where a value is below or above the span, which may have been rounded to float64."""
        (low, low_lo), (high, high_lo) = span
        hi, lo = self.exact(column)
        lo = lo * is_exact
        return plain(((hi - low) + (lo - low_lo) < 0) | ((hi - high) + (lo - high_lo) > 0))

    def exact(self, column: Column) -> tuple[Floats, Floats | float]:
        """New values as hi + lo, in the ticks that were fitted. Gaps are NaN."""
        values, clock = column.values, column.clock
        gaps = column.mask
        if clock:
            gaps = np.isnat(values) if gaps is None else gaps | np.isnat(values)
        came, needed = (c.noun if c else "numbers" for c in (clock, self.clock))
        if came != needed and not (values.size == 0 or (gaps is not None and gaps.all())):
            raise TypeError(f"{column.name} holds {came}, but the fit was made on {needed}")
        if came == "dates" and {has_zone(column), self.has_zone} == {True, False}:
            state = ["has no", "has a"]
            raise TypeError(
                f"{column.name} {state[bool(column.zone)]} time zone, but the fit's "
                f"{self.label} {state[bool(self.has_zone)]} time zone"
            )
        lo: Floats | float = 0.0
        if clock:
            if months_per_tick(values.dtype):
                values = values.astype("M8[D]")
            hi, lo = _retimed(values.astype(np.int64), clock.tick, (self.clock or clock).tick)
        elif values.dtype.kind in "iu" and values.dtype.itemsize == 8:
            hi, lo = _split(values)
        else:
            hi = values.astype(np.float64, copy=False)
        return hi if gaps is None else np.where(gaps, np.nan, hi), lo


def _split(integers: NDArray[Any]) -> tuple[Floats, Floats]:
    low_bits = integers & integers.dtype.type(2047)
    upper, lower = (integers - low_bits).astype(np.float64), low_bits.astype(np.float64)
    hi = upper + lower
    return hi, (upper - hi) + lower


def _halves(value: Any) -> tuple[Any, Any]:
    spread = value * 134217729.0
    hi = spread - (spread - value)
    return hi, value - hi


def _retimed(ticks: NDArray[np.int64], old_tick: int, new_tick: int) -> tuple[Floats, Floats]:
    """ticks * old_tick / new_tick, exactly where that is a whole number."""
    if old_tick == new_tick:
        return _split(ticks)
    common = gcd(old_tick, new_tick)
    factor, divisor = float(old_tick // common), new_tick // common
    whole, rest = np.divmod(ticks, divisor) if divisor < 2**63 else (0 * ticks, ticks)
    hi, lo = _split(whole)
    (a, b), (c, d) = _halves(hi), _halves(factor)
    product = hi * factor
    error = ((a * c - product) + a * d + b * c) + b * d
    return product, error + (lo + rest / float(divisor)) * factor


def plain(values: Any) -> Any:
    """A Python number for a single value, else the array."""
    values = np.asarray(values)
    return values if values.ndim else values[()] if values.dtype.kind in "Mm" else values.item()


class Context(NamedTuple):
    """Everything about a fit that is not a number of the core's."""

    x: Variable
    y: Variable
    per: str | None = None  # None where neither variable is a time
    weighted: bool = False
    ticks: Ticks | None = None
    library: str | None = None  # the dataframe library that the input came from

    @classmethod
    def of(
        cls, x: Variable, y: Variable, per: str | None, weighted: bool, library: str | None = None
    ) -> "Context":
        if per is None or not (x.clock or y.clock):
            return cls(x, y, None, weighted, None, library)
        return cls(x, y, per, weighted, (x.ticks_per(per), y.ticks_per(per)), library)

    @classmethod
    def of_columns(cls, columns: Sequence[Column], per: str) -> "Context":
        x, y, *weights = columns
        return cls.of(Variable.of(x), Variable.of(y), per, bool(weights), y.library or x.library)

    @property
    def y_ticks(self) -> float:
        return self.ticks[1][0] if self.ticks else 1.0

    def swapped(self) -> "Context":
        return self.of(self.y, self.x, self.per, self.weighted, self.library)

    def time_notes(self) -> list[str]:
        return [
            f"{v.label} is in {self.per}s" + " since 1970-01-01" * v.clock.is_date
            for v in (self.x, self.y)
            if v.clock
        ]

    def state(self) -> dict[str, Any]:
        variables = [self.x.state(), self.y.state()]
        return {
            "variables": variables,
            "per": self.per,
            "weighted": self.weighted,
            "library": self.library,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Context":
        x, y = map(Variable.from_state, state["variables"])
        return cls.of(x, y, state["per"], state["weighted"], state["library"])


PLAIN = Context(Variable("x"), Variable("y"))
