"""Numbers in CSV cells: their decimal mark, their thousands, and every digit of whole ones."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.wide import EXACT_BELOW
from .cells import BLANKS, Doubt, first_match, literal, matches, passing, trimmed

_WIDEST = 2.0**126  # of the whole numbers that DuckDB can subtract
_OTHER = {".": ",", ",": "."}
_SIGN, _EXPONENT, _SPACES = "[-+−]?", r"(?:[eE][-+]?\d+)?", " \xa0\u202f'’"
_LEADING = _SIGN + r"[1-9]\d{0,2}"
ANY_NUMBER = rf"{_SIGN}(?:[.,]?\d[\d.,{_SPACES}]*{_EXPONENT}|(?i:inf|infinity))"
_SYMBOL, _BLANK = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿¢%‰])", f"[{BLANKS}]*"
_UNSIGNED = rf"[.,]?\d[\d.,{_SPACES}]*{_EXPONENT}"


def _amount(digits: str, symbol: str, sign: str = _SIGN, parentheses: bool = True) -> str:
    """Return the pattern of a number that has a symbol on one side, and a sign or parentheses."""
    before, digits, after = f"{symbol}{_BLANK}", f"(?:{digits})", f"{_BLANK}{symbol}"
    either = f"(?:{before}{digits}|{digits}{after})"
    forms = [f"{sign}{either}", f"{before}{sign}{digits}"]
    if parentheses:
        forms += [rf"\({either}\)", rf"{before}\({digits}\)", rf"\({digits}\){after}"]
    return "|".join(forms)


def _zero(symbol: str) -> str:
    """Return the pattern of 0 without a symbol, or of the dash that accountants write with one."""
    dashes = rf"|{symbol}{_BLANK}-|-{_BLANK}{symbol}" if symbol not in ("", "%", "‰") else ""
    return f"0(?:[.,]0+)?{dashes}"


ANY_AMOUNT = f"{_amount(_UNSIGNED, f'{_SYMBOL}?')}|{_zero(_SYMBOL)}"


def _doubtful(marks: str) -> str:
    """Thousands, or three decimals."""
    return rf"{_LEADING}[{marks}]\d{{3}}"


def _sure_thousands(mark: str) -> str:
    group, decimals = rf"[{_OTHER[mark]}]\d{{3}}", rf"[{mark}]\d+"
    return f"{_LEADING}{group}(?:(?:{group})+(?:{decimals})?|{decimals})"


def _showing(mark: str) -> str:
    """Proves that this is the decimal mark, unless it is doubtful."""
    return rf"{_SIGN}[\d{_SPACES}]*[{mark}]\d+{_EXPONENT}|{_sure_thousands(mark)}"


def marks_shown(cells: Sequence[str]) -> list[str]:
    """The decimal marks that some cell proves, in the order in which they occur."""
    found = {m: first_match(f"(?!{_doubtful('.,')}$)(?:{_showing(m)})", cells) for m in _OTHER}
    return sorted((m for m in found if found[m]), key=lambda m: cells.index(str(found[m])))


def usual_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """The one decimal mark that the columns of plain numbers show, if there is one."""
    plain = rf"{_SIGN}\d*[.,]?\d+{_EXPONENT}"
    numeric = (cells for cells in columns if all(re.fullmatch(plain, cell) for cell in cells))
    shown = {mark for cells in numeric for mark in marks_shown(cells)}
    return shown.pop() if len(shown) == 1 else None


def may_be_rounded(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which values may have been whole numbers with more digits than float64 holds."""
    return (abs(values) >= EXACT_BELOW) & (abs(values) <= _WIDEST)


class Numbers(NamedTuple):
    mark: str | None  # the decimal mark; None while neither has been seen
    grouped: bool = False  # the other mark groups thousands
    symbol: str = ""  # of a currency or of percent, which every cell but 0 must have
    parentheses: bool = False  # they stand for the minus sign, which no cell may then have

    @property
    def noun(self) -> str:
        features = {
            "a decimal comma": self.mark == ",",
            f"the symbol {self.symbol}": bool(self.symbol),
            "parentheses for a minus sign": self.parentheses,
        }
        shown = " and ".join(feature for feature, has_it in features.items() if has_it)
        return f"a number with {shown}" if shown else "a number"

    def sql(self, cell: str) -> str:
        quick, thorough = self._with_a_point(self._bare(cell)), self._plain(cell)
        value = f"coalesce(try_cast({quick} as double), try_cast({thorough} as double))"
        if not (self.symbol or self.parentheses):
            return value
        sign = "[+]?" if self.parentheses else _SIGN
        symbol = re.escape(self.symbol)
        forms = _amount(_UNSIGNED, symbol, sign, self.parentheses), _zero(symbol)
        is_amount, is_zero = (matches(cell, f"{_BLANK}(?:{own}){_BLANK}") for own in forms)
        return f"case when {is_amount} then {value} when {is_zero} then 0 end"

    def rest(self, cell: str, value: str) -> str:
        """What float64 loses of a whole number that is written out."""
        plain = self._plain(cell)
        is_whole = matches(plain, r"[-+]?\d+(\.0*)?")
        exact = (
            f"case when {matches(cell, '-?[0-9]+')} then try_cast({cell} as hugeint) "
            f"when {is_whole} then try_cast(split_part({plain}, '.', 1) as hugeint) end"
        )
        return (
            f"case when abs({value}) between {EXACT_BELOW} and {_WIDEST} "
            f"then coalesce({exact} - try_cast({value} as hugeint), 0)::double else 0 end"
        )

    def _bare(self, cell: str) -> str:
        """Return SQL for a cell without its symbol, and with a minus sign for its parentheses."""
        if self.symbol:
            cell = f"replace(replace({cell}, '{self.symbol} ', ''), '{self.symbol}', '')"
        return f"replace(replace({cell}, '(', '-'), ')', '')" if self.parentheses else cell

    def _plain(self, cell: str) -> str:
        text, mark = f"replace({self._bare(cell)}, '−', '-')", self.mark or "."
        between = _SPACES + _OTHER[mark] * self.grouped
        groups = rf"{_BLANK}{_LEADING}(?:[{between}]\d{{3}})+(?:[{mark}]\d*)?{_BLANK}"
        joined = f"regexp_replace({text}, {literal(f'[{between}{BLANKS}]')}, '', 'g')"
        return self._with_a_point(f"if({matches(text, groups)}, {joined}, {trimmed(text)})")

    def _with_a_point(self, text: str) -> str:
        if self.mark == ".":
            return text
        pointed = f"replace({text}, ',', '.')" if self.mark else text
        return f"(case when not contains({text}, '.') then {pointed} end)"


def numbers_spelled(
    cells: Sequence[str], given: str | None, usual: str | None, may_group_by_point: bool
) -> Numbers:
    """`usual` is the mark of the file's other columns. It never makes a mark one of thousands."""
    is_plain = not re.search(r"[^-+\d.,eE]", "".join(cells))
    amounts = [] if is_plain else [cell for cell in cells if re.fullmatch(ANY_AMOUNT, cell)]
    # The first cell that can show each decides, so that an error quotes the odd one out.
    first = next((cell for cell in amounts if not re.fullmatch(_zero(""), cell)), "")
    symbol = "".join(re.findall(_SYMBOL, first))
    negative = first_match(r"[^\d]*[-−(][^\d]*\d.*", amounts) or ""
    numbers = Numbers(given, bool(given), symbol, "(" in negative)
    if given:
        return numbers
    has_dollars = usual == "." and first_match(r"[-(]?[$£¥].*", amounts)
    if amounts:
        cells = [re.sub(f"{_BLANK}{_SYMBOL}{_BLANK}|[()]", "", cell) for cell in cells]
    shown = marks_shown(cells)
    if has_dollars and "," not in shown and first_match(_doubtful(","), cells):
        return numbers._replace(mark=".", grouped=True)  # Those who write $1,200 mean 1200.
    # No program writes 950 beside 1.050 and means decimals.
    padded = first_match(rf"{_LEADING}[{',.' if may_group_by_point else ','}]\d\d0", cells)
    mark = [*shown, None if padded and first_match(rf"{_SIGN}\d+", cells) else usual][0]
    if mark and first_match(_sure_thousands(mark), cells):
        return numbers._replace(mark=mark, grouped=True)
    if cell := first_match(_doubtful(_OTHER.get(mark or "", ".,")), cells):
        seen = re.findall("[.,]", cell)[0]
        settling = _sure_thousands(_OTHER[seen]) if shown else f"{_showing('.')}|{_showing(',')}"
        raise Doubt(
            f"holds {cell!r}, which may be {cell.replace(seen, '')} or {cell.replace(seen, '.')}. "
            f"Pass {passing(decimal=_OTHER[seen])} for the first, "
            f"or decimal={seen!r} for the second",
            _amount(settling, re.escape(symbol)),
            _amount(_doubtful(".,"), re.escape(symbol)),
        )
    return numbers._replace(mark=mark)


class Booleans(NamedTuple):
    @property
    def noun(self) -> str:
        return "true or false"

    def sql(self, cell: str) -> str:
        return f"(case lower({trimmed(cell)}) when 'true' then 1 when 'false' then 0 end)::double"
