"""From cross-products to the numbers of a solved model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import FitError, Status
from .._base.options import Options
from .._core import CrossMoments, Factor
from .._input.variables import Floats
from .faults import status_of_rows


class Solved(NamedTuple):
    """A model of y on the columns that the core saw, in its units: each is scaled by 2^-exponent.

    Arrays over variables end with y. A first dimension of 2 is a double-double's two halves.
    """

    n: int
    status: int
    has_intercept: bool
    exponents: Any
    weight_exponent: int
    weight: float
    pivot_point: Floats  # the means, or the origin without an intercept
    means: Floats
    slopes: Floats
    whitener: Floats  # R, lower triangular, with RᵀR the inverse of the predictors' products
    explained: float
    sse: float
    syy: float

    @property
    def freedom(self) -> int:
        return max(self.n - len(self.slopes) - self.has_intercept, 0)

    @property
    def scatter(self) -> float:
        return (self.sse / self.freedom) ** 0.5 if self.freedom else np.nan

    @property
    def pivot_error(self) -> float:
        """The standard error of the height at the pivot, per unit of scatter."""
        return float(self.has_intercept * self.weight**-0.5)


class Coefficients(NamedTuple):
    """As reported: the intercept, then the rest. The covariance is s² × loadings @ loadingsᵀ."""

    estimates: Floats
    errors: Floats
    t: Floats
    loadings: Floats


class Factored(NamedTuple):
    """The model, and exactly what its coefficients are derived from."""

    solved: Solved
    estimates: Floats  # (2, 1 + p): the intercept and the slopes
    directions: Floats  # (2, 1 + p, 1 + p); times `lengths`, their covariance's square root
    lengths: Floats
    ranges: Floats
    worst_inflation: float = np.nan


class Dependent(Exception):
    """Becomes a FitError in the caller's own terms."""

    def __init__(self, column: int, sources: list[int]) -> None:
        self.column, self.sources = column, sources


def names_in_words(names: Sequence[str]) -> str:
    shown = [repr(name) for name in names[:8]] + [f"{len(names) - 8} more"] * (len(names) > 8)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def check_enough_rows(n: int, names: Sequence[str], has_intercept: bool) -> None:
    if n < (needed := max(len(names) + has_intercept, 2)):
        raise FitError(
            f"fitting {names_in_words(names)}{' with an intercept' * has_intercept} needs at "
            f"least {needed} usable rows, but there are only {n}"
        )


def factored(
    moments: CrossMoments, options: Options, names: Sequence[str], epsilons: Sequence[float]
) -> Factored:
    p, has_intercept = moments.size - 1, options.intercept
    if status := status_of_rows(moments.saw, options):
        return failed(p, moments.n, status, has_intercept)
    check_enough_rows(moments.n, names, has_intercept)
    numbers = Factor(moments, has_intercept, epsilons).numbers()
    triangles, at_means = numbers["triangles"], numbers["at_means"]
    pivots = triangles[0].diagonal()
    ranges = np.array(numbers["ranges"])[:p]
    if has_intercept and p > 1 and (flat := _constant_but_for_rounding(ranges, epsilons)).any():
        raise Dependent(int(flat.argmax()), [])
    if not pivots[:p].all():
        column = int(np.argmin(pivots[:p] != 0))
        shares = abs(triangles[0, :column, column]) * numbers["spreads"][:column]
        raise Dependent(column, np.flatnonzero(shares > 1e-6 * shares.max(initial=0)).tolist())

    estimates = np.c_[at_means[:, p], 0.0 - triangles[:, :p, p]]
    directions = np.zeros((2, p + 1, p + 1))
    directions[:, 0, 1:], directions[:, 1:, 1:] = -at_means[:, :p], np.triu(triangles[:, :p, :p], 1)
    np.fill_diagonal(directions[0], 1)
    lengths = np.r_[has_intercept * numbers["weight"] ** -0.5, pivots[:p] ** -0.5]
    solved = Solved(
        *(moments.n, 0, has_intercept, np.intc(numbers["exponents"]), numbers["weight_exponent"]),
        *(numbers["weight"], numbers["pivot_point"].copy(), np.array(numbers["means"])),
        slopes=estimates[0, 1:].copy(),
        whitener=(directions[0, 1:, 1:] * lengths[1:]).T,
        explained=numbers["explained"],
        sse=float(pivots[p]) if moments.n > p + has_intercept else 0.0,
        syy=numbers["total"],
    )
    inflation = np.square(solved.whitener * numbers["spreads"][:p]).sum(axis=0).max()
    return Factored(solved, estimates, directions, lengths, ranges, inflation)


def _constant_but_for_rounding(ranges: Floats, epsilons: Sequence[float]) -> Any:
    """Such as a total of shares. Whole numbers are taken to be exact, at any offset."""
    low, high = ranges.T / 2
    is_narrow = high - low < 8 * np.array(epsilons) * np.maximum(-low, high)
    return is_narrow & (ranges != np.rint(ranges)).any(axis=1)


def failed(p: int, n: int, status: Status, has_intercept: bool) -> Factored:
    def nans(*shape: int) -> Floats:
        return np.full(shape, np.nan)

    scales = np.zeros(p + 1, np.intc), 0, np.nan
    arrays = nans(2, p + 1), nans(p + 1), nans(p), nans(p, p)
    solved = Solved(n, int(status), has_intercept, *scales, *arrays, np.nan, np.nan, np.nan)
    return Factored(solved, nans(2, p + 1), nans(2, p + 1, p + 1), nans(p + 1), nans(p, 2))


@np.errstate(all="ignore")
def coefficients(
    model: Factored,
    estimates: Floats,
    directions: Floats,
    factors: Any,
    exponents: Any,
    y_ticks: float,
) -> Coefficients:
    """Row k of the estimates and directions gets x's units from factors[k] × 2^exponents[k]."""
    solved, loadings = model.solved, directions * model.lengths
    errors = np.hypot.reduce(loadings, axis=1) * solved.scatter
    exponents = np.intc(exponents)
    return Coefficients(
        np.ldexp(estimates * factors / y_ticks, exponents + solved.exponents[-1]),
        np.ldexp(errors * factors / y_ticks, exponents + solved.exponents[-1]),
        estimates / errors,
        np.ldexp(loadings.T * factors, exponents - solved.weight_exponent // 2).T,
    )
