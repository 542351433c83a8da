"""The derivatives of solved polynomials, at any points."""

import numpy as np

from .._core import PredictJob
from .._data.column import Column, array_column
from .._model.variables import Floats
from .elementwise import at_each_element
from .solutions.fit_array import Array
from .solutions.model_array import ModelArray

_TABLES = {
    "slopes": "slopes",
    "nodes": "nodes",
    "x_exponent": "exponents",
    "y_exponent": "y_exponent",
}


def are_taylor_series(models: ModelArray) -> bool:
    """Return whether each polynomial is stored in powers of the distance from its own row."""
    return bool(models.numbers["nodes"].shape[1] == 1)


def derivatives_of(models: ModelArray, indexes: Array | None, x: Column, order: int) -> Floats:
    """Return a derivative, of at most the degree, with any times counted in `per`.

    `indexes` has the row of each point's model, or is None if there is only one model.
    """
    numbers, (x_ticks, y_ticks) = models.numbers, models.form.ticks
    tables = {table: numbers[name] for name, table in _TABLES.items() if name in numbers}
    rows = None if indexes is None else array_column("", np.asarray(indexes))
    columns = [x, None, rows, None, None, None]
    (found,), _ = at_each_element(PredictJob, columns, 1, models.workers, tables, order, x_ticks)
    if y_ticks != 1:
        found /= y_ticks
    return found
