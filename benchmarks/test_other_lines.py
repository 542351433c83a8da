"""The lines that are not least squares. fastreg's times include the interval and the p-value."""

import numpy as np
import odrpack
import pymannkendall
import pytest
import robustat_py
import statsmodels.api as sm
from scipy import stats

from fastreg import compat, fit, fit_deming, fit_huber, fit_passing_bablok, fit_theil_sen, fit_york


def heavy_tailed(rows):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(rows)
    return x, 0.5 * x + rng.standard_t(3, rows)


def trends(series, rows):
    rng = np.random.default_rng(0)
    years = np.arange(float(rows))
    return years, 0.02 * years + rng.standard_t(3, (series, rows))


def with_inference(line):
    return line.slope, line.conf_int(), line.p_value


def test_theil_sen_of_5000_rows(race):
    x, (y,) = trends(1, 5000)
    contenders = {
        "fastreg": lambda: with_inference(fit_theil_sen(x, y)),
        "pymannkendall": lambda: pymannkendall.original_test(y).slope,
        "SciPy": lambda: stats.theilslopes(y, x),
    }
    assert contenders["fastreg"]()[0] == pytest.approx(contenders["pymannkendall"](), rel=1e-14)
    race(contenders, {"pymannkendall": 100})


@pytest.mark.parametrize("method", [fit_theil_sen, fit_passing_bablok])
@pytest.mark.parametrize("has_ties", [False, True], ids=["continuous", "whole numbers"])
def test_order_statistics_of_a_million_rows(race, method, has_ties):
    x, y = heavy_tailed(1_000_000)
    if has_ties:
        x, y = np.round(10 * x), np.round(10 * y)
    contenders = {
        "fastreg": lambda: with_inference(method(x, y)),
        "kendalltau": lambda: stats.kendalltau(x, y).statistic,
    }
    assert method(x, y).tau == pytest.approx(contenders["kendalltau"](), rel=1e-12)
    race(contenders, at_most={"kendalltau": 3})


@pytest.mark.parametrize(("rows", "target"), [(40, 1.5), (500, 6)])
def test_theil_sen_of_100_000_series(race, rows, target):
    x, y = trends(100_000, rows)
    first, second = np.triu_indices(rows, 1)
    dx, middle = x[second] - x[first], len(first) // 2
    step = max(1, 100_000 // len(first))  # The slopes of so many series stay in the cache.

    def upper_medians():
        found = np.empty(len(y))
        for start in range(0, len(y), step):
            some = y[start : start + step]
            slopes = some.take(second, axis=1)
            slopes -= some.take(first, axis=1)
            slopes /= dx
            slopes.partition(middle, axis=1)
            found[start : start + step] = slopes[:, middle]
        return found

    contenders = {
        "fastreg": lambda: with_inference(fit_theil_sen(x, y, axis=1)),
        "NumPy's partition": upper_medians,
    }
    race(contenders, {"NumPy's partition": target})


def test_theilslopes(race):
    x, y = trends(1000, 40)
    contenders = {
        "fastreg": lambda: compat.theilslopes(y, x, axis=1),
        "SciPy": lambda: stats.theilslopes(y, x, axis=1),
    }
    race(contenders, {"SciPy": 2})


def test_huber_of_100_000_series(race):
    x, y = trends(100_000, 40)
    design, estimator = sm.add_constant(x), robustat_py.MEstimator("huber", "mad")
    contenders = {
        "fastreg": lambda: with_inference(fit_huber(x, y, axis=1)),
        "robustat-py": lambda: [_robustat_slope(estimator, design, own) for own in y],
    }
    race(contenders, {"robustat-py": 12})


def _robustat_slope(estimator, design, y):
    try:
        return estimator.fit(design, y).coefficients[1]
    except robustat_py.RobustError:
        return np.nan


def test_huber_of_a_million_rows(race):
    x, y = heavy_tailed(1_000_000)
    design = sm.add_constant(x)
    contenders = {
        "fastreg": lambda: with_inference(fit_huber(x, y)),
        "statsmodels": lambda: sm.RLM(y, design).fit().params[1],
        "robustat-py": lambda: robustat_py.MEstimator("huber", "mad").fit(design, y),
    }
    assert contenders["fastreg"]()[0] == pytest.approx(contenders["statsmodels"](), rel=1e-7)
    race(contenders, {"statsmodels": 60})


@pytest.mark.parametrize("method", ["york", "deming"])
def test_errors_in_both_variables(race, method):
    rng = np.random.default_rng(0)
    sigma_x, sigma_y = rng.uniform(0.1, 0.5, (2, 200_000)) if method == "york" else (0.3, 0.3)
    truth = rng.uniform(0, 10, 200_000)
    x, y = rng.normal(truth, sigma_x), rng.normal(1 + 2 * truth, sigma_y)
    weights = {"weight_x": sigma_x**-2, "weight_y": sigma_y**-2}
    derivatives = {
        "jac_beta": lambda x, beta: np.stack([np.ones_like(x), x]),
        "jac_x": lambda x, beta: np.full_like(x, beta[1]),
    }

    def ours():
        return fit_york(x, y, sigma_x, sigma_y) if method == "york" else fit_deming(x, y)

    def theirs():
        start = np.array([start_line.intercept, start_line.slope])
        return odrpack.odr_fit(lambda x, b: b[0] + b[1] * x, x, y, start, **weights, **derivatives)

    start_line = fit(x, y)
    assert ours().slope == pytest.approx(theirs().beta[1], rel=1e-5)
    contenders = {"fastreg": lambda: with_inference(ours()), "odrpack": theirs}
    race(contenders, {"odrpack": 100} if method == "york" else None)


def test_ar1_errors_of_100_000_series(race):
    x, y = trends(100_000, 480)

    def by_hand():
        u = x - x.mean()
        slope = y @ u / (u @ u)
        residuals = y - y.mean(axis=1, keepdims=True) - slope[:, None] * u
        sse = np.vecdot(residuals, residuals)
        r = np.maximum(np.vecdot(residuals[:, 1:], residuals[:, :-1]) / sse, 0)
        return np.sqrt(sse / (len(x) * (1 - r) / (1 + r) - 2) / (u @ u))

    contenders = {"fastreg": lambda: fit(x, y, axis=1, cov="AR1").slope_stderr, "NumPy": by_hand}
    assert contenders["fastreg"]() == pytest.approx(by_hand(), rel=1e-10)
    race(contenders, {"NumPy": 2})
