"""Converts Python objects to typed arrays: None, decimals, large integers, dates and periods."""

import datetime as dt
import math
import sys
from numbers import Complex, Number, Rational, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import EXACT_BELOW, may_lose_digits, restore_low_parts
from .._base.extras import require
from .._base.time_units import CALENDAR_DAYS, CF_TICKS, to_common_unit
from .column import position
from .text import MAX_TEXT_WIDTH


class ParsedObjects(NamedTuple):
    """The fields of a `Column` that an array of objects determines."""

    values: NDArray[Any]
    mask: NDArray[np.bool_] | None
    zone: str | None
    calendar: str | None


def parse_objects(objects: NDArray[Any], name: str, first_row: int = 0) -> ParsedObjects:
    """Return objects as numbers or times of the same shape, with zeros where they are null."""
    nulls = np.array([is_null(value) for value in objects.flat], bool).reshape(objects.shape)
    values = objects[~nulls].tolist()
    families = {_family(kind) for kind in set(map(type, values))}
    if None in families:
        raise TypeError(non_numeric_message(objects, name, first_row))
    if len(families) > 1:
        raise TypeError(f"{name} mixes {' and '.join(sorted(map(str, families)))}")
    family = families.pop() if families else "numbers"
    zone = calendar = None
    if family == "numbers":
        present = _parse_numbers(values, name)
    elif family == "dates":
        zone = _common_zone(values, name)
        present = _parse_times(values, name)
    elif family == "durations":
        present = _parse_times(values, name)
    elif family == "cftime dates":
        zone, (present, calendar) = "", _parse_cftime(values, name)
    elif family == "times of day":
        zone, present = "", _parse_times_of_day(values, name)
    else:
        zone, present = "", _parse_periods(values, name)
    array = np.zeros(objects.shape, present.dtype)
    array[~nulls] = present
    return ParsedObjects(array, nulls if nulls.any() else None, zone, calendar)


def is_null(value: object) -> bool:
    """Return whether a value is None, NaN, NaT, pandas' NA or NumPy's `masked`."""
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas and value is pandas.NA):
        return True
    return isinstance(value, Number | dt.date | np.generic) and bool(value != value)


def holds_times(objects: list[Any]) -> bool:
    """Return whether any of the objects is a date or a duration that NumPy has a type for."""
    return any(_family(kind) in ("dates", "durations") for kind in set(map(type, objects)))


def calendar_family(kind: type) -> str | None:
    """Name the family of a type of time that NumPy lacks. Return None for any other type."""
    if issubclass(kind, dt.time):
        return "times of day"
    if issubclass(kind, getattr(sys.modules.get("cftime"), "datetime", ())):
        return "cftime dates"
    return "periods" if issubclass(kind, getattr(sys.modules.get("pandas"), "Period", ())) else None


def _family(kind: type) -> str | None:
    """Name the family of types that may share a column, or return None if it cannot be fitted."""
    if issubclass(kind, dt.date | np.datetime64):
        return "dates"
    if issubclass(kind, dt.timedelta | np.timedelta64):
        return "durations"
    if issubclass(kind, Complex) and not issubclass(kind, Real):
        return None
    return "numbers" if issubclass(kind, Number | np.bool_) else calendar_family(kind)


def _parse_numbers(values: list[Any], name: str) -> NDArray[Any]:
    """Return numbers as 64-bit integers if they all are such, and otherwise as floats."""
    # Decimals are how databases hand over their widest integers.
    is_exact = all(
        issubclass(k, Rational) or not issubclass(k, Real) for k in set(map(type, values))
    )
    if values and is_exact and all(-(2.0**64) <= v <= 2.0**64 and v == int(v) for v in values):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= int(min(values)) and int(max(values)) <= np.iinfo(dtype).max:
                return np.array([*map(int, values)], dtype)
    try:
        floats = np.array(values, np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None
    return _restore_digits(values, floats, name) if may_lose_digits(floats) else floats


def _restore_digits(values: list[Any], floats: NDArray[Any], name: str) -> NDArray[Any]:
    """Add to the floats what rounding took off whole numbers. Raise if others lost digits."""
    from fractions import Fraction

    errors, is_whole = np.zeros(len(values)), np.zeros(len(values), bool)
    for k, (value, rounded) in enumerate(zip(values, floats.tolist(), strict=True)):
        if isinstance(value, float | np.floating | np.bool_) or not math.isfinite(rounded):
            continue
        exact = Fraction(int(value) if isinstance(value, np.integer) else value)
        is_whole[k] = exact.denominator == 1
        # A decimal such as 0.1 is the float that is written the same way.
        if is_whole[k] or exact != Fraction(repr(rounded)):
            errors[k] = exact - Fraction(rounded)
    try:
        return restore_low_parts(floats, errors, is_whole, name)
    except ValueError:
        if len(set(values)) > 1:
            raise
        return floats  # a constant, or a single value, has no differences to lose


def _common_zone(dates: list[Any], name: str) -> str | None:
    """Return "UTC" if the dates have time zones, "" if they lack them, and None for NumPy's."""
    zones = {"UTC" if getattr(d, "tzinfo", None) else "" for d in dates if isinstance(d, dt.date)}
    if len(zones) > 1:
        raise TypeError(f"{name} mixes times with and without a time zone")
    return zones.pop() if zones else None


def _parse_times(values: list[Any], name: str) -> NDArray[Any]:
    """Return dates, in UTC if they have a zone, or durations, in the finest of their units."""
    times = [_numpy_time(value) for value in values]
    dtypes = {time.dtype for time in times}
    array = np.empty(len(times), np.result_type(*dtypes))
    for dtype in dtypes:
        rows = [k for k, time in enumerate(times) if time.dtype == dtype]
        array[rows] = to_common_unit([np.array([times[k] for k in rows]), array[:0]], name)[0]
    return array


def _numpy_time(value: Any) -> Any:
    """Return one date, in UTC if it has a zone, or one duration as a NumPy scalar."""
    if hasattr(value, "asm8"):  # pandas' scalars, which hold nanoseconds
        return value.asm8
    if isinstance(value, dt.datetime) and (offset := value.utcoffset()) is not None:
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(offset)
    if isinstance(value, np.generic):
        return value
    return np.datetime64(value) if isinstance(value, dt.date) else np.timedelta64(value)


def _parse_cftime(dates: list[Any], name: str) -> tuple[NDArray[Any], str | None]:
    """Return cftime's dates as NumPy's, and their calendar, which is None if it is the real one."""
    calendar, *others = sorted({date.calendar for date in dates})
    if others:
        raise TypeError(f"{name} mixes the calendars {calendar!r} and {others[0]!r}")
    ticks = require("cftime", "its dates").date2num(dates, CF_TICKS, calendar)
    times = np.asarray(ticks, np.int64).view("M8[us]")
    return times, calendar if calendar in CALENDAR_DAYS else None


def _parse_times_of_day(times: list[dt.time], name: str) -> NDArray[Any]:
    """Return times of day as durations since midnight."""
    if any(time.tzinfo for time in times):
        raise TypeError(f"{name} holds times of day with a time zone; give them dates, or drop it")
    ticks = [((t.hour * 60 + t.minute) * 60 + t.second) * 10**6 + t.microsecond for t in times]
    return np.array(ticks, "m8[us]")


def _parse_periods(periods: list[Any], name: str) -> NDArray[Any]:
    """Return pandas' periods as the dates on which they start."""
    from .adapters.pandas import period_starts

    if len({period.freqstr for period in periods}) > 1:
        raise TypeError(f"{name} mixes periods of different lengths")
    return period_starts(sys.modules["pandas"].array(periods))


def non_numeric_message(values: NDArray[Any], name: str, first_row: int) -> str:
    """Return the error message for values that cannot be fitted, and quote the first of them.

    Text that spells a number is quoted only if there is no other such value.
    """
    culprit = None
    for k, value in enumerate(values.flat):
        if _family(type(value)) is not None or is_null(value):
            continue
        if not _spells_a_number(value):
            culprit = k, value
            break
        culprit = culprit or (k, value)
    if culprit is None:
        return f"{name} must hold real numbers or times, but holds dtype {values.dtype}"
    where = f", at {position(culprit[0], values.shape, first_row)}" if values.ndim else ""
    return f"{name} must hold real numbers or times, but holds {_describe(culprit[1], where)}"


def _spells_a_number(value: object) -> bool:
    if not isinstance(value, str | bytes):
        return False
    try:
        float(value)
    except ValueError:
        return False
    return True


def _describe(value: object, where: str) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes):
        return f"text such as {value[:40]!r}{where}; convert it to numbers or dates first"
    if isinstance(value, complex):
        return f"complex numbers such as {value!r}{where}"
    return f"values of type {type(value).__name__}{where}"


def narrowest_array(values: list[Any]) -> NDArray[Any]:
    """Return Python values as an array of a dtype that holds them exactly, or else of objects."""
    kinds = set(map(type, values))
    if kinds == {bool}:
        return np.array(values)
    # Every string would be as wide as the longest, and would lose any trailing NULs.
    if kinds in ({str}, {bytes}) and max(lengths := [*map(len, values)]) <= MAX_TEXT_WIDTH:
        array = np.array(values, f"{'U' if str in kinds else 'S'}{max(1, *lengths)}")
        if np.strings.str_len(array).sum() == sum(lengths):
            return array
    objects = np.fromiter(values, object, len(values))
    if (
        {_family(kind) for kind in kinds} in ({"dates"}, {"durations"})
        or all(issubclass(kind, float | np.floating) for kind in kinds)
        or (kinds == {int, float} and all(type(v) is float or abs(v) < EXACT_BELOW for v in values))
        or all(isinstance(v, int | np.integer) and abs(int(v)) < 2**63 for v in values)
    ):
        return parse_objects(objects, "by").values
    return objects
