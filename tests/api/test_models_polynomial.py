import pickle
from functools import cache

import nist
import numpy as np
import pytest
from awkward import EPOCH_NS
from oracle import exact_model, exact_powers, model_digits
from pytest import approx

from fastreg import FitError, Status, fit, fit_multiple, fit_polynomial

pytestmark = pytest.mark.usefixtures("path")
DEGREES = {"Norris": 1, "NoInt1": 1, "NoInt2": 1, "Pontius": 2, "Filip": 10}
DEGREES |= {f"Wampler{k}": 5 for k in range(1, 6)}


def wave(n):
    t, noise, w = np.random.default_rng(n).uniform(-1, 1, (3, n))
    return t, 2 + np.sin(3 * t + 1) + 0.01 * noise, w + 1.5


@pytest.mark.parametrize("name", DEGREES)
def test_nist(data_dir, name):
    data = nist.read(data_dir, name)
    model = fit_polynomial(data.x, data.y, DEGREES[name], intercept="NoInt" not in name)
    estimates, errors = model_digits(model, data)
    assert estimates >= 13 and errors >= 12
    assert model.residual_std == approx(float(data.residual_std), rel=1e-12, abs=1e-14)


@cache
def solved_wave(degree, n, place, intercept):
    """Once for all the vector paths."""
    t, y, w = wave(n)
    x, w = place(t), w if n < 100 else None
    return x, y, w, exact_model(exact_powers(x, degree), y, w, intercept)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("degree", "n"), [(1, 9), (3, 9), (6, 99), (7, 99), (14, 99), (3, 90_000)])
@pytest.mark.parametrize(
    "place",
    [
        lambda t: t,
        lambda t: 2000 + 20 * t,
        lambda t: 1e9 + t,
        lambda t: EPOCH_NS + (t * 1e3).astype(np.int64),
    ],
)
def test_against_exact_arithmetic(degree, n, place, intercept):
    x, y, w, true = solved_wave(degree, n, place, intercept)
    model = fit_polynomial(x, y, degree, weights=w, intercept=intercept)
    assert min(model_digits(model, true)) >= 13
    assert np.sum((1 if w is None else w) * model.residuals(x, y) ** 2) == approx(
        true.sse, rel=1e-11, abs=0
    )


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_extreme_scales(scale):
    t, y, _ = wave(50)
    model, wanted = fit_polynomial(t * scale, y * scale, 3), fit_polynomial(t, y, 3)
    assert model.t_statistics == approx(wanted.t_statistics, rel=1e-14, abs=0)
    assert model.coef[:2] == approx(wanted.coef[:2] * [1, 1 / scale], rel=1e-14, abs=0)
    assert model.confidence_band(scale / 2).low / scale == approx(wanted.confidence_band(0.5).low)


def test_the_highest_degree():
    t, y, _ = wave(400)
    wanted = np.polynomial.Chebyshev.fit(t, y, 30)
    assert fit_polynomial(100 + t, y, 30).predict(100 + t) == approx(wanted(t), rel=1e-11, abs=0)


def test_bands_are_those_of_the_powers():
    t, y, w = wave(60)
    powers = t[:, None] ** [1, 2, 3]
    model, wanted = fit_polynomial(t, y, 3, weights=w), fit_multiple(powers, y, weights=w)
    assert model.full_covariance == approx(wanted.full_covariance, rel=1e-11, abs=0)
    assert model.prediction_band(t, weights=w) == approx(
        np.array(wanted.prediction_band(powers, weights=w))
    )
    assert pickle.loads(pickle.dumps(model)).predict(t[:4].reshape(2, 2)).ravel() == approx(
        model.predict(t[:4])
    )
    assert model.names == ["x", "x^2", "x^3"] and model.extrapolates([0, 1]).tolist() == [
        False,
        True,
    ]


def test_dates():
    days = np.datetime64("2024-01-01", "s") + np.arange(9).astype("m8[D]")
    y = np.arange(9) ** 2
    model = fit_polynomial(days, y, 2, per="week")
    assert model.coef[1] == 49 and model.predict(np.datetime64("2024-01-11")) == approx(100)
    assert fit_polynomial(days, y, 1).coef[0] == fit(days, y).slope


def test_gaps():
    x, y = [0, 1, 2, 3, 1e300], [0, 1, 4, 9, np.nan]
    assert fit_polynomial(x, y, 2, nan_policy="omit").coef.tolist() == [0, 1]
    spoiled = fit_polynomial(x, y, 2, nan_policy="propagate")
    assert spoiled.status is Status.MISSING_VALUES and np.isnan(spoiled.predict(1))


@pytest.mark.parametrize(
    ("x", "degree", "error", "message"),
    [
        ([0.1, 0.2, 0.3] * 4, 3, FitError, r"'x\^3' depends on the lower powers"),
        ([1, 2, 3], 3, FitError, "needs at least 4 usable rows"),
        ([1, 1, 1], 2, FitError, "x is constant"),
        ([1, 2, 3], 31, ValueError, "degree must be from 1 to 30, not 31"),
        ([1, 2, 3], 0, ValueError, "degree must be from 1 to 30"),
        ([1, 2, 3], 2.0, TypeError, "degree must be an integer"),
    ],
)
def test_refusals(x, degree, error, message):
    with pytest.raises(error, match=message):
        fit_polynomial(x, range(len(x)), degree)


@pytest.mark.parametrize("degree", [2, 3, 5, 9])
@pytest.mark.parametrize("far", [[1e3], [1e7], [1e5, -3e4], [1e12, 1e6]])
def test_far_values_of_x_cost_no_digits(degree, far):
    x, y, _ = wave(60)
    x[: len(far)] = far
    true = exact_model(exact_powers(x, degree), y)
    assert min(model_digits(fit_polynomial(x, y, degree), true)) >= 13


def test_pandas_scalars():
    pd = pytest.importorskip("pandas")
    model = fit_polynomial(pd.date_range("2020", periods=6), np.arange(6) ** 2, 2)
    assert model.predict(pd.Timestamp("2020-01-08")) == approx(49)


@pytest.mark.parametrize(("degree", "rate", "n"), [(8, 15, 200), (12, 15, 200), (7, 3e4, 70_000)])
def test_steep_weights(degree, rate, n):
    x = np.linspace(0, 10, n)
    y, w = np.sin(x) + 0.01 * np.random.default_rng(0).normal(size=n), np.exp(-rate * x)
    true = exact_model(exact_powers(x[w > 0], degree), y[w > 0], w[w > 0])
    assert min(model_digits(fit_polynomial(x, y, degree, weights=w), true)) >= 14


def test_too_few_rows_of_any_weight():
    x = np.linspace(0, 10, 200)
    with pytest.raises(FitError, match="weights span too wide a range"):
        fit_polynomial(x, np.sin(x), 8, weights=np.exp(-400 * x))
    with pytest.raises(FitError, match="weights"):
        fit_polynomial([0, 1, 2, 0, 1, 2, 3], range(7), 3, weights=[1] * 6 + [0])
