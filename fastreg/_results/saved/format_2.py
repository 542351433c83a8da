"""Migrates the state that release 0.2.0 saved, in format 2, to format 3 as it is loaded."""

import math
from collections.abc import Callable
from typing import Any

State = dict[str, Any]


def _accumulator(state: State) -> State:
    """Format 2 saved `per` whether or not it had been chosen, and whether or not it applied."""
    options, rows = state["options"], state["rows"]
    has_only_numbers = rows and not any(clock for _, clock, *_ in rows["terms"]["variables"])
    if options["per"] == "day" or has_only_numbers:
        options = options | {"per": None}
    return state | {"options": options, "rows": rows and rows | {"least_y": None}}


def _result(state: State) -> State:
    """Format 2 kept no logarithms of `sigma`, so they are known only if it was one number."""
    if "formula" in state:  # whose lags took no notice of keys
        state = state | {"formula": state["formula"] | {"keys": ()}}
    errors = state.get("errors")
    if not errors or errors["kind"] != "sigma":
        return state
    sigma = state.get("remembered", {}).get("weights")
    mean = math.log(sigma) if isinstance(sigma, float) else math.nan
    return state | {"errors": {"kind": "sigma", "mean_log_sigma": mean}}


MIGRATIONS: dict[str, Callable[[State], State]] = {
    "Accumulator": _accumulator,
    "CurveFit": dict,
    "LineFit": _result,
    "ModelFit": _result,
}
