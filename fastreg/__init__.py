"""Least-squares regression at memory speed, right to 14 digits."""

from ._config import show_config
from ._errors import FitError, Status
from ._fit import fit
from ._line_fit import LineFit
from ._version import __version__

__all__ = ["FitError", "LineFit", "Status", "__version__", "fit", "show_config"]
