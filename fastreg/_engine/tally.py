"""All that some rows leave behind: their moments, and what their variables were."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base.options import Options
from .._core import CrossMoments, LineMoments
from .._fits.line import line_moments
from .._input.column import Column
from .._input.containers import is_xarray
from .._input.door import as_columns, unwrap
from .._input.terms import Terms
from .._input.variables import Context, Variable
from .._results.line_fit import LineFit
from .._results.plausible import check_moments
from .faults import check_status
from .model_array import check_enough_rows
from .models import as_design, epsilon_of, gather
from .retime import common_unit, common_variable, factors, retimed
from .solve_multiple import solve_multiple


class Summary(NamedTuple):
    moments: Any  # LineMoments or CrossMoments
    terms: Terms
    epsilons: Sequence[float] = ()

    @property
    def is_line(self) -> bool:
        return isinstance(self.moments, LineMoments)

    @property
    def is_blank(self) -> bool:
        return not (self.moments.n or self.moments.saw)

    def _describe(self) -> str:
        count = len(self.terms.xs)
        return "a line" if self.is_line else f"a model of {count} column{'s' * (count > 1)}"

    def merged(self, other: "Summary") -> "Summary":
        """Rows that were all left out say nothing of their variables, which may be untyped."""
        if self._describe() != other._describe():
            if self.is_blank or other.is_blank:
                return other if self.is_blank and not other.is_blank else self
            raise ValueError(
                f"earlier rows were for {self._describe()}, but these for {other._describe()}"
            )
        if not (self.moments.n and other.moments.n):
            typed = other if other.moments.n else self
            return typed._replace(moments=self.moments.merged(other.moments))
        ours, theirs = self.terms, other.terms
        variables = [[*terms.xs, terms.y] for terms in (ours, theirs)]
        if any(a.named and b.named and a.label != b.label for a, b in zip(*variables, strict=True)):
            old, new = ([v.label for v in own if v.named] for own in variables)
            raise ValueError(f"earlier rows had the columns {old}, but these {new}")
        weight_unit = common_unit("weights", ours.weight_unit, theirs.weight_unit)
        *xs, y = common = list(map(common_variable, *variables))
        a, b = (
            retimed(s.moments, factors(v, common))
            for s, v in zip((self, other), variables, strict=True)
        )
        terms = ours._replace(
            xs=xs, y=y, weighted=ours.weighted or theirs.weighted, weight_unit=weight_unit
        )
        return Summary(a.merged(b), terms, list(map(max, self.epsilons, other.epsilons)))

    def result(self, options: Options) -> Any:
        if not self.is_line:
            return solve_multiple(self.moments, self.terms, self.epsilons, options)
        solution = self.moments.solve(options.intercept, options.omits)
        check_status(solution.status, solution.n, options.intercept)
        return LineFit(solution, self.terms.context(self.terms.xs[0]))

    def state(self) -> dict[str, Any]:
        kind = "line" if self.is_line else "multiple"
        rest = {"terms": self.terms.state(), "epsilons": list(self.epsilons)}
        return {"kind": kind, "moments": self.moments.state(), **rest}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Summary":
        kinds: dict[str, Any] = {"line": LineMoments, "multiple": CrossMoments}
        terms = Terms.from_state(state["terms"])
        moments = kinds[state["kind"]].from_state(state["moments"])
        check_moments(state["moments"], terms.weighted)
        if not all(0 <= epsilon < 1 for epsilon in state["epsilons"]):
            raise ValueError("a column's rounding is out of range")
        widths = {len(terms.xs), getattr(moments, "size", 2) - 1, len(state["epsilons"]) or 1}
        if len(widths) > 1:
            raise ValueError("its parts have different numbers of columns")
        return cls(moments, terms, [float(epsilon) for epsilon in state["epsilons"]])


def placed(columns: Sequence[Column], first_row: int) -> list[Column]:
    return [column._replace(first_row=first_row) for column in columns] if first_row else [*columns]


def summarise_line(inputs: Sequence[Any], options: Options, first_row: int = 0) -> Summary:
    columns = placed(as_columns(*inputs), first_row)
    terms = Terms.of_line(Context.of_columns(columns, options.per), options.per)
    return Summary(line_moments(columns, options), terms)


def summarise_model(
    inputs: Sequence[Any], options: Options, first_row: int = 0, is_whole: bool = False
) -> Summary:
    """`is_whole` says that no more rows will come."""
    matrix = unwrap(inputs[0], "X") if is_xarray(inputs[0]) else inputs[0]
    design = as_design(matrix, *inputs[1:])
    design = design._replace(xs=placed(design.xs, first_row))
    xs = [Variable.of(x, f"x{j}") for j, x in enumerate(design.xs)]
    library, weights = design.xs[0].library or design.y.library, design.weights
    dims = matrix.dims if type(matrix) is Column else None
    terms = Terms(xs, Variable.of(design.y), options.per, bool(weights), None, library)._replace(
        weight_unit=weights.unit if weights else None,
        dimension=str(dims[1]) if dims and dims[1:] else None,
    )
    if is_whole:  # before the products of thousands of columns are given memory
        check_enough_rows(len(design.y.values), terms.names, options.intercept)
    return Summary(gather(design, options), terms, [*map(epsilon_of, design.xs)])
