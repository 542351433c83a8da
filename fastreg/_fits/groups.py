"""`fit_groups`: a line for each distinct key."""

from typing import Any

from .._base.options import NanPolicy, as_options
from .._engine.grouped_lines import GroupedRows, summarise_groups
from .._results.line_fit import LineFit
from .._sources.driver import in_parts, reduced

_ROWS_PER_MERGE = 1 << 20  # of a stream; each merge costs in proportion to the groups


def fit_groups(
    x: Any,
    y: Any,
    by: Any,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    nan_policy: NanPolicy = "raise",
    per: str = "day",
    workers: int | None = None,
    progress: bool = False,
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
    data, inputs, is_in_parts = in_parts(data, (x, y, weights, by))
    if is_in_parts:
        summary = reduced(data, inputs, summarise_groups, options, progress, _ROWS_PER_MERGE)
        lines: LineFit = summary.result(options)
        return lines
    rows = GroupedRows(inputs, options)
    summed = rows.summed()
    rows.solve(summed)
    if summed.needs_revisit:
        rows.revisit(summed)
    return LineFit(rows.output.table(rows.layout), rows.context)
