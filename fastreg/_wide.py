"""Numbers that need two doubles: whole ones beyond 2⁵³, and the exact results of arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# For such whole numbers where no integer dtype will do, as beside fractions. The core reads it.
WIDE = np.dtype([("nearest", np.float64), ("rest", np.float64)])
EXACT_BELOW, WIDEST_WHOLE = 2.0**53, 2.0**106  # whole numbers, in one double and in two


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
