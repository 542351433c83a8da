"""The arguments that have a value for each row, and the columns of `data=` that they may name."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.adapters import is_dask, is_dask_frame, is_xarray, library_of, rank_of
from .._data.categories import as_predictor
from .._data.convert import as_column, unwrap
from .._data.dask_inputs import materialize
from .._data.labels import check_names, column_lookup
from .observations import check_width

KEY_ROLES = ("by", "cluster", "absorb")
_ARRAY_OR_NONE = frozenset([np.ndarray, type(None)])
_MAX_KEYS_INSPECTED = 9  # a list that has no array among so many items holds each row's key


class Inputs(NamedTuple):
    """Each argument under its role, as the caller holds it: values, or the names of columns."""

    x: Any = None  # a multiple regression has all its predictors here
    y: Any = None
    weights: Any = None
    sigma: Any = None  # at most one of `weights` and `sigma` is given
    by: Any = None
    on: Any = None
    cluster: Any = None
    absorb: Any = None
    # York's line has all of these three, and no other fit has any.
    sigma_x: Any = None
    sigma_y: Any = None
    correlation: Any = None
    counts: Any = None

    @property
    def are_arrays(self) -> bool:
        """Whether all are NumPy arrays, which have no names, dimensions or Dask collections."""
        return _ARRAY_OR_NONE.issuperset(map(type, self))

    @property
    def weight_role(self) -> str:
        """The name of the argument that the rows' weights come from."""
        return "weights" if self.sigma is None else "sigma"

    @property
    def weights_or_sigma(self) -> Any:
        return self.weights if self.sigma is None else self.sigma

    @property
    def variables(self) -> tuple[Any, Any, Any]:
        """x, y and the weights or sigma, which unlike the other inputs may have several axes."""
        return self.x, self.y, self.weights_or_sigma

    @property
    def known_errors(self) -> dict[str, Any]:
        """York's errors and their correlation by role, or nothing. They broadcast as weights do."""
        if self.sigma_x is None:
            return {}
        return {"sigma_x": self.sigma_x, "sigma_y": self.sigma_y, "correlation": self.correlation}

    @property
    def keys(self) -> dict[str, Any]:
        """The keys that were given, by role."""
        keys = {}
        if self.by is not None:
            keys["by"] = self.by
        if self.cluster is not None:
            keys["cluster"] = self.cluster
        if self.absorb is not None:
            keys["absorb"] = self.absorb
        return keys

    @property
    def vectors(self) -> dict[str, Any]:
        """The times and counts that were given, by role. Like keys, they lie along the rows."""
        given = ("on", self.on), ("counts", self.counts)
        return {role: own for role, own in given if own is not None}

    def given(self) -> dict[str, Any]:
        """Return the inputs that are not None, by role."""
        return {role: own for role, own in zip(self._fields, self, strict=True) if own is not None}

    def in_memory(self) -> "Inputs":
        """Return the inputs with every Dask collection among them computed, in one graph."""
        return Inputs._make(materialize(tuple(self)))

    def with_keys_in_memory(self) -> "Inputs":
        """Return the inputs with the keys and vectors computed, and the variables left in Dask."""
        given = self.keys | self.vectors
        return self._replace(**dict(zip(given, materialize([*given.values()], True), strict=True)))


class Names(list[Any]):
    """Column names that stand for a table of those columns, even if there is only one."""


def is_name(value: object) -> bool:
    """Return whether a value has a type that can name a column."""
    return isinstance(value, (str, int, np.integer))


def as_predictor_names(value: Any) -> Any:
    """Return a multiple regression's X as `Names` if it names columns, and otherwise unchanged."""
    if is_name(value):
        return Names([value])
    is_index = library_of(value) == "pandas" and not hasattr(value, "iloc") and np.ndim(value) == 1
    if (is_index or isinstance(value, list | tuple | range)) and all(map(is_name, value)):
        check_width(len(value))
        return Names(value)
    return value


def names_in(value: object) -> list[Any] | None:
    """Return the columns that an argument names, or None if it holds values of its own."""
    if is_name(value):
        return [value]
    if isinstance(value, Names):
        return list(value)
    if isinstance(value, list | tuple) and value and all(isinstance(v, str) for v in value):
        return list(value)
    return None


def key_names(keys: Any) -> list[Any]:
    """Return the columns that a key argument names. In a list, names may stand beside arrays."""
    if names := names_in(keys):
        return names
    is_mixed = isinstance(keys, list | tuple) and any(map(rank_of, keys[:_MAX_KEYS_INSPECTED]))
    return [*filter(is_name, keys)] if is_mixed else []


def needed_columns(inputs: Inputs, known: Sequence[Any] | None = None) -> list[Any]:
    """Return the columns to read from data that comes in chunks, which every input must name.

    If the data's columns are `known`, a name that is not among them is an error.
    """
    needed = []
    for role, value in inputs.given().items():
        names = names_in(value)
        if names is None:
            raise TypeError(f"{role} must be a column name, since data is read a part at a time")
        if known is not None:
            check_names(names, known, role)
        needed += names
    return list(dict.fromkeys(needed))


def resolve_names(data: Any, inputs: Inputs, first_row: int = 0) -> Inputs:
    """Return the inputs with each name replaced by that column of `data`, a table or None.

    `first_row` is the table's position in a stream, from which error messages count rows.
    """
    if data is None:
        for role, value in zip(Inputs._fields, inputs, strict=True):
            if isinstance(value, str):
                raise TypeError(
                    f"{role} is the name {value!r}, so data= must be the table that has it"
                )
        return inputs
    table = _Table(*column_lookup(data), first_row)
    return Inputs(**{role: table.resolve(role, own) for role, own in inputs.given().items()})


class _Table(NamedTuple):
    """The columns of `data=`."""

    names: Collection[Any]
    get: Callable[[Any], Any]
    first_row: int

    def resolve(self, role: str, value: Any) -> Any:
        """Return the column or columns that one argument names, or else the argument itself."""
        if isinstance(value, tuple) and all(map(is_name, value)) and value in self.names:
            return self._column(role, value)  # It is one of a pandas frame's MultiIndex columns.
        names = names_in(value)
        if names is None:
            if role not in KEY_ROLES or not key_names(value):
                return value
            check_names(key_names(value), self.names, role)
            return [self._column(role, v) if is_name(v) else v for v in value]
        check_names(names, self.names, role)
        if len(set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise ValueError(f"{role} names the column {repeated!r} twice")
        if is_name(value) and role not in KEY_ROLES:
            return self._column(role, value)
        role = "X" if isinstance(value, Names) else role
        return {name: self._column(role, name) for name in names}

    def _column(self, role: str, name: Any) -> Any:
        """Return one column: converted, unless it is a key, a DataArray or part of a Dask frame."""
        values = self.get(name)
        if is_xarray(values):
            return values if values.name == name else values.rename(name)
        if role in KEY_ROLES or is_dask_frame(values):
            return values
        shown = f"{role} (column {name!r})"
        column = as_predictor(values, shown, unwrap) if role == "X" else unwrap(values, shown)
        column = column._replace(name=shown, label=str(name), first_row=self.first_row)
        return column if is_dask(column.values) else as_column(column, shown, True)
