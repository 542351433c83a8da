"""The quantities of pint and the tables of astropy.

The quantities of astropy are NumPy arrays, and `NumpyAdapter` reads their unit.
"""

import sys
from typing import Any

import numpy as np

from ..._base.extras import check_version
from ..column import Column, Read
from .base import Adapter, TableAdapter, unit_text


def adapter_for(kind: type) -> Adapter | None:
    """Return the adapter for one of pint's or astropy's types, if it needs its own."""
    if _is_subclass(kind, "pint.facets.plain", "PlainQuantity"):
        check_version("pint")
        return PintAdapter()
    if _is_subclass(kind, "astropy.table", "Table"):
        check_version("astropy")
        return TableAdapter()
    if issubclass(kind, np.ndarray):
        check_version("astropy")
    return None


def _is_subclass(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


class PintAdapter(Adapter):
    """Reads a quantity, whose magnitude may be a number, a NumPy array or a Dask array."""

    def to_column(self, value: Any, name: str, unwrap: Read) -> Column:
        return unwrap(value.magnitude, name)._replace(unit=unit_text(format(value.units, "D")))

    def wrapped(self, value: Any) -> Any:
        return value.magnitude

    def rewrap(self, value: Any, array: Any) -> Any:
        return type(value)(array, value.units)
