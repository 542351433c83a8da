"""Reads numbers in CSV cells: their decimal mark, thousands, and every digit of whole ones."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.double_double import EXACT_BELOW
from .cells import BLANKS, AmbiguousCell, first_match, sql_matches, sql_string, sql_trim
from .file import csv_file_argument

_WIDEST = 2.0**126  # DuckDB can subtract whole numbers up to this size.
_OTHER = {".": ",", ",": "."}
_SIGN, _EXPONENT, _SPACES = "[-+−]?", r"(?:[eE][-+]?\d+)?", " \xa0\u202f'’"
_INTEGER = _SIGN + r"\d+"
_LEADING = _SIGN + r"[1-9]\d{0,2}"  # These digits may come before a first group of thousands.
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


def _ambiguous(marks: str) -> str:
    """Return the pattern of a number such as 1,234, which may have thousands or decimals."""
    return rf"{_LEADING}[{marks}]\d{{3}}"


def _certain_thousands(mark: str) -> str:
    """Return the pattern of a number whose thousands prove that `mark` is its decimal mark."""
    group, decimals = rf"[{_OTHER[mark]}]\d{{3}}", rf"[{mark}]\d+"
    return f"{_LEADING}{group}(?:(?:{group})+(?:{decimals})?|{decimals})"


def _proof_of(mark: str) -> str:
    """Return the pattern of a number that proves this decimal mark, unless it is ambiguous."""
    return rf"{_SIGN}[\d{_SPACES}]*[{mark}]\d+{_EXPONENT}|{_certain_thousands(mark)}"


def proven_marks(cells: Sequence[str]) -> list[str]:
    """Return the decimal marks that some cell proves, in the order in which they are proved."""
    first_proofs = {}
    for mark in _OTHER:
        if proof := first_match(f"(?!{_ambiguous('.,')}$)(?:{_proof_of(mark)})", cells):
            first_proofs[mark] = cells.index(proof)
    return sorted(first_proofs, key=first_proofs.__getitem__)


def usual_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """Return the one decimal mark that the columns of plain numbers prove, if there is one."""
    plain = rf"{_SIGN}\d*[.,]?\d+{_EXPONENT}"
    numeric = (cells for cells in columns if all(re.fullmatch(plain, cell) for cell in cells))
    shown = {mark for cells in numeric for mark in proven_marks(cells)}
    return shown.pop() if len(shown) == 1 else None


def may_be_rounded(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which values may have been whole numbers with more digits than float64 holds."""
    return (abs(values) >= EXACT_BELOW) & (abs(values) <= _WIDEST)


class NumberFormat(NamedTuple):
    """The way in which a column's numbers are written."""

    mark: str | None  # the decimal mark; None while neither has been seen
    grouped: bool = False  # the other mark groups thousands
    symbol: str = ""  # of a currency or of percent, which every cell but 0 must have
    parentheses: bool = False  # they stand for the minus sign, which no cell may then have

    @property
    def noun(self) -> str:
        """The words for such a cell in an error message."""
        features = {
            "a decimal comma": self.mark == ",",
            f"the symbol {self.symbol}": bool(self.symbol),
            "parentheses for a minus sign": self.parentheses,
        }
        shown = " and ".join(feature for feature, has_it in features.items() if has_it)
        return f"a number with {shown}" if shown else "a number"

    def sql(self, cell: str) -> str:
        """Return SQL for a cell's value as a double, or NULL if it has another format."""
        quick, thorough = self._with_a_point(self._bare(cell)), self._plain(cell)
        value = f"coalesce(try_cast({quick} as double), try_cast({thorough} as double))"
        if not (self.symbol or self.parentheses):
            return value
        sign = "[+]?" if self.parentheses else _SIGN
        symbol = re.escape(self.symbol)
        forms = _amount(_UNSIGNED, symbol, sign, self.parentheses), _zero(symbol)
        is_amount, is_zero = (sql_matches(cell, f"{_BLANK}(?:{form}){_BLANK}") for form in forms)
        return f"case when {is_amount} then {value} when {is_zero} then 0 end"

    def low_part_sql(self, cell: str, value: str) -> str:
        """Return SQL for what the double `value` lost of a whole number that is written out."""
        plain = self._plain(cell)
        is_whole = sql_matches(plain, r"[-+]?\d+(\.0*)?")
        exact = (
            f"case when {sql_matches(cell, '-?[0-9]+')} then try_cast({cell} as hugeint) "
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
        """Return SQL for a cell without symbols or thousands marks, and with a decimal point."""
        text, mark = f"replace({self._bare(cell)}, '−', '-')", self.mark or "."
        between = _SPACES + _OTHER[mark] if self.grouped else _SPACES
        groups = rf"{_BLANK}{_LEADING}(?:[{between}]\d{{3}})+(?:[{mark}]\d*)?{_BLANK}"
        joined = f"regexp_replace({text}, {sql_string(f'[{between}{BLANKS}]')}, '', 'g')"
        return self._with_a_point(f"if({sql_matches(text, groups)}, {joined}, {sql_trim(text)})")

    def _with_a_point(self, text: str) -> str:
        """Return SQL for text whose decimal mark is a point. A point that is not one gives NULL."""
        if self.mark == ".":
            return text
        pointed = f"replace({text}, ',', '.')" if self.mark else text
        return f"(case when not contains({text}, '.') then {pointed} end)"


def infer_number_format(
    cells: Sequence[str], given: str | None, usual: str | None, may_group_by_point: bool
) -> NumberFormat:
    """Return the format that a sample of cells shows, or raise `AmbiguousCell`.

    `given` is the caller's decimal mark, and `usual` is that of the file's other columns, which
    never makes the other mark one of thousands.
    """
    is_plain = not re.search(r"[^-+\d.,eE]", "".join(cells))
    amounts = [] if is_plain else [cell for cell in cells if re.fullmatch(ANY_AMOUNT, cell)]
    # The first cell that can show each feature decides, so that an error quotes the odd one out.
    first = next((cell for cell in amounts if not re.fullmatch(_zero(""), cell)), "")
    symbol = "".join(re.findall(_SYMBOL, first))
    negative = first_match(r"[^\d]*[-−(][^\d]*\d.*", amounts) or ""
    numbers = NumberFormat(given, bool(given), symbol, "(" in negative)
    if given:
        return numbers

    has_dollars = usual == "." and first_match(r"[-(]?[$£¥].*", amounts)
    if amounts:
        cells = [re.sub(f"{_BLANK}{_SYMBOL}{_BLANK}|[()]", "", cell) for cell in cells]
    proven = proven_marks(cells)
    if has_dollars and "," not in proven and first_match(_ambiguous(","), cells):
        return numbers._replace(mark=".", grouped=True)  # Those who write $1,200 mean 1200.
    separators = ",." if may_group_by_point else ","
    if proven:
        mark: str | None = proven[0]
    elif first_match(rf"{_LEADING}[{separators}]\d\d0", cells) and first_match(_INTEGER, cells):
        mark = None  # No program writes both 950 and 1.050 and means decimals.
    else:
        mark = usual
    if mark and first_match(_certain_thousands(mark), cells):
        return numbers._replace(mark=mark, grouped=True)
    if cell := first_match(_ambiguous(_OTHER[mark] if mark else ".,"), cells):
        raise _ambiguous_number(cell, symbol, bool(proven))
    return numbers._replace(mark=mark)


def _ambiguous_number(cell: str, symbol: str, has_proven_mark: bool) -> AmbiguousCell:
    """Return the error for a cell whose one mark may set off thousands or decimals."""
    seen = re.findall("[.,]", cell)[0]
    if has_proven_mark:
        settling = _certain_thousands(_OTHER[seen])
    else:
        settling = f"{_proof_of('.')}|{_proof_of(',')}"
    return AmbiguousCell(
        f"holds {cell!r}, which may be {cell.replace(seen, '')} or {cell.replace(seen, '.')}. "
        f"Pass {csv_file_argument(decimal=_OTHER[seen])} for the first, "
        f"or decimal={seen!r} for the second",
        _amount(settling, re.escape(symbol)),
        _amount(_ambiguous(".,"), re.escape(symbol)),
    )


class BooleanFormat(NamedTuple):
    """Cells that hold "true" or "false" in any letter case, which are read as 1 and 0."""

    @property
    def noun(self) -> str:
        return "true or false"

    def sql(self, cell: str) -> str:
        return f"(case lower({sql_trim(cell)}) when 'true' then 1 when 'false' then 0 end)::double"
