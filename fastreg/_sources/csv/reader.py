"""Reads the named columns of a CSV file as text, and casts them as their own cells show.

The top of the file gives a plan. A row that the plan does not fit either improves it, and the file
is read again, or is refused.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..._base.extras import require
from ..._base.limits import default_workers
from ..._base.wide import EXACT_BELOW, unrounded
from ..._data.column import Column
from ..streams import Stream, as_categories, duckdb_reader, evenly
from .cells import MARKED, Doubt, as_keys, first_value, is_gap, matches, passing, present, trimmed
from .dates import Dates, SerialDates
from .extent import Extent
from .file import CsvFile
from .header import HEADER_ADVICE, find_header
from .missing import marks_by_place, with_marks, without_codes
from .numbers import Numbers, may_be_rounded
from .query import Ailment, QueryPlan, query
from .sheet import ALIGNED, Header, Sheet
from .spelling import Judge, Spelling, holds_labels
from .text import as_text, not_in


class Wanted(NamedTuple):
    """The names of a file's columns."""

    values: Sequence[str]
    keys: Sequence[str]  # that are not among those
    labels: Sequence[str]  # the values that may be text, as categorical predictors are
    groups: Sequence[str]  # the keys that give each of their values a fit of its own


Sampler = Callable[[str], list[str]]
_NOTE_ADVICE = "comment=… leaves out the rows that start with some text"


class _ReadAgain(Exception):
    def __init__(self, plan: QueryPlan) -> None:
        self.plan = plan.as_text()


def _package(name: str) -> Any:
    return require(name, "reading a CSV file", "files")


def connect(workers: int | None) -> Any:
    duckdb, _ = _package("duckdb"), _package("pyarrow")
    settings = {"threads": workers or default_workers(), "autoinstall_known_extensions": False}
    database = duckdb.connect(config=settings)
    database.sql("set enable_progress_bar = false")
    database.sql("set streaming_buffer_size = '16MB'")  # so that threads need not take turns
    # These would lift the work that is meant for a few odd cells out of its CASE, onto every row.
    database.sql("set disabled_optimizers = 'common_subexpressions,in_clause'")
    return database


@contextmanager
def open_csv(database: Any, file: CsvFile, wanted: Wanted, workers: int | None) -> Iterator[Header]:
    """Yield a file's header, and put DuckDB's errors about the file into plain words."""
    with as_text(file, workers) as text:
        try:
            yield find_header(database, file, text, [*wanted.values, *wanted.keys])
        except _reader_errors() as error:
            raise ValueError(_explained(error)) from None
        except BaseException:
            # Before 2.0, DuckDB holds a file until its next query. Windows could not delete a copy.
            database.sql("select 1").fetchall()
            raise


def read_csv(
    database: Any,
    header: Header,
    wanted: Wanted,
    elsewhere: Sampler,
    consume: Callable[[Stream], Any],
    extents: dict[str, Extent],
) -> Any:
    """Return what `consume` makes of an open file. If it is called again, its last answer counts.

    `elsewhere` gives cells from other files, for a column that has only gaps in this one.
    `extents` describes the columns of numbers in the earlier files, and gains this one's.
    """
    reading = _Reading(database, header, wanted, elsewhere)
    plan = reading.first_plan()
    while True:
        reading.check_quotes(plan.sheet)
        try:
            with duckdb_reader(database.sql(query(plan, reading.header))) as batches:
                answer = consume(reading.stream(plan, batches, seen := dict(extents)))
        except _ReadAgain as again:
            plan = again.plan
        except _reader_errors() as error:
            plan = _more_lenient(plan, error)
        else:
            extents.update(seen)
            return answer


def _reader_errors() -> tuple[type[Exception], ...]:
    return _package("duckdb").Error, _package("pyarrow").ArrowInvalid, OSError


def _more_lenient(plan: QueryPlan, error: Exception) -> QueryPlan:
    """Return the next plan to try. Each is slower than the last, but reads more kinds of rows."""
    sheet = plan.sheet
    if sheet.doubles:
        return plan.as_text()
    if "in conjunction with quoted new lines" in str(error):
        sheet = sheet._replace(padded=False) if sheet.strict else sheet._replace(parallel=False)
    elif re.search("invalid state|Expected Number|unterminated quote", str(error)):
        sheet = sheet._replace(strict=False, padded=True, line_end=None)
    if sheet == plan.sheet:
        raise error
    return plan._replace(sheet=sheet)


def _explained(error: Exception) -> str:
    if "Invalid unicode" in str(error):
        return not_in("utf-8")
    cause = re.split("Possible [fS]", str(error))[0].strip().splitlines()
    return "it cannot be read as CSV. " + " ".join(
        line[:200] for line in cause[:3] + cause[3:][-1:] if line
    )


def sample_of(database: Any, header: Header, place: int) -> list[str]:
    """Of a column that starts with gaps, its first cell that is none."""
    cells, cell = present(row[place] for row in header.sample), f"c{place}"
    return cells or present([_search(database, header, cell, f"not {is_gap(cell)}")])


def _search(database: Any, header: Header, text: str, condition: str) -> str | None:
    rows = header.sheet._replace(strict=False, line_end=None, parallel=False).sql()
    found = first_value(database, f"select {text} from {rows} where {condition} limit 1")
    return None if found is None else str(found)


class _Reading:
    def __init__(self, database: Any, header: Header, wanted: Wanted, elsewhere: Sampler) -> None:
        self._database = database
        self._file = file = header.sheet.file
        names = [*wanted.values, *wanted.keys]
        places = dict(zip(names, header.places, strict=True))
        samples = {name: sample_of(database, header, place) for name, place in places.items()}
        shown = {name: samples[name] or elsewhere(name) for name in wanted.labels}
        self._labels = labels = [n for n, own in shown.items() if holds_labels(database, file, own)]
        self._may_be_labels, samples = (
            wanted.labels,
            samples | {name: shown[name] for name in labels},
        )
        self._values = [name for name in wanted.values if name not in labels]
        self._keys = [*labels, *wanted.keys]
        self._groups = tuple(places[name] for name in wanted.groups if name in wanted.keys)
        names = [*self._values, *self._keys]
        self.header = header = header._replace(places=[places[name] for name in names])
        self._cells = [f"c{k}" for k in header.places]
        self._marks = marks_by_place(header)
        self._evidence = [samples[name] for name in names]
        self._judge = Judge.of(database, file, header, {n: samples[n] for n in self._values})

    def check_quotes(self, sheet: Sheet) -> None:
        """Unless it is strict, DuckDB takes all that follows an open quote for one cell."""
        if not sheet.strict and sheet.has_open_quote(self._database):
            raise ValueError(
                "a quoted cell does not close. Close the quote or, if it is at the top of the "
                f"file, pass {passing(skip=...)} with the number of lines to leave out"
            )

    def first_plan(self) -> QueryPlan:
        spellings = tuple(map(self._spelling, range(len(self._values))))
        return QueryPlan(self.header.sheet, spellings, self._groups).parsed_directly(self.header)

    def _spelling(self, k: int) -> Spelling:
        """Where the cells seen so far leave a doubt, the rest of the column is searched."""
        while True:
            try:
                return self._judge.spelling(self._values[k], self._evidence[k])
            except Doubt as doubt:
                text, pattern = trimmed(self._cells[k]), doubt.pattern
                settles = f"{matches(text, pattern or '')} and not {matches(text, doubt.unless)}"
                settling = _search(self._database, self.header, text, settles) if pattern else None
                if settling is None or settling in self._evidence[k]:
                    raise ValueError(f"column {self._values[k]!r} {doubt}") from None
                self._evidence[k].append(settling)

    def stream(self, plan: QueryPlan, batches: Any, extents: dict[str, Extent]) -> Stream:
        table = _package("pyarrow").Table
        return Stream(
            evenly(self._sound(plan, batches)),
            lambda parts: table.from_batches(parts, batches.schema),
            read=lambda rows: self._columns(plan, rows, extents),
        )

    def _sound(self, plan: QueryPlan, batches: Any) -> Iterator[Any]:
        """The batches without their blank rows."""
        rows = 0
        for batch in batches:
            ailments = batch["ailment"]
            if ailments.null_count < len(batch):
                is_sound = ailments.is_null()
                places = np.flatnonzero(~is_sound.to_numpy(zero_copy_only=False))
                for k, ailment in enumerate(ailments.drop_null().to_pylist()):
                    code, _, cell = ailment.partition(":")
                    self._skip_or_stop(plan, int(code), cell, rows + int(places[k]) - k)
                batch = batch.filter(is_sound)
            rows += len(batch)
            yield batch

    def _skip_or_stop(self, plan: QueryPlan, code: int, cell: str, row: int) -> None:
        if code == Ailment.BLANK and not plan.sees_all:
            raise _ReadAgain(plan._replace(sees_all=True))
        if code == Ailment.BLANK or (code == Ailment.TOTAL and self._file.totals == "omit"):
            return
        if code == Ailment.LONG and plan.sheet.delimiter == " ":
            aligned = plan.sheet._replace(delimiter=ALIGNED, strict=False, line_end=None)
            raise _ReadAgain(plan._replace(sheet=aligned))
        if code >= Ailment.CELL:
            self._respell_or_refuse(plan, code - Ailment.CELL, cell, row)
        count, shown = len(self.header.names), repr(cell[:40])
        advice = f"{HEADER_ADVICE}, and {_NOTE_ADVICE}"
        raise ValueError(
            f"row {row} "
            + {
                Ailment.TOTAL: f"starts with {shown}. Pass {passing(totals='omit')} to leave "
                "such rows out, or totals='keep' to fit them",
                Ailment.HASH: f"starts with {shown}. Pass {passing(comment='#')} to leave "
                "such rows out, or comment='' to fit them",
                Ailment.LONG: f"has more cells than the header's {count}; the next is {shown}. "
                f"A cell that holds the delimiter needs quotes. {advice}",
                Ailment.SHORT: f"has fewer cells than the header's {count}, starting {shown}. "
                f"{advice}",
            }[Ailment(code)]
        )

    def _respell_or_refuse(self, plan: QueryPlan, k: int, cell: str, row: int) -> NoReturn:
        self._evidence[k] += present([cell])
        if (spelling := self._spelling(k)) != plan.spellings[k]:
            spellings = *plan.spellings[:k], spelling, *plan.spellings[k + 1 :]
            raise _ReadAgain(plan._replace(spellings=spellings))
        name, file = self._values[k], self._file
        mark = cell.strip(" ") if len(cell) < 100 else "…"
        message = (
            f"column {name!r} holds {cell[:40]!r} at row {row}, which is not {spelling.noun}. "
            f"If it marks a missing value, pass {with_marks(file, name, [mark])}; for dates "
            f"spelled another way, give their date_format; {_NOTE_ADVICE}"
        )
        if row == 0:
            message += "; skip=… leaves out lines at the top, and names=… replaces the header"
        if name in self._may_be_labels and not file.exact_keys:
            message += f". For labels, pass {passing(exact_keys=True)}"
        raise ValueError(message)

    def _as_keys(self, cells: Any, sample: Sequence[str]) -> Any:
        pyarrow, encoded = _package("pyarrow"), cells.dictionary_encode().combine_chunks()
        texts = encoded.dictionary.to_pylist()
        if self._file.exact_keys:
            keys = [None if text in ("", MARKED) else text for text in texts]
        else:
            keys = as_keys(texts, sample)
        return pyarrow.DictionaryArray.from_arrays(encoded.indices, pyarrow.array(keys, "string"))

    def _columns(self, plan: QueryPlan, rows: Any, extents: dict[str, Extent]) -> dict[str, Any]:
        keys = enumerate(self._keys, len(self._values))
        columns = {key: self._as_keys(rows[f"v{k}"], self._evidence[k]) for k, key in keys}
        for name in self._labels:  # as text, they are still checked for measurements
            text = _package("pyarrow").chunked_array([columns[name].cast("string")])
            columns[name] = as_categories(text) if self._file.exact_keys else text
        for k, (name, spelling) in enumerate(zip(self._values, plan.spellings, strict=True)):
            if isinstance(spelling, Dates | SerialDates):
                columns[name] = as_times(rows[f"v{k}"], spelling)
                continue
            values = np.asarray(rows[f"v{k}"])
            if isinstance(spelling, Numbers):
                place = self.header.places[k]
                values = without_codes(values, self._marks.get(place, ()))
                extent = extents.get(name, Extent(name))
                extents[name] = extent.including(values, spelling.symbol, self.header.unit(place))
                if plan.wide:
                    values = unrounded(values, np.asarray(rows[f"r{k}"]), True, f"column {name!r}")
                elif extents[name].size >= EXACT_BELOW and may_be_rounded(values).any():
                    raise _ReadAgain(plan._replace(wide=True))
            # A column of nothing but gaps may be one of dates in another file.
            is_blank = rows[f"v{k}"].null_count == len(rows) > 0
            columns[name] = Column(name, values, np.isnan(values) if is_blank else None)
        return columns


def as_times(ticks: Any, spelling: Dates | SerialDates) -> Any:
    pyarrow = _package("pyarrow")
    return ticks.cast(pyarrow.timestamp(spelling.unit, "UTC" if spelling.zoned else None))
