"""Columns whose values are not one array until something needs them to be."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Pieces:
    """Stands for the 1-D array that some contiguous arrays of one dtype would make end to end.

    The kernels of a single fit read the pieces where they lie. Anything else that needs the values
    gets a joined copy, which is made once.
    """

    ndim = 1

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self.arrays, self.dtype, self.size = arrays, arrays[0].dtype, sum(map(len, arrays))
        self.shape = (self.size,)

    @cached_property
    def joined(self) -> NDArray[Any]:
        return np.concatenate(self.arrays)

    def __len__(self) -> int:
        return self.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.joined, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return self.joined[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.joined, name)


class Positions(Pieces):
    """Stands for the numbers 0, 1, 2 and so on, which some kernels make as they need them."""

    def __init__(self, size: int) -> None:
        self.dtype, self.size, self.shape = np.dtype(np.int64), size, (size,)

    @cached_property
    def joined(self) -> NDArray[Any]:
        return np.arange(self.size, dtype=np.int64)
