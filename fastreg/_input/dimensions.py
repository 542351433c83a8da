"""xarray input, whose dimensions are matched by name."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.options import as_integer
from .column import Column
from .containers import is_xarray
from .door import unwrap
from .labels import check_same_labels, is_default_index

Coords = dict[Any, tuple[tuple[Any, ...], Any, dict[Any, Any]]]  # dimensions, values, attributes


class Dimensions(NamedTuple):
    names: tuple[Any, ...]
    coords: Coords


def _values_of(coord: Any) -> Any:
    index: Any = coord.indexes.get(coord.name) if coord.dims == (coord.name,) else None
    is_plain = isinstance(coord.dtype, np.dtype) and not (
        hasattr(index, "levels") or getattr(index, "tz", None)
    )
    return coord.values.copy() if is_plain else coord.data.copy() if index is None else index.copy()


def dimensions_of(arrays: Sequence[Any], subject: str) -> tuple[Any, ...]:
    """All their dimensions, once their coordinates are seen to agree."""
    try:
        sys.modules["xarray"].align(*arrays, join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"{subject} must have the same coordinates: {error}") from None
    return tuple(dict.fromkeys(name for array in arrays for name in array.dims))


def laid_out(array: Any, name: str, dims: Sequence[Any]) -> Column:
    """A DataArray with these dimensions in this order, of length 1 where it lacks them."""
    order = [array.dims.index(dim) for dim in dims if dim in array.dims]
    index = tuple(slice(None) if dim in array.dims else None for dim in dims)
    return unwrap(array, name).unlabelled().viewed(lambda a: a.transpose(order)[(*index, ...)])


def check_against_coordinates(column: Column, dims: Sequence[Any], arrays: Sequence[Any]) -> None:
    """For a pandas Series or frame that lies along these dimensions of the DataArrays."""
    for labels, dim in zip((column.row_labels, column.column_labels), dims, strict=False):
        if not is_default_index(labels):
            indexes = [(f"the dimension {dim!r}", array.indexes.get(dim)) for array in arrays]
            check_same_labels([(column.name, labels), *indexes])


def by_dimension(
    inputs: Sequence[Any], axis: Any, default: Any = None
) -> tuple[Any, Any, Dimensions | None]:
    """x, y and the weights, so that they broadcast by position, and the axis as a number.

    Given a `default` axis, the dimension of a 1-D x comes before it.
    """
    x, y, weights = inputs
    named = [value for value in (y, x, weights) if is_xarray(value)]
    if not named:
        if isinstance(axis, str):
            raise TypeError(f"axis is {axis!r}, but only xarray input has named dimensions")
        return inputs, default if axis is None else axis, None
    names = dimensions_of(named, "x, y and weights")
    columns = [
        laid_out(value, role, names) if is_xarray(value) else unwrap(value, role)
        for value, role in [(x, "x"), (y, "y"), (weights, "weights")][: 2 + (weights is not None)]
    ]
    is_all_named = all(column.values.ndim <= len(names) for column in columns)
    listed = ", ".join(map(repr, names))
    if axis is None and default is not None:
        axis = names.index(x.dims[0]) if is_xarray(x) and x.ndim == 1 else default
    if axis is None and len(names) > 1:
        raise ValueError(f"the input has the dimensions {listed}; name one to fit along with axis=")
    if isinstance(axis, str):
        if not is_all_named:
            raise ValueError(f"axis is {axis!r}, but not all the input's dimensions have names")
        if axis not in names:
            raise ValueError(f"axis is {axis!r}, but the dimensions are {listed}")
        axis = names.index(axis)
    place = 0 if axis is None else as_integer("axis", axis)
    if len(names) == 1 or (is_all_named and -len(names) <= place < len(names)):
        along = names[place % len(names)]
        if is_xarray(x) and x.ndim and along not in x.dims:
            raise ValueError(f"axis is the dimension {along!r}, but x has only {x.dims}")
        for column in columns:
            ndim = column.values.ndim
            only_along = [along if ndim == 1 or k == place % ndim else None for k in range(ndim)]
            check_against_coordinates(column, names if ndim == len(names) else only_along, named)

    coords = {
        name: (coord.dims, _values_of(coord), dict(coord.attrs))
        for value in reversed(named)
        for name, coord in value.coords.items()
    }
    return [*columns, None][:3], axis, Dimensions(names, coords)


def with_rows_first(predictors: Any, y: Any) -> Any:
    """A 2-D DataArray of predictors, with the dimension that it shares with y as its rows."""
    if is_xarray(predictors) and is_xarray(y) and y.dims[:1] == predictors.dims[1:]:
        return predictors.transpose()
    return predictors
