"""Finds named columns among those of a CSV or Parquet file."""

import unicodedata
from collections.abc import Sequence

from .._data.tables import listed


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def matching_places(header: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """Return the places of each name, as it is spelled or, failing that, in any letter case."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for k, cell in enumerate(header):
        exact.setdefault(cell, []).append(k)
        loose.setdefault(_folded(cell), []).append(k)
    return [exact.get(name) or loose.get(_folded(name), []) for name in names]


def header_places(header: Sequence[str], names: Sequence[str], advice: str = "") -> list[int]:
    """Return the one place of each name, or raise an error that ends with `advice`."""
    matches = matching_places(header, names)
    for name, places in zip(names, matches, strict=True):
        if len(places) != 1:
            count = f"are {len(places)} columns" if places else "is no column"
            known = listed(header, None if places else name)
            stop = "." if advice and not known.endswith("?") else ""
            raise ValueError(
                f"there {count} {name!r}; the columns are {known}{stop} {advice}".rstrip()
            )
    return [places[0] for places in matches]
