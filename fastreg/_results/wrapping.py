"""Puts solved fits into their result class."""

from typing import Any

from .._engine.pipeline import Fitted
from .._engine.solutions.method_array import MethodArray
from .._engine.solutions.model_array import ModelArray
from .._model.key_lookup import category_sort_order
from .._model.remembered import NOTHING
from .._model.spec import Model
from .curve_fit import CurveFit
from .line_estimate import LineEstimate
from .line_fit import LineFit
from .model_fit import ModelFit


def result_type(model: Model) -> type:
    """Return the class of this model's results."""
    if model.kind != "line":
        return ModelFit
    return CurveFit if model.curve else LineFit


def as_result(fitted: Fitted) -> Any:
    """Return the `LineFit`, `ModelFit`, `CurveFit` or `LineEstimate` that these fits call for.

    Keys ascend while partial results are merged. Ordered categories take their own order here.
    """
    layout = fitted.key_layout
    if layout.key_orders and layout.keys is not None:
        order = category_sort_order(layout)
        fitted = fitted.reordered(layout.with_keys(layout.keys[order]), order)
    solution, terms, errors, effects = fitted
    if isinstance(solution, ModelArray):
        return ModelFit(solution, terms, errors, tuple(own.for_a_result() for own in effects))
    if isinstance(errors, MethodArray):
        return LineEstimate(solution, terms, errors)
    if not (curve := terms.curve):
        return LineFit(solution, terms, errors)
    line: LineFit = LineFit(solution, terms._replace(curve=None, remembered=NOTHING), errors)
    if not curve.span:
        curve = curve._replace(span=line._x_ranges()[0])
    return CurveFit(line, terms._replace(xs=[curve.x], y=curve.y, curve=curve))
