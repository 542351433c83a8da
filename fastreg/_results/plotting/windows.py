"""Collects the coefficients of windows, to be plotted against time."""

from __future__ import annotations

from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._data.column import Column
from ..._data.convert import as_column
from ..._data.dask_inputs import materialize
from ..._data.factorize import factorize
from ..._data.keys import key_columns
from ..._data.labels import columns_named, known_labels
from ..._engine.solutions.fit_array import Array
from ..._model.key_lookup import category_sort_order
from ..._model.layout import Layout
from ..._model.terms import Terms
from ..._model.window import time_levels
from ..._present.plots.coefficients import CoefficientSeries, plot_over_time
from ..._present.plots.style import Style
from ..base import Result, RowArguments
from ..inference import coefficient_named
from ..prediction import tables
from .common import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_windows(
    fits: Result,
    given: RowArguments,
    style: Style,
    ax: Axes | None,
    x_on_y: bool,
    by: object,
    on: object,
    names: str | list[str] | None,
) -> Axes:
    """Draw the named coefficients of windows over time."""
    if style.band == "prediction":
        raise ValueError("a plot of windows shows coefficients, which have no prediction band")
    is_given = {
        "y": given.y is not None,
        "weights": given.weights is not None,
        "sigma": given.sigma is not None,
        "x_on_y": x_on_y,
        "digits": style.digits != Style().digits,
        "residuals": style.residuals,
        "marker": style.marker is not None,
        "scatter_kws": style.scatter_kws is not None,
    }
    if unused := [name for name in is_given if is_given[name]]:
        raise ValueError(f"a plot of windows shows coefficients, and so takes no {unused[0]}")
    return plot_over_time(_coefficient_series(fits, given, by, on, names), ax, style)


def _unit_of(terms: Terms, name: str) -> str | None:
    """Return the unit of the named coefficient, if it is known."""
    units = {"intercept": None if terms.y.clock else terms.y.shown_unit(None)}
    units["slope"] = terms.slope_unit()
    return (units | dict(zip(terms.names, terms.coef_units(), strict=True))).get(name)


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
            times = times.viewed(itemgetter(np.argsort(windows)))
        rows_by_key = {
            key: rows if isinstance(rows, slice) else np.sort(windows[rows])
            for key, rows in rows_by_key.items()
        }
    if isinstance(names, str):
        names = [names]
    elif not names:
        names = ["slope"] if terms.kind == "line" else terms.names
    series_shape = shape[:axis] + shape[axis + 1 :]
    check_count(len(names) * len(rows_by_key) * int(np.prod(series_shape)))
    series_layout = layout.indexed_by((*[slice(None)] * axis, 0, ...), len(shape))
    shown, curves = terms.for_predictor(), []
    for series in np.ndindex(*series_shape):
        for key, rows in rows_by_key.items():
            selected = fits._linear._select((*series[:axis], rows, *series[axis:]))
            label = ", ".join(filter(None, [key, series_layout.name_at(series)]))
            own_times = times.viewed(itemgetter(rows))
            for name in names:
                coefficient = partial(coefficient_named, selected, name)
                unit = _unit_of(fits._linear._terms, name)
                curves.append(CoefficientSeries(shown, name, unit, label, own_times, coefficient))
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
    check_count(len(groups.keys))
    indexes = groups.codes()
    if len(indexes) != count:
        raise ValueError(f"there are {count:,} windows, but {len(indexes):,} keys")
    layout = Layout(keys=groups.keys, key_orders=[key.column.key_order for key in keys])
    return {layout.name_at([k]): np.flatnonzero(indexes == k) for k in category_sort_order(layout)}
