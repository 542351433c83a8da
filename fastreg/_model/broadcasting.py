"""Brings the columns of many fits to one shape, and checks that their labels agree.

`align_dimensions` first matches the dimensions of any xarray inputs by name. `broadcast` then
works by position, as NumPy does.
"""

import sys
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._base.options import as_integer
from .._data.adapters import is_dict_or_dataset, is_xarray, rank_of
from .._data.categories import as_predictor
from .._data.column import Column, Read
from .._data.convert import unwrap
from .._data.keys import key_labels
from .._data.labels import check_same_labels, is_default_index
from .inputs import Inputs
from .observations import Observations, Unnamed, check_distinct, check_width, predictors_in

_common_shape = lru_cache(64)(np.broadcast_shapes)

# For each coordinate: its dimensions, its values and its attributes.
Coords = dict[Any, tuple[tuple[Any, ...], Any, dict[Any, Any]]]


def along(column: Column, axis: int, ndim: int) -> Column:
    """Return a 1-D column as an array of `ndim` dimensions whose values lie along `axis`."""
    index = (None,) * axis + (slice(None),) + (None,) * (ndim - axis - 1)
    return column.viewed(lambda a: a[index])


def broadcast_together(columns: Iterable[Column]) -> list[Column]:
    """Return the columns in the one shape that NumPy would broadcast them to."""
    given = list(columns)
    shapes = {column.values.shape for column in given}
    if len(shapes) == 1:
        return given
    shape = _common_shape(*shapes)
    return [broadcast_column(column, shape) for column in given]


def broadcast_column(column: Column, shape: tuple[int, ...]) -> Column:
    """Return a view of the column in this shape."""
    if column.values.shape == shape:
        return column
    return column.viewed(lambda a: np.broadcast_to(a, shape))


def broadcast(
    observed: Observations, axis: object, has_one_x: bool = True
) -> tuple[Observations, int]:
    """Return the columns in one shape, and `axis` counted from 0.

    A 1-D column lies along `axis`. `has_one_x` is False for a multiple regression.
    """
    if has_one_x and observed.xs[0].values.shape == (*observed.y.values.shape, 1):
        observed = observed._replace(xs=[observed.xs[0].squeezed(), *observed.xs[1:]])
    columns, index = observed.columns, as_integer("axis", axis)
    for column in (*observed.xs[: 1 if has_one_x else None], observed.y):
        if column.values.ndim == 0:
            raise TypeError(f"{column.name} must be an array or a sequence, not a single value")
    widest = widest_of(observed)
    shape = widest.values.shape
    if not -len(shape) <= index < len(shape):
        raise ValueError(f"axis is {index}, but {widest.name} has shape {shape}")
    index %= len(shape)
    if has_one_x:
        check_one_x(observed.xs[0], observed.y, index)
    check_labels(columns, index)
    if len({column.values.shape for column in columns}) == 1:
        return observed, index
    oriented = [c if c.values.shape == shape else orient(c, widest, index) for c in columns]
    try:
        return observed.with_columns(broadcast_together(oriented)), index
    except ValueError:
        shapes = ", ".join(f"{column.name} {column.values.shape}" for column in columns)
        raise ValueError(f"these shapes do not broadcast together: {shapes}") from None


def widest_of(observed: Observations) -> Column:
    """Return the first column that has the most dimensions, preferring y."""
    widest = observed.y
    for column in observed.columns:
        if column.values.ndim > widest.values.ndim:
            widest = column
    return widest


def orient(column: Column, widest: Column, axis: int) -> Column:
    """Return a 1-D column along that axis of the widest one. Other columns are left as they are."""
    shape = widest.values.shape
    if column.values.ndim != 1:
        return column
    # The length of a Dask array may be unknown. It is then NaN, which passes this test.
    if abs(column.values.shape[0] - shape[axis]) > 0:
        raise ValueError(
            f"{column.name} has {len(column.values)} rows, but {widest.name} has "
            f"{shape[axis]} along axis {axis} of its shape {shape}"
        )
    return along(column, axis, len(shape))


def check_one_x(x: Column, y: Column, axis: int) -> None:
    """Raise if x has several series and y has one, as a multiple regression may be meant."""
    x_shape, y_shape = x.values.shape, y.values.shape
    if len(x_shape) != 2 or len(y_shape) > 2 or not x_shape[1 - axis] > 1:
        return
    if len(y_shape) == 1 or y_shape[1 - axis] == 1:
        has_names = axis == 0 and x.column_labels is not None and y.label
        call = f"{list(x.column_labels)}, {y.label!r}, data=data" if has_names else "X, y"
        raise ValueError(
            f"x holds {x_shape[1 - axis]} series, but y only one. To fit y on them all "
            f"together, call fit_multiple({call}) with the same axis or window. For a "
            "separate fit on each, broadcast y to x's shape"
        )


def check_labels(columns: Sequence[Column], axis: int) -> None:
    """Raise if the pandas labels of these columns differ along either of the first two axes.

    A Series lies along `axis`, so its index is compared with a frame's index or with its columns.
    """
    by_axis: tuple[list[tuple[str, Any]], ...] = [], []
    for column in columns:
        if column.row_labels is column.column_labels is None:
            continue
        if column.values.ndim == 1 and axis < 2:
            by_axis[axis].append((column.name, column.row_labels))
        elif column.values.ndim == 2:
            for k, labels in enumerate([column.row_labels, column.column_labels]):
                if column.values.shape[k] != 1:  # An axis of length 1 is broadcast to any labels.
                    by_axis[k].append((column.name, labels))
    for labelled in by_axis:
        if labelled:
            check_same_labels(labelled)


def check_along(vectors: Sequence[Column], observed: Observations, axis: int) -> None:
    """Raise unless these keys or times have a value for each row, under the same labels."""
    orient(vectors[0], observed.y, axis)
    # The columns have been broadcast, so only their column labels show which were frames.
    for column in observed.columns:
        is_frame = column.column_labels is not None
        vector = column if is_frame else column._replace(values=vectors[0].values)
        check_labels([vector, *vectors], axis)


class Dimensions(NamedTuple):
    """The names of the input's axes, in order, and its coordinates."""

    names: tuple[Hashable, ...]
    coords: Coords


def dimensions_of(arrays: Sequence[Any], subject: str) -> tuple[Hashable, ...]:
    """Return all the dimensions of some DataArrays, or raise if their coordinates differ."""
    try:
        sys.modules["xarray"].align(*arrays, join="exact", copy=False)
    except ValueError as error:
        raise ValueError(f"{subject} must have the same coordinates: {error}") from None
    return _names_of(arrays)


def _names_of(arrays: Sequence[Any]) -> tuple[Hashable, ...]:
    return tuple(dict.fromkeys(name for array in arrays for name in array.dims))


def with_dimensions(array: Any, name: str, dims: Sequence[Hashable], read: Read = unwrap) -> Column:
    """Return a DataArray as a column with these dimensions, of length 1 where it lacks them."""
    order = [array.dims.index(dim) for dim in dims if dim in array.dims]
    index = tuple(slice(None) if dim in array.dims else None for dim in dims)
    return read(array, name).unlabelled().viewed(lambda a: a.transpose(order)[(*index, ...)])


def check_against_coordinates(
    column: Column, dims: Sequence[Hashable], arrays: Sequence[Any]
) -> None:
    """Raise if a pandas object that lies along `dims` has other labels than the DataArrays."""
    for labels, dim in zip((column.row_labels, column.column_labels), dims, strict=False):
        if not is_default_index(labels):
            indexes = [(f"the dimension {dim!r}", array.indexes.get(dim)) for array in arrays]
            check_same_labels([(column.name, labels), *indexes])


def align_dimensions(
    inputs: Inputs, axis: Any, is_multiple: bool, has_default: bool
) -> tuple[Inputs, Any, Dimensions | None]:
    """Return inputs that broadcast by position, `axis` as a number, and any named dimensions.

    With `has_default`, an `axis` of None becomes the dimension of a 1-D x, of the keys or of the
    times `on`. If none of those is a DataArray, it becomes 0.
    """
    errors = inputs.known_errors
    variables = *inputs.variables, *errors.values()
    if "xarray" not in sys.modules or not any(map(_holds_xarray, variables)):
        if isinstance(axis, str):
            raise TypeError(f"axis is {axis!r}, but only xarray input has named dimensions")
        return inputs, 0 if axis is None and has_default else axis, None

    x, y, weights = inputs.variables
    xs, across = _split_predictors(x, y, axis) if is_multiple else ({"x": x}, None)
    if x is None and not is_multiple:
        xs = {}
    predictors = [(_role(key) if is_multiple else key, value) for key, value in xs.items()]
    vectors = [(role, part) for role, keys in inputs.keys.items() for part in _key_parts(keys)]
    vectors += inputs.vectors.items()
    arrays = [value for value in (y, *xs.values(), weights, *errors.values()) if is_xarray(value)]
    names = _common_dimensions(arrays, vectors, "their errors" if errors else "weights")

    def read(role: str, value: Any, convert: Read = unwrap) -> Column:
        if is_xarray(value):
            return with_dimensions(value, role, names, convert)
        return convert(value, role)

    convert = partial(as_predictor, read=unwrap) if is_multiple else unwrap
    x_columns = [read(role, value, convert) for role, value in predictors]
    others = {role: read(role, value) for role, value in {"y": y, **errors}.items()}
    if weights is not None:
        others[inputs.weight_role] = read(inputs.weight_role, weights)
    columns = [*x_columns, *others.values()]

    is_all_named = all(column.values.ndim <= len(names) for column in columns)
    if axis is None and has_default:
        flat = [v for _, v in (*predictors, *vectors) if is_xarray(v) and v.ndim == 1]
        axis = next((names.index(v.dims[0]) for v in flat if v.dims[0] in names), 0)
    axis = _axis_number(axis, names, is_all_named)
    index = 0 if axis is None else as_integer("axis", axis)
    if len(names) == 1 or (is_all_named and -len(names) <= index < len(names)):
        _check_have_dimension([*predictors, *vectors], names[index % len(names)])
        _check_pandas_labels(columns, inputs, names, index, arrays)

    x = x_columns[0] if x_columns else None
    if is_multiple:
        x = {k: c._replace(across=across or c.across) for k, c in zip(xs, x_columns, strict=True)}
    return inputs._replace(x=x, **others), axis, Dimensions(names, _coordinates(arrays))


def _common_dimensions(
    arrays: list[Any], vectors: list[tuple[str, Any]], others: str
) -> tuple[Hashable, ...]:
    """Return the variables' dimensions, of which each key or time may span only one.

    `others` names the variables besides x and y, for a message.
    """
    named_vectors = [(role, vector) for role, vector in vectors if is_xarray(vector)]
    subject = " and ".join([f"x, y and {others}", *dict(vectors)])
    dimensions_of([*arrays, *(vector for _, vector in named_vectors)], subject)
    names = _names_of(arrays)
    for role, vector in named_vectors:
        if len(set(vector.dims) & set(names)) > 1:
            what = "time" if role == "on" else "key"
            raise ValueError(
                f"{role} has the dimensions {vector.dims}, but must have a {what} for each row"
            )
    return names


def _check_have_dimension(values: list[tuple[str, Any]], dim: Hashable) -> None:
    """Raise if a DataArray among these values, each given with its role, lacks the dimension."""
    for role, value in values:
        if is_xarray(value) and value.ndim and dim not in value.dims:
            raise ValueError(f"axis is the dimension {dim!r}, but {role} has only {value.dims}")


def _check_pandas_labels(
    columns: list[Column], inputs: Inputs, names: tuple[Hashable, ...], axis: int, arrays: list[Any]
) -> None:
    """Raise if a pandas object among the inputs has other labels than the DataArrays."""
    dim = names[axis % len(names)]
    for column in columns:
        ndim = column.values.ndim
        only_axis = [dim if ndim == 1 or k == axis % ndim else None for k in range(ndim)]
        check_against_coordinates(column, names if ndim == len(names) else only_axis, arrays)
    for role, keys in inputs.keys.items():
        for labels in key_labels(keys, role):
            check_against_coordinates(labels, [dim], arrays)
    for role, vector in inputs.vectors.items():
        if not is_xarray(vector):
            check_against_coordinates(unwrap(vector, role), [dim], arrays)


def _coordinates(arrays: list[Any]) -> Coords:
    """Return copies of the coordinates of some DataArrays. The first array's prevail."""
    return {
        name: (coord.dims, _coordinate_values(coord), dict(coord.attrs))
        for array in reversed(arrays)
        for name, coord in array.coords.items()
    }


def _coordinate_values(coord: Any) -> Any:
    """Return a NumPy array, or a pandas index where an array would lose levels or a time zone."""
    index: Any = coord.indexes.get(coord.name) if coord.dims == (coord.name,) else None
    needs_index = hasattr(index, "levels") or getattr(index, "tz", None)
    if isinstance(coord.dtype, np.dtype) and not needs_index:
        return coord.values.copy()
    return coord.data.copy() if index is None else index.copy()


def _holds_xarray(value: Any) -> bool:
    return is_xarray(value) or (is_dict_or_dataset(value) and any(map(is_xarray, value.values())))


def _key_parts(keys: Any) -> list[Any]:
    if is_dict_or_dataset(keys):
        return list(keys.values())
    return list(keys) if type(keys) in (list, tuple) and keys and rank_of(keys[0]) else [keys]


def _role(key: object) -> str:
    """Return the name that messages use for the predictor with this key."""
    return f"X[:, {key}]" if type(key) is Unnamed else f"X[{key!r}]"


def _split_predictors(x: Any, y: Any, axis: Any) -> tuple[dict[Any, Any], str | None]:
    """Return each predictor under its key, and the dimension of X that they lay along.

    That is the dimension which y lacks.
    """
    if is_xarray(x) and (is_xarray(y) or x.ndim == 2):
        rows = [axis] if isinstance(axis, str) else x.dims[:1]
        shared = y.dims if is_xarray(y) else rows
        own = [dim for dim in x.dims if dim not in shared]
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


def slices_along(array: Any, dim: Hashable) -> Sequence[Any]:
    """Return an unnamed DataArray for each predictor along one dimension of a DataArray."""
    check_width(array.sizes[dim])
    return [array.isel({dim: j}, drop=True).rename(None) for j in range(array.sizes[dim])]


def _axis_number(axis: Any, names: Sequence[Hashable], is_all_named: bool) -> Any:
    """Return `axis` with the name of a dimension replaced by its number."""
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
    """Return a 2-D DataArray of predictors with the dimension that it shares with y first."""
    if is_xarray(predictors) and is_xarray(y) and y.dims[:1] == predictors.dims[1:]:
        return predictors.transpose()
    return predictors
