"""Why a fit has no answer."""

from enum import IntEnum


class FitError(ValueError):
    """The data are well formed, but do not determine a fit."""

    __module__ = "fastreg"


class Status(IntEnum):
    """Whether a fit has an answer, and if not, why its fields are NaN."""

    __module__ = "fastreg"

    OK = 0
    TOO_FEW_ROWS = 1
    CONSTANT_X = 2
    MISSING_VALUES = 3
    INFINITE_VALUES = 4
    WEIGHT_RANGE = 5
