"""`fit_polynomial`: least squares on the powers of one x."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._columns import as_columns, as_vectors
from ._core import Field
from ._cross import Design, gather
from ._errors import FitError
from ._fit import fit_columns
from ._line_fit import LineFit
from ._model import Coefficients, Dependent, Factored, coefficients, factored, failed
from ._model_fit import ModelFit
from ._options import NanPolicy, as_integer, as_options
from ._terms import Basis, Terms

HIGHEST_DEGREE = 30
_HIGHEST_PLAIN_POWER = 6  # beyond it, Chebyshev's polynomials are the better conditioned basis


def fit_polynomial(
    x: ArrayLike,
    y: ArrayLike,
    degree: int,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str = "day",
    workers: int | None = None,
) -> ModelFit:
    """Fit y = intercept + coef[0]·x + coef[1]·x² + … by least squares.

    `degree` is from 1 to 30. The other arguments are those of `fit`. Use `predict` rather than
    the coefficients to evaluate the curve: it works in the basis that was fitted.

    Examples
    --------
    >>> import fastreg
    >>> parabola = fastreg.fit_polynomial([0, 1, 2, 3], [1, 2, 7, 16], 2)
    >>> parabola.intercept, parabola.coef
    (1.0, array([-1.,  2.]))
    """
    options, degree = as_options(intercept, nan_policy, per, workers), as_integer("degree", degree)
    if not 1 <= degree <= HIGHEST_DEGREE:
        raise ValueError(f"degree must be from 1 to {HIGHEST_DEGREE}, not {degree}")
    columns = xs, ys, *w = as_vectors(*as_columns(x, y, weights))
    line = fit_columns(columns, options)
    context, basis = line._context, _basis(line, degree)
    terms = Terms([context.x], context.y, per, context.weighted, basis)
    if line.status:
        model = failed(degree, line.n, line.status, options.intercept)
        nans = model.estimates[0]
        reported = Coefficients(nans, nans, nans, model.directions[0])
        return ModelFit(model.solved, reported, terms, [line._x_range()])
    moments = gather(Design([xs], ys, w[0] if w else None), options, basis)
    try:
        model = factored(moments, options, terms.names, [0.0] * degree)
    except Dependent as found:
        raise FitError(
            f"{terms.names[found.column]!r} depends on the lower powers: {context.x.label} has too "
            f"few distinct values, or they are too unevenly spread, for degree {degree}"
        ) from None
    return ModelFit(model.solved, _in_powers_of_x(model, terms, basis), terms, [line._x_range()])


@np.errstate(all="ignore")
def _basis(line: LineFit, degree: int) -> Basis:
    exponent = int(line._get(Field.X_EXPONENT))
    (low, low_lo), (high, high_lo) = np.ldexp(line._x_range(), -exponent)
    width = (high - low) + (high_lo - low_lo)
    is_chebyshev = degree > _HIGHEST_PLAIN_POWER
    centre = low + width / 2 if is_chebyshev else np.ldexp(line._get(Field.X_MEAN_HI), -exponent)
    centre_lo = 0.0
    if low_lo or high_lo:  # integers that float64 cannot hold
        centre_lo = np.rint(
            (low - centre) + low_lo + width / 2 if is_chebyshev else line._get(Field.X_MEAN_LO)
        )
    # A power of two keeps the powers of whole numbers exact; Chebyshev's basis needs -1 to 1.
    scale = 2 / width if is_chebyshev and width else np.ldexp(1.0, -np.frexp(width)[1])
    x_scale = np.ldexp(1.0, -np.frexp(max(-low, high))[1])
    numbers = map(float, (centre, centre_lo, scale, x_scale))
    return Basis._make([degree, line.has_intercept, is_chebyshev, *numbers, exponent])


def _in_powers_of_x(model: Factored, terms: Terms, basis: Basis) -> Coefficients:
    """Expanding the basis cancels many digits, and may leave float64's range on the way."""
    from decimal import Context, Decimal, localcontext

    def exact(halves: Any) -> Any:
        return np.frompyfunc(Decimal, 1, 1)(halves).sum(axis=0)

    with localcontext(Context(prec=60)):
        powers = np.identity(basis.degree + 1, object) * Decimal(1)
        centre, scale = Decimal(basis.centre) + Decimal(basis.centre_lo), Decimal(basis.scale)
        first = powers[0] if basis.has_constant else powers[1] * Decimal(basis.x_scale)
        expanded = basis.polynomials(first, lambda p: (np.r_[0, p[:-1]] - centre * p) * scale)
        expansion = np.array([powers[0], *expanded]).T
        estimates, directions = exact(model.estimates), expansion @ exact(model.directions)
        raw, sizes = expansion @ estimates, abs(expansion) @ abs(estimates)
        raw[abs(raw) < sizes * Decimal("1e-30")] = 0  # only rounding

        x_unit = exact(np.array(terms.xs[0].ticks_per(terms.per))) / Decimal(2) ** basis.x_exponent
        y_unit = exact(np.array(terms.y.ticks_per(terms.per)))
        units = np.array([x_unit**k / y_unit for k in range(basis.degree + 1)])
        raw, directions = raw * units, directions * units[:, None]
        exponents = np.array([int(max(abs(row)).adjusted() * 3.32) for row in directions])
        shrink = np.array([Decimal(2) ** -int(exponent) for exponent in exponents])
        raw, directions = (raw * shrink).astype(float), (directions * shrink[:, None]).astype(float)
    return coefficients(model, raw, directions, 1.0, exponents + model.solved.exponents[-1])
