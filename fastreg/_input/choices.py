"""Two of a fit's choices: what is fitted, and over which rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .dimensions import Dimensions
from .door import as_column
from .observations import Observations, Read, epsilon_of
from .terms import Terms
from .transforms import Transforms
from .variables import Context, Variable

if TYPE_CHECKING:
    from .spans import Window


class Model(NamedTuple):
    kind: str  # as in Terms
    degree: int = 0
    curve: str | Transforms | None = None  # that straightens into the line

    @property
    def is_multiple(self) -> bool:
        return self.kind == "multiple"

    def observed(self, inputs: Sequence[Any], read: Read = as_column) -> Observations:
        x, y, weights = inputs[:3]
        return (Observations.of_multiple if self.is_multiple else Observations.of_line)(
            x, y, weights, read
        )

    def terms(self, observed: Observations, per: str) -> Terms:
        (x, *_), y, weights = observed
        if self.is_multiple:
            xs = [Variable.of(column, f"x{j}") for j, column in enumerate(observed.xs)]
            library, epsilons = x.library or y.library, [*map(epsilon_of, observed.xs)]
        else:
            xs, library, epsilons = [Variable.of(x)], y.library or x.library, []
        rest = bool(weights), library, weights.unit if weights else None, self.degree, epsilons
        return Terms(self.kind, xs, Variable.of(y), per, *rest, x.across, x.name == "X")


LINE, MULTIPLE = Model("line"), Model("multiple")


class WhichRows(NamedTuple):
    """Group keys are not here: they have a value for each row, so they are the fourth input."""

    axis: Any = None
    window: "Window | None" = None
    dims: Dimensions | None = None  # of xarray input, once it has been laid out


ALL_ROWS = WhichRows()


def which_rows(axis: Any, window: Any, halflife: Any, on: Any, min_periods: Any) -> WhichRows:
    if window is halflife is on is min_periods is None:
        return WhichRows(axis)
    from .spans import as_window  # on first use, which keeps `import fastreg` quick

    return WhichRows(axis, as_window(window, halflife, on, min_periods))


def inputs_of(x: Any, y: Any, weights: Any, by: Any) -> Sequence[Any]:
    return (x, y, weights) if by is None else (x, y, weights, by)


def line_context(observed: Observations, per: str) -> Context:
    """As `LINE.terms(observed, per).context()`, but sooner."""
    (x,), y, weights = observed
    rest = bool(weights), y.library or x.library, weights.unit if weights else None
    return Context.of(Variable.of(x), Variable.of(y), per, *rest)
