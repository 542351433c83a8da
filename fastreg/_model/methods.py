"""The methods of fitting a line other than least squares, and what each of them reports."""

from typing import NamedTuple

_ERRORS = "slope_stderr", "intercept_stderr"
_RANKS = "tau", "z", "slope_low", "slope_high"

# Many fits keep their rows, for intervals at other levels, only if they have no more than this.
MOST_KEPT_ROWS = 1 << 20


class Description(NamedTuple):
    """What is the same for every fit by one method."""

    title: str
    numbers: tuple[str, ...]  # those that the core gives beside the line, in its order
    fields: tuple[str, ...]  # those that are exported after n, the slope and the intercept
    inference: str  # where the p-value and the intervals come from


DESCRIPTIONS = {
    "theil_sen": Description(
        "Theil–Sen line",
        _RANKS,
        ("slope_low", "slope_high", "tau", "p_value"),
        "Sen's interval, and the Mann–Kendall test",
    ),
    "passing_bablok": Description(
        "Passing–Bablok line",
        (*_RANKS, "intercept_low", "intercept_high"),
        ("slope_low", "slope_high", "intercept_low", "intercept_high", "tau", "p_value"),
        "Passing and Bablok's intervals, and the Mann–Kendall test",
    ),
    "huber": Description(
        "Huber line",
        (*_ERRORS, "scale"),
        (*_ERRORS, "p_value", "scale"),
        "Huber's H1 standard errors, with the normal distribution",
    ),
    "deming": Description(
        "Deming line",
        _ERRORS,
        (*_ERRORS, "p_value"),
        "jackknife standard errors, with Student's t",
    ),
    "york": Description(
        "York line",
        (*_ERRORS, "chi_squared"),
        (*_ERRORS, "p_value", "chi_squared", "chi_squared_p_value"),
        "standard errors from the known errors of x and y, with the normal distribution",
    ),
}


class Method(NamedTuple):
    """One of these methods, as a call asked for it."""

    name: str
    parameter: float = 0.0  # Huber's threshold, or Deming's ratio of variances
    level: float = 0.95  # of the intervals that are found with the fit

    @property
    def description(self) -> Description:
        return DESCRIPTIONS[self.name]

    @property
    def uses_ranks(self) -> bool:
        """Whether the intervals are order statistics, so that each level needs the rows again."""
        return "slope_low" in self.description.numbers

    @property
    def heading(self) -> str:
        """The method's name for a summary, with any parameter."""
        keyword = {"huber": "threshold", "deming": "variance ratio"}.get(self.name)
        title = self.description.title
        return f"{title}, with a {keyword} of {self.parameter:.6g}" if keyword else title
