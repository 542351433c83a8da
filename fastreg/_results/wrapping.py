"""Puts solved fits into their result class."""

from typing import Any

from .._engine.fixed_effects import FixedEffects
from .._engine.pipeline import Fitted
from .._model.key_lookup import in_own_order
from .._model.layout import ONE_FIT
from .._model.remembered import NOTHING
from .curve_fit import CurveFit
from .line_fit import LineFit
from .model_fit import ModelFit


def as_result(fitted: Fitted) -> Any:
    solved, terms, errors, fixed_effects = _in_order(fitted)
    if terms.kind != "line":
        return ModelFit(solved, terms, errors, fixed_effects and fixed_effects.for_a_result())
    if not (curve := terms.curve):
        return LineFit(solved, terms.context(), errors)
    line: LineFit = LineFit(solved, terms._replace(remembered=NOTHING).context(), errors)
    context = terms._replace(y=curve.y).context(curve.x)
    return CurveFit(line, curve.model, context, curve.span or line._x_range())


def _in_order(fitted: Fitted) -> Fitted:
    """Keys ascend while parts are merged. Ordered categories take their own order at the end."""
    solved, terms, errors, fixed_effects = fitted
    layout = fixed_effects.layout if fixed_effects else getattr(solved, "placing", ONE_FIT)
    if not layout.key_orders or layout.keys is None:
        return fitted
    places = in_own_order(layout)
    layout = layout.with_keys(layout.keys[places])
    if fixed_effects:
        return fitted._replace(fixed_effects=FixedEffects(layout, fixed_effects.table[places]))
    solved, errors = (
        own and own.select(places).replaced(layout=layout) for own in (solved, errors)
    )
    return Fitted(solved, terms, errors)
