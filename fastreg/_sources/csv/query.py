"""Writes the SQL that reads a CSV file by a plan, and reports each row that does not fit it."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from .cells import CellTable, Header, sql_is_missing, sql_matches, sql_trim
from .dates import DateFormat, SerialDateFormat
from .formats import CellFormat
from .missing import markers_by_column
from .numbers import NumberFormat

_SUMMARIES = (
    r"(?:.+ |sub-?)?totals?|sum|median|avg\.?|mean value|std?\.? ?dev\.?|standard deviation"
    "|(?:grand |overall |annual |weighted )?(?:average|mean)s?"
    "|(?:gesamt|zwischen)?summe|(?:ins)?gesamt|mittelwert|durchschnitt|ø"
    "|somme|moyenne|suma|soma|somma|summa|totale|totaal|promedio|gemiddelde"
    "|итого|всего|среднее|合計|合计|总计|総計|平均|합계"
)
_TOTALS = rf"\s*(?:(?i:{_SUMMARIES})|Total [a-z].*) ?:?\s*"


class RowFault(IntEnum):
    """The reasons why a row may not fit the plan."""

    BLANK = 1
    LONG = 2  # It has more cells than the header.
    SHORT = 3  # It has fewer.
    TOTAL = 4  # It starts with "Total" or the like.
    HASH = 5  # It starts with a cell such as "#3", and so may be commented out.
    CELL = 6  # A cell has another format. The column's number among the named ones is added.


class QueryPlan(NamedTuple):
    """The current view of how a file's cells are to be cut and cast."""

    table: CellTable
    formats: tuple[CellFormat, ...]  # of the named columns, but for the keys that follow them
    groups: tuple[int, ...]  # the indices of the keys that get a fit for each value
    reads_all_columns: bool = False  # to tell a blank row from one with missing values
    wide: bool = False  # has whole numbers that float64 would round

    def with_direct_parsing(self, header: Header) -> "QueryPlan":
        """Return the plan in which DuckDB parses the plainest numbers as it reads, if it may.

        That is quicker, but fails at a missing value or an irregular row.
        """
        marks = {f.mark for f in self.formats if isinstance(f, NumberFormat)} - {None}
        mark = "," if marks == {","} else "."
        columns = zip(self.formats, header.indices, strict=False)
        plain = {index for cell_format, index in columns if cell_format == NumberFormat(mark)}
        keys = set(header.indices[len(self.formats) :])
        markers = [marker for own in markers_by_column(header).values() for marker in own]
        has_text_markers = any(type(marker) is str for marker in markers)
        needs_text = has_text_markers or header.misparsed_characters or self.table.file.comment
        if needs_text or not (self.table.strict and plain - keys):
            return self
        table = self.table._replace(doubles=tuple(plain - keys), decimal=mark, padded=False)
        return self._replace(table=table)

    def as_text(self) -> "QueryPlan":
        """Return the plan in which every cell is read as text."""
        if not self.table.doubles:
            return self
        return self._replace(table=self.table._replace(doubles=(), padded=True))


def query(plan: QueryPlan, header: Header) -> str:
    """Return SQL for the named columns v0, v1, …, any low parts r0, r1, …, and `fault`.

    `fault` is NULL for a row that fits, and otherwise a `RowFault`, a colon and the cell at fault.
    """
    cells = [f"c{index}" for index in header.indices]
    values = list(cells)
    outputs = [f"v{k}" for k in range(len(cells))]
    for k, cell_format in enumerate(plan.formats):
        if header.indices[k] not in plan.table.doubles:
            values[k] = cell_format.sql(cells[k])
        if plan.wide and isinstance(cell_format, NumberFormat):
            outputs.append(f"{cell_format.low_part_sql(cells[k], f'v{k}')} as r{k}")
    read = _columns_read(plan, header)
    fault = " ".join(
        f"when {condition} then '{int(code)}:' || {cell}"
        for condition, code, cell in _fault_tests(plan, header, read)
    )
    inner = [*read, *(f"{value} as v{k}" for k, value in enumerate(values))]
    return (
        f"select {', '.join(outputs)}, case {fault} end as fault "
        f"from (select {', '.join(inner)} from {plan.table.sql()})"
    )


def _label_column(header: Header) -> int:
    """Return the column where "Total" would stand: the first, unless that is a nameless index."""
    return 1 if len(header.names) > 1 and not header.names[0].strip() else 0


def _columns_read(plan: QueryPlan, header: Header) -> list[str]:
    """Return the columns to read: those named, and those that show a row to be irregular."""
    table = plan.table
    if plan.reads_all_columns:
        return [f"c{k}" for k in range(table.columns)]
    ends = [header.last_needed, table.width] if table.padded else []
    return [f"c{k}" for k in sorted({0, _label_column(header), *header.indices, *ends})]


def _fault_tests(
    plan: QueryPlan, header: Header, read: list[str]
) -> Iterator[tuple[str, int, str]]:
    """Yield the SQL condition, the code and the SQL for the cell of each possible fault.

    A CASE keeps the costly part of a test for the few rows that need it.
    """
    table, row, nothing = plan.table, f"concat({', '.join(read)})", "''"
    yield f"case when v0 is null then {sql_trim(row)} = '' end", RowFault.BLANK, nothing
    label_index, totals = _label_column(header), table.file.totals
    # If the labels are keys, a total is just another group.
    seeks_totals = totals == "omit" or (totals is None and label_index not in plan.groups)
    if seeks_totals and label_index not in table.doubles:
        label = f"c{label_index}"
        # A number or a date is no total, and is passed over cheaply.
        may_be = f"{label} >= 'A' or contains({label}, 'otal')"
        if label_index in header.indices[: len(plan.formats)]:
            may_be = f"v{header.indices.index(label_index)} is null"
        yield f"case when {may_be} then {sql_matches(label, _TOTALS)} end", RowFault.TOTAL, label
    if table.padded:  # Otherwise DuckDB itself refuses a row of another length.
        yield f"c{table.width} is not null", RowFault.LONG, f"c{table.width}"
        yield f"c{header.last_needed} is null", RowFault.SHORT, "c0"
    if header.refuses_hash and 0 not in table.doubles and 0 not in header.indices:
        is_number = sql_matches("c0", "#[-+]?[0-9].*")
        yield f"case when starts_with(c0, '#') then {is_number} end", RowFault.HASH, "c0"
    for k, (cell_format, index) in enumerate(zip(plan.formats, header.indices, strict=False)):
        if header.misparsed_characters and isinstance(cell_format, NumberFormat | SerialDateFormat):
            is_misparsed = " or ".join(
                f"contains(c{index}, '{text}')" for text in header.misparsed_characters
            )
            yield is_misparsed, RowFault.CELL + k, f"c{index}"
        if index not in table.doubles:
            is_bad = f"case when v{k} is null then not {sql_is_missing(f'c{index}')} end"
            yield is_bad, RowFault.CELL + k, f"c{index}"
        if isinstance(cell_format, DateFormat):
            yield cell_format.is_too_early(f"v{k}"), RowFault.CELL + k, f"c{index}"
