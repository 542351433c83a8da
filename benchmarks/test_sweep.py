"""Looks for the next cliff, by timing every combination of features against its plain case.

The plain case has the same mode and size, with classical errors and NumPy's arrays. Its model is a
line for a curve, and otherwise a multiple regression with as many predictors.
"""

import time
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from fastreg import fit, fit_curve, fit_formula, fit_multiple, fit_polynomial
from fastreg.bench.timing import duration

SIZES = {"small": 200, "large": 400_000}
SERIES = [f"y{k}" for k in range(20)]

# Each has its call and its plain model.
MODELS = {
    "line": (partial(fit, "x"), "line"),
    "curve": (lambda y, **keywords: fit_curve("x", y, "exponential", **keywords), "line"),
    "multiple": (partial(fit_multiple, ["x", "z"]), "multiple"),
    "parabola": (lambda y, **keywords: fit_polynomial("x", y, 2, **keywords), "multiple"),
    "categorical": (partial(fit_multiple, ["x", "level"]), "multiple"),
    "formula": (lambda y, **keywords: fit_formula(f"{y} ~ x + z", **keywords), "multiple"),
}
MODES = {
    "one fit": {},
    "axis": {"axis": 0},
    "groups": {"by": "key"},
    "text groups": {"by": "name"},
    "absorb": {"absorb": "key"},
    "window": {"window": 50},
    "keyed window": {"window": 10, "by": "key"},
    "half-life": {"halflife": 20},
}
PLAIN_MODES = {"text groups": "groups"}
ERRORS = {
    "classical": {},
    "sigma": {"sigma": "sigma"},
    "HC1": {"cov": "HC1"},
    "HC3": {"cov": "HC3"},
    "HAC": {"cov": "HAC"},
    "cluster": {"cluster": "firm"},
}


def in_chunks(columns):
    table = pa.table(columns)
    return pa.Table.from_batches(table.to_batches(len(table) // 4))


CONTAINERS = {
    "NumPy": dict,
    "masked": lambda columns: {name: np.ma.array(own, mask=False) for name, own in columns.items()},
    "pandas": pd.DataFrame,
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "Polars": pl.DataFrame,
    "chunked Arrow": in_chunks,
    "xarray": lambda columns: xr.Dataset({name: ("row", own) for name, own in columns.items()}),
}


@cache
def table(container, rows, has_series):
    """Along an axis, the rows are shared among the series, so that there are as many values."""
    rng, rows = np.random.default_rng(0), max(rows // len(SERIES), 200) if has_series else rows
    x, z, sigma = rng.uniform(1, 2, (3, rows))
    key, firm = rng.integers(0, rows // 50, rows), rng.integers(0, 20, rows)
    columns = {"x": x, "z": z, "sigma": sigma, "key": key, "firm": firm}
    columns |= {"name": np.char.add("key ", key.astype(str)), "level": np.where(z < 1.5, "a", "b")}
    columns |= {name: x + z + rng.uniform(0, 2, rows) for name in (SERIES if has_series else "y")}
    return CONTAINERS[container](columns)


def call_for(rows, model, mode, errors, container):
    is_axis = mode == "axis"
    keywords = MODES[mode] | ERRORS[errors] | {"data": table(container, rows, is_axis)}
    return partial(MODELS[model][0], SERIES if is_axis else "y", **keywords)


def exists(model, mode, errors):
    """Return whether the library offers this combination."""
    if mode == "absorb":
        return model in ("multiple", "categorical", "formula")
    if "window" in mode or mode == "half-life":
        return errors == "classical" or (errors == "sigma" and mode != "half-life")
    return (model, mode) != ("formula", "axis")


def ratio(call, plain):
    """Return the least time of each of two calls, which take turns."""
    times = [[], []]
    for _ in range(3):
        for own, function in zip(times, (call, plain), strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return min(times[0]) / min(times[1]), min(times[0])


def sweep(rows):
    """Return the ratio, the time and the features of every combination, the worst first."""
    found = []
    for model, mode, errors, container in product(MODELS, MODES, ERRORS, CONTAINERS):
        if exists(model, mode, errors):
            plain = MODELS[model][1], PLAIN_MODES.get(mode, mode), "classical", "NumPy"
            calls = call_for(rows, model, mode, errors, container), call_for(rows, *plain)
            found.append((*ratio(*calls), (model, mode, errors, container)))
    return sorted(found, reverse=True)


@pytest.mark.parametrize("size", SIZES)
def test_the_ten_worst(report, size):
    """A model, a mode and a kind of error are listed once, with their slowest container."""
    worst = {}
    for found in sweep(SIZES[size]):
        worst.setdefault(found[-1][:-1], found)
    for multiple, seconds, features in list(worst.values())[:10]:
        report(f"{multiple:6.1f} × its plain case {duration(seconds):>10}  {', '.join(features)}")
