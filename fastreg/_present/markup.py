"""Writes a report's paragraphs and tables as HTML, LaTeX or Markdown, with names kept as text."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from typing import Protocol


class Table(Protocol):
    """The part of `report.TextTable` that markup needs."""

    @property
    def rules(self) -> Sequence[int]: ...
    @property
    def is_centred(self) -> bool: ...
    def cells(self) -> list[list[str]]: ...


def _greek_command(letter: str) -> str:
    """Return the LaTeX for a Greek letter, which is named as in Unicode but for lambda."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.title() if letter.isupper() else name.lower()}$"


_NUMBER = re.compile(r"(\(?)(-?\d[\d.]*|-?inf)(?:e([-+]\d+))?(\)?)(\**)")
_LATEX = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: "{" + sign + "}" for sign in "[]*"},  # After \\, they would be its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "x̄": r"$\bar{x}$",
    "ȳ": r"$\bar{y}$",
    "²": "$^2$",
    "³": "$^3$",
    "·": r"$\cdot$",
    "√": r"$\surd$",
    "…": r"\ldots{}",
    "µ": r"$\mu$",
    "--": "-{}-",
    " - ": " $-$ ",
    "   ": r"\quad ",
    "\n": " ",
    **{letter: _greek_command(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}
_BOOKTABS_RULES = r"\toprule", r"\midrule", r"\bottomrule"
_IN_LATEX = re.compile("|".join(map(re.escape, _LATEX)))


def _escape_latex(text: str) -> str:
    return _IN_LATEX.sub(lambda found: _LATEX[found[0]], text)


def _latex_number(cell: str) -> str:
    """Return a cell as LaTeX mathematics if it is a number, and otherwise as text."""
    if not (found := _NUMBER.fullmatch(cell)):
        return _escape_latex(cell)
    opening, digits, exponent, closing, stars = found.groups()
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    digits = digits.replace("inf", r"\infty")
    superscript = f"$^{{{stars}}}$" if stars else ""
    return f"${opening}{digits}{power}{closing}${superscript}"


def _latex_part(part: str | Table, booktabs: bool) -> str:
    if isinstance(part, str):
        return "\\noindent " + " \\\\\n".join(map(_escape_latex, filter(None, part.split("\n"))))
    header, *body = part.cells()
    rows = [[*map(_escape_latex, header)]]
    rows += [[_escape_latex(name), *map(_latex_number, cells)] for name, *cells in body]
    first, *others = (" & ".join(row) + r" \\" for row in rows)
    top, middle, bottom = _BOOKTABS_RULES if booktabs else [r"\hline"] * 3
    lines = [f"{middle}\n{row}" if k in part.rules else row for k, row in enumerate(others)]
    columns = "l" + ("c" if part.is_centred else "r") * (len(header) - 1)
    begin, end = rf"\noindent\begin{{tabular}}{{{columns}}}", r"\end{tabular}"
    return "\n".join([begin, top, first, *lines, bottom, end])


def as_latex(parts: Sequence[str | Table], booktabs: bool) -> str:
    """Return the paragraphs and tables that are not empty as LaTeX."""
    return "\n\n\\medskip\n".join(_latex_part(part, booktabs) for part in parts if part) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~^#@]", r"\\\g<0>", " ".join(text.splitlines()))


def _markdown_line(line: str) -> str:
    """Return one line of a paragraph, escaped so that it starts no list, heading or code."""
    line = re.sub(" {3,}", "&emsp;", _escape_markdown(line))
    return re.sub(r"^( *\d*)([-+=]|(?<=\d)[.)])", r"\1\\\2", line)


def _markdown_part(part: str | Table) -> str:
    if isinstance(part, str):
        return "  \n".join(map(_markdown_line, filter(None, part.splitlines())))
    header, *body = ([*map(_escape_markdown, row)] for row in part.cells())
    alignments = [":--", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignments, *body))


def as_markdown(parts: Sequence[str | Table]) -> str:
    """Return the paragraphs and tables that are not empty as Markdown."""
    return "\n\n".join(_markdown_part(part) for part in parts if part) + "\n"


def _html_part(part: str | Table) -> str:
    if isinstance(part, str):
        return f'<p style="white-space: pre-wrap">{escape(part)}</p>'
    header, *rows = ([*map(escape, row)] for row in part.cells())
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def as_html(parts: Sequence[str | Table]) -> str:
    """Return the paragraphs and tables as one HTML element, for a notebook."""
    # The classes stop notebooks from typesetting a name that holds dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html_part, parts))}</div>'
