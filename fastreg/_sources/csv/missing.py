"""Applies the caller's marks and codes for a missing value."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ..column_names import header_places
from .cells import first_match, passing
from .file import CsvFile, Marks
from .sheet import Header

_CODE = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


def marks_by_place(header: Header) -> dict[int, Marks]:
    """Return the caller's marks for each column that has some, or an empty list of them."""
    missing = header.sheet.file.missing
    if isinstance(missing, Mapping):
        return dict(zip(header_places(header.names, list(missing)), missing.values(), strict=True))
    return {} if missing is None else dict.fromkeys(header.places, missing)


def marked_cells(header: Header) -> dict[int, list[str]]:
    """Return the texts of the marks in each column, for cells that are not read as numbers."""
    by_place = marks_by_place(header).items()
    return {k: [text for mark in marks for text in _texts(mark)] for k, marks in by_place if marks}


def _texts(mark: str | float) -> list[str]:
    if isinstance(mark, str):
        return [mark.strip(" ")]
    return [text for text in (str(mark), f"{mark:.1f}", f"{mark:.2f}") if float(text) == mark]


def without_codes(values: NDArray[np.float64], marks: Marks) -> NDArray[np.float64]:
    """Return the values with NaN for each code, however the file spelled it."""
    for mark in marks:
        # Python's own float would also take a mark such as "1_5" for a number.
        if not isinstance(mark, str) or first_match(_CODE, [mark.strip()]):
            values = np.where(values == float(mark), np.nan, values)
    return values


def with_marks(file: CsvFile, name: str, marks: Marks) -> str:
    """Return the argument that would add some marks of one column to those already given."""
    if isinstance(file.missing, Mapping):
        return passing(missing={**file.missing, name: [*file.missing.get(name, ()), *marks]})
    return passing(missing=[*(file.missing or ()), *marks])
