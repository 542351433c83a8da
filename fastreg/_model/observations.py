"""The columns of a fit: its predictors, y and the weights."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._base.wide import WIDE
from .._core import Source
from .._data.categories import as_predictor
from .._data.column import Column
from .._data.containers import column_names, columns_in, has_named_columns, is_xarray
from .._data.convert import as_column, as_floats, as_vectors, unwrap
from .._data.series import as_series

MOST_PREDICTORS = 4096

Read = Callable[[Any, str], Column]  # `as_column`, or `unwrap` to leave Dask arrays as they are


class Observations(NamedTuple):
    xs: Sequence[Column]
    y: Column
    weights: Column | None = None

    @classmethod
    def of_line(cls, x: Any, y: Any, weights: Any = None, read: Read = as_column) -> "Observations":
        return cls([read(x, "x")], read(y, "y"), _weights(weights, read))

    @classmethod
    def of_multiple(
        cls, x: Any, y: Any, weights: Any = None, read: Read = as_column
    ) -> "Observations":
        is_numbers = type(x) is np.ndarray and x.dtype.kind in "fiub"
        xs = as_predictors(x, read if is_numbers else partial(as_predictor, read=read))
        return cls(xs, read(y, "y"), _weights(weights, read))

    @property
    def columns(self) -> list[Column]:
        return [*self.xs, self.y, self.weights] if self.weights else [*self.xs, self.y]

    def holding(self, columns: Sequence[Column]) -> "Observations":
        """Other columns in the same roles."""
        count = len(self.xs)
        return Observations(columns[:count], *columns[count:])

    def mapped(self, function: Callable[[Column], Column]) -> "Observations":
        return self.holding([*map(function, self.columns)])

    def as_vectors(self) -> "Observations":
        columns = as_vectors(*self.columns)
        return self if columns[0] is self.xs[0] else self.holding(columns)

    def sources(self) -> list[Source | None]:
        """In the order that the core's models take them."""
        return [self.weights and self.weights.source(), *(c.source() for c in (*self.xs, self.y))]

    def line_sources(self) -> tuple[Source, Source, Source | None]:
        return self.xs[0].source(), self.y.source(), self.weights and self.weights.source()


def _weights(weights: Any, read: Read) -> Column | None:
    column = None if weights is None else read(weights, "weights")
    if column and column.clock:
        raise TypeError(f"{column.name} must be numbers, not {column.clock.noun}")
    return column


class Unnamed(int):
    """In a dictionary of predictors, the key of one that is known only by its place."""


def as_predictors(data: Any, read: Read = as_column) -> list[Column]:
    """A matrix, a frame, or a dictionary of columns, as one column each."""
    keys, parts = predictors_in(data)
    check_distinct(keys)
    return [
        read(values, "X")
        if type(key) is Unnamed
        else read(values, f"X[{key!r}]")._replace(label=str(key))
        for key, values in zip(keys, parts, strict=True)
    ]


def predictors_in(data: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """Their keys, and their values as they are held."""
    if type(data).__module__.startswith("scipy.sparse"):
        raise TypeError("X is sparse, which is not supported; pass X.toarray()")
    if has_named_columns(data):
        check_width(len(column_names(data)))
        keys, values = zip(*columns_in(data), strict=True)
        return keys, values
    if as_series(data) is not None or (
        is_xarray(data) and data.ndim == 1
    ):  # whose categories are still to be read
        return [Unnamed(0)], [data]
    matrix = unwrap(data, "X")
    if matrix.values.ndim == 1:
        return [Unnamed(0)], [matrix]
    if matrix.values.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, predictors), not {matrix.values.shape}. For predictors "
            "that are shaped like y, pass a dictionary of them"
        )
    if matrix.values.dtype.kind in "UST":  # NumPy has made text of any numbers in it too
        as_column(matrix, "X")
    columns = split_last(matrix)
    labels = matrix.column_labels
    return list(map(Unnamed, range(len(columns))) if labels is None else labels), columns


def split_last(matrix: Column) -> list[Column]:
    """Along its last dimension, which is that of the predictors."""
    check_width(matrix.values.shape[-1])
    rest = matrix._replace(label=None, column_labels=None, dims=matrix.dims and matrix.dims[:-1])
    rest = rest._replace(across=str(matrix.dims[-1]) if matrix.dims else None)
    return [
        rest.viewed(lambda a, j=j: a[..., j])._replace(name=f"X[:, {j}]")  # type: ignore[misc]
        for j in range(matrix.values.shape[-1])
    ]


def check_distinct(keys: Sequence[Any]) -> None:
    name, count = Counter(map(str, keys)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"X has two columns named {name!r}")


def check_width(count: int) -> None:
    if not 1 <= count <= MOST_PREDICTORS:
        raise ValueError(f"X has {count:,} columns, but must have from 1 to {MOST_PREDICTORS:,}")


def epsilon_of(column: Column) -> float:
    """How far a value may have been rounded, relative to its size, before it was given."""
    dtype: Any = np.dtype(float) if column.values.dtype == WIDE else column.values.dtype
    return max(float(np.finfo(dtype).eps), 2.0**-52) if dtype.kind == "f" else 0.0


def check_has_times(observed: Observations, per: str, is_part: bool = False) -> None:
    """Raise if `per` would have no effect, because neither y nor any predictor holds times."""
    columns = [*observed.xs, observed.y]
    if any(column.clock for column in columns):
        return
    # In a part of a stream, a column that has no values has no type to judge.
    if not (is_part and any(np.isnan(as_floats(c, c.name)).all() for c in columns)):
        raise ValueError(per_without_times(per))


def per_without_times(per: str) -> str:
    return (
        f"per is {per!r}, but neither y nor a predictor holds dates or durations. Numbers keep "
        "their own unit, so leave per out and rescale the slope, or convert them to dates"
    )
