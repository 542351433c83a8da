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
from .._input.column import Column, position

_SAW_MISSING, _SAW_INFINITY, _SAW_NEGATIVE_WEIGHT = 1, 2, 4


def check_rows(saw: int, columns: Sequence[Column], options: Options) -> None:
    """Raises if the core left out rows that the options do not let it. Columns share a shape."""
    if saw and options.nan_policy == "raise":
        raise ValueError(_first_fault(columns, only_negative=False))
    if saw & _SAW_NEGATIVE_WEIGHT:
        raise ValueError(_first_fault(columns, only_negative=True))


def status_of_rows(saw: int, options: Options) -> Status:
    if saw & _SAW_MISSING and not options.omits:
        return Status.MISSING_VALUES
    return Status.INFINITE_VALUES if saw & _SAW_INFINITY else Status.OK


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
                position(columns[0].first_row + start + row, shape)
            )
    return "the input changed while it was being fitted"


def _faults_of(part: Column, only_negative: bool) -> list[tuple[NDArray[Any], str]]:
    with np.errstate(over="ignore"):
        values = part.values if part.clock else nearest(part.values)
    faults = []
    if part.name.startswith("weights"):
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
