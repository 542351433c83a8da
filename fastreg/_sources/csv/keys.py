"""Gives a CSV file's keys a type. They are grouped as text, until all of them are known."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.extras import require
from ..._data.column import Column
from ..._data.convert import as_column
from ..._data.factorize import factorize, key_fields
from ..._data.keys import KeyColumn, key_columns
from ..._data.objects import narrowest_array
from ..._model.layout import Layout
from ..streams import duckdb_reader
from .cells import AmbiguousCell
from .dates import ANY_DATE, DateFormat
from .file import CsvFile, csv_file_argument
from .formats import FormatDetector
from .reader import as_times, connect

_WHOLE = r"0|-?[1-9]\d*"  # "007" is a name.
_DECIMAL = r"-?(?:0|[1-9]\d{0,14})(?:[.,]\d+)?"


def check_labels_spelled_alike(name: object, labels: Iterable[object]) -> None:
    """Raise if two levels or clusters of a column look like misspellings of each other."""
    _check_no_misspellings(str(name), sorted({str(v) for v in labels if isinstance(v, str)}))


def typed_layout(layout: Layout, file: CsvFile) -> tuple[Layout, NDArray[Any]]:
    """Return the layout with its keys converted, and the index to which each key moves."""
    names = [name for name, *_ in layout.key_columns]
    fields = zip(names, key_fields(np.asarray(layout.keys)), strict=True)
    columns = {name: _convert_keys(name, keys, file) for name, keys in fields}
    groups = factorize(key_columns(columns), 1)
    described = [
        (name, zone if column.zone is None else column.zone, unit)
        for (name, zone, unit), column in zip(layout.key_columns, columns.values(), strict=True)
    ]
    layout = layout._replace(key_columns=described, key_types=())
    return layout.with_keys(groups.keys), groups.codes()


def concatenate_keys(name: str, parts: Sequence[Any], checks_text: bool) -> Any:
    """Return the keys or labels of several files as one Arrow column.

    If `checks_text`, it raises for two that look like misspellings of each other.
    """
    pyarrow = require("pyarrow", "reading a file", "files")
    try:
        tables = [pyarrow.table({"key": part}) for part in parts]
        if len({table.schema for table in tables}) > 1:
            plain = (p.cast(getattr(p.type, "value_type", p.type)) for p in parts)
            tables = [pyarrow.table({"key": part}) for part in plain]
        keys = pyarrow.concat_tables(tables, promote_options="permissive")["key"]
    except (pyarrow.ArrowTypeError, TypeError, AttributeError) as error:
        raise TypeError(f"column {name!r} has keys of other types in some files: {error}") from None
    if checks_text:
        texts = keys.cast(getattr(keys.type, "value_type", keys.type)).unique().drop_null()
        _check_no_misspellings(name, sorted(texts.to_pylist()))
    return keys


def typed_keys(name: str, keys: KeyColumn, file: CsvFile) -> Column | KeyColumn:
    """Return each row's key as a number or a date, if all of them are such."""
    codes = keys.column
    if not len(distinct := keys.decode(np.arange(int(codes.values.max(initial=-1)) + 1))):
        return keys
    typed = _convert_keys(name, distinct, file)
    if typed.values is distinct:
        return keys
    return typed._replace(values=typed.values[codes.values], mask=codes.mask)


def _convert_keys(name: str, keys: NDArray[Any], file: CsvFile) -> Column:
    """Return text keys as numbers or dates if every key is one, and if they all stay distinct."""
    if keys.dtype.kind not in "UO" or not isinstance(keys[0], str):
        return Column(name, keys)
    distinct, indices = np.unique(keys, return_inverse=True)
    texts = distinct.tolist()
    if all(re.fullmatch(_WHOLE, text, re.ASCII) for text in texts):
        return Column(name, narrowest_array([*map(int, texts)])[indices])
    if all(re.fullmatch(f"{_DECIMAL}|{ANY_DATE}", text, re.ASCII) for text in texts):
        column = _cast(name, texts, file)
        if column is not None and len(np.unique(column.values)) == len(texts):
            return column.viewed(lambda values: values[indices])
    _check_no_misspellings(name, texts)
    return Column(name, keys)


def _cast(name: str, texts: list[str], file: CsvFile) -> Column | None:
    """Return texts as a column of numbers or dates, or None unless one format reads them all."""
    with connect(1) as database:
        try:
            cell_format = FormatDetector(file).detect("", texts)
        except AmbiguousCell:
            return None
        cells = database.from_arrow(require("pyarrow", "reading a CSV file").table({"cell": texts}))
        values = duckdb_reader(cells.project(cell_format.sql("cell"))).read_all().column(0)
    if values.null_count:
        return None
    if not isinstance(cell_format, DateFormat):
        return as_column(values, name)
    column = as_column(as_times(values, cell_format), name)
    days = column.values.astype("M8[D]")
    if (days == column.values).all() and not column.zone:
        return column._replace(values=days)
    return column


def _check_no_misspellings(name: str, texts: Sequence[str]) -> None:
    """Raise if two keys are one word, but for its letter case, a full stop or its encoding.

    Codes in mixed case, such as "aB3x", may differ in case alone.
    """
    seen: dict[str, str] = {}
    # A file that is partly in UTF-8 and partly in Windows-1252 spells a key in two ways.
    garbled = {key.encode().decode("cp1252", "replace"): key for key in texts if not key.isascii()}
    for text in texts:
        word = unicodedata.normalize("NFKC", text).removesuffix(".")
        is_word = len(word) > 2 and word.replace(" ", "").isalpha()
        other = text
        if is_word and word in (word.lower(), word.upper(), word.title(), word.capitalize()):
            other = seen.setdefault(word.casefold(), text)
        other = garbled.get(text, other)
        if other != text:
            raise ValueError(
                f"column {name!r} has the keys {other!r} and {text!r}, which may be one. Mend "
                f"the file, or pass {csv_file_argument(exact_keys=True)} to keep them apart"
            )
