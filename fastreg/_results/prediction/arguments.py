"""Matches the arguments of a result's method to the fit's variables, by name or by position."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._data.adapters import has_named_columns, is_xarray, library_of
from ..._data.adapters.base import label_of
from ..._data.column import Column
from ..._data.convert import as_column, unwrap
from ..._data.dask_inputs import can_stay_lazy, materialize
from ..._data.labels import column_names, columns_named, match_labels
from ..._model.broadcasting import slices_along
from ..._model.layout import ONE_FIT, Layout
from ..._model.observations import as_predictors, split_last
from ..._model.terms import Terms
from ..._model.variables import Variable
from ..base import Result
from .alignment import MATRIX, Aligned, align_arguments
from .effects import find_levels

_COMMON_DTYPES = "dfilq"  # floats and signed integers of 32 and 64 bits, which need no converting

Arguments = Mapping[str, Any]  # by role: "x", "y", "weights", "absorb", or a predictor's name


def align_unlabelled(fit: Result, values: Arguments, weights: object) -> Aligned | None:
    """Align numbers and NumPy arrays of one shape with a single fit; return None for the rest.

    Such values have no labels to match, and their output needs none. A matrix of several
    predictors stays whole. The outputs and the errors are those that `align` would lead to.
    """
    terms = fit._terms
    is_model = terms.kind != "line"
    if fit._shape or (is_model and (terms.factors or terms.formula or fit._fixed_effects)):
        return None
    if weights is not None:
        values = {**values, "weights": weights}
    columns: dict[str, Column] = {}
    common_shape = None
    for role, value in values.items():
        if type(value) is not np.ndarray:
            if type(value) not in (float, int):
                return None
            value = np.asarray(value)
        if value.dtype.char not in _COMMON_DTYPES:
            return None
        shape = value.shape
        if is_model and role == "x" and len(terms.xs) > 1:
            if shape[-1:] != (len(terms.xs),) or terms.time_unit:
                return None
            role, shape = MATRIX, shape[:-1]
        if columns and shape != common_shape:
            return None
        columns[role], common_shape = Column(role, value), shape
    if is_model and (len(shape) > 1 or "x" not in values):
        return None
    return Aligned(columns)


def align(fit: Result, values: Arguments, keeps_dask: bool) -> Aligned:
    """Convert the values to columns that broadcast against the fits. The predictors come first."""
    terms, shape = fit._terms, fit._shape
    if "x" not in values and not fit._has_one_x:
        raise ValueError("calibrate needs a model of one x")
    if fit._fixed_effects:
        values = _in_memory(values, (), ONE_FIT, False)
        keys = values.pop("absorb", None)
        values |= find_levels(fit._fixed_effects, values["x"], keys, terms.allows_unseen)
    elif "absorb" in values:
        raise ValueError("this fit absorbed no keys")
    # The last dimension of x lists the predictors, unless many fits were made on one bare x.
    has_bare_x = terms.degree or (terms.is_vector and not terms.factors)
    if terms.kind == "line" or "x" not in values or (shape and has_bare_x):
        return align_one_x(terms, values, shape, fit._alignment, keeps_dask)
    return _align_predictors(terms, values, shape, fit._alignment, keeps_dask)


def align_one_x(
    terms: Terms,
    values: Arguments,
    shape: tuple[int, ...] = (),
    layout: Layout = ONE_FIT,
    keeps_dask: bool = False,
) -> Aligned:
    """Align values with fits of this shape that take x, in any shape, as their one predictor."""
    values = _in_memory(values, shape, layout, keeps_dask)
    for role, variable in (("x", terms.x), ("y", terms.y)):
        if role in values:
            values[role] = _own_column(values[role], role, variable, layout)
    if "x" in values:
        _check_not_swapped(values["x"], "x", terms.x, terms.y)
    else:
        _check_not_swapped(values["y"], "y", terms.y, terms.x)
    return align_arguments(values, shape, layout)


def _align_predictors(
    terms: Terms, values: Arguments, shape: tuple[int, ...], layout: Layout, keeps_dask: bool
) -> Aligned:
    """Split a model's X into its predictors, and align them and the other values with the fits."""
    others = _in_memory(values, shape, layout, keeps_dask and not terms.formula)
    x = others.pop("x")
    values = _split_predictors(terms, x, bool(shape)) | others
    if "x" in values:
        _check_not_swapped(x, "x", terms.x, terms.y)
    if "y" in values:
        y = terms.formula.response(values["y"], terms.y) if terms.formula else values["y"]
        y = _own_column(y, "y", terms.y, layout)
        values["y"] = y if shape or is_xarray(y) else as_column(y, "y").squeezed()
    return align_arguments(values, shape, layout)


def _in_memory(
    values: Arguments, shape: tuple[int, ...], layout: Layout, keeps_dask: bool
) -> dict[str, Any]:
    """Compute any values that are in Dask, unless they can be evaluated block by block."""
    if keeps_dask and (layout.by_name or not shape) and all(map(can_stay_lazy, values.values())):
        return dict(values)
    computed = materialize(list(values.values()), pairs_with_memory=bool(shape))
    return dict(zip(values, computed, strict=True))


def rows_as_dictionaries(terms: Terms, values: Arguments) -> dict[str, Any]:
    """Turn each named tuple into a dictionary if it is a row of the fit's named columns.

    Any other named tuple becomes a plain one.
    """
    if terms.formula:
        names = set(terms.formula.columns)
    else:
        names = {variable.label for variable in terms.as_given().variables if variable.named}

    def convert(value: Any) -> Any:
        if type(value) is Column or not hasattr(value, "_asdict"):
            return value
        is_row = names & set(value._fields) or (names and library_of(value) == "pandas")
        return value._asdict() if is_row else tuple(value)

    return {role: convert(value) for role, value in values.items()}


def _own_column(data: Any, role: str, variable: Variable, layout: Layout) -> Any:
    """Return a variable's own column if `data` is a table that has it, and otherwise `data`.

    A table is kept whole if its columns pair with the fits.
    """
    fitted_columns = layout.column_names
    if not has_named_columns(data):
        if role == "y" and fitted_columns is not None and len(fitted_columns) > 1:
            name = getattr(data, "name", None)
            if name is not None and match_labels(fitted_columns, [name])[0] >= 0:
                raise ValueError(
                    f"y is the column {name!r}, which has a fit of its own. Pass it as a frame of "
                    "one column for that fit, or as an array for every fit"
                )
        return data
    names, label = column_names(data), variable.label
    if variable.named and (label in map(str, names) or not (layout.by_name and role == "y")):
        column = columns_named(data, [label], role)[label]
        if len(names) > 1 or layout.has_a_fit_for_each_row or is_xarray(column):
            return column
        return as_column(column, role).viewed(lambda array: array[..., None])
    is_lone_x = role == "x" and len(names) == 1
    if is_lone_x and (fitted_columns is None or match_labels(fitted_columns, names)[0] < 0):
        return as_column(data, role)._replace(column_labels=None)
    return data


def _check_not_swapped(data: object, role: str, own: Variable, other: Variable) -> None:
    """Raise if a Series has the name of the fit's other variable. It may have any other name."""
    label = label_of(data) if hasattr(type(data), "name") and type(data) is not Column else None
    if other.named and label == other.label != own.label:
        raise ValueError(
            f"{role} is named {label!r}, like the fit's other variable; its {role} is "
            f"{own.label!r}. If these are the values you mean, pass .to_numpy()"
        )


def _split_predictors(terms: Terms, data: Any, is_for_many: bool) -> dict[str, Any]:
    """Return each predictor's new values, under the name that error messages give them.

    A factor's values become the codes of its levels.
    """
    if terms.formula:
        return _by_name(terms, terms.formula.predictors(data, terms.xs, terms.allows_unseen))
    if terms.factors:
        predictors = _split_predictors(terms.as_given(), data, is_for_many)
        names, unseen = list(predictors), np.nan if terms.allows_unseen else -1
        for factor in terms.factors:
            name = names[factor.position]
            predictors[name] = factor.codes_of(predictors[name], name, unseen)
        return predictors
    is_named, has_several = all(x.named for x in terms.xs), len(terms.xs) > 1
    if is_xarray(data) and (has_several or terms.dimension in [*map(str, data.dims)]):
        data = _slices_of_predictors(terms, data)
        if not (is_named and isinstance(data, dict)):
            return _by_position(terms, list(data.values() if isinstance(data, dict) else data))
    elif library_of(data) == "pandas" and np.ndim(data) == 1 and has_several and is_named:
        data = dict(data.items())  # one row of a frame
    if has_named_columns(data):
        if is_named:
            return _by_name(terms, data)
        return _by_position(terms, as_predictors(data, unwrap))
    if not has_several:
        if is_xarray(data):
            return {"x": data}
        column = unwrap(data, "x")
        is_matrix = is_for_many and column.values.ndim > 2 and column.values.shape[-1] == 1
        return {"x": split_last(column)[0] if is_matrix else column.squeezed()}
    matrix = unwrap(data, "X")
    if is_for_many and matrix.values.ndim > 2:
        return _by_position(terms, split_last(matrix))
    if matrix.values.ndim >= 2:
        columns = as_predictors(matrix, unwrap)
        if is_named and matrix.column_labels is not None:
            return _by_name(terms, {column.label: column for column in columns})
        return _by_position(terms, columns)
    row = as_predictors(matrix.viewed(lambda array: array.reshape(1, -1)).unlabelled(), unwrap)
    return _by_position(terms, [column.viewed(lambda array: array.reshape(())) for column in row])


def _slices_of_predictors(terms: Terms, array: Any) -> Sequence[Any] | dict[Any, Any]:
    """Split a DataArray into one slice for each predictor, in a dictionary if they have labels.

    It is split along the dimension that was fitted, or else one whose first label names a
    predictor, or else the last.
    """
    if not array.ndim:
        return [array]
    names = set(terms.names)
    dims = [dim for dim in array.dims if str(dim) == terms.dimension]
    dims += [dim for dim in array.dims if names & {*map(str, array.indexes.get(dim, ())[:1])}]
    dim = dims[0] if dims else array.dims[-1]
    parts = slices_along(array, dim)
    return dict(zip(array.indexes[dim], parts, strict=True)) if dim in array.indexes else parts


def _by_position(terms: Terms, columns: Sequence[object]) -> dict[str, Any]:
    if len(columns) != len(terms.xs):
        raise ValueError(f"X has {len(columns)} columns, but the model has {len(terms.xs)}")
    return {f"X[:, {j}]": column for j, column in enumerate(columns)}


def _by_name(terms: Terms, table: object) -> dict[str, Any]:
    found = columns_named(table, [x.label for x in terms.xs], "X")
    return {f"X[{name!r}]": column for name, column in found.items()}
