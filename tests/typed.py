"""What a type checker must see. CI checks it with mypy, and `test_types.py` runs it."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import fastreg
from fastreg import Coefficient, CurveFit, Interval, LineFit, ModelFit

Floats = NDArray[np.float64]
x = np.arange(1.0, 9.0)
y: Floats = x + np.sin(x)
matrix, keys = np.column_stack([x, np.cos(x)]), np.arange(8) % 2
table = {"x": x, "y": y}

line = assert_type(fastreg.fit(x, y, cov="HC1", by=None), LineFit[float])
floats = [
    assert_type(line.slope, float),
    assert_type(line.p_value, float),
    assert_type(line.slope_stderr, float),
    assert_type(line.aic, float),
    assert_type(line.predict(3), float),
    assert_type(line.predict(np.float64(3)), float),
    assert_type(line.residuals(3, 4), float),
    assert_type(line.conf_int().slope.low, float),
    assert_type(line.prediction_band(3).high, float),
    assert_type(line.calibrate(3).x, float),
    assert_type(line.test(slope=1).p_value, float),
    assert_type(line.x_on_y().r, float),
    assert_type(fastreg.fit("x", "y", data=table).slope, float),
    assert_type(fastreg.Line(intercept=1, slope=2).predict(3), float),
    assert_type(fastreg.from_sums(4, 19, 48, 109, 262, 648).slope, float),
]
integers = [assert_type(line.n, int)]
assert_type(line.status, fastreg.Status)
assert_type(line.extrapolates(3), bool)
assert_type(line.confidence_band(x), Interval[Floats])
assert_type(line.predict("x", data=table), Any)

lines = assert_type(fastreg.fit(x, y, by=keys), LineFit[Floats])
arrays = [
    assert_type(fastreg.fit(x, y, window=3, only=["slope", "r"]).slope, Floats),
    assert_type(fastreg.fit_multiple(matrix, y, by=keys, only="coef").coef, Floats),
    assert_type(line.predict(x), Floats),
    assert_type(line.predict([1, 2]), Floats),
    assert_type(line.residuals(x, y), Floats),
    assert_type(lines.slope, Floats),
    assert_type(lines.p_value, Floats),
    assert_type(lines.predict(3), Floats),
    assert_type(lines[:1].r_squared, Floats),
    assert_type(lines.conf_int().slope.low, Floats),
    assert_type(fastreg.fit(x, matrix, axis=0).slope, Floats),
    assert_type(fastreg.fit(x, y, window=3).slope, Floats),
    assert_type(fastreg.fit(x, y, halflife=3).slope, Floats),
    assert_type(fastreg.fit_groups(x, y, keys).slope, Floats),
    assert_type(fastreg.fit_rolling(x, y, 3).slope, Floats),
]
counts = [assert_type(lines.n, NDArray[np.int64])]

model = assert_type(fastreg.fit_multiple(matrix, y), ModelFit[float])
models = assert_type(fastreg.fit_polynomial(x, y, 2, by=keys), ModelFit[Floats])
curve = assert_type(fastreg.fit_curve(x, y, "power"), CurveFit[float])
curves = assert_type(fastreg.fit_curve(x, y, "power", window=4), CurveFit[Floats])
assert_type(model["x0"], Coefficient[float])
floats += [
    assert_type(model.r_squared, float),
    assert_type(model.test("x0 = x1").p_value, float),
    assert_type(model["x0"].p_value, float),
    assert_type(fastreg.fit_polynomial(x, y, 2).predict(3), float),
    assert_type(curve.a, float),
    assert_type(curve.line.slope, float),
]
integers += [assert_type(model.n, int), assert_type(curve.n, int)]
arrays += [
    assert_type(line.full_covariance, Floats),
    assert_type(model.coef, Floats),
    assert_type(model.predict(matrix), Floats),
    assert_type(model.predict(matrix, unseen="nan"), Floats),
    assert_type(models.p_value, Floats),
    assert_type(models["x"].estimate, Floats),
    assert_type(curves.b, Floats),
]
robust = assert_type(fastreg.fit_theil_sen(x, y, level=0.9), fastreg.LineEstimate[float])
yorks = assert_type(fastreg.fit_york(x, y, 1, x, by=keys), fastreg.LineEstimate[Floats])
floats += [assert_type(robust.slope, float), assert_type(robust.conf_int().slope.low, float)]
arrays += [
    assert_type(yorks.p_value, Floats),
    assert_type(fastreg.fit_huber(x, matrix, axis=0).slope, Floats),
]
assert_type(robust.tau, float | None)
assert_type(fastreg.fit(x, y, cov="AR1").autocorrelation, float | None)
trends = assert_type(fastreg.fit(None, y, window=3, closed="left"), LineFit[Floats])
arrays += [assert_type(trends.derivative(x), Floats), trends.predict(), trends.residuals(y=y)]
assert_type(line.derivative(2.0, order=2), float)
mixed = {"line": line, "model": model, "curve": curve}
table_of_fits = assert_type(fastreg.compare(mixed, stars=[0.1, 0.05]), fastreg.Comparison)
assert_type(table_of_fits.to_latex(booktabs=True), str)


def takes_either(fit: LineFit) -> object:
    return fit.slope


def slips() -> None:
    """Under --strict, an ignore that is not needed is an error."""
    line.slope.upper()  # type: ignore[attr-defined]
    fastreg.fit(x, y, nan_policy="drop")  # type: ignore[call-overload]
    fastreg.fit_deming(x, y, window=5)  # type: ignore[call-overload]
    fastreg.fit(x, y, wieghts=x)  # type: ignore[call-overload]
