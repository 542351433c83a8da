"""Describes a fit for a plot, and writes its label for the legend.

Numbers are set in Matplotlib's mathematics, between dollar signs, and the user's names as text.
"""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.time_units import plural
from ..._data.column import Column
from ..._data.convert import as_column
from ..._model.terms import Terms
from ..._model.transforms import apply_transform
from ..._model.variables import Floats, ValueRange, Variable
from ..report import format_date, is_normal_float, offset_digits

_LONGEST_NAME = 12  # A longer name is left to its axis.
_TERMS_A_LINE = 3
_LONGEST_INLINE_NAME = 16  # After a longer name, the equation starts a new line.
_LEAST_RELATIVE_ERROR = 1e-9  # A smaller standard error is that of an exact fit, and is not shown.


class Equation(NamedTuple):
    """The form and the coefficients of a model of one x."""

    kind: str  # "polynomial", or the name of a curve
    coefficients: Sequence[float]  # from the intercept up; a curve's are of its straightened line
    has_intercept: bool
    slope_error: float  # NaN if there is none, or if there are several slopes
    x_form: str = "{}"  # how each variable was transformed, such as "ln({})"
    y_form: str = "{}"
    y_transform: Any = None  # y's transform


class PlottedRows(NamedTuple):
    """The rows of one fit. All the arrays have one shape."""

    x: Column
    y: Column
    sigma: Floats | None = None  # the known errors of y
    is_excluded: NDArray[np.bool_] | None = None  # True where a row has no weight in the fit


class PlottedFit(NamedTuple):
    """One fit and its points, with all that is needed to draw them."""

    terms: Terms
    name: str  # that tells it from the other fits in the plot
    rows: PlottedRows | None  # None if the fit is drawn alone
    span: ValueRange  # of x; infinite if it is not known
    equation: Equation | None  # None if there is no fit
    r_squared: float  # NaN for a line that was not fitted
    chi_squared: tuple[float, float] | None  # and its degrees of freedom, for a fit with sigma
    is_straightened: bool  # R² is that of the transformed variables
    predict: Callable[[Any], Any]  # gives the fitted values at some x
    bands: dict[str, Callable[..., Any]]  # by name; each takes x and the confidence level
    in_domain: Callable[[Any], Any]  # gives x with NaN wherever the fit is not defined
    other: "PlottedFit | None"  # the regression of x on y


def as_text(name: str) -> str:
    """Escape a name for Matplotlib, to which "$" and a label's leading "_" have a meaning."""
    text = name.replace("$", r"\$")
    if text.startswith("_"):
        text = "\u200b" + text
    if text.endswith("\\"):  # It would escape a dollar sign that follows.
        text += " "
    return text


def in_maths(value: float, digits: int, near_one: bool = False) -> str:
    """Return a number as Matplotlib's mathtext. If `near_one`, it gets digits to differ from 1."""
    if near_one and 0 < 1 - value < 1:
        digits = min(max(digits, 1 - math.floor(math.log10(1 - value))), max(digits, 8))
    mantissa, _, exponent = f"{value + 0.0:#.{digits}g}".partition("e")
    mantissa = mantissa.removesuffix(".") if value else "0"
    if exponent and 0 < int(exponent) < 5:
        return f"{float(f'{mantissa}e{exponent}'):.0f}"
    return rf"{mantissa}{{\times}}10^{{{int(exponent)}}}" if exponent else mantissa


def _with_error(value: float, error: float, digits: int) -> str:
    """Return mathtext such as "(1.81 ± 0.53)", or the value alone if its error says nothing.

    Both numbers end at one decimal place, which leaves the larger at least `digits` digits and the
    error at least two.
    """
    if not _LEAST_RELATIVE_ERROR * abs(value) < error < math.inf:
        return in_maths(value, digits)
    first = math.floor(math.log10(max(abs(value), error)))
    last = min(first - digits + 1, math.floor(math.log10(error)) - 1)
    power = 0 if -4 < first < 5 else first
    numbers = (round(Decimal(number).scaleb(-power), power - last) + 0 for number in (value, error))
    text = r"({:f} \pm {:f})".format(*numbers)
    return rf"{text}{{\times}}10^{{{power}}}" if power else text


def fit_label(
    fit: PlottedFit,
    name: str,
    digits: int,
    count: int,
    is_x_on_y: bool = False,
    shows_names: bool = True,
) -> str:
    """Return the legend's text for one of `count` fits, which must have a finite `span`.

    That is its name and equation, and then its χ² if it has one, or its R² if it is alone.
    """
    assert fit.equation is not None
    labels = fit.terms.x.label, fit.terms.y.label
    is_swapped = labels == ("y", "x") or (is_x_on_y and labels != ("x", "y"))
    letters = "yx" if is_swapped else "xy"
    lines = _equation_lines(fit, fit.equation, digits, shows_names and not name, letters)
    if fit.chi_squared:
        chi_squared, df = fit.chi_squared
        lines.append(rf"$\chi^2/\mathrm{{df}} = {in_maths(chi_squared, digits)}\,/\,{df:.0f}$")
    elif count == 1 and fit.r_squared >= 0 and not is_x_on_y:
        r_squared = f"$R^2 = {in_maths(fit.r_squared, digits, near_one=True)}$"
        lines.append(f"{r_squared} (straightened)" if fit.is_straightened else r_squared)
    separator = "\n" if count <= 2 or len(lines) > 2 else ", "
    text = separator.join(lines)
    if not name:
        return text
    return f"{name}: {text}" if len(name) <= _LONGEST_INLINE_NAME else f"{name}:\n{text}"


def _equation_lines(
    fit: PlottedFit, equation: Equation, digits: int, shows_names: bool, letters: str
) -> list[str]:
    """Return the lines of a fit's equation, and then any notes on units of time.

    `letters` stand for the predictor and the response where their own names are not shown.
    """
    terms, kind, coefficients = fit.terms, equation.kind, equation.coefficients
    x = _symbol(terms.x, letters[0], shows_names)
    y = _symbol(terms.y, letters[1], shows_names)
    if x == y:
        x, y = letters[0], letters[1]

    # Far from x = 0, the equation is written about an origin near the data.
    origin, width = _origin_and_width(fit)
    can_shift = equation.x_form == "{}" and width > 0
    if not (can_shift and (terms.x.clock or equation.has_intercept)):
        origin = None
    if origin is not None:
        coefficients = _coefficients_about(fit, equation, origin, width)

    constant, notes = _constant(fit, equation, coefficients, width, digits), []
    if terms.y.clock and terms.y.clock.is_date:
        constant = f"${_date(terms.y, coefficients[0] * terms.y_ticks, 0.0)}$"
        notes.append(f"changes in {plural(terms.per)}")
    elif terms.y.clock:
        notes.append(f"{letters[1]} in {plural(terms.per)}")

    if origin is not None and terms.x.clock:
        date = _date(terms.x, *origin)
        if len(coefficients) == 2 and kind in ("polynomial", "exponential"):
            start = _maths_line(f"{y} = {constant}")
            rate = _rate(coefficients[1], equation.slope_error, kind, digits)
            if not terms.y.clock and (unit := terms.y.shown_unit(None)) not in (None, "1"):
                start += f" {as_text(unit)}"
                rate += f" {as_text(unit)}" if kind == "polynomial" else ""
            return [f"{start} on {date}", f"{rate} per {terms.per}", *notes]
        x = "t"
        notes.insert(0, f"$t$ in {plural(terms.per)} since {date}")
    elif origin is not None:
        x = f"({x} {'-' if origin[0] > 0 else '+'} {abs(origin[0]):.15g})"
    elif terms.x.clock:
        notes.insert(0, f"{letters[0]} in {plural(terms.per)}")

    slope = _with_error(coefficients[1], equation.slope_error, digits)
    if kind == "exponential":
        return [_maths_line(rf"{y} = {constant}\,\exp[{slope}\:{x}]"), *notes]
    if kind == "power":
        return [_maths_line(rf"{y} = {constant}\:{x}{{}}^{{{slope}}}"), *notes]
    left = _apply_form(equation.y_form, y)
    times_x = f"/{x}" if kind == "reciprocal" else rf"\:{_apply_form(equation.x_form, x)}"
    shown_constant = constant if equation.has_intercept or origin is not None else None
    slopes = [
        (value < 0, _with_error(abs(value), equation.slope_error, digits))
        for value in coefficients[1:]
    ]
    return [*_polynomial_lines(left, shown_constant, slopes, times_x), *notes]


def _polynomial_lines(
    left: str, constant: str | None, slopes: Sequence[tuple[bool, str]], times_x: str
) -> list[str]:
    """Return `left = constant + slopes[0]·x + slopes[1]·x² + …`, with a few terms to a line.

    Each slope is given as whether it is negative, and the text of its size.
    """
    summands = [] if constant is None else [constant]
    for power, (is_negative, size) in enumerate(slopes, 1):
        sign = "+" if summands else ""
        if is_negative:
            sign = "-"
        exponent = f"{{}}^{{{power}}}" if power > 1 else ""
        summands.append(f"{sign} {size}{times_x}{exponent}")
    lines = []
    for k in range(0, len(summands), _TERMS_A_LINE):
        start = r"\quad" if k else f"{left} = "
        lines.append(_maths_line(start + " ".join(summands[k : k + _TERMS_A_LINE])))
    return lines


def _symbol(variable: Variable, letter: str, shows_names: bool) -> str:
    """Return a variable's symbol within mathematics: a letter, or its own short name as text."""
    name = variable.label
    if not variable.named:
        return letter
    if name in ("x", "y"):
        return name
    if shows_names and len(name) <= _LONGEST_NAME and name.isprintable():
        return f"${as_text(name)}$"  # The dollar signs step out of the mathematics and back in.
    return letter


def _apply_form(form: str, symbol: str) -> str:
    """Return the mathematics for a transformed variable, given a form such as "ln({})"."""
    if form in ("{}", "(1/{})"):
        return form.format(symbol)
    name = form.removesuffix("({})")
    return rf"\ln\,{symbol}" if name == "ln" else f"${as_text(name)}$({symbol})"


def _maths_line(maths: str) -> str:
    """Put mathematics between dollar signs, less the empty pair that a name at an end leaves."""
    return re.sub(r"^\$\$|(?<!\\)\$\$$", "", f"${maths}$")


def _origin_and_width(fit: PlottedFit) -> tuple[tuple[float, float] | None, float]:
    """Return an origin for the equation as (hi, lo), and the width of x's range. Both are in ticks.

    The origin is about the lowest x. It is None unless an equation about 0 would need many digits.
    """
    variable = fit.terms.x
    (low, low_lo), (high, _) = fit.span
    width = high - low
    if variable.clock and variable.clock.is_date:
        return (low, low_lo), width
    if variable.clock or not min(abs(low), abs(high)) > 5 * width > 0:
        return None, width
    return (round(low, 1 - math.floor(math.log10(width))), 0.0), width


def _coefficients_about(
    fit: PlottedFit, equation: Equation, origin: tuple[float, float], width: float
) -> list[float]:
    """Return the coefficients of the powers of x − origin.

    They are interpolated from fitted values at Chebyshev points, so that no digit cancels.
    """
    terms, degree = fit.terms, len(equation.coefficients) - 1
    steps = width * (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2
    fitted = fit.predict(terms.x.value(origin[0], origin[1] + steps))
    fitted = terms.y.in_ticks(as_column(fitted, "y")) / terms.y_ticks
    fitted = apply_transform(equation.y_transform, fitted)
    if degree == 1:
        return [fitted[0], equation.coefficients[1]]
    per_width = np.linalg.solve(np.vander(steps / width, increasing=True), fitted - fitted[0])
    per_unit = per_width / (width / terms.x_ticks) ** np.arange(degree + 1)
    return [fitted[0], *per_unit[1:]]


def _date(variable: Variable, hi: float, lo: float) -> str:
    """Return the date at hi + lo ticks as text."""
    return format_date(variable.value(hi, lo), variable.has_zone)


@np.errstate(all="ignore")
def _constant(
    fit: PlottedFit, equation: Equation, coefficients: Sequence[float], width: float, digits: int
) -> str:
    """Return a curve's factor, or the constant term with the digits that y's offset needs."""
    constant = coefficients[0]
    if equation.kind in ("exponential", "power"):
        factor = float(np.exp(constant))
        if is_normal_float(factor):
            return in_maths(factor, digits)
        return f"e^{{{in_maths(constant, 6)}}}"
    if equation.x_form == "{}" and len(coefficients) == 2 and fit.r_squared > 0.1:
        dy = abs(coefficients[1]) * width / fit.terms.x_ticks
        digits += max(offset_digits(abs(constant), dy) - 1, 0)
    return in_maths(constant, digits)


@np.errstate(all="ignore")
def _rate(slope: float, error: float, kind: str, digits: int) -> str:
    """Return a trend's change per unit of time: as an amount, a factor or a percentage."""
    if kind == "polynomial":
        return f"${{{'-' if slope < 0 else '+'}}}{_with_error(abs(slope), error, digits)}$"
    if abs(slope) > 700:  # Its exponential could overflow.
        return rf"${{\times}}e^{{{_with_error(slope, error, digits)}}}$"
    error *= math.exp(slope)  # This is the factor's error, to first order.
    if abs(slope) > 0.69:  # y doubles or halves.
        return rf"${{\times}}{_with_error(math.exp(slope), error, digits)}$"
    return _rate(100 * math.expm1(slope), 100 * error, "polynomial", digits) + "%"
