"""Wald tests of linear hypotheses, which are given as text, as a matrix or by name.

Each form becomes R β = q, where β is the intercept and then the coefficients.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._data.adapters import index_of
from .._data.convert import as_floats
from .._data.labels import format_names
from .._engine.solutions.error_array import error_factor, variance_ratios
from .._engine.solutions.fit_array import PerFit, as_field
from .._model.variables import Floats
from .inference import null_value, wald_test
from .linear_fit import LinearFit
from .tuples import WaldTest

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_UNKNOWN_NAME = r"[^\W\d][\w.]*(?:\[[^\]]*\])?"


def linear_test(fit: LinearFit, hypotheses: Any, values: Any) -> WaldTest:
    """Test hypotheses in any of the forms that a result's `test` takes."""
    if isinstance(hypotheses, str | Mapping) and values is not None:
        raise TypeError("q is for a matrix R; text or a dictionary holds its own values")
    if isinstance(hypotheses, str):
        matrix, nulls = _from_text(fit, hypotheses)
    elif isinstance(hypotheses, Mapping):
        matrix, nulls = _from_dictionary(fit, hypotheses)
    else:
        matrix, nulls = _from_matrix(fit, hypotheses, values)
    sizes = abs(matrix).max(axis=1, keepdims=True)
    units = matrix / np.where(sizes > 0, sizes, 1)
    units = units / np.where(units.any(axis=0), abs(units).max(axis=0), 1)
    if not sizes.all() or (len(matrix) > 1 and np.linalg.matrix_rank(units) < len(matrix)):
        raise ValueError(
            "each hypothesis must involve a coefficient, and none may follow from the others or "
            "contradict them"
        )
    return _test(fit, matrix, nulls)


@np.errstate(all="ignore")
def _test(fit: LinearFit, matrix: Floats, nulls: Sequence[PerFit]) -> WaldTest:
    """Test R β = q. A coefficient that a hypothesis does not involve may be NaN."""
    involved = np.flatnonzero(matrix.any(axis=0))
    factors = matrix[:, involved]
    coefficients, errors, _ = zip(*map(fit._estimate, involved.tolist()), strict=True)
    estimates = np.stack(np.broadcast_arrays(*coefficients), -1) @ factors.T

    def loadings() -> Floats:
        return np.asarray(factors @ fit._loadings()[..., involved, :])

    if len(own := np.flatnonzero(factors[0])) == 1:
        error = abs(factors[0, own[0]]) * errors[own[0]]
    else:
        first = loadings()[..., :1, :]
        error = np.hypot.reduce(first[..., 0, :], axis=-1)
        if (meat := fit._meat) is not None:
            units = first / np.where(error > 0, error, 1)[..., None, None]
            ratio = error_factor(variance_ratios(units, meat)[..., 0], "the hypothesis")
            error = error * np.where(ratio > 0, ratio, np.nan)
    differences = [estimates[..., k] - null for k, null in enumerate(nulls)]
    test = wald_test(fit, differences, error, loadings)
    if len(matrix) == 1:
        test.estimate, test.stderr = as_field(estimates[..., 0]), as_field(error)
    return test


def _indexes_by_name(fit: LinearFit) -> dict[str, list[int]]:
    """Map each name that a hypothesis may use to the indexes of its coefficients."""
    known = {"intercept": [0]} if fit.has_intercept else {}
    if fit._terms.kind == "line":
        known["slope"] = [1]
    return known | fit._terms.indexes_by_name()


def _no_such_coefficient(name: object, known: Mapping[str, Any]) -> ValueError:
    return ValueError(f"there is no coefficient {name!r}; there are {format_names(known, name)}")


def _from_dictionary(fit: LinearFit, values: Mapping[Any, Any]) -> tuple[Floats, list[PerFit]]:
    """Return R and q for the hypothesis that each named coefficient has its value."""
    known = _indexes_by_name(fit)
    nulls: dict[int, PerFit] = {}
    if not values:
        raise TypeError(f"test takes a dictionary such as {{{[*known][-1]!r}: 0}}")
    for name, value in values.items():
        if str(name) not in known:
            raise _no_such_coefficient(name, known)
        null = null_value(value, f"the value of {name!r}", fit._shape)
        nulls |= dict.fromkeys(known[str(name)], null)
    tested = np.array(sorted(nulls))
    matrix = tested[:, None] == np.arange(len(fit._terms.names) + 1)
    return matrix.astype(float), [nulls[k] for k in tested]


def _from_matrix(fit: LinearFit, given: Any, values: Any) -> tuple[Floats, list[PerFit]]:
    """Check R, which may be a single row, and q, which by default is 0."""
    if given is None or (
        isinstance(given, list | tuple) and any(isinstance(v, str) for v in given)
    ):
        raise TypeError('test takes text such as "a = b, c = 0", a dictionary, or a matrix R')
    matrix, names = np.atleast_2d(as_floats(given, "R")), ["intercept", *fit._terms.names]
    labels = getattr(given, "columns", index_of(given))
    if labels is not None and [*map(str, labels)] not in (names, [*map(str, range(len(names)))]):
        raise ValueError(f"the labels of R must be {names}, in that order")
    if matrix.ndim != 2 or matrix.shape[1] != len(names) or not len(matrix):
        raise ValueError(
            f"R has the shape {matrix.shape}, but needs a row for each hypothesis and {len(names)} "
            "columns: for the intercept, and then for each of names"
        )
    nulls = np.zeros(()) if values is None else as_floats(values, "q")
    if nulls.shape not in ((), (len(matrix),), (len(matrix), 1)):
        raise ValueError(f"q must be one number, or one for each of the {len(matrix)} rows of R")
    if not (np.isfinite(matrix).all() and np.isfinite(nulls).all()):
        raise ValueError("R and q must be finite")
    if matrix[:, 0].any() and not fit.has_intercept:
        raise ValueError("this fit has no intercept, so the first column of R must be 0")
    return matrix, [*np.broadcast_to(nulls.ravel(), len(matrix))]


def _from_text(fit: LinearFit, text: str) -> tuple[Floats, list[PerFit]]:
    """Return R and q for equations that are separated by commas, such as "a = 2 * b, c = 0".

    A name may hold any characters, so the names are replaced first. Python parses the rest, which
    is never run.
    """
    known, size = _indexes_by_name(fit), len(fit._terms.names) + 1
    names = sorted(known, key=len, reverse=True)
    bare = [re.escape(name) for name in names if not re.fullmatch(_NUMBER, name)]
    pattern = rf"`([^`]*)`|(?<![\w.])({'|'.join(bare)})(?![\w.\[(])|{_NUMBER}|({_UNKNOWN_NAME})"

    def replace(match: re.Match[str]) -> str:
        if (name := next(filter(None, match.groups()), None)) is None:
            return match[0]
        if name not in known:
            raise _no_such_coefficient(name, known)
        return f" _{names.index(name)} "

    def combination(node: ast.expr) -> Floats:
        """Return the factor of each coefficient and then a constant, in a row for each equation."""
        match node:
            case ast.Constant(int() | float() as value):
                return np.array([[0] * size + [value]], float)
            case ast.Name(name):
                indexes = np.array(known[names[int(name[1:])]])
                return np.asarray(indexes[:, None] == np.arange(size + 1), float)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return combination(operand) * (-1.0 if isinstance(sign, ast.USub) else 1.0)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                first, second = combination(left), combination(right)
                if min(len(first), len(second)) > 1:
                    raise ValueError(
                        "only one name in an equation may stand for several coefficients"
                    )
                return first + second * (-1.0 if isinstance(sign, ast.Sub) else 1.0)
            case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
                first, second = combination(left), combination(right)
                if isinstance(operator, ast.Mult) and second[:, :size].any():
                    first, second = second, first
                if not second[:, :size].any():
                    apply = np.multiply if isinstance(operator, ast.Mult) else np.divide
                    return np.asarray(apply(first, second[0, -1]))
        raise SyntaxError

    rows = []
    try:
        for equation in re.sub(pattern, replace, text).split(","):
            sides = [
                ast.parse(side.strip(), mode="eval").body for side in re.split("==?", equation)
            ]
            sides += [ast.Constant(0)] * (len(sides) == 1)
            with np.errstate(all="ignore"):
                rows += [combination(ast.BinOp(side, ast.Sub(), sides[-1])) for side in sides[:-1]]
    except (SyntaxError, OverflowError):
        raise ValueError(
            f'{text!r} is not a list of linear equations, such as "a = 2 * b, c + 1 = 0"'
        ) from None
    if not np.isfinite(both := np.vstack(rows)).all():
        raise ValueError(f"the numbers in {text!r} must be finite")
    return both[:, :size], [*(0 - both[:, size])]
