"""A fit's equation for a legend: numbers as mathematics, and the user's names as text."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.time_units import plural
from .._data.convert import as_column
from .._model.transforms import apply
from .._model.variables import Variable
from .report import digits_lost, is_printable

_LONGEST_NAME = 12  # a longer one is left to its axis
_TERMS_A_LINE = 3


class Equation(NamedTuple):
    kind: str  # "polynomial", or the name of a curve
    coefficients: Sequence[float]  # from the intercept up; a curve's are of its straightened line
    has_intercept: bool
    x_form: str = "{}"  # how each variable was transformed
    y_form: str = "{}"
    straighten: Any = None  # y's transform


def as_text(name: str) -> str:
    """Matplotlib gives "$", and a label's leading "_", a meaning."""
    text = name.replace("$", r"\$")
    return "\u200b" * text.startswith("_") + text + " " * text.endswith("\\")


def in_maths(value: float, digits: int, near_one: bool = False) -> str:
    """A share that is `near_one` gets the digits to show that it is not 1."""
    if near_one and 0 < 1 - value < 1:
        digits = min(max(digits, 1 - math.floor(math.log10(1 - value))), max(digits, 8))
    mantissa, _, exponent = f"{value + 0.0:#.{digits}g}".partition("e")
    mantissa = mantissa.removesuffix(".") if value else "0"
    if exponent and 0 < int(exponent) < 5:
        return f"{float(f'{mantissa}e{exponent}'):.0f}"
    return rf"{mantissa}{{\times}}10^{{{int(exponent)}}}" if exponent else mantissa


def _symbol(variable: Variable, letter: str, shows_names: bool) -> str:
    """To stand within mathematics, from which a name steps out."""
    name = variable.label
    is_short = len(name) <= _LONGEST_NAME and name.isprintable()
    if not (shows_names and variable.named and is_short) or name in ("x", "y"):
        return name if name in ("x", "y") and variable.named else letter
    return f"${as_text(name)}$"


def _formed(form: str, symbol: str) -> str:
    if form in ("{}", "(1/{})"):
        return form.format(symbol)
    name = form.removesuffix("({})")
    return rf"\ln\,{symbol}" if name == "ln" else f"${as_text(name)}$({symbol})"


def _line(maths: str) -> str:
    """Between dollars, less the empty pairs that a name at either end leaves."""
    return re.sub(r"^\$\$|(?<!\\)\$\$$", "", f"${maths}$")


def _origin(subject: Any) -> tuple[Any, Any, float]:
    """The first x, if an equation about 0 would need many digits; and the range, in its unit."""
    context = subject.context
    (low, low_lo), (high, _) = subject.span
    if high == np.inf:
        ticks = context.x.in_ticks(subject.x)
        ticks = ticks[np.isfinite(ticks)]
        low, low_lo, high = ticks.min(), 0.0, ticks.max()
    width = high - low
    if context.x.clock and context.x.clock.is_date:
        return low, low_lo, width
    if context.x.clock or not min(abs(low), abs(high)) > 5 * width > 0:
        return None, None, width
    return round(low, 1 - math.floor(math.log10(width))), 0.0, width


def _about(subject: Any, equation: Equation, origin: Any, rest: Any, width: float) -> list[float]:
    """The coefficients of the powers of x − origin. From heights, so that no digit cancels."""
    context, degree = subject.context, len(equation.coefficients) - 1
    steps = width * (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2
    heights = subject.heights(context.x.value(origin, rest + steps))
    heights = context.y.in_ticks(as_column(heights, "y")) / context.y_ticks
    heights = apply(equation.straighten, heights)
    if degree == 1:
        return [heights[0], equation.coefficients[1]]
    shares = np.linalg.solve(np.vander(steps / width, increasing=True), heights - heights[0])
    return [heights[0], *(shares / (width / context.x_ticks) ** np.arange(degree + 1))[1:]]


def _date(variable: Variable, hi: Any, lo: Any) -> str:
    date = variable.value(hi, lo)
    text = np.datetime_as_string(date, "s") if isinstance(date, np.datetime64) else date.isoformat()
    return re.sub(r"(T00:00)?:00$", "", str(text)).replace("T", " ") + " UTC" * bool(
        variable.has_zone
    )


def described(
    subject: Any, equation: Equation, digits: int, shows_names: bool, letters: str = "xy"
) -> list[str]:
    """The lines of its label."""
    context, kind, numbers = subject.context, equation.kind, list(equation.coefficients)
    x = _symbol(context.x, letters[0], shows_names)
    y = _symbol(context.y, letters[1], shows_names)
    x, y = (letters[0], letters[1]) if x == y else (x, y)
    origin, rest, width = _origin(subject)
    is_moved = origin is not None and equation.x_form == "{}" and width > 0
    is_dated = is_moved and bool(context.x.clock)
    if is_moved := is_dated or (is_moved and equation.has_intercept):
        numbers = _about(subject, equation, origin, rest, width)
    first = _height(subject, equation, numbers, width, digits)
    notes = [f"{letters[1]} in {plural(context.per)}"] * bool(context.y.clock)
    if context.y.clock and context.y.clock.is_date:
        first, notes = (
            f"${_date(context.y, numbers[0] * context.y_ticks, 0.0)}$",
            [f"changes in {plural(context.per)}"],
        )
    if is_dated:
        date = _date(context.x, origin, rest)
        if len(numbers) == 2 and kind in ("polynomial", "exponential"):
            rate = _rate(numbers[1], kind, digits)
            return [f"{_line(f'{y} = {first}')} on {date}", f"{rate} per {context.per}", *notes]
        x, notes = "t", [f"$t$ in {plural(context.per)} since {date}", *notes]
    elif is_moved:
        x = f"({x} {'-' if origin > 0 else '+'} {abs(origin):.15g})"
    elif context.x.clock:
        notes = [f"{letters[0]} in {plural(context.per)}", *notes]
    rate = in_maths(numbers[1], digits)
    if kind == "exponential":
        return [_line(rf"{y} = {first}\,\exp({rate}\:{x})"), *notes]
    if kind == "power":
        return [_line(rf"{y} = {first}\:{x}{{}}^{{{rate}}}"), *notes]
    x = f"/{x}" if kind == "reciprocal" else rf"\:{_formed(equation.x_form, x)}"
    terms = [first] * (equation.has_intercept or is_moved)
    for power, value in enumerate(numbers[1:], 1):
        sign = "-" if value < 0 else "+" * bool(terms)
        terms.append(
            f"{sign} {in_maths(abs(value), digits)}{x}" + f"{{}}^{{{power}}}" * (power > 1)
        )
    rows = [" ".join(terms[k : k + _TERMS_A_LINE]) for k in range(0, len(terms), _TERMS_A_LINE)]
    starts = [f"{_formed(equation.y_form, y)} = ", *[r"\quad"] * len(rows)]
    return [*(_line(start + row) for start, row in zip(starts, rows, strict=False)), *notes]


@np.errstate(all="ignore")
def _height(subject: Any, equation: Equation, numbers: Any, width: float, digits: int) -> str:
    """The constant, with the digits that y's own offset needs; or a curve's factor."""
    if equation.kind not in ("exponential", "power"):
        rise = abs(numbers[1]) * width / subject.context.x_ticks
        is_plain = equation.x_form == "{}" and len(numbers) == 2
        lost = max(digits_lost(abs(numbers[0]), rise) - 1, 0) * is_plain
        return in_maths(numbers[0], digits + lost * (subject.r_squared > 0.1))
    factor = float(np.exp(numbers[0]))
    return in_maths(factor, digits) if is_printable(factor) else f"e^{{{in_maths(numbers[0], 6)}}}"


@np.errstate(all="ignore")
def _rate(slope: float, kind: str, digits: int) -> str:
    if kind == "polynomial":
        return f"${{{'-' if slope < 0 else '+'}}}{in_maths(abs(slope), digits)}$"
    if abs(slope) > 700:
        return rf"${{\times}}e^{{{in_maths(slope, digits)}}}$"
    if abs(slope) > 0.69:
        return rf"${{\times}}{in_maths(math.exp(slope), digits)}$"
    return _rate(100 * math.expm1(slope), "polynomial", digits) + "%"
