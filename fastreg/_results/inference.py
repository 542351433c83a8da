"""Degrees of freedom, standard errors, tests and intervals of least-squares fits.

K counts the coefficients and the intercept. The loadings L are a square root of the classical
covariance, L Lᵀ. A robust covariance is L M Lᵀ, where M is the sandwich estimator's meat.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._base.errors import FitError, Status
from .._core import Field
from .._data.column import in_unit
from .._data.convert import as_column, as_floats
from .._data.labels import format_names
from .._engine.elementwise import apply_formula
from .._engine.solutions.error_array import noise_floor
from .._engine.solutions.fit_array import PerFit, as_field
from .._model.variables import Floats, scalar_or_array
from .base import Result
from .distributions import f_tail, t_multiplier, two_sided_p
from .tuples import Coefficient, Interval, WaldTest

# If less than this share of a coefficient's error is independent of the others that are tested with
# it, the coefficients' own rounding leaves F with under three digits.
_LEAST_INDEPENDENCE = 1e-11


def status_of(fit: Result) -> PerFit:
    """Return the status of the coefficients or, where that is OK, of their standard errors."""
    status = fit._solution.status
    if fit._errors is not None:
        status = as_field(fit._errors.status_given(status))
    return status if fit._shape else Status(status)


def effective_n(fit: Result) -> PerFit:
    """Return the sample size of the fit itself: n, or the effective size under decay."""
    return fit._get(Field.N_EFFECTIVE) if fit._decays else fit._solution.n


def residual_df(fit: Result) -> PerFit:
    """Return the residual degrees of freedom."""
    count = fit._coefficient_count
    return fit._cached("df", lambda: scalar_or_array(np.fmax(effective_n(fit) - count, 0)))


def inference_df(fit: Result) -> PerFit:
    """Return the degrees of freedom of t."""
    if fit._cov == "cluster":
        return as_field(np.maximum(count_of(fit, "cluster") - 1, 0))
    if fit._cov == "AR1":
        return as_field(np.fmax(count_of(fit, "AR1") - fit._coefficient_count, 0))
    if fit._errors and _is_over_times(fit):
        return as_field(np.clip(fit._errors.get("counts")[..., 1] - 1, 0, residual_df(fit)))
    return np.inf if fit._cov == "sigma" else residual_df(fit)


def count_of(fit: Result, cov: str) -> PerFit:
    """Return the number of lags, clusters or effective rows, if the errors are of this type."""
    errors = fit._errors
    if not errors or errors.kind != cov:
        return None
    return as_field(errors.get("counts")[..., 0] if _is_over_times(fit) else errors.get("counts"))


def _is_over_times(fit: Result) -> bool:
    """Return whether the errors are HAC with lags that count times, as Driscoll and Kraay's do."""
    return fit._cov == "HAC" and bool(fit._cluster_label)


def coefficient_count(fit: Result, align: Callable[[PerFit], PerFit]) -> PerFit:
    """Return the number of parameters, aligned with some points if it differs between fits."""
    count = fit._coefficient_count
    return align(count) if np.ndim(count) else count


def assumed_scatter(fit: Result) -> PerFit:
    """Return the noise's standard deviation at weight 1: 1 with `sigma`, else `residual_std`."""
    return 1.0 if fit._cov == "sigma" else fit._get(Field.RESIDUAL_STD)


@np.errstate(all="ignore")
def log_likelihood(fit: Result) -> PerFit:
    """Return the log-likelihood under normal noise, with any weights scaled to a mean of 1."""
    n, sse = effective_n(fit), fit._get(Field.SSE)
    if fit._errors and fit._cov == "sigma":
        log_sigma = fit._errors.get("mean_log_sigma")
        return as_field(-n * (np.log(2 * np.pi) / 2 + log_sigma) - sse / 2)
    log_weight = np.log(fit._get(Field.WEIGHT))
    return as_field(-n / 2 * (np.log(2 * np.pi) + np.log(sse) - log_weight + 1))


def line_errors(line: Result) -> tuple[PerFit, PerFit]:
    """Return the non-robust standard errors of a line's value at its pivot, and of its slope.

    The pivot is the point of the means, or the origin if there is no intercept.
    """
    if line._cov != "sigma":
        return line._get(Field.PIVOT_STDERR), line._get(Field.SLOPE_STDERR)
    with np.errstate(all="ignore"):
        at_pivot = line._solution.has_intercept / np.sqrt(line._get(Field.WEIGHT))
        return at_pivot, np.divide(1, line._get(Field.X_NORM))


def scaled_slope_error(line: Result) -> PerFit:
    """Return the slope's error from `line_errors`, in the units of `Field.SCALED_SLOPE`."""
    if line._cov != "sigma":
        return line._get(Field.SCALED_STDERR)
    exponent = np.intc(line._get(Field.X_EXPONENT) - line._get(Field.Y_EXPONENT))
    ticks = line._terms.y_ticks / line._terms.x_ticks
    return np.ldexp(line_errors(line)[1], exponent) * ticks


def interval_around(fit: Result, estimate: PerFit, error: PerFit, multiplier: PerFit) -> Interval:
    """Return the interval of so many standard errors on each side of a fit's estimate."""
    if isinstance(estimate, float):
        margin = float(multiplier) * float(error)
        return Interval(float(estimate) - margin, float(estimate) + margin)
    return Interval(
        *apply_formula("interval", (estimate, error, multiplier), fit._solution.workers)
    )


def coefficient_named(fit: Result, name: str, level: float = 0.95) -> Coefficient:
    """Return the inference for a predictor, for "intercept" or, in a line, for "slope"."""
    indexes = {"intercept": 0} if fit._solution.has_intercept else {}
    if fit._terms.kind == "line":
        indexes["slope"] = 1
    indexes |= {label: index for index, label in enumerate(fit._terms.names, 1)}
    if name not in indexes:
        raise KeyError(f"there is no coefficient {name!r}; there are {format_names(indexes, name)}")
    return coefficient_at(fit, indexes[name], level)


def coefficient_at(fit: Result, index: int, level: float) -> Coefficient:
    """Return the inference for one coefficient. The intercept's index is 0."""
    return inference_for(fit, *fit._estimate(index), level)


@np.errstate(all="ignore")
def inference_for(
    fit: Result, estimate: PerFit, error: PerFit, t: PerFit, level: float
) -> Coefficient:
    """Return one of a fit's estimates together with its p-value and its interval."""
    df = inference_df(fit)
    interval = interval_around(fit, estimate, error, t_multiplier(level, df))
    return Coefficient(*map(as_field, (estimate, error, t, two_sided_p(t, df), *interval)))


def null_value(value: object, name: str, shape: tuple[int, ...]) -> Floats:
    """Validate the value that a coefficient is tested against, for fits of this shape."""
    column = as_column(value, name)
    values = as_floats(column, name)
    if column.unit:
        raise ValueError(
            f"{name} is {in_unit(column.unit)}; pass a bare number, in the fit's units"
        )
    if values.shape not in ((), shape) or not np.isfinite(values).all():
        raise ValueError(f"{name} must be one finite number, or one for each fit, not {value!r}")
    return values


@np.errstate(all="ignore")
def wald_test(
    fit: Result, differences: Sequence[PerFit], first_error: PerFit, loadings: Callable[[], Floats]
) -> WaldTest:
    """Test whether some estimates' differences from their null values are all 0.

    `first_error` is the standard error of the first. If there are several, `loadings` is called
    for their classical loadings, of shape (..., len(differences), K).
    """
    count, df = len(differences), inference_df(fit)
    if count == 1:
        t = as_field(np.divide(differences[0], first_error))
        return WaldTest(as_field(t * t), as_field(two_sided_p(t, df)), 1, df, t)
    f = wald_statistic(np.stack(np.broadcast_arrays(*differences), -1), loadings(), fit._meat)
    if (
        not fit._shape
        and fit._meat is not None
        and np.isnan(f)
        and first_error > 0
        and np.isfinite(differences).all()
    ):
        raise FitError(
            f"the covariance of these {count} coefficients is singular or negative, as when "
            "there are no more clusters than that; test fewer"
        )
    return WaldTest(as_field(f), as_field(f_tail(f, count, df)), count, df, None)


@np.errstate(all="ignore")
def wald_statistic(differences: Floats, loadings: Floats, meat: Floats | None) -> Floats:
    """Return F for the covariance loadings @ meat @ loadingsᵀ, or NaN if that has no inverse.

    The covariance is never formed, since that would square its condition number.
    """
    count, size = loadings.shape[-2:]
    scales = abs(loadings).max(axis=-1)
    is_valid = (np.isfinite(scales) & (scales > 0)).all(axis=-1)
    rows = np.where(is_valid[..., None, None], loadings / scales[..., None], np.eye(count, size))
    basis, triangle = np.linalg.qr(rows.swapaxes(-1, -2))
    is_valid &= abs(triangle.diagonal(0, -2, -1)).min(axis=-1) > _LEAST_INDEPENDENCE
    triangle = np.where(is_valid[..., None, None], triangle, np.eye(count))
    whitened = np.linalg.solve(triangle.swapaxes(-1, -2), (differences / scales)[..., None])
    variances = np.ones(count)
    if meat is not None:
        is_valid = is_valid & np.isfinite(meat).all(axis=(-1, -2))
        meat = np.nan_to_num(meat)
        variances, rotation = np.linalg.eigh(basis.swapaxes(-1, -2) @ meat @ basis)
        whitened = rotation.swapaxes(-1, -2) @ whitened
        is_valid &= variances[..., 0] > noise_floor(meat)
    f = (np.square(whitened[..., 0]) / variances).mean(axis=-1)
    is_exact = (scales == 0).all(axis=-1) & (differences != 0).any(axis=-1)
    return np.where(is_valid, f, np.where(is_exact, np.inf, np.nan))
