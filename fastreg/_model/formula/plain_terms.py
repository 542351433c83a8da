"""The terms of a formula whose columns are the data's own, and so need not be copied.

They are a column of numbers or times by itself, and a categorical column by itself, which becomes
indicators that all view its codes. formulaic would give the same columns under the same names.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.double_double import EXACT_BELOW
from ..._data.categories import as_level
from ..._data.column import Column, missing_rows
from ..._data.factorize import factorize
from ..._data.keys import key_columns
from ..factors import check_level_count
from .parsing import variable_factors

RowFlags = NDArray[np.bool_] | bool  # one for each row, or one for them all


class PlainTerm(NamedTuple):
    """A term that is one column of the data."""

    factor: str  # as the formula spells it, such as "x" or "C(g)"
    column: str
    is_categorical: bool


def plain_terms(
    side: Sequence[Any], given: Mapping[str, Column], context: Collection[str]
) -> dict[str, PlainTerm]:
    """Return the plain terms of one side of a formula, each under the name of its term."""
    has_intercept = any(str(term) == "1" for term in side)
    uses = [factor.expr for term in side for factor in variable_factors(term)]
    found = {}
    for term in side:
        if len(term.factors) != 1 or not variable_factors(term):
            continue
        text, call = term.factors[0].expr, None
        if term.factors[0].eval_method.value != "lookup":
            call = re.fullmatch(r"C\((\w+)\)", text)
            if not call or "C" in context or "C" in given:
                continue
        column = given.get(name := call[1] if call else text)
        if column is None or column.values.dtype.kind not in ("fiu" if call else "fiuMm"):
            continue
        # formulaic chooses each term's reference levels by what the other terms span.
        is_categorical = bool(call or column.levels)
        if uses.count(text) == 1 and (has_intercept or not is_categorical):
            found[str(term)] = PlainTerm(text, name, is_categorical)
    return found


def missing_in(column: Column) -> RowFlags:
    """Return True in each row where a column has no value, or just False if it has them all."""
    values = column.values
    is_whole = values.dtype.kind in "iu" or (len(values) and not np.isnan(values.min()))
    return False if is_whole and column.mask is None else missing_rows(column)


def as_numbers(term: PlainTerm, column: Column, is_unused: RowFlags) -> dict[str, Column]:
    """Return the one column of a numerical term, under its name. Times keep their zone.

    As in any other term, an infinite value does no harm in a row that is not used.
    """
    values = column.values
    if values.dtype.kind == "f" and is_unused is not False and np.isinf(values[is_unused]).any():
        values = np.where(is_unused, 0, values)
    return {term.factor: column if column.clock else Column(term.factor, values)}


def _are_whole(levels: Sequence[Any], column: Column, is_unused: RowFlags) -> bool:
    """Return whether a column's levels, and its values in unused rows, are all whole numbers."""
    if column.values.dtype.kind == "f" and is_unused is not False:
        levels = [*levels, *np.unique(column.values[is_unused & ~missing_rows(column)]).tolist()]
    return all(isinstance(as_level(level), int) and abs(level) < EXACT_BELOW for level in levels)


def as_indicators(
    term: PlainTerm,
    column: Column,
    is_missing: RowFlags,
    order: Sequence[Any] | None,
    fitted: Sequence[Any] | None,
    workers: int | None,
) -> tuple[dict[str, Column], list[Any]]:
    """Return the indicators of a categorical term by name, and its levels.

    These are the `fitted` levels, if there are any yet. Otherwise they are those of the rows that
    are not missing, in this `order` or else ascending.
    """
    mask = None if is_missing is False else np.asarray(is_missing)
    (key,) = key_columns(Column(term.factor, column.values, mask), workers)
    groups, codes = factorize([key], workers), key.column.values
    values, distinct = groups.keys.tolist(), groups.distinct.tolist()
    if column.levels:
        values = [column.levels.values[code] for code in values]
    elif _are_whole(values, column, is_missing):
        values = [*map(int, values)]
    # The core compares codes as floats, and `distinct` has 2⁶³ taken off unsigned ones.
    if codes.dtype.str[1:] == "u8" or max(map(abs, distinct), default=0) >= EXACT_BELOW:
        codes, distinct = groups.codes(), list(range(len(values)))
    code_of = dict(zip(values, distinct, strict=True))
    if fitted is None:
        check_level_count(term.factor, len(values))
        fitted = sorted(values) if order is None else [own for own in order if own in code_of]
    elif unseen := set(values) - set(fitted):
        raise ValueError(f"{unseen} is not among the levels that were fitted")
    absent = min(distinct, default=0) - 1
    indicators = {
        f"{term.factor}[T.{level}]": Column(term.factor, codes, level=code_of.get(level, absent))
        for level in fitted[1:]
    }
    return indicators, list(fitted)
