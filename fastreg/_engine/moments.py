"""Moments, the sufficient statistics of some rows: how to merge, save and solve them.

The core holds the count, the total weight, each variable's mean and range (its margin), and the
centred cross-products of the variables, all in double-double arithmetic.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.errors import Status
from .._base.machine import check_memory
from .._base.options import Options
from .._core import MergeJob, ModelForm, Solution, SolveJob, SolveLinesJob, moments_dtype
from .._model.layout import ONE_FIT, Layout
from .._model.terms import Terms
from .._model.variables import Floats
from .checks import check_model_status, check_status, collinearity_error
from .dropped_columns import with_omissions
from .solutions.line_array import LineArray, LineOutput
from .solutions.model_array import ModelArray, form_of
from .solutions.model_output import ModelOutput

Moments = NDArray[np.uint8]  # of shape (fits, bytes): each row is the core's struct for one fit
Fits = Solution | LineArray | ModelArray  # one solved line, many lines, or any number of models

# The integer fields, under the names that they are saved by. The field "saw" holds the row flags.
_INTEGERS = "n", "saw", "weight_exponent"
_HALVES = "hi", "lo"


def as_moments(struct: bytes) -> Moments:
    """Return the bytes that a job gave for one fit as an array of one row."""
    return np.frombuffer(struct, np.uint8)[None]


def fields_of_moments(moments: Moments, variables: int) -> NDArray[np.void]:
    """Return a structured view, of shape (fits,), of the moments of so many variables."""
    dtype = moments_dtype(variables)  # Those of a polynomial are followed by its basis.
    return moments[:, : dtype.itemsize].view(dtype)[:, 0]


def merge_moments(
    form: ModelForm,
    ours: Moments,
    theirs: Moments,
    pairs: NDArray[np.int64] | None = None,
    workers: int | None = 1,
) -> Moments:
    """Merge two arrays of moments row by row.

    If `pairs`, of shape (fits, 2), is given, each of its rows has an index into each array
    instead. An index of -1 stands for no rows.
    """
    if pairs is None:
        pairs = np.arange(2 * len(ours), dtype=np.int64).reshape(-1, 2) // 2
    check_memory(len(pairs), ours.shape[1])
    merged = np.empty((len(pairs), ours.shape[1]), np.uint8)
    pool.run(MergeJob(form, ours, theirs, pairs, merged), workers)
    return merged


def merge_chunks(form: ModelForm, moments: Moments, fits: int, workers: int | None) -> Moments:
    """Merge the moments of several chunks, of shape (chunks × fits, bytes), in a balanced tree."""
    while len(moments) > fits:
        half = (len(moments) // fits + 1) // 2 * fits
        pairs = np.arange(half, dtype=np.int64)[:, None] + np.array([0, half], np.int64)
        pairs[pairs >= len(moments)] = -1
        moments = merge_moments(form, moments, moments, pairs, workers)
    return moments


def select_variables(moments: Moments, variables: int, sources: Sequence[int]) -> Moments:
    """Return the moments of other variables, each being the old one at its index in `sources`.

    An index of -1 gives a variable that is 0 in every row.
    """
    dtype = moments_dtype(len(sources))
    check_memory(len(moments), dtype.itemsize)
    old, indexes = fields_of_moments(moments, variables), np.asarray(sources)
    new = np.zeros(len(moments), dtype)
    for name in (*_INTEGERS, "weight"):
        new[name] = old[name]
    new["margins"][:, indexes >= 0] = old["margins"][:, indexes[indexes >= 0]]
    # The products are the packed lower triangle of a symmetric matrix.
    pairs = indexes[np.array(np.tril_indices(len(indexes)))]
    row, column = pairs.max(axis=0), pairs.min(axis=0)
    packed = (row * (row + 1) // 2 + column)[column >= 0]
    new["products"][:, column >= 0] = old["products"][:, packed]
    return new.view(np.uint8).reshape(len(moments), new.itemsize)


def moments_state(moments: Moments, variables: int) -> dict[str, Any]:
    """Return one fit's moments as they are saved.

    The products are two lower triangles, of their high and of their low halves.
    """
    fields = fields_of_moments(moments, variables)[0]
    margins = [
        {"base": float(margin["base"]), "exponent": int(margin["exponent"])}
        | {name: _halves(margin[name]) for name in ("rest", "low", "high")}
        for margin in fields["margins"]
    ]
    ends = np.arange(1, variables).cumsum()
    products = [
        [row.tolist() for row in np.split(fields["products"][half], ends)] for half in _HALVES
    ]
    integers = {name: int(fields[name]) for name in _INTEGERS}
    return integers | {
        "weight": _halves(fields["weight"]),
        "margins": margins,
        "products": products,
    }


def _halves(number: np.void) -> dict[str, float]:
    return {half: float(number[half]) for half in _HALVES}


def moments_from_state(state: dict[str, Any]) -> Moments:
    """Return the moments that `moments_state` described."""
    fields = np.zeros(1, moments_dtype(len(state["margins"])))
    for name in _INTEGERS:
        fields[name] = state[name]
    margins = fields["margins"][0]
    for name in ("base", "exponent"):
        margins[name] = [margin[name] for margin in state["margins"]]
    for half, rows in zip(_HALVES, state["products"], strict=True):
        if [*map(len, rows)] != [*range(1, len(margins) + 1)]:
            raise ValueError("its products are not a triangle")
        fields["weight"][half] = state["weight"][half]
        fields["products"][half] = np.concatenate(rows)
        for name in ("rest", "low", "high"):
            margins[name][half] = [margin[name][half] for margin in state["margins"]]
    return fields.view(np.uint8).reshape(1, -1)


def solve_line(moments: Moments, options: Options) -> Solution:
    """Return one line, or raise a FitError if the rows do not determine it."""
    line = Solution.from_moments(moments[0], options.intercept, options.omits)
    line.workers = options.workers
    if line.status and options.raises:
        check_status(line.status, line.n, options.intercept)
    return line


def solve_lines(
    moments: Moments,
    terms: Terms,
    options: Options,
    layout: Layout,
    reshape: Callable[[Floats], Floats],
) -> LineArray:
    """Return a line for each row of `moments`. `reshape` gives a flat array the fits' shape."""
    output = LineOutput(len(moments), terms.weighted, options)
    pool.run(SolveLinesJob(output.store, moments), options.workers)
    return output.array(layout, reshape)


def solve_models(
    moments: Moments,
    terms: Terms,
    options: Options,
    indexes: NDArray[np.int64] | tuple[int, ...] | None = None,
    layout: Layout = ONE_FIT,
    decay: tuple[float, float] | None = None,
    will_be_scored: bool = False,
) -> ModelArray:
    """Return a model for each row of `moments`.

    `indexes` gives each fit's row, as in `ModelArray`. Without it there is a single fit, and
    a FitError is raised if the rows do not determine it. `decay` is what `normalise_moments`
    returned for such a fit, if its rows decay.
    """
    form = form_of(terms, options.intercept, options.omits, indexes is None, decay is not None)
    output = ModelOutput(form, len(moments), is_complete=indexes is None or will_be_scored)
    job = SolveJob(form, moments, output.store)
    pool.run(job, options.workers)
    models = output.array(indexes, layout, options.workers)
    if decay:
        models.numbers["effective"][0], models.numbers["unit"][0] = decay
    if indexes is None and (status := int(models.by_row("status")[0])):
        if status == Status.DEPENDENT_COLUMNS:
            sizes = job.dependency_sizes()
            raise collinearity_error(terms, job.dependent_column, sizes, options.intercept)
        check_model_status(status, int(models.by_row("n")[0]), terms, options.intercept)
    return with_omissions(models, terms)
