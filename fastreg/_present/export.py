"""Exports results as pandas, Polars or PyArrow tables."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.errors import Status
from .._base.extras import require
from .._base.options import check_choice
from .._data.adapters import is_xarray, library_of
from .._data.adapters.series import as_key_type, narwhals
from .._data.factorize import match_keys
from .._model.layout import Layout


def frame_of(columns: dict[str, Any], library: str | None) -> Any:
    """Return a Narwhals frame of arrays, lists or Series. In Polars and PyArrow, NaN is null."""
    library = library or "pandas"
    check_choice("library", library, ("pandas", "polars", "pyarrow"))
    package = require(library, "to_frame")
    if library == "polars":
        series = {name: _polars_series(package, values) for name, values in columns.items()}
        return narwhals().from_native(package.DataFrame(series), eager_only=True)
    if library == "pyarrow":
        columns = {
            name: values if library_of(values) else package.array(values, from_pandas=True)
            for name, values in columns.items()
        }
    if library == "pandas":
        # pandas would copy all the columns into one block, on one thread. Fields are read-only and
        # a frame is not, so they are still copied.
        own = pool.map_in_threads(_writeable, list(columns.values()), _threads_for(columns))
        frame = package.DataFrame(dict(zip(columns, own, strict=True)), copy=False)
        return narwhals().from_native(frame, eager_only=True)
    return narwhals().from_dict(columns, backend=package)


def _threads_for(columns: Mapping[str, Any]) -> int:
    return pool.thread_count(sum(map(len, columns.values())), None)


def _writeable(values: Any) -> Any:
    return values.copy() if hasattr(values, "copy") else values


def _polars_series(polars: Any, values: Any) -> Any:
    """Return values as a Polars Series, with null for NaN."""
    series = polars.Series(values)
    return series.fill_nan(None) if series.dtype.is_float() else series


def side_by_side(fields: dict[str, Any], library: str | None) -> Any:
    """Return a table whose columns are these Series, 1-D arrays or single values."""
    first = next(iter(fields.values()))
    if is_xarray(first):
        fields = {name: values.to_series() for name, values in fields.items()}
    elif len(getattr(first, "shape", ())) > 1:
        raise ValueError(f"to_frame needs 1-D values, but these have the shape {first.shape}")
    first = next(iter(fields.values()))
    source = library_of(first)
    if source == "pandas" and library in (None, source):
        arrays = {name: values.array for name, values in fields.items()}
        return frame_of(arrays, source).to_native().set_axis(first.index)
    if source and library in (None, source):
        return frame_of(fields, source).to_native()
    columns = {name: np.atleast_1d(values) for name, values in fields.items()}
    return frame_of(columns, library).to_native()


def key_arrays(layout: Layout) -> dict[str, NDArray[Any]]:
    """Return each key column's value for every group, by the column's name."""
    keys = layout.keys
    if keys is None:
        return {}
    arrays = [keys[field] for field in keys.dtype.names] if keys.dtype.names else [keys]
    return dict(zip([name for name, *_ in layout.key_columns], arrays, strict=True))


def dimension_names(layout: Layout, ndim: int) -> Sequence[Any]:
    """Return the names of the fits' dimensions, which default to dim_0, dim_1 and so on."""
    return layout.dims or [f"dim_{k}" for k in range(ndim)]


def _labels(layout: Layout, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return every fit's label in each key column and along each other dimension, in C order."""
    key_ndim = 0 if layout.keys is None else layout.keys.ndim
    labels = {
        name: np.repeat(values.ravel(), prod(shape[key_ndim:]))
        for name, values in key_arrays(layout).items()
    }
    dims, coords = dimension_names(layout, len(shape)), layout.coords or {}
    for dim, indices in [*zip(dims, np.indices(shape, sparse=True), strict=True)][key_ndim:]:
        if dim in coords or len(shape) > 1:
            indices = np.broadcast_to(indices, shape).ravel()
            name = f"{dim}_index" if str(dim) in labels else str(dim)
            labels[name] = coords[dim][1][indices] if dim in coords else indices
    return labels


def _storable(values: Any, library: str) -> Any:
    """Return labels as a frame can hold them: times in a usual unit, and objects in a list."""
    values = np.asarray(values)
    if values.dtype == "M8[D]" and library != "pandas":
        return values
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        return values.astype(f"{values.dtype.kind}8[us]")
    return values.tolist() if values.dtype.kind in "OUS" else values


def fits_to_frame(fields: dict[str, Any], status: Any, layout: Layout, library: str | None) -> Any:
    """Return a table with a row for each fit: its labels, its fields and its status.

    `status` and each field have the shape of the fits.
    """
    labels, library = _labels(layout, np.shape(status)), library or "pandas"
    index = None
    if library == library_of(labels.get("row")) == "pandas":
        index = labels.pop("row")
    for name, values in list(labels.items()):
        if hasattr(values, "levels"):  # A pandas MultiIndex gets a column for each level.
            del labels[name]
            labels |= {str(n or k): values.get_level_values(k) for k, n in enumerate(values.names)}
    headings = {name: f"{name}_key" if name in (*fields, "status") else name for name in labels}
    columns = {headings[name]: _storable(values, library) for name, values in labels.items()}
    frame = frame_of(columns | {name: np.ravel(values) for name, values in fields.items()}, library)

    status_names = frame_of({"status": [known.name for known in Status]}, library)
    statuses = narwhals().maybe_reset_index(status_names[np.ravel(status).astype(np.intp)])
    frame = narwhals().concat([frame, statuses], how="horizontal")
    table = _restore_key_types(frame, layout, labels, headings, library).to_native()
    return table if index is None else table.set_axis(index)


def _restore_key_types(
    frame: Any, layout: Layout, labels: Mapping[str, Any], headings: Mapping[str, str], library: str
) -> Any:
    """Give the keys in a Narwhals frame the time zones, orders and dtypes that they came with."""

    def as_key_column(native: Any, name: str) -> Any:
        return narwhals().from_native(native, series_only=True).alias(headings[name])

    for name, zone, _ in layout.key_columns:
        if zone:
            in_utc = frame[headings[name]].alias("key").dt.replace_time_zone("UTC")
            frame = frame.with_columns(in_utc.dt.convert_time_zone(zone).alias(headings[name]))
    for (name, keys), order in zip(key_arrays(layout).items(), layout.key_orders, strict=False):
        if order is not None and keys.dtype.kind not in "Mm":
            ordered = _categories(match_keys([labels[name]], order), order.tolist(), library)
            frame = frame.with_columns(as_key_column(ordered, name))
    names = [name for name, *_ in layout.key_columns]
    orders = layout.key_orders or [None] * len(layout.key_types)
    for name, key_type, order in zip(names, layout.key_types, orders, strict=False):
        if key_type and order is None and name in labels:
            typed = as_key_type(frame.get_column(headings[name]).to_native(), key_type)
            frame = frame.with_columns(as_key_column(typed, name))
    return frame


def _categories(codes: NDArray[Any], order: list[Any], library: str) -> Any:
    """Return a library's column of ordered categories, from each row's index into `order`."""
    package = require(library, "to_frame")
    if library == "pandas":
        return package.Series(package.Categorical.from_codes(codes, order, ordered=True))
    if library == "pyarrow":
        array = package.DictionaryArray.from_arrays(codes.astype(np.int32), order, ordered=True)
        return package.chunked_array([array])
    is_text = all(isinstance(value, str) for value in order)  # An Enum holds only text.
    return package.Series(order, dtype=package.Enum(order) if is_text else None).gather(codes)
