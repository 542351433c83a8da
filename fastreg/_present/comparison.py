"""Builds the table of several models side by side, as papers show them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .report import CoefficientRow, TextTable, digits_for

# These are the rows that each statistic may have, by their keys in `ComparedFit.statistics`.
STATISTICS = {
    "n": {"n": "n"},
    "r_squared": {"r_squared": "R²", "within_r_squared": "within R²"},
    "adj_r_squared": {"adj_r_squared": "adjusted R²", "adj_within_r_squared": "adjusted within R²"},
    "residual_std": {"residual_std": "residual std"},
    "aic": {"aic": "AIC"},
}
_MOST_OMITTED_NAMES = 6

# This is a coefficient's name. The intercept's is None, since a predictor may be "intercept".
Name = str | None


class ComparedFit(NamedTuple):
    """What the column of one fit shows."""

    title: str
    y: str
    coefficients: Mapping[Name, CoefficientRow]
    # This maps each key that has fixed effects to its coefficients, which are none if it was
    # absorbed. A categorical predictor counts as such a key.
    fixed_effects: Mapping[str, Sequence[str]]
    cluster_names: Sequence[str]  # empty if the keys of the clusters had no names
    cluster_count: int | None
    statistics: Mapping[str, float]  # some of those in `STATISTICS`
    notes: Sequence[str]


class Labels:
    """The caller's text for variables and headings. It records whether any of it was used."""

    def __init__(self, texts: Mapping[str, str], variables: set[str]) -> None:
        self._texts, self._variables = texts, variables
        self.any_used = False

    def of_variable(self, name: str) -> str:
        """Return the label of a variable. A level such as "shop[b]" can take that of "shop"."""
        stem, bracket, level = name.partition("[")
        if name in self._texts:
            label = self._texts[name]
        elif bracket and stem in self._texts:
            label = f"{self._texts[stem]}[{level}"
        else:
            return name
        self.any_used = True
        return label

    def of_heading(self, heading: str) -> str:
        """Return the label of a row such as "n", unless that is also the name of a variable."""
        return heading if heading in self._variables else self.of_variable(heading)

    def of_coefficient(self, name: Name) -> str:
        """Return the label of a predictor's coefficient, or of the intercept."""
        return self.of_heading("intercept") if name is None else self.of_variable(name)


def comparison_blocks(
    fits: Sequence[ComparedFit],
    shown: Sequence[Name],
    labels: Labels,
    digits: int,
    stars: Sequence[float],
    statistics: Sequence[str],
) -> tuple[TextTable, str]:
    """Return a table with a column for each fit, and its notes.

    `shown` are the coefficients to list, and `statistics` are keys of `STATISTICS`. A p-value gets
    a star for each of `stars` that it is below, and those descend.
    """
    listed = set(shown)
    unlisted_keys = dict.fromkeys(
        key for fit in fits for key, names in fit.fixed_effects.items() if listed.isdisjoint(names)
    )
    sections = [
        [[labels.of_heading("y"), *(labels.of_variable(fit.y) for fit in fits)]],
        [row for name in shown for row in _coefficient_rows(fits, name, labels, digits, stars)],
        list(_design_rows(fits, unlisted_keys, labels)),
        [row for name in statistics for row in _statistic_rows(fits, name, labels, digits)],
    ]
    rows: list[list[str]] = []
    rules = []
    for section in filter(None, sections):
        rules.append(len(rows))
        rows += section
    # The row that names each y belongs with the titles, so no rule comes between them.
    table = TextTable(["", *(fit.title for fit in fits)], rows, rules[1:], is_centred=True)
    key = "Standard errors are in parentheses" + "".join(
        f"   {'*' * count} p < {level:g}" for count, level in enumerate(stars, 1)
    )
    effects = (fit.fixed_effects.get(key, ()) for fit in fits for key in unlisted_keys)
    omissions = _omission_note(fits, listed.union(*effects), labels)
    return table, "\n".join([*_notes(fits), *omissions, key])


def _coefficient_rows(
    fits: Sequence[ComparedFit], name: Name, labels: Labels, digits: int, stars: Sequence[float]
) -> list[list[str]]:
    """Return the row of one coefficient's estimates, and the row of their standard errors."""

    def cells(row: CoefficientRow | None) -> tuple[str, str]:
        if row is None:
            return "", ""
        _, estimate, error, _, p, *_ = row
        mark = "*" * sum(p < level for level in stars)
        needed = max(digits, digits_for(estimate, error, 1) - 1) if error else digits
        return _format_cell(estimate, needed) + mark, f"({_format_cell(error, digits)})"

    estimates, errors = zip(*(cells(fit.coefficients.get(name)) for fit in fits), strict=True)
    return [[labels.of_coefficient(name), *estimates], ["", *errors]]


def _design_rows(
    fits: Sequence[ComparedFit], keys: Iterable[str], labels: Labels
) -> Iterator[list[str]]:
    """Yield the rows that say which of these keys' fixed effects, and which clusters, a fit has."""
    for key in keys:
        cells = ("yes" if key in fit.fixed_effects else "no" for fit in fits)
        yield [f"{labels.of_variable(key)} {labels.of_heading('fixed effects')}", *cells]
    if any(fit.cluster_names for fit in fits):
        cells = (" and ".join(map(labels.of_variable, fit.cluster_names)) for fit in fits)
        yield [labels.of_heading("clustered by"), *cells]
    if any(fit.cluster_count is not None for fit in fits):
        cells = ("" if fit.cluster_count is None else f"{fit.cluster_count:,}" for fit in fits)
        yield [labels.of_heading("clusters"), *cells]


def _statistic_rows(
    fits: Sequence[ComparedFit], name: str, labels: Labels, digits: int
) -> Iterator[list[str]]:
    """Yield a row for each form of a statistic that some fit has."""

    def cell(value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:,}" if name == "n" else _format_cell(value, digits)

    for field, heading in STATISTICS[name].items():
        if any(cells := [cell(fit.statistics.get(field)) for fit in fits]):
            yield [labels.of_heading(heading), *cells]


def _notes(fits: Sequence[ComparedFit]) -> Iterator[str]:
    """Yield each note once, after the titles of the fits that have it unless they all do."""
    titles_by_note: dict[str, list[str]] = {}
    for fit in fits:
        for note in fit.notes:
            titles_by_note.setdefault(note, []).append(fit.title)
    for note, titles in titles_by_note.items():
        yield note if len(titles) == len(fits) else f"{', '.join(titles)}: {note}"


def _omission_note(fits: Sequence[ComparedFit], listed: set[Name], labels: Labels) -> Iterator[str]:
    """Yield a note that names the coefficients which no row accounts for, if there are any."""
    omitted = dict.fromkeys(name for fit in fits for name in fit.coefficients if name not in listed)
    if omitted:
        names = [*map(labels.of_coefficient, omitted)]
        rest = len(names) - _MOST_OMITTED_NAMES
        text = ", ".join(names[:_MOST_OMITTED_NAMES])
        yield f"Not shown: {text} and {rest:,} more" if rest > 0 else f"Not shown: {text}"


def _format_cell(value: float, digits: int) -> str:
    """Return a number with its trailing zeros. Up to three more whole digits need no exponent."""
    if not value:
        return "0"
    if 10**digits <= abs(value) + 0.5 < 10 ** (digits + 3):
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".")
