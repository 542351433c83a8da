"""Tells the rows that are about a CSV file's data, such as comments and units, from the data."""

import re
from collections.abc import Sequence
from typing import Any

from .cells import is_gap, literal, present
from .sheet import Header, Row
from .spelling import is_value

# Cells such as "<0.1" and "12 kg" are not units. The USGS writes its formats as "20d" and "14n".
_MEASUREMENT = r"(?!\d+[dn]$)[-+<>≤≥~ ]*[\d.,_]*\d[^\d/^]*"


def with_comments(database: Any, header: Header, start: int) -> Header:
    """Return the header with the SQL that is true of a comment line, from row `start` on.

    A "#" also starts labels such as "#3" and marks such as "#N/A". So by default a comment must
    show two signs of being no row of data, and a row that shows fewer is read or refused.
    """
    sheet, last = header.sheet, header.last_needed
    if sheet.file.comment is not None:
        starts = (f"starts_with(ltrim(c0), {literal(own)})" for own in sheet.file.comment if own)
        return header._replace(sheet=sheet._replace(is_comment=" or ".join(starts)))
    if "#" not in sheet.text.signs_after(start):
        return header
    is_numbered = _holds_values(database, header, 0)
    others = "".join(f", c{k}" for k in sorted({*header.places, last} - {0}))
    signs = [
        "regexp_matches(c0, '#( |$)')",
        f"c{last} is null or c{len(header.names)} is not null",  # another number of cells
        f"not regexp_matches(concat(''{others}), '[0-9]')",
        str(is_numbered),  # The first column has no labels.
    ]
    count = " + ".join(f"({sign})::int" for sign in signs)
    rule = f"starts_with(ltrim(c0), '#') and not {is_gap('c0')} and {count} >= 2"
    sheet = sheet._replace(is_comment=f"case when contains(c0, '#') then {rule} end")
    return header._replace(sheet=sheet, refuses_hash=is_numbered)


def count_rows_of_units(database: Any, header: Header) -> int:
    """Return how many rows at the top of the sample are units, or other words about the columns.

    Such a row has no value in a named column. In the columns that hold values further down, it
    has more words than values, so a row that is merely missing its values stays.
    """

    def values_in(cells: Sequence[str]) -> list[str]:
        return [cell for cell in cells if is_value(database, header.sheet.file, cell)]

    count, numeric = 0, None
    for k, row in enumerate(header.sample):
        if values_in(present(row[place] for place in header.places)):
            break
        if numeric is None:
            numeric = [j for j in range(len(header.names)) if _holds_values(database, header, j)]
        cells = [cell for j in numeric for cell in present([row[j]])]
        values = values_in(cells)
        words = [c for c in cells if c not in values and not re.fullmatch(_MEASUREMENT, c)]
        if len(words) > len(values):
            count = k + 1
        elif cells:
            break
    return count


def may_be_data(row: Row) -> bool:
    """Return whether a row is neither blank nor likely to be a comment."""
    return not (row[0] or "").startswith("#") and any(cell and cell.strip() for cell in row)


def _holds_values(database: Any, header: Header, place: int) -> bool:
    """Return whether a column's last cell in the sample, other than a missing one, is a value."""
    rows = (
        r for r in reversed(header.sample) if may_be_data(r) and r[header.last_needed] is not None
    )
    cell = next((cell for row in rows for cell in present([row[place]])), None)
    return cell is not None and is_value(database, header.sheet.file, cell)
