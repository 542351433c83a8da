"""Says what a CSV column holds, from some of its cells."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..._data.categories import spells_measurements
from .cells import Doubt, first_match, first_value, literal, passing, present
from .dates import ANY_DATE, Dates, SerialDates, dates_spelled, is_named_like_a_date, may_be_dates
from .file import CsvFile
from .numbers import ANY_AMOUNT, ANY_NUMBER, Booleans, Numbers, numbers_spelled, usual_mark
from .sheet import Header

Spelling = Numbers | Booleans | Dates | SerialDates

_BOOLEAN = "(?i:true|false)"
_PLAIN_VALUE = f"{ANY_DATE}|{ANY_NUMBER}|{_BOOLEAN}"
_ANY_VALUE = f"{_PLAIN_VALUE}|{ANY_AMOUNT}"


class Judge(NamedTuple):
    file: CsvFile
    usual_mark: str | None = None  # of decimals, in the file's other columns
    numbered_dates: Collection[str] = ()  # columns of numbers that the caller's format is for
    may_group_by_point: bool = False

    @classmethod
    def of(
        cls, database: Any, file: CsvFile, header: Header, samples: Mapping[str, Sequence[str]]
    ) -> "Judge":
        """`samples` has cells of each named column that holds values, x first."""
        delimiter, columns = header.sheet.delimiter, zip(*header.sample[:100], strict=True)
        usual = "." if delimiter == "," else usual_mark(map(present, columns))
        usual = usual or (None if delimiter == ";" else ".")
        return cls(
            file, usual, _numbered_dates(database, file.date_format, samples), delimiter != ","
        )

    def spelling(self, name: str, cells: Sequence[str]) -> Spelling:
        """The first cell that is a value of any kind says which kind. It may raise Doubt."""
        given = self.file.date_format
        own = given if given and "%" in given else None
        first = first_match(_ANY_VALUE, cells) or ""
        if re.fullmatch(ANY_DATE, first):
            is_iso = re.match(r"\d{4}-\d\d-\d\d", first) and not str(own).startswith("%Y-")
            dates = [cell for cell in cells if re.fullmatch(ANY_DATE, cell)]
            return dates_spelled(dates, None if is_iso else own)
        if own and cells and (name in self.numbered_dates or not first):
            return dates_spelled(cells, own)
        if re.fullmatch(_BOOLEAN, first):
            return Booleans()
        if given is None and (likely := may_be_dates(name, cells)):
            raise Doubt(
                f"holds {cells[0]!r}, which may be a number or a date. Pass "
                f"{passing(date_format='number')}, or date_format={likely!r}"
            )
        numbers = numbers_spelled(
            cells, self.file.decimal, self.usual_mark, self.may_group_by_point
        )
        return SerialDates(numbers) if name in self.numbered_dates else numbers


def is_value(database: Any, file: CsvFile, cell: str) -> bool:
    """Return whether a cell is a number, an amount, a date, or true or false."""
    return bool(first_match(_ANY_VALUE, [cell])) or _is_date_as_given(database, file, cell)


def holds_labels(database: Any, file: CsvFile, cells: Sequence[str]) -> bool:
    """Return whether a predictor is categorical, from a sample of its cells.

    It is if none is a plain value and they are not mostly amounts or measurements. With
    `exact_keys`, it is enough that some cell is not a plain value.
    """
    values = [cell for cell in cells if first_match(_PLAIN_VALUE, [cell])]
    if len(values) == len(cells):
        return False
    # Labels are often numbered as (1), (2) and so on.
    amounts = [cell for cell in cells if re.fullmatch(rf"(?!\(\d\d?\)$)(?:{ANY_AMOUNT})", cell)]
    is_measured = values or 2 * len(amounts) > len(cells) or spells_measurements(cells)
    if is_measured and not file.exact_keys:
        return False
    return not _is_date_as_given(database, file, cells[0])


def _is_date_as_given(database: Any, file: CsvFile, cell: str) -> bool:
    return "%" in (given := file.date_format or "") and _fits(database, given, cell)


def _fits(database: Any, date_format: str, cell: str) -> bool:
    if date_format == "serial":
        return bool(re.fullmatch(r"\d{4,5}([.,]\d+)?", cell))
    sql = dates_spelled([cell], date_format).sql(literal(cell))
    return first_value(database, f"select {sql} is not null") is True


def _numbered_dates(
    database: Any, given: str | None, samples: Mapping[str, Sequence[str]]
) -> list[str]:
    """Those that look like such dates and are named so. Failing any dates at all, x."""
    if given is None or given == "number":
        return []
    fits = partial(_fits, database, given)
    firsts = {name: cells[0] for name, cells in samples.items() if cells}
    numbers = [name for name, cell in firsts.items() if re.fullmatch(ANY_NUMBER, cell)]
    named = [name for name in numbers if is_named_like_a_date(name) and fits(firsts[name])]
    only_x = [
        name for name in list(samples)[:1] if len(numbers) == len(samples) and fits(firsts[name])
    ]
    return named or only_x
