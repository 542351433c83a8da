"""Least-squares regression at memory speed, right to 14 digits."""

from importlib import import_module

from ._config import show_config  # first, since it explains a missing core

# isort: split
from ._accumulator import Accumulator
from ._curve import fit_curve
from ._curve_fit import CurveFit
from ._errors import FitError, Status
from ._fit import fit
from ._groups import fit_groups
from ._line import Line
from ._line_fit import LineFit
from ._model_fit import ModelFit
from ._multiple import fit_multiple
from ._polynomial import fit_polynomial
from ._rolling import fit_rolling
from ._semi_averages import fit_semi_averages
from ._sums import from_sums
from ._transforms import Transforms
from ._version import __version__

__all__ = [
    "Accumulator",
    "CurveFit",
    "FitError",
    "Line",
    "LineFit",
    "ModelFit",
    "Status",
    "Transforms",
    "__version__",
    "fit",
    "fit_curve",
    "fit_groups",
    "fit_multiple",
    "fit_polynomial",
    "fit_rolling",
    "fit_semi_averages",
    "from_sums",
    "show_config",
]


def __getattr__(name: str) -> object:
    if name in ("compat", "sklearn"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
