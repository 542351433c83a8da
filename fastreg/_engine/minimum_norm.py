"""Fits a multiple regression whose predictors may be exactly collinear, as one-hot columns are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import ModelJob
from .._model.spec import FitSpec
from .._model.variables import Floats
from .aggregate import Aggregate
from .kernels.models import run_passes
from .lost_digits import check_against_rows
from .pipeline import Fitted
from .prepare import prepare
from .problem import Problem


class Dependencies(NamedTuple):
    """The linear relations among some predictors. Each has one that depends on earlier ones."""

    independent: NDArray[np.intp]  # the indexes of the predictors that do not
    dependent: NDArray[np.intp]
    null_space: Floats  # of shape (relations, predictors); X times each row is constant
    constants: Floats

    def shortest(self, estimates: Floats) -> Floats:
        """Return the estimates of all the predictors that fit alike and have the least norm.

        Both have a row for each fit, with the intercept first. Those given are of the independent
        predictors.
        """
        if not len(self.dependent):
            return estimates
        coef = np.zeros((len(estimates), self.null_space.shape[1]))
        coef[:, self.independent] = estimates[:, 1:]
        steps = np.linalg.lstsq(self.null_space.T, coef.T)[0].T
        intercepts = estimates[:, 0] + steps @ self.constants
        return np.column_stack([intercepts, coef - steps @ self.null_space])

    def expand(self, factor: Floats) -> Floats:
        """Return a square root of X'X for all the predictors, given one for the independent."""
        whole = np.empty((len(factor), self.null_space.shape[1]))
        whole[:, self.independent] = factor
        whole[:, self.dependent] = -factor @ self.null_space[:, self.independent].T
        return whole


def no_dependencies(predictors: int) -> Dependencies:
    return Dependencies(np.arange(predictors), np.arange(0), np.empty((0, predictors)), np.empty(0))


def fit_independent(spec: FitSpec) -> tuple[Fitted, Dependencies]:
    """Return one model of numerical predictors in memory, without those that depend on others."""
    problem, options = prepare(spec), spec.options
    observed, terms = problem.observed, problem.terms
    job = ModelJob(problem.form(), observed.sources(), False, allows_dependence=True)
    aggregate = Aggregate(run_passes(job, options.workers, problem), terms, options.intercept)
    dependent, null_space, constants = job.dependencies()
    kept = np.setdiff1d(np.arange(len(terms.xs)), dependent)
    if len(dependent):
        epsilons = [terms.epsilons[j] for j in kept]
        fewer = terms._replace(xs=[terms.xs[j] for j in kept], epsilons=epsilons)
        aggregate = aggregate.with_variables(fewer, [*kept, len(terms.xs)])
        problem = Problem(spec, observed._replace(xs=[observed.xs[j] for j in kept]), fewer, {})
    fitted = Fitted(check_against_rows(problem, aggregate.solve(options)), problem.terms)
    return fitted, Dependencies(kept, dependent, null_space, constants)
