"""`ModelFit`: the result of a multiple or polynomial regression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from .._data.column import Column
from .._data.labels import format_names
from .._engine.fixed_effects import FixedEffects
from .._engine.solutions.fit_array import PerFit, as_field
from .._engine.solutions.model_array import ModelArray
from .._model.layout import read_only
from .._model.terms import Terms
from .._model.variables import UNKNOWN_RANGE, Floats, ValueRange, scalar_or_array
from .._present.report import (
    CoefficientRow,
    format_array_ends,
    format_equation,
    format_estimate,
    format_number,
)
from .base import RowArguments
from .distributions import f_tail, t_multiplier, two_sided_p
from .fit import WeightKeywords
from .hints import Labelled, N, Scalar, Values, number
from .inference import assumed_scatter, interval_around, null_value, wald_statistic, wald_test
from .linear_fit import LinearFit
from .prediction import evaluate
from .prediction.models import ModelPoints, predictor_with_effects
from .saved.format import FORMAT, upgrade_state
from .tuples import Coefficient, Interval, ModelIntervals, WaldTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS_SHOWN = 6

OneRow = Scalar | Mapping[Any, Scalar | str]


class _BandKeywords(WeightKeywords, total=False):
    absorb: object


class ModelFit(LinearFit[N]):
    """What `fit_multiple` and `fit_polynomial` return: a model, or an array of them.

    It is immutable and picklable. New values `X` are rows of predictors, one such row, or named
    columns. For a polynomial or a single predictor they are values of x, in any shape. After
    `absorb`, they need their keys: as a column of that name, or as `absorb=` again.

    For many fits, each field has their `shape` and then any dimensions of its own.
    """

    __module__ = "fastreg"
    __slots__ = ()

    if TYPE_CHECKING:  # `get_type_hints` would look for this type in `fastreg`.
        _solution: ModelArray
    _points_type = ModelPoints
    _TERM_FIELDS = "coef", "coef_stderr", "t_statistics", "p_values"
    _FIELDS = (
        *("n", "intercept", "intercept_stderr", "r_squared", "adj_r_squared", "residual_std"),
        *("f_statistic", "p_value", "y_mean", "syy", "sse"),
    )

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: str) -> Coefficient[N]: ...
        @overload
        def __getitem__(self, index: slice) -> ModelFit[Floats]: ...
        @overload
        def __getitem__(self, index: object) -> ModelFit[Any]: ...
        def __getitem__(self, index: Any) -> Any: ...

    # Coefficients

    @property
    def names(self) -> list[str]:
        """The names of the predictors, in the order of `coef`."""
        return self._terms.names

    @property
    def coef(self) -> Floats:
        """The coefficients, without the intercept. A polynomial's run x¹, x², …"""
        return self._solution.estimates[..., 1:]

    @property
    def coef_stderr(self) -> Floats:
        """The standard errors of `coef`."""
        return self._all_errors()[..., 1:]

    @property
    def t_statistics(self) -> Floats:
        """The t statistic of each coefficient, which is coef / coef_stderr."""
        return self._all_t()[..., 1:]

    @property
    def p_values(self) -> Floats:
        """The two-sided p-values for the hypothesis that each coefficient is 0."""

        def compute() -> PerFit:
            df = self.df_inference
            df = df[..., None] if np.ndim(df) else df
            return two_sided_p(self.t_statistics, df, self._solution.workers)

        values: Floats = self._solution.cached("p_values", compute)
        return values

    @property
    def absorbed_keys(self) -> NDArray[Any] | None:
        """The keys that have a fixed effect, sorted as groups are. It is None without `absorb`."""
        effects = self._fixed_effects
        return read_only(np.asarray(effects.layout.keys)[effects.is_kept]) if effects else None

    @property
    def intercepts(self) -> Floats | None:
        """The fixed effect of each of `absorbed_keys`. Their weighted mean is `intercept`."""
        if not (effects := self._fixed_effects):
            return None
        keys = np.flatnonzero(effects.is_kept)
        origin = [Column("origin", np.zeros(()))] * len(self.names)
        hi, lo = predictor_with_effects(self._solution, effects, keys).halves(origin)
        return read_only((hi + lo) / self._terms.y_ticks)

    # Inference

    @property
    @np.errstate(all="ignore")
    def vif(self) -> Floats:
        """The variance inflation factor of each coefficient, in the shape of `coef`.

        It is the factor by which that predictor's correlation with the others multiplies the
        coefficient's variance.
        """
        rows = self._solution.get("loadings")[..., 1:, 1:]
        rows = rows / abs(rows).max(axis=-1, keepdims=True)
        is_valid = np.isfinite(rows).all(axis=(-1, -2))[..., None]
        inverse = np.linalg.inv(np.where(is_valid[..., None], rows, np.eye(len(self.names))))
        factors = np.square(rows).sum(axis=-1) * np.square(inverse).sum(axis=-2)
        return read_only(np.where(is_valid, factors, np.nan))

    @property
    def covariance(self) -> Floats:
        """The p × p covariance matrix of `coef`. `full_covariance` includes the intercept."""
        return self.full_covariance[..., 1:, 1:]

    @number
    @np.errstate(all="ignore")
    def f_statistic(self) -> PerFit:
        """The overall F statistic, for the hypothesis that all of `coef` are 0.

        With robust errors it is Wald's. With clustered errors it is NaN unless there are more
        clusters than coefficients to test.
        """
        models, meat = self._solution, self._meat
        scatter = models.get("assumed_scatter")
        if meat is None:
            return as_field(models.get("explained") / models.form.predictors / np.square(scatter))

        def wald() -> Floats:
            loadings = models.get("slope_loadings") * scatter[..., None, None]
            return wald_statistic(models.get("slopes"), loadings, meat)

        return as_field(models.cached("f", wald))

    @number
    def p_value(self) -> PerFit:
        """The p-value of the overall F test. For that of each coefficient, see `p_values`."""
        return as_field(f_tail(self.f_statistic, self._solution.form.predictors, self.df_inference))

    def test(self, values: Mapping[str, Any]) -> WaldTest[N]:
        """Test whether the named coefficients all have these values, by the chosen errors.

        The names are those of `names`, or "intercept". That of a categorical predictor, or a
        formula's term, stands for each of its coefficients.
        """
        if not isinstance(values, Mapping) or not values:
            raise TypeError(f"test takes a dictionary such as {{{self.names[0]!r}: 0}}")
        known = {"intercept": [0]} if self.has_intercept else {}
        known |= self._terms.indexes_by_name()
        nulls: dict[int, Floats] = {}
        for name, value in values.items():
            if str(name) not in known:
                raise ValueError(
                    f"there is no coefficient {name!r}; there are {format_names(known, name)}"
                )
            null = null_value(value, f"the value of {name!r}", self._shape)
            nulls |= dict.fromkeys(known[str(name)], null)
        tested = sorted(nulls)
        differences = [self._solution.estimates[..., k] - nulls[k] for k in tested]
        first_error = self._all_errors()[..., tested[0]]
        return wald_test(self, differences, first_error, lambda: self._loadings()[..., tested, :])

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> ModelIntervals[N]:
        """Return intervals for `coef` (as two arrays) and for the intercept."""
        t = np.asarray(t_multiplier(level, self.df_inference))
        return ModelIntervals(
            interval_around(self, self.coef, self.coef_stderr, t[..., None]),
            interval_around(self, self.intercept, self.intercept_stderr, t),
        )

    # These differ from a line's methods in their signatures: they take `X` and `absorb`.

    @overload
    def predict(self, X: OneRow, *, absorb: object = ...) -> N: ...
    @overload
    def predict(self, X: Labelled, *, absorb: object = ...) -> Labelled: ...
    @overload
    def predict(self, X: Values, *, absorb: object = ...) -> Floats: ...
    @overload
    def predict(self, X: None = None) -> Any: ...
    @overload
    def predict(self, X: Any = ..., *, absorb: object = ..., data: object) -> Any: ...
    def predict(self, X: Any = None, *, absorb: Any = None, data: Any = None) -> Any:
        """Return the fitted value at X, or at the rows of `data`; see `LineFit.predict`."""
        return evaluate.predict(self, X, data, absorb)

    @overload
    def residuals(self, X: object, y: Scalar, *, absorb: object = ...) -> N: ...
    @overload
    def residuals(self, X: object, y: Labelled, *, absorb: object = ...) -> Labelled: ...
    @overload
    def residuals(self, X: object, y: Values, *, absorb: object = ...) -> Floats: ...
    @overload
    def residuals(self, *, y: object) -> Any: ...
    @overload
    def residuals(
        self, X: Any = ..., y: Any = ..., *, absorb: object = ..., data: object
    ) -> Any: ...
    def residuals(
        self, X: Any = None, y: Any = None, *, absorb: Any = None, data: Any = None
    ) -> Any:
        """Return y − predict(X). If y holds times, the residuals are in the unit `per`."""
        return evaluate.residuals(self, X, y, data, absorb)

    @overload
    def confidence_band(
        self, X: OneRow, level: float = ..., *, absorb: object = ...
    ) -> Interval[N]: ...
    @overload
    def confidence_band(
        self, X: Labelled, level: float = ..., *, absorb: object = ...
    ) -> Interval[Labelled]: ...
    @overload
    def confidence_band(
        self, X: Values, level: float = ..., *, absorb: object = ...
    ) -> Interval[Floats]: ...
    @overload
    def confidence_band(
        self, X: Any = ..., level: float = ..., *, absorb: object = ..., data: object
    ) -> Interval[Any]: ...
    def confidence_band(
        self, X: Any = None, level: float = 0.95, *, absorb: Any = None, data: Any = None
    ) -> Any:
        """Return the interval in which the true model lies at X."""
        return evaluate.confidence_band(self, X, level, data, absorb)

    @overload
    def prediction_band(
        self, X: OneRow, level: float = ..., **keywords: Unpack[_BandKeywords]
    ) -> Interval[N]: ...
    @overload
    def prediction_band(
        self, X: Labelled, level: float = ..., **keywords: Unpack[_BandKeywords]
    ) -> Interval[Labelled]: ...
    @overload
    def prediction_band(
        self, X: Values, level: float = ..., **keywords: Unpack[_BandKeywords]
    ) -> Interval[Floats]: ...
    @overload
    def prediction_band(
        self, X: Any = ..., level: float = ..., *, data: object, **keywords: Unpack[_BandKeywords]
    ) -> Interval[Any]: ...
    def prediction_band(
        self,
        X: Any = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
    ) -> Any:
        """Return the interval for a new observation at X; see `LineFit.prediction_band`."""
        return evaluate.prediction_band(self, X, level, weights, sigma, data, absorb)

    def extrapolates(self, X: Any = None, *, data: Any = None) -> Any:
        """Return True where some predictor lies outside its own range in the fitted rows."""
        return evaluate.extrapolates(self, X, data)

    def plot_residuals(
        self,
        X: Any = None,
        y: Any = None,
        *,
        ax: Axes | None = None,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
        color: Any = None,
        label: str | None = None,
        marker: Any = None,
        scatter_kws: Mapping[str, Any] | None = None,
    ) -> Axes:
        """Draw the residuals against the one x, or else against the fitted values.

        See `LineFit.plot_residuals`.
        """
        from .plotting.residuals import plot_residuals

        given = RowArguments(X, y, weights, sigma, absorb, data)
        return plot_residuals(self, given, ax, color, label, marker, scatter_kws)

    def to_frame(self, library: str | None = None, level: float = 0.95) -> Any:
        """Return a table with a row for each coefficient or, for many fits, a row for each fit.

        For many fits, each predictor has the columns `coef_<name>`, `stderr_<name>`,
        `t_statistic_<name>` and `p_value_<name>`. The column `p_value` is that of the F test.
        `library` is as in `LineFit.to_frame`, and `level` is for the intervals of a single fit.
        """
        from .._present.export import frame_of

        if not self._shape:
            columns = self._coefficient_columns(level)
            return frame_of(columns, library or self._terms.library).to_native()
        self._refuse_level(level)

        def by_predictor(**arrays: Floats) -> dict[str, PerFit]:
            return {
                f"{prefix}_{name}": array[..., j]
                for j, name in enumerate(self.names)
                for prefix, array in arrays.items()
            }

        fields = {
            **self._fields(*self._FIELDS[:3]),  # as far as the intercept's standard error
            **by_predictor(coef=self.coef, stderr=self.coef_stderr),
            **self._fields(*self._FIELDS[3:], "intercept_t_statistic", "intercept_p_value"),
            **by_predictor(t_statistic=self.t_statistics, p_value=self.p_values),
        }
        return self._frame_of_fits(fields, library)

    # The numbers behind those. K counts the intercept, which comes first, and the coefficients.

    @property
    def _coefficient_count(self) -> int:
        return self._solution.coefficient_count

    def _all_errors(self) -> Floats:
        errors: Floats = self._solution.get("errors")
        inflation = self._inflation
        return errors if inflation is None else read_only(errors * inflation)

    @np.errstate(all="ignore")
    def _all_t(self) -> Floats:
        """Return the t statistics: shape (..., K)."""
        t: Floats = self._solution.get("t")
        inflation = self._inflation
        return t if inflation is None else read_only(t / inflation)

    def _loadings(self) -> Floats:
        scatter = np.asarray(assumed_scatter(self))
        loadings: Floats = self._solution.get("loadings") * scatter[..., None, None]
        return loadings

    def _intercept_error(self) -> PerFit:
        return scalar_or_array(self._all_errors()[..., 0])

    def _estimate(self, index: int) -> tuple[PerFit, PerFit, PerFit]:
        estimates, errors, t = self._solution.estimates, self._all_errors(), self._all_t()
        return estimates[..., index], errors[..., index], t[..., index]

    def _f_test(self) -> tuple[PerFit, PerFit]:
        return self.f_statistic, self.p_value

    def _x_ranges(self) -> Sequence[ValueRange]:
        if not self._solution.form.keeps_ranges:
            return [UNKNOWN_RANGE] * len(self._terms.xs)
        ranges = self._solution.get("ranges").reshape(-1, 2, 2)
        if not self._terms.degree:  # these are rounded to float64, as format 1 saved them
            ranges = ranges * [1, 0]
        return list(ranges.tolist())

    # Text

    @np.errstate(all="ignore")
    def _coefficient_columns(self, level: float) -> dict[str, Any]:
        """Return the columns of a single fit's table of coefficients."""
        estimates, errors, t = self._solution.estimates, self._all_errors(), self._all_t()
        df = self.df_inference
        low, high = interval_around(self, estimates, errors, t_multiplier(level, df))
        columns: dict[str, Any] = {
            "term": ["intercept", *self.names],
            "estimate": estimates,
            "stderr": errors,
            "t_statistic": t,
            "p_value": two_sided_p(t, df),
            "low": low,
            "high": high,
        }
        first = 0 if self.has_intercept else 1
        return {name: values[first:] for name, values in columns.items()}

    def _coefficient_rows(self, level: float) -> list[CoefficientRow]:
        return list(zip(*self._coefficient_columns(level).values(), strict=True))

    def _estimates_text(self) -> list[str]:
        """Return the intercept and the first few coefficients of a single fit, as text."""
        shown = slice(_MOST_TERMS_SHOWN + 1)
        estimates, errors = self._solution.estimates[shown], self._all_errors()[shown]
        return list(map(format_estimate, estimates.tolist(), errors.tolist()))

    def _equation(self) -> str:
        intercept, *coef = self._estimates_text()
        terms = [(value, f"·{name}") for value, name in zip(coef, self.names, strict=False)]
        constant = intercept if self.has_intercept else None
        text = format_equation(self._terms.y.label, constant, terms)
        return f"{text} + …" if len(self.names) > _MOST_TERMS_SHOWN else text

    def _association_text(self) -> str:
        f = self.f_statistic
        if self._meat is not None and np.isnan(f):
            return (
                "\nNo F: the coefficients' covariance is singular or negative, as with few clusters"
            )
        return f"\nF = {format_number(f)}   p = {format_number(self.p_value, 3)}"

    def _predictors_text(self) -> str:
        text = ", ".join(self.names[:_MOST_TERMS_SHOWN])
        return f"{text}, …" if len(self.names) > _MOST_TERMS_SHOWN else text

    def _overview_row(self) -> list[tuple[str, object]]:
        estimates = zip(["intercept", *self.names], self._estimates_text(), strict=False)
        first, last = self._fields("n"), self._fields("r_squared", "p_value")
        return [*first.items(), *estimates, *last.items()]

    def __repr__(self) -> str:
        if self._shape:
            coef = format_array_ends(self.coef, self._shown_in_repr().coef_stderr)
            return f"ModelFit(shape={self._shape}, coef={coef})"
        if self._solution.status:
            return f"ModelFit(status={self.status.name}, n={self.n})"
        return f"ModelFit({self._equation()}, r_squared={self.r_squared:.6g}, n={self.n})"

    def __getstate__(self) -> dict[str, Any]:
        state = {"format": FORMAT, "models": self._solution.state(), **self._terms.state()}
        if self._errors:
            state["errors"] = self._errors.state()
        if self._fixed_effects:
            state["absorbed"] = self._fixed_effects.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(state, "ModelFit")
        terms = Terms.from_state(state)
        self._restore(ModelArray.from_state(state["models"], terms), terms, state)
        if "absorbed" in state:
            self._fixed_effects = FixedEffects.from_state(state["absorbed"])
