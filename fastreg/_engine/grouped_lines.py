"""The passes over grouped rows, and their moments by group for merging with later rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.options import Options
from .._core import MOMENTS_BYTES, GroupWalk, Ranks, RevisitJob, SumGroupsJob, merge_records
from .._input.door import as_columns, as_vectors, sources_of
from .._input.keys import check_present, key_columns
from .._input.layout import Layout, frozen
from .._input.variables import Context
from .._results.line_fit import LineFit
from .distinct_keys import find_groups
from .faults import check_rows
from .key_lookup import comparable, fields_of, key_variables, places_of
from .line_array import Output
from .retime import common_unit, common_variable
from .tally import placed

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
        self._threads = pool.thread_count(_COST_PER_ROW * self._rows, options.workers)
        reader, distinct, keys = find_groups(parts, self._threads)

        names = keys.dtype.names or [vectors[0].label or "key"]
        described = [
            (name, None if vector.has_zone is None else vector.zone, vector.unit)
            for name, vector in zip(names, vectors, strict=True)
        ]
        self.layout = Layout(keys=frozen(keys), key_columns=described)
        context = Context.of_columns(columns, options.per)
        self.context = context._replace(library=context.library or vectors[0].library)
        self.output = Output(len(keys), context.weighted, options)
        self._shared = (
            *sources_of(columns),
            reader,
            Ranks(distinct),
            self.output.results,
            self._threads,
        )

    def summed(self) -> SumGroupsJob:
        job = SumGroupsJob(*self._shared)
        pool.run_in_slices(job, self._rows, self._threads)
        check_rows(job.saw, self._checked, self._options)
        return job

    def solve(self, job: GroupWalk) -> None:
        job.select_solving()
        pool.run(job, self._threads)

    def revisit(self, summed: SumGroupsJob, records: NDArray[np.uint8] | None = None) -> None:
        job = RevisitJob(*self._shared)
        job.prepare(summed, records)
        pool.run_in_slices(job, self._rows, self._threads)
        self.solve(job)


class GroupSummary(NamedTuple):
    keys: NDArray[Any]
    records: NDArray[np.uint8]
    layout: Layout
    context: Context

    def merged(self, other: "GroupSummary") -> "GroupSummary":
        if not (len(self.keys) and len(other.keys)):
            return self if len(self.keys) else other
        for ours, theirs in zip(self.context[:2], other.context[:2], strict=True):
            if not common_variable(ours, theirs).clock == ours.clock == theirs.clock:
                raise TypeError(f"{ours.label} is stored in different time units; cast it to one")
        for pair in zip(key_variables(self.layout), key_variables(other.layout), strict=True):
            common_variable(*pair)
        common_unit("weights", self.context.weight_unit, other.context.weight_unit)
        keys, records, places = self.keys, self.records.copy(), np.arange(len(self.keys))
        if not (keys.dtype == other.keys.dtype and np.array_equal(keys, other.keys)):
            pairs = zip(fields_of(self.keys), fields_of(other.keys), strict=True)
            both = [np.concatenate(comparable(*pair)) for pair in pairs]
            keys, places = regrouped(dict(zip(keys.dtype.names or ["key"], both, strict=True)))
            records = _no_records(len(keys))
            records[places[: len(self.keys)]], places = self.records, places[len(self.keys) :]
        merge_records(records, places.astype(np.int64), other.records)
        return self._replace(keys=keys, records=records)

    def result(self, options: Options) -> LineFit:
        output = Output(len(self.keys), self.context.weighted, options)
        output.results.put_records(self.records)
        return LineFit(output.table(self.layout._replace(keys=frozen(self.keys))), self.context)


def regrouped(by: dict[str, Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct keys of these rows, and each row's place among them."""
    parts = key_columns(by)
    keys = find_groups(parts, 1)[2]
    return keys, places_of([part.decoded() for part in parts], keys)


def _no_records(count: int) -> NDArray[np.uint8]:
    return np.zeros((count, MOMENTS_BYTES), np.uint8)


def summarise_groups(inputs: Sequence[Any], options: Options, first_row: int = 0) -> GroupSummary:
    rows = GroupedRows(inputs, options, first_row)
    keys = np.asarray(rows.layout.keys)
    records = _no_records(len(keys))
    rows.revisit(rows.summed(), records)
    return GroupSummary(keys, records, rows.layout._replace(keys=None), rows.context)
