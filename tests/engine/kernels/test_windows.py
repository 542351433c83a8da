"""Windows of rows and of time, by key or not, for every model, against exact arithmetic."""

import pickle
import tracemalloc

import awkward
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many import (
    assert_entry_is_a_single_fit,
    assert_entry_is_fit,
    assert_entry_keeps_contract,
    assert_keeps_contract,
    fit_model,
    messy,
    part,
)
from moving import bits, rows_of, uneven_times
from oracle import exact_model, exact_powers
from pytest import approx

from fastreg import Status, fit, fit_curve, fit_multiple, fit_polynomial, fit_rolling


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_for_lines(path, name):
    (x, y), on, by = awkward.case(name, 1500), uneven_times(1500), np.arange(1500) % 5 // 3
    w = awkward.weights("heavy tail", 1500)
    for rows, weights in [
        ({"window": 40, "on": on}, w),
        ({"window": 700, "on": on}, None),
        ({"window": 430, "by": by}, None),
        ({"window": "expanding", "by": by}, None),
    ]:
        fits = fit(x, y, min_periods=2, weights=weights, **rows)
        for end in (5, 451, 749, 751, 1203, 1499):
            at = rows_of(end, **rows)
            assert_entry_keeps_contract(fits[end], x[at], y[at], part(weights, at))


@st.composite
def windows(draw, n):
    kind = draw(st.sampled_from(["rows", "ticks", "numbers", "expanding"]))
    size = draw(st.sampled_from([2, 3, 7, 33, 417, 418, 900, 10**30]))
    rows = {"window": "expanding" if kind == "expanding" else size}
    shift = draw(st.sampled_from([{}, {}, {"closed": "left"}, {"center": kind != "expanding"}]))
    if kind in ("ticks", "numbers"):
        size = min(size, 10**15) if shift else size
        scale = 1 if kind == "ticks" else 0.25 if shift else 0.1  # A shifted edge is rounded.
        rows = {"window": size * scale, "on": uneven_times(n, draw(st.integers(0, 99))) * scale}
    if keys := draw(st.sampled_from([0, 0, 2, 40])):
        by = np.random.default_rng(n).integers(0, keys, n)
        rows["by"] = np.sort(by) if draw(st.booleans()) else by
    return rows | shift


def some_ends(n):
    return {0, n - 1, *np.random.default_rng(n).integers(0, n, 12).tolist()}


@given(st.data(), st.integers(1, 1500))
def test_each_line_is_the_fit_of_its_window(path, data, n):
    (x, y, w, options), rows = data.draw(messy((n, 2))), data.draw(windows(n))
    fits = fit(x, y, min_periods=0, weights=w, **rows, **options)
    for end in some_ends(n):
        at = rows_of(end, n=n, **rows), end % 2
        assert_entry_is_fit(fits[end, end % 2], x[at], y[at], weights=part(w, at), **options)


@given(st.data(), st.integers(1, 1000), st.sampled_from([0, 0, 0, 2, 3]))
def test_each_model_is_the_fit_of_its_window(path, data, n, degree):
    (x, y, w, options), rows = data.draw(messy((n, 2))), data.draw(windows(n))
    z = np.random.default_rng(n).normal(size=n)
    fits = fit_model([x, z], y, degree, min_periods=0, weights=w, **rows, **options)
    for end in some_ends(n):
        at = rows_of(end, n=n, **rows), end % 2
        assert_entry_is_a_single_fit(
            fits[end, end % 2], [x[at], z[at[0]]], y[at], part(w, at), degree=degree, **options
        )


def factors(n, p=3, offset=1e6):
    rng = np.random.default_rng([n, p])
    x = rng.normal(size=(p, n))
    return x + offset, np.resize([1, -2, 0], p) @ x + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize("window", [30, 450])
def test_models_before_within_and_past_an_outlier(path, window):
    x, y = factors(900)
    x[0, 400], y[401] = 1e15, -1e12
    fits = fit_multiple(x.T, y, window=window, min_periods=0)
    for end in (399, 400, 401, 399 + window, 400 + window, 401 + window):
        at = rows_of(end, window)
        assert_keeps_contract(fits[end], exact_model(x[:, at], y[at]))


@pytest.mark.parametrize("p", [1, 8, 33])
def test_any_number_of_predictors(path, p):
    x, y = np.round(factors(150, p, 0)[0] * 9), factors(150, p, 0)[1]
    fits = fit_multiple(x.T, y, window=60)
    assert (fits.status[:59] == Status.TOO_FEW_ROWS).all() and not fits.status[59:].any()
    assert_keeps_contract(fits[100], exact_model(x[:, 41:101], y[41:101]))


@pytest.mark.parametrize("window", [20, 450])
def test_windows_that_are_constant_or_collinear_for_a_while(path, window):
    x, y = factors(1700, offset=0)
    x[1, 50:550], x[2, 600:1100], y[1150:1650] = 0.1, x[0, 600:1100] / 3, 7
    fits = fit_multiple(x.T, y, window=window)
    dependent = np.r_[49 + window : 550, 599 + window : 1100]
    assert np.flatnonzero(fits.status == Status.DEPENDENT_COLUMNS).tolist() == dependent.tolist()
    assert np.isnan(fits.coef[dependent]).all()
    for end in (48 + window, 550, 598 + window, 1100):
        at = rows_of(end, window)
        assert_keeps_contract(fits[end], exact_model(x[:, at], y[at]))
    assert (*fits.coef[1649], fits.intercept[1649], fits.sse[1649]) == (0, 0, 0, 7, 0)


@pytest.mark.parametrize("degree", [2, 5])
def test_a_polynomial_in_time(path, degree):
    x, y = awkward.EPOCH_NS + uneven_times(900), factors(900)[1]
    fits = fit_model([x], y, degree, window=350, on=x)
    for end in (250, 460, 899):
        at = rows_of(end, 350, x)
        assert_keeps_contract(fits[end], exact_model(exact_powers(x[at], degree), y[at]))


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_for_polynomials(path, name):
    (x, y), w = awkward.case(name, 700), awkward.weights("uniform", 700)
    for degree, window, weights in [(2, 30, None), (3, 12, w), (2, 520, None)]:
        fits = fit_polynomial(x, y, degree, window=window, weights=weights)
        for end in (window - 1, 699):
            at = rows_of(end, window)
            if len(np.unique(x[at])) > degree:
                true = exact_model(exact_powers(x[at], degree), y[at], part(weights, at))
                assert_keeps_contract(fits[end], true)
            else:
                assert fits.status[end] in (Status.CONSTANT_X, Status.DEPENDENT_COLUMNS)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("window", [40, 450, "expanding"])
@pytest.mark.parametrize("degree", [1, 2, 4, 8, 9])
def test_polynomials_predict_as_single_fits_do(path, degree, window, intercept):
    """The lanes take degrees up to 8, in another basis than that of a single fit."""
    rng = np.random.default_rng(degree)
    x = rng.uniform(-1, 2, 1000) + 1e6 * intercept
    y = np.sin(x) + 0.01 * rng.normal(size=1000)
    fits = fit_polynomial(x, y, degree, window=window, intercept=intercept)
    for end in (480, 499, 999):
        at = rows_of(end, window)
        alone = fit_polynomial(x[at], y[at], degree, intercept=intercept)
        assert_entry_is_a_single_fit(
            fits[end], [x[at]], y[at], None, degree=degree, intercept=intercept
        )
        assert fits[end].residuals(x[at], y[at]) == approx(alone.residuals(x[at], y[at]), abs=1e-11)
        for measure in ("leverage", "cooks_distance"):
            got, wanted = (getattr(f.influence(x[at], y[at]), measure) for f in (fits[end], alone))
            assert got == approx(wanted, rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("per", ["second", "day"])
def test_polynomials_of_dates_count_in_their_unit(path, per):
    days = np.datetime64("2024-01-01", "ns") + np.arange(600) * np.timedelta64(25, "h")
    y = factors(600)[1].cumsum()
    for window in (25, 500):
        last = fit_polynomial(days, y, 3, window=window, per=per)[-1]
        assert_entry_is_a_single_fit(last, [days[-window:]], y[-window:], None, degree=3, per=per)


@pytest.mark.parametrize("window", [10, 450])
def test_polynomials_that_are_exact_or_have_too_few_values_of_x(path, window):
    x = np.r_[np.full(500, 0.3), np.arange(500) % 2, np.arange(1000.0)]
    y = np.r_[x[:1500] ** 2 + 1, np.full(500, 0.7)]
    fits = fit_polynomial(x, y, 2, window=window)
    assert fits.status[[499, 999]].tolist() == [Status.CONSTANT_X, Status.DEPENDENT_COLUMNS]
    assert np.isnan(fits.coef_stderr[[499, 999]]).all()
    assert (fits.intercept[1499], fits.coef[1499, 1], fits.sse[1499]) == (1, 1, 0)
    assert abs(fits.coef[1499, 0]) < 1e-28 * x[1499]  # the rounding of double-double
    assert (fits.intercept[1999], *fits.coef[1999], fits.sse[1999]) == (0.7, 0, 0, 0)


def test_a_curve():
    x, y = np.arange(1.0, 41), np.exp(factors(40)[1])
    curves, (b, log_a) = fit_curve(x, y, "power", window=9), np.polyfit(*np.log([x, y])[:, -9:], 1)
    assert (curves.a[-1], curves.b[-1]) == approx((np.exp(log_a), b))
    assert curves.residuals(x, y)[-1] == approx(y[-1] - np.exp(log_a) * 40**b)


@pytest.mark.parametrize("degree", [None, 0, 2], ids=["line", "multiple", "polynomial"])
@pytest.mark.parametrize("window", [9, 200, 600])
def test_a_window_depends_on_its_own_rows_alone(path, degree, window):
    (x, y), on = factors(2000, 2), uneven_times(2000)
    y[np.random.default_rng(0).random(2000) < (0.3 if window == 9 else 0.002)] = np.nan

    def fits(x, count=2000):
        options = {"window": window, "on": on[:count], "nan_policy": "omit"}
        if degree is None:
            return fit(x[0, :count], y[:count], **options)
        return fit_model(x[:, :count], y[:count], degree, **options)

    before = fits(x)
    for row, odd in [(0, 1e12), (700, np.nan), (1101, np.inf), (1102, 1e300), (1500, 1e-300)]:
        others = (np.arange(2000) < row) | (on >= on[row] + window)
        after = fits(np.where(np.arange(2000) == row, odd, x))
        assert bits(after[others]) == bits(before[others])
    assert bits(fits(x, 1234)) == bits(before[:1234])


def test_other_keys_and_the_order_of_keys_change_no_bit(path):
    (x, y), by = factors(3000), np.random.default_rng(0).integers(0, 4, 3000)
    y[by == 1] *= np.where(np.arange((by == 1).sum()) % 7, 1e200, np.nan)
    for window in (10, 450, "expanding"):
        fits = fit_multiple(x.T, y, by=by, window=window, nan_policy="omit")
        alone = fit_multiple(x.T[by == 2], y[by == 2], window=window)
        assert bits(fits[by == 2]) == bits(alone) and fits.keys is None


@pytest.mark.parametrize("window", [2, 250, 3000, "expanding"])
def test_the_quicker_way_for_lines_agrees_with_the_general_one(path, window):
    x, y = awkward.case("offset both", 8000)
    general = fit(x, y, window=window, by=np.zeros(8000, int))
    quick, names = fit(x, y, window=window), ["status", "n", "slope", "sxx", "sse", "x_mean"]
    for name in names:
        np.testing.assert_allclose(getattr(general, name), getattr(quick, name), 1e-10)


@pytest.mark.parametrize(
    "rows",
    [{"window": 100}, {"window": 70_000}, {"window": "expanding"}, {"halflife": 30.5}],
    ids=str,
)
def test_workers_change_no_bit(rows):
    (x, y), on = factors(150_000, 2), uneven_times(150_000)
    for more in ({}, {"on": on}, {"by": np.arange(150_000) % 7 // 3}):
        for call, given_x in [(fit, x[0]), (fit_multiple, x.T)]:
            one, several = (call(given_x, y, workers=count, **rows, **more) for count in (1, 7))
            assert bits(one) == bits(several)


@pytest.mark.parametrize("halflife", [None, 0.3, 2, 500])
def test_a_series_that_is_shared_by_checkpoints_keeps_its_bits(path, halflife):
    """Gaps, weights, a long pause and a vast value all leave their marks on the carried moments."""
    (x, y), on = factors(30_000, 2), uneven_times(30_000)
    on[20_000:] += 10**7
    x[0, 9000], y[:40], y[8000:8700] = 1e150, np.nan, np.nan
    rows = {"halflife": halflife} if halflife else {"window": "expanding"}
    calls = [(fit, x[0], {"weights": abs(x[1])}), (fit_multiple, x.T, {"on": on})]
    calls += [(fit_polynomial, x[1], {"degree": 2})] * (halflife in (None, 2))
    for call, given_x, more in calls:
        one, several = (
            call(given_x, y, workers=count, nan_policy="omit", **rows, **more) for count in (1, 16)
        )
        assert bits(one) == bits(several)


def test_rows_with_equal_times_enter_one_by_one_and_leave_together():
    x, on = np.arange(8.0), [0, 0, 0, 1, 2, 2, 9, 9]
    fits = fit(x, x**2, window=2, on=on)
    assert fits.n.tolist() == [1, 2, 3, 4, 2, 3, 1, 2]
    assert fits.slope == approx([np.nan, 1, 2, 3, 7, 8, np.nan, 13], nan_ok=True)


def test_empty_windows_and_min_periods():
    x, y = np.arange(8.0), [1, 2, 4, np.nan, np.nan, np.nan, 3, 5]
    for call in (fit, fit_multiple):
        fits = call(x, y, window=3, on=x, nan_policy="omit")
        assert fits.n.tolist() == [1, 2, 3, 2, 1, 0, 1, 2]
        assert (fits.status == Status.TOO_FEW_ROWS).tolist() == (fits.n < 2).tolist()
        assert np.flatnonzero(
            call(x, y, window=3, on=x, min_periods=3, nan_policy="omit").status == 0
        ) == [2]
        spoilt = call(x, y, window=2, on=x, nan_policy="propagate").status == Status.MISSING_VALUES
        assert np.flatnonzero(spoilt).tolist() == [3, 4, 5, 6]
        assert call([], [], window=3, on=[], by=[]).status.shape == (0,)


@pytest.mark.parametrize(
    ("on", "window", "counts"),
    [
        (np.array([-(2**63), -1, 0, 2**63 - 1]), 2**63, [1, 2, 2, 2]),
        (np.array([0, 2**63 - 1, 2**63, 2**64 - 1], np.uint64), 2**63, [1, 2, 2, 2]),
        (np.array([0, 1, 2, 3], ">i2"), 2.5, [1, 2, 3, 3]),
        (2**62 + np.arange(4), 2, [1, 2, 2, 2]),
        ([-1.7e308, -1, 1e308, 1.7e308], 1.7e308, [1, 2, 2, 2]),
        ([-1e-300, 0, 1e-300, 1], 1, [1, 2, 3, 2]),
        (np.array(["2024-01", "2024-02", "2024-03", "2024-04"], "M8[M]"), "30D", [1, 1, 2, 1]),
        (np.arange(4).astype("M8[D]"), "25h", [1, 2, 2, 2]),
        (np.arange(4).astype(">m8[ms]"), "1ns", [1, 1, 1, 1]),
        (np.arange(4).astype("M8[ns]"), "99999999W", [1, 2, 3, 4]),
    ],
)
def test_the_edges_of_a_span_are_exact(on, window, counts):
    assert fit(range(4), [1, 3, 2, 5], window=window, on=on).n.tolist() == counts


def test_a_row_with_no_key_has_no_fit():
    x, y, by = np.arange(7.0), np.arange(7.0) ** 2, ["a", "b", None, "a", "b", None, "a"]
    on = [0, 0, np.nan, 1, 1, -5, 2]
    for call in (fit, fit_multiple):
        fits = call(x, np.c_[y, -y], by=by, window=2, on=on, nan_policy="omit")
        assert fits.status[:, 1].tolist() == [1, 1, 3, 0, 0, 3, 0]
        assert fits.predict(x + 1)[:, 0] == approx([np.nan] * 3 + [12, 21, np.nan, 45], nan_ok=True)
    with pytest.raises(ValueError, match="by has a missing key at row 2"):
        fit_rolling(x, y, 2, by=by)


def test_inference_and_new_values_use_each_rows_own_window():
    rolling = pytest.importorskip("statsmodels.regression.rolling")
    x, y = factors(400, offset=0)
    design = np.c_[np.ones(400), x.T]
    fits = pickle.loads(pickle.dumps(fit_multiple(x.T, y, window=60)))
    peer = rolling.RollingOLS(y, design, 60).fit(use_t=True)
    for got, wanted in [
        (fits.coef, peer.params[:, 1:]),
        (fits.coef_stderr, peer.bse[:, 1:]),
        (fits.p_values, peer.pvalues[:, 1:]),
        (fits.full_covariance, peer.cov_params()),
        (fits.adj_r_squared, peer.rsquared_adj),
        (fits.f_statistic, peer.fvalue),
        (fits.residuals(x.T, y), y - (design * peer.params).sum(axis=1)),
    ]:
        assert got == approx(wanted, rel=1e-8, abs=1e-12, nan_ok=True)
    alone = fit_multiple(x.T[-60:], y[-60:]).prediction_band(x.T[-1])
    assert np.array(fits.prediction_band(x.T))[:, -1] == approx(np.array(alone))


def test_scratch_is_small_beside_the_result():
    (x, y), on = factors(600_000, 2), np.arange(600_000)
    tracemalloc.start()
    fits = fit_multiple(x.T, y, window=200_000, on=on, workers=1)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # Twelve more numbers a model start as zeros, whose pages are never touched and then released.
    scratch = peak - kept - 600_000 * 8 * 12
    assert fits.n[-1] == 200_000 and kept < 600_000 * 250 and scratch < 3_000_000
