"""The lines that are not least squares, from their definitions, in exact or 60-digit arithmetic."""

from collections import Counter
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import wraps
from itertools import combinations
from math import inf, sqrt
from statistics import NormalDist, median

import numpy as np


def fractions(values):
    return [Fraction(value) for value in np.asarray(values).tolist()]


def exact_slopes(x, y):
    """Return the slopes between the rows that differ in x, each rounded once, in order."""
    ratios = [[value.as_integer_ratio() for value in np.asarray(own).tolist()] for own in (x, y)]
    scale = max(denominator for own in ratios for _, denominator in own)
    rows = zip(*([top * (scale // bottom) for top, bottom in own] for own in ratios), strict=True)
    return sorted((y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in combinations(rows, 2) if x1 != x2)


def middle_residuals(x, y, for_positive, for_negative):
    """Return the two middle values of y − slope × x, with one slope for each sign of x."""
    rows = zip(fractions(x), fractions(y), strict=True)
    residuals = sorted(b - Fraction(for_positive if a > 0 else for_negative) * a for a, b in rows)
    return residuals[(len(x) - 1) // 2], residuals[len(x) // 2]


def _z(level):
    return NormalDist().inv_cdf((1 + level) / 2)


def theil_sen(x, y, level=0.95):
    """Return the slope and the ends of Sen's interval."""
    slopes, n = exact_slopes(x, y), len(x)
    ties = [t for own in (x, y) for t in Counter(np.asarray(own).tolist()).values()]
    variance = (n * (n - 1) * (2 * n + 5) - sum(t * (t - 1) * (2 * t + 5) for t in ties)) / 18
    slope, count, low, high = median(slopes), len(slopes), np.nan, np.nan
    if variance >= 0:
        width = _z(level) * sqrt(variance)
        low = slopes[max(round((count - width) / 2) - 1, 0)]
        high = slopes[min(round((count + width) / 2), count - 1)]
    return slope, low, high


def passing_bablok(x, y, level=0.95):
    """Return the slope and the ends of its interval, by the steps of the 1983 paper.

    It is None if the slope is not finite.
    """
    slopes, n = [s for s in exact_slopes(x, y) if abs(s + 1) > 1e-9], len(x)
    rows = combinations(zip(np.asarray(x).tolist(), np.asarray(y).tolist(), strict=True), 2)
    slopes += [inf if y2 > y1 else -inf for (x1, y1), (x2, y2) in rows if x1 == x2 and y1 != y2]
    slopes.sort()
    count, shift = len(slopes), sum(s < -1 for s in slopes)

    def at(rank):
        return slopes[rank + shift - 1] if 0 < rank + shift <= count else inf

    slope = (at((count + 1) // 2) + at(count // 2 + 1)) / 2
    if not count or slope == inf:
        return None
    lower = round((count - _z(level) * sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2)
    return (slope, at(lower), at(count - lower + 1)) if lower >= 1 else (slope, -inf, inf)


def in_60_digits(function):
    """Pass the arrays and numbers as Decimals, and return the answers as floats."""

    def convert(value):
        values = np.asarray(value).tolist()
        return np.array([*map(Decimal, values)]) if np.ndim(value) else Decimal(values)

    @wraps(function)
    def wrapped(*arguments):
        with localcontext(prec=60):
            return tuple(map(float, function(*map(convert, arguments))))

    return wrapped


def _weighted_line(x, y, w):
    x_mean, y_mean = (w * x).sum() / w.sum(), (w * y).sum() / w.sum()
    slope = (w * (x - x_mean) * (y - y_mean)).sum() / (w * (x - x_mean) ** 2).sum()
    return slope, y_mean - slope * x_mean


@in_60_digits
def huber(x, y, threshold):
    """Return the slope, the intercept, their H1 errors and the scale at the limit of IRLS."""
    n, weights, before = len(x), x * 0 + 1, y * 0
    for _ in range(5000):
        slope, intercept = _weighted_line(x, y, weights)
        r = y - intercept - slope * x
        scale = median(abs(r)) / Decimal("0.67448975019608174320222701454130718538690441504986")
        cutoff = threshold * scale
        if max(abs(r - before)) < Decimal("1e-18") * scale:
            break
        weights, before = np.array([cutoff / max(cutoff, abs(own)) for own in r]), r
    else:
        raise ArithmeticError("IRLS did not converge")
    share = Decimal(int((abs(r) <= cutoff).sum())) / n
    correction = 1 + Decimal(2) / n * (1 - share) / share
    variance = correction**2 * sum(min(abs(own), cutoff) ** 2 for own in r) / (n - 2) / share**2
    of_slope = variance / ((x - x.mean()) ** 2).sum()
    return (
        slope,
        intercept,
        of_slope.sqrt(),
        (variance / n + x.mean() ** 2 * of_slope).sqrt(),
        scale,
    )


@in_60_digits
def deming(x, y, ratio):
    """Return the slope, the intercept and their jackknife errors."""

    def line(x, y):
        u, v = x - x.mean(), y - y.mean()
        gap, sxy = (v * v).sum() - ratio * (u * u).sum(), (u * v).sum()
        slope = (gap + (gap * gap + 4 * ratio * sxy * sxy).sqrt()) / (2 * sxy) if sxy else sxy
        return slope, y.mean() - slope * x.mean()

    n = len(x)
    others = np.array([line(np.delete(x, i), np.delete(y, i)) for i in range(n)])
    variances = ((others - others.sum(axis=0) / n) ** 2).sum(axis=0) * (n - 1) / n
    return *line(x, y), *(variance.sqrt() for variance in variances)


def york_chi_squared(x, y, sigma_x, sigma_y, correlation, slope):
    """Return the least χ² for each slope. The rows lie along the last axis."""
    w = 1 / (sigma_y**2 + slope**2 * sigma_x**2 - 2 * slope * correlation * sigma_x * sigma_y)
    r = y - slope * x
    r = r - (w * r).sum(axis=-1, keepdims=True) / w.sum(axis=-1, keepdims=True)
    return (w * r * r).sum(axis=-1)


@in_60_digits
def york(x, y, sigma_x, sigma_y, correlation, start):
    """Return the slope, the intercept, their errors and χ², at the minimum nearest to `start`.

    The formulas are those of York et al. (2004), with the secant method for their iteration.
    """
    covariance = correlation * sigma_x * sigma_y

    def terms(b):
        w = 1 / (sigma_y**2 + b**2 * sigma_x**2 - 2 * b * covariance) + 0 * x
        x_mean, y_mean = (w * x).sum() / w.sum(), (w * y).sum() / w.sum()
        u, v = x - x_mean, y - y_mean
        beta = w * (u * sigma_y**2 + b * v * sigma_x**2 - (b * u + v) * covariance)
        return (w * beta * (v - b * u)).sum(), w, x_mean + beta, y_mean - b * x_mean

    before, slope = start * Decimal("1.000001"), start
    while abs(slope - before) > Decimal("1e-30") * abs(slope):
        now, earlier = terms(slope)[0], terms(before)[0]
        before, slope = slope, slope - now * (slope - before) / (now - earlier)
    _, w, adjusted, intercept = terms(slope)
    mean = (w * adjusted).sum() / w.sum()
    of_slope = 1 / (w * (adjusted - mean) ** 2).sum()
    chi_squared = (w * (y - intercept - slope * x) ** 2).sum()
    return slope, intercept, of_slope.sqrt(), (1 / w.sum() + mean**2 * of_slope).sqrt(), chi_squared
