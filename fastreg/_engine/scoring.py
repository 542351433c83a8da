"""The second pass over the rows, which sums the scores of solved models."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._base import pool
from .._base.limits import check_room
from .._base.wide import unsplit
from .._core import (
    ClusterScoresJob,
    FixedEffectMeans,
    HacMeatJob,
    MeatJob,
    PanelHacMeatJob,
    ScoresJob,
    Segments,
)
from .._data.column import Column
from .._data.factorize import Groups, factorize, fields_of, places_of
from .._model.factors import with_indicators
from .._model.observations import Observations
from .._model.sureness import CovarianceType
from .._model.terms import Terms
from .._model.variables import Floats, Variable
from .absorbing import FixedEffects
from .date_order import DateOrder, are_all_rows_ordered, date_order, date_variables
from .estimators import LEVERAGE_POWERS, Cells, Clustered, NeweyWest, White, lags_for
from .grid import as_grid
from .problem import Problem
from .solutions.model_array import ModelArray

_MOST_PARTS = 32
_VALUES_PER_PART = 1 << 18
_PARTS_BYTES = 1 << 26
CHANGED = (
    "data gave other rows when it was read a second time, as robust errors need; load it first"
)


class Scores(NamedTuple):
    counts: Any  # of the rows that each fit used
    sse: Floats
    least_rest: Floats  # of 1 − leverage
    sums: Any  # an estimator's
    labels: Sequence[str | None] = ()  # of the keys of the clusters
    dates: DateOrder | None = None  # for lags, unless they are known to be in order

    @property
    def label(self) -> str:
        return " and ".join(map(str, self.labels)) if all(self.labels) else ""

    @property
    def clusters(self) -> dict[str | None, Any]:
        """The keys that occur, by their label."""
        ways = self.sums.ways if self.labels else ()
        return {name: fields_of(way.keys)[-1] for name, way in zip(self.labels, ways, strict=False)}

    def merged(self, later: "Scores") -> "Scores":
        both = self.dates and later.dates and self.dates.merged(later.dates)
        return Scores(
            self.counts + later.counts,
            self.sse + later.sse,
            np.minimum(self.least_rest, later.least_rest),
            self.sums.merged(later.sums),
            self.labels,
            both or self.dates or later.dates,
        )


class Scorer(NamedTuple):
    models: ModelArray
    terms: Terms
    sure: CovarianceType
    fixed_effects: FixedEffects | None = None
    is_in_parts: bool = False  # each problem has only some of the models' rows
    loadings: Floats | None = None  # given these, the scores are those of the coefficients

    def scores(self, problem: Problem) -> Scores:
        observed = _as_fitted(self.terms, problem)
        if problem.grid:
            observed = as_grid(observed, problem.grid.axis).observed
        groups = (
            factorize(problem.keys["absorb"], problem.options.workers)
            if self.fixed_effects
            else None
        )
        means, keys = self._key_means(groups)
        rows = self.models.outcomes, self.models.designs, self.loadings
        if groups and self.sure.kind == "HAC":
            segments, which = groups.segments(), np.zeros(len(groups.keys), np.int64)
        else:
            segments, which = problem.segments(), self._which(problem)
        shared = self.models.form, observed.sources(), segments, rows, which, means
        if self.sure.kind == "cluster":
            return self._of_clusters(problem, shared, keys)
        if self.sure.kind != "HAC":
            return self._of_rows(problem, shared)
        scores = self._of_lags(problem, shared, keys)
        return scores._replace(dates=self._dates(problem, segments, keys if groups else which))

    def _which(self, problem: Problem) -> Any:
        """For each of the problem's fits, in the core's order, its row among the models."""
        places = self.models.columns["place"]
        if problem.groups and self.is_in_parts:
            places = places[_found(problem.groups, self.models.layout.keys)]
        which = np.empty(problem.fits, np.int64)
        if problem.fits:
            which[problem.places()] = places
        return which

    def _key_means(self, groups: Groups | None) -> tuple[FixedEffectMeans | None, Any]:
        """Return the means of the absorbed keys that some rows have, and their places among all."""
        if not (self.fixed_effects and groups):
            return None, np.s_[:]
        keys = _found(groups, self.fixed_effects.layout.keys) if self.is_in_parts else np.s_[:]
        return FixedEffectMeans(groups.numbering(), self.fixed_effects.table[keys]), keys

    def _parts(self, problem: Problem, rows_kept: int) -> int:
        """How many to cut each fit's rows into, if each part keeps so many rows of sums."""
        size, fits = self.models.form.predictors + 2, len(self.models.outcomes)
        kept, rows = (rows_kept + fits * size) * size * 8, problem.observed.y.values.size
        check_room(1, kept)
        most = min(_MOST_PARTS // max(fits, 1), max(2, _PARTS_BYTES // max(kept, 1)))
        return max(1, min(most, rows * size // _VALUES_PER_PART, rows // (16 * rows_kept + 1)))

    def _run(self, job: ScoresJob, problem: Problem) -> tuple[Any, Floats, Floats]:
        """Run the job, and return the rows used, the sse and the least rest of each fit."""
        pool.run(job, problem.options.workers)
        counts, sse, rests = job.residual_summary()
        return counts.sum(axis=0), sse.sum(axis=0), rests.min(axis=0)

    def _of_rows(self, problem: Problem, shared: tuple[Any, ...]) -> Scores:
        job = MeatJob(*shared, self._parts(problem, 0), LEVERAGE_POWERS[self.sure.kind])
        seen = self._run(job, problem)
        with np.errstate(invalid="ignore"):
            return Scores(*seen, White(self.sure.kind, job.meat().sum(0)))

    def _of_lags(self, problem: Problem, shared: tuple[Any, ...], keys: Any) -> Scores:
        wanted = lags_for(self.sure.lags, n := self.models.by_row("n"))
        lags = np.where(wanted < n, wanted, 0)
        ends_kept = 2 * int(lags.max(initial=0))
        if not self.fixed_effects:
            parts = self._parts(problem, ends_kept * len(lags))
            job = HacMeatJob(*shared, parts, 0, lags, self.is_in_parts or parts > 1)
            seen = self._run(job, problem)
            each = zip(
                job.meat(), *(np.split(own, parts) for own in job.boundary_scores()), strict=True
            )
            sums = reduce(NeweyWest.merged, (NeweyWest(wanted, lags, *own) for own in each))
            return Scores(*seen, sums)
        count = len(self.fixed_effects.table)
        check_room(count * self.is_in_parts, 8 * ends_kept * (self.models.form.predictors + 1))
        job = PanelHacMeatJob(*shared, self._parts(problem, 0), 0, lags, self.is_in_parts)
        seen = self._run(job, problem)
        ends: list[Any] = [
            np.zeros((count, *own.shape[1:]), own.dtype) for own in job.boundary_scores()
        ]
        for of_all_keys, own in zip(ends, job.boundary_scores(), strict=True):
            of_all_keys[keys] = own
        return Scores(*seen, NeweyWest(wanted, lags, job.meat().sum(0), *ends))

    def _dates(self, problem: Problem, segments: Segments, places: Any) -> DateOrder | None:
        """Return how the dates run in each series. These rows' series are at `places`."""
        if self.loadings is not None:  # an earlier pass has checked them
            return None
        if not self.is_in_parts and are_all_rows_ordered(problem, segments):
            return None
        order = date_order(problem, segments, date_variables(self.terms.xs))
        count = len(self.fixed_effects.table if self.fixed_effects else self.models.outcomes)
        return order and order.placed(places, count)

    def _of_clusters(self, problem: Problem, shared: tuple[Any, ...], keys: Any) -> Scores:
        by, clusters = problem.keys.get("by", ()), problem.keys["cluster"]
        chosen = [[key] for key in clusters] + [list(clusters)] * (len(clusters) > 1)
        ways = [factorize([*by, *own], problem.options.workers) for own in chosen]
        ends, fixed_effects = np.cumsum([len(way.keys) for way in ways]), self.fixed_effects
        count = len(fixed_effects.table) if fixed_effects else 0
        kept = int(ends[-1]) * (problem.grid.series if problem.grid else 1) + count // 2
        job = ClusterScoresJob(*shared, self._parts(problem, kept), [w.numbering() for w in ways])
        seen = self._run(job, problem)
        sums, owners, homes = job.cluster_sums()
        cells = []
        for k, (way, end) in enumerate(zip(ways, ends, strict=True)):
            own, all_homes = np.s_[end - len(way.keys) : end], np.full((len(sums), count), -1)
            if k < homes.shape[1]:
                all_homes[:, keys] = homes[:, k]
            parts = zip(sums[:, own], all_homes, strict=True)
            cells.append(
                reduce(Cells.merged, (Cells(way.keys, s, owners[own], h) for s, h in parts))
            )
        return Scores(*seen, Clustered(cells), [key.column.label for key in clusters])


def _found(groups: Groups, keys: Any) -> Any:
    places = places_of(fields_of(groups.keys), keys)
    if (places < 0).any():
        raise ValueError(CHANGED)
    return places


def _as_fitted(terms: Terms, problem: Problem) -> Observations:
    """Some rows may have other levels than the fit has, and a coarser unit of time."""

    def retimed(variable: Variable, column: Column) -> Column:
        if not (variable.clock and column.clock) or variable.clock == column.clock:
            return column
        return column._replace(values=unsplit(*variable.exact(column)))

    given = problem.terms.per_predictor(problem.observed.xs)
    given = [own[0] if type(own) is list else own for own in given]
    observed = with_indicators(problem.observed._replace(xs=given), terms.factors)
    pairs = zip(terms.variables, [*observed.xs, observed.y], strict=True)
    *xs, y = (retimed(*pair) for pair in pairs)
    return observed._replace(xs=xs, y=y)
