"""`fit_formula`: a multiple regression, written as a formula."""

import inspect
from typing import Any, Unpack, overload

from .._base.options import check_choice
from .._base.time_units import PER
from .._input.choices import remembered, which_rows
from .._input.door import as_floats
from .._input.formula import Formula
from .._input.formula_text import columns_and_context
from .._input.names import Names, check_names, known_columns
from .._input.sureness import HowSure
from .._input.variables import Floats
from .._results.model_fit import ModelFit
from .._sources.driver import loaded
from .keywords import ForMany, ForOne
from .multiple import fit_multiple

_PER_ROW = "weights", "by", "on", "cluster", "absorb"  # in the order of the inputs


@overload
def fit_formula(
    formula: str, data: Any, *, absorb: Any = ..., **keywords: Unpack[ForOne]
) -> ModelFit[float]: ...
@overload
def fit_formula(
    formula: str, data: Any, *, absorb: Any = ..., **keywords: Unpack[ForMany]
) -> ModelFit[Floats]: ...
def fit_formula(formula: str, data: Any, **keywords: Any) -> ModelFit:
    """Fit a formula such as "cnt ~ temp * C(season) + np.log(hum)". It needs formulaic.

    Parameters
    ----------
    formula : str
        In formulaic's grammar. It is run as Python, and may name the caller's functions and
        constants, so it must not come from someone you do not trust. "- 1" drops the intercept.
    data : frame or path
        Its columns are loaded, and the formula's are made in memory.

    Notes
    -----
    The keywords are those of `fit_multiple`. The result's methods take a table of the columns that
    the formula names, in place of X or of y.
    """
    caller: Any = inspect.currentframe()
    scope = {**caller.f_back.f_globals, **caller.f_back.f_locals}
    per, known = keywords.get("per", "day"), known_columns(data)
    check_choice("per", per, PER)
    parsed = Formula(formula, *columns_and_context(formula, known, scope), per)
    check_names(parsed.columns, parsed.columns if known is None else known, "a name in the formula")
    if callable(keywords.get("weights")) or callable(keywords.get("sigma")):
        raise TypeError("a formula has no one x for weights or sigma to be a function of")
    has_sigmas = isinstance(keywords.get("sigma"), str) and keywords.get("weights") is None
    roles = ["sigma" if has_sigmas and role == "weights" else role for role in _PER_ROW]
    given, _, *others = loaded(data, (Names(parsed.columns), None, *map(keywords.get, roles)))
    weights = None if has_sigmas else others[0]
    weightless = weights is not None and ~(as_floats(weights, "weights") > 0)
    policy = keywords.get("nan_policy", "raise")
    parsed, xs, y, has_intercept = parsed.fitted(given, policy, weightless)
    if keywords.setdefault("intercept", has_intercept) != has_intercept:
        raise ValueError('the formula decides on the intercept: it has one unless it ends in "- 1"')
    model = fit_multiple(xs, y, **keywords | dict(zip(roles, others, strict=True)))
    weights, by, on, cluster, absorb = map(keywords.get, roles)
    sure = HowSure(model.cov, sigma=model._terms.remembered.weights)
    rows = which_rows(None, keywords.get("window"), keywords.get("halflife"), on, None)
    kept = remembered(("X", "y", weights, by, None, cluster, absorb), sure, rows, data)
    model._terms = model._terms._replace(formula=parsed, remembered=kept)
    return model
