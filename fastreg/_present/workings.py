"""The textbook calculation of a line, from its rows to its standard errors.

Its numbers are those of `line_text`, with `df_residual` and `cov`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .line_text import line_equation, lost_digits
from .report import Numbers, Report, TextTable, digits_for, digits_lost, number

_MOST_ROWS = 50
_BARS = {"x": "x̄", "y": "ȳ"}

Figure = Callable[[float], str]


class _Letters(NamedTuple):
    """The symbols of the line `y = a + b·x` or, for x on y, of the line `x = c + d·y`."""

    x: str = "x"  # the predictor
    y: str = "y"  # the response
    a: str = "a"
    b: str = "b"

    @classmethod
    def of(cls, context: Any) -> "_Letters":
        """Return the letters that agree with the variables' own names, if those are x or y."""
        x, y = context.x.label, context.y.label
        is_swapped = (x == "y" or y == "x") if {x, y} & {"x", "y"} else context.is_swapped
        return cls("y", "x", "c", "d") if is_swapped else cls()


def workings(fit: Numbers, rows: Any, errors: str) -> Report:
    """Return the steps. `rows` are the predictor, the response and the weights, or None."""
    for mean, squares in (("x_mean", fit.sxx), ("y_mean", fit.syy), ("intercept", fit.syy)):
        if abs(getattr(fit, mean)) < 1e-15 * (squares / fit.weight) ** 0.5:
            setattr(fit, mean, 0.0)  # all that is left is the rounding of decimals such as 0.1
    # Enough that a reader who repeats a step gets its result, and that the slope reaches its error.
    digits = min(max(10 + lost_digits(fit), digits_for(fit.slope, fit.slope_stderr)), 16)

    def figure(value: float) -> str:
        return number(float(value), digits)

    def operand(value: float) -> str:
        return f"({figure(value)})" if value < 0 else figure(value)

    context, weight, is_weighted = fit.context, fit.weight, fit.context.weighted or fit.decays
    w, count = ("w", "Σw") if is_weighted else ("", "n")
    x, y, a, b = letters = _Letters.of(context)
    means = dict(sorted({x: fit.x_mean, y: fit.y_mean}.items()))
    totals = {v: weight * mean for v, mean in means.items()}
    centred = dict(sorted({2 * x: fit.sxx, "xy": fit.sxy, 2 * y: fit.syy}.items()))
    raw = {
        pair: value + fit.has_intercept * totals[pair[0]] * means[pair[1]]
        for pair, value in centred.items()
    }
    names = {"xx": f"Σ{w}x²", "xy": f"Σ{w}xy", "yy": f"Σ{w}y²"}

    sums = [f"n = {fit.n}"] + [f"Σw = {figure(weight)}"] * is_weighted
    sums += [f"Σ{w}{v} = {figure(total)}" for v, total in totals.items()]
    sums += [f"{names[pair]} = {figure(total)}" for pair, total in raw.items()]
    steps = {"Sums": ["   ".join(sums)]}
    if fit.has_intercept:
        steps["Means"] = [
            f"{_BARS[v]} = Σ{w}{v} / {count} = {figure(totals[v])} / {figure(weight)}"
            f" = {figure(mean)}"
            for v, mean in means.items()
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
            deviation = {v: f"({v} - {bar})" for v, bar in _BARS.items()}
            steps["Sums about the means"] = [
                f"S{pair} = Σ{w}{deviation[pair[0]]}{deviation[pair[1]]} = {figure(value)}"
                for pair, value in centred.items()
            ]
    else:
        steps["Sums about the origin"] = [
            f"S{pair} = {names[pair]} = {figure(value)}" for pair, value in centred.items()
        ]
    sxx, sxy, syy = map(figure, centred.values())
    steps["Slope"] = [f"{b} = Sxy / S{x}{x} = {sxy} / {figure(fit.sxx)} = {figure(fit.slope)}"]
    steps["Intercept"] = [
        f"{a} = {_BARS[y]} - {b}·{_BARS[x]}"
        f" = {figure(fit.y_mean)} - {operand(fit.slope)}·{operand(fit.x_mean)}"
        f" = {figure(fit.intercept)}"
        if fit.has_intercept
        else f"{a} = 0, since the line passes through the origin"
    ]
    steps["Correlation"] = [f"r = Sxy / √(Sxx·Syy) = {sxy} / √({sxx}·{syy}) = {figure(fit.r)}"]
    steps["Line"] = [line_equation(fit), *context.unit_notes()]
    steps |= _errors(fit, letters, figure, operand, count, errors)
    blocks = [
        "\n   ".join([f"{k}. {title}", *lines]) for k, (title, lines) in enumerate(steps.items(), 1)
    ]
    if rows is None:
        return Report.of(*blocks)
    rows = rows if x == "x" else [rows[1], rows[0], rows[2]]
    return Report.of(_table(rows, w, [weight, *totals.values(), *raw.values()], figure), *blocks)


def _table(rows: Any, w: str, sums: list[float], figure: Figure) -> TextTable:
    """The last line has the fit's own sums."""
    count = len(rows[0])
    shown = (
        np.arange(count) if count <= _MOST_ROWS else np.r_[: _MOST_ROWS - 10, count - 10 : count]
    )
    x, y, weights = (column[shown] for column in rows)
    products = [weights * product for product in (1, x, y, x * x, x * y, y * y)]
    header = [f"{w}{name}" for name in ("", "x", "y", "x²", "xy", "y²")]
    if w:
        header, columns, totals = (
            ["x", "y", *header],
            [x, y, *products],
            ["", "", *map(figure, sums)],
        )
    else:
        header, columns, totals = header[1:], products[1:], [*map(figure, sums[1:])]
    body = [[k + 1, *map(figure, row)] for k, row in zip(shown, np.transpose(columns), strict=True)]
    if count > _MOST_ROWS:
        body.insert(_MOST_ROWS - 10, ["…"] * len(body[0]))
    return TextTable(["", *header], [*body, ["Σ", *totals]])


def _errors(
    fit: Numbers, letters: _Letters, figure: Figure, operand: Figure, count: str, note: str
) -> dict[str, list[str]]:
    x, y, a, b = letters
    sxx, sse, freedom = figure(fit.sxx), figure(fit.sse), figure(fit.df_residual)
    left = f"S{y}{y} - {b}·Sxy = {figure(fit.syy)} - {operand(fit.slope)}·{operand(fit.sxy)}"
    if digits_lost(fit.syy, fit.sse) > 3 or not fit.sse:
        left = f"Σ{'w' * (count != 'n')}({y} - {a} - {b}·{x})²"  # the short cut would cancel
    scatter = [f"SSE = {left} = {sse}"]
    if fit.decays or not (fit.df_residual or fit.cov == "sigma"):
        cause = "rest on the effective number of rows" if fit.decays else "need another row"
        return {"Scatter": [*scatter, f"Standard errors {cause}"]}
    s = 1.0 if fit.cov == "sigma" else fit.residual_std
    scatter += [
        "s = 1, since the weights are 1 / σ² of known errors"
        if fit.cov == "sigma"
        else f"s = √(SSE / (n - {1 + fit.has_intercept})) = √({sse} / {freedom}) = {figure(s)}"
    ]
    of_slope = s / fit.sxx**0.5
    errors = [f"SE({b}) = s / √S{x}{x} = {figure(s)} / √({sxx}) = {figure(of_slope)}"]
    if fit.has_intercept:
        mean, of_intercept = (
            operand(fit.x_mean),
            math.hypot(s / fit.weight**0.5, fit.x_mean * of_slope),
        )
        errors += [
            f"SE({a}) = s·√(1 / {count} + {_BARS[x]}² / S{x}{x})"
            f" = {figure(s)}·√(1 / {figure(fit.weight)} + {mean}² / {sxx}) = {figure(of_intercept)}"
        ]
    if fit.cov in ("classical", "sigma"):
        t = f"t = {b} / SE({b}) = {figure(fit.slope)} / {figure(of_slope)}"
        errors += [f"{t} = {figure(fit.t_statistic)}"] * (of_slope > 0)
        return {"Scatter": scatter, "Standard errors": errors}
    own = f"SE({b}) = {figure(fit.slope_stderr)}   SE({a}) = {figure(fit.intercept_stderr)}"
    return {"Scatter": scatter, "Classical standard errors": errors, note: [own]}
