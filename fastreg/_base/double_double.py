"""Double-double numbers: a float64 `hi`, plus the float64 `lo` that rounding to `hi` lost.

They hold whole numbers beyond 2⁵³, and the exact results of sums and products.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The dtype of large whole numbers that no integer dtype can hold, as in a column that also has
# fractions. The core reads it.
DOUBLE_DOUBLE = np.dtype([("nearest", np.float64), ("rest", np.float64)])
EXACT_BELOW = 2.0**53  # float64 holds every whole number of a smaller size.
_LARGEST_WHOLE = 2.0**80  # Beyond this, two floats hold too little of a mean's fraction.
_TOLERABLE_ROUNDING = 1e-10  # This is relative to the range of the value's column.

_Floats = NDArray[np.float64]


def nearest(values: NDArray[Any]) -> _Floats:
    """Return numbers of any dtype as the nearest float64, without a copy if they are float64."""
    if values.dtype == DOUBLE_DOUBLE:
        values = values["nearest"]
    return values.astype(np.float64, copy=False)


def split(values: NDArray[Any]) -> tuple[_Floats, _Floats | float]:
    """Return numbers of any dtype as (hi, lo). lo is the scalar 0 for a dtype that needs none."""
    if values.dtype == DOUBLE_DOUBLE:
        return values["nearest"], values["rest"]
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return nearest(values), 0.0
    # Without its lowest 11 bits, a 64-bit integer is exact in float64.
    low_bits = values & values.dtype.type(2047)
    upper, lower = nearest(values - low_bits), nearest(low_bits)
    hi = upper + lower
    return hi, (upper - hi) + lower


def join_parts(hi: _Floats | float, lo: _Floats | float) -> NDArray[Any]:
    """Return hi + lo as one array of double-doubles, or of float64 if every lo is 0."""
    if not np.any(lo):
        return np.asarray(hi)
    values = np.empty(np.shape(hi), DOUBLE_DOUBLE)
    values["nearest"], values["rest"] = hi, lo
    return values


def size_and_tolerance(floats: _Floats) -> tuple[float, float]:
    """Return the largest finite absolute value, and the rounding that the range makes harmless."""
    finite = floats[np.isfinite(floats)]
    if not finite.size:
        return 0.0, 0.0
    low, high = float(finite.min()), float(finite.max())
    return max(-low, high), _TOLERABLE_ROUNDING * (high - low)


def may_lose_digits(floats: _Floats) -> bool:
    """Return whether it may matter that exact numbers were rounded to these floats."""
    size, tolerance = size_and_tolerance(floats)
    return size >= EXACT_BELOW or size / EXACT_BELOW > tolerance


def restore_low_parts(
    floats: _Floats, lows: _Floats, is_whole: bool | NDArray[np.bool_], name: str
) -> NDArray[Any]:
    """Return rounded numbers with the low parts of the whole ones restored.

    Other numbers stay rounded. If that would change a fit, the error names the column as `name`.
    """
    size, tolerance = size_and_tolerance(floats)
    kept = np.where(is_whole & (size < _LARGEST_WHOLE), lows, 0.0)
    lost = abs(lows - kept) > tolerance
    if lost.any():
        raise ValueError(
            f"{name} holds numbers near {floats[lost.argmax()]:g}, and float64 would round away "
            "the digits in which its values differ; subtract a constant from them first"
        )
    return join_parts(floats, kept)


def two_sum(a: _Floats, b: _Floats | float) -> tuple[_Floats, _Floats]:
    """Return the rounded sum a + b and its exact rounding error, by Knuth's method."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: _Floats, b: _Floats | float) -> tuple[_Floats, _Floats]:
    """Return the rounded product a × b and its exact rounding error, by Dekker's method."""
    a_hi, a_lo = _split_significand(a)
    b_hi, b_lo = _split_significand(b)
    product = a * b
    return product, ((a_hi * b_hi - product) + a_hi * b_lo + a_lo * b_hi) + a_lo * b_lo


def _split_significand(value: _Floats | float) -> tuple[_Floats | float, _Floats | float]:
    """Return two floats of at most 26 significant bits each, whose sum is the value."""
    scaled = value * 134217729.0  # 2²⁷ + 1
    hi = scaled - (scaled - value)
    return hi, value - hi
