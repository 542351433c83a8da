"""What a model's columns are, and how to form them from new values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.models import as_predictors
from .containers import has_named_columns, is_xarray, library_of
from .door import unwrap
from .names import columns_named
from .variables import Context, Variable


class Basis(NamedTuple):
    """Newton's polynomials in x × 2^-x_exponent: each is the last times (x − node) × scale."""

    factors: Sequence[Sequence[float]]  # a node's two halves, and the scale
    x_exponent: int

    @property
    def degree(self) -> int:
        return len(self.factors)

    def at(self, hi: Any, lo: Any) -> Any:
        hi = np.ldexp(hi, -self.x_exponent)
        factors = [((hi - node) + (lo - node_lo)) * scale for node, node_lo, scale in self.factors]
        return np.cumprod(factors, axis=0)


class Terms(NamedTuple):
    xs: Sequence[Variable]
    y: Variable
    per: str
    weighted: bool
    basis: Basis | None = None
    library: str | None = None
    weight_unit: str | None = None
    dimension: str | None = None  # of a DataArray, along which the predictors lay

    @classmethod
    def of_line(cls, context: Context, per: str, basis: Basis | None = None) -> "Terms":
        rest = context.weighted, basis, context.library, context.weight_unit
        return cls([context.x], context.y, per, *rest)

    @property
    def names(self) -> list[str]:
        if self.basis is None:
            return [x.label for x in self.xs]
        label = self.xs[0].label
        return [label, *(f"{label}^{k}" for k in range(2, self.basis.degree + 1))]

    @property
    def y_ticks(self) -> float:
        return self.y.ticks_per(self.per)[0]

    def context(self, x: Variable) -> Context:
        return Context.of(x, self.y, self.per, self.weighted, self.library, self.weight_unit)

    def unit_notes(self) -> list[str]:
        return list(dict.fromkeys(note for x in self.xs for note in self.context(x).unit_notes()))

    def split(self, data: Any) -> dict[str, Any]:
        """New values: those of each predictor, under the name that messages give them."""
        named = all(x.named for x in self.xs)
        if is_xarray(data) and (len(self.xs) > 1 or self.dimension in [*map(str, data.dims)]):
            data = self._along_dimension(data)
            if not (named and isinstance(data, dict)):
                return self._by_position(list(data.values() if isinstance(data, dict) else data))
        elif library_of(data) == "pandas" and np.ndim(data) == 1 and len(self.xs) > 1 and named:
            data = dict(data.items())  # one row of a frame
        if has_named_columns(data):
            return self._by_name(data) if named else self._by_position(as_predictors(data))
        if len(self.xs) == 1:
            return {"x": data if is_xarray(data) else unwrap(data, "x").squeezed()}
        matrix = unwrap(data, "X")
        if matrix.values.ndim >= 2:
            columns = as_predictors(matrix)
            is_named = named and matrix.column_labels is not None
            return (
                self._by_name({c.label: c for c in columns})
                if is_named
                else self._by_position(columns)
            )
        row = as_predictors(matrix.viewed(lambda a: a.reshape(1, -1)).unlabelled())
        return self._by_position([column.viewed(lambda a: a.reshape(())) for column in row])

    def _along_dimension(self, array: Any) -> Any:
        """Its slices across the predictors; in a dictionary if they have labels."""
        if not array.ndim:
            return [array]
        names = set(self.names)
        dims = [dim for dim in array.dims if str(dim) == self.dimension]
        dims += [d for d in array.dims if d in array.indexes and str(array.indexes[d][0]) in names]
        dim = [*dims, array.dims[-1]][0]
        parts = [array.isel({dim: j}, drop=True).rename(None) for j in range(array.sizes[dim])]
        return dict(zip(array.indexes[dim], parts, strict=True)) if dim in array.indexes else parts

    def _by_position(self, columns: Sequence[Any]) -> dict[str, Any]:
        if len(columns) != len(self.xs):
            raise ValueError(f"X has {len(columns)} columns, but the model has {len(self.xs)}")
        return {f"X[:, {j}]": column for j, column in enumerate(columns)}

    def _by_name(self, data: Any) -> dict[str, Any]:
        found = columns_named(data, [x.label for x in self.xs], "X")
        return {f"X[{name!r}]": part for name, part in found.items()}

    def state(self) -> dict[str, Any]:
        variables = [variable.state() for variable in (*self.xs, self.y)]
        basis = self.basis and self.basis._asdict()
        return {
            "variables": variables,
            "per": self.per,
            "weighted": self.weighted,
            "basis": basis,
            "library": self.library,
            "weight_unit": self.weight_unit,
            "dimension": self.dimension,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Terms":
        *xs, y = map(Variable.from_state, state["variables"])
        basis = state["basis"] and Basis(**state["basis"])
        rest = (state[name] for name in ("library", "weight_unit", "dimension"))
        return cls(xs, y, state["per"], state["weighted"], basis, *rest)
