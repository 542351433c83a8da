"""Text that is a table in a terminal and in a notebook alike."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self


class Table(NamedTuple):
    """The first column holds names; the rest hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def cells(self) -> list[list[str]]:
        return [[number(cell) for cell in row] for row in (self.header, *self.rows)]


def number(value: Any, digits: int = 6) -> str:
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else str(value)


def digits_lost(size: float, spread: float) -> int:
    """To an offset: so many more must be printed for an equation to give the right y."""
    return int(min(11, math.log10(size / spread))) if size > spread > 0 else 0


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def equation(
    response: str, intercept: float | None, terms: Sequence[tuple[float, str]], digits: int = 6
) -> str:
    """As in "y = 3 - 2·x". A term's text carries its own operator."""
    first, *rest = ([] if intercept is None else [(intercept, "")]) + list(terms)
    text = f"{response} = {number(first[0], digits)}{first[1]}"
    return text + "".join(
        f" {'-' if c < 0 else '+'} {number(abs(c), digits)}{term}" for c, term in rest
    )


class Report(str):
    """A string that shows itself unquoted, and as HTML in notebooks."""

    _blocks: tuple[str | Table, ...]

    @classmethod
    def of(cls, *blocks: str | Table) -> Self:
        report = cls("\n\n".join(b if isinstance(b, str) else _as_text(b) for b in blocks))
        report._blocks = blocks
        return report

    def __repr__(self) -> str:
        return str(self)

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


def _as_text(table: Table) -> str:
    cells = table.cells()
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, values, widths)]).rstrip()
        for name, *values in cells
    )


def coefficient_table(rows: Sequence[Sequence[Any]], level: float) -> Table:
    """Each row is a name, estimate, standard error, t, p and the interval's two ends."""
    ends = [f"{percent(level)} {end}" for end in ("low", "high")]
    return Table(
        ["", "estimate", "std error", "t", "p", *ends],
        [[*row[:3], number(row[3], 4), number(row[4], 3), *row[5:]] for row in rows],
    )


def quality(fit: Any) -> str:
    """The line of a summary that every least-squares result has."""
    return (
        f"n = {fit.n:,}   R² = {number(fit.r_squared)}   "
        f"adjusted R² = {number(fit.adj_r_squared)}   residual std = {number(fit.residual_std)}"
    )


def method_notes(weighted: bool, has_intercept: bool) -> list[str]:
    return ["Weighted least squares"] * weighted + ["Through the origin; R² is uncentred"] * (
        not has_intercept
    )
