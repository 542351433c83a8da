"""Results as tables and xarray Datasets."""

import re
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from .._base.errors import Status
from .._base.extras import require
from .._base.options import check_choice
from .._data.containers import is_dask, is_xarray, library_of, narwhals
from .._data.factorize import places_of
from .._data.key_types import as_key_type
from .._model.layout import Layout
from .._model.terms import Terms
from .._model.variables import Context

IN_UNITS_OF_Y = "intercept", "intercept_stderr", "y_mean"


def frame_of(columns: dict[str, Any], library: str | None) -> Any:
    """Return a Narwhals frame of arrays, lists or Series. In Polars and PyArrow, NaN is null."""
    library = library or "pandas"
    check_choice("library", library, ("pandas", "polars", "pyarrow"))
    package = require(library, "to_frame")
    if library == "polars":
        own = {name: _polars_series(package, values) for name, values in columns.items()}
        return narwhals().from_native(package.DataFrame(own), eager_only=True)
    if library == "pyarrow":
        columns = {
            name: values if library_of(values) else package.array(values, from_pandas=True)
            for name, values in columns.items()
        }
    return narwhals().from_dict(columns, backend=package)


def _polars_series(polars: Any, values: Any) -> Any:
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
    own = library_of(first)
    if own == "pandas" and library in (None, own):
        arrays = {name: values.array for name, values in fields.items()}
        return frame_of(arrays, own).to_native().set_axis(first.index)
    if own and library in (None, own):
        return frame_of(fields, own).to_native()
    columns = {name: np.atleast_1d(values) for name, values in fields.items()}
    return frame_of(columns, library).to_native()


def _key_arrays(layout: Layout) -> dict[str, Any]:
    keys, names = layout.keys, [name for name, *_ in layout.key_columns]
    if keys is None:
        return {}
    return dict(
        zip(names, [keys[n] for n in keys.dtype.names] if keys.dtype.names else [keys], strict=True)
    )


def _dims(layout: Layout, ndim: int) -> Sequence[Any]:
    return layout.dims or [f"dim_{k}" for k in range(ndim)]


def _labels(layout: Layout, shape: tuple[int, ...]) -> dict[str, Any]:
    """For each dimension, every fit's label along it, in C order."""
    keyed = 0 if layout.keys is None else layout.keys.ndim
    labels = {
        name: np.repeat(values.ravel(), prod(shape[keyed:]))
        for name, values in _key_arrays(layout).items()
    }
    dims, coords = _dims(layout, len(shape)), layout.coords or {}
    for dim, places in [*zip(dims, np.indices(shape, sparse=True), strict=True)][keyed:]:
        places = np.broadcast_to(places, shape).ravel()
        if dim in coords or len(shape) > 1:
            name = f"{dim}_index" if str(dim) in labels else str(dim)
            labels[name] = coords[dim][1][places] if dim in coords else places
    return labels


def _storable(values: Any, library: str) -> Any:
    """Frames have few units of time, and take Python objects as lists."""
    values = np.asarray(values)
    if values.dtype == "M8[D]" and library != "pandas":
        return values
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        return values.astype(f"{values.dtype.kind}8[us]")
    return values.tolist() if values.dtype.kind in "OUS" else values


def fits_to_frame(fields: dict[str, Any], status: Any, layout: Layout, library: str | None) -> Any:
    """Each field has the fits' shape."""
    labels, library = _labels(layout, np.shape(status)), library or "pandas"
    index = labels.pop("row") if library == library_of(labels.get("row")) == "pandas" else None
    for name, values in list(labels.items()):
        if hasattr(values, "levels"):  # a pandas MultiIndex
            del labels[name]
            labels |= {str(n or k): values.get_level_values(k) for k, n in enumerate(values.names)}
    free = {name: f"{name}_key" if name in (*fields, "status") else name for name in labels}
    columns = {free[name]: _storable(values, library) for name, values in labels.items()}
    frame = frame_of(columns | {name: np.ravel(values) for name, values in fields.items()}, library)

    nw, names = narwhals(), frame_of({"status": [known.name for known in Status]}, library)
    statuses = nw.maybe_reset_index(names[np.ravel(status).astype(np.intp)])
    frame = nw.concat([frame, statuses], how="horizontal")
    for name, zone, _ in layout.key_columns:
        if zone:
            in_utc = frame[free[name]].alias("key").dt.replace_time_zone("UTC")
            frame = frame.with_columns(in_utc.dt.convert_time_zone(zone).alias(free[name]))
    for (name, keys), order in zip(_key_arrays(layout).items(), layout.key_orders, strict=False):
        if order is not None and keys.dtype.kind not in "Mm":
            ordered = _categories(places_of([labels[name]], order), order.tolist(), library)
            frame = frame.with_columns(nw.from_native(ordered, series_only=True).alias(free[name]))
    orders = layout.key_orders or [None] * len(layout.key_types)
    for (name, *_), key_type, order in zip(
        layout.key_columns, layout.key_types, orders, strict=False
    ):
        if key_type and order is None and name in labels:
            typed = as_key_type(frame.get_column(free[name]).to_native(), key_type)
            frame = frame.with_columns(nw.from_native(typed, series_only=True).alias(free[name]))
    return frame.to_native() if index is None else frame.to_native().set_axis(index)


def _categories(codes: Any, order: list[Any], library: str) -> Any:
    package = require(library, "to_frame")
    if library == "pandas":
        return package.Series(package.Categorical.from_codes(codes, order, ordered=True))
    if library == "pyarrow":
        array = package.DictionaryArray.from_arrays(codes.astype(np.int32), order, ordered=True)
        return package.chunked_array([array])
    is_text = all(isinstance(value, str) for value in order)  # as an Enum must be
    return package.Series(order, dtype=package.Enum(order) if is_text else None).gather(codes)


def _rate(context: Context, power: int = 1) -> str | None:
    """y's unit per that of x, as UDUNITS and pint read it; None if x's is not known."""
    top, bottom = (variable.shown_unit(context.per) for variable in (context.y, context.x))
    if not bottom or bottom == "1":
        return top if bottom and not context.y.clock else None
    bottom = bottom if re.fullmatch(r"\w+", bottom) else f"({bottom})"
    return f"{top or 1}/{bottom}" + f"^{power}" * (power > 1)


def units_of(context: Context, heights: Sequence[str], slopes: Sequence[str]) -> dict[str, str]:
    """For the fields of those names. A time's is left out, or readers would decode the field."""
    height = None if context.y.clock else context.y.shown_unit(None)
    heights = [*heights, *["residual_std"] * (not context.weighted)]
    units = dict.fromkeys(heights, height) | dict.fromkeys(slopes, _rate(context))
    return {name: unit for name, unit in units.items() if unit}


def term_units(terms: Terms) -> list[str | None]:
    if terms.degree:
        return [_rate(terms.context(), power) for power in range(1, terms.degree + 1)]
    return [_rate(terms.context(x)) for x in terms.xs]


def fits_to_xarray(
    fields: dict[str, Any],
    layout: Layout,
    per: str | None,
    units: Mapping[str, str],
    terms: Mapping[str, str | None] = {},
) -> Any:
    """A field with one more dimension than the status has an entry for each of the `terms`.

    Those are names with their units.
    """
    fields = {name: own if is_dask(own) else np.array(own) for name, own in fields.items()}
    status = fields.pop("status").astype(np.int8)
    xarray, ndim = require("xarray", "to_xarray"), np.ndim(status)
    dims, coords = list(_dims(layout, ndim)), layout.coordinates()
    if layout.keys is not None:
        keys, keyed = _key_arrays(layout), layout.keys.ndim
        if keyed == 1 and not layout.by_name:
            dims[0] = (
                next(iter(keys)) if len(keys) == 1 and not set(keys) & {*dims[1:]} else "group"
            )
        others = coords.to_dataset().drop_dims(layout.dims[:keyed], errors="ignore")
        own = {name: (dims[:keyed], values) for name, values in keys.items()}
        coords = others.assign_coords(
            {(dims[0] if name in dims[keyed:] else name): c for name, c in own.items()}
        ).coords
    term = "term" + "_of_model" * ("term" in {*dims, *coords})
    variables: dict[str, Any] = {
        name: (
            [*dims, term][: values.ndim],
            values,
            {"units": units[name]} if name in units else {},
        )
        for name, values in fields.items()
    }
    flags = {
        "flag_values": [int(s) for s in Status],
        "flag_meanings": " ".join(s.name for s in Status),
    }
    variables["status"] = dims, status, flags
    taken = {name: f"{name}_key" for name in {*dims, *coords} if name in variables}
    coords = coords.to_dataset().rename({n: new for n, new in taken.items() if n in coords}).coords
    variables = {
        n: ([taken.get(d, d) for d in own], *rest) for n, (own, *rest) in variables.items()
    }
    dataset = xarray.Dataset(variables, coords, {"per": per} if per else {})
    if any(terms.values()):
        dataset = dataset.assign_coords(coef_units=(term, [unit or "" for unit in terms.values()]))
    return dataset.assign_coords({term: list(terms)}) if terms else dataset
