"""Theil–Sen and Passing–Bablok lines against brute force, SciPy and published answers."""

import awkward
import line_oracles as oracles
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal
from pytest import approx
from scipy import stats

from fastreg import FitError, Status, fit_passing_bablok, fit_theil_sen

ONE_ROUNDING = 2.0**-52
both = pytest.mark.parametrize("method", [fit_theil_sen, fit_passing_bablok])


def assert_exact(method, x, y, level=0.95):
    """Compare a fit along an axis, which reports its failures without raising, with brute force."""
    line = method(x[None], y[None], axis=1, level=level)[0]
    if len(set(x)) == 1:
        assert line.status is Status.CONSTANT_X
        return
    true = (oracles.theil_sen if method is fit_theil_sen else oracles.passing_bablok)(x, y, level)
    if true is None:
        assert line.status is Status.NO_FINITE_SLOPE
        return
    intervals = line.conf_int()
    assert_allclose([line.slope, *intervals.slope], true, ONE_ROUNDING)
    intercepts = [(line.intercept, [line.slope] * 2)]
    if method is fit_passing_bablok and np.isfinite(true[2]):
        ends = intervals.slope[::-1], intervals.slope
        intercepts += zip(intervals.intercept, ends, strict=True)
    for intercept, slopes in intercepts:
        # Each of the two middle residuals is rounded before they are averaged.
        low, high = oracles.middle_residuals(x, y, *slopes)
        rounding = ONE_ROUNDING * float(high - low) + 1e-30 * np.median(abs(y))
        assert intercept == approx(float((low + high) / 2), rel=1e-15, abs=rounding)


def test_sens_own_example():
    line = fit_theil_sen([1, 2, 3, 4, 10, 12, 18], [9, 15, 19, 20, 45, 55, 78])
    assert (line.slope, line.tau, line.n) == (4, 1, 7)
    assert line.conf_int(0.93).slope == (26 / 7, 35 / 8)


def test_an_even_number_of_slopes_has_the_mean_of_the_middle_two():
    assert fit_theil_sen(range(4), [1, 2, 4, 9]).slope == approx(7 / 3, rel=ONE_ROUNDING)


def drawn(kind, n, seed=0):
    rng = np.random.default_rng([seed, n])
    x, noise = rng.normal(size=n), rng.standard_t(2, n)
    return {
        "continuous": (x, 0.8 * x + noise),
        "offset": (x + 1e9, 0.8 * x + noise - 1e9),
        "trend": (np.arange(n), 0.01 * np.arange(n) + noise),
        "whole numbers": (np.round(3 * x), np.round(3 * x + noise)),
        "decimals": (np.round(x, 1), np.round(x + noise / 3, 1)),
        "mostly zeros": (np.arange(n), np.maximum(np.round(noise) - 1, 0)),
        "nearly a line": (x, 0.1 * x),
        "two lines": (x, np.where(noise > 0, 2 * x, x + 1)),
        "falling": (x, noise / 10 - x / 2),
        "fill values": (x, np.where(noise > 2, 9.97e36, x + noise)),
    }[kind]


KINDS = ["continuous", "offset", "trend", "whole numbers", "decimals", "mostly zeros"]
KINDS += ["nearly a line", "two lines", "falling", "fill values"]


@both
@pytest.mark.parametrize("kind", KINDS)
def test_both_ways_of_selecting_against_brute_force(path, method, kind):
    """Up to about a hundred rows have all their slopes formed, and more have them counted."""
    for n in (2, 3, 9, 40, 130):
        assert_exact(method, *drawn(kind, n))


@both
@given(st.sampled_from(KINDS), st.integers(2, 180), st.integers(0, 99), st.floats(0.5, 0.999))
def test_any_size_and_level(method, kind, n, seed, level):
    assert_exact(method, *drawn(kind, n, seed), level)


@both
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 3)), min_size=2, max_size=150))
def test_few_distinct_points(method, points):
    assert_exact(method, *np.array(points).T)


@pytest.mark.parametrize("name", sorted(set(awkward.CASES) - {"slope overflows"}))
def test_awkward_inputs(name):
    for n in (21, 120):
        x, y = awkward.case(name, n)
        line = fit_theil_sen(x[None], y[None], axis=1)[0]
        assert_allclose([line.slope, *line.conf_int().slope], oracles.theil_sen(x, y), 1e-14)


@pytest.mark.parametrize("kind", ["continuous", "trend", "whole numbers", "mostly zeros"])
def test_against_scipy(kind):
    x, y = drawn(kind, 900)
    line, theirs = fit_theil_sen(x, y), stats.theilslopes(y, x, method="joint")
    assert (line.slope, line.intercept, *line.conf_int().slope) == approx(theirs, rel=1e-12)
    # SciPy's test has no correction for continuity, which takes 1 from the size of Kendall's S.
    tau, p_value = stats.kendalltau(x, y, method="asymptotic")
    score = abs(np.sum(np.sign(x - x[:, None]) * np.sign(y - y[:, None]))) / 2
    z = stats.norm.isf(p_value / 2) * (score - 1) / score
    assert line.tau == approx(tau, rel=1e-14)
    assert line.p_value == approx(2 * stats.norm.sf(z), rel=1e-9, abs=0)


def test_mann_and_kendalls_test_by_hand():
    """Here S = 9 − 5, and the variance is (6 × 5 × 17 − 2 × 1 × 9) / 18 for one tie in y."""
    line = fit_theil_sen(range(6), [2, 1, 4, 3, 5, 2])
    assert line.p_value == approx(2 * stats.norm.sf(3 / (492 / 18) ** 0.5), rel=1e-14)


def rank_range(x, y, slope):
    """Return how many slopes between whole numbers are below this one, and how many not above."""
    points, counts = np.unique(np.c_[x, y], axis=0, return_counts=True)
    dx, dy = (np.subtract.outer(own, own) for own in points.T)
    slopes, pairs = dy[dx > 0] / dx[dx > 0], np.outer(counts, counts)[dx > 0]
    return pairs[slopes < slope].sum(), pairs[slopes <= slope].sum(), pairs.sum()


def test_many_rows_with_tied_slopes():
    x, y = drawn("whole numbers", 200_000)
    y = y.clip(-20, 20)
    below, not_above, count = rank_range(x, y, fit_theil_sen(x, y).slope)
    assert below <= (count - 1) // 2 and count // 2 < not_above


def test_many_rows_with_distinct_slopes():
    """As many slopes are above the median as below it, so its residuals have a tau of 0."""
    x, y = drawn("continuous", 100_001)
    line = fit_theil_sen(x, y)
    pairs = len(x) * (len(x) - 1) / 2
    assert abs(stats.kendalltau(x, y - line.slope * x).statistic) * pairs < 0.5
    assert line.intercept == approx(np.median(y - line.slope * x), abs=1e-15)


@both
@pytest.mark.parametrize("kind", ["continuous", "decimals"])
def test_the_order_of_the_rows_leaves_no_trace(method, kind):
    """Another order makes the search sample other slopes."""
    x, y = drawn(kind, 40_000)
    order = np.random.default_rng(0).permutation(len(x))
    first, second = method(x, y, workers=1), method(x[order], y[order], workers=3)
    assert (first.slope, first.intercept, first.tau) == (second.slope, second.intercept, second.tau)
    assert_equal(first.conf_int(), second.conf_int())


@given(st.integers(8, 200), st.integers(0, 99))
def test_a_quarter_of_the_rows_may_be_anywhere(n, seed):
    x = np.arange(n, dtype=float)
    y = 3 * x + 7
    x[: n // 4], y[: n // 4] = np.random.default_rng(seed).normal(size=(2, n // 4)) * 1e30
    line = fit_theil_sen(x, y)
    assert (line.slope, line.intercept) == (3, 7)


def test_passing_bablok_treats_the_two_methods_alike():
    x, y = drawn("continuous", 103)  # which have an odd number of slopes
    assert fit_passing_bablok(x, y).slope * fit_passing_bablok(y, x).slope == approx(1, rel=1e-15)


def test_passing_bablok_finds_slopes_of_minus_one_between_decimals():
    x, y = (np.round(10 * own) for own in drawn("decimals", 60))
    whole, decimal = fit_passing_bablok(x, y), fit_passing_bablok(x / 10, y / 10)
    assert decimal.conf_int().slope == approx(whole.conf_int().slope, rel=1e-12)


@pytest.mark.parametrize("least_x", [0, -10, -20])
def test_passing_and_babloks_intercept_interval_for_x_of_either_sign(least_x):
    rng = np.random.default_rng(0)
    x, y = rng.normal(rng.uniform(least_x, least_x + 20, (1000, 40)), 0.7, (2, 1000, 40))
    lines = fit_passing_bablok(x, y, axis=1)
    low, high = lines.conf_int().intercept
    assert ((low <= lines.intercept) & (lines.intercept <= high)).all()
    assert np.mean((low < 0) & (high > 0)) > 0.8


def test_one_infinite_end_of_the_slopes_interval():
    x, y = np.array([[4.3, 2.1, 6.9, 6.8, 9.6, 6.9, 1.4], [3.9, 0.8, 5.6, 7.5, 4.1, 6.4, 2.9]])
    slope, intercept, _ = fit_passing_bablok(x, y).conf_int()
    assert slope.high == np.inf
    assert intercept == approx((-np.inf, np.median(y - slope.low * x)))


def test_passing_bablok_without_a_slope_or_an_interval():
    with pytest.raises(FitError, match="rise together"):
        fit_passing_bablok([1, 2, 3, 4], [8, 6, 4, 2])
    assert fit_passing_bablok([1, 2, 3], [1, 3, 4]).conf_int().slope == (-np.inf, np.inf)


def test_constant_y_has_no_trend():
    line = fit_theil_sen(range(9), [4] * 9)
    assert_equal([line.slope, line.intercept, line.p_value, line.tau], [0, 4, 1, np.nan])
    assert line.conf_int().slope == (0, 0)


def test_so_many_ties_that_sens_variance_is_negative():
    x, y = [0] * 9 + [1], [0] * 9 + [2]
    with pytest.warns(Warning, match="variance is negative"):
        line = fit_theil_sen(x, y)
    assert (line.slope, line.status) == (2, Status.NEGATIVE_VARIANCE)
    assert np.isnan(line.conf_int().slope).all()


@both
def test_any_level_can_be_asked_for_afterwards(method):
    x, y = drawn("offset", 600)
    y[::7], keys = np.nan, np.arange(600) % 4
    for given_rows in ({}, {"by": keys}):
        later, at_once = (
            method(x, y, level=k, nan_policy="omit", **given_rows) for k in (0.95, 0.8)
        )
        assert_equal(later.conf_int(0.8), at_once.conf_int())
    assert_equal(later[[3, 0, 3]].conf_int(0.8), at_once[[3, 0, 3]].conf_int())
    assert np.isnan(method(x, y, by=keys, nan_policy="propagate").conf_int(0.8).slope).all()


def test_changing_the_input_afterwards_changes_no_interval():
    x, y = drawn("continuous", 30)
    line, wanted = fit_theil_sen(x, y), fit_theil_sen(x, y, level=0.5).conf_int()
    y[:] = 0
    assert_equal(line.conf_int(0.5), wanted)


def test_very_many_fits_keep_no_rows():
    lines = fit_theil_sen(np.arange(4), np.broadcast_to([1.0, 2, 4, 9], (270_000, 4)), axis=1)
    assert lines.conf_int(0.95).slope.high[-1] == 5
    with pytest.raises(ValueError, match=r"pass level=0\.9 to fit_theil_sen"):
        lines.conf_int(0.9)
