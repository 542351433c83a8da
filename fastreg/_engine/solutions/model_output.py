"""The memory that a job of the core solves models into.

Many models are stored compactly, in 4p² + 20p + 56 bytes each for p predictors. The numbers that
ordinary data do not need start as untouched pages of zeros, and are released if they stay so.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.errors import Status
from ..._base.machine import check_memory
from ..._core import (
    ALWAYS,
    INTERCEPT_ROW,
    LOW_HALF_OF_X,
    LOW_HALF_OF_Y,
    UNLESS_ZERO,
    ModelForm,
    ModelStore,
)
from ..._model.layout import ONE_FIT, Layout
from ..._model.variables import Floats
from .fit_array import Array
from .model_array import ModelArray, direction_indexes, state_offsets

_KINDS = {
    **dict.fromkeys(["status", "y_exponent", "weight_exponent"], UNLESS_ZERO),
    **dict.fromkeys(["exponents", "x_exponent", "power_exponents"], UNLESS_ZERO),
    **dict.fromkeys(["y_mean_lo", "slopes_lo"], LOW_HALF_OF_Y),
    "pivot_lo": LOW_HALF_OF_X,
    "intercept_directions": INTERCEPT_ROW,
}


class _Number(NamedTuple):
    """One named number of a model, which may have several entries."""

    name: str
    entries: slice  # among the store's columns
    width: int
    is_scalar: bool
    is_of_x: bool


@lru_cache(64)
def _stored_numbers(
    form: ModelForm, wanted: frozenset[str] | None
) -> tuple[list[_Number], NDArray[np.intp]]:
    """Return the numbers to store, and the columns that `ModelStore.hold_columns` takes for them.

    Those that `ModelArray` can derive from the others are left out.
    """
    y_size, x_size = form.sizes
    y_offsets, x_offsets = state_offsets(form)
    entries = {name: np.arange(y_size)[offset] for name, offset in y_offsets.items()}
    entries |= {name: y_size + np.arange(x_size)[offset] for name, offset in x_offsets.items()}
    directions = entries.pop("directions")
    for name, indexes in direction_indexes(form.predictors).items():
        entries[name] = directions[indexes]
    derived = {"syy"} if form.degree else {"syy", "slopes", "estimates"}
    numbers, columns, start = [], [], 0
    for name, own in entries.items():
        if name not in derived and (wanted is None or name in wanted):
            among, start = slice(start, start + own.size), start + own.size
            numbers.append(_Number(name, among, own.size, not own.ndim, own.min() >= y_size))
            columns.append(np.c_[own, np.full(own.shape, _KINDS.get(name, ALWAYS))])
    return numbers, np.concatenate(columns, dtype=np.intp)


class ModelOutput:
    """The arrays for `size` models, which a job of the core fills through `store`."""

    def __init__(
        self,
        form: ModelForm,
        size: int,
        *,
        is_complete: bool = False,
        shares_x: bool = False,
        wanted: frozenset[str] | None = None,
    ) -> None:
        """If `is_complete`, the whole states are kept. Otherwise `wanted` may name the numbers."""
        self._form, self.store = form, ModelStore(form, size, shares_x)
        self.states: tuple[Floats, Floats] | None = None
        x_rows = 1 if shares_x else size
        if is_complete:
            y_size, x_size = form.sizes
            check_memory(size, 8 * (y_size + (0 if shares_x else x_size)))
            self.states = np.empty((size, y_size)), np.empty((x_rows, x_size))
            self.store.hold_states(*self.states)
            return
        self._numbers, columns = _stored_numbers(form, wanted)
        self._blocks, filled = [], 0
        for name, _, width, _, is_of_x in self._numbers:
            if name not in _KINDS and not (shares_x and is_of_x):
                filled += width
        check_memory(size, 8 * filled)
        for name, _, width, _, is_of_x in self._numbers:
            allocate = np.zeros if name in _KINDS else np.empty
            self._blocks.append(allocate((width, x_rows if is_of_x else size)))
        self.store.hold_columns(self._blocks, columns)

    def array(
        self,
        rows: Array | tuple[int, ...] | None,
        layout: Layout = ONE_FIT,
        workers: int | None = 1,
    ) -> ModelArray:
        """Return the filled models. `rows` is as in `ModelArray`."""
        if self.states:
            return ModelArray(self._form, self.states, rows, layout, workers)
        written, numbers = self.store.written(), {}
        for number, block in zip(self._numbers, self._blocks, strict=True):
            if 1 in written[number.entries]:
                numbers[number.name] = block[0] if number.is_scalar else block.T
        return ModelArray(self._form, numbers, rows, layout, workers)

    def leave_out(self, indexes: Array) -> None:
        """Mark the models at these indexes as those of rows whose key is missing."""
        self.store.put_failed(indexes.ravel(), Status.MISSING_VALUES)
