"""Says what a CSV column holds, from some of its cells."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._csv_cells import Doubt, first_match, literal, passing
from ._csv_dates import (
    ANY_DATE,
    Dates,
    SerialDates,
    dates_spelled,
    is_named_like_a_date,
    may_be_dates,
)
from ._csv_file import CsvFile
from ._csv_numbers import ANY_NUMBER, Booleans, Numbers, numbers_spelled

Spelling = Numbers | Booleans | Dates | SerialDates

_BOOLEAN = "(?i:true|false)"


class Judge(NamedTuple):
    database: Any
    file: CsvFile
    usual_mark: str | None = None

    def spelling(self, name: str, cells: Sequence[str]) -> Spelling:
        """The first cell that is a value of any kind says which kind. It may raise Doubt."""
        given = self.file.date_format
        first = first_match(f"{ANY_DATE}|{ANY_NUMBER}|{_BOOLEAN}", cells) or ""
        if given and "%" in given and cells and self._reads(given, cells[0]):
            return dates_spelled(cells, given)
        if re.fullmatch(ANY_DATE, first):
            is_iso = re.match(r"\d{4}-\d\d-\d\d", first)
            own = given if given and "%" in given and not is_iso else None
            return dates_spelled([c for c in cells if re.fullmatch(ANY_DATE, c)], own)
        if re.fullmatch(_BOOLEAN, first):
            return Booleans()
        if given is None and (likely := may_be_dates(name, cells)):
            raise Doubt(
                f"holds {cells[0]!r}, which may be a number or a date. Pass "
                f"{passing(date_format='number')}, or date_format={likely!r}"
            )
        numbers = numbers_spelled(cells, self.file.decimal, self.usual_mark)
        return SerialDates(numbers) if given == "serial" and is_named_like_a_date(name) else numbers

    def _reads(self, date_format: str, cell: str) -> bool:
        sql = dates_spelled([cell], date_format).sql(literal(cell))
        return self.database.sql(f"select {sql}").fetchall()[0][0] is not None
