"""A number with no right digits is NaN with a status, and an exact fit is not mistaken for one."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import digits, exact_line, exact_model
from pytest import approx
from sandwich import assert_errors, errors_of, exact_errors

from fastreg import Accumulator, Status, fit, fit_multiple, fit_polynomial

X = np.arange(1.0, 7)
THIRD = X == 3
FILL = 9.97e36


def with_vast(vast, values=(2.1, 3.9, 0, 8.2, 9.9, 12.1)):
    return np.where(THIRD, vast, values)


def in_chunks(columns, y, **keywords):
    table = columns | {"y": y, "k": np.zeros(6, int)}
    chunks = ({name: own[rows] for name, own in table.items()} for rows in (np.s_[:4], np.s_[4:]))
    return {"data": chunks, **keywords}


def accumulated(x, y):
    total = Accumulator().update(x[:2], y[:2]).update(x[2:], y[2:])
    return Accumulator.from_dict(json.loads(json.dumps(total.to_dict()))).result()


# Each takes `fit` or `fit_multiple`, x or X, and y.
WAYS = {
    "one": lambda call, x, y: call(x, y),
    "lists": lambda call, x, y: call(x.tolist(), y.tolist()),
    "weighted": lambda call, x, y: call(x, y, weights=np.full(6, 1e-9)),
    "robust": lambda call, x, y: call(x, y, cov="HC1"),
    "with a gap": lambda call, x, y: call(np.r_[x, x[:1]], np.r_[y, np.nan], nan_policy="omit"),
    "axis": lambda call, x, y: call(x, np.c_[X, y], axis=0)[1],
    "shared design": lambda call, x, y: call(x, np.tile(y, (9, 1)), axis=1)[4],
    "groups": lambda call, x, y: call(x.repeat(2, 0), np.c_[X, y].ravel(), by=[1, 0] * 6)[0],
    "groups of series": lambda call, x, y: call(x, np.c_[X, y], by=0 * X)[0, 1],
    "window": lambda call, x, y: call(x, y, window=6)[-1],
    "windows by key": lambda call, x, y: call(
        x.repeat(2, 0), np.c_[X, y].ravel(), by=[1, 0] * 6, window="expanding"
    )[-1],
    "decay": lambda call, x, y: call(x, y, halflife=1e12)[-1],
    "accumulator": lambda call, x, y: accumulated(x, y),
    "saved": lambda call, x, y: pickle.loads(pickle.dumps(call(x, np.c_[X, y], axis=0)))[1],
}
each_way = pytest.mark.parametrize("way", WAYS)


def assert_right_or_nan(found, true):
    own = found.coef if hasattr(found, "coef") else [found.slope]
    for got, wanted in zip([found.intercept, *own], true, strict=True):
        assert np.isnan(got) or digits(got, wanted) >= 7
    assert found.status is Status.DIGITS_LOST and np.isfinite(own).any()
    assert np.isnan([*errors_of(found), found.p_value, found.sse, found.residual_std]).all()


@each_way
@pytest.mark.parametrize("vast", [1e17, -1e20, 1e30, FILL, 1e300])
def test_a_term_beside_a_vast_value(path, way, vast):
    y = with_vast(vast)
    model = WAYS[way](fit_multiple, np.c_[X, THIRD], y)
    assert_right_or_nan(model, exact_model([X, THIRD], y).estimates)
    assert np.isnan(model.predict([1, 0]))
    assert np.isnan(model.coef[0]) == (abs(vast) > 1e25)


@each_way
@pytest.mark.parametrize("vast", [1e17, FILL])
def test_a_fill_value_in_both_x_and_y(path, way, vast):
    x, y = with_vast(vast, X), with_vast(vast)
    line, true = WAYS[way](fit, x, y), exact_line(x, y)
    assert_right_or_nan(line, [true.intercept, true.slope])
    assert line.r == 1 and digits(line.syy / line.sxx, true.syy / true.sxx) >= 12
    assert np.isnan([line.predict(1), line.x_on_y().slope]).all()
    assert "DIGITS_LOST" in repr(line) and "DIGITS_LOST" in line.summary()


@each_way
@pytest.mark.parametrize("others", [[0, 1, 0, 1, 1, 0], [5] * 6, [-3, 2, 0, -1, 4, 1]])
def test_whatever_the_other_values_are(way, others):
    model = WAYS[way](fit_multiple, np.c_[X, THIRD], with_vast(FILL, others))
    assert model.status is Status.DIGITS_LOST


def test_other_models_and_sources():
    y, columns = with_vast(FILL), {"x": X, "d": THIRD}
    fits = [
        fit_multiple(columns, y, absorb=[0, 0, 0, 0, 1, 1]),
        fit_multiple(["x", "d"], "y", **in_chunks(columns, y)),
        fit_multiple(["x", "d"], "y", **in_chunks(columns, y, by="k"))[0],
        fit_multiple(["x", "d"], "y", **in_chunks(columns, y, absorb="k")),
        fit("d", "y", **in_chunks(columns, y, by="k"))[0],
        fit_multiple({"x": X, "g": np.where(THIRD, "b", "a")}, y),
        fit_multiple(np.c_[X, THIRD, X == 5], np.where(X == 5, -1e36, y)),
        fit_polynomial(with_vast(1e18, X), y, 2),
        fit(X, with_vast(6), weights=[1e40, 1, 1, 1, 1, 1e40]),
        fit([1, FILL], [2.1, FILL]),
    ]
    assert [own.status for own in fits] == [Status.DIGITS_LOST] * len(fits)
    known = fit_multiple(columns, y, sigma=0.5)
    assert np.isnan([known.coef[0], known.p_values[0], known.chi_squared]).all()


def test_only_the_fits_that_hold_the_value_are_marked():
    x, y = np.arange(40.0), 2 * np.arange(40.0) + np.sin(np.arange(40))
    clean = fit(x, y, window=5)
    x[20] = y[20] = FILL
    lines, holds = fit(x, y, window=5), (np.arange(40) >= 20) & (np.arange(40) < 25)
    assert ((lines.status == Status.DIGITS_LOST) == holds).all()
    assert np.array_equal(lines.slope_stderr[~holds], clean.slope_stderr[~holds], equal_nan=True)
    assert np.isnan(lines.predict(x)[holds]).all() and lines.r[holds] == approx(1)


GRID = np.arange(-1, 1, 0.1)  # its middle is 2e-16, and not 0
WHOLE = np.random.default_rng(0).integers(0, 7, (50, 2))
EXACT = {
    "a rounded zero": (GRID[:, None], 0.1 * GRID),
    "its square": (np.c_[GRID, GRID**2], GRID**2),
    "terms that cancel": (WHOLE, 0.1 * WHOLE[:, 0] - 0.3 * WHOLE[:, 1]),
    "a high power": (np.linspace(0, 1, 99)[:, None] ** [5, 10], np.linspace(0, 1, 99) ** 10),
    "forty decades": (np.logspace(-40, 0, 50)[:, None], 0.1 * np.logspace(-40, 0, 50)),
    "an indicator": (np.c_[X, THIRD], FILL * THIRD),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("intercept", [True, False])
def test_an_exact_fit_is_not_marked(path, name, intercept):
    x, y = EXACT[name]
    options = {"intercept": intercept}
    fits = [
        fit_multiple(x, y, **options),
        fit_multiple(x, np.c_[y, y], axis=0, **options)[0],
        fit_multiple(x, y, window=len(y), **options)[-1],
        Accumulator(**options).update(x, y).result(),
    ]
    assert [own.status for own in fits] == [Status.OK] * 4


@given(st.integers(0, 2**32), st.integers(5, 200), st.floats(3, 60))
def test_a_coefficient_is_right_or_is_nan(seed, n, decades):
    rng = np.random.default_rng(seed)
    x, y, is_vast = rng.normal(size=n), rng.normal(size=n), np.arange(n) == rng.integers(n)
    y[is_vast] = 10**decades
    model, true = fit_multiple(np.c_[x, is_vast], y), exact_model([x, is_vast], y)
    if model.status is Status.OK:
        assert digits(model.coef[0], true.estimates[1]) >= 10
        assert digits(model.coef_stderr[0], true.errors[1]) >= 1
    else:
        assert_right_or_nan(model, true.estimates)


PAIRS, MEANS = np.repeat([0, 1], 3), np.array([1.1, 5.3, 2.9, 1.7, 5.2, 3.1])


@pytest.mark.parametrize("call", [fit, fit_multiple])
@pytest.mark.parametrize("cluster", [PAIRS, [PAIRS, np.arange(6) // 2 + 9 * PAIRS]], ids="12")
def test_a_clustered_variance_that_is_zero_by_construction(call, cluster):
    with pytest.warns(RuntimeWarning, match="a variance of 0.* more clusters"):
        one = call(PAIRS, MEANS, cluster=cluster)
    many = call(PAIRS, np.c_[MEANS, MEANS + 1e9], axis=0, cluster=cluster)
    for found in (one, *many, call(PAIRS, MEANS, by=0 * X, cluster=cluster)[0]):
        assert found.status is Status.TOO_FEW_CLUSTERS and found.intercept > 3
        assert np.isnan([*errors_of(found), found.p_value, *found.confidence_band(1)]).all()


@pytest.mark.parametrize(
    ("keywords", "y", "status"),
    [
        ({"cov": "HC1"}, MEANS, Status.FULL_LEVERAGE),
        ({"cov": "HAC", "lags": 1}, MEANS, Status.FULL_LEVERAGE),
        ({"cluster": np.arange(6) % 4}, MEANS, Status.TOO_FEW_CLUSTERS),
        ({"cov": "HC1"}, np.where(PAIRS, MEANS, 0.7), Status.ZERO_VARIANCE),
    ],
)
def test_only_that_coefficient_loses_its_error(keywords, y, status):
    own = PAIRS == 0 if status is Status.ZERO_VARIANCE else THIRD
    with pytest.warns(RuntimeWarning, match="gives 'x1' a variance of 0"):
        model = fit_multiple(np.c_[~own, own], y, intercept=False, **keywords)
    true = exact_errors([~own, own], y, intercept=False, **keywords)
    assert model.status is status and true.errors[1] == 0
    assert digits(model.coef_stderr[0], true.errors[0]) >= 10
    assert np.isnan([model.coef_stderr[1], model.p_values[1], model.f_statistic]).all()
    assert np.isnan(model.covariance).tolist() == [[False, True], [True, True]]


def test_absorbed_clusters_need_no_error_for_their_mean_intercept():
    keys = np.arange(30) % 5
    x = np.repeat([-1.0, 1], 15)
    model = fit_multiple(x, np.sin(np.arange(30)), absorb=keys, cluster=keys)
    assert model.status is Status.OK and np.isnan(model.intercept_stderr) and model.coef_stderr > 0


def test_the_covariance_has_the_digits_of_the_errors():
    rng = np.random.default_rng(3)
    group = np.arange(40) % 2
    y = rng.normal(size=40) * np.where(group, 1, 1e-7)
    model, true = fit_multiple(group, y, cov="HC0"), exact_errors([group], y)
    assert digits(model.full_covariance[0, 0], true.covariance[0, 0]) >= 9


@given(st.integers(0, 2**32), st.floats(1, 6), st.booleans(), st.sampled_from([0, 1e3, 1e4]))
def test_many_lines_with_a_leverage_near_one(seed, decades, intercept, rise):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(size=7), 10**decades]
    y = rng.normal(size=8) + rise * x / x[-1]
    true, keywords = exact_errors([x], y, intercept=intercept), {"intercept": intercept}
    assert_errors(fit(x, np.c_[y, y], axis=0, cov="HC0", **keywords)[1], true)
    assert_errors(fit(x, y, by=0 * x, cov="HC0", **keywords)[0], true)


@given(st.integers(0, 2**32), st.sampled_from([3, 10, 1000]), st.sampled_from(["i8", "M8[ns]"]))
def test_absorbing_from_a_stream_with_steep_weights_and_an_offset(seed, span, dtype):
    rng = np.random.default_rng(seed)
    x = 1_700_000_000_000_000_000 + np.r_[0, 0, 0, 1, rng.integers(0, span, 8)]
    k, y, w = np.arange(12) % 3, rng.normal(size=12), 10.0 ** rng.choice([-6, 0, 6], 12)
    table = {"x": x.astype(dtype), "y": y, "w": w, "k": k}
    chunks = ({name: own[start : start + 4] for name, own in table.items()} for start in (0, 4, 8))
    per = {"per": "nanosecond"} if dtype != "i8" else {}
    model = fit_multiple(["x"], "y", weights="w", absorb="k", data=chunks, **per)
    true = exact_model([x, k == 1, k == 2], y, w)
    scale = max(abs(true.estimates[1]), true.errors[1])
    assert abs(model.coef[0] - true.estimates[1]) <= 1e-13 * scale
    assert digits(model.coef_stderr[0], true.errors[1]) >= 12
    assert model.extrapolates(table["x"]).sum() == 0
    fitted_values = fit_multiple(["x"], "y", weights="w", absorb="k", data=table).predict(table)
    assert model.predict(table) == approx(fitted_values, abs=1e-6 * model.residual_std)


@given(st.integers(0, 2**32), st.floats(0, 12), st.floats(-9, 0))
def test_the_intercept_of_one_of_many_lines(seed, offset, noise):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=9) + 10**offset
    y = 3 * x + 10**noise * rng.normal(size=9)
    true = exact_line(x, y)
    for line in (fit(x, np.c_[y, y], axis=0)[0], fit(x, y, by=0 * x)[0], fit(x, y, window=9)[-1]):
        scale = max(abs(true.intercept), true.intercept_stderr)
        assert abs(line.intercept - true.intercept) <= 1e-10 * scale


@pytest.mark.parametrize("row", [3, 2**17 - 1, 2**17, 300_006])
def test_a_vast_value_anywhere_in_a_long_series(path, row):
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 300_007))
    x[row] = y[row] = 9.97e36
    lost = np.flatnonzero(fit(x, y, window=4).status == Status.DIGITS_LOST)
    assert lost.tolist() == [*range(row, min(row + 4, len(x)))]


@pytest.mark.parametrize("steps", [3, 4, 6, 8, 12, 24])
@pytest.mark.parametrize("factor", [0.1, 1.8, 3, 5])
def test_rounded_zeros_in_an_exact_fit_are_not_taken_for_lost_rows(steps, factor):
    angle = np.arange(240) * 2 * np.pi / steps
    x, z = np.sin(angle), np.cos(angle)
    for rows in (np.s_[: 2 * steps + 1], np.s_[:]):
        assert fit(x[rows], factor * x[rows]).predict(1) == approx(factor)
        model = fit_multiple(np.c_[x, z][rows], factor * x[rows])
        assert model.predict([1, 0]) == approx(factor)
    for window in (12, 100):
        assert not fit(x, factor * x, window=window).status[window:].any()
    assert fit("x", "y", data=iter([{"x": x, "y": factor * x}])).predict(1) == approx(factor)


@pytest.mark.parametrize("fills", [(9.97e36, 1e20), (9.97e36, -9.97e36), (1e20, -1e20)])
def test_two_different_fill_values(fills):
    y = np.array([0.1, 2.1, fills[0], 5.9, 8.2, fills[1], 12.1, 13.8])
    table = {"x": np.arange(8.0), "a": np.eye(8)[2], "b": np.eye(8)[5], "y": y}
    for data in (table, iter([table])):
        assert fit_multiple(["x", "a", "b"], "y", data=data).status is Status.DIGITS_LOST


def test_a_few_ordinary_rows_among_many_fill_values():
    rows = np.arange(1000)
    is_fill = rows % 50 != 7
    x, y = is_fill * 1.0, np.where(is_fill, 9.97e36, 2 * rows + np.sin(rows))
    cube = np.stack([x, y, x], 1)
    assert fit(x, y).status is fit_multiple(x[:, None], y).status is Status.DIGITS_LOST
    assert fit(x, cube, axis=0).status.tolist() == [0, Status.DIGITS_LOST, 0]
    assert fit(x, cube.T, axis=1).status.tolist() == [0, Status.DIGITS_LOST, 0]
    assert (fit(x, y, by=rows % 3).status == Status.DIGITS_LOST).all()
    assert (fit(x, y, window=200).status[199:] == Status.DIGITS_LOST).all()
    assert "replace them with NaN" in fit(x, y).summary()


def test_the_scikit_learn_estimator_gives_nan_for_a_lost_term():
    pytest.importorskip("sklearn")
    from fastreg.sklearn import LinearRegression

    X, y = np.c_[1:7, np.eye(6)[2]], [2.1, 3.9, 9.97e36, 8.2, 9.9, 12.1]
    model = LinearRegression().fit(X, y)
    assert np.isnan(model.coef_[0]) and model.coef_[1] == approx(9.97e36)
    assert np.isnan(model.predict(X)).all()


@pytest.mark.parametrize("call", [fit, fit_multiple])
def test_a_prediction_band_needs_no_variance_of_the_line(call):
    with pytest.warns(RuntimeWarning, match="a variance of 0"):
        found = call([0] * 20 + [1] * 20, [0] * 20 + [0, 1] * 10, cov="HC1")
    at = 0 if call is fit else [0]
    assert np.isnan(found.confidence_band(at)).all()
    assert found.prediction_band(at).high == approx(2.0243942 * (5 / 38) ** 0.5)
