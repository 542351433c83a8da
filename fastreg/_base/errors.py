"""The error, the statuses and the warnings that say why a fit has no result."""

import sys
import warnings
from enum import IntEnum

from .. import _core


class FitError(ValueError):
    """The data are well formed, but do not determine a fit."""

    __module__ = "fastreg"


def warn(message: str) -> None:
    """Issue a `RuntimeWarning` that points at the first caller outside fastreg and NumPy."""
    depth = 0
    while sys._getframe(depth).f_globals.get("__name__", "").startswith(("fastreg.", "numpy.")):
        depth += 1
    warnings.warn(message, RuntimeWarning, stacklevel=depth + 1)


class Status(IntEnum):
    """Whether a fit has an answer, and if not, why its fields are NaN."""

    __module__ = "fastreg"

    OK = _core.OK
    TOO_FEW_ROWS = _core.TOO_FEW_ROWS
    CONSTANT_X = _core.CONSTANT_X
    MISSING_VALUES = _core.MISSING_VALUES
    INFINITE_VALUES = _core.INFINITE_VALUES
    WEIGHT_RANGE = _core.WEIGHT_RANGE
    DEPENDENT_COLUMNS = _core.DEPENDENT_COLUMNS
    # With the next six, the coefficients are valid, but standard errors are NaN.
    TOO_FEW_CLUSTERS = 7
    TOO_MANY_LAGS = 8
    FULL_LEVERAGE = 9
    NEGATIVE_VARIANCE = 10
    ZERO_VARIANCE = 11
    SWAPPED_VARIABLES = 12
    # Standard errors and predictions are NaN, and so is any coefficient that a vast value swamped.
    DIGITS_LOST = _core.DIGITS_LOST
    # With the next two, a method other than least squares has found no line.
    NOT_CONVERGED = 14
    NO_FINITE_SLOPE = 15
    # The coefficients are valid, but cov="AR1" leaves no degrees of freedom for standard errors.
    TOO_FEW_EFFECTIVE_ROWS = 16
