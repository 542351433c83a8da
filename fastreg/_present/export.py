"""Results as tables and xarray Datasets."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from .._base.errors import Status
from .._base.extras import require
from .._base.options import check_choice
from .._input.containers import library_of, narwhals
from .._input.layout import Layout


def frame_of(columns: dict[str, Any], library: str | None) -> Any:
    library = library or "pandas"
    check_choice("library", library, ("pandas", "polars", "pyarrow"))
    return narwhals().from_dict(columns, backend=require(library, "to_frame"))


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
    return frame.to_native() if index is None else frame.to_native().set_axis(index)


def fits_to_xarray(
    fields: dict[str, Any], status: Any, layout: Layout, per: str | None, terms: Sequence[str] = ()
) -> Any:
    """A field that has one more dimension than the fits has an entry for each of the `terms`."""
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
        name: ([*dims, term][: np.ndim(values)], np.array(values))
        for name, values in fields.items()
    }
    flags = {
        "flag_values": [int(s) for s in Status],
        "flag_meanings": " ".join(s.name for s in Status),
    }
    variables["status"] = dims, np.array(status, np.int8), flags
    taken = {name: f"{name}_key" for name in {*dims, *coords} if name in variables}
    coords = coords.to_dataset().rename({n: new for n, new in taken.items() if n in coords}).coords
    variables = {
        n: ([taken.get(d, d) for d in own], *rest) for n, (own, *rest) in variables.items()
    }
    dataset = xarray.Dataset(variables, coords, {"per": per} if per else {})
    return dataset.assign_coords({term: list(terms)}) if terms else dataset
