import time
import tracemalloc

import awkward
import numpy as np
import pytest
from awkward import assert_same
from hypothesis import given
from hypothesis import strategies as st
from many import assert_entry_is_fit, assert_entry_keeps_contract, messy, part
from pytest import approx

from fastreg import Status, fit_rolling

pytestmark = pytest.mark.usefixtures("path")
Y = [3, 1, 4, 1, 5, 9]


def rows(end, window):
    return slice(0 if window is None else max(0, end + 1 - window), end + 1)


@pytest.mark.parametrize("name", awkward.CASES)
def test_contract(name):
    x, y = awkward.case(name, 3000)
    settings = [(3, None), (20, "heavy tail"), (250, None), (512, None), (1201, None)]
    for window, weighting in [*settings, (700, "some zero"), (None, None)]:
        w = weighting and awkward.weights(weighting, 3000)
        fits = fit_rolling(x, y, window, min_periods=2, weights=w)
        for end in (2, 249, 511, 900, 1499, 1500, 1512, 2100, 2999):
            at = rows(end, window)
            assert_entry_keeps_contract(fits[end], x[at], y[at], part(w, at))


@pytest.mark.parametrize("name", ["weak", "two values", "outlier first", "sorted and straight"])
@pytest.mark.parametrize("window", [70_001, None])
def test_contract_for_long_windows(name, window):
    x, y = awkward.case(name, 150_000)
    at = rows(149_000, window)
    assert_entry_keeps_contract(fit_rolling(x, y, window)[149_000], x[at], y[at])


@given(
    st.data(), st.sampled_from([2, 3, 7, 33, 130, 513, 1100, 10**30, None]), st.integers(1, 2500)
)
def test_each_entry_is_the_fit_of_its_window(data, window, n):
    x, y, w, options = data.draw(messy((n,)))
    fits = fit_rolling(x, y, window, min_periods=0, weights=w, **options)
    for end in {0, min(1, n - 1), n - 1, *np.random.default_rng(n).integers(0, n, 25).tolist()}:
        at = rows(end, window)
        assert_entry_is_fit(fits[end], x[at], y[at], weights=part(w, at), **options)


def test_a_window_that_turns_constant():
    fits = fit_rolling([1, 2, 7, 0.1, 0.1, 0.1], Y, 3)
    assert fits.status.tolist() == [Status.TOO_FEW_ROWS] * 2 + [Status.OK] * 3 + [Status.CONSTANT_X]
    assert np.isnan(fits.slope[-1])


@pytest.mark.parametrize("odd", [1e10, np.nan, np.inf, 1e300])
@pytest.mark.parametrize("policy", ["omit", "propagate"])
def test_a_departed_row_does_not_linger(odd, policy):
    fits = fit_rolling([1, odd, 2, 3, 5, 6], Y, 3, nan_policy=policy)
    assert fits.slope[-1] == approx(18 / 7, rel=1e-15, abs=0)


@pytest.mark.parametrize("window", [2, 5, 250, 1500])
@pytest.mark.parametrize("odd", [1e12, np.nan, np.inf, 1e-300, 1e300])
@pytest.mark.parametrize("name", ["noisy", "noise 1e-07"])
def test_a_window_depends_on_its_own_rows_alone(window, odd, name):
    x, y = awkward.case(name, 7000)
    y[np.random.default_rng(0).random(7000) < (0.3 if window == 5 else 0.001)] = np.nan
    before = fit_rolling(x, y, window, min_periods=2, nan_policy="omit")
    for row in (0, 3000, 3001, 3749):
        changed = np.where(np.arange(7000) == row, odd, x)
        after = fit_rolling(changed, y, window, min_periods=2, nan_policy="omit")
        others = np.r_[:row, row + window : 7000]
        assert_same(after[others], before[others])
    early = fit_rolling(x[:4321], y[:4321], window, min_periods=2, nan_policy="omit")
    assert_same(early, before[:4321])


def test_min_periods_counts_valid_pairs():
    x, y = range(6), [1, 2, np.nan, 4, 5, 6]
    assert fit_rolling(x, y, 3, nan_policy="omit").n.tolist() == [1, 2, 2, 2, 2, 3]
    for min_periods, first in [(None, 5), (3, 5), (2, 1), (1, 1)]:
        slopes = fit_rolling(x, y, 3, min_periods=min_periods, nan_policy="omit").slope
        assert np.isnan(slopes[:first]).all() and (slopes[first:] == 1).all()
    expanding = fit_rolling(x, y, None, min_periods=4, nan_policy="omit")
    assert np.isnan(expanding.slope).tolist() == [True] * 4 + [False] * 2


def test_agrees_with_pandas():
    pd = pytest.importorskip("pandas")
    x, y = map(pd.Series, awkward.case("noisy", 2000))
    wanted = y.rolling(30).cov(x) / x.rolling(30).var()
    assert fit_rolling(x, y, 30).slope == approx(wanted.to_numpy(), nan_ok=True)


@pytest.mark.parametrize("window", [4, 600, None])
def test_many_columns_against_one_x(window):
    y = np.random.default_rng(0).normal(size=(3, 1400, 5))
    x = np.sqrt(np.arange(1400))
    fits = fit_rolling(x, y, window, axis=1)
    assert fits.shape == y.shape
    assert_same(fits[2, :, 3], fit_rolling(x, y[2, :, 3], window))


@pytest.mark.parametrize("window", [10, 250, 5000, 200_000, None])
def test_workers_never_change_a_bit(window):
    x, y = awkward.case("noisy", 300_001)
    one, several = (fit_rolling(x, y, window, workers=workers) for workers in (1, 7))
    np.testing.assert_array_equal([one.slope, one.sse], [several.slope, several.sse])


def test_memory():
    x, y = awkward.case("noisy", 1_000_000)
    fit_rolling(x[:9], y[:9], 3)  # so that no import is counted
    tracemalloc.start()
    fits = fit_rolling(x, y, 10_000, weights=np.broadcast_to(1.0, x.shape), workers=2)
    assert fits.slope.shape == fits.intercept.shape
    time.sleep(0.1)  # a helper frees its scratch just after the call returns
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    untouched = 24 * 1_000_000  # reserved for low halves, which these fits do not need
    assert kept < 64 * 1_000_000 + 50_000 and peak - kept - untouched < 6_000_000


def test_no_rows():
    assert fit_rolling([], [], 3).r.shape == (0,)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 1}, ValueError, "window must be at least 2"),
        ({"window": 0}, ValueError, "window must be at least 2"),
        ({"window": 2.5}, TypeError, "window must be an integer, not 2.5"),
        ({}, TypeError, "needs a window or a halflife"),
        ({"window": 3, "min_periods": 4}, ValueError, "min_periods must be between"),
        ({"window": None, "min_periods": -1}, ValueError, "min_periods must be between"),
        ({"window": 3}, ValueError, r"x has a missing .* row 4"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        fit_rolling([1, 2, 3, 4, None, 6], Y, **options)
