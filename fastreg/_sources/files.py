"""CSV and Parquet files, given as a path or a glob. Each file is read as a stream of its own."""

import glob
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from functools import cache, cached_property, partial, reduce
from itertools import filterfalse
from pathlib import PurePath
from typing import Any, TypeVar, cast

import numpy as np

from .._base.errors import FitError
from .._base.extras import require
from .._data.categories import as_predictor
from .._data.column import Column, Levels, missing_rows
from .._data.convert import as_column, concatenate_columns
from .._data.keys import KeyColumn, key_columns
from .._data.labels import columns_in
from .._engine.aggregate import Aggregate
from .._engine.covariance.scores import Scores
from .._engine.pipeline import Fitted
from .._engine.problem import Problem
from .._engine.source import Partial
from .._model.inputs import Inputs, Names, key_names, names_in, needed_columns
from .chunks import ChunkedSource, naming
from .column_names import column_indices
from .csv.file import CsvFile, FileData, checked
from .csv.keys import check_labels_spelled_alike, concatenate_keys, typed_keys, typed_layout
from .csv.missing import ColumnRange
from .csv.reader import WantedColumns, connect, open_csv, read_csv, sample_of
from .streams import (
    BATCH_ROWS,
    Stream,
    arrow_stream,
    as_categories,
    progress_bar,
    reduce_stream,
    tables_of,
)

_NO_ROWS = "data is a file that has no rows below its header"
# Formats that are not read, each with a function that loads it.
_OTHER_FORMATS = {
    **dict.fromkeys((".xls", ".xlsx", ".xlsm", ".xlsb", ".ods"), "pandas.read_excel"),
    **dict.fromkeys((".zip", ".bz2", ".xz", ".zst", ".tar", ".tar.gz", ".tgz"), "pandas.read_csv"),
    **dict.fromkeys((".json", ".jsonl"), "pandas.read_json"),
    **dict.fromkeys((".feather", ".arrow"), "pandas.read_feather"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "pandas.read_sas"),
    ".dta": "pandas.read_stata",
    ".sav": "pandas.read_spss",
    ".nc": "xarray.open_dataset",
}

_NUMBER = r"((?<!\d\.)\d+\.\d+(?!\.?\d)|\d+)"  # In a date such as 2024.1.15, each part is a number.

Answer = TypeVar("Answer")


class FileSource(ChunkedSource):
    """The rows of one or more files. The keys of CSV files stay text until all have been read."""

    @cached_property
    def _file(self) -> CsvFile:
        return checked(self.spec.data)

    @cached_property
    def _has_text_keys(self) -> bool:
        """Whether keys are read as text that must be checked, and typed once it is all known."""
        return not self._file.exact_keys and _has_text(self._file)

    def reduce(self, function: Callable[[Problem], Partial]) -> Partial:
        spec = self.spec
        needed_columns(spec.inputs)
        with progress_bar(spec.progress, lambda: None) as bar:
            consume = partial(reduce_stream, self, function, bar)
            each = _read_files(self._file, _wanted(spec.inputs), spec.options.workers, consume)
            total = reduce(lambda total, later: total.merged(later), each)
        if isinstance(total, Scores):
            self._check_labels(total.clusters)
        if isinstance(total, Aggregate):
            if total.layout.keys is not None and not total.shape[0]:
                raise FitError(f"{_NO_ROWS}, or none that has a key")
            self._check_labels({factor.label: factor.levels for factor in total.terms.factors})
            # Arrow carried the columns here, but it is not the caller's library.
            return cast(Partial, total._replace(terms=total.terms._replace(library=None)))
        return total

    def _check_labels(self, labels: Mapping[Any, Iterable[object]]) -> None:
        """Raise if two levels or clusters of a CSV column look like misspellings of each other."""
        for name, values in labels.items():
            if self._has_text_keys:
                check_labels_spelled_alike(name, values)

    def relabel(self, fitted: Fitted) -> Fitted:
        """Return the fits under keys of the type that their text spells, in those keys' order."""
        layout = fitted.key_layout
        if layout.keys is None or not len(layout.keys) or not self._has_text_keys:
            return fitted
        layout, indexes = typed_layout(layout, self._file)
        return fitted.reordered(layout, np.argsort(indexes))


def _is_parquet(path: str) -> bool:
    """Return whether a file is Parquet and not text. One of a third format is refused."""
    for suffix, reader in _OTHER_FORMATS.items():
        if path.lower().endswith(suffix):
            raise ValueError(
                "only CSV, TSV and Parquet files are read, and CSV may be in gzip; load this one "
                f"with {reader}, and pass the result"
            )
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _read_parquet(path: str, names: list[str], consume: Callable[[Stream], Answer]) -> Answer:
    """Return what `consume` makes of the named columns of a Parquet file.

    PyArrow reads it, since DuckDB takes durations for integers, and DuckDB 1.3 cuts times that
    have a zone to microseconds.
    """
    parquet = require("pyarrow.parquet", "reading a Parquet file", "files")
    # Given the path itself, PyArrow would take a name such as "run-10:30.parquet" for a URI.
    local = sys.modules["pyarrow"].OSFile(os.fsencode(path))
    with local, parquet.ParquetFile(local, pre_buffer=False) as file:
        schema = file.schema_arrow
        own = [schema.names[k] for k in column_indices(schema.names, names)]
        batches = file.iter_batches(BATCH_ROWS, columns=list(dict.fromkeys(own)))
        stream = arrow_stream(batches, schema, own)
        kinds = {c["field_name"]: c for c in (schema.pandas_metadata or {}).get("columns", ())}

        def read(table: Any) -> dict[str, Any]:
            typed = (_with_pandas_type(table.column(k), kinds.get(n)) for k, n in enumerate(own))
            return dict(zip(names, typed, strict=True))

        return consume(stream._replace(read=read))


def _with_pandas_type(column: Any, kind: dict[str, Any] | None) -> Any:
    """Restore the periods or categories that pandas saved, which Parquet holds as numbers."""
    if kind and kind["numpy_type"].startswith("period"):
        pandas = require("pandas", "reading periods")
        ordinals = column.cast("int64").fill_null(pandas.NaT.value).to_numpy(zero_copy_only=False)
        return pandas.Series(pandas.arrays.PeriodArray(ordinals, kind["numpy_type"]))
    if kind and kind["pandas_type"] == "categorical" and not hasattr(column.type, "index_type"):
        return as_categories(column)
    return column


def _wanted(inputs: Inputs) -> WantedColumns:
    """Return the columns that the inputs name, sorted by how they are to be read."""
    keyed = inputs.keys
    given = [value for role, value in inputs.given().items() if role not in keyed]
    values = [name for value in given for name in names_in(value) or ()]
    keys = [name for own in keyed.values() for name in key_names(own) if name not in values]
    labels = inputs.x if isinstance(inputs.x, Names) else []
    labels = [name for name in labels if values.count(name) == 1]
    return WantedColumns(
        [*dict.fromkeys(values)], [*dict.fromkeys(keys)], labels, key_names(keyed.get("by"))
    )


def _read_files(
    file: CsvFile, wanted: WantedColumns, workers: int | None, consume: Callable[[Stream], Answer]
) -> Iterator[Answer]:
    """Yield what `consume` makes of the stream of each file that a path or a glob matches."""
    names = [*wanted.values, *wanted.keys]
    if not all(isinstance(name, str) for name in names):
        raise TypeError("a file's columns are named by its header, and not by their positions")
    with ExitStack() as opened:
        database: Any = None
        paths = _find_files(file.path)
        if file != CsvFile(file.path) and all(map(_is_parquet, paths)):
            raise ValueError(
                "the settings of CsvFile are for CSV files; for Parquet, pass the path"
            )

        @cache
        def sample_other_files(name: str) -> list[str]:
            """Return some cells of a column from the first file in which it is not empty."""
            for path in filterfalse(_is_parquet, paths):
                with open_csv(database, file._replace(path=path), wanted, workers) as header:
                    if cells := sample_of(database, header, header.indices[names.index(name)]):
                        return cells
            return []

        ranges: dict[str, ColumnRange] = {}
        for path in paths:
            with naming(path):
                if _is_parquet(path):
                    part = _read_parquet(path, names, consume)
                else:
                    database = database or opened.enter_context(connect(workers))
                    with open_csv(database, file._replace(path=path), wanted, workers) as header:
                        part = read_csv(
                            database, header, wanted, sample_other_files, consume, ranges
                        )
            yield part
    with naming(os.fsdecode(file.path)):
        for column_range in ranges.values():
            column_range.check_codes(file)


def _has_text(file: CsvFile) -> bool:
    """Return whether any of the files is CSV, and not Parquet."""
    return not all(map(_is_parquet, _find_files(file.path)))


def load(data: FileData, inputs: Inputs) -> dict[str, Any]:
    """Return the columns that the inputs name, whole."""
    file, wanted = checked(data), _wanted(inputs)
    if not (wanted.values or wanted.keys):
        raise TypeError("data is a file, but no argument names one of its columns")

    def read(name: str, own: Any) -> Any:
        """Convert a column, unless it holds keys or labels, which are first joined across files."""
        if name in wanted.keys:
            return own
        if name in wanted.labels and re.search("string|dict", str(getattr(own, "type", ""))):
            return own
        return as_column(own, f"column {name!r}")

    def consume(stream: Stream) -> tuple[int, dict[str, Any]]:
        (table,) = tables_of(stream, lambda: math.inf)
        return len(table), {name: read(name, own) for name, own in columns_in(stream.read(table))}

    lengths, tables = zip(*_read_files(file, wanted, None, consume), strict=True)
    if not any(lengths):
        raise FitError(_NO_ROWS)
    checks_text = _has_text(file) and not file.exact_keys

    def whole(name: str) -> Any:
        """Join the parts of one column that the files gave."""
        parts = [table[name] for table in tables]
        if all(type(part) is Column for part in parts):
            return concatenate_columns(parts, f"column {name!r}")._replace(library=None)
        joined = concatenate_keys(name, parts, checks_text)
        if name in wanted.keys:
            ((column, decode),) = key_columns(joined)
            keys = KeyColumn(column._replace(library=None, key_type=None), decode)
            return typed_keys(name, keys, file) if checks_text else keys
        return as_predictor(joined, f"column {name!r}")._replace(library=None)

    return {name: whole(name) for name in tables[0]}


def labels_of_numbers(data: FileData, name: str, numbers: Column) -> Column | None:
    """Return a column of numbers as labels, if a CSV file spells some number in two ways."""
    if numbers.levels or not _has_text(checked(data)):
        return None
    keys = load(data, Inputs(cluster=name))[name]
    if type(keys) is not KeyColumn:
        return None
    texts = keys.decode(np.arange(int(keys.column.values.max(initial=-1)) + 1))
    if len(texts) <= len(np.unique(numbers.values[~missing_rows(keys.column)])):
        return None
    return keys.column._replace(name=numbers.name, levels=Levels(texts.tolist(), None))


def _find_files(pattern: str | os.PathLike[str]) -> list[str]:
    """Return each file that the pattern names once, with the numbers in names sorted by value."""
    pattern = os.fsdecode(pattern)
    if not os.path.lexists(pattern):
        pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        raise IsADirectoryError(
            f"data is the folder {pattern!r}; pass a glob, as in 'folder/*.csv', or for "
            "partitioned Parquet, pyarrow.dataset.dataset(folder, partitioning='hive')"
        )
    names: dict[object, list[str]] = {}
    for path in _expand("", PurePath(pattern).parts, set()):
        identity = _identity(path)  # This raises for a broken link, whose rows would be missed.
        if os.path.isfile(path):
            names.setdefault(identity, []).append(path)
    if not names:
        raise FileNotFoundError(f"data is {pattern!r}, but there is no such file")
    # A file with several names keeps one that is not a link, since the name decides its order.
    paths = (min(same, key=_links_last) if len(same) > 1 else same[0] for same in names.values())
    return sorted(paths, key=_natural_order)


def _expand(folder: str, parts: Sequence[str], visited: set[object]) -> Iterator[str]:
    """Yield the paths under `folder` that match `parts`, in which a name that exists is literal.

    `visited` holds the folders that `**` has entered, so that links cannot lead it in a circle.
    """
    if not parts:
        yield folder
    elif os.path.lexists(literal := os.path.join(folder, parts[0])):
        yield from _expand(literal, parts[1:], visited)
    elif parts[0] != "**" and len(parts) == 1:
        yield from _matching(folder, parts[0])
    elif parts[0] != "**":
        for path in _subfolders(folder, parts[0]):
            yield from _expand(path, parts[1:], visited)
    elif (visit := (_identity(folder or "."), len(parts))) not in visited:
        visited.add(visit)
        yield from _expand(folder, parts[1:] or ["*"], visited)
        for path in _subfolders(folder, "*"):
            yield from _expand(path, parts, visited)


def _matching(folder: str, pattern: str) -> list[str]:
    return glob.glob(os.path.join(glob.escape(folder), pattern))


def _subfolders(folder: str, pattern: str) -> list[str]:
    """Return the matching folders with links last, so that each is entered by its own name."""
    return sorted(filter(os.path.isdir, _matching(folder, pattern)), key=_links_last)


def _identity(path: str) -> object:
    """Return what all the names of one file share. Some file systems have no inode numbers."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _links_last(path: str) -> tuple[bool, object]:
    """Return a sort key that puts a path through a link after any direct one."""
    return os.path.realpath(path) != os.path.abspath(path), _natural_order(path)


def _natural_order(path: str) -> tuple[list[list[str | Decimal]], str]:
    """Return a sort key that puts `p2` before `p10`, and `0.25` before `0.5`."""
    names = (re.split(_NUMBER, name) for name in path.split(os.sep))
    return [[Decimal(s) if k % 2 else s for k, s in enumerate(name)] for name in names], path
