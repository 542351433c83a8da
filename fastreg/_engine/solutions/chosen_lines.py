"""Each row's line, from fits by group. They stay one to a group until the rows' own are needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._core import LineStore
from ..._model.key_lookup import Found
from ..._model.layout import Layout
from ..._model.variables import Ticks
from .fit_array import FitArray, layout_of_rows
from .line_array import LineArray


class ChosenLines(LineArray):
    def __init__(self, groups: LineArray, rows: NDArray[Any], labels: dict[str, Any]) -> None:
        """Takes 1-D groups, the place of each row's among them, and the rows' labels."""
        vars(self).update(vars(groups), _cache={})
        del self.columns, self.layout
        self._groups, self._rows, self._labels = groups, rows, labels
        self._places = rows  # as they are viewed

    @cached_property
    def columns(self) -> dict[str, Any]:  # type: ignore[override]
        return self._groups.viewed(lambda column: column[self._places]).columns

    @cached_property
    def layout(self) -> Layout:  # type: ignore[override]
        return self._groups.layout.after(self._rows, 1)._replace(**self._labels)

    @property
    def placing(self) -> Layout:
        return Layout(**self._labels)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._places.shape

    @property
    def decays(self) -> bool:
        return False

    def viewed(self, view: Callable[[Any], Any]) -> Self:
        other = type(self)(self._groups, self._rows, self._labels)
        other._places = np.asarray(view(self._places))
        return other

    def select(self, index: Any) -> Any:
        places = self._places[index]
        if np.ndim(places) == 0:
            return self._groups.select(places)
        chosen = self._groups.viewed(lambda column: column[places])
        return chosen.replaced(layout=self.layout.after(index, len(self.shape)))

    def placed(self) -> tuple[LineStore, Any]:
        return self._groups._store()[0], self._places

    def _stored(self, field: int, ticks: Ticks | None) -> Any:
        stored = self._groups._stored(field, ticks)
        return None if np.ndim(stored) else stored

    def _derive(self, field: int, ticks: Ticks | None) -> Any:
        return self._groups.get(field, ticks)[self._places]

    def __reduce__(self) -> tuple[Any, ...]:
        """So `replaced`, too, gives an ordinary array."""
        return self._as_ordinary()


def for_each_row(fits: FitArray, found: Found) -> Any:
    """A few rows get copies, so as neither to keep all the groups nor to derive their fields."""
    are_many = len(fits.shape) == np.ndim(found.places) == 1 and len(found.places) > fits.shape[0]
    if type(fits) is LineArray and are_many and not found.has_missing:
        return ChosenLines(fits, found.places, layout_of_rows(fits.layout, found, 1))
    return fits.for_keys(found)
