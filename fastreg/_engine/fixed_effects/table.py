"""The numbers that are kept for each level of a fixed effect, and the rank of several effects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.double_double import DOUBLE_DOUBLE, two_product, two_sum
from ..._core import FIXED_EFFECT_MEANS_START
from ..._data.column import Booleans, Column, Integers
from ..._model.layout import Layout
from ..._model.observations import Observations
from ..._model.variables import Floats

_MEANS = FIXED_EFFECT_MEANS_START
_OPTIONAL = "cells", "removed", "null_vector"  # the arrays that are saved only if there are any


def table_width(variables: int) -> int:
    """Return the number of columns in a table of so many variables."""
    return _MEANS + 2 * variables


class FixedEffects(NamedTuple):
    """The count of rows, the total weight and the means of each level of one fixed effect.

    With several fixed effects, the "means" are this one's effects on each variable. Many fits have
    a row of the table for each cell, which is a level that occurs in a fit.
    """

    layout: Layout  # has the keys
    table: Floats  # a row for each level or cell, as the core's `FixedEffectMeans` reads it
    # What each variable's means are measured from. It is 0 once all the chunks have been merged.
    shifts: Floats | float = 0.0
    cells: Integers | None = None  # of each row: fit × the number of keys + key, in ascending order
    # Each row's number of singleton rows, if those have been taken out of its count.
    removed: Floats | None = None
    # With several fixed effects, a combination of their levels is identified just where these
    # entries of theirs add up to 0.
    null_vector: Floats | None = None
    has_grand_means: bool = True  # of several fixed effects, only one includes them

    @property
    def name(self) -> str:
        """The name of the key."""
        return self.layout.key_columns[0][0]

    @property
    def fits(self) -> Integers:
        """The fit that each row of the table belongs to."""
        if self.cells is None:
            return np.broadcast_to(np.int64(0), len(self.table))
        return self.cells // max(len(np.asarray(self.layout.keys)), 1)

    def bounds(self, fits: int) -> Integers:
        """Return each fit's first row of the table, and then the number of rows."""
        if self.cells is None:
            return np.array([0, len(self.table)], np.int64)
        return np.searchsorted(self.fits, np.arange(fits + 1)).astype(np.int64)

    def totals(self, values: NDArray[Any], fits: int) -> Floats:
        """Return each fit's total of some values, which have an entry for each row of the table."""
        if self.cells is None:
            return np.array(
                [np.count_nonzero(values) if values.dtype == bool else values.sum()], float
            )
        return np.asarray(np.bincount(self.fits, values, fits), float)

    @property
    def singletons(self) -> Floats:
        """The number of rows of each level that were left out as singletons."""
        return self.counts * (self.counts == 1) if self.removed is None else self.removed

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

    def take(self, rows: NDArray[Any]) -> "FixedEffects":
        """Return some rows of the table. The layout stays as it is."""
        arrays = {name: getattr(self, name) for name in ("table", *_OPTIONAL)}
        return self._replace(**{k: own[rows] for k, own in arrays.items() if own is not None})

    def for_a_result(self) -> "FixedEffects":
        """Set the means of the singletons to NaN, in place, so that they predict NaN."""
        self.table[~self.is_kept, _MEANS:] = np.nan
        return self

    def state(self) -> dict[str, Any]:
        numbers = {"counts": self.counts, "weights": self.weights}
        numbers |= {"means": self.means["nearest"], "means_lo": self.means["rest"]}
        numbers |= {name: own for name in _OPTIONAL if (own := getattr(self, name)) is not None}
        state = {"layout": self.layout.state()} | {k: np.array(v) for k, v in numbers.items()}
        return state if self.has_grand_means else state | {"has_grand_means": False}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FixedEffects":
        keys, variables = state["means"].shape
        effects = cls(Layout.from_state(state["layout"]), np.zeros((keys, table_width(variables))))
        effects.counts[:], effects.weights[:] = state["counts"], state["weights"]
        effects.means["nearest"], effects.means["rest"] = state["means"], state["means_lo"]
        optional = (*_OPTIONAL, "has_grand_means")
        return effects._replace(**{name: state[name] for name in optional if name in state})

    def select_variables(self, sources: Sequence[int]) -> "FixedEffects":
        """Return the means of the variables at these indexes, where -1 gives a variable of 0."""
        table, indexes = np.zeros((len(self.table), table_width(len(sources)))), np.asarray(sources)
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
            add_in_place(other.means, ("nearest", "rest"), step)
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


def add_in_place(numbers: NDArray[np.void], halves: tuple[str, str], step: Floats | float) -> None:
    """Add to double-double numbers in place. `halves` names their two fields."""
    hi, lo = two_sum(numbers[halves[0]], step)
    numbers[halves[0]], numbers[halves[1]] = two_sum(hi, lo + numbers[halves[1]])


class Absorbed(NamedTuple):
    """The fixed effects of some fits, with what their degrees of freedom and scores need."""

    effects: tuple[FixedEffects, ...]  # in the order in which the keys were given
    # The number of connected components that each pair of keys forms in each fit, in the shape
    # (keys, keys, fits). A key forms with itself as many as it has levels.
    components: Integers
    leverages: Floats | None = None  # per unit of weight, of each row; only for HC2 and HC3

    @classmethod
    def of_one_key(cls, effects: FixedEffects, fits: int = 1) -> "Absorbed":
        return cls((effects,), effects.totals(effects.is_kept, fits)[None, None].astype(np.int64))

    def rank(self, is_counted: Booleans | bool = True) -> Integers:
        """Return each fit's rank of the constant and of the effects that are counted in it.

        `is_counted` has the shape (keys, fits). A key adds its levels, less one for each component
        that it forms with one earlier key. That is exact for two keys, and reghdfe's upper bound
        for more. Taking them along a maximum spanning tree gives the least bound of any order.
        """
        keys, _, count = self.components.shape
        fits, rank = np.arange(count), np.zeros(count, np.int64)
        is_waiting = np.broadcast_to(is_counted, (keys, count)).copy()
        redundant = np.zeros((keys, count), np.int64)
        for _ in range(keys):
            key = np.where(is_waiting, redundant, -1).argmax(axis=0)
            rank += is_waiting[key, fits] * (self.components[key, key, fits] - redundant[key, fits])
            redundant = np.maximum(redundant, self.components[key, :, fits].T)
            is_waiting[key, fits] = False
        return np.maximum(rank, 1)
