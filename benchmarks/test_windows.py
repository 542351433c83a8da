"""Each contender takes the same frame or Series, and works out only the slopes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastreg import fit, fit_multiple, fit_polynomial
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


def test_irregular_times(race):
    seconds = np.random.default_rng(1).exponential(600, 5_000_000).cumsum()
    times = pd.DatetimeIndex((1e6 * seconds).astype("M8[us]"))
    x, y = (pd.Series(values, times) for values in workloads.line(len(times)))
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
