"""A straight line, fitted or given: its heights and its residuals."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core import Field, PredictLinesJob, Solution
from .._data.column import Column
from .._data.convert import as_floats
from .._engine.elementwise import at_each_element
from .._engine.solutions.error_array import ErrorArray, errors_from_state
from .._engine.solutions.line_array import LineArray
from .._model.variables import PLAIN, Context, Floats, scalar_or_array
from .at_x import Predicting
from .kinds import N
from .prediction.placement import Placed
from .saved.format import FORMAT, opened

if TYPE_CHECKING:
    from .kinds import Either


def field(which: Field, doc: str) -> "Either[float, Floats]":
    code = int(which)

    def read(self: "LineBase") -> Any:
        return self._solution.get(code, self._context.ticks)

    return property(read, doc=doc)  # type: ignore[return-value]


class LineBase(Predicting[N]):
    """Heights are measured from the line's pivot, so that an offset in x or y costs no digits."""

    __slots__ = ("_context", "_errors", "_solution")

    def __init__(
        self, solution: Solution | LineArray, context: Context, errors: ErrorArray | None = None
    ) -> None:
        self._solution = solution
        self._context = context
        self._errors = errors

    def _picked(self, pick: Callable[[Any], Any]) -> Self:
        return type(self)(pick(self._solution), self._context, self._errors and pick(self._errors))

    slope = field(Field.SLOPE, "Change in y per unit of x; for times, per `per`.")
    intercept = field(Field.INTERCEPT, "y at x = 0; for dates, at the Unix epoch.")

    @property
    def has_intercept(self) -> bool:
        """False for a line through the origin."""
        return self._solution.has_intercept

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if neither x nor y is a time."""
        return self._context.per

    def _beside(self, new: Placed) -> Self:
        """These fits, shaped so that they broadcast against the new values."""
        if not isinstance(self._solution, LineArray):
            return self
        return self._picked(lambda fits: fits.viewed(new.view))

    def _heights(self, new: Placed) -> Any:
        return self._beside(new)._predict(new.columns["x"])

    def _residuals(self, new: Placed) -> Any:
        return self._beside(new)._left_over(new.columns["x"], new.columns["y"])

    def _predict(self, x: Column) -> Any:
        y = self._context.y
        if y.clock:
            return y.value(*self._at_points([self._context.x.readable(x)], 2))
        return scalar_or_array(self._at_points([self._context.x.readable(x)], 1)[0])

    def _left_over(self, x: Column, y: Column) -> Any:
        context = self._context
        (left,) = self._at_points([context.x.readable(x), context.y.readable(y)], 1)
        if context.y.clock:
            left /= context.y_ticks
        return scalar_or_array(left)

    def _at_points(self, columns: list[Column], outputs: int) -> list[Any]:
        lines: Any = self._solution
        workers = lines.workers
        if isinstance(lines, LineArray):
            lines, places = lines.placed()
            columns = [*columns, Column("places", places)]
        return at_each_element(PredictLinesJob, columns, outputs, workers, lines)

    def _get(self, which: Field) -> Any:
        return self._solution.get(which, self._context.ticks)

    def _pivot(self, hi: Field, lo: Field) -> tuple[Any, Any]:
        """A coordinate of the point that the line turns about: the mean, or the origin."""
        return (self._get(hi), self._get(lo)) if self.has_intercept else (0.0, 0.0)

    def _run(self, x: Column) -> Any:
        """x − pivot, in stored ticks."""
        hi, lo = self._context.x.exact(x)
        pivot, pivot_lo = self._pivot(Field.X_MEAN_HI, Field.X_MEAN_LO)
        return np.subtract(hi, pivot) + (lo - pivot_lo)

    def _lift(self, y: Column) -> Any:
        """y − pivot, in stored ticks."""
        hi, lo = self._context.y.exact(y)
        pivot, pivot_lo = self._pivot(Field.Y_MEAN_HI, Field.Y_MEAN_LO)
        return np.subtract(hi, pivot) + (lo - pivot_lo)

    def _rise(self, run: Any, rate: Any = None) -> Any:
        """run × the slope, or another rate that is scaled as it is, to stay in float64's range."""
        rate = self._get(Field.SCALED_SLOPE) if rate is None else rate
        return _scaled(run, rate, self._get(Field.X_EXPONENT), self._get(Field.Y_EXPONENT))

    def _run_for(self, rise: Any) -> Any:
        rate = np.divide(1, self._get(Field.SCALED_SLOPE))
        return _scaled(rise, rate, self._get(Field.Y_EXPONENT), self._get(Field.X_EXPONENT))

    def _height(self, rise: Any) -> Any:
        pivot, pivot_lo = self._pivot(Field.Y_MEAN_HI, Field.Y_MEAN_LO)
        return self._context.y.value(pivot, rise + pivot_lo)

    def _position(self, run: Any) -> Any:
        pivot, pivot_lo = self._pivot(Field.X_MEAN_HI, Field.X_MEAN_LO)
        return self._context.x.value(pivot, run + pivot_lo)

    def __getstate__(self) -> dict[str, Any]:
        state = {"format": FORMAT, "line": self._solution.state(), **self._context.state()}
        return state | {"errors": self._errors.state()} if self._errors else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, "LineFit")
        self._solution = (LineArray if "columns" in state["line"] else Solution).from_state(
            state["line"]
        )
        self._context = Context.from_state(state)
        self._errors = errors_from_state(state.get("errors"), self._solution)


def _any(values: Any) -> bool:
    """As `np.any`, which is slow for one number."""
    return bool(values.any() if isinstance(values, np.ndarray) else values)


def _scaled(values: Any, rate: Any, from_exponent: Any, to_exponent: Any) -> Any:
    if not (_any(from_exponent) or _any(to_exponent)):
        return values * rate
    return np.ldexp(np.ldexp(values, -np.intc(from_exponent)) * rate, np.intc(to_exponent))


class Line(LineBase[float]):
    """The line y = intercept + slope × x, with no statistics.

    >>> import fastreg
    >>> round(fastreg.Line(intercept=0.33, slope=0.33).residuals(155, 51), 2)
    -0.48
    """

    __module__ = "fastreg"
    __slots__ = ()

    def __init__(self, *, intercept: float, slope: float) -> None:
        height, rate = _coefficient(intercept, "intercept"), _coefficient(slope, "slope")
        super().__init__(Solution.through((0, 0), (height, 0), rate), PLAIN)

    @classmethod
    def _of(cls, solution: Solution, context: Context) -> Self:
        line = cls.__new__(cls)
        LineBase.__init__(line, solution, context)
        return line

    def __repr__(self) -> str:
        per = f" per {self.per}" if self._context.x.clock else ""
        return f"Line(intercept={self.intercept:.6g}, slope={self.slope:.6g}{per})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Line) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[float, float, str | None]:
        return self.intercept, self.slope, self.per


def _coefficient(value: object, name: str) -> float:
    number = as_floats(value, name)
    if number.ndim or not np.isfinite(number):
        raise ValueError(f"{name} must be one finite number, not {value!r}")
    return float(number)
