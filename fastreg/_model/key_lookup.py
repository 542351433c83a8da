"""Finds the keys or column names that a user gives among those of an array of fits."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._data.adapters import has_named_columns, rank_of
from .._data.column import missing_rows
from .._data.convert import unwrap
from .._data.dask_inputs import materialize
from .._data.factorize import Indices, factorize, key_fields, match_keys
from .._data.keys import KeyColumn, key_columns
from .._data.labels import check_same_index, columns_named, format_names, match_labels
from .layout import Layout
from .variables import Variable


class KeyMatches(NamedTuple):
    """The groups that some given keys belong to, and the labels that came with those keys."""

    indexes: Any  # one index among the groups, or an array of them with -1 for a missing key
    labels: Any  # the keys' pandas index, or None
    dimension: Any  # the dimension of a DataArray of keys, or None
    has_missing: bool


def find_keys(
    key: Any, layout: Layout, workers: int | None = 1, allows_unseen: bool = False
) -> KeyMatches:
    """Return the group of one key, or of each of many.

    A key that has no group is a KeyError or, with `allows_unseen`, counts as missing.
    """
    (key,) = materialize([key], pairs_with_memory=True)
    parts = _encode_like_layout(key, layout, workers)
    columns = [part.column for part in parts]
    if len({len(column.values) for column in columns}) > 1:
        raise ValueError("the parts of these keys have different lengths")
    check_same_index(*columns)

    given = factorize(parts, workers)  # so that each distinct key is looked up once
    fields = key_fields(given.keys)
    matches = match_keys(fields, np.asarray(layout.keys))
    if (matches < 0).any() and not allows_unseen:
        shown = ", ".join(str(field[matches.argmin()]) for field in fields)
        raise KeyError(f"no group has the key {shown}")
    indices = given.lookup(matches)

    may_be_missing = allows_unseen or any(
        column.mask is not None or column.clock for column in columns
    )
    return KeyMatches(
        int(indices[0]) if _is_one_key(key) else indices,
        next((column.row_labels for column in columns if column.row_labels is not None), None),
        next((column.dims[0] for column in columns if column.dims), None),
        may_be_missing and bool((indices < 0).any()),
    )


def key_variables(layout: Layout) -> list[Variable]:
    """Return each column of the key as a variable, against which new keys can be checked."""
    return [
        Variable(name, None, None if zone is None else bool(zone), unit)
        for name, zone, unit in layout.key_columns
    ]


def _items(key: Any) -> Iterable[Any]:
    """Return the parts of a key that is a tuple, a dictionary or a structured scalar."""
    if isinstance(key, np.void):
        key = key.item()
    if isinstance(key, dict):
        return key.values()
    return key if type(key) is tuple else [key]


def _is_one_key(key: Any) -> bool:
    return not any(map(rank_of, _items(key)))


def _as_one_row(value: Any) -> object:
    is_wrapped = hasattr(value, "ndim") and not isinstance(value, np.generic)
    return unwrap(value, "by").viewed(np.atleast_1d) if is_wrapped else [value]


def _encode_like_layout(key: Any, layout: Layout, workers: int | None = 1) -> list[KeyColumn]:
    """Encode keys in the order of the layout's key columns, with which they must agree."""
    names = [name for name, *_ in layout.key_columns]
    is_named = names not in (["key"], [f"key{k}" for k in range(len(names))])
    is_one = _is_one_key(key)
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


def match_group_labels(labels: Any, layout: Layout) -> Indices:
    """Return the group that each label of a pandas index is the key of, or -1 if there is none.

    This is for values that come one to a group, so all are -1 if the counts differ.
    """
    keys = np.asarray(layout.keys)
    if len(labels) == len(keys) and getattr(labels, "nlevels", 1) == len(layout.key_columns):
        parts = _encode_like_layout(labels, layout)
        if not any(missing_rows(part.column).any() for part in parts):
            with suppress(TypeError, ValueError):  # labels of another kind
                return match_keys([part.decoded() for part in parts], keys)
    return np.full(len(labels), -1, np.intp)


def category_sort_order(layout: Layout) -> Indices:
    """Return the permutation of ascending keys that puts ordered categories in their own order."""
    sort_keys = []
    for field, order in zip(key_fields(np.asarray(layout.keys)), layout.key_orders, strict=True):
        if order is not None:
            sort_keys.append(match_keys([field], order))
        elif field.dtype.kind in "OT":  # which `lexsort` may not take
            sort_keys.append(factorize(key_columns(field), 1).codes())
        else:
            sort_keys.append(field)
    return np.lexsort(sort_keys[::-1])


def find_columns(key: Any, names: Iterable[Hashable]) -> int | Indices:
    """Return the index of one of a frame's columns by name, or the indices of a list of them."""
    is_one = isinstance(key, tuple) or not rank_of(key)
    known, wanted = list(names), [key] if is_one else list(key)
    indices = match_labels(known, wanted)
    if (indices < 0).any():
        missing = wanted[indices.argmin()]
        if missing in known:
            raise KeyError("some columns have the same name, so index the fits by position")
        raise KeyError(f"no column is named {missing!r}; there are {format_names(known, missing)}")
    return int(indices[0]) if is_one else indices
