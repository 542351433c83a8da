"""Defines the work that is timed, and each peer's way of doing it. Each returns its slopes."""

from collections.abc import Callable
from fractions import Fraction
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from .. import fit, fit_groups, fit_multiple, fit_rolling
from .._model.variables import Floats
from .truth import exact_slopes, on_grid

OURS = "fastreg"
FLOORS = ("x @ y", "one read of y")  # These only read the data, and give no slope.
_CHECKED = 25  # So many of a workload's fits are compared with the exact slopes.
Call = Callable[[], Any]


class Workload(NamedTuple):
    """One task, each contender's way of doing it, and the exact slopes by their flat indices."""

    title: str
    makers: dict[str, tuple[str, Callable[[Any], Call]]]  # a package, and the call given that
    truth: Callable[[], dict[int, Fraction]]

    def contenders(self, *names: str) -> dict[str, Call]:
        """Return the calls of fastreg and the named peers; by default, of all those installed."""
        installed = [
            n for n, (package, _) in self.makers.items() if find_spec(package.split(".")[0])
        ]
        chosen = (OURS, *names) if names else installed
        return {name: self.makers[name][1](import_module(self.makers[name][0])) for name in chosen}


class Score(TypedDict):
    """One contender's result."""

    name: str
    seconds: float  # for one call
    ratio: float  # to fastreg's time
    digits: float | None  # that are correct; None if it only reads the data


class Result(TypedDict):
    """The results of one workload."""

    title: str
    contenders: list[Score]


def _plain(call: Call) -> tuple[str, Callable[[Any], Call]]:
    """Return the maker of a call that needs no optional package."""
    return "numpy", lambda _: call


def _slopes(slope: Any, intercept: Any) -> Any:
    """Return the slopes, which are checked. Every contender must work out the intercepts too."""
    return slope


def _ours(fits: Any) -> Any:
    return _slopes(fits.slope, fits.intercept)


def line(n: int, noise: float = 1.0) -> tuple[Floats, Floats]:
    """Return x and y of shape (n,). x is 100 ± 1, an offset such as most real measurements have."""
    rng = np.random.default_rng(0)
    x = on_grid(100 + rng.standard_normal(n))
    return x, on_grid(2 * x + 1 + noise * rng.standard_normal(n))


def _checked_indices(count: int, first: int = 0) -> list[int]:
    """Return the indices of a few fits, evenly spaced from `first` to the last."""
    return sorted({int(k) for k in np.linspace(first, count - 1, _CHECKED)})


def one_fit(x: Floats, y: Floats) -> Workload:
    """Return the workload of a single line."""

    def by_hand() -> Any:
        x_mean, y_mean = x.mean(), y.mean()
        dx = x - x_mean
        slope = dx @ (y - y_mean) / (dx @ dx)
        return _slopes(slope, y_mean - slope * x_mean)

    def lstsq(_: Any) -> Call:
        design = np.c_[x, np.ones(len(x))]
        return lambda: np.linalg.lstsq(design, y)[0][0]

    makers = {
        OURS: _plain(lambda: fit(x, y).slope),
        "x @ y": _plain(lambda: x @ y),
        "NumPy by hand": _plain(by_hand),
        "numpy.polyfit": _plain(lambda: np.polyfit(x, y, 1)[0]),
        "numpy.linalg.lstsq": ("numpy", lstsq),
        "scipy.stats.linregress": ("scipy.stats", lambda stats: lambda: stats.linregress(x, y)[0]),
    }
    return Workload(f"One line, {len(x):,} rows", makers, lambda: {0: exact_slopes([x], y)[0]})


def axis(fits: int, rows: int = 100, order: Literal["C", "F"] = "C") -> Workload:
    """Return the workload of many lines that share x, one for each column of y."""
    x = line(rows)[0]
    noise = np.random.default_rng(1).standard_normal((rows, fits))
    y = on_grid(2 * x[:, None] + noise).copy(order)
    flat = y.ravel("K")

    def by_hand() -> Any:
        dx, mean = x - x.mean(), y.mean(axis=0)
        dy = y - mean
        slope = dx @ dy / (dx @ dx)
        np.einsum("ij,ij->j", dy, dy)  # r and the standard errors need this sum of squares.
        return _slopes(slope, mean - slope * x.mean())

    makers = {
        OURS: _plain(lambda: _ours(fit(x, y, axis=0))),
        "one read of y": _plain(lambda: flat @ flat),
        "NumPy by hand": _plain(by_hand),
        "numpy.polyfit": _plain(lambda: np.polyfit(x, y, 1)[0]),
    }
    title = f"{fits:,} series of {rows:,} rows"
    return Workload(
        title, makers, lambda: {k: exact_slopes([x], y[:, k])[0] for k in _checked_indices(fits)}
    )


def groups(x: Floats, y: Floats, by: NDArray[np.int64]) -> Workload:
    """Return the workload of a line for each key."""

    @np.errstate(all="ignore")
    def bincount() -> Any:
        n = np.bincount(by)
        x_mean, y_mean = np.bincount(by, x) / n, np.bincount(by, y) / n
        dx, dy = x - x_mean[by], y - y_mean[by]
        slope = np.bincount(by, dx * dy) / np.bincount(by, dx * dx)
        return _slopes(slope, y_mean - slope * x_mean)[n > 0]

    def with_duckdb(duckdb: Any) -> Call:
        database = duckdb.connect()
        database.register("arrays", {"x": x, "y": y, "key": by})
        database.sql("create table points as select * from arrays")
        query = (
            "select regr_slope(y, x) b, regr_intercept(y, x) from points group by key order by key"
        )
        return lambda: database.sql(query).fetchnumpy()["b"]

    def with_polars(pl: Any) -> Call:
        frame = pl.DataFrame({"x": x, "y": y, "key": by})
        parts = (pl.cov("x", "y") / pl.var("x")).alias("b"), pl.mean("x"), pl.mean("y")
        intercept = pl.col("y") - pl.col("b") * pl.col("x")
        return lambda: frame.group_by("key").agg(parts).with_columns(intercept).sort("key")["b"]

    def truth() -> dict[int, Fraction]:
        keys = np.unique(by)
        rows = {k: np.flatnonzero(by == keys[k]) for k in _checked_indices(len(keys))}
        return {k: exact_slopes([x[span]], y[span])[0] for k, span in rows.items()}

    makers = {
        OURS: _plain(lambda: _ours(fit_groups(x, y, by))),
        "numpy.bincount": _plain(bincount),
        "DuckDB": ("duckdb", with_duckdb),
        "Polars": ("polars", with_polars),
    }
    return Workload(f"Lines by group, {len(x):,} rows", makers, truth)


def random_keys(n: int, count: int) -> NDArray[np.int64]:
    """Return n keys from 0 to count − 1, in no order."""
    return np.random.default_rng(1).integers(0, count, n)


def rolling(x: Floats, y: Floats, window: int) -> Workload:
    """Return the workload of a line for each window of so many rows."""

    def with_bottleneck(bottleneck: Any) -> Call:
        def call() -> Any:
            x_mean, y_mean = bottleneck.move_mean(x, window), bottleneck.move_mean(y, window)
            slope = bottleneck.move_mean(x * y, window) - x_mean * y_mean
            slope /= bottleneck.move_var(x, window)
            return _slopes(slope, y_mean - slope * x_mean)

        return call

    def with_polars(pl: Any) -> Call:
        frame = pl.DataFrame({"x": x, "y": y})
        slope = pl.rolling_cov("x", "y", window_size=window) / pl.col("x").rolling_var(window)
        intercept = pl.col("y") - pl.col("b") * pl.col("x")
        means = pl.all().rolling_mean(window)
        return lambda: frame.select(means, b=slope).with_columns(intercept)["b"]

    def with_pandas(pd: Any) -> Call:
        series = pd.Series(x)
        xs, ys = series.rolling(window), pd.Series(y).rolling(window)
        return lambda: _slopes(slope := ys.cov(series) / xs.var(), ys.mean() - slope * xs.mean())

    def truth() -> dict[int, Fraction]:
        rows = {k: np.s_[k + 1 - window : k + 1] for k in _checked_indices(len(x), window - 1)}
        return {k: exact_slopes([x[span]], y[span])[0] for k, span in rows.items()}

    makers = {
        OURS: _plain(lambda: _ours(fit_rolling(x, y, window))),
        "bottleneck": ("bottleneck", with_bottleneck),
        "Polars": ("polars", with_polars),
        "pandas": ("pandas", with_pandas),
    }
    return Workload(f"Windows of {window:,}, {len(x):,} rows", makers, truth)


def multiple(n: int, p: int, collinearity: float = 1.0) -> Workload:
    """Return the workload of one model with n rows and p predictors.

    If `collinearity` is below 1, the second predictor is the first plus noise of that size.
    """
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p))
    if collinearity < 1:
        x[:, 1] = x[:, 0] + collinearity * x[:, 1]
    x = on_grid(100 + x)
    y = on_grid(x @ np.resize([1.0, -2, 1.5, -0.5], p) + rng.standard_normal(n))
    design = np.c_[x, np.ones(n)]
    makers = {
        OURS: _plain(lambda: fit_multiple(x, y).coef),
        "normal equations": _plain(lambda: np.linalg.solve(design.T @ design, design.T @ y)),
        "numpy.linalg.lstsq": _plain(lambda: np.linalg.lstsq(design, y)[0]),
        "scikit-learn": (
            "sklearn.linear_model",
            lambda m: lambda: m.LinearRegression().fit(x, y).coef_,
        ),
    }
    title = f"{p} predictors, {n:,} rows"
    return Workload(title, makers, lambda: dict(enumerate(exact_slopes(list(x.T), y))))


def rolling_model(n: int, p: int, window: int) -> Workload:
    """Return the workload of a model for each window, on input that is hard to sum.

    The predictors are offset by 1e6, and an outlier comes before the windows that are checked.
    """
    rng, offset = np.random.default_rng(0), 1e6
    x = offset + rng.standard_normal((p, n))
    y = on_grid(np.resize([1.0, -2, 1.5, -0.5], p) @ (x - offset) + rng.standard_normal(n))
    x[0, window // 2] = 1e12
    columns = {f"x{j}": column for j, column in enumerate(x)}

    def running_sums() -> Any:
        design = np.c_[x.T - offset, np.ones(n), y]
        sums = (design[:, :-1, None] * design[:, None, :]).cumsum(axis=0)
        sums[window:] -= sums[:-window].copy()
        # Lost digits may leave a matrix singular, which would stop them all.
        squares = sums[:, :, :-1] + 1e-20 * np.eye(p + 1)
        squares[:window] = np.eye(p + 1)
        return np.linalg.solve(squares, sums[:, :, -1:])[:, :p, 0]

    def with_polars_ols(_: Any) -> Call:
        pl = import_module("polars")
        frame = pl.DataFrame(columns | {"y": y})
        coef = pl.col("y").least_squares.rolling_ols(
            *columns, window_size=window, add_intercept=True, mode="coefficients"
        )
        return lambda: frame.select(coef).to_series().struct.unnest()[list(columns)]

    def truth() -> dict[int, Fraction]:
        rows = {k: np.s_[k + 1 - window : k + 1] for k in _checked_indices(n, 2 * window)}
        slopes = {k: exact_slopes(list(x[:, span] - offset), y[span]) for k, span in rows.items()}
        return {
            k * p + j: slope
            for k, window_slopes in slopes.items()
            for j, slope in enumerate(window_slopes)
        }

    makers = {
        OURS: _plain(lambda: fit_multiple(columns, y, window=window).coef),
        "NumPy running sums": _plain(running_sums),
        "polars-ols": ("polars_ols", with_polars_ols),
    }
    return Workload(f"Windows, {p} predictors, {n:,} hard rows", makers, truth)
