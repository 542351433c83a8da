"""Diagnostics and tests of hypotheses, at the edges. Their values are in test_published_errors."""

from fractions import Fraction

import numpy as np
import pytest
from oracle import digits
from pytest import approx
from sandwich import exact_errors, fractions, inverse

from fastreg import fit, fit_curve, fit_multiple, fit_polynomial

N = 40
X, Z, NOISE = np.random.default_rng(4).standard_normal((3, N))
Y = X + NOISE


@pytest.mark.parametrize("call", [fit, fit_multiple])
def test_leverage_at_an_offset_with_weights(call):
    x, w = 1.7e9 + X, 1e-100 * np.exp(Z)
    design = np.array([[Fraction(1)] * N, fractions(x)]).T
    true = fractions(w) * (design @ inverse(design.T * fractions(w) @ design) * design).sum(axis=1)
    found = call(x, Y, weights=w).influence(x, Y, weights=w).leverage
    assert min(map(digits, found, true)) >= 12


def test_a_joint_test_of_collinear_columns():
    x, z = X + 1e9, X + 1e-4 * Z
    true = exact_errors([x, z], Y, cov="HC1")
    gaps = true.estimates[1:] - [1, 0]
    wanted = gaps @ inverse(true.covariance[1:, 1:]) @ gaps / 2
    found = fit_multiple({"x": x, "z": z}, Y, cov="HC1").test({"z": 0, "x": 1})
    assert digits(found.f_statistic, wanted) >= 10
    assert (found.df_tested, found.df_inference, found.t_statistic) == (2, N - 3, None)


@pytest.mark.parametrize("call", [fit, fit_multiple])
def test_rows_that_were_left_out(call):
    y, w = np.where(np.arange(N) % 5, Y, np.nan), np.arange(N) != 7
    kept, found = (y == y) & w, call(X, y, weights=w, nan_policy="omit")
    design = np.c_[np.ones(N), X][kept]
    residuals = y[kept] - design @ np.linalg.lstsq(design, y[kept])[0]
    wanted = (np.diff(residuals) ** 2).sum() / (residuals @ residuals)
    assert found.durbin_watson(X, y, weights=w) == approx(wanted, rel=1e-12)
    for values in found.influence(X, y, weights=w):
        assert (np.isnan(values) == ~kept).all()


def test_a_leverage_of_one():
    x = np.c_[X, np.arange(N) == 3]
    found = fit_multiple(x, Y).influence(x, Y)
    assert found.leverage[3] == approx(1) and np.isnan([own[3] for own in found[1:]]).all()


def test_groups_are_diagnosed_by_key():
    keys = np.arange(N) % 2
    for call in (fit, fit_multiple):
        fits = call(X, Y, by=keys)
        leverage = fits.for_key(keys).influence(X, Y).leverage[1::2]
        assert leverage == approx(2 / N + (X[1::2] - X[1::2].mean()) ** 2 / (N / 2 * X[1::2].var()))
        with pytest.raises(ValueError, match="needs a single fit"):
            fits.durbin_watson(X, Y)


def test_a_cube_is_diagnosed_by_name():
    xr = pytest.importorskip("xarray")
    cube = xr.DataArray(np.c_[Y, Z].T, {"t": X}, ["pixel", "t"])
    fits = fit(cube.t, cube, axis="t")
    assert fits.influence(cube.t, cube).leverage.dims == ("pixel", "t")
    residuals = Z - np.polyval(np.polyfit(X, Z, 1), X)
    wanted = (np.diff(residuals) ** 2).sum() / (residuals @ residuals)
    assert fits.durbin_watson(cube.t, cube.T)[1] == approx(wanted)


def test_refusals():
    line, model = fit(X, Y), fit_multiple({"a": X, "b": Z}, Y, intercept=False)
    for call, message in [
        (lambda: fit(X, Y, weights=Z**2).influence(X, Y), "pass its rows' weights"),
        (lambda: line.influence(X, Y, weights=Z**2), "has no weights"),
        (lambda: fit(X, Y, sigma=1).influence(X, Y, sigma=Z), "sigma must be positive"),
        (lambda: fit(X, Y, sigma=2).influence(X, Y, weights=2), "not the rows, or not the weights"),
        (lambda: fit(X[1:], Y[1:]).durbin_watson(X, Y), "40 of these rows are usable"),
        (lambda: fit(X, Y, by=X > 0).influence(X, Y), "call this on for_key"),
        (lambda: line.test(slope=[1, 2]), "one finite number"),
        (lambda: line.influence(X, Y, absorb=X), "absorbed no keys"),
        (lambda: fit(X, Y, halflife=9)[-1].influence(X, Y), "not supported with halflife"),
        (line.test, "needs a slope"),
        (lambda: fit(X, Y, intercept=False).test(intercept=0), "if the line has one"),
        (lambda: model.test({"intercept": 0}), "no coefficient 'intercept'; there are 'a', 'b'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("kind", ["line", "polynomial", "curve", "many rows"])
def test_the_four_plots(kind):
    pyplot, stats = pytest.importorskip("matplotlib.pyplot"), pytest.importorskip("scipy.stats")
    x, y = (np.resize(X, 30_000), np.resize(Y, 30_000)) if kind == "many rows" else (X, np.exp(Y))
    calls = {"polynomial": (fit_polynomial, 2), "curve": (fit_curve, "exponential")}
    call, *extra = calls.get(kind, [fit])
    found = call("x", "$y$", *extra, data={"x": x, "$y$": y})
    axes = found.plot_diagnostics(x, y)
    axes[0, 0].figure.canvas.draw()
    assert axes.shape == (2, 2) and "$y$" in axes[0, 0].get_xlabel()
    assert not axes[0, 0].xaxis.label.get_parse_math()
    if kind != "many rows":
        leverage, scaled, *_ = found.influence(x, y)
        quantiles = stats.norm.ppf((stats.rankdata(scaled) - 0.5) / N)
        assert axes[0, 1].collections[0].get_offsets().data == approx(np.c_[quantiles, scaled])
        assert axes[1, 1].collections[0].get_offsets().data == approx(np.c_[leverage, scaled])
    pyplot.close("all")
