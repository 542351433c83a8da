"""`fit_polynomial`: least squares on the powers of one x."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ._column import Column
from ._columns import as_columns, as_vectors
from ._core import Field
from ._cross import Design, gather
from ._errors import FitError
from ._fit import fit_columns
from ._lazy import loaded
from ._line_fit import LineFit
from ._model import Coefficients, Dependent, Factored, coefficients, factored, failed
from ._model_fit import ModelFit
from ._options import NanPolicy, as_integer, as_options
from ._terms import Basis, Terms

HIGHEST_DEGREE = 30
_HIGHEST_PLAIN_POWER = 6
_TOLERABLE_INFLATION = 1e8  # of centred powers; beyond it, the fit is redone in Leja's basis
_NODE_CANDIDATES = 16_384


def fit_polynomial(
    x: Any,
    y: Any,
    degree: int,
    *,
    data: Any = None,
    weights: Any = None,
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
    columns = xs, ys, *w = as_vectors(*as_columns(*loaded(data, x, y, weights)))
    line = fit_columns(columns, options)
    context = line._context
    terms = Terms.of_line(context, per, _centred_powers(line, degree))
    if line.status:
        model = failed(degree, line.n, line.status, options.intercept)
        nans = model.estimates[0]
        reported = Coefficients(nans, nans, nans, model.directions[0])
        return ModelFit(model.solved, reported, terms, [line._x_range()])

    def solve(terms: Terms) -> Factored:
        moments = gather(Design([xs], ys, w[0] if w else None), options, terms.basis)
        return factored(moments, options, terms.names, [0.0] * degree)

    found = None
    with suppress(Dependent):
        found = solve(terms) if degree <= _HIGHEST_PLAIN_POWER else None
    if found is None or not found.worst_inflation <= _TOLERABLE_INFLATION:
        terms = terms._replace(basis=_leja_basis(line, xs, degree))
        try:
            found = solve(terms)
        except Dependent as error:
            raise FitError(
                f"{terms.names[error.column]!r} depends on the lower powers: {context.x.label} has "
                f"too few distinct values for degree {degree}"
            ) from None
    return ModelFit(found.solved, _in_powers_of_x(found, terms), terms, [line._x_range()])


def _unit_scale(size: float) -> float:
    return math.ldexp(1.0, -math.frexp(size)[1])


def _centred_powers(line: LineFit, degree: int) -> Basis:
    """Without an intercept, every polynomial must vanish at 0, so that is the first node."""
    exponent = int(line._get(Field.X_EXPONENT))
    (low, low_lo), (high, high_lo) = np.ldexp(line._x_range(), -exponent).tolist()
    centre = math.ldexp(line._get(Field.X_MEAN_HI), -exponent)
    centre_lo = round(line._get(Field.X_MEAN_LO), 0) if low_lo or high_lo else 0.0
    factors = [(centre, centre_lo, _unit_scale((high - low) + (high_lo - low_lo)))] * degree
    if not line.has_intercept:
        factors[0] = 0.0, 0.0, _unit_scale(max(-low, high))
    return Basis(factors, exponent)


def _leja_basis(line: LineFit, x: Column, degree: int) -> Basis:
    """Each node is the x at which the polynomial so far is largest, which keeps the basis well
    conditioned at any degree and however x is spread."""
    exponent, span = int(line._get(Field.X_EXPONENT)), line._x_range()
    sample = x.viewed(lambda a: a[:: max(1, len(a) // _NODE_CANDIDATES)])
    hi, lo = np.broadcast_arrays(*line._context.x.exact(sample))
    used = ~(np.isnan(hi) | line._context.x.outside(sample, span))
    hi, lo = np.ldexp(np.c_[np.transpose(span), [hi[used], lo[used]]], -exponent)
    factors, values = [], np.ones(len(hi))
    node, node_lo = 0.0, 0.0
    largest = np.argmax(abs(hi - math.ldexp(line._get(Field.X_MEAN_HI), -exponent)))
    for k in range(degree):
        if k or line.has_intercept:
            node, node_lo = float(hi[largest]), float(lo[largest])
        values *= (hi - node) + (lo - node_lo)
        largest = np.argmax(abs(values))
        factors.append((node, node_lo, _unit_scale(values[largest])))
        values *= factors[-1][2]
    return Basis(factors, exponent)


def _in_powers_of_x(model: Factored, terms: Terms) -> Coefficients:
    """Expanding the basis cancels many digits, and may leave float64's range on the way."""
    from decimal import Context, Decimal, localcontext

    basis = terms.basis
    assert basis is not None

    def exact(halves: Any) -> Any:
        return np.frompyfunc(Decimal, 1, 1)(halves).sum(axis=0)

    with localcontext(Context(prec=60)):
        powers = np.identity(basis.degree + 1, object) * Decimal(1)
        expanded = [powers[0]]
        for node, node_lo, scale in basis.factors:
            last, root = expanded[-1], Decimal(node) + Decimal(node_lo)
            expanded.append((np.r_[0, last[:-1]] - root * last) * Decimal(scale))
        expansion = np.array(expanded).T
        estimates, directions = exact(model.estimates), expansion @ exact(model.directions)
        raw, sizes = expansion @ estimates, abs(expansion) @ abs(estimates)
        raw[abs(raw) < sizes * Decimal("1e-30")] = 0  # only rounding

        x_unit = exact(np.array(terms.xs[0].ticks_per(terms.per))) / Decimal(2) ** basis.x_exponent
        units = np.array([x_unit**k for k in range(basis.degree + 1)])
        raw, directions = raw * units, directions * units[:, None]
        exponents = np.array([int(max(abs(row)).adjusted() * 3.32) for row in directions])
        shrink = np.array([Decimal(2) ** -int(exponent) for exponent in exponents])
        raw, directions = (raw * shrink).astype(float), (directions * shrink[:, None]).astype(float)
    return coefficients(model, raw, directions, 1.0, exponents, terms.y_ticks)
