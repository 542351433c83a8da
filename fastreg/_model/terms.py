"""The description of a fit: its variables, their units, and how its columns are made from them."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .._base.time_units import plural
from .factors import Factor, expand_factors
from .remembered import NOTHING, Remembered
from .transforms import Curve
from .variables import UNRECORDED, Ticks, Variable, common_unit, common_variable

if TYPE_CHECKING:
    from .formula.formula import Formula

# The fields that are saved as they are.
_SAVED = (
    *("kind", "per", "weighted", "library", "weight_unit"),
    *("degree", "epsilons", "dimension", "is_vector"),
)
_SAVED_IF_SET = "drops_collinear", "may_lack_levels", "formula_levels", "is_mean", "has_counts"
_DEFAULT_PER = "day"

# The indexes of some levels' columns follow that of the column which the reference level's would
# complete them to. That is -1 for the intercept, and None if the model has no such column.
LevelColumns = tuple[int | None, Sequence[int]]


class _Fields(NamedTuple):
    kind: str  # "line", "multiple" or "polynomial"
    xs: Sequence[Variable]  # one for each column of the model; a polynomial has just one
    y: Variable
    per: str = _DEFAULT_PER  # the unit that any times are counted in
    weighted: bool = False
    library: str | None = None  # the dataframe library that the input came from
    weight_unit: str | None = None
    degree: int = 0  # of a polynomial
    epsilons: Sequence[float] = ()  # in a multiple regression, each predictor's relative rounding
    dimension: str | None = None  # the dimension of a DataArray along which the predictors lay
    is_vector: bool = False  # a multiple regression's X was one 1-D array, and not a table
    curve: Curve | None = None  # the curve that is fitted as a line in transformed variables
    factors: Sequence[Factor] = ()  # the categorical predictors, whose indicators are in `xs`
    formula: "Formula | None" = None  # makes `xs` from a table
    allows_unseen: bool = False  # a level or key that was not fitted counts as missing; never saved
    remembered: Remembered = NOTHING
    is_swapped: bool = False  # this is the line of the caller's x on their y
    has_counts: bool = False  # the rows had frequency weights
    # The remaining fields are those of a multiple regression that may leave out some columns.
    drops_collinear: bool = False  # any column that depends on earlier ones
    may_lack_levels: bool = False  # it is one of many fits, which share their levels
    formula_levels: Sequence[LevelColumns] = ()  # those of a formula's categorical terms
    is_mean: bool = False  # the one predictor only stands in for none, and is never reported


class Terms(_Fields):
    """Everything about a fit that is not one of its solved numbers.

    It is a subclass of the named tuple so that it can cache what is derived from the fields.
    `_replace` starts with an empty cache.
    """

    @property
    def x(self) -> Variable:
        """The first predictor, which is the only one of a line, a curve or a polynomial."""
        return self.xs[0]

    @property
    def variables(self) -> list[Variable]:
        """The predictors, then y."""
        return [*self.xs, self.y]

    @property
    def names(self) -> list[str]:
        """The names of the coefficients, without the intercept."""
        if not self.degree:
            return [] if self.is_mean else [x.label for x in self.xs]
        label = self.x.label
        return [label, *(f"{label}^{k}" for k in range(2, self.degree + 1))]

    @property
    def drops_columns(self) -> bool:
        """Whether the core is to leave out a column that depends on earlier ones."""
        return self.drops_collinear or self.may_lack_levels

    @property
    def level_columns(self) -> list[LevelColumns]:
        """The indexes in `xs` of the columns of each categorical predictor or term."""
        grouped = self.per_predictor(range(len(self.xs)))
        return [*((-1, grouped[own.position]) for own in self.factors), *self.formula_levels]

    @property
    def is_plain_line(self) -> bool:
        """Whether these are the terms of a line through bare numbers, with or without weights."""
        is_line = self.kind == "line" and self.x == PLAIN.x and self.y == PLAIN.y
        return is_line and self.library is self.weight_unit is None and self.remembered == NOTHING

    @cached_property
    def time_unit(self) -> str | None:
        """`per` if some variable holds times, and otherwise None."""
        return self.per if any(variable.clock for variable in self.variables) else None

    @cached_property
    def ticks(self) -> Ticks | None:
        """The clock ticks in one `per` for x and for y, or None if neither holds times."""
        x, y = self.xs[0], self.y
        if x.clock is None and y.clock is None:
            return None
        return x.ticks_per(self.per), y.ticks_per(self.per)

    @property
    def x_ticks(self) -> float:
        """The clock ticks of x in one `per`, or 1 if x holds numbers."""
        return self.ticks[0][0] if self.ticks else 1.0

    @property
    def y_ticks(self) -> float:
        """The clock ticks of y in one `per`, or 1 if y holds numbers."""
        return self.ticks[1][0] if self.ticks else 1.0

    def for_predictor(self, x: Variable | None = None) -> "Terms":
        """Return the terms of a line of y on one variable, by default the first predictor."""
        x = x or self.x
        per = self.per if x.clock or self.y.clock else _DEFAULT_PER
        return Terms("line", [x], self.y, per, self.weighted, self.library, self.weight_unit)

    def with_x_and_y_swapped(self) -> Self:
        """Return the terms of the line of x on y."""
        remembered = self.remembered._replace(positions=None)
        if remembered.function:  # it is a function of the old x
            remembered = remembered._replace(weights=None)
        return self._replace(
            xs=[self.y], y=self.x, remembered=remembered, is_swapped=not self.is_swapped
        )

    def unit_notes(self, rename: Callable[[str], str] = str) -> list[str]:
        """Return a sentence such as "x is in days" for each variable whose unit is known.

        `rename` gives the text to show for a variable's name.
        """
        notes = []
        for variable in (self.x, self.y, *self.xs[1:]):
            unit = variable.unit
            if clock := variable.clock:
                unit = plural(self.per)
                if clock.is_date:
                    unit += " since 1970-01-01"
                if clock.calendar:
                    unit += f" ({clock.calendar} calendar)"
            if unit and unit != UNRECORDED:
                notes.append(f"{rename(variable.label)} is in {unit}")
        return notes if self.kind == "line" else list(dict.fromkeys(notes))

    def slope_unit(self, power: int = 1) -> str | None:
        """Return the unit of y / x^power, as UDUNITS and pint read it, or None if it is unknown."""
        y_unit, x_unit = self.y.shown_unit(self.per), self.x.shown_unit(self.per)
        if not x_unit:
            return None
        if x_unit == "1":
            return None if self.y.clock else y_unit
        if not re.fullmatch(r"\w+", x_unit):
            x_unit = f"({x_unit})"
        if power > 1:
            x_unit += f"^{power}"
        return f"{y_unit or 1}/{x_unit}"

    def coef_units(self) -> list[str | None]:
        """Return the unit of each coefficient but the intercept, or None where it is unknown."""
        if self.degree:
            return [self.slope_unit(power) for power in range(1, self.degree + 1)]
        return [self.for_predictor(x).slope_unit() for x in self.xs[: len(self.names)]]

    def per_predictor(self, items: Sequence[Any]) -> list[Any]:
        """Regroup one item for each of `xs` into one for each predictor that the caller gave.

        The items of a factor's indicators become one list.
        """
        grouped = list(items)
        for factor in self.factors:
            indicators = slice(factor.position, factor.position + len(factor.indicated))
            grouped[indicators] = [grouped[indicators]]
        return grouped

    def without_indicators(self, columns: Sequence[Any]) -> list[Any]:
        """Return one of the columns of `xs` for each predictor that the caller gave."""
        return [own[0] if type(own) is list else own for own in self.per_predictor(columns)]

    def indexes_by_name(self) -> dict[str, list[int]]:
        """Map each coefficient, factor and formula term to its coefficients' indexes, from 1."""
        coefficients = {name: k for k, name in enumerate(self.names, 1)}
        grouped = self.per_predictor(range(1, len(coefficients) + 1))
        indexes = {factor.label: grouped[factor.position] for factor in self.factors}
        if self.formula:
            for term, names in self.formula.terms.items():
                indexes[term] = [coefficients[name] for name in names]
        return indexes | {name: [k] for name, k in coefficients.items()}

    def as_given(self) -> Self:
        """Return the terms with one variable for each factor, instead of its indicators."""
        if not self.factors:
            return self
        xs = self.per_predictor(self.xs)
        for factor in self.factors:
            xs[factor.position] = Variable(factor.label, named=factor.named)
        return self._replace(xs=xs, factors=())

    def with_factors(self, factors: Sequence[Factor]) -> tuple[Self, list[int]]:
        """Return the terms with other levels, and each variable's old index, or -1 if it is new."""
        old_levels = {factor.position: factor.indicated for factor in self.factors}

        def old_indexes(factor: Factor, indexes: list[int]) -> list[int]:
            known = dict(zip(old_levels[factor.position], indexes, strict=True))
            return [known.get(level, -1) for level in factor.indicated]

        sources = expand_factors(self.per_predictor(range(len(self.xs))), factors, old_indexes)
        xs = expand_factors(self.as_given().xs, factors, lambda factor, _: factor.variables())
        epsilons = [self.epsilons[k] if k >= 0 else 0.0 for k in sources]
        return self._replace(xs=xs, epsilons=epsilons, factors=factors), [*sources, len(self.xs)]

    def merged(self, later: "Terms") -> Self:
        """Return the terms of these rows and later ones together, or raise if they conflict."""
        pairs = list(zip(self.variables, later.variables, strict=True))
        if any(a.named and b.named and a.label != b.label for a, b in pairs):
            old, new = ([v.label for v in terms.variables if v.named] for terms in (self, later))
            raise ValueError(f"earlier rows had the columns {old}, but these {new}")
        weight_unit = common_unit("weights", self.weight_unit, later.weight_unit)
        *xs, y = (common_variable(*pair) for pair in pairs)
        named = tuple(role for role in self.remembered.named if role in later.remembered.named)
        return self._replace(
            xs=xs,
            y=y,
            weighted=self.weighted or later.weighted,
            weight_unit=weight_unit,
            epsilons=list(map(max, self.epsilons, later.epsilons)),
            curve=self.curve and later.curve and self.curve.merged(later.curve),
            remembered=self.remembered._replace(named=named),
        )

    def state(self) -> dict[str, Any]:
        """Return the saved form that models and accumulators use."""
        state: dict[str, Any] = {"variables": [variable.state() for variable in self.variables]}
        state |= {name: getattr(self, name) for name in _SAVED}
        state["epsilons"] = copy(self.epsilons)  # The caller may edit it, and fits share terms.
        state |= {name: own for name in _SAVED_IF_SET if (own := getattr(self, name))}
        state |= self.remembered.state()
        if self.factors:
            state["factors"] = [factor.state() for factor in self.factors]
        if self.formula:
            state["formula"] = self.formula.state()
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Read what `state` wrote."""
        *xs, y = map(Variable.from_state, state["variables"])
        fields = {name: state[name] for name in _SAVED}
        fields |= {name: state[name] for name in _SAVED_IF_SET if name in state}
        fields["epsilons"] = copy(fields["epsilons"])
        fields["remembered"] = Remembered.from_state(state)
        if "formula" in state:
            from .formula.formula import Formula

            fields["formula"] = Formula.from_state(state["formula"])
        factors = [*map(Factor.from_state, state.get("factors", ()))]
        return cls(xs=xs, y=y, factors=factors, **fields)

    def line_state(self) -> dict[str, Any]:
        """Return the shorter saved form that lines and curves use."""
        return {
            "variables": [self.x.state(), self.y.state()],
            "per": self.time_unit,
            "weighted": self.weighted,
            "library": self.library,
            "weight_unit": self.weight_unit,
            "is_swapped": self.is_swapped,
            **({"has_counts": True} if self.has_counts else {}),
            **self.remembered.state(),
        }

    @classmethod
    def from_line_state(cls, state: dict[str, Any]) -> Self:
        """Read what `line_state` wrote."""
        x, y = map(Variable.from_state, state["variables"])
        return cls(
            "line",
            [x],
            y,
            state["per"] or _DEFAULT_PER,
            state["weighted"],
            state["library"],
            state["weight_unit"],
            remembered=Remembered.from_state(state),
            is_swapped=state.get("is_swapped", False),
            has_counts=state.get("has_counts", False),
        )


PLAIN = Terms("line", (Variable("x"),), Variable("y"))  # of a line through bare arrays of numbers
