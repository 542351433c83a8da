"""`Line` and `fit_semi_averages`."""

import pickle

import numpy as np
import pytest
from awkward import EPOCH_NS
from pytest import approx

from fastreg import FitError, Line, fit_semi_averages


def test_a_given_equation():
    line = Line(intercept=0.33, slope=0.33)
    assert line.residuals(155, 51) == approx(-0.48)
    assert line.predict([0, 1]) == approx([0.33, 0.66])
    assert pickle.loads(pickle.dumps(line)) == line != Line(intercept=0.33, slope=1)
    assert repr(line) == "Line(intercept=0.33, slope=0.33)"
    with pytest.raises(AttributeError):
        line.slope = 1


@pytest.mark.parametrize("slope", [np.nan, [1, 2], "2", None])
def test_bad_coefficients(slope):
    with pytest.raises((TypeError, ValueError), match="slope must"):
        Line(intercept=0, slope=slope)


@pytest.mark.parametrize("seed", range(5))
def test_semi_averages_follow_the_definition(seed):
    x, y = np.random.default_rng(seed).exponential(size=(2, 41))
    right = x > x.mean()
    slope = (y[right].mean() - y[~right].mean()) / (x[right].mean() - x[~right].mean())
    line = fit_semi_averages(x, y)
    assert (line.slope, line.predict(x.mean())) == approx((slope, y.mean()), rel=1e-12, abs=0)
    assert line.intercept == approx(y.mean() - slope * x.mean(), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("x", "step"), [([1, 2, 3], 1), ([0.1, 0.2, 0.3], 0.1), (EPOCH_NS + np.arange(3), 1)]
)
def test_a_point_at_the_mean_is_on_neither_side(x, step):
    line = fit_semi_averages(x, [0, 10, 2])
    assert (line.slope, line.predict(x[1])) == approx((1 / step, 4))


def test_semi_averages_with_dates_and_gaps():
    days = np.array(["2024-01-01", "NaT", "2024-01-03", "2024-01-09", "2024-01-10"], "M8[s]")
    y = [0, 5, 2, 8, None]
    line = fit_semi_averages(days, y, nan_policy="omit", per="week")
    assert (line.slope, line.predict(days[4])) == approx((7, 9))
    assert np.isnan(fit_semi_averages(days, y, nan_policy="propagate").slope)
    with pytest.raises(ValueError, match=r"x has a missing .* row 1"):
        fit_semi_averages(days, y)
    with pytest.raises(FitError, match="x is constant"):
        fit_semi_averages([0.1] * 3, [1, 2, 3])
