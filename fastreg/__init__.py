"""Least-squares regression at memory speed, right to 14 digits."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._api.line import fit
from ._base.errors import FitError, Status
from ._base.machine import show_config
from ._present.report import Report
from ._results.line import Line
from ._results.line_fit import LineFit
from ._results.saved.format import restore_old_modules
from ._results.tuples import (
    Anova,
    Calibration,
    Coefficient,
    CurveIntervals,
    Influence,
    Interval,
    LineIntervals,
    ModelIntervals,
    WaldTest,
)
from ._version import __version__

if TYPE_CHECKING:
    from ._api.accumulator import Accumulator
    from ._api.formula import fit_formula
    from ._api.many_lines import fit_groups, fit_rolling
    from ._api.models import fit_curve, fit_multiple, fit_polynomial
    from ._api.other_lines import fit_deming, fit_huber, fit_passing_bablok, fit_theil_sen, fit_york
    from ._api.semi_averages import fit_semi_averages
    from ._api.sums import from_sums
    from ._model.transforms import Transforms
    from ._results.comparing import Comparison, compare
    from ._results.curve_fit import CurveFit
    from ._results.line_estimate import LineEstimate
    from ._results.model_fit import ModelFit
    from ._sources.csv.file import CsvFile

# The module of each name that loads on first use, which keeps `import fastreg` quick.
_LAZY_NAMES = {
    "Accumulator": "_api.accumulator",
    "Comparison": "_results.comparing",
    "CsvFile": "_sources.csv.file",
    "CurveFit": "_results.curve_fit",
    "LineEstimate": "_results.line_estimate",
    "ModelFit": "_results.model_fit",
    "Transforms": "_model.transforms",
    "compare": "_results.comparing",
    "fit_curve": "_api.models",
    "fit_deming": "_api.other_lines",
    "fit_formula": "_api.formula",
    "fit_groups": "_api.many_lines",
    "fit_huber": "_api.other_lines",
    "fit_multiple": "_api.models",
    "fit_passing_bablok": "_api.other_lines",
    "fit_polynomial": "_api.models",
    "fit_rolling": "_api.many_lines",
    "fit_semi_averages": "_api.semi_averages",
    "fit_theil_sen": "_api.other_lines",
    "fit_york": "_api.other_lines",
    "from_sums": "_api.sums",
}

__all__ = [
    "Accumulator",
    "Anova",
    "Calibration",
    "Coefficient",
    "Comparison",
    "CsvFile",
    "CurveFit",
    "CurveIntervals",
    "FitError",
    "Influence",
    "Interval",
    "Line",
    "LineEstimate",
    "LineFit",
    "LineIntervals",
    "ModelFit",
    "ModelIntervals",
    "Report",
    "Status",
    "Transforms",
    "WaldTest",
    "__version__",
    "compare",
    "fit",
    "fit_curve",
    "fit_deming",
    "fit_formula",
    "fit_groups",
    "fit_huber",
    "fit_multiple",
    "fit_passing_bablok",
    "fit_polynomial",
    "fit_rolling",
    "fit_semi_averages",
    "fit_theil_sen",
    "fit_york",
    "from_sums",
    "show_config",
]

restore_old_modules()


def __getattr__(name: str) -> object:
    if name in _LAZY_NAMES:
        module = import_module(f"{__name__}.{_LAZY_NAMES[name]}")
        return globals().setdefault(name, getattr(module, name))
    if name in ("compat", "polars", "sklearn"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
