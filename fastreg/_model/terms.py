"""What a model's variables are, and how to find them among new values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.containers import has_named_columns, is_xarray, library_of
from .._data.convert import unwrap
from .._data.tables import columns_named
from .dimensions import slices_along
from .factors import Factor, spread
from .observations import as_predictors, split_last
from .remembered import NOTHING, Remembered
from .transforms import Curve
from .variables import Context, Variable, common_unit, common_variable

_SAVED = (
    *("kind", "per", "weighted", "library", "weight_unit"),
    *("degree", "epsilons", "dimension", "is_vector"),
)


class Terms(NamedTuple):
    kind: str  # "line", "multiple" or "polynomial"
    xs: Sequence[Variable]
    y: Variable
    per: str
    weighted: bool
    library: str | None = None
    weight_unit: str | None = None
    degree: int = 0  # of a polynomial
    epsilons: Sequence[float] = ()  # in a multiple regression, each predictor's rounding
    dimension: str | None = None  # of a DataArray, along which the predictors lay
    is_vector: bool = False  # a multiple regression's X was one 1-D array, and not a table
    curve: Curve | None = None  # that the variables of this line straighten
    factors: Sequence[Factor] = ()  # the predictors that some of `xs` are the indicators of
    formula: Any = None  # the Formula that makes `xs` from a table
    passes_unseen: bool = False  # takes a label that was not fitted for a gap; never saved
    remembered: Remembered = NOTHING

    def per_predictor(self, items: Sequence[Any]) -> list[Any]:
        """From an item for each of `xs`, one for each predictor as given: a factor's is a list."""
        given = list(items)
        for factor in self.factors:
            own = slice(factor.place, factor.place + len(factor.indicated))
            given[own] = [given[own]]
        return given

    def places_by_name(self) -> dict[str, list[int]]:
        """Of the coefficients, from 1; and of all those of each factor or term of a formula."""
        own = {name: k for k, name in enumerate(self.names, 1)}
        given = self.per_predictor(range(1, len(own) + 1))
        places = {factor.label: given[factor.place] for factor in self.factors}
        for term, names in self.formula.terms.items() if self.formula else ():
            places[term] = [own[name] for name in names]
        return places | {name: [k] for name, k in own.items()}

    def as_given(self) -> "Terms":
        """With a variable for each factor, and none for its indicators."""
        xs = self.per_predictor(self.xs)
        for factor in self.factors:
            xs[factor.place] = Variable(factor.label, named=factor.named)
        return self._replace(xs=xs, factors=())

    def with_factors(self, factors: Sequence[Factor]) -> tuple["Terms", list[int]]:
        """With other levels; and where each new variable was among the old ones, or -1."""
        old = {factor.place: factor.indicated for factor in self.factors}

        def places(factor: Factor, own: list[int]) -> list[int]:
            known = dict(zip(old[factor.place], own, strict=True))
            return [known.get(level, -1) for level in factor.indicated]

        sources = spread(self.per_predictor(range(len(self.xs))), factors, places)
        xs = spread(self.as_given().xs, factors, lambda factor, _: factor.variables())
        epsilons = [self.epsilons[k] if k >= 0 else 0.0 for k in sources]
        return self._replace(xs=xs, epsilons=epsilons, factors=factors), [*sources, len(self.xs)]

    @property
    def names(self) -> list[str]:
        if not self.degree:
            return [x.label for x in self.xs]
        label = self.xs[0].label
        return [label, *(f"{label}^{k}" for k in range(2, self.degree + 1))]

    @property
    def variables(self) -> list[Variable]:
        return [*self.xs, self.y]

    def merged(self, later: "Terms") -> "Terms":
        """Of earlier rows and later ones."""
        pairs = list(zip(self.variables, later.variables, strict=True))
        if any(a.named and b.named and a.label != b.label for a, b in pairs):
            old, new = ([v.label for v in terms.variables if v.named] for terms in (self, later))
            raise ValueError(f"earlier rows had the columns {old}, but these {new}")
        weight_unit = common_unit("weights", self.weight_unit, later.weight_unit)
        *xs, y = (common_variable(*pair) for pair in pairs)
        return self._replace(
            xs=xs,
            y=y,
            weighted=self.weighted or later.weighted,
            weight_unit=weight_unit,
            epsilons=list(map(max, self.epsilons, later.epsilons)),
            curve=self.curve and later.curve and self.curve.merged(later.curve),
            remembered=self.remembered._replace(
                named=tuple(r for r in self.remembered.named if r in later.remembered.named)
            ),
        )

    @property
    def y_ticks(self) -> float:
        return self.y.ticks_per(self.per)[0]

    def context(self, x: Variable | None = None) -> Context:
        rest = self.per, self.weighted, self.library, self.weight_unit, self.remembered
        return Context.of(x or self.xs[0], self.y, *rest)

    def unit_notes(self) -> list[str]:
        return list(dict.fromkeys(note for x in self.xs for note in self.context(x).unit_notes()))

    def split(self, data: Any, is_for_many: bool = False) -> dict[str, Any]:
        """New values: those of each predictor, under the name that messages give them."""
        if self.formula:
            return self._by_name(self.formula.predictors(data, self.xs))
        if self.factors:
            given = list(self.as_given().split(data, is_for_many).items())
            for factor in self.factors:
                name, values = given[factor.place]
                given[factor.place] = (
                    name,
                    factor.codes_of(values, name, np.nan if self.passes_unseen else -1),
                )
            return dict(given)
        named = all(x.named for x in self.xs)
        if is_xarray(data) and (len(self.xs) > 1 or self.dimension in [*map(str, data.dims)]):
            data = self._along_dimension(data)
            if not (named and isinstance(data, dict)):
                return self._by_position(list(data.values() if isinstance(data, dict) else data))
        elif library_of(data) == "pandas" and np.ndim(data) == 1 and len(self.xs) > 1 and named:
            data = dict(data.items())  # one row of a frame
        if has_named_columns(data):
            return self._by_name(data) if named else self._by_position(as_predictors(data, unwrap))
        if len(self.xs) == 1:
            if is_xarray(data):
                return {"x": data}
            column = unwrap(data, "x")
            is_matrix = is_for_many and column.values.ndim > 2 and column.values.shape[-1] == 1
            return {"x": split_last(column)[0] if is_matrix else column.squeezed()}
        matrix = unwrap(data, "X")
        if is_for_many and matrix.values.ndim > 2:
            return self._by_position(split_last(matrix))
        if matrix.values.ndim >= 2:
            columns = as_predictors(matrix, unwrap)
            is_named = named and matrix.column_labels is not None
            return (
                self._by_name({c.label: c for c in columns})
                if is_named
                else self._by_position(columns)
            )
        row = as_predictors(matrix.viewed(lambda a: a.reshape(1, -1)).unlabelled(), unwrap)
        return self._by_position([column.viewed(lambda a: a.reshape(())) for column in row])

    def _along_dimension(self, array: Any) -> Any:
        """Its slices across the predictors; in a dictionary if they have labels."""
        if not array.ndim:
            return [array]
        names = set(self.names)
        dims = [dim for dim in array.dims if str(dim) == self.dimension]
        dims += [d for d in array.dims if names & {*map(str, array.indexes.get(d, ())[:1])}]
        dim = [*dims, array.dims[-1]][0]
        parts = slices_along(array, dim)
        return dict(zip(array.indexes[dim], parts, strict=True)) if dim in array.indexes else parts

    def _by_position(self, columns: Sequence[Any]) -> dict[str, Any]:
        if len(columns) != len(self.xs):
            raise ValueError(f"X has {len(columns)} columns, but the model has {len(self.xs)}")
        return {f"X[:, {j}]": column for j, column in enumerate(columns)}

    def _by_name(self, data: Any) -> dict[str, Any]:
        found = columns_named(data, [x.label for x in self.xs], "X")
        return {f"X[{name!r}]": part for name, part in found.items()}

    def state(self) -> dict[str, Any]:
        variables = [variable.state() for variable in self.variables]
        state = {"variables": variables} | {name: getattr(self, name) for name in _SAVED}
        state |= self.remembered.state()
        if self.factors:
            state["factors"] = [factor._asdict() for factor in self.factors]
        return state | {"formula": self.formula.state()} if self.formula else state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Terms":
        *xs, y = map(Variable.from_state, state["variables"])
        terms = cls(xs=xs, y=y, **{name: state[name] for name in _SAVED})
        terms = terms._replace(remembered=Remembered.from_state(state))
        if "formula" in state:
            from .formula.formula import Formula

            terms = terms._replace(formula=Formula.from_state(state["formula"]))
        return terms._replace(factors=[Factor(**factor) for factor in state.get("factors", ())])
