"""Pickles of format 1 name the private modules that their intervals and reports came from."""

import sys
from types import ModuleType

from ..._present.report import Report, TextTable
from ..tuples import Anova, Calibration, CurveIntervals, Interval, LineIntervals, ModelIntervals

_CLASSES = {
    "_inference": {"Interval": Interval, "Anova": Anova},
    "_line_fit": {"LineIntervals": LineIntervals, "Calibration": Calibration},
    "_model_fit": {"ModelIntervals": ModelIntervals},
    "_curve_fit": {"CurveIntervals": CurveIntervals},
    "_report": {"Report": Report, "Table": TextTable},
}


def restore_old_modules() -> None:
    """Register stand-ins for those modules, so that `pickle` finds the classes."""
    for name, classes in _CLASSES.items():
        module = sys.modules[f"fastreg.{name}"] = ModuleType(f"fastreg.{name}")
        vars(module).update(classes)  # type: ignore[call-overload]
