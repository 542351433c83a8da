"""The methods that lines and curves have for new values of their one x."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from .._model.variables import Floats, known_span
from .distributions import checked_level
from .inference import Calibration, Interval
from .kinds import Booleans, Labelled, N, OneOrMany, Scalar, Values
from .prediction.answers import Answering
from .prediction.placement import Placed
from .prediction.weighting import Weighting, weighting_of

Question = Callable[[Any, Placed], Any]


def heights(fit: Any, new: Placed) -> Any:
    return fit._heights(new)


def residuals(fit: Any, new: Placed) -> Any:
    return fit._residuals(new)


def band(level: float, weighting: Any = None) -> Question:
    """Without a weighting, of the true height."""
    checked_level(level)
    return lambda fit, new: fit._band(new, level, weighting)


def calibration(level: float, weighting: Any, within: Any) -> Question:
    checked_level(level)
    return lambda fit, new: fit._calibration(new, level, weighting, within)


class Predicting(Answering[N]):
    __slots__ = ()

    @overload
    def predict(self, x: Scalar) -> N: ...
    @overload
    def predict(self, x: Labelled) -> Labelled: ...
    @overload
    def predict(self, x: Values) -> Floats: ...
    @overload
    def predict(self, x: Any = None, *, data: object) -> Any: ...
    def predict(self, x: Any = None, *, data: Any = None) -> Any:
        """The height at x, which may be one value or an array of any shape.

        With `data`, a table, x is by default the column that was fitted, each row takes the fit of
        its own key, and the answer is that library's Series. So it is for every such method.
        """
        return self._answer(heights, "predicted", data, x=x)

    @overload
    def residuals(self, x: Scalar, y: Scalar) -> N: ...
    @overload
    def residuals(self, x: object, y: Labelled) -> Labelled: ...
    @overload
    def residuals(self, x: object, y: Values) -> Floats: ...
    @overload
    def residuals(self, x: Any = None, y: Any = None, *, data: object) -> Any: ...
    def residuals(self, x: Any = None, y: Any = None, *, data: Any = None) -> Any:
        """y − predict(x); for times, in `per`."""
        return self._answer(residuals, "residual", data, x=x, y=y)


class Calibrating(Answering[N]):
    __slots__ = ()

    @overload
    def calibrate(
        self,
        y: Scalar,
        level: float = ...,
        *,
        weights: object = ...,
        sigma: object = ...,
        within: object = ...,
    ) -> Calibration[N]: ...
    @overload
    def calibrate(
        self,
        y: Labelled,
        level: float = ...,
        *,
        weights: object = ...,
        sigma: object = ...,
        within: object = ...,
    ) -> Calibration[Labelled]: ...
    @overload
    def calibrate(
        self,
        y: Values,
        level: float = ...,
        *,
        weights: object = ...,
        sigma: object = ...,
        within: object = ...,
    ) -> Calibration[Floats]: ...
    @overload
    def calibrate(
        self, y: Any = ..., level: float = ..., *, data: object, **keywords: object
    ) -> Calibration[Any]: ...
    def calibrate(  # type: ignore[misc]
        self,
        y: Any = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        within: Any = None,
        data: Any = None,
    ) -> Any:
        """The x at which a new y was observed, and the values of x whose prediction band holds y.

        Parameters
        ----------
        weights, sigma : float, array-like or function of x, optional
            Of the new observations. A weighted fit needs one, unless its own was a function. The
            mean of m replicates has m times the weight of one: `weights=m` in an unweighted fit,
            and otherwise as in `weights=lambda x: m / x**2`. `sigma` is only for a fit that had it.
        within : (low, high), optional
            Where to look for x on a curve or a polynomial. By default that is the range of the
            fit, and then beyond it for as long as the curve is monotonic. Many fits keep no range,
            and so need it.

        Raises
        ------
        FitError
            If a curve or a polynomial reaches one y nowhere in that search, or more than once. In
            an array such a y gets NaN, with a RuntimeWarning.
        """
        weighting, values = self._weighting_of_new_points(weights, sigma, data)
        return self._answer(calibration(level, weighting, within), "", data, y=y, weights=values)

    def _weighting_of_new_points(
        self, weights: Any, sigma: Any, data: Any
    ) -> tuple[Weighting, Any]:
        """Return what `weighting_of` does, once `sigma` is seen to suit this fit."""
        if sigma is not None and self.cov != "sigma":  # type: ignore[attr-defined]
            raise ValueError(
                "sigma= is for a fit that was given sigma. This one estimates the scatter, so pass "
                "weights=, on the scale of its own: 1 / sigma**2, if those were its weights"
            )
        return weighting_of(self._context, weights, sigma, data)

    def _calibration(self, new: Placed, level: float, weighting: Weighting, within: Any) -> Any:
        """By a search; a line has a formula instead."""
        from .prediction.calibration import searched

        return searched(self, new, level, weighting, within)


class Banded(Predicting[N], Calibrating[N]):
    __slots__ = ()

    @overload
    def confidence_band(self, x: Scalar, level: float = ...) -> Interval[N]: ...
    @overload
    def confidence_band(self, x: Labelled, level: float = ...) -> Interval[Labelled]: ...
    @overload
    def confidence_band(self, x: Values, level: float = ...) -> Interval[Floats]: ...
    @overload
    def confidence_band(
        self, x: Any = ..., level: float = ..., *, data: object
    ) -> Interval[Any]: ...
    def confidence_band(self, x: Any = None, level: float = 0.95, *, data: Any = None) -> Any:
        """Where the true line or curve lies at each x."""
        return self._answer(band(level), "", data, x=x)

    @overload
    def prediction_band(
        self, x: Scalar, level: float = ..., *, weights: object = ..., sigma: object = ...
    ) -> Interval[N]: ...
    @overload
    def prediction_band(
        self, x: Labelled, level: float = ..., *, weights: object = ..., sigma: object = ...
    ) -> Interval[Labelled]: ...
    @overload
    def prediction_band(
        self, x: Values, level: float = ..., *, weights: object = ..., sigma: object = ...
    ) -> Interval[Floats]: ...
    @overload
    def prediction_band(
        self, x: Any = ..., level: float = ..., *, data: object, **keywords: object
    ) -> Interval[Any]: ...
    def prediction_band(  # type: ignore[misc]
        self,
        x: Any = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        data: Any = None,
    ) -> Any:
        """Where a new observation at x will fall.

        A weighted fit needs its `weights` or `sigma`, unless the fit's own were a function of x,
        one sigma, or a column that `data` has too.
        """
        weighting, values = self._weighting_of_new_points(weights, sigma, data)
        return self._answer(band(level, weighting), "", data, x=x, weights=values)

    @overload
    def extrapolates(self: OneOrMany[float], x: Scalar) -> bool: ...
    @overload
    def extrapolates(self, x: Labelled) -> Labelled: ...
    @overload
    def extrapolates(self, x: Values) -> Booleans: ...
    @overload
    def extrapolates(self, x: Any = ..., *, data: object) -> Any: ...
    def extrapolates(self, x: Any = None, *, data: Any = None) -> Any:
        """True where x lies outside the range of the rows that were fitted."""
        span, own = known_span(self._x_range()), self._context.x
        return self._answer(
            lambda _, new: own.outside(new.columns["x"], span), "extrapolates", data, x=x
        )

    def _x_range(self) -> Any:
        raise NotImplementedError
