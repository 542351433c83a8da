"""From a result and its rows to what a plot draws: a subject for each fit, or each drift."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._data.column import Column
from .._data.convert import as_column, as_vectors
from .._data.distinct_keys import find_groups
from .._data.factorize import fields_of, places_of
from .._data.keys import key_columns
from .._data.tables import columns_named, known_labels
from .._data.together import materialize
from .._model.broadcasting import broadcast_together
from .._model.key_lookup import in_own_order
from .._model.layout import ONE_FIT, Layout
from .._model.times import time_levels
from .._model.variables import UNKNOWN_SPAN, Context, Span
from .._present.plot import Drift, Subject
from .prediction.new_values import for_lines
from .prediction.tables import (
    checked_table,
    column_of,
    keys_in_table,
    values_in_table,
    windows_of_rows,
)

MOST_FITS = 10  # the colours in Matplotlib's own cycle


def _check_count(count: int) -> None:
    if not 0 < count <= MOST_FITS:
        raise ValueError(
            f"plot draws up to {MOST_FITS} fits together, but these are {count:,}; pick some, as "
            "in fits[:5], or a single fit with for_key"
        )


def _span_of(context: Context, x: Column, y: Column) -> Span:
    """One of many fits keeps no range, so its points give it."""
    ticks = context.x.exact(x)[0]
    ticks = ticks[np.isfinite(ticks + context.y.exact(y)[0])]
    return [(ticks.min(), 0.0), (ticks.max(), 0.0)] if ticks.size else UNKNOWN_SPAN


def _subject(
    fit: Any, name: str, points: Sequence[Column], new_point: Any, x_on_y: bool
) -> Subject:
    if x_on_y and not hasattr(fit, "x_on_y"):
        raise ValueError("x_on_y is for straight lines")
    (x, y), is_fitted = points, not fit._fit_status
    bands = {
        "confidence": fit.confidence_band,
        "prediction": partial(fit.prediction_band, **new_point),
    }
    return Subject(
        context=fit._context,
        name=name,
        x=x,
        y=y,
        span=_span_of(fit._context, x, y) if name else fit._x_range(),
        equation=fit._plot_equation() if is_fitted else None,
        r_squared=fit.r_squared,
        is_straightened=fit._straightened() is not fit,
        heights=fit.predict,
        bands=bands,
        in_domain=fit._in_domain,
        other=_subject(fit.x_on_y(), "", [y, x], {}, False) if x_on_y and is_fitted else None,
    )


def of_fits(
    fits: Any, x: Any, y: Any, data: Any, by: Any, new_point: Any, x_on_y: bool
) -> list[Subject]:
    layout = fits._layout()
    if by is not None and layout.keys is None:
        raise ValueError("by is for a plot of fits by group")
    if fits.shape:
        _check_count(int(np.prod(fits.shape)))
        if len(fits.shape) > 1 or layout.keys is layout.rows is None:
            fits._require_one("plot")
    if layout.keys is None:
        new = (asked := fits._asked(data, x=x, y=y)).new
        given = broadcast_together([next(iter(new.columns.values())), new.columns["y"]])
        if not fits.shape:
            if (is_out := asked.left_out(given[0].values)).any():
                given = [column.viewed(lambda a: a[~is_out.ravel()]) for column in given]
            return [_subject(fits, "", given, new_point, x_on_y)]
        across = -1 if new.view(np.empty(fits.shape)).shape[-1] == len(fits) else -2
        places = new.view(np.arange(len(fits))).ravel()  # labels may have put them in an order
        parts = [
            (place, [c.viewed(partial(np.take, indices=k, axis=across)) for c in given])
            for k, place in enumerate(places)
        ]
    else:
        given, places = _rows_by_key(fits, x, y, data, by)
        parts = [
            (k, [c.viewed(lambda a, k=k: a[places == k]) for c in given]) for k in range(len(fits))
        ]
    return [_subject(fits[int(k)], layout.name_at([k]), own, new_point, x_on_y) for k, own in parts]


def _rows_by_key(fits: Any, x: Any, y: Any, data: Any, by: Any) -> tuple[Any, Any]:
    """x and y, and the place of each row's fit. Rows of other groups have -1."""
    given, layout = {"x": x, "y": y, "by": by}, fits._layout()
    if data is not None:
        given = values_in_table(table := checked_table(data), fits._context, ONE_FIT, given)
        given["by"] = keys_in_table(table, fits._context, layout) if by is None else given["by"]
    if any(value is None for value in given.values()):
        raise TypeError("a plot of groups needs data=, or x, y and each row's key as by=")
    x, y, by = materialize(list(given.values()))
    keys = key_columns(by)
    columns = for_lines(fits._context, x=x, y=y).columns.values()
    x, y, *_ = as_vectors(*columns, *(key.column for key in keys))
    found = find_groups(keys, 1)
    return [x, y], found.places(places_of(fields_of(found.keys), layout.keys), 1)


def drifts(fits: Any, x: Any, data: Any, by: Any, on: Any, terms: Any) -> list[Drift]:
    """Of windows: each coefficient of each series, and of each key."""
    layout, lines = fits._layout(), fits._straightened()
    table = None if data is None else checked_table(data)
    rows = fits.shape[layout.axis]
    (times, is_in_table), parts = _times(fits, x, table, on), _parts_by_key(fits, table, by, rows)
    if times.values.shape != (rows,):
        raise ValueError(
            f"there are {rows:,} windows, but the times have the shape {times.values.shape}"
        )
    if table is not None:
        places = windows_of_rows(table, fits._context, layout, fits.shape)
        if not np.array_equal(np.sort(places), np.arange(rows)):
            raise ValueError("data must hold all the rows that were fitted, in any order")
        if is_in_table:
            times = times.viewed(lambda a: a[np.argsort(places)])
        parts = {
            key: own if type(own) is slice else np.sort(places[own]) for key, own in parts.items()
        }
    names = [terms] if isinstance(terms, str) else terms or getattr(lines, "names", ["slope"])
    others = [size for k, size in enumerate(fits.shape) if k != layout.axis]
    _check_count(len(names) * len(parts) * int(np.prod(others)))
    labels, found = layout.after((*[slice(None)] * layout.axis, 0, ...), len(fits.shape)), []
    for series in np.ndindex(*others):
        for key, own in parts.items():
            some = lines[(*series[: layout.axis], own, *series[layout.axis :])]
            whose, at = (
                ", ".join(filter(None, [key, labels.name_at(series)])),
                times.viewed(
                    lambda a, own=own: a[own]  # type: ignore[misc]
                ),
            )
            found += [
                Drift(fits._context, n, whose, at, partial(some.coefficient, n)) for n in names
            ]
    return found


def _times(fits: Any, x: Any, table: Any, on: Any) -> tuple[Column, bool]:
    """Those that the windows were measured in, or else x's, the index or the rows' numbers.

    And whether they were given, and so lie as the rows of any table do.
    """
    context, layout = fits._context, fits._layout()
    labels, known = layout.labels(layout.axis), () if table is None else known_labels(table)
    if on is None and context.remembered.on in known:
        on = context.remembered.on
    elif on is None and context.x.clock and fits._has_one_x():
        is_found = "x" in context.remembered.named and context.x.label in known
        on = context.x.label if x is None and is_found else x
    if on is not None:
        name = on if isinstance(on, str) and known else None
        column = as_column(column_of(table, name) if name else on, "on")
        return column._replace(
            label=name or column.label or ("time" if column.clock else "on")
        ), True
    if len(levels := time_levels(labels)) == 1:
        (labels,) = levels
    elif labels is None or labels.dtype.kind not in "iuf":
        return Column("row", np.arange(fits.shape[layout.axis])), False
    column, name = as_column(labels, "row"), layout.dims[layout.axis]
    name = "time" if column.clock and not layout.by_name else str(name)
    return column._replace(label=column.label or name), False


def _parts_by_key(fits: Any, table: Any, by: Any, rows: int) -> dict[str, Any]:
    names = fits._context.remembered.by
    if by is None and names is None:
        return {"": slice(None)}
    if table is not None and (names if by is None else isinstance(by, str)):
        by = columns_named(table, names if by is None else [by], "data")
    if by is None:
        raise TypeError("each key has its own windows, so pass data=, or each row's key as by=")
    found = find_groups(keys := key_columns(*materialize([by])), 1)
    _check_count(len(found.keys))
    if len(places := found.places(np.arange(len(found.keys)), 1)) != rows:
        raise ValueError(f"there are {rows:,} windows, but {len(places):,} keys")
    layout = Layout(keys=found.keys, key_orders=[key.column.key_order for key in keys])
    return {layout.name_at([k]): np.flatnonzero(places == k) for k in in_own_order(layout)}
