"""The SQL that reads a CSV file by a plan, and marks each row that the plan does not fit."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from .cells import is_gap, matches, trimmed
from .dates import Dates, SerialDates
from .missing import marks_by_place
from .numbers import Numbers
from .sheet import Header, Sheet
from .spelling import Spelling

_SUMMARIES = (
    r"(?:.+ |sub-?)?totals?|sum|median|avg\.?|mean value|std?\.? ?dev\.?|standard deviation"
    "|(?:grand |overall |annual |weighted )?(?:average|mean)s?"
    "|(?:gesamt|zwischen)?summe|(?:ins)?gesamt|mittelwert|durchschnitt|ø"
    "|somme|moyenne|suma|soma|somma|summa|totale|totaal|promedio|gemiddelde"
    "|итого|всего|среднее|合計|合计|总计|総計|平均|합계"
)
_TOTALS = rf"\s*(?:(?i:{_SUMMARIES})|Total [a-z].*) ?:?\s*"


class Ailment(IntEnum):
    BLANK = 1
    LONG = 2
    SHORT = 3
    TOTAL = 4
    HASH = 5
    CELL = 6  # plus the number of its column among those named


class QueryPlan(NamedTuple):
    sheet: Sheet
    spellings: tuple[Spelling, ...]  # of the named columns, but for the keys that follow them
    groups: tuple[int, ...]  # the places of the keys that get a fit for each value
    sees_all: bool = False  # reads every column, to tell a blank row from one with gaps
    wide: bool = False  # has whole numbers that float64 would round

    def parsed_directly(self, header: Header) -> "QueryPlan":
        """For a file with no gaps or odd rows: DuckDB parses the plainest numbers as it reads."""
        marks = {own.mark for own in self.spellings if isinstance(own, Numbers)} - {None}
        mark = "," if marks == {","} else "."
        spelled = zip(self.spellings, header.places, strict=False)
        doubles = {place for own, place in spelled if own == Numbers(mark)}
        keys = set(header.places[len(self.spellings) :])
        has_marks = any(type(m) is str for own in marks_by_place(header).values() for m in own)
        needs_text = has_marks or header.false_numbers or self.sheet.file.comment
        if needs_text or not (self.sheet.strict and doubles - keys):
            return self
        sheet = self.sheet._replace(doubles=tuple(doubles - keys), decimal=mark, padded=False)
        return self._replace(sheet=sheet)

    def as_text(self) -> "QueryPlan":
        sheet = self.sheet
        return (
            self._replace(sheet=sheet._replace(doubles=(), padded=True)) if sheet.doubles else self
        )


def query(plan: QueryPlan, header: Header) -> str:
    """The named columns v0, v1, …, any rests r0, r1, …, and each row's `ailment` or NULL."""
    cells = [f"c{place}" for place in header.places]
    values = list(cells)
    for k, (own, place) in enumerate(zip(plan.spellings, header.places, strict=False)):
        values[k] = cells[k] if place in plan.sheet.doubles else own.sql(cells[k])
    chosen = [f"v{k}" for k in range(len(cells))]
    for k, own in enumerate(plan.spellings):
        if plan.wide and isinstance(own, Numbers):
            chosen.append(f"{own.rest(cells[k], f'v{k}')} as r{k}")
    seen = _seen(plan, header)
    ailment = " ".join(
        f"when {condition} then '{int(code)}:' || {cell}"
        for condition, code, cell in _ailments(plan, header, seen)
    )
    inner = [*seen, *(f"{value} as v{k}" for k, value in enumerate(values))]
    return (
        f"select {', '.join(chosen)}, case {ailment} end as ailment "
        f"from (select {', '.join(inner)} from {plan.sheet.sql()})"
    )


def _label(header: Header) -> int:
    """The first column, unless that is a nameless index."""
    return int(len(header.names) > 1 and not header.names[0].strip())


def _seen(plan: QueryPlan, header: Header) -> list[str]:
    """The columns that are read: those named, and those that show a row to be irregular."""
    sheet = plan.sheet
    if plan.sees_all:
        return [f"c{k}" for k in range(sheet.width + sheet.padded)]
    ends = [header.last_needed, sheet.width] if sheet.padded else []
    return [f"c{k}" for k in sorted({0, _label(header), *header.places, *ends})]


def _ailments(plan: QueryPlan, header: Header, seen: list[str]) -> Iterator[tuple[str, int, str]]:
    """Each one's condition, code and cell. A CASE keeps the dear part of a test for few rows."""
    sheet, row, nothing = plan.sheet, f"concat({', '.join(seen)})", "''"
    yield f"case when v0 is null then {trimmed(row)} = '' end", Ailment.BLANK, nothing
    is_key = _label(header) in plan.groups  # a total is then a group
    is_sought = sheet.file.totals == "omit" or (sheet.file.totals is None and not is_key)
    if is_sought and _label(header) not in sheet.doubles:
        label = f"c{_label(header)}"
        # A number or a date is none, and is passed over cheaply.
        may_be = f"{label} >= 'A' or contains({label}, 'otal')"
        if _label(header) in header.places[: len(plan.spellings)]:
            may_be = f"v{header.places.index(_label(header))} is null"
        yield f"case when {may_be} then {matches(label, _TOTALS)} end", Ailment.TOTAL, label
    if sheet.padded:  # otherwise DuckDB itself refuses a row of another length
        yield f"c{sheet.width} is not null", Ailment.LONG, f"c{sheet.width}"
        yield f"c{header.last_needed} is null", Ailment.SHORT, "c0"
    if header.refuses_hash and 0 not in sheet.doubles and 0 not in header.places:
        is_number = matches("c0", "#[-+]?[0-9].*")
        yield f"case when starts_with(c0, '#') then {is_number} end", Ailment.HASH, "c0"
    for k, (own, place) in enumerate(zip(plan.spellings, header.places, strict=False)):
        if header.false_numbers and isinstance(own, Numbers | SerialDates):
            is_false = " or ".join(f"contains(c{place}, '{sign}')" for sign in header.false_numbers)
            yield is_false, Ailment.CELL + k, f"c{place}"
        if place not in sheet.doubles:
            is_bad = f"case when v{k} is null then not {is_gap(f'c{place}')} end"
            yield is_bad, Ailment.CELL + k, f"c{place}"
        if isinstance(own, Dates):
            yield own.is_too_early(f"v{k}"), Ailment.CELL + k, f"c{place}"
