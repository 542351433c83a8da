"""The errors of `cov="AR1"`, against exact arithmetic and by simulation."""

import pickle

import numpy as np
import pytest
from pytest import approx, importorskip
from sandwich import assert_errors, errors_of, exact_errors
from scipy import signal, stats

from fastreg import FitError, Status, fit, fit_curve, fit_formula, fit_multiple, fit_polynomial

AR1 = {"cov": "AR1"}


def persistent_noise(shape, correlation, seed=0):
    """Return stationary AR(1) series along the last axis."""
    shocks = np.random.default_rng(seed).normal(size=shape)
    shocks[..., 0] /= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], shocks)


N = 80
T, Z, W = np.arange(N) * 1.0, *np.random.default_rng(1).uniform(0.5, 2, (2, N))
Y = 20 + 0.1 * T + persistent_noise(N, 0.6)
DAYS = np.datetime64("2024-01-01", "ns") + np.arange(N).astype("m8[D]")
TABLE = {"t": T, "day": DAYS, "z": Z, "w": W, "y": Y, "key": np.arange(N) % 2}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, W], ids=["", "weighted"])
def test_each_function_against_exact_arithmetic(path, weights, intercept):
    y = Y if intercept else Y - 20

    def exact(columns, y):
        return exact_errors(columns, y, weights, intercept, **AR1)

    keywords = {"weights": weights, "intercept": intercept, **AR1}
    assert_errors(fit(T, y, **keywords), exact([T], y), 12)
    assert_errors(fit_multiple(np.c_[T, Z], y, **keywords), exact([T, Z], y), 12)
    assert_errors(fit_polynomial(T, y, 2, **keywords), exact([T, T**2], y), 12)
    if intercept:
        curve = fit_curve(T, y, "exponential", weights=weights, **AR1)
        assert_errors(curve, exact([T], np.log(y)), 12)


@pytest.mark.parametrize("noise", [1, 1e-7], ids=["noisy", "close fit"])
def test_an_offset_costs_no_digits(noise):
    x, y = T + 1e9, 3 * T + noise * (Y + 1e9)
    assert_errors(fit(x, y, **AR1), exact_errors([x], y, **AR1), 12)


def test_a_correlation_near_1_costs_no_digits():
    t = np.arange(3000.0)
    y = np.sin(t * 2 * np.pi / 90)
    true = exact_errors([t], y, **AR1)
    assert_errors(fit(t, y, **AR1), true, 12)
    assert_errors(fit(t, np.c_[y, y], axis=0, **AR1)[1], true, 12)


def test_inference_follows_the_effective_number_of_rows():
    line, classical = fit(T, Y, **AR1), fit(T, Y)
    e = classical.residuals(T, Y)
    r = e[1:] @ e[:-1] / (e @ e)
    effective = N * (1 - r) / (1 + r)
    assert (line.autocorrelation, line.n_effective) == approx((r, effective), rel=1e-12)
    assert (line.n, line.df_residual, line.df_inference) == (N, N - 2, approx(effective - 2))
    t = stats.t(effective - 2, line.slope, line.slope_stderr)
    assert line.p_value == approx(2 * t.cdf(0), rel=1e-9, abs=0)
    assert line.conf_int().slope == approx(t.interval(0.95), rel=1e-9)
    assert line.confidence_band(0.0)[-2:] == approx(line.conf_int().intercept, rel=1e-12)
    assert (line.residual_std, classical.autocorrelation) == (classical.residual_std, None)
    model = fit_multiple(T, Y, **AR1)
    assert (model.p_value, model.p_values[0]) == approx([line.p_value] * 2, rel=1e-9, abs=0)


def test_the_line_of_x_on_y_has_no_autocorrelation_of_its_own():
    swapped = fit(T, Y, **AR1).x_on_y()
    assert np.isnan([swapped.autocorrelation, swapped.n_effective, swapped.p_value]).all()
    assert "autocorrelation = nan" in swapped.summary().lower()


def test_a_negative_correlation_and_an_exact_fit_leave_the_classical_errors():
    for y in (persistent_noise(N, -0.6), 2 * T + 1):
        for line in (fit(T, y, **AR1), fit(T, [y, y], axis=1, **AR1)[0]):
            assert (line.autocorrelation, line.n_effective) == (0, N)
            assert line.slope_stderr == approx(fit(T, y).slope_stderr, rel=1e-12)


def test_missing_rows_and_rows_of_no_weight_are_skipped():
    kept = np.arange(N) % 7 > 0
    wanted = errors_of(fit(T[kept], Y[kept], **AR1))
    assert errors_of(fit(T, np.where(kept, Y, np.nan), nan_policy="omit", **AR1)) == approx(wanted)
    assert errors_of(fit(T, Y, weights=kept * 1.0, **AR1)) == approx(wanted)


def test_a_series_that_is_long_enough_to_be_summed_in_parts():
    t, y = np.arange(300_000.0), persistent_noise(300_000, 0.9)
    y[1000:70_000] = np.nan
    lines = [fit(t, y, nan_policy="omit", workers=k, **AR1) for k in (1, 4)]
    e = lines[0].residuals(t, y)[~np.isnan(y)]
    assert lines[0].autocorrelation == approx(e[1:] @ e[:-1] / (e @ e), rel=1e-12)
    assert lines[0].slope_stderr == lines[1].slope_stderr


def in_files(folder):
    importorskip("duckdb"), importorskip("pyarrow")
    frame = importorskip("pandas").DataFrame(TABLE)
    frame[:33].to_parquet(folder / "0.parquet"), frame[33:].to_parquet(folder / "1.parquet")
    return str(folder / "*.parquet")


SOURCES = {
    "polars": lambda _: importorskip("polars").DataFrame(TABLE),
    "files": in_files,
    "dask": lambda _: importorskip("dask.dataframe").from_pandas(
        importorskip("pandas").DataFrame(TABLE), npartitions=7
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_groups_and_sources(source, tmp_path):
    data = SOURCES[source](tmp_path)
    assert_errors(fit("t", "y", data=data, **AR1), exact_errors([T], Y, **AR1))
    groups = fit_multiple(["t", "z"], "y", data=data, by="key", weights="w", **AR1)
    true = exact_errors([T[1::2], Z[1::2]], Y[1::2], W[1::2], **AR1)
    assert_errors(pickle.loads(pickle.dumps(groups)).for_key(1), true)
    assert np.array(groups.to_frame()["autocorrelation"]).tolist() == [*groups.autocorrelation]


@pytest.mark.parametrize("chunks", [{"pixel": 1}, {"time": 30}], ids=str)
def test_a_lazy_cube(chunks):
    xr, _ = importorskip("xarray"), importorskip("dask.array")
    cube = xr.DataArray([Z, Y], {"time": DAYS}, ("pixel", "time")).chunk(chunks)
    maps, wanted = fit(cube.time, cube, axis="time", **AR1).to_xarray(), fit(T, Y, **AR1)
    for name in ("slope_stderr", "p_value", "autocorrelation", "n_effective"):
        assert float(maps[name][1]) == approx(getattr(wanted, name), rel=1e-9, abs=0)


def test_only_and_formulas():
    wanted = fit(T, Y, **AR1)
    lines = fit(T, np.c_[Z, Y], axis=0, only=["p_value", "autocorrelation"], **AR1)
    assert (lines.p_value[1], lines.autocorrelation[1]) == approx(
        (wanted.p_value, wanted.autocorrelation), rel=1e-9, abs=0
    )
    importorskip("formulaic")
    assert errors_of(fit_formula("y ~ t", TABLE, **AR1)) == approx(errors_of(wanted), rel=1e-12)


def test_too_few_effective_rows():
    y = np.sin(T * 2 * np.pi / N)
    with pytest.raises(FitError, match=r"lag-1 autocorrelation of 0\.9"):
        fit_multiple(Z, y, **AR1)
    lines = fit(Z, np.c_[y, Y], axis=0, **AR1)
    assert lines.status.tolist() == [Status.TOO_FEW_EFFECTIVE_ROWS, Status.OK]
    assert np.isnan([lines.slope_stderr[0], lines.p_value[0], lines.conf_int().slope.low[0]]).all()
    assert lines.slope[0] == approx(fit(Z, y).slope)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"window": 9}, "not supported with window"),
        ({"halflife": 9}, "halflife"),
        ({"absorb": "key"}, "not supported with absorb"),
        ({"lags": 2}, "lags needs"),
        ({"sigma": 2.0}, "sigma"),
        ({"cluster": "key"}, "cluster"),
        ({"data": TABLE | {"day": np.roll(DAYS, 5)}}, 'cov="AR1" counts lags in the order'),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ValueError, match=message):
        fit_multiple(["day"], "y", **{"data": TABLE} | keywords, **AR1)


def test_trendless_series_are_rejected_at_nearly_the_nominal_rate():
    t, noise = np.arange(480), persistent_noise((5000, 480), 0.7)
    assert 0.04 < np.mean(fit(t, noise, axis=1, **AR1).p_value < 0.05) < 0.07
    assert np.mean(fit(t, noise, axis=1).p_value < 0.05) > 0.35
