"""The result of a multiple or polynomial regression."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from .._data.tables import listed
from .._engine.fixed_effects import FixedEffects
from .._model.variables import Floats
from .._present.report import (
    Numbers,
    Report,
    a_few,
    chi_squared,
    coefficient_table,
    equation,
    estimate,
    method_notes,
    number,
    overview,
    quality,
    why_no_fit,
)
from .at_rows import ModelAnswers
from .distributions import t_multiplier, two_sided_p
from .inference import Anova, Coefficient, ModelIntervals, WaldTest, around, hypothesised
from .kinds import N
from .plotting import Plotted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._present.plot_labels import Equation

_MOST_TERMS_SHOWN = 6
_OF_EACH_TERM = "coef", "coef_stderr", "t_statistics", "p_values"
_OF_EACH_FIT = (
    *("n", "intercept", "intercept_stderr", "r_squared", "adj_r_squared", "residual_std"),
    *("f_statistic", "p_value", "y_mean", "syy", "sse"),
)


class ModelFit(ModelAnswers[N], Plotted[N]):
    """What `fit_multiple` and `fit_polynomial` return: a model, or an array of them.

    It is immutable and picklable. New values `X` are rows of predictors, one such row, or named
    columns. For a polynomial or a single predictor they are values of x, in any shape. After
    `absorb`, they need their keys: as a column of that name, or as `absorb=` again.
    """

    __module__ = "fastreg"
    __slots__ = ()

    @overload
    def __getitem__(self, index: str) -> Coefficient[N]: ...
    @overload
    def __getitem__(self, index: slice) -> "ModelFit[Floats]": ...
    @overload
    def __getitem__(self, index: object) -> "ModelFit[Any]": ...
    def __getitem__(self, index: Any) -> Any:
        """A `coefficient` by name; or some of many fits, as NumPy indexes an array."""
        return self._item(index)

    def test(self, values: Mapping[str, Any]) -> WaldTest[N]:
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
                raise ValueError(
                    f"there is no coefficient {name!r}; there are {listed(known, name)}"
                )
            wanted |= dict.fromkeys(
                known[str(name)], hypothesised(value, f"the value of {name!r}", self.shape)
            )
        places = sorted(wanted)
        differences = [self._models.estimates[..., k] - wanted[k] for k in places]
        error = self._all_errors()[..., places[0]]
        return self._tested(differences, error, lambda: self._loadings()[..., places, :])

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> ModelIntervals[N]:
        """Intervals for `coef` (as two arrays) and the intercept."""
        t = np.asarray(t_multiplier(level, self.df_inference))
        return ModelIntervals(
            around(self.coef, t[..., None] * self.coef_stderr),
            around(self.intercept, t * self.intercept_stderr),
        )

    def anova(self) -> Anova[N]:
        """Explained, residual and total sums of squares, with the F test of all of `coef`."""
        explained, p, freedom = (
            self._in_y_units("explained", 2, 1),
            len(self.names),
            self.df_residual,
        )
        test = self.f_statistic, self.p_value
        return Anova(explained, self.sse, self.syy, p, freedom, p + freedom, *test)

    def _shown_estimates(self) -> list[str]:
        """Return the intercept and the first few coefficients of a single fit, as text."""
        shown = np.s_[: _MOST_TERMS_SHOWN + 1]
        numbers = self._models.estimates[shown].tolist(), self._all_errors()[shown].tolist()
        return [*map(estimate, *numbers)]

    def _equation(self) -> str:
        intercept, *coef = self._shown_estimates()
        terms = [(c, f"·{name}") for c, name in zip(coef, self.names, strict=False)]
        text = equation(self._terms.y.label, intercept if self.has_intercept else None, terms)
        return text + " + …" * (len(self.names) > _MOST_TERMS_SHOWN)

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

    def _coefficient_rows(self, level: float) -> list[Any]:
        return list(zip(*self._coefficient_columns(level).values(), strict=True))

    def to_frame(self, library: str | None = None, level: float = 0.95) -> Any:
        """A tidy table with a row for each coefficient; see `LineFit.to_frame`.

        For many fits it has a row for each, and the columns `coef_<name>` and `stderr_<name>`.
        """
        from .._present.export import fits_to_frame, frame_of

        library = library or self._terms.library
        if not self.shape:
            return frame_of(self._coefficient_columns(level), library).to_native()
        self._check_no_level(level)
        fields = self._fields(*_OF_EACH_FIT[:3])
        for j, name in enumerate(self.names):
            fields[f"coef_{name}"] = self.coef[..., j]
            fields[f"stderr_{name}"] = self.coef_stderr[..., j]
        fields |= self._fields(*_OF_EACH_FIT[3:])
        return fits_to_frame(fields, self.status, self._layout(), library)

    def to_xarray(self) -> Any:
        """As `LineFit.to_xarray`, with the dimension `term` and, along it, any `coef_units`."""
        from .._present.export import IN_UNITS_OF_Y, fits_to_xarray, term_units, units_of

        fields = self._exported(*_OF_EACH_TERM, *_OF_EACH_FIT)
        units = units_of(self._context, IN_UNITS_OF_Y, [])
        terms = dict(zip(self.names, term_units(self._terms), strict=True))
        return fits_to_xarray(fields, self._layout(), self.per, units, terms)

    def summary(self, level: float = 0.95) -> Report:
        """The equation and a table of its coefficients: text, or HTML in a notebook."""
        notes = self._terms.unit_notes() + method_notes(
            self._terms.weighted, self.has_intercept, self._decays
        )
        if self._absorbed:
            notes.append(self._absorbed_note(self._absorbed))
        if self.shape:
            self._check_no_level(level)
            shown = self.names[:_MOST_TERMS_SHOWN] + ["…"] * (len(self.names) > _MOST_TERMS_SHOWN)
            subject = f"{self._terms.y.label} on {', '.join(shown)}"
            return overview(
                subject,
                notes,
                self._errors_note(),
                self.status,
                self._layout(),
                lambda at: self[at]._brief(),
            )
        rows = self._coefficient_rows(level)
        if self._fit_status:
            return Report.of(f"No fit: {why_no_fit(self.status, self.n)}")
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
    def _absorbed_note(keys: FixedEffects) -> str:
        name, alone = keys.layout.key_columns[0][0], int((keys.counts == 1).sum())
        note = f"An intercept for each {name} ({keys.is_kept.sum():,}), whose mean is shown"
        return note + f"; {alone:,} with a single row left out" * bool(alone)

    def _brief(self) -> list[tuple[str, Any]]:
        terms = zip(["intercept", *self.names], self._shown_estimates(), strict=False)
        first, last = self._fields("n"), self._fields("r_squared", "p_value")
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

    def plot_residuals(
        self,
        X: Any = None,
        y: Any = None,
        *,
        ax: "Axes | None" = None,
        weights: Any = None,
        sigma: Any = None,
        absorb: Any = None,
        data: Any = None,
        color: Any = None,
        label: str | None = None,
    ) -> "Axes":
        """As `LineFit.plot_residuals`; for several predictors, against the fitted values."""
        given = {"x": X, "y": y, "absorb": absorb}
        return self._plot_residuals(data, weights, sigma, given, ax, color, label)

    def _plot_equation(self) -> "Equation":
        from .._present.plot_labels import Equation

        return Equation("polynomial", [self.intercept, *self.coef.tolist()], self.has_intercept)

    def __repr__(self) -> str:
        if self.shape:
            coef = a_few(self.coef, self._errors_shown("coef_stderr"))
            return f"ModelFit(shape={self.shape}, coef={coef})"
        if self._fit_status:
            return f"ModelFit(status={self.status.name}, n={self.n})"
        return f"ModelFit({self._equation()}, r_squared={self.r_squared:.6g}, n={self.n})"
