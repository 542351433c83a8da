"""Fixed effects, by the within transformation.

Each row is demeaned by the weighted means of its key, and the model is fitted to what is left. The
means are kept, since they give each key's intercept.
"""

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._base.double_double import join_parts, two_sum
from ..._base.errors import FitError
from ..._base.machine import check_memory
from ..._core import (
    FixedEffectMeans,
    FixedEffectMeansJob,
    ModelForm,
    ModelJob,
    Segments,
    SegmentsJob,
    count_rows,
)
from ..._data.column import Booleans, Column
from ..._data.factorize import Groups, factorize, union_keys
from ..._data.keys import key_columns
from ..._model.factors import Factor
from ..._model.key_lookup import key_variables
from ..._model.layout import ONE_FIT
from ..._model.observations import Observations
from ..._model.terms import Terms
from ..._model.variables import Floats, Variable, common_variable
from ..kernels.models import run_passes
from ..moments import Moments, fields_of_moments, merge_moments
from ..problem import Problem
from ..solutions.model_array import form_of
from .table import Absorbed, FixedEffects, add_in_place, table_width

DOUBLE_DOUBLE_ROUNDING = 1e-28
SUMS_OVERFLOW = "absorb= needs values and weights whose sums are below 1e290"
_LEAST_SHARE = 1e-24  # of a key's weight; a level that seems to have less has none
_LEAST_OF_INTEGERS = 1e-4  # the sum of squares that a demeaned column of integers can have
_NARROW_RANGE = 1e-3  # of a column, relative to its offset


def merge_effects(
    ours: FixedEffects, later: FixedEffects, form: ModelForm
) -> tuple[FixedEffects, Moments]:
    """Return the means of the rows of two chunks, and the moments that their merge lacks.

    Each chunk's rows were demeaned by that chunk's means. What is lacking is the moments of
    those means, taken as rows and demeaned by the common ones.
    """
    common_variable(*key_variables(ours.layout), *key_variables(later.layout))
    keys, *positions = union_keys(np.asarray(ours.layout.keys), np.asarray(later.layout.keys))
    if ours.counts.any() and later.counts.any():
        is_nearer = np.abs(ours.shifts) < np.abs(later.shifts)
        shifts: Floats | float = np.where(is_nearer, ours.shifts, later.shifts)
    else:
        shifts = ours.shifts if ours.counts.any() else later.shifts
    tables = [own.shifted(shifts).table for own in (ours, later)]
    codes, both = np.concatenate(positions), ours._replace(table=np.concatenate(tables))
    rows, groups = both.as_rows(both.weights), factorize(key_columns(codes), 1)
    moments, total = _checked(demean(rows, groups, form))
    total.counts[:] = np.bincount(codes, both.counts)
    total = FixedEffects(ours.layout.merged(later.layout, keys), total.table, shifts)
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
    moments, effects = _checked(demean(observed, problem.fixed_effect_groups[0], form, problem))
    effects = effects._replace(shifts=shifts)
    return _with_true_ranges(moments, effects), effects


def _checked(found: tuple[Moments, FixedEffects] | None) -> tuple[Moments, FixedEffects]:
    if found is None:
        raise ValueError(SUMS_OVERFLOW)
    return found


def demean(
    observed: Observations, groups: Groups, form: ModelForm, problem: Problem | None = None
) -> tuple[Moments, FixedEffects] | None:
    """Find each key's means in one pass, and sum the demeaned rows in a second.

    If the rows are those of a `problem`, they are checked, and its threads are used. It is None if
    a key's sums overflow.
    """
    sources, width = observed.sources(), table_width(len(observed.xs) + 1)
    keys, chunks = len(groups.keys), groups.chunk_count(8 * width)
    check_memory(keys, 8 * width)
    table = np.zeros((chunks * keys, width))
    run = problem.run if problem else pool.run
    run(means := FixedEffectMeansJob(*groups.job_arguments(sources, chunks), table), groups.threads)
    table = table if chunks == 1 else table[:keys].copy()
    if means.has_overflowed:
        return None
    job = ModelJob(form, sources, True, False, FixedEffectMeans([groups.indexer()], [table]))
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
        add_in_place(margins[end], ("hi", "lo"), effects.shifts)
    return moments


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


def with_grand_means(
    within: Moments, effects: FixedEffects, terms: Terms, sizes: Floats | None = None
) -> tuple[Moments, Terms, Booleans]:
    """Return moments to solve, whose intercept is the weighted mean of the levels' intercepts.

    `effects` has the means of one key. If there are others, `sizes` has the norm of what they all
    explain of each variable, in the shape (fits, variables).

    The terms are returned with each predictor's rounding restated for its demeaned values. Last
    comes whether nothing but rounding is left of each predictor, in the shape (fits, predictors).
    Such a predictor is exactly constant in the moments.
    """
    fits, variables = len(within), len(terms.variables)
    form, levels = form_of(terms, has_intercept=True), len(effects.table)
    means = effects.as_rows(effects.weights * effects.is_kept).sources()
    between = np.empty_like(within)
    segments = Segments(levels, effects.bounds(fits))
    pool.run(SegmentsJob(form, means, segments, None, between), 1)
    weightless, only_means = without_weight(within, variables), between.copy()
    fields_of_moments(only_means, variables)["products"] = 0, 0
    moments = merge_moments(form, only_means, weightless)
    fields = fields_of_moments(moments, variables)
    fields["n"] = effects.totals(effects.counts * effects.is_kept, fits)

    if sizes is None:
        raw = squares_of(fields_of_moments(merge_moments(form, between, weightless), variables))
    else:
        raw = squares_of(fields) + np.square(np.ldexp(sizes, -norm_exponents(fields)))
    is_absorbed, epsilons = _rounding_after_demeaning(fields, raw, terms)
    if is_absorbed.any():
        first, second = np.tril_indices(variables)
        fields["products"][is_absorbed[:, first] | is_absorbed[:, second]] = 0, 0
    return moments, terms._replace(epsilons=epsilons), is_absorbed[:, :-1]


def squares_of(fields: NDArray[np.void]) -> Floats:
    """Return each variable's centred sum of squares in some moments: shape (fits, variables)."""
    diagonal = np.arange(1, fields["margins"].shape[1] + 1).cumsum() - 1
    return np.asarray(fields["products"]["hi"][:, diagonal])


def squares_of_means(fields: NDArray[np.void]) -> Floats:
    """Return the sum of squares that each variable's mean has: shape (fits, variables)."""
    return np.asarray(fields["weight"]["hi"][:, None] * np.square(fields["margins"]["base"]))


def norm_exponents(fields: NDArray[np.void]) -> NDArray[np.int32]:
    """Return the power of 2 that is the unit of each variable's weighted norm in some moments."""
    return np.asarray(fields["margins"]["exponent"] + fields["weight_exponent"][:, None] // 2)


@np.errstate(all="ignore")
def _rounding_after_demeaning(
    fields: NDArray[np.void], raw: Floats, terms: Terms
) -> tuple[Booleans, list[float]]:
    """Return whether only rounding is left of each variable, and each predictor's rounding.

    A value was rounded in proportion to its size before demeaning, when its centred sum of squares
    was `raw`. The rounding is returned relative to the size of the demeaned values.
    """
    margins, left, of_mean = fields["margins"], squares_of(fields), squares_of_means(fields)
    epsilons = np.array([*terms.epsilons, 0.0])  # The rounding of y is part of its noise.
    are_integers = (margins["low"]["hi"] % 1 == 0) & (margins["high"]["hi"] % 1 == 0)
    # Integers are exact. Unless the effects explain them, some value must be off by about 1.
    in_rows = np.ldexp(
        left * (fields["n"] / fields["weight"]["hi"])[:, None], 2 * margins["exponent"]
    )
    are_integers &= in_rows > _LEAST_OF_INTEGERS
    noise = np.fmax(4 * epsilons * ~are_integers, DOUBLE_DOUBLE_ROUNDING)
    is_absorbed = left <= np.square(noise) * (raw + of_mean)
    growth = np.sqrt((raw + of_mean) / (left + of_mean))
    growth = growth.max(axis=0, where=~is_absorbed & (growth > 0), initial=1)
    return is_absorbed, np.minimum(epsilons * growth, np.fmax(epsilons, 1e-3))[:-1].tolist()


def check_identified(
    moments: Moments, absorbed: Absorbed, terms: Terms, is_absorbed: Booleans
) -> None:
    """Raise a FitError if a single model has too few rows, or a column that its effects explain."""
    n, rank, predictors = count_rows(moments)[0], int(absorbed.rank()[0]), len(terms.names)
    has_one_key = len(absorbed.effects) == 1
    if n < rank + (0 if terms.drops_columns else predictors):
        noun = "coefficient" if predictors == 1 else "coefficients"
        if has_one_key:
            raise FitError(
                f"too few rows share a key: {n} usable rows are in {absorbed.components.item()} "
                f"keys that have two or more, which cannot give {predictors} {noun} and an "
                "intercept each"
            )
        raise FitError(
            f"too few rows share a key: {n} usable rows are left once the singletons are dropped, "
            f"which cannot give {predictors} {noun} beside their fixed effects"
        )
    if is_absorbed.any() and not terms.drops_columns:
        cause = "constant within each key of absorb, so it cannot be told from their intercepts"
        cause = cause if has_one_key else "a sum of the fixed effects, to within rounding"
        raise FitError(
            f"column {terms.names[is_absorbed.argmax()]!r} is {cause}; leave it out, or pass "
            'collinear="drop"'
        )
