"""Finds named columns among those of a CSV or Parquet file."""

import unicodedata
from collections.abc import Sequence

from .._data.labels import format_names


def _fold_case(name: str) -> str:
    """Return a name without its letter case or outer spaces, and with its accents composed."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def matching_indices(header: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """Return the indices of each name, as it is spelled or, failing that, in any letter case."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for k, cell in enumerate(header):
        exact.setdefault(cell, []).append(k)
        loose.setdefault(_fold_case(cell), []).append(k)
    return [exact.get(name) or loose.get(_fold_case(name), []) for name in names]


def column_indices(header: Sequence[str], names: Sequence[str], advice: str = "") -> list[int]:
    """Return the one index of each name, or raise an error that ends with `advice`."""
    matches = matching_indices(header, names)
    for name, indices in zip(names, matches, strict=True):
        if len(indices) != 1:
            count = f"are {len(indices)} columns" if indices else "is no column"
            known = format_names(header, None if indices else name)
            stop = "." if advice and not known.endswith("?") else ""
            raise ValueError(
                f"there {count} {name!r}; the columns are {known}{stop} {advice}".rstrip()
            )
    return [indices[0] for indices in matches]
