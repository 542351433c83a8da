"""All that some rows leave behind, to be merged with later rows: their records, and what of."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._base import pool
from .._base.limits import check_room
from .._base.options import Options
from .._core import (
    ROW_MISSING,
    ModelForm,
    Solution,
    SolveLinesJob,
    count_rows,
    decay_moments,
    merge_decayed,
    normalise_moments,
    rescale_moments,
)
from .._data.factorize import united
from .._model.factors import Factor, with_references
from .._model.key_lookup import key_variables
from .._model.layout import ONE_FIT, Layout
from .._model.terms import Terms
from .._model.variables import Floats, common_variable
from .absorbing import FixedEffects, kept_factors, with_grand_means
from .decay import Decay
from .faults import check_status
from .log_sigmas import means_of
from .lost_digits import checked_against_sums
from .models import solve_records
from .records import Records, merged_records, with_variables
from .scoring import Scores
from .solutions.error_array import ErrorTable
from .solutions.line_array import LineOutput
from .solutions.model_array import form_of


class Aggregate(NamedTuple):
    records: Records  # of the fits, in C order
    terms: Terms
    has_intercept: bool
    shape: tuple[int, ...] = ()
    layout: Layout = ONE_FIT
    decay: Decay | None = None  # of a single fit
    fixed_effects: FixedEffects | None = None  # then the record is of products within its keys
    errors: ErrorTable | None = None  # robust ones, once all the rows have been read again
    scores: Scores | None = None  # that those came from
    workers: int | None = 1  # for merging
    log_sigmas: Floats | None = None  # with `sigma`, each fit's Σ ln σ and count of rows
    least_y: float | None = None  # its `least_size`, if the rows will not be at hand to check

    @property
    def n(self) -> int:
        return count_rows(self.records)[0]

    @property
    def rows_worth(self) -> int:
        """Merging costs in proportion to its size, so it pays only for about so many more rows."""
        size = self.records.nbytes + (self.fixed_effects.table.nbytes if self.fixed_effects else 0)
        row_size = 8 * (len(self.terms.variables) * prod(self.shape[1:]) + 1)
        return 2 * size // row_size if self.fixed_effects or self.layout.keys is not None else 0

    @property
    def _series(self) -> tuple[int, ...]:
        return self.shape[self.layout.keys is not None :]

    def _describe(self) -> str:
        count, shape = len(self.terms.xs), self._series
        what = f"a model of {count} column{'s' * (count > 1)}"
        return ("a line" if self.terms.kind == "line" else what) + f" to each of {shape}" * any(
            shape
        )

    @property
    def _form(self) -> ModelForm:
        return form_of(self.terms, self.has_intercept, False, False)

    def merged(self, later: "Aggregate") -> "Aggregate":
        if not (self.decay and later.decay):
            return self._joined(later)
        (decay, halflives), records = self.decay.followed_by(later.decay), self.records.copy()
        fade = decay_moments(self._form, records, decay.fade, halflives)
        aged = self._replace(records=records, decay=decay._replace(fade=fade))
        return aged._joined(later._replace(decay=decay._replace(fade=later.decay.fade)))

    def _joined(self, later: "Aggregate") -> "Aggregate":
        """Rows that were all left out say nothing of their variables, which may be untyped."""
        if self.terms.factors or later.terms.factors:
            self, later = _with_common_levels(self, later)
        terms = self.terms
        if (terms, self._series) != (later.terms, later._series):
            ours, theirs = count_rows(self.records), count_rows(later.records)
            if self._describe() != later._describe():
                if not (any(ours) and any(theirs)):
                    return later if any(theirs) else self
                raise ValueError(
                    f"earlier rows were for {self._describe()}, but these for {later._describe()}"
                )
            if theirs[0]:
                terms = terms.merged(later.terms) if ours[0] else later.terms
            return self._in_units(terms)._with(later._in_units(terms))
        return self._with(later)

    def _with(self, later: "Aggregate") -> "Aggregate":
        """Their terms are the same."""
        form, layout = self._form, self.layout
        sizes = [own.least_y for own in (self, later) if own.least_y is not None]
        self = self._replace(least_y=min(sizes, default=None))
        if self.decay and later.decay:
            records = self.records.copy()
            fade = merge_decayed(form, records, self.decay.fade, later.records, later.decay.fade)
            return self._replace(records=records, decay=self.decay._replace(fade=fade))
        if self.fixed_effects and later.fixed_effects:
            fixed_effects, across = self.fixed_effects.merged(later.fixed_effects, form)
            within = merged_records(form, self.records, later.records)
            records = merged_records(form, within, across)
            logs = _summed(self.log_sigmas, later.log_sigmas, None)
            return self._replace(records=records, fixed_effects=fixed_effects, log_sigmas=logs)
        if (layout.dims or later.layout.dims) and not layout.has_series_of(later.layout):
            raise ValueError(
                "these rows' series have other names or another order than earlier ones"
            )
        if layout.keys is None or later.layout.keys is None:
            if layout.rows is not None and later.layout.rows is not None:
                layout = layout._replace(rows=layout.rows + later.layout.rows)
            places = None
        elif not (self.shape[0] and later.shape[0]):
            return self if self.shape[0] else later
        else:
            layout, places = self._beside(later)
        shape = self.shape if places is None else (len(np.asarray(layout.keys)), *self.shape[1:])
        records = merged_records(form, self.records, later.records, places, self.workers)
        logs = _summed(self.log_sigmas, later.log_sigmas, places)
        return self._replace(records=records, shape=shape, layout=layout, log_sigmas=logs)

    def _in_units(self, terms: Terms) -> "Aggregate":
        """Chunks may be stored in different time units."""
        records, fixed_effects = self.records, self.fixed_effects
        form = form_of(terms, self.has_intercept, False, False)
        for j, (old, new) in enumerate(zip(self.terms.variables, terms.variables, strict=True)):
            if old.clock and new.clock and old.clock.tick > new.clock.tick:
                records, factor = records.copy(), old.clock.tick // new.clock.tick
                rescale_moments(form, records, j, factor)
                fixed_effects = fixed_effects and fixed_effects.stretched(j, factor)
        return self._replace(records=records, terms=terms, fixed_effects=fixed_effects)

    def with_variables(self, terms: Terms, sources: Sequence[int]) -> "Aggregate":
        if list(sources) == [*range(len(self.terms.variables))]:
            return self._replace(terms=terms)
        records = with_variables(self.records, len(self.terms.variables), sources)
        fixed_effects = self.fixed_effects and self.fixed_effects.with_variables(sources)
        return self._replace(records=records, terms=terms, fixed_effects=fixed_effects)

    def _beside(self, later: "Aggregate") -> tuple[Layout, Any]:
        """For the keys of both, and the places of each one's records, unless they are the same."""
        ours, theirs = np.asarray(self.layout.keys), np.asarray(later.layout.keys)
        for pair in zip(key_variables(self.layout), key_variables(later.layout), strict=True):
            common_variable(*pair)
        if ours.dtype == theirs.dtype and np.array_equal(ours, theirs):
            return self.layout.merged(later.layout, ours), None
        keys, *groups = united(ours, theirs, self.workers)
        places = np.full((len(keys) * prod(self.shape[1:]), 2), -1, np.int64)
        for side, rows in enumerate(map(self._rows_of, groups)):
            places[rows, side] = np.arange(len(rows))
        return self.layout.merged(later.layout, keys), places

    def _rows_of(self, groups: Any) -> Any:
        series = prod(self.shape[1:])
        return (groups[:, None] * series + np.arange(series, dtype=np.int64)).ravel()

    def regrouped(self, keys: Any, places: Any) -> "Aggregate":
        """Its groups at these places among other keys."""
        shape = len(keys), *self.shape[1:]
        check_room(prod(shape), self.records.shape[1])
        records = np.zeros((prod(shape), self.records.shape[1]), np.uint8)
        records[self._rows_of(places)] = self.records
        # Only a whole tally is regrouped, so its keys can only change their order.
        order = np.argsort(self._rows_of(places))
        return self._replace(
            records=records,
            shape=shape,
            layout=self.layout.with_keys(keys),
            errors=self.errors and self.errors.taken(order),
            log_sigmas=None if self.log_sigmas is None else self.log_sigmas[order],
        )

    def settled(self, options: Options) -> "Aggregate":
        """Ready to solve, and no longer to merge: with its references and its grand means."""
        self = self._replace(fixed_effects=self.fixed_effects and self.fixed_effects.moved_to(0.0))
        aggregate, factors, keys = self, self.terms.factors, self.fixed_effects
        is_spoiled = count_rows(self.records)[1] & ~(ROW_MISSING * options.omits)
        if factors:
            factors = kept_factors(keys, self.terms) if keys and not is_spoiled else factors
            factors = with_references(factors, self.has_intercept)
            aggregate = self.with_variables(*self.terms.with_factors(factors))
        if not aggregate.fixed_effects or is_spoiled:
            return aggregate
        records, terms = with_grand_means(
            aggregate.records, aggregate.fixed_effects, aggregate.terms
        )
        return aggregate._replace(records=records, terms=terms)

    def mean_log_sigmas(self) -> Any:
        """Return the mean of ln σ over the rows that each fit uses, in the fits' shape."""
        assert self.log_sigmas is not None
        sums = self.log_sigmas
        if self.fixed_effects:  # a key's only row is left out, and its weight is 1 / σ²
            alone = self.fixed_effects.weights[self.fixed_effects.counts == 1]
            sums = sums + np.array([np.log(alone).sum() / 2, -len(alone)])
        return means_of(sums).reshape(self.shape)

    def solved(self, options: Options) -> Any:
        """Return the solved fits. A single fit raises if it is degenerate."""
        fits = self._solved(options)
        if self.least_y is None:
            return fits
        return checked_against_sums(self.records, self.least_y, self.terms, fits)

    def _solved(self, options: Options) -> Any:
        records, decay = self.records, None
        if self.decay:
            records = records.copy()
            decay = normalise_moments(self._form, records, self.decay.fade)
        if self.terms.kind != "line":
            places = np.arange(len(self.records)).reshape(self.shape) if self.shape else None
            models = solve_records(records, self.terms, options, places, self.layout, decay)
            models.absorbed = int(self.fixed_effects.is_kept.sum()) - 1 if self.fixed_effects else 0
            return models
        if self.shape:
            output = LineOutput(len(self.records), self.terms.weighted, options)
            pool.run(SolveLinesJob(output.store, self.records), options.workers)
            return output.array(self.layout, lambda flat: flat.reshape(self.shape))
        solution = Solution.from_moments(records[0], options.intercept, options.omits)
        solution.workers = options.workers
        check_status(solution.status, solution.n, options.intercept)
        return solution.decayed(*decay) if decay else solution


def _summed(ours: Floats | None, theirs: Floats | None, places: Any) -> Floats | None:
    """Add the rows of two arrays, paired as `merged_records` pairs records."""
    if ours is None or theirs is None:
        return None
    if places is None:
        return ours + theirs
    padded = (np.r_[own, np.zeros((1, own.shape[1]))] for own in (ours, theirs))
    first, second = (own[rows] for own, rows in zip(padded, places.T, strict=True))
    total: Floats = first + second
    return total


def _with_common_levels(ours: Aggregate, theirs: Aggregate) -> list[Aggregate]:
    """A level that some rows lack has the indicator 0 in them all."""
    places = [[factor.place for factor in aggregate.terms.factors] for aggregate in (ours, theirs)]
    if places[0] == places[1]:
        factors = [*map(Factor.merged, ours.terms.factors, theirs.terms.factors)]
        return [own.with_variables(*own.terms.with_factors(factors)) for own in (ours, theirs)]
    if ours.n and theirs.n:
        names = [[factor.label for factor in own.terms.factors] for own in (ours, theirs)]
        raise TypeError(f"{names[0]} were categorical in earlier rows, but {names[1]} in these")
    terms = max(ours, theirs, key=lambda own: (own.n, len(own.terms.factors))).terms
    nothing = [-1] * len(terms.variables)
    return [own if own.n else own.with_variables(terms, nothing) for own in (ours, theirs)]
