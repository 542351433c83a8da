"""Least-squares regression at memory speed, right to 14 digits."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._base.config import show_config  # first, since it explains a missing core

# isort: split
from ._base.errors import FitError, Status
from ._fits.line import fit
from ._results.line import Line
from ._results.line_fit import LineFit
from ._sources.csv.file import CsvFile
from ._version import __version__

if TYPE_CHECKING:
    from ._fits.accumulator import Accumulator
    from ._fits.curve import fit_curve
    from ._fits.groups import fit_groups
    from ._fits.multiple import fit_multiple
    from ._fits.polynomial import fit_polynomial
    from ._fits.rolling import fit_rolling
    from ._fits.semi_averages import fit_semi_averages
    from ._fits.sums import from_sums
    from ._input.transforms import Transforms
    from ._results.curve_fit import CurveFit
    from ._results.model_fit import ModelFit

# These load on first use, which keeps `import fastreg` quick.
_HOMES = {
    "Accumulator": "_fits.accumulator",
    "CurveFit": "_results.curve_fit",
    "ModelFit": "_results.model_fit",
    "Transforms": "_input.transforms",
    "fit_curve": "_fits.curve",
    "fit_groups": "_fits.groups",
    "fit_multiple": "_fits.multiple",
    "fit_polynomial": "_fits.polynomial",
    "fit_rolling": "_fits.rolling",
    "fit_semi_averages": "_fits.semi_averages",
    "from_sums": "_fits.sums",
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
