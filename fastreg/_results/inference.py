"""Intervals and the ANOVA table, shared by every kind of result."""

from typing import Any, NamedTuple

import numpy as np

from .._input.column import Column, in_unit
from .._input.door import as_column, as_floats
from .._input.sureness import ONE_OR_THE_OTHER
from .._input.variables import Context, Variable, plain
from .._present.report import Report, TextTable


class Interval(NamedTuple):
    low: Any
    high: Any


class LineIntervals(NamedTuple):
    slope: Interval
    intercept: Interval
    r: Interval


class ModelIntervals(NamedTuple):
    coef: Interval
    intercept: Interval


class CurveIntervals(NamedTuple):
    a: Interval
    b: Interval


class Calibration(NamedTuple):
    """Where `bounded` is False the slope is too uncertain, and low and high are infinite."""

    x: Any
    low: Any
    high: Any
    bounded: Any


class WaldTest(NamedTuple):
    """With known errors of y, `df_inference` is infinite, and F is χ² / `df_tested`."""

    f_statistic: Any
    p_value: Any
    df_tested: int
    df_inference: Any
    t_statistic: Any  # None unless one coefficient is tested


class Influence(NamedTuple):
    """For each row; NaN for one that was left out."""

    leverage: Any
    standardized_residuals: Any  # over their own standard deviations
    studentized_residuals: Any  # with the scatter that the other rows give
    cooks_distance: Any


def around(estimate: Any, reach: Any) -> Interval:
    return Interval(plain(estimate - reach), plain(estimate + reach))


class Anova(NamedTuple):
    """The regression's analysis of variance. Without an intercept, sums are about 0."""

    ss_explained: Any
    ss_residual: Any
    ss_total: Any
    df_explained: Any
    df_residual: Any
    df_total: Any
    f_statistic: Any
    p_value: Any

    @property
    @np.errstate(all="ignore")
    def ms_explained(self) -> Any:
        return plain(np.divide(self.ss_explained, self.df_explained))

    @property
    @np.errstate(all="ignore")
    def ms_residual(self) -> Any:
        return plain(np.divide(self.ss_residual, self.df_residual))

    def _report(self) -> Report:
        if np.ndim(self.ss_total):
            return Report.of(f"ANOVA of {np.size(self.ss_total):,} fits: {', '.join(self._fields)}")
        test = self.f_statistic, self.p_value
        rows = [
            ["explained", self.df_explained, self.ss_explained, self.ms_explained, *test],
            ["residual", self.df_residual, self.ss_residual, self.ms_residual, "", ""],
            ["total", self.df_total, self.ss_total, "", "", ""],
        ]
        return Report.of(TextTable(["", "df", "sum of squares", "mean square", "F", "p"], rows))

    def __repr__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


# A pickle names a class by its module, and this is the one that will not move.
for _kind in (
    Interval,
    LineIntervals,
    ModelIntervals,
    CurveIntervals,
    Calibration,
    Anova,
    WaldTest,
    Influence,
):
    _kind.__module__ = "fastreg"


def weights_or_sigma(weights: Any, sigma: Any) -> Any:
    if weights is not None and sigma is not None:
        raise ValueError(ONE_OR_THE_OTHER)
    return weights if sigma is None else sigma


@np.errstate(divide="ignore")
def weights_in(column: Column, context: Context, is_sigma: bool) -> Any:
    """Of rows that are given after the fit."""
    column = column._replace(name="sigma") if is_sigma else column
    Variable(
        "y" if is_sigma else "weight", unit=context.y.unit if is_sigma else context.weight_unit
    ).check(column)
    values = as_floats(column, column.name)
    if is_sigma and (values <= 0).any():
        raise ValueError(f"sigma must be positive, not {values[values <= 0][0]}")
    return values**-2.0 if is_sigma else values


def new_point_std(
    residual_std: Any, column: Column | None, context: Context, is_sigma: bool
) -> Any:
    """The scatter of new observations with these weights, or this sigma."""
    if column is None:
        if context.weighted:
            raise ValueError(
                "this fit is weighted, so a new observation's scatter depends on its weight: "
                "pass weights=, on the scale of those that were fitted, or its sigma="
            )
        return residual_std
    values = weights_in(column, context, is_sigma)
    if not (values > 0).all():
        raise ValueError(f"weights of new points must be positive, not {values[~(values > 0)][0]}")
    return residual_std / np.sqrt(values)


def hypothesised(value: Any, name: str, shape: tuple[int, ...]) -> Any:
    """A coefficient's value to test, for fits of this shape."""
    column = as_column(value, name)
    values = as_floats(column, name)
    if column.unit:
        raise ValueError(
            f"{name} is {in_unit(column.unit)}; pass a bare number, in the fit's units"
        )
    if values.shape not in ((), shape) or not np.isfinite(values).all():
        raise ValueError(f"{name} must be one finite number, or one for each fit, not {value!r}")
    return values
