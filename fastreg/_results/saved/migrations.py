"""Converts saved state from each older format to the next one.

The number that ends a function's name is the format that it reads.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._model.variables import UNRECORDED

State = dict[str, Any]


# From format 1 to format 2


def _variables_1(state: State) -> State:
    """Add each variable's unit, as unknown, and whether the user gave it its name."""
    variables = [[*v, UNRECORDED, not re.fullmatch(r"[xy]\d*", v[0])] for v in state["variables"]]
    if "named" in state:
        for predictor in variables[:-1]:
            predictor[-1] = state["named"]
    unrecorded = {"weight_unit": UNRECORDED, "dimension": None, "is_vector": False}
    return state | {"variables": variables} | unrecorded


def _accumulator_1(state: State) -> State:
    """Convert an accumulator. A line's sums take the form that a model's have."""
    if not (rows := state["rows"]):
        return state
    moments, terms = rows["moments"], _variables_1(rows["terms"])
    if rows["kind"] == "line":
        xx, xy, yy = (moments[name] for name in ("sxx", "sxy", "syy"))
        products = [[[xx[half]], [xy[half], yy[half]]] for half in ("hi", "lo")]
        moments = moments | {"margins": [moments["x"], moments["y"]], "products": products}
    terms |= {"kind": rows["kind"], "degree": 0, "epsilons": rows["epsilons"]}
    return state | {"rows": {"moments": moments, "terms": terms}}


def _line_1(state: State) -> State:
    """Convert one line or an array of lines."""
    line = state["line"]
    if "columns" in line:
        line = line | {
            "columns": _columns_1(line),
            "layout": _layout_1(line["layout"], state["library"]),
        }
    else:
        line = {n: (v["hi"], v["lo"]) if isinstance(v, dict) else v for n, v in line.items()}
    return _variables_1(state) | {"line": line}


def _columns_1(lines: State) -> State:
    """Unpack the tags: a status (3 bits), n (42) and three exponents (6 each, in units of 64)."""
    columns = dict(lines["columns"])
    bits = np.asarray(columns.pop("tag"), np.float64).view(np.int64)
    bits = bits ^ (lines["usual_tag"] ^ 0x4330000000000000)
    columns |= {"status": bits & 7, "n": bits >> 3 & 2**42 - 1}
    for k, name in enumerate(["x_exponent", "y_exponent", "weight_exponent"]):
        columns[name] = 64 * ((bits >> 45 + 6 * k & 63 ^ 32) - 32)
    if lines["keeps_low_mean"]:  # for 64-bit x, "intercept" held the low half of x's mean
        with np.errstate(all="ignore"):
            dy = np.ldexp(columns["slope"] * columns["x_mean"], np.intc(columns["y_exponent"]))
            intercept = lines["has_intercept"] * (columns["y_mean"] - dy)
        columns |= {"intercept": intercept, "x_mean_lo": columns["intercept"]}
    return columns


def _layout_1(layout: State, library: str | None) -> State:
    """Convert a layout. Format 1 did not tell groups from `for_key`'s rows; both go by position."""
    dims = set(layout["dims"])
    return layout | {
        "axis": layout["axis"] if layout["keys"] is None else 0,
        "key_columns": [(*column, UNRECORDED) for column in layout["key_columns"]],
        "by_name": bool(dims) and (library is None or not dims <= {"row", "column"}),
        "keyed_axis": 0,
    }


def _model_1(state: State) -> State:
    """Convert a model. Its errors, t and loadings are kept, since format 1 lacks their sources."""
    solved, reported, basis = state["solved"], state["reported"], state["basis"]
    size, pivot = len(solved["slopes"]) + 1, solved["pivot_point"]
    directions, unused = np.zeros((size, size)), np.zeros(size)
    directions[0, 0] = solved["has_intercept"] * solved["weight"] ** -0.5
    directions[1:, 1:] = solved["whitener"]
    kept = "n", "status", "weight", "weight_exponent", "explained", "sse", "syy", "slopes"
    numbers = {name: solved[name] for name in kept} | reported
    numbers |= {
        "y_exponent": solved["exponents"][-1],
        "y_mean": solved["means"][-1],
        "y_mean_lo": pivot[1, -1],
        "scaled_estimates": unused,
        "slopes_lo": unused[1:],
        "exponents": solved["exponents"][:-1],
        "pivot": pivot[0, :-1],
        "pivot_lo": pivot[1, :-1],
        "directions": directions[np.tril_indices(size)],
        "ranges": np.ravel(state["spans"]),
    }
    if basis:
        numbers |= {"x_exponent": basis["x_exponent"], "nodes": np.ravel(basis["factors"])}
        numbers |= {"power_directions": 0 * numbers["directions"], "power_exponents": unused}
    layout = dict.fromkeys(["axis", "rows", "keys", "coords"])
    layout |= {"key_columns": (), "dims": (), "by_name": False, "keyed_axis": 0}
    models = {
        "numbers": {name: np.array([value], np.float64) for name, value in numbers.items()},
        "places": 0,
        "has_intercept": solved["has_intercept"],
        "layout": layout,
    }
    kind = (
        {"kind": "polynomial", "degree": size - 1} if basis else {"kind": "multiple", "degree": 0}
    )
    return _variables_1(state) | kind | {"epsilons": [], "models": models}


# From format 2, which release 0.2.0 saved, to format 3


def _accumulator_2(state: State) -> State:
    """Clear `per` where it was the default or did not apply, since format 2 always saved it."""
    options, rows = state["options"], state["rows"]
    has_only_numbers = rows and not any(clock for _, clock, *_ in rows["terms"]["variables"])
    if options["per"] == "day" or has_only_numbers:
        options = options | {"per": None}
    return state | {"options": options, "rows": rows and rows | {"least_y": None}}


def _result_2(state: State) -> State:
    """Add a formula's keys, and the mean log of `sigma`, which is known only for one number."""
    if "formula" in state:  # whose lags took no notice of keys
        state = state | {"formula": state["formula"] | {"keys": ()}}
    errors = state.get("errors")
    if not errors or errors["kind"] != "sigma":
        return state
    sigma = state.get("remembered", {}).get("weights")
    mean = math.log(sigma) if isinstance(sigma, float) else math.nan
    return state | {"errors": {"kind": "sigma", "mean_log_sigma": mean}}


# For each class, the migration from format 1 and then that from format 2.
MIGRATIONS: dict[str, list[Callable[[State], State]]] = {
    "Accumulator": [_accumulator_1, _accumulator_2],
    "CurveFit": [_variables_1, dict],
    "LineFit": [_line_1, _result_2],
    "ModelFit": [_model_1, _result_2],
}
