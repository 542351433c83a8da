"""NumPy arrays of any subclass, dictionaries of columns, and whatever converts to an array."""

from typing import Any

import numpy as np

from ..._base.double_double import DOUBLE_DOUBLE
from ..column import Column, Read
from .base import Adapter, unit_text


class NumpyAdapter(Adapter):
    """Reads any value whose type has no adapter of its own."""

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column | None:
        if self.is_table(value):
            return None
        if isinstance(value, np.ndarray):
            # A subclass may have a mask, or a unit as astropy's quantities do.
            unit = unit_text(getattr(value, "unit", getattr(value, "units", None)))
            mask = getattr(value, "mask", False)
            masked = np.asarray(mask) if np.any(mask) else None
            return Column(name, np.asarray(value), masked, mask_omits=True, unit=unit)
        if hasattr(value, "__array__") or isinstance(value, str | bytes | memoryview):
            return unwrap(np.asanyarray(value), name)  # which keeps the mask of a netCDF variable
        return None

    def is_table(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return value.dtype.names is not None and value.dtype != DOUBLE_DOUBLE
        return isinstance(value, dict)

    def column_names(self, table: Any) -> list[Any]:
        return list(table.dtype.names or ()) if isinstance(table, np.ndarray) else list(table)
