"""The keywords that every kind of fit shares."""

from typing import Any, Literal, NamedTuple

import numpy as np

from .time_units import PER

NanPolicy = Literal["raise", "omit", "propagate"]


class Options(NamedTuple):
    intercept: bool
    nan_policy: str
    per: str
    workers: int | None
    has_per: bool = False  # the caller chose it, so some variable must hold times

    @property
    def omits(self) -> bool:
        return self.nan_policy == "omit"


def check_choice(name: str, value: object, choices: Any) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_integer(name: str, value: object) -> int:
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return int(value)


def as_digits(value: object) -> int:
    if not 1 <= (digits := as_integer("digits", value)) <= 17:
        raise ValueError(f"digits must be from 1 to 17, not {digits}")
    return digits


def as_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_options(intercept: object, nan_policy: str, per: str | None, workers: int | None) -> Options:
    check_choice("nan_policy", nan_policy, ("raise", "omit", "propagate"))
    if per is not None:
        check_choice("per", per, PER)
    if workers is not None:
        workers = as_integer("workers", workers)
        if workers < 1 and workers != -1:
            raise ValueError(f"workers must be at least 1, or None for all CPUs, not {workers}")
    workers = None if workers == -1 else workers
    return Options(as_flag("intercept", intercept), nan_policy, per or "day", workers, bool(per))
