"""Puts a question to fits a block at a time, where they or the new values are in Dask."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..._data.column import Column
from ..._data.containers import is_dask
from ..._data.convert import as_column
from ..._data.dask_rows import check_order
from ..._data.dask_tiles import Chunks, Cutter, Place, detached, of_objects, sample_of, taken
from .placement import Placed, as_they_lie


def in_blocks(
    question: Callable[[Any, Placed], Any], fit: Any, new: Placed, plan: Any = None
) -> Any:
    """The answer, or a named tuple of them, as Dask arrays. A `plan` stands for lazy fits."""
    axes, columns = list(new.axes or ()), [*map(detached, new.columns.values())]
    lazy = [column.values for column in columns if is_dask(column.values)]
    check_order(
        lazy, bool(axes) or any(c.values.size > 1 for c in columns if not is_dask(c.values))
    )
    own = new.view(np.broadcast_to(0, fit.shape)).shape if axes else ()
    shape = np.broadcast_shapes(own, *(column.values.shape for column in columns))
    columns = [c.viewed(lambda a: a[(None,) * (len(shape) - a.ndim) + (...,)]) for c in columns]
    cutter = Cutter(columns, chunks := _chunks(shape, columns, axes, plan))
    ask = partial(_ask, question, list(new.columns), new.view)

    def task(place: Place) -> Any:
        index = tuple(slice(None) if own[k] == 1 else cutter.slices(place)[k] for k in axes)
        size = tuple(sizes[j] for sizes, j in zip(chunks, place, strict=True))
        if plan:
            key = plan.tiles.name, *(place[k] * (own[k] > 1) for k in axes)
            return cutter.task(partial(ask, size), place, key)
        return cutter.task(partial(ask, size, fit=fit._entries(index) if axes else fit), place)

    first = (slice(1),) * len(axes)
    some = (plan.sample if plan else fit)._entries(first) if axes else fit
    samples = [_sample(role, column) for role, column in zip(new.columns, columns, strict=True)]
    sample = ask((1,) * len(shape), samples, some)
    tiles = of_objects("answer", task, chunks, [*cutter.sources, *([plan.tiles] if plan else [])])
    parts = [taken("part", itemgetter(k), tiles, chunks, a.dtype) for k, a in enumerate(sample)]
    return parts[0] if type(sample) is tuple else sample._make(parts)


def _chunks(
    shape: Sequence[int], columns: Sequence[Column], axes: Sequence[int], plan: Any
) -> Chunks:
    """The fits' own, if they are lazy: a cube that was fitted then shares its tasks with them."""
    arrays: list[Any] = [column.values for column in columns if is_dask(column.values)]
    arrays.sort(key=lambda array: -array.size)
    known: dict[int, Sequence[int]] = dict(zip(axes, plan.chunks, strict=True)) if plan else {}

    def along(k: int, size: int) -> Sequence[int]:
        if sum(known.get(k, ())) == size:
            return known[k]
        if plan and k not in axes:
            step: int = plan.rows
            return (step,) * (size // step) + (size % step,) * bool(size % step)
        return next((array.chunks[k] for array in arrays if array.shape[k] == size), (size,))

    return [along(k, size) for k, size in enumerate(shape)]


def _sample(role: str, column: Column) -> Column:
    """It gives the answer's type, and any refusal now rather than when that is computed."""
    sample = sample_of(column)
    if role == "weights" and is_dask(column.values):
        return sample._replace(mask=None)
    return sample._replace(mask=np.ones(sample.values.shape, bool)) if role == "y" else sample


def _ask(question: Any, roles: Any, view: Any, shape: Any, columns: Any, fit: Any) -> Any:
    given = {role: as_column(column, role) for role, column in zip(roles, columns, strict=True)}
    found = question(fit, as_they_lie(**given)._replace(view=view))

    def whole(values: Any) -> Any:
        return (
            np.asarray(values)
            if np.shape(values) == shape
            else np.broadcast_to(values, shape).copy()
        )

    return type(found)(*map(whole, found)) if isinstance(found, tuple) else (whole(found),)
