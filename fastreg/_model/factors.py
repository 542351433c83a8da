"""A categorical predictor's levels, and the indicator columns that stand for it in a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.double_double import nearest
from .._base.errors import FitError
from .._data.categories import Level, as_labels
from .._data.column import Column
from .._data.containers import is_xarray
from .._data.tables import listed
from .observations import MOST_PREDICTORS, Observations
from .variables import Variable

_VALUES_AT_ONCE = 1 << 16


class Factor(NamedTuple):
    place: int  # among the predictors as they were given
    label: str
    named: bool
    levels: Sequence[Level | None]  # that occur; just None if none does
    order: Sequence[Level] | None  # as in Levels
    has_reference: bool = False  # the first level has no indicator

    @property
    def indicated(self) -> Sequence[Level | None]:
        return self.levels[self.has_reference :]

    def variables(self) -> list[Variable]:
        return [Variable(f"{self.label}[{level}]", named=self.named) for level in self.indicated]

    def among(self, levels: Any) -> "Factor":
        """With these levels instead, in its order."""
        ranks = {level: k for k, level in enumerate(self.order or ())}
        present = set(levels) - {None}
        try:
            ordered = sorted(present, key=ranks.__getitem__ if ranks else None)
        except TypeError:
            raise TypeError(f"{self.label} has text for some levels, numbers for others") from None
        return self._replace(levels=ordered or [None])

    def merged(self, later: "Factor") -> "Factor":
        """Parts that order their levels differently have no one order."""
        if None in self.levels or None in later.levels:
            return later if None in self.levels else self
        factor = self if self.order == later.order else self._replace(order=None)
        return factor.among([*self.levels, *later.levels])

    def codes_of(self, data: Any, name: str, unseen: float = -1) -> Any:
        """New values, as their places among the levels; NaN for a gap. -1 is refused."""
        column = as_labels(data, name)
        assert column.levels is not None
        known = {level: k for k, level in enumerate(self.levels)}
        places = np.array([*(known.get(level, unseen) for level in column.levels.values), np.nan])
        gaps = False if column.mask is None else column.mask
        codes = np.asarray(places[np.where(gaps, -1, column.values)])
        if (codes < 0).any():
            first = column.levels.values[column.values.flat[(codes < 0).argmax()]]
            raise ValueError(
                f"{self.label} holds {first!r}, which is not among the levels that were fitted: "
                f"{listed(self.levels)}"
            )
        if is_xarray(data):
            return data.copy(data=codes)
        return column._replace(values=codes, mask=None, levels=None, is_categorical=False)


def factors_of(xs: Sequence[Column], used: Any) -> list[Factor]:
    """With every level that occurs. `used` is a function that marks such rows in a slice."""
    factors = []
    for place, column in enumerate(xs):
        if not column.levels:
            continue
        values, order = column.levels
        occurs = np.zeros(len(values), bool)
        step = max(1, _VALUES_AT_ONCE * len(column.values) // max(column.values.size, 1))
        for start in range(0, len(column.values), step):
            part = column.sliced(start, start + step)
            counted = used(start, start + step) & (True if part.mask is None else ~part.mask)
            occurs[part.values[np.broadcast_to(counted, part.values.shape)]] = True
            if occurs.all():
                break
        factor = Factor(place, column.label or f"x{place}", bool(column.label), (), order)
        factors.append(factor.among(values[k] for k in np.flatnonzero(occurs).tolist()))
    return factors


def rows_used(columns: Sequence[Column], weights: Column | None, omits: bool) -> Any:
    """For `factors_of`. Unless gaps are omitted, they spoil a fit and leave its levels alone."""

    def used(start: int, stop: int | None) -> Any:
        counted: Any = True
        for column in columns:
            part = column.sliced(start, stop)
            if part.mask is not None and (omits or part.mask_omits):
                counted = counted & ~part.mask
            if omits and part.values.dtype.kind in "fMmV":
                counted = counted & ~np.isnan(part.values if part.clock else nearest(part.values))
        return counted & (nearest(weights.values[start:stop]) != 0) if weights else counted

    return used


def with_references(factors: Sequence[Factor], has_intercept: bool) -> list[Factor]:
    """Without an intercept, the first keeps all its levels, and takes the intercept's part."""
    for k, factor in enumerate(factors):
        if factor.levels[0] is None:
            raise FitError(f"column {factor.label!r} has no level in any usable row")
        if len(factor.levels) == 1 and (has_intercept or k):
            raise FitError(
                f"column {factor.label!r} is constant over the rows used: it is "
                f"{factor.levels[0]!r} in them all; leave it out"
            )
    return [f._replace(has_reference=has_intercept or k > 0) for k, f in enumerate(factors)]


def check_count(label: str, levels: int, columns: int | None = None) -> None:
    if (columns := columns or levels - 1) > MOST_PREDICTORS:
        raise ValueError(
            f"{label} has {levels:,} levels, so X would have {columns:,} columns, but may have "
            f"{MOST_PREDICTORS:,}; for an intercept for each level, pass it as absorb="
        )


def spread(given: Sequence[Any], factors: Sequence[Factor], indicators: Any) -> list[Any]:
    """Something for each column of the model, from something for each predictor as given."""
    if not factors:
        return list(given)
    own = {factor.place: factor for factor in factors}
    count = len(given) + sum(len(factor.indicated) - 1 for factor in factors)
    widest = max(factors, key=lambda factor: len(factor.levels))
    check_count(widest.label, len(widest.levels), count)
    return [
        each
        for place, item in enumerate(given)
        for each in (indicators(own[place], item) if place in own else [item])
    ]


def with_indicators(observed: Observations, factors: Sequence[Factor]) -> Observations:
    """They are all views of the one column of codes."""

    def indicators(factor: Factor, column: Column) -> list[Column]:
        codes = {v: k for k, v in enumerate(column.levels.values if column.levels else ())}
        return [column._replace(level=codes.get(level, -1)) for level in factor.indicated]

    return observed._replace(xs=spread(observed.xs, factors, indicators)) if factors else observed
