"""Finds the local files that a path or a glob names."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import PurePath

_NUMBER = r"((?<!\d\.)\d+\.\d+(?!\.?\d)|\d+)"  # In a date such as 2024.1.15, each part is a number.


def find_files(pattern: str | os.PathLike[str]) -> list[str]:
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
