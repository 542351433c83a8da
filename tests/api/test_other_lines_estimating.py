"""Huber, Deming and York lines against 60-digit arithmetic, statsmodels and published answers."""

import line_oracles as oracles
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal
from pytest import approx
from scipy import stats

from fastreg import FitError, Status, fit, fit_deming, fit_huber, fit_york

TWELVE_DIGITS = {"rel": 1e-12, "abs": 0}
seeds = st.integers(0, 10**6)
# Each has the noise, the slope and the offset of both variables.
SHAPES = {
    "plain": (1, 1.7, 0),
    "offset": (1, 1.7, 1e9),
    "close fit": (1e-7, -0.4, 0),
    "close fit with an offset": (1e-3, 3, 1e9),
    "flat": (1e-8, 1e-7, 0),
    "steep": (1e6, 1e7, 0),
}
shapes = pytest.mark.parametrize("shape", SHAPES)


def drawn(shape, n, seed=0):
    rng, (noise, slope, offset) = np.random.default_rng([seed, n]), SHAPES[shape]
    x = 3 * rng.normal(size=n) + 2
    return x + offset, slope * (x + 5) + noise * rng.standard_t(3, n) + offset


def known_errors(shape, n, seed=0):
    rng, (noise, slope, _) = np.random.default_rng([seed, n, 1]), SHAPES[shape]
    sigma_x, sigma_y = noise * rng.uniform(0.3, 2, (2, n))
    return sigma_x / abs(slope), sigma_y, rng.uniform(-0.9, 0.9, n)


def numbers(line):
    own = [value for value in (line.scale, line.chi_squared) if value is not None]
    return line.slope, line.intercept, line.slope_stderr, line.intercept_stderr, *own


@shapes
def test_huber_to_12_digits(path, shape):
    for n, threshold in ((12, 1.345), (45, 2.5)):
        x, y = drawn(shape, n)
        true = oracles.huber(x, y, threshold)
        assert numbers(fit_huber(x, y, threshold)) == approx(true, **TWELVE_DIGITS)


@pytest.mark.parametrize("n", [30, 1001, 40_000])
def test_huber_against_statsmodels(n):
    sm = pytest.importorskip("statsmodels.api")
    x, y = drawn("plain", n)
    line = fit_huber(x, y)
    theirs = sm.RLM(y, sm.add_constant(x)).fit(conv="coefs", tol=1e-14, maxiter=200)
    assert numbers(line) == approx([*theirs.params[::-1], *theirs.bse[::-1], theirs.scale], 1e-10)
    assert line.p_value == approx(theirs.pvalues[1], rel=1e-7, abs=0)
    assert line.conf_int(0.9).intercept == approx(theirs.conf_int(0.1)[0], rel=1e-10)


@given(st.integers(5, 400), seeds)
def test_hubers_line_solves_its_equations(n, seed):
    x, y = drawn("plain", n, seed)
    line = fit_huber(x, y)
    r = line.residuals(x, y)
    psi = r.clip(-1.345 * line.scale, 1.345 * line.scale)
    assert line.scale == approx(np.median(abs(r)) / stats.norm.ppf(0.75), rel=1e-13)
    assert [psi.mean(), (psi * x).mean()] == approx([0, 0], abs=1e-12 * line.scale)


@pytest.mark.parametrize(
    "rows",
    [
        ([4, 4, 6, 4, 0, 2], [5, 5, 0, 5, 0, 3]),  # Three rows tie for the median.
        ([2, 1, 4, 0, 4], [0, 1, 4, 1, 2]),  # The slopes 0.575 and 0.497 both solve the equations.
        ([-1.58, 1, 1.06, 0.02, -0.43], [1.08, 176.51, 0, 0, 0.55]),  # So do 0.18 and -0.37.
    ],
)
def test_huber_finds_the_solution_that_irls_does(rows):
    assert numbers(fit_huber(*rows)) == approx(oracles.huber(*rows, 1.345), **TWELVE_DIGITS)


def test_an_iteration_that_does_not_converge():
    """IRLS approaches a degenerate solution of these rows ever more slowly."""
    x, y = [4, 3, 3, 2, 0, 0, 2, 4], [4, 3, 3, 2, 0, 5, 5, 4]
    with pytest.raises(FitError, match="did not converge"):
        fit_huber(x, y)
    lines = fit_huber(x, [y, range(8)], axis=1)
    assert lines.status.tolist() == [Status.NOT_CONVERGED, Status.OK]
    assert np.isnan([*numbers(lines[0]), lines[0].predict(1)]).all()


def test_huber_with_a_vast_threshold_is_least_squares():
    x, y = drawn("offset", 50)
    line, wanted = fit_huber(x, y, 1e300), fit(x, y)
    assert (line.slope, line.slope_stderr) == approx((wanted.slope, wanted.slope_stderr), 1e-13)


def test_a_fill_value_is_just_an_outlier_to_huber():
    x, y = drawn("plain", 50)
    lines = [fit_huber(x, np.where(np.arange(50) == 7, fill, y)) for fill in (1e3, 9.97e36, 1e300)]
    for line in lines[1:]:
        assert numbers(line) == approx(numbers(lines[0]), **TWELVE_DIGITS)


def test_a_zero_scale():
    x = np.arange(21.0)
    assert numbers(fit_huber(x, 2 * x + 1)) == (2, 1, 0, 0, 0)
    with pytest.warns(Warning, match="its scale is 0"):
        line = fit_huber(x, np.where(x == 9, 50, 2 * x + 1))
    assert_equal(numbers(line), (2, 1, np.nan, np.nan, 0))
    assert line.status is Status.ZERO_VARIANCE and np.isnan(line.p_value)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_decimal_readings_have_a_zero_scale_when_whole_numbers_do(dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(10, 100, (300, 20))
    y = x + 1 + np.round(rng.normal(0, 0.6, x.shape))
    whole, decimal = (fit_huber(*np.divide([x, y], k).astype(dtype), axis=1) for k in (1, 10))
    assert (whole.status == Status.ZERO_VARIANCE).sum() > 100
    assert not (decimal.scale[decimal.status == Status.OK] < 1e-6).any()
    assert np.mean(whole.status == decimal.status) > 0.97
    assert fit_huber(x[0] / 10, x[0] / 10 + 0.1).status is Status.OK


@shapes
def test_deming_to_12_digits(path, shape):
    for n, ratio in ((3, 1), (30, 1), (17, 0.01), (17, 40)):
        x, y = drawn(shape, n)
        true = oracles.deming(x, y, ratio)
        assert numbers(fit_deming(x, y, ratio)) == approx(true, **TWELVE_DIGITS)


@pytest.mark.parametrize("outlier", [(1e9, 1e9), (1e9, 0), (0, 1e9)])
def test_the_jackknife_of_a_row_that_dominates_the_sums(outlier):
    x, y = drawn("plain", 20)
    x[4], y[4] = outlier
    assert numbers(fit_deming(x, y)) == approx(oracles.deming(x, y, 1), **TWELVE_DIGITS)


@given(st.integers(3, 99), seeds, st.floats(0.01, 100))
def test_deming_treats_x_and_y_alike(n, seed, ratio):
    x, y = drawn("plain", n, seed)
    assert fit_deming(x, y, ratio).slope * fit_deming(y, x, 1 / ratio).slope == approx(1, rel=1e-12)


def test_deming_lies_between_the_two_least_squares_lines():
    x, y = drawn("plain", 40)
    assert fit_deming(x, y, 1e300).slope == approx(fit(x, y).slope, rel=1e-14)
    assert fit_deming(x, y, 1e-300).slope == approx(1 / fit(y, x).slope, rel=1e-14)


def test_demings_inference_uses_students_t():
    line = fit_deming(*drawn("plain", 9))
    t = stats.t(7, line.slope, line.slope_stderr)
    assert line.conf_int(0.9).slope == approx(t.interval(0.9), rel=1e-10)
    assert line.p_value == approx(2 * t.cdf(0), rel=1e-10)


def test_uncorrelated_variables():
    x, y = [-2, 2, 0, 0], [0, 0, -1, 1]
    assert fit_deming([x], [y], axis=1).slope == 0 == fit_york(x, y, 1, 1).slope
    for call in (fit_deming, lambda x, y: fit_york(x, y, 1, 1)):
        for rows in ((y, x), ([-1, 1, 0, 0], y)):  # a vertical line, and a circle
            with pytest.raises(FitError, match="vertical"):
                call(*rows)


def test_a_row_that_the_jackknife_cannot_leave_out():
    with pytest.warns(Warning, match="without one of the rows"):
        line = fit_deming([0, 0, 0, 5], [1, 2, 3, 7])
    assert line.status is Status.FULL_LEVERAGE and np.isnan(line.slope_stderr) and line.slope > 1


def test_pearsons_points_with_yorks_weights():
    x = [0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4]
    y = [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5]
    x_weights = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1])
    y_weights = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500])
    line = fit_york(x, y, x_weights**-0.5, y_weights**-0.5)
    assert (line.intercept, line.slope) == approx((5.47991022403, -0.48053340745), abs=5e-12)
    assert (line.intercept_stderr, line.slope_stderr) == approx((0.294971, 0.057985), abs=5e-7)
    assert line.chi_squared_p_value == approx(stats.chi2.sf(line.chi_squared, 8), rel=1e-12)
    normal = stats.norm(line.slope, line.slope_stderr)
    assert line.conf_int().slope == approx(normal.interval(0.95), rel=1e-12)


@shapes
def test_york_to_12_digits(path, shape):
    for n in (3, 37):
        rows = *drawn(shape, n), *known_errors(shape, n)
        for own in (rows, (*rows[:4], 0.5)):
            line = fit_york(*own)
            assert numbers(line) == approx(oracles.york(*own, line.slope), **TWELVE_DIGITS)


def test_yorks_line_is_the_global_minimum():
    """Errors that differ so much between rows often give χ² several local minima."""
    rng = np.random.default_rng(5)
    rows = [*rng.normal(size=(2, 300, 6)), *np.exp(1.5 * rng.normal(size=(2, 300, 6)))]
    rows.append(rng.uniform(-0.99, 0.99, (300, 6)))
    lines, slopes = fit_york(*rows, axis=1), np.tan(np.linspace(-1.57, 1.57, 1001))
    curves = oracles.york_chi_squared(*rows, slopes[:, None, None])
    minima = ((curves[1:-1] < curves[2:]) & (curves[1:-1] < curves[:-2])).sum(axis=0)
    assert (minima > 1).sum() > 50 and not lines.status.any()
    assert (lines.chi_squared <= curves.min(axis=0) * (1 + 1e-10)).all()
    assert lines.chi_squared == approx(oracles.york_chi_squared(*rows, lines.slope[:, None]), 1e-10)


@pytest.mark.parametrize("n", [25, 50_000])
def test_york_contains_deming_and_weighted_least_squares(n):
    (x, y), (_, sigma, _) = drawn("offset", n), known_errors("offset", n)
    assert fit_york(x, y, 1, 2).slope == approx(fit_deming(x, y, 4).slope, rel=1e-13)
    line, wanted = fit_york(x, y, 1e-30, sigma), fit(x, y, sigma=sigma)
    names = "slope", "intercept", "slope_stderr", "intercept_stderr", "chi_squared"
    assert numbers(line) == approx([getattr(wanted, name) for name in names], **TWELVE_DIGITS)


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        (([1, 0, 1], 1), "sigma_x must be positive, but is not at row 1"),
        ((1, [1, 1, -2]), "sigma_y must be positive, but is not at row 2"),
        ((0, 1), "sigma_x must be positive"),
        ((1, 1, [0, 1, 0]), "correlation must be strictly between -1 and 1"),
        ((1, [1, np.nan, 1]), "sigma_y has a missing value"),
        ((1, [1, 1]), "sigma_y"),
    ],
)
def test_errors_that_york_cannot_use(errors, message):
    with pytest.raises(ValueError, match=message):
        fit_york([1, 2, 3], [1, 3, 4], *errors)
    with pytest.raises(ValueError, match=message.partition(",")[0]):
        fit_york([1, 2, 3], [[1, 3, 4]] * 2, *errors, axis=1)


@pytest.mark.parametrize("method", [fit_huber, fit_deming])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "1", None, True, [1, 2]])
def test_a_parameter_must_be_a_positive_number(method, value):
    with pytest.raises((TypeError, ValueError), match=r"(threshold|variance_ratio) must be"):
        method([1, 2, 3], [1, 3, 4], value)


@pytest.mark.parametrize("power", [-900, -200, 200, 900])
def test_scaling_by_a_power_of_two(power):
    rows, factor = (*drawn("plain", 30), *known_errors("plain", 30)[:2]), 2.0**power
    for method, count, of_last in ((fit_huber, 2, factor), (fit_deming, 2, 1), (fit_york, 4, 1)):
        plain, scaled = (numbers(method(*(k * own for own in rows[:count]))) for k in (1, factor))
        factors = [1, factor, 1, factor, of_last][: len(plain)]
        assert scaled == approx(np.multiply(plain, factors), **TWELVE_DIGITS)
