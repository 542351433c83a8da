"""The pipeline's first step, which converts, checks and arranges the inputs of a request."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.options import Options
from .._core import LineJob, number_within_groups
from .._data.column import MEAN_TERM, Booleans, Column, Read
from .._data.convert import as_column
from .._data.factorize import Groups, factorize
from .._data.pieces import Positions
from .._model.broadcasting import broadcast, broadcast_column
from .._model.factors import (
    Factor,
    expand_factors,
    find_factors,
    usable_row_filter,
    with_indicators,
    with_references,
)
from .._model.layout import ONE_FIT, axis_layout
from .._model.observations import (
    Observations,
    check_has_times,
    epsilon_of,
    read_predictors,
    read_weights,
)
from .._model.positions import RowPositions
from .._model.remembered import NOTHING, with_fingerprint
from .._model.spec import LINE, FitSpec
from .._model.terms import Terms
from .._model.transforms import (
    Curve,
    Transforms,
    as_transforms,
    check_inverse,
    transform_column,
    transform_sigma,
)
from .._model.variables import ValueRange, Variable
from .._model.window import Window, with_times
from .keys_and_counts import (
    Keys,
    read_counts,
    read_keys,
    times_as_keys,
    with_counted_weights,
    with_rows_masked,
    without_keyless_rows,
)
from .moments import as_moments, moments_state
from .problem import Counts, Problem, broadcast_along, grid_of


def prepare(spec: FitSpec, observed: Observations | None = None) -> Problem:
    """Return the problem for a request whose inputs are in memory and aligned.

    If the variables have been converted already, they are passed as `observed`.
    """
    model, inputs, options, window = spec.model, spec.inputs, spec.options, spec.window
    given = observed or read_observations(spec, _as_pieces if _reads_pieces(spec) else as_column)
    if spec.first_row:
        given = given.map(lambda column: column._replace(first_row=spec.first_row))
    if spec.axis is None:
        observed, axis = _as_one_series(given, spec), 0
    else:
        observed, axis = broadcast(given, spec.axis, not model.is_multiple)
    if spec.model.method and len(observed.xs) > 1:
        _check_units_of_errors(observed)
    if options.has_per:
        check_has_times(observed, options.per, spec.is_chunk)
    shape, is_grouped = observed.y.values.shape, inputs.by is not None
    is_single = len(shape) == 1 and not (is_grouped or window)

    layout = ONE_FIT
    if len(shape) > 1 or window:
        layout = axis_layout(observed, shape, axis, spec.dims, per_row=bool(window))
    if window and window.is_timed:
        window = read_times(spec, observed, axis, layout.labels(axis))
    given_keys = inputs.keys
    if inputs.on is not None and spec.covariance.kind == "HAC":
        given_keys["on"] = times_as_keys(inputs.on)
    keys = read_keys(given_keys, observed, axis, options) if given_keys else {}
    groups = factorize(keys["by"], options.workers) if is_grouped else None
    if spec.has_no_x:
        observed, spec = _with_positions(observed, spec, axis, groups)
    if spec.remembered.weights is not None or spec.covariance.kind == "sigma":
        observed = _with_implied_weights(observed, spec)
    for role in keys:
        if role != "by" or "absorb" in keys:
            observed = without_keyless_rows(observed, keys[role], axis)
    if inputs.counts is not None:
        repeats = read_counts(inputs.counts, observed, axis, options)
        observed = with_rows_masked(observed, repeats == 0, axis)

    curve = None
    if model.curve is not None:
        observed, curve = _linearize(model.curve, observed, is_single, options)
    counts, described = None, observed
    if inputs.counts is not None:
        counts = Counts(repeats, observed.weights)
        observed = with_counted_weights(observed, repeats, axis, options)
    factors = _factors(spec, observed, keys, axis) if model.is_multiple else ()
    terms = _terms(spec, described, factors, curve)
    if counts:
        terms = terms._replace(has_counts=True)
    if model.is_multiple and (factors or options.drops_collinear or any(x.term for x in given.xs)):
        terms = _with_droppable_columns(terms, given.xs, options, is_single)
    if factors:
        observed = with_indicators(observed, factors)
    if is_single:
        return Problem(spec, observed, terms, keys, counts=counts)

    kept = spec.remembered
    if window and (kept.named or kept.on) and not layout.by_name:
        named = [given.y] if "y" in kept.named else []
        named += given.xs if "x" in kept.named else []
        terms = terms._replace(
            remembered=with_fingerprint(kept, keys.get("by", ()), window.on, named)
        )
    if groups:
        layout = layout if window else layout.with_groups(groups)
        if groups.library and not terms.library:
            terms = terms._replace(library=groups.library)
    grid = grid_of(observed, axis)
    return Problem(spec, observed, terms, keys, layout, grid, groups, window, counts)


def without_rows(problem: Problem, rows: Booleans) -> tuple[Problem, list[int] | None]:
    """Return the problem of one series with these rows masked.

    A single fit also loses any levels of its categorical predictors that only those rows have. The
    old index of each of its variables is then returned too.
    """
    observed, terms = with_rows_masked(problem.observed, rows, 0), problem.terms
    if problem.grid or not terms.factors:
        return problem.with_attributes(observed=observed), None
    given = observed._replace(xs=terms.without_indicators(observed.xs))
    factors = _factors(problem.spec, given, {}, 0) if not rows.all() else terms.factors
    terms, variables = terms.with_factors(factors)
    return problem.with_attributes(observed=with_indicators(given, factors), terms=terms), variables


def _with_positions(
    observed: Observations, spec: FitSpec, axis: int, groups: Groups | None
) -> tuple[Observations, FitSpec]:
    """Return the observations with each row's position as x, and a request that remembers those."""
    shape = observed.y.values.shape
    rows, x = shape[axis], Column("x", Positions(shape[axis]))  # type: ignore[arg-type]
    of_fits: Any = range(rows)
    if groups:
        x = Column("x", groups.codes())
        number_within_groups(x.values, len(groups.keys))
    if groups or len(shape) > 1:
        x = broadcast_along(x, observed, axis)
        of_fits = x.without_repeats().values
    if spec.window:
        positions = RowPositions(of_fits)
    else:
        dimension = spec.dims.names[axis] if spec.dims and len(spec.dims.names) > axis else None
        positions = RowPositions(None, rows, dimension, groups is not None)
    spec = spec._replace(remembered=spec.remembered._replace(positions=positions))
    return observed._replace(xs=[x, *observed.xs[1:]]), spec


def _check_units_of_errors(observed: Observations) -> None:
    """Raise unless York's errors are in their variables' units, and their correlation in none."""
    x, sigma_x, sigma_y, correlation = observed.xs
    for variable, sigma in ((x, sigma_x), (observed.y, sigma_y)):
        if variable.clock and sigma.unit:
            raise ValueError(f"{sigma.name} has a unit, but must be plain numbers in the unit per")
        Variable.of(variable).check(sigma)
    if correlation.unit:
        raise ValueError(f"correlation must be plain numbers, and not in {correlation.unit!r}")


def _reads_pieces(spec: FitSpec) -> bool:
    """Return whether the request is for a single fit, whose kernels read a column in pieces."""
    is_plain = not (spec.model.curve or spec.model.method)
    return (
        spec.axis is None
        and is_plain
        and not (spec.window or spec.inputs.keys or spec.inputs.vectors)
    )


def _as_pieces(data: Any, name: str) -> Column:
    return as_column(data, name, True)


def read_observations(spec: FitSpec, read: Read = as_column) -> Observations:
    """Convert x, y and the weights or sigma to columns."""
    inputs = spec.inputs
    if spec.has_no_x:  # Until the keys are known, zeros stand in for the positions.
        y = read(inputs.y, "y")
        shape = y.values.shape if y.values.ndim < 2 else (1,) * y.values.ndim
        xs = [Column("y", np.broadcast_to(0, shape))]
    else:
        xs = read_predictors(inputs.x, read) if spec.model.is_multiple else [read(inputs.x, "x")]
        y = read(inputs.y, "y")
    if spec.model.method:
        xs += filter(None, (read_weights(v, role, read) for role, v in inputs.known_errors.items()))
    if inputs.weights is inputs.sigma is None:
        return Observations(xs, y)
    return Observations(xs, y, read_weights(inputs.weights_or_sigma, inputs.weight_role, read))


def read_times(spec: FitSpec, observed: Observations, axis: int, labels: Any) -> Window:
    """Return the request's window with the times that it is measured in, as a column.

    `labels` is the rows' index, whose times are the default.
    """
    assert spec.window is not None
    by = [] if spec.inputs.by is None else [spec.inputs.by]
    return with_times(spec.window._replace(on=spec.inputs.on), observed, axis, labels, by)


def _as_one_series(observed: Observations, spec: FitSpec) -> Observations:
    """Return the columns as vectors of one length, for a request that has no `axis`."""
    sigma = observed.weights if spec.covariance.kind == "sigma" else None
    if sigma and not sigma.values.ndim:
        observed = observed._replace(weights=broadcast_column(sigma, observed.y.values.shape[:1]))
    if spec.model.method:
        (x, *errors), shape = observed.xs, observed.y.values.shape[:1]
        errors = [own if own.values.ndim else broadcast_column(own, shape) for own in errors]
        observed = observed._replace(xs=[x, *errors])
    elif spec.model.is_multiple:
        xs, y = observed.xs, observed.y.squeezed()
        if y.values.shape == (len(xs),) != xs[0].values.shape:
            raise ValueError(
                f"X has {len(xs[0].values)} rows but y has {len(xs)}; X looks "
                "transposed, since it needs a row for each value of y"
            )
        observed = Observations(xs, y, observed.weights)
    return observed.as_vectors()


def _with_implied_weights(observed: Observations, spec: FitSpec) -> Observations:
    """Return the observations with the weights that a function of x, or `sigma`, gives them."""
    xs, y, weights = observed
    if function := spec.remembered.function:
        weights = function.at(xs)
    if spec.covariance.kind == "sigma":
        if weights is None:
            weights = Column("sigma", np.broadcast_to(spec.covariance.sigma or 0.0, y.values.shape))
        Variable.of(y).check(weights)
        weights = weights._replace(is_sigma=True, unit=None)
    return Observations(xs, y, weights)


def _factors(spec: FitSpec, observed: Observations, keys: Keys, axis: int) -> Sequence[Factor]:
    """Return the categorical predictors, each with the levels that the usable rows have.

    Those of a chunk have no reference level yet, since a later chunk may bring an earlier level.
    """
    if spec.factors is not None:
        return spec.factors
    if not any(x.levels for x in observed.xs):
        return ()
    counted = without_keyless_rows(observed, keys.get("by", ()), axis)
    used = usable_row_filter(counted.columns, counted.weights, spec.options.omits)
    factors = find_factors(observed.xs, used)
    return factors if spec.is_chunk else with_references(factors, spec.options.intercept)


def _terms(
    spec: FitSpec, observed: Observations, factors: Sequence[Factor], curve: Curve | None
) -> Terms:
    """Describe the model's variables, for the result and for merging with other chunks."""
    model, (columns, y, weights) = spec.model, observed
    first = columns[0]
    if model.is_multiple:
        xs = [Variable.of(column, f"x{j}") for j, column in enumerate(columns)]
        library = first.library or y.library
        epsilons = [epsilon_of(column.values.dtype) for column in columns]
        if factors:
            xs = expand_factors(xs, factors, lambda factor, _: factor.variables())
            epsilons = expand_factors(
                epsilons, factors, lambda factor, _: [0.0] * len(factor.indicated)
            )
    else:
        xs, library, epsilons = [Variable.of(first)], y.library or first.library, []
    weight_unit = weights.unit if weights else None
    if (model is LINE or model.method) and spec.remembered is NOTHING and first.across is None:
        return _line_terms(
            xs[0], Variable.of(y), spec.options.per, bool(weights), library, weight_unit
        )
    return Terms(
        model.kind,
        xs,
        Variable.of(y),
        spec.options.per,
        weighted=weights is not None,
        library=library,
        weight_unit=weight_unit,
        degree=model.degree,
        epsilons=epsilons,
        dimension=first.across,
        is_vector=first.name == "X",
        curve=curve,
        factors=factors,
        remembered=spec.remembered,
    )


def _with_droppable_columns(
    terms: Terms, xs: Sequence[Column], options: Options, is_single: bool
) -> Terms:
    """Return the terms of a multiple regression, with what says which columns it may leave out."""
    if xs[0].term and xs[0].term[0] == MEAN_TERM:
        return terms._replace(drops_collinear=True, is_mean=True, is_vector=False)
    groups: dict[tuple[str, str], list[int]] = {}
    for j, x in enumerate(xs):
        if x.term and not is_single:
            groups.setdefault(x.term, []).append(j)
    indexes = {x.label: j for j, x in enumerate(terms.xs)} | {"": -1}
    columns = tuple((indexes.get(margin), tuple(own)) for (_, margin), own in groups.items())
    return terms._replace(
        drops_collinear=options.drops_collinear,
        may_lack_levels=bool(terms.factors or columns) and not is_single,
        formula_levels=columns,
    )


@lru_cache(256)
def _line_terms(
    x: Variable, y: Variable, per: str, weighted: bool, library: str | None, weight_unit: str | None
) -> Terms:
    """Return the terms of a plain line, which many small fits can share with all they derive."""
    return Terms("line", [x], y, per, weighted, library, weight_unit, epsilons=[])


def _linearize(
    model: str | Transforms, observed: Observations, is_single: bool, options: Options
) -> tuple[Observations, Curve]:
    """Transform x and y so that a curve becomes a line.

    A value outside a transform's domain is an error. Among many fits it may instead count as
    infinite, and so spoil only its own fit.
    """
    transforms, (x, *_), y = as_transforms(model), observed.xs, observed.y
    masked: NDArray[np.bool_] | bool = False
    for column in observed.columns:
        if column.omitted is not None:
            masked = masked | column.omitted
    refuses = is_single or options.nan_policy == "raise"
    linear = observed._replace(
        xs=[transform_column(transforms.x, x, masked, refuses, options.workers)],
        y=transform_column(transforms.y, y, masked, refuses, options.workers),
    )
    if transforms.y and observed.weights and observed.weights.is_sigma:
        linear = linear._replace(weights=transform_sigma(transforms.y, y, observed.weights))
    if transforms.y and not isinstance(model, str):
        check_inverse(transforms, linear.y)
    span = _range_of_x(observed, options) if is_single and transforms.x else None
    return linear, Curve(model, Variable.of(x), Variable.of(y), span)


def _range_of_x(observed: Observations, options: Options) -> ValueRange:
    """Return the range of x before its transform, which need not be monotonic."""
    job = LineJob(*observed.line_sources())
    pool.run(job, options.workers)
    x = moments_state(as_moments(job.moments()), 2)["margins"][0]
    return [(x[end]["hi"], x[end]["lo"]) for end in ("low", "high")]
