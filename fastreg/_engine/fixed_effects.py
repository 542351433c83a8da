"""Fixed effects, by the within transformation.

Each row is demeaned by the weighted means of its key, and the model is fitted to what is left. The
means are kept, since they give each key's intercept.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.double_double import DOUBLE_DOUBLE, join_parts, two_product, two_sum
from .._base.errors import FitError
from .._base.machine import check_memory
from .._core import (
    FIXED_EFFECT_MEANS_START,
    FixedEffectMeans,
    FixedEffectMeansJob,
    ModelForm,
    ModelJob,
)
from .._data.column import Column
from .._data.factorize import Groups, factorize, union_keys
from .._data.keys import key_columns
from .._model.factors import Factor
from .._model.key_lookup import key_variables
from .._model.layout import ONE_FIT, Layout
from .._model.observations import Observations
from .._model.terms import Terms
from .._model.variables import Floats, Variable, common_variable
from .kernels.models import run_passes
from .moments import Moments, fields_of_moments, merge_moments
from .problem import Problem
from .solutions.model_array import form_of

_MEANS = FIXED_EFFECT_MEANS_START
_DOUBLE_DOUBLE_ROUNDING = 1e-28
_LEAST_SHARE = 1e-24  # of a key's weight; a level that seems to have less has none
_NARROW_RANGE = 1e-3  # of a column, relative to its offset


class FixedEffects(NamedTuple):
    """The count of rows, the total weight and the means of each key of a fixed effect."""

    layout: Layout  # has the keys
    table: Floats  # a row for each key, as the core's `FixedEffectMeans` reads it
    # What each variable's means are measured from. It is 0 once all the chunks have been merged.
    shifts: Floats | float = 0.0

    @property
    def counts(self) -> Floats:
        return self.table[:, 0]

    @property
    def weights(self) -> Floats:
        return self.table[:, 1]

    @property
    def means(self) -> NDArray[np.void]:
        """The double-double means of each predictor and of y, in shape (keys, variables)."""
        return self.table[:, _MEANS:].view(DOUBLE_DOUBLE)

    @property
    def is_kept(self) -> NDArray[np.bool_]:
        """False for a singleton: a key with one row, which says nothing about the slopes."""
        return self.counts > 1

    def for_a_result(self) -> "FixedEffects":
        """Set the means of the singletons to NaN, in place, so that they predict NaN."""
        self.table[~self.is_kept, _MEANS:] = np.nan
        return self

    def state(self) -> dict[str, Any]:
        numbers = {"counts": self.counts, "weights": self.weights}
        numbers |= {"means": self.means["nearest"], "means_lo": self.means["rest"]}
        return {"layout": self.layout.state()} | {k: np.array(v) for k, v in numbers.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FixedEffects":
        keys, variables = state["means"].shape
        effects = cls(Layout.from_state(state["layout"]), np.zeros((keys, _MEANS + 2 * variables)))
        effects.counts[:], effects.weights[:] = state["counts"], state["weights"]
        effects.means["nearest"], effects.means["rest"] = state["means"], state["means_lo"]
        return effects

    def select_variables(self, sources: Sequence[int]) -> "FixedEffects":
        """Return the means of the variables at these indexes, where -1 gives a variable of 0."""
        table, indexes = np.zeros((len(self.table), _MEANS + 2 * len(sources))), np.asarray(sources)
        table[:, :_MEANS] = self.table[:, :_MEANS]
        shifts = np.broadcast_to(self.shifts, self.means.shape[1])[indexes]
        other = self._replace(table=table, shifts=np.where(indexes >= 0, shifts, 0))
        other.means[:, indexes >= 0] = self.means[:, indexes[indexes >= 0]]
        return other

    def shifted(self, shifts: Floats | float) -> "FixedEffects":
        """Return the same keys with their means measured from other values."""
        if np.all(self.shifts == shifts):
            return self
        other = self._replace(table=self.table.copy(), shifts=shifts)
        for step in two_sum(np.asarray(self.shifts), -np.asarray(shifts)):
            _add(other.means, ("nearest", "rest"), step)
        return other

    def rescaled(self, variable: int, factor: int) -> "FixedEffects":
        """Return the same keys with one variable multiplied by `factor`."""
        other = self._replace(table=self.table.copy()).shifted(0.0)
        means = other.means[:, variable]
        hi, lo = two_product(means["nearest"], float(factor))
        means["nearest"], means["rest"] = hi, lo + means["rest"] * factor
        return other

    def as_rows(self, weights: Floats) -> Observations:
        """Return each key's means as a row that has the given weight."""
        *xs, y = (Column("means", means) for means in self.means.T)
        return Observations(xs, y, Column("weights", weights))

    def merged(self, later: "FixedEffects", form: ModelForm) -> tuple["FixedEffects", Moments]:
        """Return the means of the rows of two chunks, and the moments that their merge lacks.

        Each chunk's rows were demeaned by that chunk's means. What is lacking is the moments of
        those means, taken as rows and demeaned by the common ones.
        """
        common_variable(*key_variables(self.layout), *key_variables(later.layout))
        keys, *positions = union_keys(np.asarray(self.layout.keys), np.asarray(later.layout.keys))
        if self.counts.any() and later.counts.any():
            is_nearer = np.abs(self.shifts) < np.abs(later.shifts)
            shifts: Floats | float = np.where(is_nearer, self.shifts, later.shifts)
        else:
            shifts = self.shifts if self.counts.any() else later.shifts
        tables = [own.shifted(shifts).table for own in (self, later)]
        codes, both = np.concatenate(positions), self._replace(table=np.concatenate(tables))
        rows, groups = both.as_rows(both.weights), factorize(key_columns(codes), 1)
        moments, total = _checked(demean(rows, groups, form))
        total.counts[:] = np.bincount(codes, both.counts)
        total = FixedEffects(self.layout.merged(later.layout, keys), total.table, shifts)
        return total, _with_true_ranges(moments, total)


def accumulate_within(problem: Problem) -> tuple[Moments, FixedEffects]:
    """Return the moments of the demeaned rows, and the means of each key.

    The moments cannot be solved until `with_grand_means` has completed them.
    """
    observed, shifts = problem.observed, np.zeros(len(problem.terms.variables))
    if problem.spec.is_chunk and observed.weights:
        (*xs, y), offsets = zip(*map(_without_offset, [*observed.xs, observed.y]), strict=True)
        observed, shifts = observed._replace(xs=xs, y=y), np.array(offsets)
    form = problem.form()
    moments, effects = _checked(demean(observed, problem.fixed_effect_groups, form, problem))
    effects = effects._replace(shifts=shifts)
    return _with_true_ranges(moments, effects), effects


def _checked(found: tuple[Moments, FixedEffects] | None) -> tuple[Moments, FixedEffects]:
    if found is None:
        raise ValueError("absorb= needs values and weights whose sums are below 1e290")
    return found


def demean(
    observed: Observations, groups: Groups, form: ModelForm, problem: Problem | None = None
) -> tuple[Moments, FixedEffects] | None:
    """Find each key's means in one pass, and sum the demeaned rows in a second.

    If the rows are those of a `problem`, they are checked, and its threads are used. It is None if
    a key's sums overflow.
    """
    sources, width = observed.sources(), _MEANS + 2 * (len(observed.xs) + 1)
    keys, chunks = len(groups.keys), groups.chunk_count(8 * width)
    check_memory(keys, 8 * width)
    table = np.zeros((chunks * keys, width))
    run = problem.run if problem else pool.run
    run(FixedEffectMeansJob(*groups.job_arguments(sources, chunks), table), groups.threads)
    table = table if chunks == 1 else table[:keys].copy()
    if not np.isfinite([table.min(initial=0), table.max(initial=0)]).all():
        return None
    job = ModelJob(form, sources, True, False, FixedEffectMeans(groups.indexer(), table))
    moments = run_passes(job, problem.options.workers if problem else 1, problem)
    return moments, FixedEffects(ONE_FIT.with_groups(groups), table)


@np.errstate(invalid="ignore")
def _without_offset(column: Column) -> tuple[Column, float]:
    """Return the column less a shift, and that shift, which is 0 unless it has a large offset.

    Chunks merge through the differences of their keys' means. Heavy weights multiply the rounding
    of those, so the offset must not use up any of a mean's 32 digits.
    """
    if column.level is not None:
        return column, 0.0
    hi, lo = Variable.of(column).exact(column)
    low, high = np.fmin.reduce(hi, initial=np.inf), np.fmax.reduce(hi, initial=-np.inf)
    if not 0 <= high - low < _NARROW_RANGE * abs(low) < np.inf:
        return column, 0.0
    return column._replace(values=join_parts(*two_sum(hi - low, lo))), float(low)


def _with_true_ranges(moments: Moments, effects: FixedEffects) -> Moments:
    """Return the moments of shifted values with the shifts added back to their ranges."""
    if not (np.any(effects.shifts) and effects.counts.any()):
        return moments
    moments = moments.copy()
    margins = fields_of_moments(moments, effects.means.shape[1])["margins"]
    for end in ("low", "high"):
        _add(margins[end], ("hi", "lo"), effects.shifts)
    return moments


def _add(numbers: NDArray[np.void], halves: tuple[str, str], step: Floats | float) -> None:
    """Add to double-double numbers in place. `halves` names their two fields."""
    hi, lo = two_sum(numbers[halves[0]], step)
    numbers[halves[0]], numbers[halves[1]] = two_sum(hi, lo + numbers[halves[1]])


def factors_without_singletons(effects: FixedEffects, terms: Terms) -> list[Factor]:
    """Return the categorical predictors without the levels that only singletons have."""
    factors, columns = [], terms.per_predictor(range(len(terms.xs)))
    for factor in terms.factors:
        # The mean of an indicator is the share of a key's weight that has that level.
        shares = effects.means[np.ix_(effects.is_kept, columns[factor.position])]
        occurs = np.asarray(shares["nearest"].any(axis=0)).tolist()
        if factor.has_reference:
            rest, rest_lo = np.ones(len(shares)), np.zeros(len(shares))
            for share in shares.T:
                rest, error = two_sum(rest, -share["nearest"])
                rest_lo = rest_lo + (error - share["rest"])
            occurs.insert(0, (rest + rest_lo > _LEAST_SHARE).any())
        factors.append(factor.with_levels(np.array(factor.levels, object)[occurs]))
    return factors


def without_weight(within: Moments, variables: int) -> Moments:
    """Return the moments of demeaned rows with no weight, so that they move no mean in a merge."""
    weightless = within.copy()
    fields_of_moments(weightless, variables)["weight"] = 0, 0
    return weightless


def with_grand_means(within: Moments, effects: FixedEffects, terms: Terms) -> tuple[Moments, Terms]:
    """Return moments to solve, whose intercept is the weighted mean of the keys' intercepts.

    The terms are returned with each predictor's rounding restated for its demeaned values.
    """
    variables, predictors = len(terms.variables), len(terms.xs)
    n, keys = int(effects.counts[effects.is_kept].sum()), effects.is_kept.sum()
    if n < keys + predictors:
        noun = "coefficients" if predictors > 1 else "coefficient"
        raise FitError(
            f"too few rows share a key: {n} usable rows are in {keys} keys that have two or more, "
            f"which cannot give {predictors} {noun} and an intercept each"
        )
    form = form_of(terms, has_intercept=True)
    means = effects.as_rows(effects.weights * effects.is_kept).sources()
    between = run_passes(ModelJob(form, means, True), 1)
    weightless = without_weight(within, variables)
    total = merge_moments(form, between, weightless)

    only_means = between.copy()
    fields_of_moments(only_means, variables)["products"] = 0, 0
    moments = merge_moments(form, only_means, weightless)
    fields_of_moments(moments, variables)["n"] = n
    return moments, terms._replace(epsilons=_demeaned_epsilons(moments, total, terms))


@np.errstate(all="ignore")
def _demeaned_epsilons(within: Moments, total: Moments, terms: Terms) -> list[float]:
    """Return the rounding of each predictor, relative to the size of its demeaned values.

    A value was rounded in proportion to its size before demeaning. It is a FitError if nothing but
    that rounding is left of some predictor.
    """
    variables = len(terms.variables)
    demeaned, whole = (fields_of_moments(own, variables)[0] for own in (within, total))
    margins, diagonal = demeaned["margins"][:-1], np.arange(1, variables).cumsum() - 1
    of_mean = demeaned["weight"]["hi"] * np.square(margins["base"])
    left, raw = (own["products"]["hi"][diagonal] for own in (demeaned, whole))
    are_integers = (margins["low"]["hi"] % 1 == 0) & (margins["high"]["hi"] % 1 == 0)
    noise = np.fmax(4 * np.array(terms.epsilons), _DOUBLE_DOUBLE_ROUNDING)
    noise[are_integers] = _DOUBLE_DOUBLE_ROUNDING
    if (is_constant := left <= np.square(noise) * (raw + of_mean)).any():
        raise FitError(
            f"column {terms.names[is_constant.argmax()]!r} is constant within each key of absorb, "
            "so it cannot be told from their intercepts; leave it out"
        )
    growth = np.sqrt((raw + of_mean) / (left + of_mean))
    return list(np.minimum(terms.epsilons * growth, np.fmax(terms.epsilons, 1e-3)).tolist())
