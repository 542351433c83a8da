"""`data=` as a path or a glob: each file is read as a stream of its own."""

import glob
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from .._base.extras import require
from .._engine.tally import Tally
from .._input.containers import columns_in
from .._input.door import as_column
from .._input.names import Names, key_names, names_in, needed_columns
from .._input.stacking import concatenated
from .csv.file import CsvFile, checked
from .csv.keys import joined_keys, with_typed_keys
from .csv.reader import connect, read_csv
from .csv.sheet import header_places
from .parts import naming
from .streams import BATCH_ROWS, Reduction, Stream, arrow_stream, progress_bar, tables_of

_OTHER_FORMATS = (
    ".xls",
    ".xlsx",
    ".xlsm",
    ".ods",
    ".json",
    ".jsonl",
    ".feather",
    ".nc",
    ".zip",
    ".bz2",
    ".xz",
)


def _paths(pattern: Any) -> list[str]:
    """A file that has the very name comes before a glob."""
    pattern = os.path.expanduser(os.fsdecode(pattern))
    if os.path.isdir(pattern):
        raise IsADirectoryError(
            f"data is the folder {pattern!r}; pass a glob, as in 'folder/*.csv', or for "
            "partitioned Parquet, pyarrow.dataset.dataset(folder, partitioning='hive')"
        )
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    paths = sorted(filter(os.path.isfile, matches))
    if not paths:
        raise FileNotFoundError(f"data is {pattern!r}, but there is no such file")
    return paths


def _is_parquet(path: str) -> bool:
    if path.lower().endswith(_OTHER_FORMATS):
        raise ValueError(
            "only CSV, TSV and Parquet files are read, plain or in gzip; load this one as a frame"
        )
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _read_parquet(path: str, names: list[str], consume: Callable[[Stream], Any]) -> Any:
    """By PyArrow, since DuckDB reads durations as integers (and 1.3 cuts zoned times to µs)."""
    parquet = require("pyarrow.parquet", "reading a Parquet file", "files")
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        schema = file.schema_arrow
        own = [schema.names[k] for k in header_places(schema.names, names)]
        batches = file.iter_batches(BATCH_ROWS, columns=list(dict.fromkeys(own)))
        stream = arrow_stream(batches, schema, own)
        kinds = {c["field_name"]: c for c in (schema.pandas_metadata or {}).get("columns", ())}

        def read(table: Any) -> dict[str, Any]:
            typed = (_as_pandas_meant(table.column(k), kinds.get(n)) for k, n in enumerate(own))
            return dict(zip(names, typed, strict=True))

        return consume(stream._replace(read=read))


def _as_pandas_meant(column: Any, kind: dict[str, Any] | None) -> Any:
    """Parquet holds its periods, and its categories of numbers, as plain numbers."""
    if kind and kind["numpy_type"].startswith("period"):
        raise TypeError(f"column {kind['name']!r} holds periods; convert them with .to_timestamp()")
    return column.dictionary_encode() if kind and kind["pandas_type"] == "categorical" else column


def _each(
    file: CsvFile, inputs: Sequence[Any], workers: int | None, consume: Callable[[Stream], Any]
) -> Iterator[tuple[Any, bool]]:
    """What `consume` makes of each file, and whether that file was text."""
    names, values, keys = map(needed_columns, (inputs, [*inputs[:3], *inputs[4:]], inputs[3:4]))
    if not all(isinstance(name, str) for name in names):
        raise TypeError("a file's columns are named by its header, and not by their positions")
    with ExitStack() as opened:
        database = None
        for path in _paths(file.path):
            with naming(path):
                if is_text := not _is_parquet(path):
                    database = database or opened.enter_context(connect(workers))
                    part = read_csv(database, file._replace(path=path), values, keys, consume)
                else:
                    part = _read_parquet(path, names, consume)
            yield part, is_text


def reduce_files(data: Any, reduction: Reduction, progress: bool) -> Tally:
    file, has_text = checked(data), False
    total: Any = None
    with progress_bar(progress, lambda: None) as bar:
        consume = partial(reduction.of, bar=bar)
        for part, is_text in _each(file, reduction.inputs, reduction.options.workers, consume):
            total, has_text = part if total is None else total.merged(part), has_text or is_text
    tally: Tally = with_typed_keys(total, file) if has_text else total
    return tally._replace(terms=tally.terms._replace(library=None))


def load(data: Any, inputs: Sequence[Any]) -> dict[str, Any]:
    """The columns that the inputs name, whole. A CSV file's keys stay text."""
    values = [name for value in (*inputs[:3], *inputs[4:]) for name in names_in(value) or ()]
    keys = [name for by in inputs[3:4] for name in key_names(by) if name not in values]
    file = checked(data)
    if not (values or keys):
        raise TypeError("data is a file, but no argument names one of its columns")

    def consume(stream: Stream) -> dict[str, Any]:
        (table,) = tables_of(stream, math.inf)
        return {
            name: own if name in keys else as_column(own, f"column {name!r}")
            for name, own in columns_in(stream.read(table))
        }

    named = Names(values), None, None, Names(keys)
    tables, are_text = zip(*_each(file, named, None, consume), strict=True)
    columns = {
        name: concatenated([table[name] for table in tables], f"column {name!r}")._replace(
            library=None
        )
        for name in values
    }
    checks_text = any(are_text) and not file.exact_keys
    return columns | {key: joined_keys(key, [t[key] for t in tables], checks_text) for key in keys}
