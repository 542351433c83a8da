"""Reads only the needed columns of a stream, batch by batch."""

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from ._data import resolve
from ._extras import require
from ._lazy import Summarise, needed_columns
from ._options import Options

BATCH_ROWS = 1 << 17


class Stream(NamedTuple):
    batches: Iterable[Any]
    join: Callable[[list[Any]], Any]  # of any number of batches, none included
    total: Callable[[], int | None] = lambda: None


def _arrow(reader: Any, names: list[str], total: Any = lambda: None) -> Stream:
    pyarrow = sys.modules["pyarrow"]
    schema = pyarrow.schema([reader.schema.field(name) for name in names])
    batches = (batch.select(names) for batch in reader)
    return Stream(batches, lambda parts: pyarrow.Table.from_batches(parts, schema), total)


def _open(kind: str, data: Any, inputs: Sequence[Any], opened: ExitStack) -> Stream:
    if kind == "polars":
        lazy = data.select(needed_columns(inputs, data.collect_schema().names()))
        polars, empty = sys.modules["polars"], lazy.clear().collect()
        batches = lazy.collect_batches(chunk_size=BATCH_ROWS)
        return Stream(batches, lambda parts: polars.concat(parts or [empty]))
    names = needed_columns(inputs, data.columns if kind == "duckdb" else data.schema.names)
    if kind == "reader":
        return _arrow(data, names)
    if kind == "duckdb":
        require("pyarrow", "reading from DuckDB")
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        return _arrow(opened.enter_context(data.project(quoted).to_arrow_reader(BATCH_ROWS)), names)
    return _dataset_batches(data, names, opened)


def _dataset_batches(data: Any, names: list[str], opened: ExitStack) -> Stream:
    dataset = require("pyarrow.dataset", "reading a dataset")
    is_parquet = isinstance(getattr(data, "format", None), dataset.ParquetFileFormat)
    # Left to itself, a scan reads ahead far faster than anything consumes it, and keeps it all.
    scanner = data.scanner(
        columns=names,
        batch_size=BATCH_ROWS,
        batch_readahead=1,
        fragment_readahead=1,
        cache_metadata=False,
        fragment_scan_options=dataset.ParquetFragmentScanOptions(pre_buffer=False)
        if is_parquet
        else None,
    )
    reader = opened.enter_context(scanner.to_reader())
    return _arrow(reader, names, data.count_rows if is_parquet else lambda: None)


def _tables(stream: Stream, fewest_rows: int) -> Generator[Any, None, None]:
    """At least one, so that even an empty stream has its columns checked."""
    parts: list[Any] = []
    rows, is_first = 0, True
    for batch in stream.batches:
        parts.append(batch)
        rows += len(batch)
        if rows >= fewest_rows:
            yield stream.join(parts)
            parts, rows, is_first = [], 0, False
    if rows or is_first:
        yield stream.join(parts)


def reduce_stream(
    kind: str,
    data: Any,
    inputs: Sequence[Any],
    summarise: Summarise,
    options: Options,
    progress: bool,
    fewest_rows: int,
) -> Any:
    total, rows, bar = None, 0, None
    with ExitStack() as opened:
        tqdm = require("tqdm.auto", "progress=True").tqdm if progress else None
        stream = _open(kind, data, inputs, opened)
        if tqdm:
            bar = opened.enter_context(tqdm(total=stream.total(), unit="row", unit_scale=True))
        for table in opened.enter_context(closing(_tables(stream, fewest_rows))):
            part = summarise(resolve(table, *inputs), options, rows)
            total, rows = part if total is None else total.merged(part), rows + len(table)
            if bar is not None:
                bar.update(len(table))
    return total
