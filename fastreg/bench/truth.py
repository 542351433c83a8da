"""Exact slopes, from whole-number arithmetic that owes nothing to fastreg."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

STEP = 2.0**-40  # values are multiples of this and below 4096, so each is two 26-bit integers


def on_grid(values: Any) -> Any:
    return np.rint(values / STEP) * STEP


def _products(columns: Sequence[Any]) -> Any:
    """Exactly, the sums of products of a column of ones and these, in units of STEP."""
    size = len(columns) + 1
    totals = np.zeros((2 * size, 2 * size), object)
    for start in range(0, len(columns[0]), 1 << 16):
        part = [column[start : start + (1 << 16)] / STEP for column in columns]
        whole = np.array([np.ones(len(part[0])), *part]).astype(np.int64)
        halves = np.pad(
            np.r_[whole >> 26, whole & (2**26 - 1)], ((0, 0), (0, -len(part[0]) % 1024))
        )
        runs = halves.reshape(2 * size, -1, 1024).swapaxes(0, 1)  # 1,024 products fit in int64
        totals += (runs @ runs.swapaxes(1, 2)).astype(object).sum(axis=0)
    high, low = totals[:size] * 2**26 + totals[size:], np.s_[:, size:]
    return high[:, :size] * 2**26 + high[low]


def exact_slopes(xs: Sequence[Any], y: Any) -> list[Fraction]:
    rows = [[Fraction(value) for value in row] for row in _products([*xs, y])[:-1]]
    for k, _ in enumerate(rows):
        rows[k] = [value / rows[k][k] for value in rows[k]]
        for row in rows[:k] + rows[k + 1 :]:
            row[:] = [value - row[k] * other for value, other in zip(row, rows[k], strict=True)]
    return [row[-1] for row in rows[1:]]


def correct_digits(got: Any, truth: dict[int, Fraction]) -> float:
    """The fewest among the slopes that were checked, and at most the 16 that float64 holds."""
    values = np.ravel(got)[list(truth)].astype(float)
    if not np.isfinite(values).all():
        return 0.0
    pairs = zip(values.tolist(), truth.values(), strict=True)
    worst = max(abs(Fraction(value) / true - 1) for value, true in pairs)
    return max(0.0, -math.log10(max(float(worst), 1e-16)))
