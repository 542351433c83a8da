"""Collects a fit's residuals and measures of influence, to be plotted."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._base.options import as_integer
from ..._core import FULL_LEVERAGE
from ..._data.adapters import library_of
from ..._data.convert import as_column
from ..._model.broadcasting import broadcast_together
from ..._present.plots import residuals as drawing
from ..._present.plots.style import Style
from ..base import Result, RowArguments
from ..diagnostics import fitted_rows, influence_of
from ..prediction import evaluate
from ..prediction.evaluate import Request
from ..prediction.points import points_at, resolve_weights
from .common import require_success, with_names_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_residuals(
    fit: Result,
    given: RowArguments,
    ax: Axes | None,
    color: object,
    label: str | None,
    marker: object,
    scatter_kws: Any,
) -> Axes:
    """Draw the residuals against the one x, or else against the fitted values."""
    style = Style(color=color, label=label, marker=marker, scatter_kws=scatter_kws)
    terms, data = fit._terms, given.data
    if data is None or fit._layout.column_names is not None or len(fit._shape) > 1:
        fit._require_one("plot_residuals")
    weighting, weights = resolve_weights(terms, given.weights, given.sigma, data)
    if weighting.function or weights is not None or (terms.weighted and data is not None):
        rows = fitted_rows(fit, given)
        request, are_standardised = rows.request, True
        residuals = influence_of(rows).standardized_residuals
    else:
        values = {"x": given.x, "y": given.y}
        request, are_standardised = evaluate.prepare(fit, data, values, absorb=given.absorb), False
        residuals = points_at(request.fit, request.new).residuals()
        residuals = np.where(evaluate.rows_left_out(request, np.ndim(residuals)), np.nan, residuals)
    if fit._has_one_x:
        x, variable = next(iter(request.new.columns.values())), terms.x
    else:
        x = as_column(points_at(request.fit, request.new).predict(), "x")
        variable = terms.y._replace(label=f"fitted {terms.y.label}")
    x, y = broadcast_together([x, as_column(residuals, "y")])
    shown = with_names_of(
        terms.for_predictor(variable), x if fit._has_one_x else None, request.new.columns["y"]
    )
    return drawing.plot_residuals(shown, x, y.values, are_standardised, ax, style)


def plot_diagnostics(
    fit: Result,
    given: RowArguments,
    axes: object,
    max_labels: int,
    color: object,
    marker: object,
    scatter_kws: Any,
) -> Any:
    """Draw the four diagnostic plots of a single fit."""
    style = Style(color=color, marker=marker, scatter_kws=scatter_kws)
    fit._require_one("plot_diagnostics")
    if as_integer("max_labels", max_labels) < 0:
        raise ValueError(f"max_labels must be 0 or more, not {max_labels}")
    rows = fitted_rows(fit, given)
    require_success(rows.fit)
    leverages, standardized, _, cooks_distances = map(np.ravel, influence_of(rows))
    diagnostics = drawing.Diagnostics(
        terms=rows.fit._terms,
        coefficient_count=rows.fit._coefficient_count,
        fitted=np.broadcast_to(rows.predict(), np.shape(rows.residuals)),
        residuals=np.ravel(rows.residuals),
        standardised=standardized,
        leverages=leverages,
        cooks_distances=cooks_distances,
        has_full_leverage=1 - leverages <= FULL_LEVERAGE,
        names_of=partial(_row_names, rows.request),
    )
    return drawing.plot_diagnostics(diagnostics, axes, style, max_labels)


def _row_names(request: Request, rows: NDArray[np.intp]) -> list[str]:
    """Return the rows' labels in their pandas index or, without one, their positions."""
    indexes = [column.row_labels for column in request.new.columns.values()]
    if library_of(request.table) == "pandas":
        indexes.append(request.table.index)
    index = next((index for index in indexes if index is not None), None)
    if index is None:
        return [*map(str, rows)]
    levels = [index[rows].get_level_values(k).astype(str) for k in range(index.nlevels)]
    return [", ".join(map(str, parts)) for parts in zip(*levels, strict=True)]
