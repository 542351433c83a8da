"""Lays new values beside the fits, so that the two broadcast.

Where they go depends on their labels and their number of dimensions, never on their lengths.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._data.column import Column
from ..._data.containers import is_dask
from ..._data.convert import as_column
from ..._data.labels import check_same_labels, is_default_index, places_among, same_labels
from ..._model.broadcasting import check_labels
from ..._model.dimensions import check_against_coordinates, dimensions_of, with_dimensions
from ..._model.key_lookup import places_of_labels
from ..._model.layout import Layout


class Placed(NamedTuple):
    columns: dict[str, Column]
    view: Callable[[Any], Any]  # of an array of the fits' shape
    label: Callable[[Any], Any]  # an answer, as a DataArray if one came in
    axes: Sequence[int] | None = None  # of the answer, that are the fits'; None if labels pick fits


def _unchanged(values: Any) -> Any:
    return values


def as_they_lie(**columns: Column) -> Placed:
    """Beside a single fit."""
    return Placed(columns, _unchanged, _unchanged)


def _spread(array: Any, axes: Sequence[int], ndim: int) -> Any:
    """With its dimensions at these places among `ndim`."""
    return array[(*(slice(None) if k in axes else None for k in range(ndim)), ...)]


def _whole(column: Column) -> str:
    """The argument that it is, or is a column of."""
    return "X" if column.name.startswith("X[") else column.name


def _common_shape(columns: Iterable[Column], fits: tuple[int, ...], advice: str = "") -> Any:
    shape = fits
    for column in columns:
        try:
            shape = np.broadcast_shapes(shape, column.values.shape)
        except ValueError:
            faced = f"the fits' {shape}" if fits else f"the points' {shape}"
            raise ValueError(
                f"{column.name} has shape {column.values.shape}, which does not broadcast "
                f"against {faced}" + advice.format(_whole(column))
            ) from None
    return shape


def _as_data_array(dims: Sequence[Any], shape: Any, coords: Any, values: Any) -> Any:
    if np.shape(values) != shape:
        values = np.broadcast_to(values, shape).copy()
    return sys.modules["xarray"].DataArray(values, dims=dims).assign_coords(coords)


def _labeller(
    dims: Sequence[Any], shape: Any, arrays: Mapping[str, Any], layout: Layout
) -> Callable[[Any], Any]:
    coords = layout.coordinates().to_dataset()
    for array in arrays.values():
        # A scalar coordinate of the new values gives way to the fits' own.
        new = array.coords.to_dataset().drop_vars(coords.coords, errors="ignore")
        coords = coords.assign_coords(new.coords)
    stale = [
        n
        for n, c in coords.coords.items()
        if not set(c.dims) <= set(dims) or (n in dims and not c.dims)
    ]
    return partial(_as_data_array, dims, shape, coords.drop_vars(stale).coords)


def by_name(
    given: Mapping[str, Any], arrays: Mapping[str, Any], shape: tuple[int, ...], layout: Layout
) -> Placed:
    """DataArrays, beside one fit or beside fits that have named dimensions."""
    ordered = sorted(arrays.values(), key=lambda array: -array.ndim)
    own = list(layout.dims)
    extra = [dim for dim in dimensions_of(ordered, " and ".join(arrays)) if dim not in own]
    most = int(layout.rows is not None) if shape else ordered[0].ndim
    if len(extra) > most:
        extra.sort(key=lambda dim: -sum(dim in array.dims for array in ordered))
        role = next(role for role, array in arrays.items() if extra[-1] in array.dims)
        others = "the fits do" if shape else "the other values do"
        raise ValueError(f"{role} has the dimension {extra[-1]!r}, which {others} not")
    for role, array in arrays.items():
        for k, dim in enumerate(own):
            _check_coordinates(role, array, dim, layout.labels(k), shape[k])

    at = layout.axis or 0
    dims = [*own[:at], *extra, *own[at:]]
    is_in_order = ordered[0].dims == tuple(dims)
    along = at if shape and layout.axis is not None and (extra or layout.rows is None) else None
    columns = {}
    for role, data in given.items():
        column = with_dimensions(data, role, dims) if role in arrays else as_column(data, role)
        column = column if is_dask(column.values) else as_column(column, role)
        ndim = column.values.ndim
        if role not in arrays and ndim:
            if not ((ndim == 1 and along is not None) or (ndim == len(dims) and is_in_order)):
                raise ValueError(
                    f"{role} has no dimension names to match with {tuple(dims)}; make it a "
                    "DataArray too"
                )
            lies = range(ndim) if ndim == len(dims) else [at]
            check_against_coordinates(column, [dims[k] for k in lies], ordered)
            column = column.viewed(partial(_spread, axes=lies, ndim=len(dims)))
        columns[role] = column
    axes = [dims.index(dim) for dim in own]
    view = partial(_spread, axes=axes, ndim=len(dims))
    whole = _common_shape(columns.values(), view(np.broadcast_to(0, shape)).shape if shape else ())
    return Placed(columns, view, _labeller(dims, whole, arrays, layout), axes)


def _check_coordinates(role: str, array: Any, dim: Any, known: Any, size: int) -> None:
    has_other_size = array.sizes.get(dim, size) != size
    is_labelled = known is not None and dim in array.indexes
    if has_other_size or (
        is_labelled and not array.indexes[dim].equals(sys.modules["pandas"].Index(known))
    ):
        raise ValueError(
            f"{role} must have the same {dim!r} coordinates as the fits. Select the same from "
            "both, in the same order"
        )


def by_position(
    columns: dict[str, Column], arrays: Mapping[str, Any], shape: tuple[int, ...], layout: Layout
) -> Placed:
    if not shape:
        return _beside_one_fit(columns)
    axes, own, ndim = _axes(columns, shape, layout)
    picks: dict[int, Any] = {}
    for place in range(ndim):
        labelled = [
            (role, labels)
            for role, column in columns.items()
            for k, labels in zip(
                axes[role], (column.row_labels, column.column_labels), strict=False
            )
            if k == place and labels is not None
        ]
        check_same_labels(labelled)
        if labelled and place in own:
            found = _matching(*labelled[0], layout, own.index(place))
            picks |= {} if found is None else {own.index(place): found}

    def view(array: Any) -> Any:
        for k, places in picks.items():
            array = array.take(places, k)
        return _spread(array, own, ndim)

    laid = {
        role: c.viewed(partial(_spread, axes=axes[role], ndim=ndim)) for role, c in columns.items()
    }
    advice = ". To take every fit at each value, pass {}[:, None]" * (layout.axis is None)
    if layout.axis is not None and len(shape) > 1:
        advice = ". 1-D values lie along the fitted axis; give others an axis of length 1 there"
    whole = _common_shape(laid.values(), view(np.broadcast_to(0, shape)).shape, advice)
    dims = _names(arrays, axes, whole)
    # xarray would take a made-up name for a new dimension, and broadcast against it.
    label = _labeller(dims, whole, arrays, Layout()) if None not in dims else _unchanged
    if picks:
        return Placed(laid, view, label)
    return Placed(laid, partial(_spread, axes=own, ndim=ndim), label, own)


def _beside_one_fit(columns: dict[str, Column]) -> Placed:
    shapes = {column.values.shape for column in columns.values()}
    if len(shapes) == 1 and all(c.row_labels is c.column_labels is None for c in columns.values()):
        return Placed(columns, _unchanged, _unchanged)
    ranks = {role: column.values.ndim for role, column in columns.items()}
    if ranks.get("y") == 1:
        columns = {role: column.squeezed() for role, column in columns.items()}
    points = [column for role, column in columns.items() if role != "weights"]
    if ranks.get("weights") == 1 and points[0].values.shape[1:] == (1,):
        columns["weights"] = columns["weights"].viewed(lambda a: a[:, None])
    check_labels(list(columns.values()), 0)
    shape = _common_shape([c for c in points if c is not columns.get("y")], ())
    if "y" in columns and len(points) > 1 and columns["y"].values.shape != shape:
        raise ValueError(
            f"x has shape {shape} but y has {columns['y'].values.shape}; they must be equal"
        )
    _common_shape(columns.values(), ())
    return Placed(columns, _unchanged, _unchanged)


def _axes(
    columns: Mapping[str, Column], shape: tuple[int, ...], layout: Layout
) -> tuple[dict[str, list[int]], list[int], int]:
    """The answer's axes that each column's lie along, those of the fits, and how many there are."""
    has_lost_axis = layout.rows is not None and layout.axis is not None
    as_input = len(shape) + has_lost_axis
    ranks = {role: column.values.ndim for role, column in columns.items()}
    along = {role for role, rank in ranks.items() if rank == 1 and layout.axis is not None}
    if has_lost_axis and as_input == 2 and 2 not in ranks.values():
        along = {role for role in along if not _is_one_for_each(columns[role], shape[0], layout)}
    has_rows = has_lost_axis and (bool(along) or as_input in ranks.values())
    ndim = max(len(shape) + has_rows, *ranks.values())
    if has_rows and ndim > as_input:
        raise ValueError(f"some of these values have over {as_input} dimensions, and some do not")
    first = ndim - len(shape) - has_rows
    axis = first + (layout.axis or 0)
    own = [k for k in range(first, ndim) if k != axis or not has_rows]

    def axes_of(role: str, rank: int) -> list[int]:
        if role in along:
            return [axis]
        if rank == 1 and _faces_groups(columns[role], len(shape), layout):
            return own[:1]
        return own[len(own) - rank :] if rank <= len(own) else list(range(ndim - rank, ndim))

    return {role: axes_of(role, rank) for role, rank in ranks.items()}, own, ndim


def _faces_groups(column: Column, ndim: int, layout: Layout) -> bool:
    """Of 1-D values beside fits of groups and series: whether their labels are not the series'."""
    labels, known = column.row_labels, layout.labels(-1)
    if (
        layout.keys is None
        or layout.keys.ndim == ndim
        or labels is None
        or is_default_index(labels)
    ):
        return False
    is_of_series = known is not None and (places_among(known, labels) >= 0).all()
    if is_of_series and (places_of_labels(labels, layout) >= 0).all():
        raise ValueError(
            f"the index of {column.name} could be the groups' keys or the series' names. As an "
            f"array, pass {_whole(column)}[:, None] for the first, or {_whole(column)}[None, :]"
        )
    return not is_of_series


def _is_one_for_each(column: Column, count: int, layout: Layout) -> bool:
    """Of 1-D values beside 1-D axis fits. Only labels can say so; a length cannot."""
    known, labels, size = layout.labels(0), column.row_labels, len(column.values)
    is_labelled = known is not None and labels is not None and labels.dtype.kind not in "iuf"
    faces_fits = is_labelled and (places_among(known, labels) >= 0).any()
    if (size == layout.rows) if faces_fits else (size == count > 1):
        spellings = [f"{_whole(column)}[:, None]", f"{_whole(column)}[None, :]"]
        every, each = spellings[:: -1 if layout.axis else 1]
        raise ValueError(
            f"{column.name} could be one value for each fit or the same values for all. As an "
            f"array, pass {each} for the first, or {every} for the second"
        )
    return bool(faces_fits)


def _matching(role: str, labels: Any, layout: Layout, place: int) -> Any:
    """The fits that these labels pick along one dimension; None to take them as they are."""
    known = layout.labels(place)
    is_row = layout.rows is None and place == layout.axis
    is_numbered = known is not None and not layout.by_name and known.dtype.kind in "iu"
    if is_default_index(labels) and not (is_numbered or (is_row and not layout.by_name)):
        return None
    if layout.keys is not None and layout.axis is None and place == 0:
        places = places_of_labels(labels, layout)
    elif known is None or same_labels(known, labels):
        return None
    else:
        places = places_among(known, labels)
    if (places < 0).any():
        raise ValueError(
            f"{role} and the fits have different labels: {labels[int(places.argmin())]!r} does not "
            "pick out one fit. Align them first, or pass .to_numpy() to go by position"
        )
    return places


def _names(
    arrays: Mapping[str, Any],
    axes: Mapping[str, list[int]],
    shape: Sequence[int],
) -> list[Any]:
    """For the answer's dimensions, where the fits had no names to match by; None if unknown."""
    names: dict[int, Any] = {}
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
