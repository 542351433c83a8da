"""Reads every field of a result, and puts a sample of questions to its methods."""

import copy
import json
import pickle
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd
import polars as pl
import xarray as xr

import fastreg

from .describing import describe, digest, kind, register, saved

RESULTS = (fastreg.LineFit, fastreg.ModelFit, fastreg.CurveFit, fastreg.Line)


class Rows(NamedTuple):
    """The rows of a fit, as they were passed and as plain arrays."""

    x: Any
    y: Any
    plain_x: Any
    plain_y: Any
    table: Any = None
    by: Any = None
    weighting: dict = {}  # noqa: RUF012
    absorb: dict = {}  # noqa: RUF012


@register(*RESULTS)
def _result(value):
    """A result that a method returned is known by its text and by its saved state."""
    return f"{value!r} {describe(saved(value))}"


@register(fastreg.Report)
def _report(value):
    markup = value.to_markdown(), value.to_latex(), value._repr_html_()
    return f"Report({value}) {describe(markup)}"


@register(fastreg.Accumulator)
def _accumulator(value):
    return f"{value!r} {value.n!r} {json.dumps(value.to_dict())}"


@cache
def public_names(cls):
    return [name for name in dir(cls) if not name.startswith("_")]


@cache
def fields(cls):
    return [name for name in public_names(cls) if not callable(getattr(cls, name))]


def again(value):
    return pickle.loads(pickle.dumps(value))


def one(values):
    """The fourth row, as Python's numbers unless it is a time."""
    if isinstance(values, dict):
        return {name: one(column) for name, column in values.items()}
    return values[3] if values.dtype.kind in "mMO" else values[3].tolist()


def each(change, values):
    if isinstance(values, dict):
        return {name: change(column) for name, column in values.items()}
    return change(values)


def in_pandas(values):
    return pd.Series(values) if getattr(values, "ndim", 2) == 1 else pd.DataFrame(values)


def in_polars(values):
    return pl.Series(values) if getattr(values, "ndim", 2) == 1 else pl.DataFrame(values)


def in_xarray(values):
    return each(lambda column: xr.DataArray(column, dims=["row", "term"][: column.ndim]), values)


def in_full(table):
    return table, table.to_markdown(), table.to_latex(), table._repr_html_(), repr(table)


def last_name(fit):
    return getattr(fit, "names", ["slope"])[-1]


def wald(fit, **values):
    if isinstance(fit, fastreg.ModelFit):
        return fit.test({last_name(fit) if k == "slope" else k: v for k, v in values.items()})
    return fit.test(**values)


def first(fit):
    return fit[(-1,) * len(fit.shape)]


# Each question is a function of the fit and its rows.
ANY = {
    "str": lambda f, r: str(f),
    "summary": lambda f, r: f.summary(),
    "summary(0.8)": lambda f, r: f.summary(0.8),
    "to_dict": lambda f, r: f.to_dict(),
    "to_frame": lambda f, r: f.to_frame(),
    "to_frame(polars)": lambda f, r: f.to_frame("polars"),
    "to_frame(pyarrow)": lambda f, r: f.to_frame("pyarrow"),
    "to_xarray": lambda f, r: f.to_xarray(),
    "conf_int": lambda f, r: f.conf_int(),
    "conf_int(0.8)": lambda f, r: f.conf_int(0.8),
    "compute": lambda f, r: f.compute(),
    "compare": lambda f, r: fastreg.compare(f if f.shape else [f, f]),
    "pickled": lambda f, r: again(f),
    "pickled.to_dict": lambda f, r: again(f).to_dict(),
    "pickled.predict": lambda f, r: again(f).predict(r.plain_x, **r.absorb),
    "deepcopy": lambda f, r: copy.deepcopy(f),
    "bool": lambda f, r: bool(f),
    "len": lambda f, r: len(f),
    "predict(x)": lambda f, r: f.predict(r.x, **r.absorb),
    "predict(array)": lambda f, r: f.predict(r.plain_x, **r.absorb),
    "predict(one)": lambda f, r: f.predict(one(r.plain_x)),
    "predict(list)": lambda f, r: f.predict(each(lambda c: c[:7].tolist(), r.plain_x)),
    "predict(column)": lambda f, r: f.predict(each(lambda c: c[:3, None], r.plain_x)),
    "predict(pandas)": lambda f, r: f.predict(in_pandas(r.plain_x), **r.absorb),
    "predict(polars)": lambda f, r: f.predict(in_polars(r.plain_x), **r.absorb),
    "predict(xarray)": lambda f, r: f.predict(in_xarray(r.plain_x)),
    "residuals(x, y)": lambda f, r: f.residuals(r.x, r.y, **r.absorb),
    "residuals(arrays)": lambda f, r: f.residuals(r.plain_x, r.plain_y, **r.absorb),
    "residuals(one)": lambda f, r: f.residuals(one(r.plain_x), one(r.plain_y)),
    "confidence_band(x)": lambda f, r: f.confidence_band(r.x, **r.absorb),
    "confidence_band(one)": lambda f, r: f.confidence_band(one(r.plain_x), 0.9),
    "prediction_band(x)": lambda f, r: f.prediction_band(r.x, 0.9, **r.weighting, **r.absorb),
    "prediction_band(one)": lambda f, r: f.prediction_band(one(r.plain_x)),
    "prediction_band(weights)": lambda f, r: f.prediction_band(one(r.plain_x), weights=2),
    "prediction_band(sigma)": lambda f, r: f.prediction_band(r.plain_x, sigma=0.5),
    "extrapolates(x)": lambda f, r: f.extrapolates(r.x),
    "extrapolates(one)": lambda f, r: f.extrapolates(one(r.plain_x)),
    "influence": lambda f, r: f.influence(r.x, r.y, **r.weighting, **r.absorb),
    "durbin_watson": lambda f, r: f.durbin_watson(r.x, r.y, **r.weighting, **r.absorb),
}
STRAIGHT = {
    "anova": lambda f, r: in_full(f.anova()),
    "test(slope)": lambda f, r: wald(f, slope=0.5),
    "test(both)": lambda f, r: wald(f, slope=0.5, intercept=1),
    "[name]": lambda f, r: f[last_name(f)],
    "coefficient(intercept)": lambda f, r: f.coefficient("intercept", 0.9),
}
LINE = {
    "x_on_y": lambda f, r: (swapped := f.x_on_y(), swapped.to_dict()),
    "workings": lambda f, r: f.workings(),
    "workings(x, y)": lambda f, r: f.workings(r.x, r.y, **r.weighting),
    "calibrate(one)": lambda f, r: f.calibrate(one(r.plain_y)),
    "calibrate(y)": lambda f, r: f.calibrate(r.y, 0.9, **r.weighting),
}
# Curves are searched, which is slow, so these questions are put more rarely.
SEARCHES = {
    "calibrate(one)": lambda f, r: f.calibrate(one(r.plain_y)),
    "calibrate(within)": lambda f, r: f.calibrate(5.0, 0.9, weights=2, within=(1, 9)),
}
MANY = {
    "[-1]": lambda f, r: f[-1],
    "[1:4]": lambda f, r: f[1:4],
    "[1:4].to_frame": lambda f, r: f[1:4].to_frame(),
    "[mask]": lambda f, r: f[f.n > 12],
    "[list]": lambda f, r: f[[1, 0]].to_dict(),
    "iter": lambda f, r: next(iter(f)),
    "entry.to_dict": lambda f, r: first(f).to_dict(),
    "entry.summary": lambda f, r: first(f).summary(),
    "entry.predict": lambda f, r: first(f).predict(r.plain_x),
    "entry.confidence_band": lambda f, r: first(f).confidence_band(one(r.plain_x)),
    "for_key(one)": lambda f, r: f.for_key(0 if f.keys is None else f.keys[-1]),
    "for_key(keys)": lambda f, r: f.for_key([0] if f.keys is None else f.keys[::-1]),
}
GROUPS = {
    "for_key(by)": lambda f, r: f.for_key(r.by),
    "for_key(by).to_dict": lambda f, r: f.for_key(r.by).to_dict(),
    "for_key(by).residuals": lambda f, r: f.for_key(r.by).residuals(r.x, r.y),
    "for_key(by).confidence_band": lambda f, r: f.for_key(r.by).confidence_band(r.x),
    "for_key(by).influence": lambda f, r: f.for_key(r.by).influence(r.x, r.y, **r.weighting),
}
TABLE = {
    "predict(data)": lambda f, r: f.predict(data=r.table),
    "predict(table)": lambda f, r: f.predict(r.table),
    "predict(name, data)": lambda f, r: f.predict("x2", data=r.table),
    "pickled.predict(data)": lambda f, r: again(f).predict(data=r.table),
    "residuals(data)": lambda f, r: f.residuals(data=r.table),
    "confidence_band(data)": lambda f, r: f.confidence_band(data=r.table).to_frame(),
    "prediction_band(data)": lambda f, r: f.prediction_band(data=r.table, level=0.9),
    "extrapolates(data)": lambda f, r: f.extrapolates(data=r.table),
    "influence(data)": lambda f, r: f.influence(data=r.table).to_frame(),
    "durbin_watson(data)": lambda f, r: f.durbin_watson(data=r.table),
}
LINE_TABLE = {
    "calibrate(data)": lambda f, r: f.calibrate(data=r.table).to_frame(),
    "workings(data)": lambda f, r: f.workings(data=r.table),
}


def menu(fit, rows, share):
    """Yields each set of questions that suits the fit, with the share of them to put."""
    is_line = isinstance(fit, fastreg.LineFit)
    yield ANY, share
    yield (LINE, share) if is_line else (SEARCHES, share / 3)
    if not isinstance(fit, fastreg.CurveFit):
        yield STRAIGHT, share
    if getattr(fit, "shape", ()):
        yield MANY, share
    if rows.by is not None:
        yield GROUPS, share
    if rows.table is not None:
        yield TABLE | (LINE_TABLE if is_line else {}), 1.5 * share


def examine(sheet, call, rows=None, share=0.15, field_share=1):
    """Notes all about what `call` returns, and returns it."""
    fit = sheet.note("call", call, lambda v: repr(v) if isinstance(v, RESULTS) else describe(v))
    if not isinstance(fit, RESULTS):
        return fit
    dice = sheet.dice("order")
    steps = [partial(read, sheet, fit, field_share)]
    if rows is not None:
        steps.append(partial(ask, sheet, fit, rows, share))
    # A result may keep what it has worked out, and a lazy one does, so the order is varied.
    if "lazy" in sheet.values["call"] or dice.random() < 0.5:
        steps.reverse()
    for step in steps:
        step()
    return fit


def read(sheet, fit, share):
    dice = sheet.dice("fields")
    sheet.note("state", partial(saved, fit))
    for name in fields(type(fit)):
        if share == 1 or dice.random() < share:
            sheet.note(name, partial(getattr, fit, name))


def ask(sheet, fit, rows, share):
    dice = sheet.dice("questions")
    for questions, chance in menu(fit, rows, share):
        for name, question in questions.items():
            if dice.random() < chance:
                sheet.note(name, partial(question, fit, rows))


def in_brief(fit):
    """A result in one value, for the cases that try many inputs."""
    if not isinstance(fit, RESULTS):
        return describe(fit)
    return f"{describe(fit)} {kind(fit)} to_dict #{digest(describe(fit.to_dict()).encode())}"
