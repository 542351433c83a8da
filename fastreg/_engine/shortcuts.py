"""Short cuts for the commonest small calls, whose time would otherwise go on the pipeline's checks.

Each is an entry of the planner's table, and gives the same bits as the general path. It returns
None for anything unusual, and for anything that has an error to raise, so it needs no messages.
"""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from .._base import pool
from .._base.options import NanPolicy
from .._base.time_units import clock_of, months_per_tick
from .._core import (
    LONGEST_EVEN_WINDOW,
    ROW_MISSING,
    EvenWindowsJob,
    ModelForm,
    Solution,
    Source,
    add_arrays,
    as_array,
    fit_arrays,
    fit_model_arrays,
    predict_line,
    predict_model,
)
from .._data.adapters import adapter_of
from .._data.adapters.base import label_of
from .._data.column import Integers
from .._model.layout import Layout
from .._model.observations import epsilon_of
from .._model.positions import RowPositions
from .._model.remembered import Remembered
from .._model.terms import PLAIN, Terms
from .._model.variables import Floats, Variable
from .kernels import Kernel
from .solutions.error_array import KnownErrors
from .solutions.line_array import LineArray, lines_of_slopes
from .solutions.model_array import ModelArray, form_of

if TYPE_CHECKING:
    from .aggregate import Aggregate

_MOST_PREDICTORS, _MOST_SHARED_POSITIONS = 64, 1 << 15
_X, _Y = Variable("x"), Variable("y")
_FLOAT64, _POLICIES, _WINDOWS = np.dtype(np.float64), get_args(NanPolicy), Layout(axis=0)

WEIGHTED = PLAIN._replace(weighted=True)  # the terms of a line through arrays with weights


def _fit_line_of_columns(
    x: Any,
    y: Any,
    weights: Any,
    sigma: Any,
    data: Any,
    intercept: bool,
    nan_policy: str,
    workers: int | None,
) -> tuple[Solution, Terms, KnownErrors | None] | None:
    """Fit one line to two series or two columns of a frame, or to arrays whose x holds times."""
    is_sigma, named = sigma is not None, data is not None
    if is_sigma:
        if weights is not None:
            return None
        weights = sigma
    constant = weights if type(weights) is float else None
    if named:
        if weights is not None or (columns := _named_columns(data, x, y)) is None:
            return None
        x, y = columns

    terms: Terms | None
    is_time = False
    if type(x) is np.ndarray and not named:
        if x.dtype.kind not in "Mm":  # `LINE_OF_ARRAYS` has declined it.
            return None
        terms = _terms_over_time(x.dtype, weights is not None, constant)
        x, is_time = x.view(np.int64), True
    else:
        adapter = adapter_of(x)
        if adapter.library not in ("pandas", "polars") or type(y) is not type(x):
            return None
        index = adapter.index(x)
        if not (named or index is None or index.equals(y.index)):
            return None
        if type(weights) is type(x) and (index is None or index.equals(weights.index)):
            # The core declines a series that is not replaced by its array.
            array = adapter.numeric_array(weights)
            weights = weights if array is None else array
        xs, ys = adapter.numeric_array(x), adapter.numeric_array(y)
        if xs is None or ys is None:
            return None
        labels = label_of(x), label_of(y), adapter.library
        x, y, terms = xs, ys, _line_terms(*labels, named, weights is not None, constant)
    if terms is None:
        return None
    line = fit_arrays(x, y, weights, is_sigma, intercept, nan_policy, workers, pool.run, is_time)
    if line is None:
        return None
    return line, terms, KnownErrors(line.mean_log_sigma) if is_sigma else None


def _named_columns(data: Any, x: object, y: object) -> tuple[Any, Any] | None:
    """Return two columns of a pandas or Polars DataFrame, if x and y each name exactly one."""
    adapter = adapter_of(data)
    if not (type(x) is type(y) is str and adapter.library and adapter.is_table(data)):
        return None
    if adapter.library == "pyarrow" or hasattr(type(data), "collect"):
        return None
    names, get = adapter.column_lookup(data)
    return (get(x), get(y)) if names.count(x) == names.count(y) == 1 else None


@lru_cache(256)
def _line_terms(
    x: str | None,
    y: str | None,
    library: str | None,
    named: bool,
    weighted: bool,
    sigma: float | None,
) -> Terms:
    """Return the terms of a line. `named` says that its columns were given by name, in `data`."""
    variables = Variable(x or "x", named=bool(x)), Variable(y or "y", named=bool(y))
    remembered = Remembered(("x", "y") if named else (), sigma, sigma is not None)
    return Terms(
        "line",
        variables[:1],
        variables[1],
        weighted=weighted,
        library=library,
        remembered=remembered,
    )


@lru_cache(64)
def array_terms(weighted: bool, sigma: float | None) -> Terms:
    """Return the terms of a line through arrays, which have no names."""
    return _line_terms(None, None, None, False, weighted, sigma)


@lru_cache(64)
def _terms_over_time(dtype: np.dtype[Any], weighted: bool, sigma: float | None) -> Terms | None:
    """Return the terms of a line whose x is an array of times, if its ticks have a fixed length."""
    if not dtype.isnative or months_per_tick(dtype) or np.datetime_data(dtype)[0] == "generic":
        return None
    return array_terms(weighted, sigma)._replace(xs=[Variable("x", clock_of(dtype))])


def _fit_model_of_arrays(
    x: Any, y: Any, weights: Any, degree: int, intercept: bool, nan_policy: str
) -> tuple[ModelArray, Terms] | None:
    """Fit a polynomial or, if `degree` is 0, a multiple regression, to small arrays of numbers."""
    if degree:
        x = as_array(x)
    if type(x) is not np.ndarray or x.ndim != (1 if degree else 2):
        return None
    if type(intercept) is not bool or type(nan_policy) is not str:
        return None
    model = _model(x.shape[1:], x.dtype, degree, weights is not None, intercept, nan_policy)
    if model is None or (states := fit_model_arrays(model[0], x, y, weights)) is None:
        return None
    return ModelArray(model[0], states), model[1]


@lru_cache(256)
def _model(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    degree: int,
    weighted: bool,
    intercept: bool,
    nan_policy: str,
) -> tuple[ModelForm, Terms] | None:
    """Return the form and the terms of a model of plain arrays. `shape` is that of one row of x."""
    if nan_policy not in _POLICIES or not (degree or 1 <= shape[0] <= _MOST_PREDICTORS):
        return None
    if degree:
        terms = Terms("polynomial", [_X], _Y, weighted=weighted, degree=degree, epsilons=[])
    else:
        xs, epsilons = [Variable(f"x{j}") for j in range(shape[0])], [epsilon_of(dtype)] * shape[0]
        terms = Terms("multiple", xs, _Y, weighted=weighted, epsilons=epsilons)
    return form_of(terms, intercept, nan_policy == "omit", True), terms


def _add_rows(total: "Aggregate", x: Any, y: Any, weights: Any) -> "Aggregate | None":
    """Return the aggregate of a line through plain numbers, with a few more such rows in it."""
    terms = total.terms
    if not (terms.is_plain_line and terms.weighted == (weights is not None)):
        return None
    if total.least_y is None or (added := add_arrays(total.moments, x, y, weights)) is None:
        return None
    return total._replace(moments=added[0], least_y=min(total.least_y, added[1]))


def _opened(y: Any) -> tuple[Any, str | None, str | None, Any]:
    """Return a plain series' numbers, name, library and index, or any other value as it is."""
    may_be_series = type(y) is not np.ndarray and adapter_of(y).library in ("pandas", "polars")
    if may_be_series and (array := (adapter := adapter_of(y)).numeric_array(y)) is not None:
        return array, label_of(y), adapter.library, adapter.index(y)
    return y, None, None, None


def _fit_line_of_positions(
    y: Any, intercept: bool, nan_policy: str, workers: int | None
) -> tuple[Solution, Terms] | None:
    """Fit one line to a short array or series, on the start of one shared array of positions."""
    y, label, library, _ = _opened(y)
    if type(y) is not np.ndarray or y.ndim != 1 or len(y) > _MOST_SHARED_POSITIONS:
        return None
    x = _shared_positions()[: len(y)]
    line = fit_arrays(x, y, None, False, intercept, nan_policy, workers, pool.run)
    return None if line is None else (line, _terms_of_positions(len(y), label, library, False))


@cache
def _shared_positions() -> Integers:
    return np.arange(_MOST_SHARED_POSITIONS, dtype=np.int64)


def _fit_trend_of_array(
    y: Any, window: Any, only: Any, intercept: Any, nan_policy: Any, workers: Any
) -> tuple[LineArray, Terms] | None:
    """Fit the slopes alone of the trailing windows of a float64 array or series."""
    y, label, library, index = _opened(y)
    is_array = type(y) is np.ndarray and y.ndim == 1 and y.dtype is _FLOAT64
    if not (is_array and type(window) is int and 2 <= window <= min(len(y), LONGEST_EVEN_WINDOW)):
        return None
    if not (type(only) is type(nan_policy) is str and only == "slope" and nan_policy in _POLICIES):
        return None
    if intercept is not True or not (workers is None or (type(workers) is int and workers > 0)):
        return None
    slopes = np.empty((1, len(y)))
    pool.run(job := EvenWindowsJob(Source(y), window, 0, None, slopes), workers)
    if job.row_flags & (~0 if nan_policy == "raise" else ~ROW_MISSING) or job.has_skipped:
        return None
    layout = _WINDOWS
    if index is not None:
        layout = Layout(0, None, None, (), ["row"], {"row": (("row",), index.copy(deep=True), {})})
    terms = _terms_of_positions(len(y), label, library, True)
    return lines_of_slopes(slopes[0], layout, workers), terms


@lru_cache(256)
def _terms_of_positions(rows: int, y: str | None, library: str | None, has_windows: bool) -> Terms:
    """Return the terms of a line, or of windows, whose x was None."""
    positions = RowPositions(range(rows)) if has_windows else RowPositions(None, rows)
    remembered = Remembered(positions=positions)
    return _line_terms(None, y, library, False, False, None)._replace(remembered=remembered)


def _predict_model(models: ModelArray, terms: Terms, x: object) -> Floats | None:
    """Return the fitted values of a single model of numbers at a float64 array."""
    if models.shape or terms.factors or terms.formula or terms.time_unit:
        return None
    return predict_model(models.form, *models.states, x) if models.is_complete else None


LINE_OF_ARRAYS = Kernel("line_of_arrays", fit_arrays, gain=13)
LINE_OF_COLUMNS = Kernel("line_of_columns", _fit_line_of_columns, gain=3.4)
MODEL_OF_ARRAYS = Kernel("model_of_arrays", _fit_model_of_arrays, gain=15)
LINE_OF_POSITIONS = Kernel("line_of_positions", _fit_line_of_positions, gain=14)
TREND_OF_ARRAY = Kernel("trend_of_array", _fit_trend_of_array, gain=11)
ADD_ROWS = Kernel("add_rows", _add_rows, gain=7.4)
PREDICT_LINE = Kernel("predict_line", predict_line, gain=12)
PREDICT_MODEL = Kernel("predict_model", _predict_model, gain=10)

ALL: list[Kernel[..., object]] = [
    LINE_OF_ARRAYS,
    LINE_OF_COLUMNS,
    MODEL_OF_ARRAYS,
    LINE_OF_POSITIONS,
    TREND_OF_ARRAY,
    ADD_ROWS,
    PREDICT_LINE,
    PREDICT_MODEL,
]
