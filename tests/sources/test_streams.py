"""Streams give the same answers as arrays."""

import gc
import io

import numpy as np
import pytest
from awkward import EPOCH_NS, assert_same
from oracle import assert_contract, exact_line
from pytest import approx

from fastreg import FitError, Status, fit, fit_groups, fit_multiple, fit_rolling

pa, ds, pq, pl, duckdb = map(
    pytest.importorskip, ["pyarrow", "pyarrow.dataset", "pyarrow.parquet", "polars", "duckdb"]
)
N = 1_200_000
RNG = np.random.default_rng(0)
T, (NOISE, W) = EPOCH_NS + np.arange(N) * 10**9 + 1, RNG.uniform(1, 2, (2, N))
V = np.arange(N) / 1e5 + NOISE
V[700_001] = np.nan
KEY = np.arange(N) // 100_000 + RNG.integers(0, 3, N)
SOURCES = {
    "duckdb": lambda path: duckdb.read_parquet(str(path)),
    "dataset": ds.dataset,
    "reader": lambda path: pq.read_table(path).to_reader(20_000),
    "polars": pl.scan_parquet,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    names = pa.array([f"shop {k:02}" for k in range(14)]).take(KEY)
    columns = {
        "t": T,
        'v "quoted"': pa.array(V, from_pandas=True),
        "w": W,
        "key": KEY,
        "name": names,
    }
    table = pa.table(columns)
    pq.write_table(table, folder / "rows.parquet", row_group_size=250_000)
    pq.write_table(table[:0], folder / "none.parquet")
    return folder


@pytest.fixture(params=SOURCES)
def stream(request, folder):
    return lambda name="rows": SOURCES[request.param](folder / f"{name}.parquet")


OPTIONS = {"nan_policy": "omit"}
Y = 'v "quoted"'


def test_fit(stream):
    line = fit("t", Y, data=stream(), weights="w", **OPTIONS)
    assert_same(line, fit(T, V, weights=W, **OPTIONS), 1e-13)
    assert line.summary().startswith(Y) and not line.extrapolates(T[-1])


@pytest.mark.parametrize("by", ["key", "name", ["name", "key"]])
def test_groups(stream, by):
    fits = fit_groups("t", Y, by, data=stream(), nan_policy="propagate")
    assert_same(fits, fit_groups(T, V, KEY, nan_policy="propagate"), 1e-10)
    assert (fits.status == Status.MISSING_VALUES).sum() == 1 and len(fits.to_frame()) == 14


def test_multiple(stream):
    model = fit_multiple(["t", "w"], Y, data=stream(), **OPTIONS)
    wanted = fit_multiple({"t": T, "w": W}, V, **OPTIONS)
    assert [*model.coef, model.sse] == approx([*wanted.coef, wanted.sse], rel=1e-12, abs=0)


def test_errors(stream):
    with pytest.raises(ValueError, match="has a missing value .* at row 700001"):  # noqa: RUF043
        fit("t", Y, data=stream())
    with pytest.raises(ValueError, match="y is 'v', but the columns of data are 't', "):
        fit("t", "v", data=stream())
    with pytest.raises(TypeError, match="x must be a column name"):
        fit(T, "w", data=stream())
    with pytest.raises(TypeError, match=r"a stream|in memory"):
        fit_rolling("t", "w", 5, data=stream())


def test_no_rows(stream):
    with pytest.raises(FitError, match="at least 2"):
        fit("t", "w", data=stream("none"))
    assert len(fit_groups("t", "w", "name", data=stream("none"))) == 0


def test_only_the_needed_columns_are_read():
    relation = duckdb.sql("select i, 2 * i as y, error('read') as z from range(9) rows(i)")
    assert fit("i", "y", data=relation).slope == 2
    lazy = pl.LazyFrame({"i": [1, 2], "z": ["a", "b"]}).with_columns(pl.col("z").cast(int))
    assert fit("i", "i", data=lazy).slope == 1


def test_progress(stream, capsys):
    pytest.importorskip("tqdm")
    fit("t", "w", data=stream(), progress=True)
    assert "1.20M" in capsys.readouterr().err


def test_ctrl_c_stops_a_stream(python):
    done = python(
        "import signal, threading, duckdb, fastreg\n"
        "endless = duckdb.sql('select i from range(10000000000000) rows(i)')\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()\n"
        "try: fastreg.fit('i', 'i', data=endless)\n"
        "except KeyboardInterrupt: print('stopped')"
    )
    assert done.stdout == "stopped\n"


def test_duckdb_types():
    rows = duckdb.sql(
        "select to_hours(36 * i) t, i, 100000000000000000000 + i % 2 g from range(8) r(i)"
    )
    assert fit("t", "i", data=rows).slope == approx(1 / 1.5)
    assert fit_groups("i", "i", "g", data=rows).keys.tolist() == [10**20, 10**20 + 1]


@pytest.mark.parametrize(
    "function", [fit, fit_multiple, lambda *xy, data: fit_groups(*xy, "key", data=data)]
)
def test_batches_are_freed_without_the_garbage_collector(function):
    held, schema = [], pa.schema({"x": pa.float64(), "key": pa.int64()})

    def batches():
        for _ in range(8):
            x = pa.compute.cumulative_sum(pa.repeat(1.0, 1 << 20))
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch([x, pa.repeat(1, 1 << 20)], schema)

    gc.disable()
    try:
        function("x", "x", data=pa.RecordBatchReader.from_batches(schema, batches()))
    finally:
        gc.enable()
    assert held[-1] <= held[2]


def test_an_iterator_of_frames():
    chunks = [
        {"x": EPOCH_NS + np.arange(3), "y": [0, 1, 2], "k": [2**60, 2**60, 2**60 + 1]},
        pl.DataFrame({"x": EPOCH_NS + np.arange(3, 6), "y": [3.5, 4, 5], "k": [2**60 + 1] * 3}),
        pa.table({"x": [EPOCH_NS + 6, EPOCH_NS + 7], "y": [6, None], "k": [0.5, None]}),
    ]
    x, y = np.arange(7), np.array([0, 1, 2, 3.5, 4, 5, 6])
    assert_contract(fit("x", "y", data=iter(chunks), **OPTIONS), exact_line(EPOCH_NS + x, y))
    fits = fit_groups("x", "y", "k", data=iter(chunks), **OPTIONS)
    assert (fits.keys.tolist(), fits.n.tolist()) == ([0.5, 2**60, 2**60 + 1], [1, 2, 4])
    with pytest.raises(ValueError, match="at row 7"):
        fit("x", "y", data=iter(chunks))
    with pytest.raises(TypeError, match="cannot be ordered"):
        fit_groups("x", "x", "k", data=iter([{"x": [1], "k": [1]}, {"x": [1], "k": ["1"]}]))
    with pytest.raises(FitError, match="only once"):
        fit("x", "y", data=iter([]))


def test_chunks_of_a_pandas_reader():
    text = io.StringIO("x,y\n0,0\n1,0\n2,0.4\n3,0.4\n")
    with pytest.importorskip("pandas").read_csv(text, chunksize=2) as chunks:
        assert fit("x", "y", data=chunks).slope == approx(0.16, rel=1e-15, abs=0)


@pytest.mark.parametrize("sign", ["", "-"])
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamp_ns"])
@pytest.mark.parametrize("row", [0, 3])
def test_an_infinite_date_is_an_infinity(path, kind, sign, row):
    rows = duckdb.sql(
        f"select if(i = {row}, '{sign}infinity', '2024-01-0' || i + 1)::{kind} t, i "
        "from range(6) r(i)"
    )
    with pytest.raises(ValueError, match=f"infinite value at row {row}"):
        fit("t", "i", data=rows)
    table = pa.table(rows)
    for data in (rows, table):
        for function in (fit, fit_multiple):
            assert function("t", "i", data=data, **OPTIONS).status == Status.INFINITE_VALUES
    windows = fit_rolling("t", "i", 2, data=table, **OPTIONS)
    assert (windows.status[row + 1], windows.slope[5]) == (Status.INFINITE_VALUES, 1)
    assert windows[5].predict(table["t"])[row] == float(f"{sign}inf")


def test_names_are_not_patterns():
    frame = pl.DataFrame({"*": [1, 2, 3], "^a.*$": [2, None, 6], "ab": [0, 0, 0], "^k$": [*"ppp"]})
    for data in (frame, frame.lazy()):
        fits = fit_groups("*", "^a.*$", "^k$", data=data, **OPTIONS)
        assert (fits.slope.tolist(), fits.to_frame()["^k$"].to_list()) == ([2], ["p"])
