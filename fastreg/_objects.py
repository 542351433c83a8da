"""Python objects (None, Decimal, datetime, large int, pandas' scalars) as a typed array."""

import datetime as dt
import sys
from numbers import Complex, Integral, Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray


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


def _numbers(values: list[Any], name: str) -> NDArray[Any]:
    if values and all(issubclass(kind, Integral) for kind in set(map(type, values))):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= int(min(values)) and int(max(values)) <= np.iinfo(dtype).max:
                return np.array(values, dtype)
    try:
        return np.array(values, np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None


def typed(objects: NDArray[Any], name: str) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The values, and where they are null (None if nowhere)."""
    nulls = np.array([is_null(value) for value in objects.flat], bool).reshape(objects.shape)
    values = objects[~nulls].tolist()
    families = {_family(kind) for kind in set(map(type, values))}
    if None in families:
        sample = next(value for value in values if _family(type(value)) is None)
        raise TypeError(f"{name} must hold real numbers or times, but holds {describe(sample)}")
    if len(families) > 1:
        raise TypeError(f"{name} mixes {' and '.join(sorted(map(str, families)))}")
    if families <= {"numbers"}:
        present = _numbers(values, name)
    elif len({getattr(value, "tzinfo", None) is None for value in values}) > 1:
        raise TypeError(f"{name} mixes times with and without a time zone")
    else:
        present = np.array([_numpy_time(value) for value in values])
    array = np.zeros(objects.shape, present.dtype)
    array[~nulls] = present
    return array, nulls if nulls.any() else None


def describe(value: object) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes):
        return f"text such as {value[:40]!r}"
    if isinstance(value, complex):
        return f"complex numbers such as {value!r}"
    return f"values of type {type(value).__name__}"


def narrowest(values: list[Any]) -> NDArray[Any]:
    """Python values as an array of their own dtype, if they have one."""
    kinds = set(map(type, values))
    if kinds in ({str}, {bytes}, {bool}):
        array = np.array(values)
        if array.tolist() == values:  # NumPy drops trailing NULs
            return array
    objects = np.fromiter(values, object, len(values))
    is_exact = all(issubclass(kind, float | np.floating) for kind in kinds) or all(isinstance(value, int | np.integer) and abs(int(value)) < 2**63 for value in values)
    if is_exact or {_family(kind) for kind in kinds} in ({"dates"}, {"durations"}):
        return typed(objects, "by")[0]
    return objects
