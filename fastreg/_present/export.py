"""Results as tables and xarray Datasets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import Status
from .._base.extras import require
from .._base.options import check_choice
from .._input.containers import library_of, narwhals
from .._input.layout import Layout

if TYPE_CHECKING:
    from .._results.line_fit import LineFit


def frame_of(columns: dict[str, Any], library: str | None) -> Any:
    library = library or "pandas"
    check_choice("library", library, ("pandas", "polars", "pyarrow"))
    return narwhals().from_dict(columns, backend=require(library, "to_frame"))


def _layout(fits: "LineFit") -> Layout:
    return fits._table().layout if fits.shape else Layout()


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
    if layout.keys is not None:
        return {name: values.ravel() for name, values in _key_arrays(layout).items()}
    labels, coords = {}, layout.coords or {}
    for dim, places in zip(_dims(layout, len(shape)), np.indices(shape, sparse=True), strict=True):
        places = np.broadcast_to(places, shape).ravel()
        if dim in coords or len(shape) > 1:
            labels[str(dim)] = coords[dim][1][places] if dim in coords else places
    return labels


def _storable(values: Any, library: str) -> Any:
    """Frames have few units of time, and take Python objects as lists."""
    values = np.asarray(values)
    if values.dtype == "M8[D]" and library != "pandas":
        return values
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        return values.astype(f"{values.dtype.kind}8[us]")
    return values.tolist() if values.dtype.kind in "OUS" else values


def lines_to_frame(fits: "LineFit", fields: Sequence[str], library: str | None) -> Any:
    layout, library = _layout(fits), library or fits._context.library or "pandas"
    labels = _labels(layout, fits.shape)
    index = labels.pop("row") if library == library_of(labels.get("row")) == "pandas" else None
    for name, values in list(labels.items()):
        if hasattr(values, "levels"):  # a pandas MultiIndex
            del labels[name]
            labels |= {str(n or k): values.get_level_values(k) for k, n in enumerate(values.names)}
    free = {name: f"{name}_key" if name in (*fields, "status") else name for name in labels}
    columns = {free[name]: _storable(values, library) for name, values in labels.items()}
    frame = frame_of(columns | {name: np.ravel(getattr(fits, name)) for name in fields}, library)

    nw, names = narwhals(), frame_of({"status": [status.name for status in Status]}, library)
    statuses = nw.maybe_reset_index(names[np.ravel(fits.status).astype(np.intp)])
    frame = nw.concat([frame, statuses], how="horizontal")
    for name, zone, _ in layout.key_columns:
        if zone:
            in_utc = frame[free[name]].alias("key").dt.replace_time_zone("UTC")
            frame = frame.with_columns(in_utc.dt.convert_time_zone(zone).alias(free[name]))
    return frame.to_native() if index is None else frame.to_native().set_axis(index)


def coordinates(layout: Layout) -> Any:
    """The fits' labels, as xarray holds them."""
    xarray, known = require("xarray", "to_xarray"), layout.coords or {}
    coords = {
        name: (
            own,
            values if getattr(values, "tz", None) and own else np.asarray(values),
            attributes,
        )
        for name, (own, values, attributes) in known.items()
        if not isinstance(values, tuple)  # one entry of a MultiIndex; its levels remain
    }
    stacked = {name: list(c[1].names) for name, c in known.items() if hasattr(c[1], "levels")}
    stacked = {name: levels for name, levels in stacked.items() if set(levels) <= set(coords)}
    coords = {name: coord for name, coord in coords.items() if name not in stacked}
    return xarray.Dataset(coords=coords).set_index(stacked).coords


def lines_to_xarray(fits: "LineFit", fields: Sequence[str]) -> Any:
    xarray, layout = require("xarray", "to_xarray"), _layout(fits)
    dims, coords = _dims(layout, len(fits.shape)), coordinates(layout)
    if keys := _key_arrays(layout):
        if len(dims) == 1:
            dims = list(keys) if len(keys) == 1 else ["group"]
        coords = {name: (dims, values, {}) for name, values in keys.items()}
    variables: dict[str, Any] = {name: (dims, np.array(getattr(fits, name))) for name in fields}
    flags = {
        "flag_values": [int(s) for s in Status],
        "flag_meanings": " ".join(s.name for s in Status),
    }
    variables["status"] = dims, np.array(fits.status, np.int8), flags
    return xarray.Dataset(variables, coords, {"per": fits.per} if fits.per else {})
