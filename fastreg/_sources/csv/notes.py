"""Tells the rows that are about a CSV file's data, such as comments and units, from the data."""

import re
from collections.abc import Iterable
from typing import Any

from .cells import literal, present
from .sheet import ALIGNED, HEAD_ROWS, Header, Row
from .spelling import is_value

# Cells such as "<0.1" and "12 kg" are no sign of a row of units. The exceptions are units such as
# "1/s" and "10^3", and the USGS's formats such as "20d" and "14n".
_LIKE_A_NUMBER = r"(?!1/[^\d]|10\^|\d+[dn]$)[-+<>≤≥~ ]*\.?\d"
_MOST_ROWS_OF_UNITS = 10


def with_comments(database: Any, header: Header, start: int) -> Header:
    """Return the header with the SQL that is true of a comment line, from row `start` on."""
    sheet, last = header.sheet, header.last_needed
    if sheet.file.comment is not None:
        starts = (_starts_with(header, text) for text in sheet.file.comment if text)
        return header._replace(sheet=sheet._replace(is_comment=" or ".join(starts)))
    if "#" not in sheet.text.signs_after(start):
        return header
    # A "#" also starts labels such as "#3" or "# of orders", and marks such as "#N/A" or "####".
    others = "".join(f", c{k}" for k in sorted({*header.places, last} - {0}))
    is_ragged = f"(c{last} is null or c{len(header.names)} is not null)"
    is_prose = f"not regexp_matches(concat(''{others}), '[0-9]')"
    has_no_labels = _holds_values(database, header, filter(may_be_data, header.sample), 0)
    rule = (
        "case when not contains(c0, '#') then false "
        f"when regexp_matches(c0, '^ *#($|#* )') then {has_no_labels} or {is_ragged} or {is_prose} "
        f"when starts_with(c0, '#') then {is_ragged} and {is_prose} end"
    )
    return header._replace(sheet=sheet._replace(is_comment=rule), refuses_hash=has_no_labels)


def _starts_with(header: Header, text: str) -> str:
    """Return SQL that is true of a line that starts with `text`, which may span several cells."""
    delimiter = header.sheet.delimiter
    if delimiter == ALIGNED:
        delimiter, text = " ", " ".join(text.split())
    cells = ", ".join(f"c{k}" for k in range(min(text.count(delimiter), len(header.names)) + 1))
    return f"starts_with(ltrim(concat_ws({literal(delimiter)}, {cells})), {literal(text)})"


def count_rows_of_units(database: Any, header: Header, start: int) -> int:
    """Return how many rows at the top of the sample, which is from row `start`, hold units.

    A row is judged by its named cells or, if those are empty, by all. It holds units if one is a
    word in a column of values, and none is a value or recurs in the data, as a label would.
    """
    rows, count = header.sample, 0
    for k, row in enumerate(rows[:_MOST_ROWS_OF_UNITS]):
        judged = [j for j in header.places if (row[j] or "").strip()] or range(len(header.names))
        cells = {j: cell for j in judged for cell in present([row[j]])}
        if any(is_value(database, header.sheet.file, cell) for cell in cells.values()):
            return count
        alike = (later for later in rows[k + 1 :] if any(later[j] == row[j] for j in cells))
        if any(re.match(_LIKE_A_NUMBER, later[j] or "") for later in alike for j in header.places):
            return count
        words = [j for j, cell in cells.items() if not re.match(_LIKE_A_NUMBER, cell)]
        if any(_holds_values(database, header, rows, j) for j in words):
            count = k + 1
        elif len(words) < len(cells):
            return count
    # A logger's new table has its units, but no data yet.
    is_whole_file = start + 3 < HEAD_ROWS and 0 < len(rows) <= 3
    if is_whole_file and all(present([rows[0][j]]) for j in header.places):
        return len(rows)
    return count


def may_be_data(row: Row) -> bool:
    """Return whether a row is neither blank nor likely to be a comment."""
    return not (row[0] or "").startswith("#") and any(cell and cell.strip() for cell in row)


def _holds_values(database: Any, header: Header, rows: Iterable[Row], place: int) -> bool:
    """Return whether a column's last cell in whole rows, other than a missing one, is a value."""
    last = header.last_needed
    cells = present(row[place] for row in reversed(list(rows)) if row[last] is not None)
    return bool(cells) and is_value(database, header.sheet.file, cells[0])
