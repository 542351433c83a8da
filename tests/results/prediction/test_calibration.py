"""Weights that are a function of x, and calibration of every fit of one x."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx, importorskip
from scipy.optimize import brentq
from scipy.stats import t as student

from fastreg import (
    Accumulator,
    FitError,
    Transforms,
    fit,
    fit_curve,
    fit_multiple,
    fit_polynomial,
)
from fastreg._results.prediction.calibration import _Search
from fastreg._results.prediction.points import Weighting

X = np.repeat([1, 2, 5, 10, 20, 50, 100], 3)
NOISE = np.random.default_rng(2).normal(size=X.size)
Y = 0.2 + 0.5 * X - 0.001 * X**2 + 0.01 * X * NOISE


def inverse_square(x):
    return x**-2


class Textbook:
    """Weighted least squares of g(y) on the columns of x."""

    def __init__(self, columns, weight=np.ones_like, g=lambda y: y, y=Y):
        self.columns, self.weight, self.g = columns, weight, g
        design, w = np.transpose(columns(X * 1.0)), weight(X * 1.0)
        self.inverse, freedom = np.linalg.inv(design.T * w @ design), len(X) - design.shape[1]
        self.coefficients = self.inverse @ (design.T * w @ g(y))
        variance = (w * (g(y) - design @ self.coefficients) ** 2).sum() / freedom
        self.scale = student.ppf(0.975, freedom) * np.sqrt(variance)

    def band(self, x, side):
        row = np.array(self.columns(float(x)))
        reach = self.scale * np.sqrt(row @ self.inverse @ row + 1 / self.weight(float(x)))
        return row @ self.coefficients + side * reach

    def calibration(self, y, low=1, high=100):
        """The ends are the outermost crossings."""
        y, grid = self.g(y), np.linspace(low, high, 100)
        x = brentq(lambda x: self.band(x, 0) - y, low, high)

        def slack(x):
            return min(y - self.band(x, -1), self.band(x, 1) - y)

        held = [x, *(place for place in grid if slack(place) >= 0)]
        return [x, brentq(slack, low, min(held)), brentq(slack, max(held), high)]


def powers(degree):
    return lambda x: [x**k for k in range(degree + 1)]


def logs(x):
    return [x**0, np.log(x)]


FITS = {
    "line": (fit, (), powers(1), {}),
    "one predictor": (fit_multiple, (), powers(1), {}),
    "parabola": (fit_polynomial, (2,), powers(2), {}),
    "power": (fit_curve, ("power",), logs, {"g": np.log}),
    "custom": (fit_curve, (Transforms(x=np.sqrt),), lambda x: [x**0, np.sqrt(x)], {}),
}


@pytest.mark.parametrize(
    ("name", "weight"),
    [(name, weight) for name in FITS for weight in (None, np.reciprocal)]
    + [("line", inverse_square), ("parabola", lambda x: 4 / x**2)],
)
def test_bands_and_calibration(name, weight):
    function, extra, columns, options = FITS[name]
    result = pickle.loads(pickle.dumps(function(X, Y, *extra, weights=weight)))
    known = Textbook(columns, weight or np.ones_like, **options)
    back = np.log if options else np.asarray
    assert back(result.prediction_band(30)) == approx([known.band(30, s) for s in (-1, 1)])
    readings = [10.0, 12.5] if name != "custom" else [9.0, 10.0]
    found = result.calibrate([*readings, np.nan])
    truth = np.transpose([known.calibration(y) for y in readings])
    assert np.array(found[:3])[:, :2] == approx(truth, rel=1e-9)
    assert found.bounded.tolist() == [True, True, False] and np.isnan(found.x[2])
    assert result.calibrate(readings[0])[:3] == approx(truth[:, 0], rel=1e-9)


def test_replicates_and_sigma():
    line, known = fit(X, Y, weights=inverse_square), Textbook(powers(1), inverse_square)
    known.weight = lambda x: 3 / x**2
    assert line.calibrate(9, weights=known.weight)[:3] == approx(known.calibration(9))
    known.weight = lambda x: 0.01
    assert line.calibrate(9, weights=0.01)[:3] == approx(known.calibration(9))
    known = Textbook(powers(2), lambda x: (0.01 * x) ** -2)
    known.scale = 1.959963984540054
    parabola = fit_polynomial(X, Y, 2, sigma=lambda x: 0.01 * x)
    assert parabola.calibrate(9)[:3] == approx(known.calibration(9))
    each = parabola.calibrate([9, 9], sigma=[0.1, 0.2])
    known.weight = lambda x: 25
    assert np.array(each[:3])[:, 1] == approx(known.calibration(9))


def test_a_function_serves_every_mode_and_source():
    slope = Textbook(powers(1), inverse_square).coefficients[1]
    data, options = {"x": X, "y": Y}, {"weights": inverse_square}
    parts = iter([{"x": X[:9], "y": Y[:9]}, {"x": X[9:], "y": Y[9:]}])
    found = [
        fit("x", "y", data=parts, **options).slope,
        fit(X, np.c_[Y, Y], axis=0, **options).slope[1],
        fit(X, Y, by=0 * X, **options).slope[0],
        fit(X, Y, window="expanding", **options).slope[-1],
        fit(X, Y, cov="HC3", **options).slope,
        fit([*X, np.nan], [*Y, 1], nan_policy="omit", **options).slope,
        fit(np.ma.masked_equal([*X, 0], 0), [*Y, 1], **options).slope,
        Accumulator.from_dict(Accumulator().update(X, Y, inverse_square).to_dict()).result().slope,
    ]
    assert found == approx([slope] * 8, rel=1e-12)
    line = fit("x", "y", data=data, **options)
    assert line.influence(X, Y).leverage.sum() == approx(2)
    with pytest.raises(ValueError, match="this fit is weighted"):
        line.x_on_y().prediction_band(3)
    many = fit(X, np.c_[Y, 2 * Y], axis=0, **options).calibrate(np.array([[9, 18]]))
    truth = Textbook(powers(1), inverse_square).calibration(9)
    assert approx(np.array([truth, truth])) == np.array(many[:3])[:, 0].T
    da = importorskip("dask.array")
    assert fit(da.from_array(X, 5), da.from_array(Y, 5), **options).slope == approx(slope)


def test_what_a_function_cannot_do():
    with pytest.raises(ValueError, match=r"weights \(the function at x = 0.0\) .*infinite.* row 0"):
        fit(X - 1, Y, weights=inverse_square)
    with pytest.raises(ValueError, match="x has a missing value"):
        fit([*X, None], [*Y, 1], weights=inverse_square)
    with pytest.raises(ValueError, match=r"turned shape \(21,\) into \(3,\)"):
        fit(X, Y, weights=lambda x: x[:3])
    with pytest.raises(TypeError, match="only where there is one x"):
        fit_multiple(np.c_[X, X**2], Y, weights=inverse_square)
    with pytest.raises(ValueError, match="must depend on that x alone"):
        fit(X, Y, weights=lambda x: x**-2 / np.mean(x**-2))
    with pytest.raises(TypeError, match="function for weights must map any array"):
        fit(X, Y, weights=math.sqrt)
    power = 2
    line = fit(X, Y, weights=lambda x: x**-power)
    power = 1
    with pytest.raises(ValueError, match=r"gave 0.0001 at x = 100.0, but then 0.01"):
        line.calibrate(9)
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(fit(X, Y, weights=lambda x: 1 / np.maximum(x, 0.5) ** 2))
    x = X * 1.0
    fit(x, Y, weights=lambda x: np.reciprocal(x, out=x))
    assert (x == X).all()


def test_a_scatter_that_outgrows_the_slope_leaves_one_side_open():
    y = X * (1 + 0.6 * NOISE)
    found, known = (
        fit(X, y, weights=inverse_square).calibrate(30),
        Textbook(powers(1), inverse_square, y=y),
    )
    assert found.low == approx(brentq(lambda x: known.band(x, 1) - 30, 1, 100))
    assert (found.high, found.bounded) == (np.inf, False)


HILL = 100 - 0.04 * (X - 40.0) ** 2 + 0.1 * NOISE


def test_an_answer_that_is_not_unique():
    parabola, known = fit_polynomial(X, HILL, 2), Textbook(powers(2), y=HILL)
    left, right = known.calibration(80, 1, 40), known.calibration(80, 40, 100)
    with pytest.raises(FitError, match=f"not unique.* at {left[0]:.6g} and {right[0]:.6g}"):
        parabola.calibrate(80)
    assert parabola.calibrate(80, within=(40, 100))[:3] == approx(right)
    with pytest.warns(RuntimeWarning, match="1 of 2 readings is not unique"):
        found = parabola.calibrate([80, 0])
    assert np.isnan(found.x[0]) and found.x[1] == approx(known.calibration(0, 40, 100)[0])
    peak = known.band(-known.coefficients[1] / known.coefficients[2] / 2, 0)
    with pytest.raises(FitError, match="not unique"):
        parabola.calibrate(peak - 1e-8)
    with pytest.raises(FitError, match="does not reach this y for x from 1 to 100"):
        parabola.calibrate(peak + 1e-8, within=(1, 100))
    with pytest.raises(FitError, match="does not reach this y"):
        parabola.calibrate(peak + 1e-8)


def test_the_ends_of_the_range():
    curve = fit_curve(X, Y, "power")
    first, last = (curve.calibrate(curve.predict(x)) for x in (1, 100))
    for found, x in ((first, 1), (last, 100)):
        known = Textbook(logs, g=np.log).calibration(curve.predict(x), 0.1, 999)
        assert found[:3] == approx(known) and found.bounded
    with pytest.warns(RuntimeWarning, match="does not reach them"):
        assert np.isnan(curve.calibrate([99], within=(1, 100)).x).all()
    wider = Textbook(logs, g=np.log).calibration(99, 1, 999)
    assert curve.calibrate(99)[:3] == approx(wider)
    assert curve.calibrate(99, within=(1, 999))[:3] == approx(wider)
    assert curve.calibrate(curve.predict([0.01, 3]), within=(-5, 1e6)).x == approx([0.01, 3])
    t = np.linspace(0, 10, 12)
    with pytest.raises(FitError, match=r"at 2.768\d* and 7.225\d* and 3000"):
        fit_polynomial(t, t * (10 - t) * (1 - t / 3000), 3).calibrate(20, within=(0, 1e4))


def test_a_pole_is_no_answer():
    x = np.array([-3, -2, -1, 1, 2, 3.5])
    curve = fit_curve(x, 1 + 2 / x, "reciprocal")
    assert curve.calibrate([3, -1, 1000]).x == approx([1, -1, 2 / 999])
    with pytest.raises(FitError, match="does not reach"):
        curve.calibrate(1.1, within=(-3, 3.5))
    assert curve.calibrate([1.1, 0.9]).x == approx([20, -20])
    positive = fit_curve(x[3:], 1 + 2 / x[3:], "reciprocal")
    assert positive.calibrate(201).x == approx(0.01)
    with pytest.raises(FitError, match="does not reach"):
        positive.calibrate(0.9)  # which lies on the other side of the pole


def test_a_curve_is_followed_past_its_range_while_it_is_monotonic():
    x, y = np.array([[1, 2, 5, 10, 20, 50], [1.9, 4.1, 10.3, 19.6, 39, 102]])
    parabola = fit_polynomial(x, y, 2, weights=lambda x: 1 / x**2)
    found = parabola.calibrate(y)
    assert found.x[[0, -1]] == approx([0.980991, 50.70845], rel=1e-6) and found.bounded.all()
    assert parabola.prediction_band(found.low).high == approx(y)
    assert parabola.prediction_band(found.high).low == approx(y)
    arch = fit_polynomial(x, x * (200 - x), 2)  # it turns at 100, where y is 10,000
    assert arch.calibrate([9999, -201]).x == approx([99, -1])
    with pytest.raises(FitError, match=r"does not reach this y .* to (100|99.99)"):
        arch.calibrate(10_001)
    bowl = fit_polynomial(x, (x - 20) ** 2, 2)
    assert bowl.calibrate(625).x == approx(45)  # the answer within the range comes first
    with pytest.raises(FitError, match="not unique: the fit has this y at -20 and 60"):
        bowl.calibrate(1600)


def test_dates_and_tables():
    days = np.datetime64("2024-01-01") + X.astype("m8[D]")
    found = fit_curve(days, np.exp(0.1 * X), "exponential").calibrate(np.exp(3.05))
    assert abs(found.x - np.datetime64("2024-01-31T12")) < np.timedelta64(1, "ms")
    pd = importorskip("pandas")
    model = fit_polynomial("c", "s", 2, data={"c": X, "s": Y}, weights=inverse_square)
    table = model.calibrate(data=pd.DataFrame({"s": [9.0]}, ["vial"])).to_frame()
    assert table.loc["vial"].tolist() == approx(
        [*Textbook(powers(2), inverse_square).calibration(9), 1]
    )


def test_a_curve_for_each_analyte():
    data = {"c": [*X, *X, 1], "s": [*Y, *2 * Y, 1], "analyte": [*"a" * 21, *"b" * 21, "c"]}
    curves = fit_polynomial("c", "s", 2, data=data, by="analyte", weights=inverse_square)
    samples = {"s": [18, 9, 20, 9], "analyte": [*"babc"]}
    known = Textbook(powers(2), inverse_square)
    truth = [known.calibration(9)] * 2 + [known.calibration(10), [np.nan] * 3]
    found = curves.calibrate(data=samples, within=(1, 100))
    assert np.transpose(found[:3]) == approx(np.array(truth), nan_ok=True)
    each = fit_polynomial(X, np.c_[Y, 2 * Y], 2, axis=0, weights=inverse_square)
    assert each.calibrate(np.array([[9, 20]]), within=(1, 100)).low[0] == approx(
        [t[1] for t in truth[1:3]]
    )


def test_a_reading_below_the_blank():
    known = Textbook(powers(1), lambda x: 1 / abs(x))
    found = fit(X, Y, weights=lambda x: 1 / x).calibrate(0.1)
    assert found.x < 0 and found[:3] == approx(known.calibration(0.1, -9.5, 9))


def test_refusals():
    with pytest.raises(ValueError, match="a model of one x"):
        fit_multiple(np.c_[X, X**2], Y).calibrate(3)
    many = fit_polynomial(X, np.c_[Y, Y], 2, axis=0)
    with pytest.raises(ValueError, match="pass within="):
        many[0].calibrate(9)
    with pytest.raises(ValueError, match="within must be two values"):
        many[0].calibrate(9, within=(100, 1))


@given(st.floats(1, 100), st.sampled_from([0, 1e6, -1e9]), st.sampled_from([1e-30, 1, 1e30]))
def test_calibration_undoes_prediction(x, offset, scale):
    cubic = fit_polynomial(X + offset, scale * Y, 3)
    found = cubic.calibrate(cubic.predict(x + offset))
    assert found.x - offset == approx(x, abs=1e-11 + 2e-16 * abs(offset))
    assert found.low < found.x < found.high


@given(st.floats(-0.999, 0.999), st.sampled_from([0.1, -1234.567, 1e6 + 0.3]))
def test_every_crossing_of_a_wiggle_is_seen(y, start):
    """Chebyshev's ninth polynomial takes each value between -1 and 1 nine times."""
    u = np.linspace(-1, 1, 40)
    wiggle = fit_polynomial(start + 3.7 * (u + 1), np.cos(9 * np.arccos(u)), 9)
    search = _Search(wiggle, wiggle._x_ranges()[0], 0.95, Weighting())
    assert search.crossings(np.array([y])).sum() == 9 and np.diff(search.grid).max() < 7.4 / 500
