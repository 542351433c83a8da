"""Rows and columns pair by position, so their labels must agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .column import Column


def same_labels(ours: Any, theirs: Any) -> bool:
    if hasattr(ours, "equals") and hasattr(theirs, "equals"):
        return bool(ours.equals(theirs))
    return len(ours) == len(theirs) and list(ours) == list(theirs)


def places_among(known: Any, wanted: Any) -> NDArray[np.intp]:
    """Where each wanted label is: -1 if it is absent, or if the known ones repeat."""
    if hasattr(known, "get_indexer"):
        is_comparable = known.is_unique and known.nlevels == getattr(wanted, "nlevels", 1)
        return np.asarray(known.get_indexer(wanted) if is_comparable else [-1] * len(wanted))
    places = {label: k for k, label in enumerate(known)}
    places = places if len(places) == len(known) else {}
    return np.array([places.get(label, -1) for label in wanted], np.intp)


def is_default_index(labels: Any) -> bool:
    """pandas numbers the rows of a Series that was given no labels."""
    is_range = type(labels).__name__ == "RangeIndex"
    return is_range and (labels.name, labels.start, labels.step) == (None, 0, 1)


def check_same_labels(labelled: Sequence[tuple[str, Any]]) -> None:
    """Takes each argument's name with its labels along one axis, or None."""
    given = [pair for pair in labelled if pair[1] is not None]
    for name, labels in given[1:]:
        if not same_labels(given[0][1], labels):
            raise ValueError(
                f"{given[0][0]} and {name} have different pandas indexes, columns or "
                "coordinates. Align them first, or pass .to_numpy() to pair their rows by position"
            )


def check_same_index(*columns: Column) -> None:
    """For columns whose first dimensions are paired."""
    if all(column.row_labels is None and column.dims is None for column in columns):
        return
    check_same_labels([(column.name, column.row_labels) for column in columns])
    named = [(column.name, column.dims[0]) for column in columns if column.dims]
    for name, dim in named[1:]:
        if dim != named[0][1]:
            raise ValueError(
                f"{named[0][0]} lies along the dimension {named[0][1]!r}, but {name} along "
                f"{dim!r}. Rename one, or pass .to_numpy() to pair their rows by position"
            )
