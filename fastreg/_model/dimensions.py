"""xarray input, whose dimensions are matched by name."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._base.options import as_integer
from .._data.categories import as_predictor
from .._data.column import Column
from .._data.containers import is_dict_or_dataset, is_xarray, rank_of
from .._data.convert import unwrap
from .._data.keys import key_labels
from .._data.labels import check_same_labels, is_default_index
from .inputs import keys_in
from .observations import Read, Unnamed, check_distinct, check_width, predictors_in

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


def laid_out(array: Any, name: str, dims: Sequence[Any], read: Read = unwrap) -> Column:
    """A DataArray with these dimensions in this order, of length 1 where it lacks them."""
    order = [array.dims.index(dim) for dim in dims if dim in array.dims]
    index = tuple(slice(None) if dim in array.dims else None for dim in dims)
    return read(array, name).unlabelled().viewed(lambda a: a.transpose(order)[(*index, ...)])


def check_against_coordinates(column: Column, dims: Sequence[Any], arrays: Sequence[Any]) -> None:
    """For a pandas Series or frame that lies along these dimensions of the DataArrays."""
    for labels, dim in zip((column.row_labels, column.column_labels), dims, strict=False):
        if not is_default_index(labels):
            indexes = [(f"the dimension {dim!r}", array.indexes.get(dim)) for array in arrays]
            check_same_labels([(column.name, labels), *indexes])


def by_dimension(
    inputs: Sequence[Any],
    axis: Any,
    is_matrix: bool = False,
    has_default: bool = False,
    on: Any = None,
) -> tuple[Sequence[Any], Any, Dimensions | None]:
    """x, y, the weights and any keys, so that they broadcast by position; and the axis as a number.

    `is_matrix` says that x holds several predictors. Where the axis `has_default`, that is the
    dimension of a 1-D x, of the keys or of the times `on`, and otherwise 0.
    """
    x, y, weights, *others = inputs
    if "xarray" not in sys.modules or not any(map(_holds_xarray, (x, y, weights))):
        if isinstance(axis, str):
            raise TypeError(f"axis is {axis!r}, but only xarray input has named dimensions")
        return inputs, 0 if axis is None and has_default else axis, None
    xs, across = _predictors(x, y, axis) if is_matrix else ({"x": x}, None)
    per_row = [(role, part) for role, value in keys_in(inputs).items() for part in _parts(value)]
    per_row += [("on", on)] * (on is not None)
    keys = [value for _, value in per_row]
    given = [(_role(key), value) for key, value in xs.items()] if is_matrix else [("x", x)]
    given += [("y", y), ("weights", weights)][: 1 + (weights is not None)]
    named = [value for value in (y, *xs.values(), weights) if is_xarray(value)]
    dimensions_of(
        [*named, *filter(is_xarray, keys)], " and ".join(["x, y and weights", *dict(per_row)])
    )
    names = tuple(dict.fromkeys(name for array in named for name in array.dims))
    for role, key in per_row:
        if is_xarray(key) and len(set(key.dims) & set(names)) > 1:
            what = "time" if role == "on" else "key"
            raise ValueError(
                f"{role} has the dimensions {key.dims}, but must have a {what} for each row"
            )
    reads = [partial(as_predictor, read=unwrap) if is_matrix else unwrap] * len(xs) + [unwrap] * 2
    columns = [
        laid_out(value, role, names, read) if is_xarray(value) else read(value, role)
        for (role, value), read in zip(given, reads, strict=False)
    ]
    is_all_named = all(column.values.ndim <= len(names) for column in columns)
    if axis is None and has_default:
        vectors = [v for v in (*xs.values(), *keys) if is_xarray(v) and v.ndim == 1]
        axis = next((names.index(v.dims[0]) for v in vectors if v.dims[0] in names), 0)
    axis = _numbered(axis, names, is_all_named)
    place = 0 if axis is None else as_integer("axis", axis)
    if len(names) == 1 or (is_all_named and -len(names) <= place < len(names)):
        along = names[place % len(names)]
        for role, value in (*given[: len(xs)], *per_row):
            if is_xarray(value) and value.ndim and along not in value.dims:
                raise ValueError(
                    f"axis is the dimension {along!r}, but {role} has only {value.dims}"
                )
        for column in columns:
            ndim = column.values.ndim
            only_along = [along if ndim == 1 or k == place % ndim else None for k in range(ndim)]
            check_against_coordinates(column, names if ndim == len(names) else only_along, named)
        for role, value in keys_in(inputs).items():
            for labels in key_labels(value, role):
                check_against_coordinates(labels, [along], named)
        if not (on is None or is_xarray(on)):
            check_against_coordinates(unwrap(on, "on"), [along], named)

    coords = {
        name: (coord.dims, _values_of(coord), dict(coord.attrs))
        for value in reversed(named)
        for name, coord in value.coords.items()
    }
    x = columns[0]
    if is_matrix:
        x = {
            key: c._replace(across=across or c.across) for key, c in zip(xs, columns, strict=False)
        }
    y, weights = [*columns[len(xs) :], None][:2]
    return (x, y, weights, *others), axis, Dimensions(names, coords)


def _holds_xarray(value: Any) -> bool:
    return is_xarray(value) or (is_dict_or_dataset(value) and any(map(is_xarray, value.values())))


def _parts(by: Any) -> list[Any]:
    if is_dict_or_dataset(by):
        return list(by.values())
    return list(by) if type(by) in (list, tuple) and by and rank_of(by[0]) else [by]


def _role(key: Any) -> str:
    return f"X[:, {key}]" if type(key) is Unnamed else f"X[{key!r}]"


def _predictors(x: Any, y: Any, axis: Any) -> tuple[dict[Any, Any], str | None]:
    """Each on its own, and the dimension that they lay along: the one that y lacks."""
    if is_xarray(x) and (is_xarray(y) or x.ndim == 2):
        rows = y.dims if is_xarray(y) else [axis] if isinstance(axis, str) else x.dims[:1]
        own = [dim for dim in x.dims if dim not in rows]
        if len(own) > 1:
            raise ValueError(f"X has the dimensions {own}, which y lacks; one is for predictors")
        if not own:
            return {Unnamed(0) if x.name is None else x.name: x}, None
        parts = slices_along(x, own[0])
        keys = x.indexes[own[0]] if own[0] in x.indexes else [*map(Unnamed, range(len(parts)))]
        dimension = str(own[0])
    else:
        (keys, parts), dimension = predictors_in(x), None
    check_distinct(keys)
    return dict(zip(keys, parts, strict=True)), dimension


def slices_along(array: Any, dim: Any) -> Sequence[Any]:
    check_width(array.sizes[dim])
    return [array.isel({dim: j}, drop=True).rename(None) for j in range(array.sizes[dim])]


def _numbered(axis: Any, names: Sequence[Any], is_all_named: bool) -> Any:
    listed = ", ".join(map(repr, names))
    if axis is None and len(names) > 1:
        raise ValueError(f"the input has the dimensions {listed}; name one to fit along with axis=")
    if not isinstance(axis, str):
        return axis
    if not is_all_named:
        raise ValueError(f"axis is {axis!r}, but not all the input's dimensions have names")
    if axis not in names:
        raise ValueError(f"axis is {axis!r}, but the dimensions are {listed}")
    return names.index(axis)


def with_rows_first(predictors: Any, y: Any) -> Any:
    """A 2-D DataArray of predictors, with the dimension that it shares with y as its rows."""
    if is_xarray(predictors) and is_xarray(y) and y.dims[:1] == predictors.dims[1:]:
        return predictors.transpose()
    return predictors
