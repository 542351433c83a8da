"""Gathers the cross-products of several predictors, as precisely as their conditioning needs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import pool
from .._base.options import Options
from .._base.wide import WIDE
from .._core import CrossJob, CrossMoments, Plan
from .._input.column import Column
from .._input.containers import column_names, columns_in, has_named_columns
from .._input.door import as_column, as_vectors, as_weights, unwrap
from .faults import check_rows

MOST_PREDICTORS = 4096
_ALWAYS_EXACT = 1 << 21  # products; up to here, double-double takes about a millisecond
_MOST_PASSES = 24  # one is usual, after the sample; only extreme weights need over four


class Design(NamedTuple):
    xs: Sequence[Column]
    y: Column
    weights: Column | None

    @property
    def columns(self) -> list[Column]:
        return [*self.xs, self.y, *([self.weights] if self.weights else [])]

    def every(self, step: int) -> "Design":
        def thin(column: Column) -> Column:
            return column.viewed(lambda a: a[::step])

        return Design([*map(thin, self.xs)], thin(self.y), self.weights and thin(self.weights))


def as_predictors(data: Any) -> list[Column]:
    """A matrix, a frame, or a dictionary of columns, as 1-D columns."""
    if type(data).__module__.startswith("scipy.sparse"):
        raise TypeError("X is sparse, which is not supported; pass X.toarray()")
    if has_named_columns(data):
        check_width(len(column_names(data)))
        named = columns_in(data)
    else:
        matrix = unwrap(data, "X")
        if matrix.values.ndim == 1:
            return [as_column(matrix, "X")]
        columns = _split(matrix)
        if matrix.column_labels is None:
            return [as_column(column, "X") for column in columns]
        named = list(zip(matrix.column_labels, columns, strict=True))
    name, count = Counter(str(key) for key, _ in named).most_common(1)[0]
    if count > 1:
        raise ValueError(f"X has two columns named {name!r}")
    return [as_column(values, f"X[{key!r}]")._replace(label=str(key)) for key, values in named]


def _split(matrix: Column) -> list[Column]:
    shape = matrix.values.shape
    if len(shape) != 2:
        raise ValueError(f"X must have shape (rows, predictors), not {shape}")
    check_width(shape[1])
    rest = matrix._replace(label=None, column_labels=None, dims=matrix.dims and matrix.dims[:1])
    return [
        rest.viewed(lambda a, j=j: a[:, j])._replace(name=f"X[:, {j}]")  # type: ignore[misc]
        for j in range(shape[1])
    ]


def check_width(count: int) -> None:
    if not 1 <= count <= MOST_PREDICTORS:
        raise ValueError(f"X has {count:,} columns, but must have from 1 to {MOST_PREDICTORS:,}")


def as_design(predictors: Any, y: Any, weights: Any) -> Design:
    design = Design(as_predictors(predictors), as_column(y, "y").squeezed(), as_weights(weights))
    for column in design.xs:
        if column.is_categorical:
            raise TypeError(
                f"{column.name} is categorical, and a category is not a number. Make indicator "
                "columns of it, as pandas.get_dummies does, or cast it to numbers if it is one"
            )
    if design.y.values.ndim > 1:
        raise ValueError(
            f"y has shape {design.y.values.shape}, but must be 1-D: fit one y at a time"
        )
    if design.y.values.shape == (len(design.xs),) != design.xs[0].values.shape:
        raise ValueError(
            f"X has {len(design.xs[0].values)} rows but y has {len(design.xs)}; X looks "
            "transposed, since it needs a row for each value of y"
        )
    as_vectors(*design.columns)
    return design


def epsilon_of(column: Column) -> float:
    """How far a value may have been rounded, relative to its size, before it was given."""
    dtype: Any = np.dtype(float) if column.values.dtype == WIDE else column.values.dtype
    return max(float(np.finfo(dtype).eps), 2.0**-52) if dtype.kind == "f" else 0.0


def gather(design: Design, options: Options, basis: Any = None) -> CrossMoments:
    """With a polynomial `basis`, the predictors are its polynomials in the one x."""
    width, rows = basis.degree if basis else len(design.xs), len(design.y.values)
    plan = Plan(width, rows * (width + 2) ** 2 <= _ALWAYS_EXACT or rows <= width + 1)
    step = rows // max(1024, 8 * width)
    if step >= 4:
        _refine(design.every(step | 1), plan, options._replace(nan_policy="omit"), basis, False)
    return _refine(design, plan, options, basis, True)


def _refine(
    design: Design, plan: Plan, options: Options, basis: Any, is_whole: bool
) -> CrossMoments:
    xs, y = [column.source() for column in design.xs], design.y.source()
    weights = design.weights.source() if design.weights else None
    for _ in range(_MOST_PASSES):
        job = CrossJob(xs, y, weights, plan, *(basis or ()))
        pool.run_in_slices(job, len(design.y.values), options.workers)
        if is_whole:
            check_rows(job.saw, design.columns, options)
        if job.review():
            break
    return job.moments
