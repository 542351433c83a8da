"""The default x of a fit that was given `x=None`, which is each row's position."""

from typing import Any

import numpy as np

from ..._base.extras import require
from ..._data.adapters import is_xarray, library_of
from ..._data.column import Column
from ..base import Result


def with_default_positions(
    fit: Result, values: dict[str, Any], table: Any = None
) -> dict[str, Any]:
    """Return a method's arguments with the positions as x, if that was left out and they are known.

    `table` is the method's `data`, if it has any.
    """
    positions, layout, shape = fit._terms.remembered.positions, fit._layout, fit._shape
    if positions is None or values.get("x", True) is not None:
        return values
    dims, axis = list(layout.dims), layout.axis or 0
    if (x := positions.of_fits) is not None:
        if table is not None and layout.has_a_fit_for_each_row and not layout.by_name:
            return values | {"x": _for_rows_of(table, fit, x)}
    elif positions.rows is not None and not positions.are_within_keys:
        x = np.arange(positions.rows).reshape([1] * axis + [-1] + [1] * (len(shape) - axis))
        dims.insert(axis, positions.dimension)
        if table is not None and library_of(table) and len(table) != positions.rows:
            raise ValueError(
                f"x is by default the position of each of the {positions.rows:,} fitted rows, but "
                f"data has {len(table):,}; pass x"
            )
    else:
        raise TypeError(
            "x was each row's position within its key, so pass x, or give all the "
            f"{positions.rows:,} fitted rows as data= or their keys to for_key"
        )
    is_named = layout.by_name if shape else positions.dimension is not None
    if is_named and x.ndim and (shape or is_xarray(values.get("y"))):
        varying = [k for k in range(x.ndim) if x.shape[k] != 1 or dims[k] not in layout.dims]
        vector = x.reshape([x.shape[k] for k in varying])
        return values | {
            "x": require("xarray", "a DataArray").DataArray(vector, dims=[dims[k] for k in varying])
        }
    return values | {"x": x}


def _for_rows_of(table: Any, fit: Result, of_fits: Any) -> Column:
    """Return the position of each row of a table, which may hold only some of the fitted rows."""
    from .tables import match_windows

    windows = match_windows(table, fit._terms, fit._layout, fit._shape)
    labels = table.index if library_of(table) == "pandas" else None
    return Column("x", of_fits.ravel()[windows], row_labels=labels)
