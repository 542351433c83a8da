"""Applies the caller's markers for a missing value, and looks for other codes such as -999."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..column_names import column_indices, matching_indices
from .cells import Header, first_match
from .file import CsvFile, Markers, csv_file_argument

_CODE = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
_NINES = r"-0\.99+|-9\.9+|-?99+(?:\.9+|\.0)?"
# A code is far from the other values if its distance from their range is more than half its own
# size, and more than this many times their mean spacing.
_SPACINGS = 30


def markers_by_column(header: Header) -> dict[int, Markers]:
    """Return the caller's markers for each column that has some, or an empty list of them."""
    missing = header.table.file.missing
    if isinstance(missing, Mapping):
        return dict(zip(column_indices(header.names, list(missing)), missing.values(), strict=True))
    return {} if missing is None else dict.fromkeys(header.indices, missing)


def marker_texts(header: Header) -> dict[int, list[str]]:
    """Return the texts of the markers in each column, for cells that are not read as numbers."""
    return {
        k: [text for marker in markers for text in _texts(marker)]
        for k, markers in markers_by_column(header).items()
        if markers
    }


def _texts(marker: str | float) -> list[str]:
    """Return the ways in which a cell may spell a marker: for a number, with 0 to 2 decimals."""
    if isinstance(marker, str):
        return [marker.strip(" ")]
    spellings = str(marker), f"{marker:.1f}", f"{marker:.2f}"
    return [text for text in spellings if float(text) == marker]


def without_codes(values: NDArray[np.float64], markers: Markers) -> NDArray[np.float64]:
    """Return the values with NaN for each code, however the file spelled it."""
    for marker in markers:
        # Python's own float would also take a marker such as "1_5" for a number.
        if not isinstance(marker, str) or first_match(_CODE, [marker.strip()]):
            values = np.where(values == float(marker), np.nan, values)
    return values


def with_markers(file: CsvFile, name: str, markers: Markers) -> str:
    """Return the argument that would add some markers of one column to those already given."""
    if isinstance(file.missing, Mapping):
        of_column = [*file.missing.get(name, ()), *markers]
        return csv_file_argument(missing={**file.missing, name: of_column})
    return csv_file_argument(missing=[*(file.missing or ()), *markers])


class ColumnRange(NamedTuple):
    """The range of a column's numbers so far, apart from codes such as -999 at its ends.

    It is carried across the batches and the files in which the column is read.
    """

    name: str
    low: float = math.inf
    high: float = -math.inf
    rows: int = 0
    codes: frozenset[float] = frozenset()
    symbol: str | None = None  # such as "%" or "$", which all the files of a glob must share
    unit: str = ""  # from the row of units, in the files that have one

    @property
    def size(self) -> float:
        """The largest absolute value."""
        return max(-self.low, self.high)

    def including(self, values: NDArray[np.float64], symbol: str, unit: str) -> "ColumnRange":
        """Return the range extended by a batch of values, which have this symbol and unit."""
        low = float(np.fmin.reduce(values, initial=math.inf))
        high = float(np.fmax.reduce(values, initial=-math.inf))
        for end in (low, high):
            # A code that was once a float32, such as -999.900024, has 7 digits that are right.
            if first_match(_NINES, [repr(end), f"{end:.7g}"]):
                others = values[abs(values - end) > abs(end) * 1e-6]
                return self._replace(codes=self.codes | {end}).including(others, symbol, unit)
        if low < 0 or high > 0:  # 0 is the same in any unit.
            self._check_is_same(self.symbol, symbol)
            self._check_is_same(self.unit or None, unit or self.unit)
            self = self._replace(symbol=symbol, unit=unit or self.unit)
        low, high = min(self.low, low), max(self.high, high)
        return self._replace(low=low, high=high, rows=self.rows + len(values))

    def _check_is_same(self, earlier: str | None, unit: str) -> None:
        """Raise if an earlier file had this column in another unit."""
        if earlier not in (None, unit):
            raise ValueError(
                f"column {self.name!r} is in {unit or 'plain numbers'}, but an earlier file has it "
                f"in {earlier or 'plain numbers'}. Load the files as frames, and give them one unit"
            )

    def check_codes(self, file: CsvFile) -> None:
        """Raise if a code lies far from every other value, unless `missing` settles it."""
        by_column = file.missing if isinstance(file.missing, Mapping) else {}
        if file.missing == [] or any(matching_indices(list(by_column), [self.name])):
            return
        if far := [int(c) if c.is_integer() else c for c in sorted(self.codes) if self._is_far(c)]:
            kept = {**by_column, self.name: [] if by_column else list(file.missing or ())}
            raise ValueError(
                f"column {self.name!r} holds {' and '.join(map(str, far))}, far from its other "
                f"values ({self.low:g} to {self.high:g}). If that stands for a missing value, pass "
                f"{with_markers(file, self.name, far)}; if it is a value, pass missing={kept}"
            )

    def _is_far(self, code: float) -> bool:
        """Return whether a code is too far from the column's other values to be one of them."""
        if self.low > self.high:
            return False
        # A positive code counts only above the other values, since 99.99 may be the lowest price.
        distance = code - self.high if code > 0 else max(self.low - code, code - self.high)
        ranges = _SPACINGS / self.rows
        if code < 0 <= self.low:  # The only negative value needs less evidence.
            ranges = min(ranges, 0.5)
        return distance > max(abs(code) / 2, ranges * (self.high - self.low))
