"""Builds the table of several models side by side, as papers show them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .report import CoefficientRow, Report, TextTable, digits_for

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_STATISTICS = {
    "r_squared": "R²",
    "within_r_squared": "within R²",
    "adj_r_squared": "adjusted R²",
    "adj_within_r_squared": "adjusted within R²",
    "residual_std": "residual std",
    "aic": "AIC",
}


class ComparedFit(NamedTuple):
    """What the column of one fit shows."""

    title: str
    y: str
    n: int
    is_weighted: bool
    rows: Sequence[CoefficientRow]  # The intercept's name is None: a predictor may be "intercept".
    statistics: Mapping[str, float]  # some of `_STATISTICS`
    notes: Sequence[str]


def comparison(fits: Sequence[ComparedFit], digits: int, stars: bool) -> Report:
    """Return a table with a column for each fit, and each estimate above its standard error."""
    rows = [
        ["y", *(fit.y for fit in fits)],
        *_coefficient_rows(fits, digits, stars),
        ["n", *(f"{fit.n:,}" for fit in fits)],
        *_statistic_rows(fits, digits),
    ]
    key = "Each estimate is above its standard error"
    if stars:
        key += "".join(f"   {mark} p < {level}" for level, mark in reversed(_STARS.items()))
    table = TextTable(["", *(fit.title for fit in fits)], rows)
    return Report.of(table, "\n".join([*_notes(fits), key]))


def _coefficient_rows(fits: Sequence[ComparedFit], digits: int, stars: bool) -> Iterator[list[str]]:
    """Yield a row of estimates and a row of errors for each coefficient, the intercept last."""

    def cells(row: CoefficientRow) -> tuple[str, str]:
        _, estimate, error, _, p, *_ = row
        mark = next((mark for level, mark in _STARS.items() if stars and p < level), "")
        needed = max(digits, digits_for(estimate, error, 1) - 1) if error else digits
        return _format_cell(estimate, needed) + mark, f"({_format_cell(error, digits)})"

    columns = [{row[0]: cells(row) for row in fit.rows} for fit in fits]
    names = dict.fromkeys(name for column in columns for name in column)
    for name in sorted(names, key=lambda name: name is None):
        estimates, errors = zip(*(column.get(name, ("", "")) for column in columns), strict=True)
        yield [name or "intercept", *estimates]
        yield ["", *errors]


def _statistic_rows(fits: Sequence[ComparedFit], digits: int) -> Iterator[list[str]]:
    """Yield a row for each statistic that some fit has. AIC needs unweighted fits of one y."""
    has_aic = len({(fit.y, fit.n) for fit in fits}) == 1 and not any(f.is_weighted for f in fits)
    for field, title in _STATISTICS.items():
        values = [fit.statistics.get(field) for fit in fits]
        if any(value is not None for value in values) and (has_aic or field != "aic"):
            yield [
                title,
                *("" if value is None else _format_cell(value, digits) for value in values),
            ]


def _notes(fits: Sequence[ComparedFit]) -> Iterator[str]:
    """Yield each note once, after the titles of the fits that have it unless they all do."""
    titles_by_note: dict[str, list[str]] = {}
    for fit in fits:
        for note in fit.notes:
            titles_by_note.setdefault(note, []).append(fit.title)
    for note, titles in titles_by_note.items():
        yield note if len(titles) == len(fits) else f"{', '.join(titles)}: {note}"


def _format_cell(value: float, digits: int) -> str:
    """Return a number with its trailing zeros. Up to three more whole digits need no exponent."""
    if not value:
        return "0"
    if 10**digits <= abs(value) + 0.5 < 10 ** (digits + 3):
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".")
