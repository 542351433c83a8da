"""The likelihood of a fit with `sigma`, against SciPy's normal density."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx, importorskip
from scipy.stats import norm

from fastreg import fit, fit_curve, fit_multiple, fit_polynomial

N = 60
RNG = np.random.default_rng(5)
X, Y = RNG.normal(size=(2, N))
SIGMA, KEY = 10 ** RNG.uniform(-1, 1, N), RNG.integers(0, 3, N)
MODELS = {
    "line": fit,
    "multiple": fit_multiple,
    "polynomial": lambda x, y, **keywords: fit_polynomial(x, y, 2, **keywords),
}
OMIT = {"nan_policy": "omit"}


def assert_likelihood(found, x, y, sigma, rows=np.s_[:]):
    wanted = np.nansum(norm.logpdf(found.residuals(x[rows], y[rows]), scale=sigma[rows]))
    assert found.log_likelihood == approx(wanted, rel=1e-11)


def test_the_known_answer():
    x, y, sigma = np.array([[1, 2, 3, 4, 5], [1, 1, 2, 2, 4], [0.1, 0.2, 0.4, 0.8, 1.6]])
    for line in (fit(x, y, sigma=sigma), fit([*x], [*y], sigma=[*sigma])):
        assert line.log_likelihood == approx(-2.173531, abs=1e-6)
        assert line.aic == approx(4 + 2 * 2.173531)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("gaps", [None, "x", "y", "sigma", "masked"])
def test_each_way_to_pick_rows(path, model, gaps):
    gap, call = np.arange(N) % 7 == 3, MODELS[model]
    x, y, sigma = (
        np.where(gap & (name == gaps), np.nan, own)
        for name, own in {"x": X, "y": Y, "sigma": SIGMA}.items()
    )
    y = np.ma.array(y, mask=gap) if gaps == "masked" else y
    ys, keywords = np.ma.stack([Y, y], 1), {"sigma": sigma} | (OMIT if gaps != "masked" else {})
    by_key = call(x, y, by=KEY, **keywords)
    windows = call(x, ys, by=KEY, window=9, min_periods=5, **keywords)
    cases = [
        (call(x, y, **keywords), np.s_[:]),
        (call(x, ys, axis=0, **keywords)[1], np.s_[:]),
        (call(x, ys.T, axis=1, **keywords | {"sigma": np.array([X**2, sigma])})[1], np.s_[:]),
        (by_key[1], KEY == 1),
        (pickle.loads(pickle.dumps(by_key)).for_key(np.r_[np.nan, 2])[1], KEY == 2),
        (call(x, y, by=np.sort(KEY), **keywords)[2], np.sort(KEY) == 2),
        (call(x, ys, by=KEY, **keywords)[2, 1], KEY == 2),
        (call(x, y, window=20, min_periods=9, **keywords)[40], np.s_[21:41]),
        (call(x, y, window=20.0, on=np.arange(N), **keywords)[40], np.s_[21:41]),
        (call(x, y, window="expanding", **keywords)[40], np.s_[:41]),
        (pickle.loads(pickle.dumps(windows))[-1, 1], np.flatnonzero(KEY[-1] == KEY)[-9:]),
    ]
    for found, rows in cases:
        assert_likelihood(found, x, y, sigma, rows)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("hold", [np.asarray, np.float32, np.ma.masked_invalid, np.asfortranarray])
def test_a_cube_with_gaps_whose_series_share_their_sigmas(model, hold):
    rng = np.random.default_rng(0)
    x, sigma = np.r_[np.nan, X[1:]], np.r_[SIGMA[:-1], np.nan]
    cube = hold(np.where(rng.random((N, 11, 100)) < 0.1, np.nan, rng.normal(size=(N, 11, 100))))
    fits = MODELS[model](x, cube, axis=0, sigma=sigma, **OMIT)
    for pixel in [(0, 0), (10, 23), (10, 24), (10, 99)]:
        assert_likelihood(fits[pixel], x, cube[:, *pixel], sigma)


def test_one_sigma_a_function_and_a_curve():
    assert_likelihood(fit(X, Y, sigma=0.5), X, Y, np.full(N, 0.5))
    assert_likelihood(fit(X, Y, sigma=0.5, by=KEY)[0], X, Y, np.full(N, 0.5), KEY == 0)
    assert_likelihood(fit(X, Y, sigma=np.exp), X, Y, np.exp(X))
    curve = fit_curve(X, np.exp(Y), "exponential", sigma=SIGMA)
    assert_likelihood(curve.line, X, Y, SIGMA / np.exp(Y))


def chunks(table):
    return ({name: own[k : k + 25] for name, own in table.items()} for k in range(0, N, 25))


def test_streams_and_absorbed_keys():
    keys = np.r_[KEY[:-1], 7]  # the last row is alone with its key, and is left out
    table = {"x": X, "y": np.where(np.arange(N) == 4, np.nan, Y), "s": SIGMA, "k": keys}
    columns, keywords = (X, table["y"], SIGMA), {"sigma": "s", **OMIT}
    assert_likelihood(fit("x", "y", data=chunks(table), **keywords), *columns)
    assert_likelihood(fit("x", "y", by="k", data=chunks(table), **keywords)[1], *columns, keys == 1)
    for data in (table, chunks(table)):
        model = fit_multiple("x", "y", absorb="k", data=data, **keywords)
        wanted = np.nansum(norm.logpdf(model.residuals(data=table), scale=SIGMA))
        assert model.log_likelihood == approx(wanted, rel=1e-11)


def test_files_and_dask(tmp_path):
    da, _, _ = map(importorskip, ["dask.array", "duckdb", "pyarrow"])
    rows = (f"{x!r},{y!r},{s!r},{8 + k:.0f}" for x, y, s, k in np.c_[X, Y, SIGMA, KEY].tolist())
    (tmp_path / "f.csv").write_text("\n".join(["x,y,s,k", *rows]))
    lines = fit("x", "y", sigma="s", by="k", data=tmp_path / "f.csv")
    assert_likelihood(lines.for_key(10), X, Y, SIGMA, KEY == 2)
    cube = da.from_array(np.c_[X**2, X**3, Y], chunks=(25, 2))
    assert_likelihood(fit(X, cube, sigma=SIGMA, axis=0)[2], X, Y, SIGMA)
    assert_likelihood(fit(X, cube, sigma=SIGMA, by=KEY)[1, 2], X, Y, SIGMA, KEY == 1)
    assert_likelihood(fit(X, cube, sigma=SIGMA, window=9)[8, 2], X, Y, SIGMA, np.s_[:9])


@given(st.integers(0, 2**32), st.integers(3, 9000), st.floats(-140, 140), st.sampled_from("df"))
def test_any_length_and_size(seed, n, decades, dtype):
    rng = np.random.default_rng(seed)
    sigma = (rng.uniform(0.5, 9, n) * 10 ** (decades / (1 if dtype == "d" else 5))).astype(dtype)
    x, y = rng.normal(size=n), rng.normal(size=n) * sigma
    for line in (fit(x, y, sigma=sigma), fit(x, y, sigma=sigma, by=np.zeros(n, int))[0]):
        assert_likelihood(line, x, y, sigma.astype(float))


def test_workers_change_no_bit():
    rng = np.random.default_rng(0)
    (x, y), sigma = rng.normal(size=(2, 300_000)), rng.uniform(1, 9, 300_000)
    for by in (None, rng.integers(0, 50, len(x))):
        one, two = (fit_multiple(x, y, sigma=sigma, by=by, workers=k) for k in (1, 2))
        assert np.array_equal(one.log_likelihood, two.log_likelihood)
    assert_likelihood(two[7], x, y, sigma, by == 7)
