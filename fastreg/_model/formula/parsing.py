"""Reads a formula's text with formulaic, and refuses arithmetic that it would discard.

Outside I(), the operators `+ - * / ** ^ :` add, remove and combine terms. So `x**2` is just x,
`1/x` is x too, and `a - b` is a. `check_operators` finds these in formulaic's own parse tree.
"""

import ast
import builtins
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..._base.extras import require
from ..observations import MAX_PREDICTORS

_QUOTED = re.compile(r"""`([^`]*)`|\bQ\(["']([^"']*)["']\)""")
_BRACKET_OR_BAR = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[][(){}|]""")
_KEY = rf"\s*(?:{_QUOTED.pattern}|C\(([\w.]+)\)|([\w.]+))\s*"
_TYPES = "bool", "float", "int", "str"
_MAX_CONSTANTS = 64  # The caller's array is a constant, such as knots, up to this size.
_PYTHON_SYMBOLS = {"^": "**", ":": "*"}
_PRODUCTS = "*", ":", "/", "in"


def formula_module(name: str = "formulaic") -> Any:
    """Import formulaic, one of its modules or pandas, which the formula extra installs."""
    return require(name, "a formula", "formula")


@contextmanager
def _parser_context(columns: Collection[str]) -> Iterator[dict[str, Any]]:
    """Yield the parser's context, in which "." stands for these columns, and reword its errors."""
    try:
        yield {"__formulaic_variables_available__": list(columns)}
    except (formula_module("formulaic.errors").FormulaicError, SyntaxError) as error:
        raise ValueError(
            "the formula cannot be read (an odd name goes in Q('…'), and arithmetic in I(…)): "
            f"{error}"
        ) from None


@lru_cache(maxsize=32)
def parse_sides(text: str, columns: tuple[str, ...]) -> tuple[Any, Any]:
    """Return the terms on the left and on the right. "." stands for these columns."""
    with _parser_context(columns) as context:
        parsed = formula_module().Formula.from_spec(text, context=context)
    left, right = (getattr(parsed, side, None) for side in ("lhs", "rhs"))
    if not all(isinstance(side, formula_module().SimpleFormula) for side in (left, right)):
        raise ValueError(
            f"a formula has one ~ and at most one |, as in 'y ~ a + b | firm', unlike {text!r}"
        )
    if not len(right or ()):
        raise ValueError(f"a formula needs a predictor or an intercept, but {text!r} has none")
    return left, right


def split_fixed_effects(text: str) -> tuple[str, list[str]]:
    """Return a formula without any "| a + b" at its end, and the names of those keys."""
    depth, bars = 0, []
    for token in _BRACKET_OR_BAR.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "|" and not depth:
            bars.append(token.start())
    if len(bars) != 1 or "~" not in text[: bars[0]]:
        return text, []
    keys = text[bars[0] + 1 :]
    if not re.fullmatch(rf"{_KEY}(\+{_KEY})*", keys):
        raise ValueError(
            f"the fixed effects after | must be names of columns joined by +, unlike "
            f"{keys.strip()!r}. For an effect of each combination of keys, add that column to the "
            "data"
        )
    return text[: bars[0]].rstrip(), ["".join(name) for name in re.findall(_KEY, keys)]


def names_used(terms: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """Yield each name in these terms, with its use: "column", "code", "attribute" or "value".

    A "column" is one for certain, "code" is called, and "attribute" is followed by a dot.
    formulaic's own list lacks the names inside `center` and the like.
    """
    return _names_in_factors(factor for term in terms for factor in term.factors)


def _names_in_factors(factors: Iterable[Any]) -> Iterator[tuple[str, str]]:
    for factor in factors:
        if factor.eval_method.value == "lookup":
            yield factor.expr, "column"
        elif factor.eval_method.value == "python":
            yield from (("".join(quoted), "column") for quoted in _QUOTED.findall(factor.expr))
            nodes = list(ast.walk(ast.parse(_QUOTED.sub("(0)", factor.expr).strip())))
            uses = {id(n.func): "code" for n in nodes if isinstance(n, ast.Call)}
            uses |= {id(n.value): "attribute" for n in nodes if isinstance(n, ast.Attribute)}
            names = [node for node in nodes if isinstance(node, ast.Name)]
            local = {node.arg for node in nodes if isinstance(node, ast.arg)}
            local |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
            yield from ((n.id, uses.get(id(n), "value")) for n in names if n.id not in local)


def variable_factors(term: Any) -> list[Any]:
    """Return the factors of a term, other than literals such as 1."""
    return [factor for factor in term.factors if factor.eval_method.value != "literal"]


def columns_and_context(
    text: str, known: Collection[str] | None, scope: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """Return the columns that a formula reads, and the objects in `scope` that it names.

    `known` are the data's columns. A file's are not known, so there any value is taken for a
    column.
    """
    built_in = {**vars(builtins), **formula_module("formulaic.transforms").TRANSFORMS}
    left, right = parse_sides(text, tuple(known or ()))
    columns, context = set(), {}
    for name, use in names_used([*left, *right]):
        meant = scope.get(name, built_in.get(name))
        is_code = use == "code" or name in _TYPES or name == "contr"
        is_code |= use == "attribute" and isinstance(meant, ModuleType)
        shape = getattr(meant, "shape", ())
        is_small = not isinstance(shape, tuple) or np.prod(shape) <= _MAX_CONSTANTS
        is_constant = known is not None and (name in scope or name in built_in) and is_small
        if use == "column" or name in (known or ()) or not (is_code or is_constant):
            columns.add(name)
        elif name in scope:
            context[name] = scope[name]
    order = {name: k for k, name in enumerate(known or ())}
    return sorted(columns, key=lambda name: (order.get(name, -1), name)), context


def names_taken_as_labels(terms: Iterable[Any]) -> dict[str, bool]:
    """Return each column that is given straight to `C`, and whether that is its only use."""
    factors = [factor for term in terms for factor in term.factors]
    found = {
        factor.expr: "".join(filter(None, match.groups()))
        for factor in factors
        if (match := re.match(rf"C\((?:(\w+)|{_QUOTED.pattern})[,)]", factor.expr))
    }
    used_elsewhere = dict(_names_in_factors(f for f in factors if f.expr not in found))
    return {name: name not in used_elsewhere for name in found.values()}


class SuspectOperator(NamedTuple):
    """An operator that looks like arithmetic, and is an error if these factors are numerical."""

    factors: set[str]
    error: ValueError


def check_operators(text: str, columns: Collection[str]) -> list[SuspectOperator]:
    """Raise if an operator would have no effect, or would make too many terms.

    Some operators are valid for categorical factors, which only the data can show. Those are
    returned, for `check_suspects`.
    """
    parser, suspects = formula_module("formulaic.parser").DefaultFormulaParser(), []
    with _parser_context(columns) as context:
        tokens = parser.get_tokens_from_formula(text, context=context)
        nodes = [parser.get_ast_from_tokens(tokens, context=context)]
        for node in nodes:
            nodes += getattr(node, "args", ())
        terms: dict[int, Any] = {}
        outermost = _outermost_sums(nodes[0])
        for node in reversed(nodes):  # Each then comes after its operands.
            operands = [terms.get(id(operand)) for operand in getattr(node, "args", ())]
            if not hasattr(node, "operator"):
                terms[id(node)] = node.to_terms()
            elif not (node.operator.structural or None in operands):
                _check_operator(node, operands, id(node) in outermost)
                terms[id(node)] = node.operator.to_terms(*operands, context=context)
                suspects += _suspects(node, operands)
    return suspects


def check_suspects(suspects: Iterable[SuspectOperator], numerical: Collection[str]) -> None:
    """Raise the error of the first operator whose factors are all among the numerical ones."""
    for factors, error in suspects:
        if factors <= set(numerical):
            raise error


def _suspects(node: Any, operands: list[Any]) -> list[SuspectOperator]:
    """Return the ways in which a product or a quotient of terms may be meant as arithmetic."""
    if node.operator.symbol not in _PRODUCTS:
        return []
    left, right = map(_factor_names, operands)
    text = _as_python(node)
    squared = _discarded_error(text, "a variable's interaction with itself is itself")
    suspects = [SuspectOperator({name}, squared) for name in left & right]
    if node.operator.symbol == "/":
        nested = _discarded_error(text, "/ nests one term in another, so a / b means a + a:b")
        suspects.append(SuspectOperator(left | right, nested))
    return suspects


def _outermost_sums(root: Any) -> set[int]:
    """Return the ids of the sums and differences that start with the right side's intercept."""
    node = root.args[-1] if _symbol(root) == "~" else root
    found = set()
    while _symbol(node) in ("+", "-"):
        found.add(id(node))
        node = node.args[0]
    return found


def _check_operator(node: Any, operands: list[Any], is_outermost: bool) -> None:
    """Raise if one operator would have no effect on its operands' terms, or make too many."""
    symbol, factors = node.operator.symbol, [*map(_factor_names, operands)]
    if symbol == "-":
        *kept, removed = map(set, operands)
        absent = {str(term) for term in removed.difference(*kept)}
        if is_outermost:
            absent.discard("1")
        if absent:
            raise _discarded_error(_difference(node), "- removes a term, and this one is not there")
    elif symbol in ("**", "^"):
        count, power = sum(term.degree > 0 for term in operands[0]), str(node.args[1])
        if count < 2 and power != "1":
            cause = f"{symbol} makes the interactions of several terms, and leaves one as it is"
            raise _discarded_error(_as_python(node), cause)
        if power.isdecimal():
            _check_count(node, math.comb(count, min(int(power), count // 2)))
    elif symbol in _PRODUCTS:
        if symbol != ":" and not all(factors):
            raise _discarded_error(
                _as_python(node), f"{symbol} combines terms, and a number is not one"
            )
        _check_count(node, len(operands[0]) * len(operands[1]))


def _check_count(node: Any, terms: int) -> None:
    if terms > MAX_PREDICTORS + 1:
        raise ValueError(
            f"{_as_python(node):.60} makes at least {terms:,} terms, but X may have "
            f"{MAX_PREDICTORS:,} columns"
        )


def _discarded_error(python: str, cause: str) -> ValueError:
    return ValueError(f"in a formula, {cause}. For arithmetic, write I({python})")


def _factor_names(terms: Any) -> set[str]:
    return {factor.expr for term in terms for factor in variable_factors(term)}


def _symbol(node: Any) -> str | None:
    """Return the operator of a node of the parse tree, or None for a leaf."""
    return node.operator.symbol if hasattr(node, "operator") else None


def _difference(node: Any) -> str:
    """Return a subtraction as Python, with just the operand that is written before the sign."""
    *before, removed = node.args
    while before and _symbol(before[0]) in ("+", "-"):
        before = before[0].args[-1:]
    if before and str(before[0]) != "1":
        return f"{_as_python(before[0])} - {_as_python(removed, True)}"
    return f"-{_as_python(removed, True)}"


def _as_python(node: Any, is_operand: bool = False) -> str:
    """Return the arithmetic that a part of the tree looks like."""
    if (symbol := _symbol(node)) is None:
        is_odd = node.kind.value == "name" and not node.token.isidentifier()
        return f"`{node.token}`" if is_odd else str(node.token)
    symbol, operands = _PYTHON_SYMBOLS.get(symbol, symbol), node.args
    texts = [_as_python(operand, True) for operand in operands]
    text = (symbol if symbol == "**" else f" {symbol} ").join(texts)
    text = text if len(operands) > 1 else symbol + text
    return f"({text})" if is_operand and operands else text
