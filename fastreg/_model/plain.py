"""The door's short way, for the columns of a line that are arrays or pandas Series of numbers."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from .._data.containers import label_of
from .remembered import Remembered
from .variables import PLAIN, Context, Variable

_WEIGHTED = PLAIN._replace(weighted=True)


def as_plain(x: Any, y: Any, weights: Any) -> tuple[Any, Any, Any, Context]:
    """Series give up their arrays if their indexes agree. The core takes nothing but arrays."""
    sigma = weights if type(weights) is float else None  # the core takes no one weight
    if type(x) is type(y) is np.ndarray:
        if sigma:
            return x, y, sigma, _named(None, None, None, True, sigma)
        return x, y, weights, PLAIN if weights is None else _WEIGHTED
    series = getattr(sys.modules.get("pandas"), "Series", None)
    if not (type(x) is type(y) is series and (index := x.index).equals(y.index)):
        return x, y, weights, PLAIN
    if type(weights) is series and index.equals(weights.index):
        weights = weights.values
    context = _named(label_of(x), label_of(y), "pandas", weights is not None, sigma)
    return x.values, y.values, weights, context


@lru_cache(256)
def _named(
    x: str | None, y: str | None, library: str | None, weighted: bool, sigma: float | None
) -> Context:
    variables = Variable(x or "x", named=bool(x)), Variable(y or "y", named=bool(y))
    return Context.of(
        *variables, None, weighted, library, None, Remembered((), sigma, sigma is not None)
    )
