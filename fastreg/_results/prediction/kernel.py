"""Describes solved lines and models to the core, which evaluates them all with one kernel.

The core takes tables of numbers with a row for each fit, in the scaled units that it solved them
in. `src/simd/kernels.h` says what each table holds.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core import PredictJob
from ..._data.column import Column, array_column
from ..._engine.elementwise import at_each_element
from ..._engine.solutions.error_array import ErrorArray, noise_floor, warn_of_negative
from ..._engine.solutions.fit_array import Array, PerFit, View
from ..._engine.solutions.model_array import ModelArray
from ..._model.variables import Floats, Variable, scalar_or_array
from ..tuples import Interval


class Predictor(NamedTuple):
    """Some fits, and the one that each new point belongs to."""

    tables: dict[str, PerFit]  # each has a row for each fit or one for all, or is a number
    indexes: Array | None  # each point's row, broadcastable; None if there is only one fit
    workers: int | None
    meat_indexes: Array | None = None

    def with_tables(self, **tables: PerFit) -> "Predictor":
        return self._replace(tables=self.tables | tables)

    def with_errors(self, errors: ErrorArray | None, view: View) -> "Predictor":
        """Return the fits with any robust errors, which `view` aligns with the points."""
        if not (errors and errors.is_robust):
            return self
        meat = errors.table.meat
        tables = {
            "meat": meat.reshape(len(meat), meat.shape[1] ** 2),
            "meat_noise": noise_floor(meat),
        }
        rows = errors.row_index
        return self.with_tables(**tables)._replace(meat_indexes=view(rows) if rows.ndim else rows)

    def predict(self, xs: Sequence[Column], y: Variable) -> Any:
        """Return the fitted values, as numbers or as times."""
        if y.clock:
            return y.value(*self.halves(xs))
        return scalar_or_array(self._run(xs, 1)[0])

    def halves(self, xs: Sequence[Column]) -> list[Floats]:
        """Return the high and the low halves of the fitted values, in ticks of y."""
        return self._run(xs, 2)

    def residuals(
        self, xs: Sequence[Column], y: Column, y_ticks: float, with_leverages: bool = False
    ) -> list[Floats]:
        """Return the residuals in y's reported unit, and perhaps the leverages at weight 1."""
        outputs = self._run(xs, 1 + with_leverages, y)
        if y_ticks != 1:
            outputs[0] /= y_ticks
        return outputs

    def band(
        self, xs: Sequence[Column], y: Variable, multiplier: PerFit, noise: PerFit
    ) -> Interval:
        """Return the fitted values ± `multiplier` standard errors.

        `noise` is the standard deviation of each point's own noise, in ticks of y, or None.
        """
        if y.clock:
            hi, lo, margin = self.margins(xs, multiplier, noise)
            return Interval(y.value(hi, lo - margin), y.value(hi, lo + margin))
        return Interval._make(map(scalar_or_array, self._run(xs, 2, None, multiplier, noise)))

    def margins(self, xs: Sequence[Column], multiplier: PerFit, noise: PerFit) -> list[Floats]:
        """Return the fitted values' two halves and the half-widths of `band`, in ticks of y."""
        return self._run(xs, 3, None, multiplier, noise)

    def _run(
        self,
        xs: Sequence[Column],
        outputs: int,
        y: Column | None = None,
        multiplier: PerFit = None,
        noise: PerFit = None,
    ) -> list[Floats]:
        numbers = self.indexes, self.meat_indexes, multiplier, noise
        others = [None if own is None else array_column("", np.asarray(own)) for own in numbers]
        columns = [*xs, y, *others]
        found, job = at_each_element(PredictJob, columns, outputs, self.workers, self.tables)
        if job and job.has_negative_variance:
            warn_of_negative("the fitted value")
        return found


def times_power_of_two(values: PerFit, exponent: PerFit) -> PerFit:
    """Return values × 2^exponent. It takes no time if the exponent is the number 0."""
    is_zero = not isinstance(exponent, np.ndarray) and exponent == 0
    return values if is_zero else np.ldexp(values, np.intc(exponent))


def exponent_of(models: ModelArray, name: str) -> PerFit:
    """Return an exponent of each model, or the number 0 if they are all 0."""
    exponents = models.numbers.get(name)
    return exponents if exponents is not None and np.count_nonzero(exponents) else 0


def predictor_of(models: ModelArray, indexes: Array | None) -> Predictor:
    """Describe models whose rows of states are at these indexes."""
    names = ["pivot", "pivot_lo", "slopes_lo", "nodes", "sse", "weight", "n"]
    if models.has_intercept:
        names += ["y_mean", "y_mean_lo"]
    tables = {name: models.numbers[name] for name in names if name in models.numbers}
    tables["slopes"] = models.by_row("slopes")
    of_x = "x_exponent" if models.form.degree else "exponents"
    for table, name in ("exponents", of_x), ("y_exponent", "y_exponent"):
        if isinstance(exponents := exponent_of(models, name), np.ndarray):
            tables[table] = exponents
    return Predictor(tables, indexes, models.workers)
