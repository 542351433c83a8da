"""`LineEstimate`: the result of fitting a line by a method other than least squares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from .._engine.methods import intervals_at
from .._engine.solutions.fit_array import PerFit, Solved, as_field
from .._engine.solutions.method_array import MethodArray
from .._model.methods import Method
from .._model.terms import Terms
from .._model.variables import Floats
from .._present.report import (
    Report,
    TextTable,
    coefficient_table,
    describe_failure,
    format_array_ends,
    format_equation,
    format_estimate,
    format_number,
    format_percent,
    offset_digits,
)
from .base import Result, RowArguments
from .distributions import checked_level, chi_squared_tail, t_multiplier, two_sided_p
from .estimate import Estimate
from .hints import N, number, optional_number
from .inference import interval_around, residual_df
from .line import INTERCEPT, SLOPE, line_state, restore_line
from .prediction.lines import LinePoints
from .tuples import Interval, LineIntervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COEFFICIENTS = "intercept", "slope"
_ENDS = "low", "high"


class LineEstimate(Estimate[N]):
    """A Theil–Sen, Passing–Bablok, Huber, Deming or York line, or an array of them.

    It is immutable and picklable. A field that its method does not have is None.
    """

    __module__ = "fastreg"
    __slots__ = ()

    if TYPE_CHECKING:  # `get_type_hints` would look for this type in `fastreg`.
        _errors: MethodArray
    _points_type = LinePoints

    @overload
    def __getitem__(self, index: slice) -> LineEstimate[Floats]: ...
    @overload
    def __getitem__(self, index: object) -> LineEstimate[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        """Return some of many fits, as NumPy indexes an array."""
        if isinstance(index, str):
            raise TypeError(f"fits are indexed by position; for a group, use for_key({index!r})")
        return self._select(index)

    slope, intercept = SLOPE, INTERCEPT

    @property
    def method(self) -> str:
        """The method, which is "theil_sen", "passing_bablok", "huber", "deming" or "york"."""
        return self._method.name

    @property
    def per(self) -> str | None:
        """The unit that times are counted in; None if neither x nor y is a time."""
        return self._terms.time_unit

    @optional_number
    def slope_stderr(self) -> PerFit:
        """The slope's standard error. Theil–Sen and Passing–Bablok lines have none."""
        return self._number("slope_stderr")

    @optional_number
    def intercept_stderr(self) -> PerFit:
        """The intercept's standard error. Theil–Sen and Passing–Bablok lines have none."""
        return self._number("intercept_stderr")

    @number
    def p_value(self) -> PerFit:
        """The two-sided p-value for the hypothesis that the slope is 0.

        For Theil–Sen and Passing–Bablok lines it is that of the Mann–Kendall test, with the
        corrections for ties and continuity. For the others it comes from `slope_stderr`.
        """

        def compute() -> PerFit:
            statistic = self._number("z") if self._method.uses_ranks else self._estimate(1)[2]
            return as_field(two_sided_p(statistic, self._df(), self._solution.workers))

        return self._cached("p", compute)

    @optional_number
    def tau(self) -> PerFit:
        """Kendall's tau-b, for Theil–Sen and Passing–Bablok lines. It is NaN if y is constant."""
        return self._number("tau")

    @optional_number
    def scale(self) -> PerFit:
        """The scale of a Huber line's residuals, which is their median size over 0.6745."""
        return self._number("scale")

    @optional_number
    def chi_squared(self) -> PerFit:
        """The sum that a York line minimises, of each squared residual over its variance."""
        return self._number("chi_squared")

    @optional_number
    def chi_squared_p_value(self) -> PerFit:
        """The chance of so large a χ², on n − 2 degrees of freedom, if the errors are right."""
        if self.chi_squared is None:
            return None
        return as_field(chi_squared_tail(self.chi_squared, residual_df(self)))

    @np.errstate(all="ignore")
    def conf_int(self, level: float | None = None) -> LineIntervals[N]:
        """Return confidence intervals for the slope and the intercept. That for `r` is NaN.

        `level` is by default 0.95, or the `level` that a Theil–Sen or Passing–Bablok fit was given.
        A Theil–Sen line has no interval for its intercept, so that is NaN too.
        """
        method, unknown = self._method, as_field(np.full(self._shape, np.nan))
        level = method.level if level is None else checked_level(level)
        if method.uses_ranks:
            ends = self._errors.columns
            if level != method.level:
                ends = intervals_at(level, self._errors, self._terms, self._solution.workers)
            intercept, slope = (
                Interval(*(as_field(ends.get(f"{name}_{end}", unknown)) for end in _ENDS))
                for name in _COEFFICIENTS
            )
        else:
            multiplier = t_multiplier(level, self._df())
            intercept, slope = (
                interval_around(self, *self._estimate(index)[:2], multiplier) for index in (0, 1)
            )
        return LineIntervals(slope, intercept, Interval(unknown, unknown))

    def summary(self, level: float | None = None) -> Report:
        """Return the equation and a table of its coefficients: text, or HTML in a notebook.

        `level` is as for `conf_int`.
        """
        return super().summary(self._level if level is None else level)

    def plot(
        self,
        x: Any = None,
        y: Any = None,
        *,
        data: Any = None,
        by: Any = None,
        ax: Axes | None = None,
        color: Any = None,
        label: str | None = None,
        digits: int = 3,
        xlim: Any = None,
        residuals: bool = False,
        marker: Any = None,
        linestyle: Any = None,
        scatter_kws: Mapping[str, Any] | None = None,
        line_kws: Mapping[str, Any] | None = None,
    ) -> Axes:
        """Draw the points, the line and its equation, and return the axes.

        Up to ten groups or series are drawn together. The keywords are those of `LineFit.plot`.
        """
        from .plotting.fits import plot

        look = {"color": color, "label": label, "digits": digits, "xlim": xlim, "marker": marker}
        look |= {"linestyle": linestyle, "scatter_kws": scatter_kws, "line_kws": line_kws}
        return plot(self, RowArguments(x, y, data=data), ax, by=by, residuals=residuals, **look)

    @property
    def _method(self) -> Method:
        return self._errors.method

    @property
    def _level(self) -> float:
        return self._method.level

    def _number(self, name: str) -> PerFit:
        """Return one of the method's own numbers, or None if it has no such number."""
        is_known = name in self._method.description.numbers
        return as_field(self._errors.get(name)) if is_known else None

    def _df(self) -> PerFit:
        """Return the degrees of freedom of the p-value, which are infinite for a normal test."""
        return residual_df(self) if self.method == "deming" else np.inf

    @np.errstate(all="ignore")
    def _estimate(self, index: int) -> tuple[PerFit, PerFit, PerFit]:
        name = _COEFFICIENTS[index]
        estimate, error = getattr(self, name), self._number(f"{name}_stderr")
        if error is None:
            return estimate, np.nan, np.nan
        return estimate, error, as_field(np.divide(estimate, error))

    def _precision(self, name: str) -> PerFit:
        """Return about a coefficient's standard error, which decides how many digits to show."""
        low, high = self._number(f"{name}_low"), self._number(f"{name}_high")
        if low is None:
            return self._estimate(_COEFFICIENTS.index(name))[1]
        with np.errstate(all="ignore"):
            return (high - low) / 4

    def _estimates_text(self, least: int = 6) -> dict[str, str]:
        return {
            name: format_estimate(getattr(self, name), self._precision(name), least)
            for name in ("slope", "intercept")
        }

    def _legend_statistics(self) -> tuple[float, tuple[float, float] | None]:
        chi_squared = self._number("chi_squared")
        return np.nan, None if chi_squared is None else (chi_squared, residual_df(self))

    def _table_fields(self) -> dict[str, PerFit]:
        names = "n", "slope", "intercept", *self._method.description.fields
        return {name: self._exported_field(name) for name in names}

    def _exported_field(self, name: str) -> PerFit:
        number = self._number(name)
        return getattr(self, name) if number is None else number

    def _exported_fields(self) -> dict[str, PerFit]:
        return self._table_fields() | {"status": self.status}

    def _dataset_notes(self) -> tuple[str, bool]:
        return f"{self._method.heading}: {self._inference_of_table()}", False

    def _inference_of_table(self) -> str:
        """Return where the inference comes from, and the level of any intervals in the table."""
        method = self._method
        level = f"; intervals are {format_percent(method.level)}" if method.uses_ranks else ""
        return method.description.inference + level

    def _notes(self, rename: Callable[[str], str] = str) -> list[str]:
        return [*self._terms.unit_notes(rename), self._method.heading]

    def _errors_note(self) -> str:
        if self._shape:
            return f"Inference: {self._inference_of_table()}"
        note = f"Inference: {self._method.description.inference}"
        return f"{note}; NaN for {self.status.name}" if self.status else note

    def _equation(self) -> str:
        """Return the equation of a single fit, with enough digits to reproduce its values."""
        (low, _), (high, _) = self._x_ranges()[0]
        rise = abs(self.slope) * (high - low) / self._terms.x_ticks
        least = 6 + max(offset_digits(abs(self.intercept), rise) - 1, 0)
        slope, intercept = self._estimates_text(least).values()
        return format_equation(self._terms.y.label, intercept, [(slope, f"·{self._terms.x.label}")])

    def _coefficient_table(self, level: float) -> TextTable:
        intervals, labels = self.conf_int(level), ("intercept", self._terms.x.label)
        rows = []
        for index, name in enumerate(_COEFFICIENTS):
            estimate, _, statistic = self._estimate(index)
            test = self._precision(name), statistic, two_sided_p(statistic, self._df())
            rows.append((labels[index], estimate, *test, *getattr(intervals, name)))
        table = coefficient_table(rows, level, "t" if self.method == "deming" else "z")
        if not self._method.uses_ranks:
            return table
        header, *body = ([*row[:2], *row[-2:]] for row in (table.header, *table.rows))
        if self.method == "theil_sen":
            body[0][2:] = "", ""
        return TextTable(header, body)  # type: ignore[arg-type]

    def _summary_blocks(self, level: float) -> list[str | TextTable]:
        table = self._coefficient_table(level)
        if self._solution.status:
            return [f"No line: {describe_failure(self.status, self.n)}"]
        statistics = {"τ": self.tau, "scale": self.scale, "χ²": self.chi_squared}
        shown = [f"{k} = {format_number(v)}" for k, v in statistics.items() if v is not None]
        p_value = self.p_value if self._method.uses_ranks else self.chi_squared_p_value
        if p_value is not None:
            shown.append(f"p = {format_number(p_value, 3)}")
        heading = "\n".join([self._equation(), *self._notes()])
        return [heading, table, "   ".join([f"n = {self.n:,}", *shown]), self._errors_note()]

    def _overview_row(self) -> list[tuple[str, object]]:
        return list((self._table_fields() | self._estimates_text()).items())

    def __repr__(self) -> str:
        start = f"LineEstimate(method={self.method!r}"
        per = f" per {self.per}" if self._terms.x.clock else ""
        if self._shape:
            slopes = format_array_ends(self.slope, self._shown_in_repr()._precision("slope"))
            return f"{start}, shape={self._shape}, slope={slopes}{per})"
        if self._solution.status:
            return f"{start}, status={self.status.name}, n={self.n})"
        slope, intercept = self._estimates_text().values()
        return f"{start}, slope={slope}{per}, intercept={intercept}, n={self.n})"

    def _restore(self, solution: Solved, terms: Terms, state: dict[str, Any]) -> None:
        Result.__init__(self, solution, terms)
        self._errors = MethodArray.from_state(state["errors"], self._layout)

    __getstate__ = line_state
    __setstate__ = restore_line
