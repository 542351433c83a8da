"""An intercept for each key: the model is fitted to the rows' distances from their keys' means."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import pool
from .._base.errors import FitError
from .._base.limits import check_room
from .._base.options import Options
from .._base.wide import WIDE, two_product, two_sum, unsplit
from .._core import (
    FIXED_EFFECT_MEANS_START,
    FixedEffectMeans,
    FixedEffectMeansJob,
    ModelForm,
    ModelJob,
)
from .._data.column import Column
from .._data.factorize import factorize, united
from .._data.keys import KeyColumn, key_columns
from .._model.key_lookup import key_variables
from .._model.layout import Layout
from .._model.observations import Observations
from .._model.terms import Terms
from .._model.variables import Floats, Variable, common_variable
from .models import form_for, gathered
from .problem import Problem
from .records import Records, fields_of_records, merged_records

_EXACT = 1e-28  # the rounding of double-double means
_SHARE_NOISE = 1e-24
_NARROW_RANGE = 1e-3  # of a column, beside its offset
_ALONE = Options(True, "raise", "day", 1)


class FixedEffects(NamedTuple):
    layout: Layout  # has the keys
    table: Floats  # for each, as the core's FixedEffectMeans has it
    origins: Any = 0.0  # what each variable's means are measured from, until all parts are merged

    @property
    def counts(self) -> Floats:
        return self.table[:, 0]

    @property
    def weights(self) -> Floats:
        return self.table[:, 1]

    @property
    def means(self) -> Any:
        """Of each predictor and of y, in two halves."""
        return self.table[:, FIXED_EFFECT_MEANS_START:].view(WIDE)

    @property
    def is_kept(self) -> Any:
        """A key with a single row says nothing of the slopes."""
        return self.counts > 1

    def for_a_result(self) -> "FixedEffects":
        """In place: the keys that were left out lose their means."""
        self.table[~self.is_kept, FIXED_EFFECT_MEANS_START:] = np.nan
        return self

    def state(self) -> dict[str, Any]:
        numbers = {"counts": self.counts, "weights": self.weights}
        numbers |= {"means": self.means["nearest"], "means_lo": self.means["rest"]}
        return {"layout": self.layout.state()} | {k: np.array(v) for k, v in numbers.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FixedEffects":
        count, size = state["means"].shape
        keys = cls(
            Layout.from_state(state["layout"]),
            np.zeros((count, FIXED_EFFECT_MEANS_START + 2 * size)),
        )
        keys.counts[:], keys.weights[:] = state["counts"], state["weights"]
        keys.means["nearest"], keys.means["rest"] = state["means"], state["means_lo"]
        return keys

    def with_variables(self, sources: Sequence[int]) -> "FixedEffects":
        """As `records.with_variables`."""
        table = np.zeros((len(self.table), FIXED_EFFECT_MEANS_START + 2 * len(sources)))
        table[:, :FIXED_EFFECT_MEANS_START], places = (
            self.table[:, :FIXED_EFFECT_MEANS_START],
            np.asarray(sources),
        )
        origins = np.where(
            places >= 0, np.broadcast_to(self.origins, self.means.shape[1])[places], 0
        )
        other = self._replace(table=table, origins=origins)
        other.means[:, places >= 0] = self.means[:, places[places >= 0]]
        return other

    def moved_to(self, origins: Any) -> "FixedEffects":
        """Return the same keys with their means measured from other origins."""
        if np.all(self.origins == origins):
            return self
        other = self._replace(table=self.table.copy(), origins=origins)
        for step in two_sum(self.origins, -origins):
            _add(other.means, ("nearest", "rest"), step)
        return other

    def stretched(self, variable: int, factor: int) -> "FixedEffects":
        other = self._replace(table=self.table.copy()).moved_to(0.0)
        means = other.means[:, variable]
        hi, lo = two_product(means["nearest"], float(factor))
        means["nearest"], means["rest"] = hi, lo + means["rest"] * factor
        return other

    def as_rows(self, weights: Floats) -> Observations:
        *xs, y = (Column("means", means) for means in self.means.T)
        return Observations(xs, y, Column("weights", weights))

    def merged(self, later: "FixedEffects", form: ModelForm) -> tuple["FixedEffects", Records]:
        """And the products of the two parts' means about those of both, as if they were rows."""
        common_variable(*key_variables(self.layout), *key_variables(later.layout))
        keys, *places = united(np.asarray(self.layout.keys), np.asarray(later.layout.keys))
        origins = np.where(abs(self.origins) < abs(later.origins), self.origins, later.origins)
        if not (self.counts.any() and later.counts.any()):
            origins = self.origins if self.counts.any() else later.origins
        tables = [own.moved_to(origins).table for own in (self, later)]
        both, rows = np.concatenate(places), self._replace(table=np.concatenate(tables))
        record, total = _within(rows.as_rows(rows.weights), key_columns(both), form, _ALONE)
        total.counts[:] = np.bincount(both, rows.counts)
        total = FixedEffects(self.layout.merged(later.layout, keys), total.table, origins)
        return total, _with_ranges_moved(record, total)


def _within(
    observed: Observations,
    key: Sequence[KeyColumn],
    form: ModelForm,
    options: Options,
    check: Callable[[int], None] = lambda saw: None,
) -> tuple[Records, FixedEffects]:
    groups, sources = factorize(key, options.workers), observed.sources()
    width = FIXED_EFFECT_MEANS_START + 2 * (len(observed.xs) + 1)
    count, parts = len(groups.keys), groups.parts_for(8 * width)
    check_room(count, 8 * width)
    table = np.zeros((parts * count, width))
    pool.run(
        job := FixedEffectMeansJob(*groups.walk(observed.sources(), parts), table), groups.threads
    )
    check(job.row_flags)
    table = table if parts == 1 else table[:count].copy()
    means = FixedEffectMeans(groups.numbering(), table)
    if not np.isfinite([table.min(initial=0), table.max(initial=0)]).all():
        raise ValueError("absorb= needs values and weights whose sums are below 1e290")
    record = gathered(ModelJob(form, sources, True, False, means), options, check)
    return record, FixedEffects(Layout().with_groups(groups), table)


def gather_within(problem: Problem) -> tuple[Records, FixedEffects]:
    """The record has the products within keys, and awaits `with_grand_means`."""
    form, key = form_for(problem.terms, problem.options), problem.keys["absorb"]
    observed, origins = problem.observed, np.zeros(len(problem.terms.variables))
    if problem.is_part and observed.weights:
        (*xs, y), own = zip(*map(_from_origin, [*observed.xs, observed.y]), strict=True)
        observed, origins = observed._replace(xs=xs, y=y), np.array(own)
    record, keys = _within(observed, key, form, problem.options, problem.check_rows)
    keys = keys._replace(origins=origins)
    return _with_ranges_moved(record, keys), keys


@np.errstate(invalid="ignore")
def _from_origin(column: Column) -> tuple[Column, float]:
    """Return the column less an origin, and that origin, which is 0 unless it has a large offset.

    Parts merge through the differences of their keys' means. Heavy weights multiply the rounding
    of those, so the offset must not use up any of a mean's 32 digits.
    """
    if column.level is not None:
        return column, 0.0
    hi, lo = Variable.of(column).exact(column)
    low, high = np.fmin.reduce(hi, initial=np.inf), np.fmax.reduce(hi, initial=-np.inf)
    if not 0 <= high - low < _NARROW_RANGE * abs(low) < np.inf:
        return column, 0.0
    return column._replace(values=unsplit(*two_sum(hi - low, lo))), float(low)


def _with_ranges_moved(record: Records, keys: FixedEffects) -> Records:
    """Return a record of values that were measured from the keys' origins, with true ranges."""
    if not (np.any(keys.origins) and keys.counts.any()):
        return record
    record = record.copy()
    margins = fields_of_records(record, keys.means.shape[1])["margins"]
    for end in ("low", "high"):
        _add(margins[end], ("hi", "lo"), keys.origins)
    return record


def _add(pairs: Any, halves: tuple[str, str], step: Any) -> None:
    """Add to double-double numbers in place. `halves` names their two fields."""
    hi, lo = two_sum(pairs[halves[0]], step)
    pairs[halves[0]], pairs[halves[1]] = two_sum(hi, lo + pairs[halves[1]])


def kept_factors(keys: FixedEffects, terms: Terms) -> list[Any]:
    """Without the levels that only keys with a single row have."""
    factors, places = [], terms.per_predictor(range(len(terms.xs)))
    for factor in terms.factors:
        shares = keys.means[np.ix_(keys.is_kept, places[factor.place])]
        left: Any = 1.0, 0.0  # the reference's share
        for share in shares.T:
            hi, lo = two_sum(left[0], -share["nearest"])
            left = hi, left[1] + (lo - share["rest"])
        has_first = [(np.add(*left) > _SHARE_NOISE).any()] * factor.has_reference
        occurs = [*has_first, *shares["nearest"].any(axis=0)]
        factors.append(factor.among(np.array(factor.levels, object)[occurs]))
    return factors


def with_grand_means(within: Records, keys: FixedEffects, terms: Terms) -> tuple[Records, Terms]:
    """A record to solve, whose intercept is the weighted mean of the keys' own."""
    size, n, count = len(terms.variables), int(keys.counts[keys.is_kept].sum()), keys.is_kept.sum()
    if n < count + len(terms.xs):
        raise FitError(
            f"too few rows share a key: {n} usable rows are in {count} keys that have two or more, "
            f"which cannot give {len(terms.xs)} coefficient{'s' * (size > 2)} and an intercept each"
        )
    form = form_for(terms, _ALONE)
    rows = keys.as_rows(keys.weights * keys.is_kept).sources()
    between = gathered(ModelJob(form, rows, True), _ALONE)

    def joined(has_between: bool) -> Records:
        total, part = between.copy(), within.copy()
        fields_of_records(part, size)["weight"] = 0, 0  # so that it moves no mean
        if not has_between:
            fields_of_records(total, size)["products"] = 0, 0
        total = merged_records(form, total, part)
        fields_of_records(total, size)["n"] = n
        return total

    record = joined(False)
    return record, terms._replace(epsilons=_roundings(record, joined(True), terms))


@np.errstate(all="ignore")
def _roundings(within: Records, total: Records, terms: Terms) -> list[float]:
    """A value was rounded in proportion to its size with its key's mean, which is gone."""
    size = len(terms.variables)
    own, whole = (fields_of_records(record, size)[0] for record in (within, total))
    margins, diagonal = own["margins"][:-1], np.arange(1, size).cumsum() - 1
    level = own["weight"]["hi"] * np.square(margins["base"])
    left, raw = (record["products"]["hi"][diagonal] for record in (own, whole))
    is_whole = (margins["low"]["hi"] % 1 == 0) & (margins["high"]["hi"] % 1 == 0)
    noise = np.where(is_whole, _EXACT, np.fmax(4 * np.array(terms.epsilons), _EXACT))
    if (is_flat := left <= np.square(noise) * (raw + level)).any():
        raise FitError(
            f"column {terms.names[is_flat.argmax()]!r} is constant within each key of absorb, so "
            "it cannot be told from their intercepts; leave it out"
        )
    ratios = np.sqrt((raw + level) / (left + level))
    return list(np.minimum(terms.epsilons * ratios, np.fmax(terms.epsilons, 1e-3)).tolist())
