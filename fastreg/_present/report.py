"""Formats numbers and the pieces of a summary, and joins them into a `Report`."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.errors import Status
from .._base.options import as_flag
from .._model.layout import Layout
from .._model.variables import Floats

# A single line's fields by name, with its total `weight`, its `terms` and whether it `decays`.
LineNumbers = SimpleNamespace
# A coefficient's name, estimate, standard error, t and p, and the two ends of its interval.
CoefficientRow = Sequence[Any]

_DIGITS_OF_AN_EXACT_FIT = 12  # More could show the rounding of its data.
_MOST_DROPPED_SHOWN = 20
_FITS_AT_EACH_END = 5  # An overview of many fits lists so many of the first, and of the last.


class TextTable(NamedTuple):
    """A table whose first column holds names, and whose other columns hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    # Only LaTeX uses these: the rows that have a rule above them, and the columns' alignment.
    rules: Sequence[int] = (0,)
    is_centred: bool = False

    def cells(self) -> list[list[str]]:
        """Return the header and the rows as text."""
        return [[format_number(cell) for cell in row] for row in (self.header, *self.rows)]

    def as_text(self) -> str:
        """Return the table in aligned columns, for a terminal."""
        cells = self.cells()
        name_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        return "\n".join(
            "  ".join([name.ljust(name_width), *map(str.rjust, values, widths)]).rstrip()
            for name, *values in cells
        )


class Report(str):
    """A string that shows itself unquoted, and as HTML in notebooks.

    Names in it are escaped, so that HTML, LaTeX and Markdown never read them as markup.
    """

    __module__ = "fastreg"
    _blocks: tuple[str | TextTable, ...]

    @classmethod
    def of(cls, *blocks: str | TextTable) -> Self:
        """Return the report that consists of these paragraphs and tables."""
        report = cls("\n\n".join(b if isinstance(b, str) else b.as_text() for b in blocks))
        report._blocks = blocks
        return report

    def __getstate__(self) -> dict[str, Any]:
        """Save each table as a plain tuple, so that a pickle holds no private name."""
        return {"_blocks": [b if isinstance(b, str) else tuple(b) for b in self._blocks]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._blocks = tuple(b if isinstance(b, str) else TextTable(*b) for b in state["_blocks"])

    def __repr__(self) -> str:
        return str(self)

    def to_latex(self, *, booktabs: bool = False) -> str:
        """Return the paragraphs and tables as LaTeX, to be included in a document.

        By default they need no package. With `booktabs=True` the tables use the rules of the
        booktabs package, as most journals ask.
        """
        from .markup import as_latex

        return as_latex(self._blocks, as_flag("booktabs", booktabs))

    def to_markdown(self) -> str:
        """Return paragraphs and pipe tables, as GitHub, Jupyter and pandoc read them."""
        from .markup import as_markdown

        return as_markdown(self._blocks)

    def _repr_html_(self) -> str:
        from .markup import as_html

        return as_html(self._blocks)


def format_number(value: object, digits: int = 6) -> str:
    """Return a float with so many significant digits, and any other value as plain text."""
    # Adding 0 turns -0 into 0.
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else str(value)


def format_percent(level: float) -> str:
    """Return a confidence level such as 0.95 as "95%"."""
    return f"{100 * level:.10g}%"


def format_date(date: Any, has_zone: bool | None) -> str:
    """Return a NumPy or cftime date as ISO text, less any time of day or seconds that are 0."""
    iso = np.datetime_as_string(date) if isinstance(date, np.datetime64) else date.isoformat()
    text = re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", str(iso))
    text = re.sub(r"(T00:00)?:00$", "", text).replace("T", " ")
    return f"{text} UTC" if has_zone else text


def is_normal_float(value: float) -> bool:
    """Return whether a positive number kept its digits, without underflow or overflow."""
    return sys.float_info.min <= value < math.inf


def digits_for(value: float, error: float, least: int = 6) -> int:
    """Return how many significant digits of an estimate reach the second digit of its error."""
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


def format_estimate(value: float, error: float, least: int = 6) -> str:
    """Return an estimate as text, with the digits that its standard error calls for."""
    return format_number(value, digits_for(value, error, least))


def format_array_ends(values: Floats, errors: Floats) -> str:
    """Return an array's first and last values on one line. `errors` are those values' errors."""
    least = np.fmin.reduce(errors[errors > 0], axis=None, initial=1)
    decimals = min(max(6, 1 - math.floor(math.log10(least))), sys.float_info.dig)
    return " ".join(np.array2string(values, precision=decimals, threshold=6, edgeitems=2).split())


def format_equation(response: str, intercept: str | None, terms: Sequence[tuple[str, str]]) -> str:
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


def coefficient_table(
    rows: Sequence[CoefficientRow], level: float, statistic: str = "t"
) -> TextTable:
    """Return a summary's table of coefficients, whose intervals are at this confidence level."""
    ends = [f"{format_percent(level)} {end}" for end in ("low", "high")]
    body = []
    for name, value, error, t, p, *interval in rows:
        bounds = [format_estimate(bound, error) for bound in interval]
        body.append(
            [
                name,
                format_estimate(value, error),
                error,
                format_number(t, 4),
                format_number(p, 3),
                *bounds,
            ]
        )
    return TextTable(["", "estimate", "std error", statistic, "p", *ends], body)


def goodness_of_fit(fields: Mapping[str, float], association: str, is_within: bool) -> str:
    """Return the paragraph of a summary that gives n, R², the scatter and any χ².

    `fields` are a single fit's, by name. `association` is the text of r or of the F test.
    """
    shown = {name: format_number(value) for name, value in fields.items()}
    effective = f" ({shown['n_effective']} effective)" if "n_effective" in fields else ""
    within = "within " if is_within else ""
    text = (
        f"n = {fields['n']:,}{effective}   {within}R² = {shown['r_squared']}   "
        f"adjusted R² = {shown['adj_r_squared']}   residual std = {shown['residual_std']}"
        f"{association}"
    )
    if "autocorrelation" in fields:
        text += f"\nlag-1 autocorrelation = {format_number(fields['autocorrelation'], 3)}"
    if "chi_squared" in fields:
        p_value = format_number(fields["chi_squared_p_value"], 3)
        text += f"\nχ² = {shown['chi_squared']}   p = {p_value}"
    return text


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


def _in_words(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def fixed_effects_note(levels: Mapping[str, int | None], singletons: int, keys: int) -> str:
    """Return the line of a summary about fixed effects.

    `levels` has the number of levels of each key by name, or None for many fits.
    """
    named = [name if count is None else f"{name} ({count:,})" for name, count in levels.items()]
    note = f"Fixed effects for {_in_words(named)}, whose mean is the intercept"
    if not singletons:
        return note
    if keys == 1:
        return f"{note}; {singletons:,} with a single row left out"
    return f"{note}; {singletons:,} singleton row{'s' * (singletons > 1)} left out"


def dropped_note(names: Sequence[str], fits: int | None, lacks_reference: bool) -> str:
    """Return the line of a summary about the columns that one fit, or so many, do not estimate."""
    if len(names) > _MOST_DROPPED_SHOWN:
        names = [*names[:_MOST_DROPPED_SHOWN], f"{len(names) - _MOST_DROPPED_SHOWN:,} more"]
    where = "" if fits is None else f" in {fits:,} fit{'s' * (fits > 1)}"
    cause = "Dropped as collinear or absent"
    cause = "Not estimated, as the reference level is absent" if lacks_reference else cause
    return f"{cause}{where}: {_in_words(names)}"


def describe_errors(cov: str, label: str, counts: int | NDArray[Any] | None = None) -> str:
    """Return words for a kind of standard error, such as "clustered by firm, 40 clusters".

    `label` names the clusters' column, if it has a name, or HAC's times. `counts` are each fit's
    number of lags or of clusters, if those are to be shown.
    """
    kinds = {
        "classical": "classical, for independent noise of one variance",
        "sigma": "from the known errors of y",
        "HAC": f"HAC (Driscoll and Kraay) over the times in {label}"
        if label
        else "HAC (Newey and West)",
        "AR1": "AR1, from the effective number of rows",
        "cluster": f"clustered by {label}" if label else "clustered",
    }
    text = kinds.get(cov, f"{cov}, for independent noise of any variance")
    if counts is None:
        return text
    ends = np.unique(counts)[[0, -1]] if np.size(counts) else [0]
    count = " to ".join(f"{end:,}" for end in dict.fromkeys(ends))
    return f"{text}, {count} {'lag' if cov == 'HAC' else 'cluster'}{'' if count == '1' else 's'}"


def errors_note(cov: str, label: str, counts: int | NDArray[Any] | None, status: Status) -> str:
    """Return the line of a summary that says what kind of standard errors it shows."""
    note = f"Standard errors: {describe_errors(cov, label, counts)}"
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


def line_offset_digits(fit: LineNumbers) -> int:
    """Return how many digits of a line's intercept are taken up by the offset of y."""
    spread = (fit.syy / fit.weight) ** 0.5 if fit.weight else 0
    return offset_digits(max(abs(fit.intercept), abs(fit.y_mean)), spread)


def line_equation(fit: LineNumbers) -> str:
    """Return a line's equation, with enough digits to reproduce its fitted values."""
    terms, least = fit.terms, 6 + max(line_offset_digits(fit) - 1, 0)
    intercept = (
        format_estimate(fit.intercept, fit.intercept_stderr, least) if fit.has_intercept else None
    )
    slope = format_estimate(fit.slope, fit.slope_stderr, least)
    return format_equation(terms.y.label, intercept, [(slope, f"·{terms.x.label}")])
