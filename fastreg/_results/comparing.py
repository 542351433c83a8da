"""`compare`: fits side by side."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._base.options import as_digits, as_flag
from .._present.comparison import ComparedFit, comparison
from .._present.report import Report
from .curve_fit import CurveFit
from .fit import Fit
from .linear_fit import LinearFit

_MOST_FITS = 50


def compare(
    fits: Iterable[Fit] | Mapping[Any, Fit], *, digits: int = 4, stars: bool = True
) -> Report:
    """Set fits side by side: each coefficient over its standard error, then n and R².

    AIC is shown only where it can be compared: for one y, the same number of rows, and no weights.

    Parameters
    ----------
    fits : list or dictionary of single fits
        A dictionary's keys head the columns, and so do those of fits by group. Coefficients are
        matched by name. A curve is shown as its straightened line.
    digits : int
        Significant digits. An estimate gets more if it needs them to reach its standard error.
    stars : bool
        Mark the p-values below 0.05, 0.01 and 0.001.

    Examples
    --------
    >>> import fastreg
    >>> x, y = [1, 2, 3, 4, 5], [1, 1, 2, 2, 4]
    >>> both = {"line": fastreg.fit(x, y), "parabola": fastreg.fit_polynomial(x, y, 2)}
    >>> print(*fastreg.compare(both, digits=2).splitlines()[:6], sep="\\n")
                    line  parabola
    y                  y         y
    x              0.70*     -0.59
                  (0.19)    (0.78)
    x^2                       0.21
                            (0.13)
    """
    if isinstance(fits, Mapping):
        titled = [(str(title), fit) for title, fit in fits.items()]
    elif isinstance(fits, Fit):
        if len(fits.shape) != 1 or len(fits) > _MOST_FITS:
            raise ValueError(f"compare takes a list of single fits, or up to {_MOST_FITS} in a row")
        titled = [(fits._layout.name_at([k]), fit) for k, fit in enumerate(fits)]
    else:
        titled = [(f"({k})", fit) for k, fit in enumerate(fits, 1)]
    if not titled:
        raise ValueError("compare needs at least one fit")
    columns = [_column(*pair) for pair in titled]
    return comparison(columns, as_digits(digits), as_flag("stars", stars))


def _column(title: str, given: object) -> ComparedFit:
    """Return what the column of one fit shows."""
    fit = given.line if isinstance(given, CurveFit) and not given.shape else given
    if isinstance(fit, Fit):
        fit._require_one("each column of compare")
    if not isinstance(fit, LinearFit):
        raise TypeError(f"compare takes the results of fits, not {type(given).__name__}")
    terms, notes = fit._terms, fit._notes()
    notes.insert(len(terms.unit_notes()), fit._errors_note())
    if fit._solution.status:
        notes.append(f"No fit: {fit.status.name}")
    within = "within_" if fit._fixed_effects else ""
    statistics = {f"{within}r_squared": fit.r_squared, f"adj_{within}r_squared": fit.adj_r_squared}
    statistics |= fit._fields("residual_std", "aic")
    rows = fit._coefficient_rows(0.95)
    if fit.has_intercept:
        rows[0] = None, *rows[0][1:]
    is_weighted = terms.weighted or fit._decays
    return ComparedFit(title, terms.y.label, fit.n, is_weighted, rows, statistics, notes)
