"""Drop-in replacements for functions of SciPy, NumPy and `statistics`.

docs/reference/compat.md lists where they differ from the originals, and what they pass to them.
"""

from ._numpy import polyfit
from ._scipy import linregress, pearsonr
from ._statistics import correlation, linear_regression
from ._theil_sen import theilslopes

__all__ = ["correlation", "linear_regression", "linregress", "pearsonr", "polyfit", "theilslopes"]
