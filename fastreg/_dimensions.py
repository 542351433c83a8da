"""xarray input, whose dimensions are matched by name."""

import sys
from typing import Any, NamedTuple

import numpy as np

from ._columns import Column
from ._series import is_xarray, label_of


class Dimensions(NamedTuple):
    names: tuple[Any, ...]
    coords: dict[Any, tuple[tuple[Any, ...], Any, dict[Any, Any]]]  # dimensions, values, attributes
    labels: tuple[str | None, ...]  # of x and y


def _values_of(coord: Any) -> Any:
    index: Any = coord.indexes.get(coord.name) if coord.dims == (coord.name,) else None
    return index.copy() if hasattr(index, "levels") else coord.values.copy()


def by_dimension(inputs: tuple[Any, ...], axis: Any) -> tuple[Any, Any, Dimensions | None]:
    """x, y and the weights as arrays that broadcast by position, and the axis as a number."""
    named = [value for value in (inputs[1], inputs[0], inputs[2]) if is_xarray(value)]
    if not named:
        if isinstance(axis, str):
            raise TypeError(f"axis is {axis!r}, but only xarray input has named dimensions")
        return inputs, axis, None
    try:
        sys.modules["xarray"].align(*named, join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"x, y and weights must have the same coordinates: {error}") from None
    names = tuple(dict.fromkeys(name for value in named for name in value.dims))
    listed = ", ".join(map(repr, names))
    if axis is None and len(names) > 1:
        raise ValueError(f"the input has the dimensions {listed}; name one to fit along with axis=")
    if isinstance(axis, str):
        if any(np.ndim(value) > len(names) for value in inputs if not is_xarray(value)):
            raise ValueError(f"axis is {axis!r}, but not all the input's dimensions have names")
        if axis not in names:
            raise ValueError(f"axis is {axis!r}, but the dimensions are {listed}")
        axis = names.index(axis)

    def laid(value: Any, role: str) -> Any:
        if not is_xarray(value):
            return value
        array = value.variable.set_dims(names).data
        return array if value.chunks else Column(role, array, label=label_of(value))

    coords = {
        name: (coord.dims, _values_of(coord), dict(coord.attrs))
        for value in reversed(named)
        for name, coord in value.coords.items()
    }
    labels = tuple(label_of(v) if is_xarray(v) else None for v in inputs[:2])
    return tuple(map(laid, inputs, ("x", "y", "weights"))), axis, Dimensions(names, coords, labels)


def by_name(data: Any, dims: list[Any], coords: Any, role: str) -> Any:
    """New xarray values, with their dimensions in the order that the fits have them."""
    if not (is_xarray(data) and dims):
        return data
    extra = [name for name in data.dims if name not in dims]
    if len(extra) > dims.count(None):
        raise ValueError(f"{role} has the dimension {extra[-1]!r}, which the fits do not")
    for name in set(data.indexes) & set(dims) & set(coords or ()):
        if not np.array_equal(data[name].values, np.asarray(coords[name][1])):
            raise ValueError(f"{role} must have the same {name!r} coordinates as the fits")
    order = [extra[0] if name is None else name for name in dims if extra or name is not None]
    return data.variable.set_dims(order).values
