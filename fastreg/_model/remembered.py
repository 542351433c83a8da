"""What a fit keeps of its arguments, so that its methods need not be given them again.

That is the names of its columns, its weights if they are a function of x, and a fingerprint: a few
rows' values, which show later whether a table holds the rows that were fitted.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.categories import as_level
from .._data.column import Column, missing_rows
from .._data.convert import as_floats, with_missing_as_nan
from .._data.keys import KeyColumn
from .positions import RowPositions
from .variables import Floats

# The name under which each field of `Remembered` is saved.
_SAVED_NAMES = "named", "weights", "is_sigma", "cluster", "on", "by", "marks", "key", "positions"

# A fingerprint samples this many rows, of at most this many variables.
_FIRST_ROWS, _SPREAD_ROWS = 16, 16
_MAX_VARIABLES = 3


class _Power(NamedTuple):
    """The function factor × x^power, in a form that can be saved."""

    factor: float
    power: float

    def __call__(self, x: Floats) -> Floats:
        return self.factor * x**self.power


class WeightFunction:
    """The caller's function from x to weights or to sigma.

    It keeps a probe, which is one x with its weight, and checks that at every call. A function
    whose value at that x has changed would give wrong bands.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        is_sigma: bool,
        probe: tuple[NDArray[Any], float] | None = None,
    ) -> None:
        self._function, self.is_sigma, self._probe = function, is_sigma, probe
        self._name = "sigma" if is_sigma else "weights"

    def at(self, xs: Sequence[Column]) -> Column:
        """Return the weights at the values of the one predictor, with NaN where that is missing.

        The function is given a copy of x, as floats or as times.
        """
        x, *others = xs
        if others or x.levels or x.level is not None:
            raise TypeError(f"{self._name} may be a function only where there is one x")
        shape, x = x.values.shape, x.without_repeats()
        values = with_missing_as_nan(x).values if x.clock else as_floats(x, x.name)
        given = x.clock.as_given(values) if x.clock else values
        weights = np.where(np.isnan(values), np.nan, self._call(given))
        if self._probe is None and (is_valid := (weights > 0) & (weights < np.inf)).any():
            index = np.where(is_valid, weights, np.inf).argmin()
            self._probe = given.flat[[index]], float(weights.flat[index])
        self._check_probe()
        where = "of x"
        if (is_infinite := np.isinf(weights)).any():
            where = f"at x = {given.flat[is_infinite.argmax()]}"
        name = f"{self._name} (the function {where})"
        return Column(name, np.broadcast_to(weights, shape), first_row=x.first_row)

    @np.errstate(all="ignore")
    def _call(self, x: NDArray[Any]) -> Floats:
        """Return the function's values, of x's shape or a single one, and explain its errors."""
        try:
            weights = as_floats(self._function(np.array(x)), "its result")
            if weights.shape not in ((), x.shape):
                raise ValueError(f"it turned shape {x.shape} into {weights.shape}")
        except (TypeError, ValueError) as error:
            # NumPy's own subclasses of these cannot be made from a message.
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(
                f"the function for {self._name} must map any array of x to an array of numbers, "
                f"as `lambda x: 1 / x**2` does: {error}"
            ) from error
        return weights

    def _check_probe(self) -> None:
        if self._probe is None:
            return
        x, weight = self._probe
        if not abs((now := self._call(x).item()) / weight - 1) < 1e-9:
            raise ValueError(
                f"the function for {self._name} gave {weight:g} at x = {x[0]}, but then {now:g}. "
                "It must depend on that x alone: not on the others, as by their mean, nor on a "
                "variable that changes, which `lambda x, p=p: ...` would fix"
            )

    def state(self) -> dict[str, Any]:
        """Return the saved form. A lambda cannot be pickled, so a power of x is saved as such."""
        is_nameless = "<" in getattr(self._function, "__qualname__", "")
        if (is_nameless or type(self._function) is _Power) and (power := self._as_power()):
            return {"power": tuple(power), "probe": self._probe}
        return {"function": self._function, "probe": self._probe}

    @classmethod
    def from_state(cls, state: dict[str, Any], is_sigma: bool) -> "WeightFunction":
        """Read what `state` wrote."""
        function: Any = _Power(*state["power"]) if "power" in state else state["function"]
        return cls(function, is_sigma, state["probe"])

    @np.errstate(all="ignore")
    def _as_power(self) -> _Power | None:
        """Return the power of x that equals the function over 40 decades, if there is one."""
        x = np.outer([1, -1], np.geomspace(1e-20, 1e20, 8001)).ravel()
        with suppress(TypeError, ValueError, AttributeError):  # as a function of times may raise
            one, two = np.broadcast_to(self._call(np.array([1.0, 2.0])), 2)
            power = _Power(float(one), round(float(np.log2(two / one)), 12))
            if np.allclose(self._call(x), power(x), rtol=1e-13, atol=0, equal_nan=True):
                return power
        return None


class Remembered(NamedTuple):
    """The column names and the weights that a fit was given. It holds no data but a fingerprint."""

    # The arguments that were names in `data`. A Series' own name is not enough to find a column
    # by, since the name may outlast a change to the values.
    named: tuple[str, ...] = ()
    weights: str | float | WeightFunction | None = None  # a column's name, or one sigma for all
    is_sigma: bool = False
    cluster: Sequence[str] = ()  # column names, as `on` and `by` are; or that of HAC's times
    # Windows need the next three, because their layout has neither their times nor their keys.
    on: str | None = None
    by: Sequence[str] | None = None  # empty if the keys had no names
    fingerprint: Mapping[str, Sequence[str]] = {}  # some columns' values in a few rows, as text
    key: Mapping[str, str] = {}  # by column, the key of the one group that was selected
    positions: RowPositions | None = None  # if x was None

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
        if positions := saved.pop("positions"):
            saved["positions"] = positions.state()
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
        if "positions" in fields:
            fields["positions"] = RowPositions.from_state(fields["positions"])
        return cls(**fields)


NOTHING = Remembered()


def fingerprint_rows(count: int) -> NDArray[np.intp]:
    """Return which of `count` rows are sampled: the first few, and a few spread evenly."""
    first = np.arange(min(count, _FIRST_ROWS))
    spread = np.linspace(0, count - 1, min(count, _SPREAD_ROWS)).astype(np.intp)
    return np.union1d(first, spread)


def canonical_text(value: object) -> str:
    """Return text that is the same for a value in any library, dtype or unit of time."""
    return str(as_level(value.astype("m8[ns]") if isinstance(value, np.timedelta64) else value))


def fingerprint_of(source: KeyColumn | Column, rows: NDArray[np.intp]) -> list[str]:
    """Return a column's values in these rows as text, which is empty for a missing value."""
    sample = _column_of(source).viewed(lambda array: array[rows])
    is_present = ~missing_rows(sample)
    values = sample.values[is_present]
    if isinstance(source, KeyColumn):
        values = source.decode(values.astype(np.int64))
    texts = map(canonical_text, values)
    return [next(texts) if present else "" for present in is_present]


def with_fingerprint(
    remembered: Remembered,
    keys: Sequence[KeyColumn],
    on: Column | None,
    variables: Sequence[Column],
) -> Remembered:
    """Return `remembered` with a fingerprint of a fit's named keys, times and first variables."""
    plain = [c for c in variables if c.values.ndim == 1 and not (c.levels or c.values.dtype.names)]
    sources: dict[str, KeyColumn | Column] = {str(c.label): c for c in plain[:_MAX_VARIABLES]}
    sources.update(zip(remembered.by or (), keys, strict=False))
    if remembered.on and on:
        sources[remembered.on] = on
    if not sources:
        return remembered
    first = _column_of(next(iter(sources.values())))
    rows = fingerprint_rows(len(first.values))
    fingerprint = {name: fingerprint_of(source, rows) for name, source in sources.items()}
    return remembered._replace(fingerprint=fingerprint)


def _column_of(source: KeyColumn | Column) -> Column:
    return source.column if isinstance(source, KeyColumn) else source
