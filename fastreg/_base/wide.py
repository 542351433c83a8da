"""Numbers that need two doubles: whole ones beyond 2⁵³, and the exact results of arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# For such whole numbers where no integer dtype will do, as beside fractions. The core reads it.
WIDE = np.dtype([("nearest", np.float64), ("rest", np.float64)])
EXACT_BELOW = 2.0**53
_WIDEST_WHOLE = 2.0**80  # beyond it, two doubles hold too little of a mean's fraction
_TOLERABLE_ROUNDING = 1e-10  # of a value that float64 cannot spell, beside its column's range


def nearest(values: NDArray[Any]) -> NDArray[np.float64]:
    return (values["nearest"] if values.dtype == WIDE else values).astype(np.float64, copy=False)


def split(values: NDArray[Any]) -> tuple[Any, Any]:
    """Numbers of any dtype, as hi + lo."""
    if values.dtype == WIDE:
        return values["nearest"], values["rest"]
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return nearest(values), 0.0
    low_bits = values & values.dtype.type(2047)
    upper, lower = nearest(values - low_bits), nearest(low_bits)
    hi = upper + lower
    return hi, (upper - hi) + lower


def unsplit(hi: Any, lo: Any) -> NDArray[Any]:
    """As float64, if that loses nothing."""
    if not np.any(lo):
        return np.asarray(hi)
    values = np.empty(np.shape(hi), WIDE)
    values["nearest"], values["rest"] = hi, lo
    return values


def extent(floats: NDArray[Any]) -> tuple[float, float]:
    """The largest size among the finite values, and the rounding that their range would hide."""
    finite = floats[np.isfinite(floats)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return max(-low, high), _TOLERABLE_ROUNDING * (high - low)


def may_lose_digits(floats: NDArray[Any]) -> bool:
    """False if it cannot matter that exact numbers were rounded to these."""
    size, hidden = extent(floats)
    return size >= EXACT_BELOW or size / EXACT_BELOW > hidden


def unrounded(floats: NDArray[Any], rests: NDArray[Any], is_whole: Any, name: str) -> NDArray[Any]:
    """Whole numbers get their rests back. Others stay rounded, unless that would show."""
    size, hidden = extent(floats)
    kept = np.where(is_whole & (size < _WIDEST_WHOLE), rests, 0.0)
    lost = abs(rests - kept) > hidden
    if lost.any():
        raise ValueError(
            f"{name} holds numbers near {floats[lost.argmax()]:g}, and float64 would round away "
            "the digits in which its values differ; subtract a constant from them first"
        )
    return unsplit(floats, kept)


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    (a_hi, a_lo), (b_hi, b_lo), product = _halves(a), _halves(b), a * b
    return product, ((a_hi * b_hi - product) + a_hi * b_lo + a_lo * b_hi) + a_lo * b_lo


def _halves(value: Any) -> tuple[Any, Any]:
    spread = value * 134217729.0  # 2²⁷ + 1
    hi = spread - (spread - value)
    return hi, value - hi
