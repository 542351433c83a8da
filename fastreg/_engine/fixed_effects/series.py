"""Fits several y that have fixed effects, as the groups of one long series.

Each y may lack other rows, and so has its own singletons and its own effects. Short series are
copied end to end in batches, with their index as the first part of `by`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.factorize import factorize
from ..._data.keys import KeyColumn, key_columns
from ..._model.layout import ONE_FIT
from ..problem import Problem, grid_of
from .table import FixedEffects

_VALUES_PER_BATCH = 1 << 22


def stacked_batches(problem: Problem) -> Iterator[Problem]:
    """Yield the problem of each batch of series. Its fits are in order of series, then of group."""
    step = max(_VALUES_PER_BATCH // (len(problem.observed.columns) * max(problem.rows, 1)), 1)
    for first in range(0, problem.series, step):
        yield _stacked(problem, np.arange(first, min(first + step, problem.series)))


def _stacked(problem: Problem, series: NDArray[np.intp]) -> Problem:
    """Return the problem whose rows are those of these series, one after another."""
    shape = problem.rows_first.y.values.shape
    index = np.unravel_index(series if len(series) > 1 else series[0], shape[1:])
    places: Any = slice(None), *index
    repeat = partial(np.tile, reps=len(series)) if len(series) > 1 else np.asarray

    def stack(array: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(array[places]).T.reshape(-1)

    observed = problem.rows_first.map(lambda column: column.viewed(stack))
    keys = {
        role: [KeyColumn(column.viewed(repeat), decode) for column, decode in parts]
        for role, parts in problem.keys.items()
    }
    indexes = np.broadcast_to(series[:, None], (len(series), problem.rows)).reshape(-1)
    keys["by"] = [*key_columns(indexes), *keys.get("by", ())]
    counts = problem.counts and problem.counts._replace(
        values=repeat(problem.counts.values),
        weights=(own := problem.counts.weights)
        and own.viewed(lambda a: stack(_rows_first(problem, a))),
    )
    groups = factorize(keys["by"], problem.options.workers)
    spec = problem.spec._replace(fewest_rows=0, only=None)
    stacked = Problem(
        spec, observed, problem.terms, keys, ONE_FIT, grid_of(observed, 0), groups, None, counts
    )
    stacked.origin = problem
    return stacked


def _rows_first(problem: Problem, array: NDArray[Any]) -> NDArray[Any]:
    assert problem.grid is not None
    return problem.grid.rows_first(array)


def joined_effects(batches: Sequence[FixedEffects], first_fits: Sequence[int]) -> FixedEffects:
    """Return one key's effects in all the batches, whose first fits have these indexes."""
    first, keys = batches[0], len(np.asarray(batches[0].layout.keys))
    cells = [
        np.asarray(own.cells) + fit * keys for own, fit in zip(batches, first_fits, strict=False)
    ]
    vectors = [
        np.zeros(len(own.table)) if own.null_vector is None else own.null_vector for own in batches
    ]
    return first._replace(
        table=np.concatenate([own.table for own in batches]),
        cells=np.concatenate(cells),
        removed=np.concatenate([own.singletons for own in batches]),
        null_vector=np.concatenate(vectors),
    )
