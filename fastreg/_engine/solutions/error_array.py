"""How sure some fits are, where that is not in the classical way.

A robust covariance is held as its `ratios` to the classical variance along the fit's orthonormal
directions, the pivot's first. Those have no unit, and are the identity for classical errors.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..._base.errors import Status, warn
from ..._model.layout import ONE_FIT, Layout, frozen
from ..._model.variables import Floats
from .fit_array import FitArray

FULL_LEVERAGE = 1e-10  # a row's residual is lost in rounding if its leverage is this close to 1
ROUNDING = 1e-13  # of a ratio, beside the largest
LEAST_RATIO = 1e-20  # a smaller one cannot be told from 0, given the rounding of the residuals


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


def rounding_of(ratios: Floats) -> Any:
    """Return, for each fit, the size below which a variance formed from its ratios is noise."""
    return np.maximum(ROUNDING * abs(ratios).max(axis=(-1, -2)), LEAST_RATIO)


@np.errstate(all="ignore")
def variance_ratios(loadings: Floats, ratios: Floats) -> Any:
    """Return the robust variance over the classical one, or 0 where it is lost in rounding.

    Each row of `loadings` says what one quantity gains from each of the fit's directions.
    """
    squares = np.vecdot(loadings, loadings)
    found = np.vecdot(loadings @ ratios, loadings) / squares
    found[abs(found) <= rounding_of(ratios)[..., None]] = 0
    # Nothing moves the intercept of a fit through the origin.
    np.copyto(found, 1.0, where=squares == 0)
    return found


def warn_of_negative(what: str) -> None:
    warn(
        f"two-way clustering gives {what} a negative variance, and so NaN for an error. That "
        "happens with few clusters; cluster by the key that has fewer, alone"
    )


def root_of(ratio: Any, what: str, is_alone: bool = True) -> Any:
    """Return the factor of a standard error, which is NaN if the variance is negative.

    So it is if the variance is 0 and `is_alone`, with no scatter of a new point to be added to it.
    """
    if np.any(ratio < 0):
        warn_of_negative(what)
    return np.sqrt(np.where(ratio > 0 if is_alone else ratio >= 0, ratio, np.nan))


class ErrorArray(FitArray):
    """Each entry is the place of a row of its table. It is laid out and picked as its fits are."""

    is_robust = True

    def __init__(
        self, kind: str, label: str, table: ErrorTable, places: Any, layout: Layout
    ) -> None:
        super().__init__({"place": frozen(np.asarray(places))}, layout, None)
        self.kind, self.label, self.table = kind, label, table  # the label names the clusters

    def without_errors(self, status: Status) -> Self:
        """Return the same array with every error NaN, for the reason that `status` gives."""
        ratios, inflation, counts, statuses = self.table
        table = ErrorTable(
            ratios * np.nan, inflation * np.nan, counts, np.full_like(statuses, status)
        )
        return self.replaced(table=table)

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

    def _with_missing_entry(self) -> Self:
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
        numbers, places = self.table._asdict(), self.columns["place"]
        return {"kind": self.kind, "label": self.label, "numbers": numbers, "places": places}


class KnownErrors(ErrorArray):
    """The errors of fits with `sigma`. It needs no table, and holds each fit's mean of ln σ."""

    kind, label, is_robust, layout = "sigma", "", False, ONE_FIT

    def __init__(self, means: Any | Callable[[], Floats], layout: Layout | None = None) -> None:
        """`means` has the fits' shape, or is a function that is called when it is first needed."""
        self._means = means
        if layout is not None:
            self.layout = layout

    @cached_property
    def columns(self) -> dict[str, Any]:  # type: ignore[override]
        means = self._means() if callable(self._means) else self._means
        self._means = means  # which frees what the function held
        return {"mean_log_sigma": frozen(np.asarray(means))}

    def get(self, name: str) -> Any:
        return np.int8(Status.OK) if name == "status" else self.columns[name]

    def _compacted(self) -> Self:
        return self.replaced(_means=None)

    def _with_missing_entry(self) -> Self:
        gap = np.full((1, *self.shape[1:]), np.nan)
        return type(self)(np.concatenate([self.get("mean_log_sigma"), gap]), self.layout)

    @classmethod
    def _pooled(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        return arrays

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind, "mean_log_sigma": self.get("mean_log_sigma")}


def errors_from_state(state: dict[str, Any] | None, solved: Any) -> ErrorArray | None:
    """Return the errors that were saved with the fits `solved`."""
    if state is None:
        return None
    shape, layout = getattr(solved, "shape", ()), getattr(solved, "layout", ONE_FIT)
    if state["kind"] == "sigma":
        return KnownErrors(np.broadcast_to(state["mean_log_sigma"], shape), layout)
    table = ErrorTable(**state["numbers"])
    return ErrorArray(state["kind"], state["label"], table, np.array(state["places"]), layout)
