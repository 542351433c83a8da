"""Refuses saved moments that no rows could have left."""

import math
from typing import Any

import numpy as np

_SLACK = 1e-9  # for rounding
_UNDERFLOWED = 2.0**-800


def _require(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise ValueError(what)


def _is_whole(value: Any, low: int, high: int) -> bool:
    return type(value) in (int, float) and low <= value <= high and value == int(value)


def _total(pair: dict[str, float]) -> float:
    _require(abs(pair["lo"]) <= abs(pair["hi"]), "a number's two halves do not fit together")
    return pair["hi"] + pair["lo"]


def _products(moments: dict[str, Any]) -> Any:
    """The centred products, as a lower triangle."""
    if "products" not in moments:
        xx, xy, yy = (moments[name]["hi"] + moments[name]["lo"] for name in ("sxx", "sxy", "syy"))
        return np.array([[xx, 0], [xy, yy]])
    products = np.zeros((len(moments["margins"]),) * 2)
    for plane in moments["products"]:
        for i, row in enumerate(plane):
            products[i, : i + 1] += row
    return products


@np.errstate(all="ignore")
def check_moments(moments: dict[str, Any], weighted: bool) -> None:
    n, margins = moments["n"], moments.get("margins") or [moments["x"], moments["y"]]
    _require(_is_whole(n, 0, 2**63 - 1), f"n is {n!r}, which is no count of rows")
    _require(_is_whole(moments["saw"], 0, 7), "its record of gaps is not one")
    exponents = [moments["weight_exponent"], *(margin["exponent"] for margin in margins)]
    _require([_is_whole(e, -1200, 1200) for e in exponents], "an exponent is out of range")
    if n == 0:
        return
    weight, products = _total(moments["weight"]), _products(moments)
    _require(0 < weight < math.inf, f"the total weight is {weight}")
    is_counted = (weight, moments["weight_exponent"]) == (n, 0)
    _require(weighted or is_counted, f"n is {n}, but the rows weigh {weight:g}")
    _require(np.isfinite(products), "a sum is not finite")

    reaches = []
    for margin in margins:
        ends = [_total(margin[end]) for end in ("low", "high")]
        mean = margin["base"] + _total(margin["rest"])
        low, high = np.ldexp(ends, -int(margin["exponent"]))
        rounding = 1e-15 * max(-low, high) + _UNDERFLOWED
        _require(np.isfinite([low, high, mean]), "a mean or a range is not finite")
        slack = rounding + _SLACK * (high - low)
        _require(low - slack <= mean <= high + slack, "a mean is outside its range")
        _require(n > 1 or ends[0] == ends[1], "one row has two values")
        reaches.append((high - low) / 2 + slack)
    # Popoviciu's bound on each sum of squares, and Cauchy and Schwarz's on the products.
    squares, most = products.diagonal(), weight * np.square(reaches)
    noise = 1e-28 * most + _UNDERFLOWED
    _require((-noise <= squares) & (squares <= most + noise), "a sum of squares is impossible")
    norms = np.sqrt(abs(squares) + noise)
    _require(abs(products) <= (1 + _SLACK) * np.outer(norms, norms), "a correlation is above 1")
