"""The storage of what a method other than least squares gives beside its lines."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..._base.errors import Status
from ..._model.layout import Layout, read_only
from ..._model.methods import Method
from ..._model.variables import Floats
from .error_array import ErrorArray
from .fit_array import Array, FitArray, PerFit

_WHERE_MISSING = {"status": Status.MISSING_VALUES, "first_row": 0, "row_count": 0}


class MethodArray(ErrorArray):
    """Each fit's status and its method's own numbers, in the shape of the fits.

    An interval of order statistics can be found at another level only from the rows. So `rows` may
    hold the usable x and y of all the fits, less their origins, in the shape (2, rows).
    """

    label, is_robust = "", False

    def __init__(
        self, method: Method, columns: dict[str, Array], layout: Layout, rows: Floats | None
    ) -> None:
        FitArray.__init__(self, {name: read_only(c) for name, c in columns.items()}, layout, None)
        self.kind, self.method, self.rows = method.name, method, rows

    def get(self, name: str) -> PerFit:
        return self.columns[name]

    def status_given(self, of_coefficients: PerFit) -> PerFit:
        """Return this array's status, which is complete. A stored line has only a few values."""
        return self.get("status")

    def own_rows(self) -> tuple[Floats, Array]:
        """Return the rows of just these fits, in C order, and the bounds between the fits."""
        assert self.rows is not None
        firsts, counts = self.get("first_row").ravel(), self.get("row_count").ravel()
        bounds = np.concatenate([[0], np.cumsum(counts)])
        indexes = np.arange(bounds[-1]) + np.repeat(firsts - bounds[:-1], counts)
        return self.rows.take(indexes, axis=1), bounds

    def distinct(self) -> tuple[Self, Array]:
        """Return a 1-D array with each of the fits once, and each fit's index in that array."""
        # A fit that has no rows may start where the next one does.
        places = np.where(self.get("row_count"), self.get("first_row"), -1).ravel()
        _, firsts, indexes = np.unique(places, return_index=True, return_inverse=True)
        return self.viewed(lambda column: column.ravel()[firsts]), indexes.reshape(self.shape)

    def _compact(self) -> Self:
        return self

    def _append_missing(self) -> Self:
        def extended(name: str, column: Array) -> Array:
            missing = np.full((1, *self.shape[1:]), _WHERE_MISSING.get(name, np.nan), column.dtype)
            return np.concatenate([column, missing])

        return self.with_attributes(columns={k: extended(k, c) for k, c in self.columns.items()})

    @classmethod
    def _unify(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        parts = [array.rows for array in arrays if array.rows is not None]
        if not parts:
            return arrays
        rows, starts = np.hstack(parts), np.cumsum([0, *(part.shape[1] for part in parts)])
        return [
            array.with_attributes(
                rows=rows, columns=array.columns | {"first_row": start + array.get("first_row")}
            )
            for array, start in zip(arrays, starts, strict=False)
        ]

    def state(self) -> dict[str, Any]:
        """Return the saved form, which has the rows of these fits and of no others."""
        columns, rows = dict(self.columns), None
        if self.rows is not None:
            distinct, indexes = self.distinct()
            rows, bounds = distinct.own_rows()
            columns["first_row"] = np.asarray(bounds[indexes])
        name, parameter, level = self.method
        settings = {"method": name, "parameter": parameter, "level": level}
        return settings | {"columns": columns, "rows": rows}

    @classmethod
    def from_state(cls, state: dict[str, Any], layout: Layout) -> Self:
        method = Method(state["method"], state["parameter"], state["level"])
        columns = {name: np.asarray(column) for name, column in state["columns"].items()}
        return cls(method, columns, layout, state["rows"])
