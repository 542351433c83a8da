"""Finds Dask collections among arguments, without importing Dask, and computes them together."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .adapters import adapter_of, is_dask, is_dict_or_dataset, is_xarray
from .column import Column
from .convert import with_block

_MAX_LISTED_COLUMNS = 4096  # a longer list holds values, not columns
_NEVER_DASK = frozenset({np.ndarray, type(None), int, float, str})


def holds_dask(value: Any) -> bool:
    """Return whether a value is, wraps or lists a Dask collection, at any depth."""
    kind = type(value)
    if kind in _NEVER_DASK or "dask" not in sys.modules:
        return False
    if kind is tuple or kind is list:
        if len(value) > _MAX_LISTED_COLUMNS or _NEVER_DASK.issuperset(map(type, value)):
            return False
        return any(map(holds_dask, value))
    if is_dict_or_dataset(value):
        return any(map(holds_dask, value.values()))
    return _dask_within(value) is not None


def can_stay_lazy(value: Any) -> bool:
    """Return whether each Dask collection here is a DataArray of numbers or times of known size."""
    if is_dict_or_dataset(value):
        return all(map(can_stay_lazy, value.values()))
    return not holds_dask(value) or (is_xarray(value) and value.size > 0 and value.dtype != object)


def materialize(inputs: Sequence[Any], pairs_with_memory: bool = False) -> Sequence[Any]:
    """Return the inputs in memory, with their Dask collections computed in one graph.

    `pairs_with_memory` says that they will be paired with rows that are in memory already.
    """
    if not holds_dask(tuple(inputs)):
        return inputs
    from .adapters.dask import compute_together

    collections = []
    for leaf in _leaves(tuple(inputs)):
        if (collection := _dask_within(leaf)) is not None:
            collections.append(collection)
        elif hasattr(leaf, "__len__") and getattr(leaf, "ndim", 1) > 0:
            pairs_with_memory = True
    results = iter(compute_together(collections, pairs_with_memory))
    return tuple(_map_dask(lambda leaf: _refill(leaf, next(results)), item) for item in inputs)


def _dask_within(value: Any) -> Any:
    """Return the Dask collection that a value is or wraps, or None."""
    if type(value) is Column:
        return _dask_within(value.values)
    adapter = adapter_of(value)
    if adapter.is_dask:
        return value
    inner = adapter.wrapped(value)
    return None if inner is None else _dask_within(inner)


def _leaves(value: Any) -> Iterator[Any]:
    """Yield the items of dictionaries, and of the lists that hold Dask collections, depth first."""
    if is_dict_or_dataset(value):
        value = list(value.values())
    elif not (type(value) in (list, tuple) and holds_dask(value)):
        yield value
        return
    for item in value:
        yield from _leaves(item)


def _map_dask(function: Callable[[Any], Any], value: Any) -> Any:
    """Return the same nesting, with `function` applied to each item that holds a collection."""
    if not holds_dask(value):
        return value
    if type(value) in (list, tuple):
        return type(value)(_map_dask(function, item) for item in value)
    if is_dict_or_dataset(value):
        return {name: _map_dask(function, item) for name, item in value.items()}
    return function(value)


def _refill(wrapper: Any, result: Any) -> Any:
    """Return `wrapper` with the Dask collection inside it replaced by its computed result."""
    if is_dask(wrapper):
        return result
    if type(wrapper) is Column:
        return with_block(wrapper, result)
    adapter = adapter_of(wrapper)
    return adapter.rewrap(wrapper, _refill(adapter.wrapped(wrapper), result))
