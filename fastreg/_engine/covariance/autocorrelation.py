"""The errors of `cov="AR1"`, which are classical ones for an effective number of rows.

With r the lag-1 autocorrelation of the residuals, and at least 0, n (1 − r) / (1 + r) replaces n in
the residual variance and the degrees of freedom (Santer et al., 2000).
"""

from typing import NamedTuple

import numpy as np

from ..._base.errors import FitError, Status
from ..._data.column import Integers
from ..._model.variables import Floats
from ..solutions.error_array import ErrorTable
from ..solutions.model_array import ModelArray
from .estimators import statuses


class Differences(NamedTuple):
    """The sum of the squared differences between each fit's successive residuals."""

    rows: Integers
    squares: Floats
    first: Floats  # residual, or 0 if there are no rows
    last: Floats

    def merged(self, later: "Differences") -> "Differences":
        has_ours, has_theirs = self.rows > 0, later.rows > 0
        across = np.where(has_ours & has_theirs, np.square(later.first - self.last), 0)
        return Differences(
            self.rows + later.rows,
            self.squares + later.squares + across,
            np.where(has_ours, self.first, later.first),
            np.where(has_theirs, later.last, self.last),
        )

    def one_minus_r(self, sse: Floats) -> Floats:
        """Return 1 − Σe(t)·e(t − 1) / Σe², in a form that does not cancel when r is near 1."""
        return (self.squares + np.square(self.first) + np.square(self.last)) / (2 * sse)


@np.errstate(all="ignore")
def effective_size_table(
    n: Floats, one_minus_r: Floats, coefficients: Floats | int, size: int
) -> ErrorTable:
    """Return the errors of fits of n rows, with the effective sizes as the table's `counts`.

    `size` is that of the meat, which has a row for the intercept even if there is none.
    """
    complement = np.minimum(one_minus_r, 1)
    effective = n * complement / (2 - complement)
    ratio = np.where(
        effective > coefficients, (n - coefficients) / (effective - coefficients), np.nan
    )
    meat, inflation = ratio[:, None, None] * np.eye(size), np.sqrt(ratio)[:, None].repeat(size, 1)
    is_short = (effective <= coefficients) & (n > coefficients)
    return ErrorTable(meat, inflation, effective, statuses(is_short, Status.TOO_FEW_EFFECTIVE_ROWS))


@np.errstate(all="ignore")
def effective_size_errors(models: ModelArray, sums: Differences, sse: Floats) -> ErrorTable:
    """Return the errors of each model. A single fit raises a FitError if it has none."""
    n, count = models.by_row("n"), models.by_row("coefficients")
    # The residuals of an exact fit are only rounding.
    one_minus_r = np.where(models.by_row("sse") == 0, 1, sums.one_minus_r(sse))
    table = effective_size_table(n, one_minus_r, count, models.form.predictors + 1)
    if not models.shape and table.status[0]:
        rows, effective = int(n[0]), table.counts[0]
        raise FitError(
            f"the residuals have a lag-1 autocorrelation of {1 - one_minus_r[0]:.3g}, so the "
            f'{rows:,} rows count as {effective:.3g}, and cov="AR1" needs more than '
            f"{count[0]:g}. The series is too short for such persistent noise, or the model "
            "misses a curve or a cycle"
        )
    return table
