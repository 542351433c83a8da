"""A CSV file's keys are grouped as text. Only once all are known can they be given a type."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.extras import require
from ..._data.column import Column
from ..._data.convert import as_column
from ..._data.factorize import fields_of, regrouped
from ..._data.keys import KeyColumn
from ..._data.objects import narrowest
from ..._model.layout import Layout
from ..streams import duckdb_reader
from .cells import Doubt, passing
from .dates import ANY_DATE, Dates
from .file import CsvFile
from .reader import as_times, connect
from .spelling import Judge

_WHOLE = r"0|-?[1-9]\d*"  # "007" is a name
_DECIMAL = r"-?(?:0|[1-9]\d{0,14})(?:[.,]\d+)?"


def _typed_layout(layout: Layout, file: CsvFile) -> tuple[Layout, Any]:
    """And the place that each key moves to."""
    names = [name for name, *_ in layout.key_columns]
    fields = zip(names, fields_of(np.asarray(layout.keys)), strict=True)
    columns = {name: _typed(name, keys, file) for name, keys in fields}
    keys, places = regrouped(columns)
    described = [
        (name, zone if column.zone is None else column.zone, unit)
        for (name, zone, unit), column in zip(layout.key_columns, columns.values(), strict=True)
    ]
    return layout._replace(key_columns=described, key_types=()).with_keys(keys), places


def joined_keys(name: str, parts: Sequence[Any], checks_text: bool) -> Any:
    """A key or a label for each row of some files, as one Arrow column."""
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
        _check_no_slips(name, sorted(texts.to_pylist()))
    return keys


def typed_keys(name: str, keys: KeyColumn, file: CsvFile) -> Column | KeyColumn:
    """Return each row's key as a number or a date, if all of them are such."""
    codes = keys.column
    if not len(distinct := keys.decode(np.arange(int(codes.values.max(initial=-1)) + 1))):
        return keys
    typed = _typed(name, distinct, file)
    if typed.values is distinct:
        return keys
    return typed._replace(values=typed.values[codes.values], mask=codes.mask)


def _typed(name: str, keys: NDArray[Any], file: CsvFile) -> Column:
    """Numbers or dates if every key is one, and if that keeps them all apart."""
    if keys.dtype.kind not in "UO" or not isinstance(keys[0], str):
        return Column(name, keys)
    distinct, places = np.unique(keys, return_inverse=True)
    texts = distinct.tolist()
    if all(re.fullmatch(_WHOLE, text, re.ASCII) for text in texts):
        return Column(name, narrowest([*map(int, texts)])[places])
    if all(re.fullmatch(f"{_DECIMAL}|{ANY_DATE}", text, re.ASCII) for text in texts):
        column = _cast(name, texts, file)
        if column is not None and len(np.unique(column.values)) == len(texts):
            return column.viewed(lambda values: values[places])
    _check_no_slips(name, texts)
    return Column(name, keys)


def _cast(name: str, texts: list[str], file: CsvFile) -> Column | None:
    with connect(1) as database:
        try:
            spelling = Judge(file).spelling("", texts)
        except Doubt:
            return None
        cells = database.from_arrow(require("pyarrow", "reading a CSV file").table({"cell": texts}))
        values = duckdb_reader(cells.project(spelling.sql("cell"))).read_all().column(0)
    if values.null_count:
        return None
    if not isinstance(spelling, Dates):
        return as_column(values, name)
    column = as_column(as_times(values, spelling), name)
    days = column.values.astype("M8[D]")
    return (
        column._replace(values=days)
        if (days == column.values).all() and not column.zone
        else column
    )


def _check_no_slips(name: str, texts: Sequence[str]) -> None:
    """Words that differ only as a typist would make them. Codes such as "aB3x" may differ so."""
    seen: dict[str, str] = {}
    # A file that is partly in UTF-8 and partly in Windows-1252 spells a key in two ways.
    garbled = {own.encode().decode("cp1252", "replace"): own for own in texts if not own.isascii()}
    for text in texts:
        word = unicodedata.normalize("NFKC", text).removesuffix(".")
        is_word = len(word) > 2 and word.replace(" ", "").isalpha()
        cases = word.lower(), word.upper(), word.title(), word.capitalize()
        other = seen.setdefault(word.casefold(), text) if is_word and word in cases else text
        if (other := garbled.get(text, other)) != text:
            raise ValueError(
                f"column {name!r} has the keys {other!r} and {text!r}, which may be one. Mend "
                f"the file, or pass {passing(exact_keys=True)} to keep them apart"
            )
