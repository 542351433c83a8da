"""Single calls, which `calls.txt` lists, and every keyword with values that it does not take."""

import datetime
import inspect
import itertools
import pickle
from decimal import Decimal
from fractions import Fraction
from functools import cache, partial
from pathlib import Path

import astropy.units as u
import cftime
import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pyarrow.dataset
import xarray as xr
from matplotlib.figure import Figure

import fastreg
import fastreg.compat

from . import samples
from .questions import RESULTS, again, in_brief, public_names
from .small import T, X, Y, g, w, x, y


def drawn(method, *arguments, **keywords):
    """What a plot holds: its lines, its points and bands, and its text."""
    figure = Figure()
    if method.__name__ == "plot_diagnostics":
        keywords["axes"] = figure.subplots(2, 2)
    else:
        keywords["ax"] = figure.subplots()
    method(*arguments, **keywords)
    return [
        (
            [line.get_xydata() for line in ax.lines],
            [
                (np.asarray(c.get_offsets()), [p.vertices for p in c.get_paths()])
                for c in ax.collections
            ],
            [text.get_text() for text in ax.get_legend().texts] if ax.get_legend() else None,
            (ax.get_title(), ax.get_xlabel(), ax.get_ylabel()),
        )
        for ax in figure.axes
    ]


def file(text, name="text.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def at(values, where, value):
    changed = values.copy()
    changed[where] = value
    return changed


@cache
def vocabulary():
    """The names that the lines of `calls.txt` may use."""
    frame = pd.DataFrame(T)
    coords = {"time": T["t"][:20], "lat": [10, 20, 30], "lon": [0.5, 1.5]}
    values = np.column_stack([X, Y])[:20].reshape(20, 3, 2)
    cube = xr.DataArray(values, coords, name="heat", attrs={"units": "K"})
    return {
        **{name: getattr(fastreg, name) for name in fastreg.__all__},
        **{one.__name__: one for one in (duckdb, cftime, datetime, pickle)},
        **{one.__name__: one for one in (Decimal, Fraction, again, at, drawn, file)},
        **{"np": np, "pd": pd, "pl": pl, "pa": pa, "xr": xr, "da": da, "dd": dd, "u": u},
        **T,
        **{"T": T, "X": X, "Y": Y, "nan": np.nan, "inf": np.inf, "Q": samples.registry().Quantity},
        **{
            "df": frame,
            "cube": cube,
            "lazy": cube.chunk(lat=2),
            "ddf": dd.from_pandas(frame[["x", "x2", "y", "w", "g"]], 2),
        },
        "line": fastreg.fit(x, y),
        "named": fastreg.fit("x", "y", data=frame),
        "weighted": fastreg.fit("x", "y", weights="w", data=frame),
        "groups": fastreg.fit("x", "y", by="word", data=frame),
        "series": fastreg.fit("x", ["y", "y2", "y3"], axis=0, data=frame),
        "windows": fastreg.fit("x", "y", window="9D", on="t", by="g", data=frame),
        "trend": fastreg.fit(T["t"], y),
        "model": fastreg.fit_multiple(["x", "x2", "level"], "y", data=frame),
        "within": fastreg.fit_multiple(["x", "x2"], "y", absorb="word", data=frame),
        "cubic": fastreg.fit_polynomial(x, y, 3),
        "curve": fastreg.fit_curve(x, y, "power"),
        "trends": fastreg.fit(cube.time, cube, axis="time", per="year"),
    }


def evaluate(source, sheet):
    # The line is compiled under this file's name, so that a warning's caller is recognised.
    code = compile(source, __file__, "eval")
    sheet.note("call", partial(eval, code, dict(vocabulary())), in_brief)


def listed():
    for line in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            heading = line.strip("[]")
        elif line and not line.startswith("#"):
            yield f"{heading}/{line}", partial(evaluate, line)


FITS = {
    "fit": partial(fastreg.fit, x, y),
    "fit on lists": partial(fastreg.fit, x.tolist(), y.tolist()),
    "fit on a frame": partial(fastreg.fit, "x", "y", data=pd.DataFrame(T)),
    "fit with HAC": partial(fastreg.fit, x, y, cov="HAC"),
    "fit by group": partial(fastreg.fit, x, y, by=g),
    "fit along an axis": partial(fastreg.fit, x, Y, axis=0),
    "fit in windows": partial(fastreg.fit, x, y, window=10),
    "fit_multiple": partial(fastreg.fit_multiple, X, y),
    "fit_multiple with weights": partial(fastreg.fit_multiple, X, y, weights=w),
    "fit_polynomial": partial(fastreg.fit_polynomial, x, y, degree=2),
    "Accumulator": fastreg.Accumulator,
}
ODD = {
    "intercept": [0, 1, None, "no", np.False_],
    "nan_policy": ["drop", None, "Omit", np.str_("omit")],
    "per": ["day", "days", 1],
    "workers": [0, -1, -2, 1.0, True, "2", np.int64(2), 2**70],
    "progress": [None, 0],
    "cov": ["hc1", "robust", None, np.str_("HC1"), ["HC1"]],
    "lags": [0, -1, 2.0, True, 99, 100, np.int8(3), 2**70],
    "axis": [0, -1, 1, 2, -3, 0.0, True, "row", (0,), np.int64(0)],
    "window": [0, 1, 2, -3, 100, 101, 2**70, 5.0, True, "5", "3D", "1 month", np.int64(5), np.inf],
    "min_periods": [0, 1, 3, 11, -1, 2.5, True],
    "halflife": [0, -1, np.nan, np.inf, True, "2D", 1e-3],
    "by": [3, "nothing", [], g[1:], [g, g[1:]], {}],
    "cluster": [3, [g], [g, g, g], g[1:], np.zeros(100, int), np.arange(100)],
    "sigma": [0, -1.0, 1, True, np.nan, 1e-200, "wide"],
    "weights": [2, 2.0, 0, "heavy", len],
    "data": [3, {}],
    "unknown": [1],
}
TOGETHER = {
    "axis": 0, "by": g, "window": 10, "halflife": 5, "on": T["depth"], "min_periods": 5,
    "weights": w, "cov": "HC1", "lags": 2, "cluster": T["firm"], "sigma": 0.5, "per": "day",
    "absorb": g,
}  # fmt: skip


def odd_values(call, keyword, sheet):
    for k, value in enumerate(ODD[keyword]):
        sheet.note(f"{k}: {value!r:.20}", partial(call, **{keyword: value}))


def pairs(call, sheet):
    for pair in itertools.combinations(TOGETHER, 2):
        sheet.note(" and ".join(pair), partial(call, **{name: TOGETHER[name] for name in pair}))


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [str(one.replace(annotation=one.empty)) for one in found]


def signatures(sheet):
    for module in (fastreg, fastreg.compat):
        sheet.note(module.__name__, partial(sorted, module.__all__))
        for name in module.__all__:
            if inspect.isroutine(member := getattr(module, name)):
                sheet.note(name, partial(parameters, member))
    for cls in (*RESULTS, fastreg.Accumulator):
        sheet.note(cls.__name__, partial(public_names, cls), repr)
        for name in public_names(cls):
            if callable(member := getattr(cls, name)):
                sheet.note(f"{cls.__name__}.{name}", partial(parameters, member))
    sheet.note("Status", partial(list, fastreg.Status))


def cases():
    yield "api/signatures", signatures
    for name, call in FITS.items():
        for keyword in ODD:
            yield f"keywords/{name}/{keyword}", partial(odd_values, call, keyword)
    for name in ("fit", "fit on a frame", "fit_multiple", "fit_polynomial"):
        yield f"keywords/{name}/pairs", partial(pairs, FITS[name])
    yield from listed()
