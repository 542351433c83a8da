"""Robust covariances by their textbook formulas, in exact rational arithmetic."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
from oracle import digits, integers, root


def fractions(values):
    tops, bottom = integers(values)
    return np.array([Fraction(top, bottom) for top in tops])


def inverse(matrix):
    size = len(matrix)
    rows = np.c_[matrix, np.eye(size, dtype=int).astype(object)]
    for k in range(size):
        rows[k] = rows[k] / rows[k, k]
        for other in {*range(size)} - {k}:
            rows[other] = rows[other] - rows[other, k] * rows[k]
    return rows[:, size:]


def whole(values):
    """Integers and their one denominator, which multiply far sooner than fractions do."""
    scale = np.lcm.reduce([Fraction(value).denominator for value in values.flat], dtype=object)
    return np.vectorize(int, [object])(values * scale), scale


def clustered(scores, *keys):
    cells = list(zip(*keys, strict=True))
    sums = np.array([scores[[c == cell for c in cells]].sum(axis=0) for cell in set(cells)])
    return sums.T @ sums, len(sums)


def effective_rows(residuals, weights):
    """Return n (1 − r) / (1 + r) for the weighted residuals. The weights' roots are rounded."""
    e = residuals * np.array([Fraction(root(weight)) for weight in weights])
    r = max(e[1:] @ e[:-1] / (e @ e), Fraction(0))
    return len(e) * (1 - r) / (1 + r)


def exact_errors(
    columns,
    y,
    weights=None,
    intercept=True,
    cov="HC0",
    lags=0,
    cluster=None,
    coefficients=None,
    panel=None,
    on=None,
):
    """Return the estimates and their errors, intercept first.

    `coefficients` overrides K. `panel` has each row's key, within which lags are counted.
    `on` has each row's time, for Driscoll and Kraay's errors.
    """
    y = fractions(y)
    n, w = len(y), fractions(np.ones(len(y)) if weights is None else weights)
    x = np.array([[Fraction(1)] * n] * intercept + [*map(fractions, columns)]).T
    bread, k = inverse((x.T * w) @ x), coefficients or x.shape[1]
    estimates = bread @ ((x.T * w) @ y)
    residuals = y - x @ estimates
    scores, scale = whole(x * (w * residuals)[:, None])
    if cluster is not None:
        keys = cluster if isinstance(cluster, list) else [cluster]
        parts = [clustered(scores, key) for key in keys]
        count, meat = min(count for _, count in parts), sum(part for part, _ in parts)
        meat = meat - clustered(scores, *keys)[0] if keys[1:] else meat
        meat = meat * Fraction(count * (n - 1), (count - 1) * (n - k))
    elif cov == "classical":
        meat = (x.T * w) @ x * (w @ residuals**2 / (n - k)) * scale**2
    elif cov == "AR1":
        effective = effective_rows(residuals, w)
        meat = (x.T * w) @ x * (w @ residuals**2 / (effective - k)) * scale**2
    elif cov in ("HC2", "HC3"):
        rests = 1 - w * ((x @ bread) * x).sum(axis=1)
        factors = [int(2**200 / rest ** (1 + (cov == "HC3"))) for rest in rests]  # to 60 digits
        meat = (scores.T * np.array(factors, object)) @ scores * Fraction(1, 2**200)
    else:
        factor = 1 if cov == "HC0" else Fraction(n, n - k)
        if on is not None:
            scores = np.array([scores[on == time].sum(axis=0) for time in np.unique(on)])
            factor = Fraction(len(scores) * (n - 1), (len(scores) - 1) * (n - k))
        meat = scores.T @ scores
        keys = np.zeros(len(scores)) if panel is None else np.asarray(panel)
        series = [scores[keys == key] for key in set(keys)]
        for lag in range(1, lags + 1):
            across = sum(own[lag:].T @ own[:-lag] for own in series)
            meat = meat + (across + across.T) * (1 - Fraction(lag, lags + 1))
        meat = meat * factor
    covariance = bread @ meat @ bread / scale**2
    errors = [root(v) if v >= 0 else None for v in covariance.diagonal()]
    return SimpleNamespace(estimates=estimates, errors=errors, covariance=covariance)


def errors_of(fit):
    """Intercept first, if there is one."""
    fit = getattr(fit, "line", fit)
    own = fit.coef_stderr if hasattr(fit, "coef") else [fit.slope_stderr]
    return [*[fit.intercept_stderr] * fit.has_intercept, *own]


def assert_errors(fit, true, needed=10):
    found = min(map(digits, errors_of(fit), true.errors))
    assert len(errors_of(fit)) == len(true.errors) and found >= needed, f"{found:.1f} digits"
