"""Solves moments in closed form, for one line, for many lines, or for models."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.errors import Status
from .._base.options import Options
from .._core import ModelForm, Solution, SolveJob, SolveLinesJob
from .._model.layout import ONE_FIT, Layout
from .._model.terms import Terms
from .._model.variables import Floats
from .checks import check_model_status, check_status, collinearity_error
from .moments import Moments
from .solutions.line_array import LineArray, LineOutput
from .solutions.model_array import ModelArray, allocate_states, form_of

Fits = Solution | LineArray | ModelArray


def form_for(
    terms: Terms, options: Options, is_single: bool = False, decays: bool = False
) -> ModelForm:
    """Return the core's description of a model."""
    return form_of(terms, options.intercept, options.omits, is_single, decays)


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
    indexes: NDArray[np.int64] | None = None,
    layout: Layout = ONE_FIT,
    decay: tuple[float, float] | None = None,
) -> ModelArray:
    """Return a model for each row of `moments`.

    `indexes` has the fits' shape, and gives each one's row. Without it there is a single fit, and
    a FitError is raised if the rows do not determine it. `decay` is what `normalise_moments`
    returned for such a fit, if its rows decay.
    """
    form = form_for(terms, options, indexes is None, decay is not None)
    y_states, x_states = allocate_states(form, len(moments))
    job = SolveJob(form, moments, y_states, x_states)
    pool.run(job, options.workers)
    if decay:
        offsets = form.offsets()[0]
        y_states[0, offsets["effective"]], y_states[0, offsets["unit"]] = decay
    models = ModelArray(form, y_states, x_states, indexes, layout, options.workers)
    if indexes is None and (status := int(models.by_row("status")[0])):
        if status == Status.DEPENDENT_COLUMNS:
            sizes = job.dependency_sizes()
            raise collinearity_error(terms, job.dependent_column, sizes, options.intercept)
        check_model_status(status, int(models.by_row("n")[0]), terms, options.intercept)
    return models
