import pickle

import numpy as np
import pytest
import scipy.stats
from pytest import approx

from fastreg import Status, Transforms, fit, fit_curve

X = np.linspace(0.5, 6, 25)
NOISE = np.random.default_rng(0).normal(0, 0.05, 25)
CURVES = {
    "exponential": lambda x, a, b: a * np.exp(b * x),
    "power": lambda x, a, b: a * x**b,
    "logarithmic": lambda x, a, b: a + b * np.log(x),
    "reciprocal": lambda x, a, b: a + b / x,
}
INVERSE = Transforms(y=np.reciprocal, y_inverse=np.reciprocal)


@pytest.mark.parametrize("model", CURVES)
def test_parameters_and_predictions_are_in_the_original_units(model):
    curve = fit_curve(X, CURVES[model](X, 2.5, -0.7), model)
    assert (curve.a, curve.b, curve.r_squared) == approx((2.5, -0.7, 1), rel=1e-13, abs=0)
    assert curve.predict([2, 9]) == approx(CURVES[model](np.array([2, 9]), 2.5, -0.7))
    assert curve.residuals(2, 10) == approx(10 - CURVES[model](2, 2.5, -0.7))
    assert curve.extrapolates([0.4, 0.5, 6, 7]).tolist() == [True, False, False, True]
    restored = pickle.loads(pickle.dumps(curve))
    assert restored.to_dict() == curve.to_dict() and restored.predict(2) == curve.predict(2)


def test_squares_are_minimised_in_the_transformed_space():
    y = 3 * X**1.5 * np.exp(NOISE)
    curve, theirs = fit_curve(X, y, "power"), scipy.stats.linregress(np.log(X), np.log(y))
    assert (curve.a, curve.b) == approx((np.exp(theirs.intercept), theirs.slope))
    straight = fit(np.log(X), np.log(y))
    assert curve.conf_int().a == approx(np.exp(straight.conf_int().intercept))
    assert curve.prediction_band(X, 0.8) == approx(np.exp(straight.prediction_band(np.log(X), 0.8)))
    assert curve.confidence_band(2) == approx(np.exp(straight.confidence_band(np.log(2))))


def test_a_decreasing_transform_keeps_low_below_high():
    curve = fit_curve(X, 1 / (1 + X + NOISE), INVERSE)
    high, low = 1 / np.array(curve.line.prediction_band(X))
    assert curve.prediction_band(X) == approx(np.array([low, high]))


def test_a_band_past_what_the_transform_reaches_is_infinite():
    low, high = fit_curve(X, 1 / (1 + X + NOISE), INVERSE).prediction_band(-0.98)
    assert 0 < low < np.inf == high
    root = fit_curve(X, (X + NOISE) ** 2, Transforms(y=np.sqrt, y_inverse=np.square))
    assert root.prediction_band(0.06).low == -np.inf


def test_a_transform_of_x_need_not_be_monotonic():
    curve = fit_curve([-3, -1, 0, 2], [19, 3, 1, 9], Transforms(x=np.square))
    assert (curve.a, curve.b) == (1, 2)
    assert curve.extrapolates([-3, 3]).tolist() == [False, True]


def test_a_transform_cannot_change_the_input():
    x = X.copy()
    fit_curve(x, X, Transforms(x=lambda v: np.sqrt(v, out=v)))
    assert (x == X).all()


@pytest.mark.parametrize("policy", ["raise", "omit", "propagate"])
@pytest.mark.parametrize(
    ("model", "x", "y", "message"),
    [
        ("exponential", [1, 2, 3], [1, 0, 3], r"y is 0 at row 1, outside the domain of ln\(y\)"),
        ("power", [1, 2, -3], [1, 2, np.nan], "x is -3 at row 2"),
        ("logarithmic", [0, 2, 3], [1, 2, 3], "x is 0 at row 0"),
        ("reciprocal", [1, 0, 3], [1, 2, 3], "x is 0 at row 1"),
        (Transforms(x=np.sqrt), [1, 2, -1], [1, 2, 3], r"x is -1 at row 2.*sqrt\(x\)"),
    ],
)
def test_a_value_outside_the_domain_names_its_row(model, x, y, message, policy):
    with pytest.raises(ValueError, match=message):
        fit_curve(x, y, model, nan_policy=policy)


def test_gaps_and_infinities_behave_as_in_fit():
    assert fit_curve([1, 2, None, 4], [1, 4, 9, 16], "power", nan_policy="omit").b == approx(2)
    assert fit_curve(np.ma.masked_equal([1, 2, 0, 4], 0), [1, 4, -9, 16], "power").n == 3
    with pytest.raises(ValueError, match="x has an infinite value at row 2"):
        fit_curve([1, 2, np.inf], [1, 2, 3], "reciprocal")
    spoiled = fit_curve([1, 2, np.nan], [1, 2, 3], "power", nan_policy="propagate")
    assert spoiled.status is Status.MISSING_VALUES and np.isnan(spoiled.predict(2))


def test_growth_over_dates():
    days = np.datetime64("2024-01-01") + np.arange(5).astype("m8[D]")
    curve = fit_curve(days, 2.0 ** np.arange(5), "exponential")
    assert (curve.b, curve.predict(np.datetime64("2024-01-11"))) == approx(
        (np.log(2), 1024), rel=1e-13, abs=0
    )
    with pytest.raises(TypeError, match="x holds dates, which this model cannot transform"):
        fit_curve(days, X[:5], "power")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("cubic", "model must be one of 'exponential', 'power', 'logarithmic', 'reciprocal'"),
        (np.log, "model must be one of"),
        (Transforms(y=np.log), "needs both y and y_inverse"),
        (Transforms(y=np.log10, y_inverse=np.exp), "does not undo"),
        (Transforms(x=np.sum), "turned shape"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(ValueError, match=message):
        fit_curve(X, X, model)


@pytest.mark.parametrize("model", ["exponential", "power"])
def test_a_subnormal_factor_is_not_printed_with_digits_that_it_lacks(model):
    straight = np.arange(20.0, 25)
    x = straight if model == "exponential" else np.exp(straight)
    curve = fit_curve(x, np.exp(-744 + 36 * straight), model)
    assert 0 < curve.a < 1e-322
    assert "ln(y) = -744 + 36·" in repr(curve)
