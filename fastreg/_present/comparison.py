"""Models side by side, as papers show them."""

from collections.abc import Mapping
from typing import Any

from .report import Numbers, Report, TextTable, number

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_FIGURES = {
    "r_squared": "R²",
    "within_r_squared": "within R²",
    "adj_r_squared": "adjusted R²",
    "adj_within_r_squared": "adjusted within R²",
    "residual_std": "residual std",
    "aic": "AIC",
}


def comparison(fits: Mapping[str, Numbers], digits: int, stars: bool) -> Report:
    """Each has `y`, `n`, `notes`, some of the figures and its `rows` of coefficients."""

    def cells(row: Any) -> tuple[str, str]:
        _, estimate, error, _, p, *_ = row
        mark = next((mark for level, mark in _STARS.items() if stars and p < level), "")
        return _figure(estimate, digits) + mark, f"({_figure(error, digits)})"

    own = [{row[0]: cells(row) for row in fit.rows} for fit in fits.values()]
    names = sorted(dict.fromkeys(name for each in own for name in each), key="intercept".__eq__)
    rows: list[list[Any]] = [["y", *(fit.y for fit in fits.values())]]
    for name in names:
        estimates, errors = zip(*(each.get(name, ("", "")) for each in own), strict=True)
        rows += [[name, *estimates], ["", *errors]]
    rows.append(["n", *(f"{fit.n:,}" for fit in fits.values())])
    for field, title in _FIGURES.items():
        values = [vars(fit).get(field) for fit in fits.values()]
        if any(value is not None for value in values):
            rows.append([title, *("" if v is None else _figure(v, digits) for v in values)])
    notes: dict[str, list[str]] = {}
    for title, fit in fits.items():
        for note in fit.notes:
            notes.setdefault(note, []).append(title)
    lines = [
        note if len(titles) == len(fits) else f"{', '.join(titles)}: {note}"
        for note, titles in notes.items()
    ]
    key = "".join(f"   {mark} p < {level}" for level, mark in reversed(_STARS.items()))
    lines.append("Standard errors are in brackets" + key * stars)
    return Report.of(TextTable(["", *fits], rows), "\n".join(lines))


def _figure(value: float, digits: int) -> str:
    """With trailing zeros, and no exponent for a few whole digits more."""
    if 10**digits <= abs(value) + 0.5 < 10 ** (digits + 3):
        return f"{value:.0f}"
    return f"{value + 0.0:#.{digits}g}".replace(".e", "e").removesuffix(".") if value else number(0)
