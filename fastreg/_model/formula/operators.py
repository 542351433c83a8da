"""Refuses arithmetic that a formula's grammar would silently discard.

Outside I(), `+ - * / ** ^ :` add, remove and combine terms. So `x**2` is just x, `1/x` is x too,
and `a - b` is a. These checks walk formulaic's own parse tree.
"""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from ..observations import MOST_PREDICTORS
from .text import package, parsing

_PYTHON_SYMBOLS = {"^": "**", ":": "*"}
_PRODUCTS = "*", ":", "/", "in"


class Doubt(NamedTuple):
    """An operator that reads as arithmetic, and is refused, only if these factors are numerical."""

    factors: set[str]
    error: ValueError


def check_operators(text: str, columns: Collection[str]) -> list[Doubt]:
    """Raise if an operator would have no effect, or would make too many terms.

    Some operators are sound for categorical factors, which only the data can show. Those are
    returned, for `check_doubts`.
    """
    parser, doubts = package("formulaic.parser").DefaultFormulaParser(), []
    with parsing(columns) as context:
        tokens = parser.get_tokens_from_formula(text, context=context)
        nodes = [parser.get_ast_from_tokens(tokens, context=context)]
        for node in nodes:
            nodes += getattr(node, "args", ())
        terms: dict[int, Any] = {}
        outermost = _outermost_sums(nodes[0])
        for node in reversed(nodes):  # each comes after its operands
            operands = [terms.get(id(own)) for own in getattr(node, "args", ())]
            if not hasattr(node, "operator"):
                terms[id(node)] = node.to_terms()
            elif not (node.operator.structural or None in operands):
                _check(node, operands, id(node) in outermost)
                terms[id(node)] = node.operator.to_terms(*operands, context=context)
                doubts += _doubts(node, operands)
    return doubts


def check_doubts(doubts: Iterable[Doubt], numerical: Collection[str]) -> None:
    for factors, error in doubts:
        if factors <= set(numerical):
            raise error


def _doubts(node: Any, operands: list[Any]) -> list[Doubt]:
    if node.operator.symbol not in _PRODUCTS:
        return []
    (left, right), text = map(_factors, operands), _as_python(node)
    squared = _discarded(text, "a variable's interaction with itself is itself")
    doubts = [Doubt({name}, squared) for name in left & right]
    nested = _discarded(text, "/ nests one term in another, so a / b means a + a:b")
    return doubts + [Doubt(left | right, nested)] * (node.operator.symbol == "/")


def _outermost_sums(root: Any) -> set[int]:
    """Return the ids of the sums and differences that start with the right side's intercept."""
    node, found = root.args[-1] if _symbol(root) == "~" else root, set()
    while _symbol(node) in ("+", "-"):
        found.add(id(node))
        node = node.args[0]
    return found


def _check(node: Any, operands: list[Any], is_outermost: bool) -> None:
    symbol, factors = node.operator.symbol, [*map(_factors, operands)]
    if symbol == "-":
        *kept, removed = map(set, operands)
        absent = {str(term) for term in removed.difference(*kept)}
        if absent - ({"1"} if is_outermost else set()):
            raise _discarded(_difference(node), "- removes a term, and this one is not there")
    elif symbol in ("**", "^"):
        count, power = sum(term.degree > 0 for term in operands[0]), str(node.args[1])
        if count < 2 and power != "1":
            cause = f"{symbol} makes the interactions of several terms, and leaves one as it is"
            raise _discarded(_as_python(node), cause)
        if power.isdecimal():
            _check_count(node, math.comb(count, min(int(power), count // 2)))
    elif symbol in _PRODUCTS:
        if symbol != ":" and not all(factors):
            raise _discarded(_as_python(node), f"{symbol} combines terms, and a number is not one")
        _check_count(node, len(operands[0]) * len(operands[1]))


def _check_count(node: Any, terms: int) -> None:
    if terms > MOST_PREDICTORS + 1:
        raise ValueError(
            f"{_as_python(node):.60} makes at least {terms:,} terms, but X may have "
            f"{MOST_PREDICTORS:,} columns"
        )


def _discarded(python: str, cause: str) -> ValueError:
    return ValueError(f"in a formula, {cause}. For arithmetic, write I({python})")


def _factors(terms: Any) -> set[str]:
    return {f.expr for term in terms for f in term.factors if f.eval_method.value != "literal"}


def _symbol(node: Any) -> str | None:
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
    texts = [_as_python(own, True) for own in operands]
    text = (symbol if symbol == "**" else f" {symbol} ").join(texts)
    text = text if len(operands) > 1 else symbol + text
    return f"({text})" if is_operand and operands else text
