"""The one path that every method of new values takes: prepare, compute and label."""

from collections.abc import Callable
from functools import partial, reduce
from math import factorial
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..._base.options import Unseen, as_integer, check_choice
from ..._core import Solution
from ..._data.adapters import is_dask, is_dask_frame, is_xarray, rank_of
from ..._engine.derivatives import are_taylor_series
from ..._engine.shortcuts import PREDICT_LINE, PREDICT_MODEL
from ..._engine.solutions.model_array import ModelArray
from ..._model.variables import Floats, Variable, scalar_or_array
from ..base import Result
from ..distributions import checked_level
from ..tuples import Calibration, Interval
from .alignment import Aligned
from .arguments import align, align_unlabelled, rows_as_dictionaries
from .lines import LinePoints
from .points import points_at, resolve_new_weights
from .positions import with_default_positions

Compute = Callable[[Result, Aligned], Any]  # returns one output, or a named tuple of them


class Request(NamedTuple):
    """New values that are ready to be evaluated."""

    fit: Result  # with a table and fits by group, this has each row's own fit
    new: Aligned
    table: Any = None  # that was passed as `data`


def predict(
    fit: Result, x: object, data: object = None, absorb: object = None, unseen: str = "raise"
) -> Any:
    """Return the fitted values at x. Every result's `predict` is this function."""
    if type(unseen) is not str or unseen != "raise":
        check_choice("unseen", unseen, get_args(Unseen))
        fit = fit._compute()._with_terms(fit._terms._replace(allows_unseen=unseen == "nan"))
    if data is absorb is None and (values := _predict_by_short_cut(fit, x)) is not None:
        return values
    return _evaluate(fit, _predict, "predicted", data, {"x": x}, None, absorb)


def _predict_by_short_cut(fit: Result, x: object) -> Floats | float | None:
    """Return the fitted values of one line or model at unlabelled float64, or else None."""
    if (type(x) is not np.ndarray and type(x) is not float) or fit._is_lazy:
        return None
    solution, terms = fit._solution, fit._terms
    if type(solution) is Solution:
        if terms.ticks is None and terms.curve is None and PREDICT_LINE.is_enabled:
            return PREDICT_LINE.run(solution, x)
    elif type(solution) is ModelArray and not fit._fixed_effects and PREDICT_MODEL.is_enabled:
        return PREDICT_MODEL.run(solution, terms, x)
    return None


def _predict(fit: Result, new: Aligned) -> Any:
    return points_at(fit, new).predict()


def residuals(fit: Result, x: object, y: object, data: object, absorb: object = None) -> Any:
    """Return y less the fitted values at x."""
    return _evaluate(fit, _residuals, "residual", data, {"x": x, "y": y}, None, absorb)


def _residuals(fit: Result, new: Aligned) -> Any:
    return points_at(fit, new).residuals()


def derivative(fit: Result, x: object, order: object, data: object) -> Any:
    """Return a derivative of the fitted value at x."""
    terms = fit._terms
    if (count := as_integer("order", order)) < 1:
        raise ValueError(f"order must be 1 or more, not {count}")
    if not fit._has_one_x:
        raise ValueError("derivative needs a model of one x, without a formula or fixed effects")
    if terms.curve and not isinstance(terms.curve.model, str):
        raise ValueError("derivative is not supported with your own Transforms")
    if x is data is None and count <= terms.degree and not (fit._is_lazy or fit._layout.by_name):
        models = fit._solution
        if isinstance(models, ModelArray) and are_taylor_series(models):
            return scalar_or_array(models.get("slopes")[..., count - 1] * factorial(count))
    output = _evaluate(fit, partial(_derivative, count), "derivative", data, {"x": x})
    if is_xarray(output) and (unit := terms.slope_unit(count)):
        output.attrs["units"] = unit
    return output


def _derivative(order: int, fit: Result, new: Aligned) -> Any:
    return scalar_or_array(points_at(fit, new).derivative(order))


def confidence_band(
    fit: Result, x: object, level: float, data: object = None, absorb: object = None
) -> Any:
    """Return the confidence interval of the fitted value at each x."""
    checked_level(level)

    def compute(fit: Result, new: Aligned) -> Interval:
        return points_at(fit, new).band(level, None)

    return _evaluate(fit, compute, "", data, {"x": x}, None, absorb)


def prediction_band(
    fit: Result,
    x: object,
    level: float,
    weights: object,
    sigma: object,
    data: object = None,
    absorb: object = None,
) -> Any:
    """Return the interval for a new observation at each x."""
    weighting, weights = resolve_new_weights(fit, weights, sigma, data)
    checked_level(level)

    def compute(fit: Result, new: Aligned) -> Interval:
        return points_at(fit, new).band(level, weighting)

    return _evaluate(fit, compute, "", data, {"x": x}, weights, absorb)


def calibrate(
    fit: Result,
    y: object,
    level: float,
    weights: object,
    sigma: object,
    within: object,
    data: object,
) -> Any:
    """Return the x at which the fit reaches each y, with its interval."""
    weighting, weights = resolve_new_weights(fit, weights, sigma, data)
    checked_level(level)

    def compute(fit: Result, new: Aligned) -> Calibration:
        if fit._points_type is not LinePoints:
            from .calibration import calibrate_by_search

            return calibrate_by_search(fit, new, level, weighting, within)
        if within is not None:
            raise ValueError("within is for curves and polynomials; a line reaches each y once")
        return LinePoints(fit, new).calibrate(level, weighting)

    return _evaluate(fit, compute, "", data, {"y": y}, weights)


def extrapolates(fit: Result, x: object, data: object) -> Any:
    """Return True where some predictor lies outside its range in the fitted rows."""
    terms, spans = fit._terms, fit._x_ranges()
    if any(high[0] == np.inf for _, high in spans):
        raise ValueError("this result does not know the range of x; only a single fit keeps it")
    is_exact = terms.kind == "line" or terms.degree > 0  # other models round their ranges
    if fit._fixed_effects:  # the points need no keys for this
        fit = fit._with_terms(terms)
        fit._fixed_effects = ()

    def compute(fit: Result, new: Aligned) -> Any:
        predictors = zip(terms.xs, points_at(fit, new).predictors(), spans, strict=True)
        each = [
            variable.is_outside(column, span, is_exact) for variable, column, span in predictors
        ]
        return each[0] if len(each) == 1 else scalar_or_array(reduce(np.logical_or, each))

    return _evaluate(fit, compute, "extrapolates", data, {"x": x})


def _evaluate(
    fit: Result,
    compute: Compute,
    name: str,
    data: object,
    values: dict[str, Any],
    weights: object = None,
    absorb: object = None,
) -> Any:
    """Run `compute` at the values of "x", "y" or both. `name` is that of a labelled output."""
    if data is None:
        if absorb is None and (new := align_unlabelled(fit, values, weights)):
            return compute(fit, new)  # whose output needs no labels
    elif is_dask_frame(data):
        from .tables import map_partitions

        if fit._terms.formula and fit._terms.formula.has_lags:
            raise TypeError("a formula with lag needs its rows together; pass data.compute()")
        if fit._terms.remembered.positions and values.get("x", True) is None:
            raise TypeError(
                "a partition does not know its rows' positions; pass x or data.compute()"
            )
        arguments: dict[str, Any] = {"values": values, "weights": weights, "absorb": absorb}
        return map_partitions(data, partial(_evaluate, fit, compute, name, **arguments))
    request = prepare(fit, data, values, weights, absorb, keeps_dask=True)
    output = _run(compute, request.fit, request.new)
    if name in ("extrapolates", "derivative"):
        return label_output(request, output, name)
    return label_output(request, output, name, fit._terms.y if "x" in values else fit._terms.x)


def prepare(
    fit: Result,
    data: object,
    values: dict[str, Any],
    weights: object = None,
    absorb: object = None,
    keeps_dask: bool = False,
) -> Request:
    """Find and align the values of "x", "y" or both, with any weights and keys of fixed effects.

    With `data`, any of them may be a column's name, and None stands for the column that was fitted.
    If `keeps_dask`, Dask-backed DataArrays are not computed.
    """
    if weights is not None:
        values = values | {"weights": weights}
    if absorb is not None:
        values = values | {"absorb": absorb}
    if data is not None:
        from .tables import checked_table, find_arguments_in, fits_for_rows

        table = checked_table(data)
        fit = fits_for_rows(fit, table)
        values = with_default_positions(fit, values, table)
        return Request(fit, align(fit, find_arguments_in(table, fit, values), keeps_dask), table)
    values = with_default_positions(fit, values)
    if fit._is_lazy and not any(rank_of(value) or is_xarray(value) for value in values.values()):
        fit = fit._compute()  # single values give a NumPy array, as a field does
    for role, value in values.items():
        if value is None:
            raise TypeError(f"pass the values of {role}, or data= with a table that has them")
    if hasattr(values.get("x"), "_asdict") or hasattr(values.get("y"), "_asdict"):
        values = rows_as_dictionaries(fit._terms, values)
    return Request(fit, align(fit, values, keeps_dask))


def _run(compute: Compute, fit: Result, new: Aligned) -> Any:
    """Run `compute` now, or lazily on each block if the fits or the values are in Dask."""
    arrays = [column.values for column in new.columns.values()]
    if fit._is_lazy and (new.axes is None or any(array.size == 0 for array in arrays)):
        fit = fit._compute()
    if new.axes is None or not (fit._is_lazy or any(map(is_dask, arrays))):
        return compute(fit, new)
    from .blocks import compute_in_blocks

    return compute_in_blocks(compute, fit, new)


def label_output(
    request: Request, output: Any, name: str = "", variable: Variable | None = None
) -> Any:
    """Return an output, or a named tuple of them, in the container that the input came in.

    If the output holds values of a `variable`, it gets that variable's unit or time zone.
    """
    if isinstance(output, tuple):
        fields = output._asdict().items()  # type: ignore[attr-defined]
        return type(output)(*(label_output(request, part, own, variable) for own, part in fields))
    if name == "bounded":
        variable = None
    output = request.new.label(output)
    if is_xarray(output):
        output.name = name
        if variable and not variable.clock and (unit := variable.shown_unit(None)):
            output.attrs["units"] = unit
    if request.table is None:
        return output
    from .tables import as_table_column

    has_zone = bool(variable and variable.has_zone) and name != "residual"
    column_names = request.fit._alignment.column_names
    return as_table_column(request.table, output, name, column_names, has_zone)


def rows_left_out(request: Request, ndim: int) -> NDArray[np.bool_] | np.bool_:
    """Return True for each row of the table that the fit is known not to have used.

    The result broadcasts against `ndim`-D values whose first dimension is the rows.
    """
    if request.table is None:
        return np.False_
    from .tables import find_unused_rows

    is_unused = find_unused_rows(request.table, request.fit._terms)
    return is_unused.reshape(is_unused.shape + (1,) * (ndim - 1))
