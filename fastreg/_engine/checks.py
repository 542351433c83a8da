"""Turns the core's row flags and statuses into errors that name the argument, row or column.

The core never raises for bad rows. It reports what kinds it met, and the row is found here.
"""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import nearest
from .._base.errors import FitError, Status
from .._base.options import Options
from .._base.time_units import is_infinite
from .._core import ROW_NEGATIVE_WEIGHT, SIGMA_LIMIT
from .._data.column import Column, position
from .._model.terms import Terms
from .._model.variables import Floats

_ROWS_AT_ONCE = 1 << 16  # so that even a refusal takes no memory in proportion to the rows
OF_BAD_ROWS = Status.MISSING_VALUES, Status.INFINITE_VALUES  # which min_periods does not replace
_MOST_NAMES = 8
_OR_DROP = ', or pass collinear="drop"'


def check_rows(row_flags: int, columns: Sequence[Column], options: Options) -> None:
    """Raise if the core left out rows that the options do not allow. Columns share one shape."""
    if row_flags and options.nan_policy == "raise":
        raise ValueError(_first_bad_row(columns, only_weights=False))
    if row_flags & ROW_NEGATIVE_WEIGHT:
        raise ValueError(_first_bad_row(columns, only_weights=True))


def check_sigmas(columns: Sequence[Column], options: Options) -> None:
    """Raise if the last of these columns has a sigma that the core would not take."""
    if _bad_values(columns[-1].without_repeats(), only_weights=True)[0][0].any():
        check_rows(ROW_NEGATIVE_WEIGHT, columns, options)


def _first_bad_row(columns: Sequence[Column], only_weights: bool) -> str:
    """Return the error message for the first row that is neither usable nor masked."""
    shape, size = columns[0].values.shape, columns[0].values.size
    for start in range(0, size, _ROWS_AT_ONCE):
        parts = [c.viewed(attrgetter("flat")).sliced(start, start + _ROWS_AT_ONCE) for c in columns]
        is_counted = np.ones(len(parts[0].values), bool)
        for part in parts:
            if part.omitted is not None:
                is_counted &= ~part.omitted
        faults = [
            (int(rows.argmax()), order, message)
            for order, part in enumerate(parts)
            for is_bad, message in _bad_values(part, only_weights)
            if (rows := is_bad & is_counted).any()
        ]
        if faults:
            row, order, message = min(faults)
            where = position(start + row, shape, columns[0].first_row)
            return f"{columns[order].name} {message.format(where)}"
    return "the input changed while it was being fitted"


def _bad_values(part: Column, only_weights: bool) -> list[tuple[NDArray[np.bool_], str]]:
    """Return a mask and a template of the message for each way in which values can be bad."""
    with np.errstate(over="ignore"):
        values = part.values if part.clock else nearest(part.values)
    faults = []
    if part.is_sigma:
        is_wrong = (values < 1 / SIGMA_LIMIT) | ((values > SIGMA_LIMIT) & (values < np.inf))
        if part.mask is not None:
            is_wrong &= ~part.mask
        limits = f"from {1 / SIGMA_LIMIT:g} to {SIGMA_LIMIT:g}"
        faults.append((is_wrong, f"must be positive ({limits}), but is not at {{}}"))
    elif part.name.startswith("weights"):
        faults.append((values < 0, "has a negative value at {}; weights must be 0 or more"))
    elif part.name.startswith(("sigma_", "correlation")):
        is_sigma = part.name.startswith("sigma_")
        is_wrong = np.isfinite(values) & (values <= 0 if is_sigma else abs(values) >= 1)
        if part.mask is not None:
            is_wrong &= ~part.mask
        rule = "be positive" if is_sigma else "be strictly between -1 and 1"
        faults.append((is_wrong, f"must {rule}, but is not at {{}}"))
    if not only_weights:
        missing = np.isnan(values) if part.mask is None else np.isnan(values) | part.mask
        advice = 'pass nan_policy="omit" to leave such rows out'
        faults.append((missing, "has a missing value (NaN, NaT or null) at {}; " + advice))
        infinite = is_infinite(values) if part.clock else np.isinf(values)
        faults.append((infinite, "has an infinite value at {}; remove or replace it"))
    return faults


def check_status(status: int, n: int, has_intercept: bool, x_name: str = "x") -> None:
    """Raise a FitError if a single line has a status which says that it is not determined."""
    if status == Status.TOO_FEW_ROWS:
        count = "is 1" if n == 1 else f"are {n}"
        raise FitError(f"a line needs at least 2 usable rows, but there {count}")
    if status == Status.CONSTANT_X:
        cause = "constant" if has_intercept else "all zeros"
        raise FitError(f"{x_name} is {cause} over the {n} rows used, so there is no slope")
    if status == Status.WEIGHT_RANGE:
        raise FitError(
            "weights span too wide a range: the fit rests on rows whose weights "
            "underflow float64 beside the largest"
        )


def check_min_periods(status: int, n: int, fewest_rows: int) -> None:
    """Raise a FitError if a single fit, which `axis` gives for 1-D input, has too few rows."""
    if n < fewest_rows and status not in OF_BAD_ROWS:
        raise FitError(f"min_periods is {fewest_rows:,}, but only {n:,} rows are usable")


def names_in_words(names: Sequence[str]) -> str:
    """Return the first few names as an English list, such as "'a', 'b' and 'c'"."""
    shown = [repr(name) for name in names[:_MOST_NAMES]]
    if len(names) > _MOST_NAMES:
        shown.append(f"{len(names) - _MOST_NAMES} more")
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def check_enough_rows(n: int, terms: Terms, has_intercept: bool) -> None:
    """Raise a FitError if `n` rows are too few for a model's coefficients."""
    if terms.drops_columns and n < 2:
        raise FitError(f"a fit needs at least 2 usable rows, but there {'is' if n else 'are'} {n}")
    if n < (needed := max((terms.degree or len(terms.xs)) + has_intercept, 2)):
        intercept = " with an intercept" if has_intercept else ""
        raise FitError(
            f"fitting {names_in_words(terms.names)}{intercept} needs at "
            f"least {needed} usable rows, but there are only {n}"
        )


def check_model_status(status: int, n: int, terms: Terms, has_intercept: bool) -> None:
    """Raise a FitError if a single model is not determined, for any reason but collinearity."""
    if status == Status.TOO_FEW_ROWS:
        check_enough_rows(n, terms, has_intercept)
    if status == Status.WEIGHT_RANGE and terms.degree:
        raise FitError(
            f"weights span too wide a range for degree {terms.degree}: the highest powers would "
            "rest on rows whose weights are lost beside those of the others"
        )
    check_status(status, n, has_intercept)


def collinearity_error(terms: Terms, column: int, sizes: Floats, has_intercept: bool) -> FitError:
    """Return the error for a column that depends on earlier ones.

    `sizes` says how much each earlier column contributes to it.
    """
    names, sources = terms.names, np.flatnonzero(sizes > 1e-6 * sizes.max(initial=0))
    name = repr(names[column])
    if terms.degree:
        among = ", among the rows whose weights are not negligible," if terms.weighted else ""
        return FitError(
            f"{name} depends on the lower powers: {names[0]} has too few distinct values{among} "
            f"for degree {terms.degree}"
        )
    if not len(sources):
        cause = "constant, like the intercept" if has_intercept else "all zeros"
        return FitError(f"column {name} is {cause}, over the rows used; leave it out{_OR_DROP}")
    constant = " (and perhaps a constant)" if has_intercept else ""
    return FitError(
        f"column {name} is a linear combination of {names_in_words([names[k] for k in sources])}"
        f"{constant}, to within rounding; leave one of them out{_OR_DROP}"
    )
