"""Checks a CSV file's bytes, and gives DuckDB a path to them as UTF-8 text."""

import io
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..._base.extras import require
from ..._base.machine import default_workers
from ..._base.pool import map_in_threads
from ..._core import find_special_characters
from .file import CsvFile, csv_file_argument

LONGEST_LINE = 1 << 21
_BLOCK = 1 << 19  # bytes
_FEWEST_BLOCKS = 8  # Fewer are not worth a thread.
# A gzip file below this size is unpacked once, to a temporary file. A larger one might fill the
# disk, so it is unpacked twice instead: here to check it, and by DuckDB to read it.
_LARGE_GZIP = 1 << 27
# DuckDB would read another file for a wildcard with a backslash, and needs a name in UTF-8.
_MISREAD_PATH = r"(?s)^/(?=.*\\).*[*?[]|[\ud800-\udfff]"


class TextFile(NamedTuple):
    """A file of UTF-8 text, which may be a temporary copy of the user's."""

    path: str
    is_gzip: bool
    first_block: bytes
    later_characters: set[str]  # the special characters in the blocks after the first

    def special_characters_after(self, lines: int) -> set[str]:
        """Return the characters below some lines that cells must be checked for.

        A "#" may start a comment, and DuckDB would take `1_5` for 15 and `+-1` for -1.
        """
        rest = self.first_block
        if lines:  # To re.split, 0 would mean no limit.
            rest = re.split(rb"\r\n?|\n", rest, maxsplit=lines)[-1]
        return self.later_characters | find_special_characters(rest)

    def first_lines(self, count: int) -> list[str]:
        """Return up to so many lines from the top of the file, with their line ends."""
        with _open(self.path) as binary, io.TextIOWrapper(binary, "utf-8", "replace") as lines:
            return list(islice(iter(partial(lines.readline, LONGEST_LINE), ""), count))


@contextmanager
def as_text(file: CsvFile, workers: int | None) -> Iterator[TextFile]:
    """Yield the file as UTF-8 without the lines to skip, and then delete any copy of it."""
    with ExitStack() as opened:
        folder = cache(lambda: opened.enter_context(TemporaryDirectory(prefix="fastreg-")))
        path = os.path.realpath(file.path)
        is_small_gzip = _is_gzip(path) and os.path.getsize(path) < _LARGE_GZIP
        if is_small_gzip or re.search(_MISREAD_PATH, path):
            copy_path = os.path.join(folder(), "bytes")
            with _open(path) as source, open(copy_path, "wb") as copy:
                shutil.copyfileobj(source, copy, _BLOCK)
            path = copy_path
        text, sample = _scan(path, workers)
        encoding = file.encoding or _encoding_of(sample)
        if encoding not in ("utf-8", "utf-8-sig") or file.skip:
            copy_path = os.path.join(folder(), "text")
            _transcode(path, encoding, file.skip, copy_path)
            text, _ = _scan(copy_path, workers)
        yield text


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


def _scan(path: str, workers: int | None) -> tuple[TextFile, bytes]:
    """Read a whole file. Return it as a `TextFile`, with its first blocks that are not ASCII."""
    with _open(path) as file:
        first_block = file.read(_BLOCK)
    is_gzip = _is_gzip(path)
    parts: list[tuple[int, int | None]] = [(0, None)]  # A gzip file must be read from its start.
    if not is_gzip:
        blocks = os.path.getsize(path) // _BLOCK + 1
        step = max(math.ceil(blocks / (workers or default_workers())), _FEWEST_BLOCKS)
        # Each thread runs one block into the next one's part.
        parts = [(start, step + 1) for start in range(0, blocks, step)]
    scanned = map_in_threads(lambda part: _scan_part(path, *part), parts)
    special, samples = zip(*scanned, strict=True)
    not_ascii = {k: block for sample in samples for k, block in sample.items()}
    text = TextFile(path, is_gzip, first_block, set().union(*special))
    return text, b"".join(islice(not_ascii.values(), 2))


def _scan_part(path: str, start: int, count: int | None) -> tuple[set[str], dict[int, bytes]]:
    """Return the special characters after block `start`, and the first two non-ASCII blocks.

    It takes two, since the end of a block may cut a character in half.
    """
    special, sample, last_byte = set[str](), dict[int, bytes](), b""
    with _open(path) as file:
        if start:
            file.seek(start * _BLOCK)
        for k, block in enumerate(islice(iter(partial(file.read, _BLOCK), b""), count), start):
            if k > start:
                special |= find_special_characters(last_byte + block[:1])
                special |= find_special_characters(block)
            if len(sample) < 2 and not block.isascii():
                sample[k] = block
            last_byte = block[-1:]
    return special, sample


def _encoding_of(sample: bytes) -> str:
    """Return the encoding of a file, given its first blocks that are not ASCII."""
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
            f"{csv_file_argument(encoding=...)}"
        )
    return encoding


def _transcode(path: str, encoding: str, skip: int, target: str) -> None:
    """Copy a file to `target` as UTF-8, without its first `skip` lines."""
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
            raise ValueError(wrong_encoding_message(encoding)) from None


def wrong_encoding_message(encoding: str) -> str:
    """Return the message for a file that cannot be decoded."""
    return (
        f"it is not {encoding} text throughout. Pass {csv_file_argument(encoding=...)} with "
        "the name of its codec in Python, such as 'cp1252', 'shift_jis' or 'utf-16-le'"
    )
