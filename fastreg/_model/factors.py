"""A categorical predictor's levels, and the indicator columns that stand for it in a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import nearest
from .._base.errors import FitError
from .._data.adapters import is_xarray
from .._data.categories import as_labels
from .._data.column import Column, Level, missing_rows
from .._data.labels import format_names
from .observations import MAX_PREDICTORS, Observations
from .variables import Variable

T = TypeVar("T")

# Says which rows are usable, from a start up to a stop. It may return just True if all are.
RowFilter = Callable[[int, int | None], bool | NDArray[np.bool_]]

_BATCH_VALUES = 1 << 16
# The name under which each field of `Factor` is saved.
_SAVED_NAMES = "place", "label", "named", "levels", "order", "has_reference"


class Factor(NamedTuple):
    """A categorical predictor of a model."""

    position: int  # its index among the predictors as they were given
    label: str
    named: bool  # the label is the user's own
    levels: Sequence[Level | None]  # those that occur; [None] if none does
    order: Sequence[Level] | None  # as in Levels
    has_reference: bool = False  # the first level has no indicator

    @property
    def indicated(self) -> Sequence[Level | None]:
        """The levels that have an indicator column."""
        return self.levels[1:] if self.has_reference else self.levels[:]

    def variables(self) -> list[Variable]:
        """Return a variable for each indicator column."""
        return [Variable(f"{self.label}[{level}]", named=self.named) for level in self.indicated]

    def with_levels(self, levels: Iterable[Level | None]) -> Factor:
        """Return the factor with these levels instead, in its own order or else ascending."""
        ranks = {level: k for k, level in enumerate(self.order or ())}
        present = {level for level in levels if level is not None}
        try:
            ordered = sorted(present, key=ranks.__getitem__) if ranks else sorted(present)
        except TypeError:
            raise TypeError(f"{self.label} has text for some levels, numbers for others") from None
        return self._replace(levels=ordered or [None])

    def merged(self, later: Factor) -> Factor:
        """Return the factor with the levels of both. They ascend if the two orders differ."""
        if None in self.levels:
            return later
        if None in later.levels:
            return self
        factor = self if self.order == later.order else self._replace(order=None)
        return factor.with_levels([*self.levels, *later.levels])

    def codes_of(self, data: Any, name: str, unseen: float = -1) -> Any:
        """Return new values as float indices among the levels, with NaN where they are missing.

        A level that was not fitted becomes `unseen`, and raises if that is negative. The result is
        a DataArray if `data` is one, and otherwise a Column.
        """
        column = as_labels(data, name)
        assert column.levels is not None
        known = {level: k for k, level in enumerate(self.levels)}
        lookup = np.array([*(known.get(level, unseen) for level in column.levels.values), np.nan])
        is_missing = False if column.mask is None else column.mask
        codes = np.asarray(lookup[np.where(is_missing, -1, column.values)])
        if (codes < 0).any():
            first = column.levels.values[column.values.flat[(codes < 0).argmax()]]
            raise ValueError(
                f"{self.label} holds {first!r}, which is not among the levels that were fitted: "
                f"{format_names(self.levels)}"
            )
        if is_xarray(data):
            return data.copy(data=codes)
        return column._replace(values=codes, mask=None, levels=None, is_categorical=False)

    def state(self) -> dict[str, Any]:
        """Return the saved form, which shares no list with the factor."""
        return dict(zip(_SAVED_NAMES, map(copy, self), strict=True))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Factor:
        """Read what `state` wrote."""
        return cls(*(copy(state[name]) for name in _SAVED_NAMES))


def find_factors(xs: Sequence[Column], usable: RowFilter) -> list[Factor]:
    """Return a factor for each categorical predictor, with the levels that its usable rows have."""
    factors = []
    for index, column in enumerate(xs):
        if not column.levels:
            continue
        levels, order = column.levels
        occurs = np.zeros(len(levels), bool)
        step = max(1, _BATCH_VALUES * len(column.values) // max(column.values.size, 1))
        for start in range(0, len(column.values), step):
            batch, is_used = column.sliced(start, start + step), usable(start, start + step)
            if batch.mask is not None:
                is_used = is_used & ~batch.mask
            occurs[batch.values[np.broadcast_to(is_used, batch.values.shape)]] = True
            if occurs.all():
                break
        factor = Factor(index, column.label or f"x{index}", bool(column.label), (), order)
        factors.append(factor.with_levels(levels[k] for k in np.flatnonzero(occurs).tolist()))
    return factors


def usable_row_filter(columns: Sequence[Column], weights: Column | None, omits: bool) -> RowFilter:
    """Return a function that says which rows a fit of these columns uses.

    Rows with missing values count as used unless the fit `omits` them: they then make the fit NaN,
    and leave its levels alone.
    """

    def usable(start: int, stop: int | None) -> bool | NDArray[np.bool_]:
        is_used: bool | NDArray[np.bool_] = True
        for column in columns:
            batch = column.sliced(start, stop)
            if omits and batch.values.dtype.kind in "fMmV":
                is_used = is_used & ~missing_rows(batch)
            elif batch.mask is not None and (omits or batch.mask_omits):
                is_used = is_used & ~batch.mask
        if weights:
            is_used = is_used & (nearest(weights.values[start:stop]) != 0)
        return is_used

    return usable


def with_references(factors: Sequence[Factor], has_intercept: bool) -> list[Factor]:
    """Make each factor's first level its reference.

    Without an intercept, the first factor keeps all its levels, which together stand in for one.
    """
    coded = [f._replace(has_reference=has_intercept or k > 0) for k, f in enumerate(factors)]
    for factor in coded:
        if factor.levels[0] is None:
            raise FitError(f"column {factor.label!r} has no level in any usable row")
        if len(factor.levels) == 1 and factor.has_reference:
            raise FitError(
                f"column {factor.label!r} is constant over the rows used: it is "
                f"{factor.levels[0]!r} in them all; leave it out"
            )
    return coded


def check_level_count(label: str, levels: int, columns: int | None = None) -> None:
    """Raise if a factor makes too many columns, which by default are its indicators alone."""
    columns = columns or levels - 1
    if columns > MAX_PREDICTORS:
        raise ValueError(
            f"{label} has {levels:,} levels, so X would have {columns:,} columns, but may have "
            f"{MAX_PREDICTORS:,}; for an intercept for each level, pass it as absorb="
        )


def expand_factors(
    given: Sequence[T], factors: Sequence[Factor], indicators: Callable[[Factor, T], Iterable[T]]
) -> list[T]:
    """Turn an item for each predictor as it was given into an item for each column of the model.

    `indicators` returns the items that replace that of a categorical predictor.
    """
    if not factors:
        return list(given)
    count = len(given) + sum(len(factor.indicated) - 1 for factor in factors)
    widest = max(factors, key=lambda factor: len(factor.levels))
    check_level_count(widest.label, len(widest.levels), count)
    factor_at = {factor.position: factor for factor in factors}
    items: list[T] = []
    for index, item in enumerate(given):
        items += indicators(factor_at[index], item) if index in factor_at else [item]
    return items


def with_indicators(observed: Observations, factors: Sequence[Factor]) -> Observations:
    """Replace each categorical predictor with its indicators, which all view its one column."""
    if not factors:
        return observed
    return observed._replace(xs=expand_factors(observed.xs, factors, _indicator_columns))


def _indicator_columns(factor: Factor, column: Column) -> list[Column]:
    levels = column.levels.values if column.levels else ()
    codes: dict[Level | None, int] = {level: k for k, level in enumerate(levels)}
    return [column._replace(level=codes.get(level, -1)) for level in factor.indicated]
