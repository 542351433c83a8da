"""What a fit knows about one variable, and how it converts new values of that variable.

Times are fitted as counts of clock ticks. A value that may need more digits than a float64 has is
a pair (hi, lo), whose sum it is.
"""

from collections.abc import Sequence
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import join_parts, split, two_product
from .._base.time_units import Clock, is_infinite, months_per_tick
from .._data.column import Column, in_unit, kind_of_values

UNRECORDED = "?"  # the physical unit of a variable that format 1 saved, which agrees with any unit

Floats = NDArray[np.float64]
ValueRange = Sequence[Sequence[float]]  # the lowest and the highest value, each as (hi, lo)
Ticks = tuple[tuple[float, float], tuple[float, float]]  # x's and y's in one `per`, as (hi, lo)

UNKNOWN_RANGE: ValueRange = [(-np.inf, 0.0), (np.inf, 0.0)]


def scalar_or_array(values: object) -> Any:
    """Return an array as it is, and a single value as a Python number or a NumPy time."""
    array = np.asarray(values)
    if array.ndim:
        return array
    return array[()] if array.dtype.kind in "Mm" else array.item()


class Variable(NamedTuple):
    """The name and the units of a predictor or of y."""

    label: str
    clock: Clock | None = None  # None for numbers
    has_zone: bool | None = None  # None for numbers and durations, or if it is unknown
    unit: str | None = None  # a physical unit, which new values must share
    named: bool = False  # the label is the caller's own
    noted_unit: str | None = None  # a DataArray's attribute, which is shown but never checked

    @classmethod
    def of(cls, column: Column, default: str | None = None) -> "Variable":
        """Describe a column. One with no label takes `default`, or else its argument's name."""
        clock = has_zone = None
        if column.values.dtype.kind in "Mm":
            clock, has_zone = column.clock, column.has_zone
        label = column.label or default or column.name.partition(" ")[0]
        fields = label, clock, has_zone, column.unit, bool(column.label), column.noted_unit
        return tuple.__new__(cls, fields)  # which is twice as fast as calling the class

    def state(self) -> list[Any]:
        """Return the saved form."""
        clock = self.clock and [self.clock.is_date, str(self.clock.tick), self.clock.calendar]
        return [self.label, clock, self.has_zone, self.unit, self.named, self.noted_unit]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Variable":
        """Read what `state` wrote."""
        label, clock, *rest = state
        return cls(label, clock and Clock(bool(clock[0]), int(clock[1]), *clock[2:]), *rest)

    def shown_unit(self, per: str | None) -> str | None:
        """Return the unit to show for a difference between two values, if one is known."""
        if self.clock:
            return per
        unit = self.noted_unit if self.unit in (None, UNRECORDED) else self.unit
        return unit.partition(" since ")[0] if unit else None

    def ticks_per(self, per: str) -> tuple[float, float]:
        """Return the clock ticks in one `per` as (hi, lo). For numbers that is 1."""
        return self.clock.ticks_per(per) if self.clock else (1.0, 0.0)

    def value(self, hi: float | Floats, lo: float | Floats) -> Any:
        """Return hi + lo ticks as the caller sees such values: as numbers or as times."""
        return scalar_or_array(self.clock.times(hi, lo) if self.clock else hi + lo)

    @np.errstate(all="ignore")
    def is_outside(self, column: Column, limits: ValueRange, is_exact: bool = True) -> Any:
        """Return True for each value that is below or above the limits.

        Pass `is_exact=False` if the limits were rounded to float64, so that the values are too.
        """
        (low, low_lo), (high, high_lo) = limits
        hi, lo = self.exact(column)
        if not is_exact:
            lo = lo * 0.0
        is_below = (hi - low) + (lo - low_lo) < 0
        is_above = (hi - high) + (lo - high_lo) > 0
        return scalar_or_array(is_below | is_above)

    def check(self, column: Column) -> None:
        """Raise if new values differ in their unit, or in having a time zone.

        Bare numbers are taken to be in the fit's unit.
        """
        if column.unit not in (None, self.unit or "") and self.unit != UNRECORDED:
            advice = f".to({self.unit!r})" if self.unit else "bare numbers"
            raise ValueError(
                f"{column.name} is {in_unit(column.unit)}, but the fit's {self.label} is "
                f"{in_unit(self.unit)}; convert it, with {advice}"
            )
        if self.has_zone is not None and column.has_zone not in (None, self.has_zone):
            theirs, ours = ("has no", "has a") if self.has_zone else ("has a", "has no")
            raise TypeError(
                f"{column.name} {theirs} time zone, but the fit's {self.label} {ours} time zone"
            )

    def for_core(self, column: Column) -> Column:
        """Return new values for the core, which reads any dtype but only the fitted clock."""
        if column.clock != self.clock:
            return Column(column.name, join_parts(*self.exact(column)))
        self.check(column)
        return column._replace(mask_omits=False) if column.mask_omits else column

    def in_ticks(self, column: Column) -> Floats:
        """Return new values in the fitted ticks, rounded to float64. Missing values are NaN."""
        hi, lo = self.exact(column)
        return np.add(hi, lo)

    def exact(self, column: Column) -> tuple[Floats, Floats | float]:
        """Return new values in the fitted ticks, as (hi, lo). Missing values are NaN."""
        values, clock, missing = column.values, column.clock, column.mask
        if clock:
            missing = np.isnat(values) if missing is None else missing | np.isnat(values)
        given, needed = kind_of_values(clock), kind_of_values(self.clock)
        if given != needed and not (values.size == 0 or (missing is not None and missing.all())):
            raise TypeError(f"{column.name} holds {given}, but the fit was made on {needed}")
        self.check(column)
        lo: Floats | float
        if clock:
            times = values.astype("M8[D]") if months_per_tick(values.dtype) else values
            hi, lo = _convert_ticks(times.astype("i8"), clock.tick, (self.clock or clock).tick)
            if (infinite := is_infinite(values)).any():
                hi = np.where(infinite, np.copysign(np.inf, hi), hi)
        elif column.level is not None:
            hi, lo = np.where(np.isnan(values), np.nan, values == column.level), 0.0
        else:
            hi, lo = split(values)
        return hi if missing is None else np.where(missing, np.nan, hi), lo


def _convert_ticks(
    ticks: NDArray[np.int64], old_tick: int, new_tick: int
) -> tuple[Floats, Floats | float]:
    """Return ticks × old_tick / new_tick as (hi, lo), exactly where that is a whole number."""
    if old_tick == new_tick:
        return split(ticks)
    common = gcd(old_tick, new_tick)
    factor, divisor = float(old_tick // common), new_tick // common
    whole, rest = np.divmod(ticks, divisor) if divisor < 2**63 else (0 * ticks, ticks)
    hi, lo = split(whole)
    product, error = two_product(hi, factor)
    return product, error + (lo + rest / float(divisor)) * factor


def common_variable(ours: Variable, theirs: Variable) -> Variable:
    """Describe earlier rows and later ones together, in the finer of their time units."""
    if ours == theirs:
        return ours
    earlier, later = kind_of_values(ours.clock), kind_of_values(theirs.clock)
    if earlier != later:
        raise TypeError(f"{ours.label} held {earlier} in earlier rows, but {later} in these")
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
    """Return the physical unit that earlier and later rows share, or raise if they differ."""
    if UNRECORDED in (ours, theirs):
        return theirs if ours == UNRECORDED else ours
    if (ours or None) != (theirs or None):
        raise ValueError(
            f"{name} was {in_unit(ours)} in earlier rows, but is {in_unit(theirs)} in these; "
            "convert them to one unit"
        )
    return ours
