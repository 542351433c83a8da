"""Reads a formula's text, by formulaic: its two sides, and the names that they use."""

import ast
import builtins
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..._base.extras import require

_QUOTED = re.compile(r"""`([^`]*)`|\bQ\(["']([^"']*)["']\)""")
_TYPES = "bool", "float", "int", "str"
_MOST_CONSTANTS = 64  # in an array of the caller's, such as knots; a longer one is data


def package(name: str = "formulaic") -> Any:
    return require(name, "a formula", "formula")


@contextmanager
def parsing(columns: Collection[str]) -> Iterator[dict[str, Any]]:
    """Give the context for formulaic's parser, in which "." stands for these columns."""
    try:
        yield {"__formulaic_variables_available__": list(columns)}
    except (package("formulaic.errors").FormulaicError, SyntaxError) as error:
        raise ValueError(
            "the formula cannot be read (an odd name goes in Q('…'), and arithmetic in I(…)): "
            f"{error}"
        ) from None


@lru_cache(maxsize=32)
def sides_of(text: str, columns: tuple[str, ...]) -> tuple[Any, Any]:
    """Return the terms on the left and on the right. "." stands for these columns."""
    with parsing(columns) as context:
        parsed = package().Formula.from_spec(text, context=context)
    left, right = (getattr(parsed, side, None) for side in ("lhs", "rhs"))
    if not all(isinstance(side, package().SimpleFormula) for side in (left, right)):
        raise ValueError(
            f"a formula has one ~ and no |, as in 'y ~ a + b', unlike {text!r}. For an intercept "
            "for each key, pass absorb="
        )
    if all(str(term) == "1" for term in right or ()):
        raise ValueError(f"a formula needs a predictor by name, but {text!r} has none")
    return left, right


def names_used(terms: Any) -> Iterator[tuple[str, str]]:
    """Each with how: as a "column" for certain, as "code", for an "attribute", or as a "value".

    formulaic's own list lacks the names inside `center` and the like.
    """
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method.value == "lookup":
            yield factor.expr, "column"
        elif factor.eval_method.value == "python":
            yield from (("".join(quoted), "column") for quoted in _QUOTED.findall(factor.expr))
            nodes = list(ast.walk(ast.parse(_QUOTED.sub("(0)", factor.expr).strip())))
            uses = {id(n.func): "code" for n in nodes if isinstance(n, ast.Call)}
            uses |= {id(n.value): "attribute" for n in nodes if isinstance(n, ast.Attribute)}
            names = [node for node in nodes if isinstance(node, ast.Name)]
            own = {node.arg for node in nodes if isinstance(node, ast.arg)}
            own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
            yield from ((n.id, uses.get(id(n), "value")) for n in names if n.id not in own)


def columns_and_context(
    text: str, known: Collection[str] | None, scope: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """The columns that it reads, and the caller's own things that it names.

    `known` are the data's columns. A file's are not known, so there any value is one of them.
    """
    built_in = {**vars(builtins), **package("formulaic.transforms").TRANSFORMS}
    left, right = sides_of(text, tuple(known or ()))
    columns, context = set(), {}
    for name, use in names_used([*left, *right]):
        meant = scope.get(name, built_in.get(name))
        is_code = use == "code" or name in _TYPES or name == "contr"
        is_code |= use == "attribute" and isinstance(meant, ModuleType)
        shape = getattr(meant, "shape", ())
        is_small = not isinstance(shape, tuple) or np.prod(shape) <= _MOST_CONSTANTS
        is_constant = known is not None and (name in scope or name in built_in) and is_small
        if use == "column" or name in (known or ()) or not (is_code or is_constant):
            columns.add(name)
        elif name in scope:
            context[name] = scope[name]
    order = {name: k for k, name in enumerate(known or ())}
    return sorted(columns, key=lambda name: (order.get(name, -1), name)), context


def names_taken_as_labels(terms: Any) -> dict[str, bool]:
    """Return each column that is given straight to `C`, and whether that is its only use."""
    factors = [factor for term in terms for factor in term.factors]
    found = {
        factor.expr: "".join(filter(None, match.groups()))
        for factor in factors
        if (match := re.match(rf"C\((?:(\w+)|{_QUOTED.pattern})[,)]", factor.expr))
    }
    others = [SimpleNamespace(factors=[own for own in factors if own.expr not in found])]
    return {name: name not in dict(names_used(others)) for name in found.values()}
