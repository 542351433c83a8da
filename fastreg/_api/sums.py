"""`from_sums`: a line from the six sums of a textbook or a SQL query."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import FitError, Status
from .._base.options import as_flag
from .._core import Solution
from .._engine.checks import check_status
from .._engine.moments import moments_from_state
from .._model.terms import PLAIN
from .._results.line_fit import LineFit

if TYPE_CHECKING:
    from fractions import Fraction


def from_sums(
    n: int,
    sum_x: float,
    sum_y: float,
    sum_xx: float,
    sum_xy: float,
    sum_yy: float,
    *,
    intercept: bool = True,
) -> LineFit[float]:
    """Return the least-squares line of data known only by n, Σx, Σy, Σx², Σxy and Σy².

    The arithmetic is exact, but cannot bring back digits that the sums have lost: give them as
    `int`, `Decimal` or `Fraction` where the data have a large offset. Sums that no data could
    have are a ValueError.

    >>> import fastreg
    >>> fastreg.from_sums(4, 19, 48, 109, 262, 648)
    LineFit(slope=1.81333, intercept=3.38667, r_squared=0.856296, n=4)
    """
    intercept = as_flag("intercept", intercept)
    count = _exact("n", n)
    if count.denominator != 1 or not 0 <= count < 2**63:
        raise ValueError(f"n must be a count of rows, not {n!r}")
    if count < 2:
        check_status(Status.TOO_FEW_ROWS, int(count), intercept)
    given = {"sum_x": sum_x, "sum_y": sum_y, "sum_xx": sum_xx, "sum_xy": sum_xy, "sum_yy": sum_yy}
    x, y, xx, xy, yy = (_exact(name, value) for name, value in given.items())
    # The relative error that adding n terms in floating point can leave.
    rounding = _exact("rounding", max(map(_epsilon, given.values())) * (4 + int(count)))
    sxx, sxy, syy = xx - x * x / count, xy - x * y / count, yy - y * y / count
    sxx, sxy, syy = _feasible_sums(count, sxx, sxy, syy, rounding * abs(xx), rounding * abs(yy))
    if intercept and sxx == 0 and rounding:
        raise FitError("x is constant, or its spread is lost in the rounding of these sums")

    x_exponent, y_exponent = _exponent(xx), _exponent(yy)
    products = [
        [_double_double(sxx, 2 * x_exponent)],
        [_double_double(sxy, x_exponent + y_exponent), _double_double(syy, 2 * y_exponent)],
    ]
    moments = {
        "n": int(count),
        "saw": 0,
        "weight_exponent": 0,
        "weight": _double_double(count, 0),
        "margins": [_margin(x / count, sxx, x_exponent), _margin(y / count, syy, y_exponent)],
        "products": [[[pair[half] for pair in row] for row in products] for half in ("hi", "lo")],
    }
    solution = Solution.from_moments(moments_from_state(moments)[0], intercept, False)
    check_status(solution.status, solution.n, intercept)
    return LineFit(solution, PLAIN)


def _exact(name: str, value: Any) -> Fraction:
    """Return a finite real number as a fraction, with no rounding."""
    from fractions import Fraction

    value = value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
    if not hasattr(value, "as_integer_ratio"):
        raise TypeError(f"{name} must be one real number, not {value!r}")
    try:
        return Fraction(*value.as_integer_ratio())
    except (ValueError, OverflowError):
        raise ValueError(f"{name} must be finite, not {value!r}") from None


def _epsilon(value: Any) -> float:
    """Return a sum's relative rounding: 0 unless it is a float that may not be a whole number."""
    dtype = np.asarray(value).dtype
    if dtype.kind != "f":
        return 0.0
    epsilon = float(np.finfo(dtype).eps)
    return 0.0 if float(value).is_integer() and abs(value) * epsilon < 2**-10 else epsilon


def _feasible_sums(
    n: Fraction, sxx: Fraction, sxy: Fraction, syy: Fraction, x_slack: Fraction, y_slack: Fraction
) -> tuple[Fraction, Fraction, Fraction]:
    """Return centred sums that data could have, moved by at most their slack, or raise."""
    for name, centred, slack in (("x", sxx, x_slack), ("y", syy, y_slack)):
        if centred < -slack:
            raise ValueError(
                f"no data have these sums: sum_{name}{name} is less than sum_{name}² / n"
            )
    if sxy**2 > (sxx + 2 * x_slack) * (syy + 2 * y_slack):
        raise ValueError("no data have these sums: sum_xy would put |r| above 1")
    if sxx <= x_slack:
        return 0 * sxx, 0 * sxy, syy if syy > y_slack else 0 * syy
    if n == 2 and sxy**2 < (sxx - 2 * x_slack) * max(syy - 2 * y_slack, 0 * syy):
        raise ValueError("no data have these sums: two points lie on a line, so |r| must be 1")
    if syy > y_slack:
        return sxx, sxy, max(syy, sxy**2 / sxx)
    if sxy**2 > x_slack * y_slack:
        raise FitError("the spread of y is lost in the rounding of these sums")
    return sxx, 0 * sxy, 0 * syy


def _exponent(square: Fraction) -> int:
    """Return the exponent of a power of two near the square root."""
    return (square.numerator.bit_length() - square.denominator.bit_length()) // 2


def _scaled(value: Fraction, exponent: int) -> Fraction:
    """Return value / 2^exponent."""
    return value / (1 << exponent) if exponent >= 0 else value * (1 << -exponent)


def _double_double(value: Fraction, exponent: int) -> dict[str, float]:
    """Return value / 2^exponent as a double-double."""
    value = _scaled(value, exponent)
    return {"hi": float(value), "lo": float(value - _exact("", float(value)))}


def _margin(mean: Fraction, centred: Fraction, exponent: int) -> dict[str, Any]:
    """Return one variable's mean and range. The range is infinite, unless it is a constant."""
    ends = (-math.inf, math.inf) if centred else (float(mean), float(mean))
    low, high = ({"hi": end, "lo": 0.0} for end in ends)
    return {
        "base": 0,
        "rest": _double_double(mean, exponent),
        "exponent": exponent,
        "low": low,
        "high": high,
    }
