"""Checks a column of numbers as a whole, across the batches and files in which it is read."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..column_names import matching_places
from .file import CsvFile
from .missing import with_marks

_NINES = r"-0\.99+|-9\.9+|-?99+\.(?:9+|0)"  # as repr spells them
# A code is far from the other values if its distance from them is more than half its own size,
# and more than this many times their mean spacing.
_SPACINGS = 30


class Extent(NamedTuple):
    """The range of a column's numbers so far, apart from codes such as -999 at its ends."""

    name: str
    low: float = math.inf
    high: float = -math.inf
    rows: int = 0
    codes: frozenset[float] = frozenset()
    symbol: str | None = None  # such as "%" or "$", which all the files of a glob must share

    def including(self, values: NDArray[np.float64], symbol: str) -> "Extent":
        """Return the extent with a batch of values, which the file wrote with `symbol`."""
        low = float(np.fmin.reduce(values, initial=math.inf))
        high = float(np.fmax.reduce(values, initial=-math.inf))
        for end in (low, high):
            if re.fullmatch(_NINES, repr(end)):
                others = values[values != end]
                return self._replace(codes=self.codes | {end}).including(others, symbol)
        has_unit = low < 0 or high > 0  # 0 is the same in any unit.
        if has_unit and self.symbol not in (None, symbol):
            raise ValueError(
                f"column {self.name!r} has {symbol or 'no symbol'} where an earlier file has "
                f"{self.symbol or 'none'}. Load the files as frames, and convert them to one unit"
            )
        return self._replace(
            low=min(self.low, low),
            high=max(self.high, high),
            rows=self.rows + len(values),
            symbol=symbol if has_unit else self.symbol,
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
        return distance > max(abs(code) / 2, _SPACINGS * (self.high - self.low) / self.rows)
