"""How sure some fits are, where that is not in the classical way.

A robust covariance is held as its `ratios` to the classical variance along the fit's orthonormal
directions, the pivot's first. Those have no unit, and are the identity for classical errors.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._base.errors import Status, warn
from .._input.layout import ONE_FIT, Layout, frozen
from .._input.variables import Floats
from .fit_array import FitArray

FULL_LEVERAGE = 1e-10  # a row's residual is lost in rounding if its leverage is this close to 1
ROUNDING = 1e-13  # of a ratio, beside the largest


class ErrorTable(NamedTuple):
    """Each has a row for each fit."""

    ratios: Floats
    inflation: Floats  # each standard error, the intercept's first, over the classical one
    counts: Any  # of lags or clusters
    status: Any

    @classmethod
    def blank(cls, size: int, status: Status) -> "ErrorTable":
        numbers = np.full((1, size, size), np.nan), np.full((1, size), np.nan)
        return cls(*numbers, np.zeros(1, np.int64), np.array([status], np.int8))

    @classmethod
    def joined(cls, *tables: "ErrorTable") -> "ErrorTable":
        return cls(*map(np.concatenate, zip(*tables, strict=True)))

    def taken(self, rows: Any) -> "ErrorTable":
        return ErrorTable(*(column[rows] for column in self))


@np.errstate(all="ignore")
def variance_ratios(loadings: Floats, ratios: Floats) -> Any:
    """Of quantities that each gain a row of `loadings` from the directions."""
    squares = np.vecdot(loadings, loadings)
    found = np.vecdot(loadings @ ratios, loadings) / squares
    found[(found < 0) & (found > -ROUNDING * abs(ratios).max(axis=(-1, -2))[..., None])] = 0
    # Nothing moves the intercept of a fit through the origin.
    np.copyto(found, 1.0, where=squares == 0)
    return found


def warn_of_negative(what: str) -> None:
    warn(
        f"two-way clustering gives {what} a negative variance, and so NaN for an error. That "
        "happens with few clusters; cluster by the key that has fewer, alone"
    )


def root_of(ratio: Any, what: str) -> Any:
    if np.any(ratio < 0):
        warn_of_negative(what)
    return np.sqrt(np.where(ratio < 0, np.nan, ratio))


class ErrorArray(FitArray):
    """Each entry is the place of a row of its table. It is laid out and picked as its fits are."""

    def __init__(
        self, kind: str, label: str, table: ErrorTable, places: Any, layout: Layout
    ) -> None:
        super().__init__({"place": frozen(np.asarray(places))}, layout, None)
        self.kind, self.label, self.table = kind, label, table  # the label names the clusters

    @classmethod
    def known(cls, solved: Any) -> Self:
        """For these fits, whose errors rest on known ones of y."""
        shape, layout = getattr(solved, "shape", ()), getattr(solved, "layout", ONE_FIT)
        return cls(
            "sigma", "", ErrorTable.blank(0, Status.OK), np.broadcast_to(np.int64(0), shape), layout
        )

    @property
    def is_robust(self) -> bool:
        return self.kind != "sigma"

    def get(self, name: str) -> Any:
        return self.cached(name, lambda: getattr(self.table, name)[self.columns["place"]])

    def _entry(self, index: Any) -> Self:
        return self.viewed(lambda places: places[index])._compacted().replaced(layout=ONE_FIT)

    def _compacted(self) -> Self:
        places = self.columns["place"]
        if places.size >= len(self.table.status):
            return self
        in_order = frozen(np.arange(places.size).reshape(places.shape))
        return self.replaced(table=self.table.taken(places.ravel()), columns={"place": in_order})

    def _ending_with_a_gap(self) -> Self:
        gap = ErrorTable.blank(self.table.inflation.shape[1], Status.MISSING_VALUES)
        places = np.full((1, *self.shape[1:]), len(self.table.status))
        columns = {"place": np.concatenate([self.columns["place"], places])}
        return self.replaced(table=ErrorTable.joined(self.table, gap), columns=columns)

    @classmethod
    def _pooled(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        table = ErrorTable.joined(*(array.table for array in arrays))
        starts = np.cumsum([0, *(len(array.table.status) for array in arrays)])
        return [
            array.replaced(table=table, columns={"place": start + array.columns["place"]})
            for array, start in zip(arrays, starts, strict=False)
        ]

    def state(self) -> dict[str, Any]:
        numbers = self.table._asdict()
        places = self.columns["place"] if self.is_robust else None
        return {"kind": self.kind, "label": self.label, "numbers": numbers, "places": places}

    @classmethod
    def from_state(cls, state: dict[str, Any] | None, solved: Any) -> Self | None:
        if state is None or state["kind"] == "sigma":
            return None if state is None else cls.known(solved)
        layout = getattr(solved, "layout", ONE_FIT)
        table = ErrorTable(**state["numbers"])
        return cls(state["kind"], state["label"], table, np.array(state["places"]), layout)
