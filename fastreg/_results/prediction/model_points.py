"""New values of a model's predictors, each beside its own fit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.wide import two_sum
from ..._engine.fixed_effects import FixedEffects
from ..._engine.solutions.error_array import root_of, variance_ratios
from ..._engine.solutions.model_array import ModelArray
from ..._model.factors import spread
from ..._model.terms import Terms
from ..._model.variables import Floats, scalar_or_array
from ..inference import Interval
from .placement import Placed

_VALUES_AT_ONCE = 1 << 17

Reduce = Callable[[Floats, Any], Any]  # takes a block's coordinates, which come last, and its index


class ModelPoints:
    def __init__(
        self, models: ModelArray, terms: Terms, new: Placed, absorbed: FixedEffects | None = None
    ) -> None:
        """With `absorbed`, the `new` values have "absorb": the places of the points' keys."""
        self._models = models.through_the_origin() if absorbed else models
        self._terms, self.new, self._absorbed = terms, new, absorbed
        given = list(self.new.columns.values())[: len(terms.per_predictor(terms.xs))]
        places = self.beside(models.columns["place"])
        keys = self.new.columns["absorb"].values if absorbed else np.zeros((), int)
        shape = np.broadcast_shapes(places.shape, keys.shape, *(c.values.shape for c in given))
        self.xs = spread(
            [column.viewed(lambda a: np.broadcast_to(a, shape)) for column in given],
            terms.factors,
            lambda f, codes: [
                codes._replace(level=k) for k in range(f.has_reference, len(f.levels))
            ],
        )
        self._places, self._keys = np.broadcast_to(places, shape), np.broadcast_to(keys, shape)

    def beside(self, values: Any) -> Any:
        """One for each fit, so that they broadcast against the points."""
        return self.new.view(values) if self._models.shape and np.ndim(values) else values

    def _evaluated(self, reduce: Reduce | None = None) -> Any:
        """The halves of each height, in ticks of y; and what `reduce` makes of its coordinates."""
        shape, step = self._places.shape, max(64, _VALUES_AT_ONCE // len(self.xs))
        out = np.empty((2 + bool(reduce), *shape))
        for block in _blocks(shape, step):
            places = self._places[block]
            points = np.empty((2, len(self.xs), *np.shape(places)))
            for j, (x, column) in enumerate(zip(self._terms.xs, self.xs, strict=True)):
                points[0, j], points[1, j] = x.exact(column.viewed(lambda a, at=block: a[at]))
            flat = points.reshape(2, len(self.xs), places.size)
            if self._absorbed:
                keys = np.ravel(self._keys[block])
                found = within_keys(self._models, self._absorbed, keys, flat, bool(reduce))
            else:
                found = self._models.heights(np.ravel(places), flat, bool(reduce))
            found = found.reshape(len(found), *places.shape)
            out[:2, *block] = found[:2]
            if reduce:
                out[2, *block] = reduce(np.moveaxis(found[2:], 0, -1), block)
        return out

    @np.errstate(all="ignore")
    def heights(self) -> Any:
        return self._terms.y.value(*self._evaluated())

    def _residuals(self, hi: Any, lo: Any) -> Any:
        y, y_lo = self._terms.y.exact(self.new.columns["y"])
        return scalar_or_array(((y - hi) + (y_lo - lo)) / self._terms.y_ticks)

    @np.errstate(all="ignore")
    def residuals(self) -> Any:
        return self._residuals(*self._evaluated())

    @np.errstate(all="ignore")
    def residuals_and_leverages(self) -> tuple[Any, Any]:
        """The second are per unit of weight."""
        hi, lo, squares = self._evaluated(lambda coordinates, _: _squares(coordinates))
        exponent = np.intc(self.beside(self._models.get("weight_exponent")))
        return self._residuals(hi, lo), np.ldexp(squares, -exponent)

    @np.errstate(all="ignore")
    def band(self, t: Any, scatter: Any, errors: Any) -> Interval:
        """`t` has the fits' shape; `scatter` is that of new points, beside them."""

        def length(coordinates: Floats, block: Any) -> Any:
            classical = np.sqrt(_squares(coordinates))
            if not (errors and errors.is_robust):
                return classical
            rows = self.beside(errors.columns["place"])
            rows = np.broadcast_to(rows, self._places.shape)[block] if errors.shape else rows
            found = variance_ratios(coordinates[..., None, :], errors.table.ratios[rows])
            return classical * root_of(found[..., 0], "the model's height", not np.any(scatter))

        hi, lo, error = self._evaluated(length)
        own, exponent = (
            self.beside(self._models.get(n)) for n in ("assumed_scatter", "y_exponent")
        )
        reach = self.beside(t) * np.hypot(np.ldexp(error * own, np.intc(exponent)), scatter)
        ends = (self._terms.y.value(hi, lo + side * reach) for side in (-1, 1))
        return Interval._make(ends)


def _squares(coordinates: Floats) -> Any:
    return np.einsum("...i,...i", coordinates, coordinates)


def within_keys(
    models: ModelArray, absorbed: FixedEffects, keys: Any, points: Floats, with_coordinates: bool
) -> Floats:
    """As `heights` of a model through the origin, moved to each key's means. -1 is no key."""
    means = absorbed.means[keys].T
    means["nearest"][:, keys < 0] = np.nan
    runs, rests = two_sum(points[0], -means["nearest"][:-1])
    runs = np.array([runs, rests + (points[1] - means["rest"][:-1])], order="C")
    found = models.heights(np.zeros(len(keys), np.int64), runs, with_coordinates)
    found[0], rests = two_sum(found[0], means["nearest"][-1])
    found[1] += rests + means["rest"][-1]
    if with_coordinates:
        exponent = np.intc(models.get("weight_exponent"))
        found[2] = np.ldexp(absorbed.weights[keys], -exponent) ** -0.5
    return found


def _blocks(shape: tuple[int, ...], size: int) -> list[tuple[Any, ...]]:
    """Indexes that cut an array into at least one part, each of about this size or less."""
    if np.prod(shape) <= size:
        return [(...,)]
    inner = int(np.prod(shape[1:]))
    if inner > size:
        return [(k, *rest) for k in range(shape[0]) for rest in _blocks(shape[1:], size)]
    return [(slice(k, k + size // inner),) for k in range(0, shape[0], size // inner)]
