"""Puts solved fits into their result class."""

from typing import Any

from .._engine.absorbing import FixedEffects
from .._engine.fitting import Fitted
from .._engine.solutions.fit_array import FitArray
from .._model.key_lookup import in_own_order
from .._model.layout import Layout
from .._model.remembered import NOTHING
from .curve_fit import CurveFit
from .line_fit import LineFit
from .model_fit import ModelFit


def as_result(fitted: Fitted) -> Any:
    """Return the `LineFit`, `ModelFit` or `CurveFit` that the terms call for.

    Keys ascend while partial results are merged. Ordered categories take their own order here.
    """
    solution, terms, errors, effects = fitted
    if effects:
        if effects.layout.key_orders:
            order, layout = _category_order(effects.layout)
            effects = FixedEffects(layout, effects.table[order])
        return ModelFit(solution, terms, errors, effects.for_a_result())
    if isinstance(solution, FitArray):
        layout = solution.alignment
        if layout.key_orders and layout.keys is not None:
            order, layout = _category_order(layout)
            solution = solution.select(order).with_attributes(layout=layout)
            errors = errors and errors.select(order).with_attributes(layout=layout)
    if terms.kind != "line":
        return ModelFit(solution, terms, errors)
    if not (curve := terms.curve):
        return LineFit(solution, terms, errors)
    line: LineFit = LineFit(solution, terms._replace(curve=None, remembered=NOTHING), errors)
    if not curve.span:
        curve = curve._replace(span=line._x_ranges()[0])
    return CurveFit(line, terms._replace(xs=[curve.x], y=curve.y, curve=curve))


def _category_order(layout: Layout) -> tuple[Any, Layout]:
    """Return the permutation that puts the keys in their categories' order, and the new layout."""
    assert layout.keys is not None
    order = in_own_order(layout)
    return order, layout.with_keys(layout.keys[order])
