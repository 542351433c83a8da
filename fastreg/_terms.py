"""What a model's columns are, and how to form them from new values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._columns import Column, as_column, unwrap
from ._cross import as_predictors
from ._series import column_names, library_of
from ._variables import Context, Variable


class Basis(NamedTuple):
    """Polynomials in a centred, scaled x; `fr_basis` in the core defines them."""

    degree: int
    has_constant: bool
    is_chebyshev: bool
    centre: float
    centre_lo: float
    scale: float
    x_scale: float
    x_exponent: int

    def for_core(self) -> tuple[dict[str, Any], int]:
        return self._asdict(), self.x_exponent

    def polynomials(self, first: Any, times_t: Any) -> list[Any]:
        """The model's columns, in whatever form P0 (`first`) and multiplying by t are given."""
        terms = [first, times_t(first)]
        while len(terms) < self.degree + self.has_constant:
            step = times_t(terms[-1])
            terms.append(2 * step - terms[-2] if self.is_chebyshev else step)
        return terms[self.has_constant :][: self.degree]

    def at(self, hi: Any, lo: Any) -> list[Any]:
        hi = np.ldexp(hi, -self.x_exponent)
        t = ((hi - self.centre) + (lo - self.centre_lo)) * self.scale
        return self.polynomials(1.0 if self.has_constant else hi * self.x_scale, lambda p: p * t)


class Terms(NamedTuple):
    xs: Sequence[Variable]
    y: Variable
    per: str
    weighted: bool
    basis: Basis | None = None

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
        return Context.of(x, self.y, self.per, self.weighted)

    def time_notes(self) -> list[str]:
        return list(dict.fromkeys(note for x in self.xs for note in self.context(x).time_notes()))

    def read(self, data: Any) -> list[Column]:
        """New values: a column for each of `xs`, all of one shape."""
        if library_of(data) == "pandas" and data.ndim == 1 and len(self.xs) > 1:
            data = dict(data.items()) if self._has_names() else data  # one row of a frame
        is_named = isinstance(data, dict) or hasattr(data, "columns")
        if len(self.xs) == 1 and not is_named:
            column = as_column(data, "x")
            is_matrix = column.values.ndim == 2 and column.values.shape[1] == 1
            return [column.viewed(lambda a: a[:, 0]) if is_matrix else column]
        if is_named and self._has_names():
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

    def _has_names(self) -> bool:
        return any(x.label != f"x{j}" and x.label != "x" for j, x in enumerate(self.xs))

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
        return {"variables": variables, "per": self.per, "weighted": self.weighted, "basis": basis}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Terms":
        *xs, y = map(Variable.from_state, state["variables"])
        basis = state["basis"] and Basis(**state["basis"])
        return cls(xs, y, state["per"], state["weighted"], basis)
