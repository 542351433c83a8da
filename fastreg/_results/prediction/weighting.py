"""The weights of rows that come after the fit: given, remembered, or a function of x."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base.options import WEIGHTS_OR_SIGMA
from ..._data.column import Column
from ..._data.convert import as_floats
from ..._data.tables import known_labels
from ..._model.variables import Context, Variable
from ..._model.weight_function import WeightFunction
from .placement import Placed


class Weighting(NamedTuple):
    function: WeightFunction | None = None  # without one, any weights are placed beside x
    is_sigma: bool = False
    is_strict: bool = True  # a weight that is not positive is an error, rather than a gap

    def column(self, new: Placed, xs: Sequence[Column]) -> Column | None:
        return self.function.at(xs) if self.function else new.columns.get("weights")

    @np.errstate(divide="ignore")
    def values(self, column: Column, context: Context) -> Any:
        """As weights, if the column is of sigma."""
        if not self.is_sigma:
            Variable("weight", unit=context.weight_unit).check(column)
            return as_floats(column, column.name)
        Variable("y", unit=context.y.unit).check(column := column._replace(name="sigma"))
        sigma = as_floats(column, column.name)
        if self.is_strict and (sigma <= 0).any():
            raise ValueError(f"sigma must be positive, not {sigma[sigma <= 0][0]}")
        return np.where(sigma >= 0, sigma, np.nan) ** -2.0

    @np.errstate(all="ignore")
    def scatter(self, at_weight_1: Any, column: Column | None, context: Context) -> Any:
        """Of new observations."""
        if column is None:
            if context.weighted:
                raise ValueError(
                    "this fit is weighted, so a new observation's scatter depends on its weight: "
                    "pass weights=, on the scale of those fitted, or sigma= if the fit had that"
                )
            return at_weight_1
        weights = self.values(column, context)
        if self.is_strict and not (is_sound := weights > 0).all():
            raise ValueError(f"weights of new points must be positive, not {weights[~is_sound][0]}")
        return at_weight_1 / np.sqrt(np.where(weights > 0, weights, np.nan))


def weighting_of(context: Context, weights: Any, sigma: Any, data: Any) -> tuple[Weighting, Any]:
    """And the values, or the column's name, to place beside x."""
    if weights is not None and sigma is not None:
        raise ValueError(WEIGHTS_OR_SIGMA)
    given, is_sigma = weights if sigma is None else sigma, sigma is not None
    is_strict = given is not None
    if given is None:
        given, is_sigma = context.remembered.weights, context.remembered.is_sigma
        if isinstance(given, str) and (data is None or given not in known_labels(data)):
            given = None
    given = WeightFunction(given, is_sigma) if callable(given) else given
    if isinstance(given, WeightFunction):
        return Weighting(given, is_sigma, False), None
    return Weighting(None, is_sigma and given is not None, is_strict), given
