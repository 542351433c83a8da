"""Evaluates the factors of a formula, such as `np.log(x)`, under fastreg's rules.

A factor is evaluated only in the rows where everything that it reads is present, so a missing value
always makes the row missing. `lag` is computed here, within each key. Any other factor must give
each row a value of its own, whatever the other rows are, apart from the state that formulaic keeps.

Integers must not overflow. Columns of whole numbers below 2⁵³ enter a formula as floats. That
leaves larger ones, such as epoch nanoseconds, and those that the code makes, such as `t.dt.year`,
so the code's arithmetic is rewritten to be exact where int64 holds the result, and else in floats.
"""

import ast
import operator
from collections.abc import Callable, Container, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.double_double import EXACT_BELOW, size_and_tolerance, split
from ..._base.options import as_integer
from ..observations import MAX_PREDICTORS
from .parsing import formula_module

# The second argument of these transforms is their number of columns.
_BASES = "poly", "bs", "cc", "cr", "cs"

_OPERATIONS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow"}
# A column of integers becomes floats for these methods. The last three hand it to a function.
_ARITHMETIC_METHODS = {
    *("add", "sub", "mul", "pow", "multiply", "subtract", "radd", "rsub", "rmul", "rpow"),
    *("pipe", "transform", "agg"),
}
# It also becomes floats as the argument of any function but these.
_KEEP_INTEGERS = {
    *("C", "I", "Q", "hashed", "lag", "abs", "take", "choose", "isin", "gcd"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "right_shift"),
}
_LARGEST_EXACT = 2.0**62

_Rows = NDArray[np.intp]


class PresentValues(NamedTuple):
    """The values of a column or a factor, in just the rows where it is not missing."""

    values: Any
    is_present: NDArray[np.bool_]  # for every row

    def at(self, rows: _Rows) -> Any:
        """Return the values in these rows, all of which must be present."""
        if len(rows) == len(self.is_present) and np.array_equal(rows, np.arange(len(rows))):
            return self.values
        return _take_rows(self.values, self.is_present.cumsum()[rows] - 1)


def without_metadata(values: Any) -> Any:
    """Return values without the proxy in which formulaic keeps their metadata."""
    return getattr(values, "__wrapped__", values)


def with_metadata_of(source: Any, values: Any) -> Any:
    """Return these values with any metadata that formulaic gave to `source`."""
    metadata = getattr(source, "__formulaic_metadata__", None)
    return formula_module().FactorValues(values, metadata=metadata) if metadata else values


def _take_rows(values: Any, rows: _Rows) -> Any:
    """Return some rows of a factor's values: a Series, an array, or a dictionary of either."""
    bare = without_metadata(values)
    if isinstance(bare, dict):
        taken = {name: _take_rows(column, rows) for name, column in bare.items()}
    elif hasattr(bare, "iloc"):
        taken = bare.iloc[rows].reset_index(drop=True)
    else:
        taken = bare[rows]
    return with_metadata_of(values, taken)


def factor_columns(values: Any) -> list[Any]:
    """Return each of a factor's columns, as a Series or a 1-D array."""
    columns = without_metadata(
        formula_module("formulaic.utils.cast").as_columns(without_metadata(values))
    )
    return [*map(without_metadata, columns.values())] if isinstance(columns, dict) else [columns]


class FactorChecks(NamedTuple):
    """The settings for the checks that factors must pass while they are fitted."""

    other_rows: str | None  # a keyword with which a fit's rows are not the table's, such as "by="


class Evaluator(NamedTuple):
    """Evaluates factors over one table. It fits their transforms if it has `checks`."""

    columns: Mapping[str, PresentValues]
    rows: int
    context: Mapping[str, Any]
    state: dict[str, Any]  # that of formulaic's stateful transforms, which fitting fills in
    keys: Callable[[], NDArray[Any] | None]  # gives each row's key as a code or -1, if it has keys
    checks: FactorChecks | None = None

    def evaluate_factor(self, factor: Any) -> PresentValues:
        """Return the values of one of formulaic's factors, other than a literal."""
        if factor.eval_method.value == "lookup":
            return self.columns[factor.expr]
        columns = dict(self.columns)  # formulaic adds a Python name for each `odd name`.
        text = formula_module("formulaic.utils.code").sanitize_variable_names(
            factor.expr, columns, {}
        )
        with np.errstate(all="ignore"):
            return self._replace(columns=columns)._evaluate_tree(ast.parse(text, mode="eval").body)

    def _evaluate_tree(self, tree: ast.expr) -> PresentValues:
        """Return an expression's values, in the rows where they and its inputs are present."""
        code = _Code(tree, self)
        is_present = np.ones(self.rows, bool)
        for column in code.reads.values():
            is_present &= column.is_present
        if not len(rows := np.flatnonzero(is_present)):
            return PresentValues(None, is_present)
        try:
            values = code.run(rows, self.state, is_fitting=bool(self.checks))
        except Exception as error:
            raise ValueError(
                f"the formula cannot be evaluated: {code.original} gives "
                f"{type(error).__name__}: {error}"
            ) from error
        is_null = np.any(
            [formula_module("pandas").isna(column) for column in factor_columns(values)], axis=0
        )
        if is_null.any():
            is_present[rows[is_null]] = False
            values = _take_rows(values, np.flatnonzero(~is_null))
        found = PresentValues(values, is_present)
        if self.checks and is_present.any():
            _check_row_by_row(code, found, self.state, self.checks)
        return found

    def evaluate_lag(self, call: ast.Call) -> PresentValues:
        """Return the values of `lag(x, offset)`: those of x so many rows earlier in its key."""
        inner = self._evaluate_tree(call.args[0])
        given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        offset = eval(ast.unparse(given[0]), dict(self.context)) if given else 1
        offset = as_integer("the offset of lag", offset)
        keys = self.keys()
        keys = np.zeros(self.rows, int) if keys is None else keys
        # Each row's source is the row that lies `offset` rows before it, once sorted by key.
        order, sources = np.argsort(keys, kind="stable"), np.empty(self.rows, int)
        indices = np.arange(self.rows) - min(max(offset, -self.rows), self.rows)
        sources[order] = np.where((indices >= 0) & (indices < self.rows), indices, -1)
        sources = np.where(sources < 0, -1, order[sources])
        is_present = (sources >= 0) & (keys >= 0) & (keys[sources] == keys)
        is_present &= inner.is_present[sources]
        return PresentValues(
            inner.at(sources[is_present]) if is_present.any() else None, is_present
        )


class _Code(ast.NodeTransformer):
    """A factor's Python, with each `lag` replaced by a column and its arithmetic guarded."""

    def __init__(self, tree: ast.expr, evaluator: Evaluator) -> None:
        self._evaluator, self.original = evaluator, ast.unparse(tree)
        self.reads: dict[str, PresentValues] = {}
        # formulaic stores a transform's state under the text of its call, which must not change.
        self._calls: dict[str, str] = {}
        self._text = ast.unparse(self.visit(deepcopy(tree)))

    def generic_visit(self, node: ast.AST) -> ast.AST:
        node = super().generic_visit(node)
        return _guard_overflow(node, self.reads) if isinstance(node, ast.expr) else node

    def _visit_nested_scope(self, node: ast.AST) -> ast.AST:
        """Note what a nested scope reads, but do not guard it: it cannot see the guards."""
        for name in (child.id for child in ast.walk(node) if isinstance(child, ast.Name)):
            self._read(name)
        return node

    visit_Lambda = visit_ListComp = visit_GeneratorExp = _visit_nested_scope

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self._read(node.id)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        evaluator, original, name = self._evaluator, ast.unparse(node), ast.unparse(node.func)
        built_in = formula_module("formulaic.transforms").TRANSFORMS.get(name)
        is_built_in = built_in and evaluator.context.get(name, built_in) is built_in
        if is_built_in and name == "lag" and node.args:
            alias = f"_lag_{len(self.reads)}"
            self.reads[alias] = evaluator.evaluate_lag(node)
            return ast.Name(alias, ast.Load())
        if is_built_in and name == "Q" and node.args:
            self._read(getattr(node.args[0], "value", ""))
        if is_built_in and evaluator.checks:
            _check_built_in(name, node)
        rewritten = self.generic_visit(node)
        self._calls[ast.unparse(rewritten)] = original
        return rewritten

    def _read(self, name: str) -> None:
        """Note that the code reads this name, if it is a column."""
        if name in self._evaluator.columns:
            self.reads[name] = self._evaluator.columns[name]

    def run(self, rows: _Rows, state: dict[str, Any], is_fitting: bool = False) -> Any:
        """Return the factor's values in these rows, and add to `state` whatever it learns."""
        layers = formula_module("formulaic.utils.layered_mapping").LayeredMapping
        data = layers({name: column.at(rows) for name, column in self.reads.items()}, name="data")
        built_in = formula_module("formulaic.transforms").TRANSFORMS | {"C": _categorical}
        names = layers(data, _overflow_guards(is_fitting), self._evaluator.context, built_in)
        rekeyed = {new: state[old] for new, old in self._calls.items() if old in state}
        evaluate = formula_module("formulaic.utils.stateful_transforms").stateful_eval
        values = evaluate(self._text, names, None, rekeyed, None)
        state |= {old: rekeyed[new] for new, old in self._calls.items() if new in rekeyed}
        return with_metadata_of(values, _as_rows(without_metadata(values), len(rows)))


def _as_rows(values: Any, count: int) -> Any:
    """Return what some code gave, as Series or arrays that have this many rows."""
    if isinstance(values, dict):
        return {name: _as_rows(without_metadata(column), count) for name, column in values.items()}
    if np.ndim(values) < 2:
        values = formula_module("pandas").Series(values if np.ndim(values) else [values] * count)
        is_numbers = values.dtype == object and set(map(type, values)) <= {int, float}
        values = (values.astype(float) if is_numbers else values).reset_index(drop=True)
    if len(values) != count:
        raise ValueError(f"it has {len(values):,} values for {count:,} rows")
    return values


def _categorical(data: Any, *arguments: Any, **keywords: Any) -> Any:
    """Do as formulaic's `C` does, but name a level 2 rather than 2.0."""
    series = formula_module("pandas").Series(without_metadata(data))
    if series.dtype.kind == "f" and (series % 1 == 0).all() and series.abs().max() < EXACT_BELOW:
        series = series.astype("int64")
    return formula_module("formulaic.transforms").C(series, *arguments, **keywords)


def _check_built_in(name: str, call: ast.Call) -> None:
    """Raise for a call of formulaic's own transform that would mislead, or be too wide."""
    if name == "exp10":
        raise ValueError("formulaic's exp10(x) gives x**10; for a power of ten, write I(10**x)")
    counts = [*call.args[1:2], *(k.value for k in call.keywords if k.arg in ("degree", "df"))]
    for count in (getattr(node, "value", None) for node in counts if name in _BASES):
        if isinstance(count, int) and count > MAX_PREDICTORS:
            raise ValueError(
                f"{ast.unparse(call)} has {count:,} columns, but X may have {MAX_PREDICTORS:,}"
            )


def _check_row_by_row(
    code: _Code, found: PresentValues, state: dict[str, Any], checks: FactorChecks
) -> None:
    """Raise unless the first, last and most extreme rows get the same values when each is alone."""
    rows = np.flatnonzero(found.is_present)
    inputs = [first for read in code.reads.values() for first in factor_columns(read.at(rows))[:1]]
    outputs = [np.asarray(column) for column in factor_columns(found.values)]
    probes = {0, len(rows) - 1}
    for column in map(np.asarray, (*inputs, outputs[0])):
        if column.dtype.kind in "biufMm":
            probes |= {int(column.argmin()), int(column.argmax())}

    def agrees(index: int, state: dict[str, Any]) -> bool:
        try:
            # The row is doubled, so that nothing is mistaken for a scalar.
            alone = factor_columns(code.run(rows[[index, index]], state))
            return all(_is_same(a, b, index) for a, b in zip(alone, outputs, strict=True))
        except Exception:  # Quantiles of a single value may raise, for example.
            return False

    if not all(agrees(index, dict(state)) for index in probes):
        raise ValueError(
            f"{code.original} depends on other rows, so new rows would get other values than the "
            "fitted ones did. Use center(x), scale(x) or lag(x), which fastreg carries to new "
            "rows, or add it to the data as a column"
        )
    if checks.other_rows and not all(agrees(index, {}) for index in probes):
        raise ValueError(
            f"{code.original} takes constants, such as a mean or knots, from all the rows, but "
            f"with {checks.other_rows} those are not the rows of a fit. Give the constants "
            "yourself, as in I(x - 5) or poly(x, 2, raw=True), or add it to the data as a column"
        )


def _is_same(alone: Any, column: NDArray[Any], index: int) -> bool:
    """Return whether a row that was evaluated alone has the value of `column[index]`."""
    alone = np.asarray(alone)
    if column.dtype.kind != "f":
        return bool((alone == column[index]).all())
    # A vectorised function may round the last few elements of an array differently.
    finite = column[np.isfinite(column)]
    tolerance = 1e-13 * np.ptp(finite) if len(finite) else 0
    return bool(np.allclose(alone, column[index], 1e-13, tolerance))


def _guard_overflow(node: ast.expr, columns: Container[str]) -> ast.expr:
    """Return one node of a syntax tree, rewritten to call a guard wherever it could overflow."""

    def reads_a_column(tree: ast.expr) -> bool:
        names = (child.id for child in ast.walk(tree) if isinstance(child, ast.Name))
        return any(name in columns or name == "Q" for name in names)

    def as_floats(tree: ast.expr) -> ast.expr:
        is_guarded = reads_a_column(tree) and not isinstance(tree, ast.Starred)
        return _call("_as_floats", tree) if is_guarded else tree

    if not reads_a_column(node):
        return node
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
        if isinstance(node.right, ast.Constant) and not isinstance(node.right.value, bool):
            raise ValueError("in a formula's Python, ^ is not a power; write ** instead")
    elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATIONS:
        return _call("_exactly", ast.Constant(_OPERATIONS[type(node.op)]), node.left, node.right)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _call("_exactly", ast.Constant("mul"), ast.Constant(-1), node.operand)
    elif isinstance(node, ast.Call):
        if ast.unparse(node.func).rpartition(".")[2] not in _KEEP_INTEGERS:
            node.args = [*map(as_floats, node.args)]
        if isinstance(node.func, ast.Attribute) and node.func.attr in _ARITHMETIC_METHODS:
            node.func.value = as_floats(node.func.value)
    return node


def _call(guard: str, *arguments: ast.expr) -> ast.Call:
    """Return the syntax tree of a call to one of the `_overflow_guards`."""
    return ast.Call(ast.Name(guard, ast.Load()), list(arguments), [])


def _is_column_of(kinds: str, value: Any) -> bool:
    """Return whether this is a Series or a 1-D array of one of these kinds of dtype."""
    return getattr(value, "ndim", 0) == 1 and getattr(value.dtype, "kind", "O") in kinds


def _as_floats(is_strict: bool, value: Any) -> Any:
    """Return a column of integers as floats, for a function that might multiply them."""
    if not _is_column_of("iu", value):
        return value
    floats, lows = split(np.asarray(value))
    if is_strict and np.max(np.abs(lows)) > size_and_tolerance(floats)[1]:
        raise ValueError(
            f"a function takes whole numbers as floats, which would round away the digits in which "
            f"those near {floats[0]:g} differ; subtract a constant from them first"
        )
    return value.astype(float)


def _exact_operation(name: str, left: Any, right: Any) -> Any:
    """Return a sum, difference, product or power: exact if int64 holds it, and else in floats."""
    operation, operands = getattr(operator, name), (left, right)
    kinds = "iu" if name == "mul" else "iub"  # NumPy would add booleans as `or`.
    is_numerical = all(np.asarray(v).dtype.kind in "iubf" or type(v) is int for v in operands)
    if not (is_numerical and any(_is_column_of(kinds, v) for v in operands)):
        return operation(left, right)
    rounded = operation(*(v * 1.0 for v in operands))
    if not ((abs(rounded) < _LARGEST_EXACT).all() and _are_whole(rounded, *operands)):
        return rounded
    if name == "pow" and np.any(right < 0):
        return rounded
    # Arithmetic modulo 2⁶⁴ is exact whenever the result fits.
    exact = operation(*map(_modulo_2_to_64, operands))
    return type(rounded)(exact, rounded.index) if hasattr(rounded, "iloc") else exact


def _are_whole(*operands: Any) -> bool:
    """Return whether every value of every operand is a whole number that 64 bits can hold."""
    return all(np.all(v * 1.0 % 1 == 0) and np.all(abs(v * 1.0) < 2.0**64) for v in operands)


def _modulo_2_to_64(whole: Any) -> NDArray[np.int64]:
    """Return whole numbers below 2⁶⁴ as the int64 values that have the same bits."""
    values = np.asarray(whole)
    if values.dtype.kind == "f":
        values = np.where(values >= 2.0**63, values - 2.0**64, values)
    return np.atleast_1d(values).astype(np.int64)


def _overflow_guards(is_strict: bool) -> dict[str, Any]:
    """Return the functions that guarded code calls. If `is_strict`, they refuse to lose digits."""
    return {"_exactly": _exact_operation, "_as_floats": partial(_as_floats, is_strict)}
