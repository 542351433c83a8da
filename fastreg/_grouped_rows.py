"""The passes over grouped rows, and their moments by group for merging with later rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _threads
from ._columns import as_columns, as_vectors, sources_of
from ._core import MOMENTS_BYTES, GroupWalk, Ranks, RevisitJob, SumGroupsJob, merge_records
from ._faults import check_rows
from ._grouping import find_groups, places_of
from ._keys import check_present, key_columns
from ._layout import Layout, frozen
from ._line_fit import LineFit
from ._options import Options
from ._retime import common_variable
from ._summary import placed
from ._table import Output, has_64_bit_integers
from ._variables import Context

_COST_PER_ROW = 2


class GroupedRows:
    def __init__(self, inputs: Sequence[Any], options: Options, first_row: int = 0) -> None:
        columns = placed(as_vectors(*as_columns(*inputs[:3])), first_row)
        parts = key_columns(inputs[3], options.workers)
        vectors = placed([part.column for part in parts], first_row)
        as_vectors(*columns, *vectors)
        if not options.omits:
            check_present(vectors)
        self._options, self._rows = options, len(columns[0].values)
        self._checked = [*columns, *(vector for vector in vectors if vector.mask_omits)]
        self._threads = _threads.thread_count(_COST_PER_ROW * self._rows, options.workers)
        reader, distinct, keys = find_groups(parts, self._threads)

        names = keys.dtype.names or [vectors[0].label or "key"]
        zones = [vector.zone or None for vector in vectors]
        self.layout = Layout(keys=frozen(keys), key_columns=list(zip(names, zones, strict=True)))
        context = Context.of_columns(columns, options.per)
        self.context = context._replace(library=context.library or vectors[0].library)
        self.keeps_low_mean = has_64_bit_integers(columns[0])
        self.output = Output(len(keys), self.keeps_low_mean, context.weighted, options)
        self._shared = (
            *sources_of(columns),
            reader,
            Ranks(distinct),
            self.output.results,
            self._threads,
        )

    def summed(self) -> SumGroupsJob:
        job = SumGroupsJob(*self._shared)
        _threads.run_in_slices(job, self._rows, self._threads)
        check_rows(job.saw, self._checked, self._options)
        return job

    def solve(self, job: GroupWalk) -> None:
        job.select_solving()
        _threads.run(job, self._threads)

    def revisit(self, summed: SumGroupsJob, records: NDArray[np.uint8] | None = None) -> None:
        job = RevisitJob(*self._shared)
        job.prepare(summed, records)
        _threads.run_in_slices(job, self._rows, self._threads)
        self.solve(job)


class GroupSummary(NamedTuple):
    keys: NDArray[Any]
    records: NDArray[np.uint8]
    layout: Layout
    context: Context
    keeps_low_mean: bool

    def merged(self, other: "GroupSummary") -> "GroupSummary":
        if not (len(self.keys) and len(other.keys)):
            return self if len(self.keys) else other
        for ours, theirs in zip(self.context[:2], other.context[:2], strict=True):
            if not common_variable(ours, theirs).clock == ours.clock == theirs.clock:
                raise TypeError(f"{ours.label} is stored in different time units; cast it to one")
        keys, records, places = self.keys, self.records.copy(), np.arange(len(self.keys))
        if not (keys.dtype == other.keys.dtype and np.array_equal(keys, other.keys)):
            keys = find_groups(key_columns(np.concatenate([self.keys, other.keys])), 1)[2]
            records, places = _no_records(len(keys)), places_of(other.keys, keys)
            records[places_of(self.keys, keys)] = self.records
        merge_records(records, places.astype(np.int64), other.records)
        keeps_low_mean = self.keeps_low_mean and other.keeps_low_mean
        return self._replace(keys=keys, records=records, keeps_low_mean=keeps_low_mean)

    def result(self, options: Options) -> LineFit:
        output = Output(len(self.keys), self.keeps_low_mean, self.context.weighted, options)
        output.results.put_records(self.records)
        return LineFit(output.table(self.layout._replace(keys=frozen(self.keys))), self.context)


def _no_records(count: int) -> NDArray[np.uint8]:
    return np.zeros((count, MOMENTS_BYTES), np.uint8)


def summarise_groups(inputs: Sequence[Any], options: Options, first_row: int = 0) -> GroupSummary:
    rows = GroupedRows(inputs, options, first_row)
    keys = np.asarray(rows.layout.keys)
    records = _no_records(len(keys))
    rows.revisit(rows.summed(), records)
    return GroupSummary(
        keys, records, rows.layout._replace(keys=None), rows.context, rows.keeps_low_mean
    )
