"""Tells type checkers that one fit has Python numbers where many fits have arrays.

At run time, the decorators at the end are all `property`.
"""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from .._base.errors import Status
from .._data.column import Integers
from .._model.variables import Floats

if TYPE_CHECKING:
    import typing_extensions

    N = typing_extensions.TypeVar("N", default=Any, covariant=True)
else:
    N = TypeVar("N", covariant=True)


class OneOrMany(Generic[N]):
    """The generic base of results. N is `float` for one fit, and `Floats` for many."""

    __slots__ = ()


class _HasDimensions(Protocol):
    @property
    def coords(self) -> object: ...


class _HasArray(Protocol):
    def __array__(self) -> object: ...


Scalar = float | np.generic | dt.date | dt.time | dt.timedelta
Values = _HasArray | Sequence[object] | Mapping[Any, object]
Labelled = TypeVar("Labelled", bound=_HasDimensions)  # a DataArray

if TYPE_CHECKING:
    One = TypeVar("One")
    Many = TypeVar("Many")

    class Either(Generic[One, Many]):
        """A read-only property, whose type depends on that of its result."""

        @overload
        def __get__(self, fit: OneOrMany[float], owner: object) -> One: ...
        @overload
        def __get__(self, fit: OneOrMany[Floats], owner: object) -> Many: ...
        @overload
        def __get__(self, fit: object, owner: object) -> Any: ...
        def __get__(self, fit: object, owner: object) -> Any: ...

    Getter = Callable[[Any], Any]

    def number(get: Getter) -> Either[float, Floats]: ...
    def count(get: Getter) -> Either[int, Integers]: ...
    def optional_number(get: Getter) -> Either[float | None, Floats | None]: ...
    def optional_count(get: Getter) -> Either[int | None, Integers | None]: ...
    def status_code(get: Getter) -> Either[Status, NDArray[np.int8]]: ...
else:
    number = count = optional_number = optional_count = status_code = property
