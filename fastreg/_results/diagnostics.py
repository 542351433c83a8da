"""Checks of a fit against its rows, which must be given again because a result keeps none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._engine.elementwise import apply_formula
from .._engine.solutions.fit_array import Array, PerFit, as_field
from .._model.variables import Floats, scalar_or_array
from .base import Result, RowArguments
from .inference import assumed_scatter, coefficient_count, effective_n, residual_df
from .prediction.evaluate import Request, label_output, prepare, rows_left_out
from .prediction.points import points_at, resolve_weights
from .tuples import Influence

_SAFE_SQUARES = 1e200  # a sum of squares within this factor of 1 needs no scaling
_LEAST_EXPANDED = 0.25  # a Durbin–Watson statistic above this loses under a digit to cancellation


class FittedRows(NamedTuple):
    """The statistics of each row that was fitted. A row that was left out has NaN."""

    request: Request
    fit: Result  # for a curve, its straightened line
    predict: Callable[[], Any]  # returns that fit's fitted values
    residuals: Floats  # multiplied by the square root of the weight
    leverages: Floats
    weights: Floats


@np.errstate(all="ignore")
def fitted_rows(fit: Result, given: RowArguments) -> FittedRows:
    """Evaluate a fit at its own rows. A single fit raises ValueError if they are other rows."""
    if fit._decays:
        raise ValueError("diagnostics are not supported with halflife=")
    if fit._linear._terms.has_counts:
        raise ValueError("diagnostics are not supported with counts=; repeat the rows instead")
    if given.data is None and fit._layout.keys is not None and fit._layout.axis is None:
        raise ValueError(
            "each row needs its own group's fit, so pass data=, or call this on for_key(keys)"
        )
    weighting, values = resolve_weights(fit._terms, given.weights, given.sigma, given.data)
    fit = fit._compute()
    if fit._terms.factors:  # a row that the fit left out may have a level of its own
        fit = fit._with_terms(fit._terms._replace(allows_unseen=True))
    request = prepare(fit, given.data, {"x": given.x, "y": given.y}, values, given.absorb)
    rows, linear = points_at(request.fit, request.new).diagnose(weighting), request.fit._linear
    if linear._terms.weighted and not rows.weights:
        raise ValueError("this fit is weighted, so pass its rows' weights= or sigma= too")
    if rows.weights and not linear._terms.weighted:
        raise ValueError("this fit has no weights, so its rows take none")
    weights = weighting.as_weights(rows.weights, linear._terms) if rows.weights else np.ones(())
    if (weights < 0).any():
        raise ValueError("weights must be 0 or more")
    weights = np.where(weights > 0, weights, np.nan)
    weights = np.where(rows_left_out(request, np.ndim(rows.residuals)), np.nan, weights)
    residuals, leverages = np.asarray(rows.residuals), np.asarray(rows.leverages)
    if weights.size != 1 or weights.item() != 1:
        residuals, leverages = residuals * np.sqrt(weights), leverages * weights
    if not (fit._shape or linear._solution.status):
        _check_leverages(leverages, linear)
    return FittedRows(request, linear, rows.predict, residuals, leverages, weights)


def _check_leverages(leverages: Floats, fit: Result) -> None:
    """Raise unless these could be the fitted rows, or some of them.

    The leverages of all of a fit's rows add up to its number of coefficients.
    """
    count, total, n = leverages.size, leverages.sum(), effective_n(fit)
    if not np.isfinite(total):
        count, total = int(np.isfinite(leverages).sum()), np.nansum(leverages)
    if count > n:
        raise ValueError(
            f"{count:,} of these rows are usable, but the fit used {n:,}. Pass the rows that were "
            "fitted, with NaN for y in any that a missing key left out"
        )
    if count == n and abs(total / fit._coefficient_count - 1) > 0.01:
        raise ValueError("these are not the rows, or not the weights, that were fitted")


@np.errstate(all="ignore")
def influence_of(rows: FittedRows) -> Influence:
    """Return the rows' measures of influence, as arrays without labels."""
    fit, align = rows.fit, rows.request.new.per_fit
    of_fits = align(assumed_scatter(fit)), align(residual_df(fit)), coefficient_count(fit, align)
    operands = rows.residuals, rows.leverages, *of_fits
    outputs = apply_formula("influence", operands, fit._solution.workers)
    standardized, studentized, cooks = map(np.asarray, outputs)
    if fit._cov == "sigma":  # No row has a part in a known scatter.
        studentized = standardized
    return Influence(rows.leverages, standardized, studentized, cooks)


def influence(fit: Result, given: RowArguments) -> Influence:
    """Return the rows' measures of influence, labelled as the rows were."""
    rows = fitted_rows(fit, given)
    measures = Influence._make(map(scalar_or_array, influence_of(rows)))
    labelled: Influence = label_output(rows.request, measures)
    return labelled


@np.errstate(all="ignore")
def durbin_watson(fit: Result, given: RowArguments) -> PerFit:
    """Return Σ(e − the previous e)² / Σe², over the rows that were used."""
    shape, layout = fit._shape, fit._layout
    if shape and layout.rows is None:
        fit._require_one("durbin_watson of groups or windows")
    residuals: Array = np.asarray(fitted_rows(fit, given).residuals)
    if residuals.ndim != len(shape) + 1:
        raise ValueError("durbin_watson needs the rows in the shape in which they were fitted")
    residuals = np.moveaxis(residuals, (layout.axis or 0) if shape else 0, -1)
    squares = np.einsum("...i,...i", residuals, residuals)
    if np.all((squares > _SAFE_SQUARES**-1) & (squares < _SAFE_SQUARES)):  # and so no row is NaN
        # Expanding the squares needs no array of differences, but cancels if they are small.
        lagged = np.einsum("...i,...i", residuals[..., 1:], residuals[..., :-1])
        ends = residuals[..., 0] ** 2 + residuals[..., -1] ** 2
        if np.all((statistic := 2 - (2 * lagged + ends) / squares) > _LEAST_EXPANDED):
            return as_field(statistic)
        steps = np.diff(residuals)
        return as_field(np.einsum("...i,...i", steps, steps) / squares)
    residuals = residuals / np.fmax.reduce(abs(residuals), axis=-1, keepdims=True)
    # A row that was left out repeats the last residual, and so adds nothing to the differences.
    used = np.where(np.isnan(residuals), 0, np.arange(residuals.shape[-1]))
    filled = np.take_along_axis(residuals, np.maximum.accumulate(used, axis=-1), axis=-1)
    differences = np.nansum(np.square(np.diff(filled)), axis=-1)
    return as_field(differences / np.nansum(np.square(residuals), axis=-1))
