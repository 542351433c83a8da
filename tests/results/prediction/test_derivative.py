"""`derivative` of lines, polynomials and curves, against exact arithmetic."""

from fractions import Fraction
from math import perm

import numpy as np
import pytest
from oracle import digits, exact_model, exact_powers
from pytest import approx, importorskip

from fastreg import Transforms, fit, fit_curve, fit_huber, fit_multiple, fit_polynomial

RNG = np.random.default_rng(3)
N = 80
X = np.sort(RNG.uniform(1, 4, N))
Y = np.exp(X) + RNG.normal(size=N) / 9
KEYS = RNG.integers(0, 2, N)
DAYS = np.datetime64("2024-01-01", "ns") + (X * 86_400e9).astype("m8[ns]")


def exact_derivative(x, y, degree, at, order, intercept=True):
    estimates = exact_model(exact_powers(x, degree), y, intercept=intercept).estimates[intercept:]
    at = Fraction(np.asarray(at).item())
    return sum(
        b * perm(k, order) * at ** (k - order) for k, b in enumerate(estimates, 1) if k >= order
    )


@pytest.mark.parametrize("degree", [1, 2, 3, 6])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, Y),
        (X + 1e9, Y + 1e9),
        (2**60 + (X * 1000).astype(np.int64), Y),
        (X * 1e-40, Y * 1e-250),
        (X * 1e45, Y * 1e250),
    ],
    ids=["plain", "offset", "wide integers", "tiny", "huge"],
)
def test_a_polynomial(path, x, y, degree):
    single, windows = fit_polynomial(x, y, degree), fit_polynomial(x, y, degree, window=50)
    for order in range(1, degree + 1):
        for row in (50, N - 1):
            true = exact_derivative(x, y, degree, x[row], order)
            assert digits(single.derivative(x, order)[row], true) >= 12
            true = exact_derivative(
                x[row - 49 : row + 1], y[row - 49 : row + 1], degree, x[row], order
            )
            assert digits(windows.derivative(x, order)[row], true) >= 11
    assert not single.derivative(x, degree + 1).any()


def test_without_an_intercept():
    found = fit_polynomial(X, Y, 3, intercept=False).derivative(2.5, 2)
    assert type(found) is float and digits(found, exact_derivative(X, Y, 3, 2.5, 2, False)) >= 13


@pytest.mark.parametrize("model", [fit, fit_huber, lambda x, y: fit_multiple({"x": x}, y)])
def test_a_line(model):
    line = model(X, Y)
    slope = line.coef[0] if hasattr(line, "coef") else line.slope
    x = np.array([1, np.nan, 7.0])
    np.testing.assert_array_equal(line.derivative(x), [slope, np.nan, slope])
    np.testing.assert_array_equal(line.derivative(x, 2), [0, np.nan, 0])


@pytest.mark.parametrize("model", ["exponential", "power", "logarithmic", "reciprocal"])
def test_a_curve(model):
    mpmath = importorskip("mpmath")
    curve = fit_curve(X, Y, model)
    a, b = curve.a, curve.b
    formula = {
        "exponential": lambda x: a * mpmath.exp(b * x),
        "power": lambda x: a * x**b,
        "logarithmic": lambda x: a + b * mpmath.log(x),
        "reciprocal": lambda x: a + b / x,
    }[model]
    for order in (1, 2, 3):
        wanted = [float(mpmath.diff(formula, x, order)) for x in (0.5, 3)]
        assert curve.derivative([0.5, 3], order) == approx(wanted, rel=1e-12)
        by_key = fit_curve(X, Y, model, by=KEYS, only="derivative").derivative(3, order)
        assert by_key[1] == approx(fit_curve(X[KEYS > 0], Y[KEYS > 0], model).derivative(3, order))


def test_a_curve_has_no_derivative_where_it_has_no_value():
    for model in ("power", "logarithmic"):
        curve = fit_curve(X, Y, model)
        assert np.isnan(curve.predict([np.nan])) and np.isnan(curve.derivative([np.nan]))
        for method in (curve.predict, curve.derivative):
            with pytest.raises(ValueError, match="outside the domain"):
                method([-1.0])


@pytest.mark.parametrize(("per", "days"), [("day", 1), ("week", 7), ("hour", 1 / 24)])
def test_times_are_counted_in_per(per, days):
    for order in (1, 2):
        for model, extra in [(fit, ()), (fit_polynomial, (3,)), (fit_curve, ("exponential",))]:
            wanted = model(X, Y, *extra).derivative(X, order) * days**order
            assert model(DAYS, Y, *extra, per=per).derivative(DAYS, order) == approx(
                wanted, rel=1e-7
            )
        wanted = fit_polynomial(Y, X, 2).derivative(Y, order) / days
        assert fit_polynomial(Y, DAYS, 2, per=per).derivative(Y, order) == approx(wanted, rel=1e-7)


@pytest.mark.parametrize("only", [None, "derivative"])
@pytest.mark.parametrize("degree", [1, 2])
def test_many_fits_place_x_as_predict_does(degree, only):
    series = np.c_[Y, -Y, np.full(N, np.nan)]
    options = {"only": only, "nan_policy": "omit"}
    model = (lambda *a, **k: fit_polynomial(*a, 2, **k)) if degree == 2 else fit
    fits, alone = model(X, series, axis=0, **options), model(X, Y).derivative(X)
    assert fits.derivative(X) == approx(np.c_[alone, -alone, series[:, 2]], nan_ok=True)
    groups = model(X, Y, by=KEYS, **options)
    for key in (0, 1):
        wanted = model(X[key == KEYS], Y[key == KEYS]).derivative(X[key == KEYS])
        assert groups.for_key(KEYS).derivative(X)[key == KEYS] == approx(wanted)


def test_tables_and_labelled_arrays():
    frame = importorskip("pandas").DataFrame({"x": X, "y": Y, "k": KEYS}, DAYS)
    fits = fit_polynomial("x", "y", 2, data=frame, by="k")
    found = fits.derivative(data=frame)
    assert found.index.equals(frame.index) and found.name == "derivative"
    assert found.to_numpy() == approx(fits.for_key(KEYS).derivative(X))
    coordinates = {"time": DAYS, "site": ["a", "b"]}
    cube = importorskip("xarray").DataArray(np.c_[Y, -Y], coordinates, attrs={"units": "m"})
    found = fit_polynomial(cube.time, cube, 2, axis="time").derivative(cube.time, 2)
    assert found.dims == cube.dims and found.attrs["units"] == "m/day^2"
    assert found.sel(site="a").values == approx(fit_polynomial(X, Y, 2).derivative(X, 2))


def test_refusals():
    own = Transforms(y=np.log, y_inverse=np.exp)
    for refused, message in [
        (lambda: fit(X, Y).derivative(X, 0), "order must be 1 or more"),
        (lambda: fit(X, Y).derivative(X, 1.5), "order must be an integer"),
        (lambda: fit(X, Y).derivative(), "x"),
        (lambda: fit(DAYS, Y).derivative(3.0), "dates|times"),
        (lambda: fit_multiple(np.c_[X, KEYS], Y).derivative(X), "needs a model of one x"),
        (lambda: fit_multiple({"g": KEYS.astype(str)}, Y).derivative(X), "needs a model of one x"),
        (lambda: fit_curve(X, Y, own).derivative(X), "your own Transforms"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            refused()
