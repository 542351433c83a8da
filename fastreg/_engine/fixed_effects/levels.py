"""Sums rows in memory by the levels of their fixed effects, and drops the singletons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._base.machine import aligned_zeros, check_memory
from ..._core import DROPPED_ROW, FixedEffectMeans, LevelSumsJob, SortedLevels
from ..._data.column import Booleans, Integers
from ..._data.factorize import Groups, factorize, key_fields, match_keys
from ..._model.layout import ONE_FIT
from ..._model.variables import Floats
from ..prepare import without_rows
from ..problem import Problem
from .table import FixedEffects, table_width
from .within import SUMS_OVERFLOW

_FEWEST_ROWS_PER_PART = 1 << 15
_MOST_PARTS = 32
_BYTES_PER_ROW = 4  # for the copies of the tables, unless there are just two
_ROWS_COMPARED = 1 << 12


class Summed(NamedTuple):
    """The means of each level of each key, and for several keys the rows sorted by the first."""

    effects: list[FixedEffects]
    rows: SortedLevels | None
    notes: NDArray[np.uint8]  # why each row was left out, or 0


class Levels:
    """The keys of a problem's fixed effects, from the one of the most levels to that of the fewest.

    With `by`, a level that occurs in several groups counts as a separate level in each.
    """

    def __init__(self, problem: Problem) -> None:
        given = problem.fixed_effect_groups
        self.order = sorted(range(len(given)), key=lambda k: _precedence(given, k))
        self.groups = [given[k] for k in self.order]
        self._indexers = [groups.indexer() for groups in self.groups]
        self._blanks = [_without_table(problem, groups) for groups in self.groups]
        self._starts = self._part_starts(problem)

    def _part_starts(self, problem: Problem) -> Integers:
        """Return the bounds of the parts of the rows that are summed apart.

        Each part needs its own copy of each table, except that of the first key if the rows are
        sorted by it. The bounds depend only on the data, so `workers` cannot change the result.
        """
        rows, bounds = problem.rows, self.groups[0].bounds
        copied = sum(len(groups.keys) for groups in self.groups[bounds is not None :])
        size = 8 * table_width(len(problem.terms.variables)) * copied + 1
        affordable = max(
            _BYTES_PER_ROW * rows // size, 2 if size <= 2 * _BYTES_PER_ROW * rows else 1
        )
        most = max(min(affordable, rows // _FEWEST_ROWS_PER_PART, _MOST_PARTS), 1)
        parts = 1 << (most.bit_length() - 1)
        starts = np.arange(parts + 1, dtype=np.int64) * rows // parts
        if bounds is not None:
            starts[1:-1] = bounds[np.searchsorted(bounds[:-1], starts[1:-1])]
        return np.asarray(starts)

    def subtracting(self, effects: Sequence[FixedEffects]) -> FixedEffectMeans:
        """Return the core's means of subtracting these effects from the rows."""
        return FixedEffectMeans(self._indexers, [own.table for own in effects])

    def without_singletons(self, problem: Problem) -> tuple[Problem, Summed]:
        """Return the problem with its singleton rows masked, and the sums of its other rows."""
        summed = self.sum(problem)
        before = [effects.counts.astype(np.int64) for effects in summed.effects]
        if not any((own == 1).any() for own in before):
            return problem, summed
        counts = np.concatenate(before)
        if summed.rows:
            summed.rows.drop_singletons(counts)
        del summed
        summed = self.sum(problem, is_dropped=counts < 2)
        problem, variables = without_rows(problem, summed.notes == DROPPED_ROW)
        effects = _with_removed(summed.effects, before)
        if variables is not None:
            effects = [own.select_variables(variables) for own in effects]
        return problem, summed._replace(effects=effects)

    def sum(
        self,
        problem: Problem,
        is_dropped: Booleans | None = None,
        less: Sequence[FixedEffects] | None = None,
    ) -> Summed:
        """Return the means of the rows, or of what is left of them after the effects in `less`.

        `is_dropped` says of each level of each key in turn whether to leave out its rows. The rows
        are sorted only if there is nothing to subtract, since otherwise that has been done.
        """
        parts, width = len(self._starts) - 1, table_width(len(problem.terms.variables))
        copies = [1 if self.groups[0].bounds is not None else parts] + [parts] * len(self.order[1:])
        shapes = [(own, len(g.keys), width) for own, g in zip(copies, self.groups, strict=True)]
        check_memory(sum(own * levels for own, levels, _ in shapes), 8 * width)
        tables, notes = [*map(aligned_zeros, shapes)], np.zeros(problem.rows, np.uint8)
        sums = FixedEffectMeans(self._indexers, [table.reshape(-1, width) for table in tables])
        sources, workers = problem.observed.sources(), problem.options.workers
        flags = None if is_dropped is None else is_dropped.view(np.uint8)
        subtracted = self.subtracting(less) if less else None
        job = LevelSumsJob(sources, sums, self._starts, notes, flags, subtracted)
        problem.run(job, workers)
        if job.has_overflowed:
            raise ValueError(SUMS_OVERFLOW)

        later_counts = tables[0][1:, :, 0].astype(np.int64)
        del sums, job
        for k in range(len(tables)):
            tables[k] = _first_copy(tables[k])
        effects = [own._replace(table=t) for own, t in zip(self._blanks, tables, strict=True)]
        rows = None
        if len(effects) > 1 and not less:
            rows = self._sort(problem, effects, later_counts, notes)
        if problem.counts and not less:
            repeats = np.where(notes, 0, problem.counts.values)
            for own, groups in zip(effects, self.groups, strict=True):
                own.counts[:] = np.bincount(groups.codes() + 1, repeats, len(own.table) + 1)[1:]
        return Summed(effects, rows, notes)

    def _sort(
        self,
        problem: Problem,
        effects: Sequence[FixedEffects],
        later_counts: Integers,
        notes: NDArray[np.uint8],
    ) -> SortedLevels:
        """Sort the summed rows by the first key, whose levels have these counts in later parts."""
        bounds = np.zeros(len(effects[0].table) + 1, np.int64)
        np.cumsum(effects[0].counts.astype(np.int64), out=bounds[1:])
        cursors = np.vstack([bounds[:-1], bounds[1:] - later_counts[::-1].cumsum(axis=0)[::-1]])
        weights = problem.observed.weights and problem.observed.weights.source()
        rows = SortedLevels(
            self.subtracting(effects), self._starts, notes, weights, bounds, cursors
        )
        pool.run(rows, problem.options.workers)
        return rows


def singleton_rows(problem: Problem) -> Booleans:
    """Return True in each row of one series that its fixed effects leave out as a singleton."""
    return np.asarray(Levels(problem).without_singletons(problem)[1].notes == DROPPED_ROW)


def _first_copy(copies: Floats) -> Floats:
    """Return the first of some tables, without the memory of the others."""
    if len(copies) == 1:
        return np.asarray(copies[0])
    table = aligned_zeros(copies.shape[1:])
    table[...] = copies[0]
    return table


def _precedence(keys: Sequence[Groups], k: int) -> tuple[int, bytes]:
    """Return what to sort the keys by, so that the order in which they were given plays no part."""
    count = len(keys[k].keys)
    is_tied = sum(len(groups.keys) == count for groups in keys) > 1
    values = keys[k].parts[-1].column.values
    sample = (
        values[:: len(values) // _ROWS_COMPARED + 1].astype(np.int64) if is_tied else np.empty(0)
    )
    return -count, sample.tobytes()


def _without_table(problem: Problem, groups: Groups) -> FixedEffects:
    """Return the description of one key's levels, which for many fits are cells."""
    table: Floats = np.empty((0, 0))
    if not problem.groups:
        return FixedEffects(ONE_FIT.with_groups(groups), table)
    own = factorize(groups.parts[-1:], problem.options.workers)
    *of_fits, of_levels = key_fields(groups.keys)
    fits = match_keys(of_fits, problem.groups.keys).astype(np.int64)
    cells = fits * len(own.keys) + match_keys([of_levels], own.keys)
    return FixedEffects(ONE_FIT.with_groups(own), table, cells=cells)


def _with_removed(
    effects: Sequence[FixedEffects], before: Sequence[Integers]
) -> list[FixedEffects]:
    """Return the effects with the number of rows that each level has lost since it had these."""
    pairs = zip(effects, before, strict=True)
    return [own._replace(removed=r) if (r := was - own.counts).any() else own for own, was in pairs]
