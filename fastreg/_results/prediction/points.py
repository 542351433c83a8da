"""The interface through which each kind of fit is evaluated at aligned new values."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._data.column import Column
from ..._model.terms import Terms
from ..._model.transforms import apply_transform, as_transforms
from ..base import Result
from ..tuples import Interval
from .alignment import Aligned
from .weighting import Weighting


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

    def band(self, level: float, weighting: Weighting | None) -> Interval:
        """Return the prediction band or, without a weighting, the confidence band."""

    def diagnose(self, weighting: Weighting) -> RowStatistics:
        """Return the residuals and leverages of rows that were fitted."""


def points_at(fit: Result, new: Aligned) -> Points:
    points: Points = fit._points_type(fit, new)
    return points


def mask_outside_domain(terms: Terms, x: Any) -> Any:
    """Return x with NaN where a curve is not defined. Other fits are defined everywhere."""
    transform = as_transforms(terms.curve.model).x if terms.curve else None
    return (
        x if transform is None else np.where(np.isfinite(apply_transform(transform, x)), x, np.nan)
    )
