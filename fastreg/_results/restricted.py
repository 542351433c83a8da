"""The results of a call with `only=`, which offer just the fields and methods that it named.

Such a result wraps an ordinary one whose storage lacks some numbers. That one would give NaN for
the other members, so it is never handed to the caller.
"""

from collections.abc import Collection
from functools import cache
from typing import Any

from .._data.labels import format_names

# These describe the fits or select among them, and need none of their numbers.
_ALWAYS_OFFERED = {
    *("shape", "keys", "for_key", "compute", "cov"),
    *("names", "has_intercept", "per", "model"),
}


@cache
def members_of(result_type: type) -> list[str]:
    """Return the names of a result class's public fields and methods."""
    return [name for name in dir(result_type) if not name.startswith("_")]


def check_members(only: Collection[str], result_type: type) -> None:
    """Raise a ValueError unless these are all the names of fields or methods of the class."""
    known = members_of(result_type)
    for name in sorted(only):
        if name not in known:
            raise ValueError(
                f"only= names {name!r}, which a {result_type.__name__} does not have; it has "
                f"{format_names(known, name)}"
            )


class _Restricted:
    """The overrides that restrict a result class. Its own slots are left empty."""

    __slots__ = ()

    _whole: Any
    _only: frozenset[str]

    def __getattr__(self, name: str) -> Any:
        # Only an empty slot is a member of the class that an instance can lack.
        if hasattr(type(self), name) and name not in ("_whole", "_only"):
            self._refuse("this")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _refuse(self, what: str) -> None:
        raise ValueError(
            f"these fits were made with only={sorted(self._only)}, so they do not store what "
            f"{what} needs; add it to only=, or leave only= out"
        )

    @property
    def _shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._whole._shape
        return shape

    def _select(self, index: object) -> Any:
        return restricted(self._whole._select(index), self._only)

    def for_key(self, key: object) -> Any:
        return restricted(self._whole.for_key(key), self._only)

    def compute(self, *, progress: bool = False) -> Any:
        return restricted(self._whole.compute(progress=progress), self._only)

    def __getitem__(self, index: object) -> Any:
        if isinstance(index, str) and "coefficient" not in self._only:
            self._refuse("coefficient")
        return self._whole[index] if isinstance(index, str) else self._select(index)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        whole = self._whole.compute()
        return type(whole)._with_only, (whole, sorted(self._only))

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._whole) if name in self._only | _ALWAYS_OFFERED]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self._shape}, only={sorted(self._only)})"


def _member(name: str) -> property:
    """Return a property that reads a member of the whole result, if that is offered."""

    def read(self: _Restricted) -> Any:
        if name not in self._only and name not in _ALWAYS_OFFERED:
            self._refuse(name)
        return getattr(self._whole, name)

    return property(read)


@cache
def _restricted_type(result_type: type) -> type:
    members = {name: _member(name) for name in members_of(result_type)}
    members = {name: own for name, own in members.items() if name not in vars(_Restricted)}
    settings = {"__slots__": ("_whole", "_only"), "__module__": "fastreg"}
    return type(result_type.__name__, (_Restricted, result_type), members | settings)


def restricted(whole: Any, only: Collection[str] | None) -> Any:
    """Return a result that offers only these members of another. With None, it offers them all."""
    if only is None:
        return whole
    result_type: type = getattr(whole, "_eager_type", type(whole))
    fits: Any = object.__new__(_restricted_type(result_type))
    fits._whole, fits._only = whole, frozenset(only)
    return fits


def unrestricted(fits: Any) -> tuple[Any, frozenset[str] | None]:
    """Return the arguments of `restricted` that would give this result."""
    return (fits._whole, fits._only) if isinstance(fits, _Restricted) else (fits, None)
