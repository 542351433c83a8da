"""The named tuples that the methods of results return."""

from typing import Any, Generic, NamedTuple

import numpy as np

from .._model.variables import Floats, scalar_or_array
from .._present.report import Report, TextTable
from .hints import N


def _to_frame(fields: dict[str, Any], library: str | None) -> Any:
    from .._present.export import side_by_side

    return side_by_side(fields, library)


class Interval(NamedTuple, Generic[N]):
    """The two ends of an interval or of a band."""

    low: N
    high: N

    def to_frame(self, library: str | None = None) -> Any:
        """Return a table with a column for each field, under the index that those have."""
        return _to_frame(self._asdict(), library)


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
        """The confidence interval, from `low` to `high`."""
        return Interval(self.low, self.high)


class Calibration(NamedTuple, Generic[N]):
    """The estimated x of each reading, and its interval. If not `bounded`, an end is infinite."""

    x: N
    low: N
    high: N
    bounded: Any

    def to_frame(self, library: str | None = None) -> Any:
        """Return a table with a column for each field; see `Interval.to_frame`."""
        return _to_frame(self._asdict(), library)


class _WaldTest(NamedTuple, Generic[N]):
    f_statistic: N
    p_value: N
    df_tested: int
    df_inference: Any
    t_statistic: N | None


class WaldTest(_WaldTest[N]):
    """What `test` returns: `f_statistic`, `p_value`, `df_tested`, `df_inference` and `t_statistic`.

    A single hypothesis R β = q also has the `estimate` of R β and its `stderr`, which are
    attributes and not items of the tuple. They and `t_statistic` are None for several hypotheses.
    With known errors of y, `df_inference` is infinite, and F is χ² / `df_tested`.
    """

    estimate: N | None = None
    stderr: N | None = None


class Influence(NamedTuple):
    """What `influence` returns. Each field has a value for each row, or NaN if it was left out.

    Standardised residuals are divided by their own standard deviations, and studentised ones by
    standard deviations that are estimated from the other rows.
    """

    leverage: Any
    standardized_residuals: Any
    studentized_residuals: Any
    cooks_distance: Any

    def to_frame(self, library: str | None = None) -> Any:
        """Return a table with a column for each field; see `Interval.to_frame`."""
        return _to_frame(self._asdict(), library)


class Anova(NamedTuple, Generic[N]):
    """The regression's analysis of variance. Without an intercept, sums are about 0."""

    ss_explained: N
    ss_residual: N
    ss_total: N
    df_explained: Any
    df_residual: Any
    df_total: Any
    f_statistic: N
    p_value: N

    @property
    @np.errstate(all="ignore")
    def ms_explained(self: "Anova") -> Any:
        """The explained mean square, which is `ss_explained` / `df_explained`."""
        return scalar_or_array(np.divide(self.ss_explained, self.df_explained))

    @property
    @np.errstate(all="ignore")
    def ms_residual(self: "Anova") -> Any:
        """The residual mean square, which is `ss_residual` / `df_residual`."""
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

    def to_latex(self, *, booktabs: bool = False) -> str:
        """Return the table as LaTeX; see `Report.to_latex`."""
        return self._report().to_latex(booktabs=booktabs)

    def to_markdown(self) -> str:
        """Return the table as Markdown; see `Report.to_markdown`."""
        return self._report().to_markdown()

    def __repr__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


# A pickle names a class by its module, so each takes the public one, which will not change.
for _class in (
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
    _class.__module__ = "fastreg"
