"""The form that every argument takes: its values, and all that its container said about them."""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import nearest
from .._base.time_units import Clock, clock_of, months_per_tick
from .._core import Source
from .pieces import Pieces, Positions

Booleans = NDArray[np.bool_]
Integers = NDArray[np.int64]
Level = str | float | bool  # one value of a categorical predictor, as it is named and saved

# A model must have a predictor, so a formula that has none gets a column of zeros with this term.
MEAN_TERM = "1"

# The name of a dataframe library, and a key's type in it. The type is text or a serialised Arrow
# schema, so that saved results refer to none of the library's classes.
KeyType = tuple[str, str | bytes]


class Levels(NamedTuple):
    """The values that the codes of a categorical predictor stand for."""

    values: Sequence[Level]
    order: Sequence[Level] | None  # the container's own order of them; if None, they are sorted


class Column(NamedTuple):
    """An array of any shape, with the mask, labels, time zone and unit that came with it."""

    name: str  # the argument's name, for messages
    values: NDArray[Any]  # a Dask array stays one until `as_column`
    mask: NDArray[np.bool_] | None = None  # true where there is no value
    mask_omits: bool = False  # masked rows are left out whatever nan_policy says
    label: str | None = None  # the user's own name for the column
    row_labels: Any = None  # a pandas index
    zone: str | None = None  # the dates' time zone: "" if they have none, None if it is unknown
    library: str | None = None  # the dataframe library that it came from
    column_labels: Any = None  # a frame's column names
    first_row: int = 0  # the number of its first row in a stream
    unit: str | None = None  # physical, as astropy or pint spells it; "" if dimensionless
    dims: tuple[Hashable, ...] | None = None  # a DataArray's dimensions
    is_categorical: bool = False
    across: str | None = None  # if it is one predictor of a DataArray, the predictors' dimension
    levels: Levels | None = None  # set if the values are codes
    level: int | None = None  # makes it an indicator: 1 where the code is this, and 0 elsewhere
    is_sigma: bool = False  # the core reads the weights 1 / value²
    calendar: str | None = None  # of dates, as in Clock
    key_order: NDArray[Any] | None = None  # every category, in order, if keys are ordered ones
    key_type: KeyType | None = None  # set for keys whose type NumPy cannot express
    noted_unit: str | None = None  # a DataArray's attribute, which is shown but never checked
    # For a level's column of a formula: its factor, and the name of the column without that factor,
    # which is "" for the intercept. For the stand-in of a mean, the factor is MEAN_TERM.
    term: tuple[str, str] | None = None

    @property
    def clock(self) -> Clock | None:
        """How the values count time, or None if they are not dates or durations."""
        dtype = self.values.dtype
        return clock_of(dtype, self.calendar) if dtype.kind in "Mm" else None

    @property
    def has_zone(self) -> bool | None:
        """Whether the dates have a time zone; None if that is unknown, or they are not dates."""
        return None if self.zone is None or self.values.dtype.kind != "M" else bool(self.zone)

    @property
    def omitted(self) -> NDArray[np.bool_] | None:
        """The mask if it leaves rows out, and None if its rows count as missing values."""
        return self.mask if self.mask_omits else None

    def source(self, in_pieces: bool = False) -> Source:
        """Return the core's handle on the values and the mask.

        Only a job that says so can read a column `in_pieces`. For any other, they are joined.
        """
        values: Any = self.values
        months = months_per_tick(values.dtype) if values.dtype.kind == "M" else 0
        if type(values) is Positions:
            return positions_source(values.shape) if in_pieces else Source(values.joined)
        if type(values) is Pieces:
            values = values.arrays if in_pieces else values.joined
        return Source(values, self.mask, self.mask_omits, months, self.level, self.is_sigma)

    def viewed(self, view: Callable[[Any], Any]) -> "Column":
        """Return the column after `view` has reshaped, transposed or sliced values and mask."""
        mask = self.mask
        leading = self.name, view(self.values), None if mask is None else view(mask)
        return _new_tuple(Column, leading + self[3:])

    def with_values(self, values: NDArray[Any]) -> "Column":
        """Return the column with other values, in a third of the time that `_replace` takes."""
        return _new_tuple(Column, (self.name, values) + self[2:])  # noqa: RUF005

    def with_name(self, name: str, label: str | None) -> "Column":
        """Return the column with another name and label, faster than `_replace` would."""
        leading = name, self.values, self.mask, self.mask_omits, label
        return _new_tuple(Column, leading + self[5:])

    def sliced(self, start: int, stop: int | None) -> "Column":
        """Return a view of the rows from `start` up to `stop`."""
        return self.viewed(lambda a: a[start:stop])

    def without_repeats(self) -> "Column":
        """Return a view in which each dimension that broadcasting repeated has length 1."""
        return self.viewed(lambda a: a[(*(slice(None if step else 1) for step in a.strides), ...)])

    def unlabelled(self) -> "Column":
        """Return the column without its labels and dimensions, so that it pairs by position."""
        if self.row_labels is None and self.column_labels is None and self.dims is None:
            return self
        return self._replace(row_labels=None, column_labels=None, dims=None)

    def squeezed(self) -> "Column":
        """Return a column of shape (n, 1) with shape (n,), and any other as it is."""
        if self.values.ndim != 2 or self.values.shape[1] != 1:
            return self
        dims = self.dims and self.dims[:1]
        return self.viewed(lambda a: a[:, 0])._replace(column_labels=None, dims=dims)


# Turns a value and its argument's name into a column, as `as_column` and `unwrap` do.
Read = Callable[[Any, str], Column]

# A small fit makes dozens of columns, and this skips the named tuple's handling of its arguments.
_new_tuple = tuple.__new__
_ZERO = bytes(8)
_DEFAULTS = tuple(Column._field_defaults.values())


def array_column(name: str, values: NDArray[Any]) -> Column:
    """Return `Column(name, values)`, faster than the constructor would."""
    return _new_tuple(Column, (name, values) + _DEFAULTS)  # noqa: RUF005


def positions_source(shape: tuple[int, ...]) -> Source:
    """Return the core's handle on a column of this shape whose values are their rows' positions."""
    return Source(np.ndarray(shape, np.int64, _ZERO, 0, (0,) * len(shape)), is_position=True)


def missing_rows(column: Column) -> NDArray[np.bool_]:
    """Return True wherever a column of numbers, times or codes is NaN, NaT or masked."""
    values = column.values
    is_missing: NDArray[np.bool_] = np.isnan(nearest(values) if values.dtype.names else values)
    return is_missing if column.mask is None else is_missing | column.mask


def merged_sizes(columns: Sequence[Column], axes: Sequence[int]) -> list[int]:
    """Return the lengths of these axes, with those that every array steps through evenly as one.

    The columns have one shape, and the axes run from the outermost to the innermost.
    """
    shape = columns[0].values.shape
    axes = [k for k in axes if shape[k] != 1]
    sizes = [shape[axes[0]]] if axes else []
    for outer, inner in pairwise(axes):
        arrays = [a for column in columns for a in (column.values, column.mask) if a is not None]
        if all(a.strides[outer] == a.strides[inner] * shape[inner] for a in arrays):
            sizes[-1] *= shape[inner]
        else:
            sizes.append(shape[inner])
    return sizes


def position(flat: int, shape: tuple[int, ...], first_row: int = 0) -> str:
    """Describe a flat index into an array for a message, as in "row 3" or "index (3, 1)"."""
    if len(shape) <= 1:
        return f"row {first_row + flat}"
    row, *others = map(int, np.unravel_index(flat, shape))
    return f"index {(first_row + row, *others)}"


def kind_of_values(clock: Clock | None) -> str:
    """Name what a column with this clock holds, for a message: numbers, dates or durations."""
    return clock.noun if clock else "numbers"


def in_unit(unit: str | None) -> str:
    """Describe a physical unit, or the lack of one, for a message."""
    return f"in {unit!r}" if unit else "without a unit"
