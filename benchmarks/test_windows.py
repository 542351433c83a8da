"""Each contender takes the same frame or Series, and works out only the slopes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import digits, exact_line
from scipy.signal import savgol_filter

import fastreg.polars
from fastreg import Accumulator, fit, fit_multiple, fit_polynomial
from fastreg.bench import timing, workloads


@pytest.mark.parametrize(("width", "target"), [(3, 15), (5, 12)])
@pytest.mark.parametrize("when", ["in a loop", "after a pause"])
def test_models(race, width, target, when):
    contenders = workloads.rolling_model(1_000_000, width, 250).contenders("polars-ols")
    race(contenders, {"polars-ols": target}, after_a_pause=when == "after a pause")


def test_tickers_in_date_order(race):
    x, y = workloads.line(5_000_000)
    frame = pl.DataFrame({"x": x, "y": y, "ticker": np.tile(np.arange(2000), 2500)})
    beta = pl.rolling_cov("x", "y", window_size=250) / pl.col("x").rolling_var(250)
    contenders = {
        "fastreg": lambda: fit("x", "y", data=frame, by="ticker", window=250).slope,
        "Polars": lambda: frame.select(beta.over("ticker")),
    }
    race(contenders, {"Polars": 3})


def at_irregular_times(rows):
    seconds = np.random.default_rng(1).exponential(600, rows).cumsum()
    times = pd.DatetimeIndex((1e6 * seconds).astype("M8[us]"))
    return [pd.Series(values, times) for values in workloads.line(rows)]


def test_irregular_times(race):
    x, y = at_irregular_times(5_000_000)
    contenders = {
        "fastreg": lambda: fit(x, y, window="30D").slope,
        "pandas": lambda: y.rolling("30D").cov(x) / x.rolling("30D").var(),
    }
    race(contenders, {"pandas": 5})


def test_decay(race, xy):
    x, y = map(pd.Series, xy)
    contenders = {
        "fastreg": lambda: fit(x, y, halflife=50).slope,
        "pandas": lambda: y.ewm(halflife=50).cov(x) / x.ewm(halflife=50).var(),
    }
    race(contenders, {"pandas": 3})


@pytest.mark.parametrize("model", ["line", "3 predictors", "parabola"])
def test_time_against_the_window_and_the_rows(report, model):
    n = 5_000_000 if model == "line" else 1_000_000
    x, on = np.random.default_rng(0).standard_normal((n, 3)), np.arange(n)
    y, first = x @ [1, -2, 1.5] + np.random.default_rng(1).standard_normal(n), x[:, 0].copy()

    def call(window, rows=n):
        options = {"window": window, "on": on[:rows]}
        if model == "line":
            return lambda: fit(first[:rows], y[:rows], **options).slope
        if model == "parabola":
            return lambda: fit_polynomial(first[:rows], y[:rows], 2, **options).coef
        return lambda: fit_multiple(x[:rows], y[:rows], **options).coef

    calls = {f"window {size}": call(size) for size in (10, 250, 10_000, 100_000, "expanding")}
    times = timing.race(calls | {"half the rows": call(250, n // 2)}, 3)
    for name, seconds in times.items():
        report(f"{name:24}{timing.duration(seconds):>10}  {seconds / times['window 250']:.2f} ×")


def prices(rows):
    return 100 * np.exp(np.random.default_rng(0).normal(0, 1e-3, rows).cumsum())


@pytest.mark.parametrize("window", [14, 200])
@pytest.mark.parametrize("when", ["in a loop", "after a pause"])
def test_the_trend_of_a_long_series(race, report, window, when):
    talib, y = pytest.importorskip("talib"), prices(5_000_000)
    contenders = {
        "fastreg": lambda: fit(None, y, window=window, only="slope").slope,
        "TA-Lib": lambda: talib.LINEARREG_SLOPE(y, window),
    }
    race(contenders, {"TA-Lib": 1.5}, after_a_pause=when == "after a pause")
    ends = np.random.default_rng(1).integers(window, len(y), 200)
    true = {end: exact_line(np.arange(window), y[end + 1 - window : end + 1]) for end in ends}
    for name, call in contenders.items():
        slopes = call()
        fewest = min(
            digits(slopes[end], own.slope) for end, own in true.items() if abs(own.r) > 0.1
        )
        report(f"{name:24}{fewest:.1f} digits at worst")


@pytest.mark.parametrize("window", [14, 200])
@pytest.mark.parametrize("container", [np.asarray, pd.Series, pl.Series])
def test_the_trend_of_a_short_series(race, window, container):
    talib, y = pytest.importorskip("talib"), container(prices(2500))
    contenders = {
        "fastreg": lambda: fit(None, y, window=window, only="slope").slope,
        "TA-Lib": lambda: talib.LINEARREG_SLOPE(y, window),
    }
    race(contenders, at_most={"TA-Lib": 2})


@pytest.mark.parametrize("window", [11, 31, 101])
def test_a_smoothed_derivative(race, window):
    y, options = prices(1_000_000), {"window": window, "center": True, "only": "derivative"}
    contenders = {
        "fastreg": lambda: fit_polynomial(None, y, 3, **options).derivative(),
        "savgol_filter": lambda: savgol_filter(y, window, 3, deriv=1),
    }
    race(contenders, {"savgol_filter": 1})


def test_smoothed_values(race):
    y, options = prices(1_000_000), {"window": 31, "center": True, "only": "predict"}
    contenders = {
        "fastreg": lambda: fit_polynomial(None, y, 3, **options).predict(),
        "savgol_filter": lambda: savgol_filter(y, 31, 3),
    }
    race(contenders)


@pytest.mark.parametrize("window", [31, 500])
def test_a_parabola_on_uneven_x(race, window):
    rng = np.random.default_rng(0)
    x, X = rng.exponential(size=1_000_000).cumsum(), rng.normal(size=(1_000_000, 2))
    y = prices(len(x))
    contenders = {
        "fastreg": lambda: fit_polynomial(x, y, 2, window=window).coef,
        "two predictors": lambda: fit_multiple(X, y, window=window).coef,
    }
    race(contenders, at_most={"two predictors": 3})


@pytest.mark.parametrize("shift", [{"closed": "left"}, {"center": True}], ids=str)
@pytest.mark.parametrize("window", [250, "30D"])
def test_shifted_windows(race, window, shift):
    x, y = at_irregular_times(2_000_000)
    contenders = {
        "fastreg": lambda: fit(x, y, window=window, **shift).slope,
        "pandas": lambda: y.rolling(window, **shift).cov(x) / x.rolling(window, **shift).var(),
    }
    race(contenders, {"pandas": 2})


@pytest.mark.parametrize("kind", [{"window": 500}, {"halflife": 100}], ids=str)
def test_a_live_update(race, kind):
    """Each contender gives the slope after each of 2,000 new rows."""
    x, y = workloads.line(2500)
    total = Accumulator(**kind).update(x[:500], y[:500])
    rows = list(zip(x[500:].tolist(), y[500:].tolist(), strict=True))
    windows = [(x[k : k + 500], y[k : k + 500]) for k in range(2000)]
    contenders = {
        "fastreg": lambda: [total.update(a, b).result().slope for a, b in rows],
        "refitting 500 rows": lambda: [fit(a, b).slope for a, b in windows],
    }
    race(contenders, {"refitting 500 rows": 1})


@pytest.mark.parametrize("keys", ["shuffled", "sorted", "text"])
def test_a_polars_expression(race, keys):
    x, y = workloads.line(5_000_000)
    key = pl.Series(np.random.default_rng(1).integers(0, 100_000, len(x)))
    key = {"shuffled": key, "sorted": key.sort(), "text": key.cast(pl.String)}[keys]
    frame = pl.LazyFrame({"x": x, "y": y, "key": key})
    slope = pl.cov("x", "y") / pl.col("x").var()
    contenders = {
        "fastreg": frame.select(fastreg.polars.fit("x", "y", by="key").slope).collect,
        "Polars": frame.select(slope.over("key")).collect,
    }
    race(contenders, {"Polars": 3})
