"""`CsvFile`: a path, with what the file itself leaves in doubt."""

import os
from typing import Literal, NamedTuple

from ..._base.options import check_choice

ENCODINGS = ("utf-8", "utf-16", "latin-1")


class CsvFile(NamedTuple):
    """For `data=`, where a plain path is not enough. An error says which field to set.

    Parameters
    ----------
    path : str or path-like
        A file, or a glob of files.
    delimiter : str, optional
        By default, whichever of comma, semicolon, tab and bar sets the named columns apart.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then group thousands.
    date_format : str, optional
        As for `strptime`, such as "%d/%m/%Y". A time of day may follow the date in the file.
        For cells that are numbers, also "serial" for a spreadsheet's dates, or "number".
    encoding : {"utf-8", "utf-16", "latin-1"}
    totals : {"omit", "keep"}, optional
        What to do with rows that start with "Total" or the like; by default they are an error.
    exact_keys : bool
        Keep the keys of `by` as text, just as they are written.
    """

    path: str | os.PathLike[str]
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    totals: Literal["omit", "keep"] | None = None
    exact_keys: bool = False


CsvFile.__module__ = "fastreg"


def checked(data: CsvFile | str | os.PathLike[str]) -> CsvFile:
    file = data if isinstance(data, CsvFile) else CsvFile(data)
    check_choice("encoding", file.encoding, ENCODINGS)
    for name, choices in (("decimal", (".", ",")), ("totals", ("omit", "keep"))):
        if getattr(file, name) is not None:
            check_choice(name, getattr(file, name), choices)
    if file.date_format is not None and "%" not in file.date_format:
        check_choice("a date_format without % codes", file.date_format, ("serial", "number"))
    return file
