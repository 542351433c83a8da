"""Converts any argument to a column that the core can read.

The mask, every digit, the time unit and zone, the physical unit and the labels are kept. So a table
or a list of arrays is converted column by column, and only then stacked.
"""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import DOUBLE_DOUBLE, EXACT_BELOW, join_parts, nearest, split
from .._base.time_units import to_common_unit
from .._core import as_array
from .adapters import adapter_of, is_dask, is_xarray
from .column import Column, array_column, in_unit, kind_of_values
from .labels import check_same_index, check_same_labels
from .objects import non_numeric_message, parse_objects
from .pieces import Pieces

_SEQUENCES = (list, tuple)
USER_DEFINED = 2  # the `isbuiltin` of a dtype that a library adds to NumPy, such as bfloat16


def as_column(data: Any, name: str, keeps_pieces: bool = False) -> Column:
    """Return `data` as numbers or times in memory, with no copy if it is already such an array.

    With `keeps_pieces`, the values of a long column that lies in chunks may be `Pieces`.
    """
    column = array_column(name, data) if type(data) is np.ndarray else unwrap(data, name)
    values: Any = column.values
    if type(values) is not np.ndarray and not (keeps_pieces and type(values) is Pieces):
        column = compute_column(column)
        values = column.values
    dtype = values.dtype
    if dtype.isbuiltin == USER_DEFINED and np.can_cast(dtype, np.float32):
        return column.with_values(values.astype(np.float32))
    if dtype.kind in "fiub" or dtype == DOUBLE_DOUBLE:
        return column
    if dtype.names:
        return _from_table(values, name)
    if dtype.kind == "O":
        return _from_objects(column)
    if dtype.kind not in "Mm":
        raise TypeError(non_numeric_message(values, column.name, column.first_row))
    if np.datetime_data(dtype)[0] == "generic":
        if not np.isnat(values).all():
            raise TypeError(f"{name} holds durations with no unit; give one, as in timedelta64[s]")
        return column.with_values(values.astype(f"{dtype.kind}8[s]"))
    return column


def unwrap(data: Any, name: str) -> Column:
    """Return `data` without its container. The values may be text, objects, Pieces or in Dask."""
    if type(data) is Column:
        return data
    if type(data) is np.ndarray and not data.dtype.names:
        return array_column(name, data)
    if type(data) in (float, int):
        return array_column(name, np.asarray(data))
    if type(data) in _SEQUENCES:
        return _from_sequence(data, name)
    adapter = adapter_of(data)
    if column := adapter.to_column(data, name, unwrap):
        return column
    if adapter.is_table(data):
        return _from_table(data, name)
    if isinstance(data, range) and max(abs(data.start), abs(data.stop), abs(data.step)) < 2**61:
        return Column(name, data.start + data.step * np.arange(len(data), dtype=np.int64))
    is_buffer = hasattr(data, "buffer_info") or isinstance(data, bytearray)
    if isinstance(data, Sequence) and not is_buffer:
        return _from_sequence(data, name)
    return Column(name, np.asarray(data))


def as_floats(data: Any, name: str) -> NDArray[np.float64]:
    """Return numbers as float64, with NaN for missing values."""
    column = as_column(data, name)
    if column.clock:
        raise TypeError(f"{name} must be numbers, not {column.clock.noun}")
    values = nearest(column.values)
    return values if column.mask is None else np.where(column.mask, np.nan, values)


def as_vectors(*columns: Column) -> tuple[Column, ...]:
    """Return the columns, checked to have one shape (n,) and one index. The first may be (n, 1)."""
    shape = columns[0].values.shape
    if len(shape) != 1:
        columns = (columns[0].squeezed(), *columns[1:])
        shape = columns[0].values.shape
        _check_is_vector(columns[0])
    has_labels = False
    for column in columns:
        if column.values.shape != shape:
            _check_is_vector(column)
            raise ValueError(
                f"{columns[0].name} has {len(columns[0].values)} rows but {column.name} has "
                f"{column.values.shape[0]}; their lengths must be equal"
            )
        if column.row_labels is not None or column.dims is not None:
            has_labels = True
    if has_labels:
        check_same_index(*columns)
    return columns


def _check_is_vector(column: Column) -> None:
    shape = column.values.shape
    if not shape:
        raise TypeError(f"{column.name} must be an array or a sequence, not a single value")
    if len(shape) > 1:
        raise ValueError(
            f"{column.name} has shape {shape}, but must be 1-D here. Pick a column, pass axis= "
            "for a fit to each slice, or use fit_multiple for several predictors"
        )


def compute_column(column: Column) -> Column:
    """Return the column with its values in one array, computing them if they are in Dask."""
    values: Any = column.values
    if type(values) is Pieces:
        return column.with_values(values.joined)
    return with_block(column, values.compute()) if is_dask(values) else column


def with_block(column: Column, block: Any) -> Column:
    """Return a column of a Dask array with the values, mask and unit of a computed block."""
    inner = unwrap(block, column.name)
    return column._replace(
        values=inner.values,
        mask=inner.mask,
        mask_omits=inner.mask_omits,
        unit=column.unit or inner.unit,
    )


def _from_table(table: Any, name: str) -> Column:
    """Return a table as one column of shape (rows, columns)."""
    adapter = adapter_of(table)
    named = adapter.columns(table)
    if not named:
        raise ValueError(f"{name} has no columns")
    parts = [as_column(values, f"{name}[{key!r}]") for key, values in named]
    if any(part.values.ndim != 1 for part in parts):
        raise ValueError(f"each column of {name} must be 1-D")
    labels = adapter.column_index(table)
    if labels is None:
        labels = np.fromiter((key for key, _ in named), object, len(named))
    label = str(named[0][0]) if len(named) == 1 else None
    return stack_columns(parts, name, 1)._replace(label=label, column_labels=labels)


def _from_sequence(data: Sequence[Any], name: str) -> Column:
    """Return a list or the like, of any depth, as a column."""
    if (numbers := as_array(data)) is not data:
        return array_column(name, numbers)
    kinds = _item_types(data)
    masked_type = type(np.ma.masked)
    if any(map(_is_container, kinds - {masked_type})):
        if set(map(type, data)) != {np.ndarray} or len({part.dtype for part in data}) > 1:
            return _from_containers(data, name)
        return Column(name, _rectangular(data, name))
    if masked_type in kinds:
        values = np.array(data, dtype=object)
        mask = np.reshape([value is np.ma.masked for value in values.flat], values.shape)
        return Column(name, values, mask, mask_omits=True)
    values = _rectangular(data, name)
    if _may_have_coerced(values, kinds):
        values = np.fromiter(data, object) if values.ndim == 1 else np.array(data, dtype=object)
    return Column(name, values)


def _from_containers(data: Sequence[Any], name: str) -> Column:
    """Return a list of arrays or Series as one column, whose first dimension is the list's."""
    labels = [
        (array.dims, [index.tolist() for index in map(array.get_index, array.dims)])
        for array in data
        if is_xarray(array) and array.ndim > 1
    ]
    if any(own != labels[0] for own in labels):
        raise ValueError(f"the DataArrays in {name} have different dimensions or coordinates")
    parts = [compute_column(unwrap(part, f"{name}[{k}]")) for k, part in enumerate(data)]
    if all(part.values.dtype.kind in "US" for part in parts):
        return Column(name, _rectangular([part.values for part in parts], name))
    whole = stack_columns([as_column(part, name) for part in parts], name, 0)
    column_labels = whole.row_labels if whole.values.ndim == 2 else None
    return whole.unlabelled()._replace(column_labels=column_labels, library=None)


def _item_types(data: Sequence[Any]) -> set[type]:
    """Return the types of the items, through any depth of lists."""
    kinds = set(map(type, data))
    if kinds == {float} or not any(issubclass(kind, _SEQUENCES) for kind in kinds):
        return kinds
    inner = list(chain.from_iterable(item for item in data if isinstance(item, _SEQUENCES)))
    return {kind for kind in kinds if not issubclass(kind, _SEQUENCES)} | _item_types(inner)


def _is_container(kind: type) -> bool:
    is_array = hasattr(kind, "__array__") or hasattr(kind, "magnitude") or kind is Column
    return is_array and not issubclass(kind, np.generic)


def _rectangular(data: Sequence[Any], name: str) -> NDArray[Any]:
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def _may_have_coerced(values: NDArray[Any], kinds: set[type]) -> bool:
    """Return whether NumPy may have changed some items of these types to give them one dtype.

    It rounds large integers among floats, makes text of numbers, and overflows mixed time units.
    """
    if values.dtype.kind == "f" and any(issubclass(kind, int | np.integer) for kind in kinds):
        return bool((np.abs(values) >= np.float64(EXACT_BELOW)).any())
    return values.dtype.kind in "USMm"


def _from_objects(column: Column) -> Column:
    """Return a column of Python objects as numbers or times, with the nulls masked."""
    items, mask = column.values, column.mask
    if mask is not None:
        items = np.where(mask, np.array(None), items)
    values, nulls, zone, calendar = parse_objects(items, column.name, column.first_row)
    parsed = column._replace(
        values=values, mask=nulls, mask_omits=False, zone=zone, calendar=calendar
    )
    if mask is None or nulls is None or not column.mask_omits:
        return parsed
    # One mask cannot mean both "leave out" and "missing".
    missing = nulls & ~mask
    if missing.any():
        parsed = with_missing_as_nan(parsed._replace(mask=missing))
    return parsed._replace(mask=mask, mask_omits=True)


def stack_columns(parts: Sequence[Column], name: str, axis: int) -> Column:
    """Join columns of one shape and one set of labels along a new axis."""
    for part in parts:
        if part.values.shape != parts[0].values.shape:
            raise ValueError(
                f"{name} is not a rectangular array: {parts[0].name} has shape "
                f"{parts[0].values.shape}, but {part.name} {part.values.shape}"
            )
    check_same_index(*parts)
    check_same_labels([(part.name, part.column_labels) for part in parts])
    labels = next((part.row_labels for part in parts if part.row_labels is not None), None)
    whole = concatenate_columns([part.viewed(lambda a: a[None]) for part in parts], name)
    return whole.viewed(lambda a: np.moveaxis(a, 0, axis))._replace(row_labels=labels, dims=None)


def concatenate_columns(parts: Sequence[Column], name: str) -> Column:
    """Join columns of one kind and one unit along their first axis. Their labels are dropped."""
    if len(parts) == 1:
        return parts[0]._replace(name=name)
    # A column with no values, or only missing ones, has no type of its own.
    is_typed = [part.values.size and (part.mask is None or not part.mask.all()) for part in parts]
    typed = list(compress(parts, is_typed)) or parts[:1]
    _check_alike(typed, name)
    parts = [
        part if own else part.with_values(np.zeros(part.values.shape, typed[0].values.dtype))
        for part, own in zip(parts, is_typed, strict=True)
    ]
    omits = any(part.omitted is not None for part in parts)
    if omits:  # one mask cannot mean both "leave out" and "missing"
        parts = [part if part.mask_omits else with_missing_as_nan(part) for part in parts]
    mask = None
    if any(part.mask is not None for part in parts):
        masks = [np.zeros(p.values.shape, bool) if p.mask is None else p.mask for p in parts]
        mask = np.concatenate(masks)
    values = _concatenate_exactly([part.values for part in parts], name)
    zone = next((part.zone for part in typed if part.zone is not None), None)
    whole = Column(name, values, mask, omits, zone=zone, library=parts[0].library)
    return whole._replace(unit=typed[0].unit, calendar=typed[0].calendar)


def _check_alike(parts: Sequence[Column], name: str) -> None:
    """Raise if the columns mix numbers and times, physical units, or zoned and naive dates."""
    first = parts[0]
    for part in parts[1:]:
        ours, theirs = kind_of_values(first.clock), kind_of_values(part.clock)
        if ours != theirs:
            raise TypeError(
                f"{name} mixes {ours}, in {first.name}, with {theirs}, in {part.name}; "
                "fit them apart"
            )
        if (first.unit or None) != (part.unit or None):
            raise ValueError(
                f"{first.name} is {in_unit(first.unit)}, but {part.name} is {in_unit(part.unit)}; "
                "convert them to one unit, or fit them apart"
            )
    if {True, False} <= {part.has_zone for part in parts}:
        raise TypeError(f"{name} mixes times with and without a time zone")


def _concatenate_exactly(arrays: Sequence[NDArray[Any]], name: str) -> NDArray[Any]:
    """Concatenate arrays of any dtypes, as pairs of doubles if one double would round them."""
    dtypes = {array.dtype for array in arrays}
    if arrays[0].dtype.kind in "Mm":
        return np.concatenate(to_common_unit(arrays, name))
    if len(dtypes) == 1 or (
        not any(dtype.names for dtype in dtypes) and np.result_type(*dtypes).kind != "f"
    ):
        return np.concatenate(arrays)
    highs, lows = zip(*map(split, arrays), strict=True)
    if not any(map(np.any, lows)):
        return np.concatenate(highs)
    return join_parts(
        np.concatenate(highs),
        np.concatenate([np.broadcast_to(lo, hi.shape) for hi, lo in zip(highs, lows, strict=True)]),
    )


def with_missing_as_nan(column: Column) -> Column:
    """Return the column without its mask, and with NaN or NaT where it was masked."""
    values, mask = column.values, column.mask
    if mask is None:
        return column
    if column.clock:
        return column._replace(
            values=np.where(mask, np.array("NaT", values.dtype), values), mask=None
        )
    hi, lo = split(values)
    values = join_parts(np.where(mask, np.nan, hi), np.where(mask, 0.0, lo))
    return column._replace(values=values, mask=None)
