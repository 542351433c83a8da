"""Detects what a CSV column holds, from a sample of its cells.

A format gives the SQL that reads the column. That SQL is NULL for a cell that is written in another
way, so no value rests on a guess.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ..._data.categories import spells_measurements
from .cells import (
    AmbiguousCell,
    Database,
    Header,
    distinct_values,
    first_match,
    first_value,
    sql_string,
)
from .dates import (
    ANY_DATE,
    DateFormat,
    SerialDateFormat,
    infer_date_format,
    is_named_like_a_date,
    likely_date_format,
)
from .file import CsvFile, csv_file_argument
from .numbers import (
    ANY_AMOUNT,
    ANY_NUMBER,
    BooleanFormat,
    NumberFormat,
    infer_number_format,
    usual_mark,
)

CellFormat = NumberFormat | BooleanFormat | DateFormat | SerialDateFormat

_BOOLEAN = "(?i:true|false)"
_PLAIN_VALUE = f"{ANY_DATE}|{ANY_NUMBER}|{_BOOLEAN}"
_ANY_VALUE = f"{_PLAIN_VALUE}|{ANY_AMOUNT}"


class FormatDetector(NamedTuple):
    """What a file as a whole says about the formats of its columns."""

    file: CsvFile
    usual_mark: str | None = None  # of decimals, in the file's other columns
    numbered_dates: Collection[str] = ()  # columns of numbers that the caller's format is for
    may_group_by_point: bool = False

    @classmethod
    def of(
        cls, database: Database, file: CsvFile, header: Header, samples: Mapping[str, Sequence[str]]
    ) -> "FormatDetector":
        """Return a file's detector. `samples` has cells of each column of values, x first."""
        delimiter = header.table.delimiter
        usual = None
        if delimiter != ",":
            usual = usual_mark(map(distinct_values, zip(*header.sample[:100], strict=True)))
        if usual is None and delimiter != ";":
            usual = "."
        numbered_dates = _numbered_dates(database, file.date_format, samples)
        return cls(file, usual, numbered_dates, may_group_by_point=delimiter != ",")

    def detect(self, name: str, cells: Sequence[str]) -> CellFormat:
        """Return a column's format, or raise `AmbiguousCell`. Its first value decides the kind."""
        given = self.file.date_format
        strptime_format = given if given and "%" in given else None
        first = first_match(_ANY_VALUE, cells) or ""
        if re.fullmatch(ANY_DATE, first):
            # ISO dates need no format, so the caller's may be meant for another column.
            is_iso = re.match(r"\d{4}-\d\d-\d\d", first) and not (given or "").startswith("%Y-")
            dates = [cell for cell in cells if re.fullmatch(ANY_DATE, cell)]
            return infer_date_format(dates, None if is_iso else strptime_format)
        if strptime_format and cells and (name in self.numbered_dates or not first):
            return infer_date_format(cells, strptime_format)
        if re.fullmatch(_BOOLEAN, first):
            return BooleanFormat()
        if given is None and (likely := likely_date_format(name, cells)):
            raise AmbiguousCell(
                f"holds {cells[0]!r}, which may be a number or a date. Pass "
                f"{csv_file_argument(date_format='number')}, or date_format={likely!r}"
            )
        numbers = infer_number_format(
            cells, self.file.decimal, self.usual_mark, self.may_group_by_point
        )
        return SerialDateFormat(numbers) if name in self.numbered_dates else numbers


def is_value(database: Database, file: CsvFile, cell: str) -> bool:
    """Return whether a cell is a number, an amount, a date, or true or false."""
    return bool(first_match(_ANY_VALUE, [cell])) or _is_date_as_given(database, file, cell)


def holds_labels(database: Database, file: CsvFile, cells: Sequence[str]) -> bool:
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


def _is_date_as_given(database: Database, file: CsvFile, cell: str) -> bool:
    """Return whether the caller gave a format for strptime, and a cell has that format."""
    given = file.date_format or ""
    return "%" in given and _has_format(database, given, cell)


def _has_format(database: Database, date_format: str, cell: str) -> bool:
    if date_format == "serial":
        return bool(re.fullmatch(r"\d{4,5}([.,]\d+)?", cell))
    sql = infer_date_format([cell], date_format).sql(sql_string(cell))
    return first_value(database, f"select {sql} is not null") is True


def _numbered_dates(
    database: Database, given: str | None, samples: Mapping[str, Sequence[str]]
) -> list[str]:
    """Return the columns of numbers that the caller's date_format applies to.

    They are those that have the format and are named like dates or, if no column has dates, x.
    """
    if given is None or given == "number":
        return []
    has_format = partial(_has_format, database, given)
    firsts = {name: cells[0] for name, cells in samples.items() if cells}
    numbers = [name for name, cell in firsts.items() if re.fullmatch(ANY_NUMBER, cell)]
    named = [name for name in numbers if is_named_like_a_date(name) and has_format(firsts[name])]
    if named or len(numbers) < len(samples):
        return named
    return [name for name in numbers[:1] if has_format(firsts[name])]
