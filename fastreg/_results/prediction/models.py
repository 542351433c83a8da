"""Evaluates multiple and polynomial regressions at new points, a block of points at a time."""

from collections.abc import Callable, Sequence
from math import prod
from types import EllipsisType
from typing import Any

import numpy as np

from ..._base.double_double import split, two_sum
from ..._data.column import Column
from ..._engine.fixed_effects import FixedEffects
from ..._engine.solutions.error_array import error_factor, variance_ratios
from ..._engine.solutions.fit_array import Array
from ..._engine.solutions.model_array import ModelArray
from ..._model.factors import Factor, expand_factors
from ..._model.observations import split_last
from ..._model.variables import Floats, scalar_or_array
from ..base import Result
from ..distributions import t_multiplier
from ..inference import assumed_scatter, inference_df
from ..tuples import Interval
from .alignment import MATRIX, Aligned
from .points import RowStatistics, Weighting

_VALUES_AT_ONCE = 1 << 17

Block = tuple[int | slice | EllipsisType, ...]  # indexes the points
Reduce = Callable[[Floats, Block], Floats]  # from a block's loadings (..., K) to one number each


class ModelPoints:
    """Evaluates models at new values, with the methods of `Points`.

    With fixed effects, the column "absorb" has the index of each point's effect.
    """

    def __init__(self, fit: Result, new: Aligned) -> None:
        models, terms, effects = fit._solution, fit._terms, fit._fixed_effects
        assert isinstance(models, ModelArray)
        self._fit, self._terms, self._new = fit, terms, new
        self._solution = models.through_the_origin() if effects else models
        self._matrix = new.columns.get(MATRIX)
        rows = new.per_fit(models.row_index)
        self._xs: Sequence[Column] = ()
        if self._matrix:
            shape = self._matrix.values.shape[:-1]
        else:
            given = list(new.columns.values())[: len(terms.as_given().xs)]
            shapes = {column.values.shape for column in given}
            if effects:
                shapes.add(new.columns["absorb"].values.shape)
            if rows.ndim:
                shapes.add(rows.shape)
            shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
            given = [_broadcast(column, shape) for column in given]
            self._xs = expand_factors(given, terms.factors, _indicators)
        self._shape, self._rows = shape, rows

    def predictors(self) -> Sequence[Column]:
        return split_last(self._matrix) if self._matrix else self._xs

    @np.errstate(all="ignore")
    def predict(self) -> Any:
        fitted = self._evaluate()
        return self._terms.y.value(fitted[0], fitted[1])

    @np.errstate(all="ignore")
    def residuals(self) -> Any:
        fitted = self._evaluate()
        return self._residuals(fitted[0], fitted[1])

    @np.errstate(all="ignore")
    def diagnose(self, weighting: Weighting) -> RowStatistics:
        weights = self._weights(weighting)
        hi, lo, squares = self._evaluate(lambda loadings, _: _squared_norms(loadings))
        exponent = np.intc(self._new.per_fit(self._solution.get("weight_exponent")))
        leverages = np.ldexp(squares, -exponent)
        return RowStatistics(self.predict, self._residuals(hi, lo), leverages, weights)

    @np.errstate(all="ignore")
    def band(self, level: float, weighting: Weighting | None) -> Interval:
        fit, terms, per_fit = self._fit, self._terms, self._new.per_fit
        errors = fit._errors if fit._errors and fit._errors.is_robust else None
        if fit._fixed_effects and errors:
            raise ValueError(
                "bands are not supported with both absorb= and robust errors, which give no error "
                "for one key's intercept"
            )
        scatter = 0.0
        if weighting:
            at_weight_1 = per_fit(assumed_scatter(fit)) * terms.y_ticks
            scatter = weighting.scatter(at_weight_1, self._weights(weighting), terms)
        t = t_multiplier(level, inference_df(fit))

        def error_at_unit_scatter(loadings: Floats, block: Block) -> Floats:
            error: Floats = np.sqrt(_squared_norms(loadings))
            if errors:
                rows = per_fit(errors.row_index)
                if errors.shape:
                    rows = np.broadcast_to(rows, self._shape)[block]
                ratio = variance_ratios(loadings[..., None, :], errors.table.meat[rows])[..., 0]
                error = error * error_factor(ratio, "the fitted value", bool(np.any(scatter)))
            return error

        hi, lo, error = self._evaluate(error_at_unit_scatter)
        scaled_error = error * per_fit(self._solution.get("assumed_scatter"))
        error = np.ldexp(scaled_error, np.intc(per_fit(self._solution.get("y_exponent"))))
        margin = per_fit(t) * np.hypot(error, scatter)
        return Interval(terms.y.value(hi, lo - margin), terms.y.value(hi, lo + margin))

    def _weights(self, weighting: Weighting) -> Column | None:
        return weighting.column(self._new, self.predictors() if weighting.function else ())

    def _residuals(self, hi: Floats, lo: Floats) -> Any:
        y, y_lo = self._terms.y.exact(self._new.columns["y"])
        return scalar_or_array(((y - hi) + (y_lo - lo)) / self._terms.y_ticks)

    def _evaluate(self, reduce: Reduce | None = None) -> Floats:
        """Return the hi and lo parts of the fitted values, in ticks of y: shape (2, ...).

        With `reduce`, a third row holds what that makes of each point's loadings.
        """
        shape, block_size = self._shape, max(64, _VALUES_AT_ONCE // len(self._terms.xs))
        if prod(shape) <= block_size and not reduce:
            return self._evaluate_block((...,), False)
        out = np.empty((3 if reduce else 2, *shape))
        for block in _blocks(shape, block_size):
            found = self._evaluate_block(block, bool(reduce))
            out[:2, *block] = found[:2]
            if reduce:
                out[2, *block] = reduce(np.moveaxis(found[2:], 0, -1), block)
        return out

    def _evaluate_block(self, block: Block, with_loadings: bool) -> Floats:
        """Return what `ModelArray.predict` does, with the block's shape for the last dimensions."""
        points = self._points(block)
        shape = points.shape[2:]
        flat = points.reshape(2, points.shape[1], prod(shape))
        if effects := self._fit._fixed_effects:
            keys = np.broadcast_to(self._new.columns["absorb"].values, self._shape)[block]
            found = predict_with_effects(self._solution, effects, keys.ravel(), flat, with_loadings)
        else:
            if self._rows.ndim:
                rows = np.broadcast_to(self._rows, self._shape)[block].ravel()
            else:
                rows = self._rows.repeat(flat.shape[2])
            found = self._solution.predict(rows, flat, with_loadings)
        return found.reshape(len(found), *shape)

    def _points(self, block: Block) -> Floats:
        """Return a block's predictors as hi and lo halves: shape (2, predictors, ...)."""
        if self._matrix:
            values = self._matrix.values[block].T
            points = np.empty((2, *values.shape))
            points[0], points[1] = split(values)
            return points
        columns = self._xs
        if block != (...,):
            columns = [column.viewed(lambda array: array[block]) for column in columns]
        points = np.empty((2, len(columns), *columns[0].values.shape))
        for j, (variable, column) in enumerate(zip(self._terms.xs, columns, strict=True)):
            points[0, j], points[1, j] = variable.exact(column)
        return points


def predict_with_effects(
    models: ModelArray, effects: FixedEffects, keys: Array, points: Floats, with_loadings: bool
) -> Floats:
    """Return what `ModelArray.predict` does, for a model with an intercept for each key.

    `models` must go through the origin, since each point is demeaned by its key's means. `keys`
    holds indexes into `effects`, with -1 for a missing key.
    """
    means = effects.means[keys].T
    means["nearest"][:, keys < 0] = np.nan
    dx, dx_lo = two_sum(points[0], -means["nearest"][:-1])
    demeaned = np.array([dx, dx_lo + (points[1] - means["rest"][:-1])], order="C")
    found = models.predict(np.zeros(len(keys), np.int64), demeaned, with_loadings)
    found[0], carry = two_sum(found[0], means["nearest"][-1])
    found[1] += carry + means["rest"][-1]
    if with_loadings:  # the first loading is that of the key's own mean
        exponent = np.intc(models.get("weight_exponent"))
        found[2] = np.ldexp(effects.weights[keys], -exponent) ** -0.5
    return found


def _broadcast(column: Column, shape: tuple[int, ...]) -> Column:
    if column.values.shape == shape and column.mask is None:
        return column
    return column.viewed(lambda array: np.broadcast_to(array, shape))


def _indicators(factor: Factor, codes: Column) -> list[Column]:
    """Return a column of 0 and 1 for each level of a factor that has a coefficient."""
    first = 1 if factor.has_reference else 0
    return [codes._replace(level=level) for level in range(first, len(factor.levels))]


def _squared_norms(loadings: Floats) -> Floats:
    squares: Floats = np.einsum("...i,...i", loadings, loadings)
    return squares


def _blocks(shape: tuple[int, ...], size: int) -> list[Block]:
    """Return indexes that cut an array into at least one part, each of about this size or less."""
    if prod(shape) <= size:
        return [(...,)]
    inner = prod(shape[1:])
    if inner > size:
        return [(k, *rest) for k in range(shape[0]) for rest in _blocks(shape[1:], size)]
    return [(slice(k, k + size // inner),) for k in range(0, shape[0], size // inner)]
