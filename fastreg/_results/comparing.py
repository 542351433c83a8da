"""`compare`: fits side by side."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._base.options import as_digits, as_flag
from .._present.comparison import comparison
from .._present.report import Numbers, Report, method_notes
from .curve_fit import CurveFit
from .shaped import Shaped

_MOST_FITS = 50


def compare(
    fits: Iterable[Shaped] | Mapping[Any, Shaped], *, digits: int = 4, stars: bool = True
) -> Report:
    """Set fits side by side: each coefficient over its standard error, then n and R².

    AIC is shown only where it can be compared: for one y, the same number of rows, and no weights.

    Parameters
    ----------
    fits : list or dictionary of single fits
        A dictionary's keys head the columns, and so do those of fits by group. Coefficients are
        matched by name. A curve is shown as its straightened line.
    digits : int
        Significant ones. An estimate gets more if it needs them to reach its standard error.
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
    elif isinstance(fits, Shaped):
        if len(fits.shape) != 1 or len(fits) > _MOST_FITS:
            raise ValueError(f"compare takes a list of single fits, or up to {_MOST_FITS} in a row")
        titled = [(fits._layout().name_at([k]), fit) for k, fit in enumerate(fits)]
    else:
        titled = [(f"({k})", fit) for k, fit in enumerate(fits, 1)]
    if not titled:
        raise ValueError("compare needs at least one fit")
    numbers = [_numbers(*pair) for pair in titled]
    return comparison(numbers, as_digits(digits), as_flag("stars", stars))


def _numbers(title: str, given: Any) -> Numbers:
    if not isinstance(given, Shaped):
        raise TypeError(f"compare takes the results of fits, not {type(given).__name__}")
    given._require_one("each column of compare")
    fit: Any = given.line if isinstance(given, CurveFit) else given
    context, absorbed = fit._context, getattr(fit, "_absorbed", None)
    notes = [*getattr(fit, "_terms", context).unit_notes(), fit._errors_note()]
    notes += method_notes(context.weighted, fit.has_intercept, fit._decays)
    notes += [fit._absorbed_note(absorbed)] if absorbed else []
    notes += [f"No fit: {fit.status.name}"] * bool(fit._fit_status)
    within = "within_" * bool(absorbed)
    figures = {f"{within}r_squared": fit.r_squared, f"adj_{within}r_squared": fit.adj_r_squared}
    figures |= fit._fields("n", "residual_std", "aic")
    rows = fit._coefficient_rows(0.95)
    rows = [(None, *rows[0][1:]), *rows[1:]] if fit.has_intercept else rows
    is_weighted = context.weighted or fit._decays
    return Numbers(
        title=title, y=context.y.label, rows=rows, notes=notes, is_weighted=is_weighted, **figures
    )
