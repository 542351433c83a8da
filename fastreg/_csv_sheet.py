"""Finds a CSV file's delimiter and header, by looking for the columns that were named."""

import glob
import os
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._csv_cells import literal
from ._csv_file import CsvFile
from ._data import listed

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 500  # in which the header is sought; the rest are a sample of the cells
_SMALL_BUFFER = ", buffer_size=2097152, max_line_size=2097152"

Row = tuple[str | None, ...]  # None pads a short row


class Sheet(NamedTuple):
    """The cells of a file, in the columns c0, c1 and so on.

    Without `doubles` they are all text, there is one column too many, and NULL pads a short row.
    """

    file: CsvFile
    delimiter: str
    width: int
    skip: int = 0
    strict: bool = False  # DuckDB then refuses an open quote, but also mixed line ends
    parallel: bool = False  # and then, where it pads, a line break in a quoted cell
    doubles: tuple[int, ...] = ()  # the columns that it parses as numbers
    decimal: str = "."
    gaps: tuple[str, ...] = ()

    def sql(self, options: str = "", quote: str = '"') -> str:
        """Nothing is left to DuckDB's guessing."""
        places, doubles = range(self.width + (not self.doubles)), set(self.doubles)
        columns = ", ".join(f"c{k}: '{'DOUBLE' if k in doubles else 'VARCHAR'}'" for k in places)
        if doubles:
            texts = [f"c{k}" for k in places if k not in doubles]
            options += f", nullstr={list(self.gaps)}, decimal_separator={literal(self.decimal)}"
            options += f", force_not_null={texts}" * bool(texts)
        else:
            options += ", nullstr='\x01', null_padding=true"
        path = glob.escape(os.path.abspath(self.file.path))
        return (
            f"read_csv({literal(path)}, auto_detect=false, header=false, columns={{{columns}}}, "
            f"delim={literal(self.delimiter)}, quote={literal(quote)}, escape={literal(quote)}, "
            f"encoding={literal(self.file.encoding)}, skip={self.skip}, strict_mode={self.strict}, "
            f"parallel={self.parallel}, hive_partitioning=false{options})"
        )

    def head(self, database: Any, rows: int = _HEAD_ROWS, quote: str = '"') -> list[Row]:
        found: list[Row] = database.sql(
            f"from {self.sql(_SMALL_BUFFER, quote)} limit {rows}"
        ).fetchall()
        return found


class Header(NamedTuple):
    sheet: Sheet  # from the row below the header
    names: list[str]
    places: list[int]  # of the named columns
    sample: list[Row]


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
    return ValueError(
        f"there {'are' if places else 'is'} {count} {name!r}; the columns are {listed(header)}"
    )


def header_places(header: Sequence[str], names: Sequence[str]) -> list[int]:
    matches = _matches(header, names)
    if any(len(places) != 1 for places in matches):
        raise _unmatched(header, names)
    return [places[0] for places in matches]


def _as_header(row: Row, names: Sequence[str]) -> list[str]:
    cells = [cell for cell in row if cell is not None] or [""]
    if cells[0].startswith("# ") and cells[0] not in names:  # as NumPy's savetxt writes it
        cells[0] = cells[0][2:]
    return cells


def find_header(database: Any, file: CsvFile, names: Sequence[str]) -> Header:
    lines = [line or "" for line, _ in Sheet(file, "\x1f", 1).head(database, quote="")]
    if not any(map(str.strip, lines)):
        raise ValueError("the file is empty")
    delimiters = [file.delimiter] if file.delimiter else _DELIMITERS
    best: tuple[Any, ...] = (-1,)
    for delimiter in sorted(delimiters, key=lambda d: -sum(line.count(d) for line in lines)):
        sheet = Sheet(file, delimiter, 1 + max(line.count(delimiter) for line in lines))
        rows = sheet.head(database)
        for k, row in enumerate(rows):
            header = _as_header(row, names)
            found = sum(map(bool, _matches(header, names)))
            if found == len(names):
                places = header_places(header, names)
                return _below(database, sheet, rows, k, header, places)
            best = max(best, (found, len(header), -k, header))
    raise _unmatched(best[-1], names)


def _below(
    database: Any, sheet: Sheet, rows: list[Row], at: int, header: list[str], places: list[int]
) -> Header:
    """DuckDB's releases count skipped lines differently, so the count is found by trial."""
    for skip in range(at + 1, at + 2 * _HEAD_ROWS):
        first = sheet._replace(skip=skip).head(database, 1)
        if first == rows[at + 1 : at + 2] or (not first and len(rows) == at + 1):
            sheet = sheet._replace(width=len(header), skip=skip, strict=True, parallel=True)
            return Header(sheet, header, places, rows[at + 1 :])
    raise ValueError("the lines above the header cannot be skipped; remove them")
