"""Finds a CSV file's delimiter, its header and its first row of data, from the named columns."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from ..column_names import header_places, matching_places
from .cells import passing
from .file import CsvFile
from .missing import marked_cells
from .notes import count_rows_of_units, may_be_data, with_comments
from .sheet import ALIGNED, HEAD_ROWS, WORD, Header, Row, Sheet
from .text import Text

_DELIMITERS = ";\t|,"  # Where the counts are equal, a comma is more likely to be a decimal mark.
_COMMENT_SIGN = "[#%;!/*]+"

HEADER_ADVICE = (
    f"If the header is absent or wrong, pass {passing(names=...)} with a name for every column; "
    "skip=… leaves out lines at the top"
)


class _Candidate(NamedTuple):
    """A row that has every name."""

    cells: list[str]
    start: int  # the index of the next row
    is_comment: bool = False


def find_header(database: Any, file: CsvFile, text: Text, names: Sequence[str]) -> Header:
    """Return the layout of a file that has the named columns."""
    header, rows = _best_header(database, file, text, names)
    start = len(rows) - len(header.sample)
    header = with_comments(database, header, start)
    sheet = header.sheet._replace(marks=marked_cells(header))
    indices: Sequence[int] = range(start, len(rows))
    sample = header.sample
    if sheet.marks or sheet.is_comment:
        flagged = sheet.head(database, columns=f"*, {sheet.is_comment or 'false'}")
        indices = [k for k in indices if not flagged[k][-1]]
        sample = [flagged[k][:-1] for k in indices]
    if units := count_rows_of_units(database, header._replace(sample=sample), start):
        start = indices[units - 1] + 1
    body = _starting_at(database, header.sheet, rows, start)
    return header._replace(
        sheet=body._replace(width=len(header.names), marks=sheet.marks),
        sample=sample[units:],
        units=next(filter(may_be_data, sample[:units]), None) if file.names is None else None,
        false_numbers=sorted(text.signs_after(start) - {"#"}),
    )


def _best_header(
    database: Any, file: CsvFile, text: Text, names: Sequence[str]
) -> tuple[Header, list[Row]]:
    """Return the header that best fits the rows below it, and the first rows of the file."""
    best, best_share, is_delimited = None, -1.0, False
    tried: list[list[Row]] = []
    for sheet in _possible_sheets(file, text):
        is_spaced = sheet.delimiter in (" ", ALIGNED)
        if is_spaced and is_delimited:
            break  # Splitting at spaces as well could make a wrong header fit by chance.
        tried.append(rows := sheet.head(database))
        candidates = _candidates(sheet, rows, names)
        for own in candidates:
            data = [_cells(row) for row in rows[own.start :] if may_be_data(row)]
            ends_in_delimiter = data and all(row[len(own.cells) :] == [""] for row in data)
            cells = [*own.cells, ""] if ends_in_delimiter else own.cells
            share = _share_of_width(data, len(cells), sheet.delimiter)
            if not file.names:
                widest = max(map(len, data), default=0)
                is_delimited |= widest > 1 and not is_spaced
                if is_spaced and not share and widest != len(cells) + 1:
                    continue  # It is a title that mentions the names, unless just one is absent.
            if share > best_share:
                best, best_share = (Header(sheet, cells, [], []), rows, own, candidates), share
        if best_share == 1:
            break
    if best is None:
        advice = f"{HEADER_ADVICE}, and encoding=… names the file's encoding"
        header_places(max(_ranked_rows(tried, names))[-1], names, advice)
        raise ValueError(f"no row has as many cells as the header. {HEADER_ADVICE}")
    header, rows, chosen, candidates = best
    places = header_places(header.names, names, "" if file.names else HEADER_ADVICE)
    _check_has_no_rival(chosen, candidates, names)
    if header.sheet.delimiter == ALIGNED and not file.names:
        _check_is_over_its_columns(text, rows, chosen, places)
    return header._replace(places=places, sample=rows[chosen.start :]), rows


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
        delimiters = sorted((d for d in _DELIMITERS if d in top), key=top.count, reverse=True)
        if " " in top or "\t" in top:
            delimiters += [" ", ALIGNED]
    if '"' in top:  # A quoted line break spreads a row over several lines.
        lines += re.sub('"[^"]*"', "", top).splitlines()
    for delimiter in delimiters or [","]:
        counts = (len(s.split()) if delimiter == ALIGNED else s.count(delimiter) for s in lines)
        yield Sheet(file, text, delimiter, max(1 + max(counts), len(file.names or ())))


def _candidates(sheet: Sheet, rows: list[Row], names: Sequence[str]) -> list[_Candidate]:
    """Return the rows above the data that have every name, with any comments last."""
    if sheet.file.names is not None:
        return [_Candidate(list(sheet.file.names), 0)]
    found: list[_Candidate] = []
    named: set[int] = set()
    signs = "|".join([*map(re.escape, filter(None, sheet.file.comment or ())), _COMMENT_SIGN])
    for start, row in enumerate(rows[:HEAD_ROWS], 1):
        first, *others = _cells(row) or [""]
        bare = re.sub(rf"^\s*(?:{signs})\s*", "", first)
        if bare != first and not any(matching_places([first], names)):
            if not bare and others and sheet.delimiter in (" ", ALIGNED):
                has_label = others[1:] and others[0].endswith(":")  # as in "# columns: t y"
                first, *others = others[1:] if has_label else others
            elif any(matching_places([bare], names)):
                first = bare
        if all(places := matching_places(cells := [first, *others], names)):
            found.append(_Candidate(cells, start, not may_be_data(row)))
            named.update(own[0] for own in places)
        elif may_be_data(row) and any(re.search(r"\d", row[k] or "") for k in named):
            break  # The data may have begun, and a later header would leave some of them out.
    return sorted(found, key=lambda own: own.is_comment)


def _cells(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


def _share_of_width(data: list[list[str]], width: int, delimiter: str) -> float:
    """Return the share of rows with `width` cells. Those with a run of spaces count half."""
    whole = [row for row in data if len(row) == width]
    doubtful = sum("" in row[: width - 1] for row in whole) if delimiter == " " else 0
    return (len(whole) - doubtful / 2) / len(data) if data else 1.0


def _ranked_rows(tried: list[list[Row]], names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Yield each row's cells after their rank as the header that an error should quote."""
    for order, rows in enumerate(tried):
        widths = Counter(len(_cells(row)) for row in rows if may_be_data(row))
        for at, row in enumerate(rows):
            cells = _cells(row)
            is_usual = len(cells) > 1 and 2 * widths[len(cells)] >= widths.total()
            found = sum(map(bool, matching_places(cells, names)))
            yield is_usual, found, may_be_data(row), -at, -cells.count(""), -order, cells


def _check_has_no_rival(
    chosen: _Candidate, candidates: list[_Candidate], names: Sequence[str]
) -> None:
    """Raise if another row may as well be the header, and has the names in other columns."""
    for other in candidates:
        is_remark = other.is_comment and not chosen.is_comment and other.start < chosen.start
        differs = matching_places(other.cells, names) != matching_places(chosen.cells, names)
        if differs and len(other.cells) == len(chosen.cells) and not is_remark:
            raise ValueError(f"its header may be {chosen.cells} or {other.cells}. {HEADER_ADVICE}")


def _check_is_over_its_columns(
    text: Text, rows: list[Row], header: _Candidate, places: list[int]
) -> None:
    """Raise if aligned columns have as many words as names only because some name has a space."""
    lines = [line.expandtabs() for line in text.first_lines(2 * HEAD_ROWS) if line != "\n"]
    pairs, width = list(zip(lines, rows, strict=False)), len(header.cells)
    below = [own for own, row in pairs[header.start :] if may_be_data(row) and row[width - 1]]
    if not below:
        return
    top = lines[header.start - 1]
    names, cells = ([m.span() for m in re.finditer(WORD, own.rstrip())] for own in (top, below[-1]))
    gaps = {after[0] - before[1] for before, after in pairwise(names[-width:])}
    if 1 not in gaps or len(gaps) == 1:
        return  # No space within a name stands out from those between names.
    for k in places:
        first, last = names[k - width]
        under = [j for j, (start, end) in enumerate(cells) if start < last and first < end]
        if under and k not in under:
            raise ValueError(
                f"the name {header.cells[k]!r} is over another column. {HEADER_ADVICE}"
            )


def _starting_at(database: Any, sheet: Sheet, rows: list[Row], start: int) -> Sheet:
    """Return a sheet that begins with `rows[start]`, and that is strict if it can be.

    It is found by trial, since DuckDB's releases count skipped lines differently. When strict,
    DuckDB also finds no rows at all if the first line break is unlike the later ones.
    """
    ways: list[tuple[bool, str | None]] = [(False, None)]
    if sheet.delimiter != ALIGNED:
        ways = [(True, None), (True, r"\r\n"), *ways]
    count = min(start, HEAD_ROWS - start) + 1  # enough to reach the header from too early a start
    for skip in range(start, 2 * HEAD_ROWS):
        for strict, line_end in ways:
            body = sheet._replace(skip=skip, strict=strict, line_end=line_end)
            with suppress(sys.modules["duckdb"].Error):
                if body.head(database, count) == rows[start : start + count]:
                    return body
    raise ValueError("its line ends are irregular; save it again with one kind of line end")
