"""Each row's line, from fits by group, without copying a group's line for each of its rows."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._core import LineStore
from ..._model.key_lookup import KeyMatches
from ..._model.layout import Layout
from ..._model.variables import Ticks
from .fit_array import Array, FitArray, Index, View, labels_of_rows
from .line_array import LazyLines, LineArray


class GatheredLines(LazyLines):
    """The lines `groups[indexes]`. Fields are computed for the groups, and then gathered."""

    def __init__(self, groups: LineArray, indexes: Array, labels: dict[str, Any]) -> None:
        """Take 1-D groups, each row's index among them, and the `Layout` fields of the rows."""
        super().__init__(groups)
        self._groups, self._labels = groups, labels
        self._flat_indexes = indexes
        self._indexes = indexes  # after any `viewed`

    @cached_property
    def columns(self) -> dict[str, Array]:  # type: ignore[override]
        return self._groups.viewed(lambda column: column[self._indexes]).columns

    @cached_property
    def layout(self) -> Layout:  # type: ignore[override]
        return self._groups.layout.after(self._flat_indexes, 1)._replace(**self._labels)

    @property
    def alignment(self) -> Layout:
        return Layout(**self._labels)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._indexes.shape

    @property
    def decays(self) -> bool:
        return False

    def viewed(self, view: View) -> Self:
        other = type(self)(self._groups, self._flat_indexes, self._labels)
        other._indexes = np.asarray(view(self._indexes))
        return other

    def select(self, index: Index) -> Any:
        indexes = self._indexes[index]
        if np.ndim(indexes) == 0:
            return self._groups.select(indexes)
        selected = self._groups.viewed(lambda column: column[indexes])
        return selected.with_attributes(layout=self.layout.after(index, len(self.shape)))

    def indexed_store(self) -> tuple[LineStore, Array]:
        return self._groups._store()[0], self._indexes

    def _stored(self, field: int, ticks: Ticks | None) -> Array | float | None:
        stored = self._groups._stored(field, ticks)
        return None if isinstance(stored, np.ndarray) else stored

    def _derive(self, field: int, ticks: Ticks | None) -> Array:
        gathered: Array = self._groups.get(field, ticks)[self._indexes]
        return gathered


def select_by_key(fits: FitArray, found: KeyMatches) -> Any:
    """Return the fits of the keys that were found: of one group, or one for each row.

    Lines are gathered lazily if the rows outnumber the groups. Fewer rows get copies, so that they
    neither keep all the groups alive nor compute fields for them all.
    """
    rows = found.places
    has_many_rows = len(fits.shape) == np.ndim(rows) == 1 and len(rows) > fits.shape[0]
    if type(fits) is LineArray and has_many_rows and not found.has_missing:
        return GatheredLines(fits, rows, labels_of_rows(fits.layout, found, 1))
    return fits.for_keys(found)
