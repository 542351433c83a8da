"""`Aggregate`: the moments of some rows, with all that is needed to merge and to solve them."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from .._base.errors import Status
from .._base.options import Options
from .._core import (
    ROW_MISSING,
    ModelForm,
    count_rows,
    decay_moments,
    merge_decayed,
    normalise_moments,
    rescale_moments,
)
from .._data.column import Integers
from .._data.factorize import union_keys
from .._model.factors import Factor, with_references
from .._model.key_lookup import key_variables
from .._model.layout import ONE_FIT, Layout
from .._model.terms import Terms
from .._model.variables import Floats, common_variable
from .decay import Decay
from .fixed_effects.table import Absorbed, FixedEffects
from .fixed_effects.within import (
    check_identified,
    factors_without_singletons,
    merge_effects,
    with_grand_means,
)
from .lost_digits import check_against_moments
from .moments import (
    Fits,
    Moments,
    merge_moments,
    select_variables,
    solve_line,
    solve_lines,
    solve_models,
)
from .solutions.model_array import ModelArray, form_of


class Aggregate(NamedTuple):
    """The partial aggregate of one chunk of rows, or of several that have been merged."""

    moments: Moments  # of each fit, in C order
    terms: Terms
    has_intercept: bool
    fixed_effects: FixedEffects | None = None  # If there are any, the moments are of demeaned rows.
    log_sigmas: Floats | None = None  # each fit's Σ ln σ and count of rows, in shape (fits, 2)
    least_y: float | None = None  # y's `least_size`, if the rows will not be at hand to check
    decay: Decay | None = None  # of a single fit
    shape: tuple[int, ...] = ()
    layout: Layout = ONE_FIT
    workers: int | None = 1  # for merging

    @property
    def n(self) -> int:
        """The number of rows that were used."""
        return count_rows(self.moments)[0]

    @property
    def rows_per_merge(self) -> int:
        """How many rows take about as long to sum as merging them into this aggregate would."""
        if not self.fixed_effects and self.layout.keys is None:
            return 0
        size = self.moments.nbytes + (self.fixed_effects.table.nbytes if self.fixed_effects else 0)
        return 2 * size // (8 * (len(self.terms.variables) * prod(self.shape[1:]) + 1))

    @property
    def _series_shape(self) -> tuple[int, ...]:
        return self.shape if self.layout.keys is None else self.shape[1:]

    @property
    def _form(self) -> ModelForm:
        return form_of(self.terms, self.has_intercept)

    def _describe(self) -> str:
        """Return the model and the shape of its series, in words for an error message."""
        count = len(self.terms.xs)
        text = f"a model of {count} columns" if count > 1 else f"a model of {count} column"
        text = "a line" if self.terms.kind == "line" else text
        return f"{text} to each of {self._series_shape}" if any(self._series_shape) else text

    def merged(self, later: "Aggregate") -> "Aggregate":
        """Return the aggregate of these rows and later ones."""
        ours, theirs = self, later
        if self.decay and later.decay:
            (decay, halflives), moments = self.decay.followed_by(later.decay), self.moments.copy()
            aged = decay_moments(self._form, moments, decay.weights, halflives)
            ours = self._replace(moments=moments, decay=decay._replace(weights=aged))
            theirs = later._replace(decay=decay._replace(weights=later.decay.weights))
        if ours.terms.factors or theirs.terms.factors:
            ours, theirs = _with_common_levels(ours, theirs)
        if (ours.terms, ours._series_shape) == (theirs.terms, theirs._series_shape):
            return ours._merge_alike(theirs)

        # A chunk whose rows were all left out says nothing of its variables, which may be untyped.
        our_rows, their_rows = count_rows(ours.moments), count_rows(theirs.moments)
        if ours._describe() != theirs._describe():
            if not (any(our_rows) and any(their_rows)):
                return theirs if any(their_rows) else ours
            raise ValueError(
                f"earlier rows were for {ours._describe()}, but these for {theirs._describe()}"
            )
        terms = ours.terms
        if their_rows[0]:
            terms = terms.merged(theirs.terms) if our_rows[0] else theirs.terms
        return ours._in_units_of(terms)._merge_alike(theirs._in_units_of(terms))

    def _merge_alike(self, later: "Aggregate") -> "Aggregate":
        """Merge with an aggregate that has the same terms."""
        form, layout, shape, pairs = self._form, self.layout, self.shape, None
        decay, fixed_effects = self.decay, self.fixed_effects
        if decay and later.decay:
            moments = self.moments.copy()
            weights = merge_decayed(
                form, moments, decay.weights, later.moments, later.decay.weights
            )
            decay = decay._replace(weights=weights)
        elif fixed_effects and later.fixed_effects:
            fixed_effects, between = merge_effects(fixed_effects, later.fixed_effects, form)
            moments = merge_moments(form, merge_moments(form, self.moments, later.moments), between)
        else:
            if (layout.dims or later.layout.dims) and not layout.has_series_of(later.layout):
                raise ValueError(
                    "these rows' series have other names or another order than earlier ones"
                )
            if layout.keys is not None and later.layout.keys is not None:
                if not shape[0]:
                    return later
                if not later.shape[0]:
                    return self._replace(least_y=_least(self.least_y, later.least_y))
                layout, pairs = self._pair_groups(later)
                shape = len(np.asarray(layout.keys)), *shape[1:]
            elif layout.rows is not None and later.layout.rows is not None:
                layout = layout._replace(rows=layout.rows + later.layout.rows)
            moments = merge_moments(form, self.moments, later.moments, pairs, self.workers)
        return self._replace(
            moments=moments,
            fixed_effects=fixed_effects,
            log_sigmas=_add_paired(self.log_sigmas, later.log_sigmas, pairs),
            least_y=_least(self.least_y, later.least_y),
            decay=decay,
            shape=shape,
            layout=layout,
        )

    def _pair_groups(self, later: "Aggregate") -> tuple[Layout, Integers | None]:
        """Return the layout for the keys of both, and the pairs that `merge_moments` takes."""
        ours, theirs = np.asarray(self.layout.keys), np.asarray(later.layout.keys)
        for pair in zip(key_variables(self.layout), key_variables(later.layout), strict=True):
            common_variable(*pair)
        if ours.dtype == theirs.dtype and np.array_equal(ours, theirs):
            return self.layout.merged(later.layout, ours), None
        keys, *positions = union_keys(ours, theirs, self.workers)
        series = prod(self.shape[1:])
        pairs = np.full((len(keys) * series, 2), -1, np.int64)
        for side, groups in enumerate(positions):
            rows = (groups[:, None] * series + np.arange(series, dtype=np.int64)).ravel()
            pairs[rows, side] = np.arange(len(rows))
        return self.layout.merged(later.layout, keys), pairs

    def _in_units_of(self, terms: Terms) -> "Aggregate":
        """Return the aggregate for these terms, whose units of time may be finer."""
        moments, fixed_effects = self.moments, self.fixed_effects
        form = form_of(terms, self.has_intercept)
        for j, (old, new) in enumerate(zip(self.terms.variables, terms.variables, strict=True)):
            if old.clock and new.clock and old.clock.tick > new.clock.tick:
                moments, factor = moments.copy(), old.clock.tick // new.clock.tick
                rescale_moments(form, moments, j, factor)
                fixed_effects = fixed_effects and fixed_effects.rescaled(j, factor)
        return self._replace(moments=moments, terms=terms, fixed_effects=fixed_effects)

    def with_variables(self, terms: Terms, sources: Sequence[int]) -> "Aggregate":
        """Return the aggregate for other terms. `sources` is as in `select_variables`."""
        if list(sources) == [*range(len(self.terms.variables))]:
            return self._replace(terms=terms)
        moments = select_variables(self.moments, len(self.terms.variables), sources)
        fixed_effects = self.fixed_effects and self.fixed_effects.select_variables(sources)
        return self._replace(moments=moments, terms=terms, fixed_effects=fixed_effects)

    def finalize(self, options: Options) -> "Aggregate":
        """Return the aggregate ready to solve, after which it can no longer be merged.

        Each categorical predictor gets its reference level, and demeaned moments get the grand
        means back.
        """
        factors = self.terms.factors
        if not (factors or self.fixed_effects):
            return self
        final = self._replace(fixed_effects=self.fixed_effects and self.fixed_effects.shifted(0.0))
        allowed_flags = ROW_MISSING if options.omits else 0
        is_nan = count_rows(self.moments)[1] & ~allowed_flags
        if factors:
            if final.fixed_effects and not is_nan:
                factors = factors_without_singletons(final.fixed_effects, self.terms)
            factors = with_references(factors, self.has_intercept)
            final = final.with_variables(*self.terms.with_factors(factors))
        if not final.fixed_effects or is_nan:
            return final
        moments, terms, is_absorbed = with_grand_means(
            final.moments, final.fixed_effects, final.terms
        )
        check_identified(moments, Absorbed.of_one_key(final.fixed_effects), terms, is_absorbed)
        return final._replace(moments=moments, terms=terms)

    def solve(
        self,
        options: Options,
        will_be_scored: bool = False,
        as_model: bool = False,
        absorbed: Absorbed | None = None,
    ) -> Fits:
        """Return the solved fits. A single fit raises a FitError if its rows do not determine it.

        With `as_model`, a line is solved as a multiple regression on one predictor. `absorbed` has
        any fixed effects by which the rows were demeaned.
        """
        moments, terms, shape, decay = self.moments, self.terms, self.shape, None
        if self.decay:
            moments = moments.copy()
            decay = normalise_moments(self._form, moments, self.decay.weights)
        fits: Fits
        if as_model or terms.kind != "line":
            rows = shape or None
            fits = solve_models(moments, terms, options, rows, self.layout, decay, will_be_scored)
            fits = _with_effects(fits, absorbed) if absorbed else fits
        elif shape:
            fits = solve_lines(moments, terms, options, self.layout, lambda a: a.reshape(shape))
        else:
            fits = solve_line(moments, options)
            fits = fits.decayed(*decay) if decay else fits
        if self.least_y is None:
            return fits
        return check_against_moments(self.moments, self.least_y, terms, fits)


def _with_effects(models: ModelArray, absorbed: Absorbed) -> ModelArray:
    """Return the models with the number of their fixed effects, and for many fits their places."""
    models = models.with_numbers(absorbed=absorbed.rank().astype(float) - 1)
    if not models.shape:
        return models
    models = models.with_numbers(effects=np.arange(models.size, dtype=float))
    is_short = models.by_row("n") < models.by_row("coefficients")
    is_short &= np.isin(models.by_row("status"), (Status.OK, Status.DEPENDENT_COLUMNS))
    return models.with_failures(np.flatnonzero(is_short), Status.TOO_FEW_ROWS)


def _least(ours: float | None, theirs: float | None) -> float | None:
    """Return the lesser of the sizes that are known, or None if neither is."""
    return min((size for size in (ours, theirs) if size is not None), default=None)


def _add_paired(
    ours: Floats | None, theirs: Floats | None, pairs: Integers | None
) -> Floats | None:
    """Add the rows of two arrays, paired as `merge_moments` pairs them."""
    if ours is None or theirs is None:
        return None
    if pairs is None:
        return ours + theirs
    padded = (np.r_[own, np.zeros((1, own.shape[1]))] for own in (ours, theirs))
    first, second = (own[rows] for own, rows in zip(padded, pairs.T, strict=True))
    total: Floats = first + second
    return total


def _with_common_levels(ours: Aggregate, theirs: Aggregate) -> list[Aggregate]:
    """Give both aggregates the levels of both. Where a level was absent, its indicator is 0."""
    positions = [[factor.position for factor in own.terms.factors] for own in (ours, theirs)]
    if positions[0] == positions[1]:
        factors = [*map(Factor.merged, ours.terms.factors, theirs.terms.factors)]
        return [own.with_variables(*own.terms.with_factors(factors)) for own in (ours, theirs)]
    if ours.n and theirs.n:
        names = [[factor.label for factor in own.terms.factors] for own in (ours, theirs)]
        raise TypeError(f"{names[0]} were categorical in earlier rows, but {names[1]} in these")
    terms = max(ours, theirs, key=lambda own: (own.n, len(own.terms.factors))).terms
    absent = [-1] * len(terms.variables)
    return [own if own.n else own.with_variables(terms, absent) for own in (ours, theirs)]
