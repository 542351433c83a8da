"""The interface through which each kind of fit is evaluated at new points, and their weights."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._base.options import WEIGHTS_OR_SIGMA
from ..._data.column import Column, missing_rows
from ..._data.convert import as_floats
from ..._data.labels import known_labels
from ..._engine.solutions.fit_array import PerFit
from ..._model.remembered import WeightFunction
from ..._model.terms import Terms
from ..._model.transforms import apply_transform, as_transforms
from ..._model.variables import Floats, Variable
from ..base import Result
from ..tuples import Interval
from .alignment import Aligned


class Weighting(NamedTuple):
    """Where the weights of new rows come from, and whether they are weights or sigmas."""

    function: WeightFunction | None = None  # without one, any weights are among the new values
    is_sigma: bool = False
    is_strict: bool = True  # a weight that is not positive is an error, and not a missing value

    def column(self, new: Aligned, xs: Sequence[Column]) -> Column | None:
        """Return the weights or sigmas at these predictors, or None if there are none."""
        return self.function.at(xs) if self.function else new.columns.get("weights")

    @np.errstate(divide="ignore")
    def as_weights(self, column: Column, terms: Terms) -> Floats:
        """Check the column's unit and return it as weights, which are 1 / σ² if it holds sigmas."""
        if not self.is_sigma:
            Variable("weight", unit=terms.weight_unit).check(column)
            return as_floats(column, column.name)
        column = column._replace(name="sigma")
        Variable("y", unit=terms.y.unit).check(column)
        sigma = as_floats(column, column.name)
        if self.is_strict and (sigma <= 0).any():
            raise ValueError(f"sigma must be positive, not {sigma[sigma <= 0][0]}")
        return np.where(sigma >= 0, sigma, np.nan) ** -2.0

    @np.errstate(all="ignore")
    def scatter(self, at_weight_1: PerFit, column: Column | None, terms: Terms) -> PerFit:
        """Return the standard deviation of the noise in each new observation."""
        if column is None:
            if terms.weighted:
                raise ValueError(
                    "this fit is weighted, so a new observation's scatter depends on its weight: "
                    "pass sigma= if the fit had that, or else weights= on the scale of its own"
                )
            return at_weight_1
        weights = self.as_weights(column, terms)
        is_positive = weights > 0
        if self.is_strict and not is_positive.all():
            first = weights[~is_positive][0]
            raise ValueError(f"weights of new points must be positive, not {first}")
        return at_weight_1 / np.sqrt(np.where(is_positive, weights, np.nan))


class RowStatistics(NamedTuple):
    """What diagnostics need of some rows, before their weights are applied.

    For a curve, they are those of its straightened line.
    """

    predict: Callable[[], Any]  # returns the fitted values
    residuals: Any
    leverages: Any  # per unit of weight
    weights: Column | None


class Points(Protocol):
    """Some fits together with new values. A class is constructed from a `Result` and an `Aligned`.

    Outputs have the shape to which the two broadcast, and are Python scalars if that is ().
    """

    def predictors(self) -> Sequence[Column]:
        """Return the values of each of the terms' `xs`."""

    def predict(self) -> Any:
        """Return the fitted values, as numbers or as times."""

    def residuals(self) -> Any:
        """Return y less the fitted values."""

    def derivative(self, order: int) -> Any:
        """Return this derivative of a function of one x, with any times counted in `per`."""

    def band(self, level: float, weighting: Weighting | None) -> Interval:
        """Return the prediction band or, without a weighting, the confidence band."""

    def diagnose(self, weighting: Weighting) -> RowStatistics:
        """Return the residuals and leverages of rows that were fitted."""


def points_at(fit: Result, new: Aligned) -> Points:
    """Return the object that evaluates this kind of fit at the new values."""
    points: Points = fit._points_type(fit, new)
    return points


def derivative_of_line(slope: PerFit, order: int, variable: Variable, x: Column) -> Floats:
    """Return the slope or, for a higher order, 0. It is NaN where the slope is, or x is missing."""
    value = slope if order == 1 else 0 * slope + 0.0  # The sum turns −0 into 0.
    return np.where(missing_rows(variable.for_core(x)), np.nan, value)


def mask_outside_domain(terms: Terms, x: Any) -> Any:
    """Return x with NaN where a curve is not defined. Other fits are defined everywhere."""
    transform = as_transforms(terms.curve.model).x if terms.curve else None
    return (
        x if transform is None else np.where(np.isfinite(apply_transform(transform, x)), x, np.nan)
    )


def resolve_weights(
    terms: Terms, weights: object, sigma: object, data: object
) -> tuple[Weighting, Any]:
    """Return the weighting, and the values or the column's name to align with x, or None.

    If neither argument is given, the weights are those that the fit remembers.
    """
    if weights is not None and sigma is not None:
        raise ValueError(WEIGHTS_OR_SIGMA)
    is_sigma = sigma is not None
    given = sigma if is_sigma else weights
    is_strict = given is not None
    if given is None:
        given, is_sigma = terms.remembered.weights, terms.remembered.is_sigma
        if isinstance(given, str) and (data is None or given not in known_labels(data)):
            given = None
    if callable(given):
        given = WeightFunction(given, is_sigma)
    if isinstance(given, WeightFunction):
        return Weighting(given, is_sigma, False), None
    return Weighting(None, is_sigma and given is not None, is_strict), given


def resolve_new_weights(
    fit: Result, weights: object, sigma: object, data: object
) -> tuple[Weighting, Any]:
    """Resolve the weights of new observations, which are `sigma` if and only if the fit had it."""
    if weights is not None and sigma is None and fit._cov == "sigma":
        raise ValueError(
            "this fit was given sigma, so pass the new observation's sigma= and not weights=. For "
            "the mean of m replicates, that is the sigma of one divided by sqrt(m)"
        )
    if sigma is not None and fit._cov != "sigma":
        raise ValueError(
            "sigma= is for a fit that was given sigma. This one estimates the scatter, so pass "
            "weights=, on the scale of its own: 1 / sigma**2, if those were its weights"
        )
    return resolve_weights(fit._terms, weights, sigma, data)
