"""Robust and known errors, against exact arithmetic, in every model and mode."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import digits, exact_powers
from pytest import approx
from sandwich import assert_errors, errors_of, exact_errors

import fastreg
from fastreg import FitError, Status, fit, fit_curve, fit_multiple, fit_polynomial
from fastreg._engine import pipeline, planner

N = 48
RNG = np.random.default_rng(15)
X, Z, NOISE = RNG.standard_normal((3, N))
Y = 1 + 2 * X - Z + NOISE * (1 + abs(X))
W = RNG.integers(1, 9, N) / 4
FIRM, YEAR, GROUP = RNG.integers(0, 9, N), RNG.integers(0, 12, N), np.arange(N) % 2
KINDS = {
    **{cov: {"cov": cov} for cov in ("HC0", "HC1", "HC2", "HC3")},
    "HAC": {"cov": "HAC", "lags": 3},
    "cluster": {"cluster": FIRM},
    "two-way": {"cluster": [FIRM, YEAR]},
}
# Each takes x and y, and gives the fit; or gives the columns that it is a regression on.
MODELS = {
    "line": (fit, lambda x, rows: [x[rows]]),
    "multiple": (
        lambda x, y, **keywords: fit_multiple({"x": x, "z": Z}, y, **keywords),
        lambda x, rows: [x[rows], Z[rows]],
    ),
    "polynomial": (
        lambda x, y, **keywords: fit_polynomial(x, y, 2, **keywords),
        lambda x, rows: exact_powers(x[rows], 2),
    ),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
each_model = pytest.mark.parametrize("model", MODELS)


def of_rows(keywords, rows):
    def some(value):
        return [*map(some, value)] if isinstance(value, list) else value[rows]

    return {k: some(v) if k in ("cluster", "weights") else v for k, v in keywords.items()}


def assert_right(found, model, x, y, keywords, rows=np.s_[:]):
    true = exact_errors(MODELS[model][1](x, rows), y[rows], **of_rows(keywords, rows))
    if None in true.errors:
        assert found.status == Status.NEGATIVE_VARIANCE
        assert np.isnan(errors_of(found)).tolist() == [error is None for error in true.errors]
    else:
        assert_errors(found, true)


@each_kind
@each_model
def test_one_fit_at_an_offset(path, model, kind):
    keywords = KINDS[kind] | {"weights": W}
    assert_right(MODELS[model][0](X + 1e9, Y, **keywords), model, X + 1e9, Y, keywords)


@each_kind
@each_model
@pytest.mark.filterwarnings("ignore:two-way clustering")
@pytest.mark.parametrize("intercept", [True, False])
def test_with_gaps(model, kind, intercept):
    y, keywords = np.where(np.arange(N) % 7 == 3, np.nan, Y), KINDS[kind] | {"intercept": intercept}
    found = MODELS[model][0](X, y, nan_policy="omit", **keywords)
    assert_right(found, model, X, y, keywords, ~np.isnan(y))


@each_kind
@each_model
@pytest.mark.parametrize(("offset", "weights"), [(0, {}), (1e9, {}), (1e9, {"weights": W})])
def test_along_an_axis_and_by_group(model, kind, offset, weights):
    x, keywords, call = X + offset, KINDS[kind] | weights, MODELS[model][0]
    ys = Y[:, None] * np.arange(1, 11) + np.outer(X * Z, np.arange(10))
    assert_right(call(x, ys, axis=0, **keywords)[7], model, x, ys[:, 7], keywords)
    assert_right(call(x, Y, by=GROUP, **keywords)[1], model, x, Y, keywords, GROUP == 1)
    cube = np.asfortranarray(ys.reshape(N, 2, 5))
    found = call(x, cube, by=GROUP, **keywords)[1, 1, 3]
    assert_right(found, model, x, cube[:, 1, 3], keywords, GROUP == 1)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("keywords", [{"cov": "HC1"}, {"cov": "HAC", "lags": 4}])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_quicker_way_for_lines_along_an_axis(path, monkeypatch, order, keywords, intercept):
    rng = np.random.default_rng(1)
    x, y = (
        rng.standard_normal((150, 1)) + 3,
        np.asarray(rng.standard_normal((150, 301)), order=order),
    )
    y[:, 5], y[:, 6], keywords = np.nan, 0, keywords | {"intercept": intercept}

    def fits(x):
        return fit(x, y, axis=0, nan_policy="omit", **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "Scorer", None)
        quick = [fits(x[:, 0]), fits(x + 0 * y[:1, ::-1].clip(0, 0).astype(bool))]
    with planner.disabled("line_errors"):
        general = fits(x[:, 0])
    for found in quick:
        assert_errors(found[300], exact_errors([x[:, 0]], y[:, 300], **keywords))
        for name in ("slope_stderr", "intercept_stderr", "status"):
            assert getattr(found, name) == approx(getattr(general, name), 1e-11, 0, True)


@pytest.mark.parametrize("arrange", [np.asarray, np.sort])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_quicker_way_for_clustered_lines_by_group(monkeypatch, arrange, intercept):
    rng, n = np.random.default_rng(3), 90_000
    (x, y), weights = rng.standard_normal((2, n)), rng.integers(0, 4, n)
    by = arrange(np.minimum(rng.integers(0, 400, n), 300))  # The last group spans several tasks.
    clusters = np.ma.masked_equal(rng.integers(0, 60, n), 7)
    y[::13], y[by == 5] = np.nan, np.nan
    keywords = {"weights": weights, "cluster": clusters, "intercept": intercept}

    def fits(workers=None):
        return fit(x, y, by=by, nan_policy="omit", workers=workers, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "Scorer", None)
        quick, alone = fits(), fits(workers=1)
    with planner.disabled("line_errors"):
        general = fits()
    rows = (by == 9) & ~np.isnan(y) & ~clusters.mask & (weights > 0)
    assert_right(quick[9], "line", x, y, keywords | {"cluster": clusters.data}, rows)
    for name in ("slope_stderr", "intercept_stderr", "p_value", "n_clusters", "status"):
        assert getattr(quick, name) == approx(getattr(general, name), 1e-11, 0, True)
        np.testing.assert_array_equal(getattr(quick, name), getattr(alone, name))


@pytest.mark.parametrize("kind", ["HC1", "cluster"])
@pytest.mark.parametrize("call", [fit, fit_multiple])
@pytest.mark.parametrize(("noise", "offset"), [(1e-2, 0), (1e-3, 1000)])
def test_many_close_fits_with_a_row_of_high_leverage(call, kind, noise, offset):
    rng, n, count = np.random.default_rng(4), 20_000, 24
    x = rng.standard_normal(n)
    x[n // 2] += 5000
    ys = np.outer(x, rng.standard_normal(count)) + noise * rng.standard_normal((n, count)) + offset
    keywords = {"cluster": rng.integers(0, 2, n)} if kind == "cluster" else KINDS[kind]
    alone = np.array([errors_of(call(x, y, **keywords)) for y in ys.T])
    rows, by = np.divmod(np.arange(n * count), count)
    for fits in (
        call(x, ys, axis=0, **keywords),
        call(x[rows], ys.ravel(), by=by, **of_rows(keywords, rows)),
    ):
        assert np.array([errors_of(fits[k]) for k in range(count)]) == approx(alone, 1e-10, 0)


@each_kind
@pytest.mark.parametrize(
    ("x", "z", "y"),
    [
        (X, Z, 1e8 * X + NOISE),
        (X, X + 2e-6 * Z, Y),
        (X * 1e-200, Z * 1e150, Y * 1e100),
        (1_700_000_000_000_000_000 + RNG.integers(0, 99, N), Z, Y + 1e9),
    ],
    ids=["close", "collinear", "scaled", "wide"],
)
def test_hard_input(kind, x, z, y):
    keywords = KINDS[kind] | {"weights": W * 1e-120}
    assert_errors(
        fit_multiple({"x": x, "z": z}, y, **keywords), exact_errors([x, z], y, **keywords)
    )
    many = fit(x, np.c_[y, y], axis=0, **KINDS[kind])
    assert_errors(many[1], exact_errors([x], y, **KINDS[kind]))


@given(st.data(), st.integers(8, 30), st.sampled_from([0, 1e4, 1e9]), st.sampled_from([*KINDS][:6]))
def test_any_small_fit(data, n, offset, kind):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    x, y = rng.standard_normal(n) + offset, rng.standard_t(3, n) - offset
    keywords = of_rows(KINDS[kind], np.s_[:n]) | {"weights": 10 ** rng.uniform(-2, 2, n)}
    keywords |= {"lags": data.draw(st.integers(0, n - 1))} if kind == "HAC" else {}
    assume(len(set(FIRM[:n])) > 2)
    assert_errors(fit(x, y, **keywords), exact_errors([x], y, **keywords))


@pytest.mark.parametrize("kind", [*KINDS][:6])
@pytest.mark.parametrize("quiet", [1e-3, 1e-6])
def test_a_coefficient_that_is_far_better_known_than_the_rest(kind, quiet):
    y = NOISE * np.where(GROUP, 1, quiet)
    true = exact_errors([GROUP], y, **KINDS[kind])
    for found in (fit(GROUP, y, **KINDS[kind]), fit(GROUP, np.c_[Y, y], axis=0, **KINDS[kind])[1]):
        assert_errors(found, true)
    columns = np.c_[GROUP, GROUP * X, ~GROUP.astype(bool) * Z]
    assert_errors(
        fit_multiple(columns, y, **KINDS[kind]), exact_errors(columns.T, y, **KINDS[kind])
    )


def test_a_variance_of_zero_is_not_negative():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        keys = rng.integers(20, size=200_000)
        y = rng.normal(size=20)[keys] + rng.normal(size=len(keys))
        with pytest.warns(RuntimeWarning, match="gives 'intercept' a variance of 0"):
            line = fit(keys > 0, y, cluster=keys)
        assert line.status is Status.TOO_FEW_CLUSTERS and np.isnan(line.intercept_stderr)
        assert np.isnan(line.confidence_band([0, 1]).low).tolist() == [True, False]


def long_rows(n=400_000):
    rng = np.random.default_rng(2)
    x = rng.standard_normal((n, 3))
    y = x.sum(axis=1) + np.convolve(rng.standard_normal(n), np.ones(5), "same")
    return x, y, rng.integers(0, 500, n)


@pytest.mark.parametrize("kind", ["HC3", "HAC", "cluster"])
def test_rows_that_threads_share(kind):
    """Against NumPy's sums, with the same bits from any number of threads."""
    x, y, keys = long_rows()
    y[::11], y[100_000:200_000] = np.nan, np.nan
    keywords = {"cluster": keys} if kind == "cluster" else {"cov": kind}
    one, two = (fit_multiple(x, y, nan_policy="omit", workers=k, **keywords) for k in (1, 2))
    assert (one.full_covariance == two.full_covariance).all()
    x, y, keys = np.c_[np.ones(len(y)), x][y == y], y[y == y], keys[y == y]
    bread, n = np.linalg.inv(x.T @ x), len(y)
    scores = x * (y - x @ bread @ (x.T @ y))[:, None]
    if kind == "HC3":
        scores /= 1 - np.vecdot(x @ bread, x)[:, None]
    elif kind == "HAC":
        assert one.lags == 23
        scores = np.array([np.convolve(s, np.ones(24)) for s in scores.T]).T
        scores *= np.sqrt(n / (n - 4) / 24)
    else:
        scores = np.array([np.bincount(keys, s) for s in scores.T]).T
        scores *= np.sqrt(500 / 499 * (n - 1) / (n - 4))
    wanted = np.sqrt(np.diag(bread @ scores.T @ scores @ bread))
    assert errors_of(one) == approx(wanted, rel=1e-11, abs=0)


@pytest.mark.parametrize("name", ["cov", "lags", "cluster", "sigma", "absorb"])
def test_memory_does_not_grow_with_the_rows(name):
    x, y, keys = long_rows(1_000_000)
    given = {"cov": "HC3", "lags": 10, "cluster": keys, "sigma": 1 + x[:, 0] ** 2, "absorb": keys}
    keywords = {name: given[name]} | ({"cov": "HAC"} if name == "lags" else {})
    fit_multiple(x[:999], y[:999], cov="HC0")  # so that nothing is left to import
    tracemalloc.start()
    fit_multiple(x, y, workers=2, **keywords)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000  # half a column


@each_model
def test_known_errors(model):
    call, columns = MODELS[model]
    sigma, x = 2.0 ** RNG.integers(-2, 3, N), X + 1e9
    true = exact_errors(columns(x, np.s_[:]), Y, sigma**-2, cov="classical")
    weighted = call(x, Y, weights=sigma**-2)
    ways = [{}, {"by": np.zeros(N, int)}, {"window": N}]
    fits = [call(x, Y, sigma=sigma, **way) for way in ways]
    for found in (fits[0], fits[1][0], fits[2][-1], call(x, np.c_[Y], sigma=sigma, axis=0)[0]):
        rescaled = np.multiply(errors_of(found), weighted.residual_std)
        assert min(map(digits, rescaled, true.errors)) >= 10
        assert found.chi_squared == approx(weighted.sse, rel=1e-10) and found.df_inference == np.inf


def test_known_errors_use_the_normal_distribution():
    stats = pytest.importorskip("scipy.stats")
    line = fit(X, Y, sigma=2.0)
    error = 2 / np.sqrt(((X - X.mean()) ** 2).sum())
    assert line.slope_stderr == approx(error, rel=1e-13)
    assert line.p_value == approx(2 * stats.norm.sf(abs(line.slope) / error), rel=1e-10, abs=0)
    assert line.conf_int().slope.high == approx(line.slope + stats.norm.ppf(0.975) * error)
    chi_squared = (line.residuals(X, Y) ** 2).sum() / 4
    assert line.chi_squared_p_value == approx(stats.chi2.sf(chi_squared, N - 2), rel=1e-10)
    low, high = line.prediction_band(X.mean(), sigma=3)
    assert (high - low) / 2 == approx(stats.norm.ppf(0.975) * np.sqrt(9 + 4 / N))
    model = fit_multiple(X, Y, sigma=2)
    assert (model.p_value, model.p_values[0]) == approx([line.p_value] * 2, rel=1e-10, abs=0)
    assert model.prediction_band(X.mean(), sigma=3) == approx((low, high))
    ends = np.array(line.calibrate(1.0, sigma=3)[1:3])
    leverage = 1 / N + (ends - X.mean()) ** 2 / ((X - X.mean()) ** 2).sum()
    assert abs(line.predict(ends) - 1) == approx(stats.norm.ppf(0.975) * np.sqrt(9 + 4 * leverage))
    assert fit([0, 1], [0, 3], sigma=1).slope_stderr == approx(np.sqrt(2))  # with no freedom left


def test_known_errors_of_times_are_in_per():
    days = np.datetime64("2024-01-01", "s") + np.arange(N) * np.timedelta64(1, "D")
    spent = (Y * 86_400).astype("m8[s]")
    error = 0.5 / np.sqrt(np.var(np.arange(N)) * N)
    for call, name in ((fit, "t_statistic"), (fit_multiple, "t_statistics")):
        found = call(days, spent, sigma=0.5)
        assert errors_of(found)[1] == approx(error, rel=1e-12)
        assert getattr(found, name) == approx(fit(days, spent).slope / error, rel=1e-12)


@pytest.mark.parametrize(
    "curve", ["exponential", fastreg.Transforms(y=np.sqrt, y_inverse=np.square)]
)
def test_a_curve_takes_sigma_in_the_units_of_y(curve):
    y = np.exp(Y / 4)
    rate = 1 / y if curve == "exponential" else 0.5 / np.sqrt(y)
    weights = (W * rate) ** -2
    error = np.sum(weights * (X - np.average(X, weights=weights)) ** 2) ** -0.5
    assert fit_curve(X, y, curve, sigma=W).line.slope_stderr == approx(error, rel=1e-9)


def test_sigma_near_the_edge_of_a_transform():
    p = 1 / (1 + np.exp(-2.6 * np.linspace(1, 5, N)))
    logit = fastreg.Transforms(
        y=lambda v: np.log(v / (1 - v)), y_inverse=lambda v: 1 / (1 + np.exp(-v))
    )
    error = np.sum((100 * p) ** 2 * (X - np.average(X, weights=p**2)) ** 2) ** -0.5
    assert fit_curve(X, p, logit, sigma=(1 - p) / 100).line.slope_stderr == approx(error, rel=1e-6)
    with pytest.raises(ValueError, match="no slope at 0"):
        fit_curve(X, abs(Y) * ~LONE, fastreg.Transforms(y=np.sqrt, y_inverse=np.square), sigma=1)


def test_a_curves_new_point_takes_sigma_in_the_units_of_y():
    curve = fit_curve(X, np.exp(X + 3), "exponential", sigma=np.exp(X + 3) / 100)
    low, high = curve.prediction_band(X.mean(), sigma=np.exp(X.mean() + 3) / 100)
    assert np.log(high / low) / 2 == approx(1.959964 * np.sqrt(1 + 1 / N) / 100)


def test_physical_units():
    u = pytest.importorskip("astropy.units")
    x, y = X * u.s, Y * u.m
    line = fit(x, y, sigma=0.5 * u.m)
    assert line.slope_stderr == approx(0.5 / np.sqrt(N * X.var()))
    for call, message in [
        (lambda: fit(x, y, sigma=W * u.cm), "sigma is in 'cm'"),
        (lambda: line.influence(x, y, sigma=50 * u.cm), "sigma is in 'cm'"),
        (lambda: line.prediction_band(x, sigma=50 * u.cm), "sigma is in 'cm'"),
        (lambda: line.test(slope=200 * u.cm / u.s), "pass a bare number"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_messages_about_sigma_name_it():
    with pytest.raises(ValueError, match="sigma is 'sd', but the columns"):
        fit("x", "y", data={"x": X, "y": Y}, sigma="sd")
    with pytest.raises(TypeError, match="sigma must be numbers, not durations"):
        fit(X, Y, sigma=np.timedelta64(1, "D"))


@each_kind
def test_a_curve_has_the_errors_of_its_line(kind):
    y = np.exp(Y / 4)
    curves = fit_curve(X, np.c_[y, y], "exponential", axis=0, **KINDS[kind])
    for found in (fit_curve(X, y, "exponential", **KINDS[kind]), curves[1]):
        assert_errors(found, exact_errors([X], np.log(y), **KINDS[kind]))


def test_calibration_inverts_the_robust_band():
    line = fit(X + 5, Y, cov="HAC", lags=2)
    x, low, high, bounded = line.calibrate(3.0, weights=4)
    assert bounded and line.predict(x) == approx(3)
    assert line.prediction_band(low, weights=4).high == approx(3, rel=1e-12)
    assert line.prediction_band(high, weights=4).low == approx(3, rel=1e-12)


def test_the_default_lags():
    x = np.random.default_rng(0).standard_normal((2, 51_200))
    assert [fit(*x[:, :n], cov="HAC").lags for n in (27, 99, 100, 51_200)] == [2, 3, 4, 16]
    assert fit(*x[:, :127], by=np.arange(127) < 27, cov="HAC").lags.tolist() == [4, 2]


LONE = np.arange(N) == 5
UNDEFINED = {
    Status.TOO_FEW_CLUSTERS: (X, {"cluster": np.where(GROUP, 3, FIRM)}, "at least 2 clusters"),
    Status.TOO_MANY_LAGS: (X, {"cov": "HAC", "lags": N // 2 - 1}, "lags is 23, but must be less"),
    Status.FULL_LEVERAGE: (np.where(GROUP, LONE, X), {"cov": "HC3"}, "a leverage of 1"),
}


@pytest.mark.parametrize("status", UNDEFINED)
@pytest.mark.parametrize("call", [fit, fit_multiple])
def test_errors_that_are_undefined(call, status):
    x, keywords, message = UNDEFINED[status]
    keywords = keywords | {"weights": np.arange(N) != 1}
    with pytest.raises(FitError, match=message):
        call(x[GROUP == 1], Y[GROUP == 1], **of_rows(keywords, GROUP == 1))
    fits = call(x, Y, by=GROUP, **keywords)
    assert fits.status.tolist() == [Status.OK, status] and status.name in fits[1].summary()
    assert np.isnan([*errors_of(fits[1]), fits[1].p_value]).all()
    assert np.isfinite([fits[1].intercept, *errors_of(fits[0])]).all()


@pytest.mark.parametrize("call", [fit, fit_multiple])
def test_a_negative_two_way_variance_is_not_silent(call):
    x, a, b = np.array([[-1, 1] * 4, [0, 0, 1, 1] * 2, [0] * 4 + [1] * 4])
    y = x * np.where(a == b, 1.0, -1.0) + a / 8 + b / 4
    assert exact_errors([x], y, cluster=[a, b]).errors[1] is None
    with pytest.warns(RuntimeWarning, match="gives 'x0?' a negative variance") as caught:
        found = call(x, y, cluster=[a, b])
    assert caught[0].filename == __file__
    assert found.status is Status.NEGATIVE_VARIANCE and "NEGATIVE_VARIANCE" in found.summary()
    assert np.isnan(errors_of(found)).tolist() == [False, True]
    with pytest.warns(RuntimeWarning, match="negative variance"):
        assert np.isnan(found.confidence_band(9.0).low)


def test_a_missing_cluster_key():
    keys = np.where(LONE, np.nan, FIRM)
    for policy in ("raise", "propagate"):
        with pytest.raises(ValueError, match="cluster has a missing key at row 5"):
            fit(X, Y, cluster=keys, nan_policy=policy)
    true = exact_errors([X[~LONE]], Y[~LONE], cluster=FIRM[~LONE])
    assert_errors(fit(X, Y, cluster=keys, nan_policy="omit"), true)
    assert_errors(fit(X, np.c_[Y], axis=0, cluster=np.ma.array(FIRM, mask=LONE))[0], true)


def test_a_cluster_with_no_usable_row_is_not_counted():
    line = fit(X, Y, weights=FIRM != 2, cluster=FIRM)
    assert (line.n_clusters, line.df_inference) == (8, 7)
    assert_errors(line, exact_errors([X[FIRM != 2]], Y[FIRM != 2], cluster=FIRM[FIRM != 2]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cov": "hc1"}, "cov must be one of"),
        ({"lags": 2}, 'lags needs cov="HAC"'),
        ({"cov": "HAC", "lags": -1}, "0 or more"),
        ({"cov": "HAC", "lags": 10**30}, "must be less than the 48 rows"),
        ({"cov": "cluster"}, "needs the keys"),
        ({"cov": "HC1", "cluster": FIRM}, "leave out cov='HC1'"),
        ({"cluster": [FIRM, YEAR, GROUP]}, "one key or two"),
        ({"cluster": FIRM[1:]}, "cluster has 47"),
        ({"sigma": W, "weights": W}, "one or the other"),
        ({"sigma": W, "cov": "HC1"}, "takes y's errors as known"),
        ({"sigma": 0}, "sigma must be positive .* row 0"),
        ({"sigma": np.where(LONE, -1, W), "nan_policy": "omit"}, "sigma must be positive .* row 5"),
        ({"sigma": np.where(LONE, 0, W), "by": GROUP}, "sigma must be positive .* row 5"),
        ({"sigma": np.where(LONE, 1e-200, W), "window": 9}, "sigma must be positive .* row 5"),
        ({"sigma": np.where(LONE, np.inf, W)}, "sigma has an infinite value at row 5"),
        ({"sigma": np.where(LONE, np.nan, W)}, "sigma has a missing value .* row 5"),
        ({"cov": "HC1", "window": 9}, "cov='HC1' is not supported with window="),
        ({"cluster": FIRM, "halflife": 9}, "cluster= is not supported with halflife="),
        ({"sigma": W, "halflife": 9}, "sigma= is not supported with halflife="),
    ],
)
@pytest.mark.parametrize("call", [fit, fit_multiple])
def test_refusals(call, keywords, message):
    with pytest.raises(ValueError, match=message):
        call(X, Y, **keywords)


@each_model
@pytest.mark.parametrize("keywords", [*KINDS.values(), {"sigma": W}], ids=[*KINDS, "sigma"])
def test_errors_follow_their_fits(model, keywords):
    keys = np.where(LONE, np.nan, GROUP)
    fits = MODELS[model][0](X, Y, by=keys, nan_policy="omit", **keywords)
    wanted, name = errors_of(fits[1]), "slope_stderr" if model == "line" else "coef_stderr"
    assert np.ravel(getattr(fits, name)[1]) == approx(wanted[1:], rel=0, abs=0, nan_ok=True)
    for found in (fits[::-1][0], fits.for_key(1), fits.for_key(keys)[3]):
        for same in (found, pickle.loads(pickle.dumps(found))):
            assert errors_of(same) == approx(wanted, rel=1e-14, abs=0, nan_ok=True)
            assert same.cov == fits.cov
    assert fits.for_key(keys).status[5] == Status.MISSING_VALUES
    assert pickle.loads(pickle.dumps(fits)).summary() == fits.summary()


def test_a_summary_names_its_errors():
    data = {"x": X, "y": Y, "firm": FIRM, "year": YEAR}
    for keywords, note in [
        ({}, "classical, for independent noise of one variance"),
        ({"cov": "HC2"}, "HC2"),
        ({"cov": "HAC"}, "HAC (Newey and West), 3 lags"),
        ({"cluster": ["firm", "year"]}, "clustered by firm and year, 9 clusters"),
        ({"sigma": 1.5}, "from the known errors of y"),
    ]:
        for call in (fit, fit_multiple):
            assert f"Standard errors: {note}" in call("x", "y", data=data, **keywords).summary()
    assert "χ² = " in fit(X, Y, sigma=W).summary()
    assert fit(X, Y, cluster=FIRM).to_dict().items() >= {"cov": "cluster", "n_clusters": 9}.items()
    few = fit_multiple(np.c_[X, Z], Y, cluster=GROUP)
    assert np.isnan(few.f_statistic) and "No F" in few.summary()
    with pytest.raises(FitError, match="singular"):
        few.test({"x0": 0, "x1": 0})


def test_an_exact_fit_and_no_fit():
    exact = fit_multiple(np.c_[FIRM, YEAR], 2 * FIRM - YEAR, cov="HC1")
    assert errors_of(exact) == [0, 0, 0] and exact.p_value == 0
    spoiled = fit(X, np.where(LONE, np.nan, Y), cluster=FIRM, nan_policy="propagate")
    assert spoiled.status is Status.MISSING_VALUES and np.isnan(spoiled.slope_stderr)
    with pytest.raises(FitError, match="x is constant"):
        fit(np.ones(N), Y, cov="HC1")
    for keywords in KINDS.values():
        assert fit(X, np.empty((N, 0)), axis=0, **keywords).slope_stderr.shape == (0,)
        assert fit([], [], by=np.empty(0, int), **of_rows(keywords, np.s_[:0])).shape == (0,)
