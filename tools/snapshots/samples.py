"""Seeded columns, the flaws that they may be given, and the containers that hold them."""

from functools import cache
from pathlib import Path

import astropy.table
import astropy.units
import cftime
import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import xarray as xr

MEASURED = ("x", "x2", "x3", "y", "y2", "y3")
WORDS = np.array(["north", "east", "south", "west", "up"])


@cache
def _columns(n, seed):
    rng = np.random.default_rng(seed)
    x, x2, x3 = rng.uniform(1, 9, (3, n))
    noise, g = rng.normal(0, 0.4, (3, n)), rng.integers(0, 4 if n < 1000 else 300, n)
    hours = np.cumsum(rng.integers(1, 40 if n < 1000 else 3, n))
    return {
        "x": x,
        "x2": x2,
        "x3": x3,
        "y": 3 + 0.7 * x + 0.2 * x2 + noise[0],
        "y2": 14 - x + noise[1],
        "y3": 4 + 0.1 * x * x3 + noise[2],
        "w": rng.uniform(0.5, 2, n),
        "s": rng.uniform(0.2, 0.8, n),
        "g": 10 * g - 10,
        "run": np.arange(n) * 4 // n,
        "word": WORDS[g % 5],
        "level": WORDS[rng.integers(0, 3, n)],
        "half": g / 2,
        "flag": rng.random(n) < 0.5,
        "day": np.datetime64("2024-01-01", "us") + g.astype("m8[D]"),
        "firm": rng.integers(0, 12, n),
        "year": rng.integers(2000, 2009, n),
        "t": np.datetime64("2024-01-01", "us") + hours.astype("m8[h]"),
        "depth": hours / 8,
    }


def columns(n=100, seed=0, names=None):
    made = _columns(n, seed)
    return {name: made[name].copy() for name in names or made}


def put(name, value, where=slice(5, None, 17)):
    def spoil(table):
        if name in table:
            table[name][where] = value

    return spoil


def change(**functions):
    def spoil(table):
        table.update({k: function(table[k]) for k, function in functions.items() if k in table})

    return spoil


def several(*flaws):
    return lambda table: [flaw(table) for flaw in flaws]


def shorten(n):
    return lambda table: table.update({name: column[:n] for name, column in table.items()})


def relate(name, function):
    return lambda table: table.update({name: function(table["x"])} if name in table else {})


def ticks(unit):
    """Makes dates or durations that rise from row to row."""
    return lambda values: (
        (1_700_000_000 + np.cumsum(values * 9000).astype("i8"))
        .astype(unit[:2] + "[s]")
        .astype(unit)
    )


def gapped(values):
    return np.where(np.arange(len(values)) % 23 == 7, None, values.astype(object))


GAPS = {
    "NaN in y": put("y", np.nan),
    "NaN in x": put("x", np.nan),
    "NaN all over": several(
        put("x", np.nan, 2), put("y", np.nan), put("x2", np.nan, 28), put("y2", np.nan, 9)
    ),
    "NaN in weights": several(put("w", np.nan), put("s", np.nan), put("y", np.nan, 1)),
    "missing keys": several(
        put("half", np.nan),
        put("day", "NaT"),
        change(word=gapped, level=gapped),
        put("y", np.nan, 1),
    ),
    "inf in y": put("y", np.inf, 11),
    "inf in x": several(put("x", -np.inf, 11), put("y", np.nan, 12)),
}
TIMES = {
    "dates": change(x=ticks("M8[ns]")),
    "dates in ms": change(x=ticks("M8[ms]")),
    "durations": change(x=ticks("m8[us]")),
    "y of dates": change(y=ticks("M8[us]"), y2=ticks("M8[us]"), y3=ticks("M8[us]")),
}
FLAWS = {
    "offset": change(x=lambda v: v + 1e9),
    "vast offsets": change(x=lambda v: v + 1e14, y=lambda v: v + 1e12),
    "vast": change(x=lambda v: v * 1e150, y=lambda v: v * 1e140),
    "tiny": change(x=lambda v: v * 1e-160, y=lambda v: v * 1e-100),
    "one vast y": put("y", 1e40, 30),
    "one vast row": several(put("y", 3e30, 30), put("x", 1e30, 30)),
    "exact": several(change(x=np.round), relate("y", lambda x: 2 * x + 1)),
    "nearly exact": relate("y", lambda x: 0.3 * x + 0.1 + 1e-11 * np.sin(x * 50)),
    "integers": change(**dict.fromkeys([*MEASURED, "w"], lambda v: (v * 10).astype("i8"))),
    "huge integers": change(x=lambda v: (v * 100).astype("i8") + 2**62),
    "float32": change(**dict.fromkeys([*MEASURED, "w", "s"], lambda v: v.astype("f4"))),
    "boolean x": change(x=lambda v: v > 5),
    "negative": change(x=lambda v: v - 5, y=lambda v: v - 7),
    "constant x": put("x", 0.1, slice(None)),
    "constant y": put("y", 0.1, slice(None)),
    "collinear": relate("x2", lambda x: 2 * x),
    "nearly collinear": relate("x2", lambda x: 2 * x + 1e-7 * np.sin(x * 50)),
    "zero weights": several(put("w", 0), put("s", 1e100)),
    "negative weight": several(put("w", -1, 8), put("s", -1, 8)),
    "wide weights": change(w=lambda v: v**200, s=lambda v: v**40),
    "lone key": several(
        put("g", 99, 4), put("word", "up", 4), put("level", "up", 4), put("firm", 50, 4)
    ),
    "one cluster": put("firm", 1, slice(None)),
    "five rows": shorten(5),
    "two rows": shorten(2),
    "no rows": shorten(0),
}


def measured(convert, otherwise=lambda values: values):
    """A container for the measured columns, beside another for keys, times and weights."""

    def hold(name, values):
        suits = name in MEASURED and values.dtype.kind == "f"
        return convert(values) if suits else otherwise(values)

    return hold


def listed(values):
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def with_none(values):
    return [None if value != value else value for value in listed(values)]


def mixed(values):
    return [round(v) if k % 3 == 0 and abs(v) < 1e9 else v for k, v in enumerate(values.tolist())]


def read_only(values):
    view = values.view()
    view.flags.writeable = False
    return view


def labels(n):
    return pd.Index(np.arange(n)[::-1] * 3, name="id")


def stamps(n):
    return pd.date_range("2024-03-01", periods=n, freq="7h", name="when")


def categorical(name, values):
    if values.dtype.kind in "UO":
        return pd.Series(pd.Categorical(values, WORDS, ordered=True), name=name)
    return pd.Series(values, name=name)


def zoned(name, values):
    series = pd.Series(values, name=name)
    return (
        series.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
        if values.dtype.kind == "M"
        else series
    )


def in_polars(name, values):
    return pl.Series(
        name, values.tolist() if values.dtype.kind == "O" else values, nan_to_null=True
    )


def in_enum(name, values):
    series = in_polars(name, values)
    return series.cast(pl.Enum(WORDS.tolist())) if values.dtype.kind in "UO" else series


def in_arrow(name, values):
    return pa.array(values, from_pandas=True)


def in_chunks(name, values):
    whole = in_arrow(name, values)
    whole = whole.dictionary_encode() if values.dtype.kind in "UO" else whole
    return pa.chunked_array([whole[:30], whole[30:]])


def in_xarray(name, values):
    attrs = {"units": {"x": "m", "y": "K"}[name]} if name in ("x", "y") else {}
    return xr.DataArray(values, {"row": np.arange(len(values))}, name=name, attrs=attrs)


def in_calendar(name, values):
    if values.dtype.kind != "M" or np.isnat(values).any():
        return values
    return cftime.num2date(
        values.astype("M8[s]").astype("i8"), "seconds since 1970-01-01", "noleap"
    )


@cache
def registry():
    return pint.UnitRegistry()


def as_is(name, values):
    return values


def table_of(make, hold=as_is):
    return lambda table: make({name: hold(name, values) for name, values in table.items()})


# Each of these turns a name and an array into the column that is passed.
COLUMNS = {
    "array": as_is,
    "list": lambda name, values: listed(values),
    "list with None": lambda name, values: with_none(values),
    "mixed list": measured(mixed, listed),
    "tuple": lambda name, values: tuple(listed(values)),
    "strided": lambda name, values: np.repeat(values, 2)[::2],
    "reversed": lambda name, values: values[::-1].copy()[::-1],
    "read-only": lambda name, values: read_only(values),
    "big-endian": measured(lambda values: values.astype(">f8")),
    "objects": measured(lambda values: values.astype(object)),
    "masked": measured(
        lambda values: np.ma.array(
            values, mask=(np.arange(len(values)) % 19 == 6) | np.isnan(values)
        )
    ),
    "pandas": lambda name, values: pd.Series(values, name=name),
    "pandas indexed": lambda name, values: pd.Series(values, labels(len(values))),
    "pandas nullable": lambda name, values: pd.Series(values, name=name).convert_dtypes(),
    "pandas categorical": categorical,
    "pandas zoned": zoned,
    "polars": in_polars,
    "polars enum": in_enum,
    "arrow": in_arrow,
    "arrow chunked": in_chunks,
    "xarray": in_xarray,
    "calendar": in_calendar,
    "astropy": measured(lambda values: values * astropy.units.m),
    "pint": measured(lambda values: registry().Quantity(values, "kg")),
}
LAZY_COLUMNS = {
    "dask array": lambda name, values: da.from_array(values, 60),
    "dask xarray": lambda name, values: in_xarray(name, values).chunk(60),
}


def indexed(index):
    return lambda table: (frame := pd.DataFrame(table)).set_index(index(len(frame)))


def batches(table):
    frame = pd.DataFrame(table)
    return iter([frame[:35], frame[35:35], frame[35:70], frame[70:]])


def written(name, write):
    def make(table):
        write(pd.DataFrame(table), name)
        return name

    return make


def parquet_files(table):
    frame = pd.DataFrame(table)
    frame[:40].to_parquet("part2.parquet")
    frame[40:].to_parquet("part10.parquet")
    return "part*.parquet"


arrow_table = table_of(pa.table, in_arrow)
polars_frame = table_of(pl.DataFrame, in_polars)

# Each of these turns a dictionary of arrays into what is passed as `data`.
TABLES = {
    "dict": dict,
    "dict of lists": table_of(dict, COLUMNS["list"]),
    "records": lambda table: np.rec.fromarrays(list(table.values()), names=list(table)),
    "pandas frame": pd.DataFrame,
    "pandas frame indexed": indexed(labels),
    "pandas frame on dates": indexed(stamps),
    "pandas frame nullable": lambda table: pd.DataFrame(table).convert_dtypes(),
    "pandas frame of arrow": lambda table: arrow_table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas frame categorical": table_of(pd.DataFrame, categorical),
    "pandas frame zoned": table_of(pd.DataFrame, zoned),
    "polars frame": polars_frame,
    "polars frame with NaN": table_of(
        pl.DataFrame, lambda name, v: v.tolist() if v.dtype.kind == "O" else v
    ),
    "polars frame enum": table_of(pl.DataFrame, in_enum),
    "arrow table": arrow_table,
    "arrow table chunked": table_of(pa.table, in_chunks),
    "dataset": table_of(xr.Dataset, in_xarray),
    "astropy table": astropy.table.Table,
}
STREAMS = {
    "iterator": batches,
    "arrow reader": lambda table: arrow_table(table).to_reader(40),
    "arrow dataset": lambda table: pyarrow.dataset.dataset(arrow_table(table)),
    "lazy frame": lambda table: polars_frame(table).lazy(),
    "parquet": written(Path("rows.parquet"), pd.DataFrame.to_parquet),
    "parquet glob": parquet_files,
}
SLOW_STREAMS = {
    "duckdb": lambda table: duckdb.from_arrow(arrow_table(table)),
    "csv": written("rows.csv", lambda frame, name: frame.to_csv(name, index=False)),
    "dask frame": lambda table: dd.from_pandas(pd.DataFrame(table), 2),
}
