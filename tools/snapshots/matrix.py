"""A sample of models × modes × errors × options × flaws × containers."""

import datetime
import random
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import fastreg

from . import samples
from .questions import Rows, examine


class Named(tuple):
    """Stands for some of the sample's columns: one alone, or a list of several."""


def named(*names):
    return Named(names)


def inverse_square(x):
    return 1 / x**2


def noise_at(x):
    return 0.1 + 0.05 * abs(x)


X = named("x")
ROOT = fastreg.Transforms(x=np.sqrt, y=np.log, y_inverse=np.exp)

# Each model is its function, its predictors, and the arguments that follow y.
MODELS = {
    "line": (fastreg.fit, X),
    "multiple": (fastreg.fit_multiple, named("x", "x2", "x3")),
    "matrix": (fastreg.fit_multiple, named("x", "x2")),
    "one predictor": (fastreg.fit_multiple, X),
    "levels": (fastreg.fit_multiple, named("x", "level")),
    "quadratic": (fastreg.fit_polynomial, X, 2),
    "quartic": (fastreg.fit_polynomial, X, 4),
    "exponential": (fastreg.fit_curve, X, "exponential"),
    "power": (fastreg.fit_curve, X, "power"),
    "logarithmic": (fastreg.fit_curve, X, "logarithmic"),
    "reciprocal": (fastreg.fit_curve, X, "reciprocal"),
    "transforms": (fastreg.fit_curve, X, ROOT),
}
FORMULAS = {
    "y ~ x + x2": named("x", "x2"),
    "y ~ np.log(x) + C(level)": named("x", "level"),
    "y ~ x * x2 + I(x**2) - 1": named("x", "x2"),
    "np.log(y) ~ x:level + lag(x2, 1)": named("x", "x2", "level"),
    "y ~ poly(x, 2) + center(x2)": named("x", "x2"),
}
Y = named("y", "y2", "y3")
ONE = {"one": {}}
GROUPS = {
    **{f"by {key}": {"by": named(key)} for key in ("g", "run", "word", "half", "flag", "day")},
    "by two keys": {"by": named("word", "flag")},
    "by two integers": {"by": named("g", "run")},
    "by g, several y": {"by": named("g"), "y": Y},
}
AXES = {"axis": {"axis": 0, "y": Y}}
WINDOWS = {
    "window": {"window": 20},
    "short window": {"window": 9, "min_periods": 6},
    "expanding": {"window": "expanding"},
    "span of time": {"window": "15D", "on": named("t")},
    "timedelta": {"window": datetime.timedelta(days=20), "on": named("t"), "min_periods": 8},
    "span of numbers": {"window": 45.5, "on": named("depth")},
    "window by g": {"window": 10, "by": named("g")},
    "span by word": {"window": "40D", "on": named("t"), "by": named("word")},
    "window, several y": {"window": 15, "y": Y},
    "halflife": {"halflife": 12},
    "halflife of time": {"halflife": "5D", "on": named("t")},
    "halflife by run": {"halflife": 6.5, "by": named("run")},
}
MODES = ONE | GROUPS | AXES | WINDOWS
WEIGHTS = {
    "classical": {},
    "weights": {"weights": named("w")},
    "weight function": {"weights": inverse_square},
    "sigma": {"sigma": named("s")},
    "one sigma": {"sigma": 0.4},
    "sigma function": {"sigma": noise_at},
}
ROBUST = {
    **{cov: {"cov": cov} for cov in ("HC0", "HC1", "HC2", "HC3", "HAC")},
    "HAC of 2 lags": {"cov": "HAC", "lags": 2},
    "weighted HC3": {"cov": "HC3", "weights": named("w")},
    "weighted HAC": {"cov": "HAC", "weights": named("w")},
    "cluster": {"cluster": named("firm")},
    "cluster of text": {"cluster": named("word")},
    "weighted cluster": {"cluster": named("firm"), "weights": named("w")},
    "two-way": {"cluster": named("firm", "year")},
}
ERRORS = WEIGHTS | ROBUST
FLAWS = {"clean": lambda table: None} | samples.GAPS | samples.TIMES | samples.FLAWS
COLUMNS = samples.COLUMNS | samples.LAZY_COLUMNS
TABLES = samples.TABLES | samples.STREAMS | samples.SLOW_STREAMS
# Several columns of these containers are passed as this kind of table.
TOGETHER = {"pandas": pd.DataFrame, "polars": samples.pl.DataFrame, "xarray": samples.xr.Dataset}


class Choice(NamedTuple):
    model: str
    mode: str
    errors: str
    flaw: str
    container: str
    options: dict
    n: int = 100

    def __str__(self):
        options = ",".join(
            f"{k}={v[0] if type(v) is Named else v}" for k, v in self.options.items()
        )
        return "/".join([*self[:5], options, str(self.n)])


def plain(table, names, stacked):
    if len(names) == 1:
        return table[names[0]]
    chosen = {name: table[name] for name in names}
    alike = len({column.dtype for column in chosen.values()}) == 1
    return np.column_stack(list(chosen.values())) if stacked and alike else chosen


def held(table, names, container, stacked):
    """The columns in their container. With `stacked`, several become a matrix if they can."""
    hold = COLUMNS[container]
    if len(names) == 1:
        return hold(names[0], table[names[0]])
    apart = {name: hold(name, table[name]) for name in names}
    if stacked and (together := TOGETHER.get(container.split()[0])):
        return together(apart)
    matrix = plain(table, names, stacked)
    if type(matrix) is dict or not (
        type(apart[names[0]]) in (np.ndarray, list) or container == "dask array"
    ):
        return apart
    return hold("", matrix)


def fit_and_examine(choice, share, field_share, sheet):
    function, predictors, *rest = MODELS.get(choice.model) or (None, FORMULAS[choice.model])
    keywords = (
        {"x": predictors, "y": named("y")}
        | MODES[choice.mode]
        | ERRORS[choice.errors]
        | choice.options
    )
    wanted = {role: names for role, names in keywords.items() if type(names) is Named}
    needed = dict.fromkeys([name for names in wanted.values() for name in names] + ["x2"])
    table = samples.columns(choice.n, sheet.dice("seed").randrange(8) * (choice.n < 1000), needed)
    FLAWS[choice.flaw](table)
    stacked = {"x": choice.model == "matrix", "y": True}
    bare = {role: plain(table, names, stacked.get(role)) for role, names in wanted.items()}
    frame, sheet.is_unordered = None, "dask" in choice.container
    if choice.container in TABLES:
        given = bare
        keywords |= {role: list(names) if names[1:] else names[0] for role, names in wanted.items()}
        keywords["data"] = TABLES[choice.container](table)
        has_rows = choice.container in samples.TABLES or choice.container == "dask frame"
        frame = keywords["data"] if has_rows else pd.DataFrame(table)
    else:
        given = {
            role: held(table, names, choice.container, stacked.get(role))
            for role, names in wanted.items()
        }
        keywords |= given
    x, y = keywords.pop("x"), keywords.pop("y")
    if function is None:
        call = partial(fastreg.fit_formula, choice.model, **keywords)
    else:
        call = partial(function, x, y, *rest, **keywords)
    weighting = {role: given[role] for role in ("weights", "sigma") if role in given}
    absorb = {"absorb": given["absorb"]} if "absorb" in given else {}
    rows = Rows(
        given["x"], given["y"], bare["x"], bare["y"], frame, given.get("by"), weighting, absorb
    )
    examine(sheet, call, rows, share, field_share)


def draw(dice, containers, models=MODELS, modes=None, errors=None, sizes=(100,), flawed=0.55):
    """One choice, which is mostly valid. Those that are not pin the messages of refusals."""

    def pick(names):
        return dice.choice(list(names))

    def often(chance):
        return dice.random() < chance

    container = pick(containers)
    model = "line" if models is MODELS and often(0.25) else pick(models)
    is_streamed = container in TABLES and container not in samples.TABLES
    mode = pick(
        modes
        or pick(
            [ONE, ONE, ONE, GROUPS, GROUPS, AXES] + [WINDOWS] * (not is_streamed or often(0.3)) * 2
        )
    )
    is_multiple = model in FORMULAS or MODELS[model][0] is fastreg.fit_multiple
    if errors is None:
        errors = pick(
            [["classical"], WEIGHTS, WEIGHTS if mode in WINDOWS and often(0.9) else ROBUST]
        )
    error = pick(errors)
    if "function" in error and is_multiple and often(0.9):
        error = "weights"
    if "function" in error and "dask" in container:
        error = "one sigma"  # A result saves a probe of the function from whichever part ran first.
    flaw = (
        pick(pick([samples.GAPS, samples.TIMES, samples.FLAWS, samples.FLAWS]))
        if often(flawed)
        else "clean"
    )
    if container in ("calendar", "pandas zoned", "pandas frame zoned") and often(0.7):
        flaw = pick(samples.TIMES)
    if flaw in samples.TIMES and "function" in error and often(0.8):
        error = "sigma"
    options = {}
    if often(0.85 if flaw in samples.GAPS else 0.1):
        options["nan_policy"] = pick(["omit", "omit", "propagate"])
    if often(0.6 if flaw in samples.TIMES else 0.005):
        options["per"] = pick(["second", "hour", "week", "month", "year"])
    if often(0.15):
        options["intercept"] = False
    if often(0.1):
        options["workers"] = pick([1, 2, -1])
    if is_multiple and often(0.3 if mode == "one" else 0.01):
        options["absorb"] = named(pick(["g", "word", "firm"]))
    return Choice(model, mode, error, flaw, container, options, pick(sizes))


def large():
    """Each of these is large enough for threads."""
    for model, mode, errors, flaw, container, options in [
        ("line", "one", "classical", "clean", "array", {}),
        ("line", "one", "weights", "NaN in y", "pandas frame", {"nan_policy": "omit"}),
        ("line", "one", "sigma", "float32", "strided", {}),
        ("line", "one", "HC3", "offset", "polars frame", {}),
        ("line", "one", "HAC", "dates", "array", {}),
        ("line", "one", "two-way", "clean", "array", {}),
        ("line", "by g", "classical", "nearly exact", "array", {}),
        ("line", "by word", "cluster", "clean", "arrow table", {}),
        ("line", "axis", "classical", "clean", "array", {}),
        ("line", "window", "classical", "clean", "array", {}),
        ("line", "window by g", "weights", "clean", "array", {}),
        ("line", "halflife of time", "classical", "clean", "array", {}),
        ("line", "by g", "classical", "clean", "iterator", {}),
        ("multiple", "one", "weights", "NaN all over", "array", {"nan_policy": "omit"}),
        ("matrix", "one", "HC1", "nearly collinear", "array", {}),
        ("multiple", "one", "cluster", "clean", "dict", {"absorb": named("g")}),
        ("matrix", "by g", "HAC", "clean", "array", {}),
        ("multiple", "by run", "classical", "float32", "array", {}),
        ("matrix", "axis", "classical", "clean", "array", {}),
        ("quartic", "one", "classical", "offset", "array", {}),
        ("power", "one", "weights", "clean", "array", {}),
    ]:
        for workers in (1, 2):
            yield Choice(
                model, mode, errors, flaw, container, options | {"workers": workers}, 300_000
            )


ODD_SIZES = (100, 100, 100, 97, 33, 257, 700)
SHORT_WAYS = ("array", "array", "array", "list", "pandas", "pandas frame", "polars frame", "dict")
SHORT_MODELS = ("line", "line", "matrix", "multiple")

# Each family has a number of cases, the share of the questions to put, and what to draw from.
FAMILIES = {
    "columns": (650, 0.13, {"containers": samples.COLUMNS, "sizes": ODD_SIZES}),
    "tables": (400, 0.11, {"containers": samples.TABLES, "sizes": ODD_SIZES}),
    "common": (450, 0.08, {"containers": SHORT_WAYS, "models": SHORT_MODELS, "flawed": 0.7}),
    "robust": (
        200,
        0.04,
        {"containers": SHORT_WAYS, "models": SHORT_MODELS, "modes": ONE, "errors": ROBUST},
    ),
    "streams": (130, 0.06, {"containers": samples.STREAMS}),
    "slow streams": (45, 0.04, {"containers": samples.SLOW_STREAMS, "flawed": 0.4}),
    "dask": (50, 0.06, {"containers": samples.LAZY_COLUMNS, "flawed": 0.4}),
    "formulas": (
        50,
        0.06,
        {"containers": [*samples.TABLES, "parquet"], "models": FORMULAS, "flawed": 0.4},
    ),
}


def cases():
    for family, (count, share, among) in FAMILIES.items():
        for k in range(count):
            choice = draw(random.Random(f"{family} {k}"), **among)
            yield f"{family}/{choice}", partial(fit_and_examine, choice, share, 1)
    for choice in large():
        is_windowed = choice.mode in WINDOWS
        yield (
            f"large/{choice}",
            partial(
                fit_and_examine, choice, 0 if is_windowed else 0.03, 0.15 if is_windowed else 1
            ),
        )
