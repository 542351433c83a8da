from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from awkward import assert_same
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

from fastreg import FitError, fit, from_sums


def sums(x, y):
    x, y = np.array(x, object), np.array(y, object)
    return len(x), x.sum(), y.sum(), x @ x, x @ y, y @ y


@pytest.mark.parametrize("kind", [int, float, Decimal, Fraction, np.float32, np.int64])
def test_textbook(kind):
    line = from_sums(*map(kind, (4, 19, 48, 109, 262, 648)))
    wanted = fit([2, 4, 5, 8], [8, 8, 14, 18])
    assert_same(line, wanted)
    assert line.prediction_band(3) == wanted.prediction_band(3)


whole = st.integers(-1000, 1000)


@given(st.lists(st.tuples(whole, whole), min_size=2), st.sampled_from([0, 10**15]), st.booleans())
def test_exact_sums_give_the_fit_of_the_rows(rows, offset, intercept):
    x, y = np.array(rows).T + offset
    assume(np.ptp(x) > 0)
    line, wanted = from_sums(*sums(x, y), intercept=intercept), fit(x, y, intercept=intercept)
    assert (line.slope, line.x_mean) == approx((wanted.slope, wanted.x_mean), rel=1e-13, abs=1e-13)
    assert line.sse == approx(wanted.sse, rel=1e-12, abs=1e-28 * wanted.syy)


@pytest.mark.parametrize("n", [2, 3, 50, 5000])
def test_rounding_in_the_sums_of_a_perfect_line_is_tolerated(n):
    for seed in range(20):
        x = np.random.default_rng(seed).normal(3, 1, n)
        line = from_sums(*sums(x, 0.3 * x + 0.1))
        assert line.slope == approx(0.3) and 1 - 1e-6 < line.r <= 1


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_scales(scale):
    line = from_sums(*sums(np.array([1, 2, 3, 5]) * scale, np.array([2, 1, 4, 4]) * scale))
    assert line.r == approx(0.7481900559272088, rel=1e-13, abs=0)


def test_constants():
    assert from_sums(*sums([1, 2, 4], [0.7] * 3)).slope == 0
    assert from_sums(*sums([2, 2, 2], [1, 2, 6]), intercept=False).slope == 1.5
    for x in ([0.1] * 3, [3, 3, 3], [1e9 + 0.1, 1e9 + 0.2, 1e9 + 0.4]):
        with pytest.raises(FitError, match="x is constant"):
            from_sums(*sums(x, [1, 2, 4]))
    with pytest.raises(FitError, match="spread of y is lost"):
        from_sums(*sums([1, 2, 4], [1e9 + 0.1, 1e9 + 0.2, 1e9 + 0.4]))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((4, 19, 48, 90, 262, 648), ValueError, "sum_xx is less than"),
        ((4, 19, 48, 109, 262, -1), ValueError, "sum_yy is less than"),
        ((4, 19, 48, 109, 266, 648), ValueError, r"\|r\| above 1"),
        ((2, 3, 3, 5, 4.5, 5), ValueError, "two points"),
        ((1, 2, 3, 4, 6, 9), FitError, "at least 2"),
        ((4.5, 19, 48, 109, 262, 648), ValueError, "n must be a count"),
        ((-4, 19, 48, 109, 262, 648), ValueError, "n must be a count"),
        ((4, np.nan, 48, 109, 262, 648), ValueError, "sum_x must be finite"),
        ((4, 19, "48", 109, 262, 648), TypeError, "sum_y must be one real number"),
        ((4, 19, 48, 109, None, 648), TypeError, "sum_xy must be one real number"),
    ],
)
def test_impossible_sums_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        from_sums(*arguments)


def test_the_range_is_unknown():
    with pytest.raises(ValueError, match="does not know the range of x"):
        from_sums(4, 19, 48, 109, 262, 648).extrapolates(3)


@pytest.mark.parametrize("value", [0.3, 0.7, 1.1, 1e5 / 3])
@pytest.mark.parametrize("n", [1000, 100_000])
def test_constant_x_in_long_running_sums(value, n):
    with pytest.raises(FitError, match="x is constant"):
        from_sums(*sums(np.full(n, value), np.arange(n) % 7.0))
