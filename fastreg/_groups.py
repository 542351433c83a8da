"""`fit_groups`: a line for each distinct key."""

from typing import Any

from numpy.typing import ArrayLike

from . import _threads
from ._columns import as_columns, as_vectors, sources_of
from ._core import GroupWalk, Ranks, RevisitJob, SumGroupsJob
from ._faults import check_rows
from ._keys import check_present, find_groups, key_columns
from ._line_fit import LineFit
from ._options import NanPolicy, as_options
from ._table import Layout, Output, frozen
from ._variables import Context

_COST_PER_ROW = 2


def fit_groups(
    x: ArrayLike,
    y: ArrayLike,
    by: Any,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str = "day",
    workers: int | None = None,
) -> LineFit:
    """Fit a line to each group of rows.

    Parameters
    ----------
    by : array-like of shape (n,), or a list of them
        Each row's key, in any order: integers, booleans, strings or dates. A missing key is an
        error unless `nan_policy="omit"`.

    The other arguments are those of `fit`. The result's fields have an entry for each of its
    `keys`, which ascend.

    Examples
    --------
    >>> import fastreg
    >>> lines = fastreg.fit_groups([1, 1, 2, 2], [0, 5, 3, 4], by=["b", "a", "b", "a"])
    >>> lines.keys.tolist(), lines.slope.tolist()
    (['a', 'b'], [-1.0, 3.0])
    """
    options = as_options(intercept, nan_policy, per, workers)
    columns, parts = as_vectors(*as_columns(x, y, weights)), key_columns(by)
    key_vectors = [part.column for part in parts]
    as_vectors(*columns, *key_vectors)
    if not options.omits:
        check_present(key_vectors)
    rows = len(columns[0].values)
    threads = _threads.thread_count(_COST_PER_ROW * rows, options.workers)
    reader, distinct, keys = find_groups(parts, threads)

    output = Output(len(distinct), columns, options)
    shared = *sources_of(columns), reader, Ranks(distinct), output.results, threads
    summed = SumGroupsJob(*shared)
    _walk(summed, rows, threads)
    check_rows(summed.saw, [*columns, *(c for c in key_vectors if c.mask_omits)], options)
    if summed.needs_revisit:
        revisit = RevisitJob(*shared)
        revisit.prepare(summed)
        del summed
        _walk(revisit, rows, threads)
    return LineFit(output.table(Layout(keys=frozen(keys))), Context.of_columns(columns, per))


def _walk(job: GroupWalk, rows: int, threads: int) -> None:
    _threads.run_in_slices(job, rows, threads)
    job.select_solving()
    _threads.run(job, threads)
