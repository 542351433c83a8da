"""All that some rows leave behind, to be merged with later rows: their records, and what of."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._base.limits import check_room
from .._base.options import Options
from .._core import Solution, count_rows, merge_records, stretch_records
from .._input.key_lookup import comparable, fields_of, key_variables
from .._input.layout import ONE_FIT, Layout
from .._input.terms import Terms
from .._input.variables import common_variable
from .faults import check_status
from .groups import regrouped
from .line_array import LineOutput
from .model_array import form_of
from .models import solve_records
from .records import Records


class Tally(NamedTuple):
    records: Records  # of the fits, in C order
    terms: Terms
    has_intercept: bool
    shape: tuple[int, ...] = ()
    layout: Layout = ONE_FIT

    @property
    def n(self) -> int:
        return count_rows(self.records)[0]

    def _describe(self) -> str:
        count, shape = len(self.terms.xs), self.shape[self.layout.keys is not None :]
        what = f"a model of {count} column{'s' * (count > 1)}"
        return ("a line" if self.terms.kind == "line" else what) + f" to each of {shape}" * any(
            shape
        )

    def merged(self, later: "Tally") -> "Tally":
        """Rows that were all left out say nothing of their variables, which may be untyped."""
        ours, theirs = count_rows(self.records), count_rows(later.records)
        if self._describe() != later._describe():
            if not (any(ours) and any(theirs)):
                return later if any(theirs) else self
            raise ValueError(
                f"earlier rows were for {self._describe()}, but these for {later._describe()}"
            )
        if self.layout.keys is not None and not (self.shape[0] and later.shape[0]):
            return self if self.shape[0] else later
        terms = later.terms if theirs[0] else self.terms
        if ours[0] and theirs[0]:
            terms = self.terms.merged(later.terms)
        form = form_of(terms, self.has_intercept, False, False)
        total, places = self._in_units(terms, form)._with_room_for(later)
        merge_records(form, total.records, places, later._in_units(terms, form).records)
        if self.layout.rows is not None and later.layout.rows is not None:
            total = total._replace(
                layout=self.layout._replace(rows=self.layout.rows + later.layout.rows)
            )
        return total

    def _in_units(self, terms: Terms, form: Any) -> "Tally":
        """Chunks may be stored in different time units."""
        records = self.records
        for j, (old, new) in enumerate(zip(self.terms.variables, terms.variables, strict=True)):
            if old.clock and new.clock and old.clock.tick > new.clock.tick:
                records = records.copy()
                stretch_records(form, records, j, old.clock.tick // new.clock.tick)
        return self._replace(records=records, terms=terms)

    def _with_room_for(self, later: "Tally") -> tuple["Tally", Any]:
        """With records of its own for the keys of both, and the places of the later ones'."""
        ours, theirs = self.layout.keys, later.layout.keys
        for pair in zip(key_variables(self.layout), key_variables(later.layout), strict=True):
            common_variable(*pair)
        if (
            ours is None
            or theirs is None
            or (ours.dtype == theirs.dtype and np.array_equal(ours, theirs))
        ):
            return self._replace(records=self.records.copy()), np.arange(len(self.records))
        pairs = zip(fields_of(ours), fields_of(theirs), strict=True)
        both = [np.concatenate(comparable(*pair)) for pair in pairs]
        keys, places = regrouped(dict(zip(ours.dtype.names or ["key"], both, strict=True)))
        total = self.regrouped(keys, places[: len(ours)])
        return total, self._rows_of(places[len(ours) :])

    def _rows_of(self, groups: Any) -> Any:
        series = prod(self.shape[1:])
        return (groups[:, None] * series + np.arange(series, dtype=np.int64)).ravel()

    def regrouped(self, keys: Any, places: Any) -> "Tally":
        """Its groups at these places among other keys."""
        shape = len(keys), *self.shape[1:]
        check_room(prod(shape), self.records.shape[1])
        records = np.zeros((prod(shape), self.records.shape[1]), np.uint8)
        records[self._rows_of(places)] = self.records
        return self._replace(records=records, shape=shape, layout=self.layout.with_keys(keys))

    def solved(self, options: Options) -> Any:
        """A single fit raises if it is degenerate."""
        if self.terms.kind != "line":
            places = np.arange(len(self.records)).reshape(self.shape) if self.shape else None
            return solve_records(self.records, self.terms, options, places, self.layout)
        if self.shape:
            output = LineOutput(len(self.records), self.terms.weighted, options)
            output.store.put_records(self.records)
            return output.array(self.layout, lambda flat: flat.reshape(self.shape))
        solution = Solution.of_record(self.records[0], options.intercept, options.omits)
        check_status(solution.status, solution.n, options.intercept)
        return solution
