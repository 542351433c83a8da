"""Reshapes new values and fits so that the two broadcast against each other.

How they align depends on their labels and their number of dimensions, never on their lengths.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._data.adapters import is_dask, is_xarray
from ..._data.column import Column
from ..._data.convert import as_column
from ..._data.labels import check_same_labels, is_default_index, match_labels, same_labels
from ..._engine.solutions.fit_array import Array, PerFit, View, unchanged
from ..._model.broadcasting import (
    check_against_coordinates,
    check_labels,
    dimensions_of,
    with_dimensions,
)
from ..._model.key_lookup import match_group_labels
from ..._model.layout import Layout

MATRIX = "X"  # the role of a column of shape (..., predictors), which holds every predictor

Shape = tuple[int, ...]


class Aligned(NamedTuple):
    """New values that broadcast against the fits. The defaults suit a single fit."""

    columns: dict[str, Column]  # by role, with the predictors first
    view: View = unchanged  # reshapes an array of the fits' shape to broadcast against them
    label: Callable[[Any], Any] = unchanged  # makes an output a DataArray, if one came in
    axes: Sequence[int] | None = None  # the fits' axes in the output; None if labels select fits

    def per_fit(self, values: PerFit) -> PerFit:
        """Apply `view` to one number for each fit. A number that they all share stays as it is."""
        return self.view(values) if getattr(values, "ndim", 0) else values


def align_arguments(values: Mapping[str, Any], shape: Shape, layout: Layout) -> Aligned:
    """Convert the values to columns, and align them with fits of this shape and layout."""
    arrays = {role: data for role, data in values.items() if is_xarray(data)}
    if arrays and (layout.by_name or not shape):
        return _align_by_name(values, arrays, shape, layout)
    columns = {role: as_column(data, role) for role, data in values.items()}
    if shape:
        return _align_by_position(columns, arrays, shape, layout)
    return _align_with_one_fit(columns)


def _expand(array: Array, axes: Sequence[int], ndim: int) -> Array:
    """Return an `ndim`-D view whose `axes` are the array's dimensions, with length 1 elsewhere."""
    return array[(*(slice(None) if k in axes else None for k in range(ndim)), ...)]


def _argument_name(column: Column) -> str:
    """Return the name of the argument that a column is, or is a part of."""
    return "X" if column.name.startswith("X[") else column.name


def _common_shape(columns: Iterable[Column], fits: Shape, advice: str = "") -> Shape:
    """Return the shape that the columns and the fits broadcast to. `advice` ends any error."""
    shape = fits
    for column in columns:
        try:
            shape = np.broadcast_shapes(shape, column.values.shape)
        except ValueError:
            other = f"the fits' {shape}" if fits else f"the points' {shape}"
            raise ValueError(
                f"{column.name} has shape {column.values.shape}, which does not broadcast "
                f"against {other}" + advice.format(_argument_name(column))
            ) from None
    return shape


def _align_with_one_fit(columns: dict[str, Column]) -> Aligned:
    """Check that the columns' shapes and labels agree, since a single fit suits any shape."""
    shapes = {column.values.shape for column in columns.values()}
    if len(shapes) == 1 and all(c.row_labels is c.column_labels is None for c in columns.values()):
        return Aligned(columns)
    ranks = {role: column.values.ndim for role, column in columns.items()}
    if ranks.get("y") == 1:
        columns = {role: column.squeezed() for role, column in columns.items()}
    points = [column for role, column in columns.items() if role != "weights"]
    if ranks.get("weights") == 1 and points[0].values.shape[1:] == (1,):
        columns["weights"] = columns["weights"].viewed(lambda array: array[:, None])
    check_labels(list(columns.values()), 0)
    if len(shapes) == 1 and len(next(iter(shapes))) < 2:
        return Aligned(columns)
    shape = _common_shape([c for c in points if c is not columns.get("y")], ())
    if "y" in columns and len(points) > 1 and columns["y"].values.shape != shape:
        raise ValueError(
            f"x has shape {shape} but y has {columns['y'].values.shape}; they must be equal"
        )
    _common_shape(columns.values(), ())
    return Aligned(columns)


# By the names of dimensions


def _align_by_name(
    values: Mapping[str, Any], arrays: Mapping[str, Any], shape: Shape, layout: Layout
) -> Aligned:
    """Align values, of which `arrays` are DataArrays, with one fit or with named dimensions."""
    widest_first = sorted(arrays.values(), key=lambda array: -array.ndim)
    fit_dims = list(layout.dims)
    new_dims = [d for d in dimensions_of(widest_first, " and ".join(arrays)) if d not in fit_dims]
    # Many fits allow one new dimension at most: the one that they were fitted along.
    most_new = int(layout.rows is not None) if shape else widest_first[0].ndim
    if len(new_dims) > most_new:
        new_dims.sort(key=lambda dim: -sum(dim in array.dims for array in widest_first))
        role = next(role for role, array in arrays.items() if new_dims[-1] in array.dims)
        others = "the fits do" if shape else "the other values do"
        raise ValueError(f"{role} has the dimension {new_dims[-1]!r}, which {others} not")
    for role, array in arrays.items():
        for k, dim in enumerate(fit_dims):
            _check_coordinates(role, array, dim, layout.labels(k), shape[k])

    row_axis = layout.axis or 0
    dims = [*fit_dims[:row_axis], *new_dims, *fit_dims[row_axis:]]
    is_in_order = widest_first[0].dims == tuple(dims)
    has_row_axis = shape and layout.axis is not None and (new_dims or layout.rows is None)
    columns = {}
    for role, data in values.items():
        column = with_dimensions(data, role, dims) if role in arrays else as_column(data, role)
        column = column if is_dask(column.values) else as_column(column, role)
        ndim = column.values.ndim
        if role not in arrays and ndim:
            if not ((ndim == 1 and has_row_axis) or (ndim == len(dims) and is_in_order)):
                raise ValueError(
                    f"{role} has no dimension names to match with {tuple(dims)}; make it a "
                    "DataArray too"
                )
            axes = range(ndim) if ndim == len(dims) else [row_axis]
            check_against_coordinates(column, [dims[k] for k in axes], widest_first)
            column = column.viewed(partial(_expand, axes=axes, ndim=len(dims)))
        columns[role] = column
    fit_axes = [dims.index(dim) for dim in fit_dims]
    view = partial(_expand, axes=fit_axes, ndim=len(dims))
    fit_shape = view(np.broadcast_to(0, shape)).shape if shape else ()
    output_shape = _common_shape(columns.values(), fit_shape)
    return Aligned(columns, view, _labeller(dims, output_shape, arrays, layout), fit_axes)


def _check_coordinates(role: str, array: Any, dim: object, known: Any, size: int) -> None:
    """Raise if a DataArray differs from the fits in its length or labels along one dimension."""
    agrees = array.sizes.get(dim, size) == size
    if agrees and known is not None and dim in array.indexes:
        agrees = array.indexes[dim].equals(sys.modules["pandas"].Index(known))
    if not agrees:
        raise ValueError(
            f"{role} must have the same {dim!r} coordinates as the fits. Select the same from "
            "both, in the same order"
        )


def _labeller(
    dims: Sequence[object], shape: Shape, arrays: Mapping[str, Any], layout: Layout
) -> Callable[[Any], Any]:
    """Return a function that gives an output the coordinates of the fits and the new values."""
    coords = layout.coordinates().to_dataset()
    for array in arrays.values():
        # A scalar coordinate of the new values gives way to the fits' own.
        new = array.coords.to_dataset().drop_vars(coords.coords, errors="ignore")
        coords = coords.assign_coords(new.coords)
    stale = [
        name
        for name, coord in coords.coords.items()
        if not set(coord.dims) <= set(dims) or (name in dims and not coord.dims)
    ]
    return partial(_as_data_array, dims, shape, coords.drop_vars(stale).coords)


def _as_data_array(dims: Sequence[object], shape: Shape, coords: object, values: Any) -> Any:
    if np.shape(values) != shape:
        values = np.broadcast_to(values, shape).copy()
    return sys.modules["xarray"].DataArray(values, dims=dims).assign_coords(coords)


# By the order of dimensions


def _align_by_position(
    columns: dict[str, Column], arrays: Mapping[str, Any], shape: Shape, layout: Layout
) -> Aligned:
    """Align columns with many fits. Their pandas labels may select or reorder the fits."""
    column_axes, fit_axes, ndim = _assign_axes(columns, shape, layout)
    selections: dict[int, Array] = {}  # by the dimension of the fits
    for axis in range(ndim):
        labelled = [
            (role, labels)
            for role, c in columns.items()
            for k, labels in zip(column_axes[role], (c.row_labels, c.column_labels), strict=False)
            if k == axis and labels is not None
        ]
        check_same_labels(labelled)
        if labelled and axis in fit_axes:
            dimension = fit_axes.index(axis)
            if (indexes := _select_by_label(*labelled[0], layout, dimension)) is not None:
                selections[dimension] = indexes

    expand_fits = partial(_expand, axes=fit_axes, ndim=ndim)

    def view(array: Array) -> Array:
        for dimension, indexes in selections.items():
            array = array.take(indexes, dimension)
        return expand_fits(array)

    expanded = {
        role: column.viewed(partial(_expand, axes=column_axes[role], ndim=ndim))
        for role, column in columns.items()
    }
    advice = ""
    if layout.axis is None:
        advice = ". To take every fit at each value, pass {}[:, None]"
    elif len(shape) > 1:
        advice = ". 1-D values lie along the fitted axis; give others an axis of length 1 there"
    output_shape = _common_shape(expanded.values(), view(np.broadcast_to(0, shape)).shape, advice)
    dims = _output_dims(arrays, column_axes, output_shape)
    # xarray would take a made-up name for a new dimension, and broadcast against it.
    label = unchanged if None in dims else _labeller(dims, output_shape, arrays, Layout())
    if selections:
        return Aligned(expanded, view, label)
    return Aligned(expanded, expand_fits, label, fit_axes)


def _assign_axes(
    columns: Mapping[str, Column], shape: Shape, layout: Layout
) -> tuple[dict[str, list[int]], list[int], int]:
    """Return the output's axes for each column, those for the fits, and how many it has."""
    has_lost_axis = layout.rows is not None and layout.axis is not None  # it was fitted along
    input_ndim = len(shape) + has_lost_axis
    ranks = {role: column.values.ndim for role, column in columns.items()}
    along_rows = {role for role, rank in ranks.items() if rank == 1 and layout.axis is not None}
    if has_lost_axis and input_ndim == 2 and 2 not in ranks.values():
        along_rows = {r for r in along_rows if not _is_one_per_fit(columns[r], shape[0], layout)}
    has_rows = has_lost_axis and (bool(along_rows) or input_ndim in ranks.values())
    ndim = max(len(shape) + has_rows, *ranks.values())
    if has_rows and ndim > input_ndim:
        raise ValueError(f"some of these values have over {input_ndim} dimensions, and some do not")
    first = ndim - len(shape) - has_rows
    row_axis = first + (layout.axis or 0)
    fit_axes = [k for k in range(first, ndim) if k != row_axis or not has_rows]

    def axes_of(role: str, rank: int) -> list[int]:
        if role in along_rows:
            return [row_axis]
        if rank == 1 and _is_labelled_by_group(columns[role], len(shape), layout):
            return fit_axes[:1]
        if rank <= len(fit_axes):
            return fit_axes[len(fit_axes) - rank :]
        return list(range(ndim - rank, ndim))

    return {role: axes_of(role, rank) for role, rank in ranks.items()}, fit_axes, ndim


def _is_labelled_by_group(column: Column, ndim: int, layout: Layout) -> bool:
    """Return whether 1-D values pair with the groups of fits that have groups and series.

    They do if they have labels, and those are not the names of the series.
    """
    labels, series = column.row_labels, layout.labels(-1)
    has_series = layout.keys is not None and layout.keys.ndim != ndim
    if not has_series or labels is None or is_default_index(labels):
        return False
    names_series = series is not None and (match_labels(series, labels) >= 0).all()
    if names_series and (match_group_labels(labels, layout) >= 0).all():
        name = _argument_name(column)
        raise ValueError(
            f"the index of {column.name} could be the groups' keys or the series' names. As an "
            f"array, pass {name}[:, None] for the first, or {name}[None, :]"
        )
    return not names_series


def _is_one_per_fit(column: Column, count: int, layout: Layout) -> bool:
    """Return whether 1-D values have one entry for each of `count` fits along an axis.

    Only labels can say so. A length that suggests the other reading is an error.
    """
    known, labels, size = layout.labels(0), column.row_labels, len(column.values)
    is_labelled = known is not None and labels is not None and labels.dtype.kind not in "iuf"
    names_fits = is_labelled and bool((match_labels(known, labels) >= 0).any())
    is_ambiguous = size == layout.rows if names_fits else size == count > 1
    if is_ambiguous:
        name = _argument_name(column)
        for_all, for_each = f"{name}[:, None]", f"{name}[None, :]"
        if layout.axis:
            for_all, for_each = for_each, for_all
        raise ValueError(
            f"{column.name} could be one value for each fit or the same values for all. As an "
            f"array, pass {for_each} for the first, or {for_all} for the second"
        )
    return names_fits


def _select_by_label(role: str, labels: Any, layout: Layout, dimension: int) -> Array | None:
    """Return the indexes of the fits that these labels name, or None to pair them by position."""
    known = layout.labels(dimension)
    is_row = layout.rows is None and dimension == layout.axis
    is_numbered = known is not None and not layout.by_name and known.dtype.kind in "iu"
    if is_default_index(labels) and not (is_numbered or (is_row and not layout.by_name)):
        return None
    if layout.keys is not None and layout.axis is None and dimension == 0:
        indexes = match_group_labels(labels, layout)
    elif known is None or same_labels(known, labels):
        return None
    else:
        indexes = match_labels(known, labels)
    if (indexes < 0).any():
        raise ValueError(
            f"{role} and the fits have different labels: {labels[int(indexes.argmin())]!r} does "
            "not pick out one fit. Align them first, or pass .to_numpy() to go by position"
        )
    return indexes


def _output_dims(
    arrays: Mapping[str, Any], axes: Mapping[str, list[int]], shape: Shape
) -> list[object]:
    """Return the name that the DataArrays give to each axis of the output, or None for it."""
    names: dict[int, object] = {}
    for role, array in arrays.items():
        for k, (dim, size) in zip(axes[role], array.sizes.items(), strict=True):
            if size != shape[k] or names.setdefault(k, dim) != dim:
                raise ValueError(
                    f"the dimensions of {role}, {dict(array.sizes)}, do not line up with the fits "
                    "and the other values. The fits have no dimension names, so order counts"
                )
    if len(set(names.values())) < len(names):
        raise ValueError(f"the dimensions of these values do not line up: {[*names.values()]}")
    return [names.get(k) for k in range(len(shape))]
