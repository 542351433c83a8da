"""Python objects (None, Decimal, datetime, large int, pandas' scalars) as a typed array."""

import datetime as dt
import sys
from numbers import Complex, Number, Rational, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    return "numbers" if issubclass(kind, Number | np.bool_) else None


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
    common = np.result_type(*{time.dtype for time in times})
    try:
        array = np.array(times, common)
        wrapped = any(
            a.astype(t.dtype) != t for a, t in zip(array, times, strict=True) if t.dtype != common
        )
    except OverflowError:
        wrapped = True
    if wrapped:
        raise ValueError(f"{name} mixes units, and some times are beyond what {common} can hold")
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
        return np.array(values, np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None


def typed(
    objects: NDArray[Any], name: str
) -> tuple[NDArray[Any], NDArray[np.bool_] | None, str | None]:
    """The values, where they are null (None if nowhere), and their time zone as Column has it."""
    nulls = np.array([is_null(value) for value in objects.flat], bool).reshape(objects.shape)
    values = objects[~nulls].tolist()
    families = {_family(kind) for kind in set(map(type, values))}
    if None in families:
        sample = next(value for value in values if _family(type(value)) is None)
        raise TypeError(f"{name} must hold real numbers or times, but holds {describe(sample)}")
    if len(families) > 1:
        raise TypeError(f"{name} mixes {' and '.join(sorted(map(str, families)))}")
    zones = set()
    if families == {"dates"}:
        zones = {"UTC" * bool(getattr(v, "tzinfo", None)) for v in values if isinstance(v, dt.date)}
    if len(zones) > 1:
        raise TypeError(f"{name} mixes times with and without a time zone")
    present = _numbers(values, name) if families <= {"numbers"} else _times(values, name)
    array = np.zeros(objects.shape, present.dtype)
    array[~nulls] = present
    return array, nulls if nulls.any() else None, zones.pop() if zones else None


def describe(value: object) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes):
        return f"text such as {value[:40]!r}; convert it to numbers or dates first"
    if isinstance(value, complex):
        return f"complex numbers such as {value!r}"
    if hasattr(value, "to_timestamp"):
        return "periods; convert them with .to_timestamp()"
    return f"values of type {type(value).__name__}"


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
        or all(isinstance(v, int | np.integer) and abs(int(v)) < 2**63 for v in values)
    ):
        return typed(objects, "by")[0]
    return objects
