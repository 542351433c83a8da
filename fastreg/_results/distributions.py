"""Tail areas and quantiles. All but t's tails are SciPy's, which loads slowly and on first use."""

from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from .._core import PValuesJob, t_p_value
from .._data.column import Column
from .._engine.elementwise import at_each_element
from .._present.report import percent

_LEAST_LEVEL = 0.1 + 1e-8  # which takes in 0.1 as any float rounds it


@cache
def _special() -> Any:
    import scipy.special

    return scipy.special


def _is_normal(freedom: Any) -> bool:
    return isinstance(freedom, float) and freedom == np.inf


def two_sided_p(t: Any, freedom: Any, workers: int | None = None) -> Any:
    if isinstance(t, float) and isinstance(freedom, int | float):
        return t_p_value(t, freedom)
    columns = Column("t", np.asarray(t)), Column("freedom", np.asarray(freedom))
    return at_each_element(PValuesJob, columns, 1, workers)[0]


def sided_p(t: Any, freedom: Any, alternative: str) -> Any:
    both = two_sided_p(t, freedom)
    if alternative == "two-sided":
        return both
    return np.where((t < 0) == (alternative == "less"), both / 2, 1 - both / 2)


def f_tail(f: Any, model_freedom: Any, freedom: Any) -> Any:
    if _is_normal(freedom):
        return chi_squared_tail(f * model_freedom, model_freedom)
    return _special().fdtrc(model_freedom, freedom, f)


def chi_squared_tail(value: Any, freedom: Any) -> Any:
    return np.where(freedom > 0, _special().chdtrc(freedom, value), np.nan)


def checked_level(level: object) -> float:
    """Return a confidence level, which must not look like a significance level."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95, not {level!r}")
    if float(level) < _LEAST_LEVEL:
        raise ValueError(
            f"level is {float(level):g}, but it is the confidence level, and not alpha. For a "
            f"{percent(1 - float(level))} interval, pass level={1 - float(level):.10g}"
        )
    return float(level)


def _tail(level: object) -> float:
    return (1 - checked_level(level)) / 2


def t_multiplier(level: object, freedom: Any) -> Any:
    """How many standard errors a two-sided interval reaches; NaN with no degrees of freedom."""
    if _is_normal(freedom):
        return z_multiplier(level)
    tail = _tail(level)
    if np.ndim(freedom) == 0:
        return -_special().stdtrit(freedom, tail)
    # A quantile takes microseconds, and millions of fits share a few sample sizes.
    distinct = np.unique(freedom)
    return -_special().stdtrit(distinct, tail)[np.searchsorted(distinct, freedom)]


def z_multiplier(level: object) -> Any:
    return -_special().ndtri(_tail(level))
