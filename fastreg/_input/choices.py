"""Two of a fit's choices: what is fitted, and over which rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .design import Design, Read, epsilon_of
from .dimensions import Dimensions
from .door import as_column
from .terms import Terms
from .transforms import Transforms
from .variables import Context, Variable


class Model(NamedTuple):
    kind: str  # as in Terms
    degree: int = 0
    curve: str | Transforms | None = None  # that straightens into the line

    @property
    def is_multiple(self) -> bool:
        return self.kind == "multiple"

    def design(self, inputs: Sequence[Any], read: Read = as_column) -> Design:
        x, y, weights = inputs[:3]
        return (Design.of_multiple if self.is_multiple else Design.of_line)(x, y, weights, read)

    def terms(self, design: Design, per: str) -> Terms:
        (x, *_), y, weights = design
        if self.is_multiple:
            xs = [Variable.of(column, f"x{j}") for j, column in enumerate(design.xs)]
            library, epsilons = x.library or y.library, [*map(epsilon_of, design.xs)]
        else:
            xs, library, epsilons = [Variable.of(x)], y.library or x.library, []
        rest = bool(weights), library, weights.unit if weights else None, self.degree, epsilons
        return Terms(self.kind, xs, Variable.of(y), per, *rest, x.across, x.name == "X")


LINE, MULTIPLE = Model("line"), Model("multiple")


class Window(NamedTuple):
    length: int  # 0 to expand
    fewest_rows: int


class WhichRows(NamedTuple):
    """Group keys are not here: they have a value for each row, so they are the fourth input."""

    axis: Any = None
    window: Window | None = None
    dims: Dimensions | None = None  # of xarray input, once it has been laid out


ALL_ROWS = WhichRows()


def inputs_of(x: Any, y: Any, weights: Any, by: Any) -> Sequence[Any]:
    return (x, y, weights) if by is None else (x, y, weights, by)


def line_context(design: Design, per: str) -> Context:
    """As `LINE.terms(design, per).context()`, but sooner."""
    (x,), y, weights = design
    rest = bool(weights), y.library or x.library, weights.unit if weights else None
    return Context.of(Variable.of(x), Variable.of(y), per, *rest)
