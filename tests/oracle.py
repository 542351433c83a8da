"""Least squares in exact rational arithmetic, on the values as they are stored."""

import math
from fractions import Fraction
from operator import lshift, mul
from types import SimpleNamespace

import numpy as np

HUGE, TINY = Fraction(2) ** 1023, Fraction(1, 2**1022)


def integers(values):
    """Whole numbers, and the one denominator that they share. Such a pair is left as it is."""
    if isinstance(values, tuple):
        return values
    values = np.asarray(values)
    if values.dtype.kind in "Mm":
        values = values.astype(np.int64)
    if values.dtype.kind in "iub":
        return [int(v) for v in values.tolist()], 1
    assert np.isfinite(values).all()
    mantissas, exponents = np.frexp(values.astype(np.float64))
    tops = np.ldexp(mantissas, 53).astype(np.int64)
    zeros = np.frexp(tops & -tops)[1] - 1  # trailing bits, which would only lengthen the numbers
    tops, exponents = tops >> zeros.clip(0), np.where(tops, exponents - 53 + zeros, 0)
    lowest = int(exponents.min(initial=0))
    return list(map(lshift, tops.tolist(), (exponents - lowest).tolist())), 1 << -lowest


def root(value):
    """A square root, right to 40 digits."""
    return Fraction(
        math.isqrt(value.numerator * value.denominator << 280), value.denominator << 140
    )


def exact_line(x, y, weights=None, intercept=True, effective=None):
    """None if there is no line; fields that are undefined are None too."""
    (xs, dx), (ys, dy) = integers(x), integers(y)
    ws, dw = ([1] * len(xs), 1) if weights is None else integers(weights)
    n = sum(w > 0 for w in ws)
    if n < 2:
        return None
    wx, wy = (xs, ys) if weights is None else ([*map(mul, ws, xs)], [*map(mul, ws, ys)])
    total = Fraction(sum(ws), dw)
    mx, my = Fraction(sum(wx), dw * dx) / total, Fraction(sum(wy), dw * dy) / total
    sxx = Fraction(sum(map(mul, wx, xs)), dw * dx * dx) - intercept * total * mx * mx
    sxy = Fraction(sum(map(mul, wx, ys)), dw * dx * dy) - intercept * total * mx * my
    syy = Fraction(sum(map(mul, wy, ys)), dw * dy * dy) - intercept * total * my * my
    if sxx == 0:
        return None
    slope = sxy / sxx
    line = SimpleNamespace(n=n, slope=slope, x_mean=mx, y_mean=my, sxx=sxx, sxy=sxy, syy=syy)
    line.intercept = intercept * (my - slope * mx)
    line.sse = syy - slope * sxy
    line.r_squared = slope * sxy / syy if syy else None
    line.r = root(line.r_squared) * (1 if slope > 0 else -1) if syy else None
    line.residual_std = line.slope_stderr = line.intercept_stderr = None
    if (freedom := (effective or n) - 1 - intercept) > 0:
        variance = line.sse / freedom
        line.residual_std, line.slope_stderr = root(variance), root(variance / sxx)
        line.intercept_stderr = intercept * root(variance * (1 / total + mx * mx / sxx))
    return line


def digits(got, true):
    """Correct significant digits. Outside float64's range, inf or (nearly) 0 is right."""
    true, got = Fraction(true), float(got)
    if abs(true) > HUGE and math.isinf(got):
        return math.inf if (got > 0) == (true > 0) else 0
    if not math.isfinite(got):
        return 0
    error = abs(Fraction(got) - true)
    if error == 0 or (0 < abs(true) < TINY and error < TINY / 10**13):
        return math.inf
    if true == 0:
        return 0
    ratio = abs(true) / error
    return math.log10(ratio.numerator) - math.log10(ratio.denominator)


def assert_contract(fit, true, slope_digits=14, error_digits=12):
    """The accuracy contract, as docs/accuracy.md states it."""
    assert fit.n == true.n
    if true.r is None:
        assert fit.slope == 0 and math.isnan(fit.r)
        return
    wanted = dict.fromkeys(["sxx", "syy"], min(slope_digits, error_digits))
    if abs(true.r) >= Fraction(1, 10):
        wanted |= dict.fromkeys(["slope", "r"], slope_digits)
    else:
        assert abs(fit.r - true.r) < 10.0 ** -(slope_digits + 1)
    if true.slope_stderr is None:
        assert math.isnan(fit.slope_stderr)
    elif 1 - true.r_squared >= Fraction(1, 10**17):
        errors = ["slope_stderr", "sse", "residual_std", "intercept_stderr"]
        wanted |= dict.fromkeys(errors, error_digits)
    for name, needed in wanted.items():
        found = digits(getattr(fit, name), getattr(true, name))
        assert found >= needed, f"{name} has {found:.1f} correct digits of {needed}"


def exact_model(columns, y, weights=None, intercept=True, effective=None):
    """Columns are arrays, or (whole numbers, denominator) pairs. The intercept comes first."""
    ws, dw = ([1] * len(y), 1) if weights is None else integers(weights)
    variables = [([1] * len(ws), 1)] * intercept
    variables += map(integers, [*columns, y])
    rows = []
    for k, (values, scale) in enumerate(variables):
        weighted = values if weights is None else list(map(mul, ws, values))
        own = [Fraction(sum(map(mul, weighted, v)), dw * scale * d) for v, d in variables[k:]]
        rows.append([row[k] for row in rows] + own)
    size = len(rows) - 1
    for k in range(size):  # the sweep operator, which leaves the inverse in place
        pivot, rows[k][k] = rows[k][k], Fraction(1)
        rows[k] = [value / pivot for value in rows[k]]
        for row in rows[:k] + rows[k + 1 :]:
            factor, row[k] = row[k], 0
            row[:] = [value - factor * other for value, other in zip(row, rows[k], strict=True)]
    sse, freedom = rows[size][size], (effective or sum(w > 0 for w in ws)) - size
    errors = [root(sse / freedom * rows[k][k]) if freedom > 0 else 0 for k in range(size)]
    return SimpleNamespace(estimates=[row[size] for row in rows[:size]], errors=errors, sse=sse)


def decay_factors(ages):
    """2^-age for ages given as fractions, each to 52 bits however small it is."""
    wholes = [math.ceil(age) for age in ages]
    oldest = max(wholes)
    pairs = zip(ages, wholes, strict=True)
    tops = [round(2.0 ** float(52 + whole - age)) << (oldest - whole) for age, whole in pairs]
    return tops, 1 << (52 + oldest)


def exact_powers(x, degree):
    values, scale = integers(x)
    return [([value**k for value in values], scale**k) for k in range(1, degree + 1)]


def model_digits(model, true):
    """The fewest correct digits among the coefficients, and among their standard errors."""
    kept = slice(not model.has_intercept, None)
    estimates = zip([model.intercept, *model.coef][kept], true.estimates, strict=True)
    errors = zip([model.intercept_stderr, *model.coef_stderr][kept], true.errors, strict=True)
    errors = [pair for pair in errors if Fraction(pair[1])]
    return min(digits(*pair) for pair in estimates), min((digits(*p) for p in errors), default=99)
