"""`fit_formula`: a multiple regression, written as a formula."""

import inspect
from functools import partial
from typing import Any, Unpack, overload

import numpy as np

from .._base.options import Collinear, as_options
from .._data.categories import as_predictor
from .._data.column import Booleans, Column, missing_rows
from .._data.convert import as_column, as_floats
from .._data.keys import key_columns, key_parts
from .._data.labels import check_names, known_columns
from .._engine.covariance.date_order import check_date_columns, date_variables, rises_within
from .._engine.fixed_effects.levels import singleton_rows
from .._engine.prepare import prepare
from .._model.formula.evaluation import FactorChecks
from .._model.formula.formula import FittedRows, Formula
from .._model.formula.parsing import (
    check_operators,
    columns_and_context,
    names_taken_as_labels,
    split_fixed_effects,
)
from .._model.inputs import Inputs, Names, names_in
from .._model.observations import per_without_times
from .._model.remembered import with_fingerprint
from .._model.spec import MULTIPLE, CovarianceType, RowChoice, fit_spec, remember, window_of
from .._model.variables import Floats
from .._results.model_fit import ModelFit
from .._results.restricted import restricted, unrestricted
from .._sources.select import labels_in_file, load_inputs
from .line import ForMany, ForOne
from .models import fit_multiple


@overload
def fit_formula(
    formula: str,
    data: Any,
    *,
    absorb: Any = ...,
    collinear: Collinear = ...,
    **keywords: Unpack[ForOne],
) -> ModelFit[float]: ...
@overload
def fit_formula(
    formula: str,
    data: Any,
    *,
    absorb: Any = ...,
    collinear: Collinear = ...,
    **keywords: Unpack[ForMany],
) -> ModelFit[Floats]: ...
def fit_formula(formula: str, data: Any, **keywords: Any) -> ModelFit:
    """Fit a formula such as "cnt ~ temp * C(season) + np.log(hum)". It needs formulaic.

    Parameters
    ----------
    formula : str
        In formulaic's grammar. It is run as Python, and may name the caller's functions and
        constants, so it must not come from someone you do not trust. "- 1" drops the intercept,
        "y ~ 1" fits the mean, and "y ~ x | a + b" absorbs the keys a and b.
    data : frame or path
        Its columns are loaded, and the formula's are made in memory.

    Notes
    -----
    The keywords are those of `fit_multiple`. The result's methods take a table of the columns that
    the formula names, in place of X or of y.

    A row is missing if any variable that a term reads is. `lag` counts rows within each key of `by`
    and of the first fixed effect. Arithmetic that the grammar would discard, as in `x**2` outside
    `I()`, is an error, and so is a term that depends on other rows in a way that cannot be carried
    to new ones.
    """
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text, as in 'y ~ a + b', not {type(formula).__name__}")
    if callable(keywords.get("weights")) or callable(keywords.get("sigma")):
        raise TypeError("a formula has no one x for weights or sigma to be a function of")
    caller: Any = inspect.currentframe()
    scope, known = {**caller.f_back.f_globals, **caller.f_back.f_locals}, known_columns(data)
    options = as_options(
        True, keywords.get("nan_policy", "raise"), keywords.get("per"), keywords.get("workers")
    )
    formula, absorbed = split_fixed_effects(formula)
    if absorbed and keywords.setdefault("absorb", absorbed) is not absorbed:
        raise ValueError("the formula has fixed effects after its |, so leave out absorb=")
    # A "." stands for the columns other than y and those keys.
    others = known and [name for name in known if name not in absorbed or name in formula]
    doubts = check_operators(formula, others or ())
    parsed = Formula(formula, *columns_and_context(formula, others, scope), options.per)
    check_names(parsed.columns, parsed.columns if known is None else known, "a name in the formula")

    # A sigma that is not a column's name may be a constant, which is left to `fit_multiple`.
    sigma = keywords.get("sigma") if isinstance(keywords.get("sigma"), str) else None
    roles = "weights", "counts", "by", "on", "cluster", "absorb"
    named = Inputs(sigma=sigma, **{role: keywords.get(role) for role in roles})
    found = load_inputs(data, named._replace(x=Names(parsed.columns)))
    given = found.x | _labels_spelled_as_numbers(parsed, data, found.x)
    keys, key_names = _series_keys(named, found)
    if keys is not None:
        parsed = parsed._replace(keys=key_names)
    if parsed.has_lags:
        _check_lags(found, keys)
    weightless: Any = False
    for role in ("weights", "counts"):
        if (own := getattr(found, role)) is not None:
            weightless = weightless | ~(as_floats(own, role) > 0)
    changes_rows = [
        k for k in ("by", "window", "halflife", "counts") if keywords.get(k) is not None
    ]
    checks = FactorChecks(f"{changes_rows[0]}=" if changes_rows else None)
    rows = FittedRows(options.nan_policy, weightless, keys, checks, doubts, options.workers)
    if found.absorb is not None and found.by is None:
        rows = rows._replace(singletons=partial(_singletons, found, options.workers))
    parsed, xs, y, has_intercept = parsed.fit_columns(given, rows)

    if keywords.setdefault("intercept", has_intercept) != has_intercept:
        raise ValueError('the formula decides on the intercept: it has one unless it ends in "- 1"')
    if options.has_per and not any(column.clock for column in (*xs.values(), y)):
        _check_counts_times(parsed, given)
        del keywords["per"]
    model, only = unrestricted(fit_multiple(xs, y, **keywords | found._replace(x=None).given()))

    # The predictors may be made of dates without being dates, so that their order is unchecked.
    is_over_rows = CovarianceType(model.cov).is_serial and found.on is None
    if parsed.has_lags and found.on is not None and model.cov == "HAC":
        _check_order_of_lags(found.on, keys)
    if is_over_rows and not date_variables(model._terms.xs):
        read = _as_columns({name: given[name] for name in parsed.read_by(parsed.sides[1])})
        is_used = ~(missing_rows(y) | weightless)
        check_date_columns(model.cov, read, is_used, keys, found.absorb is not None)

    # The result remembers this call's names, and not the arrays that `fit_multiple` was given.
    constant = model._terms.remembered.weights
    covariance = CovarianceType(model.cov, sigma=constant if isinstance(constant, float) else None)
    window = window_of(
        RowChoice(None, keywords.get("window"), keywords.get("halflife")), named.on, True
    )
    kept = remember(named._replace(x="X", y="y"), covariance, window, data)
    if window:
        groups = key_columns(found.by) if kept.by else ()
        times = as_column(found.on, "on") if kept.on else None
        kept = with_fingerprint(kept, groups, times, _as_columns(given))
    model._terms = model._terms._replace(formula=parsed, remembered=kept)
    fits: ModelFit = restricted(model, only)
    return fits


def _check_lags(found: Inputs, keys: Any) -> None:
    """Raise if these inputs leave it unclear which row is the one before another."""
    if keys is None and found.cluster is not None:
        raise ValueError(
            "lag counts rows within each key of by= or absorb=, but clusters may be either "
            "separate series or periods of one. Add the lagged column to the data instead"
        )
    if found.counts is not None:
        raise ValueError(
            "lag is not supported with counts=, since repeated rows have no order in time. Add the "
            "lagged column to the data instead"
        )


def _check_order_of_lags(on: Any, keys: Any) -> None:
    """Raise unless the row before each row is earlier in time."""
    if not rises_within(as_column(on, "on"), keys):
        raise ValueError(
            "lag counts rows within each key of by= and of the first fixed effect, but the times "
            "in on repeat or fall there. Sort the rows by time and absorb the panel's units first, "
            "or add the lagged column to the data"
        )


def _singletons(found: Inputs, workers: int | None, is_unused: Booleans) -> Booleans:
    """Return True in each of the used rows that the fixed effects leave out as a singleton."""
    zeros = np.broadcast_to(0.0, len(is_unused))
    y = Column("y", zeros, is_unused, True)
    inputs = Inputs(zeros, y, absorb=found.absorb, counts=found.counts)
    options = as_options(True, "omit", None, workers)
    spec = fit_spec(MULTIPLE, inputs, RowChoice(), None, "classical", None, options)
    return singleton_rows(prepare(spec))


def _series_keys(named: Inputs, found: Inputs) -> tuple[Any, list[str] | None]:
    """Return the keys within which rows follow each other in time, and any names that they have.

    They are those of `by` and of the first fixed effect.
    """
    if found.absorb is None:
        return found.by, names_in(named.by) if found.by is not None else None

    def listed(keys: Any, role: str) -> list[Any]:
        parts = key_parts(keys, role)
        return [*parts.values()] if isinstance(parts, dict) else parts

    by, by_names = ([], []) if found.by is None else (listed(found.by, "by"), names_in(named.by))
    first = (names_in(named.absorb) or [])[:1]
    names = [*by_names, *first] if first and by_names is not None else None
    return dict(enumerate([*by, listed(found.absorb, "absorb")[0]])), names


def _as_columns(given: dict[str, Any]) -> list[Column]:
    """Convert each of a table's columns, and label it with its name."""
    return [as_predictor(own, name)._replace(label=name) for name, own in given.items()]


def _labels_spelled_as_numbers(
    formula: Formula, data: Any, given: dict[str, Any]
) -> dict[str, Any]:
    """Return the columns in `C()` that a CSV file spells as numbers, but that differ as text."""
    found = {}
    for name, is_only_use in names_taken_as_labels(formula.sides[1]).items():
        if name in given and (labels := labels_in_file(data, name, given[name])):
            if not is_only_use:
                raise ValueError(
                    f"column {name!r} has labels such as 1.1 and 1.10 that are one number, but the "
                    "formula takes it both as labels and as numbers"
                )
            found[name] = labels
    return found


def _check_counts_times(formula: Formula, given: dict[str, Any]) -> None:
    """Raise unless some factor is a column of times, which the formula counts in `per`."""
    names = {f.expr for side in formula.sides for term in side for f in term.factors} & set(given)
    if not any(as_predictor(given[name], name).clock for name in names):
        raise ValueError(per_without_times(formula.per))
