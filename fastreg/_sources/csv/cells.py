"""What the spellings of CSV cells share. Their patterns mean the same to Python and to DuckDB.

A spelling is judged from some of a column's cells, and gives the SQL that reads it. That SQL is
NULL for a cell that is spelled otherwise, so no value rests on a guess.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

MARKED = "\x1e"  # takes the place of a cell that holds one of the caller's marks
GAPS = (
    *("", MARKED, "na", "n/a", "<na>", "nan", "nat", "null", "none", "\\n"),
    *(".", "..", *("*" * count for count in range(2, 11))),  # of FRED, the World Bank and NASA
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),  # of spreadsheets
)
_KEY_GAPS = ("", MARKED, "n/a", "N/A", "#N/A", "<NA>", "nan", "NaN", "NaT", "null", "NULL", "\\N")
BLANKS = " \t\xa0\u202f"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def one_of(text: str, choices: Iterable[str]) -> str:
    return f"{text} in ({', '.join(map(literal, choices))})"


def trimmed(cell: str) -> str:
    return f"trim({cell}, {literal(BLANKS)})"


def is_gap(cell: str) -> str:
    return one_of(f"lower({trimmed(cell)})", GAPS)


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def present(cells: Iterable[str | None]) -> list[str]:
    """The distinct ones, trimmed, that are not gaps."""
    stripped = (cell.strip(BLANKS) for cell in cells if cell is not None)
    return [cell for cell in dict.fromkeys(stripped) if cell.lower() not in GAPS]


def first_match(pattern: str, cells: Iterable[str]) -> str | None:
    return next(filter(re.compile(pattern, re.ASCII).fullmatch, cells), None)


def first_value(database: Any, query: str) -> Any:
    """On a cursor of its own, since the connection may be streaming rows."""
    with database.cursor() as cursor:
        return [*cursor.sql(query).fetchall(), [None]][0][0]


def as_keys(cells: Iterable[str], sample: Sequence[str]) -> list[str | None]:
    """Return cells as keys, trimmed and with accents composed, given a sample of their column.

    Among text, a mark such as "***" or "None" may be a label, and so may "NA" beside "EU".
    """
    keys = [unicodedata.normalize("NFC", cell.strip(BLANKS)) for cell in cells]
    if all(re.fullmatch(r"-?\d+(\.\d+)?", other) for other in sample):
        keys = [re.sub(r"^(-?\d+)\.0$", r"\1", key) for key in keys]  # pandas' integers with NaN
    if sample and all(re.fullmatch(r"-?\d[-\d.,/: T]*", other) for other in sample):
        keys = ["" if key.lower() in GAPS and key.lower() != "none" else key for key in keys]
    gaps = {*_KEY_GAPS, *["NA"] * any(not re.fullmatch("[A-Z]{2,5}", other) for other in sample)}
    return [None if key in gaps else key for key in keys]


def passing(**fields: object) -> str:
    """Return the argument that an error advises, in which `...` leaves a value to the caller."""
    given = (f"{name}={'…' if value is ... else repr(value)}" for name, value in fields.items())
    return f"data=fastreg.CsvFile(path, {', '.join(given)})"


class Doubt(Exception):
    """Another cell of the column would settle it if it matched `pattern` and not `unless`."""

    def __init__(self, message: str, pattern: str | None = None, unless: str = "") -> None:
        super().__init__(message)
        self.pattern, self.unless = pattern, unless
