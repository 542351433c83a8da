"""Finds a CSV file's delimiter and header, by looking for the columns that were named."""

import glob
import os
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..._input.names import listed
from .cells import literal
from .file import CsvFile

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 500  # in which the header is sought; the rest are a sample of the cells
_QUICK = ", parallel=false, buffer_size=2097152, max_line_size=2097152"

Row = tuple[str | None, ...]  # None pads a short row


class Sheet(NamedTuple):
    """The cells of a file, in the columns c0, c1 and so on."""

    file: CsvFile
    delimiter: str
    width: int
    skip: int = 0
    strict: bool = False  # DuckDB then refuses an open quote, but also mixed line ends
    padded: bool = True  # has a spare column, and NULL beyond a row's end; else rows must be whole
    line_end: str | None = None
    doubles: tuple[int, ...] = ()  # the columns that DuckDB parses as numbers; the rest are text
    decimal: str = "."

    def sql(self, options: str = "", quote: str = '"') -> str:
        """Nothing is left to DuckDB's guessing, and an empty cell is not NULL."""
        places, doubles = range(self.width + self.padded), set(self.doubles)
        columns = ", ".join(f"c{k}: '{'DOUBLE' if k in doubles else 'VARCHAR'}'" for k in places)
        options += f", decimal_separator={literal(self.decimal)}" * bool(doubles)
        options += f", new_line='{self.line_end}'" * bool(self.line_end)
        path = glob.escape(os.path.abspath(self.file.path))
        return (
            f"read_csv({literal(path)}, auto_detect=false, header=false, columns={{{columns}}}, "
            f"delim={literal(self.delimiter)}, quote={literal(quote)}, escape={literal(quote)}, "
            f"encoding={literal(self.file.encoding)}, skip={self.skip}, strict_mode={self.strict}, "
            f"nullstr='\x01', null_padding={self.padded}, hive_partitioning=false{options})"
        )

    def head(self, database: Any, rows: int = _HEAD_ROWS, quote: str = '"') -> list[Row]:
        found: list[Row] = database.sql(f"from {self.sql(_QUICK, quote)} limit {rows}").fetchall()
        return found

    def open_quotes(self, database: Any) -> int:
        """How many lines have an odd number of quotes."""
        lines = _lines(self.file).sql(quote="")
        is_odd = "(strlen(c0) - strlen(replace(c0, '\"', ''))) % 2 = 1"
        return int(database.sql(f"select count(*) from {lines} where {is_odd}").fetchall()[0][0])


def _lines(file: CsvFile) -> Sheet:
    return Sheet(file, "\x1f", 1)


class Header(NamedTuple):
    sheet: Sheet  # from the row below the header
    names: list[str]
    places: list[int]  # of the named columns
    sample: list[Row]
    broken_cells: int  # quoted ones with a line break, in the header and above it


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _matches(header: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """Where each name is: as it is spelled or, failing that, in any letter case."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for k, cell in enumerate(header):
        exact.setdefault(cell, []).append(k)
        loose.setdefault(_folded(cell), []).append(k)
    return [exact.get(name) or loose.get(_folded(name), []) for name in names]


def _unmatched(header: Sequence[str], names: Sequence[str]) -> ValueError:
    name, places = next(
        p for p in zip(names, _matches(header, names), strict=True) if len(p[1]) != 1
    )
    count = f"{len(places)} columns" if places else "no column"
    known = listed(header, None if places else name)
    return ValueError(
        f"there {'are' if places else 'is'} {count} {name!r}; the columns are {known}"
    )


def header_places(header: Sequence[str], names: Sequence[str]) -> list[int]:
    matches = _matches(header, names)
    if any(len(places) != 1 for places in matches):
        raise _unmatched(header, names)
    return [places[0] for places in matches]


def _cells(row: Row) -> list[str]:
    return [cell for cell in row if cell is not None]


def _as_header(row: Row, names: Sequence[str]) -> list[str]:
    """NumPy's savetxt starts it with "# "."""
    cells = _cells(row) or [""]
    return cells if cells[0] in names else [cells[0].removeprefix("# "), *cells[1:]]


def find_header(database: Any, file: CsvFile, names: Sequence[str]) -> Header:
    lines = [line or "" for line, _ in _lines(file).head(database, quote="")]
    if not any(map(str.strip, lines)):
        raise ValueError("the file is empty")
    likeliest = sorted(_DELIMITERS, key=lambda d: -sum(line.count(d) for line in lines))
    is_spaced = not any(d in line for line in lines for d in _DELIMITERS)
    best: tuple[Any, ...] = (-1,)
    for delimiter in [file.delimiter] if file.delimiter else likeliest + [" "] * is_spaced:
        sheet = Sheet(file, delimiter, 1 + max(line.count(delimiter) for line in lines))
        rows = sheet.head(database)
        headers = [_as_header(row[delimiter == " " and row[0] == "#" :], names) for row in rows]
        counts = [sum(map(bool, _matches(header, names))) for header in headers]
        if whole := [k for k, count in enumerate(counts) if count == len(names)]:
            # A comment may list the names too.
            at = next((k for k in whole if not str(rows[k][0]).startswith("#")), whole[-1])
            return _below(database, sheet, rows, at, headers[at], header_places(headers[at], names))
        ranked = (
            (n, len(own), -k, own) for k, (n, own) in enumerate(zip(counts, headers, strict=True))
        )
        best = max([best, *ranked])
    raise _unmatched(best[-1], names)


def _below(
    database: Any, sheet: Sheet, rows: list[Row], at: int, names: list[str], places: list[int]
) -> Header:
    sample = rows[at + 1 :]
    filled = [cells for cells in map(_cells, sample) if "".join(cells).strip()]
    if filled and all(cells[len(names) :] == [""] for cells in filled):
        names = [*names, ""]  # every row ends in a delimiter
    sheet = _strictest(database, _past_the_header(database, sheet, at, sample[:1]), sample[:1])
    breaks = sum("\n" in cell or "\r" in cell for row in rows[: at + 1] for cell in _cells(row))
    return Header(sheet._replace(width=len(names)), names, places, sample, breaks)


def _past_the_header(database: Any, sheet: Sheet, at: int, first: list[Row]) -> Sheet:
    """DuckDB's releases count skipped lines differently, so the count is found by trial."""
    for skip in range(at + 1, _HEAD_ROWS + 2):
        found = sheet._replace(skip=skip).head(database, 1)
        if found == first:
            return sheet._replace(skip=skip)
        if not found:
            break
    raise ValueError("its line ends are irregular; save it again with one kind of line end")


def _strictest(database: Any, sheet: Sheet, first: list[Row]) -> Sheet:
    """When strict, DuckDB finds no rows at all if the first line break is unlike the later ones."""
    for line_end in (None, r"\r\n"):
        strict = sheet._replace(strict=True, line_end=line_end)
        with suppress(sys.modules["duckdb"].Error):  # which the whole reading will meet in its turn
            if strict.head(database, 1) != first:
                continue
        return strict
    return sheet
