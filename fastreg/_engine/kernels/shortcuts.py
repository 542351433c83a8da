"""The door's short way, for the columns of a line that are arrays or pandas Series of numbers."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from ..._core import ModelForm, fit_model_arrays
from ..._data.containers import label_of
from ..._model.remembered import Remembered
from ..._model.terms import Terms
from ..._model.variables import PLAIN, Context, Variable
from ..solutions.model_array import ModelArray, form_of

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


_MOST_PLAIN_PREDICTORS = 64


def fit_plain_arrays(x: Any, y: Any, degree: int) -> tuple[ModelArray, Terms] | None:
    if type(x) is not np.ndarray or x.ndim != 2 - bool(degree):
        return None
    count = 1 if degree else x.shape[1]
    if not 1 <= count <= _MOST_PLAIN_PREDICTORS:
        return None
    form, terms = _plain_model(count, degree)
    rows = fit_model_arrays(form, x, y, None)
    return rows and (ModelArray(form, *rows), terms)


@lru_cache
def _plain_model(count: int, degree: int) -> tuple[ModelForm, Terms]:
    xs = [Variable("x")] if degree else [Variable(f"x{j}") for j in range(count)]
    terms = Terms("polynomial" if degree else "multiple", xs, Variable("y"), "day", False)
    terms = terms._replace(degree=degree, epsilons=() if degree else [2.0**-52] * count)
    return form_of(terms, True, False, True), terms


ALL = []
