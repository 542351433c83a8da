"""A few rows' keys and times, by which a table is later seen to hold the rows of some windows."""

from typing import Any

import numpy as np

from .categories import as_level
from .column import Column
from .keys import KeyColumn, gaps_in

_FIRST, _SPREAD = 16, 16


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
    is_present = ~gaps_in(some)
    values = some.values[is_present]
    marks = map(mark_of, key.decode(values.astype(np.int64)) if key else values)
    return [next(marks) if present else "" for present in is_present]
