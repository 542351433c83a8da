import json
import pickle
import tracemalloc
from functools import cache

import awkward
import nist
import numpy as np
import pytest
from awkward import EPOCH_NS, layouts
from hypothesis import assume, given
from hypothesis import strategies as st
from many import messy
from oracle import digits, exact_line, exact_model, model_digits
from pytest import approx

from fastreg import FitError, Status, fit, fit_multiple

RNG = np.random.default_rng(2)
X, W = RNG.normal(3, 1, (40, 3)), RNG.uniform(0.5, 2, 40)
Y = 1 + X @ [2, -1, 0.5] + RNG.normal(size=40)


def assert_same_model(got, wanted, rel=0.0):
    for name in ("n", "coef", "intercept", "coef_stderr", "sse", "r_squared"):
        assert getattr(got, name) == approx(getattr(wanted, name), rel=rel, abs=0)


@pytest.mark.parametrize("name", ["Norris", "NoInt1", "NoInt2", "Longley"])
def test_nist(data_dir, path, name):
    data = nist.read(data_dir, name)
    model = fit_multiple(data.x, data.y, intercept="NoInt" not in name)
    estimates, errors = model_digits(model, data)
    assert estimates >= 13 and errors >= 12
    assert digits(model.f_statistic, data.regression[3]) >= 12


def test_filip_fits_from_its_rounded_powers(data_dir, path):
    data = nist.read(data_dir, "Filip")
    powers = data.x[:, None] ** np.arange(1, 11)
    assert min(model_digits(fit_multiple(powers, data.y), exact_model(powers.T, data.y))) >= 11.5


@cache
def conditioned(n, power, noise):
    """Predictors whose centred, scaled matrix has a condition number of about 10^power."""
    rng = np.random.default_rng([n, int(power * 100)])
    turn = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    x = (rng.normal(size=(n, 5)) * np.logspace(0, -power, 5)) @ turn * [1, 1e5, 1e-5, 1, 1] + 3
    y = 50 + x @ [1, 2e-5, -1e5, 3, 1] + noise * 10**-power * rng.normal(size=n)
    return x, y, exact_model(x.T, y)


@pytest.mark.parametrize("power", [*np.arange(0, 2.1, 0.25), 3, 4, 6])
@pytest.mark.parametrize(("n", "noise"), [(50, 0.1), (45_000, 1), (45_000, 1e-2)])
def test_no_dip_in_digits_across_condition_numbers(path, power, n, noise):
    x, y, true = conditioned(n, power, noise)
    model = fit_multiple(x, y)
    assert min(map(digits, model.coef, true.estimates[1:])) >= 15
    assert model_digits(model, true)[1] >= 14
    # This intercept lies 300,000 standard deviations away, and is 0 to within its standard error.
    size = max(abs(true.estimates[0]), true.errors[0])
    assert abs(model.intercept - true.estimates[0]) <= 1e-14 * size


@pytest.mark.parametrize(("n", "p"), [(4000, 40), (40_000, 30), (20_000, 300)])
def test_small_estimates_of_correlated_predictors_in_plain_precision(n, p):
    """Each row comes twice, with opposite residuals, so the exact coefficients are known."""
    rng = np.random.default_rng(p)
    x = rng.normal(size=(n // 2, p)) + 6.5 * rng.normal(size=(n // 2, 1))
    x, residuals = np.round(x * 2**40) / 2**40, np.round(rng.normal(size=n // 2) * 2**40) / 2**40
    model = fit_multiple(np.r_[x, x], np.r_[x[:, 0] / 2 + residuals, x[:, 0] / 2 - residuals])
    assert 32 < model.vif.max() < 64  # which is just low enough for the sums to be in float64
    assert digits(model.coef[0], 0.5) >= 15
    assert (abs(model.coef[1:]) <= 1e-14 * model.coef_stderr[1:]).all()


@pytest.mark.parametrize("name", awkward.CASES)
@pytest.mark.parametrize(("n", "weighting"), [(30, None), (30, "heavy tail"), (30, "tiny")])
def test_awkward_columns(path, name, n, weighting):
    x, y = awkward.case(name, n)
    check_against_exact(
        {"x": x, "z": np.cos(np.arange(n))}, y, weighting and awkward.weights(weighting, n)
    )


@pytest.mark.parametrize("name", awkward.CASES)
def test_awkward_columns_in_plain_precision(name):
    n = 140_000
    x, y = awkward.case(name, n)
    check_against_exact({"x": x, "z": (np.arange(n) % 3 == 0) * 0.1}, y, None)


def check_against_exact(columns, y, weights):
    model, true = (
        fit_multiple(columns, y, weights=weights),
        exact_model(columns.values(), y, weights),
    )
    line = exact_line(columns["x"], y, weights)
    if abs(line.r) >= 0.1:
        assert digits(model.coef[0], true.estimates[1]) >= 14
    if true.sse / line.syy >= 1e-17:
        assert model_digits(model, true)[1] >= 12 and digits(model.sse, true.sse) >= 12


@pytest.mark.usefixtures("path")
@given(st.data(), st.sampled_from([8, 70, 700]))
def test_one_predictor_is_the_line(data, n):
    x, y, w, options = data.draw(messy((n,)))
    try:
        line = fit(x, y, weights=w, **options)
    except FitError:
        with pytest.raises(FitError):
            fit_multiple(x, y, weights=w, **options)
        assume(False)
    model = fit_multiple(x, y, weights=w, **options)
    assert (model.n, model.status) == (line.n, line.status)
    steepest = (line.syy / line.sxx) ** 0.5
    assert line.status or model.coef[0] == approx(line.slope, abs=1e-14 * steepest)
    assert line.status or model.sse == approx(line.sse, rel=1e-12, abs=1e-28 * line.syy)


@pytest.mark.parametrize(("weighted", "intercept"), [(False, True), (True, True), (True, False)])
def test_agrees_with_statsmodels(data_dir, weighted, intercept):
    sm, pd = pytest.importorskip("statsmodels.api"), pytest.importorskip("pandas")
    days = pd.read_csv(data_dir / "bike_day.csv")
    x, y = days[["temp", "atemp", "hum", "windspeed", "workingday", "yr"]], days["registered"]
    w = days["season"] if weighted else None
    design = sm.add_constant(x) if intercept else x
    theirs = sm.WLS(y, design, 1 if w is None else w).fit()
    ours = fit_multiple(x, y, weights=w, intercept=intercept)
    new, new_weights = theirs.get_prediction(design, weights=w), w
    pairs = [
        (ours.coef, theirs.params[-6:]),
        (ours.coef_stderr, theirs.bse[-6:]),
        (ours.t_statistics, theirs.tvalues[-6:]),
        (ours.p_values, theirs.pvalues[-6:]),
        (ours.conf_int(0.9).coef, theirs.conf_int(0.1)[-6:].T),
        (ours.full_covariance if intercept else ours.covariance, theirs.cov_params()),
        ([ours.r_squared, ours.adj_r_squared], [theirs.rsquared, theirs.rsquared_adj]),
        (ours.anova()[:2], [theirs.ess, theirs.ssr]),
        (ours.anova()[-2:], [theirs.fvalue, theirs.f_pvalue]),
        (ours.predict(x), theirs.fittedvalues),
        (ours.residuals(x, y), theirs.resid),
        (ours.confidence_band(x), new.conf_int().T),
        (ours.prediction_band(x, weights=new_weights), new.conf_int(obs=True).T),
    ]
    for got, wanted in pairs:
        assert np.asarray(got) == approx(np.asarray(wanted), rel=1e-9, abs=0)
    assert ours.names == list(x.columns)


@pytest.mark.parametrize("p", [1, 6, 7, 14, 15, 60, 300])
def test_any_width(path, p):
    x = np.random.default_rng(p).normal(size=(5000, p))
    y = x @ np.arange(1, p + 1) + np.cos(np.arange(5000))
    wanted = np.linalg.lstsq(np.c_[x, np.ones(5000)], y)[0]
    assert fit_multiple(x, y).coef == approx(wanted[:-1], rel=1e-11, abs=0)


def test_rank_does_not_depend_on_units_or_offsets(path):
    a, b = np.array([1, 3, 2, 5, 4, 6]), np.array([0, 0, 1, 1, 0, 1])
    assert fit_multiple(np.c_[a * 1e7, b], a + 5 * b).coef.tolist() == [1e-7, 5]
    assert fit_multiple(np.c_[a * 2.0**700, b / 2.0**700], a + 5 * b).coef[1] == 5 * 2.0**700
    for offset in (4e9, 2.0**52, EPOCH_NS):
        assert fit_multiple(np.c_[a, b] + offset, a + 5 * b).coef.tolist() == [1, 5]


@pytest.mark.parametrize("n", [12, 100_000])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_dependent_columns_are_named(path, n, offset):
    a, b, z, y = np.random.default_rng(0).normal(size=(4, n)) + offset
    d = np.arange(n) % 2
    with pytest.raises(FitError, match="'c' is a linear combination of 'a' and 'b'"):
        fit_multiple({"a": a, "z": z, "b": b, "c": a - 2 * b}, y)
    with pytest.raises(FitError, match="'x2' is a linear combination of 'x0' "):
        fit_multiple(np.c_[d, a, 1 - d], y)
    with pytest.raises(FitError, match="'x1' is constant"):
        fit_multiple(np.c_[a, np.full(n, 0.1)], y)
    with pytest.raises(FitError, match="'x1' is all zeros"):
        fit_multiple(np.c_[a, np.zeros(n)], y, intercept=False)
    by_hand = fit_multiple(np.c_[d, z, 1 - d], y, intercept=False)
    assert by_hand.coef[1] == approx(fit_multiple(np.c_[d, z], y).coef[1], rel=1e-10, abs=0)


def test_dependence_up_to_float32_rounding():
    a, b = X[:, :2].T.astype(np.float32)
    with pytest.raises(FitError, match="linear combination"):
        fit_multiple(np.c_[a, b, a - np.float32(0.3) * b], Y)


def test_too_few_rows_and_no_freedom():
    with pytest.raises(FitError, match=r"'x0', 'x1' and 'x2' with an intercept needs at least 4"):
        fit_multiple(X[:3], Y[:3])
    model = fit_multiple(X[:4], Y[:4])
    assert model.predict(X[:4]) == approx(Y[:4]) and model.sse == 0
    assert np.isnan([*model.coef_stderr, *model.p_values, model.p_value]).all()


@pytest.mark.parametrize("repeats", [1, 3000])
def test_constant_y(repeats):
    model = fit_multiple(np.tile(X, (repeats, 1)), np.full(40 * repeats, 0.7))
    assert model.coef.tolist() == [0, 0, 0] and model.intercept == 0.7
    assert np.isnan([model.r_squared, *model.p_values]).all()


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u8"])
def test_dtypes_and_layouts(path, dtype):
    x = (X * 100).astype(dtype)
    wanted = fit_multiple(x.astype(float), Y)
    for matrix in (x, np.asfortranarray(x), x.tolist(), np.repeat(x, 2, 1)[:, ::2]):
        assert_same_model(fit_multiple(matrix, Y), wanted)
    for flat in layouts(x.ravel()).values():
        assert_same_model(fit_multiple(flat.reshape(40, 3), Y), wanted)


@pytest.mark.parametrize("repeats", [1, 3000])
def test_gaps_drop_whole_rows(path, repeats):
    x, y = np.tile(X, (repeats, 1)), np.tile(Y, repeats)
    x[5::40, 1], y[9::40] = np.nan, np.nan
    kept = ~np.isin(np.arange(len(y)) % 40, [5, 9])
    wanted = fit_multiple(x[kept], y[kept])
    assert_same_model(fit_multiple(x, y, nan_policy="omit"), wanted, 1e-13)
    assert_same_model(fit_multiple(np.ma.masked_invalid(x), np.ma.masked_invalid(y)), wanted, 1e-13)
    assert_same_model(fit_multiple(*map(np.nan_to_num, (x, y)), weights=kept), wanted, 1e-13)
    with pytest.raises(ValueError, match=r"X\[:, 1\] has a missing .* row 5"):
        fit_multiple(x, y)
    spoiled = fit_multiple(x, y, nan_policy="propagate")
    assert spoiled.status is Status.MISSING_VALUES and "MISSING_VALUES" in spoiled.summary()
    assert np.isnan([*spoiled.coef, spoiled.predict(X[0]), spoiled.r_squared]).all()
    x[0, 0] = np.inf
    assert fit_multiple(x, y, nan_policy="omit").status is Status.INFINITE_VALUES


@pytest.mark.parametrize("power", [0, 4])
def test_workers_never_change_a_bit(power):
    x, y, _ = conditioned(45_000, power, 1)
    assert_same_model(fit_multiple(x, y, workers=1), fit_multiple(x, y, workers=5))


def test_memory_does_not_grow_with_rows():
    x = np.random.default_rng(0).normal(size=(2_000_000, 6)).astype(np.float32)
    tracemalloc.start()
    fit_multiple(x[:, 1:], x[:, 0], workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_times_as_predictors():
    days = np.datetime64("2024-01-01", "ns") + np.arange(40) * np.timedelta64(1, "D")
    model = fit_multiple({"day": days, "z": X[:, 0]}, np.arange(40) + 2 * X[:, 0], per="week")
    assert model.coef == approx([7, 2]) and model.per == "week"
    assert model.predict({"z": [0, 1], "day": np.datetime64("2024-01-11")}) == approx([10, 12])
    assert model.extrapolates({"z": 3, "day": days[[0, -1]] + np.timedelta64(1, "s")}).tolist() == [
        False,
        True,
    ]


def test_the_result():
    model = fit_multiple(X, Y, weights=W)
    restored = pickle.loads(pickle.dumps(model))
    assert json.loads(json.dumps(model.to_dict())) == restored.to_dict()
    assert restored.prediction_band(X[0], weights=1) == model.prediction_band(X[0], weights=1)
    assert model.predict(X[3]) == approx(model.predict(X)[3]) and type(model.predict(X[3])) is float
    assert not restored.coef.flags.writeable
    assert [line.split()[0] for line in model.summary().splitlines()[4:8]] == [
        "intercept",
        *model.names,
    ]
    with pytest.raises(ValueError, match="X has 2 columns, but the model has 3"):
        model.predict(X[:, :2])
    with pytest.raises(ValueError, match="this fit is weighted"):
        model.prediction_band(X)


def test_a_column_that_is_constant_but_for_rounding():
    with pytest.raises(FitError, match="'one' is constant"):
        fit_multiple({"b": X[:, 0], "one": np.sin(Y) ** 2 + np.cos(Y) ** 2}, Y)


@pytest.mark.parametrize("hold", [dict, lambda d: np.rec.fromarrays(d.values(), names=list(d))])
def test_names_that_look_like_the_default_ones(hold):
    columns = dict(zip(["x0", "x1", "x2"], X.T, strict=True))
    model = fit_multiple(hold(columns), Y)
    assert model.predict(hold(dict(reversed(columns.items())))) == approx(model.predict(X))


def test_named_columns_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = fit_multiple(frame, Y)
    assert model.predict(frame[["c", "a", "b"]].assign(note="text")) == approx(model.predict(X))
    assert model.predict(frame.loc[3, ["c", "a", "b"]]) == approx(model.predict(X[3]))
    with pytest.raises(ValueError, match="X has no column 'c'"):
        model.predict(frame[["a", "b"]])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.broadcast_to(0.0, (10**9, 4097)), Y, "4,097 columns, but must have from 1 to 4,096"),
        (X[:, :0], Y, "0 columns"),
        (X[None], Y, r"X must have shape \(rows, predictors\)"),
        (X, Y[:5], "has 40 rows but y has 5"),
        (X.T, Y, "X looks transposed"),
        (X, X, "y has shape .* must be 1-D"),
    ],
)
def test_bad_input(x, y, message):
    with pytest.raises(ValueError, match=message):
        fit_multiple(x, y)
