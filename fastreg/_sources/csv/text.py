"""Checks a CSV file's bytes, and gives DuckDB a path to them as UTF-8 text."""

import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ..._base.extras import require
from .cells import passing
from .file import CsvFile

LONGEST_LINE = 1 << 21
_BLOCK = 1 << 18
# A gzip file below this size is unpacked once, to a temporary file. A larger one might fill the
# disk, so it is unpacked twice instead: here to check it, and by DuckDB to read it.
_LARGE_GZIP = 1 << 27
# DuckDB would read another file for a glob's sign with a backslash, and needs a name in UTF-8.
_MISREAD_PATH = r"(?s)^/(?=.*\\).*[*?[]|[\ud800-\udfff]"


class Text(NamedTuple):
    """A file of UTF-8 text, which may be a temporary copy of the user's."""

    path: str
    is_gzip: bool
    false_numbers: int  # how many it holds; see count_false_numbers

    def first_lines(self, count: int) -> list[str]:
        with _open(self.path) as binary, io.TextIOWrapper(binary, "utf-8", "replace") as lines:
            return list(islice(iter(partial(lines.readline, LONGEST_LINE), ""), count))


@contextmanager
def as_text(file: CsvFile) -> Iterator[Text]:
    """Yield the file as UTF-8 without the lines to skip, and then delete any copy of it."""
    with ExitStack() as opened:
        folder = cache(lambda: opened.enter_context(TemporaryDirectory(prefix="fastreg-")))
        path = os.path.realpath(file.path)
        is_small_gzip = _is_gzip(path) and os.path.getsize(path) < _LARGE_GZIP
        if is_small_gzip or re.search(_MISREAD_PATH, path):
            with _open(path) as source, open(path := os.path.join(folder(), "bytes"), "wb") as copy:
                shutil.copyfileobj(source, copy, _BLOCK)
        sample, false_numbers = _scan(path)
        encoding = file.encoding or _encoding_of(sample)
        if encoding not in ("utf-8", "utf-8-sig") or file.skip:
            _transcode(path, encoding, file.skip, path := os.path.join(folder(), "text"))
            _, false_numbers = _scan(path)
        yield Text(path, _is_gzip(path), false_numbers)


def _is_gzip(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def _open(path: str) -> Iterator[Any]:
    """Yield a file's bytes, unpacked. Unlike DuckDB, PyArrow checks gzip's length and checksum."""
    with open(path, "rb") as file:
        if not _is_gzip(path):
            yield file
            return
        try:
            yield require("pyarrow", "reading gzip", "files").CompressedInputStream(file, "gzip")
        except OSError as error:
            if error.errno:  # It comes from the system, as for a full disk.
                raise
            raise ValueError(f"the gzip file is damaged or cut short ({error})") from None


def _scan(path: str) -> tuple[bytes, int]:
    """Read a whole file. Return its first blocks that are not ASCII, and its false numbers."""
    sample, false_numbers, last_byte = b"", 0, b""
    with _open(path) as file:
        while block := file.read(_BLOCK):
            if len(sample) <= _BLOCK and not block.isascii():
                sample += block
            false_numbers += count_false_numbers(last_byte + block[:1]) + count_false_numbers(block)
            last_byte = block[-1:]
    return sample, false_numbers


def count_false_numbers(text: bytes) -> int:
    """Count the places such as `1_5` and `+-1`, which DuckDB would take for 15 and -1."""
    codes, count = np.frombuffer(text, np.uint8), 0
    if b"_" in text:
        count += int(np.count_nonzero((codes[:-1] - ord("0") < 10) & (codes[1:] == ord("_"))))
    if b"+" in text:
        count += int(np.count_nonzero((codes[:-1] == ord("+")) & (codes[1:] == ord("-"))))
    return count


def _encoding_of(sample: bytes) -> str:
    if not sample:
        return "utf-8"
    encoding: str | None = require("chardet", "reading text that is not ASCII", "files").detect(
        sample,
        max_bytes=len(sample),
        include_encodings=["utf-8", "utf-8-sig", "utf-16", "cp1252"],
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise ValueError(
            "it does not look like text. Load a binary table as a frame first; for text, pass "
            f"{passing(encoding=...)}"
        )
    return encoding


def _transcode(path: str, encoding: str, skip: int, target: str) -> None:
    with (
        _open(path) as binary,
        io.TextIOWrapper(binary, encoding, newline="") as source,
        open(target, "w", encoding="utf-8", newline="") as copy,
    ):
        try:
            for _ in islice(source, skip):
                pass
            shutil.copyfileobj(source, copy, _BLOCK)
        except UnicodeError:
            raise ValueError(not_in(encoding)) from None


def not_in(encoding: str) -> str:
    """Return the message for a file that cannot be decoded."""
    return (
        f"it is not {encoding} text throughout. Pass {passing(encoding=...)} with the name of "
        "its codec in Python, such as 'cp1252', 'shift_jis' or 'utf-16-le'"
    )
