"""Finds a CSV file's delimiter, its header and its first row of data, from the named columns.

Rows that are about the data, such as comments and units, are told from the data here too.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from ..column_names import column_indices, matching_indices
from .cells import (
    ALIGNED,
    HEAD_ROWS,
    WORD,
    CellTable,
    Database,
    Header,
    Row,
    distinct_values,
    sql_string,
)
from .file import CsvFile, csv_file_argument
from .formats import is_value
from .missing import marker_texts
from .text import TextFile

_DELIMITERS = ";\t|,"  # Where the counts are equal, a comma is more likely to be a decimal mark.
_COMMENT_SIGN = "[#%;!/*]+"
# Cells such as "<0.1" and "12 kg" are no sign of a row of units. The exceptions are units such as
# "1/s" and "10^3", and the USGS's formats such as "20d" and "14n".
_LIKE_A_NUMBER = r"(?!1/[^\d]|10\^|\d+[dn]$)[-+<>≤≥~ ]*\.?\d"
_MOST_ROWS_OF_UNITS = 10

HEADER_ADVICE = (
    f"If the header is absent or wrong, pass {csv_file_argument(names=...)} with a name for every "
    "column; skip=… leaves out lines at the top"
)


class _Candidate(NamedTuple):
    """A row that has every name, and so may be the header."""

    cells: list[str]
    start: int  # the index of the next row
    is_comment: bool = False


class _Split(NamedTuple):
    """The top of a file, as one delimiter splits it."""

    table: CellTable
    rows: list[Row]
    candidates: list[_Candidate]


class _Match(NamedTuple):
    """A candidate for the header, and how well it fits the rows below it."""

    split: _Split
    candidate: _Candidate
    names: list[str]  # its cells, and an empty one if every row ends in the delimiter
    score: float  # the fraction of the rows that have as many cells
    widest: int  # the most cells that any of the rows has


def find_header(database: Database, file: CsvFile, text: TextFile, names: Sequence[str]) -> Header:
    """Return the layout of a file that has the named columns."""
    split, candidate, all_names, _, _ = _best_match(database, file, text, names)
    rows, start = split.rows, candidate.start
    indices = column_indices(all_names, names, "" if file.names else HEADER_ADVICE)
    _check_has_no_rival(candidate, split.candidates, names)
    if split.table.delimiter == ALIGNED and not file.names:
        _check_is_over_its_columns(text, rows, candidate, indices)
    header = Header(split.table, all_names, indices, rows[start:])
    header = _with_comment_rule(database, header, start)

    # The sample is read again if it must lose its comments, or have its missing values marked.
    table = header.table._replace(markers=marker_texts(header))
    row_numbers: Sequence[int] = range(start, len(rows))
    sample = header.sample
    if table.markers or table.is_comment:
        flagged = table.head(database, columns=f"*, {table.is_comment or 'false'}")
        row_numbers = [k for k in row_numbers if not flagged[k][-1]]
        sample = [flagged[k][:-1] for k in row_numbers]

    if units := _count_rows_of_units(database, header._replace(sample=sample), start):
        start = row_numbers[units - 1] + 1
    body = _starting_at(database, header.table, rows, start)
    return header._replace(
        table=body._replace(width=len(header.names), markers=table.markers),
        sample=sample[units:],
        units=next(filter(_may_be_data, sample[:units]), None) if file.names is None else None,
        misparsed_characters=sorted(text.special_characters_after(start) - {"#"}),
    )


def _best_match(database: Database, file: CsvFile, text: TextFile, names: Sequence[str]) -> _Match:
    """Return the delimiter and the header that best fit the rows below. The earlier wins a tie."""
    splits: list[_Split] = []
    matches: list[_Match] = []
    for table in _possible_tables(file, text):
        if _is_spaced(table) and not file.names and any(map(_is_delimited, matches)):
            break  # Splitting at spaces as well could make a wrong header fit by chance.
        rows = table.head(database)
        split = _Split(table, rows, _candidates(table, rows, names))
        splits.append(split)
        for candidate in split.candidates:
            match = _match(split, candidate)
            if file.names or not _is_title(match):
                matches.append(match)
        if any(match.score == 1 for match in matches):
            break
    if not matches:
        # This raises the more helpful error, unless the likeliest row does have every name.
        advice = f"{HEADER_ADVICE}, and encoding=… names the file's encoding"
        column_indices(_likeliest_header(splits, names), names, advice)
        raise ValueError(f"no row has as many cells as the header. {HEADER_ADVICE}")
    return max(matches, key=lambda match: match.score)


def _match(split: _Split, candidate: _Candidate) -> _Match:
    """Compare a candidate for the header with the rows below it."""
    data = [_cells(row) for row in split.rows[candidate.start :] if _may_be_data(row)]
    names = candidate.cells
    if data and all(row[len(names) :] == [""] for row in data):
        names = [*names, ""]
    score = _fraction_of_width(data, len(names), split.table.delimiter)
    return _Match(split, candidate, names, score, max(map(len, data), default=0))


def _is_spaced(table: CellTable) -> bool:
    return table.delimiter in (" ", ALIGNED)


def _is_delimited(match: _Match) -> bool:
    """Return whether a delimiter other than spaces splits the rows below a candidate."""
    return match.widest > 1 and not _is_spaced(match.split.table)


def _is_title(match: _Match) -> bool:
    """Return whether a candidate is only prose that mentions the names.

    No row then has as many words. If the rows have one more, it is a header that lacks one name.
    """
    lacks_one_name = match.widest == len(match.names) + 1
    return _is_spaced(match.split.table) and not match.score and not lacks_one_name


def _possible_tables(file: CsvFile, text: TextFile) -> Iterator[CellTable]:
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
        yield CellTable(file, text, delimiter, max(1 + max(counts), len(file.names or ())))


def _candidates(table: CellTable, rows: list[Row], names: Sequence[str]) -> list[_Candidate]:
    """Return the rows above the data that have every name, with any comments last."""
    if table.file.names is not None:
        return [_Candidate(list(table.file.names), 0)]
    found: list[_Candidate] = []
    named_columns: set[int] = set()
    signs = "|".join([*map(re.escape, filter(None, table.file.comment or ())), _COMMENT_SIGN])
    for start, row in enumerate(rows[:HEAD_ROWS], 1):
        cells = _without_comment_sign(_cells(row) or [""], signs, names, _is_spaced(table))
        indices = matching_indices(cells, names)
        if all(indices):
            found.append(_Candidate(cells, start, not _may_be_data(row)))
            named_columns.update(first for first, *_ in indices)
        elif _may_be_data(row) and any(re.search(r"\d", row[k] or "") for k in named_columns):
            break  # The data may have begun, and a later header would leave some of them out.
    return sorted(found, key=lambda candidate: candidate.is_comment)


def _without_comment_sign(
    cells: list[str], signs: str, names: Sequence[str], is_spaced: bool
) -> list[str]:
    """Return a row's cells without the sign that may start a header, as in "# t y" or "#t,y"."""
    first, *others = cells
    bare = re.sub(rf"^\s*(?:{signs})\s*", "", first)
    if bare == first or any(matching_indices([first], names)):
        return cells
    if not bare and others and is_spaced:
        has_label = len(others) > 1 and others[0].endswith(":")  # as in "# columns: t y"
        return others[1:] if has_label else others
    return [bare, *others] if any(matching_indices([bare], names)) else cells


def _cells(row: Row) -> list[str]:
    """Return a row's cells without its padding."""
    return [cell for cell in row if cell is not None]


def _fraction_of_width(data: list[list[str]], width: int, delimiter: str) -> float:
    """Return the fraction of rows with `width` cells. Those with a run of spaces count half."""
    if not data:
        return 1.0
    whole = [row for row in data if len(row) == width]
    doubtful = sum("" in row[: width - 1] for row in whole) if delimiter == " " else 0
    return (len(whole) - doubtful / 2) / len(data)


def _likeliest_header(splits: list[_Split], names: Sequence[str]) -> list[str]:
    """Return the cells of the row that an error should quote as the file's header."""
    ranked = []
    for order, (_, rows, _) in enumerate(splits):
        widths = Counter(len(_cells(row)) for row in rows if _may_be_data(row))
        for number, row in enumerate(rows):
            cells = _cells(row)
            has_usual_width = len(cells) > 1 and 2 * widths[len(cells)] >= widths.total()
            found = sum(map(bool, matching_indices(cells, names)))
            rank = has_usual_width, found, _may_be_data(row), -number, -cells.count(""), -order
            ranked.append((rank, cells))
    return max(ranked)[1]


def _check_has_no_rival(
    chosen: _Candidate, candidates: list[_Candidate], names: Sequence[str]
) -> None:
    """Raise if another row may as well be the header, and has the names in other columns."""
    for other in candidates:
        is_remark = other.is_comment and not chosen.is_comment and other.start < chosen.start
        differs = matching_indices(other.cells, names) != matching_indices(chosen.cells, names)
        if differs and len(other.cells) == len(chosen.cells) and not is_remark:
            raise ValueError(f"its header may be {chosen.cells} or {other.cells}. {HEADER_ADVICE}")


def _check_is_over_its_columns(
    text: TextFile, rows: list[Row], header: _Candidate, indices: list[int]
) -> None:
    """Raise if aligned columns have as many words as names only because some name has a space."""
    lines = [line.expandtabs() for line in text.first_lines(2 * HEAD_ROWS) if line != "\n"]
    pairs, width = list(zip(lines, rows, strict=False)), len(header.cells)
    below = [line for line, row in pairs[header.start :] if _may_be_data(row) and row[width - 1]]
    if not below:
        return
    names = [word.span() for word in re.finditer(WORD, lines[header.start - 1].rstrip())]
    cells = [word.span() for word in re.finditer(WORD, below[-1].rstrip())]
    spacings = {after[0] - before[1] for before, after in pairwise(names[-width:])}
    if 1 not in spacings or len(spacings) == 1:
        return  # No space within a name stands out from those between names.
    for k in indices:
        first, last = names[k - width]
        under = [j for j, (start, end) in enumerate(cells) if start < last and first < end]
        if under and k not in under:
            raise ValueError(
                f"the name {header.cells[k]!r} is over another column. {HEADER_ADVICE}"
            )


def _starting_at(database: Database, table: CellTable, rows: list[Row], start: int) -> CellTable:
    """Return a table that begins with `rows[start]`, and that is strict if it can be.

    It is found by trial, since DuckDB's releases count skipped lines differently. When strict,
    DuckDB also finds no rows at all if the first line break is unlike the later ones.
    """
    settings: list[tuple[bool, str | None]] = [(False, None)]
    if table.delimiter != ALIGNED:
        settings = [(True, None), (True, r"\r\n"), *settings]
    count = min(start, HEAD_ROWS - start) + 1  # enough to reach the header from too early a start
    for skip in range(start, 2 * HEAD_ROWS):
        for strict, line_end in settings:
            body = table._replace(skip=skip, strict=strict, line_end=line_end)
            with suppress(sys.modules["duckdb"].Error):
                if body.head(database, count) == rows[start : start + count]:
                    return body
    raise ValueError("its line ends are irregular; save it again with one kind of line end")


def _with_comment_rule(database: Database, header: Header, start: int) -> Header:
    """Return the header with the SQL that is true of a comment line, from row `start` on."""
    table, last = header.table, header.last_needed
    if table.file.comment is not None:
        starts = (_starts_with(header, text) for text in table.file.comment if text)
        return header._replace(table=table._replace(is_comment=" or ".join(starts)))
    if "#" not in table.text.special_characters_after(start):
        return header
    # A "#" also starts labels such as "#3" or "# of orders", and markers such as "#N/A" or "####".
    others = "".join(f", c{k}" for k in sorted({*header.indices, last} - {0}))
    is_ragged = f"(c{last} is null or c{len(header.names)} is not null)"
    is_prose = f"not regexp_matches(concat(''{others}), '[0-9]')"
    has_no_labels = _holds_values(database, header, filter(_may_be_data, header.sample), 0)
    rule = (
        "case when not contains(c0, '#') then false "
        f"when regexp_matches(c0, '^ *#($|#* )') then {has_no_labels} or {is_ragged} or {is_prose} "
        f"when starts_with(c0, '#') then {is_ragged} and {is_prose} end"
    )
    return header._replace(table=table._replace(is_comment=rule), refuses_hash=has_no_labels)


def _starts_with(header: Header, text: str) -> str:
    """Return SQL that is true of a line that starts with `text`, which may span several cells."""
    delimiter = header.table.delimiter
    if delimiter == ALIGNED:
        delimiter, text = " ", " ".join(text.split())
    cells = ", ".join(f"c{k}" for k in range(min(text.count(delimiter), len(header.names)) + 1))
    return f"starts_with(ltrim(concat_ws({sql_string(delimiter)}, {cells})), {sql_string(text)})"


def _count_rows_of_units(database: Database, header: Header, start: int) -> int:
    """Return how many rows at the top of the sample, which is from row `start`, hold units.

    A row is judged by its named cells or, if those are empty, by all. It holds units if one is a
    word in a column of values, and none is a value or recurs in the data, as a label would.
    """
    rows, count = header.sample, 0
    for k, row in enumerate(rows[:_MOST_ROWS_OF_UNITS]):
        judged = [j for j in header.indices if (row[j] or "").strip()] or range(len(header.names))
        cells = {j: cell for j in judged for cell in distinct_values([row[j]])}
        if any(is_value(database, header.table.file, cell) for cell in cells.values()):
            return count
        alike = (later for later in rows[k + 1 :] if any(later[j] == row[j] for j in cells))
        if any(re.match(_LIKE_A_NUMBER, later[j] or "") for later in alike for j in header.indices):
            return count
        words = [j for j, cell in cells.items() if not re.match(_LIKE_A_NUMBER, cell)]
        if any(_holds_values(database, header, rows, j) for j in words):
            count = k + 1
        elif len(words) < len(cells):
            return count
    # A logger's new table has its units, but no data yet.
    is_whole_file = start + 3 < HEAD_ROWS and 0 < len(rows) <= 3
    if is_whole_file and all(distinct_values([rows[0][j]]) for j in header.indices):
        return len(rows)
    return count


def _may_be_data(row: Row) -> bool:
    """Return whether a row is neither blank nor likely to be a comment."""
    return not (row[0] or "").startswith("#") and any(cell and cell.strip() for cell in row)


def _holds_values(database: Database, header: Header, rows: Iterable[Row], index: int) -> bool:
    """Return whether a column's last cell in whole rows, other than a missing one, is a value."""
    last = header.last_needed
    cells = distinct_values(row[index] for row in reversed(list(rows)) if row[last] is not None)
    return bool(cells) and is_value(database, header.table.file, cells[0])
