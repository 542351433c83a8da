"""What a model's columns are, and how to form them from new values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._columns import Column, as_column, unwrap
from ._cross import as_predictors
from ._series import column_names, has_named_columns, library_of
from ._variables import Context, Variable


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
    named: bool = False  # the predictors came with names, which new values are matched by
    library: str | None = None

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
        return Context.of(x, self.y, self.per, self.weighted, self.library)

    def time_notes(self) -> list[str]:
        return list(dict.fromkeys(note for x in self.xs for note in self.context(x).time_notes()))

    def read(self, data: Any) -> list[Column]:
        """New values: a column for each of `xs`, all of one shape."""
        if library_of(data) == "pandas" and np.ndim(data) == 1 and len(self.xs) > 1:
            data = dict(data.items()) if self.named else data  # one row of a frame
        is_named = has_named_columns(data)
        if len(self.xs) == 1 and not is_named:
            column = as_column(data, "x")
            is_matrix = column.values.ndim == 2 and column.values.shape[1] == 1
            return [column.viewed(lambda a: a[:, 0]) if is_matrix else column]
        if is_named and self.named:
            return self._by_name(data)
        matrix = data if is_named else unwrap(data, "X")
        if not is_named and matrix.values.ndim < 2:
            row = as_predictors(matrix.viewed(lambda a: a.reshape(1, -1))._replace(row_labels=None))
            columns = [column.viewed(lambda a: a.reshape(())) for column in row]
        else:
            columns = as_predictors(matrix)
        if len(columns) != len(self.xs):
            raise ValueError(f"X has {len(columns)} columns, but the model has {len(self.xs)}")
        return columns

    def _by_name(self, data: Any) -> list[Column]:
        given = {str(name): name for name in column_names(data)}
        if missing := [x.label for x in self.xs if x.label not in given]:
            raise ValueError(
                f"X has no column {missing[0]!r}; it has {', '.join(map(repr, given))}"
            )
        columns = [as_column(data[given[x.label]], f"X[{x.label!r}]") for x in self.xs]
        shape = np.broadcast_shapes(*(column.values.shape for column in columns))
        return [column.viewed(lambda a: np.broadcast_to(a, shape)) for column in columns]

    def state(self) -> dict[str, Any]:
        variables = [variable.state() for variable in (*self.xs, self.y)]
        basis = self.basis and self.basis._asdict()
        return {
            "variables": variables,
            "per": self.per,
            "weighted": self.weighted,
            "basis": basis,
            "named": self.named,
            "library": self.library,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Terms":
        *xs, y = map(Variable.from_state, state["variables"])
        basis = state["basis"] and Basis(**state["basis"])
        return cls(xs, y, state["per"], state["weighted"], basis, state["named"], state["library"])
