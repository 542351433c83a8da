"""Text that is a table in a terminal and in a notebook alike."""

import math
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from .._base.errors import Status

Numbers = SimpleNamespace  # a single fit's fields, by name

_DIGITS_OF_AN_EXACT_FIT = 12  # more could show the rounding of its data


class TextTable(NamedTuple):
    """The first column holds names; the rest hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def cells(self) -> list[list[str]]:
        return [[number(cell) for cell in row] for row in (self.header, *self.rows)]


def number(value: Any, digits: int = 6) -> str:
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else str(value)


def is_printable(factor: float) -> bool:
    """e^intercept has lost digits if it is subnormal, and all of them beyond a float's range."""
    return sys.float_info.min <= factor < math.inf


def digits_for(value: float, error: float, least: int = 6) -> int:
    """Return enough significant digits for an estimate to show two of its standard error's."""
    if error == 0:
        return max(least, _DIGITS_OF_AN_EXACT_FIT)
    if not 0 < error < abs(value) < math.inf:
        return least
    places = math.floor(math.log10(abs(value))) - math.floor(math.log10(error))
    return max(least, min(places + 2, sys.float_info.dig))


def estimate(value: float, error: float, least: int = 6) -> str:
    """Return an estimate as text, with the digits that its standard error calls for."""
    return number(value, digits_for(value, error, least))


def a_few(values: Any, errors: Any) -> str:
    """Return the ends of an array on one line. `errors` are the standard errors of those ends."""
    least = np.fmin.reduce(errors[errors > 0], axis=None, initial=1)
    decimals = min(max(6, 1 - math.floor(math.log10(least))), sys.float_info.dig)
    return " ".join(np.array2string(values, precision=decimals, threshold=6, edgeitems=2).split())


def digits_lost(size: float, spread: float) -> int:
    """To an offset: so many more must be printed for an equation to give the right y."""
    return int(min(11, math.log10(size / spread))) if size > spread > 0 else 0


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def equation(response: str, intercept: str | None, terms: Sequence[tuple[str, str]]) -> str:
    """Return text such as "y = 3 - 2·x". A term is its coefficient, and its operator and name."""
    first, *rest = ([] if intercept is None else [(intercept, "")]) + list(terms)
    signed = (f" - {c[1:]}{term}" if c[0] == "-" else f" + {c}{term}" for c, term in rest)
    return f"{response} = {''.join(first)}{''.join(signed)}"


class Report(str):
    """A string that shows itself unquoted, and as HTML in notebooks. Names stay text in all."""

    __module__ = "fastreg"
    _blocks: tuple[str | TextTable, ...]

    @classmethod
    def of(cls, *blocks: str | TextTable) -> Self:
        report = cls("\n\n".join(b if isinstance(b, str) else _as_text(b) for b in blocks))
        report._blocks = blocks
        return report

    def __getstate__(self) -> dict[str, Any]:
        """A table is saved as a plain pair, so that no private name is."""
        return {"_blocks": [b if isinstance(b, str) else tuple(b) for b in self._blocks]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._blocks = tuple(b if isinstance(b, str) else TextTable(*b) for b in state["_blocks"])

    def __repr__(self) -> str:
        return str(self)

    def _parts(self) -> list[str | list[list[str]]]:
        return [
            block if isinstance(block, str) else block.cells() for block in self._blocks if block
        ]

    def to_latex(self) -> str:
        """Paragraphs and tables for a LaTeX document. They need no package."""
        from .markup import as_latex

        return as_latex(self._parts())

    def to_markdown(self) -> str:
        """Paragraphs and pipe tables, as GitHub, Jupyter and pandoc read them."""
        from .markup import as_markdown

        return as_markdown(self._parts())

    def _repr_html_(self) -> str:
        from html import escape

        parts = []
        for block in self._blocks:
            if isinstance(block, str):
                parts.append(f'<p style="white-space: pre-wrap">{escape(block)}</p>')
                continue
            header, *rows = ([escape(cell) for cell in row] for row in block.cells())
            head = "".join(f"<th>{cell}</th>" for cell in header)
            body = "".join(
                f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
                for name, *cells in rows
            )
            parts.append(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")
        # The classes stop notebooks from typesetting a name that holds dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _as_text(table: TextTable) -> str:
    cells = table.cells()
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, values, widths)]).rstrip()
        for name, *values in cells
    )


def coefficient_table(rows: Sequence[Sequence[Any]], level: float) -> TextTable:
    """Each row is a name, estimate, standard error, t, p and the interval's two ends."""
    ends = [f"{percent(level)} {end}" for end in ("low", "high")]

    def cells(name: str, value: float, error: float, t: float, p: float, *span: float) -> list[Any]:
        value_text, *span_texts = (estimate(own, error) for own in (value, *span))
        return [name, value_text, error, number(t, 4), number(p, 3), *span_texts]

    return TextTable(["", "estimate", "std error", "t", "p", *ends], [cells(*row) for row in rows])


def quality(fit: Numbers, is_within: bool = False) -> str:
    """The line of a summary that every least-squares result has."""
    effective = f" ({number(fit.n_effective)} effective)" if "n_effective" in vars(fit) else ""
    return (
        f"n = {fit.n:,}{effective}   {'within ' * is_within}R² = {number(fit.r_squared)}   "
        f"adjusted R² = {number(fit.adj_r_squared)}   residual std = {number(fit.residual_std)}"
    )


def chi_squared(fit: Numbers) -> str:
    """A line of its own, if y's errors are known."""
    if "chi_squared" not in vars(fit):
        return ""
    return f"\nχ² = {number(fit.chi_squared)}   p = {number(fit.chi_squared_p_value, 3)}"


def method_notes(weighted: bool, has_intercept: bool, decays: bool) -> list[str]:
    notes = {
        "Weighted least squares": weighted,
        "Older rows count for less; errors use the effective number of rows": decays,
        "Through the origin; R² is uncentred": not has_intercept,
    }
    return [note for note, applies in notes.items() if applies]


def errors_note(cov: str, label: str, counts: Any, status: Status) -> str:
    """`counts` are the lags or the clusters, and `label` names those."""
    ends = np.unique(counts)[[0, -1]] if counts is not None and np.size(counts) else [0]
    count = " to ".join(f"{end:,}" for end in dict.fromkeys(ends))
    plural = "s" * (count != "1")
    kind = {
        "classical": "classical, for independent noise of one variance",
        "sigma": "from the known errors of y",
        "HAC": f"HAC (Newey and West), {count} lag{plural}",
        "cluster": f"clustered{f' by {label}' * bool(label)}, {count} cluster{plural}",
    }.get(cov, f"{cov}, for independent noise of any variance")
    return f"Standard errors: {kind}" + f"; NaN for {status.name}" * bool(status)


def overview(
    subject: str,
    notes: Sequence[str],
    errors: str,
    statuses: Any,
    layout: Any,
    row_at: Callable[[Any], Any],
) -> Report:
    """A count of each status, and the first and last few of many fits.

    `row_at` gives the heading and the number of each column, for the fit at an index.
    """
    counts = np.bincount(statuses.ravel())
    listed = ", ".join(f"{count:,} {Status(k).name}" for k, count in enumerate(counts) if count)
    heading, size = f"{statuses.size:,} fits of {subject}: {listed}", statuses.size
    header: list[str] = []
    rows: list[list[Any]] = []
    for flat in range(size) if size <= 10 else [*range(5), *range(size - 5, size)]:
        index = tuple(int(k) for k in np.unravel_index(flat, statuses.shape))
        header, numbers = map(list, zip(*row_at(index), strict=True))
        rows.append([layout.name_at(index), *numbers, Status(statuses[index]).name])
    if size > 10:
        rows.insert(5, ["…"] * len(rows[0]))
    return Report.of("\n".join([heading, *notes]), TextTable(["", *header, "status"], rows), errors)


def why_no_fit(status: Status, n: int) -> str:
    """Return what a summary says of a fit that failed."""
    text = f"{status.name}, with {n:,} usable rows"
    advice = ". Vast values of y, such as fill values, swamp the others; replace them with NaN"
    return text + advice * (status == Status.DIGITS_LOST)
