"""Finds given keys among those of a grouped fit."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._data.containers import has_named_columns, rank_of
from .._data.convert import unwrap
from .._data.distinct_keys import find_groups
from .._data.factorize import Places, fields_of, places_of
from .._data.keys import KeyColumn, key_columns, missing_rows
from .._data.labels import check_same_index, places_among
from .._data.tables import columns_named, listed
from .._data.together import materialize
from .layout import Layout
from .variables import Variable


class Found(NamedTuple):
    places: Any  # among the groups: one integer, or an array with -1 for a key that is missing
    labels: Any  # the pandas index of the keys that were given, or None
    dimension: Any  # that of a DataArray of them, or None
    has_missing: bool


def find_keys(key: Any, layout: Layout, workers: int | None = 1) -> Found:
    (key,) = materialize([key], faces_rows=True)
    is_one, parts = _is_one(key), _parts(key, layout, workers)
    if len({len(part.column.values) for part in parts}) > 1:
        raise ValueError("the parts of these keys have different lengths")
    check_same_index(*(part.column for part in parts))
    places = _places_of_rows(parts, np.asarray(layout.keys), workers)
    may_have_gaps = any(column.mask is not None or column.clock for column, _ in parts)
    has_missing = may_have_gaps and bool((places < 0).any())
    index = next((c.row_labels for c, _ in parts if c.row_labels is not None), None)
    dimension = next((c.dims[0] for c, _ in parts if c.dims), None)
    return Found(int(places[0]) if is_one else places, index, dimension, has_missing)


def _places_of_rows(parts: Sequence[KeyColumn], keys: NDArray[Any], workers: int | None) -> Any:
    """Only their distinct keys are looked up."""
    threads = pool.thread_count(2 * len(parts[0].column.values), workers)
    given = find_groups(parts, threads)
    wanted = fields_of(given.keys)
    if ((places := places_of(wanted, keys)) < 0).any():
        shown = ", ".join(str(column[places.argmin()]) for column in wanted)
        raise KeyError(f"no group has the key {shown}")
    return given.places(places, threads)


def key_variables(layout: Layout) -> list[Variable]:
    return [
        Variable(name, None, None if zone is None else bool(zone), unit)
        for name, zone, unit in layout.key_columns
    ]


def _items(key: Any) -> Any:
    key = key.item() if isinstance(key, np.void) else key
    return key.values() if isinstance(key, dict) else key if type(key) is tuple else [key]


def _is_one(key: Any) -> bool:
    return not any(map(rank_of, _items(key)))


def _as_one_row(value: Any) -> Any:
    is_wrapped = hasattr(value, "ndim") and not isinstance(value, np.generic)
    return unwrap(value, "by").viewed(np.atleast_1d) if is_wrapped else [value]


def _parts(key: Any, layout: Layout, workers: int | None = 1) -> list[KeyColumn]:
    """In the order of the fit's key columns, with which they must agree."""
    names = [name for name, *_ in layout.key_columns]
    is_named = names not in (["key"], [f"key{k}" for k in range(len(names))])
    is_one = _is_one(key)
    if is_named and isinstance(key, np.void) and key.dtype.names:
        key = dict(zip(key.dtype.names, key.item(), strict=True))
    if is_named and has_named_columns(key):
        key = columns_named(key, names, "the key")
    if is_one:
        key = tuple(map(_as_one_row, _items(key)))
    parts = key_columns(key, workers)
    if len(parts) != len(names):
        raise ValueError(f"a key has {len(names)} parts here, not {len(parts)}")
    labels = [part.column.label for part in parts]
    if is_named and set(labels) == set(names):
        parts = [parts[labels.index(name)] for name in names]
    for (column, _), variable in zip(parts, key_variables(layout), strict=True):
        if is_named and column.label in names and column.label != variable.label:
            raise ValueError(f"the parts of a key are {names}, but these are named {labels}")
        variable.check(column)
    return parts


def places_of_labels(labels: Any, layout: Layout) -> Places:
    """For values that come one to a group, under a pandas index of the keys."""
    keys = np.asarray(layout.keys)
    if len(labels) == len(keys) and getattr(labels, "nlevels", 1) == len(layout.key_columns):
        parts = _parts(labels, layout)
        if not any(missing_rows(part.column).any() for part in parts):
            with suppress(TypeError, ValueError):  # labels of another kind
                return places_of([part.decoded() for part in parts], keys)
    return np.full(len(labels), -1, np.intp)


def in_own_order(layout: Layout) -> Places:
    """How to take ascending keys, so that ordered categories come in their order."""
    ranks = [
        np.unique(keys, return_inverse=True)[1] if order is None else places_of([keys], order)
        for keys, order in zip(fields_of(np.asarray(layout.keys)), layout.key_orders, strict=True)
    ]
    return np.lexsort(ranks[::-1])


def find_columns(key: Any, names: Any) -> Any:
    """The place of one of a frame's columns, or those of a list of them."""
    is_one = isinstance(key, tuple) or not rank_of(key)
    wanted = [key] if is_one else list(key)
    if ((places := places_among(list(names), wanted)) < 0).any():
        missing = wanted[places.argmin()]
        count = list(names).count(missing)
        raise KeyError(
            "some columns have the same name, so index the fits by position"
            if count
            else f"no column is named {missing!r}; there are {listed(names, missing)}"
        )
    return int(places[0]) if is_one else places
