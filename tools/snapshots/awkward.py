"""Awkward columns, matrices and frames, of the kinds that a short way might take by mistake."""

import array
import collections
import datetime
import decimal
import enum
import fractions

import astropy.units
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr

from . import samples


class Real(float):
    pass


class Listing(list):
    pass


class Subarray(np.ndarray):
    pass


class Subframe(pd.DataFrame):
    pass


Grade = enum.IntEnum("Grade", "LOW MIDDLE HIGH")
Point = collections.namedtuple("Point", "x x2 x3")


def whole(values):
    return (values * 10).astype("i8")


def but(value, convert=np.ndarray.tolist, where=7):
    """Makes a list or an array in which one value is replaced."""

    def make(values):
        made = convert(values)
        made[where] = value
        return made

    return make


def integers(values):
    return whole(values).tolist()


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def dates(values):
    return np.datetime64("2024-01-01", "us") + whole(values).astype("m8[D]")


# Each of these makes one argument from an array of positive floats.
LISTS = {
    "floats": np.ndarray.tolist,
    "ints": integers,
    "mixed": samples.mixed,
    "bools": lambda v: (v > np.median(v)).tolist(),
    "one bool": but(True),
    "one bool among ints": but(True, integers),
    "tuple": lambda v: tuple(v.tolist()),
    "tuple of ints": lambda v: tuple(integers(v)),
    "range": lambda v: range(1, len(v) + 1),
    "NumPy floats": list,
    "NumPy float32s": lambda v: list(v.astype("f4")),
    "NumPy ints": lambda v: list(whole(v)),
    "one float32": but(np.float32(0.1)),
    "one 0-d array": but(np.array(2.5)),
    "float subclass": lambda v: [Real(value) for value in v],
    "list subclass": lambda v: Listing(v.tolist()),
    "enums": lambda v: [Grade(k % 3 + 1) for k in integers(v)],
    **{
        f"ints near {name}": lambda v, base=base: [base + k for k in integers(v)]
        for name, base in {
            "2**31": 2**31 - 50, "2**53": 2**53 - 50, "-2**53": -(2**53) - 50, "2**62": 2**62,
            "2**63": 2**63 - 50, "2**64": 2**64 - 50, "2**70": 2**70, "2**90": 2**90,
        }.items()
    },
    "one 2**53 + 1": but(2**53 + 1),
    "one 2**53": but(2**53),
    "one -2**63": but(-(2**63), integers),
    "one 10**400": but(10**400),
    "a float among huge ints": but(2.0**60, lambda v: [2**60 + k for k in integers(v)]),
    "one None": but(None),
    "one None among ints": but(None, integers),
    "first None": but(None, where=0),
    "one NaN": but(float("nan")),
    "last NaN": but(float("nan"), where=-1),
    "one inf": but(float("inf")),
    "one NA": but(pd.NA),
    "one masked": but(np.ma.masked),
    "one zero": but(0),
    "one minus zero": but(-0.0),
    "one negative": but(-1.5),
    "one 1e300": but(1e300),
    "one 1e40": but(1e40),
    "one text": but("3.5"),
    "one complex": but(1j),
    "one list": but([1.0]),
    "one Decimal": but(decimal.Decimal("2.1")),
    "Decimals": lambda v: [decimal.Decimal(k) / 10 for k in integers(v)],
    "Fractions": lambda v: [fractions.Fraction(k, 3) for k in integers(v)],
    "texts": lambda v: [str(k) for k in integers(v)],
    "nested": lambda v: v[:, None].tolist(),
    "constant": lambda v: [0.1] * len(v),
    "constant ints": lambda v: [3] * len(v),
    "zeros": lambda v: [0.0] * len(v),
    "offset": lambda v: (v + 1e15).tolist(),
    "vast": lambda v: (v * 1e200).tolist(),
    "subnormal": lambda v: (v * 1e-315).tolist(),
    "shorter": lambda v: v[1:].tolist(),
    "empty": lambda v: [],
    "one row": lambda v: v[:1].tolist(),
    "two rows": lambda v: v[:2].tolist(),
    "three rows": lambda v: v[:3].tolist(),
    "datetimes": lambda v: dates(v).tolist(),
    "dates": lambda v: dates(v).astype("M8[D]").tolist(),
    "timedeltas": lambda v: [datetime.timedelta(hours=k) for k in integers(v)],
    "generator": lambda v: iter(v.tolist()),
    "deque": lambda v: collections.deque(v.tolist()),
    "array.array": lambda v: array.array("d", v),
    "set": lambda v: set(v.tolist()),
    "dict values": lambda v: dict(enumerate(v.tolist())).values(),
}  # fmt: skip
# These also suit a matrix.
ARRAYS = {
    "f8": np.copy,
    **{t: lambda v, t=t: v.astype(t) for t in ("f4", "f2", "g", ">f8", ">f4", "O", "c16", "U8")},
    **{
        t: lambda v, t=t: whole(v).astype(t)
        for t in ("i8", "i4", "i1", "u1", "u8", ">i4", "m8[s]", "M8[D]")
    },
    "bool": lambda v: v > np.median(v),
    "huge i8": lambda v: whole(v) + 2**62,
    "huge u8": lambda v: whole(v).astype("u8") + 2**63,
    "strided": lambda v: np.repeat(v, 2, axis=0)[::2],
    "reversed": lambda v: v[::-1],
    "Fortran": np.asfortranarray,
    "broadcast": lambda v: np.broadcast_to(v[0], v.shape),
    "unaligned": unaligned,
    "read-only": samples.read_only,
    "subclass": lambda v: v.view(Subarray),
    "extra axis": lambda v: v[..., None],
    "leading axis": lambda v: v[None],
    "NaN": but(np.nan, np.copy),
    "NaN in f4": but(np.nan, lambda v: v.astype("f4")),
    "all NaN": lambda v: v * np.nan,
    "inf": but(np.inf, np.copy),
    "zero": but(0, np.copy),
    "all zero": np.zeros_like,
    "negative": but(-1, np.copy),
    "1e40": but(1e40, np.copy),
    "1e308": but(1e308, np.copy),
    "all equal": lambda v: np.full_like(v, 0.1),
    "far": lambda v: v + 1e12,
    "small": lambda v: v * 1e-200,
    "great": lambda v: v * 1e200,
    "masked": but(np.ma.masked, lambda v: np.ma.array(v, copy=True)),
    "nothing masked": np.ma.array,
    "quantity": lambda v: v * astropy.units.s,
    "DataArray": xr.DataArray,
    "shorter array": lambda v: v[1:],
    "no rows": lambda v: v[:0],
    "length 1": lambda v: v[:1],
    "length 2": lambda v: v[:2],
    "length 4": lambda v: v[:4],
}
SERIES = {
    "Series": pd.Series,
    "Series named x": lambda v: pd.Series(v, name="x"),
    "Series named y": lambda v: pd.Series(v, name="y"),
    "Series named 0": lambda v: pd.Series(v, name=0),
    "Series misaligned": lambda v: pd.Series(v)[::-1],
    "Series shifted": lambda v: pd.Series(v, range(1, len(v) + 1)),
    "Series Float64": lambda v: pd.Series(v, dtype="Float64"),
    "Series Int64 with NA": lambda v: pd.Series(but(None, integers)(v), dtype="Int64"),
    "Series boolean": lambda v: pd.Series(v > np.median(v), dtype="boolean"),
    "Series of arrow": lambda v: pd.Series(v, dtype="float64[pyarrow]"),
    "Series category": lambda v: pd.Series(whole(v) % 3 + 1, dtype="category"),
    "Series sparse": lambda v: pd.Series(v, dtype="Sparse[float]"),
    "Series of periods": lambda v: pd.Series(dates(v)).dt.to_period("D"),
    "Index": pd.Index,
    "Polars": lambda v: pl.Series("p", v),
    "Polars null": lambda v: pl.Series(but(None)(v)),
    "Polars Int128": lambda v: pl.Series(whole(v)).cast(pl.Int128),
    "Polars Decimal": lambda v: pl.Series(v).cast(pl.Decimal(10, 3)),
    "Polars Date": lambda v: pl.Series(dates(v)).cast(pl.Date),
    "Polars Time": lambda v: pl.Series(whole(v) * 10**9).cast(pl.Time),
    "Polars chunks": lambda v: pl.concat([pl.Series(v[:9]), pl.Series(v[9:])], rechunk=False),
    "Arrow": pa.array,
    "Arrow null": lambda v: pa.array(but(None, integers)(v)),
    "Arrow decimal": lambda v: pa.array([decimal.Decimal(k) / 10 for k in integers(v)]),
    "Arrow date": lambda v: pa.array(dates(v).astype("M8[D]")),
}
SCALARS = {
    f"scalar {value!r:.30}": lambda v, value=value: value
    for value in (
        2.5, 3, 0, -1.0, -0.0, True, 2**53 + 1, 2**70, 10**400, 1e308, 5e-324, float("nan"),
        float("inf"), None, "x", 1j, np.float64(2.5), np.float32(0.1), np.int64(3), np.uint8(3),
        np.True_, np.array(2.5), np.ma.masked, pd.NA, decimal.Decimal("2.1"), Real(2.25),
        fractions.Fraction(1, 3), np.datetime64("2024-02-01"), datetime.date(2024, 2, 1),
        pd.Timestamp("2024-02-01", tz="UTC"), datetime.timedelta(days=2), pd.NaT,
    )
}  # fmt: skip
VECTORS = LISTS | ARRAYS | SERIES


def frame(matrix, **keywords):
    return pd.DataFrame(matrix, columns=["x", "x2", "x3"], **keywords)


# Each of these makes X from a matrix of three columns.
MATRICES = ARRAYS | {
    "lists": np.ndarray.tolist,
    "lists of ints": integers,
    "tuples": lambda m: [tuple(row) for row in m.tolist()],
    "list of arrays": list,
    "ragged": but([1.0]),
    "lists with None": but([1.0, None, 2]),
    "np.matrix": lambda m: m.view(np.matrix),
    "one column": lambda m: m[:, :1],
    "vector": lambda m: m[:, 0],
    "no columns": lambda m: m[:, :0],
    "columns reversed": lambda m: m[:, ::-1],
    "repeated column": lambda m: m[:, [0, 1, 0]],
    "constant column": lambda m: m * [1, 0, 1] + 1,
    "nearly dependent": lambda m: m @ [[1, 0, 1], [0, 1, 1], [0, 0, 1e-9]],
    "dependent in f4": lambda m: (m @ [[1, 0, 1], [0, 1, 1], [0, 0, 0]]).astype("f4"),
    "uneven scales": lambda m: m * [1e-12, 1, 1e12],
    "wide": lambda m: np.sin(m[:, :1] * np.arange(1, 41)),
    "frame": frame,
    "frame misaligned": lambda m: frame(m)[::-1],
    "frame reordered": lambda m: frame(m)[["x3", "x", "x2"]],
    "frame unnamed": pd.DataFrame,
    "frame duplicate names": lambda m: pd.DataFrame(m, columns=["x", "x", "x3"]),
    "frame mixed": lambda m: frame(m).astype({"x": "f4", "x2": "i8"}),
    "frame nullable": lambda m: frame(m, dtype="Float64"),
    "Polars frame": lambda m: pl.DataFrame(m, ["x", "x2", "x3"]),
    "Arrow table": lambda m: pa.table(frame(m)),
    "dict": lambda m: frame(m).to_dict("list"),
    "records": lambda m: frame(m).to_records(index=False),
}
ROWS = {
    "row": lambda m: m[0],
    "row as list": lambda m: m[0].tolist(),
    "row of ints": lambda m: integers(m[0]),
    "row of bools": lambda m: [True, False, True],
    "row of huge ints": lambda m: [2**53 + 1, 2**64, 1],
    "row as tuple": lambda m: tuple(m[0].tolist()),
    "row as named tuple": lambda m: Point(*m[0].tolist()),
    "row as dict": lambda m: frame(m).iloc[0].to_dict(),
    "row as Series": lambda m: frame(m).iloc[0][::-1],
    "row with NaN": lambda m: [1.0, np.nan, 2.0],
    "row too short": lambda m: m[0, :2],
}


def twice(table, name):
    return pd.concat([table, table[[name]] + 1], axis=1)


def edited(table):
    table.loc[3, "x"] = 50.0
    table["y"] = table["y"] * 2
    return table


# Each of these makes `data` from a pandas frame of x, x2, y and w.
FRAMES = {
    "plain": lambda d: d,
    "subclass": Subframe,
    "edited": edited,
    "x twice": lambda d: twice(d, "x"),
    "y twice": lambda d: twice(d, "y"),
    "another twice": lambda d: twice(d, "x2"),
    "x as index": lambda d: d.set_index("x"),
    "x as index and column": lambda d: d.set_index(d.x2.rename("x")),
    "x in MultiIndex": lambda d: d.set_index(["x2", "x"]),
    "MultiIndex columns": lambda d: d.set_axis(
        pd.MultiIndex.from_product([d.columns, ["a"]]), axis=1
    ),
    "numbered columns": lambda d: d.set_axis(range(4), axis=1),
    "one numbered column": lambda d: d.rename(columns={"x2": 7}),
    "capitals": lambda d: d.rename(columns=str.upper),
    "no y": lambda d: d.drop(columns="y"),
    "repeated index": lambda d: d.set_axis(d.index // 2),
    "text index": lambda d: d.set_axis(d.index.astype(str)),
    "every other row": lambda d: d[::2],
    "backwards": lambda d: d[::-1],
    "one block in C order": lambda d: pd.DataFrame(
        np.ascontiguousarray(d), columns=d.columns, copy=False
    ),
    "empty": lambda d: d[:0],
    "one row": lambda d: d[:1],
    "two rows": lambda d: d[:2],
    "beside text": lambda d: d.assign(note="a"),
    "with attrs": lambda d: (d.attrs.update(units="m"), d)[1],
    "a Series": lambda d: d.x,
    "an array": lambda d: d.to_numpy(),
    "list of dicts": lambda d: d.to_dict("records"),
    "dict of Series": lambda d: d.to_dict("series"),
    "dict misaligned": lambda d: d.to_dict("series") | {"y": d.y[::-1]},
    "dict uneven": lambda d: d.to_dict("list") | {"y": [1.0, 2.0]},
    "defaultdict": lambda d: collections.defaultdict(list, d.to_dict("list")),
    "Polars": pl.from_pandas,
    "Polars sliced": lambda d: pl.from_pandas(d)[10:60],
    "Polars chunks": lambda d: pl.concat([pl.from_pandas(d)] * 2, rechunk=False),
    "Polars empty": lambda d: pl.from_pandas(d[:0]),
    "Polars no y": lambda d: pl.from_pandas(d).drop("y"),
    "Polars Null": lambda d: pl.from_pandas(d).with_columns(x=None),
    "Polars Array": lambda d: pl.from_pandas(d).with_columns(
        x=pl.Series(d[["x", "x2"]].to_numpy())
    ),
    "Polars Struct": lambda d: pl.from_pandas(d).with_columns(x=pl.struct("x", "x2")),
    "Arrow batch": pa.record_batch,
    "Arrow x twice": lambda d: pa.table([d.x, d.x2, d.y, d.w, d.x2], ["x", "x", "y", "w", "x2"]),
}
