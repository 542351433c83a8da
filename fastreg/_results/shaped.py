"""What a result has because it may hold many lines: a shape, indexing and keys."""

from collections.abc import Iterator
from typing import Any, Self

from numpy.typing import NDArray

from .._engine.line_array import Table
from .line import LineBase


class LineArray(LineBase):
    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """Of each field: () for one fit."""
        return self._solution.shape if isinstance(self._solution, Table) else ()

    @property
    def keys(self) -> NDArray[Any] | None:
        """The groups, ascending, as records if there are several key columns; else None."""
        return self._solution.layout.keys if isinstance(self._solution, Table) else None

    def _table(self) -> Table:
        if not isinstance(self._solution, Table):
            raise TypeError("this is a single fit, which has no length and cannot be indexed")
        return self._solution

    def _require_one(self, method: str) -> None:
        if self.shape:
            raise ValueError(f"{method} needs a single fit; pick one by indexing, as in fits[0]")

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._table().shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """Fits by position, as NumPy indexes an array. For groups by key, see `for_key`."""
        if isinstance(index, str):
            raise TypeError(f"fits are indexed by position; for a group, use for_key({index!r})")
        return type(self)(self._table().select(index), self._context)

    def for_key(self, key: Any) -> Self:
        """The fit of one group or, given keys as `fit_groups` takes them, the fit of each row.

        A row whose key is missing gets a fit that is NaN.
        """
        from .._engine.key_lookup import fits_for

        if self.keys is None:
            raise TypeError("only the result of fit_groups has keys")
        return type(self)(fits_for(self._table(), key), self._context)
