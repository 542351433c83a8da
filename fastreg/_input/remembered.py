"""What a fit keeps of its other arguments, so that its methods need not be told again."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Remembered(NamedTuple):
    weights: Any = None  # a column's name, a function of x, or one sigma for all the rows
    is_sigma: bool = False
    cluster: Sequence[str] = ()  # the names of columns, as the rest are
    # Of windows, whose layout has neither their times nor their keys.
    on: str | None = None
    by: Sequence[str] | None = None  # empty if the keys had no names

    def state(self) -> dict[str, Any]:
        return {} if self == NOTHING else {"remembered": self._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Remembered":
        return cls(**state.get("remembered", {}))


NOTHING = Remembered()
