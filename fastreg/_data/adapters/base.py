"""The interface through which the rest of fastreg reads a container of any library."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, Protocol

from numpy.typing import NDArray

from ..column import Column, Read


class ColumnNames(Collection[Any], Protocol):
    """The names of a table's columns, which may repeat."""

    def count(self, name: Any, /) -> int: ...


ColumnLookup = tuple[ColumnNames, Callable[[Any], Any]]  # a table's names, and their getter


class Adapter:
    """Reads values of one type. Each default says that the value lacks that feature."""

    library: str | None = None  # "pandas", "polars" or "pyarrow"
    is_xarray = False  # a DataArray
    is_dataset = False  # a mapping of DataArrays
    is_dask = False
    is_dask_frame = False
    is_narwhals = False

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column | None:
        """Return the value as one column, or None if it must be read item by item.

        `unwrap` reads any other value that this one wraps.
        """
        return None

    def numeric_array(self, value: Any) -> NDArray[Any] | None:
        """Return the values of a 1-D series of numbers, if they need no mask or conversion."""
        return None

    def index(self, value: Any) -> Any:
        """Return the pandas index that labels a series' rows, or None."""
        return None

    def levels(self, value: Any) -> list[Any] | None:
        """Return each level of a hierarchical index as a flat one, or None."""
        return None

    def coordinate(self, value: Any, name: str) -> Any:
        """Return the coordinate or the level of the index that has this name, or None."""
        return None

    def wrapped(self, value: Any) -> Any:
        """Return the array inside a wrapper that may hold a Dask collection, or None."""
        return None

    def rewrap(self, value: Any, array: Any) -> Any:
        """Return a wrapper like `value` around another array."""
        raise NotImplementedError

    def is_table(self, value: Any) -> bool:
        """Return whether the value has named columns, as the methods below require."""
        return False

    def column_names(self, table: Any) -> list[Any]:
        """Return the names of the columns, which may repeat."""
        return list(table.columns)

    def columns(self, table: Any) -> list[tuple[Hashable, Any]]:
        """Return each column with its name."""
        return [(name, table[name]) for name in self.column_names(table)]

    def column_index(self, table: Any) -> Any:
        """Return the pandas index that labels the columns, or None."""
        return None

    def column_lookup(self, table: Any) -> ColumnLookup:
        """Return every name that `data=` offers, and a function that gets one's values."""
        return self.column_names(table), table.__getitem__


class TableAdapter(Adapter):
    """Reads a type that always has named columns."""

    def is_table(self, value: Any) -> bool:
        return True


def label_of(data: Any) -> str | None:
    """Return the name of a Series or a DataArray as text, or None if it has none."""
    name = data.name
    if isinstance(name, str) and not name:
        return None
    return None if name is None else str(name)


def unit_text(unit: object) -> str | None:
    """Return a physical unit as text, which is empty if the unit is dimensionless."""
    return None if unit is None else str(unit).removeprefix("dimensionless")
