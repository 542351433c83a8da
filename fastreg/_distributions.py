"""Tail areas and quantiles. SciPy is slow to import, so it loads on first use."""

from functools import cache
from typing import Any


@cache
def _special() -> Any:
    import scipy.special

    return scipy.special


def two_sided_p(t: Any, freedom: Any) -> Any:
    """Taken from the lower tail, so that small values keep their digits."""
    return 2 * _special().stdtr(freedom, -abs(t))
