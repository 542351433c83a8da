"""`ModelFit`: the result of a multiple or polynomial regression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from .._base.options import Unseen
from .._engine.fixed_effects.table import FixedEffects
from .._engine.solutions.fit_array import PerFit, as_field
from .._engine.solutions.model_array import ModelArray
from .._model.layout import read_only
from .._model.terms import Terms
from .._model.variables import UNKNOWN_RANGE, Floats, ValueRange, scalar_or_array
from .._present.report import (
    CoefficientRow,
    dropped_note,
    format_array_ends,
    format_equation,
    format_estimate,
    format_number,
)
from . import effects
from .base import RowArguments
from .distributions import f_tail, t_multiplier, two_sided_p
from .fit import WeightKeywords
from .hints import Labelled, N, Scalar, Values, number
from .inference import assumed_scatter, interval_around, wald_statistic
from .linear_fit import LinearFit
from .prediction import evaluate
from .prediction.models import ModelPoints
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
    `absorb`, they need their keys: as columns of the fitted names, or as `absorb=` again.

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
        return self._all_estimates()[..., 1:]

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
    def dropped(self) -> NDArray[np.bool_]:
        """True for each column that has no coefficient in a fit, in the shape of `coef`.

        That is a collinear column under `collinear="drop"`, or a level that one of many fits lacks.
        If a fit lacks the reference level, it is each column that is measured from that.
        """
        dropped: NDArray[np.bool_] = self._solution.get("is_dropped")[..., : len(self.names)]
        return dropped

    @property
    def absorbed_keys(self) -> Any:
        """The keys that have a fixed effect, sorted as groups are. It is None without `absorb`.

        With several fixed effects, it is a dictionary of the keys of each, by name. Many fits have
        all the keys that occur in any of them.
        """
        return effects.for_each_key(self, effects.keys_of)

    @property
    def intercepts(self) -> Any:
        """The fixed effect of each of `absorbed_keys`. Their weighted mean is `intercept`.

        With several fixed effects it is a dictionary too, and each holds the others at their means.
        Many fits have NaN for a key that they lack.
        """
        return effects.for_each_key(self, effects.intercepts_of)

    # Inference

    @property
    @np.errstate(all="ignore")
    def vif(self) -> Floats:
        """The variance inflation factor of each coefficient, in the shape of `coef`.

        It is the factor by which that predictor's correlation with the others multiplies the
        coefficient's variance.
        """
        rows = self._with_own_directions(self._solution.get("all_loadings")[..., 1:, 1:])
        rows = rows / abs(rows).max(axis=-1, keepdims=True)
        is_valid = np.isfinite(rows).all(axis=(-1, -2))[..., None]
        inverse = np.linalg.inv(np.where(is_valid[..., None], rows, np.eye(rows.shape[-1])))
        factors = np.square(rows).sum(axis=-1) * np.square(inverse).sum(axis=-2)
        is_valid = is_valid & ~np.isnan(self._solution.get("loadings")[..., 1:, 1])
        return read_only(np.where(is_valid, factors, np.nan)[..., : len(self.names)])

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
            return as_field(models.get("explained") / self._model_df / np.square(scatter))

        def wald() -> Floats:
            loadings = models.get("slope_loadings") * scatter[..., None, None]
            if "omitted" not in models.numbers:
                return wald_statistic(models.get("slopes"), loadings, meat)
            # A column that was left out stands in the test with a slope of 0 and a variance of 1.
            own = self._with_own_directions(np.zeros_like(meat))
            loadings, regular = self._with_own_directions(loadings), meat + own
            f = wald_statistic(models.get("slopes"), loadings, regular)
            return np.asarray(f * models.form.predictors / self._model_df)

        return as_field(models.cached("f", wald))

    @number
    def p_value(self) -> PerFit:
        """The p-value of the overall F test. For that of each coefficient, see `p_values`."""
        return as_field(f_tail(self.f_statistic, self._model_df, self.df_inference))

    def test(self, values: Any, q: Any = None) -> WaldTest[N]:
        """Test linear hypotheses about the coefficients jointly, by the chosen errors.

        Parameters
        ----------
        values : str, dictionary or matrix
            Text is equations that are separated by commas, such as "a = b, 2 * c = 1". A dictionary
            gives the value of each named coefficient. The names are those of `names`, or
            "intercept". That of a categorical predictor, or of a formula's term, stands for each of
            its coefficients. A matrix is R in R β = q, with a column for the intercept and then
            one for each of `names`.
        q : float or array-like, optional
            The value of each row of R. It is 0 by default.
        """
        from .hypotheses import linear_test

        return linear_test(self, values, q)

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
    def predict(self, X: OneRow, *, absorb: object = ..., unseen: Unseen = ...) -> N: ...
    @overload
    def predict(self, X: Labelled, *, absorb: object = ..., unseen: Unseen = ...) -> Labelled: ...
    @overload
    def predict(self, X: Values, *, absorb: object = ..., unseen: Unseen = ...) -> Floats: ...
    @overload
    def predict(self, X: None = None) -> Any: ...
    @overload
    def predict(
        self, X: Any = ..., *, absorb: object = ..., data: object, unseen: Unseen = ...
    ) -> Any: ...
    def predict(
        self, X: Any = None, *, absorb: Any = None, data: Any = None, unseen: Unseen = "raise"
    ) -> Any:
        """Return the fitted value at X, or at the rows of `data`; see `LineFit.predict`."""
        return evaluate.predict(self, X, data, absorb, unseen)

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
    def _coefficient_count(self) -> PerFit:
        return self._solution.coefficient_count

    @property
    def _model_df(self) -> PerFit:
        return self._solution.slope_count

    @property
    def _inflation(self) -> Floats | None:
        inflation = super()._inflation
        return inflation if inflation is None else self._reported(inflation)

    def _reported(self, values: Floats) -> Floats:
        """Return numbers of shape (..., K) without that of the stand-in predictor of a mean."""
        return values[..., :1] if self._terms.is_mean else values

    def _with_own_directions(self, matrices: Floats) -> Floats:
        """Return matrices whose last rows and columns are the predictors', with 1 on the diagonal
        for each that was left out.
        """
        if "omitted" not in self._solution.numbers:
            return matrices
        found, diagonal = np.array(matrices), np.arange(-self._solution.form.predictors, 0)
        found[..., diagonal, diagonal] += self._solution.get("is_left_out")
        return found

    def _all_estimates(self) -> Floats:
        return self._reported(self._solution.estimates)

    def _all_errors(self) -> Floats:
        errors = self._reported(self._solution.get("errors"))
        inflation = self._inflation
        return errors if inflation is None else read_only(errors * inflation)

    @np.errstate(all="ignore")
    def _all_t(self) -> Floats:
        """Return the t statistics: shape (..., K)."""
        t = self._reported(self._solution.get("t"))
        inflation = self._inflation
        return t if inflation is None else read_only(t / inflation)

    def _loadings(self) -> Floats:
        scatter = np.asarray(assumed_scatter(self))
        loadings: Floats = self._solution.get("loadings") * scatter[..., None, None]
        return loadings[..., : len(self.names) + 1, :]

    def _intercept_error(self) -> PerFit:
        return scalar_or_array(self._all_errors()[..., 0])

    def _estimate(self, index: int) -> tuple[PerFit, PerFit, PerFit]:
        estimates, errors, t = self._all_estimates(), self._all_errors(), self._all_t()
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
        estimates, errors, t = self._all_estimates(), self._all_errors(), self._all_t()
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
        estimates, errors = self._all_estimates()[shown], self._all_errors()[shown]
        return list(map(format_estimate, estimates.tolist(), errors.tolist()))

    def _equation(self) -> str:
        intercept, *coef = self._estimates_text()
        terms = [
            (value, f"·{name}")
            for value, name, is_dropped in zip(coef, self.names, self.dropped, strict=False)
            if not is_dropped
        ]
        constant = intercept if self.has_intercept or not terms else None
        text = format_equation(self._terms.y.label, constant, terms)
        return f"{text} + …" if len(self.names) > _MOST_TERMS_SHOWN else text

    def _association_text(self) -> str:
        if not self._model_df:
            return ""
        f = self.f_statistic
        if self._meat is not None and np.isnan(f):
            return (
                "\nNo F: the coefficients' covariance is singular or negative, as with few clusters"
            )
        return f"\nF = {format_number(f)}   p = {format_number(self.p_value, 3)}"

    def _notes(self, rename: Callable[[str], str] = str) -> list[str]:
        notes = super()._notes(rename)
        if self._fixed_effects:
            notes.append(effects.effects_note(self, rename))
        if not (self._terms.drops_columns and self.dropped.any()):
            return notes
        models = self._solution
        is_left_out = models.get("is_left_out") & ~models.get("lacks_reference")
        for flags, lacks_reference in (is_left_out, False), (self.dropped & ~is_left_out, True):
            if len(columns := np.flatnonzero(flags.reshape(-1, len(self.names)).any(axis=0))):
                fits = int(flags.any(axis=-1).sum()) if self._shape else None
                names = [rename(self.names[j]) for j in columns]
                notes.append(dropped_note(names, fits, lacks_reference))
        return notes

    def _predictors_text(self) -> str:
        text = ", ".join(self.names[:_MOST_TERMS_SHOWN]) or "1"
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
            first, *others = (own.state() for own in effects.own_effects(self))
            state |= {"absorbed": first, "also_absorbed": others} if others else {"absorbed": first}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(state, "ModelFit")
        terms = Terms.from_state(state)
        self._restore(ModelArray.from_state(state["models"], terms), terms, state)
        if "absorbed" in state:
            each = state["absorbed"], *state.get("also_absorbed", ())
            self._fixed_effects = tuple(map(FixedEffects.from_state, each))
