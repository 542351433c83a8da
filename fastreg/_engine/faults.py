"""Turns what the core saw into an error that names the argument and the row."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import FitError, Status
from .._base.options import Options
from .._base.time_units import is_infinite
from .._base.wide import nearest
from .._core import ROW_NEGATIVE_WEIGHT, SIGMA_LIMIT
from .._data.column import Column, position
from .._model.terms import Terms


def check_rows(saw: int, columns: Sequence[Column], options: Options) -> None:
    """Raises if the core left out rows that the options do not let it. Columns share a shape."""
    if saw and options.nan_policy == "raise":
        raise ValueError(_first_fault(columns, only_negative=False))
    if saw & ROW_NEGATIVE_WEIGHT:
        raise ValueError(_first_fault(columns, only_negative=True))


def _first_fault(columns: Sequence[Column], only_negative: bool) -> str:
    shape, size = columns[0].values.shape, columns[0].values.size
    step = 1 << 16  # so that even a refusal needs no memory in proportion to the rows
    for start in range(0, size, step):
        parts = [c.viewed(attrgetter("flat")).sliced(start, start + step) for c in columns]
        counted = np.ones(len(parts[0].values), bool)
        for part in parts:
            if part.omitted is not None:
                counted &= ~part.omitted
        faults = [
            (int(rows.argmax()), order, message)
            for order, part in enumerate(parts)
            for found, message in _faults_of(part, only_negative)
            if (rows := found & counted).any()
        ]
        if faults:
            row, order, message = min(faults)
            return f"{columns[order].name} " + message.format(
                position(start + row, shape, columns[0].first_row)
            )
    return "the input changed while it was being fitted"


def _faults_of(part: Column, only_negative: bool) -> list[tuple[NDArray[Any], str]]:
    with np.errstate(over="ignore"):
        values = part.values if part.clock else nearest(part.values)
    faults = []
    if part.is_sigma:
        is_wrong = (values < 1 / SIGMA_LIMIT) | ((values > SIGMA_LIMIT) & (values < np.inf))
        is_wrong &= True if part.mask is None else ~part.mask
        limits = f"from {1 / SIGMA_LIMIT:g} to {SIGMA_LIMIT:g}"
        faults.append((is_wrong, f"must be positive ({limits}), but is not at {{}}"))
    elif part.name.startswith("weights"):
        faults.append((values < 0, "has a negative value at {}; weights must be 0 or more"))
    if not only_negative:
        missing = np.isnan(values) if part.mask is None else np.isnan(values) | part.mask
        advice = 'pass nan_policy="omit" to leave such rows out'
        faults.append((missing, "has a missing value (NaN, NaT or null) at {}; " + advice))
        infinite = is_infinite(values) if part.clock else np.isinf(values)
        faults.append((infinite, "has an infinite value at {}; remove or replace it"))
    return faults


def check_status(status: int, n: int, has_intercept: bool, x_name: str = "x") -> None:
    """Raises for a single fit that the data do not determine."""
    if status == Status.TOO_FEW_ROWS:
        raise FitError(f"a line needs at least 2 usable rows, but there {_are(n)}")
    if status == Status.CONSTANT_X:
        cause = "constant" if has_intercept else "all zeros"
        raise FitError(f"{x_name} is {cause} over the {n} rows used, so there is no slope")
    if status == Status.WEIGHT_RANGE:
        raise FitError(
            "weights span too wide a range: the fit rests on rows whose weights "
            "underflow float64 beside the largest"
        )


def _are(n: int) -> str:
    return "is 1" if n == 1 else f"are {n}"


def names_in_words(names: Sequence[str]) -> str:
    shown = [repr(name) for name in names[:8]] + [f"{len(names) - 8} more"] * (len(names) > 8)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def check_enough_rows(n: int, names: Sequence[str], has_intercept: bool) -> None:
    if n < (needed := max(len(names) + has_intercept, 2)):
        raise FitError(
            f"fitting {names_in_words(names)}{' with an intercept' * has_intercept} needs at "
            f"least {needed} usable rows, but there are only {n}"
        )


def check_model_status(status: int, n: int, terms: Terms, has_intercept: bool) -> None:
    """As `check_status`, for all that a model's `dependence` does not explain."""
    if status == Status.TOO_FEW_ROWS:
        check_enough_rows(n, terms.names, has_intercept)
    if status == Status.WEIGHT_RANGE and terms.degree:
        raise FitError(
            f"weights span too wide a range for degree {terms.degree}: the highest powers would "
            "rest on rows whose weights are lost beside those of the others"
        )
    check_status(status, n, has_intercept)


def dependence(terms: Terms, column: int, shares: NDArray[Any], has_intercept: bool) -> FitError:
    """`shares` says how much of that column each one before it makes up."""
    names, sources = terms.names, np.flatnonzero(shares > 1e-6 * shares.max(initial=0))
    name = repr(names[column])
    if terms.degree:
        among = ", among the rows whose weights are not negligible," * terms.weighted
        return FitError(
            f"{name} depends on the lower powers: {names[0]} has too few distinct values{among} "
            f"for degree {terms.degree}"
        )
    if not len(sources):
        cause = "constant, like the intercept" if has_intercept else "all zeros"
        return FitError(f"column {name} is {cause}, over the rows used; leave it out")
    return FitError(
        f"column {name} is a linear combination of {names_in_words([names[k] for k in sources])}"
        f"{' (and perhaps a constant)' * has_intercept}, to within rounding; leave one of them out"
    )
