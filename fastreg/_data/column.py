"""What every argument becomes: its values, and all that its container said about them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.time_units import Clock, clock_of, months_per_tick
from .._core import Source


class Levels(NamedTuple):
    """What the codes of a categorical predictor stand for."""

    values: Sequence[Any]
    order: Sequence[Any] | None  # that its container gives them; without one, they are sorted


class Column(NamedTuple):
    name: str  # of the argument
    values: NDArray[Any]  # a Dask array stays one until `as_column`
    mask: NDArray[np.bool_] | None = None  # set where there is no value
    mask_omits: bool = False  # such rows are left out whatever nan_policy says
    label: str | None = None  # the caller's own name for it
    row_labels: Any = None  # a pandas index
    zone: str | None = None  # of dates: "" if they have none; None for NumPy's, which do not say
    library: str | None = None  # the dataframe library that it came from
    column_labels: Any = None  # of a frame
    first_row: int = 0  # its place in a stream
    unit: str | None = None  # physical, as astropy or pint spells it; "" if dimensionless
    dims: tuple[Any, ...] | None = None  # of a DataArray
    is_categorical: bool = False
    across: str | None = None  # the dimension of the DataArray that it was one slice of
    levels: Levels | None = None  # if the values are codes
    level: int | None = None  # the core reads 1 where the code is this, and 0 elsewhere
    is_sigma: bool = False  # the core reads the weights 1 / value²
    calendar: str | None = None  # of dates, as in Clock
    key_order: Any = None  # of keys that are ordered categories: all of those, as an array
    key_type: Any = None  # of keys, their KeyType in the library that held them
    noted_unit: str | None = None  # a DataArray's attribute, which is shown but never checked

    @property
    def clock(self) -> Clock | None:
        dtype = self.values.dtype
        return clock_of(dtype, self.calendar) if dtype.kind in "Mm" else None

    @property
    def has_zone(self) -> bool | None:
        return None if self.zone is None or self.values.dtype.kind != "M" else bool(self.zone)

    @property
    def omitted(self) -> NDArray[np.bool_] | None:
        """The mask, if it leaves rows out and does not merely mark gaps."""
        return self.mask if self.mask_omits else None

    def source(self) -> Source:
        months = months_per_tick(self.values.dtype)
        return Source(self.values, self.mask, self.mask_omits, months, self.level, self.is_sigma)

    def viewed(self, view: Callable[[Any], Any]) -> "Column":
        """The same column after `view` has reshaped, transposed or sliced it."""
        return self._replace(
            values=view(self.values), mask=None if self.mask is None else view(self.mask)
        )

    def sliced(self, start: int, stop: int | None) -> "Column":
        return self.viewed(lambda a: a[start:stop])

    def without_repeats(self) -> "Column":
        """That broadcasting made."""
        return self.viewed(lambda a: a[(*(slice(None if step else 1) for step in a.strides), ...)])

    def unlabelled(self) -> "Column":
        """For pairing by position."""
        return self._replace(row_labels=None, column_labels=None, dims=None)

    def squeezed(self) -> "Column":
        """Shape (n, 1) as (n,)."""
        if self.values.ndim != 2 or self.values.shape[1] != 1:
            return self
        dims = self.dims and self.dims[:1]
        return self.viewed(lambda a: a[:, 0])._replace(column_labels=None, dims=dims)


def position(flat: int, shape: tuple[int, ...], first_row: int = 0) -> str:
    if len(shape) <= 1:
        return f"row {first_row + flat}"
    row, *others = map(int, np.unravel_index(flat, shape))
    return f"index {(first_row + row, *others)}"


def in_unit(unit: str | None) -> str:
    return f"in {unit!r}" if unit else "without a unit"
