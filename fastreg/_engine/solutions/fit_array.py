"""The interface of solved fits, and the base class of the arrays that store them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._model.key_lookup import KeyMatches
from ..._model.layout import ONE_FIT, Layout, read_only
from ..._model.variables import Ticks, scalar_or_array

# A Python number for one fit, and an array for many. Which of them it is cannot be known
# statically below the public classes, whose type parameter says so.
PerFit: TypeAlias = Any
Index: TypeAlias = Any  # anything that NumPy accepts between square brackets
Array = NDArray[Any]
View = Callable[[Array], Array]  # reshapes, transposes or indexes an array of the fits' shape

T = TypeVar("T")


def unchanged(value: T) -> T:
    """Return the argument, where a view or another function is needed but has nothing to do."""
    return value


class Solved(Protocol):
    """What a result needs from its storage: the core's `Solution`, a `LineArray` or a `ModelArray`.

    Only a `FitArray` can hold more than one fit.
    """

    workers: int | None

    @property
    def n(self) -> PerFit:
        """The number of rows that were used."""

    @property
    def status(self) -> PerFit:
        """The `Status` code of the coefficients, without regard to their standard errors."""

    @property
    def has_intercept(self) -> bool:
        """False for a fit through the origin."""

    @property
    def decays(self) -> bool:
        """True if older rows count for less."""

    def get(self, field: int, ticks: Ticks | None = None) -> PerFit:
        """Return a `Field`, with times counted in units of so many `ticks`."""

    def state(self) -> dict[str, Any]:
        """Return the saved form."""


def as_field(values: object) -> PerFit:
    """Return values as a result's fields are: a Python number, or a read-only array."""
    result = scalar_or_array(values)
    return read_only(result) if type(result) is np.ndarray else result


class FitArray:
    """An array of fits in any shape, stored as named columns that each have that shape."""

    def __init__(self, columns: dict[str, Array], layout: Layout, workers: int | None) -> None:
        self.columns = columns  # all in one memory order
        self.layout = layout
        self.workers = workers
        self._cache: dict[Hashable, Any] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.columns.values())).shape

    @property
    def alignment(self) -> Layout:
        """The part of the layout that new values are aligned with, which is cheap to get."""
        return self.layout

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return what `compute` gives, calling it only once. An array becomes read-only."""
        if key not in self._cache:
            value = compute()
            self._cache[key] = read_only(value) if isinstance(value, np.ndarray) else value
        found: T = self._cache[key]
        return found

    def with_attributes(self, **changes: object) -> Self:
        """Return a shallow copy with these attributes, and with an empty cache."""
        other = object.__new__(type(self))
        other.__dict__ = {**self.__dict__, **changes, "_cache": {}}
        return other

    def viewed(self, view: View) -> Self:
        """Return the fits with `view` applied to each column. The layout is not updated."""
        columns = {name: read_only(np.asarray(view(c))) for name, c in self.columns.items()}
        return self.with_attributes(columns=columns)

    def select(self, index: Index) -> Any:
        """Index the fits as NumPy indexes an array. A single line is the core's `Solution`."""
        if np.ndim(next(iter(self.columns.values()))[index]) == 0:
            return self._select_one(index)
        selected = self.viewed(lambda column: column[index])._compact()
        return selected.with_attributes(layout=self.layout.indexed_by(index, len(self.shape)))

    def for_keys(self, found: KeyMatches) -> Any:
        """Return the fits of one group, or each row's fits in the layout of the input."""
        fits = self
        if found.has_missing:  # the index -1 then selects the entry that is appended
            fits = self._append_missing().with_attributes(layout=Layout())
        selected = fits.select(found.indexes)
        if not np.ndim(found.indexes):
            return selected
        labels = labels_of_rows(self.layout, found, len(self.shape))
        if len(self.shape) == 1:
            return selected.with_attributes(layout=selected.layout._replace(**labels))
        moved = selected.viewed(lambda column: np.moveaxis(column, 0, self.layout.keyed_axis))
        return moved.with_attributes(layout=Layout(**labels))

    def _select_one(self, index: Index) -> object:
        """Return the single fit at this index."""
        return self.viewed(lambda column: column[index])._compact().with_attributes(layout=ONE_FIT)

    def _compact(self) -> Self:
        """Return the same fits without the storage that only unselected fits needed."""
        return self

    def _append_missing(self) -> Self:
        """Return these fits with one more entry along the first dimension, whose fits are NaN."""
        raise NotImplementedError

    @classmethod
    def _unify(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        """Return the same fits in arrays that differ only in the values of their columns."""
        raise NotImplementedError


def labels_of_rows(layout: Layout, found: KeyMatches, ndim: int) -> dict[str, Any]:
    """Return the `Layout` fields that `ndim`-D fits by group get once each row has its own fit."""
    axis, others = layout.keyed_axis, layout.dims[1:]
    by_name = layout.by_name and ndim > 1
    coords = {n: c for n, c in (layout.coords or {}).items() if set(c[0]) <= set(others)}
    if by_name:
        name = found.dimension
        if name is None:
            name = "row_of_key" if "row" in others else "row"
        dims = [*others[:axis], name, *others[axis:]]
    elif ndim < 3:
        dims = ["row", "column"][:ndim]
    else:
        dims = [f"dim_{k}" for k in range(ndim)]
    if found.labels is not None:
        coords[dims[axis]] = (dims[axis],), found.labels.copy(deep=True), {}
    if by_name or coords:
        return {"axis": axis, "by_name": by_name, "dims": dims, "coords": coords}
    return {"axis": axis, "by_name": False, "dims": (), "coords": None}


def join_blocks(blocks: Array) -> Any:
    """Return one `FitArray` from an object array of the smaller ones that tile it."""
    arrays = blocks.flat[0]._unify(list(blocks.flat))

    def join_column(name: str) -> Array:
        parts = np.fromiter((array.columns[name] for array in arrays), object, len(arrays))
        return read_only(np.block(parts.reshape(blocks.shape).tolist()))

    first = arrays[0]
    return first.with_attributes(columns={name: join_column(name) for name in first.columns})
