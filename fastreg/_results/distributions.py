"""Tail areas and quantiles. SciPy is slow to import, so it loads on first use."""

from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from .._base.pool import map_in_threads, thread_count

_P_VALUE_COST = 20


@cache
def _special() -> Any:
    import scipy.special

    return scipy.special


def _is_normal(freedom: Any) -> bool:
    return isinstance(freedom, float) and freedom == np.inf


def _t_below(t: Any, freedom: Any, workers: int | None) -> Any:
    if _is_normal(freedom):
        return _special().ndtr(t)
    stdtr = _special().stdtr
    if type(t) is float or (threads := thread_count(_P_VALUE_COST * t.size, workers)) == 1:
        return stdtr(freedom, t)
    arrays = t, np.broadcast_to(freedom, t.shape), np.empty(t.shape)
    parts = zip(*(np.array_split(a, threads, int(np.argmax(t.shape))) for a in arrays), strict=True)
    map_in_threads(lambda part: stdtr(part[1], part[0], out=part[2]), list(parts))
    return arrays[2]


def two_sided_p(t: Any, freedom: Any, workers: int | None = None) -> Any:
    """Taken from the lower tail, so that small values keep their digits."""
    return 2 * _t_below(-abs(t), freedom, workers)


def sided_p(t: Any, freedom: Any, alternative: str) -> Any:
    if alternative == "two-sided":
        return two_sided_p(t, freedom)
    return _t_below(t if alternative == "less" else -t, freedom, None)


def f_tail(f: Any, model_freedom: Any, freedom: Any) -> Any:
    if _is_normal(freedom):
        return chi_squared_tail(f * model_freedom, model_freedom)
    return _special().fdtrc(model_freedom, freedom, f)


def chi_squared_tail(value: Any, freedom: Any) -> Any:
    return np.where(freedom > 0, _special().chdtrc(freedom, value), np.nan)


def _tail(level: object) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95, not {level!r}")
    return (1 - float(level)) / 2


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
