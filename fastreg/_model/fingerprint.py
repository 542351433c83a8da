"""A few rows' values, by which a table is later seen to hold the rows of some windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.categories import as_level
from .._data.column import Column
from .._data.keys import KeyColumn, missing_rows
from .remembered import Remembered

_FIRST, _SPREAD = 16, 16
_MOST_VARIABLES = 3


def marked_rows(count: int) -> Any:
    return np.union1d(
        np.arange(min(count, _FIRST)), np.linspace(0, count - 1, min(count, _SPREAD)).astype(int)
    )


def mark_of(value: Any) -> str:
    """The same for a value in any library, dtype or unit of time."""
    return str(as_level(value.astype("m8[ns]") if isinstance(value, np.timedelta64) else value))


def marks_of(column: KeyColumn | Column, rows: Any) -> list[str]:
    """A gap's is empty."""
    key = column if isinstance(column, KeyColumn) else None
    some = (column.column if isinstance(column, KeyColumn) else column).viewed(lambda a: a[rows])
    is_present = ~missing_rows(some)
    values = some.values[is_present]
    marks = map(mark_of, key.decode(values.astype(np.int64)) if key else values)
    return [next(marks) if present else "" for present in is_present]


def with_marks(
    kept: Remembered, keys: Sequence[KeyColumn], on: Column | None, variables: Sequence[Column]
) -> Remembered:
    """Return what a fit remembers, with marks of its named keys, times and variables."""
    plain = [c for c in variables if c.values.ndim == 1 and not (c.levels or c.values.dtype.names)]
    named: dict[str, KeyColumn | Column] = {str(c.label): c for c in plain[:_MOST_VARIABLES]}
    named |= dict(zip(kept.by or (), keys, strict=False))
    named |= {kept.on: on} if kept.on and on else {}
    if not named:
        return kept
    first = next(iter(named.values()))
    rows = marked_rows(len((first.column if isinstance(first, KeyColumn) else first).values))
    return kept._replace(marks={name: marks_of(own, rows) for name, own in named.items()})
