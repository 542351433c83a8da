"""Computes exact slopes, by whole-number arithmetic that owes nothing to fastreg."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._model.variables import Floats

STEP = 2.0**-40  # Values are multiples of this and below 4096, so each is two 26-bit integers.


def on_grid(values: Floats) -> Floats:
    """Return values rounded to multiples of `STEP`."""
    return np.rint(values / STEP) * STEP


def _products(columns: Sequence[Floats]) -> NDArray[np.object_]:
    """Return the exact cross-products of a column of ones and these, in units of `STEP`."""
    size = len(columns) + 1
    totals = np.zeros((2 * size, 2 * size), object)
    for start in range(0, len(columns[0]), 1 << 16):
        chunk = [column[start : start + (1 << 16)] / STEP for column in columns]
        whole = np.array([np.ones(len(chunk[0])), *chunk]).astype(np.int64)
        halves = np.r_[whole >> 26, whole & (2**26 - 1)]
        # The sum of 1,024 products of halves fits in int64.
        padded = np.pad(halves, ((0, 0), (0, -len(chunk[0]) % 1024)))
        blocks = padded.reshape(2 * size, -1, 1024).swapaxes(0, 1)
        totals += (blocks @ blocks.swapaxes(1, 2)).astype(object).sum(axis=0)
    # The halves are joined again, first in the rows and then in the columns.
    rows = totals[:size] * 2**26 + totals[size:]
    products: NDArray[np.object_] = rows[:, :size] * 2**26 + rows[:, size:]
    return products


def exact_slopes(xs: Sequence[Floats], y: Floats) -> list[Fraction]:
    """Return the exact least-squares slopes, by Gauss–Jordan elimination in fractions."""
    rows = [[Fraction(value) for value in row] for row in _products([*xs, y])[:-1]]
    for k, _ in enumerate(rows):
        rows[k] = [value / rows[k][k] for value in rows[k]]
        for row in rows[:k] + rows[k + 1 :]:
            row[:] = [value - row[k] * other for value, other in zip(row, rows[k], strict=True)]
    return [row[-1] for row in rows[1:]]


def correct_digits(got: ArrayLike, truth: dict[int, Fraction]) -> float:
    """Return the fewest correct digits among the slopes at `truth`'s indices, and at most 16."""
    values = np.ravel(got)[list(truth)].astype(float)
    if not np.isfinite(values).all():
        return 0.0
    pairs = zip(values.tolist(), truth.values(), strict=True)
    worst = max(abs(Fraction(value) / true - 1) for value, true in pairs)
    return max(0.0, -math.log10(max(float(worst), 1e-16)))
