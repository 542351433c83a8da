"""The second pass over the rows, which sums the scores of solved models."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._base import pool
from .._base.limits import check_room
from .._base.wide import unsplit
from .._core import ClustersJob, KeyMeans, LagsJob, ProductsJob, ScoresJob
from .._input.column import Column
from .._input.factors import with_indicators
from .._input.key_lookup import fields_of, places_of
from .._input.observations import Observations
from .._input.sureness import HowSure
from .._input.terms import Terms
from .._input.variables import Floats, Variable
from .absorbing import KeyTable
from .estimators import LEVERAGE_POWERS, Cells, Clustered, NeweyWest, White, lags_for
from .grid import as_grid
from .groups import Groups
from .model_array import ModelArray
from .problem import Problem

_MOST_PARTS = 32
_VALUES_PER_PART = 1 << 18
_PARTS_BYTES = 1 << 26
CHANGED = (
    "data gave other rows when it was read a second time, as robust errors need; load it first"
)


class Scores(NamedTuple):
    counts: Any  # of the rows that each fit used
    sse: Floats
    sums: Any  # an estimator's
    labels: Sequence[str | None] = ()  # of the keys of the clusters

    @property
    def label(self) -> str:
        return " and ".join(map(str, self.labels)) if all(self.labels) else ""

    @property
    def clusters(self) -> dict[str | None, Any]:
        """The keys that occur, by their label."""
        ways = self.sums.ways if self.labels else ()
        return {name: fields_of(way.keys)[-1] for name, way in zip(self.labels, ways, strict=False)}

    def merged(self, later: "Scores") -> "Scores":
        sums = self.sums.merged(later.sums)
        return Scores(self.counts + later.counts, self.sse + later.sse, sums, self.labels)


class Scorer(NamedTuple):
    models: ModelArray
    terms: Terms
    sure: HowSure
    absorbed: KeyTable | None = None
    is_in_parts: bool = False  # each problem has only some of the models' rows
    loadings: Floats | None = None  # given these, the scores are those of the coefficients

    def scores(self, problem: Problem) -> Scores:
        observed = _as_fitted(self.terms, problem)
        if problem.grid:
            observed = as_grid(observed, problem.grid.axis).observed
        means, keys = self._key_means(problem)
        rows = self.models.outcomes, self.models.designs, self.loadings
        which = self._which(problem)
        shared = self.models.form, observed.sources(), problem.segments(), rows, which, means
        if self.sure.kind == "cluster":
            return self._of_clusters(problem, shared, keys)
        return (self._of_lags if self.sure.kind == "HAC" else self._of_rows)(problem, shared)

    def _which(self, problem: Problem) -> Any:
        """For each of the problem's fits, in the core's order, its row among the models."""
        places = self.models.columns["place"]
        if problem.groups and self.is_in_parts:
            places = places[_found(problem.groups, self.models.layout.keys)]
        which = np.empty(problem.fits, np.int64)
        if problem.fits:
            which[problem.places()] = places
        return which

    def _key_means(self, problem: Problem) -> tuple[KeyMeans | None, Any]:
        """Of the absorbed keys that these rows have, and their places among them all."""
        if not self.absorbed:
            return None, np.s_[:]
        groups = Groups(problem.keys["absorb"], problem.options.workers)
        keys = _found(groups, self.absorbed.layout.keys) if self.is_in_parts else np.s_[:]
        return KeyMeans(groups.numbering(), self.absorbed.table[keys]), keys

    def _parts(self, problem: Problem, rows_kept: int) -> int:
        """How many to cut each fit's rows into, if each part keeps so many rows of sums."""
        size, fits = self.models.form.predictors + 2, len(self.models.outcomes)
        kept, rows = (rows_kept + fits * size) * size * 8, problem.observed.y.values.size
        check_room(1, kept)
        most = min(_MOST_PARTS // max(fits, 1), max(2, _PARTS_BYTES // max(kept, 1)))
        return max(1, min(most, rows * size // _VALUES_PER_PART, rows // (16 * rows_kept + 1)))

    def _run(self, job: ScoresJob, problem: Problem) -> tuple[Any, Floats, Floats]:
        """For each part, the rows that each fit used; and for them all, the sse and least rest."""
        pool.run(job, problem.options.workers)
        counts, sse, rests = job.seen()
        return counts, sse.sum(axis=0), rests.min(axis=0)

    def _of_rows(self, problem: Problem, shared: tuple[Any, ...]) -> Scores:
        job = ProductsJob(*shared, self._parts(problem, 0), LEVERAGE_POWERS[self.sure.kind])
        counts, sse, rests = self._run(job, problem)
        with np.errstate(invalid="ignore"):
            return Scores(counts.sum(0), sse, White(self.sure.kind, job.products().sum(0), rests))

    def _of_lags(self, problem: Problem, shared: tuple[Any, ...]) -> Scores:
        wanted = lags_for(self.sure.lags, n := self.models.by_row("n"))
        lags = np.where(wanted < n, wanted, 0)
        parts = self._parts(problem, 2 * int(lags.max(initial=0)) * len(lags))
        job = LagsJob(*shared, parts, 0, lags, self.is_in_parts or parts > 1)
        counts, sse, _ = self._run(job, problem)
        each = zip(job.products(), counts, *job.ends(), strict=True)
        sums = reduce(NeweyWest.merged, (NeweyWest(wanted, lags, *own) for own in each))
        return Scores(counts.sum(0), sse, sums)

    def _of_clusters(self, problem: Problem, shared: tuple[Any, ...], keys: Any) -> Scores:
        by, clusters = problem.keys.get("by", ()), problem.keys["cluster"]
        chosen = [[key] for key in clusters] + [list(clusters)] * (len(clusters) > 1)
        ways = [Groups([*by, *own], problem.options.workers) for own in chosen]
        ends, absorbed = np.cumsum([len(way.keys) for way in ways]), self.absorbed
        count = len(absorbed.table) if absorbed else 0
        kept = int(ends[-1]) * (problem.grid.series if problem.grid else 1) + count // 2
        job = ClustersJob(*shared, self._parts(problem, kept), [w.numbering() for w in ways])
        counts, sse, _ = self._run(job, problem)
        sums, owners, homes = job.cells()
        cells = []
        for k, (way, end) in enumerate(zip(ways, ends, strict=True)):
            own, all_homes = np.s_[end - len(way.keys) : end], np.full((len(sums), count), -1)
            if k < homes.shape[1]:
                all_homes[:, keys] = homes[:, k]
            parts = zip(sums[:, own], all_homes, strict=True)
            cells.append(
                reduce(Cells.merged, (Cells(way.keys, s, owners[own], h) for s, h in parts))
            )
        return Scores(counts.sum(0), sse, Clustered(cells), [key.column.label for key in clusters])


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
