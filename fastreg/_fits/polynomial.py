"""`fit_polynomial`: least squares on the powers of one x."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._base.errors import FitError
from .._base.options import NanPolicy, as_integer, as_options
from .._core import Field
from .._engine.model_array import Coefficients, Dependent, Factored, coefficients, factored, failed
from .._engine.models import Design, gather
from .._input.column import Column
from .._input.door import as_columns, as_floats, as_vectors
from .._input.terms import Basis, Terms
from .._results.line_fit import LineFit
from .._results.model_fit import ModelFit
from .._sources.driver import loaded
from .line import fit_columns

HIGHEST_DEGREE = 30
_HIGHEST_PLAIN_POWER = 6
_TOLERABLE_INFLATION = 1e8  # of centred powers; beyond it, the fit is redone in Leja's basis
_WORST_WEIGHTED_INFLATION = 1e16  # double-double has 14 digits left there
_LEAST_ROOT_OF_WEIGHT = 1e-14  # of a node, beside the second; the intercept absorbs the first
_NODE_CANDIDATES, _ROWS_AT_ONCE = 16_384, 1 << 16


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
        terms = terms._replace(basis=_leja_basis(line, columns, degree))
        cause = f"{context.x.label} has too few distinct values"
        cause += ", among the rows whose weights are not negligible," * context.weighted
        try:
            found = solve(terms)
        except Dependent as error:
            raise FitError(
                f"{terms.names[error.column]!r} depends on the lower powers: {cause} for degree "
                f"{degree}"
            ) from None
        if context.weighted and not found.worst_inflation <= _WORST_WEIGHTED_INFLATION:
            raise FitError(f"{cause} to fit degree {degree} accurately")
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


def _candidates(line: LineFit, columns: Sequence[Column]) -> Any:
    """Some rows that were fitted: x's two halves, and the root of the weight."""
    x, _, *weights = columns
    step, span = max(1, len(x.values) // _NODE_CANDIDATES), line._x_range()

    def rows(which: slice) -> Any:
        some = [column.viewed(lambda a: a[which]) for column in columns]
        weight = as_floats(some[2], "weights") if weights else 1.0
        hi, lo, weight = np.broadcast_arrays(*line._context.x.exact(some[0]), weight)
        has_y = ~np.isnan(line._context.y.exact(some[1])[0])
        used = ~np.isnan(hi) & has_y & (weight > 0)
        return np.array([hi[used], lo[used], np.sqrt(weight[used])])

    if not weights:
        return np.c_[np.r_[np.transpose(span), [[1, 1]]], rows(np.s_[::step])]
    found = [rows(np.s_[::step])]
    for start in range(0, len(x.values) if step > 1 else 0, _ROWS_AT_ONCE):
        if (part := rows(np.s_[start : start + _ROWS_AT_ONCE])).size:
            heaviest = np.argsort(-part[2])[: 2 * HIGHEST_DEGREE]
            found.append(part[:, [part[0].argmin(), part[0].argmax(), *heaviest]])
    return np.hstack(found)


def _leja_basis(line: LineFit, columns: Sequence[Column], degree: int) -> Basis:
    """Each node is the x at which the weighted polynomial so far is largest, which keeps the basis
    well conditioned at any degree and however x and the weights are spread."""
    exponent = int(line._get(Field.X_EXPONENT))
    *halves, roots = _candidates(line, columns)
    hi, lo = np.ldexp(halves, -exponent)
    factors, values, chosen = [], roots / roots.max(), []
    node, node_lo = 0.0, 0.0
    largest = np.argmax(values * abs(hi - math.ldexp(line._get(Field.X_MEAN_HI), -exponent)))
    for k in range(degree):
        if k or line.has_intercept:
            node, node_lo = float(hi[largest]), float(lo[largest])
        values *= (hi - node) + (lo - node_lo)
        largest = np.argmax(abs(values))
        factors.append((node, node_lo, _unit_scale(values[largest])))
        values *= factors[-1][2]
        chosen.append(roots[largest])
    if min(chosen) < _LEAST_ROOT_OF_WEIGHT * chosen[0]:
        raise FitError(
            f"weights span too wide a range for degree {degree}: the highest powers would rest on "
            "rows whose weights are lost beside those of the others"
        )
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
