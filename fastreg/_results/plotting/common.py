"""The checks and the naming of variables that the plots share."""

from ..._base.errors import FitError
from ..._data.column import Column
from ..._model.terms import Terms
from ..._model.variables import Variable
from ..base import Result
from ..inference import status_of

_MOST_FITS = 10  # the number of colours in Matplotlib's own cycle


def require_success(fit: Result) -> None:
    """Raise if a single fit failed."""
    if fit._solution.status:
        raise FitError(f"there is no fit to plot: its status is {status_of(fit).name}")


def check_count(count: int) -> None:
    """Raise unless so many fits can be told apart in one plot."""
    if not 0 < count <= _MOST_FITS:
        raise ValueError(
            f"plot draws up to {_MOST_FITS} fits together, but these are {count:,}; pick some, as "
            "in fits[:5], or a single fit with for_key"
        )


def with_names_of(terms: Terms, x: Column | None, y: Column) -> Terms:
    """Return the terms of one x, in which a variable that has no name takes its column's."""

    def named(variable: Variable, column: Column | None) -> Variable:
        if variable.named or column is None or not column.label:
            return variable
        unit = variable.noted_unit or column.noted_unit
        return variable._replace(label=column.label, named=True, noted_unit=unit)

    return terms._replace(xs=[named(terms.x, x)], y=named(terms.y, y))
