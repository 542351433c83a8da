"""What a fit keeps of its other arguments, so that its methods need not be told again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .weight_function import WeightFunction


class Remembered(NamedTuple):
    # The roles that were given as names in `data`. A Series' own name may outlast a change to it.
    named: tuple[str, ...] = ()
    weights: Any = None  # a column's name, a WeightFunction, or one sigma for all the rows
    is_sigma: bool = False
    cluster: Sequence[str] = ()  # the names of columns, as the rest are
    # Of windows, whose layout has neither their times nor their keys.
    on: str | None = None
    by: Sequence[str] | None = None  # empty if the keys had no names
    marks: Mapping[str, Sequence[str]] = {}  # those columns' values in a few rows; see `marks.py`
    key: Mapping[str, str] = {}  # of one group that was picked, by column

    @property
    def function(self) -> WeightFunction | None:
        return self.weights if isinstance(self.weights, WeightFunction) else None

    def state(self) -> dict[str, Any]:
        kept = self._replace(weights=self.function.state()) if self.function else self
        return {} if self == NOTHING else {"remembered": kept._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Remembered":
        kept = cls(**state.get("remembered", {}))
        kept = kept._replace(named=tuple(kept.named), cluster=tuple(kept.cluster))
        if isinstance(kept.weights, dict):
            return kept._replace(weights=WeightFunction.from_state(kept.weights, kept.is_sigma))
        return kept


NOTHING = Remembered()
