"""N-D Dask arrays. Workers bring each series' rows together, or tally some rows of them all."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._base.options import Options, as_integer
from .._engine.dispatch import check_result_size
from .._engine.fit_array import joined
from .._engine.fitting import Fitted, fitted
from .._engine.problem import posed
from .._engine.tally import Tally
from .._input.broadcasting import check_labels, check_one_x, laid_along
from .._input.choices import Model, WhichRows
from .._input.column import Column
from .._input.containers import is_dask
from .._input.dask_rows import Opaque, blocks_of, check_order, dask, with_known_chunks
from .._input.door import as_column, holding, unwrap
from .._input.factors import factors_of, rows_used, with_references
from .._input.keys import key_labels
from .._input.layout import labelled
from .._input.names import keys_in
from .._input.observations import Observations
from .._input.times import with_times
from .dask import compute, on_workers, reduce_collection
from .parts import Consume, naming, tallied_parts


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
) -> Tally:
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

    tally = tallied_parts(read, model.sure, options)
    shape = *tally.shape[1 : axis + 1], length, *tally.shape[axis + 1 :]
    layout, keys = labelled(observed, shape, axis, rows.dims, per_row=False), tally.layout.keys
    return tally._replace(layout=layout.grouped(np.asarray(keys), tally.layout.key_columns))


def _fit_block(
    model: Model,
    rows: WhichRows,
    keys: Opaque,
    options: Options,
    place: Any,
    observed: Opaque,
    *blocks: Any,
) -> Fitted:
    """Each column in Dask has a list of blocks, which follow each other along the axis."""

    def whole(column: Column, parts: list[Any]) -> Column:
        is_masked = any(map(np.ma.isMaskedArray, parts))
        join = np.ma.concatenate if is_masked else np.concatenate
        return (
            holding(column, join(parts, rows.axis) if parts[1:] else parts[0]) if parts else column
        )

    with naming(f"block {place}"):
        filled = observed.value.holding([*map(whole, observed.value.columns, blocks)])
        return fitted(posed(model, _read(filled), keys.value, rows, options), model.sure)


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
        lead = lead.rechunk({k: -1 if k == axis else "auto" for k in range(lead.ndim)})
    chunks = [
        next((a.chunks[k] for a in (lead, *arrays) if a.shape[k] != 1), (max(own, default=1),))
        for k, own in enumerate(known)
    ]

    def rechunked(array: Any) -> Any:
        cuts = {k: own for k, own in enumerate(chunks) if array.shape[k] == sum(own)}
        return array.rechunk(cuts) if cuts else array

    return [c.viewed(rechunked) if is_dask(c.values) else c for c in columns], chunks


def fit_blocks(
    inputs: Sequence[Any], model: Model, rows: WhichRows, options: Options, progress: bool
) -> Fitted:
    """A fit for each series, or for each of its windows. Any keys and times are in memory."""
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
    given = observed.columns
    lazy = [k for k, column in enumerate(given) if is_dask(column.values)]
    faces_rows = len(lazy) < len(given) or bool(keys or (window and window.on))
    check_order([given[k].values for k in lazy], faces_rows)
    columns, chunks = _chunked_alike([column.unlabelled() for column in given], axis)
    blocks = dict(zip(lazy, blocks_of([columns[k].values for k in lazy]), strict=True))
    ends = [np.cumsum([0, *own]) for own in chunks]

    def arguments(k: int, place: tuple[int, ...]) -> tuple[Column, list[Any]]:
        column = columns[k]
        at = [
            None if j == axis else 0 if n == 1 else place[j]
            for j, n in enumerate(column.values.shape)
        ]
        if k in blocks:
            index = tuple(slice(None) if j is None else j for j in at)
            return column._replace(values=np.empty(0)), list(blocks[k][index])
        cuts = zip(at, ends, column.values.shape, strict=True)
        index = tuple(
            slice(None) if j is None or n == 1 else slice(*own[j : j + 2]) for j, own, n in cuts
        )
        return column.viewed(lambda a: a[index]), []

    grid = [1 if k == axis else len(own) for k, own in enumerate(chunks)]
    series = np.prod([own[-1] for k, own in enumerate(ends) if k != axis or window], dtype=float)
    check_result_size(model, len(observed.xs), int(np.nan_to_num(series)))
    settings = model, WhichRows(axis, window), Opaque(keys), on_workers(options)
    fit_block, parts = dask.delayed(partial(_fit_block, *settings)), []
    for place in np.ndindex(*grid):
        templates, pieces = zip(*(arguments(k, place) for k in range(len(columns))), strict=True)
        parts.append(fit_block(place, Opaque(observed.holding(templates)), *pieces))
    arrays, terms, errors, _ = zip(*compute(parts, list, progress), strict=True)

    def whole_of(arrays: Sequence[Any]) -> Any:
        tiles = np.fromiter(arrays, object).reshape(grid)
        return joined(tiles if window else tiles.squeeze(axis))

    fits = whole_of(arrays)
    if not window:
        shape = *fits.shape[:axis], fits.layout.rows or 0, *fits.shape[axis:]
    layout = labelled(observed, shape, axis, rows.dims, per_row=bool(window))
    fits = fits.replaced(layout=layout, workers=options.workers)
    return Fitted(fits, terms[0], errors[0] and whole_of(errors).replaced(layout=layout))
