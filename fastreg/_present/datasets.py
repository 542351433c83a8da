"""Exports results as xarray Datasets, with the attributes that the CF conventions ask for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.errors import Status
from .._base.extras import require
from .._data.adapters import is_dask
from .._model.layout import Layout
from .._model.terms import Terms
from .._model.transforms import as_transforms
from .._model.variables import Variable
from .export import dimension_names, key_arrays

_LONG_NAMES = {
    "slope": "slope of {y} on {x}",
    "slope_stderr": "standard error of the slope",
    "t_statistic": "t statistic of the slope",
    "intercept": "intercept of {y}",
    "intercept_stderr": "standard error of the intercept",
    "coef": "regression coefficient for {y}",
    "coef_stderr": "standard error of the coefficient",
    "t_statistics": "t statistic of the coefficient",
    "p_values": "two-sided p-value of the coefficient",
    "f_statistic": "F statistic of all the predictors",
    "a": "parameter a of the curve of {y} on {x}",
    "b": "parameter b of the curve of {y} on {x}",
    "n": "number of observations used",
    "n_effective": "effective number of observations",
    "autocorrelation": "lag-1 autocorrelation of the residuals",
    "lags": "number of lags of the standard errors",
    "n_clusters": "number of clusters",
    "chi_squared": "chi-squared statistic",
    "chi_squared_p_value": "p-value of the chi-squared statistic",
    "r": "correlation of {y} with {x}",
    "r_squared": "coefficient of determination",
    "adj_r_squared": "adjusted coefficient of determination",
    "residual_std": "residual standard deviation",
    "x_mean": "mean of {x}",
    "y_mean": "mean of {y}",
    "sxx": "sum of squares of {x}",
    "sxy": "sum of products of {x} and {y}",
    "syy": "total sum of squares of {y}",
    "sse": "residual sum of squares",
    "slope_low": "lower end of the slope's confidence interval",
    "slope_high": "upper end of the slope's confidence interval",
    "intercept_low": "lower end of the intercept's confidence interval",
    "intercept_high": "upper end of the intercept's confidence interval",
    "tau": "Kendall's tau-b of {y} with {x}",
    "scale": "robust scale of the residuals",
    "status": "status of the fit",
}
# The values of these fields depend on the kind of standard error.
_INFERENCE_FIELDS = (
    *("slope_stderr", "intercept_stderr", "coef_stderr"),
    *("slope_low", "slope_high", "intercept_low", "intercept_high"),
    *("t_statistic", "t_statistics", "f_statistic", "p_value", "p_values"),
)
_WITHIN_FIELDS = "r_squared", "adj_r_squared", "syy", "f_statistic"


def fits_to_xarray(
    fields: dict[str, Any], layout: Layout, terms: Terms, errors: str, has_fixed_effects: bool
) -> Any:
    """Return a Dataset of these fields, which include "status" and may be Dask arrays.

    A model's field with one more dimension than the status has an entry for each coefficient.
    `errors` describes the kind of standard errors.
    """
    fields = {name: field if is_dask(field) else np.array(field) for name, field in fields.items()}
    fields["status"] = fields["status"].astype(np.int8)
    xarray = require("xarray", "to_xarray")
    dims, coords = _dims_and_coords(layout, fields["status"].ndim)
    term_dim = "term_of_model" if "term" in {*dims, *coords} else "term"

    # A dimension or a coordinate that is named like a field gives way to it.
    clashes = {name: f"{name}_key" for name in {*dims, *coords} if name in fields}
    renamed = {name: new for name, new in clashes.items() if name in coords}
    coords = coords.to_dataset().rename(renamed).coords
    dims = [clashes.get(dim, dim) for dim in dims]

    described = {name: _attributes(name, terms, errors, has_fixed_effects) for name in fields}
    variables = {
        name: ([*dims, term_dim][: values.ndim], values, described[name])
        for name, values in fields.items()
    }
    attributes = {"standard_errors": errors, **_epoch(terms.variables)}
    if terms.time_unit:
        attributes["per"] = terms.time_unit
    dataset = xarray.Dataset(variables, coords, attributes)
    if terms.kind == "line":
        return dataset
    if any(coef_units := [unit or "" for unit in terms.coef_units()]):
        dataset = dataset.assign_coords(coef_units=(term_dim, coef_units))
    return dataset.assign_coords({term_dim: list(terms.names)})


def _dims_and_coords(layout: Layout, ndim: int) -> tuple[list[Any], Any]:
    """Return the names of the fits' dimensions, and xarray Coordinates that include any keys."""
    dims, coords = list(dimension_names(layout, ndim)), layout.coordinates()
    if layout.keys is None:
        return dims, coords
    keys, key_ndim = key_arrays(layout), layout.keys.ndim
    if key_ndim == 1 and not layout.by_name:
        has_one_free_name = len(keys) == 1 and not set(keys) & {*dims[1:]}
        dims[0] = next(iter(keys)) if has_one_free_name else "group"
    others = coords.to_dataset().drop_dims(layout.dims[:key_ndim], errors="ignore")
    key_coords = {
        dims[0] if name in dims[key_ndim:] else name: (dims[:key_ndim], values)
        for name, values in keys.items()
    }
    return dims, others.assign_coords(key_coords).coords


def _attributes(name: str, terms: Terms, errors: str, has_fixed_effects: bool) -> dict[str, object]:
    """Return the attributes of one field. A variable keeps them when it leaves its Dataset."""
    if name != "p_value":
        long_name = _LONG_NAMES[name].format(x=terms.x.label, y=terms.y.label)
    elif terms.kind == "line":
        long_name = "two-sided p-value of the slope"
    else:
        long_name = "p-value of the F test of all the predictors"
    if name == "r_squared" and terms.curve:
        long_name += " of the straightened line"
    elif name in _WITHIN_FIELDS and has_fixed_effects:
        long_name += ", net of the fixed effects"
    attributes: dict[str, object] = {"long_name": long_name}
    if unit := _field_units(terms).get(name):
        attributes["units"] = unit
    if name in _INFERENCE_FIELDS:
        attributes["standard_errors"] = errors
    if name == "status":
        attributes["flag_values"] = [*map(int, Status)]
        attributes["flag_meanings"] = " ".join(known.name for known in Status)
    # These fields would change if the dates among these variables were counted from another day.
    counted = {
        **dict.fromkeys(["intercept", "intercept_low", "intercept_high"], terms.variables),
        "intercept_stderr": terms.xs,
        "a": terms.variables,
        "x_mean": terms.xs,
        "y_mean": [terms.y],
    }
    if terms.degree > 1 or terms.formula:  # A formula may multiply a date by another predictor.
        counted |= dict.fromkeys(["coef", "coef_stderr", "t_statistics", "p_values"], terms.xs)
    return attributes | _epoch(counted.get(name, []))


def _epoch(variables: Sequence[Variable]) -> dict[str, object]:
    """Return attributes that give the date which counts as 0, if some variable holds dates."""
    for variable in variables:
        if (clock := variable.clock) and clock.is_date:
            epoch = "1970-01-01T00:00:00Z" if variable.has_zone else "1970-01-01"
            return {"epoch": epoch, "epoch_calendar": clock.calendar or "proleptic_gregorian"}
    return {}


def _field_units(terms: Terms) -> dict[str, str | None]:
    """Return the units of the fields that may have one, with None where it is unknown."""
    # A y that holds times gives no unit, since readers of the Dataset would decode such a field.
    y_unit = None if terms.y.clock else terms.y.shown_unit(None)
    if not terms.curve:
        units: dict[str, str | None] = dict.fromkeys(
            ["intercept", "intercept_stderr", "intercept_low", "intercept_high", "y_mean", "scale"],
            y_unit,
        )
        if not terms.weighted:
            units["residual_std"] = y_unit
        if terms.kind == "line":
            of_slope = "slope", "slope_stderr", "slope_low", "slope_high"
            units |= dict.fromkeys(of_slope, terms.slope_unit())
        return units
    model = terms.curve.model
    if not isinstance(model, str) or model == "reciprocal":
        return {}  # These transforms leave units that are not known.
    transforms, logarithm = as_transforms(model), Variable("", unit="1")
    straightened = terms._replace(
        xs=[logarithm if transforms.x else terms.x], y=logarithm if transforms.y else terms.y
    )
    return {"a": y_unit if model == "exponential" else None, "b": straightened.slope_unit()}
