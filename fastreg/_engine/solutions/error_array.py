"""The storage of standard errors that are not classical.

A robust covariance is stored as the sandwich's meat, in the fit's orthonormal basis and divided by
the classical variance. The first basis vector is that of the mean. So the meat has no unit, and
would be the identity for classical errors. A quantity's loadings are its coordinates in that basis.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._base.errors import Status, warn
from ..._core import LEAST_RELATIVE_VARIANCE, MEAT_ROUNDING
from ..._model.layout import ONE_FIT, Layout, read_only
from ..._model.variables import Floats
from .fit_array import Array, FitArray, Index, PerFit, Solved

_SAVED_NAMES = "ratios", "inflation", "counts", "status"  # of the fields of an ErrorTable


class ErrorTable(NamedTuple):
    """Robust errors, with one row for each fit. K counts the coefficients and the intercept."""

    meat: Floats  # of shape (fits, K, K)
    inflation: Floats  # of shape (fits, K): each standard error over the classical one
    # The counts are of lags or of clusters. For AR1 they are of effective rows, as floats. For HAC
    # over times they have the shape (fits, 2), and are of lags and of times.
    counts: NDArray[Any]
    status: NDArray[np.int8]

    def blank(self, status: Status) -> "ErrorTable":
        """Return a table like this one, of one fit whose errors are NaN."""
        meat, inflation = (np.full((1, *own.shape[1:]), np.nan) for own in self[:2])
        counts = np.zeros((1, *self.counts.shape[1:]), np.int64)
        return ErrorTable(meat, inflation, counts, np.array([status], np.int8))

    @classmethod
    def concatenate(cls, *tables: "ErrorTable") -> "ErrorTable":
        return cls(*map(np.concatenate, zip(*tables, strict=True)))

    def take(self, rows: Index) -> "ErrorTable":
        return ErrorTable._make(column[rows] for column in self)

    def replace_rows(self, rows: Index, other: "ErrorTable") -> None:
        """Overwrite these rows with those of another table."""
        for name in self._fields:
            getattr(self, name)[rows] = getattr(other, name)


def noise_floor(meat: Floats) -> PerFit:
    """Return, for each fit, the size below which a variance formed from its meat is rounding."""
    return np.maximum(MEAT_ROUNDING * abs(meat).max(axis=(-1, -2)), LEAST_RELATIVE_VARIANCE)


@np.errstate(all="ignore")
def variance_ratios(loadings: Floats, meat: Floats) -> Floats:
    """Return the robust variance over the classical one, or 0 where it is lost in rounding.

    `loadings` has shape (..., quantities, K), and the result has shape (..., quantities).
    """
    squares = np.vecdot(loadings, loadings)
    found: Floats = np.vecdot(loadings @ meat, loadings) / squares
    found[abs(found) <= noise_floor(meat)[..., None]] = 0
    # The intercept of a fit through the origin has no variance of either kind.
    np.copyto(found, 1.0, where=squares == 0)
    return found


def warn_of_negative(what: str) -> None:
    """Warn that the quantity which `what` names has a negative variance."""
    warn(
        f"two-way clustering gives {what} a negative variance, and so NaN for an error. That "
        "happens with few clusters; cluster by the key that has fewer, alone"
    )


def error_factor(variance_ratio: PerFit, what: str) -> PerFit:
    """Return the square root of a variance ratio, or NaN with a warning where it is negative."""
    if np.any(variance_ratio < 0):
        warn_of_negative(what)
    return np.sqrt(np.where(variance_ratio >= 0, variance_ratio, np.nan))


class ErrorArray(FitArray):
    """Robust errors in the shape of their fits. Each entry is the index of a row of the table."""

    is_robust = True

    def __init__(
        self, kind: str, label: str, table: ErrorTable, rows: ArrayLike, layout: Layout
    ) -> None:
        """`kind` is the name of the covariance type, and `label` that of any clusters or times."""
        super().__init__({"row": read_only(np.asarray(rows))}, layout, None)
        self.kind, self.label, self.table = kind, label, table

    @property
    def row_index(self) -> Array:
        """Each fit's row in the table."""
        return self.columns["row"]

    def get(self, name: str) -> PerFit:
        """Return a field of the table, with the fits' shape for its first dimensions."""
        rows = self.row_index
        # An integer gives a view, which is quicker to make than the copy that an array gives.
        return self.cached(
            name, lambda: getattr(self.table, name)[rows if rows.ndim else int(rows)]
        )

    def status_given(self, of_coefficients: PerFit) -> PerFit:
        """Return the status of the coefficients or, where that is OK, of these errors."""
        return np.where(of_coefficients, of_coefficients, self.get("status"))

    def without_errors(self, status: Status) -> Self:
        """Return the same array with every error NaN, for the reason that `status` gives."""
        meat, inflation, counts, statuses = self.table
        statuses = np.full_like(statuses, status)
        if self.kind == "AR1":  # The effective rows came from the residuals too.
            counts = counts * np.nan
        table = ErrorTable(meat * np.nan, inflation * np.nan, counts, statuses)
        return self.with_attributes(table=table)

    def _compact(self) -> Self:
        rows = self.row_index
        if rows.size >= len(self.table.status):
            return self
        in_order = read_only(np.arange(rows.size).reshape(rows.shape))
        return self.with_attributes(table=self.table.take(rows.ravel()), columns={"row": in_order})

    def _append_missing(self) -> Self:
        missing = self.table.blank(Status.MISSING_VALUES)
        new_rows = np.full((1, *self.shape[1:]), len(self.table.status))
        return self.with_attributes(
            table=ErrorTable.concatenate(self.table, missing),
            columns={"row": np.concatenate([self.row_index, new_rows])},
        )

    @classmethod
    def _unify(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        table = ErrorTable.concatenate(*(array.table for array in arrays))
        starts = np.cumsum([0, *(len(array.table.status) for array in arrays)])
        return [
            array.with_attributes(table=table, columns={"row": start + array.row_index})
            for array, start in zip(arrays, starts, strict=False)
        ]

    def state(self) -> dict[str, Any]:
        saved = dict(zip(_SAVED_NAMES, self.table, strict=True))
        return {"kind": self.kind, "label": self.label, "numbers": saved, "places": self.row_index}


class KnownErrors(ErrorArray):
    """The errors of fits that were given `sigma`. It has no table, only each fit's mean of ln σ."""

    kind, label, is_robust, layout = "sigma", "", False, ONE_FIT

    def __init__(
        self, means: ArrayLike | Callable[[], Floats], layout: Layout | None = None
    ) -> None:
        """`means` has the fits' shape, or is a function that is called when it is first needed."""
        self._means = means
        if layout is not None:
            self.layout = layout

    @cached_property
    def columns(self) -> dict[str, Array]:  # type: ignore[override]
        means = self._means() if callable(self._means) else self._means
        self._means = means  # which frees whatever the function held
        return {"mean_log_sigma": read_only(np.asarray(means))}

    def get(self, name: str) -> PerFit:
        return np.int8(Status.OK) if name == "status" else self.columns[name]

    def _compact(self) -> Self:
        return self.with_attributes(_means=None)

    def _append_missing(self) -> Self:
        missing = np.full((1, *self.shape[1:]), np.nan)
        return type(self)(np.concatenate([self.get("mean_log_sigma"), missing]), self.layout)

    @classmethod
    def _unify(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        return arrays

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind, "mean_log_sigma": self.get("mean_log_sigma")}


def errors_from_state(state: dict[str, Any] | None, solution: Solved) -> ErrorArray | None:
    """Return the errors that were saved with these fits, or None if they were classical."""
    if state is None:
        return None
    shape: tuple[int, ...] = ()
    layout = ONE_FIT
    if isinstance(solution, FitArray):
        shape, layout = solution.shape, solution.layout
    if state["kind"] == "sigma":
        return KnownErrors(np.broadcast_to(state["mean_log_sigma"], shape), layout)
    table = ErrorTable(*(state["numbers"][name] for name in _SAVED_NAMES))
    return ErrorArray(state["kind"], state["label"], table, np.array(state["places"]), layout)
