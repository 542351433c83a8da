"""Records as Python sees them: under the names that are saved, and with other variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.limits import check_room
from .._core import MergeJob, ModelForm, moments_dtype

Records = NDArray[np.uint8]  # one in each row


def as_records(record: bytes) -> Records:
    return np.frombuffer(record, np.uint8).reshape(1, -1)


def merged_records(
    form: ModelForm, ours: Records, theirs: Records, places: Any = None, workers: int | None = 1
) -> Records:
    """Each with the one beside it, or the two that each row of `places` names; -1 is none."""
    if places is None:
        places = np.arange(2 * len(ours), dtype=np.int64).reshape(-1, 2) // 2
    check_room(len(places), ours.shape[1])
    records = np.empty((len(places), ours.shape[1]), np.uint8)
    pool.run(MergeJob(form, ours, theirs, places, records), workers)
    return records


def joined_parts(form: ModelForm, records: Records, fits: int, workers: int | None) -> Records:
    """Of a record for each fit, for one part of the rows after another."""
    while len(records) > fits:
        half = (len(records) // fits + 1) // 2 * fits
        places = np.arange(half, dtype=np.int64)[:, None] + [0, half]
        places[places >= len(records)] = -1
        records = merged_records(form, records, records, places, workers)
    return records


def _pair(pair: Any) -> dict[str, float]:
    return {"hi": float(pair["hi"]), "lo": float(pair["lo"])}


def record_state(records: Records, size: int) -> dict[str, Any]:
    """Of one record of `size` variables. Its products are rows of high, then of low parts."""
    record = fields_of_records(records, size)[0]
    margins = [
        {"base": float(margin["base"]), "exponent": int(margin["exponent"])}
        | {name: _pair(margin[name]) for name in ("rest", "low", "high")}
        for margin in record["margins"]
    ]
    ends = np.arange(1, size).cumsum()
    products = [
        [row.tolist() for row in np.split(record["products"][half], ends)] for half in _HALVES
    ]
    counts = {name: int(record[name]) for name in _COUNTS}
    return counts | {"weight": _pair(record["weight"]), "margins": margins, "products": products}


def record_from(state: dict[str, Any]) -> Records:
    record = np.zeros(1, moments_dtype(len(state["margins"])))
    for name in _COUNTS:
        record[name] = state[name]
    margins = record["margins"][0]
    for name in ("base", "exponent"):
        margins[name] = [margin[name] for margin in state["margins"]]
    for half, rows in zip(_HALVES, state["products"], strict=True):
        if [*map(len, rows)] != [*range(1, len(margins) + 1)]:
            raise ValueError("its products are not a triangle")
        record["weight"][half] = state["weight"][half]
        record["products"][half] = np.concatenate(rows)
        for name in ("rest", "low", "high"):
            margins[name][half] = [margin[name][half] for margin in state["margins"]]
    return record.view(np.uint8).reshape(1, -1)


_COUNTS, _HALVES = ("n", "saw", "weight_exponent"), ("hi", "lo")


def fields_of_records(records: Records, size: int) -> Any:
    """A view, by name, of records of `size` variables."""
    return records.view(moments_dtype(size))[:, 0]


def with_variables(records: Records, size: int, sources: Sequence[int]) -> Records:
    """Of other variables: each is the old one at that place or, for -1, is 0 in every row."""
    check_room(len(records), moments_dtype(len(sources)).itemsize)
    old, places = fields_of_records(records, size), np.asarray(sources)
    new = np.zeros(len(records), moments_dtype(len(sources)))
    for name in (*_COUNTS, "weight"):
        new[name] = old[name]
    new["margins"][:, places >= 0] = old["margins"][:, places[places >= 0]]
    pairs = places[np.array(np.tril_indices(len(places)))]
    row, column = pairs.max(axis=0), pairs.min(axis=0)
    at = (row * (row + 1) // 2 + column)[column >= 0]
    new["products"][:, column >= 0] = old["products"][:, at]
    return new.view(np.uint8).reshape(len(records), new.itemsize)
