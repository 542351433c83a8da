"""The state that every result holds, and the hooks through which it is used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from .._core import Field
from .._data.factorize import key_fields
from .._engine.solutions.error_array import ErrorArray, errors_from_state
from .._engine.solutions.fit_array import FitArray, Index, PerFit, Solved
from .._model.key_lookup import KeyMatches, find_columns, find_keys
from .._model.layout import ONE_FIT, Layout
from .._model.positions import RowPositions
from .._model.remembered import canonical_text
from .._model.terms import Terms
from .._model.variables import UNKNOWN_RANGE, Floats, ValueRange
from .hints import N, OneOrMany

if TYPE_CHECKING:
    from .._data.dask_tiles import Chunks
    from .._engine.fixed_effects.table import FixedEffects
    from .hints import Either


class LazyPlan(NamedTuple):
    """The Dask graph of the fits along an axis of a Dask-backed array, and its description."""

    tiles: Any  # a Dask array that holds an ordinary result for each block of the fits
    chunks: Chunks  # of the fits
    rows: int  # in each series
    layout: Layout
    sample: Any  # the result for one series, which supplies everything that is not a number
    compute: Callable[[bool], Any]  # returns all the fits in memory; True shows a progress bar


class Result(OneOrMany[N]):
    """One solved fit or an array of them, with its description. It has no public members.

    A subclass sets `_points_type`, and overrides the hooks whose defaults do not suit it.
    """

    __slots__ = ("_errors", "_fixed_effects", "_solution", "_terms")

    _points_type: ClassVar[type]  # evaluates it at new values; see `prediction.points.Points`
    _is_lazy: ClassVar[bool] = False

    def __init__(
        self,
        solution: Solved,
        terms: Terms,
        errors: ErrorArray | None = None,
        fixed_effects: tuple[FixedEffects, ...] = (),
    ) -> None:
        self._solution = solution
        self._terms = terms
        self._errors = errors  # None if they are classical
        self._fixed_effects = fixed_effects

    # Properties of the state

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._solution.shape if isinstance(self._solution, FitArray) else ()

    @property
    def _layout(self) -> Layout:
        return self._solution.layout if isinstance(self._solution, FitArray) else ONE_FIT

    @property
    def _alignment(self) -> Layout:
        """The part of the layout that new values are aligned with."""
        return self._solution.alignment if isinstance(self._solution, FitArray) else ONE_FIT

    @property
    def _decays(self) -> bool:
        return self._solution.decays

    @property
    def _cov(self) -> str:
        return "classical" if self._errors is None else self._errors.kind

    @property
    def _cluster_label(self) -> str:
        """The name of the clusters' keys or of HAC's times. It is "" if there is none."""
        return self._errors.label if self._errors else ""

    @property
    def _meat(self) -> Floats | None:
        """The middle matrix of the sandwich estimator, (..., K, K); None for other errors."""
        errors = self._errors
        return errors.get("meat") if errors and errors.is_robust else None

    @property
    def _inflation(self) -> Floats | None:
        """Each robust standard error divided by the classical one, (..., K), or None."""
        errors = self._errors
        return errors.get("inflation") if errors and errors.is_robust else None

    @property
    def _has_one_x(self) -> bool:
        """True if the fitted value is a function of one column of numbers or times."""
        terms = self._terms
        return len(terms.xs) == 1 and not (terms.factors or terms.formula or self._fixed_effects)

    def _get(self, field: Field) -> PerFit:
        """Return a field of the solution, with any times counted in `per`."""
        return self._solution.get(field, self._terms.ticks)

    def _cached(self, key: str, compute: Callable[[], PerFit]) -> PerFit:
        """Return what `compute` gives. An array of fits caches it under `key`, read-only."""
        solution = self._solution
        if isinstance(solution, FitArray) and solution.shape:
            return solution.cached(key, compute)
        return compute()

    def _require_one(self, method: str) -> None:
        if self._shape:
            raise ValueError(f"{method} needs a single fit; pick one by indexing, as in fits[0]")

    def _require_many(self) -> None:
        if not self._shape:
            raise TypeError("this is a single fit, which has no length and cannot be indexed")

    # Other results from this one. Each is new, so the caller may still set its attributes.

    def _map(self, function: Callable[[Any], Any]) -> Self:
        """Return a new result in which `function` has been applied to each `FitArray`."""
        errors = self._errors and function(self._errors)
        return type(self)(function(self._solution), self._terms, errors, self._fixed_effects)

    def _with_terms(self, terms: Terms) -> Self:
        return type(self)(self._solution, terms, self._errors, self._fixed_effects)

    def _select(self, index: Index) -> Self:
        """Index many fits as NumPy indexes an array."""
        self._require_many()
        selected = self._map(lambda fits: fits.select(index))
        selected._terms = _terms_after_indexing(self._terms, self._alignment, index, self._shape)
        return selected

    def _for_key(self, key: object) -> Self:
        """Select fits by a group's key, by each row's key, or by the names of a frame's columns."""
        layout = self._layout
        if layout.keys is not None:
            found = find_keys(key, layout, self._solution.workers, self._terms.allows_unseen)
            return self._for_matches(found)
        if layout.column_names is None:
            raise TypeError("only fits by group, or along a frame's columns, have keys")
        return self._select((..., find_columns(key, layout.column_names)))

    def _for_matches(self, found: KeyMatches) -> Self:
        """Select the fits of one group, or each row's fits, once the keys have been found."""
        selected, layout = self._map(lambda fits: fits.for_keys(found)), self._layout
        terms = _terms_of_group(self._terms, layout, found.indexes)
        if (positions := terms.remembered.positions) and np.ndim(found.indexes):
            axis, ndim = layout.keyed_axis, len(self._shape)
            terms = _with_positions(terms, positions.for_keys(found.indexes, axis, ndim))
        selected._terms = terms
        return selected

    # Hooks. The defaults are those of a line in memory.

    @property
    def _linear(self) -> Result[N]:
        """The fit that was solved. For a curve, that is its straightened line."""
        return self

    @property
    def _coefficient_count(self) -> PerFit:
        """The number of parameters that were fitted, with any intercepts."""
        return 1 + self._solution.has_intercept

    def _x_ranges(self) -> Sequence[ValueRange]:
        """Return each predictor's range in the fitted rows. Only a single fit knows them."""
        if self._shape:
            return [UNKNOWN_RANGE]
        state = self._solution.state()
        return [[state["x_low"], state["x_high"]]]

    def _legend_statistics(self) -> tuple[float, tuple[float, float] | None]:
        """Return the R² that a single fit's plot shows, and any χ² with its degrees of freedom."""
        return np.nan, None

    def _estimate(self, index: int) -> tuple[PerFit, PerFit, PerFit]:
        """Return a coefficient, its standard error and its t. The intercept's index is 0."""
        raise NotImplementedError

    def _compute(self, progress: bool = False) -> Self:
        """Return these fits in memory."""
        return self

    def _current_plan(self) -> LazyPlan | None:
        """Return the Dask graph of lazy fits, or None for ordinary ones."""
        return None

    def _restore(self, solution: Solved, terms: Terms, state: dict[str, Any]) -> None:
        """Initialise a result that is being unpickled, with the errors that `state` holds."""
        Result.__init__(self, solution, terms, errors_from_state(state.get("errors"), solution))


def field(which: Field, doc: str) -> Either[float, Floats]:
    """Return a property that reads a field from a result's solution."""
    code = int(which)  # looking up an enum's member takes as long as reading the field

    def read(self: Result) -> PerFit:
        return self._solution.get(code, self._terms.ticks)

    return property(read, doc=doc)  # type: ignore[return-value]


class RowArguments(NamedTuple):
    """The arguments through which a caller passes the fitted rows to a diagnostic or a plot."""

    x: Any
    y: Any
    weights: Any = None
    sigma: Any = None
    absorb: Any = None
    data: Any = None


# How the terms of many fits change when some of those fits are selected


def _terms_after_indexing(
    terms: Terms, layout: Layout, index: Index, shape: tuple[int, ...]
) -> Terms:
    """Return the terms of `fits[index]`, given the layout and shape of `fits`.

    Windows lose their fingerprint unless all the rows are kept, a single group remembers its key,
    and the fit of one of a frame's columns takes that column's name for y.
    """
    if terms.remembered.fingerprint and not _keeps_all_rows(index, layout):
        terms = terms._replace(remembered=terms.remembered._replace(fingerprint={}))
    if positions := terms.remembered.positions:
        terms = _with_positions(terms, positions.indexed_by(index, shape))
    if layout.keys is not None:
        terms = _terms_of_group(terms, layout, index)
    if layout.column_names is None:
        return terms
    coordinate = (layout.indexed_by(index, len(shape)).coords or {}).get("column")
    if coordinate is None:
        return terms
    dims, name, _ = coordinate
    if dims:  # several columns are left
        return terms
    return terms._replace(y=terms.y._replace(label=str(name), named=True))


def _with_positions(terms: Terms, positions: RowPositions) -> Terms:
    return terms._replace(remembered=terms.remembered._replace(positions=positions))


def _terms_of_group(terms: Terms, layout: Layout, index: Index) -> Terms:
    """Return terms that remember the key at `index`, if that selects a single group.

    The other groups' rows in a table are then not mistaken for this group's.
    """
    if "by" not in terms.remembered.named or not isinstance(index, int | np.integer):
        return terms
    parts = key_fields(np.asarray(layout.keys)[[int(index)]])
    names = [name for name, *_ in layout.key_columns]
    key = {name: canonical_text(part[0]) for name, part in zip(names, parts, strict=True)}
    return terms._replace(remembered=terms.remembered._replace(key=key))


def _keeps_all_rows(index: Index, layout: Layout) -> bool:
    """Return whether the rows are the first dimension, and the index takes all of it."""
    first = index[0] if isinstance(index, tuple) and index else index
    takes_all = first is Ellipsis or (type(first) is slice and first == slice(None))
    return takes_all and not layout.axis
