"""Checks the arguments of a result's plots, and collects what `_present` draws for them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import FitError
from .._base.options import as_digits, check_choice
from .._core import Field
from .._data.column import Column
from .._data.convert import as_column, as_vectors
from .._data.dask_inputs import materialize
from .._data.factorize import factorize, key_fields, match_keys
from .._data.keys import key_columns
from .._data.labels import columns_named, known_labels
from .._engine.solutions.fit_array import Array
from .._engine.solutions.model_array import ModelArray
from .._model.broadcasting import broadcast_together
from .._model.key_lookup import category_sort_order
from .._model.layout import ONE_FIT, Layout
from .._model.terms import Terms
from .._model.transforms import as_transforms, transformed_name
from .._model.variables import UNKNOWN_RANGE, ValueRange
from .._model.window import time_levels
from .._present import plot as drawing
from .._present.plot import CoefficientSeries, Style
from .._present.plot_labels import Equation, PlottedFit
from .base import Result, RowArguments
from .diagnostics import fitted_rows, influence_of
from .distributions import checked_level
from .inference import coefficient_named, status_of
from .prediction import evaluate, tables
from .prediction.arguments import align_one_x
from .prediction.points import mask_outside_domain, points_at, resolve_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FITS = 10  # the number of colours in Matplotlib's own cycle


def checked_style(
    given: RowArguments,
    band: str | None,
    level: float,
    color: object,
    label: str | None,
    digits: int,
    xlim: object,
) -> Style:
    """Validate the keywords of `plot` that choose how it looks."""
    if band is not None:
        check_choice("band", band, ("confidence", "prediction"))
    elif level != 0.95:
        raise ValueError("level is that of the band, so it cannot go with band=None")
    if band != "prediction" and (given.weights is not None or given.sigma is not None):
        raise ValueError('weights and sigma are those of a new point, for band="prediction"')
    return Style(band, checked_level(level), color, label, as_digits(digits), xlim)


def plot(
    fits: Result,
    given: RowArguments,
    style: Style,
    ax: Axes | None,
    x_on_y: bool,
    by: object,
    on: object,
    names: str | list[str] | None,
) -> Axes:
    """Draw the named coefficients of windows, or the points and curves of other fits."""
    layout = fits._layout
    if fits._shape and layout.has_a_fit_for_each_row and layout.keys is None:
        if style.band == "prediction":
            raise ValueError("a plot of windows shows coefficients, which have no prediction band")
        if given.y is not None or x_on_y or style.digits != 3:
            raise ValueError(
                "a plot of windows shows coefficients, and so takes no y, x_on_y or digits"
            )
        return drawing.plot_coefficients(_coefficient_series(fits, given, by, on, names), ax, style)
    if on is not None or names is not None:
        raise ValueError("on and terms are for a plot of windows")
    fits = _without_plain_formula(fits)
    if not fits._has_one_x:
        raise ValueError("plot needs a model of one x; for others, use plot_residuals")
    weights, sigma = given.weights, given.sigma
    if np.ndim(weights) or np.ndim(sigma) or isinstance(weights or sigma, str):
        raise ValueError("weights must be one number here, or a function: that of a new point")
    if not fits._shape:
        _require_success(fits)
    plotted_fits = [
        _plotted_fit(fit, name, points, weights, sigma, x_on_y)
        for fit, name, points in _points_by_fit(fits, given, by)
    ]
    return drawing.plot_fits(plotted_fits, ax, style)


def plot_residuals(
    fit: Result, given: RowArguments, ax: Axes | None, color: object, label: str | None
) -> Axes:
    """Draw the residuals against the one x, or else against the fitted values."""
    terms, data = fit._terms, given.data
    if data is None or fit._layout.column_names is not None or len(fit._shape) > 1:
        fit._require_one("plot_residuals")
    weighting, weights = resolve_weights(terms, given.weights, given.sigma, data)
    if weighting.function or weights is not None or (terms.weighted and data is not None):
        rows = fitted_rows(fit, given)
        request, name = rows.request, "standardised residual"
        residuals = influence_of(rows).standardized_residuals
    else:
        values = {"x": given.x, "y": given.y}
        request, name = evaluate.prepare(fit, data, values, absorb=given.absorb), None
        residuals = points_at(request.fit, request.new).residuals()
        residuals = np.where(evaluate.rows_left_out(request, np.ndim(residuals)), np.nan, residuals)
    if fit._has_one_x:
        x, variable = next(iter(request.new.columns.values())), terms.x
    else:
        x = as_column(points_at(request.fit, request.new).predict(), "x")
        variable = terms.y._replace(label=f"fitted {terms.y.label}")
    x, y = broadcast_together([x, as_column(residuals, "y")])
    shown = terms.for_predictor(variable)
    return drawing.plot_residuals(shown, x, y.values, name, ax, color, label)


def plot_diagnostics(fit: Result, given: RowArguments, axes: object) -> Any:
    """Draw the four diagnostic plots of a single fit."""
    fit._require_one("plot_diagnostics")
    rows = fitted_rows(fit, given)
    _require_success(rows.fit)
    leverages, standardized, *_ = influence_of(rows)
    numbers = rows.predict(), rows.residuals, standardized, leverages
    return drawing.plot_diagnostics(rows.fit._terms, *numbers, rows.fit._coefficient_count, axes)


def _require_success(fit: Result) -> None:
    if fit._solution.status:
        raise FitError(f"there is no fit to plot: its status is {status_of(fit).name}")


def _check_count(count: int) -> None:
    if not 0 < count <= _MOST_FITS:
        raise ValueError(
            f"plot draws up to {_MOST_FITS} fits together, but these are {count:,}; pick some, as "
            "in fits[:5], or a single fit with for_key"
        )


# Fits with their points


def _without_plain_formula(fit: Result) -> Result:
    """Drop a formula that only names two columns, since that is a model of one x."""
    terms = fit._terms
    labels = {variable.label for variable in terms.variables}
    if terms.formula and len(terms.xs) == 1 and labels <= set(terms.formula.columns):
        return fit._with_terms(terms._replace(formula=None))
    return fit


def _plotted_fit(
    fit: Result, name: str, points: Sequence[Column], weights: object, sigma: object, x_on_y: bool
) -> PlottedFit:
    """Describe a single fit for drawing. It has a `name` if it is one of several."""
    swap = getattr(fit, "x_on_y", None) if x_on_y else None
    if x_on_y and swap is None:
        raise ValueError("x_on_y is for straight lines")
    (x, y), has_fit = points, not fit._solution.status
    return PlottedFit(
        terms=fit._terms,
        name=name,
        x=x,
        y=y,
        span=_range_of_points(fit._terms, x, y) if name else fit._x_ranges()[0],
        equation=_equation(fit) if has_fit else None,
        r_squared=fit._get(Field.R_SQUARED),
        is_straightened=fit._linear is not fit,
        predict=partial(evaluate.predict, fit),
        bands={
            "confidence": partial(evaluate.confidence_band, fit),
            "prediction": partial(evaluate.prediction_band, fit, weights=weights, sigma=sigma),
        },
        in_domain=partial(mask_outside_domain, fit._terms),
        other=_plotted_fit(swap(), "", [y, x], None, None, False) if swap and has_fit else None,
    )


def _equation(fit: Result) -> Equation:
    """Return the equation of a single fit of one x, for the legend."""
    solution, curve = fit._solution, fit._terms.curve
    if isinstance(solution, ModelArray):
        slopes = solution.estimates[1:].tolist()
    else:
        slopes = [fit._linear._get(Field.SLOPE)]
    coefficients = [fit._linear._get(Field.INTERCEPT), *slopes]
    if curve is None:
        return Equation("polynomial", coefficients, solution.has_intercept)
    kind = curve.model if isinstance(curve.model, str) else "custom"
    transforms = as_transforms(curve.model)
    forms = transformed_name(transforms.x, "{}"), transformed_name(transforms.y, "{}")
    return Equation(kind, coefficients, solution.has_intercept, *forms, transforms.y)


def _range_of_points(terms: Terms, x: Column, y: Column) -> ValueRange:
    """Return the range of x in the complete points, for one of many fits, which keeps none."""
    ticks = terms.x.exact(x)[0]
    ticks = ticks[np.isfinite(ticks + terms.y.exact(y)[0])]
    return [(ticks.min(), 0.0), (ticks.max(), 0.0)] if ticks.size else UNKNOWN_RANGE


def _points_by_fit(
    fits: Result, given: RowArguments, by: object
) -> list[tuple[Result, str, list[Column]]]:
    """Return each single fit with its name, and with the x and y of its own points."""
    shape, layout = fits._shape, fits._layout
    if by is not None and layout.keys is None:
        raise ValueError("by is for a plot of fits by group")
    if shape:
        _check_count(int(np.prod(shape)))
        if len(shape) > 1 or (layout.keys is None and layout.rows is None):
            fits._require_one("plot")
    if layout.keys is not None:
        points, groups = _points_with_groups(fits, given, by)
        parts = [(k, _take(points, groups == k)) for k in range(shape[0])]
    else:
        request = evaluate.prepare(fits, given.data, {"x": given.x, "y": given.y})
        new = request.new
        points = broadcast_together([next(iter(new.columns.values())), new.columns["y"]])
        if not shape:
            is_left_out = evaluate.rows_left_out(request, points[0].values.ndim)
            return [
                (fits, "", _take(points, ~is_left_out.ravel()) if is_left_out.any() else points)
            ]
        axis = -1 if new.view(np.empty(shape)).shape[-1] == shape[0] else -2  # of the series
        order = new.view(np.arange(shape[0])).ravel().tolist()  # labels may have permuted them
        parts = [
            (k, [column.viewed(partial(np.take, indices=j, axis=axis)) for column in points])
            for j, k in enumerate(order)
        ]
    return [(fits._select(k), layout.name_at([k]), own) for k, own in parts]


def _take(columns: Sequence[Column], rows: Array | slice) -> list[Column]:
    return [column.viewed(lambda array: array[rows]) for column in columns]


def _points_with_groups(
    fits: Result, given: RowArguments, by: object
) -> tuple[list[Column], Array]:
    """Return x and y, and the index of each row's fit, which is -1 if its group is not there."""
    values, terms, layout = {"x": given.x, "y": given.y, "by": by}, fits._terms, fits._layout
    if given.data is not None:
        table = tables.checked_table(given.data)
        values = tables.find_columns_in(table, terms, ONE_FIT, values)
        if by is None:
            values["by"] = tables.find_keys_in(table, terms, layout)
    if any(value is None for value in values.values()):
        raise TypeError("a plot of groups needs data=, or x, y and each row's key as by=")
    x, y, by = materialize(list(values.values()))
    keys = key_columns(by)
    columns = align_one_x(terms, {"x": x, "y": y}).columns.values()
    x, y, *_ = as_vectors(*columns, *(key.column for key in keys))
    groups = factorize(keys, 1)
    return [x, y], groups.lookup(match_keys(key_fields(groups.keys), np.asarray(layout.keys)))


# Coefficients of windows


def _coefficient_series(
    fits: Result, given: RowArguments, by: object, on: object, names: str | list[str] | None
) -> list[CoefficientSeries]:
    """Return one curve over time for each coefficient of each series and of each key."""
    terms, shape, layout = fits._terms, fits._shape, fits._layout
    axis = layout.axis or 0
    table = None if given.data is None else tables.checked_table(given.data)
    count = shape[axis]
    times, is_in_table_order = _window_times(fits, given.x, table, on)
    rows_by_key = _rows_by_key(terms, table, by, count)
    if times.values.shape != (count,):
        raise ValueError(
            f"there are {count:,} windows, but the times have the shape {times.values.shape}"
        )
    if table is not None:
        windows = tables.match_windows(table, terms, layout, shape)
        if not np.array_equal(np.sort(windows), np.arange(count)):
            raise ValueError("data must hold all the rows that were fitted, in any order")
        if is_in_table_order:
            (times,) = _take([times], np.argsort(windows))
        rows_by_key = {
            key: rows if isinstance(rows, slice) else np.sort(windows[rows])
            for key, rows in rows_by_key.items()
        }
    if isinstance(names, str):
        names = [names]
    elif not names:
        names = ["slope"] if terms.kind == "line" else terms.names
    series_shape = shape[:axis] + shape[axis + 1 :]
    _check_count(len(names) * len(rows_by_key) * int(np.prod(series_shape)))
    series_layout = layout.indexed_by((*[slice(None)] * axis, 0, ...), len(shape))
    shown, curves = terms.for_predictor(), []
    for series in np.ndindex(*series_shape):
        for key, rows in rows_by_key.items():
            selected = fits._linear._select((*series[:axis], rows, *series[axis:]))
            label = ", ".join(filter(None, [key, series_layout.name_at(series)]))
            (own_times,) = _take([times], rows)
            for name in names:
                coefficient = partial(coefficient_named, selected, name)
                curves.append(CoefficientSeries(shown, name, label, own_times, coefficient))
    return curves


def _window_times(fits: Result, x: object, table: Any, on: object) -> tuple[Column, bool]:
    """Return the windows' times, and whether they were given and so are in the table's order.

    They are the times that the windows were measured in; or else x if it holds times, the index,
    or the rows' numbers.
    """
    terms, layout = fits._terms, fits._layout
    axis = layout.axis or 0
    known = () if table is None else known_labels(table)
    if on is None and terms.remembered.on in known:
        on = terms.remembered.on
    elif on is None and terms.x.clock and fits._has_one_x:
        is_in_table = "x" in terms.remembered.named and terms.x.label in known
        on = terms.x.label if x is None and is_in_table else x
    if on is not None:
        name = on if isinstance(on, str) and known else None
        column = as_column(tables.column_of(table, name) if name else on, "on")
        default = "time" if column.clock else "on"
        return column._replace(label=name or column.label or default), True
    labels = layout.labels(axis)
    if len(levels := time_levels(labels)) == 1:
        (labels,) = levels
    elif labels is None or labels.dtype.kind not in "iuf":
        return Column("row", np.arange(fits._shape[axis])), False
    column = as_column(labels, "row")
    default = "time" if column.clock and not layout.by_name else str(layout.dims[axis])
    return column._replace(label=column.label or default), False


def _rows_by_key(terms: Terms, table: Any, by: object, count: int) -> dict[str, Array | slice]:
    """Return each key's rows under its name, or all the rows under "" if there are no keys."""
    fitted_by = terms.remembered.by
    if by is None and fitted_by is None:
        return {"": slice(None)}
    if table is not None and isinstance(by, str):
        by = columns_named(table, [by], "data")
    elif table is not None and by is None and fitted_by:
        by = columns_named(table, fitted_by, "data")
    if by is None:
        raise TypeError("each key has its own windows, so pass data=, or each row's key as by=")
    keys = key_columns(*materialize([by]))
    groups = factorize(keys, 1)
    _check_count(len(groups.keys))
    indexes = groups.codes()
    if len(indexes) != count:
        raise ValueError(f"there are {count:,} windows, but {len(indexes):,} keys")
    layout = Layout(keys=groups.keys, key_orders=[key.column.key_order for key in keys])
    return {layout.name_at([k]): np.flatnonzero(indexes == k) for k in category_sort_order(layout)}
