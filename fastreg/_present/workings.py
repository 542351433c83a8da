"""Writes out the textbook calculation of a line, from its rows to its standard errors."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._model.variables import Floats
from .report import (
    LineNumbers,
    Report,
    TextTable,
    digits_for,
    format_equation,
    format_number,
    line_equation,
    line_offset_digits,
    offset_digits,
)

_FIRST_ROWS, _LAST_ROWS = 40, 10  # The table leaves out any rows between these.
_BARS = {"x": "x̄", "y": "ȳ"}
_MOST_CANCELLED_DIGITS = 3  # A short-cut formula that would cancel more is not shown.
_LARGEST_WHOLE = 1e15  # A larger number is written with an exponent.

_Steps = dict[str, list[str]]  # The lines of each step, under its title.


def workings(
    fit: LineNumbers, rows: Sequence[Floats] | None, errors: str, digits: int | None
) -> Report:
    """Return the numbered steps of the calculation, after a table of the rows if they are given.

    `fit` has a line's numbers, with `df_residual` and `cov`. `rows` are the predictor, the response
    and the weights, each of shape (n,). `errors` is the fit's `errors_note`. `digits` is the
    caller's number of significant digits, if there is one.
    """
    for mean, squares in (("x_mean", fit.sxx), ("y_mean", fit.syy), ("intercept", fit.syy)):
        if abs(getattr(fit, mean)) < 1e-15 * (squares / fit.weight) ** 0.5:
            setattr(fit, mean, 0.0)  # All that is left is the rounding of decimals such as 0.1.
    writer = _Writer(fit, digits)
    steps = writer.sum_steps() | writer.line_steps() | writer.error_steps(errors)
    blocks = [
        "\n   ".join([f"{k}. {title}", *lines]) for k, (title, lines) in enumerate(steps.items(), 1)
    ]
    if rows is None:
        return Report.of(*blocks)
    return Report.of(writer.table(rows), *blocks)


class _Writer:
    """Writes the steps for the line `y = a + b·x` or, for x on y, the line `x = c + d·y`."""

    def __init__(self, fit: LineNumbers, digits: int | None) -> None:
        self.fit = fit
        # A reader who repeats a step must get its result, and see the slope down to its error.
        needed = max(10 + line_offset_digits(fit), digits_for(fit.slope, fit.slope_stderr))
        self.full_digits = max(min(needed, 16), digits or 0)
        self.digits, self.is_rounded = digits or self.full_digits, digits is not None
        # A short-cut formula is shown only if its result would keep two of those digits.
        self.most_cancelled = max(min(_MOST_CANCELLED_DIGITS, self.digits - 2), 0)
        self.is_weighted = fit.terms.weighted or fit.decays
        self.w, self.count = ("w", "Σw") if self.is_weighted else ("", "n")

        # The letters agree with the variables' own names, if those are x or y.
        x_label, y_label = fit.terms.x.label, fit.terms.y.label
        if {x_label, y_label} & {"x", "y"}:
            self.is_swapped = x_label == "y" or y_label == "x"
        else:
            self.is_swapped = fit.terms.is_swapped
        # They stand for the predictor, the response, the intercept and the slope.
        self.letters = ("y", "x", "c", "d") if self.is_swapped else ("x", "y", "a", "b")

        # These are keyed by letter, or by a pair of letters, in alphabetical order.
        x, y, _, _ = self.letters
        self.means = dict(sorted({x: fit.x_mean, y: fit.y_mean}.items()))
        self.totals = {letter: fit.weight * mean for letter, mean in self.means.items()}
        self.centred = dict(sorted({x + x: fit.sxx, "xy": fit.sxy, y + y: fit.syy}.items()))
        self.raw = dict(self.centred)
        if fit.has_intercept:
            for pair in self.raw:
                self.raw[pair] += self.totals[pair[0]] * self.means[pair[1]]

    def figure(self, value: float) -> str:
        """Return a number as text. Rounding to the caller's digits keeps those before the point."""
        digits = self.digits
        if self.is_rounded and abs(value) < _LARGEST_WHOLE:
            digits = max(digits, len(f"{abs(value):.0f}"))
        return format_number(float(value), digits)

    def operand(self, value: float) -> str:
        """Return a number that follows an operator, in parentheses if it is negative."""
        return f"({self.figure(value)})" if value < 0 else self.figure(value)

    def sum_steps(self) -> _Steps:
        """Return the steps from the raw sums to Sxx, Sxy and Syy."""
        fit, figure, operand = self.fit, self.figure, self.operand
        w, count, totals, raw, centred = self.w, self.count, self.totals, self.raw, self.centred
        names, weight = {"xx": f"Σ{w}x²", "xy": f"Σ{w}xy", "yy": f"Σ{w}y²"}, figure(fit.weight)
        sums = [f"n = {fit.n}"]
        if self.is_weighted:
            sums.append(f"Σw = {weight}")
        sums += [f"Σ{w}{v} = {figure(total)}" for v, total in totals.items()]
        sums += [f"{names[pair]} = {figure(total)}" for pair, total in raw.items()]
        steps = {"Sums": ["   ".join(sums)]}
        if not fit.has_intercept:
            steps["Sums about the origin"] = [
                f"S{pair} = {names[pair]} = {figure(value)}" for pair, value in centred.items()
            ]
            return steps

        steps["Means"] = [
            f"{_BARS[v]} = Σ{w}{v} / {count} = {figure(totals[v])} / {weight} = {figure(mean)}"
            for v, mean in self.means.items()
        ]
        cancelled = max(offset_digits(raw[pair], centred[pair]) for pair in ("xx", "yy"))
        steps["Sums about the means"] = lines = []
        for pair, value in centred.items():
            u, v = pair[0], pair[1]
            if cancelled > self.most_cancelled:
                formula = f"Σ{w}({u} - {_BARS[u]})({v} - {_BARS[v]})"
            else:
                formula = (
                    f"{names[pair]} - Σ{w}{u}·Σ{w}{v} / {count}"
                    f" = {figure(raw[pair])} - {operand(totals[u])}·{operand(totals[v])} / {weight}"
                )
            lines.append(f"S{pair} = {formula} = {figure(value)}")
        return steps

    def line_steps(self) -> _Steps:
        """Return the steps from Sxx, Sxy and Syy to the line and its correlation."""
        fit, figure, operand = self.fit, self.figure, self.operand
        x, y, a, b = self.letters
        sxx, sxy, syy = map(figure, self.centred.values())
        if fit.has_intercept:
            intercept = (
                f"{a} = {_BARS[y]} - {b}·{_BARS[x]}"
                f" = {figure(fit.y_mean)} - {operand(fit.slope)}·{operand(fit.x_mean)}"
                f" = {figure(fit.intercept)}"
            )
        else:
            intercept = f"{a} = 0, since the line passes through the origin"
        equation = line_equation(fit)
        if self.is_rounded:
            constant = figure(fit.intercept) if fit.has_intercept else None
            slope = figure(fit.slope), f"·{fit.terms.x.label}"
            equation = format_equation(fit.terms.y.label, constant, [slope])
        return {
            "Slope": [f"{b} = Sxy / S{x}{x} = {sxy} / {figure(fit.sxx)} = {figure(fit.slope)}"],
            "Intercept": [intercept],
            "Correlation": [f"r = Sxy / √(Sxx·Syy) = {sxy} / √({sxx}·{syy}) = {figure(fit.r)}"],
            "Line": [equation, *fit.terms.unit_notes()],
        }

    def error_steps(self, note: str) -> _Steps:
        """Return the steps to the classical standard errors, and any robust ones under `note`."""
        fit, figure, operand = self.fit, self.figure, self.operand
        x, y, a, b = self.letters
        sxx, sse = figure(fit.sxx), figure(fit.sse)
        if offset_digits(fit.syy, fit.sse) > self.most_cancelled or not fit.sse:
            formula = f"Σ{self.w}({y} - {a} - {b}·{x})²"
        else:
            formula = (
                f"S{y}{y} - {b}·Sxy = {figure(fit.syy)} - {operand(fit.slope)}·{operand(fit.sxy)}"
            )
        scatter = [f"SSE = {formula} = {sse}"]
        if fit.decays:
            return {"Scatter": [*scatter, "Standard errors rest on the effective number of rows"]}
        if fit.cov == "sigma":
            s = 1.0
            scatter.append("s = 1, since the weights are 1 / σ² of known errors")
        elif fit.df_residual:
            s, coefficients = fit.residual_std, 2 if fit.has_intercept else 1
            scatter.append(
                f"s = √(SSE / (n - {coefficients})) = √({sse} / {figure(fit.df_residual)})"
                f" = {figure(s)}"
            )
        else:
            return {"Scatter": [*scatter, "Standard errors need another row"]}

        slope_error = s / fit.sxx**0.5
        errors = [f"SE({b}) = s / √S{x}{x} = {figure(s)} / √({sxx}) = {figure(slope_error)}"]
        if fit.has_intercept:
            intercept_error = math.hypot(s / fit.weight**0.5, fit.x_mean * slope_error)
            errors.append(
                f"SE({a}) = s·√(1 / {self.count} + {_BARS[x]}² / S{x}{x})"
                f" = {figure(s)}·√(1 / {figure(fit.weight)} + {operand(fit.x_mean)}² / {sxx})"
                f" = {figure(intercept_error)}"
            )
        if fit.cov not in ("classical", "sigma"):
            robust = (
                f"SE({b}) = {figure(fit.slope_stderr)}   SE({a}) = {figure(fit.intercept_stderr)}"
            )
            return {"Scatter": scatter, "Classical standard errors": errors, note: [robust]}
        if slope_error > 0:
            errors.append(
                f"t = {b} / SE({b}) = {figure(fit.slope)} / {figure(slope_error)}"
                f" = {figure(fit.t_statistic)}"
            )
        return {"Scatter": scatter, "Standard errors": errors}

    def table(self, rows: Sequence[Floats]) -> TextTable:
        """Return the table of each row's squares and products, above the fit's own sums."""
        count = len(rows[0])
        is_long = count > _FIRST_ROWS + _LAST_ROWS
        shown = np.r_[:_FIRST_ROWS, count - _LAST_ROWS : count] if is_long else np.arange(count)
        x, y, weights = (column[shown] for column in rows)
        if self.is_swapped:
            x, y = y, x
        header = [f"{self.w}{name}" for name in ("x", "y", "x²", "xy", "y²")]
        columns = [weights * product for product in (x, y, x * x, x * y, y * y)]
        sums = [self.figure(total) for total in (*self.totals.values(), *self.raw.values())]
        if self.is_weighted:
            header = ["x", "y", "w", *header]
            columns = [x, y, weights, *columns]
            sums = ["", "", self.figure(self.fit.weight), *sums]
        # The first two columns are the caller's own x and y, which are never rounded further.
        as_given = partial(format_number, digits=self.full_digits)
        body = [
            [k + 1, *map(as_given, row[:2]), *map(self.figure, row[2:])]
            for k, row in zip(shown, np.transpose(columns).tolist(), strict=True)
        ]
        if is_long:
            body.insert(_FIRST_ROWS, ["…"] * len(body[0]))
        return TextTable(["", *header], [*body, ["Σ", *sums]])
