"""The tails of t, against mpmath."""

import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastreg import fit, fit_multiple
from fastreg._results.distributions import sided_p, two_sided_p

mp = pytest.importorskip("mpmath")


@cache
@mp.workdps(40)
def exact_p(t, freedom):
    t, v = abs(mp.mpf(float(t))), mp.mpf(float(freedom))
    if v == math.inf:
        return mp.erfc(t / mp.sqrt(2))
    if v < 2000:
        return mp.betainc(v / 2, 0.5, 0, v / (v + t * t), regularized=True)
    with mp.workdps(360):  # the series of 1 - p, with digits to spare for the subtraction
        y = t * t / (v + t * t)
        series = mp.hyp2f1(v / 2 + 0.5, 1, 1.5, y)
        return 1 - 2 * mp.sqrt(y) * (1 - y) ** (v / 2) * series / mp.beta(v / 2, 0.5)


def assert_13_digits(p, t, freedom):
    for got, *given_values in np.broadcast(p, t, freedom):
        true = exact_p(*given_values)
        assert abs(got - true) <= 1e-13 * max(true, 1e-300), given_values


@pytest.mark.parametrize(
    "freedom", [0.01, 0.7, 1, 2, 3, 4.5, 5, 27, 28, 38, 999.5, 1e7, 4e12, np.inf]
)
def test_from_tiny_t_down_to_1e_300(path, freedom):
    edges = np.sqrt([4.5, min(freedom, 1000)])[:, None] * [0.9999, 1.0001]  # between the methods
    far = [1e3, 1e99, 1e101, 10 ** (299 / max(freedom, 1))] * (freedom < 2000)
    t = np.r_[0, 1e-300, 1e-17, -1e-8, 0.3, 1, -1.9, 3, 8, 20, 37, edges.ravel(), far]
    assert_13_digits(two_sided_p(t, freedom), t, freedom)


@given(st.floats(-3, 1.56), st.floats(-1, 12), st.booleans())
def test_anywhere(log_t, log_freedom, is_whole):
    t, freedom = 10**log_t, math.ceil(10**log_freedom) if is_whole else 10**log_freedom
    assert_13_digits(two_sided_p(t, freedom), t, freedom)


def test_limits_and_gaps(path):
    t = np.array([np.inf, -np.inf, 1e308, np.inf, 0, np.nan, 1, 1, 1])
    freedom = np.array([1, 5, 7, np.inf, np.inf, 5, 0, -1, np.nan])
    np.testing.assert_array_equal(two_sided_p(t, freedom), [0, 0, 0, 0, 1, *[np.nan] * 4])


def test_no_value_changes_a_bit_of_another(path):
    rng = np.random.default_rng(0)
    t, freedom = rng.standard_cauchy(3001), rng.integers(1, 60, 3001) ** rng.integers(1, 4, 3001)
    alone = [two_sided_p(*pair) for pair in zip(t.tolist(), freedom.tolist(), strict=True)]
    for workers in (1, 3):
        assert two_sided_p(t, freedom, workers).tolist() == alone


def test_one_side():
    t, half = np.array([-30.0, 30.0]), float(exact_p(30, 9)) / 2
    assert sided_p(t, 9, "less") == pytest.approx([half, 1 - half], rel=1e-13, abs=0)
    assert sided_p(t, 9, "greater") == pytest.approx([1 - half, half], rel=1e-13, abs=0)


@pytest.mark.parametrize(
    "options",
    [{"axis": 0}, {"by": np.arange(30) % 3}, {"halflife": 5}, {"axis": 0, "sigma": 0.5}],
)
def test_of_many_fits(options):
    rng = np.random.default_rng(0)
    x, y = np.arange(30.0), np.asfortranarray(np.arange(30)[:, None] * [0, 9] + rng.random((30, 2)))
    y[4, 1], options = np.nan, options | {"nan_policy": "omit"}
    lines, models = fit(x, y, **options), fit_multiple({"x": x}, y, **options)
    has = np.isfinite(lines.t_statistic)
    freedom = np.broadcast_to(lines.df_inference, has.shape)[has]
    assert has.mean() > 0.8 and np.isnan(lines.p_value[~has]).all()
    assert_13_digits(lines.p_value[has], lines.t_statistic[has], freedom)
    freedom = np.broadcast_to(models.df_inference, has.shape)[has]
    assert_13_digits(models.p_values[has, 0], models.t_statistics[has, 0], freedom)
