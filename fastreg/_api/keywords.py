"""The keywords of the overloads that tell type checkers whether a call gives one fit or many."""

from typing import Any, TypedDict

from .._base.options import Cov, NanPolicy


class Shared(TypedDict, total=False):
    on: Any
    min_periods: int | None
    weights: Any
    cov: Cov
    lags: int | None
    cluster: Any
    sigma: Any
    intercept: bool
    nan_policy: NanPolicy
    per: str | None
    workers: int | None
    progress: bool


class ForOne(Shared, total=False):
    axis: None
    by: None
    window: None
    halflife: None


class ForMany(Shared, total=False):
    axis: int | str | None
    by: Any
    window: Any
    halflife: Any
