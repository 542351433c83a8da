"""The one driver. It alone decides how rows are read: from memory, files, a stream or Dask."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from .._base.extras import require
from .._base.options import Options, as_flag
from .._core import Field
from .._data.containers import is_dask, is_dask_frame, is_dict_or_dataset, is_xarray, rank_of
from .._data.lazy import holds_dask
from .._data.together import materialize
from .._engine.aggregate import Aggregate
from .._engine.faults import check_status
from .._engine.fitting import fitted, fitted_from
from .._engine.lines import solve_line
from .._engine.lost_digits import checked_against_rows
from .._engine.problem import Problem, posed
from .._model.choices import (
    LINE,
    Model,
    WhichRows,
    check_combination,
    inputs_of,
    line_context,
    remembered,
)
from .._model.dimensions import by_dimension, with_rows_first
from .._model.inputs import Names, as_list, keys_in, names_in, resolve
from .._model.observations import Observations, check_has_times, check_width
from .._model.remembered import NOTHING
from .._model.times import times_named
from .._results.line_fit import LineFit
from .._results.wrapping import as_result
from .csv.file import CsvFile
from .parts import Consume, TallyPart, tallied_parts

_UNEXPLAINED = int(Field.UNEXPLAINED)
_ROWS_PER_MERGE = 1 << 16
_ROWS_PER_MERGE_OF_GROUPS = 1 << 20  # or more, if the groups are many


def run(
    inputs: Sequence[Any],
    model: Model,
    rows: WhichRows,
    options: Options,
    data: Any = None,
    progress: bool = False,
) -> Any:
    """The inputs are x, y, the weights or None, and any keys; see ROLES."""
    check_combination(inputs, model, rows, options.intercept)
    try:
        return _run(inputs, model, rows, options, data, as_flag("progress", progress))
    except (TypeError, ValueError) as error:
        if model.sure.kind == "sigma":  # which has taken the weights' place among the inputs
            error.args = (re.sub(r"^weights (?=is |must |\()", "sigma ", str(error)),)
        raise


def _run(
    inputs: Sequence[Any],
    model: Model,
    rows: WhichRows,
    options: Options,
    data: Any,
    progress: bool,
) -> Any:
    if data is not None:
        inputs = _with_named_predictors(inputs, model)
    if data is not None or callable(inputs[2]) or model.sure.sigma or rows.window:
        model = model._replace(remembered=remembered(inputs, model.sure, rows, data))
        inputs = (*inputs[:2], None, *inputs[3:]) if callable(inputs[2]) else inputs
    if rows.window:
        return _in_windows(inputs, model, rows, options, data, progress)
    if data is not None and _needs_whole_rows(inputs, rows):
        data, inputs = None, _looked_up(data, inputs)
    data, inputs, is_in_parts = _in_parts(data, inputs)
    if data is None:
        inputs, rows = _aligned(inputs, model, rows)
    if not is_in_parts:
        return _in_memory(inputs, model, rows, options, progress)
    if data is None and rows.axis is not None and _rank(inputs, model) > 1:
        return _of_dask_arrays(inputs, model, rows, options, progress)
    if model.sure.is_robust and _stream_kind(data) in ("frames", "reader"):
        raise TypeError(
            f"{model.sure.keyword} reads the rows twice, but this data can be read only once; "
            "pass a table, a file, a LazyFrame, a dataset or a Dask frame"
        )

    def read(consume: Consume) -> Any:
        each = partial(of_inputs if data is None else _of_table, consume, model, rows)
        return _reduced(data, inputs, each, options, progress)

    aggregate = _as_meant(tallied_parts(read, model.sure, options), data)
    return as_result(fitted_from(aggregate, model.sure, options))


def tally_all(
    data: Any, inputs: Sequence[Any], tally_part: TallyPart, options: Options
) -> Aggregate:
    """Of one fit, from any source."""
    data, (x, *others), is_in_parts = _in_parts(data, inputs)
    inputs = with_rows_first(x, others[0]), *others
    if is_in_parts:
        return _as_meant(_reduced(data, inputs, tally_part, options, False), data)
    aggregate: Aggregate = tally_part(inputs, options, 0)
    return aggregate


def _as_meant(aggregate: Aggregate, data: Any) -> Aggregate:
    if not _is_file(data):
        return aggregate
    from .files import as_files_meant

    return as_files_meant(aggregate, data)


def of_inputs(
    consume: Consume,
    model: Model,
    rows: WhichRows,
    inputs: Sequence[Any],
    options: Options,
    first_row: int,
) -> Any:
    """What `consume` makes of a part's problem."""
    observed = model.observed(inputs)
    if first_row:
        observed = observed.mapped(lambda column: column._replace(first_row=first_row))
    return consume(posed(model, observed, keys_in(inputs), rows, options, is_part=True))


def _of_table(
    consume: Consume,
    model: Model,
    rows: WhichRows,
    inputs: Sequence[Any],
    options: Options,
    first_row: int,
) -> Any:
    if rows.axis not in (None, 0) and not isinstance(rows.axis, str) and _rank(inputs, model) > 1:
        raise ValueError(
            f"axis is {rows.axis}, but a stream's parts follow each other along axis 0"
        )
    inputs, rows = _aligned(inputs, model, rows)
    return of_inputs(consume, model, rows, inputs, options, first_row)


def loaded(data: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    """For a fit that needs all its rows in memory."""
    return materialize(_looked_up(data, inputs))


def labels_in_file(data: Any, name: str, numbers: Any) -> Any:
    """Return a loaded column as labels, if `data` is a file whose text tells more of them apart."""
    if not _is_file(data):
        return None
    from .files import labels_of_numbers

    return labels_of_numbers(data, name, numbers)


def fit_vectors(observed: Observations, options: Options, raises: bool = True) -> LineFit:
    """One line, for callers whose columns are in memory. Unless it `raises`, it may be NaN."""
    observed = observed.as_vectors()
    if options.has_per:
        check_has_times(observed, options.per)
    solution = solve_line(observed, options)
    if raises and solution.status:
        check_status(solution.status, solution.n, options.intercept)
    if solution.get(_UNEXPLAINED) == 0:
        problem = Problem(observed, LINE.terms(observed, options.per), options)
        solution = checked_against_rows(problem, solution)
    return LineFit(solution, line_context(observed, options.per))


def _in_memory(
    inputs: Sequence[Any], model: Model, rows: WhichRows, options: Options, progress: bool = False
) -> Any:
    if progress:
        with require("tqdm.auto", "progress=True", "progress").tqdm(total=1, unit="fit") as bar:
            result = _in_memory(inputs, model, rows, options)
            bar.update()
        return result
    observed, keys = model.observed(inputs), keys_in(inputs)
    is_plain = model._replace(remembered=NOTHING) == LINE and not model.remembered.function
    if rows.axis is None and not keys and is_plain:
        return fit_vectors(observed, options)._remembering(model.remembered)
    return as_result(fitted(posed(model, observed, keys, rows, options), model.sure))


def _in_windows(
    inputs: Sequence[Any],
    model: Model,
    rows: WhichRows,
    options: Options,
    data: Any,
    progress: bool,
) -> Any:
    """Each series must be whole, so only Dask arrays of many are read a part at a time."""
    assert rows.window is not None
    by = inputs[3] if inputs[3:] else None
    on = times_named(rows.window.on, inputs[:2] if data is None else ())
    given = _looked_up(data, (*inputs[:3], by, on))
    is_in_blocks = holds_dask(tuple(given[:3])) and _stays_in_blocks(given, model)
    given = (*given[:3], *materialize(given[3:], True)) if is_in_blocks else materialize(given)
    rows = rows._replace(window=rows.window._replace(on=given[4]))
    inputs, rows = _aligned(inputs_of(*given[:4]), model, rows)
    if not is_in_blocks:
        return _in_memory(inputs, model, rows, options, progress)
    from .dask.blocks import fit_blocks

    return fit_blocks(inputs, model, rows, options, progress)


def _stays_in_blocks(inputs: Sequence[Any], model: Model) -> bool:
    """Of inputs that hold Dask: whether they are N-D arrays, and not frames or lists of columns."""
    tables = inputs[model.is_multiple : 3]
    return _rank(inputs, model) > 1 and not (
        any(map(is_dask_frame, _leaves(inputs)))
        or any(isinstance(value, dict) for value in tables)
        or _lists_dask(inputs)
    )


def _lists_dask(inputs: Sequence[Any]) -> bool:
    return any(type(value) in (list, tuple) and holds_dask(value) for value in inputs[:3])


def _with_named_predictors(inputs: Sequence[Any], model: Model) -> Sequence[Any]:
    predictors = as_list(inputs[0]) if model.is_multiple else inputs[0]
    if isinstance(predictors, Names):
        check_width(len(predictors))
    return predictors, *inputs[1:]


def _needs_whole_rows(inputs: Sequence[Any], rows: WhichRows) -> bool:
    """As a fit across the columns of each row does."""
    return (
        rows.axis not in (None, 0)
        and isinstance(inputs[1], list | tuple)
        and bool(names_in(inputs[1]))
    )


def _rank(inputs: Sequence[Any], model: Model) -> int:
    x, y, weights = inputs[:3]
    if model.is_multiple:
        x = max(x.values(), key=rank_of, default=None) if is_dict_or_dataset(x) else None
    return max(map(rank_of, (x, y, weights)))


def _aligned(inputs: Sequence[Any], model: Model, rows: WhichRows) -> tuple[Any, WhichRows]:
    """With xarray's dimensions matched, and the axis a number; None if there is one series."""
    is_grouped, is_line = "by" in keys_in(inputs), model.kind == "line" and model.curve is None
    has_default = bool(rows.window) or (is_grouped and rank_of(inputs[1]) > 1)
    if rows.axis is not None or has_default or (is_line and not is_grouped):
        inputs, axis, dims = by_dimension(
            inputs, rows.axis, model.is_multiple, has_default, rows.window and rows.window.on
        )
        return inputs, WhichRows(axis, rows.window, dims)
    if model.is_multiple and is_xarray(inputs[0]):
        return (with_rows_first(*inputs[:2]), *inputs[1:]), rows
    return inputs, rows


def _of_dask_arrays(
    inputs: Sequence[Any], model: Model, rows: WhichRows, options: Options, progress: bool
) -> Any:
    """N-D input with an axis."""
    from .dask.blocks import fit_blocks, is_lazy_cube, tally_groups

    if not _stays_in_blocks(inputs[:3], model):
        return _in_memory(materialize(inputs), model, rows, options, progress)
    if "by" not in keys_in(inputs) or is_lazy_cube(inputs, rows, progress):
        inputs = *inputs[:3], *materialize(inputs[3:], True)
        return fit_blocks(inputs, model, rows, options, progress)
    aggregate = tally_groups(inputs, model, rows, options, progress)
    return as_result(fitted_from(aggregate, model.sure, options))


def _leaves(inputs: Sequence[Any]) -> list[Any]:
    return [v for value in inputs for v in (value.values() if isinstance(value, dict) else [value])]


def _is_file(data: object) -> bool:
    return isinstance(data, (str, CsvFile, os.PathLike))


def _stream_kind(data: object) -> str | None:
    home, kind = type(data).__module__.lstrip("_").partition(".")[0], type(data)
    if home == "duckdb" and hasattr(kind, "project"):
        return "duckdb"
    if home == "polars" and hasattr(kind, "collect"):
        return "polars"
    if home == "pyarrow" and hasattr(kind, "scanner"):
        return "dataset"
    if home == "pyarrow" and hasattr(kind, "read_next_batch"):
        return "reader"
    return "frames" if isinstance(data, Iterator) else None


def _is_lazy(data: object) -> bool:
    return data is not None and (is_dask(data) or _is_file(data) or _stream_kind(data) is not None)


def _looked_up(data: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    """With each name replaced by its column, which is loaded if it is in a file."""
    if data is not None and _is_file(data):
        from .files import load

        data = load(data, inputs)
    elif _is_lazy(data):
        how = "data.compute()" if is_dask(data) else "a table, or the path of a file"
        how = "data.collect()" if _stream_kind(data) == "polars" else how
        raise TypeError(f"this fit needs all its rows in memory, not in a stream; pass {how}")
    return resolve(data, *inputs)


def _in_parts(data: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any], bool]:
    """`data` and the inputs, and whether they come a part at a time. If not, they are in memory."""
    if _is_lazy(data):
        return data, inputs, True
    inputs = resolve(data, *inputs)
    if not holds_dask(tuple(inputs)):
        return None, inputs, False
    if _lists_dask(inputs):
        return None, materialize(inputs), False
    return None, inputs, True


def _reduced(
    data: Any, inputs: Sequence[Any], tally_part: TallyPart, options: Options, progress: bool
) -> Any:
    """Of a lazy source or, without one, of inputs that hold Dask collections."""
    if data is None or is_dask(data):
        from .dask.rows import reduce_collection

        return reduce_collection(data, inputs, tally_part, options, progress)
    from .streams import Reduction, reduce_stream

    fewest_rows = _ROWS_PER_MERGE_OF_GROUPS if keys_in(inputs) else _ROWS_PER_MERGE
    reduction = Reduction(inputs, tally_part, options, fewest_rows)
    if _is_file(data):
        from .files import reduce_files

        return reduce_files(data, reduction, progress)
    return reduce_stream(str(_stream_kind(data)), data, reduction, progress)
