"""Intervals and the ANOVA table, shared by every kind of result."""

from typing import Any, Generic, NamedTuple

import numpy as np

from .._data.column import in_unit
from .._data.convert import as_column, as_floats
from .._model.variables import Floats, scalar_or_array
from .._present.report import Report, TextTable
from .kinds import N


def _side_by_side(fields: dict[str, Any], library: str | None) -> Any:
    from .._present.export import side_by_side

    return side_by_side(fields, library)


class Interval(NamedTuple, Generic[N]):
    """The two ends of an interval or of a band."""

    low: N
    high: N

    def to_frame(self, library: str | None = None) -> Any:
        """A table with a column for each field, under the index that those have."""
        return _side_by_side(self._asdict(), library)


class LineIntervals(NamedTuple, Generic[N]):
    """What `LineFit.conf_int` returns."""

    slope: Interval[N]
    intercept: Interval[N]
    r: Interval[N]


class ModelIntervals(NamedTuple, Generic[N]):
    """What `ModelFit.conf_int` returns."""

    coef: Interval[Floats]
    intercept: Interval[N]


class CurveIntervals(NamedTuple, Generic[N]):
    """What `CurveFit.conf_int` returns."""

    a: Interval[N]
    b: Interval[N]


class Coefficient(NamedTuple, Generic[N]):
    """One coefficient, the two-sided test that it is 0, and its interval."""

    estimate: N
    stderr: N
    t_statistic: N
    p_value: N
    low: N
    high: N

    @property
    def interval(self) -> Interval[N]:
        """`low` and `high`."""
        return Interval(self.low, self.high)


class Calibration(NamedTuple, Generic[N]):
    """The x of each reading, and its interval. Unless that is `bounded`, an end is infinite."""

    x: N
    low: N
    high: N
    bounded: Any

    def to_frame(self, library: str | None = None) -> Any:
        """As `Interval.to_frame`."""
        return _side_by_side(self._asdict(), library)


class WaldTest(NamedTuple, Generic[N]):
    """What `test` returns. `t_statistic` is None unless one coefficient is tested.

    With known errors of y, `df_inference` is infinite, and F is χ² / `df_tested`.
    """

    f_statistic: N
    p_value: N
    df_tested: int
    df_inference: Any
    t_statistic: N | None


class Influence(NamedTuple):
    """For each row; NaN for one that was left out.

    Standardised residuals are over their own standard deviations, and studentised ones over those
    that the scatter of the other rows gives.
    """

    leverage: Any
    standardized_residuals: Any
    studentized_residuals: Any
    cooks_distance: Any

    def to_frame(self, library: str | None = None) -> Any:
        """As `Interval.to_frame`."""
        return _side_by_side(self._asdict(), library)


def around(estimate: Any, reach: Any) -> Interval:
    return Interval(scalar_or_array(estimate - reach), scalar_or_array(estimate + reach))


class Anova(NamedTuple, Generic[N]):
    """The regression's analysis of variance. Without an intercept, sums are about 0."""

    ss_explained: N
    ss_residual: N
    ss_total: N
    df_explained: int
    df_residual: Any
    df_total: Any
    f_statistic: N
    p_value: N

    @property
    @np.errstate(all="ignore")
    def ms_explained(self: "Anova") -> Any:
        """`ss_explained` / `df_explained`."""
        return scalar_or_array(np.divide(self.ss_explained, self.df_explained))

    @property
    @np.errstate(all="ignore")
    def ms_residual(self: "Anova") -> Any:
        """`ss_residual` / `df_residual`."""
        return scalar_or_array(np.divide(self.ss_residual, self.df_residual))

    def _report(self: "Anova") -> Report:
        if np.ndim(self.ss_total):
            return Report.of(f"ANOVA of {np.size(self.ss_total):,} fits: {', '.join(self._fields)}")
        test = self.f_statistic, self.p_value
        rows = [
            ["explained", self.df_explained, self.ss_explained, self.ms_explained, *test],
            ["residual", self.df_residual, self.ss_residual, self.ms_residual, "", ""],
            ["total", self.df_total, self.ss_total, "", "", ""],
        ]
        return Report.of(TextTable(["", "df", "sum of squares", "mean square", "F", "p"], rows))

    def to_latex(self) -> str:
        """As `Report.to_latex`."""
        return self._report().to_latex()

    def to_markdown(self) -> str:
        """As `Report.to_markdown`."""
        return self._report().to_markdown()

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
    Coefficient,
    Calibration,
    Anova,
    WaldTest,
    Influence,
):
    _kind.__module__ = "fastreg"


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
