"""xarray's DataArray and Dataset."""

import sys
from typing import Any

from ..._base.extras import check_version
from ..column import Column, Read
from .base import Adapter, ColumnLookup, label_of

xr: Any = sys.modules["xarray"]


def adapter_for(kind: type) -> Adapter | None:
    """Return the adapter for one of xarray's types, if it needs its own."""
    check_version("xarray")
    if issubclass(kind, xr.DataArray):
        return DataArrayAdapter()
    return DatasetAdapter() if hasattr(kind, "data_vars") else None


class DataArrayAdapter(Adapter):
    """Reads a DataArray, whose values may be any other kind of array."""

    is_xarray = True

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column:
        check_version("xarray")
        indexes = [value.indexes.get(dim) for dim in value.dims] if value.ndim <= 2 else []
        row_labels, column_labels, *_ = *indexes, None, None
        # Older releases hand over a coordinate with a time zone as bare integers.
        is_zoned = value.ndim == 1 and value.dtype == object and hasattr(value.to_index(), "tz")
        unit = value.attrs.get("units")
        return unwrap(value.to_index() if is_zoned else value.data, name)._replace(
            label=label_of(value),
            row_labels=row_labels,
            column_labels=column_labels,
            library=None,
            dims=value.dims,
            noted_unit=None if unit is None else str(unit),
        )

    def coordinate(self, value: Any, name: str) -> Any:
        return value.coords[name] if name in value.coords else None  # noqa: SIM401

    def wrapped(self, value: Any) -> Any:
        return value.data

    def rewrap(self, value: Any, array: Any) -> Any:
        return value.copy(deep=False, data=array)


class DatasetAdapter(Adapter):
    """Reads a Dataset. A node of a DataTree may be `data=` too, but is not itself a table."""

    is_dataset = True

    def is_table(self, value: Any) -> bool:
        return isinstance(value, xr.Dataset)

    def column_names(self, table: Any) -> list[Any]:
        return list(table)

    def column_lookup(self, table: Any) -> ColumnLookup:
        return list(table.variables), table.__getitem__  # which include the coordinates
