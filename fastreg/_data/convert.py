"""The one door: whatever the caller holds, as a column that the core can read.

It keeps the mask, every digit, the time unit and zone, the physical unit and the labels. A table
is read column by column, and nothing is stacked or coerced before it has come through here.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import DOUBLE_DOUBLE, EXACT_BELOW, nearest
from . import objects
from .column import Column
from .containers import (
    columns_in,
    has_named_columns,
    is_dask,
    is_dask_frame,
    is_xarray,
    label_of,
    library_of,
    without_unit,
)
from .labels import check_same_index
from .series import unwrap_series
from .stacking import stacked, with_missing_as_nan

_SEQUENCES = (list, tuple)
USER_DEFINED = 2  # the `isbuiltin` of a dtype that a library adds to NumPy, such as bfloat16


def as_column(data: Any, name: str) -> Column:
    """Views `data` without a copy wherever it is already an array of numbers or times."""
    column = Column(name, data) if type(data) is np.ndarray else unwrap(data, name)
    column = column if type(column.values) is np.ndarray else computed(column)
    values = column.values
    if values.dtype.isbuiltin == USER_DEFINED and np.can_cast(values.dtype, np.float32):
        return column._replace(values=values.astype(np.float32))
    if values.dtype.kind in "fiub" or values.dtype == DOUBLE_DOUBLE:
        return column
    if values.dtype.names:
        return _from_table(values, name)
    if values.dtype.kind == "O":
        return _from_objects(column)
    if values.dtype.kind not in "Mm":
        raise TypeError(objects.refusal(values, column.name, column.first_row))
    if np.datetime_data(values.dtype)[0] == "generic":
        if not np.isnat(values).all():
            raise TypeError(f"{name} holds durations with no unit; give one, as in timedelta64[s]")
        return column._replace(values=values.astype(f"{values.dtype.kind}8[s]"))
    return column


def unwrap(data: Any, name: str) -> Column:
    """Takes the container off. The values may still be text, objects or a Dask array."""
    if type(data) is Column:
        return data
    if type(data) is np.ndarray and not data.dtype.names:
        return Column(name, data)
    if type(data) in (float, int):
        return Column(name, np.asarray(data))
    if type(data) in _SEQUENCES:
        return _from_sequence(data, name)
    if found := unwrap_series(data, name):
        return found
    if has_named_columns(data):
        return _from_table(data, name)
    if is_xarray(data):
        return _from_xarray(data, name)
    if is_dask(data):
        return unwrap(data.compute(), name) if is_dask_frame(data) else Column(name, data)
    magnitudes, unit = without_unit(data)
    if magnitudes is not data:
        return unwrap(magnitudes, name)._replace(unit=unit)
    if isinstance(data, np.ndarray):
        mask = np.asarray(data.mask) if np.any(getattr(data, "mask", False)) else None  # type: ignore[attr-defined]
        return Column(name, np.asarray(data), mask, mask_omits=True, unit=unit)
    if isinstance(data, range) and max(abs(data.start), abs(data.stop), abs(data.step)) < 2**61:
        return Column(name, data.start + data.step * np.arange(len(data), dtype=np.int64))
    if hasattr(data, "__array__") or isinstance(data, str | bytes | memoryview):
        return unwrap(np.asanyarray(data), name)  # which keeps the mask of a netCDF variable
    is_buffer = hasattr(data, "buffer_info") or isinstance(data, bytearray)
    if isinstance(data, Sequence) and not is_buffer:
        return _from_sequence(data, name)
    return Column(name, np.asarray(data))


def computed(column: Column) -> Column:
    if not is_dask(column.values):
        return column
    return holding(column, column.values.compute())  # type: ignore[attr-defined]


def holding(column: Column, block: Any) -> Column:
    """A column of Dask's, given the values that were computed for it."""
    inner = unwrap(block, column.name)
    return column._replace(
        values=inner.values,
        mask=inner.mask,
        mask_omits=inner.mask_omits,
        unit=column.unit or inner.unit,
    )


def _from_xarray(data: Any, name: str) -> Column:
    indexes = [data.indexes.get(dim) for dim in data.dims] if data.ndim <= 2 else []
    rows, columns, *_ = *indexes, None, None
    # Older releases hand over a coordinate with a time zone as bare integers.
    is_zoned = data.ndim == 1 and data.dtype == object and hasattr(data.to_index(), "tz")
    column, noted = (
        unwrap(data.to_index() if is_zoned else data.data, name),
        data.attrs.get("units"),
    )
    return column._replace(noted_unit=None if noted is None else str(noted))._replace(
        label=label_of(data), row_labels=rows, column_labels=columns, library=None, dims=data.dims
    )


def _from_table(table: Any, name: str) -> Column:
    library = library_of(table)
    if library == "pandas" and table.shape[1] != 1 and _is_one_block(table):
        rows, names = table.axes
        return Column(name, table.to_numpy(), None, False, None, rows, "", library, names)
    named = columns_in(table)
    if not named:
        raise ValueError(f"{name} has no columns")
    parts = [as_column(values, f"{name}[{key!r}]") for key, values in named]
    if any(part.values.ndim != 1 for part in parts):
        raise ValueError(f"each column of {name} must be 1-D")
    keys = np.fromiter((key for key, _ in named), object, len(named))
    return stacked(parts, name, 1)._replace(
        label=str(keys[0]) if len(keys) == 1 else None,
        column_labels=table.columns if library == "pandas" else keys,
    )


def _is_one_block(frame: Any) -> bool:
    dtype, *others = set(frame.dtypes) or [None]
    return not others and isinstance(dtype, np.dtype) and dtype.kind != "O"


def _from_sequence(data: Sequence[Any], name: str) -> Column:
    kinds = _kinds_in(data)
    if kinds == {float}:
        return Column(name, _rectangular(data, name))
    has_masked = type(np.ma.masked) in kinds
    if any(map(_is_container, kinds - {type(np.ma.masked)})):
        if set(map(type, data)) != {np.ndarray} or len({part.dtype for part in data}) > 1:
            return _from_parts(data, name)
        return Column(name, _rectangular(data, name))
    values = None if has_masked else _rectangular(data, name)
    if values is None or _may_have_coerced(values, kinds):
        is_flat = values is not None and values.ndim == 1
        values = np.fromiter(data, object) if is_flat else np.array(data, dtype=object)
    if not has_masked:
        return Column(name, values)
    mask = np.reshape([value is np.ma.masked for value in values.flat], values.shape)
    return Column(name, values, mask, mask_omits=True)


def _from_parts(data: Sequence[Any], name: str) -> Column:
    if arrays := [part for part in data if is_xarray(part) and part.ndim > 1]:
        labels = [
            (array.dims, [index.tolist() for index in map(array.get_index, array.dims)])
            for array in arrays
        ]
        if any(own != labels[0] for own in labels):
            raise ValueError(f"the DataArrays in {name} have different dimensions or coordinates")
    parts = [computed(unwrap(part, f"{name}[{k}]")) for k, part in enumerate(data)]
    if all(part.values.dtype.kind in "US" for part in parts):
        return Column(name, _rectangular([part.values for part in parts], name))
    whole = stacked([as_column(part, name) for part in parts], name, 0)
    across = whole.row_labels if whole.values.ndim == 2 else None
    return whole.unlabelled()._replace(column_labels=across, library=None)


def _kinds_in(data: Sequence[Any]) -> set[type]:
    """The types of the items, through any depth of lists."""
    kinds = set(map(type, data))
    if not any(issubclass(kind, _SEQUENCES) for kind in kinds):
        return kinds
    inner = list(chain.from_iterable(item for item in data if isinstance(item, _SEQUENCES)))
    return {kind for kind in kinds if not issubclass(kind, _SEQUENCES)} | _kinds_in(inner)


def _is_container(kind: type) -> bool:
    is_array = hasattr(kind, "__array__") or hasattr(kind, "magnitude") or kind is Column
    return is_array and not issubclass(kind, np.generic)


def _rectangular(data: Sequence[Any], name: str) -> NDArray[Any]:
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def _may_have_coerced(values: NDArray[Any], kinds: set[type]) -> bool:
    """NumPy rounds large integers beside floats, makes text of numbers, and wraps mixed times."""
    if values.dtype.kind == "f" and any(issubclass(kind, int | np.integer) for kind in kinds):
        return bool((np.abs(values) >= np.float64(EXACT_BELOW)).any())
    return values.dtype.kind in "USMm"


def _from_objects(column: Column) -> Column:
    items, mask = column.values, column.mask
    values, nulls, zone, calendar = objects.typed(
        items if mask is None else np.where(mask, np.array(None), items),
        column.name,
        column.first_row,
    )
    typed = column._replace(
        values=values, mask=nulls, mask_omits=False, zone=zone, calendar=calendar
    )
    if mask is None or nulls is None or not column.mask_omits:
        return typed
    missing = nulls & ~mask
    typed = with_missing_as_nan(typed._replace(mask=missing)) if missing.any() else typed
    return typed._replace(mask=mask, mask_omits=True)


def as_floats(data: Any, name: str) -> NDArray[np.float64]:
    """Numbers as float64, with NaN for gaps."""
    column = as_column(data, name)
    if column.clock:
        raise TypeError(f"{name} must be numbers, not {column.clock.noun}")
    values = nearest(column.values)
    return values if column.mask is None else np.where(column.mask, np.nan, values)


def as_vectors(x: Column, *others: Column) -> tuple[Column, ...]:
    """The columns, checked to be 1-D and of one length; x may be (n, 1)."""
    columns = (x := x.squeezed(), *others)
    for column in columns:
        shape = column.values.shape
        if not shape:
            raise TypeError(f"{column.name} must be an array or a sequence, not a single value")
        if len(shape) > 1:
            raise ValueError(
                f"{column.name} has shape {shape}, but must be 1-D here. Pick a column, pass axis= "
                "for a fit to each slice, or use fit_multiple for several predictors"
            )
        if shape != x.values.shape:
            raise ValueError(
                f"{x.name} has {len(x.values)} rows but {column.name} has {shape[0]}; "
                "their lengths must be equal"
            )
    check_same_index(*columns)
    return columns
