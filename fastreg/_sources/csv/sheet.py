"""Gives a CSV file's cells as an SQL table, whose columns are c0, c1 and so on."""

import glob
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .cells import MARKED, literal, one_of
from .file import CsvFile
from .text import LONGEST_LINE, Text

ALIGNED = r"\s+"  # stands as the delimiter of columns that any run of spaces or tabs sets apart
WORD = r'"(?:[^"]|"")*"|[^ \t]+'  # a cell of such columns
HEAD_ROWS = 500  # in which the header is sought; the rest are a sample of the cells
_BUFFER = 1 << 24  # bytes; half of DuckDB's own, which is quicker and takes less memory

Row = tuple[str | None, ...]  # None pads a short row


class Sheet(NamedTuple):
    """How DuckDB is to cut a file into cells."""

    file: CsvFile
    text: Text
    delimiter: str
    width: int
    skip: int = 0
    strict: bool = False  # DuckDB then refuses an open quote, but also mixed line ends
    padded: bool = True  # has a spare column, and NULL beyond a row's end; else rows must be whole
    parallel: bool = True
    line_end: str | None = None
    doubles: tuple[int, ...] = ()  # the columns that DuckDB parses as numbers; the rest are text
    decimal: str = "."
    marks: Mapping[int, Sequence[str]] = {}  # the caller's for a missing value, in each column
    is_comment: str = ""  # SQL that is true of a comment line, if the file may have one

    def sql(self) -> str:
        """Return SQL for the rows that are not comments."""
        # A comment in a column of doubles stops the reading, which then starts again as text.
        if not self.is_comment or 0 in self.doubles:
            return self._rows()
        return f"(from {self._rows()} where ({self.is_comment}) is not true)"

    def head(self, database: Any, rows: int = HEAD_ROWS + 1, columns: str = "*") -> list[Row]:
        """Return the first rows, comments included."""
        table = self._replace(parallel=False)._rows(LONGEST_LINE)
        found: list[Row] = database.sql(f"select {columns} from {table} limit {rows}").fetchall()
        return found

    def has_open_quote(self, database: Any) -> bool:
        """Return whether more or fewer lines leave a quoted cell open than close one."""
        if self.delimiter == ALIGNED:
            return False
        line, mark = "replace(c0, '\"\"', '')", f"\\Q{self.delimiter}\\E"
        starts, ends = f'(^|{mark}) *"[^"]*$', f'^[^"]*" *({mark}|$)'
        # A line that goes on from one such cell into another has an even count, and is left out.
        ((opened, closed),) = database.sql(
            f"select count_if(regexp_matches({line}, {literal(starts)})), "
            f"count_if(regexp_matches({line}, {literal(ends)})) from {self._lines()} "
            "where (strlen(c0) - strlen(replace(c0, '\"', ''))) % 2 = 1"
        ).fetchall()
        return bool(opened) and opened != closed

    def _rows(self, buffer: int = _BUFFER) -> str:
        rows = self._aligned(buffer) if self.delimiter == ALIGNED else self._read_csv(buffer)
        marked = ", ".join(
            f"if({one_of(f'trim(c{k})', marks)}, {literal(MARKED)}, c{k}) as c{k}"
            for k, marks in self.marks.items()
            if k not in self.doubles
        )
        columns = f"* replace ({marked})" if marked else "*"
        spare = "" if self.padded else f", null::varchar as c{self.width}"
        return f"(select {columns}{spare} from {rows})"

    def _aligned(self, buffer: int) -> str:
        """Return SQL that splits each line at its runs of spaces, which DuckDB's reader cannot."""
        unquoted = """replace(regexp_replace(cell, '^"(.*)"$', '\\1'), '""', '"')"""
        words = f"regexp_extract_all(c0, {literal(WORD)})"
        thorough = f"list_transform({words}, lambda cell: {unquoted})"
        quick = "list_filter(string_split(c0, ' '), lambda cell: cell != '')"
        cells = f"if(contains(c0, '\"') or contains(c0, '\t'), {thorough}, {quick})"
        columns = ", ".join(f"cells[{k + 1}] as c{k}" for k in range(self.width + 1))
        return f"(select {columns} from (select {cells} as cells from {self._lines(buffer)}))"

    def _lines(self, buffer: int = _BUFFER) -> str:
        skip = self.skip if self.delimiter == ALIGNED else 0
        lines = Sheet(self.file, self.text, "\x1f", 1, skip, parallel=self.parallel)
        return lines._read_csv(buffer, quote="")

    def _read_csv(self, buffer: int, quote: str = '"') -> str:
        """Return SQL that leaves nothing to DuckDB's guessing, and in which no cell is NULL."""
        places, doubles = range(self.width + self.padded), set(self.doubles)
        columns = ", ".join(f"c{k}: '{'DOUBLE' if k in doubles else 'VARCHAR'}'" for k in places)
        options = f", buffer_size={buffer}, max_line_size={LONGEST_LINE}"
        if doubles:
            options += f", decimal_separator={literal(self.decimal)}"
        if self.line_end:
            options += f", new_line='{self.line_end}'"
        return (
            f"read_csv({literal(glob.escape(self.text.path))}, auto_detect=false, header=false, "
            f"columns={{{columns}}}, delim={literal(self.delimiter)}, quote={literal(quote)}, "
            f"escape={literal(quote)}, compression='{'gzip' if self.text.is_gzip else 'none'}', "
            f"skip={self.skip}, strict_mode={self.strict}, parallel={self.parallel}, "
            f"nullstr='\x01', null_padding={self.padded}, hive_partitioning=false{options})"
        )


class Header(NamedTuple):
    """A file's columns, and the rows below their names."""

    sheet: Sheet  # from the first row of data
    names: list[str]
    places: list[int]  # of the named columns
    sample: list[Row]
    false_numbers: Sequence[str] = ()  # the signs of cells such as 1_5 that lie below the header
    refuses_hash: bool = False  # a first cell such as "#3" may be a row that is commented out
    units: Row | None = None

    @property
    def last_needed(self) -> int:
        """The place of the last column that every row must have."""
        return max(k for k, name in enumerate(self.names) if name.strip() or k in self.places)

    def unit(self, place: int) -> str:
        """Return a column's entry in the row of units, or "" if it has none."""
        return (self.units[place] or "").strip() if self.units else ""
