"""Finds a CSV file's delimiter, its header and its first row of data, from the named columns."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..column_names import header_places, matching_places
from .cells import first_match, is_gap, literal, matches, passing, present
from .file import CsvFile
from .missing import marked_cells
from .sheet import ALIGNED, HEAD_ROWS, Header, Row, Sheet
from .spelling import is_value
from .text import Text, count_false_numbers

_DELIMITERS = ";\t|,"  # Where the counts are equal, a comma is more likely to be a decimal mark.
_COMMENT_SIGN = r"^\s*[#%;!/*]+\s*"
# Cells such as "<0.1" and "12 kg" are not units. The USGS writes its formats as "20d" and "14n".
_MEASUREMENT = r"(?!\d+[dn]$)[-+<>≤≥~ ]*[\d.,_]*\d[^\d/^]*"

NAMES_ADVICE = (
    f"If the header is absent or wrong, pass {passing(names=...)} with a name for every column"
)
SKIP_ADVICE = "skip=… leaves out lines at the top"


def find_header(database: Any, file: CsvFile, text: Text, names: Sequence[str]) -> Header:
    """Return the layout of a file that has the named columns."""
    header, rows, at = _find_names(database, file, text, names)
    header = _with_comments(database, header, rows[at + 1 :])
    sheet = header.sheet._replace(marks=marked_cells(header))
    below = [(k, row) for k, row in enumerate(rows) if k > at]
    if sheet.marks or file.comment or any("#" in (row[0] or "") for _, row in below):
        flagged = sheet.head(database, columns=f"*, {sheet.is_comment}")
        below = [(k, row[:-1]) for k, row in enumerate(flagged) if k > at and not row[-1]]
    units = _count_rows_of_units(database, header, [row for _, row in below])
    for _, row in below[:units]:
        _check_is_no_other_header(header, row, names)
    start = below[units - 1][0] + 1 if units else at + 1
    above = " ".join(cell for row in rows[:start] for cell in _cells(row))
    body = _starting_at(database, header.sheet, start, rows[start : start + 1])
    return header._replace(
        sheet=body._replace(width=len(header.names), marks=sheet.marks),
        sample=[row for _, row in below[units:]],
        has_false_numbers=text.false_numbers > count_false_numbers(above.encode()),
    )


def _find_names(
    database: Any, file: CsvFile, text: Text, names: Sequence[str]
) -> tuple[Header, list[Row], int]:
    """Return the header that best fits the rows below it, the first rows, and its row or -1."""
    best: tuple[Header, list[Row], int] | None = None
    best_share = -1.0
    nearest: tuple[Any, ...] = ()
    for sheet in _possible_sheets(file, text):
        rows = sheet.head(database)
        is_spaced = sheet.delimiter in (" ", ALIGNED)
        for at, cells in _possible_headers(sheet, rows, names):
            sample = _without_comments(rows[at + 1 :])
            if sample and all(row[len(cells) :] == [""] for row in sample):
                cells = [*cells, ""]  # Every row ends in a delimiter.
            share = _share_of_width(sample, len(cells), sheet.delimiter)
            if share > best_share and (share or not is_spaced or file.names):
                places = header_places(cells, names, "" if file.names else NAMES_ADVICE)
                best, best_share = (Header(sheet, cells, places, []), rows, at), share
            if best and best_share == 1:
                return best
        nearest = max(nearest, _nearest_header(rows, names))
    if best is None:
        advice = f"{NAMES_ADVICE}; {SKIP_ADVICE}, and encoding=… names the file's encoding"
        header_places(nearest[-1], names, advice)
        raise ValueError(f"no row of it has as many cells as its header. {NAMES_ADVICE}")
    return best


def _possible_sheets(file: CsvFile, text: Text) -> Iterator[Sheet]:
    """Yield the file as cut by each delimiter that it may have, the likeliest first."""
    lines = text.first_lines(2 * HEAD_ROWS)
    top = "".join(lines)
    if not top.strip("\ufeff \t\r\n"):
        raise ValueError(
            f"nothing is left after skip={file.skip}" if file.skip else "the file is empty"
        )
    if file.delimiter:
        delimiters = [file.delimiter, ALIGNED] if file.delimiter == " " else [file.delimiter]
    else:
        delimiters = sorted(filter(top.count, _DELIMITERS), key=top.count, reverse=True)
        delimiters += [" ", ALIGNED] if " " in top or "\t" in top else [] if delimiters else [","]
    # A quoted line break spreads a row over several lines.
    lines += re.sub('"[^"]*"', "", top).splitlines() if '"' in top else []
    for delimiter in delimiters:
        counts = (len(s.split()) if delimiter == ALIGNED else s.count(delimiter) for s in lines)
        yield Sheet(file, text, delimiter, max(1 + max(counts), len(file.names or ())))


def _possible_headers(
    sheet: Sheet, rows: list[Row], names: Sequence[str]
) -> list[tuple[int, list[str]]]:
    """Return the rows that have every name: the first plain one, then comments from the last."""
    if sheet.file.names is not None:
        return [(-1, list(sheet.file.names))]
    plain: list[tuple[int, list[str]]] = []
    commented: list[tuple[int, list[str]]] = []
    for at, row in enumerate(rows):
        first, *others = _cells(row) or [""]
        bare = re.sub(_COMMENT_SIGN, "", first)
        if bare != first and not any(matching_places([first], names)):
            if not bare and sheet.delimiter in (" ", ALIGNED):
                first, *others = others or [""]
            elif any(matching_places([bare], names)):
                first = bare
        if all(matching_places(cells := [first, *others], names)):
            (commented if (row[0] or "").startswith("#") else plain).append((at, cells))
            if plain and first_match(r"[-+]?[\d.].*", _cells(rows[min(at + 1, len(rows) - 1)])):
                break  # The data have begun, and a later header repeats this one.
    return plain + commented[::-1]


def _cells(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


def _without_comments(rows: list[Row]) -> list[list[str]]:
    """Return the cells of the rows that are neither blank nor likely to be comments."""
    filled = (cells for cells in map(_cells, rows) if "".join(cells).strip())
    return [cells for cells in filled if not cells[0].startswith("#")]


def _share_of_width(sample: list[list[str]], width: int, delimiter: str) -> float:
    """Return the share of rows with `width` cells. Those with a run of spaces count half."""
    whole = [cells for cells in sample if len(cells) == width]
    doubtful = sum("" in cells[:-1] for cells in whole) if delimiter == " " else 0
    return (len(whole) - doubtful / 2) / len(sample) if sample else 1.0


def _nearest_header(rows: list[Row], names: Sequence[str]) -> tuple[Any, ...]:
    """Return a rank, and then the row that an error should quote as the file's header."""
    sample = _without_comments(rows)
    widths = Counter(map(len, sample))

    def rank(at: int, cells: list[str]) -> tuple[Any, ...]:
        is_usual = len(cells) > 1 and 2 * widths[len(cells)] >= len(sample)
        found = sum(map(bool, matching_places(cells, names)))
        return is_usual, found, cells in sample, -at, cells

    return max(
        (rank(*pair) for pair in enumerate(map(_cells, rows))), default=(False, 0, False, 0, [])
    )


def _with_comments(database: Any, header: Header, rows: list[Row]) -> Header:
    """Return the header with a rule for comment lines, given some rows below it.

    A "#" also starts labels such as "#3" and marks such as "#N/A". So by default a comment must
    show two signs of being no row of data, and a row with too few is read or refused.
    """
    if (starts := header.sheet.file.comment) is not None:
        rules = [f"starts_with(ltrim(c0), {literal(start)})" for start in starts if start]
        return header._replace(
            sheet=header.sheet._replace(is_comment=" or ".join(rules) or "false")
        )
    firsts = present(cells[0] for cells in _without_comments(rows))
    is_numbered = bool(firsts) and is_value(database, header.sheet.file, firsts[-1])
    others = ", ".join(f"c{k}" for k in sorted({*header.places, header.last_needed} - {0}))
    signs = [
        "regexp_matches(c0, '^ *#+( |$)')",
        f"c{header.last_needed} is null or c{len(header.names)} is not null",
        f"not regexp_matches(concat('', {others or 'null'}), '[0-9]')",
        str(is_numbered),
    ]
    count = " + ".join(f"({sign})::int" for sign in signs)
    starts_one = f"{matches('c0', ' *#.*')} and not {is_gap('c0')}"
    rule = f"case when contains(c0, '#') then {starts_one} and {count} >= 2 end"
    return header._replace(sheet=header.sheet._replace(is_comment=rule), refuses_hash=is_numbered)


def _count_rows_of_units(database: Any, header: Header, rows: list[Row]) -> int:
    """Return how many rows under the header are units, or other words about the columns.

    Such a row has no value in a named column. In the columns that hold values further down, it
    has more words than values, so a row that is merely missing its values stays.
    """

    def holds_value(cells: Sequence[str | None]) -> bool:
        return any(is_value(database, header.sheet.file, cell) for cell in present(cells))

    count, numeric = 0, None
    for k, row in enumerate(rows):
        if holds_value([row[place] for place in header.places]):
            break
        if numeric is None:
            columns = zip(*(r for r in rows if len(_cells(r)) == len(header.names)), strict=True)
            numeric = [
                j for j, cells in enumerate(columns) if holds_value(present(cells[::-1])[:1])
            ]
        cells = [cell for j in numeric for cell in present([row[j]])]
        values = [cell for cell in cells if holds_value([cell])]
        words = [
            cell for cell in cells if cell not in values and not re.fullmatch(_MEASUREMENT, cell)
        ]
        if len(words) > len(values):
            count = k + 1
        elif cells:
            break
    return count


def _check_is_no_other_header(header: Header, row: Row, names: Sequence[str]) -> None:
    """Raise if a row that is about to be skipped has the names in other columns."""
    cells = _cells(row)
    places = matching_places(cells, names)
    is_rival = len(cells) == len(header.names) and all(places)
    if is_rival and not header.sheet.file.names and [own[0] for own in places] != header.places:
        raise ValueError(
            f"its header may be {header.names} or {cells}. {NAMES_ADVICE}; {SKIP_ADVICE}"
        )


def _starting_at(database: Any, sheet: Sheet, start: int, first: list[Row]) -> Sheet:
    """Return a sheet that begins with the row `first`, and that is strict if it can be.

    DuckDB's releases count skipped lines differently, so the count is found by trial.
    """
    for skip in range(start, 2 * HEAD_ROWS):
        found = sheet._replace(skip=skip).head(database, 1)
        if found == first:
            return _strictest(database, sheet._replace(skip=skip), first)
        if not found:
            break
    raise ValueError("its line ends are irregular; save it again with one kind of line end")


def _strictest(database: Any, sheet: Sheet, first: list[Row]) -> Sheet:
    """When strict, DuckDB finds no rows at all if the first line break is unlike the later ones."""
    for line_end in () if sheet.delimiter == ALIGNED else (None, r"\r\n"):
        strict = sheet._replace(strict=True, line_end=line_end)
        with suppress(sys.modules["duckdb"].Error):  # which the whole reading will meet in its turn
            if strict.head(database, 1) != first:
                continue
        return strict
    return sheet
