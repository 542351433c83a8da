"""A report's paragraphs and tables as LaTeX and as Markdown, with every name kept as text."""

import re
import unicodedata
from collections.abc import Sequence

Cells = list[list[str]]

_NUMBER = re.compile(r"(\(?)(-?\d[\d.]*|-?inf)(?:e([-+]\d+))?(\)?)(\**)")
_LATEX = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: "{" + sign + "}" for sign in "[]*"},  # after \\, they would be its options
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
    **{
        letter: f"$\\{name}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for word in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
        for name in [word.title() if letter.isupper() else word.lower()]
    },
}
_IN_LATEX = re.compile("|".join(map(re.escape, _LATEX)))


def _latex(text: str) -> str:
    return _IN_LATEX.sub(lambda found: _LATEX[found[0]], text)


def _latex_number(cell: str) -> str:
    if not (found := _NUMBER.fullmatch(cell)):
        return _latex(cell)
    opening, digits, exponent, closing, stars = found.groups()
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    digits = digits.replace("inf", r"\infty")
    return f"${opening}{digits}{power}{closing}$" + f"$^{{{stars}}}$" * bool(stars)


def as_latex(parts: Sequence[str | Cells]) -> str:
    def one(part: str | Cells) -> str:
        if isinstance(part, str):
            return "\\noindent " + " \\\\\n".join(map(_latex, filter(None, part.split("\n"))))
        header, *body = part
        rows = [" & ".join([_latex(name), *map(_latex_number, cells)]) for name, *cells in body]
        lines = [rf"{row} \\" for row in (" & ".join(map(_latex, header)), *rows)]
        start = rf"\noindent\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
        ruled = r"\hline", lines[0], r"\hline", *lines[1:], r"\hline"
        return "\n".join([start, *ruled, r"\end{tabular}"])

    return "\n\n\\medskip\n".join(map(one, parts)) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~^#@]", r"\\\g<0>", " ".join(text.splitlines()))


def _paragraph_line(line: str) -> str:
    """So that it starts no list, heading or code."""
    line = re.sub(" {3,}", "&emsp;", _markdown(line))
    return re.sub(r"^( *\d*)([-+=]|(?<=\d)[.)])", r"\1\\\2", line)


def as_markdown(parts: Sequence[str | Cells]) -> str:
    def one(part: str | Cells) -> str:
        if isinstance(part, str):
            return "  \n".join(map(_paragraph_line, filter(None, part.splitlines())))
        header, *body = ([*map(_markdown, row)] for row in part)
        rows = header, [":--", *["--:"] * (len(header) - 1)], *body
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    return "\n\n".join(map(one, parts)) + "\n"
