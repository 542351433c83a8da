"""Checks a column of numbers as a whole, across the batches and files in which it is read."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..column_names import matching_places
from .cells import first_match
from .file import CsvFile
from .missing import with_marks

_NINES = r"-0\.99+|-9\.9+|-?99+(?:\.9+|\.0)?"
# A code is far from the other values if its distance from their range is more than half its own
# size, and more than this many times their mean spacing.
_SPACINGS = 30


class Extent(NamedTuple):
    """The range of a column's numbers so far, apart from codes such as -999 at its ends."""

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

    def including(self, values: NDArray[np.float64], symbol: str, unit: str) -> "Extent":
        """Return the extent with a batch of values, which have this symbol and unit."""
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
        if earlier not in (None, unit):
            raise ValueError(
                f"column {self.name!r} is in {unit or 'plain numbers'}, but an earlier file has it "
                f"in {earlier or 'plain numbers'}. Load the files as frames, and give them one unit"
            )

    def check_codes(self, file: CsvFile) -> None:
        """Raise if a code lies far from every other value, unless `missing` settles it."""
        by_column = file.missing if isinstance(file.missing, Mapping) else {}
        if file.missing == [] or any(matching_places(list(by_column), [self.name])):
            return
        if far := [int(c) if c.is_integer() else c for c in sorted(self.codes) if self._is_far(c)]:
            kept = {**by_column, self.name: [] if by_column else list(file.missing or ())}
            raise ValueError(
                f"column {self.name!r} holds {' and '.join(map(str, far))}, far from its other "
                f"values ({self.low:g} to {self.high:g}). If that stands for a missing value, pass "
                f"{with_marks(file, self.name, far)}; if it is a value, pass missing={kept}"
            )

    def _is_far(self, code: float) -> bool:
        if self.low > self.high:
            return False
        # A positive code counts only above the other values, since 99.99 may be the lowest price.
        distance = code - self.high if code > 0 else max(self.low - code, code - self.high)
        ranges = _SPACINGS / self.rows
        if code < 0 <= self.low:  # The only negative value needs less evidence.
            ranges = min(ranges, 0.5)
        return distance > max(abs(code) / 2, ranges * (self.high - self.low))
