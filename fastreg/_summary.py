"""All that some rows leave behind: their moments, and what their variables were."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ._columns import Column, as_columns
from ._core import CrossMoments, LineMoments
from ._cross import as_design, epsilon_of, gather
from ._faults import check_status
from ._fit import line_moments
from ._line_fit import LineFit
from ._options import Options
from ._retime import common_variable, factors, retimed
from ._series import has_named_columns
from ._solve_multiple import solve_multiple
from ._terms import Terms
from ._variables import Variable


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
        old, new = (terms.names + [terms.y.label] * self.is_line for terms in (ours, theirs))
        if ours.named and theirs.named and old != new:
            raise ValueError(f"earlier rows had the columns {old}, but these {new}")
        variables = [[*terms.xs, terms.y] for terms in (ours, theirs)]
        *xs, y = common = list(map(common_variable, *variables))
        a, b = (
            retimed(s.moments, factors(v, common))
            for s, v in zip((self, other), variables, strict=True)
        )
        terms = ours._replace(xs=xs, y=y, weighted=ours.weighted or theirs.weighted)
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
        moments, terms = (
            kinds[state["kind"]].from_state(state["moments"]),
            Terms.from_state(state["terms"]),
        )
        widths = {len(terms.xs), getattr(moments, "size", 2) - 1, len(state["epsilons"]) or 1}
        if len(widths) > 1:
            raise ValueError("its parts have different numbers of columns")
        return cls(moments, terms, [float(epsilon) for epsilon in state["epsilons"]])


def placed(columns: Sequence[Column], first_row: int) -> list[Column]:
    return [column._replace(first_row=first_row) for column in columns] if first_row else [*columns]


def summarise_line(inputs: Sequence[Any], options: Options, first_row: int = 0) -> Summary:
    x, y, *weights = columns = placed(as_columns(*inputs), first_row)
    library, named = y.library or x.library, bool(x.label and y.label)
    terms = Terms(
        [Variable.of(x)], Variable.of(y), options.per, bool(weights), None, named, library
    )
    return Summary(line_moments(columns, options), terms)


def summarise_model(inputs: Sequence[Any], options: Options, first_row: int = 0) -> Summary:
    design = as_design(*inputs)
    design = design._replace(xs=placed(design.xs, first_row))
    xs, y, weighted = [*map(Variable.of, design.xs)], Variable.of(design.y), bool(design.weights)
    library = design.xs[0].library or design.y.library
    terms = Terms(xs, y, options.per, weighted, None, has_named_columns(inputs[0]), library)
    return Summary(gather(design, options), terms, [*map(epsilon_of, design.xs)])
