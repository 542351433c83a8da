"""The result of fitting a line."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._columns import Column, as_column, check_same_index
from ._core import Field, Solution
from ._errors import Status
from ._line_fields import LineFields
from ._storage import FORMAT, check_format
from ._variables import Context


def plain(values: Any) -> Any:
    """A Python number for a single value, else the array."""
    if np.ndim(values):
        return values
    return values[()] if values.dtype.kind in "Mm" else values.item()


class LineFit(LineFields):
    """A least-squares line, as `fit` returns it. It is immutable and picklable."""

    __module__ = "fastreg"
    __slots__ = ()

    def predict(self, x: ArrayLike) -> Any:
        """The line's height at x, which may be one value or an array of any shape."""
        with np.errstate(all="ignore"):
            return self._from_pivot(self._rise(as_column(x, "x")))

    def residuals(self, x: ArrayLike, y: ArrayLike) -> Any:
        """y − predict(x), without losing digits to an offset in either."""
        xs, ys = as_column(x, "x"), as_column(y, "y")
        if xs.values.ndim == 2 and xs.values.shape == (*ys.values.shape, 1):
            xs = xs.viewed(lambda a: a[:, 0])
        if xs.values.shape != ys.values.shape:
            raise ValueError(
                f"x has shape {xs.values.shape} but y has {ys.values.shape}; they must be equal"
            )
        check_same_index(xs, ys)
        hi, lo = self._context.y.exact(ys)
        pivot, pivot_lo = self._pivot(Field.Y_MEAN_HI, Field.Y_MEAN_LO)
        with np.errstate(all="ignore"):
            return plain(
                (((hi - pivot) - self._rise(xs)) + (lo - pivot_lo)) / self._context.y_ticks
            )

    def _pivot(self, hi: Field, lo: Field) -> tuple[Any, Any]:
        """A coordinate of the point that the line turns about: the mean, or the origin."""
        return (self._get(hi), self._get(lo)) if self.has_intercept else (0.0, 0.0)

    def _rise(self, x: Column, rate: Field = Field.SCALED_SLOPE) -> Any:
        """rate × (x − pivot), in ticks of y. Scaled, since the slope alone may overflow."""
        hi, lo = self._context.x.exact(x)
        pivot, pivot_lo = self._pivot(Field.X_MEAN_HI, Field.X_MEAN_LO)
        run = np.subtract(hi, pivot) + (lo - pivot_lo)
        x_exponent, y_exponent = self._get(Field.X_EXPONENT), self._get(Field.Y_EXPONENT)
        if not (np.any(x_exponent) or np.any(y_exponent)):
            return run * self._get(rate)
        return np.ldexp(np.ldexp(run, -np.intc(x_exponent)) * self._get(rate), np.intc(y_exponent))

    def _from_pivot(self, rise: Any) -> Any:
        pivot, pivot_lo = self._pivot(Field.Y_MEAN_HI, Field.Y_MEAN_LO)
        clock = self._context.y.clock
        return plain(clock.times(pivot, rise + pivot_lo) if clock else pivot + (rise + pivot_lo))

    def __repr__(self) -> str:
        if self.status != Status.OK:
            return f"LineFit(status={self.status.name}, n={self.n})"
        per = f" per {self.per}" if self._context.x.clock else ""
        return (
            f"LineFit(slope={self.slope:.6g}{per}, intercept={self.intercept:.6g}, "
            f"r_squared={self.r_squared:.6g}, n={self.n})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "line": self._solution.state(), **self._context.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, "LineFit")
        self._solution = Solution.from_state(state["line"])
        self._context = Context.from_state(state)
