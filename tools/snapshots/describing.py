"""Turns any value into text that changes whenever a bit, a type or a label of it does."""

import datetime
import decimal
import enum
import fractions
import hashlib
import struct
import types
from functools import singledispatch

import astropy.units
import cftime
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import xarray as xr


def digest(content):
    return hashlib.sha1(content).hexdigest()[:12]


def kind(value):
    """The name of the class, without the private module that it happens to be defined in."""
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"


@singledispatch
def describe(value):
    """An object of no other kind is described by what pickle would save of it."""
    if isinstance(value, type):
        return f"class {value.__module__.partition('.')[0]}.{value.__name__}"
    return f"{kind(value)}{describe(saved(value))}"


def saved(value):
    maker, *rest = value.__reduce_ex__(4)
    return maker, *(in_order(part) for part in rest if part is not None)


def in_order(state):
    """Sorts the dictionaries of saved state, which is read by name, and unlocks its arrays."""
    if type(state) is np.ndarray:
        return state.copy("K")
    if type(state) is tuple and not state:  # It is read as an empty list is.
        return []
    if type(state) is not dict:
        return state
    return {key: in_order(state[key]) for key in sorted(state, key=str)}


def register(*classes):
    def decorate(function):
        for one in classes:
            describe.register(one, function)
        return function

    return decorate


@register(
    type(None), int, complex, bytes, range, slice, enum.Enum, decimal.Decimal, fractions.Fraction,
    datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, cftime.datetime, np.dtype,
    np.ufunc, pd.Period, pd.Interval, type(pd.NA), type(pd.NaT), type(...),
)  # fmt: skip
def _by_repr(value):
    return repr(value)


@register(types.FunctionType, types.BuiltinFunctionType)
def _function(value):
    return f"function {value.__name__}"


@register(float)
def _float(value):
    return repr(value) if value == value else f"{value!r}:{struct.pack('>d', value).hex()}"


@register(np.generic)
def _numpy_scalar(value):
    return repr(value)


@register(str)
def _text(value):
    return repr(value) if type(value) is str else f"{kind(value)}({str(value)!r})"


@register(list, tuple)
def _sequence(value):
    if names := getattr(value, "_fields", None):
        return kind(value) + describe(dict(zip(names, value, strict=True)))
    inner = ", ".join(map(describe, value))
    if len(value) > 40:
        inner = f"{len(value)} items #{digest(inner.encode())} {inner[:60]}"
    return f"{type(value).__name__}[{inner}]"


@register(set, frozenset)
def _set(value):
    return f"{type(value).__name__}{sorted(map(describe, value))}"


@register(dict)
def _dictionary(value):
    return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in value.items()) + "}"


def contents(array):
    """The dtype, the shape, a hash of every value, and the last value for the reader."""
    dtype = array.dtype
    if dtype.names:
        return f"{dtype} " + ", ".join(contents(array[name]) for name in dtype.names)
    if dtype.kind in "OT":
        content = describe(array.ravel().tolist()).encode()
    elif dtype == np.longdouble:
        content = repr(array.tolist()).encode()  # Its bytes include padding.
    else:
        content = array.tobytes()
    last = repr(array.item(-1)) if array.size else ""
    return f"{dtype.str}{array.shape} #{digest(content)} …{last}"


@register(np.ndarray)
def _array(value):
    flags = value.flags
    order = " F" if flags.f_contiguous and not flags.c_contiguous else ""
    return (
        f"{type(value).__name__}({contents(value)}{order}{'' if flags.writeable else ' read-only'})"
    )


@register(np.ma.MaskedArray)
def _masked(value):
    return f"masked({contents(value.filled(0))}, {contents(np.ma.getmaskarray(value))})"


@register(astropy.units.Quantity)
def _astropy(value):
    return f"astropy({describe(value.value)}, {value.unit})"


@register(pint.Quantity)
def _pint(value):
    return f"pint({describe(value.magnitude)}, {value.units})"


def pandas_values(column):
    if isinstance(column.dtype, np.dtype):
        return contents(column.to_numpy())
    return f"{column.dtype!r} {describe(column.tolist())}"


@register(pd.Index)
def _index(value):
    if isinstance(value, pd.RangeIndex):
        return repr(value)
    return f"{type(value).__name__}({list(value.names)}, {pandas_values(value)})"


@register(pd.Series)
def _series(value):
    return f"pandas.Series({value.name!r}, {pandas_values(value)}, {describe(value.index)})"


@register(pd.DataFrame)
def _frame(value):
    columns = ", ".join(f"{name!r}: {pandas_values(column)}" for name, column in value.items())
    return f"pandas.DataFrame({columns}; {describe(value.index)}, {describe(value.columns)})"


@register(pl.Series)
def _polars_series(value):
    values = describe(value.to_list()) if value.dtype == pl.Int128 else contents(value.to_numpy())
    return f"polars.Series({value.name!r}, {value.dtype}, {value.null_count()} nulls, {values})"


@register(pl.DataFrame)
def _polars_frame(value):
    return f"polars.DataFrame({', '.join(map(describe, value.get_columns()))})"


@register(pa.Array, pa.ChunkedArray)
def _arrow_column(value):
    values = contents(value.to_numpy(zero_copy_only=False))
    return f"{kind(value)}({value.type}, {value.null_count} nulls, {values})"


@register(pa.Table, pa.RecordBatch)
def _arrow_table(value):
    return kind(value) + describe(dict(zip(value.column_names, value.columns, strict=True)))


@register(xr.Variable)
def _variable(value):
    lazy = f" chunks {value.chunks}" if value.chunks else ""
    return f"({value.dims} {contents(value.values)} {value.attrs}{lazy})"


@register(xr.DataArray)
def _data_array(value):
    coords = describe(dict(value.coords.variables))
    return f"DataArray({value.name!r}, {describe(value.variable)}, {coords})"


@register(xr.Dataset)
def _dataset(value):
    variables = describe(dict(value.compute().variables))
    return f"Dataset({variables}, {list(value.coords)}, {value.attrs}, {dict(value.chunksizes)})"


@register(dask.array.Array)
def _dask_array(value):
    return f"dask.Array({value.dtype}, {value.chunks}, {describe(value.compute())})"


@register(dask.dataframe.Series, dask.dataframe.DataFrame)
def _dask_frame(value):
    return f"{kind(value)}({value.divisions}, {describe(value.compute())})"
