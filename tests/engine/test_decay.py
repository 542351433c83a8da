"""`halflife=`, in fits and in an Accumulator, against exact arithmetic."""

import copy
import json
import pickle
from fractions import Fraction
from itertools import pairwise

import awkward
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many import assert_estimates_keep_contract, fit_model
from oracle import (
    decay_factors,
    digits,
    exact_line,
    exact_model,
    exact_powers,
    integers,
    model_digits,
)
from pytest import approx

from fastreg import Accumulator, Status, fit, fit_curve, fit_multiple, fit_rolling


def exact_decay(on, end, halflife, used, weights=None):
    """The weights of the rows used, and their effective number."""
    times = np.asarray(on).tolist()
    ages = [(Fraction(times[end]) - Fraction(times[k])) / Fraction(halflife) for k in used]
    tops, scale = decay_factors(ages)
    effective = Fraction(sum(tops) ** 2, sum(top * top for top in tops))
    if weights is not None:
        own, own_scale = integers(weights[used])
        tops, scale = [a * b for a, b in zip(tops, own, strict=True)], scale * own_scale
    return (tops, scale), effective


def usable(end, y, weights=None):
    is_used = ~np.isnan(y) if weights is None else ~np.isnan(y) & (weights > 0)
    return np.flatnonzero(is_used[: end + 1])


def assert_line(entry, x, y, on, end, halflife, weights=None, intercept=True):
    used = usable(end, y, weights)
    exact, effective = exact_decay(on, end, halflife, used, weights)
    true = exact_line(x[used], y[used], exact, intercept, effective)
    if true is None:
        assert entry.status in (Status.TOO_FEW_ROWS, Status.CONSTANT_X)
        return
    assert (entry.status, entry.n) == (Status.OK, true.n)
    assert digits(entry.n_effective, effective) >= 12
    wanted = {"sxx": 10, "syy": 10}
    if true.r is not None and abs(true.r) >= 0.1:
        wanted |= {"slope": 12, "r": 12}
    elif true.r is not None:
        assert abs(entry.r - true.r) < 1e-13
    if true.r and 1 - true.r_squared >= 1e-17 and effective > 1.001 + intercept:
        wanted |= {"sse": 10, "slope_stderr": 10, "intercept_stderr": 10}
    for name, needed in wanted.items():
        assert digits(getattr(entry, name), getattr(true, name)) >= needed, name


def assert_model(entry, xs, y, on, end, halflife, weights=None, intercept=True, degree=0):
    used = usable(end, y, weights)
    exact, effective = exact_decay(on, end, halflife, used, weights)
    columns = exact_powers(xs[0][used], degree) if degree else [x[used] for x in xs]
    true = exact_model(columns, y[used], exact, intercept, effective)
    assert_estimates_keep_contract(entry, true)
    assert entry.n == len(used) and digits(entry.n_effective, effective) >= 12
    if entry.sse > 1e-17 * entry.syy and entry.df_residual > 0.001:
        assert model_digits(entry, true)[1] >= 10 and digits(entry.sse, true.sse) >= 10


ROWS = np.arange(4000)
TIMES = np.random.default_rng(0).exponential(1, 4000).round(1).cumsum()


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_for_lines(path, name):
    (x, y), w = awkward.case(name, 600), awkward.weights("some zero", 600)
    for halflife, on, weights in [(1.5, None, None), (40, TIMES[:600], w), (1e9, None, None)]:
        fits = fit(x, y, halflife=halflife, on=on, weights=weights)
        for end in (4, 301, 599):
            assert_line(fits[end], x, y, ROWS if on is None else on, end, halflife, weights)


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract_for_models(path, name):
    (x, y), z = awkward.case(name, 300), np.cos(ROWS[:300])
    for halflife, intercept in [(30, True), (7.3, False)]:
        fits = fit_multiple({"x": x, "z": z}, y, halflife=halflife, intercept=intercept)
        assert_model(fits[299], [x, z], y, ROWS, 299, halflife, None, intercept)


def noisy(n, offset=1e6):
    x, z, noise = np.random.default_rng(n).normal(size=(3, n))
    return x + offset, z, 2 * x - z + 0.5 * noise


@pytest.mark.parametrize("degree", [1, 3])
def test_contract_for_polynomials(path, degree):
    y, w = noisy(400)[2], awkward.weights("uniform", 400)
    for x in (noisy(400)[0], awkward.EPOCH_NS + ROWS[:400]):
        fits = fit_model([x], y, degree, halflife=6, weights=w)
        for end in (20, 399):
            assert_model(fits[end], [x], y, ROWS, end, 6, w, degree=degree)


@pytest.mark.parametrize("degree", [0, 2])
def test_a_model_without_degrees_of_freedom_keeps_its_small_coefficients(path, degree):
    """An old spike in y dominates the sse, beside which the coefficients would seem negligible."""
    x, z, y = noisy(60, 0)
    y[10] = 1e9
    fits = fit_model([x, z], y, degree, halflife=0.4)
    for end in range(20, 60, 3):
        assert fits.n_effective[end] < 3
        assert_model(fits[end], [x, z], y, ROWS, end, 0.4, degree=degree)


def live(x, y, cuts, halflife, on=None, **options):
    total = Accumulator(halflife=halflife, **options)
    for start, stop in pairwise(cuts):
        times = None if on is None else on[start:stop]
        total.update(x[start:stop], y[start:stop], on=times)
    return total


@pytest.mark.parametrize("gap", [30, 150, 400, 1100, 2500])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_a_gap_in_time_underflows_nothing(path, gap, scale):
    """`scale` is that of the rows before the gap."""
    on, sizes = ROWS[:60] + 4 * gap * (ROWS[:60] >= 30), np.where(ROWS[:60] < 30, scale, 1)
    x, z, y = noisy(60, 0) * sizes
    lines, models = fit(x, y, halflife=4, on=on), fit_multiple(np.c_[x, z], y, halflife=4, on=on)
    for end in (30, 31, 32, 59):
        so_far = live(x, y, [0, 20, 31, end + 1], 4, on).result()
        for line in (lines[end], so_far):
            if scale > 1 and end == 30:  # its sums are in range, but their unit is not
                true = exact_line(x[:31], y[:31], exact_decay(on, 30, 4, ROWS[:31])[0])
                assert digits(line.slope, true.slope) >= 12
            elif scale < 1 and end == 30:  # one row is vast beside all those before it
                true = exact_line(x[:31], y[:31], exact_decay(on, 30, 4, ROWS[:31])[0])
                assert digits(line.slope, true.slope) >= 12 and line.status is Status.DIGITS_LOST
            else:
                assert_line(line, x, y, on, end, 4)
    for end in (30, 33, 59) if scale == 1 else (59,):
        assert_model(models[end], [x, z], y, on, end, 4)
    if scale == 1:
        assert_model(fit_model([x], y, 2, halflife=4, on=on)[35], [x], y, on, 35, 4, degree=2)


def test_a_gap_of_any_length():
    x, _, y = noisy(40)
    on = np.r_[ROWS[:20] - 1e15, ROWS[:20]]
    for halflife in (1e-300, 2):
        fits = fit(x, y, halflife=halflife, on=on)
        assert not fits.status[1:].any()
    assert fits.slope[-1] == approx(fit(x[20:], y[20:], halflife=2).slope[-1], rel=1e-12)
    assert fit(x, y, halflife=1e-9).slope[1:] == approx(np.diff(y) / np.diff(x), rel=1e-12)
    assert "y = " in fits[20].summary() and fits.n_effective[20] == 1
    assert fits[20].workings() == fits[20].summary() and not np.signbit(fits.sxx[20])


def test_dropped_rows_age_the_others_without_end(path):
    x, z, y = noisy(3000)
    y[100:2900] = np.nan
    options = {"halflife": 2.25, "nan_policy": "omit"}
    lines, models = fit(x, y, **options), fit_multiple(np.c_[x, z], y, **options)
    for end in (110, 700, 2899, 2900, 2910):
        assert_line(lines[end], x, y, ROWS, end, 2.25)
        assert_model(models[end], [x, z], y, ROWS, end, 2.25)
    assert lines.residual_std[2899] == approx(lines.residual_std[99], rel=1e-11)
    curved = fit_model([x], y, 2, **options)
    assert curved.coef[2899] == approx(curved.coef[99], rel=1e-11)


@pytest.mark.parametrize("outlier", [1e15, -1e300])
def test_an_outlier_fades_away(path, outlier):
    x, z, y = noisy(2400, 0)
    x[10] = y[11] = outlier
    lines, models = fit(x, y, halflife=1), fit_multiple(np.c_[x, z], y, halflife=1)
    for end in (90, 130, 2000, 2399):
        assert_line(lines[end], x, y, ROWS, end, 1)
    assert_model(models[2399], [x, z], y, ROWS, 2399, 1)
    x[10] = 1e15
    recent = fit_model([x[2200:]], y[2200:], 2, halflife=0.5).coef[-1]
    assert fit_model([x], y, 2, halflife=0.5).coef[-1] == approx(recent, rel=1e-10)


def test_a_variable_that_stops_varying(path):
    x, z, y = noisy(3000)
    stuck = np.where((ROWS[:3000] >= 50) & (ROWS[:3000] < 2950), 0.1, x)
    lines, level = fit(stuck, y, halflife=2), fit(y, stuck, halflife=2)
    for end in (200, 1400, 2950, 2999):
        assert_line(lines[end], stuck, y, ROWS, end, 2)
        assert_line(level[end], y, stuck, ROWS, end, 2)
    assert set(lines.status[1:]) == {Status.OK, Status.CONSTANT_X} and not level.status[1:].any()
    assert lines.status[2900] == Status.CONSTANT_X and level.slope[2900] == 0
    assert_model(fit_multiple(np.c_[stuck, z], y, halflife=2)[2999], [stuck, z], y, ROWS, 2999, 2)
    recent = fit_model([stuck[2700:]], y[2700:], 2, halflife=0.5).coef[-1]
    assert fit_model([stuck], y, 2, halflife=0.5).coef[-1] == approx(recent, rel=1e-10)


@pytest.mark.parametrize("last", [0, 1, 1e6])
def test_a_coefficient_is_right_or_missing_while_its_predictor_stands_still(path, last):
    x, z = np.round(9 * noisy(1300, 0)[0]), np.where(ROWS[:1300] < 40, ROWS[:1300] % 2, last)
    gap = ROWS[:50] + 500 * (ROWS[:50] > 45)
    for slopes, status in [
        ((lines := fit(z, 1 + 5 * z, halflife=1)).slope, lines.status),
        (
            (models := fit_multiple(np.c_[x, z], 1 + 2 * x + 5 * z, halflife=1)).coef[:, 1],
            models.status,
        ),
    ]:
        assert not status[3:800].any() and status[1100:].all()
        assert slopes[status == 0] == approx(5, rel=1e-12)
    y = 1 + 2 * x[:50] + 5 * z[:50]
    assert fit_multiple(np.c_[x, z][:50], y, halflife=1, on=gap).coef[-1] == approx(
        [2, 5], rel=1e-12
    )


def test_an_exact_fit_has_no_residual(path):
    x = np.c_[ROWS, ROWS % 3, ROWS % 7][:700]
    fits = fit_multiple(x, 4 + x @ [2, 0, -5], halflife=30)[10:]
    assert (fits.coef == [2, 0, -5]).all() and (fits.intercept == 4).all() and not fits.sse.any()


def test_the_rounding_of_many_small_steps_does_not_add_up():
    n, halflife = 3_000_000, 700_000
    x, y = np.sin(np.arange(n)), np.sin(np.arange(n)) * np.linspace(0, 9, n) ** 3
    w = np.exp2((np.arange(n) - (n - 1)) / halflife)
    dx, dy = x - np.average(x, weights=w), y - np.average(y, weights=w)
    slope = (w * dx * dy).sum() / (w * dx * dx).sum()  # NumPy's sums are pairwise
    line = Accumulator(halflife=halflife).update(x, y).result()
    assert (line.slope, line.n_effective) == approx((slope, w.sum() ** 2 / (w * w).sum()), 1e-14, 0)


def test_each_key_and_each_series_decays_on_its_own(path):
    (x, z, y), by = noisy(900), np.random.default_rng(0).integers(0, 3, 900)
    ys = np.c_[y, np.where(z > 1, np.nan, y)]
    for on in (None, TIMES[:900]):
        fits = fit_rolling(x, ys, halflife=25, by=by, on=on, nan_policy="omit")
        own = np.flatnonzero(by == by[-1])
        times = ROWS if on is None else on[own]
        for k in (0, 1):
            assert_line(fits[-1, k], x[own], ys[own, k], times, len(own) - 1, 25)


def test_agrees_with_pandas():
    pd = pytest.importorskip("pandas")
    x, z, y = map(pd.Series, noisy(2000, 0))
    x[z > 1.5] = y[z > 1.5] = np.nan
    fits = fit(x, y, halflife=20, min_periods=10, nan_policy="omit")
    xs, ys = (v.ewm(halflife=20, adjust=True, min_periods=10) for v in (x, y))
    assert fits.slope == approx((ys.cov(x) / xs.var()).to_numpy(), rel=1e-10, nan_ok=True)
    assert fits.r == approx(ys.corr(x).to_numpy(), rel=1e-10, nan_ok=True)
    times = pd.Timestamp("2024") + pd.to_timedelta(TIMES[:2000] * 10, "h").round("s")
    means = z.ewm(halflife="3D", times=times).mean()
    assert fit(ROWS[:2000], z, halflife="3D", on=times).y_mean[1:] == approx(means[1:].to_numpy())


@pytest.mark.parametrize("halflife", [5, 10, 50])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_intervals_cover_on_stationary_data(halflife, is_weighted):
    rng = np.random.default_rng(halflife)
    x, z, noise = rng.normal(size=(3, 8 * halflife, 1500))
    w = rng.uniform(0.2, 5, x.shape) if is_weighted else None
    y = 1 + 2 * x + noise / np.sqrt(1 if w is None else w)
    lines = fit(x, y, halflife=halflife, weights=w)[-1]
    models = fit_multiple({"x": x, "z": z}, y - z, halflife=halflife, weights=w)[-1]
    new, coef = 3 + rng.normal(size=1500), models.conf_int().coef
    for (low, high), true in [
        (lines.conf_int().slope, 2),
        (lines.conf_int().intercept, 1),
        (lines.prediction_band(1, weights=1), new),
        ((coef.low, coef.high), [2, -1]),
        (models.confidence_band([1, 1]), 2),
        (models.prediction_band([1, 0], weights=1), new),
    ]:
        assert 0.93 <= np.mean((low <= true) & (true <= high)) <= 0.98


def test_a_long_half_life_is_an_expanding_window():
    (x, z, y), w = noisy(50, 0), awkward.weights("uniform", 50)
    for call, given_x in [(fit, x), (fit_multiple, np.c_[x, z])]:
        faded, whole = call(given_x, y, halflife=1e18, weights=w)[-1], call(given_x, y, weights=w)
        for name in ("n_effective", "residual_std", "adj_r_squared", "p_value", "sse"):
            assert getattr(faded, name) == approx(getattr(whole, name), rel=1e-11)


def test_results_keep_their_decay():
    x, z, y = noisy(50, 9)
    for fits in (
        fit(x, y, halflife=5),
        fit(x, y, halflife=5).x_on_y(),
        fit_multiple(np.c_[x, z], y, halflife=5),
        fit_curve(x, y, "logarithmic", halflife=5),
    ):
        factors = 2 ** (-ROWS[:50] / 5)
        for same in (fits, fits[-2:], pickle.loads(pickle.dumps(fits))):
            last = pickle.loads(pickle.dumps(same[-1]))
            assert (
                last.n_effective
                == same.n_effective[-1]
                == approx(factors.sum() ** 2 / (factors @ factors))
            )
            assert last.summary() == fits[-1].summary() and "(14.4219 effective)" in last.summary()
        assert np.isnan(fits.n_effective[0]) and "n_effective" in fits.summary()
    assert f"Σw = {factors.sum():.10g}"[:12] in fit(x, y, halflife=5)[-1].workings()
    assert fit(x, y, halflife=5).x_on_y().sxx[-1] == approx(fit(y, x, weights=factors[::-1]).sxx)


@given(st.data(), st.booleans(), st.booleans(), st.sampled_from([0.5, 3, 100]))
def test_an_accumulator_in_any_chunking(data, is_timed, is_multiple, halflife):
    x, z, y = noisy(300)
    y[data.draw(st.sampled_from([np.s_[:0], np.s_[:40], np.s_[::3], np.s_[200:]]))] = np.nan
    on = TIMES[:300] + 700 * (ROWS[:300] > 150) if is_timed else None
    given_x = np.c_[x, z] if is_multiple else x
    cuts = sorted([0, *data.draw(st.lists(st.integers(0, 300), max_size=8)), 300])
    parts = [live(given_x, y, ends, halflife, on, nan_policy="omit") for ends in pairwise(cuts)]
    while len(parts) > 1:
        k = data.draw(st.integers(0, len(parts) - 2))
        parts[k] = Accumulator.from_dict(json.loads(json.dumps(parts[k].to_dict())))
        parts[k].merge(pickle.loads(pickle.dumps(parts.pop(k + 1))))
    for total in (*parts, live(given_x, y, cuts, halflife, on, nan_policy="omit")):
        if is_multiple:
            assert_model(total.result(), [x, z], y, ROWS if on is None else on, 299, halflife)
        else:
            assert_line(total.result(), x, y, ROWS if on is None else on, 299, halflife)


def test_an_accumulator_of_dates_in_several_units():
    days, y = ROWS[:40].astype("M8[D]"), noisy(40)[2]
    total = Accumulator(halflife="1W").update(days[:25], y[:25]).update([], [])
    line = total.update(days[25:].astype("M8[ms]"), y[25:]).result()
    assert_line(line, ROWS, y, ROWS, 39, 7)


def test_what_an_accumulator_refuses():
    total = Accumulator(halflife=3).update([1, 2, 3], [1, 2, 4], on=[5, 6, 7])
    before = total.to_dict()
    earlier = Accumulator(halflife=3).update([1], [1], on=[0])
    for refused, error, message in [
        (lambda: total.update([4], [5], on=[6]), ValueError, "after 3 rows: 6.0 comes after 7.0"),
        (lambda: total.merge(earlier), ValueError, "times go backwards"),
        (lambda: total.update([4, 5], [5, 6], on=[9, 8]), ValueError, "backwards at row 1"),
        (lambda: total.update([4], [5]), ValueError, "some without"),
        (lambda: total.update([4], [np.nan], on=[8]), ValueError, "y has a missing value"),
        (lambda: total.merge(Accumulator()), ValueError, "halflife=3 and halflife=None"),
        (lambda: Accumulator().update([1], [1], on=[1]), ValueError, "on needs"),
        (lambda: Accumulator(halflife="1D").update([1], [1]), ValueError, "no times to measure"),
        (lambda: Accumulator(halflife=0), ValueError, "must be positive"),
    ]:
        with pytest.raises(error, match=message):
            refused()
    assert total.to_dict() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.pop("halflife"),
        lambda state: state.update(halflife=["-1", False]),
        lambda state: state["rows"].pop("decay"),
        lambda state: state["rows"]["decay"].update(rows=1),
        lambda state: state["rows"]["decay"]["fade"].update(exponent=10**9),
        lambda state: state["rows"]["decay"]["fade"]["total"].update(hi=500.0),
    ],
)
def test_a_damaged_decay_is_refused(damage):
    state = copy.deepcopy(Accumulator(halflife=3).update([1, 2, 3], [1, 2, 4]).to_dict())
    damage(state)
    with pytest.raises(ValueError, match="damaged"):
        Accumulator.from_dict(state)
