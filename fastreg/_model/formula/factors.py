"""Evaluates the factors of a formula, such as `np.log(x)`, under fastreg's rules.

A factor is evaluated only in the rows where everything that it reads is present, so a missing value
always makes the row missing. `lag` is computed here, within each key. Any other factor must give
each row a value of its own, whatever the other rows are, apart from the state that formulaic keeps.
"""

import ast
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ..._base.options import as_integer
from ..._base.wide import EXACT_BELOW
from ..observations import MOST_PREDICTORS
from .arithmetic import guarded, helpers
from .text import package

_BASES = "poly", "bs", "cc", "cr", "cs"  # whose second argument is their number of columns


class Values(NamedTuple):
    """A column, or what formulaic makes of some, in just the rows where it is present."""

    values: Any
    is_present: Any  # for every row

    def at(self, rows: Any) -> Any:
        """Return the values in these rows, all of which must be present."""
        if len(rows) == len(self.is_present) and np.array_equal(rows, np.arange(len(rows))):
            return self.values
        return _taken(self.values, self.is_present.cumsum()[rows] - 1)


def unwrapped(values: Any) -> Any:
    """Return values without the proxy in which formulaic keeps their metadata."""
    return getattr(values, "__wrapped__", values)


def with_metadata_of(model: Any, values: Any) -> Any:
    """Return these values with any metadata that formulaic gave to `model`."""
    metadata = getattr(model, "__formulaic_metadata__", None)
    return package().FactorValues(values, metadata=metadata) if metadata else values


def _taken(values: Any, places: Any) -> Any:
    own = unwrapped(values)
    if isinstance(own, dict):
        some = {name: _taken(column, places) for name, column in own.items()}
    else:
        some = own.iloc[places].reset_index(drop=True) if hasattr(own, "iloc") else own[places]
    return with_metadata_of(values, some)


def columns_of(values: Any) -> list[Any]:
    """Return each of a factor's columns, as a Series or a 1-D array."""
    columns = unwrapped(package("formulaic.utils.cast").as_columns(unwrapped(values)))
    return [*map(unwrapped, columns.values())] if isinstance(columns, dict) else [columns]


class Checks(NamedTuple):
    """What is asked of factors while they are fitted."""

    many_fits: str | None  # a keyword that gives each fit rows of its own, such as "by="


class Evaluator(NamedTuple):
    columns: Mapping[str, Values]
    rows: int
    context: Mapping[str, Any]
    state: dict[str, Any]  # that of formulaic's stateful transforms, which fitting fills in
    keys: Callable[[], Any]  # gives the number of each row's key, or -1; or None if there is none
    checks: Checks | None = None

    def evaluated(self, factor: Any) -> Values:
        """Return the values of one of formulaic's factors, other than a literal."""
        if factor.eval_method.value == "lookup":
            return self.columns[factor.expr]
        columns = dict(self.columns)  # to which it adds a Python name for each `odd name`
        text = package("formulaic.utils.code").sanitize_variable_names(factor.expr, columns, {})
        with np.errstate(all="ignore"):
            return self._replace(columns=columns)._of_tree(ast.parse(text, mode="eval").body)

    def _of_tree(self, tree: ast.expr) -> Values:
        code = _Code(tree, self)
        is_present = np.ones(self.rows, bool)
        for column in code.reads.values():
            is_present &= column.is_present
        if not len(rows := np.flatnonzero(is_present)):
            return Values(None, is_present)
        try:
            values = code.run(rows, self.state, is_fitting=bool(self.checks))
        except Exception as error:
            raise ValueError(
                f"the formula cannot be evaluated: {code.original} gives "
                f"{type(error).__name__}: {error}"
            ) from error
        is_null = np.any([package("pandas").isna(own) for own in columns_of(values)], axis=0)
        if is_null.any():
            is_present[rows[is_null]] = False
            values = _taken(values, np.flatnonzero(~is_null))
        found = Values(values, is_present)
        if self.checks and is_present.any():
            _check_row_by_row(code, found, self.state, self.checks)
        return found

    def lagged(self, call: ast.Call) -> Values:
        """Return the values of `lag(x, offset)`: those of x so many rows earlier in its key."""
        inner = self._of_tree(call.args[0])
        given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        offset = eval(ast.unparse(given[0]), dict(self.context)) if given else 1
        offset = as_integer("the offset of lag", offset)
        keys = self.keys()
        keys = np.zeros(self.rows, int) if keys is None else keys
        order, sources = np.argsort(keys, kind="stable"), np.empty(self.rows, int)
        places = np.arange(self.rows) - min(max(offset, -self.rows), self.rows)
        sources[order] = np.where((places >= 0) & (places < self.rows), places, -1)
        sources = np.where(sources < 0, -1, order[sources])
        is_present = (sources >= 0) & (keys >= 0) & (keys[sources] == keys)
        is_present &= inner.is_present[sources]
        return Values(inner.at(sources[is_present]) if is_present.any() else None, is_present)


class _Code(ast.NodeTransformer):
    """A factor's Python, with each `lag` replaced by a column and its arithmetic guarded."""

    def __init__(self, tree: ast.expr, evaluator: Evaluator) -> None:
        self._evaluator, self.original = evaluator, ast.unparse(tree)
        self.reads: dict[str, Values] = {}
        # formulaic files a transform's state under the text of its call, which must not change.
        self._calls: dict[str, str] = {}
        self._text = ast.unparse(self.visit(deepcopy(tree)))

    def generic_visit(self, node: ast.AST) -> ast.AST:
        node = super().generic_visit(node)
        return guarded(node, self.reads) if isinstance(node, ast.expr) else node

    def _left_alone(self, node: ast.AST) -> ast.AST:
        """Note what a nested scope reads. It cannot call helpers, which are not globals."""
        for name in (own.id for own in ast.walk(node) if isinstance(own, ast.Name)):
            self._read(name)
        return node

    visit_Lambda = visit_ListComp = visit_GeneratorExp = _left_alone

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self._read(node.id)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        evaluator, original, name = self._evaluator, ast.unparse(node), ast.unparse(node.func)
        built_in = package("formulaic.transforms").TRANSFORMS.get(name)
        is_built_in = built_in and evaluator.context.get(name, built_in) is built_in
        if is_built_in and name == "lag" and node.args:
            alias = f"_lag_{len(self.reads)}"
            self.reads[alias] = evaluator.lagged(node)
            return ast.Name(alias, ast.Load())
        if is_built_in and name == "Q" and node.args:
            self._read(getattr(node.args[0], "value", ""))
        if is_built_in and evaluator.checks:
            _check_built_in(name, node)
        rewritten = self.generic_visit(node)
        self._calls[ast.unparse(rewritten)] = original
        return rewritten

    def _read(self, name: str) -> None:
        if name in self._evaluator.columns:
            self.reads[name] = self._evaluator.columns[name]

    def run(self, rows: Any, state: dict[str, Any], is_fitting: bool = False) -> Any:
        """Return the factor's values in these rows, and add to `state` whatever it learns."""
        layers = package("formulaic.utils.layered_mapping").LayeredMapping
        data = layers({name: own.at(rows) for name, own in self.reads.items()}, name="data")
        built_in = package("formulaic.transforms").TRANSFORMS | {"C": _categorical}
        names = layers(data, helpers(is_fitting), self._evaluator.context, built_in)
        own = {new: state[old] for new, old in self._calls.items() if old in state}
        evaluate = package("formulaic.utils.stateful_transforms").stateful_eval
        values = evaluate(self._text, names, None, own, None)
        state |= {old: own[new] for new, old in self._calls.items() if new in own}
        return with_metadata_of(values, _as_rows(unwrapped(values), len(rows)))


def _as_rows(values: Any, count: int) -> Any:
    """Return what some code gave, as Series or arrays that have this many rows."""
    if isinstance(values, dict):
        return {name: _as_rows(unwrapped(own), count) for name, own in values.items()}
    if np.ndim(values) < 2:
        values = package("pandas").Series(values if np.ndim(values) else [values] * count)
        is_numbers = values.dtype == object and set(map(type, values)) <= {int, float}
        values = (values.astype(float) if is_numbers else values).reset_index(drop=True)
    if len(values) != count:
        raise ValueError(f"it has {len(values):,} values for {count:,} rows")
    return values


def _categorical(data: Any, *arguments: Any, **keywords: Any) -> Any:
    """Do as formulaic's `C` does, but name a level 2 rather than 2.0."""
    series = package("pandas").Series(unwrapped(data))
    if series.dtype.kind == "f" and (series % 1 == 0).all() and series.abs().max() < EXACT_BELOW:
        series = series.astype("int64")
    return package("formulaic.transforms").C(series, *arguments, **keywords)


def _check_built_in(name: str, call: ast.Call) -> None:
    if name == "exp10":
        raise ValueError("formulaic's exp10(x) gives x**10; for a power of ten, write I(10**x)")
    counts = [*call.args[1:2], *(k.value for k in call.keywords if k.arg in ("degree", "df"))]
    for count in (getattr(node, "value", None) for node in counts if name in _BASES):
        if isinstance(count, int) and count > MOST_PREDICTORS:
            raise ValueError(
                f"{ast.unparse(call)} has {count:,} columns, but X may have {MOST_PREDICTORS:,}"
            )


def _check_row_by_row(code: _Code, found: Values, state: dict[str, Any], checks: Checks) -> None:
    """Raise unless a few telling rows get the same values when each is evaluated alone."""
    rows = np.flatnonzero(found.is_present)
    inputs = [column for own in code.reads.values() for column in columns_of(own.at(rows))[:1]]
    outputs = [np.asarray(column) for column in columns_of(found.values)]
    ordered = [a for a in map(np.asarray, (*inputs, outputs[0])) if a.dtype.kind in "biufMm"]
    places = {0, len(rows) - 1, *(int(end()) for a in ordered for end in (a.argmin, a.argmax))}

    def agrees(place: int, state: dict[str, Any]) -> bool:
        try:  # as two rows, so that nothing is mistaken for a scalar
            alone = columns_of(code.run(rows[[place, place]], state))
            return all(_is_same(a, b, place) for a, b in zip(alone, outputs, strict=True))
        except Exception:  # as quantiles of a single value may raise
            return False

    if not all(agrees(place, dict(state)) for place in places):
        raise ValueError(
            f"{code.original} depends on other rows, so new rows would get other values than the "
            "fitted ones did. Use center(x), scale(x) or lag(x), which fastreg carries to new "
            "rows, or add it to the data as a column"
        )
    if checks.many_fits and not all(agrees(place, {}) for place in places):
        raise ValueError(
            f"{code.original} takes constants, such as a mean or knots, from all the rows, but "
            f"with {checks.many_fits} each fit has rows of its own. Give the constants yourself, "
            "as in I(x - 5) or poly(x, 2, raw=True), or add it to the data as a column"
        )


def _is_same(alone: Any, column: Any, place: int) -> bool:
    alone = np.asarray(alone)
    if column.dtype.kind != "f":
        return bool((alone == column[place]).all())
    # A vectorised function may round the last few elements of an array differently.
    finite = column[np.isfinite(column)]
    return bool(np.allclose(alone, column[place], 1e-13, len(finite) and 1e-13 * np.ptp(finite)))
