"""A drop-in's arguments as plain arrays, by way of the one door."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._base.pool import run
from .._base.wide import WIDE, nearest
from .._core import Solution, fit_arrays
from .._data.column import Column
from .._data.convert import as_column
from .._data.stacking import with_missing_as_nan

_FLOAT64 = np.dtype(np.float64)


def fit_plain(x: Any, y: Any) -> Solution | None:
    """None unless they are clean float64, whose answer needs no other dtype."""
    if type(x) is type(y) is np.ndarray and x.dtype is y.dtype is _FLOAT64:
        return fit_arrays(x, y, None, False, True, "raise", None, run)
    return None


def as_numbers(data: Any) -> Column:
    """What holds no real numbers is left as NumPy sees it, for the original to judge."""
    try:
        return as_column(data, "the input")
    except (TypeError, ValueError):
        values = np.asanyarray(data)
        mask = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
        return Column("the input", np.asarray(values), mask, mask_omits=True)


def unmasked_rows(columns: Iterable[Column | None]) -> Any:
    """An index of the rows that none of these columns masks: a slice, if none has a mask."""
    masks = [c.omitted for c in columns if c and c.omitted is not None]
    return ~np.hstack([m.reshape(len(m), -1) for m in masks]).any(axis=1) if masks else np.s_[:]


def without_masked_rows(columns: Sequence[Column | None]) -> list[Any]:
    """Of columns with equally many rows. Nulls become NaN."""
    kept = unmasked_rows(columns)
    return [c and (c if c.mask_omits else with_missing_as_nan(c)).values[kept] for c in columns]


def rounded(values: Any) -> Any:
    """In a dtype that the original takes."""
    return nearest(values) if values is not None and values.dtype == WIDE else values
