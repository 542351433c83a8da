"""Puts solved fits into their result class."""

from typing import Any

from .._engine.fitting import Fitted
from .._input.variables import Context
from .curve_fit import CurveFit
from .line_fit import LineFit
from .model_fit import ModelFit


def as_result(fitted: Fitted) -> Any:
    solved, terms, errors, absorbed = fitted
    if terms.kind != "line":
        return ModelFit(solved, terms, errors, absorbed and absorbed.for_a_result())
    line = LineFit(solved, terms.context(), errors)
    if not (curve := terms.curve):
        return line
    rest = terms.per, terms.weighted, terms.library, terms.weight_unit
    context = Context.of(curve.x, curve.y, *rest)
    return CurveFit(line, curve.model, context, curve.span or line._x_range())
