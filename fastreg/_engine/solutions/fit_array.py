"""The one container of solved fits, in any shape. Lines and models differ in their columns."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..._model.key_lookup import Found
from ..._model.layout import Layout, frozen


class FitArray:
    def __init__(self, columns: dict[str, Any], layout: Layout, workers: int | None) -> None:
        self.columns = columns  # arrays of the fits' shape, in one memory order
        self.layout, self.workers = layout, workers
        self._cache: dict[Any, Any] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = next(iter(self.columns.values())).shape
        return shape

    @property
    def placing(self) -> Layout:
        """As much of the layout as says where new values go."""
        return self.layout

    def cached(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._cache:
            value = make()
            self._cache[key] = frozen(value) if isinstance(value, np.ndarray) else value
        return self._cache[key]

    def replaced(self, **changes: Any) -> Self:
        other = copy(self)
        vars(other).update(changes, _cache={})
        return other

    def viewed(self, view: Callable[[Any], Any]) -> Self:
        """With the layout as it was."""
        columns = {name: frozen(np.asarray(view(c))) for name, c in self.columns.items()}
        return self.replaced(columns=columns)

    def select(self, index: Any) -> Any:
        """As NumPy indexes an array."""
        if np.ndim(next(iter(self.columns.values()))[index]) == 0:
            return self._entry(index)
        chosen = self.viewed(lambda column: column[index])
        return chosen._compacted().replaced(layout=self.layout.after(index, len(self.shape)))

    def for_keys(self, found: Found) -> Any:
        """One group's fits; or each row's, laid out as the input was."""
        places, layout, fits = found.places, self.layout, self
        if found.has_missing:
            fits = self._with_missing_entry().replaced(layout=Layout())
        chosen = fits.select(places)
        if not np.ndim(places):
            return chosen
        if len(self.shape) == 1:
            return chosen.replaced(
                layout=chosen.layout._replace(**layout_of_rows(layout, found, 1))
            )
        layout = Layout(**layout_of_rows(layout, found, len(self.shape)))
        moved = chosen.viewed(lambda column: np.moveaxis(column, 0, self.layout.keyed_axis))
        return moved.replaced(layout=layout)

    def _entry(self, index: Any) -> Any:
        raise NotImplementedError

    def _compacted(self) -> Self:
        """Without what only the fits that were not selected needed."""
        return self

    def _with_missing_entry(self) -> Self:
        """With one more entry along the first dimension, whose fits are NaN."""
        raise NotImplementedError

    @classmethod
    def _pooled(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        """The same fits, in arrays that differ only in their columns' values."""
        raise NotImplementedError


def layout_of_rows(layout: Layout, found: Found, ndim: int) -> dict[str, Any]:
    """The axis and labels of fits by group, once each row has its own."""
    axis, others, by_name = layout.keyed_axis, layout.dims[1:], layout.by_name and ndim > 1
    coords = {n: c for n, c in (layout.coords or {}).items() if set(c[0]) <= set(others)}
    if by_name:
        own = "row" + "_of_key" * ("row" in others) if found.dimension is None else found.dimension
        dims = [*others[:axis], own, *others[axis:]]
    else:
        dims = ["row", "column"][:ndim] if ndim < 3 else [f"dim_{k}" for k in range(ndim)]
    if found.labels is not None:
        coords[dims[axis]] = (dims[axis],), found.labels.copy(deep=True), {}
    labels = {"dims": dims, "coords": coords} if by_name or coords else {"dims": (), "coords": None}
    return {"axis": axis, "by_name": by_name, **labels}


def joined(blocks: NDArray[Any]) -> Any:
    """One array from an object array of those that tile it."""
    arrays = blocks.flat[0]._pooled(list(blocks.flat))

    def whole(name: str) -> Any:
        parts = np.fromiter((array.columns[name] for array in arrays), object, len(arrays))
        return frozen(np.block(parts.reshape(blocks.shape).tolist()))

    return arrays[0].replaced(columns={name: whole(name) for name in arrays[0].columns})
