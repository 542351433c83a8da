"""A fitted line in words: its equation, summary and workings.

Its numbers are its fields, its total `weight`, its `context` and whether it `decays`.
"""

from collections.abc import Sequence
from typing import Any

from .report import (
    Numbers,
    Report,
    chi_squared,
    coefficient_table,
    digits_lost,
    equation,
    method_notes,
    number,
    quality,
)


def line_equation(fit: Numbers) -> str:
    context = fit.context
    intercept = fit.intercept if fit.has_intercept else None
    terms = [(fit.slope, f"·{context.x.label}")]
    return equation(context.y.label, intercept, terms, 6 + max(_digits_lost(fit) - 1, 0))


def _digits_lost(fit: Numbers) -> int:
    spread = (fit.syy / fit.weight) ** 0.5 if fit.weight else 0
    return digits_lost(max(abs(fit.intercept), abs(fit.y_mean)), spread)


def summary_blocks(fit: Numbers, rows: Sequence[Any], level: float, errors: str) -> list[Any]:
    if fit.status:
        return [f"No line: {fit.status.name}, with {fit.n:,} usable rows"]
    notes = fit.context.unit_notes() + method_notes(
        fit.context.weighted, fit.has_intercept, fit.decays
    )
    return [
        "\n".join([line_equation(fit), *notes]),
        coefficient_table(rows, level),
        f"{quality(fit)}   r = {number(fit.r)}{chi_squared(fit)}",
        errors,
    ]


def workings(fit: Numbers) -> Report:
    # Enough that a reader who repeats a step gets its result.
    digits = min(10 + _digits_lost(fit), 16)

    def figure(value: float) -> str:
        return number(float(value), digits)

    def operand(value: float) -> str:
        return f"({figure(value)})" if value < 0 else figure(value)

    context, weight, is_weighted = fit.context, fit.weight, fit.context.weighted or fit.decays
    w, count = ("w", "Σw") if is_weighted else ("", "n")
    x, y = weight * fit.x_mean, weight * fit.y_mean
    totals = {"x": x, "y": y}
    centred = {"xx": fit.sxx, "xy": fit.sxy, "yy": fit.syy}
    shifts = {"xx": x * fit.x_mean, "xy": x * fit.y_mean, "yy": y * fit.y_mean}
    raw = {pair: centred[pair] + (shifts[pair] if fit.has_intercept else 0) for pair in centred}
    names = {"xx": f"Σ{w}x²", "xy": f"Σ{w}xy", "yy": f"Σ{w}y²"}

    sums = [f"n = {fit.n}"] + [f"Σw = {figure(weight)}"] * is_weighted
    sums += [f"Σ{w}{v} = {figure(total)}" for v, total in totals.items()]
    sums += [f"{names[pair]} = {figure(total)}" for pair, total in raw.items()]
    steps = {"Sums": ["   ".join(sums)]}
    if fit.has_intercept:
        steps["Means"] = [
            f"{bar} = Σ{w}{v} / {count} = {figure(totals[v])} / {figure(weight)} = {figure(mean)}"
            for bar, v, mean in (("x̄", "x", fit.x_mean), ("ȳ", "y", fit.y_mean))
        ]
        steps["Sums about the means"] = [
            f"S{pair} = {names[pair]} - Σ{w}{pair[0]}·Σ{w}{pair[1]} / {count}"
            f" = {figure(raw[pair])}"
            f" - {operand(totals[pair[0]])}·{operand(totals[pair[1]])} / {figure(weight)}"
            f" = {figure(value)}"
            for pair, value in centred.items()
        ]
        if max(digits_lost(raw[pair], centred[pair]) for pair in ("xx", "yy")) > 3:
            # The short cut would cancel all the digits that can be shown.
            deviation = {"x": "(x - x̄)", "y": "(y - ȳ)"}
            steps["Sums about the means"] = [
                f"S{pair} = Σ{w}{deviation[pair[0]]}{deviation[pair[1]]} = {figure(value)}"
                for pair, value in centred.items()
            ]
    else:
        steps["Sums about the origin"] = [
            f"S{pair} = {names[pair]} = {figure(value)}" for pair, value in centred.items()
        ]
    sxx, sxy, syy = map(figure, centred.values())
    steps["Slope"] = [f"b = Sxy / Sxx = {sxy} / {sxx} = {figure(fit.slope)}"]
    steps["Intercept"] = [
        f"a = ȳ - b·x̄ = {figure(fit.y_mean)} - {operand(fit.slope)}·{operand(fit.x_mean)}"
        f" = {figure(fit.intercept)}"
        if fit.has_intercept
        else "a = 0, since the line passes through the origin"
    ]
    steps["Correlation"] = [f"r = Sxy / √(Sxx·Syy) = {sxy} / √({sxx}·{syy}) = {figure(fit.r)}"]
    steps["Line"] = [line_equation(fit), *context.unit_notes()]
    return Report.of(
        *(
            "\n   ".join([f"{k}. {title}", *lines])
            for k, (title, lines) in enumerate(steps.items(), 1)
        )
    )
