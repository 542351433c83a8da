"""The public members of everything that is fitted to rows, by least squares or by other means."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from .._base.options import Unseen
from .._data.objects import narrowest_array
from .._engine.solutions.fit_array import PerFit
from .._model.layout import read_only
from .._model.variables import Floats
from .._present.report import Report, TextTable, overview
from . import inference
from .base import Result
from .hints import Labelled, N, Scalar, Values, count, status_code
from .prediction import evaluate


class Estimate(Result[N]):
    """One fit or an array of them, which can be indexed, evaluated, summarised and exported."""

    __slots__ = ()

    # Many fits

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array of fits, which is () for a single fit."""
        return self._shape

    @property
    def keys(self) -> NDArray[Any] | None:
        """The key of each group, or the name of each fitted column. It is None for other fits.

        With several key columns, the keys are records. Keys are in ascending order, or in the order
        of an ordered category.
        """
        layout = self._layout
        if layout.keys is None and len(layout.dims) == 1 and layout.column_names is not None:
            return read_only(narrowest_array(list(layout.column_names)))
        return layout.keys

    def for_key(self, key: Any) -> Any:
        """Return the fit of one group or, given keys as `by` takes them, the fit of each row.

        A row whose key is missing gets a fit that is NaN. Fits along a frame's columns take the
        name of one, or a list of names.
        """
        return self._for_key(key)

    def compute(self, *, progress: bool = False) -> Self:
        """Return these fits in memory. Only those of a Dask-backed cube are not there already."""
        return self._compute(progress)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        self._require_many()
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self._select, range(len(self)))

    # Statistics

    @count
    def n(self) -> PerFit:
        """The number of rows that were used. Missing rows and rows of weight 0 do not count."""
        return self._solution.n

    @status_code
    def status(self) -> PerFit:
        """`Status.OK`, or why fields are NaN. For many fits, an int8 array of such values."""
        return inference.status_of(self)

    # New values

    @overload
    def predict(self, x: Scalar) -> N: ...
    @overload
    def predict(self, x: Labelled) -> Labelled: ...
    @overload
    def predict(self, x: Values) -> Floats: ...
    @overload
    def predict(self, x: None = None) -> Any: ...
    @overload
    def predict(self, x: Any = None, *, data: object, unseen: Unseen = ...) -> Any: ...
    def predict(self, x: Any = None, *, data: Any = None, unseen: Unseen = "raise") -> Any:
        """Return the fitted value at x, which may be one value or an array of any shape.

        With `data`, a table, x is by default the column that was fitted, each row takes the fit of
        its own key, and the result is that library's Series. Every method takes `data` this way.

        A key or a categorical level that was not fitted is an error. With `unseen="nan"`, such a
        row's prediction is NaN instead.

        After a fit with `x=None`, x is by default each row's position.
        """
        return evaluate.predict(self, x, data, None, unseen)

    @overload
    def residuals(self, x: Scalar, y: Scalar) -> N: ...
    @overload
    def residuals(self, x: object, y: Labelled) -> Labelled: ...
    @overload
    def residuals(self, x: object, y: Values) -> Floats: ...
    @overload
    def residuals(self, *, y: object) -> Any: ...
    @overload
    def residuals(self, x: Any = None, y: Any = None, *, data: object) -> Any: ...
    def residuals(self, x: Any = None, y: Any = None, *, data: Any = None) -> Any:
        """Return y − predict(x). If y holds times, the residuals are in the unit `per`."""
        return evaluate.residuals(self, x, y, data)

    @overload
    def derivative(self, x: Scalar, order: int = ...) -> N: ...
    @overload
    def derivative(self, x: Labelled, order: int = ...) -> Labelled: ...
    @overload
    def derivative(self, x: Values, order: int = ...) -> Floats: ...
    @overload
    def derivative(self, x: None = None, order: int = ...) -> Any: ...
    @overload
    def derivative(self, x: Any = None, order: int = ..., *, data: object) -> Any: ...
    def derivative(self, x: Any = None, order: int = 1, *, data: Any = None) -> Any:
        """Return a derivative of a line, a polynomial or a built-in curve.

        It takes x as `predict` does. Times are counted in the unit `per`.
        """
        return evaluate.derivative(self, x, order, data)

    # Text and export

    def summary(self, level: float = 0.95) -> Report:
        """Return the equation and a table of its coefficients: text, or HTML in a notebook.

        A curve's equation is followed by the summary of its straightened line.
        """
        if not self._shape:
            return Report.of(*self._summary_blocks(level))
        self._refuse_level(level)
        return overview(
            f"{self._terms.y.label} on {self._predictors_text()}",
            self._notes(),
            self._errors_note(),
            self.status,
            self._layout,
            lambda index: self._select(index)._overview_row(),
        )

    def to_frame(self, library: str | None = None) -> Any:
        """Return a tidy table with a row for each fit, with its group's keys or its pandas index.

        It is in the library that the input came from, else pandas; or name "pandas", "polars"
        or "pyarrow".
        """
        return self._frame_of_fits(self._table_fields(), library)

    def to_xarray(self) -> Any:
        """Return a Dataset of the fields, with the input's dimensions, coordinates and `units`.

        Each variable has a `long_name`. The attribute `standard_errors` says which kind they are,
        and over dates `epoch` is the date at which the intercept lies. The Dataset of a model has
        the dimension `term`, with the coordinate `coef_units` if any are known. That of a curve
        has a, b, n, R² and the status. The fits of a Dask-backed cube stay in Dask.
        """
        from .._present.datasets import fits_to_xarray

        fields = self._exported_fields()
        return fits_to_xarray(fields, self._layout, self._terms, *self._dataset_notes())

    def _frame_of_fits(self, fields: dict[str, PerFit], library: str | None) -> Any:
        from .._present.export import fits_to_frame

        return fits_to_frame(fields, self.status, self._layout, library or self._terms.library)

    def _shown_in_repr(self) -> Self:
        """Return the fits that the repr of many shows: a few at each end of each dimension."""
        ends = [np.r_[:2, -2:0] if size > 6 else np.arange(size) for size in self._shape]
        return self._map(lambda fits: fits.viewed(lambda column: column[np.ix_(*ends)]))

    def _refuse_level(self, level: float) -> None:
        """Raise if a level was chosen for a table of many fits, whose columns are fixed."""
        if level != self._level:
            raise ValueError("level is for the intervals of a single fit; for many, call conf_int")

    # Hooks

    @property
    def _level(self) -> float:
        """The default confidence level."""
        return 0.95

    def _table_fields(self) -> dict[str, PerFit]:
        """Return the fields of `to_frame`, without the status."""
        raise NotImplementedError

    def _exported_fields(self) -> dict[str, PerFit]:
        """Return the fields of `to_xarray`, which stay in Dask if the fits are lazy."""
        raise NotImplementedError

    def _exported_field(self, name: str) -> PerFit:
        """Return one of those fields, without computing the others."""
        return getattr(self, name)

    def _dataset_notes(self) -> tuple[str, bool]:
        """Return words for the kind of standard errors, and whether there are fixed effects."""
        raise NotImplementedError

    def _notes(self, rename: Callable[[str], str] = str) -> list[str]:
        """Return a summary's sentences about the units and the method.

        `rename` gives the text to show for a column's name.
        """
        raise NotImplementedError

    def _errors_note(self) -> str:
        """Return a summary's sentence about the standard errors."""
        raise NotImplementedError

    def _summary_blocks(self, level: float) -> list[str | TextTable]:
        """Return the paragraphs and tables of the summary of a single fit."""
        raise NotImplementedError

    def _predictors_text(self) -> str:
        """Return what follows "y on" in the heading of the summary of many fits."""
        return self._terms.x.label

    def _overview_row(self) -> list[tuple[str, object]]:
        """Return the named cells of a single fit's row in the summary of many."""
        raise NotImplementedError
