"""Chooses how the rows of a request are read, and runs the pipeline on them.

The modules for files, streams and Dask are imported only when they are needed.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

from .._base.extras import require
from .._base.options import Options
from .._data.adapters import is_dask, is_dask_frame
from .._data.column import Column
from .._data.dask_inputs import holds_dask
from .._data.keys import key_parts
from .._engine.pipeline import run_pipeline
from .._engine.prepare import prepare as prepare_in_memory
from .._engine.source import MemorySource, Prepare, RowSource
from .._model.inputs import Inputs, names_in, resolve_names
from .._model.observations import Observations
from .._model.spec import LINE, FitSpec
from .._model.window import times_named
from .._results.line_fit import LineFit
from .._results.restricted import check_members, restricted
from .._results.wrapping import as_result, result_type
from .chunks import ChunkedSource
from .csv.file import CsvFile, FileData


def run(spec: FitSpec) -> Any:
    """Return the result of a request: a LineFit, CurveFit, ModelFit or LineEstimate."""
    if spec.only is None:
        return _run(spec)
    check_members(spec.only, result_type(spec.model))
    return restricted(_run(spec), spec.only)


def _run(spec: FitSpec) -> Any:
    """Return the result of a request, with all its members whatever `only` says."""
    spec, is_in_memory = _resolve(spec)
    if is_in_memory:
        if spec.progress:
            return _with_progress_bar(spec)
        return as_result(run_pipeline(MemorySource(prepare_in_memory(spec))))
    if _is_fitted_by_block(spec):
        from .dask.blocks import fit_blocks

        return fit_blocks(spec)
    source = _chunked_source(spec, prepare_in_memory)
    return as_result(source.relabel(run_pipeline(source)))


def open_source(spec: FitSpec, prepare: Prepare) -> RowSource:
    """Return the rows of a request for a single fit. `prepare` makes a problem of each chunk."""
    spec, is_in_memory = _resolve(spec)
    return MemorySource(prepare(spec)) if is_in_memory else _chunked_source(spec, prepare)


def fit_vectors(x: Column, y: Column, options: Options) -> LineFit[float]:
    """Return one line through columns that have been converted already."""
    problem = prepare_in_memory(FitSpec(LINE, Inputs(x, y), options), Observations([x], y))
    line: LineFit[float] = as_result(run_pipeline(MemorySource(problem)))
    return line


def load_inputs(data: Any, inputs: Inputs) -> Inputs:
    """Return the inputs with names replaced by columns, and with all their rows in memory."""
    return _whole_columns(data, inputs).in_memory()


def labels_in_file(data: Any, name: str, numbers: Column) -> Column | None:
    """Return a loaded column as labels, if `data` is a file whose text tells more of them apart."""
    if not _is_file(data):
        return None
    from .files import labels_of_numbers

    return labels_of_numbers(data, name, numbers)


def _resolve(spec: FitSpec) -> tuple[FitSpec, bool]:
    """Return the request with its names looked up and its inputs aligned, as far as they can be.

    Also return whether the rows are now in memory. If not, either `data` is still a file, a stream
    or a Dask frame, or it is None and some inputs are Dask collections.
    """
    inputs, data = spec.inputs, spec.data
    if spec.is_ready:
        return spec, True
    if spec.covariance.kind == "HAC" and data is None and inputs.on is not None:
        inputs = inputs._replace(on=times_named(inputs.on, (inputs.x, inputs.y)))
        spec = spec._replace(inputs=inputs)
    if inputs.absorb is not None and (cause := _cause_of_joint_solve(spec)):
        loaded = _collected_columns(data, inputs, cause)
        return spec._replace(inputs=loaded.in_memory(), data=None).aligned(), True
    if _needs_whole_series(spec):  # so only the series of an N-D array can be read apart
        on = times_named(inputs.on, (inputs.x, inputs.y) if data is None else ())
        who = "a fit with x=None" if spec.has_no_x else "this fit"
        who = f"fit_{spec.model.method.name}" if spec.model.method else who
        spec = spec._replace(inputs=_whole_columns(data, inputs._replace(on=on), who), data=None)
        if holds_dask(spec.inputs.variables) and _are_dask_arrays(spec, spec.inputs):
            return spec._replace(inputs=spec.inputs.with_keys_in_memory()).aligned(), False
        return spec._replace(inputs=spec.inputs.in_memory()).aligned(), True
    if data is not None and _fits_across_columns(spec):
        inputs, data = _whole_columns(data, inputs), None
    if _is_read_in_chunks(data):
        return spec, False

    inputs = resolve_names(data, inputs)
    is_in_dask = holds_dask(tuple(inputs))
    if is_in_dask and _lists_dask(inputs):
        inputs, is_in_dask = inputs.in_memory(), False
    if inputs is not spec.inputs:
        spec = spec._replace(inputs=inputs, data=None)
    spec = spec.aligned()
    has_dask_series = is_in_dask and _has_several_series(spec)
    if has_dask_series and not _are_dask_arrays(spec, spec.inputs.variables):
        return spec._replace(inputs=spec.inputs.in_memory()), True
    return spec, not is_in_dask


def _needs_whole_series(spec: FitSpec) -> bool:
    """Return whether a chunk of rows could not be summed apart from the others."""
    return bool(spec.window or spec.model.method or spec.has_no_x)


def _cause_of_joint_solve(spec: FitSpec) -> str | None:
    """Return, in words, why fixed effects cannot be absorbed a chunk at a time, or else None."""
    inputs = spec.inputs
    keys = names_in(inputs.absorb) if spec.data is not None else None
    if is_dask(inputs.absorb):
        count = inputs.absorb.shape[1] if inputs.absorb.ndim == 2 else 1
    else:
        count = (
            1 if isinstance(inputs.absorb, str) else len(keys or key_parts(inputs.absorb, "absorb"))
        )
    if count > 1:
        return "absorb= with several keys"
    others = {"by": inputs.by, "axis": spec.axis, "counts": inputs.counts}
    return next((f"absorb= with {name}=" for name, own in others.items() if own is not None), None)


def _collected_columns(data: Any, inputs: Inputs, cause: str) -> Inputs:
    """Return the inputs with each name replaced by its column, from a source that can be reread."""
    kind = _stream_kind(data)
    if kind in ("frames", "reader"):
        raise _read_once(f"{cause} reads the rows several times")
    if kind:
        from .streams import collect

        data = collect(kind, data, inputs)
    elif is_dask_frame(data):
        from .dask.rows import needed_part

        data = needed_part(data, inputs).compute()
    return _whole_columns(data, inputs) if _is_file(data) else resolve_names(data, inputs)


def _read_once(cause: str) -> TypeError:
    return TypeError(
        f"{cause}, but this data can be read only once; pass a table, a file, a LazyFrame, a "
        "dataset or a Dask frame"
    )


def _is_fitted_by_block(spec: FitSpec) -> bool:
    """Return whether each block of a Dask array's series gets a fit of its own, with no merge."""
    if spec.data is not None or not (spec.window or _has_several_series(spec)):
        return False
    from .dask.blocks import is_lazy_cube

    return _needs_whole_series(spec) or spec.inputs.by is None or is_lazy_cube(spec)


def _chunked_source(spec: FitSpec, prepare: Prepare) -> ChunkedSource:
    """Return the source for rows that are in Dask, in files or in a stream."""
    data = spec.data
    if data is None and _has_several_series(spec):
        from .dask.blocks import GroupedArraySource

        return GroupedArraySource(spec)
    if data is None or is_dask(data):
        from .dask.rows import DaskSource

        return DaskSource(spec, prepare)
    if _is_file(data):
        from .files import FileSource

        return FileSource(spec, prepare)
    from .streams import StreamSource

    kind = str(_stream_kind(data))
    if spec.covariance.is_robust and kind in ("frames", "reader"):
        raise _read_once(f"{spec.covariance.keyword} reads the rows twice")
    return StreamSource(spec, prepare, kind)


def _with_progress_bar(spec: FitSpec) -> Any:
    """Fit rows in memory under a progress bar that has a single step."""
    with require("tqdm.auto", "progress=True", "progress").tqdm(total=1, unit="fit") as bar:
        result = as_result(run_pipeline(MemorySource(prepare_in_memory(spec))))
        bar.update()
    return result


def _whole_columns(data: Any, inputs: Inputs, who: str = "this fit") -> Inputs:
    """Return the inputs with each name replaced by its column, which may be loaded from a file."""
    if _is_file(data):
        from .files import load

        data = load(data, inputs)
    elif _is_read_in_chunks(data):
        how = "data.compute()" if is_dask(data) else "a table, or the path of a file"
        how = "data.collect()" if _stream_kind(data) == "polars" else how
        raise TypeError(f"{who} needs all its rows in memory, not in a stream; pass {how}")
    return resolve_names(data, inputs)


def _has_several_series(spec: FitSpec) -> bool:
    return spec.axis is not None and spec.rank > 1


def _fits_across_columns(spec: FitSpec) -> bool:
    """Return whether each row of a table is a series, held in the columns that y names."""
    y = spec.inputs.y
    return spec.axis not in (None, 0) and isinstance(y, list | tuple) and bool(names_in(y))


def _are_dask_arrays(spec: FitSpec, values: Sequence[Any]) -> bool:
    """Return whether a request's variables are N-D arrays, with no Dask frame among `values`."""
    x, *others = spec.inputs.variables
    single_columns = others if spec.model.is_multiple else [x, *others]
    has_dictionary = any(isinstance(value, dict) for value in single_columns)
    leaves = [leaf for v in values for leaf in (v.values() if isinstance(v, dict) else [v])]
    has_frame = any(map(is_dask_frame, leaves))
    return spec.rank > 1 and not (has_frame or has_dictionary or _lists_dask(spec.inputs))


def _lists_dask(inputs: Inputs) -> bool:
    """Return whether some variable is a list or a tuple of Dask collections."""
    return any(type(value) in (list, tuple) and holds_dask(value) for value in inputs.variables)


def _is_file(data: object) -> TypeGuard[FileData]:
    return isinstance(data, (str, CsvFile, os.PathLike))


def _stream_kind(data: object) -> str | None:
    """Return which of the kinds of stream that `streams.py` reads `data` is, or None."""
    kind = type(data)
    library = kind.__module__.lstrip("_").partition(".")[0]
    if library == "duckdb" and hasattr(kind, "project"):
        return "duckdb"
    if library == "polars" and hasattr(kind, "collect"):
        return "polars"
    if library == "pyarrow" and hasattr(kind, "scanner"):
        return "dataset"
    if library == "pyarrow" and hasattr(kind, "read_next_batch"):
        return "reader"
    return "frames" if isinstance(data, Iterator) else None


def _is_read_in_chunks(data: object) -> bool:
    return data is not None and (is_dask(data) or _is_file(data) or _stream_kind(data) is not None)
