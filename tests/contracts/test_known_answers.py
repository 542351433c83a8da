"""Textbook results, and kinds of fault that other libraries have had."""

from math import isnan

import numpy as np
import pytest
import scipy.stats
from pytest import approx

from fastreg import FitError, Status, fit

pytestmark = pytest.mark.usefixtures("path")


def test_textbook_sums():
    line = fit([2, 4, 5, 8], [8, 8, 14, 18])
    assert (line.sxx, line.sxy, line.syy) == (18.75, 34, 72)
    assert (line.intercept, line.slope) == approx((3.39, 1.81), abs=0.005)
    assert (line.r, line.r_squared) == approx((0.93, 0.86), abs=0.005)


def test_textbook_correlation():
    line = fit([1, 2, 2, 3], [1, 2, 3, 6])
    assert line.r == approx(0.944911, abs=5e-7)
    assert np.sqrt([line.sxx / 3, line.syy / 3]) == approx([0.816, 2.16], abs=5e-4)


def test_textbook_inference():
    line = fit(range(1, 6), [1, 1, 2, 2, 4])
    assert (line.intercept, line.slope, line.sse) == (-0.1, 0.7, 1.1)
    assert (line.slope_stderr, line.p_value) == approx((0.191485, 0.035353), abs=5e-7)
    assert line.status is Status.OK


def test_textbook_noisy_line():
    y = [
        -2.1129,
        4.8303,
        2.3898,
        7.0575,
        8.4386,
        8.1562,
        7.6587,
        13.8816,
        13.9787,
        19.2289,
        21.0155,
    ]
    line = fit(range(11), y)
    assert (line.intercept, line.slope) == approx((-0.537527, 2.007922), abs=5e-7)


def test_bike_rentals(data_dir):
    days = np.genfromtxt(data_dir / "bike_day.csv", delimiter=",", names=True)
    line = fit((days["temp"] * 47 - 8) * 1.8 + 32, days["registered"])
    assert (round(line.intercept, 2), round(line.slope, 2)) == (418.42, 54.41)


def test_agrees_with_scipy():
    x, noise = np.random.default_rng(0).normal(3, 1, (2, 200))
    ours, theirs = fit(x, x + 2 * noise), scipy.stats.linregress(x, x + 2 * noise)
    got = ours.slope, ours.intercept, ours.r, ours.p_value, ours.slope_stderr, ours.intercept_stderr
    assert got == approx((*theirs, theirs.intercept_stderr), rel=1e-11, abs=0)


@pytest.mark.parametrize("n", [3, 10, 5000, 300_000])
@pytest.mark.parametrize("value", [0.1, 0.0, -1e300, 1e-310, 1_700_000_000_000_000_001])
@pytest.mark.parametrize("weighted", [False, True])
def test_constants_are_found_exactly(n, value, weighted):
    same, varied = np.full(n, value), np.sqrt(np.arange(1.0, n + 1))
    weights = varied if weighted else None
    with pytest.raises(FitError, match="x is constant"):
        fit(same, varied, weights=weights)
    flat = fit(varied, same, weights=weights)
    assert (flat.slope, flat.intercept, flat.sse, flat.slope_stderr) == (0, float(value), 0, 0)
    assert isnan(flat.r) and isnan(flat.r_squared) and isnan(flat.p_value)


def test_x_one_ulp_from_constant():
    assert fit([0.1, 0.1, np.nextafter(0.1, 1)], [0, 0, 1]).slope == 2.0**56


@pytest.mark.parametrize("scale", [1, 1e100, 1e-100, 1e200, 1e-200])
def test_overflow_and_underflow(scale):
    line = fit(np.array([1, 2, 3, 5]) * scale, np.array([2, 1, 4, 4]) * scale)
    assert line.r == approx(0.7481900559272088, rel=1e-15, abs=0)
    assert line.slope_stderr == approx(0.4120630029101702, rel=1e-15, abs=0)
    assert line.adj_r_squared == approx(107 / 315, rel=2e-15, abs=0)


def test_two_points_give_no_certainty():
    line = fit([1, 3], [2, 7])
    assert (line.slope, line.intercept, line.r, line.sse) == (2.5, -0.5, 1, 0)
    unknown = "slope_stderr intercept_stderr residual_std t_statistic p_value adj_r_squared"
    assert all(isnan(getattr(line, name)) for name in unknown.split())


def test_an_offset_is_not_lost_rank():
    line = fit(4e9 + np.arange(4), [1, 3, 5, 7])
    assert (line.slope, line.intercept, line.r) == (2, 1 - 8e9, 1)
    assert (line.sse, line.p_value) == (0, 0)


def test_through_the_origin():
    line = fit([2, 2, 2], [1, 2, 6], intercept=False)
    assert (line.slope, line.intercept, line.intercept_stderr) == (1.5, 0, 0)
    assert (line.df_residual, line.sse, line.r_squared) == (2, 14, 27 / 41)
    assert line.predict(0) == 0
    with pytest.raises(FitError, match="x is all zeros"):
        fit([0, 0], [1, 2], intercept=False)
