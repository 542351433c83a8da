"""Why a fit has no answer."""

import sys
import warnings
from enum import IntEnum

from .. import _core


class FitError(ValueError):
    """The data are well formed, but do not determine a fit."""

    __module__ = "fastreg"


def warn(message: str) -> None:
    depth = 0  # of the caller, to whom the warning belongs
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
    # With these, the coefficients stand, and it is standard errors that are NaN.
    TOO_FEW_CLUSTERS = 7
    TOO_MANY_LAGS = 8
    FULL_LEVERAGE = 9
    NEGATIVE_VARIANCE = 10
    ZERO_VARIANCE = 11
    SWAPPED_VARIABLES = 12
    # With this, so are predictions, and any coefficient that was lost beside a vast value.
    DIGITS_LOST = _core.DIGITS_LOST
