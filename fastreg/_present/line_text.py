"""A fitted line in words: its equation and summary.

Its numbers are its fields, its total `weight`, its `context` and whether it `decays`.
"""

from collections.abc import Sequence
from typing import Any

from .report import (
    Numbers,
    chi_squared,
    coefficient_table,
    digits_lost,
    equation,
    estimate,
    method_notes,
    number,
    quality,
    why_no_fit,
)


def line_equation(fit: Numbers) -> str:
    context, least = fit.context, 6 + max(lost_digits(fit) - 1, 0)
    intercept = estimate(fit.intercept, fit.intercept_stderr, least) if fit.has_intercept else None
    slope = estimate(fit.slope, fit.slope_stderr, least)
    return equation(context.y.label, intercept, [(slope, f"·{context.x.label}")])


def lost_digits(fit: Numbers) -> int:
    spread = (fit.syy / fit.weight) ** 0.5 if fit.weight else 0
    return digits_lost(max(abs(fit.intercept), abs(fit.y_mean)), spread)


def summary_blocks(fit: Numbers, rows: Sequence[Any], level: float, errors: str) -> list[Any]:
    if fit.status:
        return [f"No line: {why_no_fit(fit.status, fit.n)}"]
    notes = fit.context.unit_notes() + method_notes(
        fit.context.weighted, fit.has_intercept, fit.decays
    )
    return [
        "\n".join([line_equation(fit), *notes]),
        coefficient_table(rows, level),
        f"{quality(fit)}   r = {number(fit.r)}{chi_squared(fit)}",
        errors,
    ]
