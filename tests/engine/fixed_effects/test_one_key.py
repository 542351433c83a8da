"""Absorbed keys, against an indicator for each key in exact arithmetic."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import digits, exact_model
from pytest import approx
from sandwich import exact_errors

from fastreg import FitError, Status, fit_multiple

N = 50
RNG = np.random.default_rng(6)
KEY = np.r_[RNG.integers(0, 6, N - 2), 70, 80]  # the last two are alone
X, Z, NOISE = RNG.standard_normal((3, N))
Y, W = X - Z + KEY + NOISE * (1 + X**2), RNG.integers(1, 9, N) / 4
YEAR, KEPT = RNG.integers(0, 7, N), np.s_[:-2]
DUMMIES = [k == KEY[KEPT] for k in range(6)]


def assert_slopes(model, true, needed=12):
    count = len(model.coef)
    assert min(map(digits, model.coef, true.estimates[:count])) >= 12
    assert min(map(digits, model.coef_stderr, true.errors[:count])) >= needed


@pytest.mark.parametrize("weights", [None, W, W * 1e-200], ids=["plain", "weighted", "tiny"])
@pytest.mark.parametrize(
    ("x", "z", "y"),
    [
        (X + 1e9, Z + 1e7 * KEY, Y - 1e9),
        (X, Z, 1e8 * X + Y),
        (X, X + 2e-6 * Z, Y),
        (X * 1e-150, Z * 1e150, Y * 1e100),
        (1_700_000_000_000_000_000 + RNG.integers(0, 99, N), Z, Y),
    ],
    ids=["offset", "close", "collinear", "scaled", "wide"],
)
def test_hard_input(path, x, z, y, weights):
    model = fit_multiple({"x": x, "z": z}, y, absorb=KEY, weights=weights)
    kept = None if weights is None else weights[KEPT]
    true = exact_model([x[KEPT], z[KEPT], *DUMMIES], y[KEPT], kept, False)
    assert_slopes(model, true)
    assert min(map(digits, model.intercepts, true.estimates[2:])) >= 11
    assert (model.n, model.df_residual, model.absorbed_keys.tolist()) == (48, 40, [*range(6)])
    total = exact_model(DUMMIES, y[KEPT], kept, False).sse
    assert digits(model.r_squared, 1 - true.sse / total) >= 12
    assert digits(model.adj_r_squared, 1 - true.sse / total * 42 / 40) >= 12


@pytest.mark.parametrize(
    ("keywords", "coefficients"),
    [
        *[({"cov": cov}, None) for cov in ("HC0", "HC1", "HC2", "HC3")],
        ({"cov": "HAC", "lags": 2}, None),
        ({"cluster": YEAR}, None),
        ({"cluster": KEY}, 3),
        ({"cluster": KEY // 2}, 3),
        ({"cluster": [YEAR, KEY]}, 3),
    ],
)
def test_robust_errors(path, keywords, coefficients):
    model = fit_multiple(np.c_[X + 1e9, Z], Y, absorb=KEY, weights=W, **keywords)
    if "cluster" in keywords:
        keywords = {"cluster": list(np.atleast_2d(keywords["cluster"])[:, KEPT])}
    columns, keywords = [X[KEPT] + 1e9, Z[KEPT], *DUMMIES], keywords | {"panel": KEY[KEPT]}
    true = exact_errors(columns, Y[KEPT], W[KEPT], False, **keywords, coefficients=coefficients)
    assert_slopes(model, true, 10)


@given(st.integers(0, 2**32), st.sampled_from([0, 1e9]), st.integers(2, 5))
def test_any_keys_with_gaps(seed, offset, count):
    rng = np.random.default_rng(seed)
    keys, (x, y) = rng.integers(0, count, 24) * 10.0**15, rng.standard_normal((2, 24)) + offset
    keys[rng.integers(0, 24, 2)], y[rng.integers(0, 24, 3)] = np.nan, np.nan
    kept = (y == y) & (((keys == keys[:, None]) & (y == y)).sum(axis=1) > 1)
    model = fit_multiple(x, y, absorb=keys, nan_policy="omit")
    dummies = [keys[kept] == key for key in np.unique(keys[kept])]
    true = exact_model([x[kept], *dummies], y[kept], intercept=False)
    assert model.n == kept.sum() and digits(model.coef_stderr[0], true.errors[0]) >= 12
    assert abs(model.coef[0] - true.estimates[0]) < 1e-12 * true.errors[0]


def test_many_keys_on_threads():
    rng = np.random.default_rng(7)
    keys = rng.integers(0, 100_000, 400_000)
    x = rng.standard_normal(len(keys)) + keys % 7
    y = 2 * x + keys % 5 + rng.standard_normal(len(keys))
    one, two = (fit_multiple(x, y, absorb=keys * 977, cluster=keys, workers=k) for k in (1, 2))
    assert (one.coef, one.coef_stderr) == (two.coef, two.coef_stderr)
    counts = np.bincount(keys)
    dx, dy = (v - np.bincount(keys, v)[keys] / counts[keys] for v in (x, y))
    slope, n, clusters = dx @ dy / (dx @ dx), counts[counts > 1].sum(), (counts > 1).sum()
    sums = np.bincount(keys, dx * (dy - slope * dx))
    error = np.sqrt(sums @ sums * clusters / (clusters - 1) * (n - 1) / (n - 2)) / (dx @ dx)
    assert (one.coef[0], one.coef_stderr[0]) == approx((slope, error), rel=1e-12)
    assert (one.n, one.n_clusters) == (n, clusters)


def test_new_values_use_their_own_keys():
    data = {"x": X + 1e9, "firm": np.char.add("f", KEY.astype(str)), "y": Y}
    model = pickle.loads(pickle.dumps(fit_multiple("x", "y", data=data, absorb="firm", weights=W)))
    design = np.c_[(X + 1e9 - 1e9)[KEPT], *DUMMIES]
    bread = np.linalg.inv(design.T * W[KEPT] @ design)
    wanted = design @ bread @ (design.T * W[KEPT] @ Y[KEPT])
    assert model.predict(data) == approx([*wanted, np.nan, np.nan], rel=1e-12, nan_ok=True)
    assert model.predict(data["x"][3], absorb=data["firm"][3]) == approx(wanted[3], rel=1e-12)
    assert model.residuals(data, Y)[KEPT] == approx(Y[KEPT] - wanted, abs=1e-12)
    leverage = np.vecdot(design @ bread, design)
    assert model.influence(data, Y, weights=W).leverage[KEPT] == approx(leverage * W[KEPT])
    t = (model.conf_int().coef.high - model.coef) / model.coef_stderr
    reach = t * model.residual_std * np.sqrt(leverage)
    assert model.confidence_band(data).high[KEPT] == approx(wanted + reach)
    assert model.intercept == approx(np.average(model.intercepts[KEY[KEPT]], weights=W[KEPT]))
    assert np.isnan(model.predict([1e9], absorb=[None]))
    assert "within R²" in model.summary() and "2 with a single row left out" in model.summary()
    with pytest.raises(KeyError, match="f9"):
        model.predict(1e9, absorb="f9")
    with pytest.raises(ValueError, match="pass the points' keys"):
        model.predict(X)
    with pytest.raises(ValueError, match="bands are not supported"):
        fit_multiple(X, Y, absorb=KEY, cov="HC1").confidence_band(X, absorb=KEY)


@pytest.mark.parametrize("lone", ["a", "z"])
def test_a_level_that_only_lone_rows_have(lone):
    labels = np.r_[np.array([*"bcd"])[YEAR[KEPT] % 3], [lone] * 2]
    model = fit_multiple({"x": X, "k": labels}, Y, absorb=KEY, cov="HC1")
    assert model.names == ["x", "k[c]", "k[d]"]
    columns = [X[KEPT], labels[KEPT] == "c", labels[KEPT] == "d", *DUMMIES]
    assert_slopes(model, exact_errors(columns, Y[KEPT], intercept=False, cov="HC1"), 10)


def test_a_reference_level_of_little_weight():
    labels = np.array([*"abc"])[YEAR % 3]
    model = fit_multiple({"k": labels}, Y, absorb=KEY, weights=np.where(labels == "a", 1e-15, 1))
    assert model.names == ["k[b]", "k[c]"]


@pytest.mark.parametrize("weights", [None, np.exp(Z)])
@pytest.mark.parametrize(
    "size",
    [KEY / 7, KEY / 7 * X / X, KEY + 2**62 + 1, np.float32(KEY / 7), KEY.astype("U2")],
    ids=["floats", "rounded", "wide", "float32", "text"],
)
def test_a_column_that_is_constant_within_keys(size, weights):
    with pytest.raises(FitError, match=r"column 'size.*' is constant within each key"):
        fit_multiple({"x": X, "size": size}, Y, absorb=KEY, weights=weights)


def test_a_column_that_depends_on_others_within_keys():
    age = X + 1e5 * (KEY - KEY[KEPT].mean())
    with pytest.raises(FitError, match="'age' is a linear combination of 'x'"):
        fit_multiple({"x": X, "age": age}, Y, absorb=KEY)


def test_a_response_that_is_constant_within_keys():
    assert fit_multiple(X, KEY / 7, absorb=KEY, weights=np.exp(Z)).coef == [0]


def test_a_gap_that_spreads():
    spoiled = fit_multiple(X, np.where(KEY == 1, np.nan, Y), absorb=KEY, nan_policy="propagate")
    assert spoiled.status is Status.MISSING_VALUES and np.isnan(spoiled.intercepts).all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"absorb": np.arange(N)}, "too few rows share a key"),
        ({"absorb": np.full(N, np.nan), "nan_policy": "omit"}, "too few rows share a key"),
        ({"absorb": np.where(KEY, KEY, np.nan)}, "absorb has a missing key"),
        ({"absorb": [KEY] * 9}, "up to 8 keys"),
        ({"absorb": KEY, "window": 9}, "not supported with window="),
        ({"absorb": KEY, "intercept": False}, "cannot have intercept=False"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ValueError, match=message):
        fit_multiple(X, Y, **keywords)
