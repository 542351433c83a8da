"""How sure some fits are, where that is not in the classical way.

A robust covariance is held as its `ratios` to the classical variance along the fit's orthonormal
directions, the pivot's first. Those have no unit, and are the identity for classical errors.
"""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._base.errors import Status
from .._input.layout import ONE_FIT, Layout, frozen
from .._input.variables import Floats
from .fit_array import FitArray

ROUNDING = 1e-13  # of a ratio


def error_table(fits: int, size: int) -> Any:
    """`inflation` is each standard error over the classical one; `count`, the lags or clusters."""
    fields = [("ratios", "f8", (size, size)), ("inflation", "f8", (size,))]
    return np.zeros(fits, [*fields, ("count", "i8"), ("status", "i1")])


@np.errstate(all="ignore")
def variance_ratios(loadings: Floats, ratios: Floats) -> Any:
    """Of quantities that each gain a row of `loadings` from the directions."""
    unit = loadings / abs(loadings).max(axis=-1, keepdims=True)
    found = np.vecdot(unit @ ratios, unit) / np.vecdot(unit, unit)
    is_fixed = ~loadings.any(axis=-1)  # as the intercept of a fit through the origin is
    return np.where(is_fixed, 1.0, np.where((found < 0) & (found > -ROUNDING), 0.0, found))


def root_of(ratio: Any, what: str) -> Any:
    if np.any(ratio < 0):
        warnings.warn(
            f"two-way clustering gives {what} a negative variance, and so NaN for an error. That "
            "happens with few clusters; cluster by the key that has fewer, alone",
            RuntimeWarning,
            stacklevel=2,
        )
    return np.sqrt(np.where(ratio < 0, np.nan, ratio))


class ErrorArray(FitArray):
    """Each entry is the place of a row of its table. It is laid out and picked as its fits are."""

    def __init__(self, kind: str, label: str, table: Any, places: Any, layout: Layout) -> None:
        super().__init__({"place": frozen(np.asarray(places))}, layout, None)
        self.kind, self.label, self.table = kind, label, table  # the label names the clusters

    @classmethod
    def known(cls, solved: Any) -> Self:
        """For these fits, whose errors rest on known ones of y."""
        shape, layout = getattr(solved, "shape", ()), getattr(solved, "layout", ONE_FIT)
        return cls("sigma", "", error_table(1, 0), np.broadcast_to(np.int64(0), shape), layout)

    @property
    def is_robust(self) -> bool:
        return self.kind != "sigma"

    def get(self, name: str) -> Any:
        return self.cached(name, lambda: self.table[name][self.columns["place"]])

    def _entry(self, index: Any) -> Self:
        return self.viewed(lambda places: places[index])._compacted().replaced(layout=ONE_FIT)

    def _compacted(self) -> Self:
        places = self.columns["place"]
        if places.size >= len(self.table):
            return self
        in_order = frozen(np.arange(places.size).reshape(places.shape))
        return self.replaced(table=self.table[places.ravel()], columns={"place": in_order})

    def _ending_with_a_gap(self) -> Self:
        gap = np.array([(np.nan, np.nan, 0, Status.MISSING_VALUES)], self.table.dtype)
        places = np.full((1, *self.shape[1:]), len(self.table))
        columns = {"place": np.concatenate([self.columns["place"], places])}
        return self.replaced(table=np.concatenate([self.table, gap]), columns=columns)

    @classmethod
    def _pooled(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        table = np.concatenate([array.table for array in arrays])
        starts = np.cumsum([0, *(len(array.table) for array in arrays)])
        return [
            array.replaced(table=table, columns={"place": start + array.columns["place"]})
            for array, start in zip(arrays, starts, strict=False)
        ]

    def state(self) -> dict[str, Any]:
        numbers = {name: np.array(self.table[name]) for name in self.table.dtype.names}
        places = self.columns["place"] if self.is_robust else None
        return {"kind": self.kind, "label": self.label, "numbers": numbers, "places": places}

    @classmethod
    def from_state(cls, state: dict[str, Any] | None, solved: Any) -> Self | None:
        if state is None or state["kind"] == "sigma":
            return None if state is None else cls.known(solved)
        layout = getattr(solved, "layout", ONE_FIT)
        table = error_table(*state["numbers"]["inflation"].shape)
        for name in table.dtype.names:
            table[name] = state["numbers"][name]
        return cls(state["kind"], state["label"], table, np.array(state["places"]), layout)
