"""What a result has because it may hold many fits: a shape, indexing and keys."""

from collections.abc import Callable, Iterator
from typing import Any, Self

from numpy.typing import NDArray

from .._engine.chosen_lines import for_each_row
from .._engine.fit_array import FitArray
from .._input.key_lookup import find_keys
from .._input.layout import ONE_FIT, Layout


class Shaped:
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
        """The groups, ascending, as records if there are several key columns; else None."""
        return self._layout().keys

    @property
    def _decays(self) -> bool:
        return bool(self._solved().decays)

    def _beside_n(self) -> list[str]:
        """The fields that only some kinds of fit have."""
        return ["n_effective"] * self._decays

    def _fields(self, *names: str) -> dict[str, Any]:
        also = {"n": ["n", *self._beside_n()]}
        return {each: getattr(self, each) for name in names for each in also.get(name, [name])}

    def _layout(self) -> Layout:
        return solved.layout if isinstance(solved := self._solved(), FitArray) else ONE_FIT

    def _array(self) -> Any:
        if not self.shape:
            raise TypeError("this is a single fit, which has no length and cannot be indexed")
        return self._solved()

    def _require_one(self, method: str) -> None:
        if self.shape:
            raise ValueError(f"{method} needs a single fit; pick one by indexing, as in fits[0]")

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return int(self._array().shape[0])

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """Fits by position, as NumPy indexes an array. For groups by key, see `for_key`."""
        if isinstance(index, str):
            raise TypeError(f"fits are indexed by position; for a group, use for_key({index!r})")
        self._array()
        return self._picked(lambda fits: fits.select(index))

    def for_key(self, key: Any) -> Self:
        """The fit of one group or, given keys as `by` takes them, the fit of each row.

        A row whose key is missing gets a fit that is NaN.
        """
        if self.keys is None:
            raise TypeError("only fits by group, as from by= or fit_groups, have keys")
        found = find_keys(key, self._layout(), self._solved().workers)
        return self._picked(lambda fits: for_each_row(fits, found))
