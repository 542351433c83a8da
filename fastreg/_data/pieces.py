"""`Pieces`: the values of a column that lie in several arrays, as Arrow's and Polars' often do."""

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
