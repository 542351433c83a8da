"""The default x of a fit that was given `x=None`, which is each row's position."""

from typing import Any

import numpy as np

from ..._base.extras import require
from ..._data.adapters import is_xarray, library_of
from ..._data.column import Column, Integers
from ..._data.factorize import factorize
from ..._data.keys import key_columns
from ..._data.labels import columns_named
from ..._model.positions import RowPositions
from ..base import Result
from .arguments import align_one_x


def with_default_positions(
    fit: Result, values: dict[str, Any], table: Any = None
) -> dict[str, Any]:
    """Return a method's arguments with the positions as x, if that was left out and they are known.

    `table` is the method's `data`, if it has any.
    """
    remembered, layout, shape = fit._terms.remembered, fit._layout, fit._shape
    positions = remembered.positions
    if positions is None or values.get("x", True) is not None:
        return values
    dims, axis = list(layout.dims), layout.axis or 0
    if (x := positions.of_fits) is not None:
        if shape and not layout.by_name:
            return values | {"x": _of_selected_fits(fit, x, values, table)}
    elif positions.are_within_keys:
        is_known = table is not None and remembered.key  # One group's fit has been selected.
        keys = columns_named(table, list(remembered.key), "data") if is_known else None
        return values | {"x": positions_within(positions, keys)}
    else:
        x = np.arange(positions.rows or 0).reshape([1] * axis + [-1] + [1] * (len(shape) - axis))
        dims.insert(axis, positions.dimension)
        if table is not None and not is_xarray(table):
            _check_row_count(table, x.size)
    is_named = layout.by_name if shape else positions.dimension is not None
    if is_named and x.ndim and (shape or is_xarray(values.get("y"))):
        varying = [k for k in range(x.ndim) if x.shape[k] != 1 or dims[k] not in layout.dims]
        x, names = x.reshape([x.shape[k] for k in varying]), [dims[k] for k in varying]
        return values | {"x": require("xarray", "a DataArray").DataArray(x, dims=names)}
    return values | {"x": x}


def positions_within(positions: RowPositions, keys: Any) -> Integers:
    """Return each row's position within its key, or raise unless these are all the rows' keys."""
    if keys is not None:
        codes = factorize(key_columns(keys), 1).codes()
        if (found := positions.for_keys(codes, 0, 1).of_fits) is not None:
            return found
    raise TypeError(
        "x was each row's position within its key, so pass x, or give all the "
        f"{positions.rows:,} fitted rows as data= or their keys to for_key"
    )


def _check_row_count(table: Any, rows: int) -> None:
    from .tables import row_count

    if row_count(table) != rows:
        raise ValueError(
            f"x is by default the position of each of the {rows:,} fitted rows, but data has "
            f"{row_count(table):,}; pass x"
        )


def _of_selected_fits(fit: Result, of_fits: Integers, values: dict[str, Any], table: Any) -> Any:
    """Return the positions of the fits that a table's rows or the values' labels select."""
    from .tables import match_windows

    terms, layout, shape = fit._terms, fit._layout, fit._shape
    if table is not None and layout.has_a_fit_for_each_row:
        windows = match_windows(table, terms, layout, shape)
        labels = table.index if library_of(table) == "pandas" else None
        return Column("x", of_fits.ravel()[windows], row_labels=labels)
    if labelled := {role: own for role, own in values.items() if library_of(own) == "pandas"}:
        aligned = align_one_x(terms, {"x": 0, **labelled}, shape, fit._alignment)
        return aligned.view(np.broadcast_to(of_fits, shape))
    return of_fits
