import bottleneck
import duckdb
import numbagg
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastreg import fit, fit_groups, fit_rolling

N = 10_000_000


@pytest.fixture(scope="module")
def xy():
    x, noise = np.random.default_rng(0).normal(size=(2, N))
    return x, 2 * x + 1 + noise


def read(fits):
    return fits.slope, fits.intercept


@pytest.mark.parametrize("order", "CF")
def test_axis(race, xy, order):
    x, y = xy[0][:100], xy[1].reshape(100, -1).copy(order)

    def by_hand():
        dx, mean = x - x.mean(), y.mean(axis=0)
        dy = y - mean
        slope = dx @ dy / (dx @ dx)
        return slope, mean - slope * x.mean(), np.einsum("ij,ij->j", dy, dy)

    flat = y.ravel("K")
    contenders = {
        "fastreg": lambda: read(fit(x, y, axis=0)),
        "NumPy by hand": by_hand,
        "numpy.polyfit": lambda: np.polyfit(x, y, 1),
        "one read of y": lambda: flat @ flat,
    }
    race(contenders, {"NumPy by hand": 3, "numpy.polyfit": 20}, {"one read of y": 2.5})


@pytest.mark.parametrize("kind", ["100000", "1000", "1000000", "sorted", "sparse", "straight"])
def test_groups(race, xy, kind):
    x, y = (xy[0], 2 * xy[0] + 1) if kind == "straight" else xy
    by = np.random.default_rng(1).integers(0, int(kind) if kind.isdigit() else 100_000, N)
    by = np.sort(by) if kind == "sorted" else by * 1_000_003 if kind == "sparse" else by
    frame, database = pl.DataFrame({"x": x, "y": y, "by": by}), duckdb.connect()
    database.from_arrow(pa.table({"x": x, "y": y, "key": by})).create("points")
    query = "select key, regr_slope(y, x), regr_intercept(y, x) from points group by key"

    @np.errstate(all="ignore")
    def bincount():
        n = np.bincount(by)
        x_mean, y_mean = np.bincount(by, x) / n, np.bincount(by, y) / n
        dx, dy = x - x_mean[by], y - y_mean[by]
        slope = np.bincount(by, dx * dy) / np.bincount(by, dx * dx)
        return slope, y_mean - slope * x_mean

    def polars():
        slope = (pl.cov("x", "y") / pl.var("x")).alias("slope")
        lines = frame.group_by("by").agg(slope, pl.mean("x"), pl.mean("y"))
        return lines.with_columns(intercept=pl.col("y") - pl.col("slope") * pl.col("x"))

    contenders = {
        "fastreg": lambda: read(fit_groups(x, y, by)),
        "np.bincount": bincount,
        "DuckDB": lambda: database.sql(query).fetchnumpy(),
        "Polars": polars,
    }
    if kind == "sparse":
        del contenders["np.bincount"]
    race(contenders, {"np.bincount": 3.5, "DuckDB": 10, "Polars": 10} if kind == "100000" else {})


@pytest.mark.parametrize("straight", [False, True], ids=["noisy", "straight"])
@pytest.mark.parametrize("window", [250, 20, 10_000])
def test_rolling(race, xy, window, straight):
    x, y = (xy[0], 2 * xy[0] + 1) if straight else xy
    frame, xs, ys = pl.DataFrame({"x": x, "y": y}), pd.Series(x), pd.Series(y)

    def with_bottleneck():
        x_mean, y_mean = bottleneck.move_mean(x, window), bottleneck.move_mean(y, window)
        slope = bottleneck.move_mean(x * y, window) - x_mean * y_mean
        slope /= bottleneck.move_var(x, window)
        return slope, y_mean - slope * x_mean

    def with_numbagg():
        slope = numbagg.move_cov(x, y, window=window) / numbagg.move_var(x, window=window)
        x_mean, y_mean = (numbagg.move_mean(values, window=window) for values in (x, y))
        return slope, y_mean - slope * x_mean

    def polars():
        slope = pl.rolling_cov("x", "y", window_size=window) / pl.col("x").rolling_var(window)
        lines = frame.select(pl.all().rolling_mean(window), slope=slope)
        return lines.select("slope", intercept=pl.col("y") - pl.col("slope") * pl.col("x"))

    def pandas():
        slope = ys.rolling(window).cov(xs) / xs.rolling(window).var()
        return slope, ys.rolling(window).mean() - slope * xs.rolling(window).mean()

    contenders = {"fastreg": lambda: read(fit_rolling(x, y, window)), "bottleneck": with_bottleneck}
    targets = {}
    if window == 250 and not straight:
        contenders |= {"numbagg": with_numbagg, "Polars": polars, "pandas": pandas}
        targets = {"bottleneck": 2.5, "numbagg": 2.5, "Polars": 8, "pandas": 8}
    race(contenders, targets)
