"""The result of a multiple or polynomial regression."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._engine.absorbing import KeyTable
from .._input.names import listed
from .._input.variables import UNKNOWN_SPAN, Span, Variable, known_span, plain
from .._present.report import (
    Numbers,
    Report,
    a_few,
    chi_squared,
    coefficient_table,
    equation,
    method_notes,
    number,
    overview,
    quality,
)
from .diagnostics import Diagnosable, Rows
from .distributions import t_multiplier, two_sided_p
from .inference import (
    Anova,
    Interval,
    ModelIntervals,
    WaldTest,
    around,
    hypothesised,
    new_point_std,
    weights_or_sigma,
)
from .model_fields import ModelFields
from .model_points import ModelPoints
from .plotting import Band, plot_subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS_SHOWN = 6
_OF_EACH_TERM = "coef", "coef_stderr", "t_statistics", "p_values"
_OF_EACH_FIT = (
    *("n", "intercept", "intercept_stderr", "r_squared", "adj_r_squared", "residual_std"),
    *("f_statistic", "p_value", "y_mean", "syy", "sse"),
)


class ModelFit(ModelFields, Diagnosable):
    """What `fit_multiple` and `fit_polynomial` return: a model, or an array of them.

    It is immutable and picklable. New values `X` are rows of predictors, one such row, or named
    columns. For a polynomial or a single predictor they are values of x, in any shape. After
    `absorb`, they need their keys: as a column of that name, or as `absorb=` again.
    """

    __module__ = "fastreg"
    __slots__ = ()

    def predict(self, X: Any, *, absorb: Any = None) -> Any:
        """The model's height at X."""
        points = self._points(X, absorb)
        return points.new.label(points.heights())

    def residuals(self, X: Any, y: ArrayLike, *, absorb: Any = None) -> Any:
        """y − predict(X); for times, in `per`."""
        points = self._points(X, absorb, y=y)
        return points.new.label(points.residuals())

    def confidence_band(self, X: Any, level: float = 0.95, *, absorb: Any = None) -> Interval:
        """Where the true height lies at X."""
        return self._band(self._points(X, absorb), level, 0.0)

    def prediction_band(
        self,
        X: Any,
        level: float = 0.95,
        *,
        weights: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        absorb: Any = None,
    ) -> Interval:
        """Where a new observation at X will fall. A weighted fit needs `weights` or `sigma`."""
        points = self._points(X, absorb, weights=weights_or_sigma(weights, sigma))
        context = self._terms.context()
        scatter = points.beside(self._assumed_scatter) * context.y_ticks
        scatter = new_point_std(
            scatter, points.new.columns.get("weights"), context, sigma is not None
        )
        return self._band(points, level, scatter)

    def _band(self, points: ModelPoints, level: float, scatter: Any) -> Interval:
        if self._absorbed and self._ratios is not None:
            raise ValueError(
                "bands are not supported with both absorb= and robust errors, which give no error "
                "for one key's intercept"
            )
        return points.band(t_multiplier(level, self.df_inference), scatter, self._errors)

    def test(self, values: Mapping[str, Any]) -> WaldTest:
        """Whether the named coefficients all have these values, given the chosen errors.

        The names are those of `names`, or "intercept". That of a categorical predictor, or a
        formula's term, stands for each of its coefficients.
        """
        if not isinstance(values, Mapping) or not values:
            raise TypeError(f"test takes a dictionary such as {{{self.names[0]!r}: 0}}")
        known = ({"intercept": [0]} if self.has_intercept else {}) | self._terms.places_by_name()
        wanted: dict[int, Any] = {}
        for name, value in values.items():
            if str(name) not in known:
                raise ValueError(f"there is no coefficient {name!r}; there are {listed(known)}")
            wanted |= dict.fromkeys(
                known[str(name)], hypothesised(value, f"the value of {name!r}", self.shape)
            )
        places = sorted(wanted)
        differences = [self._models.estimates[..., k] - wanted[k] for k in places]
        error = self._all_errors()[..., places[0]]
        return self._tested(differences, error, lambda: self._loadings()[..., places, :])

    def _rows(self, x: Any, y: Any, weights: Any, is_sigma: bool, absorb: Any) -> Rows:
        # A row that the fit left out may have a level of its own.
        terms = self._terms._replace(passes_unseen=True)
        points = type(self)(self._models, terms, None, self._absorbed)._points(
            x, absorb, y=y, weights=weights
        )
        context, numbers = self._terms.context(), points.residuals_and_leverages()
        return Rows(self, context, points.new, points.heights, *numbers)

    def extrapolates(self, X: Any) -> Any:
        """True where some predictor lies outside its own range in the rows that were fitted."""
        spans = [*map(known_span, self._spans())]
        points = ModelPoints(self._models, self._terms, X, {})
        columns = zip(self._terms.xs, points.xs, spans, strict=True)
        outside = [x.outside(column, span, bool(self._terms.degree)) for x, column, span in columns]
        return points.new.label(plain(np.any(outside, axis=0)))

    def _points(self, X: Any, absorb: Any, **others: Any) -> ModelPoints:
        if absorb is not None and not self._absorbed:
            raise ValueError("this fit absorbed no keys")
        others |= {"absorb": absorb} if self._absorbed else {}
        return ModelPoints(self._models, self._terms, X, others, self._absorbed)

    def _spans(self) -> Sequence[Span]:
        """A multiple regression's are rounded to float64, as format 1 saved them."""
        if not self._models.form.keeps_ranges:
            return [UNKNOWN_SPAN] * len(self._terms.xs)
        spans = self._array_of("ranges").reshape(-1, 2, 2) * [1, bool(self._terms.degree)]
        return list(spans.tolist())

    def _x_range(self) -> Span:
        return self._spans()[0]

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> ModelIntervals:
        """Intervals for `coef` (as two arrays) and the intercept."""
        t = np.asarray(t_multiplier(level, self.df_inference))
        return ModelIntervals(
            around(self.coef, t[..., None] * self.coef_stderr),
            around(self.intercept, t * self.intercept_stderr),
        )

    def anova(self) -> Anova:
        """Explained, residual and total sums of squares, with the F test of all of `coef`."""
        explained, p, freedom = (
            self._in_y_units("explained", 2, 1),
            len(self.names),
            self.df_residual,
        )
        test = self.f_statistic, self.p_value
        return Anova(explained, self.sse, self.syy, p, freedom, p + freedom, *test)

    def _equation(self) -> str:
        terms = [(c, f"·{name}") for c, name in zip(self.coef.tolist(), self.names, strict=True)]
        intercept = self.intercept if self.has_intercept else None
        text = equation(self._terms.y.label, intercept, terms[:_MOST_TERMS_SHOWN])
        return text + " + …" * (len(terms) > _MOST_TERMS_SHOWN)

    @np.errstate(all="ignore")
    def _coefficient_columns(self, level: float) -> dict[str, Any]:
        estimates, errors, t = self._models.estimates, self._all_errors(), self._all_t()
        low, high = around(estimates, t_multiplier(level, self.df_inference) * errors)
        columns: dict[str, Any] = {
            "term": ["intercept", *self.names],
            "estimate": estimates,
            "stderr": errors,
        }
        columns |= {
            "t_statistic": t,
            "p_value": two_sided_p(t, self.df_inference),
            "low": low,
            "high": high,
        }
        return {name: values[not self.has_intercept :] for name, values in columns.items()}

    def to_frame(self, library: str | None = None, level: float = 0.95) -> Any:
        """A tidy table with a row for each coefficient; see `LineFit.to_frame`.

        For many fits it has a row for each, and the columns `coef_<name>` and `stderr_<name>`.
        """
        from .._present.export import fits_to_frame, frame_of

        library = library or self._terms.library
        if not self.shape:
            return frame_of(self._coefficient_columns(level), library).to_native()
        fields = self._fields(*_OF_EACH_FIT[:3])
        for j, name in enumerate(self.names):
            fields[f"coef_{name}"] = self.coef[..., j]
            fields[f"stderr_{name}"] = self.coef_stderr[..., j]
        fields |= self._fields(*_OF_EACH_FIT[3:])
        return fits_to_frame(fields, self.status, self._layout(), library)

    def to_xarray(self) -> Any:
        """A Dataset of the fields, with the input's dimensions and one more, `term`."""
        from .._present.export import fits_to_xarray

        fields = self._fields(*_OF_EACH_TERM, *_OF_EACH_FIT)
        return fits_to_xarray(fields, self.status, self._layout(), self.per, self.names)

    def summary(self, level: float = 0.95) -> Report:
        """The equation and a table of its coefficients: text, or HTML in a notebook."""
        notes = self._terms.unit_notes() + method_notes(
            self._terms.weighted, self.has_intercept, self._decays
        )
        if self._absorbed:
            notes.append(self._absorbed_note(self._absorbed))
        if self.shape:
            shown = self.names[:_MOST_TERMS_SHOWN] + ["…"] * (len(self.names) > _MOST_TERMS_SHOWN)
            subject = f"{self._terms.y.label} on {', '.join(shown)}"
            return overview(
                subject,
                notes,
                self._errors_note(),
                self.status,
                self.keys,
                lambda at: self[at]._brief(),
            )
        rows = list(zip(*self._coefficient_columns(level).values(), strict=True))
        if self._fit_status:
            return Report.of(f"No fit: {self.status.name}, with {self.n:,} usable rows")
        numbers = Numbers(**self._fields(*_OF_EACH_FIT))
        test = f"F = {number(self.f_statistic)}   p = {number(self.p_value, 3)}"
        if self._ratios is not None and np.isnan(self.f_statistic):
            test = (
                "No F: the coefficients' covariance is singular or negative, as with few clusters"
            )
        return Report.of(
            "\n".join([self._equation(), *notes]),
            coefficient_table(rows, level),
            f"{quality(numbers, bool(self._absorbed))}\n{test}{chi_squared(numbers)}",
            self._errors_note(),
        )

    @staticmethod
    def _absorbed_note(keys: KeyTable) -> str:
        name, alone = keys.layout.key_columns[0][0], int((keys.counts == 1).sum())
        note = f"An intercept for each {name} ({keys.is_kept.sum():,}), whose mean is shown"
        return note + f"; {alone:,} with a single row left out" * bool(alone)

    def _brief(self) -> list[tuple[str, Any]]:
        terms = zip(self.names[:_MOST_TERMS_SHOWN], self.coef.tolist(), strict=False)
        first, last = self._fields("n", "intercept"), self._fields("r_squared", "p_value")
        return [*first.items(), *terms, *last.items()]

    def to_dict(self) -> dict[str, Any]:
        """The number fields, with `names`, `status`, `has_intercept`, `per` and any `keys`.

        A single fit's arrays are lists.
        """
        arrays = self._fields(*_OF_EACH_TERM)
        return (
            ({} if self.keys is None else {"keys": self.keys})
            | {"names": self.names}
            | (arrays if self.shape else {name: array.tolist() for name, array in arrays.items()})
            | self._fields(*_OF_EACH_FIT, "status", "has_intercept", "per")
            | self._cov_entry()
        )

    def plot(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        ax: "Axes | None" = None,
        band: Band = "confidence",
        level: float = 0.95,
        weights: float | None = None,
        xlim: ArrayLike | None = None,
    ) -> "Axes":
        """Draw the points, the polynomial and its band; see `LineFit.plot`."""
        from .._present import plot

        self._require_one("plot")
        if not self._has_one_x():
            raise ValueError("plot needs a model of one x; for others, use plot_residuals")
        subject = plot_subject(self, self._terms.context())
        return plot.plot_fit(subject, x, y, ax, band, level, weights, xlim)

    def plot_residuals(
        self, X: Any, y: ArrayLike, *, ax: "Axes | None" = None, absorb: Any = None
    ) -> "Axes":
        """Draw the residuals against x or, for several predictors, against the fitted values."""
        from .._present import plot

        self._require_one("plot_residuals")
        terms, points = self._terms, self._points(X, absorb, y=y)
        across: tuple[Variable, Any] = terms.xs[0], points.xs[0]
        if not self._has_one_x():
            across = terms.y._replace(label=f"fitted {terms.y.label}"), points.heights()
        return plot.draw_residuals(terms.context(across[0]), across[1], points.residuals(), ax)

    def _has_one_x(self) -> bool:
        terms = self._terms
        return len(terms.xs) == 1 and not (terms.factors or terms.formula or self._absorbed)

    def __repr__(self) -> str:
        if self.shape:
            return f"ModelFit(shape={self.shape}, coef={a_few(self.coef)})"
        if self._fit_status:
            return f"ModelFit(status={self.status.name}, n={self.n})"
        return f"ModelFit({self._equation()}, r_squared={self.r_squared:.6g}, n={self.n})"
