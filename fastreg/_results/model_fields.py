"""The number fields of a fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.errors import Status
from .._engine.model_array import Coefficients, Solved
from .._input.layout import frozen
from .._input.terms import Terms
from .._input.variables import Floats, Span
from .distributions import f_tail, two_sided_p
from .saving import FORMAT, opened


class ModelFields:
    __slots__ = ("_reported", "_solved", "_spans", "_terms")

    def __init__(
        self, solved: Solved, reported: Coefficients, terms: Terms, spans: Sequence[Span]
    ) -> None:
        self._solved, self._terms, self._spans = solved, terms, spans
        self._reported = Coefficients._make(map(frozen, reported))

    @property
    def names(self) -> list[str]:
        """Of the predictors, in the order of `coef`."""
        return self._terms.names

    @property
    def coef(self) -> Floats:
        """The coefficients, without the intercept. A polynomial's run x¹, x², …"""
        return self._reported.estimates[1:]

    @property
    def coef_stderr(self) -> Floats:
        return self._reported.errors[1:]

    @property
    def t_statistics(self) -> Floats:
        """coef / coef_stderr."""
        return self._reported.t[1:]

    @property
    def p_values(self) -> Floats:
        """Two-sided, for the hypothesis that each coefficient is 0."""
        return frozen(two_sided_p(self.t_statistics, self.df_residual))

    @property
    def intercept(self) -> float:
        return float(self._reported.estimates[0])

    @property
    def intercept_stderr(self) -> float:
        return float(self._reported.errors[0])

    @property
    def covariance(self) -> Floats:
        """Of `coef`: p × p."""
        return self.full_covariance[1:, 1:]

    @property
    @np.errstate(all="ignore")
    def full_covariance(self) -> Floats:
        """Of the intercept and then `coef`: (p + 1) × (p + 1)."""
        loadings = self._reported.loadings * self.residual_std
        return frozen(loadings @ loadings.T)

    @property
    def n(self) -> int:
        return self._solved.n

    @property
    def df_residual(self) -> int:
        return self._solved.freedom

    @property
    def status(self) -> Status:
        return Status(self._solved.status)

    @property
    def has_intercept(self) -> bool:
        return self._solved.has_intercept

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if no variable is a time."""
        terms = self._terms
        return terms.per if any(v.clock for v in (*terms.xs, terms.y)) else None

    @property
    def r_squared(self) -> float:
        """The share of `syy` that the model explains; uncentred without an intercept."""
        explained = self._solved.explained
        return _ratio(explained, explained + self._solved.sse)

    @property
    def adj_r_squared(self) -> float:
        return 1 - _ratio(self._solved.scatter**2 * (self.n - self.has_intercept), self._solved.syy)

    @property
    def f_statistic(self) -> float:
        """For the hypothesis that all of `coef` are 0."""
        return _ratio(self._solved.explained / len(self.coef), self._solved.scatter**2)

    @property
    def p_value(self) -> float:
        """Of `f_statistic`."""
        return float(f_tail(self.f_statistic, len(self.coef), self.df_residual))

    @property
    def residual_std(self) -> float:
        return self._in_y_units(self._solved.scatter, 1, self._solved.weight_exponent // 2)

    @property
    def sse(self) -> float:
        return self._in_y_units(self._solved.sse, 2, self._solved.weight_exponent)

    @property
    def syy(self) -> float:
        return self._in_y_units(self._solved.syy, 2, self._solved.weight_exponent)

    @property
    def y_mean(self) -> float:
        return self._in_y_units(self._solved.means[-1], 1, 0)

    @np.errstate(all="ignore")
    def _in_y_units(self, value: float, power: int, exponent: int) -> float:
        exponent += power * int(self._solved.exponents[-1])
        return float(np.ldexp(value / self._terms.y_ticks**power, exponent))

    def __getstate__(self) -> dict[str, Any]:
        parts = {"solved": self._solved._asdict(), "reported": self._reported._asdict()}
        return {"format": FORMAT, **parts, "spans": self._spans, **self._terms.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, "ModelFit")
        solved, reported = Solved(**state["solved"]), Coefficients(**state["reported"])
        ModelFields.__init__(self, solved, reported, Terms.from_state(state), state["spans"])


@np.errstate(all="ignore")
def _ratio(top: float, bottom: float) -> float:
    return float(np.divide(top, bottom))
