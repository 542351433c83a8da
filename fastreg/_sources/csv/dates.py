"""Reads dates in CSV cells. The SQL of each format gives timestamps, or their ticks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .cells import AmbiguousCell, first_match, sql_string, sql_trim
from .file import csv_file_argument
from .numbers import NumberFormat

_FIELDS = ["date", "hour", "minute", "second", "fraction", "half", "zone"]
_TIME = (
    r"(?:[T, ]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?"
    r" ?([AaPp][Mm])? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_PARTS = f"^(.+?){_TIME}$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
# These map patterns to formats for strptime. Each "?" is the separator that the pattern finds.
_UNAMBIGUOUS = {
    r"\d{4}([-/.])\d\d?[-/.]\d\d?": ["%Y?%m?%d"],
    r"\d{4}([-/])\d\d": ["%Y?%m"],
    rf"\d\d?([-/ ]){_MONTH}[-/ ]\d{{4}}": ["%d?%b?%Y", "%d?%B?%Y"],
    rf"{_MONTH}( )\d\d?,? \d{{4}}": ["%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"],
    rf"{_MONTH}([- ])\d{{4}}": ["%b?%Y", "%B?%Y"],
}
_EITHER_ORDER = r"(\d\d?)([-/.])(\d\d?)[-/.]\d{4}"
_A_MONTH, _ONLY_A_DAY = r"(?:0?\d|1[0-2])", r"(?:1[3-9]|[23]\d)"
_DAY_FIRST = rf"{_ONLY_A_DAY}[-/.]{_A_MONTH}[-/.]\d{{4}}"
_MONTH_FIRST = rf"{_A_MONTH}[-/.]{_ONLY_A_DAY}[-/.]\d{{4}}"
_SHORT_YEAR = rf"\d\d?([-/. ])(\d\d?|{_MONTH})[-/. ]\d\d"
ANY_DATE = f"(?:{'|'.join([*_UNAMBIGUOUS, _EITHER_ORDER, _SHORT_YEAR])}){_TIME}"

_YEAR_1000 = -30_610_224_000 * 10**6  # in microseconds from 1970
_DATE_NAME = "(?i:(?<![a-z])(date|day|time|datetime|timestamp)s?(?![a-z]))|[a-z](Date|Time)"
# Numbers with these patterns may be dates. Each is under the date_format that would read it so.
_NUMBERED = {
    "serial": r"[3-5]\d{4}(?:[.,]\d+)?",
    "%Y%m%d": r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d",
}


def _sql_integer(text: str) -> str:
    """Return SQL for text as an integer, or 0 if it is none."""
    return f"coalesce(try_cast({text} as bigint), 0)"


def _sql_strptime(text: str, formats: Sequence[str]) -> str:
    """Return SQL that parses text by the first format that fits, or gives NULL."""
    # Left alone, strptime would take words such as "epoch".
    has_digits = f"unicode({text}) between 48 and 57 or regexp_matches({text}, '[0-9]')"
    time = f"try_strptime({text}, [{', '.join(map(sql_string, formats))}])"
    return f"case when {has_digits} then {time} end"


class DateFormat(NamedTuple):
    """The way in which a column's dates, and any times of day, are written."""

    formats: tuple[str, ...]  # of the date alone, for strptime
    unit: str = "us"
    zoned: bool = False
    usual: tuple[str, ...] = ()  # formats of the whole cell, which are quicker to try

    @property
    def noun(self) -> str:
        """The words for such a cell in an error message."""
        return f"a date like {self.formats[0]}, {'with' if self.zoned else 'without'} a time zone"

    def sql(self, cell: str) -> str:
        """Return SQL for a cell's timestamp or its ticks, or NULL if it has another format."""
        if not self.usual:
            return self._by_fields(cell)
        make = "make_timestamptz" if "%z" in self.usual[0] else "make_timestamp"
        return f"coalesce({_sql_strptime(cell, self.usual)}, {make}({self._by_fields(cell)}))"

    def is_too_early(self, value: str) -> str:
        """Return SQL that is true of a date before the year 1000.

        strptime takes "24" for the year 24. Nanoseconds do not reach so far back.
        """
        if self.unit == "ns":
            return "false"
        return f"{value} < " + ("'1000-01-01'" if self.usual else str(_YEAR_1000))

    def _by_fields(self, cell: str) -> str:
        """Return SQL for a cell's ticks, computed from the fields of its date and time.

        DuckDB's own casts cut off nanoseconds, and its releases treat an offset differently.
        """
        digits = 9 if self.unit == "ns" else 6
        hour, minute, second = (_sql_integer(f"p.{field}") for field in _FIELDS[1:4])
        is_valid = (
            f"{hour} <= (case p.half when '' then 23 else 12 end) and {minute} < 60 and "
            f"{second} < 60 and (p.zone != '') = {self.zoned} and "
            f"rtrim(p.fraction[{digits + 1}:], '0') = ''"
        )
        from_noon = f"{hour} % 12 + 12 * (lower(p.half) = 'pm')::int"
        hour = f"(case p.half when '' then {hour} else {from_noon} end)"
        zone = "replace(p.zone, ':', '')"
        offset = (
            f"(case p.zone[1] when '+' then 1 when '-' then -1 else 0 end) "
            f"* (60 * {_sql_integer(f'{zone}[2:3]')} + {_sql_integer(f'{zone}[4:5]')})"
        )
        seconds = f"({hour} * 60 + {minute} - {offset}) * 60 + {second}"
        fraction = _sql_integer(f"rpad(p.fraction, {digits}, '0')")
        micros = (
            f"epoch_us({_sql_strptime('p.date', self.formats)})::hugeint + ({seconds}) * 1000000"
        )
        ticks = f"try_cast(({micros}) * {10 ** (digits - 6)} + {fraction} as bigint)"
        parts = f"regexp_extract({sql_trim(cell)}, {sql_string(_PARTS)}, {_FIELDS})"
        return f"list_transform([{parts}], lambda p: case when {is_valid} then {ticks} end)[1]"


class SerialDateFormat(NamedTuple):
    """A spreadsheet's days since 30 December 1899, which it keeps to the millisecond."""

    days: NumberFormat
    unit: str = "us"
    zoned: bool = False

    @property
    def noun(self) -> str:
        return "a spreadsheet's serial date"

    def sql(self, cell: str) -> str:
        return f"try_cast(round(({self.days.sql(cell)} - 25569) * 86400000) as bigint) * 1000"


def infer_date_format(cells: Sequence[str], given: str | None) -> DateFormat:
    """Return the format that a sample of dates shows, or raise `AmbiguousCell`.

    `given` is the caller's format, which may include the time of day.
    """
    if given and ("%H" in given or "%I" in given):
        return DateFormat((given,), "us", "%z" in given, (given,))
    parts = [found.groups("") for cell in cells if (found := re.fullmatch(_PARTS, cell))]
    formats = [given] if given else _date_formats([date for date, *_ in parts])
    has_nanoseconds = any(fraction[6:].strip("0") for *_, fraction, _, _ in parts)
    date, hour, _, second, fraction, half, zone = parts[0]
    if half or has_nanoseconds:
        return DateFormat(tuple(formats), "ns" if has_nanoseconds else "us", bool(zone))

    # Most cells will be written just as the first one is, which strptime can read in one go.
    usual = formats[0]
    if hour:
        separator = cells[0][len(date) : len(date) + 1]
        usual += f"{separator}%H:%M:%S" if second else f"{separator}%H:%M"
    zone_format = "%z" if zone.startswith(("+", "-")) else zone
    ends = (".%f", "") if fraction else ("",)
    usuals = tuple(usual + end + zone_format for end in ends)
    return DateFormat(tuple(formats), "us", bool(zone), usuals)


def _date_formats(dates: Sequence[str]) -> list[str]:
    """Return strptime's formats for dates without their times, or raise `AmbiguousCell`."""
    formats = []
    for date in dates:
        for pattern, templates in _UNAMBIGUOUS.items():
            if found := re.fullmatch(pattern, date):
                formats += [template.replace("?", found[1]) for template in templates]
    formats += _day_and_month_formats(dates)
    if not formats:
        _refuse_short_years(dates)
    return list(dict.fromkeys(formats))


def _day_and_month_formats(dates: Sequence[str]) -> list[str]:
    """Return formats for dates such as 3/4/2024, whose order a day above 12 must settle."""
    either = [found for date in dates if (found := re.fullmatch(_EITHER_ORDER, date))]
    if not either:
        return []
    proof = first_match(f"{_DAY_FIRST}|{_MONTH_FIRST}", dates)
    if proof is None:
        shown = next((found for found in either if int(found[1]) != int(found[3])), either[0])
        day_first, month_first = (f.replace("?", shown[2]) for f in ("%d?%m?%Y", "%m?%d?%Y"))
        raise AmbiguousCell(
            f"holds dates such as {shown[0]!r}, in which either the day or the month may come "
            f"first. Pass {csv_file_argument(date_format=day_first)}, or "
            f"date_format={month_first!r}",
            f"(?:{_DAY_FIRST}|{_MONTH_FIRST}){_TIME}",
        )
    template = "%d?%m?%Y" if re.fullmatch(_DAY_FIRST, proof) else "%m?%d?%Y"
    return [template.replace("?", found[2]) for found in either]


def _refuse_short_years(dates: Sequence[str]) -> None:
    """Raise `AmbiguousCell` for a date whose year has two digits, and suggest a format."""
    for date in dates:
        if short := re.fullmatch(_SHORT_YEAR, date):
            separator, middle = short[1], short[2]
            if middle.isalpha():
                template = "%d?%b?%y"
            elif int(middle) > 12:
                template = "%m?%d?%y"
            else:
                template = "%d?%m?%y"
            example = csv_file_argument(date_format=template.replace("?", separator))
            raise AmbiguousCell(
                f"holds dates such as {date!r}, in which the year is not clear. Give their "
                f"format, as in {example}"
            )


def is_named_like_a_date(name: str) -> bool:
    return bool(re.search(_DATE_NAME, name))


def likely_date_format(name: str, cells: Sequence[str]) -> str | None:
    """Return the date_format that numbers might have, if their column is named like a date."""
    if cells and is_named_like_a_date(name):
        for date_format, pattern in _NUMBERED.items():
            if all(re.fullmatch(pattern, cell) for cell in cells):
                return date_format
    return None
