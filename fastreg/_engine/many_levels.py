"""The kernel for one model with a categorical predictor of many levels.

An indicator is constant within each level. So only the other columns need to be summed over the
rows, less their levels' means. The rest of the moments are those of a table of those means.
"""

from collections import Counter

import numpy as np

from .._core import ModelJob
from .._data.column import Column
from .._data.factorize import factorize
from .._data.keys import key_columns
from .._model.observations import Observations
from .fixed_effects.within import demean, without_weight
from .kernels.models import run_passes
from .moments import Moments, fields_of_moments, merge_moments, select_variables
from .problem import Problem
from .solutions.model_array import form_of

_FEWEST_INDICATORS = 20
_FEWEST_ROWS = 1 << 14


def _indicators(problem: Problem) -> list[int]:
    """Return the indexes of the most predictors that are indicators of one column of codes."""
    xs = problem.observed.xs
    owners = [None if x.level is None else (id(x.values), id(x.mask)) for x in xs]
    most = Counter(filter(None, owners)).most_common(1)
    return [j for j, owner in enumerate(owners) if most and owner == most[0][0]]


def has_many_levels(problem: Problem) -> bool:
    """Return whether this is one model, of enough rows, with enough indicators of one column."""
    observed = problem.observed
    if problem.grid or problem.rows < _FEWEST_ROWS or len(observed.xs) < _FEWEST_INDICATORS:
        return False
    # Chunks would merge through means that weights and an offset have left too few digits.
    if len(indicators := _indicators(problem)) < _FEWEST_INDICATORS or (
        problem.spec.is_chunk and observed.weights
    ):
        return False
    return observed.xs[indicators[0]].values.dtype.kind in "iu"


def accumulate_by_level(problem: Problem) -> Moments | None:
    """Return the moments of the model, or None if its values are too large for the levels' sums."""
    (xs, y, weights), terms, options = problem.observed, problem.terms, problem.options
    indicators = set(_indicators(problem))
    # The codes stand in for their indicators, so that a row that lacks one is missing as usual.
    codes = xs[min(indicators)]._replace(level=None)
    others = [j for j in range(len(xs)) if j not in indicators]
    columns = [xs[j] for j in others] + [codes] * (codes.mask is not None or not others)
    narrow = terms._replace(xs=[terms.xs[0]] * len(columns), epsilons=[])
    groups = factorize(key_columns(codes.values), options.workers)
    form = form_of(narrow, options.intercept, options.omits)
    if (found := demean(Observations(columns, y, weights), groups, form, problem)) is None:
        return None
    within, levels = found

    sources = [-1] * len(xs) + [len(columns)]
    for k, j in enumerate(others):
        sources[j] = k
    table = levels.select_variables(sources).as_rows(levels.weights)
    keys = [Column("codes", groups.keys, level=x.level) for x in xs]
    table = table._replace(xs=[keys[j] if j in indicators else x for j, x in enumerate(table.xs)])
    between = run_passes(ModelJob(problem.form(), table.sources(), True, True), options.workers)
    within = select_variables(within, len(columns) + 1, sources)
    moments = merge_moments(problem.form(), between, without_weight(within, len(sources)))
    fields, own = (fields_of_moments(each, len(sources)) for each in (moments, within))
    fields["n"], fields["saw"] = own["n"], own["saw"]
    return np.asarray(moments)
