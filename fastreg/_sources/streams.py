"""Reads only the needed columns of a stream, batch by batch."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import reduce
from typing import Any, NamedTuple

from .._base.errors import FitError
from .._base.extras import check_version, require
from .._base.options import Options
from .._data.containers import has_named_columns, rank_of
from .._engine.aggregate import Aggregate
from .._model.inputs import needed_columns, resolve
from .parts import TallyPart

BATCH_ROWS = 1 << 17


class Stream(NamedTuple):
    batches: Iterable[Any]
    # Of any number of batches, none included. Without it, each batch is taken alone.
    join: Callable[[list[Any]], Any] | None = None
    total: Callable[[], int | None] = lambda: None
    read: Callable[[Any], Any] = lambda table: table  # gives its named columns


def arrow_stream(reader: Any, whole: Any, names: list[str]) -> Stream:
    """`whole` is the schema of all the columns."""
    pyarrow = require("pyarrow", "reading batches")
    schema = pyarrow.schema([whole.field(name) for name in names])
    batches = (batch.select(names) for batch in reader)
    return Stream(batches, lambda parts: pyarrow.Table.from_batches(parts, schema))


def as_categories(column: Any) -> Any:
    """An Arrow column as a dictionary, in sorted order."""
    compute = require("pyarrow.compute", "reading a file", "files")
    values = column.unique().drop_null().sort()
    places = compute.index_in(column, values).combine_chunks()
    return sys.modules["pyarrow"].DictionaryArray.from_arrays(places, values)


def duckdb_reader(relation: Any) -> Any:
    check_version("duckdb")
    # DuckDB would import this as it runs, and swallow a Ctrl-C that came meanwhile.
    require("pyarrow.dataset", "reading from DuckDB", "files")
    has_new_name = hasattr(type(relation), "to_arrow_reader")  # from 1.5
    return (relation.to_arrow_reader if has_new_name else relation.fetch_arrow_reader)(BATCH_ROWS)


def evenly(batches: Iterable[Any]) -> Iterator[Any]:
    """Cut at every BATCH_ROWS rows. DuckDB's cuts vary with its threads, and would move bits."""
    held: list[Any] = []
    rows = 0
    for batch in batches:
        while rows + len(batch) >= BATCH_ROWS:
            head, batch = batch[: BATCH_ROWS - rows], batch[BATCH_ROWS - rows :]
            yield _one_batch([*held, head])
            held, rows = [], 0
        held, rows = [*held, batch] if len(batch) else held, rows + len(batch)
    if held:
        yield _one_batch(held)


def _one_batch(parts: list[Any]) -> Any:
    return sys.modules["pyarrow"].Table.from_batches(parts).combine_chunks().to_batches()[0]


def _open(kind: str, data: Any, inputs: Sequence[Any], opened: ExitStack) -> Stream:
    if kind == "frames":
        needed_columns(inputs)
        return Stream(map(_checked_frame, data))
    if kind == "polars":
        polars, known = require("polars", "a LazyFrame"), data.collect_schema().names()
        # By position, since a name such as "*" would be read as a pattern.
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
        return arrow_stream(evenly(reader), reader.schema, names)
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
    dataset = require("pyarrow.dataset", "reading a dataset")
    is_parquet = isinstance(getattr(data, "format", None), dataset.ParquetFileFormat)
    is_recent = int(sys.modules["pyarrow"].__version__.partition(".")[0]) >= 20
    # Left to itself, a scan reads ahead far faster than anything consumes it, and keeps it all.
    scanner = data.scanner(
        columns=names,
        batch_size=BATCH_ROWS,
        batch_readahead=1,
        fragment_readahead=1,
        fragment_scan_options=dataset.ParquetFragmentScanOptions(pre_buffer=False)
        if is_parquet
        else None,
        **{"cache_metadata": False} if is_recent else {},
    )
    stream = arrow_stream(opened.enter_context(scanner.to_reader()), data.schema, names)
    return stream._replace(total=data.count_rows) if is_parquet else stream


def tables_of(stream: Stream, fewest_rows: Callable[[], float]) -> Generator[Any, None, None]:
    """At least one if they can be joined, so that even an empty stream has its columns checked."""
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


class Reduction(NamedTuple):
    inputs: Sequence[Any]
    tally_part: TallyPart
    options: Options
    fewest_rows: int

    def of(self, stream: Stream, bar: Any) -> Any:
        """A part that is small beside the total so far first merges with later ones."""
        totals: list[Any] = []
        rows = 0

        def fewest_rows() -> int:
            return max([self.fewest_rows, *map(_rows_worth, totals)])

        with closing(tables_of(stream, fewest_rows)) as tables:
            for table in tables:
                count = _length(table)
                inputs = resolve(stream.read(table), *self.inputs, first_row=rows)
                totals.append(self.tally_part(inputs, self.options, rows))
                del table, inputs  # before the next is gathered
                while totals[1:] and _are_alike(*totals[-2:]):
                    totals[-2:] = [totals[-2].merged(totals[-1])]
                rows += count
                if bar is not None:
                    bar.update(count)
        if not totals:
            raise FitError("data yielded no rows; an iterator can be read only once")
        return reduce(lambda later, earlier: earlier.merged(later), reversed(totals))


def _are_alike(earlier: Any, later: Any) -> bool:
    return _rows_worth(earlier) <= 2 * _rows_worth(later) + BATCH_ROWS


def _rows_worth(total: Any) -> int:
    return total.rows_worth if isinstance(total, Aggregate) else 0


def _length(table: Any) -> int:
    if not isinstance(table, dict):
        return len(table)
    return max((len(column) for column in table.values() if rank_of(column)), default=0)


@contextmanager
def progress_bar(wanted: bool, total: Callable[[], int | None]) -> Iterator[Any]:
    if not wanted:
        yield None
        return
    tqdm = require("tqdm.auto", "progress=True", "progress").tqdm
    with tqdm(total=total(), unit="row", unit_scale=True) as bar:
        yield bar


def reduce_stream(kind: str, data: Any, reduction: Reduction, progress: bool) -> Any:
    with ExitStack() as opened:
        stream = _open(kind, data, reduction.inputs, opened)
        return reduction.of(stream, opened.enter_context(progress_bar(progress, stream.total)))
