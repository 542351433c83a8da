"""What a result remembers of x and y, and how it reads new values of them."""

from collections.abc import Sequence
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.time_units import Clock, is_infinite, months_per_tick, plural
from .._base.wide import split, two_product, unsplit
from .._data.column import Column, in_unit
from .remembered import NOTHING, Remembered

UNRECORDED = "?"  # the physical unit of what format 1 saved, which agrees with any

Floats = NDArray[np.float64]
Span = Sequence[Sequence[float]]  # the lowest and the highest value, each as (hi, lo)
Ticks = tuple[tuple[float, float], tuple[float, float]]

UNKNOWN_SPAN: Span = [(-np.inf, 0.0), (np.inf, 0.0)]


def known_span(span: Span) -> Span:
    if span[1][0] == np.inf:
        raise ValueError("this result does not know the range of x; only a single fit keeps it")
    return span


class Variable(NamedTuple):
    label: str
    clock: Clock | None = None
    has_zone: bool | None = None
    unit: str | None = None
    named: bool = False  # the label is the caller's own
    noted_unit: str | None = None

    @classmethod
    def of(cls, column: Column, default: str | None = None) -> "Variable":
        label = column.label or default or column.name.partition(" ")[0]
        named = bool(column.label)
        return cls(label, column.clock, column.has_zone, column.unit, named, column.noted_unit)

    def state(self) -> list[Any]:
        clock = self.clock and [self.clock.is_date, str(self.clock.tick), self.clock.calendar]
        return [self.label, clock, *self[2:]]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Variable":
        label, clock, *rest = state
        return cls(label, clock and Clock(bool(clock[0]), int(clock[1]), *clock[2:]), *rest)

    def shown_unit(self, per: str | None) -> str | None:
        """Of a difference of two values."""
        if self.clock:
            return per
        unit = self.noted_unit if self.unit in (None, UNRECORDED) else self.unit
        return unit.partition(" since ")[0] if unit else None

    def ticks_per(self, per: str) -> tuple[float, float]:
        return self.clock.ticks_per(per) if self.clock else (1.0, 0.0)

    def value(self, hi: Any, lo: Any) -> Any:
        """hi + lo ticks, as a number or as a time."""
        return scalar_or_array(self.clock.times(hi, lo) if self.clock else hi + lo)

    @np.errstate(all="ignore")
    def outside(self, column: Column, span: Span, is_exact: bool = True) -> Any:
        """True where a value is below or above the span, which may have been rounded to float64."""
        (low, low_lo), (high, high_lo) = span
        hi, lo = self.exact(column)
        lo = lo * is_exact
        return scalar_or_array(
            ((hi - low) + (lo - low_lo) < 0) | ((hi - high) + (lo - high_lo) > 0)
        )

    def check(self, column: Column) -> None:
        """Refuses new values that are measured otherwise. Bare numbers are in the fit's unit."""
        if column.unit not in (None, self.unit or "") and self.unit != UNRECORDED:
            advice = f".to({self.unit!r})" if self.unit else "bare numbers"
            raise ValueError(
                f"{column.name} is {in_unit(column.unit)}, but the fit's {self.label} is "
                f"{in_unit(self.unit)}; convert it, with {advice}"
            )
        if {column.has_zone, self.has_zone} == {True, False}:
            state = ["has no", "has a"]
            raise TypeError(
                f"{column.name} {state[bool(column.zone)]} time zone, but the fit's "
                f"{self.label} {state[bool(self.has_zone)]} time zone"
            )

    def readable(self, column: Column) -> Column:
        """New values for the core, which reads any dtype but only in the ticks that were fitted."""
        if column.clock != self.clock or column.level is not None:
            return Column(column.name, unsplit(*self.exact(column)))
        self.check(column)
        return column._replace(mask_omits=False) if column.mask_omits else column

    def in_ticks(self, column: Column) -> Any:
        """`exact`, rounded to one float."""
        return np.add(*self.exact(column))

    def exact(self, column: Column) -> tuple[Floats, Floats | float]:
        """New values as hi + lo, in the ticks that were fitted. Gaps are NaN."""
        values, clock = column.values, column.clock
        gaps = column.mask
        lo: Floats | float
        if clock:
            gaps = np.isnat(values) if gaps is None else gaps | np.isnat(values)
        came, needed = (c.noun if c else "numbers" for c in (clock, self.clock))
        if came != needed and not (values.size == 0 or (gaps is not None and gaps.all())):
            raise TypeError(f"{column.name} holds {came}, but the fit was made on {needed}")
        self.check(column)
        if clock:
            ticks = (values.astype("M8[D]") if months_per_tick(values.dtype) else values).astype(
                "i8"
            )
            hi, lo = _retimed(ticks, clock.tick, (self.clock or clock).tick)
            if (endless := is_infinite(values)).any():
                hi = np.where(endless, np.copysign(np.inf, hi), hi)
        elif column.level is not None:
            hi, lo = np.where(np.isnan(values), np.nan, values == column.level), 0.0
        else:
            hi, lo = split(values)
        return hi if gaps is None else np.where(gaps, np.nan, hi), lo


def common_variable(ours: Variable, theirs: Variable) -> Variable:
    """Of earlier rows and later ones, in the finer of their time units."""
    kinds = [v.clock.noun if v.clock else "numbers" for v in (ours, theirs)]
    if kinds[0] != kinds[1]:
        raise TypeError(f"{ours.label} held {kinds[0]} in earlier rows, but {kinds[1]} in these")
    if {ours.has_zone, theirs.has_zone} == {True, False}:
        raise TypeError(f"{ours.label} has a time zone in some rows and none in others")
    ours = ours._replace(unit=common_unit(ours.label, ours.unit, theirs.unit))
    if theirs.named and not ours.named:
        ours = ours._replace(label=theirs.label, named=True)
    if not (ours.clock and theirs.clock):
        return ours
    clock = ours.clock._replace(tick=gcd(ours.clock.tick, theirs.clock.tick))
    has_zone = theirs.has_zone if ours.has_zone is None else ours.has_zone
    return ours._replace(clock=clock, has_zone=has_zone)


def common_unit(name: str, ours: str | None, theirs: str | None) -> str | None:
    if UNRECORDED in (ours, theirs):
        return theirs if ours == UNRECORDED else ours
    if (ours or None) != (theirs or None):
        raise ValueError(
            f"{name} was {in_unit(ours)} in earlier rows, but is {in_unit(theirs)} in these; "
            "convert them to one unit"
        )
    return ours


def _retimed(ticks: NDArray[np.int64], old_tick: int, new_tick: int) -> tuple[Floats, Floats]:
    """ticks * old_tick / new_tick, exactly where that is a whole number."""
    if old_tick == new_tick:
        return split(ticks)
    common = gcd(old_tick, new_tick)
    factor, divisor = float(old_tick // common), new_tick // common
    whole, rest = np.divmod(ticks, divisor) if divisor < 2**63 else (0 * ticks, ticks)
    hi, lo = split(whole)
    product, error = two_product(hi, factor)
    return product, error + (lo + rest / float(divisor)) * factor


def scalar_or_array(values: Any) -> Any:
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
    weight_unit: str | None = None
    remembered: Remembered = NOTHING
    is_swapped: bool = False  # this is the line of the caller's x on their y

    @classmethod
    def of(
        cls,
        x: Variable,
        y: Variable,
        per: str | None,
        weighted: bool,
        library: str | None = None,
        weight_unit: str | None = None,
        remembered: Remembered = NOTHING,
    ) -> "Context":
        if per is None or not (x.clock or y.clock):
            return cls(x, y, None, weighted, None, library, weight_unit, remembered)
        ticks = x.ticks_per(per), y.ticks_per(per)
        return cls(x, y, per, weighted, ticks, library, weight_unit, remembered)

    @property
    def x_ticks(self) -> float:
        return self.ticks[0][0] if self.ticks else 1.0

    @property
    def y_ticks(self) -> float:
        return self.ticks[1][0] if self.ticks else 1.0

    def swapped(self) -> "Context":
        kept = self.remembered
        kept = kept._replace(weights=None) if kept.function else kept  # of the other x
        rest = self.per, self.weighted, self.library, self.weight_unit
        return self.of(self.y, self.x, *rest, kept)._replace(is_swapped=not self.is_swapped)

    def unit_notes(self) -> list[str]:
        def unit(v: Variable) -> str | None:
            if not v.clock:
                return v.unit
            calendar = f" ({v.clock.calendar} calendar)" * bool(v.clock.calendar)
            return plural(self.per) + " since 1970-01-01" * v.clock.is_date + calendar

        return [
            f"{v.label} is in {unit(v)}"
            for v in (self.x, self.y)
            if unit(v) not in (None, "", UNRECORDED)
        ]

    def state(self) -> dict[str, Any]:
        variables = [self.x.state(), self.y.state()]
        return {
            "variables": variables,
            "per": self.per,
            "weighted": self.weighted,
            "library": self.library,
            "weight_unit": self.weight_unit,
            "is_swapped": self.is_swapped,
        } | self.remembered.state()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Context":
        x, y = map(Variable.from_state, state["variables"])
        rest = state["per"], state["weighted"], state["library"], state["weight_unit"]
        context = cls.of(x, y, *rest, Remembered.from_state(state))
        return context._replace(is_swapped=state.get("is_swapped", False))


PLAIN = Context(Variable("x"), Variable("y"))
