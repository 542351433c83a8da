"""Compares and searches row and column labels. Values pair by position, so labels must agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .column import Column


def same_labels(ours: Any, theirs: Any) -> bool:
    """Return whether two indexes or sequences have the same labels in the same order."""
    if hasattr(ours, "equals") and hasattr(theirs, "equals"):
        return bool(ours.equals(theirs))
    return len(ours) == len(theirs) and list(ours) == list(theirs)


def match_labels(known: Any, wanted: Any) -> NDArray[np.intp]:
    """Return the index in `known` of each wanted label: -1 if it is absent, or `known` repeats."""
    if hasattr(known, "get_indexer"):
        is_comparable = known.is_unique and known.nlevels == getattr(wanted, "nlevels", 1)
        return np.asarray(known.get_indexer(wanted) if is_comparable else [-1] * len(wanted))
    indices = {label: k for k, label in enumerate(known)}
    if len(indices) < len(known):
        indices = {}
    return np.array([indices.get(label, -1) for label in wanted], np.intp)


def is_default_index(labels: Any) -> bool:
    """Return whether these are the row numbers that pandas gives a Series without labels."""
    is_range = type(labels).__name__ == "RangeIndex"
    return is_range and (labels.name, labels.start, labels.step) == (None, 0, 1)


def check_same_labels(arguments: Sequence[tuple[str, Any]]) -> None:
    """Raise if labels differ, given each argument's name and its labels along one axis, or None."""
    first_name, first = "", None
    for name, labels in arguments:
        if first is None:
            first_name, first = name, labels
        elif labels is not None and not same_labels(first, labels):
            raise ValueError(
                f"{first_name} and {name} have different pandas indexes, columns or "
                "coordinates. Align them first, or pass .to_numpy() to pair their rows by position"
            )


def check_same_index(*columns: Column) -> None:
    """Raise if the columns' first dimensions have different labels or different names."""
    for column in columns:
        if column.row_labels is not None or column.dims is not None:
            break
    else:
        return
    check_same_labels([(column.name, column.row_labels) for column in columns])
    named = [(column.name, column.dims[0]) for column in columns if column.dims]
    for name, dim in named[1:]:
        if dim != named[0][1]:
            raise ValueError(
                f"{named[0][0]} lies along the dimension {named[0][1]!r}, but {name} along "
                f"{dim!r}. Rename one, or pass .to_numpy() to pair their rows by position"
            )
