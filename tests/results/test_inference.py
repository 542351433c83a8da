"""Intervals, ANOVA, bands, calibration and the line of x on y."""

from fractions import Fraction

import awkward
import nist
import numpy as np
import pytest
import scipy.stats
from awkward import EPOCH_NS, assert_same
from oracle import assert_contract, digits, exact_line
from pytest import approx

from fastreg import FitError, fit

RNG = np.random.default_rng(4)
X, W = RNG.uniform(1, 9, (2, 30))
Y = 2 - 0.7 * X + RNG.normal(size=30)
NEW = np.array([-3, 0.5, 4, 20])
every_model = pytest.mark.parametrize(
    ("weights", "intercept"), [(None, True), (W, True), (None, False), (W, False)]
)


def close(value):
    return approx(np.asarray(value), rel=1e-9, abs=0)


@every_model
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_agrees_with_statsmodels(weights, intercept, level):
    sm = pytest.importorskip("statsmodels.api")

    def design(x):
        return np.c_[np.ones_like(x), x] if intercept else x[:, None]

    theirs = sm.WLS(Y, design(X), 1 if weights is None else weights).fit()
    ours = fit(X, Y, weights=weights, intercept=intercept)
    intervals, table = ours.conf_int(level), ours.anova()
    assert [intervals.intercept, intervals.slope][not intercept :] == close(
        theirs.conf_int(1 - level)
    )
    assert [ours.p_value, ours.r_squared, ours.adj_r_squared, ours.slope_stderr] == close(
        [theirs.pvalues[-1], theirs.rsquared, theirs.rsquared_adj, theirs.bse[-1]]
    )
    sums = theirs.ess, theirs.ssr, theirs.ess + theirs.ssr
    freedom = theirs.df_model, theirs.df_resid, 30 - intercept
    assert table == close([*sums, *freedom, theirs.fvalue, theirs.f_pvalue])
    assert [table.ms_explained, table.ms_residual] == close([theirs.mse_model, theirs.mse_resid])
    new_weights = None if weights is None else np.array([1, 2, 0.1, 7])
    predicted = theirs.get_prediction(design(NEW), weights=new_weights)
    assert ours.confidence_band(NEW, level) == close(predicted.conf_int(alpha=1 - level).T)
    assert ours.prediction_band(NEW, level, weights=new_weights) == close(
        predicted.conf_int(obs=True, alpha=1 - level).T
    )


@pytest.mark.parametrize("n", [3, 4, 30])
def test_interval_of_r_agrees_with_scipy(n):
    wanted = scipy.stats.pearsonr(X[:n], Y[:n]).confidence_interval(0.9)
    assert fit(X[:n], Y[:n]).conf_int(0.9).r == close(wanted)


def test_intervals_of_degenerate_lines():
    pair = fit([1, 3], [2, 7])
    assert np.isnan([*pair.conf_int(), pair.confidence_band(2), pair.prediction_band(2)]).all()
    assert np.isnan(pair.calibrate(3)[1:3]).all() and pair.calibrate(3).x == approx(1.4)
    exact = fit([1, 2, 3, 4], [2, 4, 6, 8])
    assert exact.conf_int() == ((2, 2), (0, 0), (1, 1))
    assert exact.calibrate(5) == (2.5, 2.5, 2.5, True)
    assert np.isnan(fit([1, 2, 3, 4], [5] * 4).conf_int().r).all()


@pytest.mark.parametrize("name", ["Norris", "NoInt1", "NoInt2"])
def test_nist_anova(data_dir, name):
    data = nist.read(data_dir, name)
    table = fit(data.x, data.y, intercept=name == "Norris").anova()
    got = [table.df_explained, table.ss_explained, table.ms_explained, table.f_statistic]
    got += [table.df_residual, table.ss_residual, table.ms_residual]
    assert min(digits(*p) for p in zip(got, data.regression + data.residual, strict=True)) >= 12


def test_small_p_values_keep_their_digits():
    # With two degrees of freedom, p = 1 − |r| exactly.
    x, y = [1, 2, 3, 4], [1, 2 + 1e-8, 3, 4]
    assert digits(fit(x, y).p_value, 1 - exact_line(x, y).r) >= 12
    x, y = awkward.case("noise 0.01", 100)
    assert fit(x, y).p_value == close(scipy.stats.linregress(x, y).pvalue)
    assert 0 < fit(x, y).p_value < 1e-200


def test_a_weighted_fit_must_be_told_the_new_weight():
    line = fit(X, Y, weights=W)
    for method in (line.prediction_band, line.calibrate):
        with pytest.raises(ValueError, match=r"this fit is weighted.*weights="):
            method(3)
        with pytest.raises(ValueError, match="must be positive, not 0"):
            method(3, weights=0)
        with pytest.raises(ValueError, match=r"weights has shape \(3,\)"):
            method([1, 2], weights=[1, 2, 3])


@pytest.mark.parametrize("scale", [1e-300, 7, 1e300])
def test_the_scale_of_the_weights_does_not_matter(scale):
    wanted = fit(X, Y, weights=W).prediction_band(NEW, weights=2)
    assert fit(X, Y, weights=W * scale).prediction_band(NEW, weights=2 * scale) == close(wanted)


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e200, 1e-200), (1e-200, 1e200)])
def test_bands_at_extreme_scales(x_scale, y_scale):
    line, scaled = fit(X, Y), fit(X * x_scale, Y * y_scale)
    assert scaled.prediction_band(NEW * x_scale) == close(
        np.multiply(line.prediction_band(NEW), y_scale)
    )
    assert scaled.calibrate(y_scale)[:3] == close(np.multiply(line.calibrate(1)[:3], x_scale))


@pytest.mark.parametrize("level", [0, 1, 95, -0.5, np.nan, "0.95", None])
def test_bad_level(level):
    line = fit(X, Y)
    for method in (line.conf_int, line.summary, lambda level: line.calibrate(1, level)):
        with pytest.raises(ValueError, match="level must lie strictly between 0 and 1"):
            method(level)


@every_model
def test_calibration_inverts_the_prediction_band(weights, intercept):
    line = fit(X, Y, weights=weights, intercept=intercept)
    found = line.calibrate(NEW, 0.9, weights=2)
    assert found.bounded.all() and line.predict(found.x) == close(NEW)
    # The slope is negative, so the band's low edge reaches y first.
    assert line.prediction_band(found.low, 0.9, weights=2).low == close(NEW)
    assert line.prediction_band(found.high, 0.9, weights=2).high == close(NEW)


def test_calibration_is_bounded_only_where_the_slope_is_significant():
    line = fit([1, 2, 3, 4, 5], [1, 1, 2, 2, 4])  # p = 0.035
    assert line.calibrate(2, 0.96).bounded is True
    assert line.calibrate(2, 0.97) == (3, -np.inf, np.inf, False)
    for y in ([1, 2, 1], [1, 1, 1]):
        x, *rest = fit([1, 2, 3], y).calibrate(1)
        assert np.isnan(x) and rest == [-np.inf, np.inf, False]


def test_calibration_gives_dates():
    days = np.datetime64("2024-01-01") + np.arange(30).astype("m8[D]")
    found = fit(days, np.arange(30) + 0.1 * (-1) ** np.arange(30)).calibrate(14.5)
    assert found.low < found.x < found.high
    assert abs(found.x - np.datetime64("2024-01-15T12")) < np.timedelta64(1, "ms")


def test_extrapolates():
    line = fit([1, 2, 5, 9, 12], [1, 3, 2, 0, np.nan], weights=[1, 1, 1, 0, 1], nan_policy="omit")
    at = [np.nextafter(1, 0), 1, 5, np.nextafter(5, 9), np.nan]
    assert line.extrapolates(at).tolist() == [True, False, False, True, False]
    assert line.extrapolates(9) is True


@pytest.mark.parametrize("dtype", ["i8", "M8[ns]"])
@pytest.mark.parametrize("step", [3, 10**17 + 1])
def test_extrapolates_to_the_nanosecond(dtype, step):
    x = EPOCH_NS + step * np.array([2, 0, 3, 1])
    at = np.array([x[1] - 1, x[1], x[2], x[2] + 1]).astype(dtype)
    assert fit(x.astype(dtype), x % 7).extrapolates(at).tolist() == [True, False, False, True]


def test_extrapolates_to_the_nanosecond_over_many_blocks():
    x = np.random.default_rng(0).integers(0, EPOCH_NS, 50_000)
    at = [x.min() - 1, x.min(), x.max(), x.max() + 1]
    assert fit(x, x % 7).extrapolates(at).tolist() == [True, False, False, True]


def test_x_on_y_textbook():
    line = fit([2, 4, 5, 8], [8, 8, 14, 18])
    assert line.x_on_y().slope == float(Fraction(34, 72))
    assert line.slope * line.x_on_y().slope == approx(line.r_squared, rel=1e-15, abs=0)
    assert line.x_on_y().extrapolates([7, 8, 18]).tolist() == [True, False, False]
    assert str(line.x_on_y().summary()).startswith("x = -0.916667 + 0.472222·y")


@every_model
def test_x_on_y_is_the_swapped_fit(weights, intercept):
    options = {"weights": weights, "intercept": intercept}
    assert_same(fit(X, Y, **options).x_on_y(), fit(Y, X, **options), rtol=1e-12)


@pytest.mark.parametrize("name", awkward.CASES)
def test_x_on_y_keeps_the_contract(name):
    x, y = awkward.case(name, 200)
    assert_contract(fit(x, y).x_on_y(), exact_line(y, x))


def test_x_on_constant_y():
    with pytest.raises(FitError, match="y is constant"):
        fit([1, 2, 3], [4, 4, 4]).x_on_y()


@pytest.mark.parametrize("offset", [10**15, 2**62])
def test_a_joint_test_that_rounding_would_decide_is_nan(offset):
    line = fit(np.arange(30) + offset, Y)
    assert np.isnan(line.test(intercept=0, slope=0).f_statistic)
    assert line.test(slope=0).p_value == approx(line.p_value)


@pytest.mark.parametrize("level", [0.5, 0.999])
def test_the_interval_of_r_among_many_fits(path, level):
    """The fits differ in their number of rows, and in the sign and the size of r."""
    rng, sizes = np.random.default_rng(0), np.arange(4, 25)
    keys = np.repeat(sizes, sizes)
    x = rng.normal(size=len(keys))
    y = (keys - 14) ** 3 * x / 10 + rng.normal(size=len(keys))
    wanted = [
        scipy.stats.pearsonr(x[keys == n], y[keys == n]).confidence_interval(level) for n in sizes
    ]
    assert np.transpose(fit(x, y, by=keys).conf_int(level).r) == close(np.array(wanted))
