"""Reads the named columns of a CSV file as text, and casts them as their own cells show.

The top of the file gives a plan. A row that the plan does not fit either improves it, and the file
is read again, or is refused.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from ..._base.double_double import EXACT_BELOW, restore_low_parts
from ..._base.extras import require
from ..._base.machine import default_workers
from ..._data.column import Column
from ..streams import Stream, as_categories, duckdb_reader, even_batches
from .cells import (
    ALIGNED,
    BLANKS,
    MISSING_CELL,
    MISSING_MARKERS,
    AmbiguousCell,
    CellTable,
    Database,
    Header,
    distinct_values,
    first_value,
    sql_is_missing,
    sql_matches,
    sql_trim,
)
from .dates import DateFormat, SerialDateFormat
from .file import CsvFile, csv_file_argument
from .formats import CellFormat, FormatDetector, holds_labels
from .header import HEADER_ADVICE, find_header
from .missing import ColumnRange, markers_by_column, with_markers, without_codes
from .numbers import NumberFormat, may_be_rounded
from .query import QueryPlan, RowFault, query
from .text import as_text, wrong_encoding_message


class WantedColumns(NamedTuple):
    """The names of the columns to be read from a file, by their roles."""

    values: Sequence[str]
    keys: Sequence[str]  # that are not among those
    labels: Sequence[str]  # the values that may be text, as categorical predictors are
    groups: Sequence[str]  # the keys that give each of their values a fit of its own


Sampler = Callable[[str], list[str]]  # It gives some cells of the column with this name.
_Result = TypeVar("_Result")
_NOTE_ADVICE = "comment=… leaves out the rows that start with some text"
_MISSING_KEYS = (
    *("", MISSING_CELL, "n/a", "N/A", "#N/A", "<NA>"),
    *("nan", "NaN", "NaT", "null", "NULL", "\\N"),
)


class _ReadAgain(Exception):
    """A row has shown that the file must be read from its top by a better plan."""

    def __init__(self, plan: QueryPlan) -> None:
        self.plan = plan.as_text()


def _package(name: str) -> Any:
    return require(name, "reading a CSV file", "files")


def connect(workers: int | None) -> Database:
    """Return a DuckDB connection that is set up for reading CSV files on so many threads."""
    duckdb, _ = _package("duckdb"), _package("pyarrow")
    settings = {"threads": workers or default_workers(), "autoinstall_known_extensions": False}
    database: Database = duckdb.connect(config=settings)
    database.sql("set enable_progress_bar = false")
    database.sql("set streaming_buffer_size = '16MB'")  # Threads then need not take turns.
    # These would lift the work that is meant for a few odd cells out of its CASE, onto every row.
    database.sql("set disabled_optimizers = 'common_subexpressions,in_clause'")
    return database


@contextmanager
def open_csv(
    database: Database, file: CsvFile, wanted: WantedColumns, workers: int | None
) -> Iterator[Header]:
    """Yield a file's header, and put DuckDB's errors about the file into plain words."""
    with as_text(file, workers) as text:
        try:
            yield find_header(database, file, text, [*wanted.values, *wanted.keys])
        except _reader_errors() as error:
            raise ValueError(_error_message(error)) from None
        except BaseException:
            # Before 2.0, DuckDB holds a file until its next query. Windows could not delete a copy.
            database.sql("select 1").fetchall()
            raise


def read_csv(
    database: Database,
    header: Header,
    wanted: WantedColumns,
    sample_other_files: Sampler,
    consume: Callable[[Stream], _Result],
    ranges: dict[str, ColumnRange],
) -> _Result:
    """Return what `consume` makes of an open file. If it is called again, its last result counts.

    `sample_other_files` is asked for cells of a column that has only missing values in this one.
    `ranges` describes the columns of numbers in the earlier files, and gains this one's.
    """
    reader = _Reader(database, header, wanted, sample_other_files)
    plan = reader.first_plan()
    while True:
        reader.check_quotes(plan.table)
        extended = dict(ranges)  # An attempt that fails must leave no trace in `ranges`.
        try:
            with duckdb_reader(database.sql(query(plan, reader.header))) as batches:
                result = consume(reader.stream(plan, batches, extended))
        except _ReadAgain as again:
            plan = again.plan
        except _reader_errors() as error:
            plan = _more_lenient(plan, error)
        else:
            ranges.update(extended)
            return result


def _reader_errors() -> tuple[type[Exception], ...]:
    return _package("duckdb").Error, _package("pyarrow").ArrowInvalid, OSError


def _more_lenient(plan: QueryPlan, error: Exception) -> QueryPlan:
    """Return the next plan to try. Each is slower than the last, but reads more kinds of rows."""
    table = plan.table
    if table.doubles:
        return plan.as_text()
    if "in conjunction with quoted new lines" in str(error):
        table = table._replace(padded=False) if table.strict else table._replace(parallel=False)
    elif re.search("invalid state|Expected Number|unterminated quote", str(error)):
        table = table._replace(strict=False, padded=True, line_end=None)
    if table == plan.table:
        raise error
    return plan._replace(table=table)


def _error_message(error: Exception) -> str:
    """Return DuckDB's error in a few lines: its first three, and the last before its advice."""
    if "Invalid unicode" in str(error):
        return wrong_encoding_message("utf-8")
    cause = re.split("Possible [fS]", str(error))[0].strip().splitlines()
    return "it cannot be read as CSV. " + " ".join(
        line[:200] for line in cause[:3] + cause[3:][-1:] if line
    )


def sample_of(database: Database, header: Header, index: int) -> list[str]:
    """Return a column's distinct values in the top rows or, if it has none there, its first."""
    if cells := distinct_values(row[index] for row in header.sample):
        return cells
    cell = f"c{index}"
    return distinct_values([_search(database, header, cell, f"not {sql_is_missing(cell)}")])


def _search(database: Database, header: Header, text: str, condition: str) -> str | None:
    """Return the SQL expression `text` for the first row that meets a condition, or None."""
    rows = header.table._replace(strict=False, line_end=None, parallel=False).sql()
    found = first_value(database, f"select {text} from {rows} where {condition} limit 1")
    return None if found is None else str(found)


class _Reader:
    """Turns the batches of one file's query into columns, and learns from rows that do not fit."""

    def __init__(
        self, database: Database, header: Header, wanted: WantedColumns, sample_other_files: Sampler
    ) -> None:
        self._database = database
        self._file = file = header.table.file
        self._may_be_labels = wanted.labels
        indices = dict(zip([*wanted.values, *wanted.keys], header.indices, strict=True))
        samples = {name: sample_of(database, header, index) for name, index in indices.items()}

        # A predictor that holds text is read as keys are.
        shown = {name: samples[name] or sample_other_files(name) for name in wanted.labels}
        self._labels = [name for name in shown if holds_labels(database, file, shown[name])]
        samples |= {name: shown[name] for name in self._labels}
        self._values = [name for name in wanted.values if name not in self._labels]
        self._keys = [*self._labels, *wanted.keys]
        self._groups = tuple(indices[name] for name in wanted.groups if name in wanted.keys)

        # From here on, the named columns are numbered in this order.
        names = [*self._values, *self._keys]
        self.header = header = header._replace(indices=[indices[name] for name in names])
        self._markers = markers_by_column(header)
        self._samples = [samples[name] for name in names]
        value_samples = {name: samples[name] for name in self._values}
        self._detector = FormatDetector.of(database, file, header, value_samples)

    def check_quotes(self, table: CellTable) -> None:
        """Raise if a quote never closes, which a lenient DuckDB would take for one long cell."""
        if not table.strict and table.has_open_quote(self._database):
            raise ValueError(
                "a quoted cell does not close. Close the quote or, if it is at the top of the "
                f"file, pass {csv_file_argument(skip=...)} with the number of lines to leave out"
            )

    def first_plan(self) -> QueryPlan:
        """Return the quickest plan that the top of the file allows."""
        formats = tuple(map(self._detect_format, range(len(self._values))))
        return QueryPlan(self.header.table, formats, self._groups).with_direct_parsing(self.header)

    def _detect_format(self, k: int) -> CellFormat:
        """Return the format of named column k. If its sample is ambiguous, the rest is searched."""
        name, sample = self._values[k], self._samples[k]
        while True:
            try:
                return self._detector.detect(name, sample)
            except AmbiguousCell as ambiguity:
                settling = self._settling_cell(k, ambiguity)
                if settling is None or settling in sample:
                    raise ValueError(f"column {name!r} {ambiguity}") from None
                sample.append(settling)

    def _settling_cell(self, k: int, ambiguity: AmbiguousCell) -> str | None:
        """Return the first cell of named column k that would settle an ambiguity, or None."""
        if not ambiguity.pattern:
            return None
        text = sql_trim(f"c{self.header.indices[k]}")
        settles = sql_matches(text, ambiguity.pattern)
        condition = f"{settles} and not {sql_matches(text, ambiguity.unless)}"
        return _search(self._database, self.header, text, condition)

    def stream(self, plan: QueryPlan, batches: Any, ranges: dict[str, ColumnRange]) -> Stream:
        """Return a query's Arrow batches as a stream, which extends `ranges` as it is read."""
        table = _package("pyarrow").Table
        return Stream(
            even_batches(self._valid_batches(plan, batches)),
            lambda parts: table.from_batches(parts, batches.schema),
            read=lambda rows: self._columns(plan, rows, ranges),
        )

    def _valid_batches(self, plan: QueryPlan, batches: Any) -> Iterator[Any]:
        """Yield each batch without the rows to leave out, or raise at a row that does not fit."""
        rows = 0
        for batch in batches:
            faults = batch["fault"]
            if faults.null_count < len(batch):
                is_valid = faults.is_null()
                indices = np.flatnonzero(~is_valid.to_numpy(zero_copy_only=False))
                for k, fault in enumerate(faults.drop_null().to_pylist()):
                    code, _, cell = fault.partition(":")
                    self._skip_or_stop(plan, int(code), cell, rows + int(indices[k]) - k)
                batch = batch.filter(is_valid)
            rows += len(batch)
            yield batch

    def _skip_or_stop(self, plan: QueryPlan, code: int, cell: str, row: int) -> None:
        """Return if a faulty row is to be left out. Otherwise raise `_ReadAgain` or an error."""
        if code == RowFault.BLANK and not plan.reads_all_columns:
            raise _ReadAgain(plan._replace(reads_all_columns=True))
        if code == RowFault.BLANK or (code == RowFault.TOTAL and self._file.totals == "omit"):
            return
        if code == RowFault.LONG and plan.table.delimiter == " ":
            aligned = plan.table._replace(delimiter=ALIGNED, strict=False, line_end=None)
            raise _ReadAgain(plan._replace(table=aligned))
        if code >= RowFault.CELL:
            self._reformat_or_refuse(plan, code - RowFault.CELL, cell, row)
        count, shown = len(self.header.names), repr(cell[:40])
        advice = f"{HEADER_ADVICE}, and {_NOTE_ADVICE}"
        messages = {
            RowFault.TOTAL: f"starts with {shown}. Pass {csv_file_argument(totals='omit')} to "
            "leave such rows out, or totals='keep' to fit them",
            RowFault.HASH: f"starts with {shown}. Pass {csv_file_argument(comment='#')} to "
            "leave such rows out, or comment='' to fit them",
            RowFault.LONG: f"has more cells than the header's {count}; the next is {shown}. "
            f"A cell that holds the delimiter needs quotes. {advice}",
            RowFault.SHORT: f"has fewer cells than the header's {count}, starting {shown}. "
            f"{advice}",
        }
        raise ValueError(f"row {row} {messages[RowFault(code)]}")

    def _reformat_or_refuse(self, plan: QueryPlan, k: int, cell: str, row: int) -> NoReturn:
        """Read the file again if a cell changes the format of column k, and otherwise refuse it."""
        self._samples[k] += distinct_values([cell])
        if (cell_format := self._detect_format(k)) != plan.formats[k]:
            formats = *plan.formats[:k], cell_format, *plan.formats[k + 1 :]
            raise _ReadAgain(plan._replace(formats=formats))
        name, file = self._values[k], self._file
        marker = cell.strip(" ") if len(cell) < 100 else "…"
        message = (
            f"column {name!r} holds {cell[:40]!r} at row {row}, which is not {cell_format.noun}. "
            f"If it marks a missing value, pass {with_markers(file, name, [marker])}; for dates "
            f"spelled another way, give their date_format; {_NOTE_ADVICE}"
        )
        if row == 0:
            message += "; skip=… leaves out lines at the top, and names=… replaces the header"
        if name in self._may_be_labels and not file.exact_keys:
            message += f". For labels, pass {csv_file_argument(exact_keys=True)}"
        raise ValueError(message)

    def _as_keys(self, cells: Any, sample: Sequence[str]) -> Any:
        """Return an Arrow column of text as a dictionary array of keys, with null where missing."""
        pyarrow, encoded = _package("pyarrow"), cells.dictionary_encode().combine_chunks()
        texts = encoded.dictionary.to_pylist()
        if self._file.exact_keys:
            keys = [None if text in ("", MISSING_CELL) else text for text in texts]
        else:
            keys = _clean_keys(texts, sample)
        return pyarrow.DictionaryArray.from_arrays(encoded.indices, pyarrow.array(keys, "string"))

    def _columns(
        self, plan: QueryPlan, rows: Any, ranges: dict[str, ColumnRange]
    ) -> dict[str, Any]:
        """Return the named columns of an Arrow table of the query's rows."""
        keys = enumerate(self._keys, len(self._values))
        columns = {key: self._as_keys(rows[f"v{k}"], self._samples[k]) for k, key in keys}
        for name in self._labels:  # As text, they are still checked for measurements.
            text = _package("pyarrow").chunked_array([columns[name].cast("string")])
            columns[name] = as_categories(text) if self._file.exact_keys else text
        for k, (name, cell_format) in enumerate(zip(self._values, plan.formats, strict=True)):
            if isinstance(cell_format, DateFormat | SerialDateFormat):
                columns[name] = as_times(rows[f"v{k}"], cell_format)
                continue
            values = np.asarray(rows[f"v{k}"])
            if isinstance(cell_format, NumberFormat):
                index = self.header.indices[k]
                values = without_codes(values, self._markers.get(index, ()))
                earlier = ranges.get(name, ColumnRange(name))
                unit = self.header.unit(index)
                ranges[name] = earlier.including(values, cell_format.symbol, unit)
                if plan.wide:
                    lows = np.asarray(rows[f"r{k}"])
                    values = restore_low_parts(values, lows, True, f"column {name!r}")
                elif ranges[name].size >= EXACT_BELOW and may_be_rounded(values).any():
                    raise _ReadAgain(plan._replace(wide=True))
            # A column of nothing but missing values may be one of dates in another file.
            is_blank = rows[f"v{k}"].null_count == len(rows) > 0
            columns[name] = Column(name, values, np.isnan(values) if is_blank else None)
        return columns


def as_times(ticks: Any, cell_format: DateFormat | SerialDateFormat) -> Any:
    """Return an Arrow column of timestamps or ticks as timestamps, in UTC if they have a zone."""
    pyarrow = _package("pyarrow")
    return ticks.cast(pyarrow.timestamp(cell_format.unit, "UTC" if cell_format.zoned else None))


def _clean_keys(cells: Iterable[str], sample: Sequence[str]) -> list[str | None]:
    """Return cells as keys, trimmed and with accents composed, given a sample of their column.

    A missing key is None. Among text, a marker such as "***" or "None" may be a label, and so may
    "NA" among codes such as "EU".
    """
    keys = [unicodedata.normalize("NFC", cell.strip(BLANKS)) for cell in cells]
    if all(re.fullmatch(r"-?\d+(\.\d+)?", other) for other in sample):
        # pandas writes integers as 1.0 if their column has a NaN.
        keys = [re.sub(r"^(-?\d+)\.0$", r"\1", key) for key in keys]
    if sample and all(re.fullmatch(r"-?\d[-\d.,/: T]*", other) for other in sample):
        markers = set(MISSING_MARKERS) - {"none"}
        keys = ["" if key.lower() in markers else key for key in keys]
    missing = set(_MISSING_KEYS)
    if not all(re.fullmatch("[A-Z]{2,5}", other) for other in sample):
        missing.add("NA")
    return [None if key in missing else key for key in keys]
