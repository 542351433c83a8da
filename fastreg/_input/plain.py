"""The door's short way, for the columns of a line that are arrays or pandas Series of numbers."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from .containers import label_of
from .variables import PLAIN, Context, Variable

_WEIGHTED = PLAIN._replace(weighted=True)


def as_plain(x: Any, y: Any, weights: Any) -> tuple[Any, Any, Any, Context]:
    """Series give up their arrays if their indexes agree. The core takes nothing but arrays."""
    if type(x) is type(y) is np.ndarray:
        return x, y, weights, PLAIN if weights is None else _WEIGHTED
    series = getattr(sys.modules.get("pandas"), "Series", None)
    if not (type(x) is type(y) is series and (index := x.index).equals(y.index)):
        return x, y, weights, PLAIN
    if type(weights) is series and index.equals(weights.index):
        weights = weights.values
    return x.values, y.values, weights, _of_series(label_of(x), label_of(y), weights is not None)


@lru_cache(256)
def _of_series(x: str | None, y: str | None, weighted: bool) -> Context:
    variables = Variable(x or "x", named=bool(x)), Variable(y or "y", named=bool(y))
    return Context.of(*variables, None, weighted, "pandas")
