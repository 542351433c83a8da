"""Python objects (None, Decimal, datetime, large int, pandas' scalars) as a typed array."""

import datetime as dt
import math
import sys
from numbers import Complex, Number, Rational, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import EXACT_BELOW, may_lose_digits, restore_low_parts
from .._base.time_units import to_common_unit
from . import calendars
from .column import position

_WIDEST_TEXT = 100


def is_null(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas and value is pandas.NA):
        return True
    return isinstance(value, Number | dt.date | np.generic) and bool(value != value)


def _family(kind: type) -> str | None:
    if issubclass(kind, dt.date | np.datetime64):
        return "dates"
    if issubclass(kind, dt.timedelta | np.timedelta64):
        return "durations"
    if issubclass(kind, Complex) and not issubclass(kind, Real):
        return None
    return "numbers" if issubclass(kind, Number | np.bool_) else calendars.family(kind)


def _numpy_time(value: Any) -> Any:
    if hasattr(value, "asm8"):  # pandas' scalars, which hold nanoseconds
        return value.asm8
    if isinstance(value, dt.datetime) and (offset := value.utcoffset()) is not None:
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(offset)
    if isinstance(value, np.generic):
        return value
    return np.datetime64(value) if isinstance(value, dt.date) else np.timedelta64(value)


def _times(values: list[Any], name: str) -> NDArray[Any]:
    times = [_numpy_time(value) for value in values]
    array = np.empty(len(times), np.result_type(*(dtypes := {time.dtype for time in times})))
    for dtype in dtypes:
        rows = [k for k, time in enumerate(times) if time.dtype == dtype]
        array[rows] = to_common_unit([np.array([times[k] for k in rows]), array[:0]], name)[0]
    return array


def _numbers(values: list[Any], name: str) -> NDArray[Any]:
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
    return _unrounded(values, floats, name) if may_lose_digits(floats) else floats


def _unrounded(values: list[Any], floats: NDArray[Any], name: str) -> NDArray[Any]:
    from fractions import Fraction

    rests, is_whole = np.zeros(len(values)), np.zeros(len(values), bool)
    for k, (value, rounded) in enumerate(zip(values, floats.tolist(), strict=True)):
        if isinstance(value, float | np.floating | np.bool_) or not math.isfinite(rounded):
            continue
        exact = Fraction(int(value) if isinstance(value, np.integer) else value)
        is_whole[k] = exact.denominator == 1
        # A decimal such as 0.1 is the float that is written the same way.
        if is_whole[k] or exact != Fraction(repr(rounded)):
            rests[k] = exact - Fraction(rounded)
    try:
        return restore_low_parts(floats, rests, is_whole, name)
    except ValueError:
        if len(set(values)) > 1:
            raise
        return floats  # a constant, or a single value, has no differences to lose


class Typed(NamedTuple):
    """As a Column has them."""

    values: NDArray[Any]
    mask: NDArray[np.bool_] | None
    zone: str | None
    calendar: str | None


def typed(objects: NDArray[Any], name: str, first_row: int = 0) -> Typed:
    nulls = np.array([is_null(value) for value in objects.flat], bool).reshape(objects.shape)
    values = objects[~nulls].tolist()
    families = {_family(kind) for kind in set(map(type, values))}
    if None in families:
        raise TypeError(refusal(objects, name, first_row))
    if len(families) > 1:
        raise TypeError(f"{name} mixes {' and '.join(sorted(map(str, families)))}")
    zones = set()
    if families == {"dates"}:
        zones = {"UTC" * bool(getattr(v, "tzinfo", None)) for v in values if isinstance(v, dt.date)}
    if len(zones) > 1:
        raise TypeError(f"{name} mixes times with and without a time zone")
    if families <= {"numbers"}:
        present, calendar = _numbers(values, name), None
    elif families <= {"dates", "durations"}:
        present, calendar = _times(values, name), None
    else:
        (present, calendar), zones = calendars.as_numpy_times(values, name), {""}
    array = np.zeros(objects.shape, present.dtype)
    array[~nulls] = present
    return Typed(array, nulls if nulls.any() else None, zones.pop() if zones else None, calendar)


def refusal(values: NDArray[Any], name: str, first_row: int) -> str:
    """Quotes the value that is most to blame: among text, the first that is not a number."""
    culprit = None
    for k, value in enumerate(values.flat):
        if _family(type(value)) is None and not is_null(value):
            is_number = _spells_a_number(value)
            culprit = culprit if culprit and is_number else (k, value)
            if not is_number:
                break
    if culprit is None:
        return f"{name} must hold real numbers or times, but holds dtype {values.dtype}"
    place = f", at {position(first_row + culprit[0], values.shape)}" * (values.ndim > 0)
    return f"{name} must hold real numbers or times, but holds {_describe(culprit[1], place)}"


def _spells_a_number(value: object) -> bool:
    try:
        return isinstance(value, str | bytes) and isinstance(float(value), float)
    except ValueError:
        return False


def _describe(value: object, place: str) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes):
        return f"text such as {value[:40]!r}{place}; convert it to numbers or dates first"
    if isinstance(value, complex):
        return f"complex numbers such as {value!r}{place}"
    return f"values of type {type(value).__name__}{place}"


def holds_times(objects: NDArray[Any]) -> bool:
    return any(_family(kind) in ("dates", "durations") for kind in set(map(type, objects.flat)))


def narrowest(values: list[Any]) -> NDArray[Any]:
    """Python values as an array of their own dtype, if they have one."""
    kinds = set(map(type, values))
    if kinds == {bool}:
        return np.array(values)
    # Every string would be as wide as the longest, and would lose any trailing NULs.
    if kinds in ({str}, {bytes}) and max(lengths := [*map(len, values)]) <= _WIDEST_TEXT:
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
        return typed(objects, "by")[0]
    return objects
