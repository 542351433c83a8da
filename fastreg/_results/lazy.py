"""The fits of a Dask-backed cube, which are made only when they are needed."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .._data.containers import is_xarray, rank_of
from .._data.dask_tiles import Chunks, Cutter, Place, of_objects, taken
from .._engine.solutions.chosen_lines import for_each_row
from .._engine.solutions.fit_array import layout_of_rows
from .._model.key_lookup import Found, find_keys
from .._model.layout import Layout
from .curve_fit import CurveFit
from .line_fit import LineFit
from .model_fit import ModelFit
from .prediction.lazy_answers import in_blocks
from .prediction.placement import Placed

_WITHOUT_NUMBERS = "_absorbed", "_context", "_model", "_span", "_terms"
_WITH_NUMBERS = "_errors", "_line", "_models", "_solution"


class Plan(NamedTuple):
    tiles: Any  # a Dask array with an ordinary result for each block of the fits
    chunks: Chunks  # of the fits
    rows: int  # of each series
    layout: Layout
    sample: Any  # the result for one series, which has all that is not a number
    gathered: Callable[[bool], Any]  # all the fits in memory, with or without a progress bar


def _of_sample(name: str) -> Any:
    return property(attrgetter(f"_plan.sample.{name}"))


class _Lazy:
    """Whatever is not overridden here reads a slot that is empty, and so gathers the fits."""

    __slots__ = ()

    _plan: Plan
    _whole: Any

    def __getattr__(self, name: str) -> Any:
        if name in _WITHOUT_NUMBERS:
            return getattr(self._plan.sample, name)
        if name in _WITH_NUMBERS and hasattr(self._plan.sample, name):
            return getattr(self.compute(), name)
        raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")

    _kind, _decays, cov = _of_sample("__class__"), _of_sample("_decays"), _of_sample("cov")
    has_intercept = _of_sample("has_intercept")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(sum, self._plan.chunks))

    def __len__(self) -> int:
        return self.shape[0]

    def _layout(self) -> Layout:
        return self._plan.layout

    _placing = _layout

    def compute(self, *, progress: bool = False) -> Any:
        if self._whole is None:
            self._whole = self._plan.gathered(progress)
        return self._whole

    def _current(self) -> Plan:
        """Once the fits have been gathered, its tiles are slices of them, and read no source."""
        plan, whole = self._plan, self._whole
        if whole is None:
            return plan
        cutter = Cutter([], plan.chunks)

        def task(place: Place) -> Any:
            return (partial(_itself, whole._entries(tuple(cutter.slices(place)))),)

        return plan._replace(tiles=of_objects("gathered", task, plan.chunks, []))

    def _picked(self, pick: Callable[[Any], Any]) -> Any:
        return self.compute()._picked(pick)

    def _passing_unseen(self) -> Any:
        return self.compute()._passing_unseen()

    def _asked(self, data: Any, waits: bool = False, **given: Any) -> Any:
        """A bare value gets an array, as a field does."""
        if data is None and not any(rank_of(own) or is_xarray(own) for own in given.values()):
            return self.compute()._asked(data, waits, **given)
        return super()._asked(data, waits, **given)  # type: ignore[misc]

    def _evaluated(self, question: Callable[[Any, Placed], Any], new: Placed) -> Any:
        if new.axes is None or not all(column.values.size for column in new.columns.values()):
            return self.compute()._evaluated(question, new)
        return in_blocks(question, self, new, self._current())

    def _exported(self, *names: str) -> dict[str, Any]:
        plan = self._current()
        return {
            name: taken(
                name,
                partial(_field, name),
                plan.tiles,
                [*plan.chunks, *((size,) for size in values.shape[len(plan.chunks) :])],
                values.dtype,
            )
            for name, values in plan.sample._exported(*names).items()
        }

    def for_key(self, key: Any) -> Any:
        plan = self._current()
        if plan.layout.keys is None:
            return plan.sample.for_key(key)  # which refuses
        found, chunks = find_keys(key, plan.layout), list(plan.chunks[1:])
        if np.ndim(found.places):
            layout = Layout(**layout_of_rows(plan.layout, found, len(plan.chunks)))
            chunks.insert(rows := plan.layout.keyed_axis, (len(found.places),))
        else:
            layout, rows = plan.layout.after(found.places, len(plan.chunks)), len(chunks)
        pick = partial(_for_rows, found)

        def task(place: Place) -> Any:
            return pick, (plan.tiles.name, 0, *place[:rows], *place[rows + 1 :])

        def gathered(progress: bool) -> Any:
            return pick(self.compute(progress=progress))

        tiles = of_objects("for-key", task, chunks, [plan.tiles])
        return lazy_result(Plan(tiles, chunks, plan.rows, layout, pick(plan.sample), gathered))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__new__, (self._kind,), self.compute().__getstate__()

    def __repr__(self) -> str:
        return f"{self._kind.__name__}(shape={self.shape}, lazy)"


def _itself(fits: Any) -> Any:
    return fits


def _field(name: str, fits: Any) -> Any:
    return np.array(getattr(fits, name))


def _for_rows(found: Found, fits: Any) -> Any:
    return fits._picked(lambda own: for_each_row(own, found))


_LAZY = {
    kind: type(kind.__name__, (_Lazy, kind), {"__slots__": ("_plan", "_whole")})
    for kind in (LineFit, ModelFit, CurveFit)
}


def lazy_result(plan: Plan) -> Any:
    fits: Any = object.__new__(_LAZY[type(plan.sample)])
    fits._plan, fits._whole = plan, None
    return fits
