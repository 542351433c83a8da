"""Models side by side, as papers show them."""

from collections.abc import Sequence
from typing import Any

from .report import Numbers, Report, TextTable, digits_for, number

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_FIGURES = {
    "r_squared": "R²",
    "within_r_squared": "within R²",
    "adj_r_squared": "adjusted R²",
    "adj_within_r_squared": "adjusted within R²",
    "residual_std": "residual std",
    "aic": "AIC",
}


def comparison(fits: Sequence[Numbers], digits: int, stars: bool) -> Report:
    """Each has a `title`, `y`, `n`, `notes`, some of the figures, and `rows` of coefficients.

    The intercept's name is None, since a predictor may be called so.
    """
    has_aic = len({(fit.y, fit.n) for fit in fits}) == 1 and not any(f.is_weighted for f in fits)

    def cells(row: Any) -> tuple[str, str]:
        _, estimate, error, _, p, *_ = row
        mark = next((mark for level, mark in _STARS.items() if stars and p < level), "")
        own = max(digits, digits_for(estimate, error, 1) - 1) if error else digits
        return _figure(estimate, own) + mark, f"({_figure(error, digits)})"

    own = [{row[0]: cells(row) for row in fit.rows} for fit in fits]
    names = sorted(
        dict.fromkeys(name for each in own for name in each), key=lambda name: name is None
    )
    rows: list[list[Any]] = [["y", *(fit.y for fit in fits)]]
    for name in names:
        estimates, errors = zip(*(each.get(name, ("", "")) for each in own), strict=True)
        rows += [[name or "intercept", *estimates], ["", *errors]]
    rows.append(["n", *(f"{fit.n:,}" for fit in fits)])
    for field, title in _FIGURES.items():
        values = [vars(fit).get(field) for fit in fits]
        if any(value is not None for value in values) and (has_aic or field != "aic"):
            rows.append([title, *("" if v is None else _figure(v, digits) for v in values)])
    notes: dict[str, list[str]] = {}
    for fit in fits:
        for note in fit.notes:
            notes.setdefault(note, []).append(fit.title)
    lines = [
        note if len(titles) == len(fits) else f"{', '.join(titles)}: {note}"
        for note, titles in notes.items()
    ]
    key = "".join(f"   {mark} p < {level}" for level, mark in reversed(_STARS.items()))
    lines.append("Each estimate is above its standard error" + key * stars)
    return Report.of(TextTable(["", *(fit.title for fit in fits)], rows), "\n".join(lines))


def _figure(value: float, digits: int) -> str:
    """With trailing zeros, and no exponent for a few whole digits more."""
    if 10**digits <= abs(value) + 0.5 < 10 ** (digits + 3):
        return f"{value:.0f}"
    return f"{value + 0.0:#.{digits}g}".replace(".e", "e").removesuffix(".") if value else number(0)
