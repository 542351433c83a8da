"""The one input path: whatever the caller holds, as a column that the core can read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _objects
from ._core import Source
from ._series import is_xarray, label_of, library_of, narwhals, unwrap_series
from ._time import Clock, clock_of, months_per_tick


class Column(NamedTuple):
    name: str  # of the argument
    values: NDArray[Any]
    mask: NDArray[np.bool_] | None = None  # set where there is no value
    mask_omits: bool = False  # such rows are left out whatever nan_policy says
    label: str | None = None  # the caller's own name for it
    row_labels: Any = None  # a pandas index
    zone: str | None = None  # of dates: "" if they have none; None for NumPy's, which do not say
    library: str | None = None  # the dataframe library that it came from
    column_labels: Any = None  # of a frame
    first_row: int = 0  # its place in a stream

    @property
    def clock(self) -> Clock | None:
        return clock_of(self.values.dtype) if self.values.dtype.kind in "Mm" else None

    def source(self) -> Source:
        return Source(self.values, self.mask, self.mask_omits, months_per_tick(self.values.dtype))

    def viewed(self, view: Any) -> "Column":
        """The same column after `view` has reshaped, transposed or sliced it."""
        return self._replace(
            values=view(self.values), mask=None if self.mask is None else view(self.mask)
        )


def as_column(data: Any, name: str) -> Column:
    """Views `data` without a copy wherever it is already an array of numbers or times."""
    column = Column(name, data) if type(data) is np.ndarray else unwrap(data, name)
    values = column.values
    if values.dtype.kind in "fiub":
        return column
    if values.dtype.kind == "O":
        return _from_objects(column)
    if values.dtype.kind not in "Mm":
        held = _objects.describe(values.flat[0]) if values.size else f"dtype {values.dtype}"
        raise TypeError(f"{name} must hold real numbers or times, but holds {held}")
    if np.datetime_data(values.dtype)[0] == "generic":
        if not np.isnat(values).all():
            raise TypeError(f"{name} holds durations with no unit; give one, as in timedelta64[s]")
        return column._replace(values=values.astype(f"{values.dtype.kind}8[s]"))
    return column


def unwrap(data: Any, name: str) -> Column:
    if type(data) is Column:
        return data
    if found := unwrap_series(data):
        return Column(name, found.values, found.nulls, False, *found[2:], library_of(data))
    if library_of(data) and hasattr(data, "columns"):
        frame = narwhals().from_native(data, eager_only=True)
        if len(frame.columns) == 1:
            return unwrap(frame[:, 0].to_native(), name).viewed(lambda a: a[:, None])
        index, names = getattr(data, "axes", (None, None))
        return Column(
            name, frame.to_numpy(), None, False, None, index, None, library_of(data), names
        )
    if is_xarray(data):
        index = data.indexes.get(data.dims[0]) if data.dims else None
        return Column(name, data.values, label=label_of(data), row_labels=index)
    if isinstance(data, list | tuple) and data and isinstance(data[0], np.ndarray):
        data = np.ma.stack(data) if any(hasattr(part, "mask") for part in data) else data
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        mask = data.mask if np.any(data.mask) else None
        return Column(name, np.asarray(data), mask, mask_omits=True)
    if isinstance(data, range) and max(abs(data.start), abs(data.stop), abs(data.step)) < 2**61:
        return Column(name, data.start + data.step * np.arange(len(data), dtype=np.int64))
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if isinstance(data, list | tuple) and _may_have_coerced(values):
        values = np.fromiter(data, object) if values.ndim == 1 else np.array(data, dtype=object)
    return Column(name, values)


def _may_have_coerced(values: NDArray[Any]) -> bool:
    """NumPy rounds large integers beside a NaN, makes text of numbers, and wraps mixed times."""
    kind = values.dtype.kind
    return kind in "USMm" or (kind == "f" and bool((np.abs(values) >= np.float64(2**53)).any()))


def _from_objects(column: Column) -> Column:
    objects, mask = column.values, column.mask
    values, nulls, zone = _objects.typed(
        objects if mask is None else np.where(mask, np.array(None), objects), column.name
    )
    if mask is None:
        return column._replace(values=values, mask=nulls, mask_omits=False, zone=zone)
    if nulls is not None and (nulls != mask).any():
        is_time = values.dtype.kind in "Mm"
        values = np.where(nulls, np.array("NaT", values.dtype) if is_time else np.nan, values)
    return column._replace(values=values, zone=zone)


def as_columns(x: Any, y: Any, weights: Any) -> list[Column]:
    """x, y and, if there are any, the weights."""
    columns = [as_column(x, "x"), as_column(y, "y")]
    return [*columns, w] if (w := as_weights(weights)) else columns


def as_weights(weights: Any) -> Column | None:
    column = None if weights is None else as_column(weights, "weights")
    if column and column.clock:
        raise TypeError(f"weights must be numbers, not {column.clock.noun}")
    return column


def sources_of(columns: Sequence[Column]) -> tuple[Source, Source, Source | None]:
    x, y, *weights = (column.source() for column in columns)
    return x, y, weights[0] if weights else None


def as_floats(data: Any, name: str) -> NDArray[np.float64]:
    """Numbers as float64, with NaN for gaps."""
    column = as_column(data, name)
    if column.clock:
        raise TypeError(f"{name} must be numbers, not {column.clock.noun}")
    values = column.values.astype(np.float64, copy=False)
    return values if column.mask is None else np.where(column.mask, np.nan, values)


def as_points(x: Any, y: Any) -> tuple[Column, Column]:
    """x and y of one shape, which may have any rank."""
    xs, ys = as_column(x, "x"), as_column(y, "y")
    if xs.values.ndim == 2 and xs.values.shape == (*ys.values.shape, 1):
        xs = xs.viewed(lambda a: a[:, 0])
    if xs.values.shape != ys.values.shape:
        raise ValueError(
            f"x has shape {xs.values.shape} but y has {ys.values.shape}; they must be equal"
        )
    check_same_index(xs, ys)
    return xs, ys


def check_same_index(*columns: Column) -> None:
    """Rows pair by position, which would silently mismatch Series that are labelled otherwise."""
    labelled = [c for c in columns if c.row_labels is not None]
    for other in labelled[1:]:
        if not labelled[0].row_labels.equals(other.row_labels):
            raise ValueError(
                f"{labelled[0].name} and {other.name} have different pandas indexes, columns or "
                "coordinates. Align them first, or pass .to_numpy() to pair their rows by position"
            )


def as_vectors(x: Column, *others: Column) -> tuple[Column, ...]:
    """The columns, checked to be 1-D and of one length; x may be (n, 1)."""
    if x.values.ndim == 2 and x.values.shape[1] == 1:
        x = x.viewed(lambda a: a[:, 0])
    columns = (x, *others)
    for column in columns:
        shape = column.values.shape
        if not shape:
            raise TypeError(f"{column.name} must be an array or a sequence, not a single value")
        if len(shape) > 1:
            raise ValueError(
                f"{column.name} has shape {shape}, but must be 1-D here. Pick a column, use fit "
                "with axis= for a line to each slice, or use fit_multiple for several predictors"
            )
        if shape != x.values.shape:
            raise ValueError(
                f"{x.name} has {len(x.values)} rows but {column.name} has {shape[0]}; "
                "their lengths must be equal"
            )
    check_same_index(*columns)
    return columns
