"""Support for `weights` or `sigma` that is given as a function of x."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.column import Column
from .._data.convert import as_floats
from .._data.stacking import with_missing_as_nan
from .variables import Floats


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
