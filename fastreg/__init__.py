"""Least-squares regression at memory speed, right to 14 digits."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._config import show_config  # first, since it explains a missing core

# isort: split
from ._csv_file import CsvFile
from ._errors import FitError, Status
from ._fit import fit
from ._line import Line
from ._line_fit import LineFit
from ._version import __version__

if TYPE_CHECKING:
    from ._accumulator import Accumulator
    from ._curve import fit_curve
    from ._curve_fit import CurveFit
    from ._groups import fit_groups
    from ._model_fit import ModelFit
    from ._multiple import fit_multiple
    from ._polynomial import fit_polynomial
    from ._rolling import fit_rolling
    from ._semi_averages import fit_semi_averages
    from ._sums import from_sums
    from ._transforms import Transforms

# These load on first use, which keeps `import fastreg` quick.
_HOMES = {
    "Accumulator": "_accumulator",
    "CurveFit": "_curve_fit",
    "ModelFit": "_model_fit",
    "Transforms": "_transforms",
    "fit_curve": "_curve",
    "fit_groups": "_groups",
    "fit_multiple": "_multiple",
    "fit_polynomial": "_polynomial",
    "fit_rolling": "_rolling",
    "fit_semi_averages": "_semi_averages",
    "from_sums": "_sums",
}

__all__ = [
    "Accumulator",
    "CsvFile",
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
    if name in _HOMES:
        return globals().setdefault(
            name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        )
    if name in ("compat", "sklearn"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
