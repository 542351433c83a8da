"""Intervals and the ANOVA table, shared by every kind of result."""

from typing import Any, NamedTuple

import numpy as np

from .._input.column import Column
from .._input.door import as_floats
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


def new_point_std(residual_std: Any, weights: Column | None, context: Context) -> Any:
    """The scatter of new observations with these weights."""
    if weights is None:
        if context.weighted:
            raise ValueError(
                "this fit is weighted, so a new observation's scatter depends on its weight: "
                "pass weights=, on the scale of those that were fitted (after sigma=, 1 / sigma**2)"
            )
        return residual_std
    Variable("weight", unit=context.weight_unit).check(weights)
    values = as_floats(weights, "weights")
    if not (values > 0).all():
        raise ValueError(f"weights of new points must be positive, not {values[~(values > 0)][0]}")
    return residual_std / np.sqrt(values)
