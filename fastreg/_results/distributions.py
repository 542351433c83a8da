"""Tail areas and quantiles. All but t's tail areas come from SciPy, imported on first use."""

from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from .._core import PValuesJob, t_p_value
from .._data.column import Column
from .._engine.elementwise import at_each_element
from .._engine.solutions.fit_array import PerFit
from .._present.report import format_percent

_LEAST_LEVEL = 0.1 + 1e-8  # so that 0.1 is refused, however a float type rounds it


@cache
def _special() -> Any:
    import scipy.special

    return scipy.special


def _is_normal(df: PerFit) -> bool:
    return isinstance(df, float) and df == np.inf


def two_sided_p(t: PerFit, df: PerFit, workers: int | None = None) -> PerFit:
    """Return the area of both tails of Student's distribution beyond ±t."""
    if isinstance(t, float) and isinstance(df, int | float):
        return t_p_value(t, df)
    columns = Column("t", np.asarray(t)), Column("df", np.asarray(df))
    return at_each_element(PValuesJob, columns, 1, workers)[0][0]


def sided_p(t: PerFit, df: PerFit, alternative: str) -> PerFit:
    """Return t's p-value against the alternative "two-sided", "less" or "greater"."""
    both = two_sided_p(t, df)
    if alternative == "two-sided":
        return both
    return np.where((t < 0) == (alternative == "less"), both / 2, 1 - both / 2)


def f_tail(f: PerFit, model_df: int, df: PerFit) -> PerFit:
    """Return the upper tail of the F distribution. `df`, the denominator's, may be infinite."""
    if _is_normal(df):
        return chi_squared_tail(f * model_df, model_df)
    return _special().fdtrc(model_df, df, f)


def chi_squared_tail(value: PerFit, df: PerFit) -> PerFit:
    """Return the upper tail of the χ² distribution, or NaN with no degrees of freedom."""
    return np.where(df > 0, _special().chdtrc(df, value), np.nan)


def checked_level(level: object) -> float:
    """Return a confidence level, which must not look like a significance level."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95, not {level!r}")
    if float(level) < _LEAST_LEVEL:
        raise ValueError(
            f"level is {float(level):g}, but it is the confidence level, and not alpha. For a "
            f"{format_percent(1 - float(level))} interval, pass level={1 - float(level):.10g}"
        )
    return float(level)


def _tail(level: object) -> float:
    return (1 - checked_level(level)) / 2


def t_multiplier(level: object, df: PerFit) -> PerFit:
    """Return a two-sided interval's half-width in standard errors, or NaN if `df` is 0.

    It is one number if all the fits have the same `df`.
    """
    if _is_normal(df):
        return z_multiplier(level)
    tail = _tail(level)
    return for_each_df(lambda own: -_special().stdtrit(own, tail), df)


def for_each_df(function: Callable[[PerFit], PerFit], df: PerFit) -> PerFit:
    """Return `function(df)`, or one number if all the fits have the same degrees of freedom.

    A quantile takes microseconds, and millions of fits share a few sample sizes.
    """
    if np.ndim(df) == 0 or not df.size:
        return function(df)
    if df.min() == (most := df.max()):
        return function(most)
    if df.dtype.kind == "i" and most < df.size:
        occurs, table = np.zeros(most + 1, bool), np.empty(most + 1)
        occurs[df] = True
        table[occurs] = function(np.flatnonzero(occurs))
        return table[df]
    distinct = np.unique(df)
    return function(distinct)[np.searchsorted(distinct, df)]


def z_multiplier(level: object) -> PerFit:
    """Return a two-sided interval's half-width in standard errors, for a known variance."""
    return -_special().ndtri(_tail(level))
