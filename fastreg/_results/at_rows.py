"""The methods that models have for new values of their predictors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from .._model.variables import UNKNOWN_SPAN, Floats, Span, known_span, scalar_or_array
from . import at_x
from .diagnostics import Rows
from .distributions import t_multiplier
from .inference import Interval
from .kinds import Labelled, N, Scalar, Values
from .model_fields import ModelFields
from .prediction.model_points import ModelPoints
from .prediction.new_values import for_model, with_absorbed_keys
from .prediction.placement import Placed
from .prediction.weighting import Weighting

OneRow = Scalar | Mapping[Any, Scalar | str]


class _Keywords(TypedDict, total=False):
    weights: object
    sigma: object
    absorb: object


class ModelAnswers(ModelFields[N], at_x.Calibrating[N]):
    __slots__ = ()

    @overload
    def predict(self, X: OneRow, *, absorb: object = ...) -> N: ...
    @overload
    def predict(self, X: Labelled, *, absorb: object = ...) -> Labelled: ...
    @overload
    def predict(self, X: Values, *, absorb: object = ...) -> Floats: ...
    @overload
    def predict(self, X: Any = ..., *, absorb: object = ..., data: object) -> Any: ...
    def predict(self, X: Any = None, *, absorb: Any = None, data: Any = None) -> Any:
        """The model's height at X, or at the rows of `data`; see `LineFit.predict`."""
        return self._answer(at_x.heights, "predicted", data, x=X, absorb=absorb)

    @overload
    def residuals(self, X: object, y: Scalar, *, absorb: object = ...) -> N: ...
    @overload
    def residuals(self, X: object, y: Labelled, *, absorb: object = ...) -> Labelled: ...
    @overload
    def residuals(self, X: object, y: Values, *, absorb: object = ...) -> Floats: ...
    @overload
    def residuals(
        self, X: Any = ..., y: Any = ..., *, absorb: object = ..., data: object
    ) -> Any: ...
    def residuals(
        self, X: Any = None, y: Any = None, *, absorb: Any = None, data: Any = None
    ) -> Any:
        """y − predict(X); for times, in `per`."""
        return self._answer(at_x.residuals, "residual", data, x=X, y=y, absorb=absorb)

    @overload
    def confidence_band(
        self, X: OneRow, level: float = ..., *, absorb: object = ...
    ) -> Interval[N]: ...
    @overload
    def confidence_band(
        self, X: Labelled, level: float = ..., *, absorb: object = ...
    ) -> Interval[Labelled]: ...
    @overload
    def confidence_band(
        self, X: Values, level: float = ..., *, absorb: object = ...
    ) -> Interval[Floats]: ...
    @overload
    def confidence_band(
        self, X: Any = ..., level: float = ..., *, absorb: object = ..., data: object
    ) -> Interval[Any]: ...
    def confidence_band(
        self, X: Any = None, level: float = 0.95, *, absorb: Any = None, data: Any = None
    ) -> Any:
        """Where the true height lies at X."""
        return self._answer(at_x.band(level), "", data, x=X, absorb=absorb)

    @overload
    def prediction_band(
        self, X: OneRow, level: float = ..., **keywords: Unpack[_Keywords]
    ) -> Interval[N]: ...
    @overload
    def prediction_band(
        self, X: Labelled, level: float = ..., **keywords: Unpack[_Keywords]
    ) -> Interval[Labelled]: ...
    @overload
    def prediction_band(
        self, X: Values, level: float = ..., **keywords: Unpack[_Keywords]
    ) -> Interval[Floats]: ...
    @overload
    def prediction_band(
        self, X: Any = ..., level: float = ..., *, data: object, **keywords: Unpack[_Keywords]
    ) -> Interval[Any]: ...
    def prediction_band(
        self,
        X: Any = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
    ) -> Any:
        """Where a new observation at X will fall; see `LineFit.prediction_band`."""
        weighting, values = self._weighting_of_new_points(weights, sigma, data)
        given = {"x": X, "weights": values, "absorb": absorb}
        return self._answer(at_x.band(level, weighting), "", data, **given)

    def extrapolates(self, X: Any = None, *, data: Any = None) -> Any:
        """True where some predictor lies outside its own range in the rows that were fitted."""
        spans, terms = [*map(known_span, self._spans())], self._terms

        def outside(fit: Any, new: Placed) -> Any:
            columns = zip(terms.xs, fit._points(new).xs, spans, strict=True)
            each = [x.outside(column, span, bool(terms.degree)) for x, column, span in columns]
            return scalar_or_array(np.any(each, axis=0))

        keyless = self._like(terms, None)
        return keyless._answer(outside, "extrapolates", data, x=X)

    def _placed(self, waits: bool, absorb: Any = None, **given: Any) -> Placed:
        if "x" not in given and not self._has_one_x():
            raise ValueError("calibrate needs a model of one x")
        if self._absorbed:
            given = with_absorbed_keys(self._absorbed.layout, given | {"absorb": absorb})
        elif absorb is not None:
            raise ValueError("this fit absorbed no keys")
        return for_model(self._terms, self.shape, self._placing(), waits, **given)

    def _in_table(self, table: Any, given: dict[str, Any]) -> dict[str, Any]:
        """The terms find their own columns in it."""
        from .prediction.tables import check_named

        terms = self._terms
        if self._absorbed and given.get("absorb") is None:
            check_named(self._context, "absorb", "pass the keys, or their name, as absorb=")
            given = given | {"absorb": self._absorbed.layout.key_columns[0][0]}
        if given.get("x", ...) is None and not terms.degree:
            check_named(self._context, "x", "it cannot find those columns; pass X")
            given = given | {"x": table}
        if terms.formula and given.get("y", ...) is None:
            given = given | {"y": table}
        return super()._in_table(table, given)

    def _reads_other_rows(self) -> bool:
        return bool(self._terms.formula and self._terms.formula.has_lags)

    def _column_names(self) -> set[str]:
        terms = self._terms
        if terms.formula:
            return set(terms.formula.columns)
        return {variable.label for variable in terms.as_given().variables if variable.named}

    def _points(self, new: Placed) -> ModelPoints:
        return ModelPoints(self._models, self._terms, new, self._absorbed)

    def _heights(self, new: Placed) -> Any:
        return self._points(new).heights()

    def _residuals(self, new: Placed) -> Any:
        return self._points(new).residuals()

    def _band(self, new: Placed, level: float, weighting: Weighting | None) -> Interval:
        if self._absorbed and self._ratios is not None:
            raise ValueError(
                "bands are not supported with both absorb= and robust errors, which give no error "
                "for one key's intercept"
            )
        points, context, scatter = self._points(new), self._context, 0.0
        if weighting:
            at_weight_1 = points.beside(self._assumed_scatter) * context.y_ticks
            scatter = weighting.scatter(at_weight_1, weighting.column(new, points.xs), context)
        return points.band(t_multiplier(level, self.df_inference), scatter, self._errors)

    def _has_one_x(self) -> bool:
        terms = self._terms
        return len(terms.xs) == 1 and not (terms.factors or terms.formula or self._absorbed)

    def _for_a_plot(self) -> Any:
        """A formula of one column on another is a model of one x."""
        terms = self._terms
        columns = {variable.label for variable in terms.variables}
        if terms.formula and len(terms.xs) == 1 and columns <= set(terms.formula.columns):
            return self._like(terms._replace(formula=None), self._absorbed)
        return self

    def _passing_unseen(self) -> Any:
        """A row that the fit left out may have a level of its own."""
        terms = self._terms._replace(passes_unseen=True)
        return self._like(terms, self._absorbed)

    def _rows(self, new: Placed, weighting: Weighting) -> Rows:
        points = self._points(new)
        weights, numbers = weighting.column(new, points.xs), points.residuals_and_leverages()
        return Rows(self, self._context, new, points.heights, *numbers, weights)

    def _spans(self) -> Sequence[Span]:
        """A multiple regression's are rounded to float64, as format 1 saved them."""
        if not self._models.form.keeps_ranges:
            return [UNKNOWN_SPAN] * len(self._terms.xs)
        spans = self._array_of("ranges").reshape(-1, 2, 2) * [1, bool(self._terms.degree)]
        return list(spans.tolist())

    def _x_range(self) -> Span:
        return self._spans()[0]
