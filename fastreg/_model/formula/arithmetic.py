"""Keeps the integers in a formula's Python from overflowing.

Columns of whole numbers below 2⁵³ enter a formula as floats. That leaves larger ones, such as
epoch nanoseconds, and the integers that the code itself makes, such as `t.dt.year`.
"""

import ast
import operator
from collections.abc import Container
from functools import partial
from typing import Any

import numpy as np

from ..._base.wide import extent, split

_OPERATIONS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow"}
_METHODS = {*_OPERATIONS.values(), "multiply", "subtract", "radd", "rsub", "rmul", "rpow"}
_METHODS |= {"pipe", "transform", "agg"}  # which hand the column to a function
_KEEP_INTEGERS = {"C", "I", "Q", "hashed", "lag", "abs", "take", "choose", "isin", "gcd"}
_KEEP_INTEGERS |= {"bitwise_and", "bitwise_or", "bitwise_xor", "right_shift"}
_LARGEST_EXACT = 2.0**62


def guarded(node: ast.expr, columns: Container[str]) -> ast.expr:
    """Return one node of a syntax tree, rewritten to call `helpers` where it could overflow."""

    def reads_a_column(tree: ast.expr) -> bool:
        names = (own.id for own in ast.walk(tree) if isinstance(own, ast.Name))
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
        if isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS:
            node.func.value = as_floats(node.func.value)
    return node


def _call(helper: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), list(arguments), [])


def _is_column_of(kinds: str, value: Any) -> bool:
    """Return whether this is a Series or a 1-D array of one of these kinds of dtype."""
    return getattr(value, "ndim", 0) == 1 and getattr(value.dtype, "kind", "O") in kinds


def _as_floats(is_strict: bool, value: Any) -> Any:
    """Return a column of integers as floats, for a function that might multiply them."""
    if not _is_column_of("iu", value):
        return value
    floats, rests = split(np.asarray(value))
    if is_strict and np.max(np.abs(rests)) > extent(floats)[1]:
        raise ValueError(
            f"a function takes whole numbers as floats, which would round away the digits in which "
            f"those near {floats[0]:g} differ; subtract a constant from them first"
        )
    return value.astype(float)


def _exactly(name: str, left: Any, right: Any) -> Any:
    """Return a sum, difference, product or power: exact if int64 holds it, and else in floats."""
    operation, operands = getattr(operator, name), (left, right)
    kinds = "iu" if name == "mul" else "iub"  # NumPy would add booleans as `or`
    is_numerical = all(np.asarray(own).dtype.kind in "iubf" or type(own) is int for own in operands)
    if not (is_numerical and any(_is_column_of(kinds, own) for own in operands)):
        return operation(left, right)
    rounded = operation(*(own * 1.0 for own in operands))
    if not ((abs(rounded) < _LARGEST_EXACT).all() and _are_whole(rounded, *operands)):
        return rounded
    if name == "pow" and np.any(right < 0):
        return rounded
    # Arithmetic modulo 2⁶⁴ is exact whenever the result fits.
    exact = operation(*map(_modulo_2_to_64, operands))
    return type(rounded)(exact, rounded.index) if hasattr(rounded, "iloc") else exact


def _are_whole(*operands: Any) -> bool:
    return all(np.all(own * 1.0 % 1 == 0) and np.all(abs(own * 1.0) < 2.0**64) for own in operands)


def _modulo_2_to_64(whole: Any) -> Any:
    values = np.asarray(whole)
    if values.dtype.kind == "f":
        values = np.where(values >= 2.0**63, values - 2.0**64, values)
    return np.atleast_1d(values).astype(np.int64)


def helpers(is_strict: bool) -> dict[str, Any]:
    """Return the functions that guarded code calls. If `is_strict`, they refuse to lose digits."""
    return {"_exactly": _exactly, "_as_floats": partial(_as_floats, is_strict)}
