"""The common small calls, with each awkward value in each of their arguments.

A case is one call and one awkward value, and its members are the places and options that are tried.
"""

import copy
import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import fastreg
from fastreg import Accumulator, fit, fit_curve, fit_multiple, fit_polynomial

from . import samples
from .awkward import ARRAYS, FRAMES, LISTS, MATRICES, ROWS, SCALARS, SERIES, VECTORS
from .questions import Rows, again, examine, in_brief

T = samples.columns()
x, y, w, s, g = (T[name] for name in "xywsg")
X = np.column_stack([x, T["x2"], T["x3"]])
Y = np.column_stack([y, T["y2"], T["y3"]])
OMIT, PROPAGATE = {"nan_policy": "omit"}, {"nan_policy": "propagate"}


def note_all(calls, make, sheet):
    for name, call in calls.items():
        sheet.note(name, partial(call, make), in_brief)


# In these tables, `a` makes an awkward value from a plain one.
LINES = {
    "x": lambda a: fit(a(x), y.tolist()),
    "y": lambda a: fit(x.tolist(), a(y)),
    "both": lambda a: fit(a(x), a(y)),
    "x beside an array": lambda a: fit(a(x), y),
    "y beside a Series": lambda a: fit(pd.Series(x), a(y)),
    "both, omit": lambda a: fit(a(x), a(y), **OMIT),
    "y, propagate": lambda a: fit(x.tolist(), a(y), **PROPAGATE),
    "x, no intercept": lambda a: fit(a(x), y.tolist(), intercept=False),
    "weights": lambda a: fit(x.tolist(), y.tolist(), weights=a(w)),
    "sigma": lambda a: fit(x, y, sigma=a(w)),
}
ROBUST = {
    "x, HC1": lambda a: fit(a(x), y, cov="HC1"),
    "y, HC3": lambda a: fit(x, a(y), cov="HC3", **OMIT),
    "x, HAC": lambda a: fit(a(x), y, cov="HAC", **PROPAGATE),
    "weights, HC2": lambda a: fit(x, y, cov="HC2", weights=a(w)),
    "y, cluster": lambda a: fit(x, a(y), cluster=T["firm"]),
    "cluster": lambda a: fit(x, y, cluster=a(T["firm"] + 1.0)),
}
MANY = {
    "x, by": lambda a: fit(a(x), y, by=g),
    "y, by": lambda a: fit(x, a(y), by=g, **OMIT),
    "keys": lambda a: fit(x, y, by=a(T["run"] + 1.0)),
    "x, axis": lambda a: fit(a(x), Y, axis=0),
    "x, window": lambda a: fit(a(x), y, window=10, **OMIT),
    "y, window": lambda a: fit(x, a(y), window=10),
}
KEYS = {
    "omit": lambda a: fit(x, y, by=a(T["firm"] + 1.0), **OMIT),
    "for_key": lambda a: fit(x, y, by=a(T["run"] + 1.0), **OMIT).for_key(a(T["run"] + 1.0)).slope,
    "to_frame": lambda a: fit(x, y, by=[a(T["run"] + 1.0), T["flag"]], **OMIT).to_frame(),
    "on": lambda a: fit(x, y, window=5, on=a(T["depth"] / 30)).slope,
}
MODEL_VECTORS = {
    "y": lambda a: fit_multiple(X, a(y)),
    "y, omit": lambda a: fit_multiple(X, a(y), **OMIT),
    "weights": lambda a: fit_multiple(X, y, weights=a(w)),
    "weights, omit": lambda a: fit_multiple(X.astype("f4"), y, weights=a(w), **OMIT),
    "column": lambda a: fit_multiple({"a": a(x), "b": T["x2"]}, y),
    "polynomial": lambda a: fit_polynomial(a(x), y, 2),
}
MODEL_MATRICES = {
    "X": lambda a: fit_multiple(a(X), y),
    "X, omit": lambda a: fit_multiple(a(X), y, **OMIT),
    "X, propagate": lambda a: fit_multiple(a(X), y, **PROPAGATE),
    "X, weights": lambda a: fit_multiple(a(X), y, weights=w),
    "X, y in f4": lambda a: fit_multiple(a(X), y.astype("f4"), intercept=False),
    "X, Series": lambda a: fit_multiple(a(X), pd.Series(y, name="y")),
    "X, HC1": lambda a: fit_multiple(a(X), y, cov="HC1"),
    "X, by": lambda a: fit_multiple(a(X), y, by=g),
    "Y": lambda a: fit(x, a(Y), axis=0),
    "Y, omit": lambda a: fit(x, a(Y), axis=0, weights=w, **OMIT),
    "Y, last axis": lambda a: fit([1, 2, 4], a(Y), axis=-1),
    "both": lambda a: fit(a(X), a(Y), axis=0),
    "update": lambda a: Accumulator().update(X, y).update(a(X), y),
}
TABLES = {
    "fit": lambda a: fit("x", "y", data=a()),
    "omit": lambda a: fit("x", "y", data=a(), **OMIT),
    "swapped": lambda a: fit("y", "x", data=a(), intercept=False, **PROPAGATE),
    "itself": lambda a: fit("x", "x", data=a()),
    "weights": lambda a: fit("x2", "y", data=a(), weights="x"),
    "sigma": lambda a: fit("x", "y", data=a(), sigma="w"),
    "an array for y": lambda a: fit("x", y, data=a()),
    "an array of weights": lambda a: fit("x", "y", data=a(), weights=w),
    "numbers as names": lambda a: fit(0, 2, data=a()),
    "multiple": lambda a: fit_multiple(["x", "x2"], "y", data=a(), weights="w"),
    "predict": lambda a: fit("x", "y", data=a(), **OMIT).predict(data=a()),
}
AT_X = {
    "line": lambda: fit(x, y),
    "offset line": lambda: fit(x + 1e12, y + 1e9),
    "line of huge integers": lambda: fit((x * 100).astype("i8") + 2**62, y),
    "vast line": lambda: fit(x * 1e-150, y * 1e150),
    "exact line": lambda: fit([1, 2, 3], [3, 5, 7]),
    "line through 0": lambda: fit(x, y, weights=w, intercept=False),
    "NaN line": lambda: fit([1, 2, 3], [1, np.nan, 2], **PROPAGATE),
    "named line": lambda: fit("x", "y", data=pd.DataFrame(T), cov="HC1"),
    "line on dates": lambda: fit(T["t"], y),
    "line of dates": lambda: fit(x, T["t"]),
    "line with units": lambda: fit(ARRAYS["quantity"](x), y),
    "one group": lambda: fit(x, y, by=g)[1],
    "groups": lambda: fit(x, y, by=g),
    "windows": lambda: fit(pd.Series(x), pd.Series(y), window=10),
    "reloaded line": lambda: again(fit(x, y)),
    "given line": lambda: fastreg.Line(intercept=0.1, slope=0.3),
    "cubic": lambda: fit_polynomial(x, y, 3),
    "model of a vector": lambda: fit_multiple(x, y),
    "power": lambda: fit_curve(x, y, "power"),
}
AT_ROWS = {
    "model": lambda: fit_multiple(X, y),
    "offset model": lambda: fit_multiple(X + 1e12, y),
    "model of huge integers": lambda: fit_multiple((X * 100).astype("i8") + 2**62, y),
    "ill model": lambda: fit_multiple(MATRICES["nearly dependent"](X), y),
    "model through 0": lambda: fit_multiple(X.astype("f4"), y, weights=w, intercept=False),
    "named model": lambda: fit_multiple(["x", "x2", "x3"], "y", data=T),
    "model of one column": lambda: fit_multiple(X[:, :1], y),
    "model of dates": lambda: fit_multiple(X, T["t"]),
    "NaN model": lambda: fit_multiple(X, ARRAYS["NaN"](y), **PROPAGATE),
    "one group's model": lambda: fit_multiple(X, y, by=g)[1],
    "models along an axis": lambda: fit_multiple(X, Y, axis=0),
    "absorbing model": lambda: fit_multiple(X, y, absorb=g),
}


def answer_all(make_fit, values, plain, sheet):
    result, dice = make_fit(), sheet.dice("methods")
    others = {
        "residuals": lambda new: result.residuals(new, y),
        "confidence_band": lambda new: result.confidence_band(new),
        "extrapolates": lambda new: result.extrapolates(new),
    }
    for name, make in values.items():
        sheet.note(f"predict({name})", lambda make=make: result.predict(make(plain)))
        if dice.random() < 0.25:
            method = dice.choice(list(others))
            sheet.note(f"{method}({name})", lambda m=method, make=make: others[m](make(plain)))


def with_column(library, column, make, options):
    table = library.DataFrame({name: T[name] for name in ("x", "x2", "y", "w")})
    if library is pd:
        table = table.assign(**{column: make(T[column])})
    else:
        table = table.with_columns(pl.Series(column, make(T[column]), strict=False))
    return fit("x", "y", data=table, **options)


def note_columns(make, sheet):
    for library in (pd, pl):
        for column, options in (("x", {}), ("y", OMIT), ("w", {"weights": "w"})):
            call = partial(with_column, library, column, make, options)
            sheet.note(f"{library.__name__} {column}", call, in_brief)


# Each of these passes row k to an accumulator.
FEEDS = {
    "lists": lambda a, t, k: a.update([t["x"][k].item()], [t["y"][k].item()]),
    "slices": lambda a, t, k: a.update(t["x"][k : k + 1], t["y"][k : k + 1]),
    "weighted": lambda a, t, k: a.update(t["x"][k : k + 1], t["y"][k : k + 1], t["w"][k : k + 1]),
    "some weighted": lambda a, t, k: a.update(
        [t["x"][k]], [t["y"][k]], [t["w"][k]] if k % 7 == 5 else None
    ),
    "scalars": lambda a, t, k: a.update(t["x"][k].item(), t["y"][k].item()),
    "matrix": lambda a, t, k: a.update(np.array([[t["x"][k], t["x2"][k]]]), t["y"][k : k + 1]),
    "dict": lambda a, t, k: a.update({"x": [t["x"][k]], "x2": [t["x2"][k]]}, [t["y"][k]]),
    "chunks between": lambda a, t, k: a.update(t["x"][k : k + k % 4], t["y"][k : k + k % 4]),
}


def row_by_row(feed, flaw, options, sheet):
    table = samples.columns(40)
    flaw(table)
    total = Accumulator(**options)
    for k in range(len(table["x"])):
        # Most rows are not looked at, since looking might settle rows that were held back.
        sheet.note(f"row {k}", partial(feed, total, table, k), lambda answer: str(answer is total))
        if sheet.values[f"row {k}"] == "True":
            del sheet.values[f"row {k}"]
        if k in (0, 1, 2, 20):
            sheet.note(f"after row {k}", lambda: total)
            sheet.note(f"result after row {k}", total.result)
    finish(total, table, sheet)


def finish(total, table, sheet):
    sheet.note("accumulator", lambda: total)
    sheet.note("__getstate__", total.__getstate__)
    sheet.note("reloaded", lambda: again(total))
    sheet.note(
        "through JSON", lambda: Accumulator.from_dict(json.loads(json.dumps(total.to_dict())))
    )
    sheet.note("doubled", lambda: copy.copy(total).merge(total))
    examine(sheet, total.result, Rows(table["x"], table["y"], table["x"], table["y"]), 0.05)


def in_chunks(container, predictors, flaw, options, sheet):
    table = samples.columns(names=["x", "x2", "level", "y", "w", "t"])
    flaw(table)
    timed = {"on": "t"} if isinstance(options.get("halflife"), str) else {}
    parts = [Accumulator(**options) for _ in range(3)]
    for k, (start, stop) in enumerate([(0, 1), (1, 30), (30, 30), (30, 31), (31, 80), (80, 100)]):
        rows = {name: column[start:stop] for name, column in table.items()}
        update = partial(parts[k // 2].update, predictors, "y", "w" if k == 4 else None, **timed)
        sheet.note(f"chunk {k}", lambda update=update, rows=rows: update(data=container(rows)))
    sheet.note("merged", lambda: parts[0].merge(parts[1].merge(parts[2])))
    finish(parts[0], table, sheet)


def started(**options):
    return Accumulator(**options).update(x[:5], y[:5])


ONE_ROW = {
    "x": lambda row: started().update(row, [2.0]),
    "y": lambda row: started().update([2.0], row),
    "y, omit": lambda row: started(**OMIT).update(np.array([2.0]), row),
    "both, propagate": lambda row: started(**PROPAGATE).update(row, row),
    "weights": lambda row: started().update([2.0], [3.0], row),
    "first": lambda row: Accumulator().update(row, row).update([2.0], [3.0]),
    "decaying": lambda row: started(halflife=3).update(row, [2.0]),
    "after dates": lambda row: Accumulator().update(T["t"], y).update(row, [2.0]),
    "after a matrix": lambda row: Accumulator().update(X, y).update(row, [2.0]),
    "after names": lambda row: Accumulator().update("x2", "y", data=T).update(row, row).result(),
}


def accumulators():
    flaws = {"clean": lambda table: None} | samples.GAPS | samples.TIMES | samples.FLAWS
    settings = [
        {},
        {},
        OMIT,
        PROPAGATE,
        {"intercept": False},
        {"halflife": 8},
        OMIT | {"halflife": 3},
    ]
    feeds, tables = list(FEEDS), list(samples.TABLES | samples.STREAMS)
    for k, (name, flaw) in enumerate(flaws.items()):
        for j, feed in enumerate(feeds if k == 0 else [feeds[k % 2], feeds[2 + k % 6]]):
            options = settings[(k + 2 * j) % 7 if k else 0]
            yield (
                f"accumulator/{feed}/{name}/{options}",
                partial(row_by_row, FEEDS[feed], flaw, options),
            )
        table, predictors = tables[k % len(tables)], ["x", ["x", "x2"], ["x", "level"]][k % 3]
        options = [*settings, {"halflife": "9D"}][k % 8]
        container = (samples.TABLES | samples.STREAMS)[table]
        yield (
            f"accumulator/{table}/{predictors}/{name}/{options}",
            partial(in_chunks, container, predictors, flaw, options),
        )
    for name, make in (ARRAYS | SERIES).items():
        if len(make(x)) > 7:
            yield f"one row/{name}", partial(note_all, ONE_ROW, make(x)[7:8])
    for name, make in SCALARS.items():
        yield f"one row/{name}", partial(note_all, ONE_ROW, make(x))
        yield f"one row/list of {name}", partial(note_all, ONE_ROW, [make(x)])


def cases():
    common = ("floats", "ints", "bools", "one None", "ints near 2**63", "texts", "tuple", "dates")
    mostly_arrays = ARRAYS | SERIES | {name: LISTS[name] for name in common}
    for family, calls, values in [
        ("small line", LINES, VECTORS | SCALARS),
        ("small robust", ROBUST, mostly_arrays),
        ("small many", MANY, mostly_arrays),
        ("small keys", KEYS, VECTORS),
        ("small model", MODEL_VECTORS, mostly_arrays),
        ("small matrix", MODEL_MATRICES, MATRICES),
    ]:
        for name, make in values.items():
            yield f"{family}/{name}", partial(note_all, calls, make)
    for name, make in FRAMES.items():
        plain = {name: T[name] for name in ("x", "x2", "y", "w")}
        yield (
            f"small frame/{name}",
            partial(note_all, TABLES, lambda m=make, p=plain: m(pd.DataFrame(p))),
        )
    for name, make in mostly_arrays.items():
        yield f"small frame/column of {name}", partial(note_columns, make)
    for name, make_fit in AT_X.items():
        yield f"new values/{name}", partial(answer_all, make_fit, VECTORS | SCALARS, x + 0.25)
    for name, make_fit in AT_ROWS.items():
        yield f"new values/{name}", partial(answer_all, make_fit, MATRICES | ROWS, X + 0.25)
    yield from accumulators()
