"""Fingerprints: a few rows' values, which show later whether a table holds the fitted rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._data.categories import as_level
from .._data.column import Column
from .._data.keys import KeyColumn, missing_rows
from .remembered import Remembered

_FIRST_ROWS, _SPREAD_ROWS = 16, 16
_MOST_VARIABLES = 3


def fingerprint_rows(count: int) -> NDArray[np.intp]:
    """Return which of `count` rows are sampled: the first few, and a few spread evenly."""
    first = np.arange(min(count, _FIRST_ROWS))
    spread = np.linspace(0, count - 1, min(count, _SPREAD_ROWS)).astype(np.intp)
    return np.union1d(first, spread)


def canonical_text(value: object) -> str:
    """Return text that is the same for a value in any library, dtype or unit of time."""
    return str(as_level(value.astype("m8[ns]") if isinstance(value, np.timedelta64) else value))


def fingerprint_of(source: KeyColumn | Column, rows: NDArray[np.intp]) -> list[str]:
    """Return a column's values in these rows as text, which is empty for a missing value."""
    sample = _column_of(source).viewed(lambda array: array[rows])
    is_present = ~missing_rows(sample)
    values = sample.values[is_present]
    if isinstance(source, KeyColumn):
        values = source.decode(values.astype(np.int64))
    texts = map(canonical_text, values)
    return [next(texts) if present else "" for present in is_present]


def with_fingerprint(
    remembered: Remembered,
    keys: Sequence[KeyColumn],
    on: Column | None,
    variables: Sequence[Column],
) -> Remembered:
    """Return `remembered` with a fingerprint of a fit's named keys, times and first variables."""
    plain = [c for c in variables if c.values.ndim == 1 and not (c.levels or c.values.dtype.names)]
    sources: dict[str, KeyColumn | Column] = {str(c.label): c for c in plain[:_MOST_VARIABLES]}
    sources.update(zip(remembered.by or (), keys, strict=False))
    if remembered.on and on:
        sources[remembered.on] = on
    if not sources:
        return remembered
    first = _column_of(next(iter(sources.values())))
    rows = fingerprint_rows(len(first.values))
    fingerprint = {name: fingerprint_of(source, rows) for name, source in sources.items()}
    return remembered._replace(fingerprint=fingerprint)


def _column_of(source: KeyColumn | Column) -> Column:
    return source.column if isinstance(source, KeyColumn) else source
