"""pandas, Polars and PyArrow tables give the same answers as arrays."""

import datetime as dt
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from awkward import EPOCH_NS, assert_same
from pytest import approx

import fastreg
from fastreg import fit, fit_groups, fit_multiple, fit_rolling
from fastreg._data.adapters.series import as_series, encode_labels

pa, pd, pl = (pytest.importorskip(name) for name in ("pyarrow", "pandas", "polars"))
RNG = np.random.default_rng(0)
T, V, W, Z = RNG.uniform(1, 9, (4, 30))
KEY = np.array(["b", "a", "c"])[np.arange(30) % 3]
TABLE = pa.table({"t": T, "v": V, "w": W, "z": Z, "key": KEY, "flag": Z > 5})
NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint8(): pd.UInt8Dtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.string(): pd.StringDtype("python"),
}
HOLDERS = {
    "pyarrow": lambda table: table,
    "chunked": lambda table: pa.concat_tables([table[:1], table[1:1], table[1:]]),
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(integer_object_nulls=True),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
}


@pytest.fixture(params=HOLDERS)
def hold(request):
    return HOLDERS[request.param]


def test_every_kind_of_fit(hold):
    named = {"data": hold(TABLE), "weights": "w"}
    assert_same(fit("t", "v", **named), fit(T, V, weights=W))
    assert_same(fit(named["data"]["t"], "v", **named), fit(T, V, weights=W))
    assert_same(fit_groups("t", "v", "key", **named), fit_groups(T, V, KEY, weights=W))
    both = fit_groups("t", "v", ["key", "flag"], **named)
    assert_same(both, fit_groups(T, V, [KEY, Z > 5], weights=W))
    assert both.keys.dtype.names == ("key", "flag")
    assert_same(fit_rolling("t", "v", 5, **named), fit_rolling(T, V, 5, weights=W))
    assert_same(fit("t", ["v", "z"], axis=0, **named), fit(T, np.c_[V, Z], axis=0, weights=W))
    model = fit_multiple(["t", "flag"], "v", **named)
    assert model.coef.tolist() == fit_multiple(np.c_[T, Z > 5], V, weights=W).coef.tolist()
    assert model.summary().startswith("v = ") and model.names == ["t", "flag"]
    assert model.predict(named["data"]) == approx(model.predict(np.c_[T, Z > 5]))
    for function, extra in [(fastreg.fit_polynomial, 2), (fastreg.fit_curve, "power")]:
        result = function("t", "v", extra, **named)
        assert result.predict(3) == function(T, V, extra, weights=W).predict(3)
        assert "·t" in result.summary() and len(result.to_frame()) in (1, 3)
    assert fastreg.fit_semi_averages("t", "v", data=named["data"]) == fastreg.fit_semi_averages(
        T, V
    )


STEPS = [0, 1, None, 3, 7]
INSTANTS = [None if k is None else 1_700_000_000 + 86_400 * k for k in STEPS]
COLUMNS = {
    "int64": (
        pa.array([k if k is None else EPOCH_NS + k for k in STEPS]),
        EPOCH_NS + np.array([0, 1, 3, 7]),
    ),
    "uint8": (pa.array(STEPS, pa.uint8()), [0, 1, 3, 7]),
    "float32": (pa.array(STEPS, pa.float32()), [0, 1, 3, 7]),
    "boolean": (pa.array([False, True, None, True, True]), [0, 1, 1, 1]),
    "decimal": (
        pa.array([k if k is None else Decimal(k) / 10 + 9 for k in STEPS]),
        [9, 9.1, 9.3, 9.7],
    ),
    "whole decimal": (
        pa.array([k if k is None else Decimal(EPOCH_NS + k) for k in STEPS]),
        EPOCH_NS + np.array([0, 1, 3, 7]),
    ),
    "categorical": (pa.array(STEPS).dictionary_encode(), [0, 1, 3, 7]),
    "date": (pa.array(STEPS, pa.int32()).cast(pa.date32()), np.array([0, 1, 3, 7], "M8[D]")),
    "duration": (pa.array(STEPS, pa.duration("ms")), np.array([0, 1, 3, 7], "m8[ms]")),
    "zoned": (
        pa.array(INSTANTS, pa.timestamp("s", "Asia/Tokyo")),
        np.array([t for t in INSTANTS if t], "M8[s]"),
    ),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_kinds_of_column(hold, kind):
    column, clean = COLUMNS[kind]
    y = np.array([1.0, 2, 9, 5, 4])
    data = hold(pa.table({"x": column, "y": y}))
    assert_same(fit("x", "y", data=data, nan_policy="omit"), fit(clean, y[[0, 1, 3, 4]]), 1e-15)
    with pytest.raises(ValueError, match=r"x \(column 'x'\) has a missing .* row 2"):
        fit("x", "y", data=data)
    groups = fit_groups("y", "y", "x", data=data, nan_policy="omit")
    assert groups.n.tolist() == np.unique(clean, return_counts=True)[1].tolist()


@pytest.mark.parametrize("encode", [lambda a: a, pa.Array.dictionary_encode])
@pytest.mark.parametrize("n", [50, 300_000])
def test_text_keys(hold, encode, n):
    codes, names = np.random.default_rng(0).integers(0, 5, n), ["", "Zoë", "a", "b", None]
    x, y = np.random.default_rng(1).normal(size=(2, n))
    data = hold(pa.table({"x": x, "y": y, "k": encode(pa.array(names).take(codes))}))
    fits = fit_groups("x", "y", "k", data=data, nan_policy="omit", workers=3)
    assert fits.keys.tolist() == names[:4]
    assert_same(fits, fit_groups(x, y, codes)[:4])
    with pytest.raises(ValueError, match=f"missing key at row {np.argmax(codes == 4)}"):
        fit_groups("x", "y", "k", data=data)


def test_errors_name_the_column(hold):
    data = hold(TABLE)
    with pytest.raises(ValueError, match="y is 'V', but the columns of data are 't', 'v', 'w'"):
        fit("t", "V", data=data)
    with pytest.raises(TypeError, match=r"x \(column 'key'\) must hold .* text such as 'b'"):
        fit("key", "v", data=data)
    with pytest.raises(TypeError, match="x is the name 't', so data= must be"):
        fit("t", "v")


@pytest.mark.parametrize("name", ["pyarrow", "polars", "pandas", "pandas on Arrow"])
def test_plain_columns_are_not_copied(name):
    data = HOLDERS[name](pa.table({"x": np.arange(2_000_000), "y": np.ones(2_000_000, "f4")}))
    for column in ("x", "y"):
        first, second = (fastreg._data.convert.as_column(data[column], "").values for _ in range(2))
        assert np.shares_memory(first, second)
    tracemalloc.start()
    fit("x", "y", data=data, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_to_frame_is_in_the_callers_library(hold):
    data = hold(TABLE.rename_columns(["t", "v", "w", "z", "key", "n"]))
    fits = fit_groups("t", "v", ["key", "n"], data=data)
    frame = fits.to_frame()
    assert type(frame) is type(data)
    rows = pa.table(frame).to_pydict()
    assert list(zip(rows["key"], rows["n_key"], strict=True)) == fits.keys.tolist()
    assert (rows["slope"], rows["status"]) == (fits.slope.tolist(), ["OK"] * 6)
    assert len(fit("t", "v", data=data).to_frame()) == 1
    model = fit_multiple(["t", "z"], "v", data=data)
    assert pa.table(model.to_frame())["term"].to_pylist() == ["intercept", "t", "z"]


def test_to_frame_keeps_time_zones(hold):
    data = hold(pa.table({"x": range(5), "when": COLUMNS["zoned"][0]}))
    when = pa.table(fit_groups("x", "x", "when", data=data, nan_policy="omit").to_frame())["when"]
    assert when.to_pylist() == COLUMNS["zoned"][0].drop_null().to_pylist()
    assert when.type.tz == "Asia/Tokyo"


def test_the_pandas_index():
    days = pd.date_range("2024", periods=30, tz=dt.UTC, name="day")
    data = TABLE.to_pandas().set_axis(days)
    assert_same(fit("day", "v", data=data), fit(days, V))
    windows = fit_rolling("t", "v", 5, data=data)
    assert windows.to_frame().index.equals(days) and windows[4:].to_frame().index.equals(days[4:])
    assert windows.to_frame()["status"].iloc[0] == "TOO_FEW_ROWS"
    assert fit(data.t, data[["v", "z"]], axis=0).to_frame()["column"].tolist() == ["v", "z"]
    long = fit_rolling(data.t, data[["v", "z"]], 5).to_frame()
    assert long[long.column == "v"].slope.equals(windows.to_frame().slope)
    assert fit(0, 1, data=pd.DataFrame(np.c_[T, V])).slope == fit(T, V).slope


def test_arrays_can_ask_for_any_library():
    fits = fit(T, np.ones((30, 2, 3)), axis=0)
    assert fits.to_frame()[["dim_0", "dim_1"]].to_numpy().tolist() == list(
        map(list, np.ndindex(2, 3))
    )
    assert isinstance(fits.to_frame("polars"), pl.DataFrame)
    with pytest.raises(ValueError, match="library must be one of"):
        fits.to_frame("excel")


@pytest.mark.parametrize("reader", ["pandas", "polars", "duckdb"])
def test_mauna_loa(data_dir, reader):
    path = data_dir / "co2_mm_mlo.csv"
    year, co2 = np.loadtxt(path, delimiter=",", skiprows=41, usecols=(2, 3), unpack=True)
    if reader == "duckdb":
        data = pytest.importorskip("duckdb").read_csv(str(path), skiprows=40)
    else:
        data = (
            pd.read_csv(path, comment="#")
            if reader == "pandas"
            else pl.scan_csv(path, skip_rows=40)
        )
    line = fit("decimal date", "average", data=data)
    assert (line.slope, line.intercept) == approx(np.polyfit(year, co2, 1), rel=1e-11, abs=0)
    assert round(line.slope, 1) == 1.6 and line.n == len(year)


def test_polars_types():
    day = pl.Series([dt.date(2024, 1, 1 + k % 2) for k in range(4)])
    wide = pl.Series([10**20 + k % 2 for k in range(4)], dtype=pl.Int128)
    data = pl.DataFrame({"x": pl.Series(range(4), dtype=pl.Int128), "day": day, "wide": wide})
    assert len(data.join(fit_groups("x", "x", "day", data=data).to_frame(), on="day")) == 4
    assert fit_groups("x", "x", "wide", data=data).n.tolist() == [2, 2]


def test_pandas_multi_indexes_and_mixed_keys():
    data = TABLE.to_pandas()
    assert_same(
        fit_groups("t", "v", ["key", data.z > 5], data=data), fit_groups(T, V, [KEY, Z > 5])
    )
    long = fit_rolling("t", "v", 5, data=data.set_index(["key", "flag"])).to_frame("pyarrow")
    assert long["key"].to_pylist() == KEY.tolist()
    nested = pd.concat({"a": data}, axis=1)
    assert fit(("a", "t"), ("a", "v"), data=nested).slope == fit(T, V).slope


def test_a_dictionary_that_lists_a_value_twice():
    by = pa.DictionaryArray.from_arrays([0, 1, 2, 2], ["a", "b", "a"])
    assert fit_groups(range(4), range(4), by).n.tolist() == [3, 1]


def test_only_the_categories_that_occur_are_read():
    unrelated = pl.Series(range(200_000)).cast(pl.String).cast(pl.Categorical)
    by = pl.Series(["y", "x", None, "y"], dtype=pl.Categorical)
    assert len(encode_labels(as_series(by), 1)[1]) == 2 < len(unrelated)
    assert fit_groups(range(4), range(4), by, nan_policy="omit").keys.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    "hold", [list, np.array, lambda v: pd.Series(v, dtype=object), lambda v: [(t, 0) for t in v]]
)
def test_the_two_readings_of_a_repeated_hour_are_two_keys(hold):
    first = dt.datetime(2023, 11, 5, 1, tzinfo=ZoneInfo("America/New_York"))
    by = hold([first, first.replace(fold=1)] * 2)
    fits = fit_groups([0, 0, 1, 1], [0, 0, 1, 2], by)
    assert fits.for_key(by).slope.tolist() == [1, 2, 1, 2]
    with pytest.raises(TypeError, match="has no time zone"):
        fits.for_key(hold([dt.datetime(2023, 11, 5, 5)]))


def test_a_frame_in_a_drop_in():
    frame = pd.DataFrame([[1, 2, 3], [2, 4, 6]])
    assert fastreg.compat.linregress(np.arange(3), frame, axis=1).slope.tolist() == [1, 2]
