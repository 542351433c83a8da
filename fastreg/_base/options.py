"""The keywords that every kind of fit shares, and checks of simple arguments."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from .time_units import PER

NanPolicy = Literal["raise", "omit", "propagate"]
Collinear = Literal["raise", "drop"]
Unseen = Literal["raise", "nan"]
Closed = Literal["right", "left"]
Cov = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "AR1", "cluster"]

WEIGHTS_OR_SIGMA = "sigma sets the weights, to 1 / sigma²; pass one or the other"


class Options(NamedTuple):
    """The checked values of `intercept`, `nan_policy`, `per` and `workers`."""

    intercept: bool = True
    nan_policy: str = "raise"
    per: str = "day"
    workers: int | None = None
    # True if the caller chose `per`, in which case some variable must hold times.
    has_per: bool = False
    # If False, a single line that the data do not determine is NaN with a status, and not an error.
    raises: bool = True
    drops_collinear: bool = False

    @property
    def omits(self) -> bool:
        """Whether rows that have a missing value are left out."""
        return self.nan_policy == "omit"


DEFAULT_OPTIONS = Options()


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise a ValueError that lists the choices, unless the argument is one of them."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_integer(name: str, value: object) -> int:
    """Return a Python or NumPy integer as an int. Booleans and durations are refused."""
    if type(value) is int:
        return value
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return int(value)


def as_digits(value: object) -> int:
    """Return a number of significant digits that float64 can show."""
    if not 1 <= (digits := as_integer("digits", value)) <= 17:
        raise ValueError(f"digits must be from 1 to 17, not {digits}")
    return digits


def as_flag(name: str, value: object) -> bool:
    """Return a Python or NumPy boolean as a bool. Other true and false values are refused."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_options(intercept: object, nan_policy: str, per: str | None, workers: int | None) -> Options:
    """Check the shared keywords of a call, and return them together."""
    check_choice("nan_policy", nan_policy, ("raise", "omit", "propagate"))
    if intercept is True and nan_policy == "raise" and per is None and workers is None:
        return DEFAULT_OPTIONS
    if per is not None:
        check_choice("per", per, PER)
    if workers is not None:
        workers = as_integer("workers", workers)
        if workers == -1:
            workers = None
        elif workers < 1:
            raise ValueError(f"workers must be at least 1, or None for all CPUs, not {workers}")
    return Options(as_flag("intercept", intercept), nan_policy, per or "day", workers, bool(per))
