"""What a result has because it may hold many fits: a shape, indexing and keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._data.factorize import fields_of
from .._data.objects import narrowest
from .._engine.solutions.chosen_lines import for_each_row
from .._engine.solutions.fit_array import FitArray
from .._model.fingerprint import mark_of
from .._model.key_lookup import find_columns, find_keys
from .._model.layout import ONE_FIT, Layout, frozen
from .._model.remembered import Remembered
from .kinds import N
from .prediction.answers import Answering


class Shaped(Answering[N]):
    __slots__ = ()

    def _solved(self) -> Any:
        """A FitArray or, for a single line, the core's Solution."""
        raise NotImplementedError

    def _picked(self, pick: Callable[[Any], Any]) -> Self:
        """The same kind of result, of the fits that this takes from each of its FitArrays."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the fits: () for one."""
        return solved.shape if isinstance(solved := self._solved(), FitArray) else ()

    @property
    def keys(self) -> NDArray[Any] | None:
        """The groups, as records if there are several key columns; or a frame's columns; or None.

        Groups ascend, and ordered categories do so in their own order.
        """
        layout = self._layout()
        if layout.keys is None and len(layout.dims) == 1 and layout.column_names is not None:
            return frozen(narrowest(list(layout.column_names)))
        return layout.keys

    def compute(self, *, progress: bool = False) -> Self:
        """These fits in memory. Only those of a Dask-backed cube are not there already."""
        return self

    @property
    def _decays(self) -> bool:
        return bool(self._solved().decays)

    def _beside_n(self) -> list[str]:
        """The fields that only some kinds of fit have."""
        return ["n_effective"] * self._decays

    def _fields(self, *names: str) -> dict[str, Any]:
        also = {"n": ["n", *self._beside_n()]}
        return {each: getattr(self, each) for name in names for each in also.get(name, [name])}

    def _exported(self, *names: str) -> dict[str, Any]:
        """These fields and the status, which stay in Dask if the fits are lazy."""
        return self._fields(*names, "status")

    def _layout(self) -> Layout:
        return solved.layout if isinstance(solved := self._solved(), FitArray) else ONE_FIT

    def _placing(self) -> Layout:
        solved = self._solved()
        return solved.placing if isinstance(solved, FitArray) else ONE_FIT

    def _array(self) -> Any:
        if not self.shape:
            raise TypeError("this is a single fit, which has no length and cannot be indexed")
        return self._solved()

    def _require_one(self, method: str) -> None:
        if self.shape:
            raise ValueError(f"{method} needs a single fit; pick one by indexing, as in fits[0]")

    def _check_no_level(self, level: float) -> None:
        """Raise if a level was chosen for a table of many fits, which has no intervals."""
        if level != 0.95:
            raise ValueError("level is for the intervals of a single fit; for many, call conf_int")

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return int(self._array().shape[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self._entries, range(len(self)))

    def _entries(self, index: Any) -> Any:
        """The fit of one of a frame's columns takes its name for y."""
        self._array()
        picked, layout = self._picked(lambda fits: fits.select(index)), self._placing()
        if (kept := self._context.remembered).marks and not _keeps_rows(index, layout):
            picked = picked._remembering(kept._replace(marks={}))
        if layout.keys is not None:
            picked = picked._knowing_its_key(layout, index)
        if layout.column_names is None:
            return picked
        column = (layout.after(index, len(self.shape)).coords or {}).get("column")
        if column is None or column[0]:  # it still has its dimension
            return picked
        return picked._with_y_named(str(column[1]))

    def _with_y_named(self, name: str) -> Self:
        """In place, so only for a result that is still being made."""
        y = self._context.y._replace(label=name, named=True)
        self._context = self._context._replace(y=y)  # type: ignore[misc]
        return self

    def _remembering(self, remembered: Remembered) -> Self:
        """In place too."""
        self._context = self._context._replace(remembered=remembered)  # type: ignore[misc]
        return self

    def _knowing_its_key(self, layout: Layout, place: Any) -> Self:
        """Of one group, so that a table's other rows are not taken for its own."""
        kept = self._context.remembered
        if "by" not in kept.named or not isinstance(place, int | np.integer):
            return self
        keys = fields_of(np.asarray(layout.keys)[[int(place)]])
        key = {
            name: mark_of(own[0]) for (name, *_), own in zip(layout.key_columns, keys, strict=True)
        }
        return self._remembering(kept._replace(key=key))

    def _by_name(self, name: str) -> Any:
        raise NotImplementedError

    def _item(self, index: Any) -> Any:
        if not isinstance(index, str):
            return self._entries(index)
        try:
            return self._by_name(index)
        except KeyError:
            layout = self._layout()
            if layout.keys is None and layout.column_names is None:
                raise
        raise TypeError(f"fits are indexed by position; for a group, use for_key({index!r})")

    def for_key(self, key: Any) -> Any:
        """The fit of one group or, given keys as `by` takes them, the fit of each row.

        A row whose key is missing gets a fit that is NaN. Fits along a frame's columns take the
        name of one, or a list of names.
        """
        layout = self._layout()
        if layout.keys is not None:
            found = find_keys(key, layout, self._solved().workers)
            picked = self._picked(lambda fits: for_each_row(fits, found))
            return picked._knowing_its_key(layout, found.places)
        if layout.column_names is None:
            raise TypeError("only fits by group, or along a frame's columns, have keys")
        return self._entries((..., find_columns(key, layout.column_names)))

    def _for_rows_of(self, table: Any) -> Self:
        from .prediction.tables import keys_in_table, windows_of_rows

        layout, context = self._layout(), self._context
        if layout.keys is None:
            if context.remembered.marks and layout.has_a_fit_for_each_row:
                places = windows_of_rows(table, context, layout, self.shape)
                if self._reads_other_rows() and (np.diff(places) != 1).any():
                    raise ValueError(
                        "a formula with lag needs the fitted rows in their order, with none skipped"
                    )
            return self
        fits: Self = self.for_key(keys_in_table(table, context, layout))
        return fits


def _keeps_rows(index: Any, layout: Layout) -> bool:
    first = index[0] if isinstance(index, tuple) and index else index
    return not layout.axis and (
        first is Ellipsis or (type(first) is slice and first == slice(None))
    )
