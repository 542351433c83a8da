"""Streams: iterators of frames, LazyFrames, DuckDB relations, and Arrow readers and datasets.

Only the columns that a fit needs are read, a batch at a time.
"""

import math
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import reduce
from typing import Any, NamedTuple

from .._base.errors import FitError
from .._base.extras import check_version, require
from .._data.adapters import has_named_columns, rank_of
from .._engine.aggregate import Aggregate
from .._engine.problem import Problem
from .._engine.source import Partial, Prepare
from .._model.inputs import Inputs, needed_columns, resolve_names
from .._model.spec import FitSpec
from .chunks import ChunkedSource

BATCH_ROWS = 1 << 17
_ROWS_PER_CHUNK = 1 << 16
_ROWS_PER_CHUNK_OF_GROUPS = 1 << 20  # It is more if the groups are many.


class Stream(NamedTuple):
    """The batches of rows that some library yields, and how to work with them."""

    batches: Iterable[Any]
    # Joins any number of batches, even none, into a table. Without it each batch is taken alone.
    join: Callable[[list[Any]], Any] | None = None
    total: Callable[[], int | None] = lambda: None  # counts the rows, for a progress bar
    read: Callable[[Any], Any] = lambda table: table  # gives a table's columns under their names


class StreamSource(ChunkedSource):
    """The rows of a stream, which are joined into chunks that are large enough to merge cheaply."""

    def __init__(self, spec: FitSpec, prepare: Prepare, kind: str) -> None:
        super().__init__(spec, prepare)
        self._kind = kind

    def reduce(self, function: Callable[[Problem], Partial]) -> Partial:
        with ExitStack() as opened:
            stream = _open(self._kind, self.spec.data, self.spec.inputs, opened)
            bar = opened.enter_context(progress_bar(self.spec.progress, stream.total))
            return reduce_stream(self, function, bar, stream)


def collect(kind: str, data: Any, inputs: Inputs) -> Any:
    """Return one table of all the rows of the columns that the inputs name."""
    with ExitStack() as opened:
        stream = _open(kind, data, inputs, opened)
        (table,) = tables_of(stream, lambda: math.inf)
        return stream.read(table)


def reduce_stream(
    source: ChunkedSource, function: Callable[[Problem], Partial], bar: Any, stream: Stream
) -> Partial:
    """Apply a function to each chunk of one stream, and merge its answers.

    Merging costs in proportion to the larger answer, so an answer that is small beside the total so
    far is first merged with later ones.
    """
    inputs, apply = source.spec.inputs, source.on_chunks(function, source.spec.options)
    least = _ROWS_PER_CHUNK_OF_GROUPS if inputs.keys else _ROWS_PER_CHUNK
    totals: list[Partial] = []
    rows = 0

    def fewest_rows() -> int:
        return max([least, *map(_rows_per_merge, totals)])

    with closing(tables_of(stream, fewest_rows)) as tables:
        for table in tables:
            count = _length(table)
            totals.append(apply(resolve_names(stream.read(table), inputs, rows), rows))
            del table  # Its memory is freed before the next is gathered.
            while len(totals) > 1 and _are_alike_in_size(*totals[-2:]):
                totals[-2:] = [totals[-2].merged(totals[-1])]
            rows += count
            if bar is not None:
                bar.update(count)
    if not totals:
        raise FitError("data yielded no rows; an iterator can be read only once")
    return reduce(lambda later, earlier: earlier.merged(later), reversed(totals))


def _are_alike_in_size(earlier: object, later: object) -> bool:
    """Return whether the later answer is large enough to be worth merging into the earlier."""
    return _rows_per_merge(earlier) <= 2 * _rows_per_merge(later) + BATCH_ROWS


def _rows_per_merge(total: object) -> int:
    return total.rows_per_merge if isinstance(total, Aggregate) else 0


def arrow_stream(reader: Any, schema: Any, names: list[str]) -> Stream:
    """Return the named columns of some Arrow batches, whose whole schema is given."""
    pyarrow = require("pyarrow", "reading batches")
    selected = pyarrow.schema([schema.field(name) for name in names])
    batches = (batch.select(names) for batch in reader)
    return Stream(batches, lambda parts: pyarrow.Table.from_batches(parts, selected))


def as_categories(column: Any) -> Any:
    """Return an Arrow column in dictionary encoding, with its categories sorted."""
    compute = require("pyarrow.compute", "reading a file", "files")
    values = column.unique().drop_null().sort()
    codes = compute.index_in(column, values).combine_chunks()
    return sys.modules["pyarrow"].DictionaryArray.from_arrays(codes, values)


def duckdb_reader(relation: Any) -> Any:
    """Return an Arrow reader of the batches of a DuckDB relation."""
    check_version("duckdb")
    # DuckDB would import this as it runs, and swallow a Ctrl-C that came meanwhile.
    require("pyarrow.dataset", "reading from DuckDB", "files")
    has_new_name = hasattr(type(relation), "to_arrow_reader")  # from 1.5
    return (relation.to_arrow_reader if has_new_name else relation.fetch_arrow_reader)(BATCH_ROWS)


def even_batches(batches: Iterable[Any]) -> Iterator[Any]:
    """Yield batches of exactly `BATCH_ROWS` rows, but for the last.

    DuckDB's own batches vary with its threads, which would change the last bits of a fit.
    """
    held: list[Any] = []
    rows = 0
    for batch in batches:
        while rows + len(batch) >= BATCH_ROWS:
            head, batch = batch[: BATCH_ROWS - rows], batch[BATCH_ROWS - rows :]
            yield _one_batch([*held, head])
            held, rows = [], 0
        if len(batch):
            held.append(batch)
            rows += len(batch)
    if held:
        yield _one_batch(held)


def _one_batch(parts: list[Any]) -> Any:
    return sys.modules["pyarrow"].Table.from_batches(parts).combine_chunks().to_batches()[0]


def _open(kind: str, data: Any, inputs: Inputs, opened: ExitStack) -> Stream:
    """Start to read the columns that the inputs name. `opened` closes any reader afterwards."""
    if kind == "frames":
        needed_columns(inputs)
        return Stream(map(_checked_frame, data))
    if kind == "polars":
        polars, known = require("polars", "a LazyFrame"), data.collect_schema().names()
        # They are selected by position, since a name such as "*" would be read as a pattern.
        lazy = data.select(polars.nth(*map(known.index, needed_columns(inputs, known))))
        batches, empty = lazy.collect_batches(chunk_size=BATCH_ROWS), lazy.clear().collect()
        return Stream(batches, lambda parts: polars.concat(parts or [empty]))
    names = needed_columns(inputs, data.columns if kind == "duckdb" else data.schema.names)
    if kind == "reader":
        return arrow_stream(data, data.schema, names)
    if kind == "duckdb":
        types = dict(zip(data.columns, map(str, data.types), strict=True))
        selected = ", ".join(_exportable(name, types[name]) for name in names)
        reader = opened.enter_context(duckdb_reader(data.project(selected)))
        return arrow_stream(even_batches(reader), reader.schema, names)
    return _dataset_batches(data, names, opened)


def _exportable(name: str, sql_type: str) -> str:
    """Return SQL that selects a DuckDB column in a type whose values Arrow can hold."""
    quoted = '"' + name.replace('"', '""') + '"'
    if sql_type != "UHUGEINT":
        return quoted
    # DuckDB hands it over as a signed number or, in older releases, as bytes.
    refusal = "a UHUGEINT column holds 2**127 or more; cast it to DOUBLE, or keys to VARCHAR"
    return f"if({quoted} >> 127 = 1, error('{refusal}'), {quoted})::HUGEINT AS {quoted}"


def _checked_frame(frame: Any) -> Any:
    if not has_named_columns(frame):
        raise TypeError(
            f"an iterator given as data must yield frames or dictionaries of columns, not "
            f"{type(frame).__name__}. For a file, pass its path"
        )
    return frame


def _dataset_batches(data: Any, names: list[str], opened: ExitStack) -> Stream:
    """Start to scan the named columns of a PyArrow dataset."""
    dataset = require("pyarrow.dataset", "reading a dataset")
    is_parquet = isinstance(getattr(data, "format", None), dataset.ParquetFileFormat)
    is_recent = int(sys.modules["pyarrow"].__version__.partition(".")[0]) >= 20
    # Left to itself, a scan reads ahead far faster than anything consumes it, and keeps it all.
    options = dataset.ParquetFragmentScanOptions(pre_buffer=False) if is_parquet else None
    scanner = data.scanner(
        columns=names,
        batch_size=BATCH_ROWS,
        batch_readahead=1,
        fragment_readahead=1,
        fragment_scan_options=options,
        **{"cache_metadata": False} if is_recent else {},
    )
    stream = arrow_stream(opened.enter_context(scanner.to_reader()), data.schema, names)
    return stream._replace(total=data.count_rows) if is_parquet else stream


def tables_of(stream: Stream, fewest_rows: Callable[[], float]) -> Generator[Any, None, None]:
    """Yield a stream's batches joined into tables, all but the last of `fewest_rows()` or more.

    Even an empty stream yields a table, if its batches can be joined, so that its columns are
    checked.
    """
    if stream.join is None:
        yield from stream.batches
        return
    parts: list[Any] = []
    rows, is_first = 0, True
    for batch in stream.batches:
        parts.append(batch)
        rows += len(batch)
        if rows >= fewest_rows():
            yield stream.join(parts)
            parts, rows, is_first = [], 0, False
    if rows or is_first:
        yield stream.join(parts)


def _length(table: Any) -> int:
    """Return the number of rows in a frame, or in a dictionary of columns."""
    if not isinstance(table, dict):
        return len(table)
    return max((len(column) for column in table.values() if rank_of(column)), default=0)


@contextmanager
def progress_bar(wanted: bool, total: Callable[[], int | None]) -> Iterator[Any]:
    """Yield a progress bar that counts rows, or None if none is wanted."""
    if not wanted:
        yield None
        return
    tqdm = require("tqdm.auto", "progress=True", "progress").tqdm
    with tqdm(total=total(), unit="row", unit_scale=True) as bar:
        yield bar
