"""`RecentRows`: the state of an `Accumulator` that has a window, which is that window's rows."""

from typing import NamedTuple

import numpy as np

from .._base.double_double import join_parts, two_product, two_sum
from .._base.options import Options
from .._data.column import Column
from .._data.convert import as_floats
from .._model.inputs import Inputs
from .._model.observations import Observations
from .._model.spec import LINE, MULTIPLE, FitSpec
from .._model.terms import Terms
from .._model.variables import Floats
from .problem import Problem


class RecentRows(NamedTuple):
    """The last rows, of which there are at most `window`. A row that is left out has its place."""

    window: int
    values: Floats  # of shape (2, variables, rows): the high and the low halves, in ticks
    weights: Floats  # of shape (rows,), with 0 for a masked row
    terms: Terms
    is_typed: bool = True  # False while no row has been usable, so that the dtypes say nothing

    def merged(self, later: "RecentRows") -> "RecentRows":
        """Return the last rows of these and later ones together."""
        terms = later.terms if later.is_typed else self.terms
        if self.is_typed and later.is_typed and self.terms != terms:
            if (self.terms.kind, len(self.terms.xs)) != (terms.kind, len(terms.xs)):
                raise ValueError(
                    f"earlier rows had the predictors {self.terms.names}, but these {terms.names}"
                )
            terms = self.terms.merged(terms)
        values = np.concatenate([own._values_for(terms) for own in (self, later)], axis=-1)
        weights, kept = np.r_[self.weights, later.weights], np.s_[..., -self.window :]
        return RecentRows(
            self.window, values[kept], weights[kept], terms, self.is_typed or later.is_typed
        )

    @np.errstate(invalid="ignore")
    def _values_for(self, terms: Terms) -> Floats:
        """Return the values for these terms, whose units of time may be finer."""
        if len(terms.xs) != len(self.terms.xs):  # None of these rows is usable.
            return np.full((2, len(terms.variables), len(self.weights)), np.nan)
        values = self.values
        for j, (old, new) in enumerate(zip(self.terms.variables, terms.variables, strict=True)):
            if old.clock and new.clock and old.clock.tick > new.clock.tick:
                values, factor = values.copy(), float(old.clock.tick // new.clock.tick)
                product, error = two_product(values[0, j], factor)
                values[:, j] = two_sum(product, error + values[1, j] * factor)
        return values

    def problem(self, options: Options) -> Problem:
        """Return the rows, ready for a single fit."""
        *xs, y = (
            Column("", join_parts(hi, lo) if lo.any() else hi)
            for hi, lo in zip(*self.values, strict=True)
        )
        weights = Column("weights", self.weights) if self.terms.weighted else None
        if not (weights or self.weights.all()):
            y = y._replace(mask=self.weights == 0, mask_omits=True)
        spec = FitSpec(LINE if self.terms.kind == "line" else MULTIPLE, Inputs(), options)
        return Problem(spec, Observations(xs, y, weights), self.terms, {})


def recent_rows(problem: Problem, terms: Terms, window: int, is_typed: bool) -> RecentRows:
    """Return a copy of the last rows of a single fit's problem."""
    if terms.factors:
        raise TypeError(
            f"{terms.factors[0].label!r} is categorical, which is not supported with an "
            "Accumulator's window; pass indicator columns"
        )
    observed = problem.observed.map(lambda column: column.sliced(-window, None))
    count = len(observed.y.values)
    values, weights = np.empty((2, len(terms.variables), count)), np.ones(count)
    for j, (variable, column) in enumerate(zip(terms.variables, observed.columns, strict=False)):
        values[0, j], values[1, j] = variable.exact(column)
    values[1][~np.isfinite(values[0])] = 0
    if observed.weights:
        weights[:] = as_floats(observed.weights, "weights")
    for column in observed.columns:
        if column.omitted is not None:
            values[..., column.omitted], weights[column.omitted] = 0, 0
    return RecentRows(window, values, weights, terms, is_typed)
