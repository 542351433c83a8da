"""The public members that lines and models share, but curves lack."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.errors import Status
from .._core import Field
from .._engine.solutions.error_array import noise_floor
from .._engine.solutions.fit_array import PerFit, as_field
from .._model.layout import read_only
from .._model.variables import Floats
from .._present.report import (
    CoefficientRow,
    TextTable,
    coefficient_table,
    describe_failure,
    goodness_of_fit,
)
from . import inference
from .base import field
from .distributions import two_sided_p
from .fit import Fit
from .hints import N, number
from .tuples import Anova, Coefficient

_INTERCEPT_STDERR = int(Field.INTERCEPT_STDERR)


class LinearFit(Fit[N]):
    """A least-squares fit that is linear in the caller's own variables."""

    __slots__ = ()

    intercept = field(
        Field.INTERCEPT,
        """The fitted y where every predictor is 0. For dates, 0 is the Unix epoch.

        With `absorb`, it is the weighted mean of `intercepts`.
        """,
    )
    adj_r_squared = field(Field.ADJ_R_SQUARED, "R², adjusted for degrees of freedom.")
    residual_std = field(
        Field.RESIDUAL_STD,
        "The residual standard deviation at weight 1. Without decay it is √(sse / df_residual).",
    )
    y_mean = field(Field.Y_MEAN, "The weighted mean of y; for times, counted in `per`.")
    syy = field(Field.SYY, "The total sum of squares, Σw(y − ȳ)². Without an intercept it is Σwy².")
    sse = field(Field.SSE, "The weighted sum of squared residuals.")

    @property
    def has_intercept(self) -> bool:
        """False for a fit through the origin."""
        return self._solution.has_intercept

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if no variable is a time."""
        return self._terms.time_unit

    @number
    def intercept_stderr(self) -> PerFit:
        """The intercept's standard error."""
        if self._errors is None:
            return self._solution.get(_INTERCEPT_STDERR, self._terms.ticks)
        return self._intercept_error()

    @number
    def intercept_t_statistic(self) -> PerFit:
        """The t statistic of the intercept. It is NaN for a fit through the origin."""
        return as_field(self._estimate(0)[2])

    @number
    def intercept_p_value(self) -> PerFit:
        """The two-sided p-value for the hypothesis that the intercept is 0."""
        return as_field(two_sided_p(self.intercept_t_statistic, self.df_inference))

    @property
    @np.errstate(all="ignore")
    def full_covariance(self) -> Floats:
        """The covariance matrix of all the estimates, with the intercept first.

        It is 2 × 2 for a line, and (p + 1) × (p + 1) for a model of p predictors. It follows the
        chosen kind of standard errors. Without an intercept, its first row and column are 0.
        """
        loadings, meat, inflation = self._loadings(), self._meat, self._inflation
        if meat is None or inflation is None:
            return read_only(loadings @ loadings.swapaxes(-1, -2))
        covariance = loadings @ meat @ loadings.swapaxes(-1, -2)
        covariance = (covariance + covariance.swapaxes(-1, -2)) / 2
        # Where the meat cancels, only the standard errors were summed again with all their digits.
        sizes = inflation[..., :, None] * inflation[..., None, :]
        is_negative = np.asarray(self.status == Status.NEGATIVE_VARIANCE)[..., None, None]
        covariance[~((sizes > noise_floor(meat)[..., None, None]) | is_negative)] = np.nan
        errors, k = self._all_errors(), np.arange(covariance.shape[-1])
        covariance[..., k, k] = np.where(errors >= 0, errors**2, covariance[..., k, k])
        return read_only(covariance)

    @number
    def df_residual(self) -> PerFit:
        """The residual degrees of freedom, which are n less the number of estimates.

        With decay, `n_effective` takes the place of n.
        """
        return inference.residual_df(self)

    @number
    def df_inference(self) -> PerFit:
        """The degrees of freedom of the t distribution behind p-values and intervals.

        They are `df_residual`, or one less than the number of clusters, or with `sigma` infinite.
        With "AR1" errors they are `n_effective` less the number of estimates.
        """
        return inference.inference_df(self)

    @number
    def log_likelihood(self) -> PerFit:
        """The log-likelihood under normal noise. `weights` count as if scaled to a mean of 1."""
        return inference.log_likelihood(self)

    @number
    def aic(self) -> PerFit:
        """Akaike's information criterion. It counts the coefficients, and not the variance."""
        return as_field(2 * self._coefficient_count - 2 * self.log_likelihood)

    @number
    @np.errstate(all="ignore")
    def bic(self) -> PerFit:
        """The Bayesian information criterion. It counts the same parameters as `aic`."""
        penalty = np.log(inference.effective_n(self)) * self._coefficient_count
        return as_field(penalty - 2 * self.log_likelihood)

    def coefficient(self, name: str, level: float = 0.95) -> Coefficient[N]:
        """Return the estimate, error, t, p and interval of a predictor, or of "intercept".

        `fit[name]` is short for this.
        """
        return inference.coefficient_named(self, name, level)

    def anova(self) -> Anova[N]:
        """Return the explained, residual and total sums of squares, with the F test.

        That is the test of a line's slope, or of all of a model's `coef`.
        """
        model_df, df = self._model_df, self.df_residual
        sums = self._get(Field.SSR), self.sse, self.syy
        return Anova(*sums, model_df, df, model_df + df, *self._f_test())

    def to_dict(self) -> dict[str, Any]:
        """Return the number fields, with `status`, `has_intercept`, `per` and any `keys`.

        A model's also has `names`, and a single model's arrays are lists.
        """
        entries: dict[str, Any] = {} if self.keys is None else {"keys": self.keys}
        if self._TERM_FIELDS:
            entries["names"] = self._terms.names
        for name, values in self._fields(*self._TERM_FIELDS).items():
            entries[name] = values if self._shape else values.tolist()
        entries |= self._fields(*self._FIELDS, "status", "has_intercept", "per")
        if self._errors is not None:
            entries["cov"] = self._cov
        return entries

    def _summary_blocks(self, level: float) -> list[str | TextTable]:
        rows = self._coefficient_rows(level)
        if self._solution.status:
            what = "line" if self._terms.kind == "line" else "fit"
            return [f"No {what}: {describe_failure(self.status, self.n)}"]
        return self._blocks_with("\n".join([self._equation(), *self._notes()]), rows, level)

    def _blocks_with(
        self, heading: str, rows: Sequence[CoefficientRow], level: float
    ) -> list[str | TextTable]:
        """Return the summary of a single fit, given its first paragraph and its coefficients."""
        statistics = self._fields("n", "r_squared", "adj_r_squared", "residual_std")
        return [
            heading,
            coefficient_table(rows, level),
            goodness_of_fit(statistics, self._association_text(), bool(self._fixed_effects)),
            self._errors_note(),
        ]

    # Hooks

    @property
    def _model_df(self) -> PerFit:
        """The number of coefficients that the F test is of."""
        return 1

    def _equation(self) -> str:
        """Return the equation of a single fit, as text."""
        raise NotImplementedError

    def _association_text(self) -> str:
        """Return r or the F test for a single fit's summary, after the separator that it needs."""
        raise NotImplementedError

    def _all_errors(self) -> Floats:
        """Return the K standard errors, with the intercept's first, in the shape (..., K)."""
        raise NotImplementedError

    def _loadings(self) -> Floats:
        """Return L, of shape (..., K, K), such that the classical covariance is L Lᵀ."""
        raise NotImplementedError

    def _intercept_error(self) -> PerFit:
        """Return the intercept's standard error, where the errors are not classical."""
        raise NotImplementedError

    def _f_test(self) -> tuple[PerFit, PerFit]:
        """Return F and its p-value, for the hypothesis that only the intercept may be nonzero."""
        raise NotImplementedError

    def _coefficient_rows(self, level: float) -> list[CoefficientRow]:
        """Return the name and the fields of each `Coefficient` of a single fit."""
        raise NotImplementedError
