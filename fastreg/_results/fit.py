"""The public members that least-squares lines, models and curves share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypedDict, Unpack, overload

import numpy as np

from .._base.errors import Status
from .._core import Field
from .._data.column import Booleans
from .._engine.solutions.fit_array import PerFit, as_field
from .._model.variables import Floats
from .._present.report import (
    describe_errors,
    errors_note,
    method_notes,
)
from . import inference
from .base import RowArguments, field
from .distributions import chi_squared_tail
from .estimate import Estimate
from .hints import (
    Labelled,
    N,
    OneOrMany,
    Scalar,
    Values,
    number,
    optional_count,
    optional_number,
)
from .prediction import evaluate
from .tuples import Calibration, Coefficient, Influence, Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The fields that follow `n` in tables and dictionaries, by the type of covariance.
_FIELDS_OF_COV = {
    "HAC": ["lags"],
    "AR1": ["n_effective", "autocorrelation"],
    "cluster": ["n_clusters"],
    "sigma": ["chi_squared", "chi_squared_p_value"],
}


class WeightKeywords(TypedDict, total=False):
    weights: object
    sigma: object


class _CalibrateKeywords(WeightKeywords, total=False):
    within: object


class Fit(Estimate[N]):
    """A least-squares fit, which has standard errors, bands and diagnostics."""

    __slots__ = ()

    _FIELDS: ClassVar[Sequence[str]]  # the number fields that are exported
    _TERM_FIELDS: ClassVar[Sequence[str]] = ()  # the fields with an entry for each coefficient

    @classmethod
    def _with_only(cls, whole: Self, only: Sequence[str]) -> Any:
        """Open a saved result of a call with `only=`. Pickles depend on this method's name."""
        from .restricted import restricted

        return restricted(whole, only)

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

    @number
    def n_effective(self) -> PerFit:
        """The effective sample size, which is usually n.

        With decay weights d it is (Σd)² / Σd². With "AR1" errors it is n (1 − r) / (1 + r), where r
        is the `autocorrelation`.
        """
        return (
            inference.count_of(self, "AR1") if self._cov == "AR1" else inference.effective_n(self)
        )

    r_squared = field(
        Field.R_SQUARED,
        """The share of `syy` that the fit explains; uncentred without an intercept.

        With `absorb`, both are within the keys. For a curve, it is that of the straightened line.
        """,
    )

    @property
    def cov(self) -> str:
        """The kind of standard errors, which is the name given to `cov=`, "cluster" or "sigma"."""
        return self._cov

    @optional_count
    def lags(self) -> PerFit:
        """The number of lags of "HAC" errors, in rows or in times of `on`; None for other kinds."""
        return inference.count_of(self, "HAC")

    @optional_number
    @np.errstate(all="ignore")
    def autocorrelation(self) -> PerFit:
        """The residuals' lag-1 autocorrelation that "AR1" errors use; None for other kinds.

        A negative autocorrelation counts as 0.
        """
        if self._cov != "AR1":
            return None
        return as_field(np.divide(self.n - self.n_effective, self.n + self.n_effective))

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
        return self._fields(*self._TERM_FIELDS, *self._FIELDS, "status")

    def _notes(self, rename: Callable[[str], str] = str) -> list[str]:
        terms, has_intercept = self._terms, self._solution.has_intercept
        return terms.unit_notes(rename) + method_notes(terms.weighted, has_intercept, self._decays)

    def _errors_note(self) -> str:
        counts = self.lags if self._cov == "HAC" else self.n_clusters
        status = Status.OK if self._shape else inference.status_of(self)
        return errors_note(self._cov, self._cluster_label, counts, status)

    def _dataset_notes(self) -> tuple[str, bool]:
        is_within = not self._is_lazy and bool(self._fixed_effects)
        return describe_errors(self._cov, self._cluster_label), is_within

    def _legend_statistics(self) -> tuple[float, tuple[float, float] | None]:
        has_sigma = self._cov == "sigma"
        known = (self._get(Field.SSE), inference.residual_df(self)) if has_sigma else None
        return self._get(Field.R_SQUARED), known

    def _table_fields(self) -> dict[str, PerFit]:
        return self._fields(*self._FIELDS)

    # Hooks

    def _coefficient_named(self, name: str) -> Coefficient:
        return inference.coefficient_named(self, name)
