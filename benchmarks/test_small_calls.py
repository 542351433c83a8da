"""Calls on a hundred rows, whose time goes on finding out what was passed and not on the sums."""

import statistics

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.linear_model

from fastreg import Accumulator, compat, fit, fit_multiple
from fastreg.bench import workloads
from fastreg.sklearn import LinearRegression

ROWS = 100
POLYFIT, LSTSQ = "numpy.polyfit", "numpy.linalg.lstsq"
x, y = workloads.line(ROWS)


def beside_polyfit(race, call, multiple):
    contenders = workloads.one_fit(x, y).contenders(POLYFIT) | {"fastreg": call}
    race(contenders, at_most={POLYFIT: multiple})


def three_predictors():
    values = np.random.default_rng(0).standard_normal((4, ROWS))
    X = np.ascontiguousarray(values[:3].T)
    return X, X @ [1.0, -2, 1.5] + values[3]


@pytest.mark.parametrize("ours", [fit, compat.linear_regression], ids=lambda f: f.__name__)
def test_lists(race, ours):
    xs, ys = x.tolist(), y.tolist()
    contenders = {
        "fastreg": lambda: ours(xs, ys).slope,
        "statistics": lambda: statistics.linear_regression(xs, ys).slope,
    }
    race(contenders, {"statistics": 2})


def test_estimator(race):
    X, y = three_predictors()
    ours, original = LinearRegression(), sklearn.linear_model.LinearRegression()
    contenders = {
        "fastreg": lambda: ours.fit(X, y).coef_,
        "original": lambda: original.fit(X, y).coef_,
    }
    race(contenders, {"original": 2})


@pytest.mark.parametrize("library", [pd, pl], ids=lambda library: library.__name__)
def test_columns_by_name(race, library):
    frame = library.DataFrame({"x": x, "y": y})
    contenders = {
        "fastreg": lambda: fit("x", "y", data=frame).slope,
        POLYFIT: lambda: np.polyfit(frame["x"].to_numpy(), frame["y"].to_numpy(), 1)[0],
    }
    race(contenders, {POLYFIT: 1.5})


@pytest.mark.parametrize("form", ["weights", "missing values", "float32"])
def test_model(race, form):
    """`lstsq` is given its column of ones, but must scale or choose the rows itself."""
    X, y = (values.astype("f4" if form == "float32" else "f8") for values in three_predictors())
    design, weights = np.c_[X, np.ones_like(y)], x - 90
    if form == "missing values":
        y[::20] = np.nan

    def scaled():
        root = np.sqrt(weights)
        return design * root[:, None], y * root

    def complete():
        is_kept = ~np.isnan(y)
        return design[is_kept], y[is_kept]

    options, rows = {
        "weights": ({"weights": weights}, scaled),
        "missing values": ({"nan_policy": "omit"}, complete),
        "float32": ({}, lambda: (design, y)),
    }[form]
    contenders = {
        "fastreg": lambda: fit_multiple(X, y, **options).coef,
        LSTSQ: lambda: np.linalg.lstsq(*rows())[0],
    }
    race(contenders, at_most={LSTSQ: 1})


MODES = {
    "by": (y, workloads.random_keys(ROWS, 5)),
    "axis": (y[:, None] * np.arange(1, 6), 0),
    "window": (y, 20),
}


@pytest.mark.parametrize("mode", MODES)
def test_many_fits(race, mode):
    series, value = MODES[mode]
    options = {mode: value}
    beside_polyfit(race, lambda: fit(x, series, **options).slope, 2)


@pytest.mark.parametrize("errors", ["HC1", "HC3", "HAC", "cluster"])
def test_robust_errors(race, errors):
    keys = workloads.random_keys(ROWS, 20)
    options = {"cluster": keys} if errors == "cluster" else {"cov": errors}
    beside_polyfit(race, lambda: fit(x, y, **options).slope_stderr, 3)


def test_predict_of_a_line(race):
    line = fit(x, y)
    a, b = line.intercept, line.slope
    race({"fastreg": lambda: line.predict(x), "NumPy": lambda: a + b * x}, at_most={"NumPy": 2})


def test_predict_of_a_model(race):
    X, y = three_predictors()
    model = fit_multiple(X, y)
    a, b = model.intercept, model.coef
    race({"fastreg": lambda: model.predict(X), "NumPy": lambda: a + X @ b}, at_most={"NumPy": 3})


@pytest.mark.parametrize("container", [list, np.array], ids=["lists", "arrays"])
def test_update_with_one_row(race, container):
    total = Accumulator().update(x, y)
    row = container(x[:1].tolist()), container(y[:1].tolist())
    beside_polyfit(race, lambda: total.update(*row), 0.25)
