"""The second pass over the rows, which sums the scores of solved models."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._base.double_double import join_parts
from ..._base.machine import check_memory
from ..._core import (
    ClusterScoresJob,
    DifferencesJob,
    FixedEffectMeans,
    HacMeatJob,
    MeatJob,
    ModelForm,
    PanelHacMeatJob,
    ScoresJob,
    Segments,
    Source,
)
from ..._data.column import Column, Integers
from ..._data.factorize import Groups, key_fields, match_keys
from ..._model.factors import with_indicators
from ..._model.layout import Layout
from ..._model.observations import Observations
from ..._model.spec import CovarianceType
from ..._model.terms import Terms
from ..._model.variables import Floats, Variable
from ..fixed_effects.table import Absorbed
from ..kernels import Kernel
from ..problem import Problem, grid_of
from ..solutions.model_array import ModelArray
from .autocorrelation import Differences
from .date_order import DateOrder, are_all_rows_ordered, date_order, date_variables
from .estimators import (
    LEVERAGE_POWERS,
    NO_CLUSTER,
    Clustered,
    ClusterSums,
    DriscollKraay,
    Estimator,
    NeweyWest,
    White,
    common_nesting,
    lags_for,
)

_MOST_CHUNKS = 32
_VALUES_PER_CHUNK = 1 << 18
_CHUNKS_BYTES = 1 << 26
_FEWEST_SORTED_ROWS = 1 << 12
_FIRST_MODEL = np.zeros(1, np.int64)
ROWS_CHANGED = (
    "data gave other rows when it was read a second time, as robust errors need; load it first"
)


class Residuals(NamedTuple):
    """A summary of each fit's residuals, by which the second pass is checked against the first."""

    counts: Integers  # of the rows used
    sse: Floats
    least_complement: Floats  # the least 1 − leverage of a row

    def merged(self, later: "Residuals") -> "Residuals":
        least = np.minimum(self.least_complement, later.least_complement)
        return Residuals(self.counts + later.counts, self.sse + later.sse, least)


class Scores(NamedTuple):
    """The summed scores of some rows."""

    residuals: Residuals
    sums: Estimator | Differences
    labels: Sequence[str | None] = ()  # of the cluster keys
    dates: DateOrder | None = None  # for HAC and AR1, unless they are known to be in order
    has_counts: bool = False  # The residuals' sse is then that of one copy of each row.

    @property
    def ways(self) -> Sequence[ClusterSums]:
        """The sums for each way of clustering, which for HAC is by any times."""
        if isinstance(self.sums, DriscollKraay):
            return [self.sums.times]
        return self.sums.ways if isinstance(self.sums, Clustered) else ()

    @property
    def clusters(self) -> dict[str | None, NDArray[Any]]:
        """The values of each cluster key that occur, under its name."""
        ways = self.sums.ways if isinstance(self.sums, Clustered) else ()
        return {
            name: key_fields(way.keys)[-1] for name, way in zip(self.labels, ways, strict=False)
        }

    def merged(self, later: "Scores") -> "Scores":
        dates = self.dates or later.dates
        if self.dates and later.dates:
            dates = self.dates.merged(later.dates)
        sums = self.sums.merged(later.sums)  # type: ignore[arg-type]
        return self._replace(
            residuals=self.residuals.merged(later.residuals), sums=sums, dates=dates
        )


def joined_label(labels: Sequence[str | None], covariance: CovarianceType) -> str:
    """Return the names of the cluster keys as one label, or nothing unless all have names.

    HAC errors have a label just if they are over times.
    """
    if labels and covariance.kind == "HAC":
        return labels[0] or "on"
    return " and ".join(map(str, labels)) if all(labels) else ""


# The first arguments of every job that sums scores.
_JobArguments = tuple[
    ModelForm,
    list[Source | None],
    Segments,
    tuple[Floats, Floats, Floats | None],
    Integers,
    FixedEffectMeans | None,
]


class Scorer(NamedTuple):
    """Solved models, and what is needed to score any chunk of their rows."""

    models: ModelArray
    terms: Terms
    covariance: CovarianceType
    absorbed: Absorbed | None = None
    # If these are given, the scores are those of the coefficients and not of the directions.
    loadings: Floats | None = None

    def score(self, problem: Problem) -> Scores:
        """Return the summed scores of a problem's rows."""
        scores = self._score(problem)
        return scores._replace(has_counts=True) if problem.counts else scores

    def _score(self, problem: Problem) -> Scores:
        models, kind = self.models, self.covariance.kind
        segments, model_rows = problem.segments(), self._model_rows(problem)
        # These are the indexes of the problem's keys among all those of the first fixed effect.
        keys: Integers | slice = slice(None)
        means = None
        if self.absorbed:
            groups, effects = problem.fixed_effect_groups, self.absorbed.effects
            if problem.spec.is_chunk:
                keys = _indexes_among(groups[0], effects[0].layout)
            # The table that has the grand means comes first, so that they cancel soonest.
            order = sorted(
                range(len(effects)),
                key=lambda k: (not effects[k].has_grand_means, -len(effects[k].table)),
            )
            tables = [effects[k].table[keys] for k in order]
            has_singletons = bool((tables[0][:, 0] == 1).any())
            means = FixedEffectMeans([groups[k].indexer() for k in order], tables, has_singletons)
            if kind == "HAC" and not problem.cluster_keys:  # Lags are counted within each key.
                segments, model_rows = groups[0].segments(), model_rows[effects[0].fits[keys]]
        states = *models.states, self.loadings
        sources = _columns_as_fitted(self.terms, problem).sources()
        arguments = models.form, sources, segments, states, model_rows, means
        if problem.cluster_keys:
            return self._by_cluster(problem, arguments, keys, order if self.absorbed else [])
        if not self.covariance.is_serial:
            job = MeatJob(*arguments, self._chunk_count(problem, 0), LEVERAGE_POWERS[kind])
            return Scores(self._run(job, problem), White(kind, _total(job.meat())))
        if kind == "AR1":
            scores = self._with_differences(problem, arguments)
        else:
            scores = self._with_lags(problem, arguments, keys)
        dates = self._date_order(problem, segments, keys if self.absorbed else model_rows)
        return scores._replace(dates=dates) if dates else scores

    def _model_rows(self, problem: Problem) -> Integers:
        """Return the row of `models` for each of the problem's fits, in the core's order."""
        if not problem.grid:
            return _FIRST_MODEL
        rows = self.models.row_index
        if problem.groups and problem.spec.is_chunk:
            rows = rows[_indexes_among(problem.groups, self.models.layout)]
        model_rows = np.empty(problem.fits, np.int64)
        if problem.fits:
            model_rows[problem.fit_indexes()] = rows
        return model_rows

    def _chunk_count(self, problem: Problem, sums_kept: int) -> int:
        """Return how many chunks to sum separately, if each keeps so many rows of sums.

        The count depends only on the data's shape, so `workers` cannot change the result.
        """
        size, fits = self.models.form.predictors + 2, self.models.size
        memory, rows = (sums_kept + fits * size) * size * 8, problem.rows * problem.series
        check_memory(1, memory)
        if (worthwhile := rows * size // _VALUES_PER_CHUNK) < 2:
            return 1
        most = min(_MOST_CHUNKS // max(fits, 1), max(2, _CHUNKS_BYTES // max(memory, 1)))
        affordable = 1 << max((rows // (8 * sums_kept + 1)).bit_length() - 1, 0)
        return max(1, min(most, worthwhile, affordable))

    def _with_differences(self, problem: Problem, arguments: _JobArguments) -> Scores:
        """Return the sums from which the autocorrelation of each fit's residuals is found."""
        job = DifferencesJob(*arguments, self._chunk_count(problem, 0))
        residuals = self._run(job, problem)
        chunks = map(Differences, job.residual_summary()[0], *job.differences())
        return Scores(residuals, reduce(Differences.merged, chunks))

    def _with_lags(
        self, problem: Problem, arguments: _JobArguments, keys: Integers | slice
    ) -> Scores:
        """Return Newey and West's sums, for each fit, with lags within any first fixed effect."""
        n, is_chunk = self.models.by_row("n"), problem.spec.is_chunk
        wanted = lags_for(self.covariance.lags, n)
        lags = wanted * (wanted < n)
        boundary_rows = 2 * int(lags[0] if len(lags) == 1 else lags.max(initial=0))
        if not self.absorbed:
            chunks = self._chunk_count(problem, boundary_rows * len(lags))
            job = HacMeatJob(*arguments, chunks, 0, lags, is_chunk or chunks > 1)
            residuals = self._run(job, problem)
            products, (rows, heads, tails) = job.meat(), job.boundary_scores()
            of_chunks = [slice(k * len(lags), (k + 1) * len(lags)) for k in range(chunks)]
            each = (
                NeweyWest(wanted, lags, products[k], rows[own], heads[own], tails[own])
                for k, own in enumerate(of_chunks)
            )
            return Scores(residuals, reduce(NeweyWest.merged, each))
        count = len(self.absorbed.effects[0].table)
        if is_chunk:
            check_memory(count, 8 * boundary_rows * (self.models.form.predictors + 1))
        job = PanelHacMeatJob(*arguments, self._chunk_count(problem, 0), 0, lags, is_chunk)
        residuals = self._run(job, problem)
        ends: list[Any] = [
            np.zeros((count, *own.shape[1:]), own.dtype) for own in job.boundary_scores()
        ]
        for of_all_keys, own in zip(ends, job.boundary_scores(), strict=True):
            of_all_keys[keys] = own
        return Scores(residuals, NeweyWest(wanted, lags, _total(job.meat()), *ends))

    def _date_order(
        self, problem: Problem, segments: Segments, indexes: Integers | slice
    ) -> DateOrder | None:
        """Return how the dates run in each series. The problem's series are at these indexes."""
        if self.loadings is not None:  # An earlier pass has checked them.
            return None
        if not problem.spec.is_chunk and are_all_rows_ordered(problem, segments):
            return None
        order = date_order(problem, segments, date_variables(self.terms.xs))
        count = len(self.absorbed.effects[0].table) if self.absorbed else self.models.size
        return order and order.among(indexes, count)

    def _by_cluster(
        self,
        problem: Problem,
        arguments: _JobArguments,
        keys: Integers | slice,
        effects: Sequence[int],
    ) -> Scores:
        """Return the sums of the scores in each cluster or time, for each way of clustering.

        `effects` has the index of each fixed effect, in the order in which the core has them.
        """
        ways, products, is_hac = problem.clusters, None, self.covariance.kind == "HAC"
        if is_sorted := SORTED_CLUSTERS.is_usable_for(problem):
            ways, segments = SORTED_CLUSTERS.run(problem)
            bounds, order = segments.arrays
            rows = Segments(problem.rows, bounds[[0, -1]], order)
            arguments = *arguments[:2], rows, *arguments[3:]
        elif len(ways) > 1:
            ways = [*ways, problem.cells]
        levels = [problem.fixed_effect_groups[k] for k in effects]
        pairs = [] if is_hac else [*product(range(min(len(ways), 2)), range(len(levels)))]
        watched = [(way, k) for way, k in pairs if ways[way] is not levels[k]]
        sums_kept = sum(len(way.keys) for way in ways[is_sorted:]) * problem.series
        chunks = self._chunk_count(
            problem, sums_kept + sum(len(levels[k].keys) // 2 for _, k in watched)
        )
        indexers = [way.indexer() for way in ways]
        job = ClusterScoresJob(*arguments, chunks, indexers, bounds if is_sorted else None, watched)
        residuals = self._run(job, problem)
        all_sums, all_groups, found, cell_products = job.cluster_sums()
        nestings: list[dict[int, Integers]] = [{} for _ in ways]
        for way, k in pairs:
            assert self.absorbed is not None
            count = len(self.absorbed.effects[effects[k]].table)
            nesting = nestings[way][effects[k]] = np.full(count, NO_CLUSTER, np.int64)
            if (way, k) in watched:  # Otherwise the levels are the clusters themselves.
                nesting[keys] = common_nesting(found[watched.index((way, k))])
        totals = [
            ClusterSums(way.keys, _total(sums), groups, [own[k] for k in sorted(own)])
            for way, sums, groups, own in zip(ways, all_sums, all_groups, nestings, strict=True)
        ]
        if is_hac:
            return Scores(
                residuals, DriscollKraay(self.covariance.lags, totals[0]), problem.cluster_labels
            )
        if is_sorted and len(ways) > 1:
            products = _total(cell_products)[None]
            totals = totals if ways[0] is problem.clusters[0] else totals[::-1]
        return Scores(residuals, Clustered(totals, products), problem.cluster_labels)

    def _run(self, job: ScoresJob, problem: Problem) -> Residuals:
        """Run a job that sums scores, and return its summary of all the chunks' residuals."""
        leverages = self.absorbed.leverages if self.absorbed else None
        if problem.counts or leverages is not None:
            job.describe_rows(problem.counts.values if problem.counts else None, leverages)
        pool.run(job, problem.options.workers)
        counts, sse, complements = job.residual_summary()
        if len(counts) == 1:
            return Residuals(counts[0], sse[0], complements[0])
        return Residuals(counts.sum(axis=0), sse.sum(axis=0), complements.min(axis=0))


def _suits_sorted_clusters(problem: Problem) -> bool:
    """Return whether one model in memory is best scored in the order of one cluster key.

    Its clusters' sums then need no copy for each chunk. With two keys, the cells that they form
    need never be listed either, which pays for a sort if there may be many.
    """
    if problem.grid or problem.spec.is_chunk or problem.rows < _FEWEST_SORTED_ROWS:
        return False
    ways = problem.clusters
    has_many_cells = len(ways) > 1 and 8 * len(ways[0].keys) * len(ways[1].keys) > problem.rows
    return has_many_cells or all(way.bounds is not None for way in ways)


def _sort_by_cluster(problem: Problem) -> tuple[list[Groups], Segments]:
    """Return the clusterings, with the one to sort by first, and its clusters' rows."""
    ways = sorted(problem.clusters, key=lambda way: (way.bounds is None, -len(way.keys)))
    return ways, ways[0].segments()


SORTED_CLUSTERS = Kernel("sorted_clusters", _sort_by_cluster, _suits_sorted_clusters, gain=5)


def _total(products: Floats) -> Floats:
    """Return the sum of the products over the chunks, which lie along the first axis."""
    if len(products) == 1:
        return products.reshape(products.shape[1:])
    with np.errstate(invalid="ignore"):
        total: Floats = products.sum(axis=0)
    return total


def _indexes_among(groups: Groups, layout: Layout) -> Integers:
    """Return the index of each of a chunk's keys among the keys that were fitted."""
    indexes = match_keys(key_fields(groups.keys), np.asarray(layout.keys))
    if (indexes < 0).any():
        raise ValueError(ROWS_CHANGED)
    return indexes


def _columns_as_fitted(terms: Terms, problem: Problem) -> Observations:
    """Return a problem's columns for the core, with the levels and units of time of the whole fit.

    A chunk may have had other levels than the fit has, and a coarser unit of time.
    """
    if terms.xs is problem.terms.xs and terms.y is problem.terms.y:
        return problem.rows_first

    def in_fitted_ticks(variable: Variable, column: Column) -> Column:
        if not (variable.clock and column.clock) or variable.clock == column.clock:
            return column
        return column._replace(values=join_parts(*variable.exact(column)))

    given = problem.terms.without_indicators(problem.observed.xs)
    observed = with_indicators(problem.observed._replace(xs=given), terms.factors)
    *xs, y = map(in_fitted_ticks, terms.variables, [*observed.xs, observed.y])
    observed = observed._replace(xs=xs, y=y)
    return grid_of(observed, problem.grid.axis).arrange(observed) if problem.grid else observed
