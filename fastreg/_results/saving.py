"""The version that marks everything fastreg saves, and the way up from earlier ones."""

import re
from typing import Any

import numpy as np

FORMAT = 2
UNRECORDED = "?"  # the physical unit of what format 1 saved, which agrees with any


def opened(state: Any, what: str) -> dict[str, Any]:
    """Saved state of any version, in today's."""
    check_format(state, what)
    current: dict[str, Any] = _from_format_1(state) if state["format"] == 1 else state
    return current


def check_format(state: Any, what: str) -> None:
    version = state.get("format") if isinstance(state, dict) else None
    if version not in range(1, FORMAT + 1):
        raise ValueError(
            f"this saved {what} has format version {version!r}, but this release of fastreg "
            f"reads versions 1 to {FORMAT}. If a newer release saved it, upgrade fastreg-ols"
        )


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    if "options" in state:  # an Accumulator
        rows = state["rows"]
        return state | {"rows": rows and rows | {"terms": _from_format_1(rows["terms"])}}
    # It did not mark the labels that fastreg had made up.
    variables = [[*v, UNRECORDED, not re.fullmatch(r"[xy]\d*", v[0])] for v in state["variables"]]
    for predictor in variables[:-1] if "named" in state else ():
        predictor[-1] = state["named"]
    state = state | {"variables": variables, "weight_unit": UNRECORDED, "dimension": None}
    table = state.get("line")
    if isinstance(table, dict) and "columns" in table:
        layout = _layout_from_format_1(table["layout"], state["library"])
        state["line"] = table | {"columns": _columns_from_format_1(table), "layout": layout}
    return state


def _columns_from_format_1(table: dict[str, Any]) -> dict[str, Any]:
    """For 64-bit x, "intercept" held the low half of x's mean."""
    columns: dict[str, Any] = table["columns"]
    if not table["keeps_low_mean"]:
        return columns
    tags = columns["tag"].view(np.uint64) ^ np.uint64(table["usual_tag"] ^ 0x4330000000000000)
    y_exponent = 64 * (((tags >> np.uint64(51) & np.uint64(63)).astype(np.intc) ^ 32) - 32)
    with np.errstate(all="ignore"):
        rise = np.ldexp(columns["slope"] * columns["x_mean"], y_exponent)
        intercept = table["has_intercept"] * (columns["y_mean"] - rise)
    return columns | {"intercept": intercept, "x_mean_lo": columns["intercept"]}


def _layout_from_format_1(layout: dict[str, Any], library: str | None) -> dict[str, Any]:
    """It did not tell groups from the rows of `for_key`, so both take values by position."""
    dims = set(layout["dims"])
    return layout | {
        "axis": layout["axis"] if layout["keys"] is None else 0,
        "key_columns": [(*column, UNRECORDED) for column in layout["key_columns"]],
        "by_name": bool(dims) and (library is None or not dims <= {"row", "column"}),
    }
