"""The columns of a fit: its predictors, y and the weights."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._base.double_double import DOUBLE_DOUBLE
from .._core import Source
from .._data.adapters import has_named_columns, is_xarray
from .._data.adapters.series import as_series
from .._data.categories import as_predictor
from .._data.column import Column, Read
from .._data.convert import USER_DEFINED, as_column, as_floats, as_vectors, unwrap
from .._data.labels import column_names, columns_in

MAX_PREDICTORS = 4096


class Observations(NamedTuple):
    """The converted variables of a fit. The weights may be a column of sigmas.

    For York's line, the x in `xs` is followed by sigma_x, sigma_y and their correlation.
    """

    xs: Sequence[Column]
    y: Column
    weights: Column | None = None

    @property
    def columns(self) -> list[Column]:
        return [*self.xs, self.y, self.weights] if self.weights else [*self.xs, self.y]

    def with_columns(self, columns: Sequence[Column]) -> "Observations":
        """Return other columns in the same roles, given in the order of `columns`."""
        count = len(self.xs)
        return Observations(columns[:count], *columns[count:])

    def map(self, function: Callable[[Column], Column]) -> "Observations":
        """Return the observations with a function applied to each column."""
        xs, y, weights = self
        return Observations([*map(function, xs)], function(y), weights and function(weights))

    def as_vectors(self) -> "Observations":
        """Return the observations, checked to have 1-D columns of one length."""
        columns = as_vectors(*self.columns)
        return self if columns[0] is self.xs[0] else self.with_columns(columns)

    def sources(self, in_pieces: bool = False) -> list[Source | None]:
        """Return the core's views of the weights, each predictor and y, as its models take them."""
        weights = self.weights and self.weights.source(in_pieces)
        return [weights, *[x.source(in_pieces) for x in self.xs], self.y.source(in_pieces)]

    def line_sources(self, in_pieces: bool = False) -> tuple[Source, Source, Source | None]:
        """Return the core's views of x, y and the weights, as its line kernels take them."""
        weights = self.weights and self.weights.source(in_pieces)
        return self.xs[0].source(in_pieces), self.y.source(in_pieces), weights


def read_weights(weights: Any, role: str, read: Read = as_column) -> Column | None:
    """Return weights or errors as a column of numbers, or None if the argument is absent."""
    if weights is None:
        return None
    column = read(weights, role)
    if column.clock:
        raise TypeError(f"{column.name} must be numbers, not {column.clock.noun}")
    return column


def read_predictors(data: Any, read: Read = as_column) -> list[Column]:
    """Return the columns of a multiple regression's X. Text and categories become codes."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        if data.ndim == 2 and data.dtype.isbuiltin != USER_DEFINED:
            return split_last(Column("X", data))
        return as_predictors(data, read)
    return as_predictors(data, partial(as_predictor, read=read))


class Unnamed(int):
    """The position of a predictor that has no name, used as its key in a dictionary of predictors.

    It has a type of its own so that it is not taken for an integer that the user chose as a name.
    """


def as_predictors(data: Any, read: Read = as_column) -> list[Column]:
    """Return a column for each predictor in a matrix, a frame or a dictionary of columns."""
    keys, parts = predictors_in(data)
    check_distinct(keys)
    return [
        read(values, "X")
        if type(key) is Unnamed
        else read(values, f"X[{key!r}]")._replace(label=str(key))
        for key, values in zip(keys, parts, strict=True)
    ]


def predictors_in(data: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """Return the key of each predictor in X, and its values in the container that holds them."""
    if type(data).__module__.startswith("scipy.sparse"):
        raise TypeError("X is sparse, which is not supported; pass X.toarray()")
    if has_named_columns(data):
        check_width(len(column_names(data)))
        keys, values = zip(*columns_in(data), strict=True)
        return keys, values
    # A series stays in its container, since it may hold categories that are still to be read.
    if as_series(data) is not None or (is_xarray(data) and data.ndim == 1):
        return [Unnamed(0)], [data]
    matrix = unwrap(data, "X")
    if matrix.values.ndim == 1:
        return [Unnamed(0)], [matrix]
    if matrix.values.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, predictors), not {matrix.values.shape}. For predictors "
            "that are shaped like y, pass a dictionary of them"
        )
    if matrix.values.dtype.kind in "UST":
        as_column(matrix, "X")  # This raises, since NumPy has made text of any numbers in it too.
    columns = split_last(matrix)
    labels = matrix.column_labels
    return list(map(Unnamed, range(len(columns))) if labels is None else labels), columns


def split_last(matrix: Column) -> list[Column]:
    """Return a column for each index of an array's last axis, which is that of the predictors."""
    values, mask, dims = matrix.values, matrix.mask, matrix.dims
    check_width(values.shape[-1])
    across = str(dims[-1]) if dims else None
    shared = matrix._replace(label=None, column_labels=None, dims=dims and dims[:-1], across=across)
    return [
        Column(f"X[:, {j}]", values[..., j], None if mask is None else mask[..., j], *shared[3:])
        for j in range(values.shape[-1])
    ]


def check_distinct(keys: Sequence[object]) -> None:
    """Raise if two predictors have the same name."""
    if len(set(map(str, keys))) < len(keys):
        name = Counter(map(str, keys)).most_common(1)[0][0]
        raise ValueError(f"X has two columns named {name!r}")


def check_width(count: int) -> None:
    """Raise unless a model may have this many predictors."""
    if not 1 <= count <= MAX_PREDICTORS:
        raise ValueError(f"X has {count:,} columns, but must have from 1 to {MAX_PREDICTORS:,}")


@cache
def epsilon_of(dtype: np.dtype[Any]) -> float:
    """Return the relative error with which a value may have been rounded to this dtype."""
    if dtype == DOUBLE_DOUBLE:
        return 2.0**-52
    return max(float(np.finfo(dtype).eps), 2.0**-52) if dtype.kind == "f" else 0.0


def check_has_times(observed: Observations, per: str, is_chunk: bool = False) -> None:
    """Raise if `per` would have no effect, because neither y nor any predictor holds times."""
    columns = [*observed.xs, observed.y]
    if any(column.clock for column in columns):
        return
    # In a chunk of a stream, a column whose values are all missing might be meant as times.
    if not (is_chunk and any(np.isnan(as_floats(c, c.name)).all() for c in columns)):
        raise ValueError(per_without_times(per))


def per_without_times(per: str) -> str:
    """Return the error message for a `per` that has no times to apply to."""
    return (
        f"per is {per!r}, but neither y nor a predictor holds dates or durations. Numbers keep "
        "their own unit, so leave per out and rescale the slope, or convert them to dates"
    )
