"""Dates in CSV cells. The SQL of each spelling gives timestamps, or their ticks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .cells import Doubt, first_match, literal, passing, trimmed
from .numbers import Numbers

_FIELDS = ["date", "hour", "minute", "second", "fraction", "half", "zone"]
_TIME = (
    r"(?:[T, ]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?"
    r" ?([AaPp][Mm])? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_PARTS = f"^(.+?){_TIME}$"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_CLEAR = {  # each "?" is the separator that the pattern finds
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
ANY_DATE = f"(?:{'|'.join([*_CLEAR, _EITHER_ORDER, _SHORT_YEAR])}){_TIME}"

_YEAR_1000 = -30_610_224_000 * 10**6
_DATE_NAME = "(?i:(?<![a-z])(date|day|time|datetime|timestamp)s?(?![a-z]))|[a-z](Date|Time)"
_NUMBERED = {
    "serial": r"[3-5]\d{4}(?:[.,]\d+)?",
    "%Y%m%d": r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d",
}


def _whole(text: str) -> str:
    return f"coalesce(try_cast({text} as bigint), 0)"


def _parsed(text: str, formats: Sequence[str]) -> str:
    """Left alone, strptime would take words such as "epoch"."""
    has_digits = f"unicode({text}) between 48 and 57 or regexp_matches({text}, '[0-9]')"
    time = f"try_strptime({text}, [{', '.join(map(literal, formats))}])"
    return f"case when {has_digits} then {time} end"


class Dates(NamedTuple):
    formats: tuple[str, ...]  # of the date alone, for strptime
    unit: str = "us"
    zoned: bool = False
    usual: tuple[str, ...] = ()  # formats of the whole cell, which are quicker to try

    @property
    def noun(self) -> str:
        return f"a date like {self.formats[0]}, with{'out' * (not self.zoned)} a time zone"

    def sql(self, cell: str) -> str:
        if not self.usual:
            return self._by_fields(cell)
        make = "make_timestamptz" if "%z" in self.usual[0] else "make_timestamp"
        return f"coalesce({_parsed(cell, self.usual)}, {make}({self._by_fields(cell)}))"

    def is_too_early(self, value: str) -> str:
        """strptime takes "24" for the year 24. Nanoseconds do not reach so far back."""
        if self.unit == "ns":
            return "false"
        return f"{value} < " + ("'1000-01-01'" if self.usual else str(_YEAR_1000))

    def _by_fields(self, cell: str) -> str:
        """DuckDB's own casts cut off nanoseconds, and its releases treat an offset differently."""
        digits = 9 if self.unit == "ns" else 6
        hour, minute, second = (_whole(f"p.{field}") for field in _FIELDS[1:4])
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
            f"* (60 * {_whole(f'{zone}[2:3]')} + {_whole(f'{zone}[4:5]')})"
        )
        seconds = f"({hour} * 60 + {minute} - {offset}) * 60 + {second}"
        fraction = _whole(f"rpad(p.fraction, {digits}, '0')")
        micros = f"epoch_us({_parsed('p.date', self.formats)})::hugeint + ({seconds}) * 1000000"
        ticks = f"try_cast(({micros}) * {10 ** (digits - 6)} + {fraction} as bigint)"
        parts = f"regexp_extract({trimmed(cell)}, {literal(_PARTS)}, {_FIELDS})"
        return f"list_transform([{parts}], lambda p: case when {is_valid} then {ticks} end)[1]"


class SerialDates(NamedTuple):
    """A spreadsheet's days since 30 December 1899, which it keeps to the millisecond."""

    days: Numbers
    unit: str = "us"
    zoned: bool = False

    @property
    def noun(self) -> str:
        return "a spreadsheet's serial date"

    def sql(self, cell: str) -> str:
        return f"try_cast(round(({self.days.sql(cell)} - 25569) * 86400000) as bigint) * 1000"


def dates_spelled(cells: Sequence[str], given: str | None) -> Dates:
    """`given` is the caller's format, which may include the time of day."""
    parts = [found.groups("") for cell in cells if (found := re.fullmatch(_PARTS, cell))]
    formats = [given] if given else _formats([date for date, *_ in parts])
    unit = "ns" if any(part[4][6:].strip("0") for part in parts) else "us"
    if given and "%H" in given.replace("%I", "%H"):
        return Dates((given,), "us", "%z" in given, (given,))
    date, hour, _, second, fraction, half, zone = parts[0]
    time = f"{cells[0][len(date) : len(date) + 1]}%H:%M{':%S' * bool(second)}" * bool(hour)
    ends = [".%f", ""] if fraction else [""]
    usual = [formats[0] + time + end + ("%z" if zone[:1] in ("+", "-") else zone) for end in ends]
    return Dates(tuple(formats), unit, bool(zone), () if half or unit == "ns" else tuple(usual))


def _formats(dates: Sequence[str]) -> list[str]:
    formats = [
        own.replace("?", found[1])
        for date in dates
        for pattern, own_formats in _CLEAR.items()
        if (found := re.fullmatch(pattern, date))
        for own in own_formats
    ]
    if either := [found for date in dates if (found := re.fullmatch(_EITHER_ORDER, date))]:
        sure = first_match(f"{_DAY_FIRST}|{_MONTH_FIRST}", dates)
        if sure is None:
            shown = next((found for found in either if int(found[1]) != int(found[3])), either[0])
            day_first, month_first = (f.replace("?", shown[2]) for f in ("%d?%m?%Y", "%m?%d?%Y"))
            raise Doubt(
                f"holds dates such as {shown[0]!r}, in which either the day or the month may come "
                f"first. Pass {passing(date_format=day_first)}, or date_format={month_first!r}",
                f"(?:{_DAY_FIRST}|{_MONTH_FIRST}){_TIME}",
            )
        order = "%d?%m?%Y" if re.fullmatch(_DAY_FIRST, sure) else "%m?%d?%Y"
        formats += [order.replace("?", found[2]) for found in either]
    for date in () if formats else dates:
        if short := re.fullmatch(_SHORT_YEAR, date):
            order = "%d?%b" if short[2].isalpha() else "%m?%d" if int(short[2]) > 12 else "%d?%m"
            example = f"{order}?%y".replace("?", short[1])
            raise Doubt(
                f"holds dates such as {date!r}, in which the year is not clear. Give their "
                f"format, as in {passing(date_format=example)}"
            )
    return list(dict.fromkeys(formats))


def is_named_like_a_date(name: str) -> bool:
    return bool(re.search(_DATE_NAME, name))


def may_be_dates(name: str, cells: Sequence[str]) -> str | None:
    """The date_format that numbers might have, if their column is named like a date."""
    if cells and is_named_like_a_date(name):
        for date_format, pattern in _NUMBERED.items():
            if all(re.fullmatch(pattern, cell) for cell in cells):
                return date_format
    return None
