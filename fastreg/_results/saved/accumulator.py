"""Saves and restores an accumulator's aggregate, refusing state that no rows could produce."""

import math
from base64 import b64decode, b64encode
from copy import deepcopy
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._engine.aggregate import Aggregate
from ..._engine.decay import Decay, Period
from ..._engine.moments import moments_from_state, moments_state
from ..._engine.recent_rows import RecentRows
from ..._model.terms import Terms
from ..._model.variables import Floats, Variable
from ..._model.window import Span

_TOLERANCE = 1e-9  # It allows for rounding.
_GREATEST_EXPONENT = 2**21  # of two, in the scale of the decay weights
_UNDERFLOWED = 2.0**-800


def total_state(total: Aggregate | RecentRows) -> dict[str, Any]:
    """Return an accumulator's aggregate, or its window's rows, in a form that JSON can hold."""
    if isinstance(total, Aggregate):
        return _aggregate_state(total)
    numbers = np.vstack([*total.values, total.weights]).astype("<f8")  # JSON has no NaN.
    text = b64encode(numbers.tobytes()).decode()
    return {"numbers": text, "terms": total.terms.state(), "is_typed": total.is_typed}


def recent_rows_from_state(state: dict[str, Any], window: int) -> RecentRows:
    """Return a window's saved rows, or raise a ValueError that says what is wrong with them."""
    terms = Terms.from_state(state["terms"])
    count = len(terms.variables)
    _check_terms(terms, count - 1)
    numbers = np.frombuffer(b64decode(state["numbers"], validate=True), "<f8").astype(float)
    numbers = numbers.reshape(2 * count + 1, len(numbers) // (2 * count + 1))
    values, weights = numbers[:-1].reshape(2, count, numbers.shape[1]), numbers[-1]
    _require(len(weights) <= window, "it has more rows than its window")
    _require(~(weights < 0), "a weight is negative")
    return RecentRows(window, values, weights, terms, bool(state["is_typed"]))


def _check_terms(terms: Terms, count: int) -> None:
    """Raise unless these are the terms of a line or a multiple regression of so many predictors."""
    _require([0 <= epsilon < 1 for epsilon in terms.epsilons], "a column's rounding is impossible")
    shape = terms.kind, len(terms.xs), len(terms.epsilons), terms.degree
    is_line = count == 1 and shape == ("line", 1, 0, 0)
    is_model = count > 0 and shape == ("multiple", count, count, 0)
    _require(is_line or is_model, "its parts have different numbers of columns")


def _aggregate_state(aggregate: Aggregate) -> dict[str, Any]:
    """Return the aggregate of a single fit as lists and dictionaries that JSON can hold."""
    moments = moments_state(aggregate.moments, len(aggregate.terms.variables))
    least = None if aggregate.least_y == math.inf else aggregate.least_y  # JSON has no infinity.
    state = {"moments": moments, "terms": aggregate.terms.state(), "least_y": least}
    return state | {"decay": _decay_state(aggregate.decay)} if aggregate.decay else state


def _decay_state(decay: Decay) -> dict[str, Any]:
    period = decay.period and [decay.period.on.state(), *map(str, decay.period[1:])]
    return {"fade": deepcopy(decay.weights), "rows": decay.rows, "period": period}


def _decay_from(state: dict[str, Any], halflife: Span, moments: dict[str, Any]) -> Decay:
    weights, rows, period = deepcopy(state["fade"]), state["rows"], state["period"]
    period = period and Period(Variable.from_state(period[0]), *map(Fraction, period[1:]))
    _require(_is_integer(rows, moments["n"], 2**63 - 1), f"{rows!r} is no count of its rows")
    _require(not period or period.first <= period.last, "its times go backwards")
    _require(bool(period) or not (rows and halflife.is_time), "it has no times")
    exponents = [
        _is_integer(weights["exponent"], -_GREATEST_EXPONENT, 0),
        _is_integer(weights["lift"], 0, _GREATEST_EXPONENT),
    ]
    _require(exponents, "an exponent is out of range")
    total, squares = _total(weights["total"]), _total(weights["squares"])
    if n := moments["n"]:
        most = n * (1 + _TOLERANCE)
        is_possible = 0 < squares < math.inf and 1 - _TOLERANCE <= total**2 / squares <= most
        _require(is_possible, "its effective number of rows is impossible")
    return Decay(halflife, weights, int(rows), period)


def aggregate_from_state(
    state: dict[str, Any], has_intercept: bool, halflife: Span | None
) -> Aggregate:
    """Return the saved aggregate, or raise a ValueError that says what is wrong with it."""
    terms, moments = Terms.from_state(state["terms"]), state["moments"]
    _require(("decay" in state) == bool(halflife), "its rows and its half-life do not go together")
    decay = halflife and _decay_from(state["decay"], halflife, moments)
    _check_moments(
        moments, terms.weighted or bool(decay), decay.weights["exponent"] if decay else 0
    )
    _check_terms(terms, len(moments["margins"]) - 1)
    least = math.inf if state["least_y"] is None else state["least_y"]
    _require(least > 0, "its least size of y is not positive")
    return Aggregate(moments_from_state(moments), terms, has_intercept, decay=decay, least_y=least)


def _require(holds: ArrayLike, what: str) -> None:
    if not np.all(holds):
        raise ValueError(what)


def _is_integer(value: Any, low: int, high: int) -> bool:
    return type(value) in (int, float) and low <= value <= high and value == int(value)


def _total(pair: dict[str, float]) -> float:
    """Return the sum of a saved number's hi and lo parts, after checking their sizes."""
    _require(abs(pair["lo"]) <= abs(pair["hi"]), "a number's two halves do not fit together")
    return pair["hi"] + pair["lo"]


def _products(moments: dict[str, Any]) -> Floats:
    """Return the centred products as a lower triangle."""
    products = np.zeros((len(moments["margins"]),) * 2)
    for plane in moments["products"]:
        for i, row in enumerate(plane):
            products[i, : i + 1] += row
    return products


@np.errstate(all="ignore")
def _check_moments(moments: dict[str, Any], weighted: bool, decay_exponent: int) -> None:
    """Raise unless some rows could have these moments."""
    n, margins = moments["n"], moments["margins"]
    _require(_is_integer(n, 0, 2**63 - 1), f"n is {n!r}, which is no count of rows")
    _require(_is_integer(moments["saw"], 0, 7), "its flags for missing values are not valid")
    exponents = [
        moments["weight_exponent"] - decay_exponent,
        *(margin["exponent"] for margin in margins),
    ]
    _require([_is_integer(e, -1200, 1200) for e in exponents], "an exponent is out of range")
    if n == 0:
        return
    weight, products = _total(moments["weight"]), _products(moments)
    _require(0 < weight < math.inf, f"the total weight is {weight}")
    is_counted = (weight, moments["weight_exponent"]) == (n, 0)
    _require(weighted or is_counted, f"n is {n}, but the rows weigh {weight:g}")
    _require(np.isfinite(products), "a sum is not finite")

    half_ranges = []
    for margin in margins:
        ends = [_total(margin[end]) for end in ("low", "high")]
        mean = margin["base"] + _total(margin["rest"])
        low, high = np.ldexp(ends, -int(margin["exponent"]))
        rounding = 1e-15 * max(-low, high) + _UNDERFLOWED
        _require(np.isfinite([low, high, mean]), "a mean or a range is not finite")
        slack = rounding + _TOLERANCE * (high - low)
        _require(low - slack <= mean <= high + slack, "a mean is outside its range")
        _require(n > 1 or ends[0] == ends[1], "one row has two values")
        half_ranges.append((high - low) / 2 + slack)
    # Popoviciu's bound on each sum of squares, and Cauchy and Schwarz's on the products.
    squares, most = products.diagonal(), weight * np.square(half_ranges)
    noise = 1e-28 * most + _UNDERFLOWED
    _require((-noise <= squares) & (squares <= most + noise), "a sum of squares is impossible")
    norms = np.sqrt(abs(squares) + noise)
    _require(abs(products) <= (1 + _TOLERANCE) * np.outer(norms, norms), "a correlation is above 1")
