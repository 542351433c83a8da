"""A result that holds many lines."""

import pickle
import weakref

import numpy as np
import pytest
from awkward import EPOCH_NS, FIELDS, assert_same
from pytest import approx

from fastreg import LineFit, fit, fit_groups, fit_rolling

RNG = np.random.default_rng(0)
X, W = RNG.uniform(1, 9, (2, 12))
Y = X[:, None] * [1, 2, -3] + RNG.normal(size=(12, 3))
MODES = {
    "axis": lambda x, y, w, **options: fit(x, y, axis=0, weights=w, **options)[1:],
    "groups": lambda x, y, w, **options: fit_groups(
        np.tile(x, 3), y.T.ravel(), np.repeat([5, 6, 7], 12), weights=np.tile(w, 3), **options
    )[1:],
    "rolling": lambda x, y, w, **options: fit_rolling(x, y, None, weights=w, **options)[-1, 1:],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("x", "scale"),
    [(X, 1), (X * 1e-200, 1e200), ((X * 1e6).astype("i8").astype("M8[s]"), 1), (X.astype(int), 1)],
)
def test_inference_is_that_of_each_fit(mode, intercept, x, scale):
    fits = MODES[mode](x, Y * scale, W, intercept=intercept)
    assert type(fits) is LineFit and fits.shape == (2,)
    for k, entry in enumerate(fits):
        alone = fit(x, Y[:, k + 1] * scale, weights=W, intercept=intercept)
        assert_same(entry, alone, rtol=1e-9)
        assert_same(fits.x_on_y()[k], alone.x_on_y(), rtol=1e-9)
        assert [getattr(fits, name)[k] for name in FIELDS] == [getattr(entry, n) for n in FIELDS]
        for ask in (
            lambda line: line.predict(x[0]),
            lambda line: line.residuals(x[0], scale),
            lambda line: line.confidence_band(x[0]).low,
            lambda line: line.prediction_band(x[0], weights=2).high,
            lambda line: np.float64(line.calibrate(scale, weights=2).low),
            lambda line: line.conf_int().r.low,
            lambda line: line.anova().f_statistic,
        ):
            assert ask(fits)[k] == approx(ask(alone), rel=1e-9, abs=0)


@pytest.mark.parametrize("mode", MODES)
def test_predict_keeps_nanoseconds(mode):
    x = EPOCH_NS + np.arange(12) ** 2
    wanted = fit(x, Y[:, 1], weights=W).predict(x[3])
    assert MODES[mode](x, Y, W).predict(x[3])[0] == approx(wanted, rel=1e-12, abs=0)


@pytest.mark.parametrize("mode", MODES)
def test_immutable_picklable_and_independent_of_the_input(mode):
    y = Y * 1e200
    alive, fits = weakref.ref(y), MODES[mode](X, y, W)
    del y
    assert alive() is None
    for result in (fits, pickle.loads(pickle.dumps(fits))):
        assert_same(result, fits)
        assert not any(getattr(result, name).flags.writeable for name in FIELDS)
        np.testing.assert_array_equal(result.keys, fits.keys)


@pytest.mark.parametrize("axis", [0, 1])
def test_new_values_lie_along_the_fitted_axis(axis):
    y = Y.T if axis else Y
    fits = fit(X, y, axis=axis)
    fitted_values = np.moveaxis(fits.intercept + fits.slope * X[:, None], 0, axis)
    assert fits.predict(X) == approx(fitted_values)
    assert fits.residuals(X, y) == approx(y - fitted_values)
    assert fits.prediction_band(X, weights=W).low.shape == y.shape
    assert fits.predict(np.expand_dims(fits.x_mean, axis)).ravel() == approx(fits.y_mean)
    windows = fit_rolling(X, y, 5, axis=axis)
    assert windows.residuals(X, y) == approx(y - windows.predict(X), nan_ok=True)
    assert windows.predict(X).take(-1, axis) == approx(fit(X[-5:], Y[-5:], axis=0).predict(X[-1]))


def test_unclear_shapes_are_refused():
    square = fit(X[:3], Y[:3], axis=0)
    with pytest.raises(ValueError, match="one value for each fit or the same values for all"):
        square.predict(X[:3])
    assert square.residuals(X[:3], Y[:3]) == approx(Y[:3] - square.predict(X[:3, None]))
    with pytest.raises(ValueError, match=r"does not broadcast.*x\[:, None\]"):
        fit_groups(X, X, X > 5).predict(X)


def test_indexing():
    fits = fit(X, Y, axis=0)
    assert len(fits) == 3 and fits[-1].slope == fits.slope[2] and type(fits[0].slope) is float
    assert fits[fits.slope > 0].slope.tolist() == fits.slope[:2].tolist()
    assert fits[::-1].r.tolist() == fits.r.tolist()[::-1]
    with pytest.raises(IndexError):
        fits[3]
    with pytest.raises(TypeError, match="single fit"):
        fits[0][0]
    assert np.array(list(fits)).shape == (3,)


def test_reports():
    fits = fit_groups(np.r_[X, X], np.r_[X, -X] * 2, [*"abcdefghijkl", *"abcdefghijkk"])
    assert "12 fits of y on x: 1 OK, 1 TOO_FEW_ROWS, 10 CONSTANT_X" in fits.summary()
    assert fits.to_dict()["keys"][0] == "a" and "shape=(12,)" in repr(fits)
    for ask in (fits.workings, lambda: fits.extrapolates(1)):
        with pytest.raises(ValueError, match="single"):
            ask()


def test_a_slice_remembers_its_axis():
    windows, fits = fit_rolling(X, Y, 4), fit(X, Y, axis=0)
    assert windows[-3:].residuals(X[-3:], Y[-3:]) == approx(windows.residuals(X, Y)[-3:])
    assert windows[[4, 6, 8], ...].predict(X[[4, 6, 8]]) == approx(windows.predict(X)[[4, 6, 8]])
    assert fits[:2].residuals(X, Y[:, :2]) == approx(fits.residuals(X, Y)[:, :2])
    cube = fit(X, np.stack([Y, -Y]), axis=1)
    assert cube[1].predict(X) == approx(-fits.predict(X))


def test_p_values_on_threads():
    y = np.random.default_rng(0).normal(size=(12, 3, 20_001))
    assert (fit(X, y, axis=0, workers=3).p_value == fit(X, y, axis=0, workers=1).p_value).all()
