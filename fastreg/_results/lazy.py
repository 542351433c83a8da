"""The results of a Dask-backed cube, whose fits are computed only when they are needed."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from .._data.dask_tiles import TileIndex, TileSplitter, map_tiles, object_tiles
from .._engine.solutions.fit_array import Array, labels_of_rows, unchanged
from .._model.key_lookup import KeyMatches, find_keys
from .._model.layout import Layout
from .base import LazyPlan, Result
from .curve_fit import CurveFit
from .estimate import Estimate
from .line_estimate import LineEstimate
from .line_fit import LineFit
from .model_fit import ModelFit

_SLOTS_WITHOUT_NUMBERS = "_fixed_effects", "_terms"
_SLOTS_WITH_NUMBERS = "_errors", "_line", "_solution"


def _from_sample(name: str) -> property:
    """Return a property that is read from the plan's sample, and so computes nothing."""
    return property(attrgetter(f"_plan.sample.{name}"))


class _Lazy:
    """The overrides that make a result class lazy.

    The result's own slots are left empty. Reading one reaches `__getattr__`, which computes all
    the fits if the slot holds numbers. Any member not overridden here thus computes them.
    """

    __slots__ = ()

    _plan: LazyPlan
    _computed: Any  # the ordinary result, once there is one
    _is_lazy = True

    _eager_type = _from_sample("__class__")
    _decays = _from_sample("_decays")
    _cov = _from_sample("_cov")
    _cluster_label = _from_sample("_cluster_label")
    _method = _from_sample("_method")
    has_intercept = _from_sample("has_intercept")

    def __getattr__(self, name: str) -> Any:
        if name in _SLOTS_WITHOUT_NUMBERS:
            return getattr(self._plan.sample, name)
        if name in _SLOTS_WITH_NUMBERS and hasattr(self._plan.sample, name):
            return getattr(self._compute(), name)
        raise AttributeError(f"{self._eager_type.__name__!r} object has no attribute {name!r}")

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(map(sum, self._plan.chunks))

    @property
    def _layout(self) -> Layout:
        return self._plan.layout

    _alignment = _layout

    def _compute(self, progress: bool = False) -> Any:
        if self._computed is None:
            self._computed = self._plan.compute(progress)
        return self._computed

    def _current_plan(self) -> LazyPlan:
        """Return the plan. Once the fits are computed, its tiles are slices that read no source."""
        plan, computed = self._plan, self._computed
        if computed is None:
            return plan
        splitter = TileSplitter([], plan.chunks)

        def task(block: TileIndex) -> tuple[object, ...]:
            return (partial(unchanged, computed._select(tuple(splitter.slices(block)))),)

        return plan._replace(tiles=object_tiles("gathered", task, plan.chunks, []))

    def _map(self, function: Callable[[Any], Any]) -> Any:
        return self._compute()._map(function)

    def _exported_fields(self) -> dict[str, Any]:
        plan, fields = self._current_plan(), {}
        for name, sample in plan.sample._exported_fields().items():
            own_chunks = [(size,) for size in sample.shape[len(plan.chunks) :]]
            chunks = [*plan.chunks, *own_chunks]
            fields[name] = map_tiles(
                name, partial(_read_field, name), plan.tiles, chunks, sample.dtype
            )
        return fields

    def _for_key(self, key: object) -> Any:
        plan = self._current_plan()
        if plan.layout.keys is None:
            return plan.sample.for_key(key)  # which raises
        found, chunks = find_keys(key, plan.layout), list(plan.chunks[1:])
        if np.ndim(found.indexes):
            layout = Layout(**labels_of_rows(plan.layout, found, len(plan.chunks)))
            row_axis = plan.layout.keyed_axis
            chunks.insert(row_axis, (len(found.indexes),))
        else:
            layout, row_axis = plan.layout.indexed_by(found.indexes, len(plan.chunks)), len(chunks)
        select = partial(_select_found, found)

        def task(block: TileIndex) -> tuple[object, ...]:
            return select, (plan.tiles.name, 0, *block[:row_axis], *block[row_axis + 1 :])

        def compute(progress: bool) -> Result:
            return select(self._compute(progress))

        tiles = object_tiles("for-key", task, chunks, [plan.tiles])
        return lazy_result(LazyPlan(tiles, chunks, plan.rows, layout, select(plan.sample), compute))

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return object.__new__, (self._eager_type,), self._compute().__getstate__()

    def __repr__(self) -> str:
        return f"{self._eager_type.__name__}(shape={self._shape}, lazy)"


def _read_field(name: str, fits: Estimate) -> Array:
    return np.array(fits._exported_field(name))


def _select_found(found: KeyMatches, fits: Result) -> Result:
    return fits._for_matches(found)


_LAZY_TYPES = {
    eager: type(eager.__name__, (_Lazy, eager), {"__slots__": ("_plan", "_computed")})
    for eager in (LineFit, ModelFit, CurveFit, LineEstimate)
}


def lazy_result(plan: LazyPlan) -> Any:
    """Return a lazy result, which is an instance of the same class as the plan's sample."""
    fits: Any = object.__new__(_LAZY_TYPES[type(plan.sample)])
    fits._plan, fits._computed = plan, None
    return fits
