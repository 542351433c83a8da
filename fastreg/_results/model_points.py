"""New values of a model's predictors, each beside its own fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.model_array import ModelArray
from .._input.new_values import for_model
from .._input.terms import Terms
from .._input.variables import plain
from .inference import Interval

_VALUES_AT_ONCE = 1 << 17


class ModelPoints:
    def __init__(self, models: ModelArray, terms: Terms, X: Any, others: Mapping[str, Any]) -> None:
        self._models, self._terms = models, terms
        self.new = for_model(terms, models.shape, models.layout, X, others)
        xs, places = (
            list(self.new.columns.values())[: len(terms.xs)],
            self.beside(models.columns["place"]),
        )
        shape = np.broadcast_shapes(places.shape, *(column.values.shape for column in xs))
        self.xs = [column.viewed(lambda a: np.broadcast_to(a, shape)) for column in xs]
        self._places = np.broadcast_to(places, shape)

    def beside(self, values: Any) -> Any:
        """One for each fit, so that they broadcast against the points."""
        return self.new.view(values) if self._models.shape else values

    def _evaluated(self, with_errors: bool) -> Any:
        """The halves of each height and perhaps its error, in ticks of y."""
        shape, step = self._places.shape, max(64, _VALUES_AT_ONCE // len(self.xs))
        out = np.empty((2 + with_errors, *shape))
        for block in _blocks(shape, step):
            places = self._places[block]
            points = np.empty((2, len(self.xs), *np.shape(places)))
            for j, (x, column) in enumerate(zip(self._terms.xs, self.xs, strict=True)):
                points[0, j], points[1, j] = x.exact(column.viewed(lambda a, at=block: a[at]))  # type: ignore[misc]
            flat = points.reshape(2, len(self.xs), places.size)
            found = self._models.heights(np.ravel(places), flat, with_errors)
            out[:, *block] = found.reshape(len(out), *places.shape)
        return out

    @np.errstate(all="ignore")
    def heights(self) -> Any:
        return self._terms.y.value(*self._evaluated(False))

    @np.errstate(all="ignore")
    def residuals(self) -> Any:
        (hi, lo), (y, y_lo) = self._evaluated(False), self._terms.y.exact(self.new.columns["y"])
        return plain(((y - hi) + (y_lo - lo)) / self._terms.y_ticks)

    @np.errstate(all="ignore")
    def band(self, t: Any, scatter: Any) -> Interval:
        """`t` has the fits' shape; `scatter` is that of new points, beside them."""
        hi, lo, error = self._evaluated(True)
        reach = self.beside(t) * np.hypot(error, scatter)
        ends = (self._terms.y.value(hi, lo + side * reach) for side in (-1, 1))
        return Interval._make(map(self.new.label, ends))


def _blocks(shape: tuple[int, ...], size: int) -> list[tuple[Any, ...]]:
    """Indexes that cut an array into at least one part, each of about this size or less."""
    if np.prod(shape) <= size:
        return [(...,)]
    inner = int(np.prod(shape[1:]))
    if inner > size:
        return [(k, *rest) for k in range(shape[0]) for rest in _blocks(shape[1:], size)]
    return [(slice(k, k + size // inner),) for k in range(0, shape[0], size // inner)]
