"""Work that lies beside the usual benchmarks, each against the plain case or against NumPy.

A case returns our call, the name and the call that it is compared with, and the greatest multiple
of that call's time that ours should take.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.linear_model

import fastreg.sklearn
from fastreg import fit, fit_curve, fit_formula, fit_multiple, fit_polynomial
from fastreg._base import pool

ROWS = 2_000_000
CASES = {}


def case(*variants):
    def register(function):
        for variant in variants or [()]:
            arguments = variant if isinstance(variant, tuple) else (variant,)
            name = "-".join([function.__name__, *map(str, arguments)])
            CASES[name] = partial(function, *arguments)

    return register


@cache
def table(width, rows=ROWS):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, width))
    return x, x.sum(axis=1) + rng.standard_normal(rows)


def line(rows=ROWS):
    x, y = table(1, rows)
    return x[:, 0], y


def keys(count, seed=1):
    return np.random.default_rng(seed).integers(0, count, ROWS)


def cube(rows=100):
    return np.arange(float(rows)), np.random.default_rng(0).standard_normal((rows, 100_000))


def memory_traffic(inputs, outputs):
    """Return a call that reads these arrays and fills so many new ones, on every thread."""
    size = inputs[0].size
    parts = [slice(start, start + size // 8 + 1) for start in range(0, size, size // 8 + 1)]

    def call():
        results = [np.empty(size) for _ in range(outputs)]

        def touch(part):
            for values in inputs:
                values.ravel()[part].max()
            for result in results:
                result[part] = 1.0

        pool.run(pool.CallsJob(touch, parts), None)

    return "reading and writing", call


@case("predict", "residuals")
def model(method):
    x, y = table(5)
    found = fit_multiple(x, y)
    a, b = found.intercept, found.coef
    if method == "predict":
        return lambda: found.predict(x), "NumPy", lambda: x @ b + a, 1
    return lambda: found.residuals(x, y), "NumPy", lambda: y - (x @ b + a), 1


@case("predict", "residuals")
def models_along_an_axis(method):
    x, y = table(3, 100)[0], cube()[1]
    found = fit_multiple(x, y, axis=0)
    a, b = found.intercept, np.ascontiguousarray(found.coef.T)
    if method == "predict":
        return lambda: found.predict(x), "NumPy", lambda: x @ b + a, 1
    return lambda: found.residuals(x, y), "NumPy", lambda: y - (x @ b + a), 1


@case()
def cubic():
    x, y = line()
    found = fit_polynomial(x, y, 3)
    coefficients = [*found.coef[::-1], found.intercept]
    return lambda: found.predict(x), "polyval", lambda: np.polyval(coefficients, x), 1 / 1.5


@case(
    ("confidence_band", "classical"), ("prediction_band", "classical"), ("confidence_band", "HC1")
)
def band(method, cov):
    x, y = line()
    found = fit(x, y, cov=cov)
    return lambda: getattr(found, method)(x), "predict", lambda: found.predict(x), 4


@case()
def band_of_a_model():
    x, y = table(5)
    found = fit_multiple(x, y)
    return lambda: found.confidence_band(x), "predict", lambda: found.predict(x), 4


@case("calibrate", "influence", "durbin_watson")
def of_each_row(method):
    x, y = line()
    inputs, outputs = {"calibrate": ([y], 3), "influence": ([x, y], 4)}.get(method, ([x, y], 0))
    call = getattr(fit(x, y), method)
    return lambda: call(*inputs), *memory_traffic(inputs, outputs), 3


@case("conf_int", "to_frame")
def of_each_window(method):
    x, y = line()
    found = fit(x, y, window=250)
    outputs = {"conf_int": 6, "to_frame": 17}[method]
    # Slicing gives the same fits without the fields that an earlier call has cached.
    return lambda: getattr(found[:], method)(), *memory_traffic([x] * 6, outputs), 3


@case((400, 50_000), (1000, 20_000))
def wide_model(width, rows):
    x, y = table(width, rows)

    def normal_equations():
        centred = x - x.mean(axis=0)
        return np.linalg.solve(centred.T @ centred, centred.T @ (y - y.mean()))

    return lambda: fit_multiple(x, y).coef, "NumPy", normal_equations, 1


@case()
def full_one_hot_columns():
    x, y = table(5, 500_000)
    x = np.column_stack([x, np.eye(12)[keys(12)[: len(x)]], np.eye(7)[keys(7, 2)[: len(x)]]])
    ours, theirs = fastreg.sklearn.LinearRegression(), sklearn.linear_model.LinearRegression()
    assert ours.fit(x, y).coef_ == pytest.approx(theirs.fit(x, y).coef_, abs=1e-9)
    return lambda: ours.fit(x, y), "scikit-learn", lambda: theirs.fit(x, y), 1 / 5


@case(1000, 100_000)
def float_keys(count):
    (x, y), by = line(), keys(count)
    floats = by / 10
    return lambda: fit(x, y, by=floats).slope, "integer keys", lambda: fit(x, y, by=by).slope, 3


@case(("HC1", 1000), ("HC1", 100_000), ("HC3", 10_000), ("HAC", 10_000))
def robust_errors_by_group(cov, count):
    call = partial(fit, *line(), by=keys(count))
    return lambda: call(cov=cov).slope_stderr, "the plain fit", lambda: call().slope_stderr, 3


@case(1000, 100_000)
def clustered_errors_by_group(count):
    by = keys(count)
    call, cluster = partial(fit, *line(), by=by), np.arange(len(by)) % 50
    return (
        lambda: call(cluster=cluster).slope_stderr,
        "the plain fit",
        lambda: call().slope_stderr,
        3,
    )


@case("HC1", "HAC")
def robust_errors_with_missing_values(cov):
    x, y = cube()
    y[np.random.default_rng(1).random(y.shape) < 0.05] = np.nan
    call = partial(fit, x, y, axis=0, nan_policy="omit")
    return lambda: call(cov=cov).slope_stderr, "the plain fit", lambda: call().slope_stderr, 5


@case((10_000, 1000), (1000, 50), (100_000, 20))
def two_way_clusters(firsts, seconds):
    call, first, second = partial(fit_multiple, *table(3)), keys(firsts), keys(seconds, 2)
    two_way = lambda: call(cluster=[first, second]).coef_stderr  # noqa: E731
    return two_way, "one-way", lambda: call(cluster=first).coef_stderr, 4


@case(("polars", "nulls"), ("polars", "chunks"), ("arrow", "nulls"), ("arrow", "chunks"))
def columns(library, flaw):
    x, y = line(3_000_000)
    is_null = np.random.default_rng(1).random(len(y)) < 0.01
    clean = flawed = pa.table({"x": x, "y": y})
    if flaw == "nulls":
        flawed = pa.table({"x": x, "y": pa.array(y, mask=is_null)})
    else:
        parts = zip(np.array_split(x, 10), np.array_split(y, 10), strict=True)
        flawed = pa.concat_tables(pa.table({"x": a.copy(), "y": b.copy()}) for a, b in parts)
    if library == "polars":
        clean, flawed = pl.from_arrow(clean), pl.from_arrow(flawed, rechunk=False)
    call = partial(fit, "x", "y", nan_policy="omit")
    return lambda: call(data=flawed).slope, "clean columns", lambda: call(data=clean).slope, 2


@case("exponential", "power")
def curve(kind):
    x, y = map(np.exp, line())
    logged = [y] if kind == "exponential" else [x, y]
    return lambda: fit_curve(x, y, kind).b, "np.log", lambda: [*map(np.log, logged)], 1


@case("y ~ a + b + c", "y ~ a + b + c + g", "y ~ a + b + c + C(k)")
def formula(text):
    x, y = table(3)
    codes = keys(40)
    levels = pd.Categorical.from_codes(codes, [f"level {k}" for k in range(40)])
    data = pd.DataFrame(
        dict(zip("abc", x.T.copy(), strict=True)) | {"g": levels, "k": codes, "y": y}
    )
    names = ["a", "b", "c"] + ["g"] * (text.count("+") > 2)
    plain = lambda: fit_multiple(names, "y", data=data).coef  # noqa: E731
    return lambda: fit_formula(text, data).coef, "fit_multiple", plain, 1.5


@case()
def forty_levels():
    x, y = table(3)
    levels = pd.Categorical.from_codes(keys(40), [f"level {k}" for k in range(40)])
    data = pd.DataFrame(dict(zip("abc", x.T.copy(), strict=True)) | {"g": levels, "y": y})
    absorbed = lambda: fit_multiple(["a", "b", "c"], "y", data=data, absorb="g").coef  # noqa: E731
    return lambda: fit_multiple(["a", "b", "c", "g"], "y", data=data).coef, "absorb", absorbed, 1.5


@case((100, "shuffled"), (20_000, "sorted"), (20_000, "shuffled"), (100_000, "sorted"))
def parabolas_by_group(count, order):
    (x, y), by = line(), keys(count)
    by, both = np.sort(by) if order == "sorted" else by, {"a": x, "b": x * x}
    two = lambda: fit_multiple(both, y, by=by).coef  # noqa: E731
    return lambda: fit_polynomial(x, y, 2, by=by).coef, "two predictors", two, 2


@case()
def cube_by_month():
    x, y = cube(120)
    by_month = lambda: fit(x, y, by=np.arange(120) % 12, axis=0).slope  # noqa: E731
    return by_month, "along its axis", lambda: fit(x, y, axis=0).slope, 8


@case("slope", "coef")
def only(field):
    call = partial(fit, *line(10_000_000)) if field == "slope" else partial(fit_multiple, *table(3))
    everything = lambda: getattr(call(window=250), field)  # noqa: E731
    return lambda: getattr(call(window=250, only=field), field), "storing all", everything, 1 / 2


@pytest.mark.parametrize("name", CASES)
def test_cliff(race, name):
    ours, peer, theirs, most = CASES[name]()
    race({"fastreg": ours, peer: theirs}, at_most={peer: round(most, 2)})
