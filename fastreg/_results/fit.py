"""The public members that lines, models and curves share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from .._base.errors import Status
from .._core import Field
from .._data.column import Booleans
from .._data.objects import narrowest_array
from .._engine.solutions.fit_array import PerFit, as_field
from .._model.layout import read_only
from .._model.variables import Floats
from .._present.report import (
    Report,
    TextTable,
    describe_errors,
    errors_note,
    fixed_effects_note,
    method_notes,
    overview,
)
from . import inference
from .base import Result, RowArguments, field
from .distributions import chi_squared_tail
from .hints import (
    Labelled,
    N,
    OneOrMany,
    Scalar,
    Values,
    count,
    number,
    optional_count,
    optional_number,
    status_code,
)
from .prediction import evaluate
from .tuples import Calibration, Coefficient, Influence, Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The fields that follow `n` in tables and dictionaries, by the type of covariance.
_FIELDS_OF_COV = {
    "HAC": ["lags"],
    "cluster": ["n_clusters"],
    "sigma": ["chi_squared", "chi_squared_p_value"],
}


class WeightKeywords(TypedDict, total=False):
    weights: object
    sigma: object


class _CalibrateKeywords(WeightKeywords, total=False):
    within: object


class Fit(Result[N]):
    """A result that was fitted to rows, and so has standard errors, diagnostics and a summary."""

    __slots__ = ()

    _FIELDS: ClassVar[Sequence[str]]  # the number fields that are exported
    _TERM_FIELDS: ClassVar[Sequence[str]] = ()  # the fields with an entry for each coefficient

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

    @classmethod
    def _with_only(cls, whole: Self, only: Sequence[str]) -> Any:
        """Open a saved result of a call with `only=`. Pickles depend on this method's name."""
        from .restricted import restricted

        return restricted(whole, only)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        self._require_many()
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self._select, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        """Return a coefficient by name, or some of many fits as NumPy indexes an array.

        The coefficients of a curve are those of its straightened line.
        """
        if not isinstance(index, str):
            return self._select(index)
        try:
            return self._coefficient_named(index)
        except KeyError:
            if self._layout.keys is None and self._layout.column_names is None:
                raise
        raise TypeError(f"fits are indexed by position; for a group, use for_key({index!r})")

    # Statistics

    @count
    def n(self) -> PerFit:
        """The number of rows that were used. Missing rows and rows of weight 0 do not count."""
        return self._solution.n

    @number
    def n_effective(self) -> PerFit:
        """The effective sample size. It is n or, with decay weights d, (Σd)² / Σd²."""
        return inference.effective_n(self)

    r_squared = field(
        Field.R_SQUARED,
        """The share of `syy` that the fit explains; uncentred without an intercept.

        With `absorb`, both are within the keys. For a curve, it is that of the straightened line.
        """,
    )

    @status_code
    def status(self) -> PerFit:
        """`Status.OK`, or why fields are NaN. For many fits, an int8 array of such values."""
        return inference.status_of(self)

    @property
    def cov(self) -> str:
        """The kind of standard errors, which is the name given to `cov=`, "cluster" or "sigma"."""
        return self._cov

    @optional_count
    def lags(self) -> PerFit:
        """The number of lags of "HAC" errors; None for other kinds."""
        return inference.count_of(self, "HAC")

    @optional_count
    def n_clusters(self) -> PerFit:
        """The number of clusters that have a used row, or None if the errors are not clustered.

        With two-way clustering, it is the smaller of the two numbers.
        """
        return inference.count_of(self, "cluster")

    @optional_number
    def chi_squared(self) -> PerFit:
        """The statistic χ² = Σ(residual / sigma)². It is None without `sigma`."""
        return self._get(Field.SSE) if self._cov == "sigma" else None

    @optional_number
    def chi_squared_p_value(self) -> PerFit:
        """The chance of so large a χ² if the model and `sigma` are right."""
        if self._cov != "sigma":
            return None
        return as_field(chi_squared_tail(self.chi_squared, inference.residual_df(self)))

    # New values

    @overload
    def predict(self, x: Scalar) -> N: ...
    @overload
    def predict(self, x: Labelled) -> Labelled: ...
    @overload
    def predict(self, x: Values) -> Floats: ...
    @overload
    def predict(self, x: Any = None, *, data: object) -> Any: ...
    def predict(self, x: Any = None, *, data: Any = None) -> Any:
        """Return the fitted value at x, which may be one value or an array of any shape.

        With `data`, a table, x is by default the column that was fitted, each row takes the fit of
        its own key, and the result is that library's Series. Every method takes `data` this way.
        """
        return evaluate.predict(self, x, data)

    @overload
    def residuals(self, x: Scalar, y: Scalar) -> N: ...
    @overload
    def residuals(self, x: object, y: Labelled) -> Labelled: ...
    @overload
    def residuals(self, x: object, y: Values) -> Floats: ...
    @overload
    def residuals(self, x: Any = None, y: Any = None, *, data: object) -> Any: ...
    def residuals(self, x: Any = None, y: Any = None, *, data: Any = None) -> Any:
        """Return y − predict(x). If y holds times, the residuals are in the unit `per`."""
        return evaluate.residuals(self, x, y, data)

    @overload
    def confidence_band(self, x: Scalar, level: float = ...) -> Interval[N]: ...
    @overload
    def confidence_band(self, x: Labelled, level: float = ...) -> Interval[Labelled]: ...
    @overload
    def confidence_band(self, x: Values, level: float = ...) -> Interval[Floats]: ...
    @overload
    def confidence_band(
        self, x: Any = ..., level: float = ..., *, data: object
    ) -> Interval[Any]: ...
    def confidence_band(self, x: Any = None, level: float = 0.95, *, data: Any = None) -> Any:
        """Return the interval in which the true line or curve lies at each x."""
        return evaluate.confidence_band(self, x, level, data)

    @overload
    def prediction_band(
        self, x: Scalar, level: float = ..., **keywords: Unpack[WeightKeywords]
    ) -> Interval[N]: ...
    @overload
    def prediction_band(
        self, x: Labelled, level: float = ..., **keywords: Unpack[WeightKeywords]
    ) -> Interval[Labelled]: ...
    @overload
    def prediction_band(
        self, x: Values, level: float = ..., **keywords: Unpack[WeightKeywords]
    ) -> Interval[Floats]: ...
    @overload
    def prediction_band(
        self, x: Any = ..., level: float = ..., *, data: object, **keywords: Unpack[WeightKeywords]
    ) -> Interval[Any]: ...
    def prediction_band(
        self,
        x: Any = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        data: Any = None,
    ) -> Any:
        """Return the interval in which a new observation at x will fall.

        A weighted fit needs its `weights` or `sigma`, unless the fit's own were a function of x,
        one sigma, or a column that `data` has too.
        """
        return evaluate.prediction_band(self, x, level, weights, sigma, data)

    @overload
    def calibrate(
        self, y: Scalar, level: float = ..., **keywords: Unpack[_CalibrateKeywords]
    ) -> Calibration[N]: ...
    @overload
    def calibrate(
        self, y: Labelled, level: float = ..., **keywords: Unpack[_CalibrateKeywords]
    ) -> Calibration[Labelled]: ...
    @overload
    def calibrate(
        self, y: Values, level: float = ..., **keywords: Unpack[_CalibrateKeywords]
    ) -> Calibration[Floats]: ...
    @overload
    def calibrate(
        self,
        y: Any = ...,
        level: float = ...,
        *,
        data: object,
        **keywords: Unpack[_CalibrateKeywords],
    ) -> Calibration[Any]: ...
    def calibrate(
        self,
        y: Any = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        within: Any = None,
        data: Any = None,
    ) -> Any:
        """Return the x at which a new y was observed, with its interval.

        The interval holds every x whose prediction band contains y.

        Parameters
        ----------
        weights, sigma : float, array-like or function of x, optional
            Of the new observations. A weighted fit needs one, unless its own was a function. The
            mean of m replicates has m times the weight of one: `weights=m` in an unweighted fit,
            and otherwise as in `weights=lambda x: m / x**2`. A fit that had `sigma` takes only
            `sigma`, which for such a mean is that of one replicate divided by √m.
        within : (low, high), optional
            Where to look for x on a curve or a polynomial. By default that is the range of the
            fit, and then beyond it for as long as the curve is monotonic. Many fits keep no range,
            and so need it.

        Raises
        ------
        FitError
            If a curve or a polynomial reaches one y nowhere in that search, or more than once. In
            an array such a y gets NaN, with a RuntimeWarning.
        """
        return evaluate.calibrate(self, y, level, weights, sigma, within, data)

    @overload
    def extrapolates(self: OneOrMany[float], x: Scalar) -> bool: ...
    @overload
    def extrapolates(self, x: Labelled) -> Labelled: ...
    @overload
    def extrapolates(self, x: Values) -> Booleans: ...
    @overload
    def extrapolates(self, x: Any = ..., *, data: object) -> Any: ...
    def extrapolates(self, x: Any = None, *, data: Any = None) -> Any:
        """Return True where x lies outside the range of the rows that were fitted."""
        return evaluate.extrapolates(self, x, data)

    # Diagnostics

    def influence(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
    ) -> Influence:
        """Return each fitted row's leverage, scaled residuals and Cook's distance.

        Pass the `data` that was fitted, or else any `weights`, `sigma` or keys to `absorb` that the
        fit had. The measures use `residual_std`, or `sigma`, whatever `cov` was. A row whose
        leverage is 1 has NaN for the others.
        """
        from . import diagnostics

        return diagnostics.influence(self, RowArguments(x, y, weights, sigma, absorb, data))

    def durbin_watson(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
    ) -> N:
        """Return the Durbin–Watson statistic, which measures the residuals' autocorrelation.

        It is about 2 (1 − ρ), where ρ is the correlation of each residual with the one before. Pass
        the fitted rows in their order. Those that were left out of the fit are skipped.
        """
        from . import diagnostics

        rows = RowArguments(x, y, weights, sigma, absorb, data)
        statistic: N = diagnostics.durbin_watson(self, rows)
        return statistic

    # Plots

    def plot(
        self,
        x: Any = None,
        y: Any = None,
        *,
        data: Any = None,
        ax: Axes | None = None,
        band: Literal["confidence", "prediction"] | None = "confidence",
        level: float = 0.95,
        color: Any = None,
        label: str | None = None,
        digits: int = 3,
        weights: Any = None,
        sigma: Any = None,
        x_on_y: bool = False,
        xlim: Any = None,
        by: Any = None,
        on: Any = None,
        terms: str | list[str] | None = None,
        residuals: bool = False,
        marker: Any = None,
        linestyle: Any = None,
        scatter_kws: Mapping[str, Any] | None = None,
        line_kws: Mapping[str, Any] | None = None,
    ) -> Axes:
        """Draw the points, the fit, its band and its equation, and return the axes.

        Up to ten groups or series are drawn together. For windows, the coefficients are drawn over
        time instead. This needs Matplotlib.

        Parameters
        ----------
        x, y : array-like or str, optional
            The points, as `residuals` takes them. Without them or `data`, a single fit is drawn
            alone. Windows need neither.
        data : table, optional
            The table that was fitted, in place of x and y.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, new ones are made.
        band : {"confidence", "prediction", None}
            The band to shade.
        level : float
            The confidence level of the band.
        color : colour or list of colours, optional
            One colour, or one for each fit. By default, each takes the next in the cycle of `ax`.
        label : str, optional
            Text to put before the equation in the legend.
        digits : int
            The number of significant digits in the equation. The slope gets more if it needs them
            to reach its standard error.
        weights, sigma : array-like, str, float or function of x, optional
            An array or a column's name describes the points: `sigma` draws their error bars, and
            those of weight 0 are drawn as crosses. Neither is needed if the fit's own were a
            function, one sigma, or a column of `data`. One number or a function describes a new
            point, for the prediction band of a weighted fit.
        x_on_y : bool
            Whether to add the regression line of x on y.
        xlim : (left, right), optional
            The span to draw over. The fit is dashed where it extrapolates.
        by, on : array-like or str, optional
            Each row's key, and for windows its time, where `data` does not give them.
        terms : str or list of str, optional
            The coefficients to draw for windows. By default these are all but the intercept.
        residuals : bool
            Whether to join each point to the fit with a vertical segment.
        marker, linestyle : Matplotlib style or list of styles, optional
            The shape of the points and the dashes of the line. A list has one for each fit.
        scatter_kws, line_kws : dictionary, optional
            More keywords for Matplotlib's `scatter`, for the points, and `plot`, for the line.
        """
        from .plotting.fits import plot

        given = RowArguments(x, y, weights, sigma, None, data)
        look = {"band": band, "level": level, "color": color, "label": label, "digits": digits}
        look |= {"xlim": xlim, "residuals": residuals, "marker": marker, "linestyle": linestyle}
        look |= {"scatter_kws": scatter_kws, "line_kws": line_kws}
        return plot(self, given, ax, x_on_y, by, on, terms, **look)

    def plot_residuals(
        self,
        x: Any = None,
        y: Any = None,
        *,
        ax: Axes | None = None,
        weights: Any = None,
        sigma: Any = None,
        data: Any = None,
        color: Any = None,
        label: str | None = None,
        marker: Any = None,
        scatter_kws: Mapping[str, Any] | None = None,
    ) -> Axes:
        """Draw the residuals against x, and return the axes. The keywords are those of `plot`.

        The residuals of a weighted fit are standardised, as in `influence`, with the weights from
        `data`, from the fit's own function, or given as `weights` or `sigma`. With none of those,
        plain residuals are drawn.
        """
        from .plotting.residuals import plot_residuals

        given = RowArguments(x, y, weights, sigma, None, data)
        return plot_residuals(self, given, ax, color, label, marker, scatter_kws)

    def plot_diagnostics(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
        axes: Any = None,
        max_labels: int = 3,
        color: Any = None,
        marker: Any = None,
        scatter_kws: Mapping[str, Any] | None = None,
    ) -> Any:
        """Draw the residuals, their normal quantiles, their scale and their leverage.

        Pass the rows as to `influence`. It draws on four Matplotlib `axes`, or on new ones, and
        returns them as a 2 × 2 array. Up to `max_labels` influential rows are labelled with their
        pandas index or their position. Those are the rows of leverage 1, and then those with the
        greatest Cook's distances over 4 / n. The other keywords are those of `plot`.
        """
        from .plotting.residuals import plot_diagnostics

        given = RowArguments(x, y, weights, sigma, absorb, data)
        return plot_diagnostics(self, given, axes, max_labels, color, marker, scatter_kws)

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
        return self._frame_of_fits(self._fields(*self._FIELDS), library)

    def to_xarray(self) -> Any:
        """Return a Dataset of the fields, with the input's dimensions, coordinates and `units`.

        Each variable has a `long_name`. The attribute `standard_errors` says which kind they are,
        and over dates `epoch` is the date at which the intercept lies. The Dataset of a model has
        the dimension `term`, with the coordinate `coef_units` if any are known. That of a curve
        has a, b, n, R² and the status. The fits of a Dask-backed cube stay in Dask.
        """
        from .._present.datasets import fits_to_xarray

        errors = describe_errors(self._cov, self._cluster_label)
        fields, is_within = self._exported_fields(), not self._is_lazy and bool(self._fixed_effects)
        return fits_to_xarray(fields, self._layout, self._terms, errors, is_within)

    def _frame_of_fits(self, fields: dict[str, PerFit], library: str | None) -> Any:
        from .._present.export import fits_to_frame

        return fits_to_frame(fields, self.status, self._layout, library or self._terms.library)

    def _fields(self, *names: str) -> dict[str, PerFit]:
        """Return the named fields. Any fields of the decay or the covariance type follow `n`."""
        expanded = []
        for name in names:
            expanded.append(name)
            if name == "n":
                if self._decays:
                    expanded.append("n_effective")
                expanded += _FIELDS_OF_COV.get(self._cov, [])
        return {name: getattr(self, name) for name in expanded}

    def _exported_fields(self) -> dict[str, PerFit]:
        """Return the fields of `to_xarray`, which stay in Dask if the fits are lazy."""
        return self._fields(*self._TERM_FIELDS, *self._FIELDS, "status")

    def _notes(self, rename: Callable[[str], str] = str) -> list[str]:
        """Return a summary's sentences about the units and the method.

        `rename` gives the text to show for a column's name.
        """
        terms, has_intercept = self._terms, self._solution.has_intercept
        notes = terms.unit_notes(rename) + method_notes(terms.weighted, has_intercept, self._decays)
        if effects := self._fixed_effects:
            name = rename(effects.layout.key_columns[0][0])
            counts = effects.is_kept.sum(), (effects.counts == 1).sum()
            notes.append(fixed_effects_note(name, *map(int, counts)))
        return notes

    def _errors_note(self) -> str:
        """Return a summary's sentence about the standard errors."""
        counts = self.lags if self._cov == "HAC" else self.n_clusters
        status = Status.OK if self._shape else inference.status_of(self)
        return errors_note(self._cov, self._cluster_label, counts, status)

    def _shown_in_repr(self) -> Self:
        """Return the fits that the repr of many shows: a few at each end of each dimension."""
        ends = [np.r_[:2, -2:0] if size > 6 else np.arange(size) for size in self._shape]
        return self._map(lambda fits: fits.viewed(lambda column: column[np.ix_(*ends)]))

    @staticmethod
    def _refuse_level(level: float) -> None:
        """Raise if a level was chosen for a table of many fits, which has no intervals."""
        if level != 0.95:
            raise ValueError("level is for the intervals of a single fit; for many, call conf_int")

    # Hooks

    def _coefficient_named(self, name: str) -> Coefficient:
        return inference.coefficient_named(self, name)

    def _summary_blocks(self, level: float) -> list[str | TextTable]:
        """Return the paragraphs and tables of the summary of a single fit."""
        raise NotImplementedError

    def _predictors_text(self) -> str:
        """Return what follows "y on" in the heading of the summary of many fits."""
        return self._terms.x.label

    def _overview_row(self) -> list[tuple[str, object]]:
        """Return the named cells of a single fit's row in the summary of many."""
        raise NotImplementedError
