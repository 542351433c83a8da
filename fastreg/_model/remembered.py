"""What a fit keeps of its arguments, so that its methods need not be given them again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .weight_function import WeightFunction

_SAVED_NAMES = "named", "weights", "is_sigma", "cluster", "on", "by", "marks", "key"  # by field


class Remembered(NamedTuple):
    """The column names and the weights that a fit was given. It holds no data but a fingerprint."""

    # The arguments that were names in `data`. A Series' own name is not enough to find a column
    # by, since the name may outlast a change to the values.
    named: tuple[str, ...] = ()
    weights: str | float | WeightFunction | None = None  # a column's name, or one sigma for all
    is_sigma: bool = False
    cluster: Sequence[str] = ()  # column names, as `on` and `by` are
    # Windows need the next three, because their layout has neither their times nor their keys.
    on: str | None = None
    by: Sequence[str] | None = None  # empty if the keys had no names
    fingerprint: Mapping[str, Sequence[str]] = {}  # some columns' values in a few rows, as text
    key: Mapping[str, str] = {}  # by column, the key of the one group that was selected

    @property
    def function(self) -> WeightFunction | None:
        """The weights, if they are a function of x."""
        return self.weights if isinstance(self.weights, WeightFunction) else None

    def state(self) -> dict[str, Any]:
        """Return the entry to add to a fit's saved state, or none if there is nothing to keep."""
        if self == NOTHING:
            return {}
        saved: dict[str, Any] = dict(zip(_SAVED_NAMES, self, strict=True))
        if self.function:
            saved["weights"] = self.function.state()
        return {"remembered": saved}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Remembered":
        """Read that entry from a fit's saved state."""
        field_names = dict(zip(_SAVED_NAMES, cls._fields, strict=True))
        fields = {field_names[name]: value for name, value in state.get("remembered", {}).items()}
        for name in ("named", "cluster"):
            fields[name] = tuple(fields.get(name, ()))
        if isinstance(weights := fields.get("weights"), dict):
            fields["weights"] = WeightFunction.from_state(weights, fields.get("is_sigma", False))
        return cls(**fields)


NOTHING = Remembered()
