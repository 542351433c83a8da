"""Defines `CsvFile`: a path, with the settings that the file itself leaves in doubt."""

import codecs
import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

from ..._base.options import as_integer, check_choice

Markers = Sequence[str | float]


class CsvFile(NamedTuple):
    """A CSV file and how to read it, to pass as `data=` where a plain path is not enough.

    If a file is ambiguous, the error says which of these fields to set.

    Parameters
    ----------
    path : str or path-like
        A file, or a glob of files.
    delimiter : str, optional
        By default, whichever of comma, semicolon, tab, bar and spaces sets the named columns apart.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then group thousands.
    date_format : str, optional
        As for `strptime`, such as "%d/%m/%Y". A time of day may follow the date in the file.
        For cells that are numbers, also "serial" for a spreadsheet's dates, or "number".
    encoding : str, optional
        Any of Python's codecs. UTF-8, UTF-16 with a byte-order mark and Windows-1252 need none.
    totals : {"omit", "keep"}, optional
        What to do with rows that start with "Total" or the like; by default they are an error.
    exact_keys : bool
        Keep the keys of `by` as text, just as they are written.
    missing : list of str or float, or dict of such lists, optional
        Markers and codes for a missing value besides the usual ones, such as `["M", -999]`. A list
        applies to every column, and a dict gives a list for each column that it names. With an
        empty list, or in a column that the dict names, any other number such as -999 is a value.
    skip : int
        The number of lines to leave out at the top of each file, blank ones included.
    names : list of str, optional
        A name for every column, for a file whose header is absent or wrong. A header is then
        left out unless it holds numbers, in which case `skip` must cover it.
    comment : str or list of str, optional
        Leave out every line that starts with this, or with one of these. By default, a line that
        starts with "#" is left out unless it could be a row of data.
    """

    path: str | os.PathLike[str]
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    encoding: str | None = None
    totals: Literal["omit", "keep"] | None = None
    exact_keys: bool = False
    missing: Markers | Mapping[str, Markers] | None = None
    skip: int = 0
    names: Sequence[str] | None = None
    comment: str | Sequence[str] | None = None


CsvFile.__module__ = "fastreg"

FileData = CsvFile | str | os.PathLike[str]  # the forms of `data` that name files


def checked(data: FileData) -> CsvFile:
    """Return `data` as a valid `CsvFile`, with a list wherever one value may stand for a list."""
    file = data if isinstance(data, CsvFile) else CsvFile(data)
    for name, choices in (("decimal", (".", ",")), ("totals", ("omit", "keep"))):
        if getattr(file, name) is not None:
            check_choice(name, getattr(file, name), choices)
    if file.date_format is not None and "%" not in file.date_format:
        check_choice("a date_format without % codes", file.date_format, ("serial", "number"))
    if as_integer("skip", file.skip) < 0:
        raise ValueError(f"skip is a number of lines, and cannot be {file.skip}")
    missing = file.missing
    if isinstance(missing, Mapping):
        # None is not a list of markers here, so it is wrapped in order to be refused.
        lists = (_as_list("missing", [None] if m is None else m) for m in missing.values())
        missing = dict(zip(_as_list("the keys of missing", list(missing)), lists, strict=True))
    else:
        missing = _as_list("missing", missing)
    if isinstance(file.names, set | frozenset):
        raise TypeError("names must be a list, since a set has no order")
    return file._replace(
        encoding=None if file.encoding is None else _codec(file.encoding),
        missing=missing,
        names=_as_list("names", file.names),
        comment=_as_list("comment", file.comment),
    )


def _codec(encoding: str) -> str:
    """Return the standard name of a text encoding."""
    try:
        "x".encode(encoding)  # This also refuses the codecs that are not for text, such as base64.
    except LookupError:
        raise ValueError(f"encoding must name one of Python's codecs, not {encoding!r}") from None
    return codecs.lookup(encoding).name


def _as_list(field: str, value: Any) -> Any:
    """Return a field as a list of strings, among which `missing` may have numbers."""
    if value is None:
        return None
    is_one = isinstance(value, str | bytes) or not isinstance(value, Collection)
    items = [value] if is_one else list(value)
    kinds, noun = ((str, Real), "text or numbers") if field == "missing" else ((str,), "text")
    if not all(isinstance(item, kinds) and not isinstance(item, bool) for item in items):
        raise TypeError(f"{field} must be a list of {noun}, not {value!r}")
    return [str(item) if isinstance(item, str) else _plain(item) for item in items]


def _plain(number: Any) -> float:
    """Return a NumPy scalar as the Python number that it prints as."""
    return int(number) if float(number).is_integer() else float(str(number))


def csv_file_argument(**fields: object) -> str:
    """Return the argument that an error advises, in which `...` leaves a value to the caller."""
    given = (f"{name}={'…' if value is ... else repr(value)}" for name, value in fields.items())
    return f"data=fastreg.CsvFile(path, {', '.join(given)})"
