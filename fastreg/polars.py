"""Fits as Polars expressions, for use inside eager and lazy queries.

Each field of a fit is an expression that has a value for each row: that of the one fit, of the
row's group, or of the row's window. It is null where there is no answer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from inspect import signature
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ._api.line import fit as _fit_line
from ._api.models import fit_multiple as _fit_model
from ._base.errors import FitError, Status
from ._base.extras import require
from ._data.keys import key_columns

if TYPE_CHECKING:
    import polars as pl
else:
    pl = require("polars", "fastreg.polars")

__all__ = ["FitExpressions", "fit", "fit_multiple"]

_OF_BOTH = (
    *("intercept", "intercept_stderr", "intercept_t_statistic", "intercept_p_value", "p_value"),
    *("r_squared", "adj_r_squared", "residual_std", "sse", "syy", "y_mean", "log_likelihood"),
    *("aic", "bic", "chi_squared", "chi_squared_p_value", "autocorrelation", "n", "n_effective"),
    *("df_residual", "df_inference", "status"),
)
_OF_LINES = "slope", "slope_stderr", "t_statistic", "r", "sxx", "sxy", "x_mean"
_OF_EACH_PREDICTOR = "coef", "coef_stderr", "t_statistics", "p_values", "vif"
_METHODS = "predict", "residuals"

_COLUMNS = "weights", "counts", "sigma", "on"  # the keywords that may be a column
_KEYS = "by", "cluster", "absorb"  # and those that may be several
_OF_MANY_FITS = {"by", "window", "halflife"}
_REFUSED = "data", "axis", "only", "progress"
_STATUSES = pl.Enum([status.name for status in sorted(Status)])  # Their values count from 0.


def fit(x: str | pl.Expr | None, y: str | pl.Expr, **keywords: Any) -> FitExpressions:
    """Return the expressions of a line. The arguments are those of `fastreg.fit`.

    Each column, including those of `by`, `on`, `weights`, `counts`, `sigma` and `cluster`, is a
    name or an expression. If x is None, it is each row's position.

    >>> import polars as pl
    >>> import fastreg.polars
    >>> table = pl.DataFrame({"x": [1, 2, 1, 2], "y": [1, 3, 0, 5], "k": ["a", "a", "b", "b"]})
    >>> table.select(fastreg.polars.fit("x", "y", by="k").slope)["slope"].to_list()
    [2.0, 2.0, 5.0, 5.0]
    """
    return FitExpressions(_fit_line, [] if x is None else [x], y, keywords)


def fit_multiple(
    X: str | pl.Expr | Sequence[str | pl.Expr], y: str | pl.Expr, **keywords: Any
) -> FitExpressions:
    """Return the expressions of a multiple regression on a list of names or expressions.

    The keywords are those of `fastreg.fit_multiple`, with columns given as for `fit`. `coef`, and
    the other fields that have a value for each predictor, are structs.
    """
    if not (xs := _as_list(X)):
        raise ValueError("X has no predictors")
    return FitExpressions(_fit_model, xs, y, keywords)


class FitExpressions:
    """A fit that a query will make. Its fields and methods are Polars expressions.

    The fields are the numbers of a `LineFit` or a `ModelFit`, such as `slope`, `coef` and
    `p_value`, and its `status`. Each expression makes the fit again, so for several use `fields`.
    """

    def __init__(
        self, function: Callable[..., Any], xs: list[Any], y: Any, keywords: dict[str, Any]
    ) -> None:
        parameters = signature(function).parameters
        for name in keywords:
            if name in _REFUSED or name not in parameters:
                raise TypeError(f"fastreg.polars.{function.__name__} does not take {name}=")
        self._function, self._is_model = function, function is _fit_model
        self._columns: dict[str, pl.Expr] = {}  # by the names that the eager function is given
        self._xs = [self._add_column(x, "x") for x in xs]
        self._y = self._add_column(y, "y")
        self._keywords = {k: own for k, own in keywords.items() if own is not parameters[k].default}
        for role, own in self._keywords.items():
            if role in _KEYS:
                names = [self._add_column(part, role) for part in _as_list(own)]
                self._keywords[role] = names[0] if len(names) == 1 else names
            elif role in _COLUMNS and not (isinstance(own, Real) or callable(own)):
                self._keywords[role] = self._add_column(own, role)

    def _add_column(self, column: object, role: str) -> str:
        """Note a column that the fit needs, and return a name that no other one has."""
        expression = _as_expression(column, role)
        name = column if isinstance(column, str) else expression.meta.output_name()
        if name in self._columns and role == "x":
            raise ValueError(f"two predictors have the name {name!r}; give one an alias")
        while name in self._columns:
            name = f"{name} ({role})"
        self._columns[name] = expression
        return name

    @property
    def _field_names(self) -> tuple[str, ...]:
        return (*((*_OF_EACH_PREDICTOR, "f_statistic") if self._is_model else _OF_LINES), *_OF_BOTH)

    def __dir__(self) -> list[str]:
        return [*self._field_names, *_METHODS, "fields"]

    def __getattr__(self, name: str) -> pl.Expr:
        if name.startswith("_") or name not in self._field_names:
            raise AttributeError(f"{name!r} is not among the expressions of this fit")
        return self._expression([name], is_struct=False)

    def predict(self) -> pl.Expr:
        """Return each row's fitted value. With `closed="left"`, that is a forecast."""
        return self._expression(["predict"], is_struct=False).alias("predicted")

    def residuals(self) -> pl.Expr:
        """Return each row's y less its fitted value."""
        return self._expression(["residuals"], is_struct=False).alias("residual")

    def fields(self, *names: str) -> pl.Expr:
        """Return a struct of several fields, "predict" or "residuals", from one fit."""
        known = (*self._field_names, *_METHODS)
        if not names or not set(names) <= set(known):
            raise ValueError(f"fields takes some of {list(known)}, not {list(names)}")
        return self._expression(list(dict.fromkeys(names)), is_struct=True)

    def _expression(self, names: list[str], is_struct: bool) -> pl.Expr:
        schema = {name: self._dtype(name) for name in names}
        columns = [column.alias(str(k)) for k, column in enumerate(self._columns.values())]
        # A function that is not elementwise gets all the rows at once, and the optimiser moves no
        # filter or slice past it.
        found = pl.struct(columns).map_batches(
            partial(self._evaluate, schema, is_struct),
            pl.Struct(schema) if is_struct else schema[names[0]],
            is_elementwise=False,
        )
        return found.alias("fit" if is_struct else names[0])

    def _dtype(self, name: str) -> pl.DataType:
        if name in _OF_EACH_PREDICTOR:
            return pl.Struct(dict.fromkeys(self._xs, pl.Float64))
        return {"n": pl.Int64(), "status": _STATUSES}.get(name, pl.Float64())

    def _evaluate(self, schema: dict[str, Any], is_struct: bool, rows: pl.Series) -> pl.Series:
        """Fit the rows, which are a struct of the columns, and return the wanted values."""
        data = dict(zip(self._columns, rows.struct.unnest(), strict=True))
        found = self._fit(data, list(schema)) if len(rows) else {}
        columns = {name: _as_series(found.get(name), schema[name], len(rows)) for name in schema}
        return pl.DataFrame(columns).to_struct() if is_struct else columns.popitem()[1]

    def _fit(self, data: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
        """Return the wanted values by name, as one for all the rows or as one for each."""
        if "predict" in wanted and data[self._y].dtype.is_temporal():
            raise TypeError("predict() is a column of floats, so y may not hold times")
        try:
            fits, by = self._call(data, wanted)
        except FitError:  # There is not even a status, as when a categorical predictor is constant.
            return {}
        if set(wanted) & set(_OF_EACH_PREDICTOR) and list(fits.names) != self._xs:
            raise TypeError(
                "coef and its like have a field for each predictor, so none may be categorical; "
                "pass indicator columns"
            )
        found = {name: getattr(fits, name)(data=data) for name in wanted if name in _METHODS}
        if fits.keys is not None and len(found) < len(wanted):
            fits = fits.for_key({name: data[name] for name in by})
        return found | {name: getattr(fits, name) for name in wanted if name not in _METHODS}

    def _call(self, data: dict[str, Any], wanted: list[str]) -> tuple[Any, list[str]]:
        """Return the eager function's fits, and the names of their keys in `data`."""
        keywords, x = self._keywords, self._xs if self._is_model else next(iter(self._xs), None)
        call = partial(self._function, x, self._y, data=data, **keywords)
        by = _as_list(keywords.get("by", []))
        for name in by:  # The keys are needed twice, but are encoded once.
            (data[name],) = key_columns(data[name], keywords.get("workers"))
        if keywords.keys() & _OF_MANY_FITS:
            return call(only=wanted), by
        if "min_periods" not in keywords:
            with suppress(FitError):
                return call(), []
        # As one group, the rows have a status where a single fit would raise.
        data[key := "".join([*data, "key"])] = np.zeros(len(data[self._y]), np.int8)
        return call(by=key), [key]


def _as_list(columns: object) -> list[Any]:
    return list(columns) if isinstance(columns, list | tuple) else [columns]


def _as_expression(column: object, role: str) -> pl.Expr:
    """Return the expression for one column."""
    if isinstance(column, str):
        is_pattern = column == "*" or column.startswith("^")  # as Polars would take it
        return pl.col(f"^{pl.escape_regex(column)}$" if is_pattern else column)
    if not isinstance(column, pl.Expr):  # An array would not follow the rows through a query.
        raise TypeError(f"{role} must be a name or an expression, not {type(column).__name__}")
    if column.meta.has_multiple_outputs():
        raise ValueError(f"{role} must be one column, but {column} may be several; list them")
    return column


def _as_series(values: Any, dtype: pl.DataType, rows: int) -> pl.Series:
    """Return one value, each row's or None as a column of so many rows, in which NaN is null."""
    if values is None:
        return pl.Series(dtype=dtype).extend_constant(None, rows)
    if isinstance(dtype, pl.Struct):
        parts = zip(dtype.fields, np.moveaxis(values, -1, 0), strict=True)
        fields = {field.name: _as_series(own, pl.Float64(), rows) for field, own in parts}
        return pl.DataFrame(fields).to_struct()
    series = pl.Series(np.atleast_1d(values), nan_to_null=True)
    series = dtype.categories.cast(dtype)[series] if isinstance(dtype, pl.Enum) else series
    return (series if len(series) == rows else series.new_from_index(0, rows)).cast(dtype)
