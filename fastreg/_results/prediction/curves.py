"""Evaluates curves at new points, by transforming to their straightened line and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._data.column import Column
from ..._data.convert import as_floats
from ..._model.transforms import apply_transform, as_transforms, transform_column, transform_sigma
from ..._model.variables import scalar_or_array
from ..base import Result
from ..tuples import Interval
from .alignment import Aligned
from .lines import LinePoints
from .points import RowStatistics, Weighting


class CurvePoints:
    """Evaluates curves at new values. The methods are those of `Points`."""

    def __init__(self, curve: Result, new: Aligned) -> None:
        terms = curve._terms
        assert terms.curve is not None
        self._terms, self._transforms = terms, as_transforms(terms.curve.model)
        self._line, self._new = LinePoints(curve._linear, new), new

    def predictors(self) -> Sequence[Column]:
        return [self._new.columns["x"]]

    def predict(self) -> Any:
        return scalar_or_array(self._invert_y(self._line.predict_at(self._transformed_x())))

    def residuals(self) -> Any:
        y = self._checked_y()
        if self._transforms.y is None:
            return self._line.residuals_at(self._transformed_x(), y)
        return scalar_or_array(as_floats(y, "y") - self.predict())

    @np.errstate(all="ignore")
    def derivative(self, order: int) -> Any:
        assert self._terms.curve is not None
        model, b, value = self._terms.curve.model, self._line.slope(), self.predict()
        if model == "exponential":
            return np.power(b, order) * value
        x = as_floats(self._new.columns["x"], "x")
        # Each of the others has a derivative of the form factor × x^power.
        if model == "power":
            found, power = b * value / x, b - 1
        elif model == "logarithmic":
            found, power = b / x, -1
        else:
            found, power = -b / x / x, -2
        for k in range(order - 1):
            found = found * (power - k) / x
        return found

    def band(self, level: float, weighting: Weighting | None) -> Interval:
        scatter = None
        if weighting:
            weights = self._line_weights(weighting, lambda: Column("y", np.asarray(self.predict())))
            scatter = self._line.scatter(weighting, weights)
        return self._invert_band(self._line.band_at(self._transformed_x(), level, scatter))

    def diagnose(self, weighting: Weighting) -> RowStatistics:
        y = self._checked_y()
        x, weights = self._transformed_x(), self._line_weights(weighting, lambda: y)
        return self._line.diagnose_at(x, transform_column(self._transforms.y, y), weights)

    def _checked_y(self) -> Column:
        y = self._new.columns["y"]
        self._terms.y.check(y)
        return y

    def _transformed_x(self) -> Column:
        x = self._new.columns["x"]
        self._terms.x.check(x)
        return transform_column(self._transforms.x, x)

    def _line_weights(self, weighting: Weighting, y: Callable[[], Column]) -> Column | None:
        """Return the weights for the line. Sigma is in y's own units, so it is transformed at y."""
        column, transform = weighting.column(self._new, self.predictors()), self._transforms.y
        if not (column and weighting.is_sigma and transform):
            return column
        self._terms.y.check(column)
        return transform_sigma(transform, y(), column)._replace(unit=None)

    def _invert_y(self, values: Any) -> Any:
        return apply_transform(self._transforms.y_inverse, values)

    @np.errstate(all="ignore")
    def _invert_band(self, band: Interval) -> Interval:
        """Return the line's band in y's own units.

        An end that y's transform cannot reach, such as one past the pole of 1 / y, is infinite.
        """
        transform = self._transforms.y
        if transform is None:
            return band
        middle = np.add(*band) / 2
        centre = self._invert_y(middle)
        step = 1e-6 * np.maximum(band.high - middle, abs(middle) * 1e-3)
        direction = np.where(self._invert_y(middle + step) >= centre, 1, -1)
        ends = []
        for end, outward in zip(band, (-direction, direction), strict=True):
            value = self._invert_y(end)
            round_trip = apply_transform(transform, value)
            is_inverse = np.isclose(round_trip, end, rtol=1e-6) | np.isinf(round_trip)
            is_reached = is_inverse & (outward * (value - centre) >= 0)
            is_valid = is_reached | np.isnan(end) | (value == centre)
            ends.append(np.where(is_valid, value, outward * np.inf))
        return Interval(scalar_or_array(np.minimum(*ends)), scalar_or_array(np.maximum(*ends)))
