"""Presents a CSV file as an SQL table of text cells, whose columns are c0, c1 and so on.

It also has the helpers for writing SQL about cells. The patterns in this folder mean the same to
Python and to DuckDB.
"""

import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .file import CsvFile
from .text import LONGEST_LINE, TextFile

if TYPE_CHECKING:
    import duckdb

    Database = duckdb.DuckDBPyConnection
else:
    Database = Any

Row = tuple[str | None, ...]  # None pads a short row.

ALIGNED = r"\s+"  # This stands as the delimiter of columns that runs of spaces or tabs set apart.
WORD = r'"(?:[^"]|"")*"|[^ \t]+'  # This matches one cell of such columns.
HEAD_ROWS = 500  # The header is sought in so many rows, and those below it are a sample of cells.
_BUFFER = 1 << 24  # Half as many bytes as DuckDB's default are quicker, and take less memory.

# This replaces a cell that holds one of the caller's markers for a missing value.
MISSING_CELL = "\x1e"
MISSING_MARKERS = (
    *("", MISSING_CELL, "na", "n/a", "<na>", "nan", "nat", "null", "none", "\\n"),
    *(".", "..", *("*" * count for count in range(2, 11))),  # of FRED, the World Bank and NASA
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),  # of spreadsheets
)
BLANKS = " \t\xa0\u202f"


def sql_string(text: str) -> str:
    """Return the SQL literal of a string."""
    return "'" + text.replace("'", "''") + "'"


def sql_in(text: str, choices: Iterable[str]) -> str:
    """Return SQL that is true if an expression is one of these strings."""
    return f"{text} in ({', '.join(map(sql_string, choices))})"


def sql_trim(cell: str) -> str:
    """Return SQL for a cell without the blanks at its ends."""
    return f"trim({cell}, {sql_string(BLANKS)})"


def sql_is_missing(cell: str) -> str:
    """Return SQL that is true if a cell is empty, or holds a usual marker for a missing value."""
    return sql_in(f"lower({sql_trim(cell)})", MISSING_MARKERS)


def sql_matches(text: str, pattern: str) -> str:
    """Return SQL that is true if the whole of an expression matches a pattern."""
    return f"regexp_full_match({text}, {sql_string(pattern)})"


def distinct_values(cells: Iterable[str | None]) -> list[str]:
    """Return the distinct cells that are not missing values, trimmed and in their order."""
    stripped = (cell.strip(BLANKS) for cell in cells if cell is not None)
    return [cell for cell in dict.fromkeys(stripped) if cell.lower() not in MISSING_MARKERS]


def first_match(pattern: str, cells: Iterable[str]) -> str | None:
    """Return the first cell that matches a pattern as a whole, or None."""
    return next(filter(re.compile(pattern, re.ASCII).fullmatch, cells), None)


def first_value(database: Database, query: str) -> object:
    """Return the first value that a query gives, or None if it gives no row."""
    with database.cursor() as cursor:  # The connection itself may be streaming rows.
        rows = cursor.sql(query).fetchall()
    return rows[0][0] if rows else None


class AmbiguousCell(Exception):
    """A cell can be read in two ways. The message continues "column 'name' …".

    Another cell of the column would settle it if it matched `pattern` and not `unless`.
    """

    def __init__(self, message: str, pattern: str | None = None, unless: str = "") -> None:
        super().__init__(message)
        self.pattern, self.unless = pattern, unless


class CellTable(NamedTuple):
    """The settings with which DuckDB is to cut a file into cells."""

    file: CsvFile
    text: TextFile
    delimiter: str
    width: int
    skip: int = 0
    strict: bool = False  # DuckDB then refuses an open quote, but also mixed line ends
    padded: bool = True  # has a spare column, and NULL beyond a row's end; else rows must be whole
    parallel: bool = True
    line_end: str | None = None
    doubles: tuple[int, ...] = ()  # the columns that DuckDB parses as numbers; the rest are text
    decimal: str = "."
    markers: Mapping[int, Sequence[str]] = {}  # the caller's, for each column
    is_comment: str = ""  # SQL that is true of a comment line, if the file may have one

    @property
    def columns(self) -> int:
        """The number of columns that DuckDB reads, including any spare one."""
        return self.width + 1 if self.padded else self.width

    def sql(self) -> str:
        """Return SQL for the rows that are not comments."""
        # A comment in a column of doubles stops the reading, which then starts again as text.
        if not self.is_comment or 0 in self.doubles:
            return self._rows()
        return f"(from {self._rows()} where ({self.is_comment}) is not true)"

    def head(self, database: Database, rows: int = HEAD_ROWS + 1, columns: str = "*") -> list[Row]:
        """Return the first rows, comments included."""
        table = self._replace(parallel=False)._rows(LONGEST_LINE)
        found: list[Row] = database.sql(f"select {columns} from {table} limit {rows}").fetchall()
        return found

    def has_open_quote(self, database: Database) -> bool:
        """Return whether more or fewer lines leave a quoted cell open than close one."""
        if self.delimiter == ALIGNED:
            return False
        line, between = "replace(c0, '\"\"', '')", f"\\Q{self.delimiter}\\E"
        starts, ends = f'(^|{between}) *"[^"]*$', f'^[^"]*" *({between}|$)'
        # A line that goes on from one such cell into another has an even count, and is left out.
        ((opened, closed),) = database.sql(
            f"select count_if(regexp_matches({line}, {sql_string(starts)})), "
            f"count_if(regexp_matches({line}, {sql_string(ends)})) from {self._lines()} "
            "where (strlen(c0) - strlen(replace(c0, '\"', ''))) % 2 = 1"
        ).fetchall()
        return bool(opened) and opened != closed

    def _rows(self, buffer: int = _BUFFER) -> str:
        """Return SQL for every row, with `MISSING_CELL` in place of the caller's markers."""
        rows = self._aligned(buffer) if self.delimiter == ALIGNED else self._read_csv(buffer)
        marked = ", ".join(
            f"if({sql_in(f'trim(c{k})', markers)}, {sql_string(MISSING_CELL)}, c{k}) as c{k}"
            for k, markers in self.markers.items()
            if k not in self.doubles
        )
        columns = f"* replace ({marked})" if marked else "*"
        spare = "" if self.padded else f", null::varchar as c{self.width}"
        return f"(select {columns}{spare} from {rows})"

    def _aligned(self, buffer: int) -> str:
        """Return SQL that splits each line at its runs of spaces, which DuckDB's reader cannot."""
        unquoted = """replace(regexp_replace(cell, '^"(.*)"$', '\\1'), '""', '"')"""
        words = f"regexp_extract_all(c0, {sql_string(WORD)})"
        thorough = f"list_transform({words}, lambda cell: {unquoted})"
        quick = "list_filter(string_split(c0, ' '), lambda cell: cell != '')"
        cells = f"if(contains(c0, '\"') or contains(c0, '\t'), {thorough}, {quick})"
        columns = ", ".join(f"cells[{k + 1}] as c{k}" for k in range(self.width + 1))
        return f"(select {columns} from (select {cells} as cells from {self._lines(buffer)}))"

    def _lines(self, buffer: int = _BUFFER) -> str:
        """Return SQL for a table whose first column, c0, holds whole lines."""
        skip = self.skip if self.delimiter == ALIGNED else 0
        lines = CellTable(self.file, self.text, "\x1f", 1, skip, parallel=self.parallel)
        return lines._read_csv(buffer, quote="")

    def _read_csv(self, buffer: int, quote: str = '"') -> str:
        """Return SQL that leaves nothing to DuckDB's guessing, and in which no cell is NULL."""
        indices, doubles = range(self.columns), set(self.doubles)
        columns = ", ".join(f"c{k}: '{'DOUBLE' if k in doubles else 'VARCHAR'}'" for k in indices)
        options = f", buffer_size={buffer}, max_line_size={LONGEST_LINE}"
        if doubles:
            options += f", decimal_separator={sql_string(self.decimal)}"
        if self.line_end:
            options += f", new_line='{self.line_end}'"
        path = sql_string(glob.escape(self.text.path))
        delimiter, quote = sql_string(self.delimiter), sql_string(quote)
        compression = "gzip" if self.text.is_gzip else "none"
        return (
            f"read_csv({path}, auto_detect=false, header=false, "
            f"columns={{{columns}}}, delim={delimiter}, quote={quote}, "
            f"escape={quote}, compression='{compression}', "
            f"skip={self.skip}, strict_mode={self.strict}, parallel={self.parallel}, "
            f"nullstr='\x01', null_padding={self.padded}, hive_partitioning=false{options})"
        )


class Header(NamedTuple):
    """A file's column names and layout, with a sample of the rows below them."""

    table: CellTable  # from the first row of data
    names: list[str]
    indices: list[int]  # of the named columns
    sample: list[Row]
    misparsed_characters: Sequence[str] = ()  # such as the _ of 1_5, if they occur in the data
    refuses_hash: bool = False  # a first cell such as "#3" may be a row that is commented out
    units: Row | None = None

    @property
    def last_needed(self) -> int:
        """The index of the last column that every row must have."""
        return max(k for k, name in enumerate(self.names) if name.strip() or k in self.indices)

    def unit(self, index: int) -> str:
        """Return a column's entry in the row of units, or "" if it has none."""
        return (self.units[index] or "").strip() if self.units else ""
