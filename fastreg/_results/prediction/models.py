"""Evaluates multiple and polynomial regressions at new points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._data.column import Column
from ..._engine.derivatives import derivatives_of
from ..._engine.fixed_effects import FixedEffects
from ..._engine.solutions.fit_array import Array, PerFit
from ..._engine.solutions.model_array import ModelArray
from ..._model.factors import Factor, expand_factors
from ..._model.observations import split_last
from ..._model.variables import scalar_or_array
from ..base import Result
from ..distributions import t_multiplier
from ..inference import assumed_scatter, inference_df
from ..tuples import Interval
from .alignment import MATRIX, Aligned
from .kernel import Predictor, times_power_of_two
from .points import RowStatistics, Weighting, derivative_of_line


class ModelPoints:
    """Evaluates models at new values, with the methods of `Points`.

    With fixed effects, the column "absorb" has the index of each point's effect.
    """

    def __init__(self, fit: Result, new: Aligned) -> None:
        models, terms = fit._solution, fit._terms
        assert isinstance(models, ModelArray)
        self._fit, self._models, self._terms, self._new = fit, models, terms, new
        if matrix := new.columns.get(MATRIX):
            self._xs = split_last(matrix)
        else:
            given = list(new.columns.values())[: len(terms.as_given().xs)]
            self._xs = expand_factors(given, terms.factors, _indicators)

    def predictors(self) -> Sequence[Column]:
        return self._xs

    def predict(self) -> Any:
        return self._predictor().predict(self._core_xs(), self._terms.y)

    def residuals(self) -> Any:
        y, y_ticks = self._terms.y.for_core(self._new.columns["y"]), self._terms.y_ticks
        return scalar_or_array(self._predictor().residuals(self._core_xs(), y, y_ticks)[0])

    def derivative(self, order: int) -> Any:
        models, terms, (x,) = self._models, self._terms, self._xs
        if order <= terms.degree:
            return derivatives_of(models, self._indexes(), terms.x.for_core(x), order)
        # Above a polynomial's degree, any of its coefficients shows which fits are NaN.
        slope = self._new.per_fit(models.get("slopes" if terms.degree else "estimates")[..., -1])
        return derivative_of_line(slope, order, terms.x, x)

    def diagnose(self, weighting: Weighting) -> RowStatistics:
        weights, y = self._weights(weighting), self._terms.y.for_core(self._new.columns["y"])
        scatter = times_power_of_two(1.0, -_exponent(self._models, "weight_exponent") // 2)
        predictor = self._predictor_with_errors(scatter)
        outputs = predictor.residuals(self._core_xs(), y, self._terms.y_ticks, True)
        return RowStatistics(self.predict, outputs[0], outputs[1], weights)

    @np.errstate(all="ignore")
    def band(self, level: float, weighting: Weighting | None) -> Interval:
        fit, terms, per_fit = self._fit, self._terms, self._new.per_fit
        if fit._fixed_effects and fit._errors and fit._errors.is_robust:
            raise ValueError(
                "bands are not supported with both absorb= and robust errors, which give no error "
                "for one key's intercept"
            )
        noise = None
        if weighting:
            at_weight_1 = per_fit(assumed_scatter(fit)) * terms.y_ticks
            noise = weighting.scatter(at_weight_1, self._weights(weighting), terms)
        t = per_fit(t_multiplier(level, inference_df(fit)))
        predictor = self._predictor_with_errors(self._models.by_row("assumed_scatter"))
        predictor = predictor.with_errors(fit._errors, self._new.view)
        return predictor.band(self._core_xs(), terms.y, t, noise)

    def _weights(self, weighting: Weighting) -> Column | None:
        return weighting.column(self._new, self._xs)

    def _core_xs(self) -> Sequence[Column]:
        """Return the predictors as the core reads them. A matrix has been checked as a whole."""
        if matrix := self._new.columns.get(MATRIX):
            return split_last(matrix._replace(mask_omits=False)) if matrix.mask_omits else self._xs
        return [own.for_core(x) for own, x in zip(self._terms.xs, self._xs, strict=True)]

    def _predictor(self) -> Predictor:
        models = self._models
        if effects := self._fit._fixed_effects:
            return predictor_with_effects(models, effects, self._new.columns["absorb"].values)
        return _predictor_of(models, self._indexes())

    def _indexes(self) -> Array | None:
        """Return the row of each point's model, or None if there is only one."""
        models = self._models
        is_only_one = not models.shape and models.size == 1
        return None if is_only_one else self._new.per_fit(models.row_index)

    @np.errstate(all="ignore")
    def _predictor_with_errors(self, scatter: PerFit) -> Predictor:
        """Return the fits with what their standard errors need, for noise of this scaled size."""
        models = self._models
        if effects := self._fit._fixed_effects:  # The first loading is that of the key's own mean.
            exponent = -_exponent(models, "weight_exponent")
            mean_loading = times_power_of_two(effects.weights, exponent) ** -0.5
        else:
            mean_loading = models.by_row("mean_loading")
        directions = models.by_row("slope_directions")
        return self._predictor().with_tables(
            mean_loading=mean_loading, slope_directions=directions, scatter=scatter
        )


def _exponent(models: ModelArray, name: str) -> PerFit:
    """Return an exponent of each model, or the number 0 if they are all 0."""
    exponents = models.numbers.get(name)
    return exponents if exponents is not None and np.count_nonzero(exponents) else 0


def _predictor_of(models: ModelArray, indexes: Array | None) -> Predictor:
    """Describe models whose rows of states are at these indexes."""
    names = ["pivot", "pivot_lo", "slopes_lo", "nodes", "sse", "weight", "n"]
    if models.has_intercept:
        names += ["y_mean", "y_mean_lo"]
    tables = {name: models.numbers[name] for name in names if name in models.numbers}
    tables["slopes"] = models.by_row("slopes")
    of_x = "x_exponent" if models.form.degree else "exponents"
    for table, name in ("exponents", of_x), ("y_exponent", "y_exponent"):
        if isinstance(exponents := _exponent(models, name), np.ndarray):
            tables[table] = exponents
    return Predictor(tables, indexes, models.workers)


def predictor_with_effects(models: ModelArray, effects: FixedEffects, keys: Array) -> Predictor:
    """Describe one model that has an intercept for each key, and so pivots on that key's means.

    `keys` holds each point's index into `effects`, with -1 for a missing key.
    """
    tables = {}
    for half, suffix in ("nearest", ""), ("rest", "_lo"):
        means = effects.means[half]
        tables[f"pivot{suffix}"] = times_power_of_two(
            means[:, :-1], -_exponent(models, "exponents")
        )
        tables[f"y_mean{suffix}"] = times_power_of_two(
            means[:, -1], -_exponent(models, "y_exponent")
        )
    return _predictor_of(models, keys).with_tables(**tables)


def _indicators(factor: Factor, codes: Column) -> list[Column]:
    """Return a column of 0 and 1 for each level of a factor that has a coefficient."""
    first = 1 if factor.has_reference else 0
    return [codes._replace(level=level) for level in range(first, len(factor.levels))]
