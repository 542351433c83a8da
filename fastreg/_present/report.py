"""Formats numbers and the pieces of a summary, and joins them into a `Report`."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.errors import Status
from .._model.layout import Layout
from .._model.variables import Floats

# A single fit's fields, by name. A line's also include its total `weight`, its `context`, and
# whether it `decays`.
Numbers = SimpleNamespace
# A coefficient's name, estimate, standard error, t and p, and the two ends of its interval.
CoefficientRow = Sequence[Any]

_DIGITS_OF_AN_EXACT_FIT = 12  # More could show the rounding of its data.
_FITS_AT_EACH_END = 5  # An overview of many fits lists so many of the first, and of the last.


class TextTable(NamedTuple):
    """A table whose first column holds names, and whose other columns hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def cells(self) -> list[list[str]]:
        """Return the header and the rows as text."""
        return [[number(cell) for cell in row] for row in (self.header, *self.rows)]

    def as_text(self) -> str:
        """Return the table in aligned columns, for a terminal."""
        cells = self.cells()
        name_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join(
            "  ".join([name.ljust(name_width), *map(str.rjust, values, widths)]).rstrip()
            for name, *values in cells
        )


class Report(str):
    """A string that shows itself unquoted, and as HTML in notebooks. Names stay text in all."""

    __module__ = "fastreg"
    _blocks: tuple[str | TextTable, ...]

    @classmethod
    def of(cls, *blocks: str | TextTable) -> Self:
        """Return the report that consists of these paragraphs and tables."""
        report = cls("\n\n".join(b if isinstance(b, str) else b.as_text() for b in blocks))
        report._blocks = blocks
        return report

    def __getstate__(self) -> dict[str, Any]:
        """Save each table as a plain pair, so that a pickle holds no private name."""
        return {"_blocks": [b if isinstance(b, str) else tuple(b) for b in self._blocks]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._blocks = tuple(b if isinstance(b, str) else TextTable(*b) for b in state["_blocks"])

    def __repr__(self) -> str:
        return str(self)

    def _parts(self) -> list[str | list[list[str]]]:
        """Return each paragraph as it is, and each table as the text of its cells."""
        return [block if isinstance(block, str) else block.cells() for block in self._blocks]

    def to_latex(self) -> str:
        """Return paragraphs and tables for a LaTeX document. They need no package."""
        from .markup import as_latex

        return as_latex(self._parts())

    def to_markdown(self) -> str:
        """Return paragraphs and pipe tables, as GitHub, Jupyter and pandoc read them."""
        from .markup import as_markdown

        return as_markdown(self._parts())

    def _repr_html_(self) -> str:
        from .markup import as_html

        return as_html(self._parts())


def number(value: object, digits: int = 6) -> str:
    """Return a float with so many significant digits, and any other value as plain text."""
    # Adding 0 turns -0 into 0.
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else str(value)


def percent(level: float) -> str:
    """Return a confidence level such as 0.95 as "95%"."""
    return f"{100 * level:.10g}%"


def is_printable(factor: float) -> bool:
    """Return whether e^intercept has kept its digits, which underflow or overflow would lose."""
    return sys.float_info.min <= factor < math.inf


def digits_for(value: float, error: float, least: int = 6) -> int:
    """Return enough significant digits for an estimate to show two of its standard error's."""
    if error == 0:
        return max(least, _DIGITS_OF_AN_EXACT_FIT)
    if not 0 < error < abs(value) < math.inf:
        return least
    orders = math.floor(math.log10(abs(value))) - math.floor(math.log10(error))
    return max(least, min(orders + 2, sys.float_info.dig))


def offset_digits(size: float, spread: float) -> int:
    """Return how many leading digits are shared by values of this size and this spread.

    An equation must be printed with so many more digits if it is to give the right y.
    """
    return int(min(11, math.log10(size / spread))) if size > spread > 0 else 0


def estimate(value: float, error: float, least: int = 6) -> str:
    """Return an estimate as text, with the digits that its standard error calls for."""
    return number(value, digits_for(value, error, least))


def format_array_ends(values: Floats, errors: Floats) -> str:
    """Return the ends of an array on one line. `errors` are the standard errors of those ends."""
    least = np.fmin.reduce(errors[errors > 0], axis=None, initial=1)
    decimals = min(max(6, 1 - math.floor(math.log10(least))), sys.float_info.dig)
    return " ".join(np.array2string(values, precision=decimals, threshold=6, edgeitems=2).split())


def equation(response: str, intercept: str | None, terms: Sequence[tuple[str, str]]) -> str:
    """Return text such as "y = 3 - 2·x". A term is its coefficient, and its operator and name."""
    if intercept is not None:
        terms = [(intercept, ""), *terms]
    text = f"{response} = {''.join(terms[0])}"
    for coefficient, term in terms[1:]:
        if coefficient.startswith("-"):
            text += f" - {coefficient[1:]}{term}"
        else:
            text += f" + {coefficient}{term}"
    return text


def coefficient_table(rows: Sequence[CoefficientRow], level: float) -> TextTable:
    """Return a summary's table of coefficients, whose intervals are at this confidence level."""
    ends = [f"{percent(level)} {end}" for end in ("low", "high")]
    body = []
    for name, value, error, t, p, *interval in rows:
        bounds = [estimate(bound, error) for bound in interval]
        body.append([name, estimate(value, error), error, number(t, 4), number(p, 3), *bounds])
    return TextTable(["", "estimate", "std error", "t", "p", *ends], body)


def quality(fit: Numbers, is_within: bool = False) -> str:
    """Return the line of a summary that gives n, R² and the residuals' standard deviation."""
    effective = f" ({number(fit.n_effective)} effective)" if "n_effective" in vars(fit) else ""
    within = "within " if is_within else ""
    return (
        f"n = {fit.n:,}{effective}   {within}R² = {number(fit.r_squared)}   "
        f"adjusted R² = {number(fit.adj_r_squared)}   residual std = {number(fit.residual_std)}"
    )


def chi_squared(fit: Numbers) -> str:
    """Return a new line with χ² and its p-value if y's errors are known, and otherwise ""."""
    if "chi_squared" not in vars(fit):
        return ""
    return f"\nχ² = {number(fit.chi_squared)}   p = {number(fit.chi_squared_p_value, 3)}"


def method_notes(weighted: bool, has_intercept: bool, decays: bool) -> list[str]:
    """Return a line for each way in which a fit departs from ordinary least squares."""
    notes = []
    if weighted:
        notes.append("Weighted least squares")
    if decays:
        notes.append("Older rows count for less; errors use the effective number of rows")
    if not has_intercept:
        notes.append("Through the origin; R² is uncentred")
    return notes


def errors_note(cov: str, label: str, counts: int | NDArray[Any] | None, status: Status) -> str:
    """Return the line of a summary that says what kind of standard errors it shows.

    `counts` are each fit's number of lags or of clusters, and `label` names the clusters' column.
    """
    ends = np.unique(counts)[[0, -1]] if counts is not None and np.size(counts) else [0]
    count = " to ".join(f"{end:,}" for end in dict.fromkeys(ends))
    plural = "" if count == "1" else "s"
    by = f" by {label}" if label else ""
    kinds = {
        "classical": "classical, for independent noise of one variance",
        "sigma": "from the known errors of y",
        "HAC": f"HAC (Newey and West), {count} lag{plural}",
        "cluster": f"clustered{by}, {count} cluster{plural}",
    }
    note = "Standard errors: " + kinds.get(cov, f"{cov}, for independent noise of any variance")
    return f"{note}; NaN for {status.name}" if status else note


def describe_failure(status: Status, n: int) -> str:
    """Return what a summary says of a fit that failed."""
    text = f"{status.name}, with {n:,} usable rows"
    if status == Status.DIGITS_LOST:
        text += ". Vast values of y, such as fill values, swamp the others; replace them with NaN"
    return text


def overview(
    subject: str,
    notes: Sequence[str],
    errors: str,
    statuses: NDArray[Any],
    layout: Layout,
    row_at: Callable[[tuple[int, ...]], Iterable[tuple[str, object]]],
) -> Report:
    """Return the summary of many fits: a count of each status, and the first and last few fits.

    `row_at` gives the heading and the value of each column, for the fit at an index.
    """
    counts, size = np.bincount(statuses.ravel()), statuses.size
    listed = ", ".join(f"{count:,} {Status(k).name}" for k, count in enumerate(counts) if count)
    heading = f"{size:,} fits of {subject}: {listed}"
    shown: Sequence[int] = range(size)
    if size > 2 * _FITS_AT_EACH_END:
        shown = [*shown[:_FITS_AT_EACH_END], *shown[-_FITS_AT_EACH_END:]]
    header: Sequence[str] = []
    rows: list[Sequence[object]] = []
    for flat in shown:
        index = tuple(int(k) for k in np.unravel_index(flat, statuses.shape))
        header, values = zip(*row_at(index), strict=True)
        rows.append([layout.name_at(index), *values, Status(statuses[index]).name])
    if len(shown) < size:
        rows.insert(_FITS_AT_EACH_END, ["…"] * len(rows[0]))
    return Report.of("\n".join([heading, *notes]), TextTable(["", *header, "status"], rows), errors)


def line_offset_digits(fit: Numbers) -> int:
    """Return how many digits of a line's intercept are taken up by the offset of y."""
    spread = (fit.syy / fit.weight) ** 0.5 if fit.weight else 0
    return offset_digits(max(abs(fit.intercept), abs(fit.y_mean)), spread)


def line_equation(fit: Numbers) -> str:
    """Return a line's equation, with enough digits to reproduce its fitted values."""
    context, least = fit.context, 6 + max(line_offset_digits(fit) - 1, 0)
    intercept = estimate(fit.intercept, fit.intercept_stderr, least) if fit.has_intercept else None
    slope = estimate(fit.slope, fit.slope_stderr, least)
    return equation(context.y.label, intercept, [(slope, f"·{context.x.label}")])


def summary_blocks(
    fit: Numbers, rows: Sequence[CoefficientRow], level: float, errors: str
) -> list[str | TextTable]:
    """Return the paragraphs and the table of a line's summary. `errors` is its `errors_note`."""
    if fit.status:
        return [f"No line: {describe_failure(fit.status, fit.n)}"]
    methods = method_notes(fit.context.weighted, fit.has_intercept, fit.decays)
    return [
        "\n".join([line_equation(fit), *fit.context.unit_notes(), *methods]),
        coefficient_table(rows, level),
        f"{quality(fit)}   r = {number(fit.r)}{chi_squared(fit)}",
        errors,
    ]
