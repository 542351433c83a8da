"""N-D Dask arrays. Workers bring each series' rows together, or tally some rows of them all."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from ..._base.options import Options, as_integer
from ..._data.column import Column
from ..._data.containers import is_dask, rank_of
from ..._data.convert import as_column, unwrap
from ..._data.dask_rows import check_order, with_known_chunks
from ..._data.dask_tiles import Cutter, block_limit, detached, of_objects, sample_of, taken
from ..._data.keys import key_labels
from ..._engine.aggregate import Aggregate
from ..._engine.dispatch import check_result_size
from ..._engine.fitting import Fitted, fitted
from ..._engine.problem import posed
from ..._engine.solutions.fit_array import joined
from ..._model.broadcasting import check_labels, check_one_x, laid_along
from ..._model.choices import Model, WhichRows
from ..._model.factors import factors_of, rows_used, with_references
from ..._model.inputs import keys_in
from ..._model.layout import Layout, labelled
from ..._model.observations import Observations
from ..._model.times import with_times
from ..._results.lazy import Plan, lazy_result
from ..._results.wrapping import as_result
from ..parts import Consume, naming, tallied_parts
from .rows import compute, on_workers, reduce_collection


def _laid(inputs: Sequence[Any], model: Model, axis: Any) -> tuple[Observations, int]:
    """With one number of dimensions. Lengths are checked block by block, as some are unknown."""
    observed = model.observed(inputs, unwrap)
    observed = observed.mapped(lambda c: c if is_dask(c.values) else as_column(c, c.name))
    ndim, axis = max(column.values.ndim for column in observed.columns), as_integer("axis", axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis is {axis}, but the input has {ndim} dimensions")
    axis %= ndim
    if not model.is_multiple:
        check_one_x(observed.xs[0], observed.y, axis)
    keys = [own for role, key in keys_in(inputs).items() for own in key_labels(key, role)]
    check_labels([*observed.columns, *keys], axis)
    widest = max((observed.y, *observed.columns), key=lambda column: column.values.ndim)
    return observed.mapped(
        lambda c: (
            laid_along(c, widest, axis)
            if c.values.ndim == 1
            else c.viewed(lambda a: a[(None,) * (ndim - a.ndim)])
        )
    ), axis


def _read(observed: Observations) -> Observations:
    return observed.mapped(lambda column: as_column(column, column.name))


def _of_rows(
    consume: Consume,
    model: Model,
    rows: WhichRows,
    inputs: Sequence[Any],
    options: Options,
    first_row: int,
) -> Any:
    """The inputs have their rows first, and the predictors in a dictionary."""
    observed = _read(Observations(list(inputs[0].values()), *inputs[1:3]))
    observed = observed.mapped(lambda column: column.viewed(lambda a: np.moveaxis(a, 0, rows.axis)))
    return consume(posed(model, observed, keys_in(inputs), rows, options, is_part=True))


def tally_groups(
    inputs: Sequence[Any], model: Model, rows: WhichRows, options: Options, progress: bool
) -> Aggregate:
    observed, axis = _laid(inputs, model, rows.axis)
    length = observed.y.values.shape[axis]

    def rows_first(array: Any) -> Any:
        array = np.moveaxis(array, axis, 0)
        return np.broadcast_to(array, (length, *array.shape[1:])) if array.shape[0] == 1 else array

    xs, y, weights = observed.mapped(lambda column: column.unlabelled().viewed(rows_first))
    inputs = dict(enumerate(xs)), y, weights, *inputs[3:]

    def read(consume: Consume) -> Any:
        each = partial(_of_rows, consume, model, rows._replace(axis=axis))
        return reduce_collection(None, inputs, each, options, progress)

    aggregate = tallied_parts(read, model.sure, options)
    shape = *aggregate.shape[1 : axis + 1], length, *aggregate.shape[axis + 1 :]
    layout = labelled(observed, shape, axis, rows.dims, per_row=False)
    return aggregate._replace(layout=layout.grouped(aggregate.layout))


def _fit_block(
    model: Model,
    rows: WhichRows,
    keys: Mapping[str, Any],
    options: Options,
    predictors: int,
    columns: Sequence[Column],
) -> Fitted:
    observed = _read(Observations(columns[:predictors], *columns[predictors:]))
    return fitted(posed(model, observed, keys, rows, options), model.sure)


def _named(place: Any, fit: Callable[[Any], Fitted], columns: Sequence[Column]) -> Fitted:
    with naming(f"block {place}"):
        return fit(columns)


def _chunked_alike(columns: list[Column], axis: int) -> tuple[list[Column], list[Any]]:
    """And the chunks. Those of unknown size stay so, unless other columns must be cut to match."""
    for k in range(columns[0].values.ndim):
        spanning = [c.values for c in columns if c.values.shape[k] != 1]
        counts = {a.numblocks[k] if np.isnan(a.shape[k]) else None for a in spanning}  # type: ignore[attr-defined]
        if k != axis and len(counts) > 1:
            columns = [c.viewed(with_known_chunks) if is_dask(c.values) else c for c in columns]
    sizes = list(zip(*(column.values.shape for column in columns), strict=True))
    known = [{n for n in own if n != 1 and not np.isnan(n)} for own in sizes]
    if any(len(own) > 1 for own in known):
        shapes = ", ".join(f"{column.name} {column.values.shape}" for column in columns)
        raise ValueError(f"these shapes do not broadcast together: {shapes}")
    arrays: list[Any] = [column.values for column in columns if is_dask(column.values)]
    lead = max(reversed(arrays), key=lambda a: np.prod(np.nan_to_num(a.shape, nan=2**40)))
    if lead.numblocks[axis] > 1 and not np.isnan(lead.shape).any():
        wanted = {k: -1 if k == axis else "auto" for k in range(lead.ndim)}
        lead = lead.rechunk(wanted, block_size_limit=block_limit(lead))
    chunks = [
        next((a.chunks[k] for a in (lead, *arrays) if a.shape[k] != 1), (max(own, default=1),))
        for k, own in enumerate(known)
    ]
    return columns, chunks


def fit_blocks(
    inputs: Sequence[Any], model: Model, rows: WhichRows, options: Options, progress: bool
) -> Any:
    """The result for each series, or for its groups or windows. Keys and times are in memory.

    That of DataArrays is lazy, unless its `progress` is to be shown.
    """
    observed, axis = _laid(inputs, model, rows.axis)
    window, keys = rows.window, keys_in(inputs)
    by = [keys["by"]] if "by" in keys else []
    # Every block must have the same levels, so those are all that occur.
    factors = factors_of(observed.xs, rows_used([], None, False))
    model = model._replace(factors=with_references(factors, options.intercept))
    if window:
        whole = observed.mapped(lambda c: c.viewed(with_known_chunks) if is_dask(c.values) else c)
        shape = np.broadcast_shapes(*(column.values.shape for column in whole.columns))
        labels = labelled(whole, shape, axis, rows.dims, per_row=True).labels(axis)
        window, observed = with_times(window, whole, axis, labels, by), whole
    lazy = [column.values for column in observed.columns if is_dask(column.values)]
    check_order(lazy, len(lazy) < len(observed.columns) or bool(keys or (window and window.on)))
    columns, chunks = _chunked_alike([column.unlabelled() for column in observed.columns], axis)
    sizes = [sum(own) for own in chunks]
    waits = is_lazy_cube(inputs, rows, progress) and all(size > 0 for size in sizes)
    if waits:
        columns, (keys, window) = [*map(detached, columns)], deepcopy((keys, window))
    cutter = Cutter(columns, chunks, axis)
    settings = model, WhichRows(axis, window), keys, on_workers(options), len(observed.xs)
    fit = partial(_fit_block, *settings)

    def of_fits(items: Sequence[Any], of_rows: Any) -> list[Any]:
        """From an item for each of the input's dimensions, one for each of the fits'."""
        others = [*items[:axis], *items[axis + 1 :]]
        return [*others[:axis], of_rows, *others[axis:]] if window else [of_rows] * len(by) + others

    def task(place: tuple[int, ...]) -> Any:
        at = dict(zip(of_fits(range(len(chunks)), axis), place, strict=True))
        place = tuple(at.get(k, 0) for k in range(len(chunks)))
        return cutter.task(partial(_named, place, fit), place)

    tiles = of_objects("fit", task, of_fits(chunks, [1]), cutter.sources)

    def layout_for(part: Layout, shape: Sequence[int]) -> Layout:
        layout = labelled(observed, shape, axis, rows.dims, per_row=bool(window))
        return layout if part.keys is None else layout.grouped(part)

    def gathered(progress: bool) -> Any:
        count = np.prod(of_fits(sizes, sizes[axis] if window else 1), dtype=float)
        check_result_size(model, len(observed.xs), int(np.nan_to_num(count)))
        parts = compute(list(tiles.to_delayed().flat), list, progress)
        arrays, terms, errors, _ = zip(*parts, strict=True)
        fits = joined(np.fromiter(arrays, object).reshape(tiles.shape))
        found = dict(zip(of_fits(range(len(chunks)), axis), fits.shape, strict=True))
        shape = [found.get(k, fits.layout.rows or 0) for k in range(len(chunks))]
        layout = layout_for(fits.layout, shape)
        fits = fits.replaced(layout=layout, workers=options.workers)
        robust = errors[0] and joined(np.fromiter(errors, object).reshape(tiles.shape))
        return as_result(Fitted(fits, terms[0], robust and robust.replaced(layout=layout)))

    if not waits:
        return gathered(progress)
    sample = as_result(fit([sample_of(column, axis, sizes[axis]) for column in columns]))
    own = of_fits(chunks, (sizes[axis] if window else len(sample),))
    results = taken("result", as_result, tiles, tiles.chunks, object)
    layout = layout_for(sample._layout(), sizes)
    return lazy_result(Plan(results, own, sizes[axis], layout, sample, gathered))


def is_lazy_cube(inputs: Sequence[Any], rows: WhichRows, progress: bool) -> bool:
    """Of inputs that have been aligned: whether every dimension has a name."""
    ranks = (rank_of(value) for value in inputs[1:3])
    return not progress and rows.dims is not None and max(ranks) == len(rows.dims.names)
