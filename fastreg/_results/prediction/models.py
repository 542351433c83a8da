"""Evaluates multiple and polynomial regressions at new points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._data.column import Booleans, Column
from ..._engine.derivatives import derivatives_of
from ..._engine.solutions.fit_array import Array, PerFit
from ..._engine.solutions.model_array import ModelArray, Omission
from ..._model.factors import Factor, expand_factors
from ..._model.observations import split_last
from ..._model.variables import Floats, scalar_or_array
from ..base import Result
from ..distributions import t_multiplier
from ..inference import assumed_scatter, inference_df
from ..tuples import Interval
from .alignment import MATRIX, Aligned
from .effects import (
    for_each_level,
    level_role,
    predictor_with_effects,
    rows_of_levels,
    with_other_effects,
)
from .kernel import Predictor, exponent_of, predictor_of, times_power_of_two
from .points import RowStatistics, Weighting, derivative_of_line


class ModelPoints:
    """Evaluates models at new values, with the methods of `Points`.

    With fixed effects, the columns that `level_role` names have each point's levels.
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
        if terms.may_lack_levels and "omitted" in models.numbers:
            self._xs[0] = _masked(self._xs[0], self._has_absent_level())

    def _has_absent_level(self) -> Booleans:
        """Return whether each point has a level that the rows of its own fit lacked."""
        flags, found = self._models.by_row("omitted").astype(np.int8), np.zeros((), bool)
        rows = self._new.per_fit(self._models.row_index)
        for margin, columns in self._terms.level_columns:
            own = flags[:, 1:][:, columns]
            lacks_reference = own[:, 0] & Omission.ABSENT_REFERENCE > 0
            is_reference = lacks_reference[rows]
            if margin is not None and margin >= 0 and lacks_reference.any():
                is_reference = is_reference & ~self._is_zero(margin)
            for j, is_absent in zip(columns, own.T & Omission.ABSENT_LEVEL > 0, strict=True):
                if is_absent.any() or lacks_reference.any():
                    is_zero = self._is_zero(j)
                    found = found | (is_absent[rows] & ~is_zero)
                    is_reference = is_reference & is_zero
            found = found | is_reference
        return found

    def _is_zero(self, predictor: int) -> Booleans:
        return np.asarray(self._terms.xs[predictor].exact(self._xs[predictor])[0] == 0)

    def predictors(self) -> Sequence[Column]:
        return self._xs

    def predict(self) -> Any:
        if len(self._fit._fixed_effects) > 1:
            return self._terms.y.value(*self._halves_with_all_effects())
        return self._predictor().predict(self._core_xs(), self._terms.y)

    def _halves_with_all_effects(self) -> tuple[Floats, Floats]:
        """Return the two halves of the fitted values of models that have several fixed effects."""
        effects = self._fit._fixed_effects
        rows = [*map(self._rows_of_levels, range(len(effects)))]
        k = [own.has_grand_means for own in effects].index(True)
        halves = predictor_with_effects(self._models, effects[k], rows[k]).halves(self._core_xs())
        return with_other_effects(halves, self._models, effects, rows)

    def _rows_of_levels(self, k: int) -> Array:
        """Return each point's row in the table of the k-th fixed effect."""
        effects, levels = self._fit._fixed_effects[k], self._new.columns[level_role(k)].values
        return rows_of_levels(effects, self._new.per_fit(self._models.get("effects")), levels)

    def residuals(self) -> Any:
        if len(self._fit._fixed_effects) > 1:
            hi, lo = self._halves_with_all_effects()
            y_hi, y_lo = self._terms.y.exact(self._new.columns["y"])
            return scalar_or_array(((y_hi - hi) + (y_lo - lo)) / self._terms.y_ticks)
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
        scatter = times_power_of_two(1.0, -exponent_of(self._models, "weight_exponent") // 2)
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
            return predictor_with_effects(models, effects[0], self._rows_of_levels(0))
        return predictor_of(models, self._indexes())

    def _indexes(self) -> Array | None:
        """Return the row of each point's model, or None if there is only one."""
        models = self._models
        is_only_one = not models.shape and models.size == 1
        return None if is_only_one else self._new.per_fit(models.row_index)

    @np.errstate(all="ignore")
    def _predictor_with_errors(self, scatter: PerFit) -> Predictor:
        """Return the fits with what their standard errors need, for noise of this scaled size."""
        models, effects = self._models, self._fit._fixed_effects
        if len(effects) > 1:
            raise ValueError(
                "bands and leverages are not supported with several fixed effects, whose "
                "covariance the result does not keep"
            )
        tables = {"slope_directions": models.by_row("slope_directions"), "scatter": scatter}
        if not effects:
            return self._predictor().with_tables(
                mean_loading=models.by_row("mean_loading"), **tables
            )
        # The first loading is that of the level's own mean.
        tables = {name: for_each_level(models, effects[0], own) for name, own in tables.items()}
        exponent = -for_each_level(models, effects[0], exponent_of(models, "weight_exponent"))
        mean_loading = times_power_of_two(effects[0].weights, exponent) ** -0.5
        return self._predictor().with_tables(mean_loading=mean_loading, **tables)


def _masked(column: Column, is_missing: Booleans) -> Column:
    """Return a column with these points missing too, in the shape to which both broadcast."""
    values, mask = np.broadcast_arrays(column.values, is_missing)
    return column._replace(values=values, mask=mask if column.mask is None else mask | column.mask)


def _indicators(factor: Factor, codes: Column) -> list[Column]:
    """Return a column of 0 and 1 for each level of a factor that has a coefficient."""
    first = 1 if factor.has_reference else 0
    return [codes._replace(level=level) for level in range(first, len(factor.levels))]
